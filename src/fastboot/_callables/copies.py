"""Decides how a function that groups by labels is to see the copies of a cluster or row.

A cluster that is drawn twice stands for two clusters, but `groupby` and `nunique` would merge
them. So each copy gets labels of its own, unless the function *looks up* those labels, as in a dict
of prices. It does so if renaming the labels one to one changes its value.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from fastboot._callables.aliases import AbsoluteTolerance
from fastboot._callables.caller import Caller, Trial, agree
from fastboot._callables.factors import (
    CopySeparator,
    Factor,
    UnitsOfRows,
    as_factors,
    index_levels,
    pandas_indexes,
    possible_label_columns,
)
from fastboot._callables.mentions import splits_by_group
from fastboot._callables.merging import refuse_merged_copies, try_on_rows
from fastboot._callables.outputs import Entries
from fastboot._data.columns import without_columns
from fastboot._data.samples import Data, FrameVariable
from fastboot._typing import Indices

_ROUNDING = 1e-13  # relative to an entry's scale
_LARGEST_BORROWED_SCALE = 1e3  # another entry that is larger is likely to be in other units


def find_separator(
    caller: Caller,
    observed: Data,
    source: Data,
    units: UnitsOfRows | None,
    example_rows: Sequence[Indices],
) -> CopySeparator:
    """Find what must change in resamples of `source`, for a function to tell copies apart.

    `caller` has one member, and `observed` is the data as given. `units` is None if no row can be
    drawn twice. `example_rows` has each sample's rows in a typical resample. Raises ValueError if
    the function would merge copies whatever is changed.
    """
    function, trial = caller.members[0].function, Trial(caller, source)
    indexes = pandas_indexes(observed).values()
    index_identifies_rows = bool(indexes) and all(
        index.is_unique and index.nlevels == 1 for index in indexes
    )
    factors = []
    if units is not None:
        columns = possible_label_columns(source, units)
        if not index_identifies_rows:
            columns |= index_levels(source)
        factors = as_factors(source, columns)
    used_factors = partial(_possibly_used, trial, factors)
    if splits_by_group(function):  # copies under one label stay in one fold, and so do not leak
        if units is not None:
            refuse_merged_copies(trial, CopySeparator(), units, [], used_factors)
        return CopySeparator()

    nested = [factor for factor in factors if units is not None and factor.is_nested_in(units)]
    used = _possibly_used(trial, nested)
    looked_up = [factor for factor in used if _is_looked_up(trial, factor, example_rows)]
    separator = CopySeparator(tuple(factor for factor in used if factor not in looked_up))
    # A factor with a different label in every row makes no groups.
    names = [factor.name for factor in looked_up if factor.n_labels < factor.n_rows]
    on_example = cache(lambda separator: try_on_rows(trial, separator, example_rows))

    # Unused labels still matter to a function such as `drop_duplicates`, and an index to one that
    # aligns rows. One trial rules out both for most functions.
    all_labels = CopySeparator(tuple(factor for factor in nested if factor not in looked_up))
    everything = replace(all_labels, resets_index=index_identifies_rows)
    if everything != separator and not agree(on_example(separator), on_example(everything)):
        if on_example(all_labels) and not agree(on_example(separator), on_example(all_labels)):
            separator = all_labels
        with_new_index = replace(separator, resets_index=True)
        if index_identifies_rows and not agree(on_example(separator), on_example(with_new_index)):
            (index_factor,) = as_factors(observed, index_levels(observed))
            on_observed = trial if source is observed else Trial(caller, observed)
            needs_old_index = on_example(separator) and not on_example(with_new_index)
            if needs_old_index or _is_looked_up(on_observed, index_factor):
                if any(unit_of_row is not None for unit_of_row in units or ()):
                    names.append(index_factor.name)  # it can fetch the clusters from elsewhere
            else:
                separator = with_new_index

    if units is not None:
        refuse_merged_copies(trial, separator, units, names, used_factors)
    return separator


def separator_of_every_factor(caller: Caller, data: Data) -> CopySeparator:
    """A separator for copies of the whole data, as if that were one cluster.

    It relabels every factor that the caller's one member uses, but does not look up.
    """
    trial = Trial(caller, data)
    one_cluster = [np.zeros(n_rows, dtype=np.intp) for n_rows in data.sizes]
    used = _possibly_used(trial, as_factors(data, possible_label_columns(data, one_cluster)))
    relabelled = [factor for factor in used if not _is_looked_up(trial, factor)]
    return CopySeparator(tuple(relabelled))


def _possibly_used(trial: Trial, factors: list[Factor]) -> list[Factor]:
    """The factors that the statistic may use, found by dropping them all, and then by halves."""
    if not factors or not _dropping_matters(trial, factors):
        return []
    return _used_among(trial, factors)


def _used_among(trial: Trial, factors: list[Factor]) -> list[Factor]:
    """The factors that the statistic may use, given that dropping all of them matters."""
    if len(factors) == 1:
        return factors
    first, second = factors[: len(factors) // 2], factors[len(factors) // 2 :]
    used = _possibly_used(trial, first)
    return used + _possibly_used(trial, second) if used else _used_among(trial, second)


def _dropping_matters(trial: Trial, factors: list[Factor]) -> bool:
    """Whether dropping these factors from the frames changes the statistic, or cannot be done."""
    data = trial.data
    positions: dict[int, list[int]] = {}  # by variable
    for column in [column for factor in factors for column in factor.columns]:
        is_in_frame = (
            isinstance(data.variables[column.variable], FrameVariable) and not data.as_series
        )
        if column.is_index_level or not is_in_frame:
            return True
        positions.setdefault(column.variable, []).append(column.position)
    arguments = data.arguments()
    for variable, dropped in positions.items():
        arguments[variable] = without_columns(arguments[variable], dropped)
    without_factors = trial(arguments)
    return without_factors is None or not agree(trial.on_data, without_factors)


def _is_looked_up(trial: Trial, factor: Factor, example_rows: Sequence[Indices] = ()) -> bool:
    """Whether renaming a factor's labels one to one changes the statistic, or makes it fail.

    This is tried on the data. The last renaming is tried with the `example_rows` of a resample,
    since a difference between identical samples is 0 under any labels.
    """
    data = trial.data
    all_rows: list[Indices] = [np.arange(n_rows) for n_rows in data.sizes]
    on_data = trial.on_data
    if on_data is None:
        return True
    trials = [(all_rows, on_data, codes) for codes in factor.renamings(all_rows)]
    if example_rows:
        # The resample is added to the data, since a Categorical's absent labels would show too.
        more_rows = list(map(np.concatenate, zip(all_rows, example_rows, strict=True)))
        on_more_rows = trial(data.arguments(more_rows))
        if on_more_rows is not None:
            *_, last_codes = factor.renamings(more_rows)
            trials[-1] = (more_rows, on_more_rows, last_codes)
    originals = [on_data, trials[-1][1]]
    for rows, original, codes in trials:
        renamed = trial(factor.relabel(data.arguments(rows), codes))
        if not agree(original, renamed, atol=_tolerance_near_zero(original, originals)):
            return True
    return False


def _tolerance_near_zero(
    entries: Entries | None, all_trials: Sequence[Entries | None]
) -> AbsoluteTolerance:
    """An absolute tolerance for each entry, since one may be 0 but for rounding error.

    An entry's scale is its largest magnitude in any of the trials, or that of the largest entry.
    """
    if entries is None:
        return 0.0
    matched = [entries.matching_values(other) for other in all_trials if other is not None]
    values = [trial_values for trial_values in matched if trial_values is not None]
    magnitudes = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
    borrowed_scale = min(magnitudes.max(initial=0), _LARGEST_BORROWED_SCALE)
    return _ROUNDING * np.maximum(magnitudes.max(axis=0), borrowed_scale)
