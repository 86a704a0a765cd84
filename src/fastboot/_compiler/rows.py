"""Symbols for one value a row.

Rows hold the user's real array or Series, and the real library carries out each row-wise
operation on it. So dtypes, wrapping and missing values mean just what they would in a call.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastboot._compiler.constants import Constant, real_value
from fastboot._compiler.cuts import SIDES, Clipped, Thresholded
from fastboot._compiler.derived import DerivedRows, operate_on_varying, quick_or_general
from fastboot._compiler.numbers import NUMBER_TYPES, Number, node_of
from fastboot._compiler.symbolic import METHODS, Symbol, as_ufunc, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray, drawn_values
from fastboot._data.arrays import as_array, is_real
from fastboot._statistics import moments
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Scalar, where
from fastboot._statistics.reductions import FIXED_SAMPLE
from fastboot._typing import Mask

_HIGHEST_DEGREE = 6
_CANCELLED = 1e-10


def library_of(container: Any) -> str:
    library = type(container).__module__.partition(".")[0]
    if library not in METHODS or (library == "numpy" and type(container) is not np.ndarray):
        refuse(f"works on a {type(container).__name__}")
    return library


class Drawn(Symbol):
    """Something with a row for each drawn row of a sample, or for those inside `where`."""

    def __init__(self, values: Any, sample: int, where: Mask | None, n_rows: int) -> None:
        self._values, self._sample, self._where, self._n_rows = values, sample, where, n_rows
        self._library = library_of(values)

    def _count(self) -> Number:
        count = Number(moments.count_of(self._sample, self._n_rows, self._where), int)
        count._counted_rows = self
        return count

    def _filter_rows(self, mask: Any) -> Any:
        """The rows for which a boolean mask of the same rows is true."""
        if current_trace().vectorized:
            refuse("selects rows in a batch of resamples")
        if not isinstance(mask, Rows) or "bool" not in str(mask._values.dtype).lower():
            refuse(f"picks from {self._description} by position")
        require_same_rows([self, mask])

        def inside() -> Mask:
            values = mask._values if mask._values.dtype == bool else as_array(mask._values) == 1
            return np.asarray(values) if self._where is None else np.asarray(values) & self._where

        where = current_trace().cached(inside, mask, "where")
        make = functools.partial(type(self), self._values, self._sample, where, self._n_rows)
        return make() if hasattr(self, "_copy") else current_trace().cached(make, self, mask)


def require_same_rows(symbols: Sequence[Drawn]) -> None:
    first = symbols[0]
    for other in symbols[1:]:
        same_mask = first._where is other._where or np.array_equal(first._where, other._where)  # type: ignore[arg-type]
        if other._sample != first._sample or not same_mask:
            refuse("combines different sets of rows")
    indexes = [each._values.index for each in symbols if each._library == "pandas"]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        refuse("aligns pandas objects by their indexes")


class Rows(Drawn):
    """Any axes before the last are lanes, which the function does not see."""

    _description = "the rows"
    _group_keys: tuple[Any, ...] = ()  # of the index, if these are the aggregates of groups
    _priority = 4

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        ufunc, operands = as_ufunc(function), [outside_as_rows(each, operands) for each in operands]
        if ufunc is np.matmul:
            return METHODS["numpy"]["dot"](*operands)
        general = functools.partial(operate_on_varying, function, operands)
        numbers = [each for each in operands if isinstance(each, Number)]
        if ufunc in SIDES and numbers:
            return quick_or_general(lambda: Thresholded._of(ufunc, operands), general)
        if ufunc in (np.minimum, np.maximum) and numbers:
            rows = operands[operands[0] is numbers[0]]
            bounds = (None, numbers[0]) if ufunc is np.minimum else (numbers[0], None)
            return quick_or_general(lambda: Clipped(rows, *bounds), general)
        if numbers or len({each._sample for each in operands if isinstance(each, Rows)}) > 1:
            return Polynomial._operate(function, operands)
        return apply_row_wise(function, *operands)

    def _as_varying(self, by: "Rows | None" = None, is_rising: bool = True) -> VaryingArray:
        """The drawn rows as a line: in no order, or sorted `by` some of their values."""
        x, counts = self._column(), current_trace().counts(self._sample)
        rows = np.arange(self._n_rows) if self._where is None else np.flatnonzero(self._where)
        dtype = self._values.dtype if self._library != "polars" else self._values.to_numpy().dtype
        if not isinstance(dtype, np.dtype) or (
            self._library == "polars" and np.isnan(x.values).any()
        ):
            refuse(f"lays out values of {self._values.dtype} that may be missing")
        if by is not None:
            require_same_rows([self, by])
            keys = by._column().ordinal.values[rows]
            order = np.argsort(keys if is_rising else -keys)
            rows = rows[order]
            if by is not self:
                steps = np.diff(keys[order])
                if np.any((steps == 0) & (np.diff(x.values[rows]) != 0) | np.isnan(steps)):
                    refuse("depends on the order of tied rows")
        mark = self._sample, None if self._where is None else hash(self._where.tobytes())
        own = (*mark, id(by._column()), is_rising) if by is not None else mark
        return drawn_values(
            counts,
            rows,
            x.values[rows].astype(dtype),
            self._count()._node,
            row_identity=own,
            is_ordered=by is not None,
            library=self._library,
        )

    def _with_values(self, values: Any) -> "Rows":
        if np.shape(values) != np.shape(self._values):
            refuse("changes the shape of the rows")
        return Rows(values, self._sample, self._where, self._n_rows)

    def _column(self) -> Column:
        def make() -> Column:
            is_numpy, dtype = self._library == "numpy", self._values.dtype
            if dtype == np.float32 if is_numpy else str(dtype).lower() == "float32":
                refuse("computes in float32")
            values = self._values if is_numpy else as_array(self._values)
            if not is_real(values) or values.dtype.char in "eg":
                refuse(f"reduces values of dtype {values.dtype}")
            return Column(self._sample, values, self._where)

        return current_trace().cached(make, self, Column)

    def __getitem__(self, key: Any) -> Any:
        if hasattr(key, "_sort_rows") and self._library == "numpy":
            return key._sort_rows(self)
        if type(key) is tuple and key == (slice(None), None) and not current_trace().vectorized:
            return self.reshape(-1, 1)
        key = outside_as_rows(key, [self])
        if isinstance(key, Rows) and key._sample != self._sample:
            return MaskedByOtherSample(self, key)
        if not isinstance(key, DerivedRows | VaryingArray) or current_trace().vectorized:
            return self._filter_rows(key)

        def cut() -> Thresholded:
            require_same_rows(
                [self, key._rows if isinstance(key, Thresholded) else refuse("mixes two cuts")]
            )
            return key._pick(self)

        return quick_or_general(cut, lambda: self._as_varying()._filter(key))

    def _attribute(self, name: str) -> Any:
        if name == "shape":
            return DrawnShape(self._count(), None if current_trace().vectorized else ())
        if name == "dtype" or (name == "ndim" and not current_trace().vectorized):
            return 1 if name == "ndim" else Dtype(self._values.dtype)
        if name in ACCESSORS and self._library == "pandas":
            return ACCESSORS[name](self)
        if name == "empty" and self._library == "pandas":
            return operate(operator.eq, self._count(), 0)
        if name == "size" and self._library != "polars" and not current_trace().vectorized:
            return self._count()
        if name == "values" and self._library == "pandas":
            return METHODS["pandas"]["to_numpy"](self)
        if name == "loc" and self._library == "pandas":
            return self
        if name not in METHODS[self._library]:
            return super()._attribute(name)
        return functools.partial(METHODS[self._library][name], self)


ACCESSORS: dict[str, Callable[[Rows], Any]] = {}  # of pandas; filled in by the allow-list


class Dtype(Constant):
    _description = "a dtype"

    def __init__(self, dtype: Any) -> None:
        self._value = dtype

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        return function(*real_value(list(operands)))

    def _attribute(self, name: str) -> Any:
        return self._value.kind if name == "kind" else super()._attribute(name)


def outside_as_rows(value: Any, others: Sequence[Any]) -> Any:
    """Beside rows that are only reordered, an outside array is a sample that keeps its order."""
    if not (
        isinstance(value, Constant)
        and current_trace().only_reorders
        and current_trace().n_trailing_axes == 1
    ):
        return value
    like = next(each for each in others if isinstance(each, Rows))
    if (
        np.shape(value._value) != (like._n_rows,)
        or like._where is not None
        or like._library != "numpy"
    ):
        return value
    return current_trace().cached(
        lambda: Rows(np.asarray(value._value), FIXED_SAMPLE, None, like._n_rows),
        value,
        outside_as_rows,
    )


class MaskedByOtherSample(DerivedRows):
    """The rows of one sample where those of another pass a test, when both are only reordered."""

    _library = "numpy"

    def __init__(self, rows: Rows, mask: Rows) -> None:
        if mask._values.dtype != bool or current_trace().vectorized:
            refuse("picks the rows by position")
        self._mask, self._product = mask, (rows * 1.0) * (mask * 1.0)
        self._as_varying = lambda: refuse("combines different sets of rows")

    def _count(self) -> Number:
        return Number(self._mask.sum()._node, int)

    def _reduce(self, name: str, kept: bool | None, **options: Any) -> Number:
        if name not in ("mean", "sum") or options:
            refuse("combines different sets of rows")
        return self._product.sum() / (self._mask.sum() if name == "mean" else 1)


class DrawnShape(Symbol):
    """`others` are the axes after the rows; None in a batch, where only the last is known."""

    _description = "a shape"

    def __init__(self, count: Number, others: tuple[int, ...] | None) -> None:
        self._count, self._others = count, others

    def __getitem__(self, axis: Any) -> Any:
        if self._others is None and axis != -1:
            refuse("reads the shape of a batch")
        return (self._count, *(self._others or ()))[axis]

    def __len__(self) -> int:
        if self._others is None:
            refuse("reads the shape of a batch")
        return 1 + len(self._others)

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        if as_ufunc(function) not in (np.equal, np.not_equal):
            refuse("computes with a shape")
        return function(*map(tuple, operands))

    def __iter__(self) -> Any:
        return (self[axis] for axis in range(1 + len(self._others or ())))


def apply_row_wise(function: Callable[..., Any], *operands: Any) -> Rows:
    """Really apply a function that treats each row by itself, to rows and single constants."""
    rows = [each for each in operands if isinstance(each, Rows)]
    for each in operands:
        if not isinstance(each, (Rows, str, np.generic, type(None), *NUMBER_TYPES)):
            refuse(f"pairs the rows with {getattr(each, '_description', 'a sequence')}")
    require_same_rows(rows)

    def make() -> Rows:
        return rows[0]._with_values(
            function(*(e._values if isinstance(e, Rows) else e for e in operands))
        )

    return current_trace().cached(make, function, *operands)


Terms = dict[tuple[Column, ...], Any]


class Polynomial(DerivedRows):
    """Rows mixed with statistics of the resample, such as (x - x.mean()) ** 2.

    It is kept in deviations from the resample's means, so that its mean is a sum of central
    moments. `terms` maps each product of deviations to its coefficient.
    """

    _priority = DerivedRows._priority + 0.5

    def __init__(
        self, terms: Terms, sources: Sequence[Rows], dense: Callable[[], Any] = NotImplemented
    ) -> None:
        self._terms, self._sources, self._as_varying = terms, sources, dense
        self._library = next((e._library for e in sources if e._library != "numpy"), "numpy")

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        if as_ufunc(function) is np.matmul:
            return METHODS["numpy"]["dot"](*operands)
        sources = [s for each in operands if isinstance(each, Polynomial) for s in each._sources]
        operands = [outside_as_rows(each, [*sources, *operands]) for each in operands]
        general = functools.partial(operate_on_varying, function, operands)
        return quick_or_general(lambda: cls._of(as_ufunc(function), operands, general), general)

    @classmethod
    def _of(cls, ufunc: Any, operands: Sequence[Any], dense: Callable[[], Any]) -> "Polynomial":
        if not all(
            isinstance(each, (Rows, Polynomial, Number, *NUMBER_TYPES)) for each in operands
        ):
            refuse("combines different sets of rows")
        sources = [s for each in operands for s in _sources_of(each)]
        for sample in {each._sample for each in sources}:
            require_same_rows([each for each in sources if each._sample == sample])
        if any(e._sample != sources[0]._sample for e in sources) and any(
            e._where is not None or e._library != "numpy" for e in sources
        ):
            refuse("combines different sets of rows")
        if ufunc is np.subtract and _is_own_mean(*operands):
            return cls({(operands[0]._column(),): 1.0}, sources, dense)
        kinds = [e._scalar_type if isinstance(e, Number) else _kind_of(e) for e in operands]
        if ufunc is not np.divide and not any(issubclass(k, float) for k in kinds):
            refuse("mixes integer rows with an integer statistic")
        return cls(_combined(ufunc, operands), sources, dense)

    def _count(self) -> Number:
        return self._sources[0]._count()

    def _mean(self) -> Scalar:
        parts = []
        for product, coefficient in self._terms.items():
            if len({x.sample for x in product}) > 1 and len(product) > 2:
                refuse("multiplies rows of different samples")
            if len(product) != 1:
                parts.append(
                    coefficient * moments.central_moment(*product) if product else coefficient
                )
        total = sum(parts, 0 / self._count()._node)  # NaN if there are no rows
        total = total + self._undefined_with(1)
        if len(parts) > 1:
            cancelled = abs(total) < _CANCELLED * sum(map(abs, parts))
            current_trace().add_hazard(
                cancelled, "a resample's sum of deviations cancels to rounding error"
            )
        return total

    def _variance(self) -> Scalar:
        varying = Polynomial({k: v for k, v in self._terms.items() if k}, self._sources)
        square = Polynomial(_times(varying._terms, varying._terms), self._sources)
        return np.maximum(square._mean() - varying._mean() ** 2, 0.0) + self._undefined_with(0)

    def _undefined_with(self, degree: int) -> Any:
        """0, or NaN where a term that drops out has a coefficient that is not finite."""
        return sum(0 * each for product, each in self._terms.items() if len(product) == degree)

    def _reduce(self, name: str, kept: bool | None, ddof: float = 0, **options: Any) -> Number:
        if name not in ("sum", "mean", "var", "std") or options:
            refuse(f"takes the {name} of {self._description}")
        n = self._count()._node
        if name in ("sum", "mean"):
            return Number(
                where(n > 0, self._mean() * n, 0.0) if name == "sum" else self._mean(),
                keeps_axis=kept,
            )
        variance = self._variance() * n / np.maximum(n - ddof, 0)
        return Number(variance if name == "var" else np.sqrt(variance), keeps_axis=kept)

    def __getitem__(self, mask: Any) -> Any:
        """A deviation is that from the mean inside the mask, plus the gap between the means."""

        def inside() -> Polynomial:
            sources = [each._filter_rows(mask) for each in self._sources]
            terms: list[tuple[tuple[Column, ...], Any]] = []
            own = {
                id(a._column()): b._column() for a, b in zip(self._sources, sources, strict=True)
            }
            for product, coefficient in self._terms.items():
                if any(id(x) not in own for x in product):
                    refuse("indexes rows that it has indexed before")
                factors: list[Terms] = [
                    {(own[id(x)],): 1.0, (): moments.mean(own[id(x)]) - moments.mean(x)}
                    for x in product
                ]
                factors.append({(): coefficient})
                terms += functools.reduce(_times, factors).items()
            return Polynomial(_collected(terms), sources, lambda: self._as_varying()._filter(mask))

        return quick_or_general(inside, lambda: self._as_varying()[mask])


def _sources_of(operand: Any) -> Sequence[Rows]:
    if isinstance(operand, Polynomial):
        return operand._sources
    if isinstance(operand, Number) and operand._keeps_axis is False:
        refuse("mixes the rows with a statistic that lacks `keepdims`")
    if isinstance(operand, Rows) and operand._column().summable is not None:
        x = operand._column()
        if x.where is None or not np.array_equal(x.summable, x.where):  # type: ignore[arg-type]
            refuse("takes deviations of values that are missing or infinite")
    return [operand] if isinstance(operand, Rows) else []


def _kind_of(operand: Any) -> type:
    if isinstance(operand, Rows):
        dtype = operand._values.dtype
        if isinstance(dtype, np.dtype):
            return float if dtype.kind == "f" else int
        return float if "float" in str(dtype).lower() else int
    return float if isinstance(operand, Polynomial) else type(operand)


def _is_own_mean(rows: Any, number: Any) -> bool:
    return (
        isinstance(rows, Rows) and isinstance(number, Number) and number._mean_of is rows._column()
    )


def _terms_of(operand: Any) -> Terms:
    if isinstance(operand, Rows):
        return {(operand._column(),): 1.0, (): moments.mean(operand._column())}
    return operand._terms if isinstance(operand, Polynomial) else {(): node_of(operand)}


def _combined(ufunc: Any, operands: Sequence[Any]) -> Terms:
    first, last = _terms_of(operands[0]), operands[-1]
    if ufunc is np.add:
        return _collected([*first.items(), *_terms_of(last).items()])
    if ufunc is np.subtract:
        return _collected([*first.items(), *_times(_terms_of(last), {(): -1.0}).items()])
    if ufunc is np.negative:
        return _times(first, {(): -1.0})
    if ufunc is np.multiply:
        return _times(first, _terms_of(last))
    if ufunc is np.divide and isinstance(last, (Number, *NUMBER_TYPES)):
        if isinstance(last, Number):
            current_trace().add_hazard(last._node == 0, "a resample divides its rows by zero")
        return _times(first, {(): 1 / node_of(last)})
    power = 2 if ufunc is np.square else last if ufunc is np.power else None
    if isinstance(power, NUMBER_TYPES) and power in range(1, _HIGHEST_DEGREE + 1):
        return functools.reduce(_times, [first] * int(power))
    refuse(f"applies {ufunc.__name__} to {Polynomial._description}")


def _times(a: Terms, b: Terms) -> Terms:
    if max(map(len, a), default=0) + max(map(len, b), default=0) > _HIGHEST_DEGREE:
        refuse(f"takes a moment above order {_HIGHEST_DEGREE}")
    pairs = itertools.product(a.items(), b.items())
    return _collected([(p + q, operator.mul(c, d)) for (p, c), (q, d) in pairs])


def _collected(terms: Sequence[tuple[tuple[Column, ...], Any]]) -> Terms:
    collected: Terms = {}
    for product, coefficient in terms:
        key = tuple(sorted(product, key=lambda x: x.serial))
        collected[key] = collected[key] + coefficient if key in collected else coefficient
    return collected
