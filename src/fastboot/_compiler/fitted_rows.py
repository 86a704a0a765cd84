"""The symbol for a fit's predictions, and for all that is computed from them row by row.

Each replicate has its own value for every row of the data, drawn or not. A sum then weights those
by the counts, so no resample is written out, and the counts may be fractional weights.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from fastboot._compiler.derived import DerivedRows, operate_on_varying, quick_or_general
from fastboot._compiler.drawn import BareRows, Drawn, require_same_rows
from fastboot._compiler.numbers import (
    Number,
    elementwise_node,
    example_number,
    is_number,
    node_of,
    sum_type,
)
from fastboot._compiler.symbolic import METHODS, Function, Node, Traced, as_ufunc, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray
from fastboot._statistics import by_replicate
from fastboot._statistics.expression import Apply, Scalar, signature, where
from fastboot._statistics.keyed import Step

_ELEMENTWISE_METHODS = ("abs", "astype", "clip", "pow")  # whose usual twins can take these rows
_ONE = np.ones((1, 1))


class FittedRows(DerivedRows):
    """A value for each of some `rows`, which each replicate computes anew.

    The node has the shape (all the sample's rows, replicates). `rows` says which of those are
    meant, and whether they make an array or a Series. A `selection`, of the node's shape, is a
    further mask that follows the resample.
    """

    _description = "a fit's predictions"
    _priority = DerivedRows._priority + 0.75
    _keeps_axis = None

    def __init__(
        self,
        node: Node,
        rows: Drawn,
        scalar_type: type = np.float64,
        selection: Scalar | None = None,
    ) -> None:
        current_trace().require_no_batch()
        self._node = node
        self._rows = rows
        self._scalar_type = scalar_type
        self._selection = selection
        self._library = rows._library
        if isinstance(node, Scalar):
            node.size = max(node.size, rows._n_rows)
            node.cost = max(node.cost, rows._n_rows)

    @classmethod
    def _of(cls, value: Traced, like: Drawn | None = None) -> "FittedRows":
        """Return rows in this form, or a single number as the value of each row of `like`."""
        if isinstance(value, BareRows):
            if value._library == "polars" or not isinstance(value._values.dtype, np.dtype):
                refuse(f"mixes {cls._description} with a column of {value._values.dtype}")
            node = current_trace().cached(
                lambda: value._column().values[:, None].astype(np.float64), value, cls
            )
            return cls(node, value, value._value_type())
        if isinstance(value, DerivedRows):
            return value._as_fitted()
        if like is None or not isinstance(value, Number):
            refuse("combines different sets of rows")
        return cls(value._node + np.zeros((like._n_rows, 1)), like, value._scalar_type)

    def _as_fitted(self) -> "FittedRows":
        return self

    def _with_node(self, node: Node, scalar_type: type = np.float64) -> "FittedRows":
        return FittedRows(node, self._rows, scalar_type, self._selection)

    def _as_array(self) -> "FittedRows":
        """Return what `np.asarray` would make of it."""
        return FittedRows(self._node, as_array_rows(self._rows), self._scalar_type, self._selection)

    def _counts(self) -> Scalar:
        """Return the node for the counts, which are 0 for the rows that are not meant."""
        rows = self._rows
        counts = current_trace().counts(rows._sample)
        for mask in (self._fixed_mask(), self._selection):
            if mask is not None:
                counts = Step("pick", rows._n_rows / 8, by_replicate.counts_where, counts, mask)
        return counts

    def _fixed_mask(self) -> Node:
        mask = self._rows._where
        return None if mask is None else current_trace().cached(lambda: mask[:, None], mask, "rows")

    def _count(self) -> Number:
        if self._selection is None:
            return self._rows._count()
        return Number(Step("pick", 1, by_replicate.total, _ONE, self._counts()), int)

    def _any_true(self, condition: Node) -> Scalar:
        """Return the condition that `condition`, which has an entry for each row, ever holds."""
        return Step("pick", 1, by_replicate.any_drawn, condition, self._counts())

    def _as_varying(self) -> VaryingArray:
        rows = self._rows
        numbers = BareRows(np.arange(float(rows._n_rows)), rows._sample, rows._where, rows._n_rows)
        listed = current_trace().cached(numbers._as_varying, rows._sample, rows._where, "listed")

        def laid_out(node: Node, scalar_type: type) -> VaryingArray:
            values = Step("move", rows._n_rows, by_replicate.at_rows, node, listed._node)
            return listed._with_node(values, scalar_type, library=self._library)

        array = laid_out(self._node, self._scalar_type)
        if self._selection is None:
            return array
        return array._filter(laid_out(self._selection, np.bool_))

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        if as_ufunc(function) is np.matmul:
            return METHODS["numpy"]["dot"](*operands)

        def quick() -> FittedRows:
            model, aligned = cls._align(operands)
            return model._with_node(*elementwise_node(function, aligned, model._any_true))

        return quick_or_general(quick, functools.partial(operate_on_varying, function, operands))

    @classmethod
    def _align(cls, operands: Sequence[Traced]) -> tuple["FittedRows", list[Traced]]:
        """Return a model for an elementwise result, and the operands as numbers or in this form."""
        aligned = [operand if is_number(operand) else cls._of(operand) for operand in operands]
        arrays = [operand for operand in aligned if isinstance(operand, FittedRows)]
        require_same_rows([array._rows for array in arrays])
        if len({signature(array._selection) for array in arrays}) > 1:
            refuse("combines different sets of rows")
        return min(arrays, key=lambda array: array._library == "numpy"), aligned

    @classmethod
    def _choose(cls, operands: Sequence[Traced]) -> "FittedRows":
        """Return `np.where` of a condition and two choices, all of them arrays or numbers."""
        model, (condition, *choices) = cls._align(operands)
        node = where(Apply(np.not_equal, node_of(condition), 0), *map(node_of, choices))
        return model._with_node(node, np.result_type(*map(example_number, choices)).type)

    def __getitem__(self, key: Traced) -> Traced:
        if isinstance(key, BareRows) and self._selection is None:
            return FittedRows(self._node, self._rows._filter_rows(key), self._scalar_type)
        if isinstance(key, FittedRows):
            return key._select(self)
        return self._as_varying()[key]

    def _select(self, values: Traced) -> "FittedRows":
        """Return those of some values for which these booleans are true."""
        if self._scalar_type is not np.bool_:
            refuse("picks values by an array of positions")
        _, (values, _) = self._align([values, self])
        selection = self._node if self._selection is None else self._selection * self._node
        return FittedRows(values._node, values._rows, values._scalar_type, selection)

    def _reduce(
        self, name: str, keeps_axis: bool | None, skip_nan: bool = False, **options: Traced
    ) -> Number:
        ddof = options.pop("ddof", 0)
        if name not in ("sum", "mean", "var", "std") or options:
            refuse(f"takes the {name} of {self._description}")
        total, n = self._total_and_count(skip_nan)
        if name == "sum":
            return Number(total, sum_type(self._scalar_type))
        mean = total / n
        if self._scalar_type is np.bool_:
            mean.bounds = (0, 1)
        if name == "mean":
            return Number(mean)
        squares, _ = self._with_node(np.square(self._node - mean))._total_and_count(skip_nan)
        variance = squares / np.maximum(n - ddof, 0)
        if skip_nan:  # pandas then gives NaN, and not an infinite variance
            variance = where(n > ddof, variance, np.nan)
        return Number(variance if name == "var" else np.sqrt(variance))

    def _total_and_count(self, skip_nan: bool) -> tuple[Scalar, Scalar]:
        n = self._count()._node
        if skip_nan and self._scalar_type is np.float64:
            function = by_replicate.total_and_count_without_nan
            both = Step("mix", 2, function, self._node, self._counts(), n)
            return Apply(operator.itemgetter(0), both), Apply(operator.itemgetter(1), both)
        total = Step("add", 1, by_replicate.total, self._node, self._counts())
        total.is_exact = self._scalar_type is not np.float64
        return total, n

    def _attribute(self, name: str) -> Traced:
        is_series = self._library == "pandas"
        if name in _ELEMENTWISE_METHODS and name in METHODS[self._library]:
            return functools.partial(METHODS[self._library][name], self)
        if name == "copy" or (name in ("ravel", "flatten") and not is_series):
            return lambda: self
        if name == "shape":
            return (self._count(),)
        if is_series and name in ("values", "to_numpy", "loc", "between"):
            return {
                "values": self._as_array(),
                "to_numpy": self._as_array,
                "loc": self,
                "between": lambda left, right: (self >= left) & (self <= right),
            }[name]
        return super()._attribute(name)


def as_array_rows(rows: Drawn) -> Drawn:
    """Return a symbol that stands only for which rows these are, as those of a NumPy array."""
    return BareRows(np.broadcast_to(0.0, rows._n_rows), rows._sample, rows._where, rows._n_rows)
