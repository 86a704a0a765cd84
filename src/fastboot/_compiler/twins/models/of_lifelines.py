"""The twin of lifelines' `CoxPHFitter`."""

import sys
from typing import Self

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed
from fastboot._compiler.labelled import labelled_series
from fastboot._compiler.numbers import NUMBER_TYPES
from fastboot._compiler.symbolic import Container, Function, Symbol, Traced, operate, refuse
from fastboot._compiler.twins import fitted_scores
from fastboot._compiler.twins.models import likelihood
from fastboot._compiler.twins.models.formulas import FormulaFrame, Variables, column_names
from fastboot._compiler.twins.models.matrices import ModelMatrix, predict_fixed_rows


class CoxPHFitter(Symbol):
    """A Cox model of right-censored times, with Efron's rule for ties and any ridge penalty."""

    _description = "a Cox model"

    def __init__(
        self, *, alpha: Traced = None, penalizer: Traced = 0.0, strata: Traced = None
    ) -> None:
        if not isinstance(penalizer, NUMBER_TYPES):
            refuse("has a `penalizer` that is not a single number")
        self._penalizer = float(penalizer)
        self._strata = strata

    def fit(
        self,
        df: Traced,
        duration_col: str,
        event_col: str | None = None,
        show_progress: bool = False,
        *,
        strata: Traced = None,
        weights_col: str | None = None,
        cluster_col: str | None = None,
        robust: bool = False,
        formula: str | None = None,
    ) -> Self:
        """`cluster_col` and `robust` change only the standard errors, which are not compiled."""
        strata = self._strata if strata is None else strata
        self._strata = [strata] if isinstance(strata, str) else strata
        others = [duration_col, event_col, weights_col, cluster_col, *(self._strata or [])]
        self._names = [name for name in column_names(df) if name not in others]
        self._variables = None if formula is None else Variables.of(formula, self._names)
        if self._variables is not None:
            # The library makes the design in the same way, and has imported formulaic for that.
            real = FormulaFrame(df, self._variables).real
            design = sys.modules["formulaic"].Formula(formula).get_model_matrix(real)
            self._model_spec = design.model_spec
            kinds = [kind.value for kind, _ in self._model_spec.encoder_state.values()]
            # Without its reference level, a resample would have other contrasts, and yet a maximum.
            if self._penalizer and "categorical" in kinds:
                refuse("has both a `penalizer` and a factor in its formula")
            self._names = [name for name in design.columns if name != "Intercept"]

        matrix = self._matrix = self._matrix_of(df)
        self._time, self._event = df[duration_col], None if event_col is None else df[event_col]
        ridge = None
        if self._penalizer:  # it is on the coefficients of standardised columns, and for each row
            variances = as_fixed([column.var(ddof=1) for column in matrix.columns()])
            ridge = self._penalizer * matrix.rows._count() * variances
        self._coefficients: FixedArray = likelihood.cox(
            matrix,
            matrix.values_of(self._time),
            None if self._event is None else matrix.values_of(self._event),
            [df[name] for name in self._strata or []],
            is_efron=True,
            weights=None if weights_col is None else df[weights_col],
            ridge=ridge,
        )
        return self

    def _matrix_of(self, data: Traced) -> ModelMatrix:
        if self._variables is None:
            column_names(data)  # for its check that this is a frame
            return ModelMatrix.of(data[self._names])
        frame = FormulaFrame(data, self._variables)
        return frame.matrix(self._encode(frame.real), self._encode, drops_rows=False)

    def _encode(self, real: Container) -> Container:
        return self._model_spec.get_model_matrix(real)[self._names]

    def predict_log_partial_hazard(self, X: Traced) -> Traced:
        """The library measures it from the mean of the fitted rows."""
        means = as_fixed([column.mean() for column in self._matrix.columns()])
        if is_constant(X):
            real = real_value(X)
            design = real[self._names] if self._variables is None else self._encode(real)
            predictor = predict_fixed_rows(design, self._coefficients)
            return labelled_series(predictor - means @ self._coefficients, real.index)
        return self._matrix_of(X).linear_predictor(self._coefficients) - means @ self._coefficients

    def predict_partial_hazard(self, X: Traced) -> Traced:
        return operate(np.exp, self.predict_log_partial_hazard(X))

    def _attribute(self, name: str) -> Traced:
        if name in ("params_", "hazard_ratios_"):
            index = sys.modules["pandas"].Index(self._names, name="covariate")
            if name == "params_":
                return labelled_series(self._coefficients, index, "coef")
            return labelled_series(operate(np.exp, self._coefficients), index, "exp(coef)")
        if name == "concordance_index_" and not self._strata:
            risks = self._matrix.linear_predictor(self._coefficients)
            return fitted_scores.concordance(self._time, self._event, risks)
        return super()._attribute(name)


FUNCTIONS: dict[str, dict[str, Function]] = {
    "lifelines.fitters.coxph_fitter": {"CoxPHFitter": CoxPHFitter}
}
