"""Runs the jackknife of a stack: for the influence values of an interval, or for its own sake."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._driver.stack import Stack
from fastboot._evaluators.base import Evaluator
from fastboot._inference.facts import Expansion, Facts
from fastboot._inference.influence import influence
from fastboot._inference.jackknife import JackknifeSummary, summarise, values_to_keep
from fastboot._inference.replicates import Replicates
from fastboot._parallel.execution import Execution
from fastboot._schemes.deletions import Grouping
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats


class Influence(NamedTuple):
    """What the jackknife says about each output."""

    facts: Facts  # with `jackknife`, `acceleration` and `expansion`
    any_inactive: bool  # some units can be left out without changing some output
    values: list[Floats]  # of each sample or stratum; empty if the outputs were taken in slices


def influence_of(stack: Stack, execution: Execution, replicates: Replicates) -> Influence:
    if execution.progress:  # a bar that was asked for is for the resamples
        execution = replace(execution, progress=None)
    slices, estimates, n_replicates = [], [], replicates.values.shape[-1]
    for outputs, evaluator in stack.evaluator.in_slices():
        tolerance = replicates.tolerance[outputs]
        latest = _influence_of_slice(stack, evaluator, execution, tolerance, n_replicates)
        slices.append(latest.facts)
        estimates.append(evaluator.estimate)
    if len(slices) == 1:
        return latest
    facts = Facts.merged(slices, estimates, lambda arrays, _: np.concatenate(arrays))
    return Influence(facts, False, [])


def _influence_of_slice(
    stack: Stack, evaluator: Evaluator, execution: Execution, tolerance: Floats, n_replicates: int
) -> Influence:
    draws, conventions = stack.design.jackknife_draws or (), stack.design.conventions
    estimate, units = evaluator.estimate, [pair for draw in draws for pair in draw.units_and_df()]
    values = None
    if _core.all_finite(estimate) or np.isfinite(estimate).any():
        if (
            conventions.scheme.is_time_series
        ):  # a statistic of a series can do without its jackknife
            values = stack.traits.of(evaluator).jackknife_if_possible(
                draws, execution, Grouping(stack.key)
            )
        else:
            values = evaluator.jackknife_values(draws, execution, Grouping(stack.key))
    multiplicities = _multiplicities(draws) if values else None
    values = values or [np.full((*estimate.shape, 1), np.nan)] * len(units)
    acceleration, se_factor, df, df_if_normal, any_inactive = influence(
        values, units, estimate, tolerance, multiplicities
    )
    if conventions.is_unbiased:
        se_factor[...] = 1
    kept = values_to_keep(values, units, estimate, multiplicities, n_replicates)
    facts = Facts(kept, acceleration, Expansion(se_factor, df, df_if_normal))
    return Influence(facts, any_inactive, values)


def _multiplicities(draws: Sequence[Draw]) -> list[Floats] | None:
    """For a table of frequencies: in each sample, the observations behind each jackknife value."""
    if draws[0].multiplicities() is None:
        return None
    return [counts for draw in draws if (counts := draw.multiplicities()) is not None]


def run_jackknife(
    execution: Execution, level: float, stack: Stack
) -> tuple[JackknifeSummary, Floats]:
    """For `fb.jackknife`: the summary, and the values behind it."""
    evaluator, design, draws = stack.evaluator, stack.design, stack.design.jackknife_draws
    is_crossed = design.clustering is not None and design.clustering.is_crossed
    if draws is None or not design.source.draws_rows or is_crossed:
        raise ValueError(f"{design.conventions.scheme!r} has no jackknife; use `bootstrap`.")
    jackknives = evaluator.jackknife_values(draws, execution)
    step = draws[0].step  # the observations that each value leaves out
    shifts = [shift / step for shift in stack.traits.precise_shifts(jackknives, draws, execution)]
    summary = summarise(evaluator.estimate, shifts, level, _multiplicities(draws))
    has_strata = any(draw.strata for draw in draws)  # centring within them hides the bias
    summary = summary._replace(bias=summary.bias / (np.nan if has_strata else step))
    return summary, np.concatenate(jackknives, axis=-1)
