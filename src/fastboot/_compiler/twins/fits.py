"""Twins of np.linalg, and of the least-squares fits of NumPy, scikit-learn and statsmodels."""

import functools
import operator
import sys

import numpy as np

from fastboot._compiler.array_functions import (
    MAX_CONDITION_NUMBER,
    is_ill_conditioned,
    is_singular,
    linalg_twin,
)
from fastboot._compiler.drawn import require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, along_axis, as_fixed
from fastboot._compiler.labelled import labelled_series
from fastboot._compiler.numbers import Number
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Function, Symbol, Traced, operate, refuse
from fastboot._compiler.tables import Table, drawn_like
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import correlations, reductions
from fastboot._compiler.twins.arrays import column_stack
from fastboot._compiler.twins.of_scipy import ResultTuple
from fastboot._compiler.twins.operands import as_floats, as_rows, has_varying_length, paired_columns
from fastboot._statistics import formulas, moments

_MAX_COLUMNS = 40  # of a design matrix
_MAX_DESIGN_CONDITION = 1e9  # a library would then drop a direction, or lose too many digits
_EPSILON = float(np.finfo(np.float64).eps)


def least_squares(
    X: Traced, y: Traced, rank_cutoff: float = 0.0, is_centred: bool = False
) -> FixedArray:
    """Return the least-squares coefficients of `y` on the columns of `X`.

    A library drops the directions whose singular values are below `rank_cutoff` times the largest,
    or below rounding error. That is a hazard. If `is_centred`, the first column is an intercept,
    and the library takes the singular values of the other columns less their means.

    Each resample solves the normal equations for its change from the fit to the data. It does so in
    a basis that is orthonormal on the data, so that no digits are lost.
    """
    X, y = _require_design(X), as_floats(y)
    if not isinstance(y, Rows):
        refuse(f"fits {describe(y)} as the response, where only one column of rows is compiled")
    if X._values.shape[1] > _MAX_COLUMNS:
        refuse(f"fits over {_MAX_COLUMNS} coefficients")
    require_same_rows([X, y])
    selected = slice(None) if X._where is None else X._where
    if X._values.dtype == np.float32:
        refuse("computes in float32")
    design = X._values.astype(np.float64)
    if not np.isfinite(design[selected]).all() or not np.isfinite(y._values[selected]).all():
        refuse("fits values that are missing or infinite")
    r_factor = np.asarray(np.linalg.qr(design[selected], mode="r"))
    if not np.linalg.cond(r_factor) < _MAX_DESIGN_CONDITION:
        refuse("fits a singular or ill-conditioned design")
    # What is left of R without the intercept's row and column is that of the centred columns.
    condition_number = np.linalg.cond(r_factor[1:, 1:] if is_centred else r_factor)
    cutoff = max(rank_cutoff, _rounding_cutoff(X._n_rows))
    if condition_number * cutoff >= 1:
        refuse(f"fits a design with a singular value below {cutoff:.2g} of the largest, the cutoff")

    r_inverse = np.linalg.inv(r_factor)
    basis = drawn_like(design @ r_inverse, X)
    observed_coefficients = np.linalg.lstsq(design[selected], y._values[selected])[0]
    residuals = y._with_values(y._values - design @ observed_coefficients)
    gram = basis.T @ basis  # on the data, the identity
    # A resample multiplies the design's condition number by at most the root of that of `gram`.
    limit = min(MAX_CONDITION_NUMBER, (condition_number * cutoff) ** -2)
    solve = linalg_twin(np.linalg.solve, functools.partial(is_ill_conditioned, limit=limit))
    return observed_coefficients + as_fixed(r_inverse) @ solve(gram, basis.T @ residuals)


def _require_design(X: Traced) -> Table:
    """Return predictors as a NumPy matrix of drawn rows, and refuse anything else."""
    design = as_rows(X)
    if not isinstance(design, Table):
        refuse(f"fits {describe(design)} as the design, where only a table of rows is compiled")
    return design


def _rounding_cutoff(n_rows: int) -> float:
    """Return the relative singular value below which any library may drop a direction.

    NumPy's cutoff is epsilon for each row. Twice that allows for a resample with more rows.
    """
    return 2 * n_rows * _EPSILON


def lstsq(a: Traced, b: Traced, rcond: Traced = None) -> ResultTuple:
    """The twin of `np.linalg.lstsq`, of whose four results only the coefficients are compiled."""
    if rcond not in (None, -1):
        refuse("sets `rcond`")
    return ResultTuple(["residuals", "rank", "s"], x=least_squares(a, b))


def polyfit(x: Traced, y: Traced, deg: int) -> FixedArray:
    """The twin of `np.polyfit`, whose coefficients run from the highest power down."""
    if deg == 1:
        line = correlations.fit_line(x, y)
        # NumPy scales both columns to length 1. The ratio of their singular values is then about
        # half the coefficient of variation of x.
        predictor = paired_columns(x, y)[0]
        least_spread = 2 * _rounding_cutoff(predictor.values.shape[-1]) * moments.mean(predictor)
        current_trace().add_hazard(
            formulas.variance(predictor) < least_spread**2,
            "a resample's x varies too little for polyfit",
        )
        return as_fixed(line)
    powers = [as_floats(x) ** k for k in range(deg, -1, -1)]
    return least_squares(column_stack(powers), y)


def _r_squared(X: Table, y: Traced, coefficients: FixedArray, is_centred: bool = True) -> Number:
    """Return R squared of a least-squares fit, as cov(fitted, y) / var(y).

    That is right because the fitted values have the same product with `y` as with themselves.
    """
    y = as_floats(y)
    if not is_centred:
        return (X.T @ y) @ coefficients / (y @ y)
    variance = y.var()
    current_trace().add_hazard(~(variance._node > 0), "a resample's response is constant")
    covariances = [correlations.cov(column, y, bias=True)[0, 1] for column in X._columns()]
    return as_fixed(covariances) @ coefficients / variance


def _sklearn_rank_cutoff() -> float:
    """Return the cutoff of `LinearRegression`, which from version 1.9 is its default `tol`."""
    if np.lib.NumpyVersion(sys.modules["sklearn"].__version__) < "1.9.0":
        return 0.0
    return float(sys.modules["sklearn.linear_model"].LinearRegression().tol)


class LinearRegression(Symbol):
    """The twin of scikit-learn's `LinearRegression`."""

    _description = "a linear regression"

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self._has_intercept = fit_intercept

    def fit(self, X: Traced, y: Traced) -> "LinearRegression":
        self._training_data = X, y
        X = _require_design(X)
        ones = drawn_like(np.ones(X._n_rows), X)
        self._design = column_stack([ones, X]) if self._has_intercept else X
        self._coefficients = least_squares(
            self._design, y, _sklearn_rank_cutoff(), is_centred=self._has_intercept
        )
        self.coef_ = self._coefficients[1:] if self._has_intercept else self._coefficients
        self.intercept_ = self._coefficients[0] if self._has_intercept else 0.0
        return self

    def predict(self, X: Traced) -> Traced:
        X = as_rows(X) if has_varying_length(X) else as_fixed(X)
        return operate(operator.matmul, X, self.coef_) + self.intercept_

    def score(self, X: Traced, y: Traced) -> Number:
        """Return R squared, which is compiled only on the training data and with an intercept."""
        if not self._has_intercept:
            refuse("scores a fit without an intercept")
        if not self._was_fitted_to(X, y):
            refuse("scores a fit on other rows")
        return _r_squared(self._design, y, self._coefficients).item()

    def _was_fitted_to(self, X: Traced, y: Traced) -> bool:
        training_X, training_y = self._training_data
        return X is training_X and y is training_y


class OLS(Symbol):
    """The twin of statsmodels' `OLS`, and also of the result that its `fit` returns."""

    _description = "a fit of statsmodels'"

    def __init__(self, endog: Traced, exog: Traced) -> None:
        self._endog = endog
        self._exog = exog
        self._design = as_rows(exog) if isinstance(exog, Table) else column_stack([exog])
        self._coefficients = least_squares(self._design, endog)

    def fit(self) -> "OLS":
        return self

    def _attribute(self, name: str) -> Traced:
        if name == "params":
            if self._exog._library == self._endog._library == "numpy":
                return self._coefficients
            if isinstance(self._exog, Table) and self._exog._library == "pandas":
                return labelled_series(self._coefficients, list(self._exog._values.columns))
            refuse("uses `.params` of a fit to a Series, without a pandas frame as the design")
        if name == "rsquared":
            has_intercept = np.any(np.all(self._design._values == 1, axis=0))
            if has_intercept:
                return _r_squared(self._design, self._endog, self._coefficients)
            refuse("uses `.rsquared` of a fit without an intercept")
        return super()._attribute(name)


def add_constant(data: Traced, prepend: bool = True) -> Traced:
    """The twin of statsmodels' `add_constant`.

    The real one adds nothing if some column is constant, as one may be in a resample.
    """
    columns = as_rows(data)._columns() if isinstance(data, Table) else [as_rows(data)]
    for column in columns:
        current_trace().add_hazard(~(column.var()._node > 0), "a resample's predictor is constant")
    current_trace().require_no_lanes()
    design = sys.modules["statsmodels.tools.tools"].add_constant(data._values, prepend)
    return drawn_like(design, data)


def norm(x: Traced, ord: Traced = None, axis: Traced = None) -> Traced:
    """The twin of `np.linalg.norm`, for the Euclidean norm."""
    if ord is not None:
        refuse("passes `ord`, which is not compiled")
    if has_varying_length(x) and not isinstance(x, Table):
        return operate(np.sqrt, reductions.total(operate(np.square, x * 1.0), axis))
    return along_axis(np.linalg.norm, x, axis)


def eigh(a: Traced) -> ResultTuple:
    """The twin of `np.linalg.eigh`, without the eigenvectors."""
    return ResultTuple(["eigenvectors"], eigenvalues=linalg_twin(np.linalg.eigvalsh)(a))


_LINALG: dict[str, Function] = {
    "det": linalg_twin(np.linalg.det),
    "eigh": eigh,
    "eigvalsh": linalg_twin(np.linalg.eigvalsh),
    "inv": linalg_twin(np.linalg.inv, is_singular),
    "lstsq": lstsq,
    "norm": norm,
    "solve": linalg_twin(np.linalg.solve, is_singular),
}
_SKLEARN_MODELS: dict[str, Function] = {"LinearRegression": LinearRegression}
_STATSMODELS_MODELS: dict[str, Function] = {"OLS": OLS}
FUNCTIONS: dict[str, dict[str, Function]] = {
    "numpy.linalg": _LINALG,
    "sklearn.linear_model": _SKLEARN_MODELS,
    "statsmodels.regression.linear_model": _STATSMODELS_MODELS,
    "statsmodels.tools.tools": {"add_constant": add_constant},
}
