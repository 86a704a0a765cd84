"""Symbols for what does not depend on the resample, and the way back to the real values."""

from collections.abc import Callable, Iterator, ValuesView
from typing import Any

import numpy as np

from fastboot._compiler.symbolic import Symbol, refuse


class Constant(Symbol):
    """Stands for a real value that the function may read, but not change."""

    _value: Any


class Twin(Constant):
    """A library's function or type. On constants alone, it is the real one that runs."""

    _description = "a function"

    def __init__(
        self, original: Any, twin: Callable[..., Any], members: Callable[[str], Any] | None = None
    ) -> None:
        self._value, self._twin, self._members = original, twin, members

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            return self._twin(*arguments, **options)
        except (TypeError, AttributeError):
            name = getattr(self._value, "__name__", "a function")
            refuse(f"calls {name} with arguments or options that are not compiled")

    def _attribute(self, name: str) -> Any:
        return self._members(name) if self._members else super()._attribute(name)


def is_constant(value: Any) -> bool:
    if isinstance(value, Symbol):
        return isinstance(value, Constant)
    if isinstance(value, dict):
        return is_constant(value.values())
    if isinstance(value, (list, tuple, set, ValuesView)):
        return all(map(is_constant, value))
    if isinstance(value, slice):
        return is_constant([value.start, value.stop, value.step])
    return not (isinstance(value, Iterator) or (callable(value) and not isinstance(value, type)))


def real_value(value: Any) -> Any:
    """An array comes read-only, so that no option can write to it."""
    if isinstance(value, Constant):
        own = value._value
        return np.broadcast_to(own, own.shape) if isinstance(own, np.ndarray) else own
    if isinstance(value, Symbol):
        refuse(f"needs the value of {value._description}")
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(real_value, value))
    return (
        {key: real_value(each) for key, each in value.items()} if isinstance(value, dict) else value
    )
