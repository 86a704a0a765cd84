"""Finds by trials which entries are 0, and not undefined, in a resample that lacks their label.

If a resample has no rows of some group, then that group's count, total or proportion is 0, but its
mean is undefined. To tell these apart, the resample's rows are added to the data. That leaves the
group's total as it is. It dilutes a proportion, whose reciprocal grows in equal steps each time
that the rows are added.
"""

from collections.abc import Sequence
from functools import partial
from types import EllipsisType

import numpy as np

from fastboot._callables.caller import Trial
from fastboot._callables.copies import separator_of_every_factor
from fastboot._callables.factors import CopySeparator
from fastboot._callables.observed import Observed, Scaling, data_in_lane
from fastboot._data.samples import Data, Sample, pooled
from fastboot._typing import Floats, Indices, Mask

_SINGLE_PRECISION = 1e-5  # the relative rounding error of a sum in single precision
_EQUAL_STEPS_RTOL = 1e-6  # between the two steps of a proportion's reciprocal
_MOST_DECIMALS = 6  # to which the statistic may have rounded its values
_CLEARLY_DILUTED = 0.6  # a rounded value must fall below this factor to count as a proportion
_CLEARLY_SHRUNK = 0.75  # a value shrinks if doubling the data takes it below this factor
# To see whether an entry adds up over the rows, they are split this often into this many pieces.
_N_SPLITS, _N_PIECES = 3, 8


def zero_if_absent(
    observed: Observed,
    source: Data,
    rows: Sequence[Indices],
    lane: tuple[int, ...] = (),
    separators: Sequence[CopySeparator] = (),
) -> Mask:
    """For each path of the observed layout, whether it is 0 if these rows lack its label.

    `rows` has the rows of each sample of `source`, in this `lane`. `source` may be the observed
    data or other data. `separators` is empty, or has one for each member of the statistic.
    """
    observed_lane = _corresponding_lane(observed.data, source, lane)
    data = data_in_lane(observed.data, observed_lane)
    in_lane: tuple[EllipsisType | int, ...] = (..., *observed_lane)
    estimate = observed.estimate[in_lane].ravel()
    cache_key = (observed_lane, bool(separators))
    if cache_key not in observed.scalings:
        observed.scalings[cache_key] = _find_scaling(observed, data, estimate, separators)
    scaling = observed.scalings[cache_key]

    sizes = data.sizes
    if source is not observed.data:
        data = _concatenated(data, data_in_lane(source, lane))
        rows = [n_rows + sample_rows for n_rows, sample_rows in zip(sizes, rows, strict=True)]
        separators = ()

    def with_rows_added(times: int) -> Floats:
        all_rows = [
            np.concatenate([np.arange(n_rows)] + [added] * times)
            for n_rows, added in zip(sizes, rows, strict=True)
        ]
        return _values_on(observed, data, all_rows, separators)

    added_once = with_rows_added(1)
    with np.errstate(all="ignore"):
        is_unchanged = _is_close(added_once, estimate)
        is_total = scaling.is_total & _is_close(added_once, estimate, _SINGLE_PRECISION)
        is_total &= np.isfinite(estimate)
        # A value of 0 passes every test, so it is a total only if all of the entries are.
        is_total &= (estimate != 0) | (scaling.is_total.all() and estimate.any())
        if is_unchanged.all() or scaling.is_total.all():
            return is_total

        is_proportion = _is_diluted(estimate, added_once, with_rows_added(2))
        is_proportion &= ~is_unchanged & ~scaling.shrinks & np.isfinite(estimate)
        # In a table of nothing but proportions, an empty cell is one too.
        is_table_of_proportions = (
            is_proportion.any()
            and np.all(estimate * (1 - estimate) >= 0)
            and np.isclose(estimate.sum(), estimate.sum().round())
        )
        is_empty_cell = (estimate == 0) & is_unchanged & is_table_of_proportions
        return is_total | is_proportion | is_empty_cell


def _corresponding_lane(data: Data, source: Data, lane: tuple[int, ...]) -> tuple[int, ...]:
    """The lane of `data` that this lane of `source` stands for, or the first if there is none."""
    n_lane_axes = len(data.lanes or ())
    if (source.lanes or ())[:n_lane_axes] == data.lanes:
        return lane[:n_lane_axes]
    return (0,) * n_lane_axes


def _concatenated(first: Data, second: Data) -> Data:
    """Data in which each sample has the rows of `first`, and then those of `second`."""
    samples = []
    for first_sample, second_sample in zip(first.samples, second.samples, strict=True):
        pairs = zip(first_sample.variables, second_sample.variables, strict=True)
        samples.append(Sample(tuple(map(pooled, pairs))))
    return first.of(samples)


def _is_diluted(estimate: Floats, added_once: Floats, added_twice: Floats) -> Mask:
    """Which entries fall as a proportion does, when rows without their label are added."""
    first_step, second_step = 1 / added_once - 1 / estimate, 1 / added_twice - 1 / added_once
    has_equal_steps = _is_close(second_step, first_step, _EQUAL_STEPS_RTOL)
    # Rounded values can only show that to within their last decimal place.
    predicted = 1 / (2 / added_once - 1 / estimate)
    is_within_rounding = np.abs(added_twice - predicted) <= _last_decimal_place(estimate)
    return has_equal_steps | (is_within_rounding & (added_twice / estimate < _CLEARLY_DILUTED))


def _find_scaling(
    observed: Observed, data: Data, estimate: Floats, separators: Sequence[CopySeparator]
) -> Scaling:
    """Find which entries are totals, and which shrink, by doubling the data and splitting it."""
    caller = observed.caller
    if not any(separator.factors for separator in separators):
        separators = [
            separator_of_every_factor(caller.for_member(member), data) for member in caller.members
        ]
    rounding = _last_decimal_place(estimate)
    if rounding == 1:  # whole numbers are taken to be exact
        rounding = 0.0

    every_row_twice = [np.tile(np.arange(n_rows), 2) for n_rows in data.sizes]
    doubled = _values_on(observed, data, every_row_twice, separators)
    with_copies_merged = _values_on(observed, data, every_row_twice, ())
    # An entry that changes when copies are merged is of clusters, and need not add up over rows.
    is_of_clusters = ~_is_close(with_copies_merged, doubled, _SINGLE_PRECISION)
    tolerance = _SINGLE_PRECISION * np.abs(estimate) + 1.5 * rounding
    is_total = np.abs(doubled - 2 * estimate) <= tolerance

    if is_total.any():  # a mean of daily totals doubles too, but it does not add up
        rng, n_pieces = np.random.default_rng(0), min(_N_PIECES, *data.sizes)
        for _ in range(_N_SPLITS):
            pieces_by_sample = [np.array_split(rng.permutation(n), n_pieces) for n in data.sizes]
            pieces = zip(*pieces_by_sample, strict=True)
            piece_values = np.array([_values_on(observed, data, rows, ()) for rows in pieces])
            if np.isnan(piece_values).all(axis=1).any():
                continue  # the statistic failed on a piece
            discrepancy = np.abs(np.nansum(piece_values, axis=0) - estimate)
            magnitude = np.nansum(np.abs(piece_values), axis=0)
            adds_up = discrepancy <= _SINGLE_PRECISION * magnitude + n_pieces * rounding
            is_total &= is_of_clusters | adds_up
    return Scaling(is_total, shrinks=np.abs(doubled) < _CLEARLY_SHRUNK * np.abs(estimate))


def _values_on(
    observed: Observed, data: Data, rows: Sequence[Indices], separators: Sequence[CopySeparator]
) -> Floats:
    """Try the statistic on these rows. Returns a value for each observed path, or NaN if none."""
    assert observed.layout is not None
    trial = Trial(observed.caller, data, observed.reader)
    entries = trial(data.arguments(rows), [partial(separator, rows) for separator in separators])
    value_of_path = {}
    if entries is not None and entries.paths:
        value_of_path = dict(zip(entries.paths, entries.values, strict=True))
    return np.array([value_of_path.get(path, np.nan) for path in observed.layout.paths])


def _is_close(values: Floats, references: Floats, rtol: float = 1e-9) -> Mask:
    return np.abs(values - references) <= rtol * np.abs(references)


def _last_decimal_place(values: Floats) -> float:
    """The step, such as 0.01, to which the values were rounded; 0 if they have many decimals."""
    finite = values[np.isfinite(values)]
    for n_decimals in range(_MOST_DECIMALS + 1):
        if np.array_equal(finite.round(n_decimals), finite):
            return 10.0**-n_decimals
    return 0.0
