"""The rearrangements of one long frame, in which some columns are shuffled and the rest stay.

If those columns have few distinct values, or *levels*, the source holds a copy of the frame for
each level, and a replicate takes each row from one of the copies. It is then a vector of counts
like any resample, so whatever compiles for a bootstrap compiles here too.
"""

from collections.abc import Sequence
from dataclasses import field, replace

import numpy as np

from fastboot import _core
from fastboot._data.coding import coded
from fastboot._data.columns import gathered
from fastboot._data.containers import ColumnName
from fastboot._data.labels import is_nested_in, renumbered, stable_order
from fastboot._data.samples import Data, FrameVariable, Sample
from fastboot._schemes.draw import Draw
from fastboot._schemes.groups import ClusterDraw
from fastboot._schemes.permutations import TYPES, Arrangements, GroupAssignments
from fastboot._typing import Indices, Key, immutable

# The frame is copied for up to so many levels; or for the larger number, up to so many rows in all.
_FEW_LEVELS, _MOST_LEVELS, _MOST_COPIED_ROWS = 4, 64, 1 << 23
_NEVER = 1 << 62  # replicates


def positions_of(names: Sequence[ColumnName], data: Data) -> list[int]:
    """Check the user's `permute`, and find those columns in the frame."""
    if len(data.variables) > 1 or not isinstance(data.variables[0], FrameVariable):
        raise ValueError(
            "`permute` names a column, so `data` must be one DataFrame. To shuffle arrays, pass "
            "`permutation_type='pairings'`."
        )
    columns = list(data.variables[0].names())
    if lacking := [name for name in names if name not in columns]:
        raise ValueError(
            f"`permute` names a column {lacking[0]!r} that the frame does not have; it has "
            f"{columns!r:.200}."
        )
    return [columns.index(name) for name in names]


def levels_of(data: Data, positions: Sequence[int]) -> Indices:
    """Number each row by its values in these columns. A missing value is one more value."""
    columns, levels = data.variables[0].columns(), np.zeros(data.sizes[0], dtype=np.intp)
    for position in positions:
        codes = coded(columns[position]).codes + 1
        levels = renumbered(levels * (codes.max() + 1) + codes)
    return levels


def has_few_levels(levels: Indices) -> bool:
    n_levels = levels.max() + 1
    is_small = n_levels <= _MOST_LEVELS and n_levels * len(levels) <= _MOST_COPIED_ROWS
    return bool(n_levels <= _FEW_LEVELS or is_small)


def of_columns(
    data: Data,
    positions: Sequence[int],
    copies_frame: bool,
    strata: Indices | None,
    clusters: Indices | None,
) -> Arrangements:
    """The arrangements that shuffle these columns among the rows or clusters, within strata."""
    columns = data.variables[0].columns()
    if any((coded(columns[position]).codes < 0).any() for position in positions):
        raise ValueError(
            "The column in `permute` has missing values, which would be shuffled as one more "
            "group. Pass `nan_policy='omit'` to leave those rows out, or give them a label."
        )
    levels = levels_of(data, positions)
    first_rows = np.arange(len(levels))
    if clusters is not None:
        if not is_nested_in(clusters, levels):
            raise ValueError(
                "The column in `permute` varies within some of the `clusters`, so they cannot move "
                "whole. If each cluster was split between the arms, pass the labels as `strata`."
            )
        if strata is not None and not is_nested_in(clusters, strata):
            raise ValueError("Some of the `clusters` lie in more than one of the `strata`.")
        first_rows = np.unique(clusters, return_index=True)[1]
    unit_strata = None if strata is None else strata[first_rows]
    if copies_frame:
        return _from_copies(data, positions, levels, first_rows, unit_strata, clusters)
    return _from_one_frame(data, positions, first_rows, unit_strata, clusters)


@immutable
class _RowsOfCopies(Draw):
    """Each unit is a row of one copy. A function sees the rows in the order of the data."""

    unit_of_data_row: Indices = field(kw_only=True)  # within a copy

    def rows(self, units: Indices) -> Indices:
        copies = _copy_of_each_unit(units)[:, self.unit_of_data_row]
        return copies * units.shape[1] + self.unit_of_data_row


@immutable
class _ClustersOfCopies(ClusterDraw):
    """Each unit is a cluster of one copy, whose rows lie in the order of the data."""

    def rows(self, units: Indices) -> Indices:
        assert self.size is not None
        copies = _copy_of_each_unit(units)[:, self.unit_of_row[: self.size]]
        return copies * self.size + np.arange(self.size)


def _copy_of_each_unit(drawn: Indices) -> Indices:
    """From the units that each replicate draws among all the copies: the copy that each is from."""
    copies, units = np.divmod(drawn, drawn.shape[1])
    in_order = np.empty_like(copies)
    np.put_along_axis(in_order, units, copies, axis=1)
    return in_order


def _from_copies(
    data: Data,
    positions: Sequence[int],
    levels: Indices,
    first_rows: Indices,
    strata: Indices | None,
    clusters: Indices | None,
) -> Arrangements:
    n_rows, examples = len(levels), np.unique(levels, return_index=True)[1]
    assignments = GroupAssignments.of(levels[first_rows], strata, data.samples[0].weights)
    unit_order = np.arange(len(first_rows)) if assignments.order is None else assignments.order
    place_of_unit = np.argsort(unit_order)
    rows = unit_order if clusters is None else np.arange(n_rows)
    source, columns = data.unweighted().subset([np.tile(rows, len(examples))]), data.columns()
    for position in positions:
        values = gathered(columns[0, position], examples.repeat(n_rows))
        source = source.with_column((0, position), values)

    def draws(key: Key | None) -> list[Draw]:
        sampler, n_copied = assignments.sampler(key), source.sizes[0]
        if clusters is None:
            draw = _RowsOfCopies(
                sampler,
                n_copied,
                size=sampler.n_draws,
                shortcuts=key is not None and not data.is_weighted,
                n_copies=len(examples),
                unit_of_data_row=place_of_unit,
            )
            return [draw]
        units = place_of_unit[clusters] + len(first_rows) * np.arange(len(examples))[:, None]
        return [_ClustersOfCopies(sampler, n_copied, size=n_rows, unit_of_row=units.ravel())]

    return Arrangements(source, assignments.log_count(), assignments.count, draws)


@immutable
class _ValuesOfClusters(Draw):
    """Gives each row the values of the cluster that takes its own cluster's place."""

    def rows(self, units: Indices) -> Indices:
        return units[:, self.positions]


def _from_one_frame(
    data: Data,
    positions: Sequence[int],
    first_rows: Indices,
    strata: Indices | None,
    clusters: Indices | None,
) -> Arrangements:
    """The source has the frame, which stays in place, and a second sample of only those columns."""
    (variable,) = data.variables
    assert isinstance(variable, FrameVariable)
    moved = Sample((FrameVariable.of(variable.frame[:, list(positions)]),))
    of_units = data.of([moved if clusters is None else moved.subset(first_rows)])
    of_moved = TYPES["pairings"](of_units, None if strata is None else [strata])
    order = None if strata is None or clusters is not None else stable_order(strata)
    frame = Sample((variable if order is None else variable.subset(order),))

    def draws(key: Key | None) -> list[Draw]:
        (shuffled,) = of_moved.draws(key)
        n_rows, places = frame.n_rows, shuffled.positions
        in_order = _core.AllPermutations([n_rows], _NEVER)  # the first of which moves nothing
        if clusters is None:
            return [
                Draw(in_order, n_rows, n_rows, positions=places),
                replace(shuffled, shortcuts=False),
            ]
        places = clusters if places is None else places[clusters]
        return [
            Draw(in_order, n_rows, n_rows),
            _ValuesOfClusters(shuffled.sampler, shuffled.n_rows, n_rows, positions=places),
        ]

    source = data.of([frame, *of_moved.source.samples])
    source = replace(source, reads=None, shuffled_columns=tuple(positions))
    return replace(of_moved, source=source, draws=draws)
