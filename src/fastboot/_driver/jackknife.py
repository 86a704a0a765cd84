"""Runs the jackknife of a stack: for the influence values of an interval, or for its own sake."""

from collections.abc import Sequence
from types import EllipsisType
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

    facts: Facts  # those from `jackknife` to `lacks_jackknife`
    any_inactive: bool  # some units can be left out without changing some output
    values: list[Floats]  # of each sample or stratum; empty if there are none, or they are sliced

    @property
    def n_values(self) -> int:
        return sum(stratum.shape[-1] for stratum in self.values)


def grouping_within_budget(stack: Stack) -> Grouping | None:
    """How the default interval's jackknife groups the units; None if even groups are too many."""
    draws, most = stack.design.jackknife_draws or (), stack.evaluator.most_jackknife_values
    sizes = np.array([size for draw in draws for size in draw.stratum_sizes])
    if most >= _n_usual(stack):
        return Grouping(stack.key)
    grouping = Grouping.within(int(most), sizes, stack.key)
    return grouping if grouping.n_values(sizes) <= stack.evaluator.spare_calls else None


def is_rough(stack: Stack, facts: Facts) -> bool:
    """Whether the default interval's jackknife fell short of the one that a named BCa takes."""
    if not (stack.traits.is_opaque and facts.jackknife):
        return False
    return facts.lacks_jackknife is not None or facts.jackknife.values.shape[-1] < _n_usual(stack)


def _n_usual(stack: Stack) -> int:
    """The number of jackknife values that there are without a budget."""
    draws, usual = stack.design.jackknife_draws or (), Grouping(stack.key)
    return sum(usual.n_values(np.array(draw.stratum_sizes)) for draw in draws)


def influence_of(
    stack: Stack, execution: Execution, replicates: Replicates, for_default: bool
) -> Influence:
    """The default interval's jackknife keeps to the budget of calls, and may fail."""
    slices, estimates = [], []
    for outputs, evaluator in stack.evaluator.in_slices():
        values = _jackknife_values(stack, evaluator, execution, for_default)
        latest = _influence(stack, evaluator.estimate, values, replicates, outputs)
        slices.append(latest.facts)
        estimates.append(evaluator.estimate)
    if len(slices) == 1:
        return latest
    facts = Facts.merged(slices, estimates, lambda arrays, _: np.concatenate(arrays))
    return Influence(facts, False, [])


def _jackknife_values(
    stack: Stack, evaluator: Evaluator, execution: Execution, for_default: bool
) -> list[Floats] | None:
    """None if the jackknife cannot be made, and an empty list if no estimate is finite."""
    draws, estimate = stack.design.jackknife_draws or (), evaluator.estimate
    if not (_core.all_finite(estimate) or np.isfinite(estimate).any()):
        return []
    if not stack.traits.is_opaque:
        return evaluator.jackknife_values(draws, execution, Grouping(stack.key))
    if for_default or stack.design.conventions.scheme.is_time_series:
        grouping = grouping_within_budget(stack) if for_default else Grouping(stack.key)
        traits = stack.traits.of(evaluator)
        return grouping and traits.jackknife_if_possible(draws, execution, grouping)
    try:
        return evaluator.jackknife_values(draws, execution, Grouping(stack.key))
    except Exception as error:
        error.add_note(
            "This was in the jackknife of `method='BCa'`, which leaves out one row at a time. "
            "The default interval can do without it."
        )
        raise


def _influence(
    stack: Stack,
    estimate: Floats,
    values: list[Floats] | None,
    replicates: Replicates,
    outputs: slice | EllipsisType,
) -> Influence:
    draws = stack.design.jackknife_draws or ()
    units = [pair for draw in draws for pair in draw.units_and_df()]
    multiplicities = multiplicities_of(draws) if values else None
    filled = values or [np.full((*estimate.shape, 1), np.nan)] * len(units)
    acceleration, se_factor, df, df_if_normal, se, any_inactive = influence(
        filled, units, estimate, replicates.tolerance[outputs], multiplicities
    )
    if stack.design.conventions.is_unbiased:
        se_factor[...] = 1
    if multiplicities:
        se /= draws[0].step  # the observations that each value leaves out
    facts = Facts(
        values_to_keep(filled, units, estimate, multiplicities, replicates.values.shape[-1]),
        acceleration,
        Expansion(se_factor, df, df_if_normal),
        jackknife_se=se,
        lacks_jackknife=np.ones(estimate.shape) if values is None else None,
    )
    return Influence(facts, any_inactive, values or [])


def multiplicities_of(draws: Sequence[Draw]) -> list[Floats] | None:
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
    summary = summarise(evaluator.estimate, shifts, level, multiplicities_of(draws))
    has_strata = any(draw.strata for draw in draws)  # centring within them hides the bias
    summary = summary._replace(bias=summary.bias / (np.nan if has_strata else step))
    return summary, np.concatenate(jackknives, axis=-1)
