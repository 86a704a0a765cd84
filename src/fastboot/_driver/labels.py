"""What the entries of a result are called, and how one is found by its label."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any

import numpy as np

from fastboot._data.coding import canonical
from fastboot._typing import Array, Indices, Mask, immutable

# Whatever the user's data or statistic names something by: text, a number, a date, a tuple...
Label = Any
Axis = tuple[Label, ...] | None  # the labels along an axis, if it has any
# An index into the first axes of an array of the statistic's shape.
Index = tuple[int | list[int] | slice | Indices, ...]


@immutable
class Labels:
    """What the axes of a statistic are called: groups first, then outputs, then lanes."""

    name: Label  # of the statistic; None if the rows of its table need no names
    outputs: Axis = None  # the labels of the first axis after the groups
    lanes: Axis = None  # the labels of the last axis
    library: str | None = None  # that the user's data came from, such as "pandas"
    by: tuple[Label, ...] = ()  # the names of the columns that make the groups
    groups: tuple[tuple[Label, ...], ...] = ()  # for each group, its value in each of those columns
    notes: tuple[str, ...] = ()  # for each group, why it has no result; "" if it has one
    further: tuple[Axis, ...] = ()  # the labels of the output axes after the first
    categories: tuple[Axis, ...] = ()  # the declared order of each column in `by`
    # The numbers of rows used and omitted. It broadcasts to (*statistic's shape, 2, samples).
    rows: Array | None = None
    in_seconds: bool = False  # the statistic returns durations
    about: tuple[str, ...] = ()  # sentences that describe the model
    index_names: tuple[Label, ...] = ()  # those of a pandas index, if the `outputs` are its labels
    first_error: str | None = None  # that the user's function raised on a resample

    @property
    def usable(self) -> Mask | EllipsisType:
        """An index that selects the groups that have a result, or everything if there are none."""
        return np.array([not note for note in self.notes]) if self.notes else ...

    def axes(self, shape: tuple[int, ...]) -> list[Axis]:
        """The labels of each axis, for the statistic's shape without the axis of the groups."""
        axes = [self.outputs, *self.further][: len(shape)]
        axes += [None] * (len(shape) - len(axes))
        if self.lanes and shape and shape[-1] == len(self.lanes) and axes[-1] is None:
            axes[-1] = self.lanes
        return axes

    def names(self, shape: tuple[int, ...]) -> list[Label]:
        """The name of each entry in flat order, such as "mean[0, 1]". `shape` is as in `axes`."""
        axes = self.axes(shape)
        if not axes:
            return [self.name]
        if len(axes) == 1 and axes[0]:
            return list(axes[0])
        labels_by_axis = [axis or range(n) for axis, n in zip(axes, shape, strict=True)]
        names = []
        for labels in itertools.product(*labels_by_axis):
            if self.outputs:
                names.append(f"{as_text(labels[0])}[{as_text(labels[1:])}]")
            else:
                names.append(f"{as_text(self.name)}[{as_text(labels)}]")
        return names

    def columns(self, shape: tuple[int, ...]) -> dict[Label, list[Label]]:
        """The columns that identify each entry in a table: those of `by`, and then its name."""
        if self.name is None:
            return {}
        if not self.by:
            return {"name": self.names(shape)}
        names = self.names(shape[1:])
        columns = {}
        for i, title in enumerate(self.by):  # a group's value is repeated for each of its entries
            columns[title] = [group[i] for group in self.groups for _ in names]
        columns[unused_name("name", columns)] = names * len(self.groups)
        return columns

    def remarks(self) -> list[str]:
        """The lines to print below the table."""
        remarks = list(self.about)
        if self.in_seconds:
            remarks.append("Durations are in seconds.")
        if self.first_error:
            remarks.append(f"The first error on a resample was {self.first_error}")
        if self.rows is not None:
            remarks.append(_describe_row_counts(self.rows.sum(axis=0) if self.by else self.rows))
        return remarks

    def pick(self, key: Label, shape: tuple[int, ...]) -> tuple[Index, "Labels"]:
        """Look up `result[key]`: the index of the entries with this label, and their new labels.

        The key may name a group or an output, or be a tuple of labels to look up one after another.
        """
        match = self._pick_group(key) or self._pick_output(key, shape)
        if match is None:
            if isinstance(key, tuple) and len(key) > 1:
                return self._pick_in_turn(key, shape)
            known = self.all_labels(shape)
            raise KeyError(f"The result has no entry {key!r}; its labels are {known!r:.300}.")
        index, labels = match
        if self.rows is not None:
            row_counts = np.broadcast_to(self.rows, shape + self.rows.shape[-2:])
            labels = replace(labels, rows=row_counts[index])
        return index, labels

    def _pick_in_turn(
        self, keys: tuple[Label, ...], shape: tuple[int, ...]
    ) -> tuple[Index, "Labels"]:
        """Pick by the first key, and then by the other keys among the entries that it leaves."""
        outer_index, labels = self.pick(keys[0], shape)
        flat_positions = np.arange(np.prod(shape)).reshape(shape)[outer_index]
        inner_index, labels = labels.pick(_unwrap_single(keys[1:]), flat_positions.shape)
        return np.unravel_index(flat_positions[inner_index], shape), labels

    def all_labels(self, shape: tuple[int, ...]) -> list[Label]:
        """The labels of the groups and of every other axis."""
        labels = [_unwrap_single(group) for group in self.groups]
        for axis in self.axes(shape[1:] if self.by else shape):
            labels += axis or ()
        return labels

    def _pick_group(self, key: Label) -> tuple[Index, "Labels"] | None:
        """Pick the groups whose first columns of `by` match the key; None if there are none."""
        key = canonical(key)
        prefixes = [(key,)]
        if isinstance(key, tuple) and key:  # it may be one column's value, or those of several
            prefixes.append(key)
        for prefix in prefixes:
            n = len(prefix)
            matches = [i for i, group in enumerate(self.groups) if canonical(group[:n]) == prefix]
            if not matches:
                continue
            if n == len(self.by):  # this is a single group, so the axis of the groups goes
                return (matches[0],), replace(self, by=(), categories=(), groups=(), notes=())
            labels = replace(
                self,
                by=self.by[n:],
                categories=self.categories[n:],
                groups=tuple(self.groups[i][n:] for i in matches),
                notes=tuple(self.notes[i] for i in matches) if self.notes else (),
            )
            return (matches,), labels
        return None

    def _pick_output(self, key: Label, shape: tuple[int, ...]) -> tuple[Index, "Labels"] | None:
        """Pick along the first axis of outputs or lanes that has the key; None if none has it.

        Axes with labels are searched first. On the others, the key is a position.
        """
        n_group_axes = 1 if self.by else 0
        shape = shape[n_group_axes:]
        axes = self.axes(shape)
        labelled = [i for i, axis in enumerate(axes) if axis]
        unlabelled = [i for i, axis in enumerate(axes) if not axis]
        for i in labelled + unlabelled:
            positions, remaining_labels = _find(key, axes[i] or range(shape[i]))
            if positions is None:
                continue
            new_axes = list(axes)
            if remaining_labels:
                new_axes[i] = remaining_labels
            else:
                del new_axes[i]
            labels = replace(
                self,
                name=key if axes[i] else f"{self.name}[{key}]",
                outputs=new_axes[0] if new_axes else None,
                further=tuple(new_axes[1:]),
                lanes=None,
                index_names=(),
            )
            earlier_axes = (slice(None),) * (n_group_axes + i)
            return (*earlier_axes, positions), labels
        return None


def _find(key: Label, axis: Sequence[Label]) -> tuple[int | list[int] | None, Axis]:
    """Find a key among an axis's labels. Returns its positions, and the labels that then remain.

    A key that occurs once gives one position, and no axis remains. Failing an equal label, the key
    matches the tuples that start with it, and the rest of each remains. If nothing matches, both
    values are None.
    """
    key = canonical(key)
    labels = [canonical(label) for label in axis]
    positions = [i for i, label in enumerate(labels) if label == key]
    if len(positions) == 1:
        return positions[0], None
    if positions:
        return positions, (key,) * len(positions)
    positions = [
        i for i, label in enumerate(labels) if isinstance(label, tuple) and label[:1] == (key,)
    ]
    if len(positions) == 1 and len(labels[positions[0]]) == 1:  # a tuple of nothing but the key
        return positions[0], None
    if positions:
        return positions, tuple(_unwrap_single(labels[i][1:]) for i in positions)
    return None, None


def _unwrap_single(labels: tuple[Label, ...]) -> Label:
    """The only item of a tuple of one, or a longer tuple as it is."""
    return labels[0] if len(labels) == 1 else labels


def _describe_row_counts(counts: Array) -> str:
    """A sentence on the rows used and omitted, from their numbers (..., 2, samples)."""
    by_entry = counts.reshape(-1, *counts.shape[-2:])
    used, omitted = by_entry[:, 0], by_entry[:, 1]
    if omitted.any():
        return (
            f"Rows: {_format_counts(used)} used, {_format_counts(omitted)} omitted for missing "
            "values."
        )
    return f"Rows: {_format_counts(used)} used."


def _format_counts(counts: Array) -> str:
    """Numbers of rows (entries, samples) as text, such as "30 + 25 to 28" for two samples.

    A sample has a range if its lanes omit different numbers of rows.
    """
    texts = []
    for of_sample in counts.T:
        least, most = of_sample.min(), of_sample.max()
        texts.append(f"{least:,}" if least == most else f"{least:,} to {most:,}")
    return " + ".join(texts)


def as_text(label: object) -> str:
    """A label as text. The items of a tuple are joined by commas."""
    return ", ".join(map(as_text, label)) if isinstance(label, tuple) else str(label)


def unused_name(name: str, taken: Collection[object]) -> str:
    """The name, with as many underscores added as it takes to differ from those `taken`."""
    while name in taken:
        name += "_"
    return name
