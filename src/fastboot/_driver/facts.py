"""Gathers what an interval needs beyond its replicates, from the jackknife and the traits.

A trial costs calls of the user's function, so each is made only where its answer could matter.
"""

import numpy as np

from fastboot._driver.jackknife import Influence, influence_of
from fastboot._driver.stack import Stack
from fastboot._inference import default
from fastboot._inference.facts import NO_FACTS, Facts, MissingEvents
from fastboot._inference.replicates import Replicates
from fastboot._parallel.execution import Execution
from fastboot._schemes.deletions import JACKKNIFE_GROUPS
from fastboot._schemes.scheme import ordinary_draws
from fastboot._typing import Floats, Mask

_LARGE_CLUSTER = 2  # times the mean size
_FEW_VALUES = 12  # the jackknife of a quantile near the end has fewer distinct values


def facts_for_bca(stack: Stack, replicates: Replicates, execution: Execution) -> Facts:
    facts = influence_of(stack, execution, replicates).facts
    return Facts(facts.jackknife, facts.acceleration)


def facts_for_default(
    stack: Stack, replicates: Replicates, execution: Execution, may_try: bool = True
) -> Facts:
    """All that the rules in `_inference/default.py` read.

    If that takes trials for missing events or bounds, and it may not make them, only BCa's facts.
    """
    evaluator, traits, design = stack.evaluator, stack.traits, stack.design
    influence = influence_of(stack, execution, replicates) if design.jackknife_draws else None
    facts = influence.facts if influence else NO_FACTS
    missing_events = bounds = beyond_data = None
    if evaluator.allows_trials:
        if influence and _has_large_clusters(stack):
            facts = _inflated_to_jackknife_se(influence, replicates)
        has_inactive_units = influence is None or influence.any_inactive
        may_lack_events = has_inactive_units and not traits.uses_only_quantiles
        # Only limits that are not replicates themselves can pass the end of the range.
        may_pass_bounds = facts.expansion is not None and (
            design.conventions.scheme.is_time_series or default.has_few_units(facts.expansion)
        )
        if influence and (may_lack_events or may_pass_bounds) and not may_try:
            return Facts(facts.jackknife, facts.acceleration)
        if may_lack_events:
            missing_events = _missing_events(stack, replicates, influence)
        if may_pass_bounds or missing_events:
            bounds = traits.bounds(replicates.values)
    if _may_lie_beyond_data(stack, influence):
        beyond_data = traits.beyond_data()
    return Facts(
        facts.jackknife,
        facts.acceleration,
        facts.expansion,
        facts.cluster_inflation,
        bias_reduced=evaluator.bias_reduced_interval(design),
        missing_events=missing_events,
        beyond_data=beyond_data if beyond_data is not None and beyond_data.any() else None,
        bounds=None if bounds is None or np.isnan(bounds).all() else bounds,
    )


def _has_large_clusters(stack: Stack) -> bool:
    """Whether some cluster is far above the mean size, and the jackknife omits each in turn."""
    largest = 0.0
    for draw in stack.design.draws:
        if draw.unit_of_row is None or draw.strata or draw.n_units > JACKKNIFE_GROUPS:
            return False
        sizes = np.bincount(draw.unit_of_row)
        largest = max(largest, sizes.max() / sizes.mean())
    scheme = stack.design.conventions.scheme
    return largest >= _LARGE_CLUSTER and scheme.has_independent_units(stack.evaluator.data)


@np.errstate(all="ignore")
def _inflated_to_jackknife_se(influence: Influence, replicates: Replicates) -> Facts:
    expansion = influence.facts.expansion
    assert expansion is not None
    variance = sum(values.var(axis=-1) * (values.shape[-1] - 1) for values in influence.values)
    bootstrap_se = replicates.distribution(replicates.values).sd[..., 0]
    inflation = default.cluster_inflation(np.sqrt(variance), bootstrap_se, expansion)
    expansion = expansion._replace(se_factor=np.asarray(expansion.se_factor * inflation))
    return influence.facts._replace(expansion=expansion, cluster_inflation=inflation)


def _may_lie_beyond_data(stack: Stack, influence: Influence | None) -> bool:
    """Whether the statistic may be a quantile, and its resamples cannot leave the data's range."""
    traits, design = stack.traits, stack.design
    if not design.source.draws_rows or (traits.is_extreme and design.conventions.fits_extremes):
        return False
    if traits.quantile_levels:
        return True
    return traits.may_rank and (influence is None or any(map(_has_few_values, influence.values)))


def _has_few_values(jackknife: Floats) -> bool:
    ordered = np.sort(jackknife)
    return (ordered[..., 1:] > ordered[..., :-1]).sum(axis=-1).min() < _FEW_VALUES


@np.errstate(all="ignore")
def _missing_events(
    stack: Stack, replicates: Replicates, influence: Influence | None
) -> MissingEvents | None:
    """Find the units that do not affect each output, and ask whether they lack some event."""
    draws = stack.design.jackknife_draws or ordinary_draws(stack.evaluator.data, stack.key)

    def ties_estimate(values: Floats) -> Mask:
        return np.abs(values - replicates.estimate[..., None]) <= replicates.tolerance[..., None]

    ends = [np.fmin.reduce(replicates.values, -1), np.fmax.reduce(replicates.values, -1)]
    is_constant = np.asarray(ties_estimate(np.stack(ends, axis=-1)).all(axis=-1))
    by_stratum = map(ties_estimate, influence.values if influence else [])
    is_inactive = []
    for draw in draws:
        units = is_constant[..., None]
        if influence:
            units = np.concatenate([next(by_stratum) for _ in draw.strata or [0]], axis=-1)
        if units.shape[-1] != draw.n_units:  # they were left out in groups, or not at all
            all_inactive = units.all(axis=-1, keepdims=True)
            units = np.broadcast_to(all_inactive, (*is_constant.shape, draw.n_units))
        is_inactive.append(units)
    return stack.traits.missing_events(draws, is_inactive, is_constant, replicates.tolerance)
