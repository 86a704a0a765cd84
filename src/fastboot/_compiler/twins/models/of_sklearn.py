"""Twins of scikit-learn's linear models, of `StandardScaler`, and of pipelines of them."""

import operator
import sys
from typing import Self

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.fixed_arrays import FixedArray, any_entry, as_fixed
from fastboot._compiler.numbers import NUMBER_TYPES, Number
from fastboot._compiler.outside import as_constant
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Function, Symbol, Traced, operate, refuse
from fastboot._compiler.tables import LazyTable, Table, table_of_columns
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import arrays, of_sklearn
from fastboot._compiler.twins.models import likelihood
from fastboot._compiler.twins.models.least_squares import least_squares, r_squared
from fastboot._compiler.twins.models.matrices import ModelMatrix, inverse_link, predict_fixed_rows
from fastboot._compiler.twins.operands import (
    as_floats,
    as_rows,
    guard_empty_table,
    has_varying_length,
    is_older_than,
    require_rows,
)

# A column whose standard deviation is a smaller part of its mean may be taken for a constant.
_NEARLY_CONSTANT = 1e-10
_DEFAULT_STOPPING = likelihood.StoppingRule(max_iterations=100, tolerance=1e-4)
_EXACT_LOGISTIC_SOLVERS = ("lbfgs", "newton-cg", "newton-cholesky")
_EXACT_RIDGE_SOLVERS = ("auto", "cholesky", "svd")


class Standardized(LazyTable):
    """A table less a centre for each column, and divided by a scale.

    A linear model is fitted to the table itself, with its penalty and coefficients rescaled.
    """

    def __init__(self, table: Table, centres: FixedArray, scales: FixedArray) -> None:
        super().__init__(table, lambda j: (as_floats(table[:, j]) - centres[j]) / scales[j])
        self._centres = centres
        self._scales = scales


class StandardScaler(Symbol):
    """The twin of `StandardScaler`, for a table with no missing value."""

    _description = "a scaler"

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        self._with_mean = with_mean
        self._with_std = with_std

    def fit(self, X: Traced, y: Traced = None) -> Self:
        columns = ModelMatrix.of(_require_table(X)).columns()
        means = as_fixed([column.mean() for column in columns])
        variances = as_fixed([column.var() for column in columns])
        self._centres = means if self._with_mean else as_fixed(np.zeros(len(columns)))
        self._scales = as_fixed(np.ones(len(columns)))
        if self._with_mean or self._with_std:
            self.mean_ = means
        if self._with_std:
            self.var_ = variances
            self.scale_ = self._scales = operate(np.sqrt, variances)
        is_regular = variances._node > (_NEARLY_CONSTANT * means._node) ** 2
        current_trace().add_hazard(
            any_entry(~is_regular, 1), "a resample's column is constant, or has missing values"
        )
        return self

    def transform(self, X: Traced) -> Traced:
        if not has_varying_length(X):
            return (_fixed_rows(X) - self._centres) / self._scales
        guard_empty_table(X)
        return Standardized(_require_table(X), self._centres, self._scales)

    def fit_transform(self, X: Traced, y: Traced = None) -> Traced:
        return self.fit(X).transform(X)


def _fixed_rows(X: Traced) -> FixedArray:
    """Return rows that are no resample, such as a grid, as a matrix."""
    return as_fixed(np.asarray(real_value(X), dtype=np.float64) if is_constant(X) else X)


def _require_table(X: Traced) -> Table:
    """Return a table of drawn rows as a matrix of floats."""
    if not isinstance(X, Table):
        refuse(f"scales {describe(X)}, where only a table of rows is compiled")
    return Table(ModelMatrix.of(X).fixed.T, X._sample, X._where, X._n_rows)


class _LinearModel(Symbol):
    """What the linear models share. A subclass writes `_solve`."""

    _description = "a linear model"
    _link = "identity"
    _has_intercept: bool

    def _solve(
        self, matrix: ModelMatrix, y: Traced, weights: Traced, penalised: Traced
    ) -> FixedArray:
        """Return the coefficients. `penalised` has the weight of each in the ridge penalty."""
        raise NotImplementedError

    def fit(self, X: Traced, y: Traced, sample_weight: Traced = None) -> Self:
        if isinstance(y, Table):
            refuse("fits a table of responses")
        scaled = X if isinstance(X, Standardized) else None
        matrix = ModelMatrix.of(scaled._table if scaled is not None else X).as_array()
        penalised = np.ones(len(matrix.fixed)) if scaled is None else scaled._scales**2
        if self._has_intercept:
            matrix, penalised = matrix.with_intercept(), arrays.concatenate([[0.0], penalised])
        elif scaled is not None:
            refuse("fits standardised columns without an intercept")
        if has_varying_length(sample_weight):
            sample_weight = as_rows(sample_weight)
        coefficients = self._solve(matrix, as_rows(y), sample_weight, as_fixed(penalised))

        self._slopes = coefficients[1:] if self._has_intercept else coefficients
        self._intercept = coefficients[0] if self._has_intercept else 0.0
        if scaled is not None:
            self._intercept = self._intercept + self._slopes @ scaled._centres
            self._slopes = self._slopes * scaled._scales
        return self

    def _linear_predictor(self, X: Traced) -> Traced:
        slopes, intercept = self._slopes, self._intercept
        if not has_varying_length(X):
            return predict_fixed_rows(X, slopes) + intercept
        guard_empty_table(X)
        if isinstance(X, Standardized):
            slopes = slopes / X._scales
            X, intercept = X._table, intercept - slopes @ X._centres
        matrix = ModelMatrix.of(X).as_array().with_intercept()
        return matrix.linear_predictor(arrays.concatenate([[intercept], slopes]))

    def predict(self, X: Traced) -> Traced:
        return inverse_link(self._link, self._linear_predictor(X))

    def _attribute(self, name: str) -> Traced:
        if name in ("coef_", "intercept_"):
            return self._slopes if name == "coef_" else self._intercept
        return super()._attribute(name)


class LinearRegression(_LinearModel):
    def __init__(self, *, fit_intercept: bool = True) -> None:
        self._has_intercept = fit_intercept

    def fit(self, X: Traced, y: Traced, sample_weight: Traced = None) -> Self:
        is_plain = isinstance(X, Table) and sample_weight is None and self._has_intercept
        self._training_data = (X._values, X._where, y) if is_plain else None
        return _LinearModel.fit(self, X, y, sample_weight)

    def _solve(
        self, matrix: ModelMatrix, y: Traced, weights: Traced, penalised: Traced
    ) -> FixedArray:
        self._matrix = matrix
        self._coefficients = least_squares(matrix, y, _rank_cutoff(), self._has_intercept, weights)
        return self._coefficients

    def predict(self, X: Traced) -> Traced:
        if isinstance(X, Table):  # as a polynomial, whose mean needs no pass over the rows
            guard_empty_table(X)
            return as_rows(X) @ self._slopes + self._intercept
        return self._linear_predictor(X)

    def score(self, X: Traced, y: Traced) -> Number:
        """Return R squared, which on the training data follows from a few sums."""
        given = (X._values, X._where, y) if isinstance(X, Table) and isinstance(y, Rows) else None
        if given and self._training_data and all(map(operator.is_, given, self._training_data)):
            return r_squared(self._matrix, as_rows(y), self._coefficients).item()
        return of_sklearn.r2_score(y, self._linear_predictor(X))


def _rank_cutoff() -> float:
    """Return the cutoff of `LinearRegression`, which from version 1.9 is its default `tol`."""
    if is_older_than("sklearn", "1.9.0"):
        return 0.0
    return float(sys.modules["sklearn.linear_model"].LinearRegression().tol)


def _require_number(name: str, value: Traced) -> float:
    if not isinstance(value, NUMBER_TYPES):
        refuse(f"passes {describe(value)} as `{name}`, where only a single number is compiled")
    return float(value)


class Ridge(_LinearModel):
    def __init__(
        self,
        alpha: Traced = 1.0,
        *,
        fit_intercept: bool = True,
        solver: str = "auto",
        random_state: Traced = None,
    ) -> None:
        if solver not in _EXACT_RIDGE_SOLVERS:
            refuse(f"uses the solver {solver!r}, which is not compiled")
        self._alpha = _require_number("alpha", alpha)
        self._has_intercept = fit_intercept

    def _solve(
        self, matrix: ModelMatrix, y: Traced, weights: Traced, penalised: Traced
    ) -> FixedArray:
        ridge = self._alpha * penalised
        return likelihood.glm("gaussian", matrix, matrix.values_of(y), weights, ridge=ridge)

    def score(self, X: Traced, y: Traced) -> Number:
        return of_sklearn.r2_score(y, self.predict(X))


class PoissonRegressor(_LinearModel):
    _link = "log"

    def __init__(
        self,
        *,
        alpha: Traced = 1.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int = 100,
        tol: float = 1e-4,
    ) -> None:
        _DEFAULT_STOPPING.require_no_earlier(max_iter, tol)
        self._alpha = _require_number("alpha", alpha)
        self._has_intercept = fit_intercept

    def _solve(
        self, matrix: ModelMatrix, y: Traced, weights: Traced, penalised: Traced
    ) -> FixedArray:
        """The library penalises the mean deviance, and not its sum."""
        total_weight = weights.sum() if has_varying_length(weights) else matrix.rows._count()
        weights = weights if has_varying_length(weights) else None
        ridge = self._alpha * total_weight * penalised
        return likelihood.glm("poisson", matrix, matrix.values_of(y), weights, ridge=ridge)


class LogisticRegression(_LinearModel):
    """The twin of `LogisticRegression`, for two classes and a ridge penalty or none."""

    def __init__(
        self,
        penalty: Traced = "l2",
        *,
        alpha: Traced = 1.0,  # from scikit-learn 1.10, which allows only one of these two
        C: Traced = 1.0,
        l1_ratio: Traced = None,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        class_weight: Traced = None,
        random_state: Traced = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        n_jobs: Traced = None,
    ) -> None:
        if penalty not in ("l2", None) or l1_ratio not in (None, 0):
            refuse("has a lasso penalty, which is not compiled")
        if solver not in _EXACT_LOGISTIC_SOLVERS:
            refuse(f"uses the solver {solver!r}, which is not compiled")
        _DEFAULT_STOPPING.require_no_earlier(max_iter, tol)
        strength = _require_number("alpha", alpha) / _require_number("C", C)
        self._alpha = 0.0 if penalty is None else strength
        self._has_intercept = fit_intercept
        self._class_weight = real_value(class_weight)

    def _solve(
        self, matrix: ModelMatrix, y: Traced, weights: Traced, penalised: Traced
    ) -> FixedArray:
        labels = require_rows(y)
        self._classes = np.unique(labels._values[matrix.rows._row_numbers()])
        if len(self._classes) != 2:
            refuse(f"fits {len(self._classes)} classes, where only two are compiled")
        is_second = labels == self._classes[1]
        n, n_second = is_second._count(), is_second.sum()
        current_trace().add_hazard(
            (n_second._node == 0) | (n_second._node == n._node), "a resample has one class"
        )
        if self._class_weight is not None:
            if self._class_weight != "balanced":
                of_class = [self._class_weight.get(label, 1.0) * 1.0 for label in self._classes]
                by_class = arrays.choose_where(is_second, of_class[1], of_class[0])
            elif weights is None:
                of_class = [np.float64(0.5) * n / size for size in (n - n_second, n_second)]
                by_class = arrays.choose_where(FittedRows._of(is_second), of_class[1], of_class[0])
            else:
                refuse("balances the classes of weighted rows")
            weights = by_class if weights is None else by_class * weights
        ridge = self._alpha * penalised if self._alpha else None
        return likelihood.glm("binomial", matrix, matrix.values_of(is_second), weights, ridge=ridge)

    def decision_function(self, X: Traced) -> Traced:
        return self._linear_predictor(X)

    def predict_proba(self, X: Traced) -> Traced:
        second = inverse_link("logit", self._linear_predictor(X))
        if isinstance(second, FixedArray):
            return as_fixed([1 - second, second]).T
        return table_of_columns([1 - second, second], second._rows)

    def predict(self, X: Traced) -> Traced:
        if self._classes.dtype.kind not in "biuf":
            refuse("predicts classes that are not numbers")
        return arrays.choose_where(self._linear_predictor(X) > 0, *self._classes[::-1])

    def score(self, X: Traced, y: Traced) -> Number:
        labels, is_second = require_rows(y), self._linear_predictor(X) > 0
        first, second = self._classes
        is_right = (is_second & (labels == second)) | (~is_second & (labels == first))
        return is_right.mean().item()

    def _attribute(self, name: str) -> Traced:
        if name == "coef_":
            return self._slopes[None]
        if name == "intercept_":
            return as_fixed([self._intercept])
        return as_constant(self._classes) if name == "classes_" else super()._attribute(name)


class Pipeline(Symbol):
    """The twin of a `Pipeline` of other twins."""

    _description = "a pipeline"

    def __init__(self, steps: Traced) -> None:
        self.steps = [(name, step) for name, step in steps]
        self.named_steps = _NamedSteps(self.steps)

    def _transformed(self, X: Traced) -> Traced:
        """Return what the last step is given."""
        for _, step in self.steps[:-1]:
            X = step.transform(X)
        return X

    def fit(self, X: Traced, y: Traced = None, **params: Traced) -> Self:
        for _, step in self.steps[:-1]:
            X = step.fit_transform(X, y)
        name, last = self.steps[-1]
        last.fit(X, y, **{key.removeprefix(f"{name}__"): value for key, value in params.items()})
        return self

    def fit_transform(self, X: Traced, y: Traced = None) -> Traced:
        return self.fit(X, y).transform(X)

    def __getitem__(self, key: Traced) -> Traced:
        if isinstance(key, slice):
            return Pipeline(self.steps[key])
        return self.named_steps[key] if isinstance(key, str) else self.steps[key][1]

    def _attribute(self, name: str) -> Traced:
        if name not in ("decision_function", "predict", "predict_proba", "score", "transform"):
            return super()._attribute(name)
        method = getattr(self.steps[-1][1], name)
        return lambda X, *arguments: method(self._transformed(X), *arguments)


class _NamedSteps(Symbol):
    _description = "a pipeline's steps"

    def __init__(self, steps: list[tuple[str, Traced]]) -> None:
        self._steps = dict(steps)

    def __getitem__(self, name: str) -> Traced:
        return self._steps[name]

    def _attribute(self, name: str) -> Traced:
        return self._steps[name] if name in self._steps else super()._attribute(name)


def make_pipeline(*steps: Traced) -> Pipeline:
    """Each twin has the name of its class, from which the library names a step."""
    names = [type(step).__name__.lower() for step in steps]
    if len(set(names)) < len(names):
        refuse("has a pipeline with two steps of one kind")
    return Pipeline(zip(names, steps, strict=True))


FUNCTIONS: dict[str, dict[str, Function]] = {
    "sklearn.linear_model": {
        model.__name__: model
        for model in (LinearRegression, LogisticRegression, PoissonRegressor, Ridge)
    },
    "sklearn.pipeline": {"Pipeline": Pipeline, "make_pipeline": make_pipeline},
    "sklearn.preprocessing": {"StandardScaler": StandardScaler},
}
