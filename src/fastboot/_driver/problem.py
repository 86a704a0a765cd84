"""A problem: a statistic, its data, and the parts of that data that are resampled separately."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._data.labels import Groups, groups
from fastboot._data.samples import HAS_MISSING, Data
from fastboot._data.weights import check_not_weighted_twice, with_frequencies
from fastboot._evaluators.base import Unbound
from fastboot._evaluators.tabulated import Tabulated
from fastboot._schemes.scheme import Scheme
from fastboot._traits.typical_values import OtherGroups
from fastboot._typing import Array, Indices, Mask, RowLabels


class Part(NamedTuple):
    """Some data with its own resamples. By default it is all of the data.

    It may be a group of `by`, a lane that omits its own missing values, or a simulated data set.
    """

    rows: list[Indices] | None = None  # its rows of each sample; None for all of them
    lane: tuple[int, ...] | None = None  # the index of its only lane; None for all lanes
    group: int | None = None  # its position among the groups of `by`
    stream: int = 0  # the number from which its random key is derived
    omits_inner_rows: bool = False  # it omits some rows that lie between rows that it keeps
    is_sliced: bool = False  # its statistic and data are those of `Problem.sliced`


class Problem(NamedTuple):
    """A statistic, its data, and the parts of that data that are resampled separately.

    Its results have shape (groups, *outputs, *lanes), with the first axis only under `by`.
    """

    statistic: Unbound
    data: Data
    parts: tuple[Part, ...] = (Part(),)
    groups: Groups | None = None
    fewest_rows: int = 2  # that each sample of a part needs
    # Under `by`; or if the data is one group of a larger problem.
    other_groups: OtherGroups | None = None
    # Under `by`: the statistic traced once for all the groups, with the data that it reads.
    sliced: "Problem | None" = None

    @classmethod
    def of(
        cls, statistic: Unbound, data: Data, nan_policy: object, by: RowLabels | None = None
    ) -> "Problem":
        """Divide the data into parts, as the user's `nan_policy` and `by` call for."""
        # One weighted row may do: it stands for many observations, or is part of a survey's design.
        fewest_rows = 1 if data.is_weighted else 2
        if by is None:
            parts_of_all = _omit_missing(Part(), _rows_to_omit(data, nan_policy))
            return cls(statistic, data, parts_of_all, fewest_rows=fewest_rows)
        by_groups = groups(by, data)
        missing = _rows_to_omit(data, nan_policy, by_groups.rows)
        parts: list[Part] = []
        for i, (rows, stream) in enumerate(zip(by_groups.rows, by_groups.streams, strict=True)):
            parts += _omit_missing(Part(rows, group=i, stream=stream), missing)
        other_groups = OtherGroups(data, by_groups.rows)
        return cls(statistic, data, tuple(parts), by_groups, fewest_rows, other_groups)

    def sizes_of(self, part: Part) -> tuple[int, ...]:
        """The number of rows that the part has of each sample."""
        return self.data.sizes if part.rows is None else tuple(map(len, part.rows))

    def data_of(self, parts: tuple[Part, ...]) -> Data:
        """The data of one part, or the stack of several parts of one shape.

        A stack has one more lane axis, the last, which runs over the parts. So has a sliced part.
        """
        data = self.data
        if self.sliced and parts[0].is_sliced:
            data = self.sliced.data if len(parts) == 1 else self.sliced.data.lane((0,))
        if len(parts) == 1:
            (part,) = parts
            if part.lane is not None:
                data = data.lane(part.lane)
            return data if part.rows is None else data.subset(part.rows)
        all_rows = [] if all(part.rows for part in parts) else list(map(np.arange, data.sizes))
        rows_by_sample = zip(*[part.rows or all_rows for part in parts], strict=True)
        # An index (parts, 1) for each lane axis, which broadcasts against the rows (parts, rows).
        lanes = np.array([part.lane or () for part in parts], dtype=np.intp).T[..., None]
        return data.gathered([(..., *lanes, np.array(rows)) for rows in rows_by_sample])


def apply_weights(
    statistic: Unbound,
    data: Data,
    scheme: Scheme,
    frequencies: RowLabels | None,
    *,
    obstacle: str | None = None,
    keeps_rows: bool = False,
) -> tuple[Unbound, Data]:
    """Weight the rows by their `frequencies`, or else as the scheme does, if at all.

    Returns the statistic and the weighted data. With frequencies, the statistic is wrapped in a
    `Tabulated`, which takes `obstacle` and `keeps_rows`.
    """
    if frequencies is None:
        return statistic, check_not_weighted_twice(scheme.with_weights(data))
    if scheme.has_domains:
        raise ValueError("Under a survey, multiply the `frequencies` into its weights.")
    tabulated = Tabulated(statistic, scheme, obstacle=obstacle, keeps_rows=keeps_rows)
    return tabulated, check_not_weighted_twice(with_frequencies(data, frequencies))


def complete_rows(data: Data, nan_policy: object) -> Data:
    """Apply `nan_policy` to a model's data, which has no lanes that could omit different rows."""
    (part,) = _omit_missing(Part(), _rows_to_omit(data, nan_policy))
    if part.rows is None:
        return data
    if len(part.rows[0]) == 0:
        message = "Every row has a missing value, so `nan_policy='omit'` leaves none."
        empty_columns = _empty_columns(data)
        if empty_columns:
            message += f" These columns are empty: {empty_columns!r:.200}."
        raise ValueError(message)
    return data.subset(part.rows)


def _empty_columns(data: Data) -> list[object]:
    """The names of a model's columns whose values are all missing. The response is called "y"."""
    predictor_names = list(data.variables[0].names())
    names = []
    for (variable, column), is_missing in data.missing_by_column().items():
        if is_missing.all():
            names.append(predictor_names[column] if variable == 0 else "y")
    return names


def rows_used(data: Data) -> Array:
    """The numbers of a model's rows that were used and omitted, as in `Labels.rows`."""
    n_omitted = data.samples[0].n_given - data.sizes[0]
    return np.array([data.sizes, [n_omitted]])


def _rows_to_omit(
    data: Data, nan_policy: object, rows_by_group: Sequence[list[Indices]] = ()
) -> list[Mask] | None:
    """For each sample, a mask (*lanes, rows) of the rows to omit; None if there are none.

    Under `nan_policy='raise'`, a missing value is an error.
    """
    policy = _checks.nan_policy(nan_policy)
    if policy == "propagate":
        return None
    missing = _missing_by_group(data, rows_by_group) if rows_by_group else data.missing()
    if not any(mask.any() for mask in missing):
        return None
    if policy == "raise":
        raise ValueError(HAS_MISSING)
    return missing


def _missing_by_group(data: Data, rows_by_group: Sequence[list[Indices]]) -> list[Mask]:
    """As `Data.missing`, for a statistic that may read other columns in each group."""
    masks = replace(data, reads=None).missing()  # in any column, at first
    if data.reads is None:
        return masks
    for rows in rows_by_group:
        if any(mask[..., of_sample].any() for mask, of_sample in zip(masks, rows, strict=True)):
            group = data.subset(rows)
            in_group = replace(group, reads=data.reads.within(group)).missing()
            for mask, of_sample, is_missing in zip(masks, rows, in_group, strict=True):
                mask[..., of_sample] = is_missing
    return masks


def _omit_missing(part: Part, missing: list[Mask] | None) -> tuple[Part, ...]:
    """The part without its incomplete rows; or, if those differ by lane, a part for each lane."""
    if missing is None:
        return (part,)
    rows_by_sample = part.rows or [np.arange(mask.shape[-1]) for mask in missing]
    masks = [mask[..., rows] for mask, rows in zip(missing, rows_by_sample, strict=True)]

    def complete_in(lane: tuple[int, ...]) -> Part:
        """The part with only the rows that are complete in this lane."""
        kept = [np.flatnonzero(~mask[lane]) for mask in masks]
        return part._replace(
            rows=[rows[positions] for rows, positions in zip(rows_by_sample, kept, strict=True)],
            omits_inner_rows=any((np.diff(positions) > 1).any() for positions in kept),
        )

    lanes = missing[0].shape[:-1]
    first_lane = (0,) * len(lanes)
    if all((mask == mask[first_lane]).all() for mask in masks):
        return (complete_in(first_lane),)
    return tuple(complete_in(lane)._replace(lane=lane) for lane in np.ndindex(lanes))
