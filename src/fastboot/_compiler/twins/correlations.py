"""Twins of NumPy's and pandas' covariances and correlations, and the least-squares line."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastboot._compiler.constants import is_constant
from fastboot._compiler.cuts import clip_elementwise
from fastboot._compiler.drawn import are_complete_columns_of_shuffled_frame, require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed, gather
from fastboot._compiler.numbers import Number, node_of
from fastboot._compiler.pairs import Pairs, broadcast_as_pairs
from fastboot._compiler.polynomials import Polynomial
from fastboot._compiler.pooled import Pooled
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Node, Traced, operate, refuse
from fastboot._compiler.tables import LazyTable, Table, Transposed
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import as_floats, as_rows, paired_columns, require_rows
from fastboot._compiler.twins.reductions import mean
from fastboot._statistics import formulas, moments
from fastboot._statistics.column import Column
from fastboot._statistics.covariance import (
    packed_correlations,
    packed_covariances,
    packed_positions,
    packed_sums_of_products,
)
from fastboot._statistics.expression import Apply, Scalar, signature

_MAX_SUMMED_COLUMNS = 6  # up to here, each product of two columns is a sum of its own
_MIN_RELATIVE_VARIANCE = 1e-20  # as a fraction of the squared mean; less may be rounding error


def _list_variables(m: Traced, y: Traced, rowvar: bool) -> list[Traced]:
    """Return the variables that these arguments of `np.cov` or `np.corrcoef` hold."""
    current_trace().check_axis(None)
    if isinstance(m, Table | LazyTable) and not rowvar:
        m = as_rows(m)._columns()
    elif not rowvar and not isinstance(m, Rows):
        refuse("passes `rowvar=False` with something other than the table or its columns")
    variables = list(m) if isinstance(m, list | tuple | Transposed) else [m]
    if y is not None:
        variables.append(y)
    return variables


def _are_rows_or_constants(*variables: Traced) -> bool:
    return all(isinstance(variable, Rows) or is_constant(variable) for variable in variables)


def vectors_of_pairs(*variables: Traced) -> list[Pairs]:
    """Return variables, of which some are values for pairs of rows, all in that form."""
    vectors = broadcast_as_pairs(variables)
    if any(vector._region is None for vector in vectors):
        refuse("correlates the rows or columns of a matrix of pairs")
    return vectors


def _covariance_and_count(a: Traced, b: Traced) -> tuple[Scalar, Scalar]:
    """Return the nodes for two variables' covariance with divisor n, and for n."""
    if isinstance(a, Pooled) and isinstance(b, Pooled):
        for pair in zip(a._pieces, b._pieces, strict=True):
            require_same_rows(pair)
        return a._sum_of_cross_products(b) / a._count()._node, a._count()._node
    if isinstance(a, Pairs) or isinstance(b, Pairs):
        a, b = vectors_of_pairs(a, b)
        return a._covariance(b), a._size()._node
    if _are_rows_or_constants(a, b):
        x, y = paired_columns(a, b)
        return moments.central_moment(x, y), moments.count(x)
    a, b = as_floats(a), as_floats(b)
    return mean((a - mean(a)) * (b - mean(b)))._node, node_of(a._count())


def symmetric_matrix(variables: list[Traced], entry: Callable[[Traced, Traced], Traced]) -> Traced:
    """Return the array of `entry(a, b)` for all pairs of variables, computing each pair once."""
    lower_triangle = []
    for i, variable in enumerate(variables):
        lower_triangle.append([entry(variable, other) for other in variables[: i + 1]])
    matrix = []
    for i in range(len(variables)):
        matrix.append([lower_triangle[max(i, j)][min(i, j)] for j in range(len(variables))])
    return as_fixed(matrix)


def _matrix_or_number(variables: list[Traced], entry: Callable[[Traced, Traced], Scalar]) -> Traced:
    """Return the symmetric matrix of `entry(a, b)`, or as in NumPy a number for one variable."""
    if len(variables) > 1:
        return symmetric_matrix(variables, lambda a, b: Number(entry(a, b)))
    return Number(entry(variables[0], variables[0]))


class ScaledColumns(NamedTuple):
    """Many variables of the same rows, whose covariances all come from one reduction.

    Each variable is `a * column + b`, where the column is finite, and a and b may be statistics.
    """

    columns: list[Column]
    factors: list[Node] | None  # None if they are all 1

    @classmethod
    def of(cls, variables: Sequence[Traced]) -> "ScaledColumns | None":
        """None if they are not such variables, or so few that a sum for each pair is as quick."""
        trace = current_trace()
        if len(variables) <= _MAX_SUMMED_COLUMNS or trace.needs_sums:
            return None
        if trace.has_lanes or trace.vectorized:
            return None
        columns, factors, sources = [], [], []
        for variable in variables:
            if isinstance(variable, Rows):
                column, factor = variable._column(), 1.0
                sources.append(variable)
            else:
                terms = variable._terms if isinstance(variable, Polynomial) else {}
                products = [product for product in terms if product]
                if list(map(len, products)) != [1]:
                    return None
                column, factor = products[0][0], terms[products[0]]
                sources += variable._sources
            columns.append(column)
            factors.append(factor)
        if not all(x.is_finite and x.sample == columns[0].sample for x in columns):
            return None
        require_same_rows(sources)
        is_scaled = any(isinstance(factor, Scalar) or factor != 1 for factor in factors)
        return cls(columns, factors if is_scaled else None)

    def covariances(self, ddof: Traced) -> FixedArray:
        packed, n = packed_covariances(self.columns), moments.count(self.columns[0])
        matrix = self._unpacked(packed * (n / np.maximum(n - ddof, 0)))
        if self.factors is None:
            return matrix
        scales = as_fixed([Number(f) if isinstance(f, Scalar) else f for f in self.factors])
        return matrix * (scales[:, None] * scales)

    def sums_of_products(self) -> FixedArray:
        """For variables that are the columns themselves."""
        return self._unpacked(packed_sums_of_products(self.columns))

    def correlations(self) -> FixedArray:
        if self.factors is None:
            return self._unpacked(packed_correlations(self.columns))
        covariances = self.covariances(ddof=0)
        sds = operate(np.sqrt, covariances.diagonal())
        ratios = covariances / (sds[:, None] * sds)
        return clip_elementwise(ratios, -1.0, 1.0)

    def _unpacked(self, packed: Scalar) -> FixedArray:
        n_columns = len(self.columns)
        lower_triangle = FixedArray(packed, (n_columns * (n_columns + 1) // 2,))
        return gather(lower_triangle, packed_positions(n_columns) + 1)


def _gram(left: list[Traced], right: list[Traced]) -> Traced:
    """Return the sums of products of some floats with themselves, or None for other variables."""
    are_floats = all(not isinstance(x, Rows) or x._values.dtype == np.float64 for x in left)
    first = ScaledColumns.of(left) if are_floats and len(left) == len(right) else None
    second = first and ScaledColumns.of(right)
    if not (first and second) or first.columns != second.columns:
        return None
    if first.factors or second.factors:
        factors = [list(map(signature, side.factors or ())) for side in (first, second)]
        if factors[0] != factors[1]:
            return None
    if all(isinstance(x, Rows) for x in (*left, *right)):
        return first.sums_of_products()
    # With a constant term, a sum that is 0 would come out as rounding error.
    if not all(isinstance(x, Polynomial) and () not in x._terms for x in (*left, *right)):
        return None
    n = left[0]._count()
    current_trace().add_hazard(n._node == 0, "a resample leaves a matrix no rows")
    return first.covariances(ddof=0) * n


Transposed._gram = _gram


def correlation(a: Traced, b: Traced) -> Scalar:
    """Return the node for Pearson's correlation of two variables."""
    if is_constant(a) and is_constant(b):  # an outside array with itself, on the diagonal
        return Apply(np.float64, 1.0)
    if _are_rows_or_constants(a, b):
        return formulas.pearson(*paired_columns(a, b))
    if isinstance(a, Pairs) or isinstance(b, Pairs):
        a, b = vectors_of_pairs(a, b)
        r = a._covariance(b) / np.sqrt(a._variance * b._variance)
        current_trace().add_hazard(~np.isfinite(r), "a resample is constant")
        return Apply(np.clip, r, -1.0, 1.0)
    variance_a, _ = _covariance_and_count(a, a)
    variance_b, _ = _covariance_and_count(b, b)
    for variable, variance in ((a, variance_a), (b, variance_b)):
        varies = variance > _MIN_RELATIVE_VARIANCE * mean(as_floats(variable))._node ** 2
        current_trace().add_hazard(~varies, "a resample is constant")
    covariance, _ = _covariance_and_count(a, b)
    return Apply(np.clip, covariance / np.sqrt(variance_a * variance_b), -1.0, 1.0)


def corrcoef(x: Traced, y: Traced = None, rowvar: bool = True) -> Traced:
    """The twin of `np.corrcoef`."""
    variables = _list_variables(x, y, rowvar)
    columns = ScaledColumns.of(variables)
    return columns.correlations() if columns else _matrix_or_number(variables, correlation)


def cov(
    m: Traced, y: Traced = None, rowvar: bool = True, bias: bool = False, ddof: Traced = None
) -> Traced:
    """The twin of `np.cov`."""
    variables = _list_variables(m, y, rowvar)
    if ddof is None:
        ddof = 0 if bias else 1
    if columns := ScaledColumns.of(variables):
        return columns.covariances(ddof)

    def entry(a: Traced, b: Traced) -> Scalar:
        covariance, n = _covariance_and_count(a, b)
        return covariance * n / Apply(np.maximum, n - ddof, 0)

    return _matrix_or_number(variables, entry)


def fit_line(x: Traced, y: Traced) -> tuple[Number, Number]:
    """Return the slope and intercept of the least-squares line of `y` on `x`."""
    current_trace().check_axis(None)
    predictor, response = paired_columns(x, y)
    variance = formulas.variance(predictor)
    current_trace().add_hazard(
        ~(variance > 0), "a resample has too few distinct values to fit a line"
    )
    slope = moments.central_moment(predictor, response) / variance
    intercept = moments.mean(response) - slope * moments.mean(predictor)
    return Number(slope), Number(intercept)


def series_correlation(a: Traced, b: Traced, method: str = "pearson") -> Number:
    """The twin of pandas' `Series.corr`, which uses only the complete pairs."""
    x, y = paired_columns(require_rows(a), require_rows(b))
    if not are_complete_columns_of_shuffled_frame([a, b]):
        require_same_rows([a, b])
    is_complete = x.restricted(~np.isnan(x.values) & ~np.isnan(y.values))
    if not is_complete.all():
        x = Column(x.sample, x.values, is_complete)
        y = Column(y.sample, y.values, is_complete)
    formula = {"pearson": formulas.pearson, "spearman": formulas.spearman}[method]
    return Number(formula(x, y))


def series_covariance(a: Traced, b: Traced) -> Number:
    """The twin of pandas' `Series.cov`, which uses only the complete pairs."""
    is_complete = a.notna() & b.notna()
    return cov(a[is_complete], b[is_complete])[0, 1]
