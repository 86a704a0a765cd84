"""The default interval: the rules that move a formula's limits where resamples show too little.

The formula is mostly expanded BCa, in `methods.py`. `rules_for` lists the rules in the order in
which they act, and `NOTES` has what a result prints for each one that moved a limit.

Limits have the estimate's axes and then one for the `tails`: the probability that the truth lies
below each limit. So a tail below a half belongs to a lower limit.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from fastboot._inference.contain import contain_t_interval, extent
from fastboot._inference.facts import Expansion, MissingEvents, StudentInterval
from fastboot._inference.quantiles import student_quantiles
from fastboot._inference.replicates import BootstrapDistribution, Replicates
from fastboot._typing import Floats, Mask

# What is known of a statistic: it has no denominator that can vanish, it is a sum of squares, or
# nothing is known.
Form = Literal["no poles", "sum of squares", "any"]

# Stored results hold these names.
NOTES = {
    "large clusters": "resamples of unequal clusters vary too little, so the interval follows "
    "the jackknife's standard error",
    "few units": "resamples of so few units do not reach far enough, so the interval contains "
    "Student's t interval",
    "beyond the replicates": "there are too few resamples for this level, so the interval "
    "contains Student's t interval",
    "high leverage": "the estimate rests on a few rows or clusters, so the interval contains Bell "
    "and McCaffrey's t interval",
    "no events": "some units all have the same outcome, so the interval allows for an outcome "
    "that was not seen (Clopper-Pearson)",
    "quantile beyond the data": "the statistic rests on the most extreme rows, and its true value "
    "may lie past them all, so no limit can be found on that side",
    "bounds": "a limit that would pass the end of the statistic's range stops there",
    "near zero": "the true sum of squares may be 0, which no resample shows",
    "denominator near zero": "a denominator may have either sign, so the limits are infinite",
    "infinite estimate": "every replicate is infinite, so the resamples give no limit",
    "replicates on one side": "nearly all lie on one side of the estimate, so there are no limits",
    # These two are not rules, but the other reasons for an infinite limit.
    "infinite replicates": "so many resamples give an infinite value that a limit is infinite",
    "nothing rejected": "the test rejects no value on one side, so that limit is infinite",
}

# There are few units if the standard error lacks this factor, or has fewer degrees of freedom.
_FEW_UNITS_SE_FACTOR, _FEW_UNITS_DF = 1.2, 5.5
_LEAST_INFLATION, _MOST_INFLATION = 1.02, 1.3  # a smaller one is mostly Monte Carlo error
_LEAST_ON_EACH_SIDE = 0.005  # the proportion of replicates on each side of an estimate
_FEWEST_TO_TELL = 30  # replicates
_TIED_QUARTILES = 1e-9  # quartiles so much nearer together than the tails are one value
_POLE_LEVELS = np.geomspace(0.0063 / 16, 0.0063 * 4, 13)
_LOWER_LEVELS = np.concatenate([[0.25], _POLE_LEVELS, _POLE_LEVELS / 5])
_PROBED_LEVELS = np.concatenate([_LOWER_LEVELS, 1 - _LOWER_LEVELS, [0.5]])


class Rule(NamedTuple):
    """One step of the default interval. `apply(limits, tails)` returns new limits."""

    name: str  # a key of `NOTES`
    apply: Callable[[Floats, Floats], Floats]


class Irregularities(NamedTuple):
    """What is unusual about the replicates of each entry. None stands for no entry."""

    is_point: Mask | None = None  # they are all the same
    pole_probability: Floats | None = None  # see `probability_of_pole`
    is_one_sided: Mask | None = None  # nearly all of them lie on one side of the estimate


def rules_for(
    replicates: Replicates,
    distribution: BootstrapDistribution,
    irregular: Irregularities,
    form: Form,
    is_expanded: bool,
    is_central: bool,
) -> list[Rule]:
    """The rules that may move a limit, in order. For most data there are none.

    `is_expanded` says that the formula is expanded BCa, and `is_central` that many replicates lie
    beyond each of the limits that are wanted.
    """
    facts, estimate = replicates.facts, replicates.estimate[..., None]
    rules = []
    if facts.bias_reduced is not None:
        rules.append(Rule("high leverage", partial(_contain, facts.bias_reduced, estimate)))
    if facts.missing_events is not None:
        rules.append(
            Rule("no events", partial(_allow_for_missing_events, facts.missing_events, estimate))
        )
    if facts.beyond_data is not None:
        rules.append(Rule("quantile beyond the data", partial(_make_infinite, facts.beyond_data)))
    if facts.bounds is not None:
        rules.append(Rule("bounds", partial(_clip, facts.bounds)))
    if is_expanded and facts.expansion is not None:
        student = facts.expansion, estimate, distribution
        is_few = has_few_units(facts.expansion)
        if rules or is_few or not is_central:
            rules.insert(0, Rule("beyond the replicates", partial(_beyond_replicates, *student)))
        if is_few:
            rules.insert(0, Rule("few units", partial(_few_units, *student)))
    if form == "sum of squares":
        rules.append(Rule("near zero", partial(_allow_zero, estimate, distribution)))
    if irregular.pole_probability is not None:
        rules.append(
            Rule("denominator near zero", partial(_make_infinite, irregular.pole_probability))
        )
    if irregular.is_point is not None:  # a ratio to no events at all says nothing of either side
        is_open = irregular.is_point[..., None] & np.isinf(estimate)
        rules.append(Rule("infinite estimate", partial(_make_infinite, is_open.astype(np.float64))))
    return rules + rules_for_any_method(irregular)


def rules_for_any_method(irregular: Irregularities) -> list[Rule]:
    """The only rule that also applies to an interval from an inverted test."""
    if irregular.is_one_sided is None:
        return []
    return [Rule("replicates on one side", partial(_withhold, irregular.is_one_sided))]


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
    expansion: Expansion,
    estimate: Floats,
    distribution: BootstrapDistribution,
    limits: Floats,
    tails: Floats,
) -> Floats:
    """Contain Student's t interval, in the entries that have few units."""
    se_factor, _, df = expansion
    is_few = (se_factor > _FEW_UNITS_SE_FACTOR) | (df < _FEW_UNITS_DF)
    return contain_t_interval(limits, tails, estimate, distribution.sd, df, se_factor * is_few)


def _beyond_replicates(
    expansion: Expansion,
    estimate: Floats,
    distribution: BootstrapDistribution,
    limits: Floats,
    tails: Floats,
) -> Floats:
    """Contain Student's t interval, at the levels that so many replicates cannot reach."""
    se_factor, _, df = expansion
    sd, count = distribution.sd, distribution.count
    return contain_t_interval(limits, tails, estimate, sd, df, se_factor, count)


def _contain(interval: StudentInterval, estimate: Floats, limits: Floats, tails: Floats) -> Floats:
    """Widen the limits so that they contain this t interval."""
    return contain_t_interval(limits, tails, estimate, interval.se, np.maximum(interval.df, 1))


def _allow_for_missing_events(
    missing: MissingEvents, estimate: Floats, limits: Floats, tails: Floats
) -> Floats:
    """Add Clopper and Pearson's limit for no events, in quadrature (Newcombe 1998)."""
    proportion = -np.expm1(np.log(_smaller_tail(tails)) / _by_side(missing.n_units, tails))
    distance = _by_side(missing.span, tails) * proportion
    widened = estimate + _outwards(tails) * np.hypot(limits - estimate, distance)
    return np.where(distance > 0, widened, limits)


def _make_infinite(probability: Floats, limits: Floats, tails: Floats) -> Floats:
    """Make a limit infinite if the truth is more likely than its tail to lie past any finite one.

    The last axis of `probability` has a value for each side, or one for both.
    """
    is_open = _by_side(probability, tails) > _smaller_tail(tails)
    return np.where(is_open, _outwards(tails) * np.inf, limits)


def _clip(bounds: Floats, limits: Floats, tails: Floats) -> Floats:
    """Stop a lower limit at the lower bound, and an upper limit at the upper one."""
    bound, sign = _by_side(bounds, tails), _outwards(tails)
    return np.where(sign * limits > sign * bound, bound, limits)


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


def is_one_sided(replicates: Replicates, distribution: BootstrapDistribution) -> Mask:
    """Which entries have nearly all of their replicates on one side of the estimate."""
    below = distribution.proportion_below(replicates.estimate, replicates.tolerance)
    is_extreme = np.minimum(below, 1 - below) < _LEAST_ON_EACH_SIDE
    return (is_extreme & (distribution.count >= _FEWEST_TO_TELL))[..., 0]


def probability_of_pole(distribution: BootstrapDistribution) -> Floats | None:
    """Roughly the probability that a denominator has the other sign; None if it is 0 everywhere.

    Such a ratio has Cauchy's tails, which lie many interquartile ranges out on both sides, and grow
    like 1 / level. The factor of four makes a 95% interval infinite a little sooner than Fieller's.
    """
    quantiles, n_levels = distribution.quantile(_PROBED_LEVELS), len(_LOWER_LEVELS)
    median = quantiles[..., -1:]
    below, above = median - quantiles[..., :n_levels], quantiles[..., n_levels:-1] - median
    widths = below + above
    interquartile = widths[..., :1]
    near, far = np.s_[..., 1 : n_levels // 2 + 1], np.s_[..., n_levels // 2 + 1 :]
    shorter_tail = np.minimum(below, above)[near]
    is_pole = (shorter_tail > 6 * interquartile) & (interquartile > _TIED_QUARTILES * shorter_tail)
    is_pole &= widths[far] >= 1.8 * widths[near]
    if not np.count_nonzero(is_pole):
        return None
    return 4 * np.where(is_pole, _POLE_LEVELS, 0).max(axis=-1, keepdims=True)


def _smaller_tail(tails: Floats) -> Floats:
    return np.minimum(tails, 1 - tails)


def _outwards(tails: Floats) -> Floats:
    """-1 for a lower limit, and 1 for an upper one."""
    return np.where(tails > 0.5, 1.0, -1.0)


def _by_side(pair: Floats, tails: Floats) -> Floats:
    """The first value of the last axis for each lower limit, and the last for each upper one."""
    return np.where(tails > 0.5, pair[..., -1:], pair[..., :1])
