"""The symbol for a value for each pair of drawn rows, as in `x[:, None] < x` or `cdist(A, B)`.

It holds the real matrix for the pairs of rows in the data, on which NumPy carries out elementwise
steps once. A sum over a resample's pairs is then a quadratic form in the counts. If resamples only
reorder the rows, the matrix may also be multiplied by another sample's, or by one from outside.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from fastboot._compiler.constants import Constant, real_value
from fastboot._compiler.drawn import BareRows, Drawn, require_same_rows
from fastboot._compiler.numbers import NUMBER_TYPES, Number, guard_overflow, node_of, sum_type
from fastboot._compiler.pair_labels import require_no_unit_labels
from fastboot._compiler.pair_positions import WHOLE, Region, as_positions
from fastboot._compiler.pair_totals import count_pairs, total_of_pairs, total_of_products
from fastboot._compiler.reasons import describe
from fastboot._compiler.symbolic import METHODS, Function, Symbol, Traced, as_ufunc, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.expression import Scalar
from fastboot._statistics.reductions import FIXED_SAMPLE
from fastboot._typing import Array, Floats, Mask

MAX_VALUES = 1 << 24  # in a matrix, which allows 4,096 rows
_CANCELLATION_RATIO = 1e-6  # a variance below this part of the mean square has lost its digits
_REDUCTIONS = ("sum", "mean", "var", "std", "any", "all", "dot")


def require_room(*shape: int) -> None:
    """Refuse an array of this shape if it has too many values."""
    if math.prod(shape) > MAX_VALUES:
        refuse(f"makes over {MAX_VALUES:,} values for the pairs of rows")


def adds_first_axis(key: Traced) -> bool:
    """Return whether an index is `[None]`, perhaps followed by `:` or `...`."""
    first, *others = key if type(key) is tuple and key else (key,)
    return first is None and all(
        other is Ellipsis or (isinstance(other, slice) and other == slice(None)) for other in others
    )


def selected_values(rows: Drawn) -> Array:
    """Return the real values of the rows inside the mask, which must be those of an array."""
    trace = current_trace()
    trace.require_no_batch()
    trace.require_no_lanes()
    if rows._library != "numpy":
        refuse("broadcasts a Series or frame against other rows")
    return rows._values[rows._row_numbers()]


class Pairs(Symbol):
    """An array with the drawn rows of `first` along axis 0, and those of `second` along axis 1.

    `values` has only the rows inside their masks. An axis whose rows are None has length 1. There
    may be a third axis of a fixed length, as in `X[:, None] - X`.

    With a `region`, it is instead the vector of the entries in it, or of those that are `kept`.
    """

    _description = "a value for each pair of rows"
    _priority = 8.5
    _library = "numpy"

    def __init__(
        self,
        values: Array,
        first: Drawn | None,
        second: Drawn | None,
        region: Region | None = None,
        kept: Mask | None = None,
    ) -> None:
        self._values = values
        self._first = first
        self._second = second
        self._region = region
        self._kept = kept

    @classmethod
    def _along_first_axis(cls, rows: Drawn) -> "Pairs":
        """Return `rows[:, None]`."""
        return cls(selected_values(rows)[:, None], rows, None)

    @classmethod
    def _along_second_axis(cls, rows: Drawn) -> "Pairs":
        """Return `rows[None]`."""
        return cls(selected_values(rows)[None], None, rows)

    def _with_values(self, values: Array) -> "Pairs":
        return Pairs(values, self._first, self._second, self._region, self._kept)

    def _margins(self) -> tuple[Drawn, Drawn]:
        """Return the rows along both axes, and refuse anything but a matrix or vector of pairs."""
        if self._first is None or self._second is None or self._values.ndim != 2:
            refuse("reduces an array that is not a matrix of pairs of rows")
        return self._first, self._second

    def _rows_on_both_axes(self) -> Drawn:
        """Return the rows of a matrix that pairs them with themselves."""
        require_same_rows(self._margins())
        return self._margins()[0]

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        if as_ufunc(function) is np.matmul:
            return METHODS["numpy"]["dot"](*operands)
        operands = broadcast_as_pairs(operands)
        arrays = [operand for operand in operands if isinstance(operand, Pairs)]
        if (
            as_ufunc(function) is np.multiply
            and len(arrays) == 2
            and _are_of_permuted_samples(*arrays)
        ):
            return PairProducts(*arrays)
        first = _common_rows([array._first for array in arrays])
        second = _common_rows([array._second for array in arrays])
        if isinstance(as_ufunc(function), np.ufunc):  # a look-up keeps its labels in a call too
            require_no_unit_labels(
                [(a._first, a._values) for a in arrays if a._second is None],
                [(a._second, a._values) for a in arrays if a._first is None],
            )
        model = arrays[0]
        for other in arrays[1:]:
            if other._region != model._region or not np.array_equal(other._kept, model._kept):  # type: ignore[arg-type]
                refuse("combines different sets of pairs of rows")
        real_operands: list[Traced] = [getattr(operand, "_values", operand) for operand in operands]
        require_room(*np.broadcast_shapes(*map(np.shape, real_operands)))
        return cls(function(*real_operands), first, second, model._region, model._kept)

    def __getitem__(self, key: Traced) -> "Pairs":
        self._margins()
        if isinstance(key, Pairs):
            return self._inside(key)
        if self._region is not None:
            refuse("picks the pairs of rows by position")
        positions = as_positions(key)
        return self._in_region(positions._region, positions._size)

    def _inside(self, mask: "Pairs") -> "Pairs":
        """Return the vector of the entries for which a mask is true."""
        if mask._values.dtype != bool or mask._values.shape != self._values.shape:
            refuse("picks the pairs of rows by position")
        kept = Pairs._operate(lambda _, is_true: is_true, [self, mask])._values
        if self._kept is not None:
            kept = kept & self._kept
        return Pairs(self._values, self._first, self._second, self._region or WHOLE, kept)

    def _in_region(self, region: Region, size: Traced) -> "Pairs":
        """Return the vector of the entries in a region of a square matrix, meant for this size."""
        rows = _common_rows([self._first, self._second])
        assert rows is not None
        if not isinstance(size, Number) and not current_trace().only_reorders:
            refuse("picks pairs for a fixed number of rows, unlike `np.triu_indices(len(x), 1)`")
        if not rows._has_count(size):
            current_trace().add_hazard(
                rows._count()._node != node_of(size), "a resample's rows do not fit the positions"
            )
        n = len(rows._row_numbers())
        require_room(n, n)
        return Pairs(np.broadcast_to(self._values, (n, n)), rows, rows, region)

    def _flat(self) -> "Pairs":
        return Pairs(self._values, *self._margins(), self._region or WHOLE, self._kept)

    def _count(self) -> Number:
        """Return its length, as `len` does."""
        return self._margins()[0]._count() if self._region is None else self._size()

    def _size(self) -> Number:
        region = self._region or WHOLE
        if self._kept is None:
            return Number(count_pairs(*self._margins(), region), int)
        return Number(self._total(np.ones(self._values.shape)), int)

    def _terms(self) -> Floats:
        """Return the values as floats, with 0 for those that are not kept."""
        dtype = self._values.dtype
        if dtype.kind not in "biu" and dtype != np.float64:
            refuse(f"reduces values of dtype {dtype}")
        values = self._values if self._kept is None else np.where(self._kept, self._values, 0)
        if not np.isfinite(values).all():
            refuse("reduces values for pairs of rows that are missing or infinite")
        return np.asarray(values, dtype=np.float64)

    def _total(self, terms: Floats) -> Scalar:
        """Return the sum of these terms over the pairs that it holds in a resample."""
        if self._kept is not None:
            terms = terms * self._kept
        return total_of_pairs(terms, *self._margins(), self._region or WHOLE)

    @functools.cached_property
    def _centred(self) -> "Pairs":
        """The values less a constant near their mean, so that few digits cancel in a covariance."""
        terms = self._terms()
        n_kept = terms.size if self._kept is None else max(np.count_nonzero(self._kept), 1)
        return self._with_values(terms - terms.sum() / n_kept)

    @functools.cached_property
    def _mean(self) -> Scalar:
        return self._total(self._terms()) / self._size()._node

    @functools.cached_property
    def _variance(self) -> Scalar:
        mean_square = (self._centred * self._centred)._mean
        variance = mean_square - self._centred._mean**2
        current_trace().add_hazard(
            variance < _CANCELLATION_RATIO * mean_square, "a resample's variance cancels"
        )
        return variance

    def _covariance(self, other: "Pairs") -> Scalar:
        """Return the covariance of two sets of values, with their number as the divisor."""
        if other is self:
            return self._variance
        x, y = self._centred, other._centred
        return (x * y).mean()._node - x._mean * y._mean

    def _reduce(self, name: str, axis: Traced = None, **options: Traced) -> Traced:
        """Return NumPy's reduction of this name: of all the values, or along a third axis."""
        if self._values.ndim == 3 and axis in (2, -1):
            return self._with_values(getattr(np, name)(self._values, axis=2, **real_value(options)))
        if axis is not None and (self._region is None or axis not in (0, -1)):
            refuse(f"takes the {name} of {self._description} along an axis")
        self._margins()
        if name in ("nansum", "nanmean") and not options:
            return self[self == self]._reduce(name.removeprefix("nan"))
        if name in ("var", "std") and options.keys() <= {"ddof"}:
            n = self._size()._node
            variance = self._variance * n / np.maximum(n - options.get("ddof", 0), 0)
            return Number(variance if name == "var" else np.sqrt(variance))
        if name not in ("sum", "mean") or options:
            refuse(f"takes the {name} of {self._description}")
        return _sum_or_mean(name, self._total(self._terms()), self, self._values.dtype)

    def _attribute(self, name: str) -> Traced:
        is_matrix = self._region is None and self._values.ndim == 2
        if name in _REDUCTIONS:
            return functools.partial(METHODS["numpy"][name], self)
        if name in ("ravel", "flatten"):
            return self._flat
        if name == "astype":
            return lambda dtype: self._with_values(self._values.astype(real_value(dtype)))
        if name == "size":
            return self._size()
        if name == "shape":
            return (
                tuple(rows._count() for rows in self._margins()) if is_matrix else (self._size(),)
            )
        if name == "T" and is_matrix:
            return Pairs(self._values.T, self._second, self._first)
        return super()._attribute(name)


def _sum_or_mean(name: str, total: Scalar, counted: Pairs, dtype: np.dtype[np.generic]) -> Number:
    """Return a total of values of this dtype as their sum, or as their mean over some pairs."""
    if name == "sum":
        scalar_type = sum_type(dtype.type)
        guard_overflow(total, scalar_type)
        return Number(total, scalar_type)
    mean = total / counted._size()._node
    if dtype.kind == "b":
        mean.bounds = (0.0, 1.0)
    return Number(mean)


def _common_rows(margins: Sequence[Drawn | None]) -> Drawn | None:
    """Return the rows that some arrays have along one axis, or None if none has any."""
    rows = [margin for margin in margins if margin is not None]
    if not rows:
        return None
    require_same_rows(rows)
    return rows[0]


def broadcast_as_pairs(operands: Sequence[Traced]) -> list[Traced]:
    """Return operands as `Pairs` and plain constants, with the axes that they broadcast to."""
    model = next((operand for operand in operands if isinstance(operand, Pairs)), None)
    n_axes = max(
        2, *(operand._values.ndim if isinstance(operand, Pairs) else 0 for operand in operands)
    )
    is_vector = model is not None and model._region is not None

    def convert(operand: Traced) -> Traced:
        if isinstance(operand, (str, np.generic, *NUMBER_TYPES)):
            return operand
        if isinstance(operand, Pairs) and operand._values.ndim == n_axes:
            return operand
        if isinstance(operand, Constant) and model is not None and n_axes == 2:
            return outside_as_pairs(operand, model)
        if hasattr(operand, "_as_pairs") and n_axes == 2:
            return operand._as_pairs()
        if isinstance(operand, Drawn) and not is_vector:
            if operand._values.ndim == n_axes - 1:
                return Pairs._along_second_axis(operand)
            if n_axes == 2 and operand._values.shape[1] == 1:
                return Pairs(selected_values(operand), operand, None)
        refuse(f"broadcasts {describe(operand)} against other rows")

    return list(map(convert, operands))


def look_up_pairs(matrix: Array, first: Traced, second: Traced) -> Pairs:
    """Return `matrix[first, second]`, for row numbers along two axes, as `np.ix_` gives them."""
    if all(isinstance(index, BareRows) for index in (first, second)):
        refuse("indexes an array from outside by more than row numbers")

    def look_up(rows: Array, columns: Array) -> Array:
        if rows.dtype.kind not in "iu" or columns.dtype.kind not in "iu":
            refuse("indexes an array from outside by more than row numbers")
        return matrix[rows, columns]

    return Pairs._operate(look_up, [first, second])


def look_up_columns(table: Drawn, columns: BareRows) -> Pairs:
    """Return `table[:, columns]`, for drawn numbers of columns, as in `D[i][:, i]`."""
    numbers = selected_values(columns)
    if numbers.dtype.kind not in "iu":
        refuse("picks columns by a mask of the rows")
    require_room(len(table._row_numbers()), len(numbers))
    return Pairs(selected_values(table)[:, numbers], table, columns)


def outside_as_pairs(outside: Traced, like: Pairs | None = None) -> Pairs:
    """Return an outside array as the pairs of a sample that keeps its order.

    It must be a square matrix, or `like` a vector of pairs. Resamples must only reorder the rows.
    """
    trace = current_trace()
    values, n = np.asarray(real_value(outside)), trace.data.sizes[0]
    region = None if like is None else like._region
    if not trace.only_reorders or (like is not None and like._kept is not None):
        refuse(f"pairs the rows with {describe(outside)}, by position")
    require_room(n, n)
    is_inside = (region or WHOLE).mask(n)
    if values.shape != ((n, n) if region is None else (np.count_nonzero(is_inside),)):
        refuse(f"broadcasts {describe(outside)} against pairs of rows")
    if region is not None:
        matrix = np.zeros((n, n), values.dtype)
        matrix.T[is_inside] = values  # a triangle stands for a symmetric matrix
        matrix[is_inside] = values
        values = matrix
    rows = BareRows(np.arange(n), FIXED_SAMPLE, None, n)
    return Pairs(values, rows, rows, region)


def _are_of_permuted_samples(a: Pairs, b: Pairs) -> bool:
    """Return whether two arrays hold all the pairs of two samples that are only reordered."""
    margins = [a._first, a._second, b._first, b._second]
    samples = [rows._sample for rows in margins if rows is not None and rows._where is None]
    is_whole = len(samples) == 4 and a._kept is None and b._kept is None
    return (
        current_trace().only_reorders
        and is_whole
        and a._region == b._region
        and samples[0] == samples[1] != samples[2] == samples[3]
    )


class PairProducts(Symbol):
    """The products of two permuted samples' values for pairs of rows, as in a Mantel test.

    Only their sum and mean are compiled. The mean is over the `counted` pairs, by default all.
    """

    _description = "products over the pairs of rows of two samples"
    _library = "numpy"

    def __init__(self, a: Pairs, b: Pairs, counted: Pairs | None = None) -> None:
        self._factors = a, b
        self._counted = a if counted is None else counted

    def _reduce(self, name: str, axis: Traced = None, **options: Traced) -> Number:
        a, b = self._factors
        is_vector = self._counted._region is not None
        if name not in ("sum", "mean") or options or not (axis is None or is_vector):
            refuse(f"takes the {name} of {self._description}")
        dtype = np.result_type(a._values, b._values)
        if dtype.kind in "iu" and dtype.itemsize < 8:
            refuse(f"multiplies values of dtype {dtype}")
        total = total_of_products(
            a._terms(),
            a._rows_on_both_axes(),
            b._terms(),
            b._rows_on_both_axes(),
            a._region or WHOLE,
        )
        return _sum_or_mean(name, total, self._counted, dtype)

    def _attribute(self, name: str) -> Traced:
        if name in ("sum", "mean"):
            return functools.partial(self._reduce, name)
        return super()._attribute(name)


def masked_outside(outside: Traced, mask: Pairs) -> PairProducts:
    """Return `outside[mask]`, as in `D[g[:, None] == g]` when the labels `g` are shuffled."""
    matrix = outside_as_pairs(outside)
    if mask._values.dtype != bool or not _are_of_permuted_samples(mask, matrix):
        refuse("indexes an array from outside by more than a mask of all the pairs")
    return PairProducts(mask, matrix, counted=mask[mask])
