"""A callable's value on the data as given, with which every other value is lined up."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastboot._callables.attempt import UNKNOWN, attempt
from fastboot._callables.caller import Caller, Trial
from fastboot._callables.copies import Apart, every_label_apart
from fastboot._callables.mentions import groups_rows
from fastboot._callables.outputs import Entries, Layout, OutputReader, Path, Position
from fastboot._data.coding import coded
from fastboot._data.samples import Data, Sample, pooled
from fastboot._errors import NotNumbers, ShapeChanged, UnsuitableOutput
from fastboot._typing import Floats, Indices, Mask

_SHUFFLES = 3
_PIECES = 8
_SINGLE = 1e-5  # the rounding error of a sum in single precision
_REGROUPINGS = 24
_POLARS_SHUFFLES = 20  # it lists groups in a random order, which may repeat by chance

ONE_SHAPE = (
    "`statistic` must always return one shape, but it returned {}. If an entry can be absent, "
    "return labelled values, as a dict or a Series with a named index does."
)


class Observed:
    """`estimate` has shape (*outputs, *lanes). Without a `layout`, the outputs have no labels."""

    def __init__(self, caller: Caller, data: Data) -> None:
        self.caller, self.data = caller, data
        self.read = OutputReader(data, lambda: self._regrouped)
        self.nanoseconds = 0
        self._totals: dict[tuple[tuple[int, ...], bool], tuple[Mask, Mask]] = {}

    @cached_property
    def _entries(self) -> list[Entries]:
        """Of each lane that is taken singly."""
        caller, data = self.caller, self.data
        arguments, began = caller.with_given_weights(data, data.arguments()), time.perf_counter_ns()
        entries = []
        for own in each_lane(arguments, caller.lanes_taken_singly(data)):
            n_batch_axes, value = caller.n_batch_axes(data, own), caller(data, own)
            if value is None and data.library != "polars":
                raise NotNumbers("`statistic` must return real numbers, but it returned None.")
            entries.append(self.read(value, n_batch_axes))
        self.nanoseconds = time.perf_counter_ns() - began
        return entries

    @cached_property
    def _regrouped(self) -> list[Any]:
        caller, data, rng = self.caller, self.data, np.random.default_rng(0)
        if data.lanes or not any(groups_rows(member.function) for member in caller.members):
            return []
        values = []
        for turn in range(_REGROUPINGS):
            # Every other one is a single row, on which even a maximum takes new values.
            arguments = data.arguments(
                [rng.integers(n, size=1 if turn % 2 else n) for n in data.sizes]
            )
            value = attempt(caller.__call__, data, caller.with_given_weights(data, arguments))
            if value is not UNKNOWN:
                values.append(value)
        return values

    @cached_property
    def layout(self) -> Layout | None:
        listings = [each.paths for each in self._entries if each.paths is not None]
        return Layout.of(listings) if listings else None

    @cached_property
    def estimate(self) -> Floats:
        values = [self.aligned(each) for each in self._entries]
        return side_by_side(values, self.caller.lanes_taken_singly(self.data))

    def aligned(
        self, entries: Entries, vanishing: Callable[[], Mask] | None = None, strict: bool = False
    ) -> Floats:
        """Values in the places of their labels. An absent one is NaN, or 0 where `vanishing`.

        With `strict`, they come from the data's own rows, which should bring no new labels.
        """
        layout, (paths, values) = self.layout, entries
        if layout is None and paths is None:
            return values
        if layout is not None and paths is None and np.isnan(values).all():  # a guard gave up
            return np.full(layout.shape + values.shape * self.caller.vectorized, np.nan)
        if layout is None or paths is None:
            raise ShapeChanged(ONE_SHAPE.format("values with labels and values without"))
        if paths != layout.paths:
            values = self._scattered(layout, paths, values, vanishing, strict)
        return values.reshape(layout.shape + values.shape[1:])

    def _scattered(
        self,
        layout: Layout,
        paths: list[Path],
        values: Floats,
        vanishing: Callable[[], Mask] | None,
        strict: bool,
    ) -> Floats:
        if len(set(paths)) < len(paths) or len(layout.places) < len(layout.paths):
            raise UnsuitableOutput(
                "`statistic` returned one label twice, so its values cannot be matched by label. "
                "If they are ranked, as the three largest are, return `.to_numpy()`."
            )
        places = np.array([layout.places.get(path, -1) for path in paths], dtype=np.intp)
        scattered = np.full((len(layout.paths) + 1, *values.shape[1:]), np.nan)
        scattered[places] = values  # labels that the data lacks land in the spare last place
        absent = np.bincount(places + 1, minlength=len(scattered))[1:] == 0
        if len(paths) != len(layout.paths) or absent.any():
            _check_lengths(layout.paths, paths)
        if absent.any() and vanishing:
            scattered[:-1][absent & (zero := vanishing())] = 0
            absent &= ~zero
        if strict and np.any(places < 0) and absent.mean() > 0.5:
            odd = paths[places.argmin()]
            raise UnsuitableOutput(
                f"The labels that `statistic` returns change with the resample, as those of "
                f"`pd.qcut` or `nlargest` do; one is {odd if odd[1:] else odd[0]!r}. If the values "
                "are ranked, return `.to_numpy()` to match them by position."
            )
        return scattered[:-1]

    def vanishing(
        self, other: Data, rows: Sequence[Indices], lane: tuple[int, ...], apart: Sequence[Apart]
    ) -> Mask:
        """Which entries are 0, and not undefined, where these rows of `other` lack their label.

        Those are counts, totals and shares. Adding the rows to the data leaves a total as it is.
        They dilute a share, whose reciprocal grows in equal steps each time that they are added.
        """
        assert self.layout is not None
        n_lanes = len(self.data.lanes or ())
        own_lane = (
            lane[:n_lanes] if (other.lanes or ())[:n_lanes] == self.data.lanes else (0,) * n_lanes
        )
        whole, both = list(map(np.arange, self.data.sizes)), _in_lane(self.data, own_lane)
        place: Any = (..., *own_lane)
        value = self.estimate[place].ravel()
        if (key := (own_lane, bool(apart))) not in self._totals:
            self._totals[key] = self._find_totals(both, value, apart)
        if other is not self.data:
            pairs = zip(both.samples, _in_lane(other, lane).samples, strict=True)
            variables = (zip(a.variables, b.variables, strict=True) for a, b in pairs)
            both = both.of([Sample(tuple(map(pooled, each))) for each in variables])
            rows, apart = [n + own for n, own in zip(self.data.sizes, rows, strict=True)], ()

        def diluted(times: int) -> Floats:
            pairs = zip(whole, rows, strict=True)
            return self._tried(both, [np.concatenate([a, *[b] * times]) for a, b in pairs], apart)

        (doubles, shrinks), once = self._totals[key], diluted(1)
        with np.errstate(all="ignore"):
            stays = _close(once, value)
            counts = _close(once, value, _SINGLE) & doubles & np.isfinite(value)
            counts &= (value != 0) | (doubles.all() and value.any())
            if stays.all() or doubles.all():
                return counts
            twice, step = diluted(2), _rounding_step(value)
            shares = _close(1 / twice - 1 / once, 1 / once - 1 / value, 1e-6)
            shares |= (np.abs(twice - 1 / (2 / once - 1 / value)) <= step) & (twice / value < 0.6)
            shares &= ~stays & ~shrinks & np.isfinite(value)
            # In a table of nothing but shares, an empty cell is one too.
            all_shares = (
                shares.any()
                and np.all(value * (1 - value) >= 0)
                and np.isclose(value.sum(), value.sum().round())
            )
            return counts | shares | ((value == 0) & stays & all_shares)

    def _find_totals(self, data: Data, value: Floats, apart: Sequence[Apart]) -> tuple[Mask, Mask]:
        """Entries that double with the data, and that add up over its rows or over its clusters.

        Also those that shrink as the data doubles, which no share does.
        """
        caller = self.caller
        if not any(each.labels for each in apart):
            apart = [every_label_apart(caller.alone(member), data) for member in caller.members]
        step = _rounding_step(value) % 1  # whole numbers are taken to be exact
        twice = [np.tile(np.arange(n_rows), 2) for n_rows in data.sizes]
        doubled, rng = self._tried(data, twice, apart), np.random.default_rng(0)
        of_clusters = ~_close(self._tried(data, twice, ()), doubled, _SINGLE)
        totals = np.abs(doubled - 2 * value) <= _SINGLE * np.abs(value) + 1.5 * step
        n_pieces = min(_PIECES, *data.sizes)
        for _ in range(_SHUFFLES if totals.any() else 0):  # a mean of daily totals doubles too
            pieces = [np.array_split(rng.permutation(n), n_pieces) for n in data.sizes]
            found = np.array([self._tried(data, rows, ()) for rows in zip(*pieces, strict=True)])
            if not np.isnan(found).all(axis=1).any():
                error = np.abs(np.nansum(found, axis=0) - value)
                slack = _SINGLE * np.nansum(np.abs(found), axis=0) + n_pieces * step
                totals &= of_clusters | (error <= slack)
        return totals, np.abs(doubled) < 0.75 * np.abs(value)

    def _tried(self, data: Data, rows: Sequence[Indices], apart: Sequence[Apart]) -> Floats:
        assert self.layout is not None
        trial = Trial(self.caller, data, self.read)
        paths, values = trial(data.arguments(rows), [partial(e, rows) for e in apart]) or (None, ())
        found = dict(zip(paths, values, strict=True)) if paths else {}
        return np.array([found.get(path, np.nan) for path in self.layout.paths])

    def refuse_order_of_rows(self) -> None:
        """Values without labels are matched by position, so their order must not be chance."""
        data, (first, *_) = self.data, self._entries
        has_positions = first.paths is None or Position in {type(e) for p in first.paths for e in p}
        if first.values.size < 2 or not has_positions or self.caller.weighted:
            return
        if data.lanes is not None and self.caller.vectorized:
            return
        if {*data.sizes, sum(data.sizes)} & {*first.values.shape, first.values.size}:
            return  # a value for each row is meant to follow the rows
        lane = (0,) * len(data.lanes or ())
        trial, moved = Trial(self.caller, _in_lane(data, lane), self.read), False
        slack = 1e-9 * np.abs(first.values).max(where=np.isfinite(first.values), initial=0)
        for rows in _reorderings(trial.data, first.values.size):
            found = trial(trial.data.arguments(rows))
            values = None if found is None else first.matched(found)
            if values is None or not np.allclose(
                np.sort(values, None), np.sort(first.values, None), 0, slack, equal_nan=True
            ):
                return  # it depends on the order of the rows in earnest
            moved |= not np.allclose(values, first.values, 0, slack, equal_nan=True)
        if moved:
            raise UnsuitableOutput(
                "`statistic` returns values without labels, in an order that follows the rows', so "
                "resamples would mix them up. Return them with their labels (in polars, the whole "
                "frame that `group_by(...).agg(...)` gives), or sort by the labels first."
            )


def each_lane(arguments: Sequence[Any], lanes: tuple[int, ...]) -> Iterator[Sequence[Any]]:
    if not lanes:
        return iter([arguments])
    return ([each[lane] for each in arguments] for lane in np.ndindex(lanes))


def side_by_side(values: list[Floats], shape: tuple[int, ...]) -> Floats:
    """With new last axes of this shape."""
    if not shape:
        return values[0]
    if len(shapes := {value.shape for value in values}) > 1:
        raise ShapeChanged(ONE_SHAPE.format(shapes))
    return np.moveaxis(np.array(values), 0, -1).reshape(values[0].shape + shape)


def _in_lane(data: Data, lane: tuple[int, ...]) -> Data:
    return data.lane(lane) if lane else data


def _close(a: Floats, b: Floats, tolerance: float = 1e-9) -> Mask:
    return np.abs(a - b) <= tolerance * np.abs(b)


def _rounding_step(values: Floats) -> float:
    """The last decimal place, if the values were rounded to a few, and otherwise 0."""
    finite = values[np.isfinite(values)]
    return next((10.0**-k for k in range(7) if np.array_equal(finite.round(k), finite)), 0)


def _check_lengths(expected: list[Path], found: list[Path]) -> None:
    """A vector without labels that is short of an entry cannot say which."""

    def lengths(paths: list[Path]) -> dict[Path, int]:
        return {p[:i]: e + 1 for p in paths for i, e in enumerate(p) if type(e) is Position}

    ours, theirs = lengths(expected), lengths(found)
    for start in ours.keys() & theirs.keys():
        if ours[start] != theirs[start]:
            raise ShapeChanged(ONE_SHAPE.format(f"{ours[start]} values and {theirs[start]}"))


def _reorderings(data: Data, n_values: int) -> Iterator[list[Indices]]:
    """Shuffles, and orders that reverse the first appearances in a column with few values."""
    rng = np.random.default_rng(0)
    for _ in range(_POLARS_SHUFFLES if data.library == "polars" else _SHUFFLES):
        yield [rng.permutation(n_rows) for n_rows in data.sizes]
    for (variable, _), column in data.columns().items():
        try:
            codes = coded(column).codes if len(column.shape) == 1 else None
        except TypeError:  # its values cannot be hashed
            continue
        if codes is not None and 0 < codes.max() < 4 * n_values:
            rows: list[Any] = list(map(np.arange, data.sizes))
            rows[data.sample_of(variable)] = np.argsort(-codes, kind="stable")
            yield rows
