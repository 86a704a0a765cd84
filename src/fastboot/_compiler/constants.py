"""Symbols for what does not depend on the resample, and the way back to the real values."""

from collections.abc import Callable, Iterator, Sequence, ValuesView
from typing import Any

import numpy as np

from fastboot._compiler.reasons import describe, named, positional_names
from fastboot._compiler.symbolic import Function, Symbol, Traced, refuse


class Constant(Symbol):
    """A symbol for a real value that the user's function may read, but not change."""

    _value: Any  # the real value, which may be of any library's type


class Twin(Constant):
    """A library's function or type, as the traced function sees it.

    Calling it calls `twin`. `member_twin` gives the twin of an attribute, such as
    `np.add.accumulate`.
    """

    def __init__(
        self, original: object, twin: Function, member_twin: Callable[[str], Traced] | None = None
    ) -> None:
        self._value = original
        self._description = f"`{getattr(original, '__name__', original)}`"
        self._twin = named(self._description, twin)
        self._member_twin = member_twin

    def __call__(self, *arguments: Traced, **options: Traced) -> Traced:
        return self._twin(*arguments, **options)

    def _attribute(self, name: str) -> Traced:
        if self._member_twin is None:
            return super()._attribute(name)
        return self._member_twin(name)


def by_keyword(real_function: Function, arguments: Sequence[Traced]) -> dict[str, Traced]:
    """Return arguments that are passed by position under the names that the library gives them."""
    names = positional_names(real_function)
    if len(arguments) > len(names):
        refuse(f"passes {describe(arguments[len(names)])} by position, which is not compiled")
    return dict(zip(names, arguments, strict=False))


def is_constant(value: object) -> bool:
    """Return whether a value, and everything inside it, is the same in every resample.

    An iterator or a plain function does not count, since it may hide symbols.
    """
    if isinstance(value, Symbol):
        return isinstance(value, Constant)
    if isinstance(value, dict):
        return is_constant(value.values())
    if isinstance(value, (list, tuple, set, ValuesView)):
        return all(map(is_constant, value))
    if isinstance(value, slice):
        return is_constant([value.start, value.stop, value.step])
    is_function = callable(value) and not isinstance(value, type)
    return not (is_function or isinstance(value, Iterator))


def real_value(value: Traced) -> Any:
    """Return the real value behind a constant, or behind a list, tuple or dict of constants.

    An array comes as a read-only view, so that no option of a library function can write to it.
    """
    if isinstance(value, Constant):
        real = value._value
        return np.broadcast_to(real, real.shape) if isinstance(real, np.ndarray) else real
    if isinstance(value, Symbol):
        refuse(f"needs the value of {value._description}")
    if isinstance(value, tuple):
        return tuple(map(real_value, value))
    if isinstance(value, list):
        return list(map(real_value, value))
    if isinstance(value, dict):
        return {key: real_value(item) for key, item in value.items()}
    return value
