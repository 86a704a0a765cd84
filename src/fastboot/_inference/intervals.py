"""Applies an interval method to replicates, and handles the cases that all methods share."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fastboot import _core
from fastboot._inference import default, irregular
from fastboot._inference.default import Form, Rule
from fastboot._inference.distribution import bias_and_se, count_undefined
from fastboot._inference.irregular import Irregularities, unless_empty
from fastboot._inference.methods import METHODS, Limits, pivots
from fastboot._inference.replicates import BootstrapDistribution, Replicates
from fastboot._typing import Array, Floats, Mask

# Below this tail, or this many replicates in it, a limit may lie beyond the last replicate.
_FAR_TAIL = 0.02
_FEW_IN_TAIL = 20
_REGULAR = Irregularities()
_SIDES = {"two-sided": slice(None), "less": slice(1, 2), "greater": slice(0, 1)}

# Sorted replicates that several methods share: with recentring and without.
SortCache = dict[bool, tuple[Replicates, Floats | None, BootstrapDistribution]]


class SchemeConventions(Protocol):
    """What a scheme says about its intervals; see `Conventions` in `_schemes/scheme.py`."""

    @property
    def recentred(self) -> tuple[str, ...]: ...
    @property
    def fits_extremes(self) -> bool: ...
    @property
    def has_strata(self) -> bool: ...


class IntervalSummary(NamedTuple):
    """One interval, and what is printed with it. Every array starts with the estimate's axes."""

    limits: Floats  # with a last axis of low and high
    monte_carlo_errors: Floats  # of the limits
    bias: Floats
    standard_error: Floats
    n_undefined: Array
    is_point: Mask  # every replicate has the same value
    rules: dict[str, Mask]  # for each rule that moved a limit, the entries in which it did

    def mapped(self, change: Callable[[Array], Array]) -> "IntervalSummary":
        """Change every array."""
        return IntervalSummary(
            limits=change(self.limits),
            monte_carlo_errors=change(self.monte_carlo_errors),
            bias=change(self.bias),
            standard_error=change(self.standard_error),
            n_undefined=change(self.n_undefined),
            is_point=change(self.is_point),
            rules={name: change(is_moved) for name, is_moved in self.rules.items()},
        )


class Intervals:
    """The limits that one method gives from some replicates, at any level.

    If `is_default`, or if the method is "expanded", the rules of `default.py` then act on them.
    A result that 0.2.0 stored was made without the rule for bias, and keeps its figures.
    """

    def __init__(
        self,
        replicates: Replicates,
        method: str,
        conventions: SchemeConventions,
        form: Form = "any",
        is_default: bool = False,
        cache: SortCache | None = None,
        has_bias_rule: bool = True,
    ) -> None:
        self.method, self.conventions, self.form = METHODS[method], conventions, form
        self.has_rules = is_default or self.method.needs_expansion
        cache = {} if cache is None else cache
        recentre = method in conventions.recentred
        if recentre not in cache:
            rescaled, removed_bias = replicates.rescaled(recentre)
            cache[recentre] = rescaled, removed_bias, rescaled.distribution(rescaled.values)
        self.replicates, self.removed_bias, self.distribution = cache[recentre]
        self.bias, self.standard_error, self.is_point, self.is_regular = bias_and_se(
            self.distribution, replicates.estimate, replicates.tolerance
        )
        if replicates.df is not None and replicates.observed_se is not None:
            # Replicate weights vary on a scale of their own, and show no bias.
            self.bias, self.standard_error = np.nan * self.bias, replicates.observed_se
            self.is_regular = False
        self.irregular = _REGULAR if self.is_regular else self._irregularities(has_bias_rule)

    @np.errstate(all="ignore")
    def _irregularities(self, has_bias_rule: bool) -> Irregularities:
        replicates, distribution, is_point = self.replicates, self.distribution, self.is_point
        if self.method.needs_df:
            return Irregularities(unless_empty(is_point))
        if self.conventions.fits_extremes or (self.has_rules and self.form == "sum of squares"):
            return Irregularities(unless_empty(is_point))  # they are meant to lie on one side
        is_biased = pole_probability = None
        if self.has_rules and has_bias_rule:
            bias, se = self.bias, self.standard_error
            is_biased = irregular.is_biased(replicates, bias, se) & ~is_point
            is_one_sided = is_biased & irregular.is_too_biased(distribution, bias, se)
        else:
            is_one_sided = irregular.is_one_sided(replicates, distribution) & ~is_point
        if self.has_rules and self.form == "any":
            pole_probability = irregular.probability_of_pole(distribution)
        if pole_probability is not None:
            is_one_sided &= pole_probability[..., 0] == 0
        return Irregularities(
            unless_empty(is_point),
            pole_probability,
            unless_empty(is_one_sided),
            None if is_biased is None else unless_empty(is_biased),
        )

    @property
    def for_joint_limits(self) -> "Intervals":
        """Those whose replicates show how the entries vary together."""
        return self

    def _rules(self, is_central: bool) -> list[Rule]:
        if not self.has_rules:
            return []
        if self.method.needs_df:
            return default.rules_for_replicate_weights(self.replicates, self.irregular)
        if self.method.needs_null:
            return default.rules_for_inverted_test(self.replicates, self.irregular)
        return default.rules_for(
            self.replicates,
            self.distribution,
            self.irregular,
            self.form,
            self.method.needs_expansion,
            self.method.needs_se,
            is_central,
        )

    @np.errstate(all="ignore")
    def limits(
        self, tails: Floats, is_central: bool = False, moved: dict[str, Mask] | None = None
    ) -> Limits:
        """The limits below which the truth lies with each probability in `tails`.

        `tails` has shape (k,) or (*estimate's shape, k). `is_central` says that many replicates lie
        beyond each limit. If `moved` is given, it receives the limits that each rule changed.
        """
        replicates, distribution = self.replicates, self.distribution
        limits, mc_errors = self.method.limits(replicates, distribution, tails)
        if self.irregular.is_point is not None:
            is_lost = self.is_point[..., None] & np.isnan(limits)
            limits = np.where(is_lost, distribution.minimum, limits)
            mc_errors[self.is_point] = 0.0 if replicates.values.shape[-1] > 1 else np.nan
        of_formula = limits
        for rule in self._rules(is_central):
            before, limits = limits, rule.apply(limits, tails)
            if moved is not None and limits is not before:
                is_changed = limits != before
                if not _core.all_finite(limits):
                    is_changed &= ~(np.isnan(limits) & np.isnan(before))
                    for earlier in moved.values():  # an infinite limit needs no other reason
                        earlier &= ~is_changed | np.isfinite(limits)
                moved[rule.name] = is_changed
        is_moved = limits is not of_formula
        if is_moved and moved and replicates.probabilities is None:
            # Such a limit is a multiple of the standard error, and shares its relative error.
            for name in moved.keys() & {"long side", "bias"}:
                distance = np.abs(limits - replicates.estimate[..., None])
                of_se = distance / np.sqrt(2 * distribution.count)
                np.fmax(mc_errors, of_se, out=mc_errors, where=moved[name])
        if self.has_rules and not self.method.needs_null and (is_moved or not self.is_regular):
            mc_errors[np.isinf(limits)] = 0.0
        if not self.is_regular:
            is_undefined = np.isnan(replicates.estimate) | (distribution.count[..., 0] == 0)
            if self.has_rules and self.irregular.is_one_sided is not None:
                is_undefined = is_undefined | self.irregular.is_one_sided
            limits[is_undefined] = mc_errors[is_undefined] = np.nan
        return limits, mc_errors

    def summary(self, tail: float, alternative: str) -> IntervalSummary:
        """The interval in which each limit of the `alternative` misses with probability `tail`."""
        replicates, expansion = self.replicates, self.replicates.facts.expansion
        counted = pivots(replicates) if self.method.needs_se else replicates.values
        is_central = tail >= _FAR_TAIL and tail * counted.shape[-1] >= _FEW_IN_TAIL
        moved: dict[str, Mask] = {}
        limits, mc_errors = self.limits(np.array([tail, 1 - tail]), is_central, moved)
        rules = self._reasons(limits, moved, _SIDES[alternative])
        if replicates.probabilities is not None:  # those of probability 0 only pad a shorter lane
            counted = np.where(replicates.probabilities > 0, counted, 0.0)
        if alternative != "two-sided":
            open_side, infinity = (0, -np.inf) if alternative == "less" else (1, np.inf)
            is_defined = ~np.isnan(replicates.estimate)
            limits[is_defined, open_side], mc_errors[is_defined, open_side] = infinity, 0.0
        standard_error = self.standard_error
        if self.conventions.has_strata and self.method.needs_expansion and expansion:
            standard_error = standard_error * expansion.se_factor
        bias = self.bias if self.removed_bias is None else self.bias + self.removed_bias
        n_undefined = count_undefined(counted)
        return IntervalSummary(
            limits, mc_errors, bias, standard_error, n_undefined, self.is_point, rules
        )

    def _reasons(self, limits: Floats, moved: dict[str, Mask], sides: slice) -> dict[str, Mask]:
        """The entries to which each of `default.NOTES` applies, on the `sides` that are shown."""
        inflation = self.replicates.facts.cluster_inflation
        lacks_jackknife = self.replicates.facts.lacks_jackknife
        if lacks_jackknife is not None and self.method.needs_expansion:
            moved = {"no jackknife": np.stack([lacks_jackknife == 1] * 2, axis=-1)} | moved
        if inflation is not None and self.method.needs_expansion:
            moved = {"large clusters": np.stack([inflation > 1] * 2, axis=-1)} | moved
        if "replicates on one side" in moved and self.irregular.is_one_sided is not None:
            # The formula may have had no limits even before this rule.
            moved["replicates on one side"] |= self.irregular.is_one_sided[..., None]
        if self.replicates.df is not None:
            moved["one active unit"] = np.stack([self.replicates.df == 0] * 2, axis=-1)
        elif self.method.needs_null:
            moved["nothing rejected"] = np.isinf(limits)
        elif not (self.is_regular or _core.all_finite(limits)):
            has_infinite = np.isinf(self.distribution.minimum) | np.isinf(self.distribution.maximum)
            is_unexplained = np.isinf(limits) & has_infinite
            for is_moved in moved.values():
                is_unexplained &= ~(is_moved & np.isinf(limits)).any(axis=-1, keepdims=True)
            moved["infinite replicates"] = is_unexplained
        if not moved:
            return moved
        is_defined = ~np.isnan(self.replicates.estimate)
        return {
            name: is_moved[..., sides].any(axis=-1) & is_defined
            for name, is_moved in moved.items()
            if np.count_nonzero(is_moved[..., sides])
        }


def tail_of(level: float, alternative: str) -> float:
    """The probability with which each limit of an interval at this level may miss."""
    return (1 - level) / 2 if alternative == "two-sided" else 1 - level
