"""The acceleration and degrees of freedom of a function of entries, from their jackknife values."""

from typing import NamedTuple

import numpy as np

from fastboot._derived.dependence import Combine, Dependence
from fastboot._inference import disagreements
from fastboot._inference.active import few_active_units
from fastboot._inference.facts import NO_FACTS, Expansion, Facts, JackknifeValues, MissingEvents
from fastboot._inference.influence import influence
from fastboot._inference.jackknife import values_to_keep
from fastboot._inference.replicates import Replicates
from fastboot._keys import FIXED_KEY, generator
from fastboot._typing import Floats, Indices, Mask

_VALUES_OF_ALL_GROUPS = 2000  # roughly, of the groups that a function reads
_N_SHUFFLED = 1000  # replicates
_MOST_VALUES = 1 << 25  # in the jackknife of all the outputs
_MOST_GROUPS_TIMES_OUTPUTS = 1 << 20


class Jackknife(NamedTuple):
    """The jackknife values of some entries that share their units, by sample or stratum."""

    strata: list[Floats]
    units: list[tuple[float, float]]  # as in `influence`
    multiplicities: list[Floats] | None

    @classmethod
    def of(cls, kept: JackknifeValues, entries: Indices | slice) -> "Jackknife":
        """Unpack what a flat result keeps. A stratum that only pads a shorter group is dropped."""
        values = kept.values[entries]
        sizes, n_units, df = (array[entries][0] for array in kept[1:4])
        is_real = ~np.isnan(sizes)
        ends = np.cumsum(sizes[is_real]).astype(np.intp)
        multiplicities = None
        if kept.multiplicities is not None:
            counts = np.nan_to_num(kept.multiplicities[entries][0], nan=1)
            multiplicities = np.split(counts, ends)[:-1] if (counts != 1).any() else None
        units = list(zip(n_units[is_real].tolist(), df[is_real].tolist(), strict=True))
        return cls(np.split(values, ends, axis=-1)[:-1], units, multiplicities)

    def facts(self, estimate: Floats, tolerance: Floats, n_replicates: int) -> Facts:
        if not self.strata:  # a group that has no result
            return self._replace(strata=[estimate[:, None] * np.nan], units=[(2, 1)]).facts(
                estimate, tolerance, n_replicates
            )
        strata, units, counts = self
        acceleration, *expansion, se, any_inactive = influence(
            strata, units, estimate, tolerance, counts
        )
        few_active = None
        if any_inactive:
            is_grouped = sum(x.shape[-1] for x in strata) < sum(n for n, _ in units) and not counts
            is_exempt = np.zeros(estimate.shape, dtype=bool)
            few_active = few_active_units(
                strata, counts, estimate, tolerance, is_exempt, is_grouped
            )
        return Facts(
            jackknife=values_to_keep(strata, units, estimate, counts, n_replicates),
            acceleration=acceleration,
            expansion=Expansion(*expansion),
            jackknife_se=se,
            few_active=few_active,
        )


def of_shared_units(combine: Combine, kept: JackknifeValues, outputs: Replicates) -> Facts:
    """For entries that all come from the same resamples."""
    jackknife = Jackknife.of(kept, slice(None))
    jackknife = jackknife._replace(strata=list(map(combine, jackknife.strata)))
    return jackknife.facts(outputs.estimate, outputs.tolerance, outputs.values.shape[-1])


def unseen_disagreements(
    combine: Combine, entries: Replicates, outputs: Replicates, applies: Mask
) -> MissingEvents | None:
    """For outputs whose replicates stop at a value only because the entries move together.

    That is so if the function passes that value once each entry is shuffled by itself.
    """
    kept, of_outputs = entries.facts.jackknife, outputs.facts.jackknife
    assert kept is not None
    assert of_outputs is not None
    ends = np.where(applies[:, None], disagreements.ends_of(outputs), np.nan)
    if np.isnan(ends).all():
        return None
    rng = generator(FIXED_KEY, 0)
    if_independent = combine(rng.permuted(entries.values[:, :_N_SHUFFLED], axis=1))
    tolerance = outputs.tolerance[:, None]
    passes_low = (if_independent < ends[:, :1] - tolerance).any(axis=1)
    passes_high = (if_independent > ends[:, 1:] + tolerance).any(axis=1)
    effects = disagreements.largest_effects(of_outputs.values, outputs.estimate)
    if (never_disagree := ends[:, 1] - ends[:, 0] <= outputs.tolerance).any():
        shuffled = combine(rng.permuted(kept.values, axis=1))
        of_shuffled = disagreements.largest_effects(shuffled, outputs.estimate)
        effects = np.where(never_disagree, of_shuffled, effects)
    is_open = np.column_stack([passes_low, passes_high])
    return disagreements.with_unseen_disagreements(None, is_open, effects, of_outputs)


def within_groups(
    combine: Combine, kept: JackknifeValues, outputs: Replicates, groups: Indices, sources: Indices
) -> Facts:
    """For outputs that each read one of the independent `groups`: that of their entry in `sources`.

    Every group can then leave out a unit at the same time.
    """
    combined = JackknifeValues(
        combine(kept.values),
        *(None if x is None else x[sources] for x in kept[1:]),  # type: ignore[arg-type]
    )
    order = np.argsort(groups[sources], kind="stable")
    by_group = np.split(order, np.flatnonzero(np.diff(groups[sources][order])) + 1)
    estimates, n_replicates = (
        [outputs.estimate[rows] for rows in by_group],
        outputs.values.shape[-1],
    )
    parts = [
        Jackknife.of(combined, rows).facts(estimate, outputs.tolerance[rows], n_replicates)
        for rows, estimate in zip(by_group, estimates, strict=True)
    ]
    parts = [part._replace(jackknife=None) for part in parts]  # they differ in length
    facts = Facts.merged(parts, estimates, lambda x, _: np.concatenate(x)[np.argsort(order)])
    return facts._replace(jackknife=combined)


def across_groups(
    combine: Combine,
    source: Replicates,
    outputs: Replicates,
    groups: Indices,
    dependence: Dependence,
) -> Facts:
    """For any function of independent groups, which are then the strata of one jackknife.

    That grows with the groups times the outputs, and is left out if it would be too large.
    """
    assert source.facts.jackknife is not None
    if (groups.max() + 1) * len(outputs.estimate) > _MOST_GROUPS_TIMES_OUTPUTS:
        return NO_FACTS
    used = dependence.codes_read(groups)
    strata, units, counts = [], [], []
    for group in used:
        rows = np.flatnonzero(groups == group)
        own = Jackknife.of(source.facts.jackknife, rows)
        if not own.strata:
            continue
        most = _VALUES_OF_ALL_GROUPS // len(used)
        kept = values_to_keep(
            own.strata, own.units, source.estimate[rows], own.multiplicities, most
        )
        own = Jackknife.of(kept, slice(None))
        if kept.values.shape[-1] * len(used) * len(outputs.estimate) > _MOST_VALUES:
            return NO_FACTS
        for stratum in own.strata:
            values = np.repeat(source.estimate[:, None], stratum.shape[-1], axis=1)
            values[rows] = stratum
            strata.append(combine(values))
        units += own.units
        counts += own.multiplicities or [np.ones(x.shape[-1]) for x in own.strata]
    is_table = any((each != 1).any() for each in counts)
    jackknife = Jackknife(strata, units, counts if is_table else None)
    return jackknife.facts(outputs.estimate, outputs.tolerance, outputs.values.shape[-1])


@np.errstate(all="ignore")
def of_independent_differences(facts: Facts, se: Floats, first: Indices, second: Indices) -> Facts:
    """For the differences `first - second`, with no jackknife values, since cumulants add.

    `se` is each entry's bootstrap standard error. The degrees of freedom are Satterthwaite's.
    """
    if facts.acceleration is None:
        return NO_FACTS
    pairs = np.array([first, second])
    sizes = np.nan_to_num(se[pairs], posinf=np.finfo(float).max / 2)
    shares = np.nan_to_num(sizes / np.hypot(*sizes), nan=np.sqrt(0.5))  # of the standard error
    acceleration = np.subtract(*(facts.acceleration[pairs] * shares**3))
    if facts.expansion is None:
        return Facts(acceleration=acceleration)
    variances = (shares * facts.expansion.se_factor[pairs]) ** 2
    total = variances.sum(axis=0)
    df, df_if_normal = (
        total**2 / (variances**2 / x[pairs]).sum(axis=0) for x in facts.expansion[1:]
    )
    return Facts(
        acceleration=acceleration,
        expansion=Expansion(np.sqrt(total), df, df_if_normal),
        jackknife_se=None if facts.jackknife_se is None else np.hypot(*facts.jackknife_se[pairs]),
    )
