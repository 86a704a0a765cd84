"""A problem: a statistic, its data, and the parts of that data that are resampled separately."""

from typing import Any, NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._data.labels import Groups, groups
from fastboot._data.samples import HAS_MISSING, Data
from fastboot._data.weights import weighted_once, with_frequencies
from fastboot._evaluators.base import Unbound
from fastboot._evaluators.tabulated import Tabulated
from fastboot._schemes.scheme import Scheme
from fastboot._typing import Array, Indices, Mask


class Part(NamedTuple):
    """A group of `by`, a column that omits its own rows, a simulated data set, or everything."""

    rows: list[Indices] | None = None  # of each sample; None for all
    lane: tuple[int, ...] | None = None  # None for all
    group: int | None = None
    stream: int = 0  # numbers its key
    has_gaps: bool = False  # it omits rows from between others


class Problem(NamedTuple):
    """A statistic, its data, and the parts of that data that are resampled separately.

    Its results have shape (groups, *outputs, *lanes), with the first axis only under `by`.
    """

    statistic: Unbound
    data: Data
    parts: tuple[Part, ...] = (Part(),)
    groups: Groups | None = None
    fewest_rows: int = 2  # that each sample of a part needs

    @classmethod
    def of(cls, statistic: Unbound, data: Data, nan_policy: Any, by: Any = None) -> "Problem":
        """From the user's arguments."""
        fewest = 1 if data.is_weighted else 2  # a row then stands for many, or is part of a design
        missing = _rows_to_omit(data, nan_policy)
        if by is None:
            return cls(statistic, data, _complete(Part(), missing), None, fewest)
        found = groups(by, data)
        pairs = enumerate(zip(found.rows, found.streams, strict=True))
        parts = (_complete(Part(rows, None, i, stream), missing) for i, (rows, stream) in pairs)
        return cls(statistic, data, tuple(part for some in parts for part in some), found, fewest)

    def sizes_of(self, part: Part) -> tuple[int, ...]:
        return self.data.sizes if part.rows is None else tuple(map(len, part.rows))

    def data_of(self, parts: tuple[Part, ...]) -> Data:
        """One part as it is, or several of one shape as a stack: with one more lane axis, last."""
        first, data = parts[0], self.data
        if len(parts) == 1:
            own = data if first.lane is None else data.lane(first.lane)
            return own if first.rows is None else own.subset(first.rows)
        every = list(map(np.arange, data.sizes))
        rows = map(np.array, zip(*[part.rows or every for part in parts], strict=True))
        lanes = np.array([part.lane or () for part in parts], dtype=np.intp).T[..., None]
        return data.gathered([(..., *lanes, each) for each in rows])


def weighed(
    statistic: Unbound, data: Data, scheme: Scheme, frequencies: Any, **settings: Any
) -> tuple[Unbound, Data]:
    """With the rows' frequencies, or the weights of the scheme. `settings` are `Tabulated`'s."""
    if frequencies is None:
        return statistic, weighted_once(scheme.weighing(data))
    if scheme.has_domains:
        raise ValueError("Under a survey, multiply the `frequencies` into its weights.")
    return Tabulated(statistic, scheme, **settings), weighted_once(
        with_frequencies(data, frequencies)
    )


def complete_rows(data: Data, nan_policy: Any) -> Data:
    """For a model's data, which has no lanes to omit separately."""
    ((rows, *_),) = _complete(Part(), _rows_to_omit(data, nan_policy))
    if rows is not None and not len(rows[0]):
        names = [*data.variables[0].names()]
        empty = [names[j] if i == 0 else "y" for (i, j), gaps in data.gaps().items() if gaps.all()]
        raise ValueError(
            "Every row has a missing value, so `nan_policy='omit'` leaves none."
            + f" These columns are empty: {empty!r:.200}." * bool(empty)
        )
    return data if rows is None else data.subset(rows)


def rows_used(data: Data) -> Array:
    """`Labels.rows` for a model's data."""
    return np.array([data.sizes, [data.samples[0].n_given - data.sizes[0]]])


def _rows_to_omit(data: Data, nan_policy: Any) -> list[Mask] | None:
    policy = _checks.nan_policy(nan_policy)
    missing = None if policy == "propagate" else data.missing()
    if missing is None or not any(mask.any() for mask in missing):
        return None
    if policy == "raise":
        raise ValueError(HAS_MISSING)
    return missing


def _complete(part: Part, missing: list[Mask] | None) -> tuple[Part, ...]:
    """Without its incomplete rows; or if its lanes lack different ones, a part for each lane."""
    if missing is None:
        return (part,)
    rows = part.rows or [np.arange(mask.shape[-1]) for mask in missing]
    pairs = [(own, mask[..., own]) for own, mask in zip(rows, missing, strict=True)]
    lanes = missing[0].shape[:-1]
    first = (0,) * len(lanes)

    def complete(at: tuple[int, ...], lane: tuple[int, ...] | None) -> Part:
        has_gaps = any((np.diff(np.flatnonzero(~mask[at])) > 1).any() for _, mask in pairs)
        return part._replace(
            rows=[own[~mask[at]] for own, mask in pairs], lane=lane, has_gaps=has_gaps
        )

    if all((mask == mask[first]).all() for _, mask in pairs):
        return (complete(first, None),)
    return tuple(complete(lane, lane) for lane in np.ndindex(lanes))
