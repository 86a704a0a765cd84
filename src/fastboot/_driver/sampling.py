"""Draws the replicates of one stack."""

from collections.abc import Iterable
from dataclasses import replace
from types import EllipsisType

import numpy as np

from fastboot import _core
from fastboot._driver.continuation import Earlier
from fastboot._driver.stack import Stack
from fastboot._evaluators.base import Studentized
from fastboot._evaluators.simulated import simulated
from fastboot._inference import exact
from fastboot._inference.inverted import N_COEFFICIENTS
from fastboot._inference.replicates import Replicates
from fastboot._inference.tolerance import tie_tolerance
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import allocate, run_serially
from fastboot._schemes import enumeration
from fastboot._schemes.deletions import Grouping
from fastboot._schemes.replicate_weights import ReplicateWeights, standard_error_from
from fastboot._schemes.scheme import ordinary_draws
from fastboot._schemes.sources import Perturbed, Simulated
from fastboot._typing import Floats

_RECHECKED = 8  # of an earlier run's replicates
_ROUNDED_WEIGHTS = 1e-5  # a replicate that moves by this proportion of the most has not moved


class Sampling:
    """The replicates that a stack has so far. `extend` draws the next ones from its stream."""

    def __init__(self, stack: Stack, execution: Execution, studentize: bool) -> None:
        self.stack, self.execution = stack, execution
        self.evaluator, self.design = stack.evaluator, stack.design
        # New responses for a model always come with their standard errors.
        self.is_studentized = studentize or isinstance(self.design.source, Perturbed)
        self._count = 0
        # The replicates, stacked on their standard errors if those are wanted.
        self._drawn: Floats | None = None
        self._observed_se: Floats | None = None

    def resume(self, earlier: Earlier) -> None:
        """Start from an earlier run's replicates, once they are seen to be of this problem."""
        replicates = earlier.replicates
        self._count = replicates.values.shape[-1]
        if not earlier.n_foreign and np.isnan(replicates.estimate).all():
            return  # it had no result, so there is nothing to keep
        self._check_is_same_stream(earlier)
        if not self.is_studentized:
            self._drawn = replicates.values[None]
        elif replicates.standard_errors is not None:
            self._drawn = np.stack([replicates.values, replicates.standard_errors])
        # Otherwise `extend` draws them again, with the standard errors that they lack.

    def extend(self, n_resamples: int) -> None:
        self._count += n_resamples
        n_layers = 2 if self.is_studentized else 1
        drawn, start = allocate((n_layers, *self.evaluator.estimate.shape), self._count), 0
        if self._drawn is not None:
            start = self._drawn.shape[-1]
            drawn[..., :start] = self._drawn
        observed_ses = []
        for outputs, (task, observed_se) in self._tasks(self.is_studentized):
            self.execution.fill(drawn[:, outputs] if self.is_studentized else drawn[0], task, start)
            if observed_se is not None:
                observed_ses.append(observed_se)
        self._drawn = drawn
        if observed_ses:
            is_sliced = len(observed_ses) > 1
            self._observed_se = np.concatenate(observed_ses) if is_sliced else observed_ses[0]

    def replicates(self, with_null_coefficients: bool = False) -> Replicates:
        """All that `extend` has drawn. An output whose error no resample can show is NaN."""
        assert self._drawn is not None
        estimate, values, scale = self.evaluator.estimate, self._drawn[0], self.design.scale
        tolerance = tie_tolerance(estimate, values, self.evaluator.data)
        null_coefficients = self._null_coefficients() if with_null_coefficients else None
        unidentified = self.evaluator.unidentified_outputs(self.design)
        if unidentified is not None:
            values[unidentified] = np.nan
            if null_coefficients is not None:
                null_coefficients[unidentified] = np.nan
        return Replicates(
            estimate,
            values,
            tolerance,
            standard_errors=self._drawn[1] if self.is_studentized else None,
            observed_se=self._observed_se,
            scale=None if scale is None else np.full(estimate.shape, scale),
            null_coefficients=null_coefficients,
        )

    def _tasks(self, studentize: bool) -> Iterable[tuple[slice | EllipsisType, Studentized]]:
        """A task for each slice of the outputs. Only a model of very many has more than one."""
        evaluator, draws, source = self.evaluator, self.design.draws, self.design.source
        if isinstance(source, Perturbed):
            return evaluator.perturbed(source, self.stack.key)
        if isinstance(source, Simulated):
            task = simulated(evaluator, source, draws if studentize else None)
            observed_se = evaluator.standard_error(draws) if studentize else None
            return [(..., Studentized(task, observed_se))]
        if studentize:
            return [(..., evaluator.studentized(draws, self.stack.key))]
        return [(..., Studentized(evaluator.replicates(draws), None))]

    def _null_coefficients(self) -> Floats | None:
        """For each output, what a test needs to impose any null value on the same resamples."""
        source, n_outputs = self.design.source, len(self.evaluator.estimate)
        if not isinstance(source, Perturbed) or self._observed_se is None:
            return None
        coefficients = allocate((n_outputs, N_COEFFICIENTS), self._count)
        tasks = self.evaluator.null_coefficients(source, self.stack.key, self._observed_se)
        for outputs, task in tasks:
            self.execution.fill(coefficients[outputs], task)
            del task  # frees its memory before the next one is made
        return coefficients.reshape(n_outputs, -1)

    def _check_is_same_stream(self, earlier: Earlier) -> None:
        """The last few of the earlier replicates must come out again."""
        replicates = earlier.replicates
        stop, was_studentized = replicates.values.shape[-1], replicates.standard_errors is not None
        start = max(stop - _RECHECKED, earlier.n_foreign)
        if start == stop:
            return

        def draw_again() -> Floats:
            ((_, (task, _)),) = self._tasks(was_studentized)
            drawn = run_serially(task, start, stop)
            return drawn[0] if was_studentized else drawn

        again, tolerance = draw_again(), 1e3 * replicates.tolerance[..., None]
        if np.allclose(replicates.values[..., start:], again, 1e-9, tolerance, equal_nan=True):
            return
        is_random = not np.array_equal(again, draw_again(), equal_nan=True)
        if not is_random:  # a statistic with randomness of its own cannot be checked
            raise ValueError(earlier.NOT_THE_SAME)


def every_resample(stack: Stack, execution: Execution, studentize: bool) -> Replicates:
    """The exact bootstrap distribution: each distinct replicate, with its probability."""
    scheme = stack.design.conventions.scheme
    if not scheme.has_independent_units(stack.evaluator.data):
        raise ValueError(f"The resamples of {scheme!r} cannot be listed; give `n_resamples`.")
    draws, count = enumeration.enumerated(stack.design.draws)
    sampling = Sampling(
        stack._replace(design=stack.design._replace(draws=draws)), execution, studentize
    )
    sampling.extend(count)
    listed = sampling.replicates()
    layers = [listed.values]
    if listed.standard_errors is not None:
        layers.append(listed.standard_errors)
    tolerance = np.broadcast_to(listed.tolerance, (len(layers), *listed.estimate.shape))
    distinct, probabilities = exact.distinct(
        np.stack(layers), tolerance, enumeration.probabilities(draws, count)
    )
    return replace(
        listed,
        values=distinct[0],
        standard_errors=distinct[1] if studentize else None,
        probabilities=np.broadcast_to(probabilities, distinct.shape[1:]),
    )


def with_replicate_weights(
    stack: Stack, weights: ReplicateWeights, execution: Execution, is_default: bool
) -> Replicates:
    """The replicates of a survey's own weights, with the standard error that they give."""
    sampling = Sampling(stack, execution, studentize=False)
    sampling.extend(len(weights.scales))
    replicates = sampling.replicates()
    with np.errstate(all="ignore"):
        deviations = np.abs(replicates.values - replicates.estimate[..., None])
        known = np.where(np.isnan(deviations), 0, deviations)
        # A jackknife's replicate leaves a domain as it is, unless it drops one of its clusters.
        negligible = np.maximum(_ROUNDED_WEIGHTS * known.max(axis=-1), replicates.tolerance)
        n_active = np.count_nonzero(~(deviations <= negligible[..., None]), axis=-1)
    is_one_unit = (n_active == 1) & np.isnan(deviations).any(axis=-1)
    design_df = _df_of_active_rows(stack, weights, replicates, execution)
    df = np.where(is_one_unit, 0, np.minimum(design_df, np.maximum(n_active - 1, 1)))
    if is_default and needs_recombined_weights(stack):
        replicates = replicates.having(values=_from_recombined(stack, weights, execution))
    se = standard_error_from(replicates.values, replicates.estimate, weights.scales)
    return replicates.having(observed_se=se, df=np.asarray(df, float))


def needs_recombined_weights(stack: Stack) -> bool:
    source = stack.design.source
    is_jackknife = isinstance(source, ReplicateWeights) and source.is_jackknife
    return is_jackknife and bool(stack.traits.quantile_levels)


@np.errstate(all="ignore")
def _from_recombined(stack: Stack, weights: ReplicateWeights, execution: Execution) -> Floats:
    """Replicates that stand in for a jackknife's, for a statistic that uses a quantile."""
    factors, multipliers = weights.recombined()
    draw = replace(stack.design.draws[0], sampler=_core.GivenWeights(factors))
    estimate = stack.evaluator.estimate
    values = allocate(estimate.shape, len(factors))
    execution.fill(values, stack.evaluator.replicates([draw]))
    return estimate[..., None] + multipliers * (values - estimate[..., None])


def _df_of_active_rows(
    stack: Stack, weights: ReplicateWeights, replicates: Replicates, execution: Execution
) -> Floats:
    """The degrees of freedom of each output, from the rows that affect it.

    A domain under a mask then has those that it has under `by`. Only a compiled statistic can
    afford to leave out each row.
    """
    evaluator, df = stack.evaluator, np.full(replicates.estimate.shape, float(weights.df()))
    if not (evaluator.traced and evaluator.has_quick_jackknife):
        return df
    (draw,) = ordinary_draws(evaluator.data.unweighted(), stack.key)
    draw = replace(draw, row_weights=evaluator.data.samples[0].weights)
    (values,) = evaluator.jackknife_values([draw], execution, Grouping(stack.key))
    is_active = ~(
        np.abs(values - replicates.estimate[..., None]) <= replicates.tolerance[..., None]
    )
    if stack.traits.uses_survival_curves:  # a median may move for just one of the rows behind it
        is_active |= stack.traits.rows_in_curves()
    for output in np.ndindex(df.shape):
        if 0 < np.count_nonzero(is_active[output]) < draw.n_rows:
            df[output] = weights.df(is_active[output])
    return df
