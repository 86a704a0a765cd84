"""Checks of the arguments that several public functions share.

Each check returns the argument as a plain value, or raises a ValueError that quotes its `name`.
"""

import numbers
from collections.abc import Collection
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from fastboot._typing import Floats

ALTERNATIVES = ("two-sided", "less", "greater")
_NUMBER_TYPES = (int, float, numbers.Real)  # the first two are the quickest to test


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    """Return the option in `allowed` that `value` spells, ignoring case."""
    if type(value) is str and value in allowed:
        return value
    by_lower_case = {option.lower(): option for option in allowed}
    if not isinstance(value, str) or value.lower() not in by_lower_case:
        options = ", ".join(map(repr, by_lower_case.values()))
        raise ValueError(f"`{name}` must be one of {options}, not {value!r}.")
    return by_lower_case[value.lower()]


def confidence(value: object) -> float:
    """Check that a confidence level lies strictly between 0 and 1."""
    if not _is_number(value) or not 0 < value < 1:
        raise ValueError(
            f"`confidence_level` must be between 0 and 1, not {value!r}; write 95% as 0.95."
        )
    return float(value)


def integer(name: str, value: object, least: int | None = None) -> int:
    """Check for a whole number no less than `least`. It may be written as a float, such as 1e6."""
    if type(value) is not int and not _is_whole_number(value):
        raise ValueError(f"`{name}` must be an integer, not {value!r}.")
    if least is not None and value < least:
        raise ValueError(f"`{name}` must be at least {least}, not {value!r}.")
    return int(value)


def finite_numbers(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Check for finite numbers, and broadcast them to `shape`.

    `value` is one number, or an array whose shape is that of the last axes of `shape`.
    """
    array = np.asarray(value)
    allowed_shapes = [shape[i:] for i in range(len(shape) + 1)]
    if (
        array.dtype.kind not in "biuf"
        or not np.isfinite(array).all()
        or array.shape not in allowed_shapes
    ):
        raise ValueError(f"`{name}` must be a finite number, or an array of them of shape {shape}.")
    return np.broadcast_to(array.astype(np.float64), shape)


def optional_count(name: str, value: object) -> int | None:
    """Check for a positive integer or None."""
    return None if value is None else integer(name, value, least=1)


def flag(name: str, value: object) -> bool:
    """Check for True or False. NumPy's booleans, 1 and 0 are accepted too."""
    if not isinstance(value, int | np.bool_) or value not in (True, False):
        raise ValueError(f"`{name}` must be True or False, not {value!r}.")
    return bool(value)


def optional_flag(name: str, value: object) -> bool | None:
    """Check for True, False or None."""
    return None if value is None else flag(name, value)


def nan_policy(value: object) -> str:
    """Check for one of SciPy's three policies on missing values."""
    return choice("nan_policy", value, ("propagate", "omit", "raise"))


def _is_whole_number(value: object) -> TypeGuard[float]:
    """Whether `value` is a finite number with no fractional part, and not a boolean."""
    if not _is_number(value) or abs(value) == np.inf:
        return False
    return value % 1 == 0 and not isinstance(value, bool)


def _is_number(value: object) -> TypeGuard[float]:
    """Whether `value` is a real number, or an array with no axes."""
    return isinstance(value, _NUMBER_TYPES) or getattr(value, "shape", None) == ()
