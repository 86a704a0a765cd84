"""Least-squares regression, with bootstrap intervals and p-values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboot._data.predictors import Predictors, as_table, read_model
from fastboot._data.samples import Data
from fastboot._engine.choose import Subject
from fastboot._engine.least_squares import Coefficients
from fastboot._engine.perturbed import perturbed
from fastboot._engine.task import allocate
from fastboot._inference import options, ties
from fastboot._inference.intervals import Replicates
from fastboot._procedures import arguments
from fastboot._procedures.problem import Problem, complete_rows
from fastboot._procedures.request import Request
from fastboot._procedures.testing import compared
from fastboot._results.base import frozen
from fastboot._results.bootstrap import BootstrapResult, Deferred, Run
from fastboot._results.regression import RegressionResult
from fastboot._schemes.draw import Draw
from fastboot._schemes.residuals import Linear, ResidualScheme
from fastboot._schemes.scheme import Scheme
from fastboot._typing import Floats, Seed
from fastboot._warn import warn

_BLIND = 0.05  # the share of a variance that may go unseen
_PERTURBED_CELLS = 1 << 23  # bounds how many estimates take one pass


def regression(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    scheme: Any = None,
    method: str | None = None,
    n_resamples: float = 9999,
    confidence_level: float = 0.95,
    nan_policy: str = "propagate",
    rng: Seed = None,
    random_state: Any = None,
    workers: Any = None,
    progress: bool | None = None,
) -> RegressionResult:
    """Fit a linear model by least squares, and bootstrap its coefficients.

    Parameters
    ----------
    X : array, Series or DataFrame
        A column for each predictor. A column of text or categories is a factor, with a
        coefficient for each level after the first, in a Categorical's order or else sorted.
    y : array, Series or column name
    intercept : bool, default True
    scheme : optional
        By default rows are resampled (pairs), which assumes only that they are independent. Any
        scheme for rows may be given, such as `Cluster`. `Residual` and `Wild` keep `X` fixed.
    method : str, optional
        As in `bootstrap`. The default for `Residual` and `Wild` is ``"studentized"``.
    n_resamples, confidence_level, nan_policy, rng, random_state, workers, progress
        As in `bootstrap`.

    Returns
    -------
    RegressionResult

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> low, high = fb.regression(x, 3 * x + noise, rng=1).confidence_interval
    >>> bool(low[1] < 3 < high[1])
    True
    """
    level, scheme = options.confidence(confidence_level), arguments.scheme(scheme)
    key, execution = arguments.draw_key(rng, random_state), arguments.execution(workers, progress)
    request = Request.checked(method, n_resamples, None, key, execution)
    data = complete_rows(read_model(X, y, scheme.columns), nan_policy)
    predictors = Predictors.of(data.variables[0], arguments.flag("intercept", intercept))
    model = _Model(data, predictors, scheme, request, level)
    problem = model.problem(np.eye(len(predictors.names)), predictors.names)
    run = model.run(problem)
    problem.warn_if_undefined(run.replicates.estimate)

    coefficients = _coefficients(problem)
    p, n = coefficients.fit.basis.shape
    deviation = np.linalg.norm(coefficients.fit.residuals) / np.sqrt(n - p)
    classical = deviation * coefficients.sizes
    pvalue = (
        model.imposed_pvalues(coefficients, run) if isinstance(scheme, ResidualScheme) else None
    )
    # The result outlives both the user's executor and any change to the data.
    kept = replace(model, data=data.copy(), request=replace(request, execution=execution.local()))
    return RegressionResult(
        run, run.method, level, "two-sided", frozen(classical), pvalue, kept.predict
    )


class _Fitted(Subject):
    """Takes the place of a user's statistic."""

    def __init__(
        self, predictors: Predictors, contrasts: Floats, names: tuple[str, ...] | None
    ) -> None:
        self.name, self.keys, self.members = "row", names, ()
        self.predictors, self.contrasts = predictors, contrasts

    def evaluator(self, data: Data) -> Coefficients:
        return Coefficients(data, self.predictors, self.contrasts)


def _coefficients(problem: Problem) -> Coefficients:
    (evaluator,) = problem.evaluators
    assert isinstance(evaluator, Coefficients)
    return evaluator


@dataclass(frozen=True)
class _Model:
    data: Data
    predictors: Predictors
    scheme: Scheme
    request: Request
    level: float

    def problem(self, contrasts: Floats, names: tuple[str, ...] | None) -> Problem:
        return Problem(self.data, _Fitted(self.predictors, contrasts, names), scheme=self.scheme)

    def predict(self, X: Any) -> BootstrapResult:
        rows = self.predictors.matrix(as_table(X)).T
        if not len(rows):
            raise ValueError("`X` has no rows.")
        run = self.run(self.problem(rows, None))
        return BootstrapResult(run, run.method, self.level, "two-sided")

    def run(self, problem: Problem) -> Run:
        coefficients = _coefficients(problem)
        if isinstance(self.scheme, ResidualScheme):
            run, draws = self._perturbed(problem, self.scheme), [self.scheme.units(self.data)[1]]
            if self.scheme.pools_residuals:
                return run
        else:
            designs = problem.designs(self.request.key)
            run, draws = self.request.run(problem, designs), list(designs[0].draws)
        units = draws[0].unit_of_row if draws else None
        left_out = not isinstance(self.scheme, ResidualScheme) and not self.scheme.weighted
        blind = coefficients.fit.blind_share(coefficients.loadings, units, left_out) > _BLIND
        if blind.any():
            names = np.array(problem.labels.names(blind.shape))[blind]
            warn(
                f"The fit passes through a single {'row' if units is None else 'cluster'}, so "
                f"resampling cannot show the error of {', '.join(names[:10])}, which is NaN."
            )
            run.replicates.values[blind] = np.nan
        return run

    def _perturbed(self, problem: Problem, scheme: ResidualScheme) -> Run:
        request, coefficients = self.request, _coefficients(problem)
        rules, units = scheme.units(self.data)
        method = request.method or rules.methods[0]
        rules.check(method)
        fit, estimate, loadings = coefficients.fit, coefficients.estimate, coefficients.loadings
        both, observed = allocate((2, len(estimate)), self._count), np.empty(len(estimate))
        step = max(1, _PERTURBED_CELLS // (len(fit.basis) * units.n_units + len(fit.residuals)))
        for part in (slice(i, i + step) for i in range(0, len(estimate), step)):
            linear = Linear(fit.basis, loadings[part], fit.leverage, fit.residuals)
            observed[part] = self._fill(
                both[:, part], rules.scheme, linear, units, fit.residuals, fit.leverage
            )
        both *= coefficients.sizes[:, None]
        values, errors, observed = (
            both[0] + estimate[:, None],
            both[1],
            observed * coefficients.sizes,
        )
        tolerance = ties.tolerance(estimate, values, self.data.numbers())
        return Run(
            replicates=Replicates(estimate, values, tolerance, None, errors, observed),
            late_acceleration=Deferred(None),
            rules=rules,
            method=method,
            key=request.key,
            engine=coefficients.engine,
            labels=problem.labels,
        )

    @property
    def _count(self) -> int:
        if self.request.n_new is None:
            raise ValueError(
                f"The resamples of {self.scheme!r} cannot be listed; give `n_resamples`."
            )
        return self.request.n_new

    def _fill(
        self, out: Floats, scheme: Any, linear: Linear, units: Draw, drawn: Floats, leverage: Floats
    ) -> Floats:
        perturbation = scheme.perturb(linear, units, drawn, leverage)
        self.request.execution.fill(out, perturbed(perturbation, linear.loadings, self.request.key))
        return perturbation.observed_error

    def imposed_pvalues(self, coefficients: Coefficients, run: Run) -> Floats:
        """Each coefficient's t, against resamples of the fit that leaves it out."""
        assert isinstance(self.scheme, ResidualScheme)
        fit, units = coefficients.fit, self.scheme.units(self.data)[1]
        both, found = allocate((2, 1), self._count), []
        estimates = coefficients.estimate / coefficients.sizes
        for estimate, loading in zip(estimates, coefficients.loadings, strict=True):
            own = loading @ fit.basis  # the part of its column that no other explains
            drawn, leverage = fit.residuals + estimate * own, fit.leverage - own**2
            linear = Linear(fit.basis, loading[None], fit.leverage, fit.residuals)
            error = self._fill(both, run.rules.scheme, linear, units, drawn, leverage)
            with np.errstate(all="ignore"):
                found.append(compared(estimate / error, both[0] / both[1], [drawn], "two-sided"))
        return np.concatenate([outcome.pvalue.value for outcome in found])
