"""The symbol for one number in each resample, and the arithmetic that arrays of them share."""

import operator
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from fastboot._compiler.reasons import describe
from fastboot._compiler.rounding import near_whole_number, too_close_to_call
from fastboot._compiler.symbolic import (
    COMPARISONS,
    Function,
    Node,
    Symbol,
    Traced,
    as_ufunc,
    operate,
    refuse,
)
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Apply, Scalar, where
from fastboot._statistics.gradient import PARTIALS

PYTHON_NUMBER_TYPES = (bool, int, float)
NUMBER_TYPES = (*PYTHON_NUMBER_TYPES, np.bool_, np.integer, np.floating)

# The ufuncs that may be applied to statistics are of three sorts.
# First, those that return booleans.
_LOGICAL = {np.logical_and, np.logical_or, np.logical_xor, np.logical_not}
_PREDICATES = {np.isnan, np.isinf, np.isfinite, *_LOGICAL, *COMPARISONS}
# Second, those with jumps, which rounding error could decide. They can jump only where their
# argument (or quotient) plus this offset is a whole number.
_JUMP_OFFSETS: dict[np.ufunc, float] = dict.fromkeys([np.floor, np.ceil, np.trunc, np.sign], 0.0)
_JUMP_OFFSETS |= {np.floor_divide: 0.0, np.remainder: 0.0, np.rint: 0.5}
# Third, those that are continuous.
_CONTINUOUS = {*PARTIALS, np.sin, np.cos, np.arctan, np.hypot, np.cbrt, np.fmin, np.fmax}
_CONTINUOUS |= {np.tan, np.arcsin, np.arccos, np.arctan2, np.sinh, np.cosh, np.arcsinh, np.exp2}
_CONTINUOUS |= {np.degrees, np.radians, special.erf, special.xlogy, special.entr, special.gammaln}
_CONTINUOUS |= {np.logaddexp, special.log_expit, special.log_ndtr}
_CONTINUOUS |= {special.expit, special.logit, special.ndtr, special.ndtri}

_MAY_OVERFLOW = {np.add, np.subtract, np.multiply, np.power, np.square, np.negative, np.absolute}
MAX_EXACT_INTEGER = 2**53  # nodes hold integers as float64
_MAX_POSITIONS = 16  # among which a statistic may pick from a list
_HALFWAY_TOLERANCE = 1e-9  # `round` may go either way this near to a half
_ROUNDING_DECIDES = "rounding error decides a comparison in a resample"
MASKS_A_VALUE = "the masked array that `winsorize` returns would mask an undefined value"

# Turns a condition on each entry of an array into one condition for the resample.
AnyEntry = Callable[[Node], Node]


class Number(Symbol):
    """A statistic: one number in each resample.

    `scalar_type` is the type that the real number would have, which decides how it can fail.

    A vectorized function really holds an array, with a number for each resample of its batch.
    `keeps_axis` then says whether that array still has the reduced axis, as after `keepdims=True`.
    Elsewhere it is None.

    `mean_of` is the column whose mean this is, so that `x - x.mean()` can be recognised.
    """

    _description = "a statistic of the resample"
    _priority = 1
    _counted_rows: Traced = None  # the symbol for some rows, if this is their number

    def __init__(
        self,
        node: Scalar,
        scalar_type: type = np.float64,
        keeps_axis: bool | None = None,
        mean_of: Column | None = None,
    ) -> None:
        self._node = node
        self._scalar_type = scalar_type
        self._keeps_axis = keeps_axis
        self._mean_of = mean_of
        if issubclass(scalar_type, np.floating) and scalar_type is not np.float64:
            refuse(f"computes in {scalar_type.__name__}")

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> "Number":
        node, scalar_type = elementwise_node(function, operands)
        return cls(node, scalar_type, common_keeps_axis(operands))

    def __round__(self, digits: int | None = None) -> "Number":
        if digits is None:
            return as_python_int(operate(np.rint, self))
        scale = 10.0**digits
        is_halfway = abs(self._node * scale % 1 - 0.5) < _HALFWAY_TOLERANCE
        current_trace().add_hazard(is_halfway, "rounding error decides a digit")
        return Number(np.rint(self._node * scale) / scale, self._scalar_type, self._keeps_axis)

    def __bool__(self) -> bool:
        trace = current_trace()
        if trace.vectorized and self._keeps_axis is not None:
            refuse("branches on a batch of resamples")
        return trace.branch(condition_of(self))

    def __index__(self) -> int:
        """Follow each value of a position, such as an `argmax`, on a route of its own."""
        low, high = self._node.bounds or (0, np.inf)
        if not issubclass(self._scalar_type, int | np.integer) or high - low >= _MAX_POSITIONS:
            refuse(f"needs the value of {self._description}")
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if self <= middle else (middle + 1, high)
        return int(low)

    def _attribute(self, name: str) -> Traced:
        is_numpy_scalar = self._keeps_axis is None and self._scalar_type not in PYTHON_NUMBER_TYPES
        if name in ("ndim", "shape") and is_numpy_scalar:
            return getattr(np.float64(0), name)
        if name == "item" and not current_trace().vectorized:
            return self._as_python_number
        return super()._attribute(name)

    def _as_python_number(self) -> "Number":
        python_type = type(np.array(self._scalar_type(1)).item())
        return Number(self._node, python_type)


def _in_place_method(function: Function) -> Callable[[Number, Traced], Traced]:
    """Make a method such as `__iadd__`, which for a single number only gives a new one."""

    def method(self: Number, other: Traced) -> Traced:
        if self._keeps_axis is not None:  # the real one is an array, which other names may share
            refuse("changes a statistic of the batch in place")
        return operate(function, self, other)

    return method


for _name in ("add", "sub", "mul", "truediv", "pow"):
    setattr(Number, f"__i{_name}__", _in_place_method(getattr(operator, _name)))


def is_number(value: object) -> bool:
    """Return whether a value is a single statistic or a plain number."""
    return isinstance(value, (Number, *NUMBER_TYPES))


def scalar_type_of(value: Traced) -> type:
    """Return the real type of a statistic, of an array's entries, or of a plain number."""
    return getattr(value, "_scalar_type", type(value))


def node_of(value: Traced) -> Node:
    """Return the node of a statistic or an array of statistics, or a plain number as a float."""
    if hasattr(value, "_scalar_type"):
        return value._node
    if not isinstance(value, NUMBER_TYPES):
        refuse(f"uses {describe(value)} as a number")
    return float(value)


def common_keeps_axis(operands: Sequence[Traced]) -> bool | None:
    """Return the `keeps_axis` of a function of these operands, which must agree in it."""
    settings = {getattr(operand, "_keeps_axis", None) for operand in operands} - {None}
    if len(settings) > 1:
        refuse("mixes statistics with and without `keepdims`")
    return settings.pop() if settings else None


def _only_entry(condition: Node) -> Node:
    """The `AnyEntry` for a single number, whose condition needs no reducing."""
    return condition


def elementwise_node(
    function: Function, operands: Sequence[Traced], any_entry: AnyEntry = _only_entry
) -> tuple[Scalar, type]:
    """Return the node and the scalar type of an elementwise function's value, and note its hazards.

    The type is found by really calling the function, with a 1 of the right type for each symbol.
    """
    ufunc = as_ufunc(function)
    nodes = list(map(node_of, operands))
    if ufunc not in _CONTINUOUS and ufunc not in _PREDICATES and ufunc not in _JUMP_OFFSETS:
        refuse(f"uses `{function.__name__}`, which is compiled only for the rows themselves")

    examples = list(map(example_number, operands))
    scalar_type = type(function(*examples))
    is_predicate = ufunc in _PREDICATES
    gives_booleans = scalar_type in (bool, np.bool_)
    if is_predicate != gives_booleans or not issubclass(scalar_type, NUMBER_TYPES):
        types = " and ".join(type(example).__name__ for example in examples)
        refuse(f"applies `{ufunc.__name__}` to statistics of type {types}")

    node: Scalar = Apply(ufunc, *nodes)
    if is_predicate:
        node = node * 1.0  # nodes hold booleans as 0.0 and 1.0

    if ufunc in COMPARISONS or ufunc in _JUMP_OFFSETS:
        _guard_jump(ufunc, nodes, any_entry)
    is_python_division = scalar_type is float and ufunc is np.divide
    fails_on_zero = is_python_division or ufunc in (np.floor_divide, np.remainder)
    if fails_on_zero and isinstance(nodes[1], Scalar):
        current_trace().add_hazard(
            any_entry(nodes[1] == 0), "a resample divides a Python number by zero"
        )
    elif scalar_type in (int, float) and ufunc is np.power:
        guard_math_error(node, nodes, "a power of a Python number")
    if ufunc in _MAY_OVERFLOW:
        guard_overflow(node, scalar_type, any_entry)
    if current_trace().has_masked_arrays and not is_predicate:
        guard_masking(node, any_entry)
    return node, scalar_type


def example_number(value: Traced) -> Traced:
    """Return a 1 of the real type of a statistic or of an array's entries, or a plain number."""
    return value._scalar_type(1) if isinstance(value, Symbol) else value


def sum_type(scalar_type: type) -> type:
    """Return the type of NumPy's sum of values of this type. That of unsigned ones is unsigned."""
    return type(np.ones(1, scalar_type).sum())


def is_narrow_integer(scalar_type: type) -> bool:
    """Return whether a type is one of NumPy's integers that are unsigned, or under 64 bits."""
    return issubclass(scalar_type, np.integer) and np.dtype(scalar_type) != np.int64


def guard_masking(node: Scalar, any_entry: AnyEntry = _only_entry) -> None:
    """Note the hazard that a masked array masks a result, which later steps would then skip.

    It does so just where a plain array gives NaN or infinity, as for the logarithm of 0.
    """
    current_trace().add_hazard(any_entry(~np.isfinite(node)), MASKS_A_VALUE)


def _guard_jump(ufunc: np.ufunc, nodes: Sequence[Node], any_entry: AnyEntry) -> None:
    """Note the hazard that rounding error decides a comparison, or another function with jumps."""
    if ufunc in COMPARISONS:
        is_close = too_close_to_call(nodes[0], nodes[1])
    elif ufunc is np.sign:
        is_close = too_close_to_call(nodes[0], 0.0)
    else:
        argument = nodes[0] if ufunc.nin == 1 else Apply(np.divide, *nodes)
        is_close = near_whole_number(argument, _JUMP_OFFSETS[ufunc])
    if is_close is not None:
        current_trace().add_hazard(any_entry(is_close), _ROUNDING_DECIDES)


def guard_overflow(node: Scalar, scalar_type: type, any_entry: AnyEntry = _only_entry) -> None:
    """Note the hazard that a NumPy integer wraps around, or grows too long for a float to hold."""
    if not issubclass(scalar_type, np.integer):
        return
    limits = np.iinfo(scalar_type)
    low = max(limits.min, -MAX_EXACT_INTEGER)
    high = min(limits.max, MAX_EXACT_INTEGER)
    current_trace().add_hazard(
        any_entry((node < low) | (node > high)), f"a resample leaves the range of {limits.dtype}"
    )


def guard_math_error(node: Scalar, inputs: Sequence[Node], description: str) -> None:
    """Note the hazard that Python raises, as it does where NumPy would give NaN or infinity."""
    fails = ~np.isfinite(node)
    for argument in inputs:
        fails = fails & (argument == argument)  # NaN passes through without an error
    current_trace().add_hazard(fails, f"a resample makes {description} fail")


def as_python_int(value: Number) -> Number:
    """Return a statistic that is whole already as Python's `int`."""
    current_trace().add_hazard(~np.isfinite(value._node), "a resample turns NaN into an integer")
    if value._keeps_axis is not None:
        refuse("turns a batch into one number")
    return Number(value._node, int)


def observed_integer(value: Traced) -> int:
    """Return a size as it is on the data as given, and make any other size a hazard."""
    if not isinstance(value, Number):
        return operator.index(value)
    if not issubclass(value._scalar_type, int | np.integer) or value._keeps_axis is not None:
        refuse("uses a statistic that is not one whole number as a size")
    size = int(current_trace().observed_value(value._node))
    current_trace().add_hazard(value._node != size, "a resample gives an array another size")
    return size


def condition_of(value: Number) -> Scalar:
    """Return the condition that a statistic counts as true, which is that it is not 0."""
    if value._scalar_type not in (bool, np.bool_):
        is_close = too_close_to_call(value._node, 0.0)
        if is_close is not None:
            current_trace().add_hazard(is_close, _ROUNDING_DECIDES)
    return value._node != 0


def choose_number(
    condition: Scalar, if_true: Traced, if_false: Traced, *broadcast_with: Traced
) -> Number:
    """Return the statistic that is `if_true` where the condition holds, and `if_false` elsewhere.

    Its real type depends on the choice, so it gets the one that can fail in more ways. Any further
    operands count only toward its `keeps_axis`.
    """
    types = {scalar_type_of(if_true), scalar_type_of(if_false)}
    if len(types) == 1:
        scalar_type = types.pop()
    elif not types <= {int, float, np.int64, np.float64}:
        refuse("chooses between numbers of different types")
    elif int in types or float in types:
        scalar_type = float
    else:
        scalar_type = np.float64
    node = where(condition, node_of(if_true), node_of(if_false))
    return Number(node, scalar_type, common_keeps_axis([if_true, if_false, *broadcast_with]))
