"""Checks of the arguments that several public functions share."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

ALTERNATIVES = ("two-sided", "less", "greater")
_NUMBERS = (int, float, numbers.Real)  # the first two are the quickest to test


def choice(name: str, value: Any, allowed: Collection[str]) -> str:
    """The allowed spelling of `value`, ignoring case."""
    if type(value) is str and value in allowed:
        return value
    spellings = {each.lower(): each for each in allowed}
    if not isinstance(value, str) or value.lower() not in spellings:
        listed = ", ".join(map(repr, spellings.values()))
        raise ValueError(f"`{name}` must be one of {listed}, not {value!r}.")
    return spellings[value.lower()]


def confidence(value: Any) -> float:
    if not _is_number(value) or not 0 < value < 1:
        raise ValueError(
            f"`confidence_level` must be between 0 and 1, not {value!r}; write 95% as 0.95."
        )
    return float(value)


def integer(name: str, value: Any, least: int | None = None) -> int:
    """A whole number, which may be written as a float such as 1e6."""
    if type(value) is not int and not _is_whole(value):
        raise ValueError(f"`{name}` must be an integer, not {value!r}.")
    if least is not None and value < least:
        raise ValueError(f"`{name}` must be at least {least}, not {value!r}.")
    return int(value)


def finite_numbers(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    """One number, or one for each entry of this shape."""
    array = np.asarray(value)
    if (
        array.dtype.kind not in "biuf"
        or not np.isfinite(array).all()
        or array.shape not in (shape[i:] for i in range(len(shape) + 1))
    ):
        raise ValueError(f"`{name}` must be a finite number, or an array of them of shape {shape}.")
    return np.broadcast_to(array.astype(np.float64), shape)


def optional_count(name: str, value: Any) -> int | None:
    return None if value is None else integer(name, value, least=1)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (True, False):
        raise ValueError(f"`{name}` must be True or False, not {value!r}.")
    return bool(value)


def optional_flag(name: str, value: Any) -> bool | None:
    return None if value is None else flag(name, value)


def nan_policy(value: Any) -> str:
    return choice("nan_policy", value, ("propagate", "omit", "raise"))


def _is_whole(value: Any) -> bool:
    is_finite = _is_number(value) and abs(value) != np.inf
    return is_finite and value % 1 == 0 and not isinstance(value, bool)


def _is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS) or getattr(value, "shape", None) == ()
