"""Reads a stored record, and checks each value as it does so."""

from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np

from fastboot._typing import Array

T = TypeVar("T")

Plain = dict[str, Any]  # a record as it is stored
Shape = tuple[int | None, ...]  # None stands for any length


class DamagedRecord(ValueError):
    """Its argument says what is wrong."""

    def __str__(self) -> str:
        return f"This stored result is damaged, and cannot be opened: {self.args[0]}."


class Record:
    """A stored dict. A value that is absent, or of the wrong kind, raises `DamagedRecord`."""

    def __init__(self, values: object, path: str = "") -> None:
        if not isinstance(values, dict):
            raise DamagedRecord(f"`{path.rstrip('.') or 'values'}` is not a dict")
        self.values, self.path = values, path

    def __getitem__(self, key: str) -> Any:
        """A value of any kind, such as a label of the user's."""
        if key not in self.values:
            raise DamagedRecord(f"it lacks `{self.path}{key}`")
        return self.values[key]

    def get(self, key: str, kind: type[T]) -> T:
        value = self[key]
        plain = value.item() if isinstance(value, np.generic) else value
        if not isinstance(plain, kind):
            raise DamagedRecord(f"`{self.path}{key}` is {value!r:.40}, not a {kind.__name__}")
        return plain

    def optional(self, key: str, kind: type[T]) -> T | None:
        return None if self[key] is None else self.get(key, kind)

    def choice(self, key: str, allowed: Collection[str]) -> str:
        value = self.get(key, str)
        if value not in allowed:
            raise DamagedRecord(f"`{self.path}{key}` is {value!r:.40}, which is unknown")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        values = self.get(key, tuple)
        if not all(isinstance(value, str) for value in values):
            raise DamagedRecord(f"`{self.path}{key}` is {values!r:.40}, not a tuple of texts")
        return values

    def array(self, key: str, shape: Shape | None = None) -> Array:
        """An array of numbers, with this shape if one is given."""
        value = self[key]
        is_array = isinstance(value, np.ndarray | np.generic | float | int)
        if not is_array or np.asarray(value).dtype.kind not in "biuf":
            raise DamagedRecord(f"`{self.path}{key}` is not an array of numbers")
        array = np.asarray(value)
        if shape is not None and not _has_shape(array, shape):
            expected = str(shape).replace("None", "any")
            raise DamagedRecord(f"`{self.path}{key}` has shape {array.shape}, not {expected}")
        return array

    def optional_array(self, key: str, shape: Shape | None = None) -> Array | None:
        return None if self[key] is None else self.array(key, shape)

    def arrays(self, key: str, shape: Shape | None = None) -> dict[str, Array]:
        """A dict of arrays."""
        part = self.part(key)
        return {name: part.array(name, shape) for name in part.values}

    def part(self, key: str) -> "Record":
        return Record(self[key], f"{self.path}{key}.")

    def optional_part(self, key: str) -> "Record | None":
        return None if self[key] is None else self.part(key)

    def parts(self, key: str) -> list["Record"]:
        return [Record(value, f"{self.path}{key}.") for value in self.get(key, list)]


def _has_shape(array: Array, shape: Shape) -> bool:
    lengths = zip(array.shape, shape, strict=False)
    return array.ndim == len(shape) and all(wanted in (None, n) for n, wanted in lengths)
