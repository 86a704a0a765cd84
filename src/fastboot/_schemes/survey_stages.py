"""The rescaled bootstrap of a survey's one or two stages (Rao and Wu 1988; Rao, Wu and Yue 1992).

A stratum with n sampled units, out of N, draws m = n - 1 of them. A unit that is drawn c times has
its weight multiplied by 1 - s + s c n / m, where s = sqrt(v m / (n - 1)). That factor has the
variance v, which is the finite population correction 1 - f, with f = n / N.

The correction also removes the proportion f of the variance within the units. So each unit's own
sample, a proportion g of its population, is resampled in the same way with v = f (1 - g) / (2 - f),
and the two factors are multiplied. For a total, this gives the usual two-stage variance (Cochran
1977, section 11.9). Both stages then draw three quarters of n, which keeps the product away from 0:
weights near 0 would inflate the variance of a ratio, such as a mean.
"""

from dataclasses import field, replace
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._data.coding import sorted_codes
from fastboot._data.samples import Sample
from fastboot._schemes.deletions import Deletions, Grouping
from fastboot._schemes.draw import Draw, QuickSums
from fastboot._schemes.groups import ClusterDraw
from fastboot._typing import Array, Floats, Indices, Key, immutable

_MOST_SHARED_COUNTS = 1 << 25  # bytes, of the counts that are kept for all the domains


class Stage(NamedTuple):
    """Units that were sampled within groups: within strata, or within the first stage's units."""

    group_of_row: Indices
    unit_of_row: Indices  # numbered group by group
    sizes: Indices  # the sampled units of each group
    populations: Floats  # the units of each group's population

    @classmethod
    def of(cls, group_of_row: Indices, labels: Indices, populations: Floats | float) -> "Stage":
        """The `labels` may repeat from group to group. `populations` has a value for each row."""
        n_labels = labels.max() + 1
        units, unit_of_row = sorted_codes(group_of_row * n_labels + labels)
        sizes = np.bincount(units // n_labels)
        by_group = np.empty(len(sizes))
        by_group[group_of_row] = populations
        if np.any(by_group[group_of_row] != populations):
            raise ValueError(
                "`population` must be known, and the same throughout each stratum; for a second "
                "stage, throughout each cluster."
            )
        if np.any(by_group < sizes):
            worst = np.argmin(by_group - sizes)
            raise ValueError(
                f"A `population` of {by_group[worst]:g} is smaller than its sample of "
                f"{sizes[worst]:,} units. Give the number of units, not a sampling fraction."
            )
        return cls(group_of_row, unit_of_row, sizes, by_group)

    @property
    def fractions(self) -> Floats:
        return self.sizes / self.populations

    @property
    def group_of_unit(self) -> Indices:
        return np.arange(len(self.sizes)).repeat(self.sizes)


def estimable(first: Stage, second: Stage) -> tuple[Stage, Stage]:
    """Restate two stages so that every part of the variance can be estimated."""
    # A cluster with one sampled unit shows no variance within it. Without the correction, the
    # variance between the clusters of its stratum includes that.
    is_lone = (second.sizes == 1) & (second.fractions < 1)
    has_lone = (np.bincount(first.group_of_unit, is_lone) > 0) & (first.sizes > 1)
    first = first._replace(populations=np.where(has_lone, np.inf, first.populations))

    # A cluster that was sure to be taken is in effect a stratum, of the second stage's units.
    is_sampled_within = np.bincount(first.group_of_unit, second.fractions < 1) > 0
    is_stratum = ((first.fractions == 1) & is_sampled_within)[first.group_of_row]
    if not is_stratum.any():
        return first, second
    strata = np.where(is_stratum, len(first.sizes) + first.unit_of_row, first.group_of_row)
    first_populations = first.populations[first.group_of_row]
    second_populations = second.populations[second.group_of_row]
    first = Stage.of(
        np.unique(strata, return_inverse=True)[1],
        np.where(is_stratum, second.unit_of_row, first.unit_of_row),
        np.where(is_stratum, second_populations, first_populations),
    )
    return first, Stage.of(
        first.unit_of_row, second.unit_of_row, np.where(is_stratum, 1, second_populations)
    )


class _Factors(NamedTuple):
    """The factor for each unit's weight: its intercept, plus its slope times its count."""

    counts: _core.Sampler
    intercepts: Floats
    slopes: Floats
    table: Array | None = None  # the counts (replicates, units), if they have been drawn already

    @classmethod
    def of(cls, key: Key, sizes: Indices, n_drawn: Indices, variances: Floats) -> "_Factors":
        """The arrays are each group's n, m and v, as the module's docstring defines them."""
        spreads = np.sqrt(variances * (n_drawn / np.maximum(sizes - 1, 1)))
        slopes = spreads * sizes / np.maximum(n_drawn, 1)
        counts = _core.Multinomial(key, 0, sizes.tolist(), n_drawn.tolist())
        return cls(counts, (1 - spreads).repeat(sizes), slopes.repeat(sizes))

    def sampler(self) -> _core.Sampler:
        all_units = np.arange(self.counts.n_units)[None]
        return _core.WeightsFromCounts(self.counts, all_units, self.intercepts, self.slopes, True)


@immutable
class _FirstStageDraw(ClusterDraw):
    """A draw whose sampler gives the factor for the weights of each primary sampling unit."""

    corrections: Floats = field(kw_only=True)  # each stratum's finite population correction
    factors: _Factors | None = field(default=None, kw_only=True)  # if they make its `sampler`

    def quick_sums(self, terms: list[Array]) -> QuickSums | None:
        """A factor is linear in its unit's count, so sums can be taken under the counts."""
        if self.factors is None:
            return None
        sampler, intercepts, slopes, table = self.factors
        bases = [_core.lane_sums(of_units * intercepts) for of_units in terms]
        units: Indices | slice = slice(None)
        if table is not None:
            units = np.flatnonzero(self.cluster_sizes)
            sampler = _core.GivenCounts(table, units)
        return QuickSums(sampler, [t[..., units] * slopes[units] for t in terms], bases)

    def deletions(self, grouping: Grouping | None) -> Deletions:
        """Scale each jackknife value by the finite population correction of its stratum."""
        deletions = super().deletions(grouping)
        n_values = 1 if deletions.values_per_stratum is None else deletions.values_per_stratum
        return deletions._replace(scales=np.repeat(self.corrections, n_values))

    def without_strata(self) -> Draw:
        corrections = np.repeat(self.corrections, self.strata)
        return replace(self, strata=(), positions=None, corrections=corrections)

    @property
    def cluster_sizes(self) -> Indices:
        return np.bincount(self.unit_of_row, minlength=self.sampler.n_units)  # a domain lacks some

    def leaving_out(self, deletions: Deletions) -> Draw:
        """The draw of the jackknife samples, whose counts are marked as real weights.

        That sets the definition of a quantile, even if the weights happen to be whole numbers.
        """
        all_units = np.arange(self.n_units)[None]
        sampler = _core.WeightsFromCounts(deletions.sampler(), all_units, 0, 1, True)
        return replace(self, sampler=sampler, factors=None)


class SurveyDraws(NamedTuple):
    """The draws of all the rows that were given. The jackknife leaves out first-stage units."""

    of_resamples: ClusterDraw
    of_jackknife: _FirstStageDraw

    @classmethod
    def of(cls, first: Stage, second: Stage | None, key: Key, n_shared: int) -> "SurveyDraws":
        """If several domains will take the first `n_shared` replicates, those are drawn once."""
        f, n_rows = first.fractions, len(first.unit_of_row)
        if n_single := np.count_nonzero((first.sizes < 2) & (f < 1)):
            raise ValueError(
                f"{n_single:,} of the `strata` have a single unit, which shows no variation. Merge "
                "each with a similar one, or give a `population` of 1 if it was sure to be taken."
            )
        # The first stage's jackknife holds both variances, so it is corrected only by the overall
        # sampling fraction. That errs on the wide side.
        mean_g = np.ones(len(f))
        if second is not None:
            mean_g = np.bincount(first.group_of_unit, second.fractions) / first.sizes
        is_one_stage = not np.any(f * (1 - mean_g))
        factors = _Factors.of(key, first.sizes, first.sizes - 1, 1 - f)
        if is_one_stage and 0 < n_shared * factors.counts.n_units <= _MOST_SHARED_COUNTS:
            table = _core.counts(factors.counts, np.arange(n_shared))
            factors = factors._replace(table=np.ascontiguousarray(table))
        of_first_stage = _FirstStageDraw(
            factors.sampler(),
            n_rows,
            size=None,
            unit_of_row=first.unit_of_row,
            strata=tuple(first.sizes.tolist()),
            corrections=np.sqrt(1 - f * mean_g),
            factors=factors,
        )
        if second is None or is_one_stage:
            return cls(of_first_stage, of_first_stage)

        within = (f / (2 - f))[first.group_of_unit] * (1 - second.fractions)
        sizes = np.r_[first.sizes, second.sizes]
        of_each_stage = _Factors.of(key, sizes, 3 * sizes // 4, np.r_[1 - f, within]).sampler()
        cluster_of_unit = second.group_of_unit
        own_factors = len(second.sizes) + np.arange(len(cluster_of_unit))
        sources = np.array([cluster_of_unit, own_factors])
        of_both_stages = ClusterDraw(
            _core.WeightsFromCounts(of_each_stage, sources, 0, 1, True),
            n_rows,
            size=None,
            unit_of_row=second.unit_of_row,
            strata=tuple(second.sizes.tolist()),
        )
        return cls(of_both_stages, of_first_stage)

    def of_sample(self, sample: Sample) -> tuple[Draw, Draw]:
        """The two draws for a sample that may use only some of the rows, as a domain does."""
        rows = slice(None) if sample.rows is None else sample.rows

        def restricted(draw: ClusterDraw) -> Draw:
            units = draw.unit_of_row[rows]
            return replace(draw, n_rows=len(units), unit_of_row=units, row_weights=sample.weights)

        of_jackknife = restricted(self.of_jackknife)
        is_same = self.of_resamples is self.of_jackknife
        return of_jackknife if is_same else restricted(self.of_resamples), of_jackknife
