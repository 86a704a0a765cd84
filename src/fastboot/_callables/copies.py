"""Tells the copies of a cluster or row apart, for a callable that groups by their labels.

A cluster that is drawn twice stands for two clusters, but `groupby` and `nunique` would merge
them. So each copy gets labels of its own, unless the callable looks those labels up. It does so
if renaming them one to one changes its value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._callables.caller import Caller, Trial, agree
from fastboot._callables.mentions import groups_rows, keys_grouped_by, names_used, splits_by_group
from fastboot._callables.outputs import Entries
from fastboot._data.coding import as_labels, coded, joined
from fastboot._data.columns import Values, numbers_in, with_columns, without_columns
from fastboot._data.containers import is_pandas
from fastboot._data.labels import lies_within
from fastboot._data.samples import Data, FrameVariable, Place
from fastboot._typing import Floats, Indices

_RENAMINGS = 4
_SPLITS = 8
_SHORT = 16  # trials with one cluster left out
_ROUNDING = 1e-13
_LARGEST_NEIGHBOUR = 1e3  # a larger entry is likely to be in other units

Units = Sequence[Indices | None]  # each sample's cluster of each row; None if the rows are units
Named = dict[Place, tuple[str, Values]]


@dataclass(frozen=True)
class _Site:
    """A column, or with a negative `position` a level of a pandas index, that holds labels."""

    sample: int
    variable: int
    position: int
    axis: int
    example: Values
    ranks: Indices  # of each row's label among those of its name; -1 if it is missing


@dataclass(frozen=True, eq=False)
class _Label:
    """Labels of one name, which are renamed alike in every frame that has them."""

    name: str
    sites: tuple[_Site, ...]

    @property
    def count(self) -> int:
        return max(int(site.ranks.max()) for site in self.sites) + 1

    def written(self, arguments: Sequence[Any], codes: Sequence[Indices]) -> list[Any]:
        changed = list(arguments)
        for site, own in zip(self.sites, codes, strict=True):
            values, container = _spelled(own, site.example), changed[site.variable]
            changed[site.variable] = (
                with_columns(container, site.axis, {site.position: values})
                if site.position >= 0
                else _with_level(container, ~site.position, values)
            )
        return changed

    def renamings(self) -> Iterator[list[Indices]]:
        """Backwards, and then at random, onto a few values and onto many."""
        rng, count = np.random.default_rng(0), self.count
        for turn in range(_RENAMINGS):
            names = rng.permutation(count * (1 + 3 * (turn % 2)))[:count]
            names = np.append(names if turn else np.arange(count)[::-1], -1)
            yield [names[site.ranks] for site in self.sites]

    def apart(self, rows: Sequence[Indices], copies: Sequence[Indices]) -> list[Indices]:
        """A code for each copy of each label. The codes keep the labels' order."""
        drawn = [(site.ranks[rows[site.sample]], copies[site.sample]) for site in self.sites]
        n_copies = np.zeros(self.count + 1, dtype=np.intp)
        for ranks, own in drawn:
            np.maximum.at(n_copies, ranks, own + 1)
        firsts = np.cumsum(n_copies) - n_copies
        return [np.where(ranks < 0, -1, firsts[ranks] + own) for ranks, own in drawn]


@dataclass(frozen=True)
class Apart:
    """What one callable needs changed in a resample's arguments."""

    labels: tuple[_Label, ...] = ()
    renumbers: bool = False  # pandas frames get a new index, since pandas aligns rows by it

    def __bool__(self) -> bool:
        return bool(self.labels) or self.renumbers

    def __call__(self, rows: Sequence[Indices], arguments: Sequence[Any]) -> Sequence[Any]:
        if self.renumbers:
            arguments = [_renumbered(each) if is_pandas(each) else each for each in arguments]
        copies = list(map(_copy_numbers, rows)) if self.labels else []
        for label in self.labels:
            arguments = label.written(arguments, label.apart(rows, copies))
        return arguments


def find_copies(
    caller: Caller, observed: Data, source: Data, units: Units | None, drawn: Sequence[Indices]
) -> Apart:
    """For one callable, on resamples of `source` such as the rows `drawn`.

    `units` is None if no row can be drawn twice.
    """
    function, indexes = caller.members[0].function, _indexes(observed)
    if splits_by_group(function):  # copies under one label stay in one fold, and so do not leak
        if units is not None:
            _refuse_merging(Trial(caller, source), Apart(), units, [])
        return Apart()
    numbers_rows = bool(indexes) and all(e.is_unique and e.nlevels == 1 for e in indexes.values())
    found: list[_Label] = []
    if units is not None:
        found = _labels(source, _columns(source, units) | ({} if numbers_rows else _levels(source)))
        found = [e for e in found if all(_lies_within(s.ranks, units[s.sample]) for s in e.sites)]
    trial = Trial(caller, source)
    # Whole rows may be distinct without a label, but their copies are not.
    compares_rows = bool(found) and "drop_duplicates" in names_used(function)
    seen = [label for label in found if compares_rows or _is_seen(trial, label)]
    kept = [label for label in seen if _is_looked_up(trial, label, drawn)]
    apart = Apart(tuple(label for label in seen if label not in kept))
    renumbering = replace(apart, renumbers=True)
    if numbers_rows and not agree(_on(trial, apart, drawn), _on(trial, renumbering, drawn)):
        (index,) = _labels(observed, _levels(observed))
        apart = apart if _is_looked_up(Trial(caller, observed), index) else renumbering
    shared = [e for e in kept if e.count < sum(len(site.ranks) for site in e.sites)]
    if units is not None:
        _refuse_merging(trial, apart, units, [label.name for label in shared])
    return apart


def every_label_apart(caller: Caller, data: Data) -> Apart:
    """For one callable, as if all of the data were one cluster."""
    trial, units = Trial(caller, data), [np.zeros(n, dtype=np.intp) for n in data.sizes]
    found = _labels(data, _columns(data, units))
    return Apart(tuple(e for e in found if _is_seen(trial, e) and not _is_looked_up(trial, e)))


def _refuse_merging(trial: Trial, apart: Apart, units: Units, looked_up: list[str]) -> None:
    """Copies share any label that is looked up, or that the statistic works out for itself."""
    function = trial.caller.members[0].function
    keys = keys_grouped_by(function)
    if looked_up:
        grouped = [repr(name) for key in keys for name in key if repr(name) in looked_up]
        if grouped or _merges(trial, apart, units):
            raise ValueError(
                f"The `statistic` seems both to look up the labels in {(grouped or looked_up)[0]} "
                "and to group or count by them, which would merge the copies of a cluster that is "
                "drawn twice. Put what it looks up into a column of `data` first, and seed it if "
                "it is random."
            )
        return
    if apart.labels or all(each is None for each in units) or not groups_rows(function):
        return
    if keys and all(_crosses_units(key, trial.data, units) for key in keys):
        return
    if _merges(trial, apart, units):
        raise ValueError(
            "The `statistic` seems to group or count by something that would merge the copies of "
            "a cluster that is drawn twice. Pass it a frame with one column that names those "
            "groups, and group by that column: each copy then gets labels of its own."
        )


def _crosses_units(key: Sequence[str], data: Data, units: Units) -> bool:
    """Whether these columns make groups that span clusters, which copies rightly share."""
    for i, variable in enumerate(data.variables):
        if key and isinstance(variable, FrameVariable) and set(key) <= set(variable.frame.columns):
            codes = [coded(variable.frame.get_column(name)).codes for name in key]
            groups = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
            return not _lies_within(groups, units[data.sample_of(i)])
    return False


def _on(trial: Trial, apart: Apart, rows: Sequence[Indices]) -> Entries | None:
    return trial(trial.data.arguments(rows), [partial(apart, rows)])


def _indexes(data: Data) -> dict[int, Any]:
    frames = {i: v.frame for i, v in enumerate(data.variables) if isinstance(v, FrameVariable)}
    indexes = {i: nw.maybe_get_index(frame) for i, frame in frames.items()}
    return {i: index for i, index in indexes.items() if index is not None}


def _levels(data: Data) -> Named:
    return {
        (i, ~j): (f"level {j} of the index", as_labels(index.get_level_values(j)))
        for i, index in _indexes(data).items()
        for j in range(index.nlevels)
    }


def _columns(data: Data, units: Units) -> Named:
    """Those that could hold labels. Where the units are rows, arrays stay as SciPy passes them."""
    named: Named = {}
    variables = data.variables
    for (i, j), column in data.columns().items():
        is_frame = isinstance(variables[i], FrameVariable)
        if (is_frame or units[data.sample_of(i)] is not None) and _may_label(column):
            title = f"{variables[i].names()[j]!r}" if is_frame else f"column {j} of argument {i}"
            named[i, j] = title, column
    return named


def _may_label(column: Values) -> bool:
    if len(column.shape) > 1 or isinstance(column.dtype, nw.Struct | nw.List | nw.Array):
        return False
    values = numbers_in(column)
    return (
        values is None
        or values.dtype.kind != "f"
        or np.array_equal(np.rint(values), values, equal_nan=True)
    )


def _labels(data: Data, named: Named) -> list[_Label]:
    by_name: dict[str, dict[Place, Values]] = {}
    for place, (name, column) in named.items():
        by_name.setdefault(name, {})[place] = column
    labels = []
    for name, columns in by_name.items():
        try:
            ranks = joined(list(map(coded, columns.values()))).ranks()
        except TypeError:  # values that cannot be hashed, such as lists, label nothing
            continue
        parts = np.split(ranks, np.cumsum(list(map(len, columns.values())))[:-1])
        sites = (
            _Site(data.sample_of(i), i, j, data.variables[i].axis, column[:1], part)
            for ((i, j), column), part in zip(columns.items(), parts, strict=True)
        )
        labels.append(_Label(name, tuple(sites)))
    return labels


def _lies_within(ranks: Indices, unit_of_row: Indices | None) -> bool:
    rows = np.flatnonzero(ranks >= 0)
    units = rows if unit_of_row is None else unit_of_row[rows]
    return len(rows) > 1 and lies_within(ranks[rows], units)


def _is_seen(trial: Trial, label: _Label) -> bool:
    """False for a frame's column that the statistic does as well without."""
    data = trial.data
    arguments = data.arguments()
    for site in label.sites:
        if site.position < 0 or not isinstance(data.variables[site.variable], FrameVariable):
            return True
        arguments[site.variable] = without_columns(arguments[site.variable], [site.position])
    without = trial(arguments)
    return without is None or not agree(trial(data.arguments()), without)


def _is_looked_up(trial: Trial, label: _Label, drawn: Sequence[Indices] | None = None) -> bool:
    """On the data, and on a resample too, since a difference of like samples is always 0."""
    data = trial.data
    whole = list(map(np.arange, data.sizes))
    # The resample is added to the data, since a Categorical's absent labels would show as well.
    more = [list(map(np.concatenate, zip(whole, drawn, strict=True)))] if drawn else []
    values = [trial(data.arguments(rows)) for rows in [whole, *more]]
    for rows, value in zip([whole, *more], values, strict=True):
        slack = _rounding(value, values)
        for codes in label.renamings() if value or rows is whole else ():
            own = [each[rows[site.sample]] for each, site in zip(codes, label.sites, strict=True)]
            if not agree(value, trial(label.written(data.arguments(rows), own)), slack=slack):
                return True
    return False


def _rounding(value: Entries | None, others: Sequence[Entries | None]) -> Any:
    """An entry may be 0 but for rounding. Its size elsewhere, or a neighbour's, sets a scale."""
    if value is None:
        return 0.0
    matched = [value.matched(each) for each in others if each]
    sizes = np.abs(
        np.nan_to_num([each for each in matched if each is not None], posinf=0, neginf=0)
    )
    return _ROUNDING * np.maximum(sizes.max(axis=0), min(sizes.max(initial=0), _LARGEST_NEIGHBOUR))


def _merges(trial: Trial, apart: Apart, units: Units) -> bool:
    """Whether the statistic groups by something that the copies of a cluster still share.

    One that does gives itself away in one of two ways. Further copies of clusters change nothing,
    though leaving clusters out does. Or doubling them all changes it, though halving does not.
    """
    data, rng = trial.data, np.random.default_rng(0)
    of_row = [np.arange(n) if e is None else e for e, n in zip(units, data.sizes, strict=True)]
    first = trial(data.arguments())
    if first is None:
        return False

    def value(counts: Sequence[Indices]) -> Floats:
        rows = [np.repeat(np.arange(len(u)), c[u]) for c, u in zip(counts, of_row, strict=True)]
        found = _on(trial, apart, rows)
        values = None if found is None else first.matched(found)
        return np.full(first.values.shape, np.nan) if values is None else values

    sizes = [int(each.max()) + 1 for each in of_row]
    splits = [[rng.permutation(n) % 2 for n in sizes] for _ in range(_SPLITS)]
    halves = np.array([[value(each), value([1 - c for c in each])] for each in splits])
    uneven = np.array([value([rng.integers(1, 5, n) for n in sizes]) for _ in range(_SPLITS)])
    with np.errstate(all="ignore"):
        size = np.abs(first.values)
        ignores_copies = np.all(np.abs(uneven - first.values) <= 1e-9 * size, axis=0)
        ignores_copies &= np.mean(np.abs(halves - first.values) > 1e-9 * size, axis=(0, 1)) > 0.75
        if ignores_copies.any():  # so does a range, but it rests on only two clusters
            short = [value([1 * (rng.permutation(n) > 0) for n in sizes]) for _ in range(_SHORT)]
            ignores_copies &= np.mean(np.abs(short - first.values) > 1e-9 * size, axis=0) > 0.6
        growth = np.abs(value([np.full(n, 2) for n in sizes]) - first.values)
        shrinkage = halves.mean(axis=1) - first.values
        doubt = 2 * shrinkage.std(axis=0) / np.sqrt(_SPLITS)
        only_grows = np.abs(shrinkage.mean(axis=0)) + doubt < 0.3 * growth
    return bool(np.any(ignores_copies | (only_grows & (growth > 0.1 * size))))


def _copy_numbers(rows: Indices) -> Indices:
    """How many times each drawn row has come before."""
    order, counts = np.argsort(rows, kind="stable"), np.bincount(rows)
    numbers = np.empty(len(rows), dtype=np.intp)
    numbers[order] = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    return numbers


def _spelled(codes: Indices, example: Values) -> Values:
    """Labels of the example's kind, in the order of their codes."""
    missing, kind = codes < 0, example.dtype
    if isinstance(example, np.ndarray):
        is_float, is_time = example.dtype.kind == "f", example.dtype.kind == "M"
    else:
        is_float, is_time = example.dtype.is_float(), isinstance(kind, nw.Datetime | nw.Date)
    if numbers_in(example) is not None:
        return np.where(missing, np.nan, codes) if is_float or missing.any() else codes
    if is_time:
        days = np.where(missing, np.datetime64("NaT"), codes.astype("M8[D]"))
        return days.astype("M8[us]")
    count = int(codes.max()) + 1
    names = np.array([*(f"{code:09}" for code in range(count)), None], dtype=object)[codes]
    if isinstance(example, np.ndarray):
        return names if missing.any() or example.dtype == object else names.astype(str)
    text = nw.new_series("", names.tolist(), nw.String, backend=example.implementation)
    is_category = isinstance(kind, nw.Categorical | nw.Enum) and is_pandas(example.to_native())
    return text.cast(nw.Categorical) if is_category else text


def _with_level(frame: Any, level: int, values: Values) -> Any:
    pandas, index = nw.dependencies.get_pandas(), frame.index
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    own = values if isinstance(values, np.ndarray) else values.to_native().array
    levels[level] = pandas.Index(own, name=index.names[level])
    return frame.set_axis(pandas.MultiIndex.from_arrays(levels) if levels[1:] else levels[0])


def _renumbered(frame: Any) -> Any:
    return frame.set_axis(
        nw.dependencies.get_pandas().RangeIndex(len(frame), name=frame.index.name)
    )
