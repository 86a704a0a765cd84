"""The step that minimises a traced function in each resample, for the twins of optimisers.

The real library is run once, on the data, since only it can say which optimum it reaches from its
start. Each resample's fit then starts from there.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastboot._compiler.fixed_arrays import FixedArray
from fastboot._compiler.parametrised import Parametrised
from fastboot._compiler.symbolic import refuse
from fastboot._compiler.tracing import current_trace, observed
from fastboot._fits.frames import NoMinimum, count_pilots, frame_near, pilot_weights
from fastboot._fits.merged import MergedResponses, SumsByKind
from fastboot._fits.objectives import AnyObjective, LeastSquares, Loss
from fastboot._fits.optimiser import Frame, Limits, Objective, minimise
from fastboot._statistics.expression import Expression, Reduced, Scalar, each_row_once
from fastboot._statistics.keyed import Step
from fastboot._typing import Array, Floats
from fastboot._warn import silenced

# A library may well stop elsewhere if a fit is slower than this, or its objective flatter.
_LIMITS = Limits(most_iterations=25, least_pivot=1e-3)
_NEAR_BOUND = 0.1  # standard errors; a library's steps shrink as they approach a bound
_OUT_OF_REACH = 4.0  # standard errors; almost no resample reaches a bound that is further away
_TYPICAL_EVALUATIONS = 4  # for each parameter
_STEP_COST = 2.0  # rough nanoseconds for one step of the function in one row
_MANY_KINDS = 4096
_AT_BOUND = "makes a fit that reaches one of its bounds on the data"


class Bounds(NamedTuple):
    """The least and greatest value of each parameter."""

    lower: Floats
    upper: Floats

    @classmethod
    def none(cls, n_parameters: int) -> "Bounds":
        return cls(np.full(n_parameters, -np.inf), np.full(n_parameters, np.inf))


class Residuals(NamedTuple):
    """How a function's value for each row becomes an objective, as in `LeastSquares`."""

    responses: Floats  # for every row of the sample, as are the weights
    weights: Floats
    loss: Loss | None = None
    loss_scale: float = 1.0


class Problem:
    """A traced function, which is either the objective itself or has some `residuals`.

    Its `arguments` are nodes: the counts of the rows that it needs, and the function's inputs.
    """

    def __init__(self, function: Parametrised, residuals: Residuals | None = None) -> None:
        self.function, self.residuals = function, residuals
        row_sets = list(function.summed)
        self._weights_of = [
            SumsByKind(rows.kinds, rows.n_kinds, np.ones(len(rows.kinds))) for rows in row_sets
        ]
        if residuals:
            rows = function.result_rows
            assert rows is not None
            row_sets.append(rows)
            responses, weights = residuals.responses, residuals.weights
            self._merged = MergedResponses(rows.kinds, rows.n_kinds, responses, weights)
        self._n_counts = len(row_sets)
        counts = [current_trace().counts(rows.sample) for rows in row_sets]
        self.arguments = [*counts, *function.inputs]

    def function_arguments(self, values: Sequence[Array]) -> list[Array]:
        """What the function takes after its parameters, from the values of the `arguments`."""
        weights = [add(counts)[0].T for add, counts in zip(self._weights_of, values, strict=False)]
        return [*weights, *map(np.atleast_1d, values[self._n_counts :])]

    def objective(self, values: Sequence[Array]) -> Objective:
        """The objective of some replicates, from the values of the `arguments`."""
        inputs = self.function_arguments(values)
        if self.residuals is None:
            return AnyObjective(self.function, inputs)
        responses, weights = self._merged(values[self._n_counts - 1])
        loss, loss_scale = self.residuals.loss, self.residuals.loss_scale
        return LeastSquares(self.function, responses, weights, inputs, loss, loss_scale)

    def on_data(self) -> Callable[[Floats], Floats]:
        """The function of one vector of parameters, as the library would get it on the data."""
        arguments = self.function_arguments([observed(node) for node in self.arguments])
        rows = self.function.result_rows

        def function(parameters: Floats) -> Floats:
            values = self.function(np.reshape(parameters, (-1, 1)), *arguments)[0]
            if rows is None or self.residuals is None:
                return values
            responses, weights = (column[rows.rows] for column in self.residuals[:2])
            return (values[rows.kinds[rows.rows]] - responses) * np.sqrt(weights)

        return function

    def frame(self, parameters: Floats) -> Frame:
        """The optimiser's coordinates about the data's minimum, which is near these parameters."""
        data = current_trace().data
        as_given, pilots = [], []
        for number, sample in enumerate(data.samples):
            weights = np.ones(sample.n_rows) if sample.weights is None else sample.weights
            as_given.append(weights[None])
            n_pilots = count_pilots(max(data.sizes))
            pilots.append(pilot_weights(weights, sample.has_frequencies, n_pilots, number))
        on_data, on_pilots = (
            self.objective([_value_under(node, counts) for node in self.arguments])
            for counts in (as_given, pilots)
        )
        return frame_near(parameters, on_data, on_pilots)


def _value_under(node: Scalar, counts: Sequence[Floats]) -> Array:
    """A node's approximate value under each sample's counts, which is enough to scale a `Frame`.

    Only sums follow the counts. Other reductions keep the values that they have on the data.
    """
    expression, reduced = Expression(node), Reduced()
    expression.evaluate(reduced, each_row_once)
    for key, reduction in expression.reductions.items():
        if reduction.is_counts and not expression.lays_out_rows:
            reduced[key] = counts[reduction.sample]
        elif reduction.is_sum and not reduction.arguments:
            reduced[key] = (counts[reduction.sample] * reduction.terms()).sum(axis=-1)
    return expression.evaluate(reduced, None)


@dataclass(frozen=True, eq=False)
class _Minimiser:
    """Finds each replicate's parameters. NaN leaves a replicate to a call of the real function."""

    problem: Problem
    frame: Frame
    bounds: Bounds

    def __call__(self, *values: Array) -> Floats:
        problem, frame = self.problem, self.frame
        parameters = frame.parameters(minimise(problem.objective(values), frame, _LIMITS))
        is_regular = self.is_inside(parameters)
        if problem.function.has_hazards:
            arguments = problem.function_arguments(values)
            is_regular &= ~problem.function.meets_hazard(parameters, *arguments)
        return np.where(is_regular, parameters, np.nan)

    def is_inside(self, parameters: Floats, n_standard_errors: float = _NEAR_BOUND) -> Array:
        margins = n_standard_errors * np.linalg.norm(self.frame.axes, axis=1)
        lower, upper = self.bounds.lower + margins, self.bounds.upper - margins
        return np.all((parameters > lower[:, None]) & (parameters < upper[:, None]), axis=0)

    def least_value(self, parameters: Floats, *values: Array) -> Floats:
        return self.problem.objective(values).values(parameters)


class _Fit(Step):
    depends_on_start = True  # so the compiler's check tries it on more resamples


class Minimum(NamedTuple):
    """The symbol for each resample's best parameters, and the node for its objective there."""

    parameters: FixedArray
    value: Scalar


def minimum(
    problem: Problem, bounds: Bounds, run_library: Callable[[], Floats | None], settings: Hashable
) -> Minimum:
    """Fit each resample. `run_library` gives the library's fit to the data, or None if it fails.

    The `settings` tell this fit from any other of the same function.
    """
    trace, p = current_trace(), len(bounds.lower)
    trace.has_iterative_fit = True

    def make_steps() -> tuple[Step, Step]:
        minimiser = _fit_to_data(problem, bounds, run_library)
        n_kinds = problem.function.n_kinds
        # `size` limits the replicates fitted at once. With few kinds of row, many replicates hide
        # the overhead of an iteration; with many kinds, they would take too much memory.
        size = n_kinds * (2 if n_kinds < _MANY_KINDS else 32) + p * p
        parameters = _Fit("mix", size, minimiser, *problem.arguments)
        n_evaluations = _TYPICAL_EVALUATIONS * (p + 1)
        parameters.cost = _STEP_COST * n_evaluations * problem.function.n_steps * (n_kinds + p)
        return parameters, Step(
            "mix", n_kinds, minimiser.least_value, parameters, *problem.arguments
        )

    # Each route through the function's branches comes here again.
    parameters, value = trace.cached(make_steps, minimum, problem.function.signature, settings)
    symbol = FixedArray(parameters, (p,))
    trace.add_hazard(np.isnan(symbol[0]._node), "a resample has no regular optimum")
    return Minimum(symbol, value)


def _fit_to_data(
    problem: Problem, bounds: Bounds, run_library: Callable[[], Floats | None]
) -> _Minimiser:
    try:
        with silenced():
            parameters = run_library()
    except (RuntimeError, ValueError):  # it ran out of steps, or met values that are not finite
        parameters = None
    if parameters is None:
        refuse("makes a fit that does not converge on the data")
    try:
        minimiser = _Minimiser(problem, problem.frame(parameters), bounds)
    except NoMinimum:
        if np.isclose(parameters, bounds).any():
            refuse(_AT_BOUND)
        refuse("makes a fit that stops at no single, smooth optimum on the data")
    estimate = minimiser.frame.centre[:, None]
    if not minimiser.is_inside(estimate).all():
        refuse(_AT_BOUND)
    # The library takes no weights, and to leave out the replicates at a bound would bias the rest.
    if current_trace().is_weighted and not minimiser.is_inside(estimate, _OUT_OF_REACH).all():
        refuse("makes a fit that resamples may take to one of its bounds")
    return minimiser
