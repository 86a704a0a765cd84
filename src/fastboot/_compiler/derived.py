"""Rows that depend on the resample, in a form whose means the kernel has at once.

Whatever that form cannot do is done on the resample laid out as a line.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from fastboot._compiler.symbolic import METHODS, Symbol, operate
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.expression import NotCompiled


class DerivedRows(Symbol):
    _description = "rows that are joined, or mixed with a statistic"
    _priority: float = 5
    _library: str
    _as_varying: Callable[[], Any]  # gives the same values as a `Line`

    def _reduce(self, name: str, kept: bool | None, **options: Any) -> Any:
        raise NotImplementedError

    def _count(self) -> Any:
        return self._as_varying()._count()

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        return operate_on_varying(function, operands)

    def __getitem__(self, key: Any) -> Any:
        return self._as_varying()[key]

    def _attribute(self, name: str) -> Any:
        if name in ("mean", "sum", "var", "std", "dot") and name in METHODS[self._library]:
            return functools.partial(METHODS[self._library][name], self)
        if name == "size" and not current_trace().vectorized:
            return self._count()
        return getattr(self._as_varying(), name)


def operate_on_varying(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    return operate(function, *(e._as_varying() if hasattr(e, "_count") else e for e in operands))


def quick_or_general(quick: Callable[[], Any], general: Callable[[], Any]) -> Any:
    """Lines need data without lanes, so with lanes the quick way's reason stands."""
    try:
        return quick()
    except NotCompiled:
        if current_trace().n_trailing_axes > 1:
            raise
    return general()
