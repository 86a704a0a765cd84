"""The argument that `BootstrapResult.apply` passes to the user's function."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastboot._driver.labels import Index, Label, Labels
from fastboot._errors import Unsuitable
from fastboot._typing import Array


class OnlyOneAtATime(Unsuitable, TypeError):
    """The function takes a step that has no meaning for many replicates at once."""


class LabelLookup:
    """Finds entries by their labels. It remembers each answer, since every replicate asks again."""

    def __init__(self, labels: Labels, shape: tuple[int, ...]) -> None:
        self.labels, self.shape = labels, shape
        self._known: dict[Label, tuple[Index, LabelLookup | None]] = {}

    def find(self, key: Any) -> "tuple[Any, LabelLookup | None]":
        """The index of the entries that the key picks, and a lookup for those if they have labels.

        A key that is no label is an index of NumPy's, unless it could be taken for a label.
        """
        items = key if isinstance(key, tuple) else (key,)
        if isinstance(key, list) and not all(isinstance(item, bool | np.bool_) for item in key):
            positions = np.arange(np.prod(self.shape)).reshape(self.shape)
            picked = np.array([positions[self.find(item)[0]] for item in key])
            labels = Labels(self.labels.name, tuple(key), library=self.labels.library)
            return np.unravel_index(picked, self.shape), LabelLookup(labels, picked.shape)
        if any(map(_is_only_an_index, items)):
            return tuple(np.asarray(x) if isinstance(x, Entries) else x for x in items), None
        if key not in self._known:
            self._known[key] = self._by_label_or_position(key, items)
        return self._known[key]

    def _by_label_or_position(
        self, key: Label, items: tuple[Any, ...]
    ) -> "tuple[Index, LabelLookup | None]":
        try:
            index, labels = self.labels.pick(key, self.shape)
        except KeyError:
            all_labels = self.labels.all_labels(self.shape)
            has_numbers = any(isinstance(label, numbers.Number) for label in all_labels)
            if has_numbers or not all(isinstance(item, numbers.Integral) for item in items):
                raise
            return items, None
        return index, LabelLookup(labels, np.empty(self.shape)[index].shape)

    def has_same_labels(self, other: "LabelLookup") -> bool:
        mine, theirs = self.labels, other.labels
        shape = self.shape[1:] if mine.by else self.shape
        return mine.groups == theirs.groups and mine.axes(shape) == theirs.axes(shape)


def _is_only_an_index(item: object) -> bool:
    return item is Ellipsis or isinstance(item, slice | list | np.ndarray | Entries)


class Entries(NDArrayOperatorsMixin):
    """The entries of a result, which index by label and otherwise act as an array.

    If `is_batch`, the array has a further, last axis of replicates that the function must not see.
    Then only indexing and elementwise arithmetic are allowed, which treat each replicate alike.
    """

    def __init__(self, array: Array, lookup: LabelLookup | None, is_batch: bool) -> None:
        self.array, self.lookup, self.is_batch = array, lookup, is_batch

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[:-1] if self.is_batch else self.array.shape

    def _like(self, array: Array, lookup: LabelLookup | None) -> Any:
        """Outside a batch, a single number or an array without labels needs no wrapping."""
        if not self.is_batch and (lookup is None or array.ndim == 0):
            return array
        return Entries(array, lookup, self.is_batch)

    def __getitem__(self, key: Any) -> Any:
        lookup = self.lookup or LabelLookup(Labels("entries"), self.shape)
        index, remaining = lookup.find(key)
        if self.is_batch and any(item is Ellipsis for item in index):
            raise OnlyOneAtATime
        return self._like(self.array[index], remaining)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("The result has a single entry, which has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self._like(self.array[i], None) for i in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.pop("out", ())
        is_elementwise = method == "__call__" and not (ufunc.signature or ufunc.nout > 1 or options)
        if self.is_batch and (outputs or not is_elementwise):
            raise OnlyOneAtATime
        if outputs:  # as in `entries -= 1`
            options["out"] = tuple(map(self._operand, outputs))
        values = getattr(ufunc, method)(*map(self._operand, inputs), **options)
        if not is_elementwise:
            return values
        shape = values.shape[:-1] if self.is_batch else values.shape
        lookups = [
            x.lookup for x in inputs if isinstance(x, Entries) and x.lookup and x.shape == shape
        ]
        agree = lookups and all(lookups[0].has_same_labels(other) for other in lookups[1:])
        return self._like(values, lookups[0] if agree else None)

    def _operand(self, value: Any) -> Any:
        if isinstance(value, Entries):
            return value.array
        return np.asarray(value)[..., None] if self.is_batch else value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.is_batch:
            raise OnlyOneAtATime
        return np.array(self.array, dtype=dtype, copy=copy)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __repr__(self) -> str:
        return f"Entries({self.array!r})"
