"""What all symbols share: operators go to one place, and everything else is refused.

A traced function cannot read attributes that start with an underscore, so those are the
compiler's own.
"""

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fastboot._statistics.expression import NotCompiled

_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
}
_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.logical_not}
_UFUNCS = {
    getattr(operator, f"__{name}__"): ufunc
    for name, ufunc in (_BINARY | _COMPARISONS | _UNARY).items()
}
_UFUNCS[operator.abs] = np.absolute
COMPARISONS = frozenset(_COMPARISONS.values())

# For each library, the twins of its arrays' methods; filled in by the allow-list.
METHODS: dict[str, dict[str, Callable[..., Any]]] = {"numpy": {}, "pandas": {}, "polars": {}}

_REFUSED = {
    "bool": "uses {} as a condition",
    "len": "takes the length of {}",
    "iter": "loops over {}",
    "contains": "searches {}",
    "getitem": "indexes {}",
    "setitem": "changes {} in place",
    "delitem": "changes {} in place",
    "call": "calls {}",
    **dict.fromkeys(["index", "int", "float", "round", "array"], "needs the value of {}"),
    **dict.fromkeys(["repr", "format"], "turns {} into text"),
    **dict.fromkeys([f"i{name}" for name in _BINARY], "changes {} in place"),
}


class Symbol:
    __array_ufunc__ = None  # NumPy's scalars then leave operators to this class
    __hash__ = None  # type: ignore[assignment]

    _description = "a value that is not compiled"
    _priority: float = 0  # the operand of the highest rank carries out an operation

    if TYPE_CHECKING:  # `_define_operators` makes these

        def __add__(self, other: Any) -> Any: ...
        def __neg__(self) -> Any: ...
        def __eq__(self, other: object) -> Any: ...
        def __ne__(self, other: object) -> Any: ...

        __sub__ = __mul__ = __truediv__ = __pow__ = __matmul__ = __and__ = __or__ = __add__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __add__
        __invert__ = __neg__

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        refuse(f"applies {function.__name__} to {cls._description}")

    def _attribute(self, name: str) -> Any:
        refuse(f"uses `.{name}` of {self._description}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._attribute(name)


class Indexer(Symbol):
    _description = "an indexer"

    def __init__(self, pick: Callable[[Any], Any]) -> None:
        self._pick = pick

    def __getitem__(self, key: Any) -> Any:
        return self._pick(key)


def refuse(what_it_does: str) -> NoReturn:
    raise NotCompiled(f"it {what_it_does}")


def as_ufunc(function: Callable[..., Any]) -> Any:
    """The ufunc behind an operator; for &, |, ^ and ~, that on booleans."""
    return _UFUNCS.get(function, function)


def operate(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply an operator, or a function that works value by value."""
    first = None
    for each in operands:
        if isinstance(each, Symbol) and (first is None or each._priority > first._priority):
            first = each
    return function(*operands) if first is None else first._operate(function, operands)


def _define_operators() -> None:
    def forward(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *operands: operate(function, *operands)

    def reflected(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda right, left: operate(function, left, right)

    def refusal(action: str) -> Callable[..., Any]:
        return lambda self, *arguments, **options: refuse(action.format(self._description))

    for name in _BINARY | _COMPARISONS | _UNARY:
        setattr(Symbol, f"__{name}__", forward(getattr(operator, f"__{name}__")))
    for name in _BINARY:
        setattr(Symbol, f"__r{name}__", reflected(getattr(operator, f"__{name}__")))
    for name, action in _REFUSED.items():
        setattr(Symbol, f"__{name}__", refusal(action))


_define_operators()
