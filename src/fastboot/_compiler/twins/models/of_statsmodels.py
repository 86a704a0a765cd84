"""Twins of statsmodels' regression models, of their formula forms, and of their results."""

import sys
from collections.abc import Hashable
from typing import Any, ClassVar, Self

import numpy as np

from fastboot._compiler.constants import Constant, Twin, is_constant, real_value
from fastboot._compiler.extended_frames import ExtendedFrame
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.fixed_arrays import FixedArray
from fastboot._compiler.labelled import labelled_series
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Container, Symbol, Traced, refuse
from fastboot._compiler.tables import Table, drawn_like
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.arrays import column_stack
from fastboot._compiler.twins.models import likelihood
from fastboot._compiler.twins.models.formulas import FormulaFrame, Variables, column_names
from fastboot._compiler.twins.models.least_squares import least_squares, r_squared
from fastboot._compiler.twins.models.matrices import ModelMatrix, inverse_link, predict_fixed_rows
from fastboot._compiler.twins.operands import as_rows, has_varying_length
from fastboot._typing import Floats

# The kernel's family and the link, by the names of the library's classes.
_FAMILIES = {
    ("Gaussian", "Identity"): ("gaussian", "identity"),
    ("Binomial", "Logit"): ("binomial", "logit"),
    ("Poisson", "Log"): ("poisson", "log"),
    ("Gamma", "Log"): ("gamma, log link", "log"),
    ("Gamma", "InversePower"): ("gamma, inverse link", "inverse"),
}
# Options of `fit` that change only what is printed, the covariance, or the way to the same optimum.
# The check against the real function finds out if that way stops short.
_HARMLESS_OPTIONS = {"disp", "full_output", "warn_convergence", "cov_type", "use_t", "scale"}
_HARMLESS_OPTIONS |= {"method", "maxiter", "tol", "start_params", "skip_hessian"}
_DEFAULT_STOPPING = likelihood.StoppingRule(max_iterations=35, tolerance=1e-8)  # that of `Logit`
_NAMED_COLUMNS = ("status", "strata", "offset")  # which PHReg's formula form takes by name


class Setting(Constant):
    """A real family or link."""

    _description = "a family or link"

    def __init__(self, value: object) -> None:
        self._value = value


def setting_twin(value: Any) -> Traced:
    """Return the twin of a family or link, or of its class."""
    if not isinstance(value, type):
        return Setting(value)
    return Twin(
        value, lambda *given, **named: Setting(value(*real_value(given), **real_value(named)))
    )


def _real_ols() -> Any:
    return sys.modules["statsmodels.regression.linear_model"].OLS


class _Formula:
    """A formula on a frame of drawn rows. Its terms may use `np`, which is a global here."""

    def __init__(self, formula: str, data: Traced, drops_intercept: bool) -> None:
        left, _, right = formula.partition("~")
        response, self._variables = (
            Variables.of(side, column_names(data)) for side in (left, right)
        )
        both = list(dict.fromkeys(response.names + self._variables.names))
        frame = FormulaFrame(data, Variables(both, {*response.names, *self._variables.transformed}))
        if any(
            frame.real[name].dtype.kind not in "iuf"
            for name in set(response.names) - response.transformed
        ):
            refuse("has a formula whose response is not numbers; convert it, as in `.astype(int)`")
        self._model = _real_ols().from_formula(formula, frame.real, hasconst=False)
        design = self._model.data.orig_exog
        self.names = [name for name in design if not (drops_intercept and name == "Intercept")]
        self.matrix = frame.matrix(design[self.names], self.encode, drops_rows=True)
        y = np.full(frame.rows._n_rows, np.nan)
        y[design.index] = self._model.endog
        self.response = self.matrix.column(y)

    def encode(self, new_rows: Container) -> Container:
        """Return the design of real new rows. They are the predictions of unit coefficients."""
        names = self._model.exog_names
        results = sys.modules["statsmodels.base.model"].Results(self._model, np.eye(len(names)))
        design = sys.modules["pandas"].DataFrame(results.predict(new_rows))
        return design.set_axis(names, axis=1)[self.names]

    def matrix_of(self, data: Traced) -> ModelMatrix:
        frame = FormulaFrame(data, self._variables)
        return frame.matrix(self.encode(frame.real), self.encode, drops_rows=False)


class _Model(Symbol):
    """What the models share. A subclass takes its own options, and writes `_coefficients`."""

    _description = "a model of statsmodels'"
    _link = "identity"
    _has_intercept: ClassVar[bool] = True
    _offset: Floats | None = None
    _formula: _Formula | None = None

    def __init__(self, endog: Traced, exog: Traced, **options: Traced) -> None:
        if "polars" in (getattr(endog, "_library", None), getattr(exog, "_library", None)):
            refuse("gives polars' data to statsmodels")
        self._matrix, self._endog = ModelMatrix.of(exog), endog
        self._names = _names_of_params(endog, exog, self._matrix)
        self._configure(**options)

    @classmethod
    def from_formula(cls, formula: str, data: Traced, **options: Traced) -> Self:
        model = cls.__new__(cls)
        made = model._formula = _Formula(formula, data, drops_intercept=not cls._has_intercept)
        model._matrix, model._endog, model._names = made.matrix, made.response, made.names
        for name, value in options.items():
            value = data[value] if isinstance(value, str) and name in _NAMED_COLUMNS else value
            options[name] = _of_kept_rows(value, data, made.matrix)
        model._configure(**options)
        return model

    def _configure(self) -> None:
        """Take the options that follow the data."""

    def _coefficients(self) -> FixedArray:
        raise NotImplementedError

    def _set_offset(self, offset: Traced, exposure: Traced = None) -> None:
        self._offset = _total_offset(self._matrix, offset, exposure)

    def _y(self) -> Floats:
        return self._matrix.values_of(self._endog)

    def fit(self, **options: Traced) -> "_Results":
        for name, value in options.items():
            if name not in _HARMLESS_OPTIONS or not is_constant(value):
                refuse(f"passes `{name}`, which is not compiled")
        _DEFAULT_STOPPING.require_no_earlier(options.get("maxiter", np.inf), options.get("tol", 0))
        return _Results(self, self._coefficients())


def _of_kept_rows(value: Traced, data: Traced, matrix: ModelMatrix) -> Traced:
    """Return an option of a formula form without the rows that the formula drops."""
    kept, table = matrix.rows._where, data._table if isinstance(data, ExtendedFrame) else data
    if kept is table._where or not has_varying_length(value):
        return value
    return value[Rows(kept, table._sample, table._where, table._n_rows)]


def _names_of_params(endog: Traced, exog: Traced, matrix: ModelMatrix) -> list[Hashable] | None:
    """Return the index of `params`, or None if they are an array."""
    if exog._library == "pandas" and not isinstance(exog, Rows | FittedRows):
        return column_names(exog)
    if exog._library == "numpy" and getattr(endog, "_library", None) == "numpy":
        return None
    if matrix.varying or not isinstance(endog, Rows):
        refuse("leaves statsmodels to name predictors that follow the resample")
    rows = matrix.rows._row_numbers()
    real = [
        data._values.iloc if data._library == "pandas" else data._values for data in (endog, exog)
    ]
    return list(_real_ols()(real[0][rows], real[1][rows], hasconst=False).exog_names)


def _total_offset(matrix: ModelMatrix, offset: Traced, exposure: Traced) -> Floats | None:
    terms = [] if offset is None else [matrix.values_of(offset)]
    terms += [] if exposure is None else [np.log(matrix.values_of(exposure))]
    return np.sum(terms, axis=0) if terms else None


class OLS(_Model):
    def _coefficients(self) -> FixedArray:
        return least_squares(self._matrix, self._endog)


class WLS(_Model):
    def __init__(self, endog: Traced, exog: Traced, weights: Traced = 1.0) -> None:
        super().__init__(endog, exog, weights=weights)

    def _configure(self, weights: Traced = 1.0) -> None:
        self._weights = weights

    def _coefficients(self) -> FixedArray:
        return likelihood.glm("gaussian", self._matrix, self._y(), self._weights)


class Logit(_Model):
    _link = "logit"

    def _configure(self, offset: Traced = None) -> None:
        self._set_offset(offset)

    def _coefficients(self) -> FixedArray:
        return likelihood.glm("binomial", self._matrix, self._y(), offset=self._offset)


class Poisson(_Model):
    _link = "log"

    def _configure(self, offset: Traced = None, exposure: Traced = None) -> None:
        self._set_offset(offset, exposure)

    def _coefficients(self) -> FixedArray:
        return likelihood.glm("poisson", self._matrix, self._y(), offset=self._offset)


class GLM(_Model):
    def __init__(
        self, endog: Traced, exog: Traced, family: Traced = None, **options: Traced
    ) -> None:
        super().__init__(endog, exog, family=family, **options)

    def _configure(
        self,
        family: Traced = None,
        offset: Traced = None,
        exposure: Traced = None,
        freq_weights: Traced = None,
        var_weights: Traced = None,
    ) -> None:
        names = ("Gaussian", "Identity")
        if family is not None:
            real = real_value(family)
            names = type(real).__name__, type(real.link).__name__
        if names not in _FAMILIES or not isinstance(family, Setting | None):
            refuse(f"fits the {names[0]} family with the {names[1]} link, which is not compiled")
        self._family, self._link = _FAMILIES[names]
        self._set_offset(offset, exposure)
        weights = [as_rows(given) for given in (freq_weights, var_weights) if given is not None]
        self._weights = weights[0] * weights[1] if len(weights) == 2 else next(iter(weights), None)

    def _coefficients(self) -> FixedArray:
        current_trace().has_iterative_fit = True
        return likelihood.glm(self._family, self._matrix, self._y(), self._weights, self._offset)


class PHReg(_Model):
    _has_intercept = False

    def __init__(
        self, endog: Traced, exog: Traced, status: Traced = None, **options: Traced
    ) -> None:
        super().__init__(endog, exog, status=status, **options)

    def _configure(
        self,
        status: Traced = None,
        strata: Traced = None,
        offset: Traced = None,
        ties: str = "breslow",
    ) -> None:
        self._event = None if status is None else self._matrix.values_of(status)
        self._strata = [] if strata is None else [strata]
        self._is_efron = ties.lower() == "efron"
        self._set_offset(offset)

    def _coefficients(self) -> FixedArray:
        return likelihood.cox(
            self._matrix, self._y(), self._event, self._strata, self._is_efron, offset=self._offset
        )


class _Results(Symbol):
    """The result of a model's `fit`."""

    _description = "a fit of statsmodels'"

    def __init__(self, model: _Model, coefficients: FixedArray) -> None:
        self._model = model
        self._coefficients = coefficients

    def predict(
        self,
        exog: Traced = None,
        *,
        which: str = "mean",
        offset: Traced = None,
        exposure: Traced = None,
    ) -> Traced:
        model = self._model
        if isinstance(model, PHReg) or which not in ("mean", "linear"):
            refuse("predicts from a Cox model" if which == "mean" else f"predicts {which!r}")
        if exog is None:
            if offset is not None or exposure is not None:
                refuse("predicts the fitted rows under another offset")
            predictor = self._linear_predictor(model._matrix.as_array())
        elif has_varying_length(exog):
            matrix = model._formula.matrix_of(exog) if model._formula else ModelMatrix.of(exog)
            new_offset = _total_offset(matrix, offset, exposure)
            predictor = matrix.linear_predictor(
                self._coefficients, 0.0 if new_offset is None else new_offset
            )
        elif offset is None and exposure is None:
            return self._predict_fixed_rows(exog, model._link if which == "mean" else "identity")
        else:
            refuse("predicts rows from outside under an offset")
        return inverse_link(model._link, predictor) if which == "mean" else predictor

    def _linear_predictor(self, matrix: ModelMatrix) -> FittedRows:
        offset = self._model._offset
        return matrix.linear_predictor(self._coefficients, 0.0 if offset is None else offset)

    def _predict_fixed_rows(self, exog: Traced, link: str) -> Traced:
        """Predict rows that are no resample, such as a grid."""
        formula, index = self._model._formula, None
        if is_constant(exog):
            real = real_value(exog)
            if getattr(real, "ndim", 2) == 1 and not isinstance(real, np.ndarray):
                refuse("predicts a Series, which may be a row or a column")
            design = formula.encode(real) if formula else real
            index = design.index if type(design).__name__ == "DataFrame" else None
            exog = np.asarray(design, dtype=np.float64)
        elif formula:
            refuse(f"predicts {describe(exog)} through a formula")
        means = inverse_link(link, predict_fixed_rows(exog, self._coefficients))
        return means if index is None else labelled_series(means, index)

    def _attribute(self, name: str) -> Traced:
        model, is_least_squares = self._model, isinstance(self._model, OLS | WLS)
        if name == "params":
            if model._names is None or isinstance(model, PHReg):
                return self._coefficients
            return labelled_series(self._coefficients, model._names)
        if name == "rsquared" and isinstance(model, OLS) and not model._matrix.varying:
            rows = model._matrix.rows._row_numbers()
            if not (model._matrix.fixed[:, rows] == 1).all(axis=1).any():
                refuse("uses `.rsquared` of a fit without an intercept")
            return r_squared(model._matrix, model._endog, self._coefficients)
        is_glm = isinstance(model, GLM)
        if name == "mu" and is_glm:
            return self.predict()
        if name == "fittedvalues" and not isinstance(model, PHReg):
            return self._fitted_values()
        if (name == "resid" and is_least_squares) or (name == "resid_response" and is_glm):
            return model._endog - self._fitted_values()
        return super()._attribute(name)

    def _fitted_values(self) -> FittedRows:
        """A GLM's are means. Those of the other models are linear predictors, with no offset."""
        model = self._model
        matrix = model._matrix
        if matrix.rows._library == "numpy" and model._endog._library == "pandas":
            matrix = ModelMatrix(model._endog, matrix.fixed, matrix.varying)  # its index is kept
        if isinstance(model, GLM):
            return inverse_link(model._link, self._linear_predictor(matrix))
        return matrix.linear_predictor(self._coefficients)


def add_constant(data: Traced, prepend: bool = True, has_constant: str = "skip") -> Traced:
    """The twin of `add_constant`.

    By default it adds nothing if some column is a nonzero constant, as one may be in a resample.
    """
    matrix = ModelMatrix.of(data)
    if has_constant != "add":
        for column in matrix.columns():
            is_constant_column = ~(column.var()._node > 0) & (column.mean()._node != 0)
            current_trace().add_hazard(is_constant_column, "a resample's predictor is constant")
    if isinstance(data, Table | Rows):
        real = sys.modules["statsmodels.tools.tools"].add_constant(data._values, prepend, "add")
        return drawn_like(real, data)
    ones = matrix.column(np.ones(matrix.rows._n_rows))
    if isinstance(data, ExtendedFrame):
        names = ["const", *data._names] if prepend else [*data._names, "const"]
        return data.assign(const=ones)[names]
    if data._library != "numpy":
        refuse(f"adds a constant to a Series of {describe(data)}")
    return column_stack([ones, data] if prepend else [data, ones])


_MODELS: dict[str, list[Any]] = {
    "statsmodels.discrete.discrete_model": [Logit, Poisson],
    "statsmodels.duration.hazard_regression": [PHReg],
    "statsmodels.genmod.generalized_linear_model": [GLM],
    "statsmodels.regression.linear_model": [OLS, WLS],
    "statsmodels.tools.tools": [add_constant],
}
FUNCTIONS = {module: {twin.__name__: twin for twin in twins} for module, twins in _MODELS.items()}
