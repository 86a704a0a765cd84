"""The twin of scikit-learn's `PCA`, from the eigenvectors of each resample's covariance matrix."""

import operator
from typing import Self

import numpy as np

from fastboot._compiler.array_functions import linalg_twin
from fastboot._compiler.fixed_arrays import FixedArray, any_entry, as_fixed, bounded
from fastboot._compiler.numbers import Number, node_of
from fastboot._compiler.reasons import describe
from fastboot._compiler.symbolic import Function, Node, Symbol, Traced, operate, refuse
from fastboot._compiler.tables import LazyTable, Table, table_of_columns
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import correlations, reductions
from fastboot._compiler.twins.operands import as_floats, as_rows, guard_empty_table, is_older_than
from fastboot._typing import Floats

_MAX_SUMMED_COLUMNS = 10  # for which each product of two columns may be a sum of its own
# Every eigenvalue carries the rounding error of the largest. Below this fraction of the largest, an
# eigenvalue has too few correct digits, and a gap between two leaves their eigenvectors unreliable.
_MIN_EIGENVALUE_RATIO = 1e-7
_SIGN_TOLERANCE = 1e-7  # between the sizes of a component's largest and smallest loadings
_EXACT_SOLVERS = ("auto", "full", "covariance_eigh")


def _is_before_1_5() -> bool:
    """Return whether scikit-learn lacks the solver "covariance_eigh", and has its old sign rule."""
    return is_older_than("sklearn", "1.5.0")


def _decompose(covariances: Floats) -> Floats:
    """Return a row for each component, by falling variance: that variance, and then its loadings.

    As in scikit-learn, the loading of the greatest size is positive.
    """
    variances, vectors = np.linalg.eigh(covariances)
    loadings = vectors.swapaxes(-2, -1)
    largest = np.take_along_axis(loadings, np.abs(loadings).argmax(-1, keepdims=True), axis=-1)
    rows = np.concatenate([variances[..., None], loadings * np.sign(largest)], axis=-1)
    return rows[..., ::-1, :]


def _columns_of(X: Traced) -> list[Traced]:
    if not isinstance(X, Table | LazyTable):
        refuse(f"takes the components of {describe(X)}, where only a table of rows is compiled")
    matrix = as_rows(X)
    if isinstance(matrix, Table) and matrix._values.dtype == np.float32:
        refuse("computes in float32")
    return list(map(as_floats, matrix._columns()))


def covariance_and_means(columns: list[Traced]) -> tuple[FixedArray, FixedArray]:
    """Return the covariance matrix, with `ddof=1`, and the means of columns of the same rows."""
    trace = current_trace()
    n_rows = trace.observed_value(node_of(columns[0]._count()))
    # With more columns than rows, the library's decomposition of the data is the smaller job.
    if not 2 <= len(columns) <= max(n_rows, _MAX_SUMMED_COLUMNS):
        refuse("takes the components of one column, or of more columns than rows")
    means = as_fixed(list(map(reductions.mean, columns)))
    if len(columns) > _MAX_SUMMED_COLUMNS and correlations.ScaledColumns.of(columns) is None:
        refuse("takes the components of many columns that are missing, or not just rescaled")
    return correlations.cov(columns), means


class PCA(Symbol):
    """The twin of scikit-learn's `PCA`, for a whole number of components and an exact solver."""

    _description = "a principal component analysis"
    _covariance: FixedArray | None = None  # until it is fitted

    def __init__(
        self,
        n_components: Traced = None,
        *,
        whiten: bool = False,
        svd_solver: str = "auto",
        random_state: Traced = None,
    ) -> None:
        if not isinstance(n_components, int | np.integer | None):
            refuse("lets each resample choose its number of components")
        if svd_solver not in _EXACT_SOLVERS:
            refuse(f"uses the solver {svd_solver!r}, which is not exact")
        self._n_requested = n_components
        self._whitens = whiten
        self._solver = svd_solver

    def fit(self, X: Traced, y: Traced = None) -> Self:
        columns = _columns_of(X)
        return self._fit_covariance(*covariance_and_means(columns), X._count())

    def _fit_covariance(self, covariance: FixedArray, means: FixedArray, n_rows: Number) -> Self:
        """Fit it to columns with this covariance matrix, whose divisor is `n_rows - 1`."""
        trace, n_columns = current_trace(), len(means)
        n: Node = n_rows._node
        self._n_kept = n_columns if self._n_requested is None else int(self._n_requested)
        if not 1 <= self._n_kept <= n_columns:
            refuse(f"asks for {self._n_kept} components of {n_columns} columns")
        trace.add_hazard(n <= self._n_kept, "a resample has too few rows for its components")

        # The library's documented choice of a solver, by the shape of the resample.
        uses_covariance = n >= (0 if self._solver == "covariance_eigh" else np.inf)
        if self._solver == "auto":
            uses_covariance = n >= (np.inf if _is_before_1_5() else 10 * n_columns)
            is_large = np.maximum(n, n_columns) > 500
            keeps_few = self._n_kept < 0.8 * np.minimum(n, n_columns)
            trace.add_hazard(
                ~uses_covariance & is_large & keeps_few, "scikit-learn picks its randomised solver"
            )

        self._covariance, self._means, self._n_rows = covariance, means, n_rows
        # From a covariance matrix, the library subtracts the means only after it has squared.
        self._squared_offset = uses_covariance * (means @ means)._node
        self._decomposition: FixedArray | None = None  # made only if the loadings are used
        return self

    def _all_variances(self) -> FixedArray:
        """Return the variance of every component, kept or not, from the largest down."""
        if self._decomposition is None:
            variances = linalg_twin(np.linalg.eigvalsh)(self._covariance)[::-1]
        else:
            variances = self._decomposition[:, 0]
        current_trace().add_hazard(
            ~(variances[self._n_kept - 1]._node > self._resolution(variances)),
            "a resample has a component whose variance is lost in rounding error",
        )
        return variances

    def _resolution(self, variances: FixedArray) -> Node:
        return _MIN_EIGENVALUE_RATIO * (variances[0]._node + self._squared_offset)

    def _variances(self) -> FixedArray:
        return bounded(self._all_variances()[: self._n_kept], 0, np.inf)

    def _variance_ratios(self) -> FixedArray:
        return bounded(self._variances() / as_fixed(self._covariance).trace(), 0, 1)

    def _components(self) -> FixedArray:
        """Return the loadings, with a row for each component."""
        if _is_before_1_5():
            refuse("uses components, whose signs this version of scikit-learn takes from the rows")
        trace = current_trace()
        self._decomposition = decomposition = linalg_twin(_decompose)(self._covariance)
        variances = self._all_variances()
        gaps = (variances[:-1] - variances[1:])[: self._n_kept]
        trace.add_hazard(
            any_entry(gaps._node < self._resolution(variances), 1),
            "a resample's components tie in variance",
        )
        components = decomposition[: self._n_kept, 1:]
        margins = components.max(axis=1) + components.min(axis=1)
        trace.add_hazard(
            any_entry(margins._node < _SIGN_TOLERANCE, 1),
            "rounding error decides the sign of a component",
        )
        return bounded(components, -1, 1)

    def transform(self, X: Traced) -> LazyTable:
        """Return each row's scores on the components."""
        components, columns = self.components_, _columns_of(X)
        guard_empty_table(X)
        if self._whitens:
            components = components / operate(np.sqrt, self.explained_variance_)[:, None]
        deviations = [column - mean for column, mean in zip(columns, self._means, strict=True)]
        scores = [sum(map(operator.mul, deviations, loadings)) for loadings in components]
        return table_of_columns(scores, X if isinstance(X, Table) else X._table)

    def fit_transform(self, X: Traced, y: Traced = None) -> LazyTable:
        return self.fit(X).transform(X)

    def _attribute(self, name: str) -> Traced:
        if self._covariance is None:
            refuse(f"uses `.{name}` of {self._description} that is not fitted")
        attributes: dict[str, Function] = {
            "components_": self._components,
            "explained_variance_": self._variances,
            "explained_variance_ratio_": self._variance_ratios,
            "mean_": lambda: self._means,
            "n_components_": lambda: self._n_kept,
            "singular_values_": lambda: operate(np.sqrt, self._variances() * (self._n_rows - 1)),
        }
        return attributes[name]() if name in attributes else super()._attribute(name)


FUNCTIONS: dict[str, dict[str, Function]] = {"sklearn.decomposition": {"PCA": PCA}}
