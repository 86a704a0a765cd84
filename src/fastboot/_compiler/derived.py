"""Rows that depend on the resample, in a form whose means the kernel has at once.

Whatever that form cannot do is done on the resample laid out as a line.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from fastboot._compiler.paths import trace
from fastboot._compiler.symbolic import METHODS, Symbol, operate
from fastboot._statistics.expression import NotCompiled


class Derived(Symbol):
    _noun = "rows that are joined, or mixed with a statistic"
    _rank: float = 5
    _library: str
    _dense: Callable[[], Any]  # gives the same values as a `Line`

    def _reduced(self, name: str, kept: bool | None, **options: Any) -> Any:
        raise NotImplementedError

    def _count(self) -> Any:
        return self._dense()._count()

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        return on_lines(function, operands)

    def __getitem__(self, key: Any) -> Any:
        return self._dense()[key]

    def _attribute(self, name: str) -> Any:
        if name in ("mean", "sum", "var", "std", "dot") and name in METHODS[self._library]:
            return functools.partial(METHODS[self._library][name], self)
        if name == "size" and not trace().vectorized:
            return self._count()
        return getattr(self._dense(), name)


def on_lines(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    return operate(function, *(e._dense() if hasattr(e, "_count") else e for e in operands))


def either(quick: Callable[[], Any], general: Callable[[], Any]) -> Any:
    """Lines need data without lanes, so with lanes the quick way's reason stands."""
    try:
        return quick()
    except NotCompiled:
        if trace().n_last_axes > 1:
            raise
    return general()
