"""What the entries of a result are called, and how one is found by its label."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._data.coding import canonical
from fastboot._typing import Array, immutable

Axis = tuple[Any, ...] | None  # its labels, if it has any
Index = tuple[Any, ...]  # into the first axes of an array of the statistic's shape


@immutable
class Labels:
    """What the axes of a statistic are called: groups first, then outputs, then lanes."""

    name: Any  # None if the rows need no names
    outputs: Axis = None  # of the first axis after the groups
    lanes: Axis = None  # of the last axis
    library: str | None = None  # of the user's data
    by: tuple[Any, ...] = ()
    groups: tuple[tuple[Any, ...], ...] = ()
    notes: tuple[str, ...] = ()  # for each group, why it has no result
    further: tuple[Axis, ...] = ()  # of the axes after `outputs`
    categories: tuple[Axis, ...] = ()  # the declared order of each column in `by`
    # The rows used and omitted. It broadcasts to (*statistic's shape, 2, samples).
    rows: Array | None = None
    in_seconds: bool = False  # the statistic returns durations
    about: tuple[str, ...] = ()  # sentences on the model

    @property
    def usable(self) -> Any:
        """An index of the entries that were computed."""
        return np.array([not note for note in self.notes]) if self.notes else ...

    def axes(self, shape: tuple[int, ...]) -> list[Axis]:
        """For a shape without the groups' axis."""
        axes: list[Axis] = [self.outputs, *self.further, *[None] * len(shape)][: len(shape)]
        if self.lanes and shape[-1:] == (len(self.lanes),) and axes[-1] is None:
            axes[-1] = self.lanes
        return axes

    def names(self, shape: tuple[int, ...]) -> list[Any]:
        axes = self.axes(shape)
        if not axes:
            return [self.name]
        if len(axes) == 1 and axes[0]:
            return list(axes[0])
        steps = itertools.product(*(axis or range(n) for axis, n in zip(axes, shape, strict=True)))
        entries = (each if self.outputs else (self.name, *each) for each in steps)
        return [f"{as_text(first)}[{as_text(tuple(rest))}]" for first, *rest in entries]

    def columns(self, shape: tuple[int, ...]) -> dict[Any, list[Any]]:
        if self.name is None:
            return {}
        if not self.by:
            return {"name": self.names(shape)}
        names = self.names(shape[1:])
        keys = {c: [key[i] for key in self.groups for _ in names] for i, c in enumerate(self.by)}
        return keys | {unused("name", keys): names * len(self.groups)}

    def remarks(self) -> list[str]:
        """Lines to print below the table."""
        remarks = [*self.about] + ["Durations are in seconds."] * self.in_seconds
        if self.rows is None:
            return remarks
        rows = self.rows.sum(axis=0) if self.by else self.rows
        by_sample = np.moveaxis(rows.reshape(-1, *rows.shape[-2:]), 0, -1)
        used, omitted = (" + ".join(map(_range, each)) for each in by_sample)
        gaps = f", {omitted} omitted for missing values" * bool(by_sample[1].any())
        return [*remarks, f"Rows: {used} used{gaps}."]

    def pick(self, key: Any, shape: tuple[int, ...]) -> tuple[Index, "Labels"]:
        """Where the entries with this label lie, and what they are then called."""
        found = self._pick_group(key) or self._pick_output(key, shape)
        if found is None and isinstance(key, tuple) and key[1:]:  # one label after another
            outer, labels = self.pick(key[0], shape)
            places = np.arange(np.prod(shape)).reshape(shape)[outer]
            inner, labels = labels.pick(key[1:] if key[2:] else key[1], places.shape)
            return np.unravel_index(places[inner], shape), labels
        if found is None:
            groups = [each if each[1:] else each[0] for each in self.groups]
            known = [groups, *self.axes(shape[bool(self.by) :])]
            listed = [label for axis in known for label in axis or ()]
            raise KeyError(f"The result has no entry {key!r}; its labels are {listed!r:.300}.")
        index, labels = found
        if self.rows is not None:
            labels = replace(
                labels, rows=np.broadcast_to(self.rows, shape + self.rows.shape[-2:])[index]
            )
        return index, labels

    def _pick_group(self, key: Any) -> tuple[Index, "Labels"] | None:
        key = canonical(key)
        for start in [(key,), key] if isinstance(key, tuple) and key else [(key,)]:
            n = len(start)
            places = [i for i, group in enumerate(self.groups) if canonical(group[:n]) == start]
            if places:
                rest = places * (n < len(self.by))
                labels = replace(
                    self,
                    by=self.by[n:],
                    categories=self.categories[n:],
                    groups=tuple(self.groups[i][n:] for i in rest),
                    notes=tuple(self.notes[i] for i in rest if self.notes),
                )
                return (rest or places[0],), labels
        return None

    def _pick_output(self, key: Any, shape: tuple[int, ...]) -> tuple[Index, "Labels"] | None:
        own = shape[bool(self.by) :]
        axes = self.axes(own)
        labelled = [i for i, axis in enumerate(axes) if axis]
        for i in labelled + [i for i in range(len(own)) if i not in labelled]:
            places, left = _find(key, axes[i] or range(own[i]))
            if places is None:
                continue
            rest = [*axes[:i], *[left] * bool(left), *axes[i + 1 :]]
            name = key if axes[i] else f"{self.name}[{key}]"
            labels = replace(
                self, name=name, outputs=(rest or [None])[0], further=tuple(rest[1:]), lanes=None
            )
            return (*[slice(None)] * (i + bool(self.by)), places), labels
        return None


def _find(key: Any, axis: Sequence[Any]) -> tuple[Any, Axis]:
    """The place of a label. Or those of the tuples that start with it, and what is left of them."""
    key, labels = canonical(key), list(map(canonical, axis))
    places = [i for i, label in enumerate(labels) if label == key]
    if places:
        return (places[0], None) if len(places) == 1 else (places, (key,) * len(places))
    tuples = {i: e[1:] for i, e in enumerate(labels) if isinstance(e, tuple) and e[:1] == (key,)}
    left = tuple(rest if rest[1:] else rest[0] for rest in tuples.values())
    return (list(tuples), left) if tuples else (None, None)


def _range(counts: Array) -> str:
    """Columns may each omit their own rows."""
    least, most = counts.min(), counts.max()
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def as_text(label: Any) -> str:
    return ", ".join(map(as_text, label)) if isinstance(label, tuple) else str(label)


def unused(name: str, taken: Collection[Any]) -> str:
    return unused(name + "_", taken) if name in taken else name
