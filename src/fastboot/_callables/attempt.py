"""Trials: calls of the user's function that are made only to learn about it.

A trial may fail, since it is given data that the function was not written for. That failure means
"unknown". An error in fastboot's own code is a bug, and must end the call as it would anywhere.
"""

import enum
from collections.abc import Callable
from typing import Final, ParamSpec, TypeVar

import numpy as np

from fastboot._errors import Unsuitable
from fastboot._parallel.failures import Failures
from fastboot._statistics.expression import NotCompiled
from fastboot._typing import Floats
from fastboot._warn import silenced

P = ParamSpec("P")
T = TypeVar("T")

# The attribute that marks an exception as the user's. It stays with the exception when that is
# sent back from another process.
_FROM_USER = "raised_by_user_function"


class Unknown(enum.Enum):
    """The type of `UNKNOWN`, which is the outcome of a trial that failed."""

    UNKNOWN = enum.auto()


UNKNOWN: Final = Unknown.UNKNOWN


def call_user(function: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> T:
    """Call a function of the user's. Any exception is marked as the user's, and raised again."""
    try:
        return function(*arguments, **options)
    except Exception as error:
        vars(error)[_FROM_USER] = True
        raise


def is_failure_of_statistic(error: Exception) -> bool:
    """Whether the user's function raised this error, or the statistic cannot take the data."""
    return isinstance(error, Unsuitable | NotCompiled) or _FROM_USER in vars(error)


def attempt(trial: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> T | Unknown:
    """Run a trial without showing its warnings. Returns `UNKNOWN` if the statistic fails in it."""
    with silenced(), np.errstate(all="ignore"):
        try:
            return trial(*arguments, **options)
        except Exception as error:
            if is_failure_of_statistic(error):
                return UNKNOWN
            raise


def unless_it_fails(
    failures: Failures | None, function: Callable[P, T], /, *arguments: P.args, **options: P.kwargs
) -> T | None:
    """Run code that calls the user's function on a resample. None if its error may pass."""
    try:
        return function(*arguments, **options)
    except Exception as error:
        if failures is None or _FROM_USER not in vars(error):
            raise
        failures.handle(error)
        return None


def batch_unless_it_fails(
    failures: Failures | None, compute: Callable[[slice], Floats], size: int, shape: tuple[int, ...]
) -> Floats:
    """Compute a batch of replicates, each of this shape, with NaN for those whose errors may pass.

    `compute` takes a slice of the batch. If the whole fails, its replicates are taken one by one.
    """
    values = unless_it_fails(failures, compute, slice(0, size))
    if values is not None:
        return values
    values = np.full((*shape, size), np.nan)
    for i in range(size if size > 1 else 0):
        single = unless_it_fails(failures, compute, slice(i, i + 1))
        if single is not None:
            values[..., i : i + 1] = single
    return values
