"""The default interval: the rules that move a formula's limits where resamples show too little.

The formula is mostly expanded BCa, in `methods.py`. `rules_for` lists the rules in the order in
which they act, and `NOTES` has what a result prints for each one that moved a limit.
`docs/rules.md` states them for users.

Limits have the estimate's axes and then one for the `tails`: the probability that the truth lies
below each limit. So a tail below a half belongs to a lower limit.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from fastboot._inference.contain import clip_to_bounds, contain_t_interval, extent, reach_abc_limit
from fastboot._inference.facts import (
    EVENT_TAILS,
    EventLimits,
    Expansion,
    Facts,
    MissingEvents,
    StudentInterval,
)
from fastboot._inference.irregular import Irregularities
from fastboot._inference.quantiles import student_quantiles
from fastboot._inference.replicates import BootstrapDistribution, Replicates
from fastboot._typing import Array, Floats, Indices, Mask

# What is known of a statistic: it has no denominator that can vanish; it has none, and is fitted to
# outcomes that have no tail; it is a sum of squares; or nothing is known.
Form = Literal["no poles", "no tails", "sum of squares", "any"]

# Stored results hold these names.
NOTES = {
    "large clusters": "resamples of unequal clusters vary too little, so the interval follows "
    "the jackknife's standard error",
    "few units": "resamples of so few units do not reach far enough, so the interval contains "
    "Student's t interval",
    "few active units": "only a few rows or clusters affect the statistic, so the interval "
    "contains Student's t interval from those",
    "one active unit": "the statistic rests on a single row or cluster, so no limit can be found",
    "beyond the replicates": "there are too few resamples for this level, so the interval "
    "contains Student's t interval",
    "high leverage": "the estimate rests on a few rows or clusters, so the interval contains Bell "
    "and McCaffrey's t interval",
    "non-linear model": "the studentized interval can fall short on one side, so the interval also "
    "contains the percentile interval",
    "long side": "resamples fall short in a skewed tail, so that limit is moved out",
    "bias": "the replicates are not centred on the estimate, so the interval allows for any "
    "bias from zero to twice the bootstrap's estimate",
    "few events": "a count is small, so the interval follows Clopper and Pearson's",
    "no events": "some units all have the same outcome, so the interval allows for an outcome "
    "that was not seen (Clopper-Pearson)",
    "sparse survival curve": "few events precede a time or few rows are still at risk, so the "
    "interval contains the beta product limits, which allow for events that were not seen",
    "limits of the entries": "the original intervals are wider than their replicates show, so "
    "their limits are propagated through the function",
    "quantile beyond the data": "the statistic rests on the most extreme rows, and its true value "
    "may lie past them all, so no limit can be found on that side",
    "near zero": "the true sum of squares may be 0, which no resample shows",
    "denominator near zero": "a denominator may have either sign, so the limits are infinite",
    "infinite estimate": "every replicate is infinite, so the resamples give no limit",
    "bounds": "a limit that would pass the end of the statistic's range stops there",
    "replicates on one side": "they lie too far from the estimate for any limits, most likely "
    "because repeated rows change the statistic's meaning",
    # These are not rules, but what else a reader of the limits should know.
    "infinite replicates": "so many resamples give an infinite value that a limit is infinite",
    "nothing rejected": "the test rejects no value on one side, so that limit is infinite",
    "no jackknife": "the statistic fails without one of its rows, or the jackknife needs too "
    "many calls, so the interval has no acceleration",
}

# There are few units if the standard error lacks this factor, or has fewer degrees of freedom.
_FEW_UNITS_SE_FACTOR, _FEW_UNITS_DF = 1.2, 5.5
_LEAST_INFLATION, _MOST_INFLATION = 1.02, 1.3  # a smaller one is mostly Monte Carlo error
_SKEWED = 0.03  # an acceleration
_LEAST_ABC_DF = 5  # one outlier gives 2, which would put the limit 70 standard errors away
_COARSE = 0.25  # the proportion of replicates that equal the estimate
_EVENT_Z = student_quantiles(EVENT_TAILS, np.inf)
_TABLE_ERROR = 0.005  # the relative error of interpolating between those
_CHORD = 8  # of `EVENT_TAILS`: farther limits lie on the line through this one and the first


class Rule(NamedTuple):
    """One step of the default interval. `apply(limits, tails)` returns new limits."""

    name: str  # a key of `NOTES`
    apply: Callable[[Floats, Floats], Floats]


def rules_for(
    replicates: Replicates,
    distribution: BootstrapDistribution,
    irregular: Irregularities,
    form: Form,
    is_expanded: bool,
    is_studentized: bool,
    is_central: bool,
) -> list[Rule]:
    """The rules that may move a limit, in order. For most data there are none.

    `is_expanded` and `is_studentized` say which formula gave the limits, and `is_central` that many
    replicates lie beyond each of those that are wanted.
    """
    facts, estimate, se = replicates.facts, replicates.estimate[..., None], distribution.sd
    expansion = facts.expansion if is_expanded else None
    is_biased, rules = irregular.is_biased, []
    is_open = None if irregular.is_point is None else irregular.is_point[..., None]
    if facts.event_limits is not None:  # the limits of a count need no normal approximation
        is_no_count = ~facts.event_limits.applies[..., None]
        se = np.where(is_no_count, se, np.nan)
        is_biased = None if is_biased is None else is_biased & is_no_count[..., 0]
        is_open = None if is_open is None else is_open & is_no_count

    for tabulated in facts.beta_product, facts.entry_limits:  # they bound an infinite estimate too
        if tabulated is not None and is_open is not None:
            is_open = is_open & np.isnan(tabulated[..., 0, :1])

    # These only widen the interval, so their order does not matter.
    if expansion and has_few_units(expansion):
        rules.append(Rule("few units", partial(_few_units, expansion, estimate, se)))
    if facts.few_active is not None:
        rules.append(Rule("few active units", partial(_contain, facts.few_active, estimate)))
    if expansion and (rules or not is_central):
        reach = partial(_beyond_replicates, expansion, estimate, se, distribution.count)
        rules.append(Rule("beyond the replicates", reach))
    if facts.bias_reduced is not None:
        rules.append(Rule("high leverage", partial(_contain, facts.bias_reduced, estimate)))
    if expansion and facts.jackknife_se is not None and facts.acceleration is not None:
        least, greatest = extent(facts.acceleration)
        if max(-least, greatest) > _SKEWED and form != "no tails":
            rules.append(Rule("long side", partial(_long_side, facts, estimate, distribution, se)))
    if is_studentized and form == "any":  # by default, only a curve's parameters are both
        rules.append(Rule("non-linear model", partial(_contain_percentile, distribution)))
    if is_biased is not None:
        allow = partial(_allow_for_bias, is_biased, expansion, replicates, distribution)
        rules.append(Rule("bias", allow))

    rules += _rules_for_missing_events(replicates)
    if facts.event_limits is not None:
        follow = partial(_few_events, facts.event_limits, facts.missing_events, irregular.is_point)
        rules.append(Rule("few events", follow))
    if form == "sum of squares":
        rules.append(Rule("near zero", partial(_allow_zero, estimate, distribution)))

    # These make a limit infinite.
    if facts.few_active is not None:
        has_one = facts.few_active.df[..., None] == 0
        rules.append(Rule("one active unit", partial(_make_infinite, has_one)))
    if facts.beyond_data is not None:
        rules.append(Rule("quantile beyond the data", partial(_make_infinite, facts.beyond_data)))
    if irregular.pole_probability is not None:
        pole = partial(_make_infinite, irregular.pole_probability)
        rules.append(Rule("denominator near zero", pole))
    if is_open is not None:  # a ratio to no events at all says nothing of either side
        is_open = is_open & np.isinf(estimate)
        rules.append(Rule("infinite estimate", partial(_make_infinite, is_open)))
    return rules + _last_rules(facts, irregular)


def rules_for_inverted_test(replicates: Replicates, irregular: Irregularities) -> list[Rule]:
    """A studentized test already allows for few units, skewness and bias."""
    return _rules_for_missing_events(replicates) + _last_rules(replicates.facts, irregular)


def rules_for_replicate_weights(replicates: Replicates, irregular: Irregularities) -> list[Rule]:
    """The other rules need a jackknife, or the replicates' distribution."""
    rules, beyond_data = _rules_for_missing_events(replicates), replicates.facts.beyond_data
    if beyond_data is not None:
        rules.append(Rule("quantile beyond the data", partial(_make_infinite, beyond_data)))
    return rules + _last_rules(replicates.facts, irregular)


def _rules_for_missing_events(replicates: Replicates) -> list[Rule]:
    facts, estimate, rules = replicates.facts, replicates.estimate[..., None], []
    if facts.missing_events is not None:
        rules.append(Rule("no events", partial(_no_events, facts.missing_events, estimate)))
    if facts.beta_product is not None:
        rules.append(Rule("sparse survival curve", partial(_contain_tabulated, facts.beta_product)))
    if facts.entry_limits is not None:
        rules.append(Rule("limits of the entries", partial(_contain_tabulated, facts.entry_limits)))
    return rules


def _last_rules(facts: Facts, irregular: Irregularities) -> list[Rule]:
    rules = []
    if facts.bounds is not None:
        rules.append(Rule("bounds", partial(clip_to_bounds, bounds=facts.bounds)))
    if irregular.is_one_sided is not None:
        rules.append(Rule("replicates on one side", partial(_withhold, irregular.is_one_sided)))
    return rules


def has_few_units(expansion: Expansion) -> bool:
    """Whether any entry has too few units for its resamples to reach Student's limits."""
    largest_factor, least_df = extent(expansion.se_factor)[1], extent(expansion.df_if_normal)[0]
    return largest_factor > _FEW_UNITS_SE_FACTOR or least_df < _FEW_UNITS_DF


@np.errstate(all="ignore")
def cluster_inflation(jackknife_se: Floats, bootstrap_se: Floats, expansion: Expansion) -> Floats:
    """The rule "large clusters": a factor for `se_factor`, so it acts before all the others.

    A large cluster pulls the estimate towards itself, so that resamples vary too little. Leaving it
    out shows that. The factor is capped, since a quantile's jackknife is erratic.
    """
    ratio = jackknife_se / bootstrap_se / expansion.se_factor
    return np.where(ratio > _LEAST_INFLATION, np.minimum(ratio, _MOST_INFLATION), 1.0)


def _few_units(
    expansion: Expansion, estimate: Floats, se: Floats, limits: Floats, tails: Floats
) -> Floats:
    """Contain Student's t interval, in the entries that have few units."""
    se_factor, _, df = expansion
    is_few = (se_factor > _FEW_UNITS_SE_FACTOR) | (df < _FEW_UNITS_DF)
    return contain_t_interval(limits, tails, estimate, se, df, se_factor * is_few)


def _beyond_replicates(
    expansion: Expansion, estimate: Floats, se: Floats, count: Floats, limits: Floats, tails: Floats
) -> Floats:
    """Contain Student's t interval, at the levels that so many replicates cannot reach."""
    se_factor, _, df = expansion
    return contain_t_interval(limits, tails, estimate, se, df, se_factor, count)


def _contain(interval: StudentInterval, estimate: Floats, limits: Floats, tails: Floats) -> Floats:
    """Widen the limits so that they contain this t interval."""
    return contain_t_interval(limits, tails, estimate, interval.se, np.maximum(interval.df, 1))


def _contain_percentile(
    distribution: BootstrapDistribution, limits: Floats, tails: Floats
) -> Floats:
    outwards = _outwards(tails)
    return outwards * np.fmax(outwards * limits, outwards * distribution.quantile(tails))


def _long_side(
    facts: Facts,
    estimate: Floats,
    distribution: BootstrapDistribution,
    se: Floats,
    limits: Floats,
    tails: Floats,
) -> Floats:
    """Reach the ABC limit on the side to which the influence values are skewed."""
    assert facts.expansion is not None
    assert facts.jackknife_se is not None
    assert facts.acceleration is not None
    unbiased, df = 2 * estimate - distribution.mean, np.maximum(facts.expansion.df, _LEAST_ABC_DF)
    return reach_abc_limit(
        limits, tails, unbiased, se, facts.jackknife_se, facts.acceleration, df, _SKEWED
    )


def _allow_for_bias(
    is_biased: Mask,
    expansion: Expansion | None,
    replicates: Replicates,
    distribution: BootstrapDistribution,
    limits: Floats,
    tails: Floats,
) -> Floats:
    """Contain the percentile interval, `estimate ± z se`, and `estimate - 2 bias ± z se`.

    The bias may be real, and larger than resamples show. Or it may only come from repeated rows.
    A statistic on a coarse grid, such as the median of a rating, seems biased only because its
    replicates step to the next value. It gets the percentile interval alone.
    """
    estimate, tolerance = replicates.estimate[..., None], replicates.tolerance
    just_above = np.nextafter(replicates.estimate + tolerance, np.inf)
    up_to_ties = distribution.proportion_below(just_above, 0 * tolerance)
    tied = 2 * (up_to_ties - distribution.proportion_below(replicates.estimate, tolerance))
    se = np.where(tied > _COARSE, np.nan, distribution.sd)
    widened = _contain_percentile(distribution, limits, tails)
    se_factor = expansion.se_factor if expansion else None
    df = expansion.df if expansion else np.full(is_biased.shape, np.inf)
    for centre in estimate, estimate - 2 * (distribution.mean - estimate):
        widened = contain_t_interval(widened, tails, centre, se, df, se_factor)
    return np.where(is_biased[..., None], widened, limits)


def interpolated(tabulated: Floats, tails: Floats) -> Floats:
    """The limits at any tails, from those at `EVENT_TAILS`: linear in the normal quantile."""
    z = student_quantiles(_smaller_tail(tails), np.inf)
    outer = np.searchsorted(_EVENT_Z[1:-1], z)
    inner = np.where(z < _EVENT_Z[0], _CHORD, outer + 1)
    both_sides = tabulated.reshape(*tabulated.shape[:-2], -1)
    first = len(_EVENT_Z) * (tails > 0.5)
    at_outer, at_inner = (_along_last(both_sides, first + i) for i in (outer, inner))
    fraction = (z - _EVENT_Z[outer]) / (_EVENT_Z[inner] - _EVENT_Z[outer])
    return np.where(np.isinf(at_outer), at_outer, at_outer + fraction * (at_inner - at_outer))


def _few_events(
    counts: EventLimits,
    missing: MissingEvents | None,
    is_point: Mask | None,
    limits: Floats,
    tails: Floats,
) -> Floats:
    """Contain the limits for a small count.

    Resamples of a ratio of small counts are erratic, so there these limits replace the formula's,
    except on a side that allows for a missing event. They also replace any that is not finite.
    """
    of_count = interpolated(counts.limits, tails)
    is_farther = _outwards(tails) * (of_count - limits) > 0
    is_erratic = counts.is_ratio[..., None] == 1
    if missing is not None:
        lacks_event = _by_side(missing.span, tails) > 0
        if is_point is not None:  # with no events at all, the table only approximates this limit
            is_alike = np.abs(of_count - limits) < _TABLE_ERROR * np.abs(limits)
            is_farther &= ~(lacks_event & is_point[..., None] & is_alike)
        is_erratic = is_erratic & ~lacks_event
    is_replaced = (is_farther | is_erratic | ~np.isfinite(limits)) & ~np.isnan(of_count)
    return np.where(is_replaced, of_count, limits)


def _contain_tabulated(tabulated: Floats, limits: Floats, tails: Floats) -> Floats:
    """Contain the limits that a table gives. They also replace a limit that is undefined."""
    outwards = _outwards(tails)
    return outwards * np.fmax(outwards * limits, outwards * interpolated(tabulated, tails))


def _no_events(missing: MissingEvents, estimate: Floats, limits: Floats, tails: Floats) -> Floats:
    """Add Clopper and Pearson's limit for no events, in quadrature (Newcombe 1998)."""
    proportion = -np.expm1(np.log(_smaller_tail(tails)) / _by_side(missing.n_units, tails))
    distance = _by_side(missing.span, tails) * proportion
    widened = estimate + _outwards(tails) * np.hypot(limits - estimate, distance)
    return np.where(distance > 0, widened, limits)


def _make_infinite(probability: Array, limits: Floats, tails: Floats) -> Floats:
    """Make a limit infinite if the truth is more likely than its tail to lie past any finite one.

    The last axis of `probability` has a value for each side, or one for both.
    """
    is_open = _by_side(probability, tails) > _smaller_tail(tails)
    return np.where(is_open, _outwards(tails) * np.inf, limits)


def _allow_zero(
    estimate: Floats, distribution: BootstrapDistribution, limits: Floats, tails: Floats
) -> Floats:
    """For a sum of squares, which no resample makes 0 although the truth may be.

    If it is, the estimate is at most like the bootstrap's bias times a squared normal variate.
    """
    z = student_quantiles(_smaller_tail(tails) / 2, np.inf)
    may_be_zero = estimate < (distribution.mean - estimate) * z**2
    widened = np.where(tails > 0.5, np.fmax(limits, distribution.quantile(tails)), 0.0)
    return np.where(may_be_zero, widened, limits)


def _withhold(is_one_sided: Mask, limits: Floats, tails: Floats) -> Floats:
    return np.where(is_one_sided[..., None], np.nan, limits)


def _along_last(values: Floats, positions: Indices) -> Floats:
    """The `positions` have the shape of the tails, so they may be the same for every entry."""
    if positions.ndim == 1:
        return values[..., positions]
    return np.take_along_axis(values, positions, -1)


def _smaller_tail(tails: Floats) -> Floats:
    return np.minimum(tails, 1 - tails)


def _outwards(tails: Floats) -> Floats:
    """-1 for a lower limit, and 1 for an upper one."""
    return np.where(tails > 0.5, 1.0, -1.0)


def _by_side(pair: Floats, tails: Floats) -> Floats:
    """The first value of the last axis for each lower limit, and the last for each upper one."""
    return np.where(tails > 0.5, pair[..., -1:], pair[..., :1])
