"""Checks of the arguments that choose a summary, shared by procedures and results."""

import numbers
from collections.abc import Iterable
from typing import Any

ALTERNATIVES = ("two-sided", "less", "greater")


def choice(name: str, value: Any, allowed: Iterable[str]) -> str:
    """The allowed spelling of `value`, ignoring case."""
    spellings = {each.lower(): each for each in allowed}
    if not isinstance(value, str) or value.lower() not in spellings:
        listed = ", ".join(map(repr, spellings.values()))
        raise ValueError(f"`{name}` must be one of {listed}, not {value!r}.")
    return spellings[value.lower()]


def confidence(value: Any) -> float:
    is_number = isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
    if not is_number or not 0 < value < 1:
        raise ValueError(
            f"`confidence_level` must be between 0 and 1, not {value!r}; write 95% as 0.95."
        )
    return float(value)
