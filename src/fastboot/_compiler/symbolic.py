"""The base class of symbols: every operator goes to one method, and everything else is refused.

A traced function cannot read attributes that start with an underscore, so the compiler uses such
names for its own. Any other attribute of a symbol is visible to the user's function.
"""

import functools
import inspect
import operator
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fastboot._compiler.reasons import named
from fastboot._statistics.expression import NotCompiled

# These three are dynamic, since their types follow from the user's code and data.
Traced = Any  # whatever the user's function holds while it is traced: a symbol or an ordinary value
Container = Any  # a real array, Series or frame of NumPy, pandas or polars
Node = Any  # a node of an expression (a `Scalar`), or a constant number or array in its place

Function = Callable[..., Any]

# The ufunc behind each of Python's operators, by the name of its special method.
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
_UFUNC_OF_OPERATOR = {
    getattr(operator, f"__{name}__"): ufunc
    for name, ufunc in (_BINARY | _COMPARISONS | _UNARY).items()
}
_UFUNC_OF_OPERATOR[operator.abs] = np.absolute
COMPARISONS = frozenset(_COMPARISONS.values())
# How each operator is written, for the reason of a refusal.
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
_SIGNS |= {"pow": "**", "matmul": "@", "and": "&", "or": "|", "xor": "^"}
_SIGNS |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_SIGNS |= {"neg": "-", "pos": "+", "abs": "abs", "invert": "~"}

# For each library, the twins of its arrays' methods; filled in by the allow-list.
METHODS: dict[str, dict[str, Function]] = {"numpy": {}, "pandas": {}, "polars": {}}

# The special methods that a symbol refuses unless its class defines them, with the reason to give.
_REFUSED_METHODS = {
    "bool": "uses {} as a condition",
    "len": "takes the length of {}",
    "iter": "loops over {}",
    "contains": "searches {}",
    "getitem": "indexes {}",
    "setitem": "changes {} in place",
    "delitem": "changes {} in place",
    "call": "calls {}",
    "hash": "uses {} as a key of a dict or set",
    **dict.fromkeys(["lshift", "rshift", "rlshift", "rrshift"], "shifts the bits of {}"),
    **dict.fromkeys(["index", "int", "float", "round", "array"], "needs the value of {}"),
    **dict.fromkeys(["repr", "format"], "turns {} into text"),
    **dict.fromkeys([f"i{name}" for name in _BINARY], "changes {} in place"),
}


class Symbol:
    """A stand-in for a value of the user's function, which by default refuses every use.

    A subclass allows operators by overriding `_operate`, and attributes by overriding `_attribute`.
    """

    __array_ufunc__ = None  # NumPy's scalars then leave operators to this class

    _description = "a value that is not compiled"  # how the reason for a refusal names it
    _priority: float = 0  # the operand with the highest priority carries out an operation

    if TYPE_CHECKING:  # `_define_operators` makes these

        def __add__(self, other: Traced) -> Traced: ...
        def __neg__(self) -> Traced: ...
        def __eq__(self, other: object) -> Traced: ...
        def __ne__(self, other: object) -> Traced: ...

        __sub__ = __mul__ = __truediv__ = __pow__ = __matmul__ = __and__ = __or__ = __add__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __add__
        __invert__ = __neg__

    def __init_subclass__(cls) -> None:
        """Let reasons name the public methods of a subclass, which the user's function calls."""
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, named(f"`.{name}`", member))

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        """Apply an operator or ufunc to operands among which this class has the top priority."""
        refuse(f"applies {function.__name__} to {cls._description}")

    def _attribute(self, name: str) -> Traced:
        """Return what the user's function gets when it reads this attribute or method."""
        refuse(f"uses `.{name}` of {self._description}, which is not compiled")

    def __getattr__(self, name: str) -> Traced:
        if name.startswith("_"):
            raise AttributeError(name)
        attribute = self._attribute(name)
        is_method = callable(attribute) and not isinstance(attribute, Symbol | type)
        return named(f"`.{name}`", attribute) if is_method else attribute


class Indexer(Symbol):
    """An attribute such as pandas' `.loc`, which hands its subscript to a function."""

    _description = "an indexer"

    def __init__(self, look_up: Callable[[Traced], Traced]) -> None:
        self._look_up = look_up

    def __getitem__(self, key: Traced) -> Traced:
        return self._look_up(key)


def refuse(what_it_does: str) -> NoReturn:
    """Stop tracing, and give as the reason what the user's function does."""
    raise NotCompiled(f"it {what_it_does}")


def require_options_among(options: Collection[str], compiled: Collection[str] = ()) -> None:
    """Refuse the first of these options that is not among the `compiled` ones."""
    for name in options:
        if name not in compiled:
            refuse(f"passes `{name}`, which is not compiled")


def as_ufunc(function: Function) -> Any:
    """Return the ufunc behind an operator, or any other function unchanged.

    For &, |, ^ and ~, it is the ufunc that they mean on booleans.
    """
    return _UFUNC_OF_OPERATOR.get(function, function)


def operate(function: Function, *operands: Traced) -> Traced:
    """Apply an operator or an elementwise function to operands, any of which may be symbols."""
    leader = None
    for operand in operands:
        if isinstance(operand, Symbol) and (leader is None or operand._priority > leader._priority):
            leader = operand
    if leader is None:
        return function(*operands)
    return leader._operate(function, operands)


def _define_operators() -> None:
    """Give `Symbol` its special methods: operators call `operate`, and the others refuse."""

    def forward(function: Function) -> Function:
        return functools.partial(operate, function)

    def reflected(function: Function) -> Function:
        return lambda right, left: operate(function, left, right)

    def refusal(action: str) -> Function:
        return lambda self, *arguments, **options: refuse(action.format(self._description))

    for name in _BINARY | _COMPARISONS | _UNARY:
        function, sign = getattr(operator, f"__{name}__"), f"`{_SIGNS[name]}`"
        setattr(Symbol, f"__{name}__", named(sign, forward(function)))
        if name in _BINARY:
            setattr(Symbol, f"__r{name}__", named(sign, reflected(function)))
    for name, action in _REFUSED_METHODS.items():
        setattr(Symbol, f"__{name}__", refusal(action))


_define_operators()
