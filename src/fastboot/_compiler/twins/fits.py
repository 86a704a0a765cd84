"""Small matrices: np.linalg, and the least-squares fits of NumPy, scikit-learn and statsmodels."""

import operator
import sys
from typing import Any

import numpy as np

from fastboot._compiler.array_functions import linalg_twin
from fastboot._compiler.drawn import require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, along_axis, as_fixed
from fastboot._compiler.labelled import labelled_series
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Symbol, operate, refuse
from fastboot._compiler.tables import Table, drawn_like
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import reductions
from fastboot._compiler.twins.arrays import column_stack, is_line
from fastboot._compiler.twins.of_scipy import Outcome
from fastboot._compiler.twins.reductions import as_floats, as_rows

_MOST_COLUMNS = 40
_ILL_CONDITIONED = 1e9  # a library would then drop a direction, or lose too many digits

solve = linalg_twin(np.linalg.solve, inverts=True)


def least_squares(X: Any, y: Any) -> FixedArray:
    """Solved in a basis that is orthonormal on the data, so that no digits are lost."""
    X, y = as_rows(X), as_floats(y)
    if not isinstance(X, Table) or not isinstance(y, Rows) or X._values.shape[1] > _MOST_COLUMNS:
        refuse("fits such a model")
    require_same_rows([X, y])
    inside = slice(None) if X._where is None else X._where
    if X._values.dtype == np.float32:
        refuse("computes in float32")
    matrix = X._values.astype(np.float64)
    if not np.isfinite(matrix[inside]).all() or not np.isfinite(y._values[inside]).all():
        refuse("fits values that are missing or infinite")
    triangle = np.linalg.qr(matrix[inside], mode="r")
    if not np.linalg.cond(triangle) < _ILL_CONDITIONED:
        refuse("fits a singular or ill-conditioned design")
    inverse = np.linalg.inv(triangle)
    basis, start = (
        drawn_like(matrix @ inverse, X),
        np.linalg.lstsq(matrix[inside], y._values[inside])[0],
    )
    residuals = y._with_values(y._values - matrix @ start)
    products = basis.T @ basis  # on the data, the identity
    current_trace().add_hazard(
        products.diagonal().min()._node < 1e-7, "a resample's design is singular"
    )
    return start + as_fixed(inverse) @ solve(products, basis.T @ residuals)


def lstsq(a: Any, b: Any, rcond: Any = None) -> Outcome:
    return Outcome(4, x=least_squares(a, b)) if rcond in (None, -1) else refuse("sets `rcond`")


def polyfit(x: Any, y: Any, deg: int) -> Any:
    if deg == 1:
        return as_fixed(reductions.line(x, y))
    return least_squares(column_stack([as_floats(x) ** k for k in range(deg, -1, -1)]), y)


def _r_squared(X: Table, y: Any, coefficients: FixedArray, is_centred: bool = True) -> Any:
    """Least squares' fitted values have the same product with y as with themselves."""
    y = as_floats(y)
    if not is_centred:
        return (X.T @ y) @ coefficients / (y @ y)
    spread = y.var()
    current_trace().add_hazard(~(spread._node > 0), "a resample's response is constant")
    covariances = as_fixed([reductions.cov(column, y, bias=True)[0, 1] for column in X._columns()])
    return covariances @ coefficients / spread


class LinearRegression(Symbol):
    _description = "a linear regression"

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self._has_intercept = fit_intercept

    def fit(self, X: Any, y: Any) -> "LinearRegression":
        self._given, X = (X, y), as_rows(X)
        ones = drawn_like(np.ones(X._n_rows), X)
        self._design = column_stack([ones, X]) if self._has_intercept else X
        self._all = least_squares(self._design, y)
        self.coef_ = self._all[1:] if self._has_intercept else self._all
        self.intercept_ = self._all[0] if self._has_intercept else 0.0
        return self

    def predict(self, X: Any) -> Any:
        return (
            operate(operator.matmul, as_rows(X) if is_line(X) else as_fixed(X), self.coef_)
            + self.intercept_
        )

    def score(self, X: Any, y: Any) -> Any:
        if not self._has_intercept or any(map(operator.is_not, (X, y), self._given)):
            refuse("scores a fit on other rows")
        return _r_squared(self._design, y, self._all).item()


class OLS(Symbol):
    """It is its own result."""

    _description = "a fit of statsmodels'"

    def __init__(self, endog: Any, exog: Any) -> None:
        self._y, self._exog = endog, exog
        self._X = as_rows(exog) if isinstance(exog, Table) else column_stack([exog])
        self._all = least_squares(self._X, endog)

    def fit(self) -> "OLS":
        return self

    def _attribute(self, name: str) -> Any:
        if name == "params" and self._exog._library == self._y._library == "numpy":
            return self._all
        if name == "params" and isinstance(self._exog, Table) and self._exog._library == "pandas":
            return labelled_series(self._all, list(self._exog._values.columns))
        if name == "rsquared" and np.any(np.all(self._X._values == 1, axis=0)):
            return _r_squared(self._X, self._y, self._all)
        return super()._attribute(name)


def add_constant(data: Any, prepend: bool = True) -> Any:
    """It adds none if a column is constant, as one may be in a resample."""
    for column in as_rows(data)._columns() if isinstance(data, Table) else [as_rows(data)]:
        current_trace().add_hazard(~(column.var()._node > 0), "a resample's predictor is constant")
    current_trace().require_no_lanes()
    return drawn_like(
        sys.modules["statsmodels.tools.tools"].add_constant(data._values, prepend), data
    )


def norm(x: Any, axis: Any = None) -> Any:
    if is_line(x) and not isinstance(x, Table):
        return operate(np.sqrt, reductions.total(operate(np.square, x * 1.0), axis))
    return along_axis(np.linalg.norm, x, axis)


def _eigenvalues(a: Any) -> Outcome:
    return Outcome(2, eigenvalues=linalg_twin(np.linalg.eigvalsh)(a))


FUNCTIONS: dict[str, dict[str, Any]] = {
    "numpy.linalg": {
        "det": linalg_twin(np.linalg.det),
        "eigh": _eigenvalues,
        "eigvalsh": linalg_twin(np.linalg.eigvalsh),
        "inv": linalg_twin(np.linalg.inv, inverts=True),
        "lstsq": lstsq,
        "norm": norm,
        "solve": solve,
    },
    "sklearn.linear_model": {"LinearRegression": LinearRegression},
    "statsmodels.regression.linear_model": {"OLS": OLS},
    "statsmodels.tools.tools": {"add_constant": add_constant},
}
