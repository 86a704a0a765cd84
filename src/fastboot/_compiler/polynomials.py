"""Rows mixed with statistics of the resample by arithmetic, such as `(x - x.mean()) ** 2`.

They are kept as polynomials in the columns' deviations from the resample's means. The mean of such
a polynomial is a sum of central moments, which the kernel gives at once.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from fastboot._compiler.derived import DerivedRows, operate_on_varying, quick_or_general
from fastboot._compiler.drawn import (
    BareRows,
    are_complete_columns_of_shuffled_frame,
    outside_as_rows,
    require_same_rows,
)
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.numbers import NUMBER_TYPES, Number, is_number, node_of
from fastboot._compiler.symbolic import METHODS, Function, Node, Traced, as_ufunc, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray
from fastboot._statistics import moments
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Scalar, where

_MAX_DEGREE = 6
_CANCELLATION_RATIO = 1e-10  # a sum this far below the size of its terms may be rounding error

Product = tuple[Column, ...]  # the product of these columns' deviations; () is the constant 1
Terms = dict[Product, Node]  # the coefficient of each product


class Polynomial(DerivedRows):
    """A polynomial in the deviations of some columns from their means in the resample.

    `sources` are the rows that it was made from. `general` gives the same values as a
    `VaryingArray`, and is left out for a polynomial that is only used for its mean.
    """

    _priority = DerivedRows._priority + 0.5

    def __init__(
        self,
        terms: Terms,
        sources: Sequence[BareRows],
        general: Callable[[], VaryingArray] = NotImplemented,
    ) -> None:
        self._terms = terms
        self._sources = sources
        self._general = general
        self._library = "numpy"
        for source in sources:  # it is a Series if any of them is
            if source._library != "numpy":
                self._library = source._library
                break

    def _as_varying(self) -> VaryingArray:
        return self._general()

    def _as_fitted(self) -> FittedRows:
        require_same_rows(self._sources)
        rows = min(self._sources, key=lambda source: source._library == "numpy")
        total: Node = np.zeros((rows._n_rows, 1))
        for product, coefficient in self._terms.items():
            deviations = [column.values[:, None] - moments.mean(column) for column in product]
            total = total + functools.reduce(operator.mul, deviations, coefficient)
        return FittedRows._of(rows)._with_node(total)

    def _count(self) -> Number:
        return self._sources[0]._count()

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        ufunc = as_ufunc(function)
        if ufunc is np.matmul:
            return METHODS["numpy"]["dot"](*operands)
        sources: list[BareRows] = []
        for operand in operands:
            if isinstance(operand, Polynomial):
                sources += operand._sources
        operands = [outside_as_rows(operand, [*sources, *operands]) for operand in operands]
        general = functools.partial(operate_on_varying, function, operands)
        return quick_or_general(lambda: cls._from_operation(ufunc, operands, general), general)

    @classmethod
    def _from_operation(
        cls, ufunc: np.ufunc, operands: Sequence[Traced], general: Callable[[], VaryingArray]
    ) -> "Polynomial":
        """Return a ufunc of rows, polynomials and numbers as a polynomial, or else refuse."""
        allowed_types = (BareRows, Polynomial, Number, *NUMBER_TYPES)
        if not all(isinstance(operand, allowed_types) for operand in operands):
            refuse("combines different sets of rows")
        sources = [source for operand in operands for source in _sources_of(operand)]
        _require_pairable(sources)
        if ufunc is np.subtract and _is_mean_of(operands[1], operands[0]):
            return cls({(operands[0]._column(),): 1.0}, sources, general)
        # The polynomial is computed in floats, so the real result must be a float too.
        has_float = any(map(_is_float, operands))
        if ufunc is not np.divide and not has_float:
            refuse("mixes integer rows with an integer statistic")
        return cls(_apply_to_terms(ufunc, operands), sources, general)

    def _reduce(
        self, name: str, keeps_axis: bool | None, ddof: float = 0, **options: Traced
    ) -> Number:
        if name not in ("sum", "mean", "var", "std") or options:
            refuse(f"takes the {name} of {self._description}")
        n = self._count()._node
        if name == "mean":
            return Number(self._mean(), keeps_axis=keeps_axis)
        if name == "sum":
            return Number(where(n > 0, self._mean() * n, 0.0), keeps_axis=keeps_axis)
        variance = self._variance() * n / np.maximum(n - ddof, 0)
        return Number(variance if name == "var" else np.sqrt(variance), keeps_axis=keeps_axis)

    def _mean(self) -> Scalar:
        """Return the node for the mean, in which each product becomes a central moment."""
        term_means = []
        for product, coefficient in self._terms.items():
            degree = len(product)
            if degree > 2 and len({column.sample for column in product}) > 1:
                refuse("multiplies rows of different samples")
            if degree == 0:
                term_means.append(coefficient)
            elif degree > 1:  # a single deviation has a mean of 0
                term_means.append(coefficient * moments.central_moment(*product))
        zero_unless_empty = 0 / self._count()._node  # NaN if there are no rows
        mean = sum(term_means, zero_unless_empty) + self._nan_from_dropped_terms(degree=1)
        if len(term_means) > 1:
            has_cancelled = abs(mean) < _CANCELLATION_RATIO * sum(map(abs, term_means))
            current_trace().add_hazard(
                has_cancelled, "a resample's sum of deviations cancels to rounding error"
            )
        return mean

    def _variance(self) -> Scalar:
        """Return the node for the variance with `ddof=0`, from which the constant term drops."""
        terms = {product: coefficient for product, coefficient in self._terms.items() if product}
        shifted = Polynomial(terms, self._sources)
        square = Polynomial(_multiply(terms, terms), self._sources)
        variance = np.maximum(square._mean() - shifted._mean() ** 2, 0.0)
        return variance + self._nan_from_dropped_terms(degree=0)

    def _nan_from_dropped_terms(self, degree: int) -> Node:
        """Return 0, or NaN where a term of this degree has a coefficient that is not finite.

        Such a term drops out of the formula, but would spoil the real result.
        """
        return sum(
            0 * coefficient
            for product, coefficient in self._terms.items()
            if len(product) == degree
        )

    def __getitem__(self, mask: Traced) -> Traced:
        return quick_or_general(lambda: self._inside(mask), lambda: self._as_varying()[mask])

    def _inside(self, mask: Traced) -> "Polynomial":
        """Return the rows inside a mask, as a polynomial in the deviations from their own means.

        Each old deviation is that from the mean inside the mask, plus the difference of the means.
        """
        masked_sources = [source._filter_rows(mask) for source in self._sources]
        masked_column_of = {
            id(source._column()): masked._column()
            for source, masked in zip(self._sources, masked_sources, strict=True)
        }
        terms: list[tuple[Product, Node]] = []
        for product, coefficient in self._terms.items():
            if any(id(column) not in masked_column_of for column in product):
                refuse("indexes rows that it has indexed before")
            factors: list[Terms] = []
            for column in product:
                masked = masked_column_of[id(column)]
                factors.append({(masked,): 1.0, (): moments.mean(masked) - moments.mean(column)})
            factors.append({(): coefficient})
            terms += functools.reduce(_multiply, factors).items()
        return Polynomial(
            _collect_like_terms(terms), masked_sources, lambda: self._as_varying()._filter(mask)
        )


def _sources_of(operand: Traced) -> Sequence[BareRows]:
    """Return the rows that an operand brings into a polynomial. Refuse one that cannot enter it."""
    if isinstance(operand, Polynomial):
        return operand._sources
    if isinstance(operand, Number) and operand._keeps_axis is False:
        refuse("mixes the rows with a statistic that lacks `keepdims`")
    if not isinstance(operand, BareRows):
        return []
    column = operand._column()
    # `summable` may leave out the rows outside the mask, but no others.
    if column.summable is not None and (
        column.where is None or not np.array_equal(column.summable, column.where)
    ):
        refuse("takes deviations of values that are missing or infinite")
    return [operand]


def _require_pairable(sources: Sequence[BareRows]) -> None:
    """Refuse sources unless they are the same rows, or whole NumPy arrays of several samples."""
    samples = {source._sample for source in sources}
    for sample in samples:
        require_same_rows([source for source in sources if source._sample == sample])
    are_whole_arrays = all(x._where is None and x._library == "numpy" for x in sources)
    if len(samples) > 1 and not (
        are_whole_arrays or are_complete_columns_of_shuffled_frame(sources)
    ):
        refuse("combines different sets of rows")


def _is_float(operand: Traced) -> bool:
    """Return whether the real value of an operand has a floating-point type."""
    if isinstance(operand, Number):
        return issubclass(operand._scalar_type, float)
    if isinstance(operand, BareRows):
        dtype = operand._values.dtype
        if isinstance(dtype, np.dtype):
            return dtype.kind == "f"
        return "float" in str(dtype).lower()
    return isinstance(operand, Polynomial | float)


def _is_mean_of(number: Traced, rows: Traced) -> bool:
    return (
        isinstance(rows, BareRows)
        and isinstance(number, Number)
        and number._mean_of is rows._column()
    )


def _terms_of(operand: Traced) -> Terms:
    """Return an operand as a polynomial's terms. Rows are their deviations plus their mean."""
    if isinstance(operand, Polynomial):
        return operand._terms
    if isinstance(operand, BareRows):
        column = operand._column()
        return {(column,): 1.0, (): moments.mean(column)}
    return {(): node_of(operand)}


def _apply_to_terms(ufunc: np.ufunc, operands: Sequence[Traced]) -> Terms:
    """Return the terms of a ufunc of one or two operands, or refuse if it is no polynomial."""
    left, right = _terms_of(operands[0]), operands[-1]
    if ufunc is np.add:
        return _collect_like_terms([*left.items(), *_terms_of(right).items()])
    if ufunc is np.subtract:
        negated = _multiply(_terms_of(right), {(): -1.0})
        return _collect_like_terms([*left.items(), *negated.items()])
    if ufunc is np.negative:
        return _multiply(left, {(): -1.0})
    if ufunc is np.multiply:
        return _multiply(left, _terms_of(right))
    if ufunc is np.divide and is_number(right):
        if isinstance(right, Number):
            current_trace().add_hazard(right._node == 0, "a resample divides its rows by zero")
        return _multiply(left, {(): 1 / node_of(right)})
    if ufunc is np.square:
        return _multiply(left, left)
    if ufunc is np.power and isinstance(right, NUMBER_TYPES) and right in range(1, _MAX_DEGREE + 1):
        return functools.reduce(_multiply, [left] * int(right))
    refuse(f"applies {ufunc.__name__} to {Polynomial._description}")


def _multiply(left: Terms, right: Terms) -> Terms:
    """Return the product of two polynomials."""
    degree = max(map(len, left), default=0) + max(map(len, right), default=0)
    if degree > _MAX_DEGREE:
        refuse(f"takes a moment above order {_MAX_DEGREE}")
    terms = []
    for left_product, right_product in itertools.product(left, right):
        terms.append((left_product + right_product, left[left_product] * right[right_product]))
    return _collect_like_terms(terms)


def _collect_like_terms(terms: Sequence[tuple[Product, Node]]) -> Terms:
    """Add up the coefficients of products that have the same columns in any order."""
    collected: Terms = {}
    for product, coefficient in terms:
        key = tuple(sorted(product, key=lambda column: column.serial))
        collected[key] = collected[key] + coefficient if key in collected else coefficient
    return collected
