"""The base class for rows whose values depend on the resample, such as `x - x.mean()`.

Each subclass keeps them in a *quick form*, from which the kernel gets a few reductions at once.
Whatever that form cannot do is done the *general* way, on a `VaryingArray` of the whole resample.
"""

import functools
from collections.abc import Callable, Sequence

from fastboot._compiler.numbers import Number
from fastboot._compiler.symbolic import METHODS, Function, Symbol, Traced, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray
from fastboot._statistics.expression import NotCompiled

_METHODS_WITH_QUICK_FORMS = ("mean", "sum", "var", "std", "dot")


class DerivedRows(Symbol):
    """Rows in a quick form. By default, every operation on them goes the general way."""

    _description = "rows mixed with a statistic"
    _priority: float = 5
    _library: str

    def _as_varying(self) -> VaryingArray:
        """Return the same values in the general form."""
        raise NotImplementedError

    def _as_fitted(self) -> Traced:
        """Return the same values as `FittedRows`, or refuse if they have no such form."""
        refuse(f"mixes {self._description} with a fit's predictions")

    def _reduce(self, name: str, keeps_axis: bool | None, **options: Traced) -> Number:
        """Return NumPy's reduction of this name from the quick form, or refuse if it has none."""
        raise NotImplementedError

    def _count(self) -> Number:
        """Return the number of values."""
        return self._as_varying()._count()

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        return operate_on_varying(function, operands)

    def __getitem__(self, key: Traced) -> Traced:
        return self._as_varying()[key]

    def _attribute(self, name: str) -> Traced:
        if name in _METHODS_WITH_QUICK_FORMS and name in METHODS[self._library]:
            return functools.partial(METHODS[self._library][name], self)
        if name == "size" and not current_trace().vectorized:
            return self._count()
        return getattr(self._as_varying(), name)


def operate_on_varying(function: Function, operands: Sequence[Traced]) -> Traced:
    """Apply an elementwise function the general way, with all rows as `VaryingArray`s."""
    general_operands = [
        operand._as_varying() if hasattr(operand, "_count") else operand for operand in operands
    ]
    return operate(function, *general_operands)


def quick_or_general(quick: Callable[[], Traced], general: Callable[[], Traced]) -> Traced:
    """Return `quick()`, or `general()` if the quick form is refused.

    The general way needs data without lanes, so with lanes the quick form's refusal stands.
    """
    try:
        return quick()
    except NotCompiled:
        if current_trace().has_lanes:
            raise
    return general()
