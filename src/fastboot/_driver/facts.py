"""Gathers what an interval needs beyond its replicates, from the jackknife and the traits.

A trial costs calls of the user's function, so each is made only where its answer could matter.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastboot import _core
from fastboot._data.samples import Place
from fastboot._driver.jackknife import Influence, influence_of, multiplicities_of
from fastboot._driver.stack import Stack
from fastboot._evaluators.base import EventTable
from fastboot._inference import default, disagreements
from fastboot._inference.active import MOST_ACTIVE, few_active_units, with_essential_units
from fastboot._inference.contain import extent
from fastboot._inference.facts import (
    NO_FACTS,
    EventLimits,
    Facts,
    JackknifeValues,
    MissingEvents,
    StudentInterval,
)
from fastboot._inference.replicates import Replicates
from fastboot._parallel.execution import Execution
from fastboot._schemes.deletions import JACKKNIFE_GROUPS, Grouping
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import ORDINARY, ordinary_draws
from fastboot._traits.altered import Trials
from fastboot._traits.typical_values import Lane, OtherGroups
from fastboot._typing import Array, Floats

_LARGE_CLUSTER = 2  # times the mean size
_SMALLEST_STEP = 0.3  # in standard errors: the effect of one event, when about ten have been seen
_FEW_VALUES = 12  # the jackknife of a quantile near the end has fewer distinct values


def facts_for_bca(stack: Stack, replicates: Replicates, execution: Execution) -> Facts:
    facts = influence_of(stack, _without_bar(execution), replicates, for_default=False).facts
    return Facts(facts.jackknife, facts.acceleration)


def facts_for_default(
    stack: Stack,
    replicates: Replicates,
    execution: Execution,
    other_groups: OtherGroups | None,
    may_try: bool = True,
) -> Facts:
    """All that the rules in `_inference/default.py` read.

    If that takes more than the jackknife, and it may not try further, only BCa's facts.
    """
    evaluator, traits, design = stack.evaluator, stack.traits, stack.design
    execution, influence, facts = _without_bar(execution), None, NO_FACTS
    if design.jackknife_draws:
        influence = influence_of(stack, execution, replicates, for_default=True)
        facts = influence.facts
        if traits.is_opaque:
            evaluator.spend_calls(influence.n_values)
    may_count = evaluator.allows_trials and traits.may_count_events
    # Units that all lack an event do not affect a statistic, or hardly do.
    may_lack_events = (
        evaluator.allows_trials
        and (may_count or not influence or influence.any_inactive or not evaluator.traced)
        and not traits.uses_only_quantiles
        and not traits.uses_only_survival_curves
    )
    has_curves = (
        traits.uses_survival_curves and evaluator.allows_trials and design.source.draws_rows
    )
    if influence and (may_lack_events or has_curves) and not may_try:
        return Facts(facts.jackknife, facts.acceleration)
    if influence and evaluator.allows_trials and _has_large_clusters(stack):
        facts = _inflated_to_jackknife_se(influence, replicates)
    if influence and has_curves:
        facts = _without_tails_of_medians(stack, facts)

    trials = Trials(evaluator, execution, partial(_in_other_groups, other_groups, stack))
    event_limits = missing_events = beta_product = beyond_data = few_active = None
    if may_count and design.conventions.scheme is ORDINARY:
        event_limits = traits.event_limits()
    elif table := evaluator.event_table():
        event_limits = _event_limits_by_table(stack, table)
    jackknives = _by_sample(stack, influence, execution) if influence else None
    if may_lack_events:
        missing_events = _missing_events(stack, replicates, trials, influence)
    elif pilot := evaluator.pilot():
        on_pilot = Trials(pilot, execution, trials.in_other_groups)
        missing_events = _missing_events_by_pilot(stack, replicates, on_pilot)
    if facts.jackknife and len(evaluator.sizes) == 1 and replicates.are_random:
        missing_events = _with_disagreements(missing_events, stack, replicates, facts.jackknife)
    if has_curves:
        beta_product = traits.beta_product_limits(_units_of(stack))
    if _may_lie_beyond_data(stack, influence):
        beyond_data = traits.beyond_data(trials)
        beyond_data = beyond_data if beyond_data is not None and beyond_data.any() else None
    if jackknives:
        few_active = _few_active(stack, replicates, jackknives, event_limits, beyond_data)
    if influence and not all(map(_core.all_finite, influence.values)):
        few_active = with_essential_units(few_active, influence.values, replicates, event_limits)
    return Facts(
        jackknife=facts.jackknife,
        acceleration=facts.acceleration,
        expansion=facts.expansion,
        jackknife_se=facts.jackknife_se,
        lacks_jackknife=facts.lacks_jackknife,
        few_active=few_active,
        cluster_inflation=facts.cluster_inflation,
        bias_reduced=evaluator.bias_reduced_interval(design),
        event_limits=event_limits,
        beta_product=beta_product,
        missing_events=missing_events,
        beyond_data=beyond_data,
        bounds=traits.bounds(),
    )


def _with_disagreements(
    missing: MissingEvents | None, stack: Stack, replicates: Replicates, jackknife: JackknifeValues
) -> MissingEvents | None:
    """For a difference of two statistics of the same rows, whose replicates stop at 0."""
    is_difference = stack.traits.differences()
    if is_difference is None:
        return missing
    stops_at_zero = np.abs(disagreements.ends_of(replicates)) <= replicates.tolerance[..., None]
    effects = disagreements.largest_effects(jackknife.values, replicates.estimate)
    is_open = stops_at_zero & is_difference[..., None]
    return disagreements.with_unseen_disagreements(missing, is_open, effects, jackknife)


def _in_other_groups(
    other_groups: OtherGroups | None, stack: Stack, lane: Lane, place: Place, constant: Array
) -> list[Array]:
    """The other values of a column that is constant in one lane of the stack."""
    if other_groups is None:
        return []
    part = stack.parts[0]
    if stack.has_axis_of_parts:
        lane, part = lane[:-1], stack.parts[lane[-1]]
    return other_groups.values_unlike(part.lane or lane, place, constant)


def _without_bar(execution: Execution) -> Execution:
    """A progress bar that was asked for is for the resamples."""
    return replace(execution, progress=None) if execution.progress else execution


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
    expansion, jackknife_se = influence.facts.expansion, influence.facts.jackknife_se
    assert expansion is not None
    assert jackknife_se is not None
    bootstrap_se = replicates.distribution(replicates.values).sd[..., 0]
    inflation = default.cluster_inflation(jackknife_se, bootstrap_se, expansion)
    expansion = expansion._replace(se_factor=np.asarray(expansion.se_factor * inflation))
    return influence.facts._replace(expansion=expansion, cluster_inflation=inflation)


def _without_tails_of_medians(stack: Stack, facts: Facts) -> Facts:
    """Keep the rules from reading a long or heavy tail into the jackknife of a median survival.

    That median often moves for only one or two rows, which then look like gross outliers.
    """
    traits, expansion = stack.traits, facts.expansion
    assert expansion is not None
    assert facts.jackknife_se is not None
    is_erratic = traits.reads_median_survival() & traits.rests_on_whole_curves(_units_of(stack))
    df = np.where(is_erratic, expansion.df_if_normal, expansion.df)
    return facts._replace(
        expansion=expansion._replace(df=df),
        jackknife_se=np.where(is_erratic, np.nan, facts.jackknife_se),
    )


def _by_sample(stack: Stack, influence: Influence, execution: Execution) -> list[Floats] | None:
    """Each sample's statistic without each of its units, if few of those may be active.

    Within strata, another unit stands in for the one left out, so that all seem active. A few
    active units still give few degrees of freedom, and then they are left out once more, plainly.
    """
    draws, expansion = stack.design.jackknife_draws or (), influence.facts.expansion
    if not any(draw.strata for draw in draws):
        return influence.values if influence.any_inactive else None
    assert expansion is not None
    n_units = sum(draw.n_units for draw in draws)
    if extent(expansion.df)[0] > 2 * MOST_ACTIVE or influence.n_values < n_units:
        return None
    if stack.traits.is_opaque:
        if n_units > stack.evaluator.spare_calls:
            return None
        stack.evaluator.spend_calls(n_units)
    plain = [draw.without_strata() for draw in draws]
    return stack.traits.jackknife_if_possible(plain, execution, Grouping(stack.key, n_units))


def _few_active(
    stack: Stack,
    replicates: Replicates,
    jackknives: list[Floats],
    event_limits: EventLimits | None,
    beyond_data: Floats | None,
) -> StudentInterval | None:
    """A small count, an extreme and a survival curve have rules of their own."""
    draws, estimate = stack.design.jackknife_draws or (), replicates.estimate
    is_exempt = stack.traits.rests_on_whole_curves(draws)
    if event_limits is not None:
        is_exempt |= event_limits.applies
    if beyond_data is not None:
        is_exempt |= beyond_data.any(axis=-1)
    if stack.traits.is_extreme and stack.design.conventions.fits_extremes:
        return None
    is_grouped = sum(values.shape[-1] for values in jackknives) < sum(d.n_units for d in draws)
    multiplicities = multiplicities_of(draws)
    return few_active_units(
        jackknives, multiplicities, estimate, replicates.tolerance, is_exempt, is_grouped
    )


def _may_lie_beyond_data(stack: Stack, influence: Influence | None) -> bool:
    """Whether the statistic may be a quantile, and its resamples cannot leave the data's range."""
    traits, design = stack.traits, stack.design
    if not design.source.draws_rows or (traits.is_extreme and design.conventions.fits_extremes):
        return False
    if traits.quantile_levels:
        return True
    if not traits.may_rank:
        return False
    return not (influence and influence.values) or any(map(_has_few_values, influence.values))


def _has_few_values(jackknife: Floats) -> bool:
    ordered = np.sort(jackknife)
    return (ordered[..., 1:] > ordered[..., :-1]).sum(axis=-1).min() < _FEW_VALUES


def _units_of(stack: Stack) -> Sequence[Draw]:
    """Draws that say which rows make up each unit, even if the scheme has no jackknife."""
    return stack.design.jackknife_draws or ordinary_draws(stack.evaluator.data, stack.key)


def _missing_events(
    stack: Stack, replicates: Replicates, trials: Trials, influence: Influence | None
) -> MissingEvents | None:
    draws, jackknives = _units_of(stack), None
    if influence and influence.values:
        by_stratum = iter(influence.values)
        jackknives = [
            np.concatenate([next(by_stratum) for _ in draw.strata], axis=-1)
            if draw.strata
            else next(by_stratum)
            for draw in draws
        ]
    return stack.traits.missing_events(trials, draws, jackknives, replicates)


def _event_limits_by_table(stack: Stack, table: EventTable) -> EventLimits | None:
    """The limits for few events in partitioned data, found from the counts of its kinds of row."""
    on_table = stack.traits.of(table.evaluator).event_limits()
    if on_table is None:
        return None
    return EventLimits(
        np.where(table.is_exact[..., None, None], on_table.limits, np.nan),
        np.where(table.is_exact, on_table.is_ratio, np.nan),
    )


@np.errstate(all="ignore")
def _missing_events_by_pilot(
    stack: Stack, replicates: Replicates, trials: Trials
) -> MissingEvents | None:
    """The events that partitioned data lacks, found by trials on its pilot sample."""
    pilot = trials.evaluator
    draws = ordinary_draws(pilot.data, stack.key)
    events = stack.traits.of(pilot).missing_events(trials, draws, None, replicates)
    if events is None:
        return None
    # A subgroup of the pilot may lack events by chance. One that the replicates would dwarf is
    # taken for such a case, since allowing for it would hardly move the limit.
    se = replicates.distribution(replicates.values).sd
    is_dwarfed = events.span / events.n_units < _SMALLEST_STEP * se
    span = np.where(is_dwarfed, 0, events.span)
    # The search counted the pilot's units. The largest sample's ratio errs on the wide side.
    scale = max(np.divide(stack.evaluator.sizes, pilot.sizes))
    return MissingEvents(scale * span, scale * events.n_units) if span.any() else None
