"""The symbol for a line of values whose length depends on the resample.

This is the general way to run what no reduction covers: sorted rows, ranks, curves, and any mix of
rows with statistics. Its node has shape (longest, replicates), and values past a replicate's own
length mean nothing.
"""

import functools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from fastboot._compiler.constants import is_constant
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed, number_or_array
from fastboot._compiler.numbers import NUMBER_TYPES, Number, elementwise_node, node_of
from fastboot._compiler.symbolic import METHODS, Indexer, Symbol, as_ufunc, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._statistics import lines
from fastboot._statistics.expression import Apply, Scalar, signature
from fastboot._statistics.formulas import QUANTILE_RULES, middle
from fastboot._statistics.keyed import Step
from fastboot._typing import Array, Indices


class VaryingArray(Symbol):
    """`mark` is the same for lines whose values belong to the same rows, as in one frame.

    Drawn rows come in no particular order, so unless it `is_ordered`, it has no positions.
    """

    _description = "values that depend on the whole resample"
    _priority = 8
    _arange_stop: Any = None  # if it only counts from 0 up to this number

    def __init__(
        self,
        node: Any,
        length: Any,
        size: float,
        kind: type = np.float64,
        mark: Hashable = None,
        is_ordered: bool = True,
        library: str = "numpy",
    ) -> None:
        current_trace().require_no_lanes()
        if kind not in (np.float64, np.int64, np.bool_):
            refuse(f"computes in {kind.__name__}")
        self._node, self._length, self._size, self._scalar_type = node, length, size, kind
        self._rows, self._is_ordered, self._library = mark, is_ordered, library
        self._keeps_axis = None
        if isinstance(node, Scalar):
            node.size, node.cost = max(node.size, size), max(node.cost, size)

    def _with_node(self, node: Any, kind: type | None = None, **changes: Any) -> "VaryingArray":
        own = {
            "length": self._length,
            "size": self._size,
            "mark": self._rows,
            "is_ordered": self._is_ordered,
            "library": self._library,
        }
        return VaryingArray(node, kind=kind or self._scalar_type, **own | changes)

    def _as_varying(self) -> "VaryingArray":
        return self

    def _count(self) -> Any:
        return Number(self._length, int) if isinstance(self._length, Scalar) else int(self._length)

    def _step(self, rule: str, function: Callable[..., Any], *others: Any) -> Step:
        return Step(rule, self._size, function, self._node, self._length, *others)

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        if as_ufunc(function) is np.matmul:
            return reduce("sum", operate(operator.mul, *map(as_varying, operands)), -1)
        first, own = align(operands)
        node, kind = elementwise_node(function, own, first._any_true)
        return first._with_node(node, kind)

    def _any_true(self, test: Any) -> Scalar:
        return Step("pick", self._size, lines.any_of_first, test, self._length)

    def __getitem__(self, key: Any) -> Any:
        if current_trace().vectorized:
            if not (type(key) is tuple and len(key) == 2 and key[0] is Ellipsis):
                refuse("indexes a batch of resamples")
            key = key[1]
        elif isinstance(key, Symbol) and not isinstance(key, Number) and not is_constant(key):
            return self._filter(key)
        if self._library == "pandas":
            refuse("looks up the index of a resample")
        return self._at(key)

    def _filter(self, mask: Any) -> "VaryingArray":
        _, (own, mask) = align([self, mask])
        if mask._scalar_type is not np.bool_:
            refuse("picks values by an array of positions")
        length = mask._step("pick", lines.total)
        rows = self._rows and (self._rows, signature(mask._node))
        return self._with_node(
            own._step("move", lines.kept, mask._node, length), length=length, mark=rows
        )

    def _at(self, key: Any) -> Any:
        if not self._is_ordered:
            refuse("picks the rows by position")
        n = self._length
        if not isinstance(key, slice):
            place = _place(key, n)
            current_trace().add_hazard(
                Apply(lines.is_outside, place, n), "a resample has no value at a position"
            )
            return Number(
                Step("move", 1, lines.value_at, self._node, place),
                self._scalar_type,
                False if current_trace().vectorized else None,
            )
        if key.step == -1 and key.start is key.stop is None:
            return self._with_node(
                self._step("move", lines.reversed), mark=self._rows and (self._rows, -1)
            )
        if key.step not in (None, 1):
            refuse("takes values in steps")
        start, stop = (
            end if bound is None else Apply(np.clip, _place(bound, n), 0.0, n)
            for bound, end in ((key.start, 0.0), (key.stop, n))
        )
        length = Apply(np.maximum, Apply(np.subtract, stop, start), 0.0)
        node = Step("move", self._size, lines.stretch, self._node, start, length)
        return self._with_node(
            node, length=length, mark=self._rows and (self._rows, signature(start), signature(stop))
        )

    def _as_fixed(self) -> FixedArray:
        """As an array of the length that it has on the data as given."""
        if not self._is_ordered:
            refuse("returns a value for each row")
        n = int(current_trace().observed_value(self._length))
        current_trace().add_hazard(
            Apply(np.not_equal, self._length, n), "a resample gives another number of values"
        )
        return FixedArray(
            Step("move", n, lines.stretch, self._node, 0.0, float(n)), (n,), self._scalar_type
        )

    def _attribute(self, name: str) -> Any:
        if name in ("size", "shape", "ndim") and not current_trace().vectorized:
            return {"size": self._count(), "shape": (self._count(),), "ndim": 1}[name]
        if self._library != "numpy" and name in ("values", "to_numpy", "to_list", "tolist"):
            plain = self._with_node(self._node, library="numpy")
            return plain if name == "values" else lambda: plain
        if self._library == "pandas" and name in ("iloc", "loc"):
            return Indexer(self._at if name == "iloc" else self._filter)
        if name not in LINE_METHODS or name not in METHODS[self._library]:
            return super()._attribute(name)
        return functools.partial(METHODS[self._library][name], self)


LINE_METHODS = {"mean", "sum", "var", "std", "sem", "median", "quantile", "min", "max", "count"}
LINE_METHODS |= {"any", "all", "dot", "cov", "cumsum", "argmax", "searchsorted"}
LINE_METHODS |= {"abs", "astype", "clip", "pow"}


def as_varying(value: Any) -> VaryingArray:
    if hasattr(value, "_as_varying"):
        return value._as_varying()
    value = as_fixed(value)
    return from_fixed(value if isinstance(value, FixedArray) else as_fixed([value]))


def from_fixed(value: FixedArray) -> VaryingArray:
    if len(value._shape) != 1 or value._keeps_axis is not None:
        refuse("mixes a matrix of statistics with the rows")
    return VaryingArray(value._node, float(len(value)), len(value), value._scalar_type)


def align(operands: Sequence[Any]) -> tuple[VaryingArray, list[Any]]:
    """The operands as numbers and lines of one length, and a line like their result."""
    own = [e if isinstance(e, (Number, *NUMBER_TYPES)) else as_varying(e) for e in operands]
    if any(isinstance(each, Number) and each._keeps_axis is False for each in own):
        refuse("mixes the rows with a statistic that lacks `keepdims`")
    found = sorted(
        (e for e in own if isinstance(e, VaryingArray)),
        key=lambda e: (e._library == "numpy", not e._rows),
    )
    first = found[0]
    for other in found[1:]:
        by_position = first._is_ordered and other._is_ordered and other._library != "pandas"
        if first._is_ordered != other._is_ordered or not (
            by_position or first._rows == other._rows
        ):
            refuse("combines different sets of rows")
        if signature(other._length) != signature(first._length):
            current_trace().add_hazard(
                Apply(np.not_equal, first._length, other._length),
                "a resample's arrays differ in length",
            )
            node = Step("move", first._size, lines.stretch, other._node, 0.0, first._length)
            own = [
                first._with_node(node, other._scalar_type) if each is other else each
                for each in own
            ]
    return first, own


def drawn_values(
    counts: Scalar, rows: Indices, values: Array, length: Scalar, **facts: Any
) -> VaryingArray:
    """The `values` of these rows in this order, each as often as it is drawn."""
    kind = {"b": np.bool_, "f": np.float64}.get(values.dtype.kind, values.dtype.type)
    if kind is np.int64 and np.abs(values, dtype=float).sum() > 2**50:
        refuse("adds up integers that may be too long for floats")
    node = Step(
        "pick",
        len(rows),
        lines.laid_out,
        counts,
        rows.astype(np.int32),
        values.astype(np.float64),
        length,
    )
    node.lays_out_rows = True
    return VaryingArray(node, length, len(rows), kind, **facts)


def integer_range(start: Any, stop: Any) -> VaryingArray:
    """np.arange, in steps of 1."""
    length = Apply(np.maximum, Apply(np.subtract, node_of(stop), node_of(start)), 0.0)
    is_whole = all(
        issubclass(getattr(e, "_scalar_type", type(e)), int | np.integer) for e in (start, stop)
    )
    if not is_whole:
        refuse("counts from or to a fraction")
    size = current_trace().observed_value(length)
    return VaryingArray(
        Step("pick", size, lines.counting, node_of(start), length), length, size, np.int64
    )


def concatenate(parts: Sequence[Any]) -> VaryingArray:
    def both(a: VaryingArray, b: VaryingArray) -> VaryingArray:
        node = Step(
            "pick", a._size + b._size, lines.concatenated, a._node, a._length, b._node, b._length
        )
        is_ordered, kind = (
            a._is_ordered and b._is_ordered,
            np.result_type(a._scalar_type, b._scalar_type).type,
        )
        rows = (
            None if is_ordered else (a._rows or signature(a._node), b._rows or signature(b._node))
        )
        return VaryingArray(
            node, Apply(np.add, a._length, b._length), a._size + b._size, kind, rows, is_ordered
        )

    return functools.reduce(both, map(as_varying, parts))


def sort(line: VaryingArray) -> VaryingArray:
    node = line._step("pick", lines.in_order)
    node.cost = 10 * line._size
    return VaryingArray(node, line._length, line._size, line._scalar_type)


def accumulate(ufunc: np.ufunc, line: VaryingArray) -> VaryingArray:
    if not line._is_ordered:
        refuse("depends on the order of the rows")
    if line._library != "numpy":
        current_trace().add_hazard(
            line._any_true(np.isnan(line._node)), "a resample's running total skips NaN"
        )
    kind = (
        line._scalar_type
        if ufunc in (np.maximum, np.minimum)
        else np.result_type(line._scalar_type, np.int64).type
    )
    node = Step(
        "add" if ufunc is np.add else "mix", 2 * line._size, lines.accumulated, line._node, ufunc
    )
    node.is_exact = kind is not np.float64
    return line._with_node(node, kind)


def without_nan(line: VaryingArray) -> VaryingArray:
    return line._filter(operate(np.logical_not, operate(np.isnan, line)))


def reduce(
    name: str, line: VaryingArray, axis: Any = None, keepdims: bool = False, **options: Any
) -> Number:
    """As NumPy's function of that name."""
    kept, n = current_trace().check_axis(axis, keepdims), line._length
    if name in ("var", "std"):
        ddof = options.pop("ddof", 0)
        centre = Number(
            reduce("mean", line, -1)._node, keeps_axis=True if current_trace().vectorized else None
        )
        squares = operate(np.square, line - centre)._step("add", lines.total)
        variance = squares / Apply(np.maximum, Apply(np.subtract, n, ddof), 0.0)
        found = Number(variance if name == "var" else np.sqrt(variance), keeps_axis=kept)
    elif name in ("sum", "mean"):
        total = line._step("add", lines.total)
        total.is_exact = line._scalar_type is not np.float64
        kind = np.result_type(line._scalar_type, np.int64).type
        found = Number(total, kind, kept) if name == "sum" else Number(total / n, keeps_axis=kept)
    else:
        current_trace().add_hazard(Apply(np.equal, n, 0.0), f"a resample leaves {name} no values")
        if name in ("min", "max"):
            found = Number(
                line._step("pick", lines.extreme, name == "max"), line._scalar_type, kept
            )
        else:
            q = 0.5 if name == "median" else options.pop("q")
            rule = middle if name == "median" else QUANTILE_RULES[options.pop("method", "linear")]
            found = Number(
                sort(line)._step("pick", lines.quantile, float(q), rule), keeps_axis=kept
            )
    return refuse(f"gives {name} options that are not compiled") if options else found


def call_for_each_replicate(
    function: Callable[..., Any], shape: tuple[int, ...], *operands: Any, kind: type = np.float64
) -> Any:
    """Really call a function of lines and numbers for each replicate. It returns one shape."""
    own = [
        each if isinstance(each, (Number, *NUMBER_TYPES)) else as_varying(each) for each in operands
    ]
    if current_trace().vectorized or not all(getattr(each, "_is_ordered", True) for each in own):
        refuse("depends on the order of the rows")
    for line in (each for each in own if isinstance(each, VaryingArray)):
        current_trace().add_hazard(
            Apply(np.equal, line._length, 0.0), "a resample leaves an array empty"
        )
    pairs = [e for each in own for e in (node_of(each), getattr(each, "_length", None))]
    node = Step(
        "mix" if kind is np.float64 else "pick",
        math.prod(shape),
        lines.each_replicate,
        function,
        shape,
        *pairs,
    )
    node.cost += 5e3
    return number_or_array(node, shape, kind)


def _place(index: Any, length: Any) -> Scalar:
    if not issubclass(getattr(index, "_scalar_type", type(index)), int | np.integer):
        refuse("indexes by more than a whole number")
    return Apply(lines.from_front, node_of(index), length)
