"""Steps on lines of values: arrays of shape (longest, replicates), and each replicate's length."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._statistics.expression import NotCompiled
from fastboot._statistics.keyed import as_counts
from fastboot._typing import Array, Floats, Indices

_LONGEST = 1 << 28


def _lines(values: Floats, lengths: Any, *others: Any) -> tuple[Floats, Indices]:
    """A line for each replicate."""
    count = max([e.shape[-1] for e in (values, lengths, *others) if getattr(e, "ndim", 0)])
    whole = np.empty(count, np.intp)
    whole[:] = np.fmax(lengths, 0)
    if values.shape[1:] != (count,):
        values = np.broadcast_to(values, (len(values), count))
    return values.T, whole


def _shared(lengths: Any) -> float | None:
    """The one length or place that all replicates have, if they do and it is valid."""
    own = np.asarray(lengths)
    return own.item() if own.size == 1 and own.item() >= 0 else None


def _longest(lengths: Any) -> int:
    longest = _shared(lengths) or np.fmax.reduce(lengths, None, initial=0)
    if longest > _LONGEST:
        raise NotCompiled("it lays out more rows than memory would hold")
    return max(int(longest), 1)


def _is_own(n_values: int, lengths: Indices) -> Array:
    return np.arange(n_values) < lengths[:, None]


def _padded(values: Floats, lengths: Any, fill: float) -> tuple[Floats, Indices]:
    lines, own = _lines(values, lengths)
    is_full = (_shared(lengths) or own.min()) == len(values)
    return lines if is_full else np.where(_is_own(len(values), own), lines, fill), own


def laid_out(counts: Array, rows: Array, values: Floats, lengths: Floats) -> Floats:
    return _core.laid_out(as_counts(counts), rows, values, _longest(lengths)).T


def counting(start: Any, lengths: Any) -> Floats:
    return np.arange(float(_longest(lengths)))[:, None] + start


def total(values: Floats, lengths: Any) -> Floats:
    lines, own = _lines(values, lengths)
    is_adjacent = lines.dtype == np.float64 and lines.strides[1] == lines.itemsize
    return _core.totals_of_first(lines if is_adjacent else lines.astype(np.float64, order="C"), own)


def any_of_first(test: Array, lengths: Any) -> Any:
    return _padded(test, lengths, False)[0].any(axis=1)


def extreme(values: Floats, lengths: Any, is_max: bool) -> Floats:
    lines, _ = _padded(values, lengths, -np.inf if is_max else np.inf)
    return lines.max(axis=1) if is_max else lines.min(axis=1)


def in_order(values: Floats, lengths: Any) -> Floats:
    return np.sort(_padded(values, lengths, np.nan)[0], axis=1).T


def quantile(values: Floats, lengths: Any, q: float, rule: Callable[..., Floats]) -> Floats:
    last = lengths - 1
    position = np.multiply(last, q)
    place = np.floor(position)
    lower, upper = value_at(values, place), value_at(values, np.minimum(place + 1, last))
    return np.where(np.isnan(value_at(values, last)), np.nan, rule(lower, upper, position))


def accumulated(values: Floats, ufunc: np.ufunc) -> Floats:
    if ufunc is np.add:
        return _core.running_totals(values.T.astype(np.float64, copy=False)).T
    return ufunc.accumulate(values.T, axis=1).T


def kept(values: Floats, lengths: Any, mask: Floats, n_kept: Floats) -> Floats:
    keep = _padded(mask != 0, lengths, False)[0]
    lines, keep = np.broadcast_arrays(values.T, keep)
    return _core.kept(lines.astype(np.float64, copy=False), keep.view(np.uint8), _longest(n_kept)).T


def from_front(index: Any, length: Any) -> Floats:
    return np.atleast_1d(np.where(np.less(index, 0), index + length, index))


def is_outside(place: Floats, length: Any) -> Array:
    return ~((place >= 0) & (place < length))


def value_at(values: Floats, place: Any) -> Floats:
    if (shared := _shared(place)) is not None:
        return values[int(min(shared, len(values) - 1))].copy()
    lines, own = _lines(values, place)
    return lines[np.arange(len(own)), own.clip(0, len(values) - 1)]


def stretch(values: Floats, start: Any, lengths: Any) -> Floats:
    if _shared(start) == 0 and _shared(lengths) == len(values):
        return values
    (lines, own), longest = _lines(values, start, lengths), _longest(lengths)
    if own.min() == own.max() and 0 <= own[0] <= len(values) - longest:
        return values[own[0] : own[0] + longest]
    return np.take_along_axis(
        lines, (own[:, None] + np.arange(longest)).clip(0, len(values) - 1), 1
    ).T


def reversed(values: Floats, lengths: Any) -> Floats:
    lines, own = _lines(values, lengths)
    return np.take_along_axis(lines, (own[:, None] - 1 - np.arange(len(values))).clip(0), 1).T


def concatenated(a: Floats, m: Any, b: Floats, n: Any) -> Floats:
    (first, own), (second, _) = _lines(a, m, b, n), _lines(b, n, a, m)
    both = np.hstack([first, second])
    if own.min() < len(a):
        np.put_along_axis(both, own[:, None] + np.arange(len(b)), second, axis=1)
    return both.T[: _longest(m + n)]


def each_replicate(function: Callable[..., Any], shape: tuple[int, ...], *pairs: Any) -> Floats:
    count = max(np.shape(each)[-1] for each in pairs if np.ndim(each))
    columns = [
        np.broadcast_to(values, count)
        if lengths is None
        else [e[:n] for e, n in zip(*_lines(values, lengths, np.empty(count)), strict=True)]
        for values, lengths in zip(pairs[::2], pairs[1::2], strict=True)
    ]
    found = np.full((count, *shape), np.nan)
    for i, arguments in enumerate(zip(*columns, strict=True)):
        with contextlib.suppress(ValueError):  # an empty line, which is a hazard already
            found[i] = function(*arguments)
    return np.moveaxis(found, 0, -1)
