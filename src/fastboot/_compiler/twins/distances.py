"""Twins of the functions that make a value for each pair of rows, or pick some of the pairs."""

import sys

import numpy as np

from fastboot._compiler.constants import real_value
from fastboot._compiler.drawn import Drawn
from fastboot._compiler.fixed_arrays import as_fixed, rearrange
from fastboot._compiler.numbers import Number
from fastboot._compiler.outside import as_constant
from fastboot._compiler.pair_labels import require_no_unit_labels
from fastboot._compiler.pair_positions import DIAGONAL, UPPER_TRIANGLE, PairPositions, triangle
from fastboot._compiler.pairs import Pairs, require_room, selected_values
from fastboot._compiler.reasons import describe
from fastboot._compiler.symbolic import Function, Symbol, Traced, operate, refuse
from fastboot._compiler.tables import Table
from fastboot._compiler.twins.operands import as_rows, require_rows

# Each of these needs only the two rows. Others, such as "seuclidean", scale by the whole resample.
_METRICS = {"braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "dice"}
_METRICS |= {"euclidean", "hamming", "jaccard", "jensenshannon", "minkowski", "sqeuclidean"}


def _require_points(X: Traced, metric: Traced) -> Table:
    if not isinstance(metric, str) or metric not in _METRICS:
        refuse(f"measures distances by {describe(metric)}, which is not compiled")
    if not isinstance(X, Table):
        refuse(f"measures distances from {describe(X)}, where only a table of rows is compiled")
    return as_rows(X)


def cdist(XA: Traced, XB: Traced, metric: Traced = "euclidean", *, p: Traced = None) -> Pairs:
    """The twin of SciPy's `cdist`: the distance from each row of one table to each of another."""
    first, second = _require_points(XA, metric), _require_points(XB, metric)
    a, b = selected_values(first), selected_values(second)
    require_room(len(a), len(b))
    if metric == "hamming":  # it only asks whether values are equal, as one does of labels
        require_no_unit_labels([(first, a)], [(second, b)])
    options = {} if p is None else {"p": real_value(p)}
    distances = sys.modules["scipy.spatial.distance"].cdist(a, b, metric, **options)
    return Pairs(distances, first, second)


def pdist(X: Traced, metric: Traced = "euclidean", *, p: Traced = None) -> Pairs:
    """The twin of SciPy's `pdist`, which is the upper triangle of `cdist`."""
    distances = cdist(X, X, metric, p=p)
    return distances._in_region(UPPER_TRIANGLE, distances._count())


def squareform(X: Traced, *, checks: bool = True) -> Pairs:
    """The twin of `squareform`, which turns an upper triangle into a matrix, or the reverse."""
    if not isinstance(X, Pairs) or X._region not in (None, UPPER_TRIANGLE) or X._kept is not None:
        refuse(f"reshapes {describe(X)}, where only distances between rows are compiled")
    rows = X._rows_on_both_axes()
    # The real matrix has zeros on its diagonal, but not for a row and its copy unless this holds.
    is_distance = np.array_equal(X._values, X._values.T) and not np.diagonal(X._values).any()
    if not is_distance and (X._region is not None or checks):
        refuse("reshapes distances that are not symmetric, or not 0 from a row to itself")
    if X._region is None:
        return X._in_region(UPPER_TRIANGLE, rows._count())
    return Pairs(X._values, rows, rows)


def ix_(first: Traced, second: Traced) -> tuple[Pairs, Pairs]:
    """The twin of `np.ix_`, for two columns of row numbers."""
    return (
        Pairs._along_first_axis(require_rows(first)),
        Pairs._along_second_axis(require_rows(second)),
    )


def outer_of(ufunc: np.ufunc) -> Function:
    """Make the twin of `ufunc.outer`, for two columns of rows or two vectors of statistics."""

    def twin(a: Traced, b: Traced) -> Traced:
        if isinstance(a, Drawn):
            return operate(ufunc, *ix_(a, b))
        a, b = as_fixed(a), as_fixed(b)
        if a.ndim != 1 or b.ndim != 1:
            refuse("takes an outer product of something other than two vectors")
        return operate(ufunc, a[:, None], b)

    return twin


class _PaddedTriangle(Symbol):
    """What `np.triu` or `np.tril` makes of a matrix of pairs. It may only be summed."""

    _description = "a triangle of a matrix of pairs of rows"

    def __init__(self, entries: Pairs) -> None:
        self._entries = entries

    def _sum_of_all(self) -> Number:
        return self._entries.sum()

    def _attribute(self, name: str) -> Traced:
        return self._sum_of_all if name == "sum" else super()._attribute(name)


def _triangle_twins(name: str) -> dict[str, Function]:
    """Make the twins of `np.triu` or `np.tril`, and of the functions that give their indices."""
    is_upper = name == "triu"

    def indices(n: Traced, k: Traced = 0) -> Traced:
        return PairPositions(triangle(is_upper, k), n)

    def indices_from(arr: Traced, k: Traced = 0) -> Traced:
        if isinstance(arr, Pairs):
            return indices(arr._count(), k)
        real_indices = getattr(np, f"{name}_indices_from")
        return as_constant(real_indices(np.empty(as_fixed(arr).shape), real_value(k)))

    def padded(m: Traced, k: Traced = 0) -> Traced:
        if isinstance(m, Pairs):
            return _PaddedTriangle(m[indices_from(m, k)])
        return rearrange(lambda positions: getattr(np, name)(positions, real_value(k)), as_fixed(m))

    return {name: padded, f"{name}_indices": indices, f"{name}_indices_from": indices_from}


def trace(a: Traced) -> Traced:
    """The twin of `np.trace`."""
    if isinstance(a, Pairs):
        return a[PairPositions(DIAGONAL, a._count())].sum()
    return as_fixed(a).trace()


NUMPY_FUNCTIONS: dict[str, Function] = {
    **_triangle_twins("tril"),
    **_triangle_twins("triu"),
    "ix_": ix_,
    "outer": outer_of(np.multiply),
    "trace": trace,
}
FUNCTIONS: dict[str, dict[str, Function]] = {
    "scipy.spatial.distance": {"cdist": cdist, "pdist": pdist, "squareform": squareform}
}
