"""The symbol for a one-dimensional array whose length depends on the resample.

This is the general way to run what no reduction covers: sorted rows, ranks, curves, and any mix of
rows with statistics. Its node has shape (longest, replicates), and values past a replicate's own
length mean nothing. The functions that compute on such nodes are in `_statistics/lines.py`.
"""

import functools
import operator
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fastboot._compiler.bare_arrays import BareArray, as_bare_array
from fastboot._compiler.constants import is_constant
from fastboot._compiler.numbers import (
    MASKS_A_VALUE,
    Number,
    elementwise_node,
    guard_masking,
    is_number,
    node_of,
    scalar_type_of,
)
from fastboot._compiler.symbolic import (
    METHODS,
    Function,
    Indexer,
    Node,
    Symbol,
    Traced,
    as_ufunc,
    operate,
    refuse,
    require_options_among,
)
from fastboot._compiler.tracing import current_trace
from fastboot._statistics import lines
from fastboot._statistics.expression import Apply, Scalar, signature
from fastboot._statistics.formulas import QUANTILE_RULES, middle
from fastboot._statistics.keyed import Step
from fastboot._typing import Array, Indices

# The methods whose twins can take a `VaryingArray`.
_ALLOWED_METHODS = {"mean", "sum", "var", "std", "median", "quantile", "min", "max"}
_ALLOWED_METHODS |= {"any", "all", "dot", "cumsum", "argmax", "argmin", "searchsorted"}
_ALLOWED_METHODS |= {"abs", "astype", "clip", "pow"}

_SCALAR_TYPES = (np.float64, np.int64, np.bool_)  # those that the values may have
_MAX_INTEGER_TOTAL = 2**50  # below this, a resample's sum of integers stays exact in float64
_SORT_COST = 10  # rough nanoseconds a value


class VaryingArray(Symbol):
    """A one-dimensional array or Series whose values, and perhaps length, follow the resample.

    `length` is the node for its length, and `typical_length` a guess at that, for costs and memory.

    `row_identity` is equal for arrays whose values belong to the same rows, as the columns of one
    frame do. It is None if the values belong to no rows.

    Drawn rows come in no particular order, so unless it `is_ordered`, it has no positions.
    """

    _description = "values that depend on the whole resample"
    _priority = 8
    _arange_stop: Traced = None  # n, if it is np.arange(n)
    _sorted_rows: Traced = None  # x, if it is np.sort(x) of some drawn rows

    @property
    def _is_sorted(self) -> bool:
        is_from_sort = getattr(self._node, "function", None) is lines.in_order
        return is_from_sort or self._sorted_rows is not None

    def __init__(
        self,
        node: Node,
        length: Node,
        typical_length: float,
        scalar_type: type = np.float64,
        row_identity: Hashable = None,
        is_ordered: bool = True,
        library: str = "numpy",
    ) -> None:
        current_trace().require_no_lanes()
        if scalar_type not in _SCALAR_TYPES:
            refuse(f"sorts values of {scalar_type.__name__}, or mixes them with a statistic")
        self._node = node
        self._length = length
        self._typical_length = typical_length
        self._scalar_type = scalar_type
        self._row_identity = row_identity
        self._is_ordered = is_ordered
        self._library = library
        self._keeps_axis = None
        if isinstance(node, Scalar):
            node.size = max(node.size, typical_length)
            node.cost = max(node.cost, typical_length)

    def _with_node(
        self, node: Node, scalar_type: type | None = None, **changes: Any
    ) -> "VaryingArray":
        """Return an array like this one with other values. `changes` go to the constructor."""
        arguments = {
            "length": self._length,
            "typical_length": self._typical_length,
            "scalar_type": scalar_type or self._scalar_type,
            "row_identity": self._row_identity,
            "is_ordered": self._is_ordered,
            "library": self._library,
        }
        return VaryingArray(node, **(arguments | changes))

    def _in_library(self, library: str) -> "VaryingArray":
        """Return the same values as an array of NumPy's, or a Series of pandas' or polars'."""
        return self._with_node(self._node, library=library)

    def _as_varying(self) -> "VaryingArray":
        return self

    def _as_fixed(self) -> BareArray:
        """Return it with the length that it has on the data as given. Any other is a hazard."""
        if not self._is_ordered:
            refuse("needs a value for each row, in the order in which they are drawn")
        length = int(current_trace().observed_value(self._length))
        current_trace().add_hazard(
            Apply(np.not_equal, self._length, length), "a resample gives another number of values"
        )
        node = Step("move", length, lines.stretch, self._node, 0.0, float(length))
        return BareArray(node, (length,), self._scalar_type)

    def _count(self) -> Traced:
        """Return its length: a `Number`, or an `int` if it is the same in every resample."""
        return Number(self._length, int) if isinstance(self._length, Scalar) else int(self._length)

    def _step(self, rule: str, function: Function, *other_arguments: object) -> Step:
        """Return the node for `function(values, lengths, *other_arguments)`."""
        return Step(
            rule, self._typical_length, function, self._node, self._length, *other_arguments
        )

    def _any_true(self, condition: Node) -> Scalar:
        """Return the condition that `condition`, which has an entry for each value, ever holds."""
        return Step("pick", self._typical_length, lines.any_true, condition, self._length)

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        if as_ufunc(function) is np.matmul:
            products = operate(operator.mul, *map(as_varying, operands))
            return reduce("sum", products, axis=-1)
        model, operands = align(operands)
        node, scalar_type = elementwise_node(function, operands, model._any_true)
        if model._library == "polars":  # it neither skips NaN nor compares it as NumPy does
            current_trace().add_hazard(
                model._any_true(np.isnan(node)), "a resample puts NaN in a polars column"
            )
        return model._with_node(node, scalar_type)

    def __getitem__(self, key: Traced) -> Traced:
        if current_trace().vectorized:  # only `x[..., key]` indexes within each resample
            if not (type(key) is tuple and len(key) == 2 and key[0] is Ellipsis):
                refuse("indexes a batch of resamples")
            key = key[1]
        elif isinstance(key, Symbol) and not isinstance(key, Number) and not is_constant(key):
            return self._filter(key)
        if self._library == "pandas":
            refuse("looks up the index of a resample")
        return self._by_position(key)

    def _filter(self, mask: Traced) -> "VaryingArray":
        """Return the values for which a boolean mask is true."""
        _, (values, mask) = align([self, mask])
        if mask._scalar_type is not np.bool_:
            refuse("picks values by an array of positions")
        length = mask._step("pick", lines.total)
        node = values._step("move", lines.kept, mask._node, length)
        return self._with_node(node, length=length, row_identity=self._identity_after(mask._node))

    def _by_position(self, key: Traced) -> Traced:
        """Return the value at a position, or the values in a slice."""
        if not self._is_ordered:
            refuse("picks the rows by position")
        if isinstance(key, slice):
            return self._slice(key)
        position = _position_from_front(key, self._length)
        current_trace().add_hazard(
            Apply(lines.is_outside, position, self._length), "a resample has no value at a position"
        )
        node = Step("move", 1, lines.value_at, self._node, position)
        keeps_axis = False if current_trace().vectorized else None
        return Number(node, self._scalar_type, keeps_axis)

    def _slice(self, key: slice) -> "VaryingArray":
        """Return a run of adjacent values, or all of them in reverse."""
        if key.step == -1 and key.start is None and key.stop is None:
            reverse = self._step("move", lines.reversed)
            return self._with_node(reverse, row_identity=self._identity_after(-1))
        if key.step not in (None, 1):
            refuse("takes a slice with a step")

        def clipped(bound: Traced) -> Scalar:
            return Apply(np.clip, _position_from_front(bound, self._length), 0.0, self._length)

        start = 0.0 if key.start is None else clipped(key.start)
        stop = self._length if key.stop is None else clipped(key.stop)
        length = Apply(np.maximum, Apply(np.subtract, stop, start), 0.0)
        node = Step("move", self._typical_length, lines.stretch, self._node, start, length)
        return self._with_node(node, length=length, row_identity=self._identity_after(start, stop))

    def _guard_cuts_between_equals(self, key: Traced, reason: str) -> None:
        """Note the hazard that a slice or a position parts two neighbours that are equal."""
        if isinstance(key, slice):
            bounds = [bound for bound in (key.start, key.stop) if bound is not None]
            cuts = [_position_from_front(bound, self._length) for bound in bounds]
        else:
            position = _position_from_front(key, self._length)
            cuts = [position, position + 1]
        for cut in cuts:
            before, after = (Apply(lines.value_at, self._node, at) for at in (cut - 1, cut))
            current_trace().add_hazard((cut > 0) & (cut < self._length) & (before == after), reason)

    def _identity_after(self, *selection: Node) -> Hashable:
        """Return the `row_identity` of the values that a mask, a step or two bounds select."""
        if self._row_identity is None:
            return None
        return self._row_identity, *map(signature, selection)

    def _attribute(self, name: str) -> Traced:
        if name in ("size", "shape", "ndim") and not current_trace().vectorized:
            return {"size": self._count(), "shape": (self._count(),), "ndim": 1}[name]
        if self._library != "numpy" and name in ("values", "to_numpy", "to_list", "tolist"):
            array = self._in_library("numpy")
            if name == "values":
                return array
            return lambda: array
        if self._library == "pandas" and name in ("iloc", "loc"):
            return Indexer(self._by_position if name == "iloc" else self._filter)
        if name in _ALLOWED_METHODS and name in METHODS[self._library]:
            return functools.partial(METHODS[self._library][name], self)
        return super()._attribute(name)


def _position_from_front(index: Traced, length: Node) -> Scalar:
    """Return the node for an integer index, of which a negative one counts from the end."""
    if not _is_integer(index):
        refuse("indexes by more than a whole number")
    return Apply(lines.nonnegative_index, node_of(index), length)


def _is_integer(value: Traced) -> bool:
    """Return whether a statistic or a plain number has an integer type."""
    return issubclass(scalar_type_of(value), int | np.integer)


def as_varying(value: Traced) -> VaryingArray:
    """Return rows, an array, a list or a single number as a `VaryingArray`."""
    if hasattr(value, "_as_varying"):
        return value._as_varying()
    array = as_bare_array(value)
    if not isinstance(array, BareArray):
        array = as_bare_array([array])
    return from_fixed(array)


def from_fixed(array: BareArray) -> VaryingArray:
    """Return a one-dimensional array of fixed shape as a `VaryingArray`."""
    if len(array._shape) != 1 or array._keeps_axis is not None:
        refuse("mixes a matrix of statistics with the rows")
    (length,) = array._shape
    return VaryingArray(array._node, float(length), length, array._scalar_type)


def align(operands: Sequence[Traced]) -> tuple[VaryingArray, list[Traced]]:
    """Prepare the operands of an elementwise function.

    Return an array to model the result on, and the operands as numbers and arrays of its length.
    """
    aligned: list[Traced] = [
        operand if is_number(operand) else as_varying(operand) for operand in operands
    ]
    if any(isinstance(operand, Number) and operand._keeps_axis is False for operand in aligned):
        refuse("mixes the rows with a statistic that lacks `keepdims`")

    # The result is a Series if any operand is, and belongs to some rows if any operand does.
    arrays = [operand for operand in aligned if isinstance(operand, VaryingArray)]
    arrays.sort(key=lambda array: (array._library == "numpy", array._row_identity is None))
    model = arrays[0]
    for other in arrays[1:]:
        if model._is_ordered != other._is_ordered:
            refuse("pairs the rows by position with values in a fixed order")
        if not _can_pair_values(model, other):
            refuse("combines different sets of rows")
        if signature(other._length) != signature(model._length):
            current_trace().add_hazard(
                Apply(np.not_equal, model._length, other._length),
                "a resample's arrays differ in length",
            )
            node = Step(
                "move", model._typical_length, lines.stretch, other._node, 0.0, model._length
            )
            resized = model._with_node(node, other._scalar_type)
            aligned = [resized if operand is other else operand for operand in aligned]
    return model, aligned


def _can_pair_values(model: VaryingArray, other: VaryingArray) -> bool:
    """Return whether two arrays, both ordered or neither, pair up by position as in a real call."""
    if model._is_ordered and other._library != "pandas":  # pandas would pair them by their index
        return True
    return model._row_identity == other._row_identity


def drawn_values(
    counts: Scalar,
    rows: Indices,
    values: Array,
    length: Scalar,
    *,
    row_identity: Hashable,
    is_ordered: bool,
    library: str,
) -> VaryingArray:
    """Return the `values` of these `rows` in this order, each repeated as often as it is drawn."""
    scalar_type = {"b": np.bool_, "f": np.float64}.get(values.dtype.kind, values.dtype.type)
    if scalar_type is np.int64 and np.abs(values, dtype=float).sum() > _MAX_INTEGER_TOTAL:
        refuse("adds up integers that may be too long for floats")
    node = Step(
        "pick",
        len(rows),
        lines.repeat_by_counts,
        counts,
        rows.astype(np.int32),
        values.astype(np.float64),
        length,
    )
    node.lays_out_rows = True
    return VaryingArray(node, length, len(rows), scalar_type, row_identity, is_ordered, library)


def integer_range(start: Traced, stop: Traced) -> VaryingArray:
    """Return `np.arange(start, stop)`, for integers that may depend on the resample."""
    length = Apply(np.maximum, Apply(np.subtract, node_of(stop), node_of(start)), 0.0)
    if not (_is_integer(start) and _is_integer(stop)):
        refuse("counts from or to a fraction")
    typical_length = current_trace().observed_value(length)
    node = Step("pick", typical_length, lines.counting, node_of(start), length)
    return VaryingArray(node, length, typical_length, np.int64)


def concatenate(pieces: Sequence[Traced]) -> VaryingArray:
    """Return `np.concatenate(pieces)`, for anything that `as_varying` takes."""
    return functools.reduce(_concatenate_pair, map(as_varying, pieces))


def _concatenate_pair(first: VaryingArray, second: VaryingArray) -> VaryingArray:
    typical_length = first._typical_length + second._typical_length
    node = Step(
        "pick",
        typical_length,
        lines.concatenated,
        first._node,
        first._length,
        second._node,
        second._length,
    )
    length = Apply(np.add, first._length, second._length)
    scalar_type = np.result_type(first._scalar_type, second._scalar_type).type
    is_ordered = first._is_ordered and second._is_ordered
    row_identity = None
    if not is_ordered:  # it can be paired only with an array that is joined from the same rows
        row_identity = (
            first._row_identity or signature(first._node),
            second._row_identity or signature(second._node),
        )
    return VaryingArray(node, length, typical_length, scalar_type, row_identity, is_ordered)


def sort(array: VaryingArray) -> VaryingArray:
    """Return `np.sort(array)`."""
    node = array._step("pick", lines.in_order)
    node.cost = _SORT_COST * array._typical_length
    return VaryingArray(node, array._length, array._typical_length, array._scalar_type)


def accumulate(ufunc: np.ufunc, array: VaryingArray) -> VaryingArray:
    """Return `ufunc.accumulate(array)`: a running sum, product, maximum or minimum."""
    if not array._is_ordered:
        refuse("depends on the order of the rows")
    if array._library != "numpy":
        current_trace().add_hazard(
            array._any_true(np.isnan(array._node)), "a resample's running total skips NaN"
        )
    if ufunc in (np.maximum, np.minimum):
        scalar_type = array._scalar_type
    else:
        scalar_type = np.result_type(array._scalar_type, np.int64).type
    rule = "add" if ufunc is np.add else "mix"
    node = Step(rule, 2 * array._typical_length, lines.accumulated, array._node, ufunc)
    node.is_exact = scalar_type is not np.float64
    return array._with_node(node, scalar_type)


def without_nan(array: VaryingArray) -> VaryingArray:
    return array._filter(operate(np.logical_not, operate(np.isnan, array)))


def reduce(
    name: str, array: VaryingArray, axis: Traced = None, keepdims: bool = False, **options: Traced
) -> Number:
    """Return NumPy's sum, mean, var, std, min, max, median or quantile of the array."""
    keeps_axis = current_trace().check_axis(axis, keepdims)
    scalar_type: type = np.float64
    node: Scalar
    if name in ("var", "std"):
        variance = _variance(array, ddof=options.pop("ddof", 0))
        node = variance if name == "var" else np.sqrt(variance)
    elif name in ("sum", "mean"):
        node = array._step("add", lines.total)
        node.is_exact = array._scalar_type is not np.float64
        if name == "sum":
            scalar_type = np.result_type(array._scalar_type, np.int64).type
        else:
            node = node / array._length
    else:
        current_trace().add_hazard(
            Apply(np.equal, array._length, 0.0), f"a resample leaves {name} no values"
        )
        if name in ("min", "max"):
            node = array._step("pick", lines.extreme, name == "max")
            scalar_type = array._scalar_type
        elif name == "median":
            node = sort(array)._step("pick", lines.quantile, 0.5, middle)
        else:
            q = options.pop("q")
            interpolate = QUANTILE_RULES[options.pop("method", "linear")]
            node = sort(array)._step("pick", lines.quantile, float(q), interpolate)
    require_options_among(options)
    if current_trace().has_masked_arrays:
        # Of no values, a masked array's reduction is masked, even its sum.
        current_trace().add_hazard(Apply(np.equal, array._length, 0.0), MASKS_A_VALUE)
        guard_masking(node)
    return Number(node, scalar_type, keeps_axis)


def _variance(array: VaryingArray, ddof: Traced) -> Scalar:
    """Return the node for the variance, which is found in two passes, as NumPy finds it."""
    keeps_axis = True if current_trace().vectorized else None
    mean = Number(reduce("mean", array, axis=-1)._node, keeps_axis=keeps_axis)
    sum_of_squares = operate(np.square, array - mean)._step("add", lines.total)
    df = Apply(np.maximum, Apply(np.subtract, array._length, ddof), 0.0)
    return sum_of_squares / df
