"""The rescaled bootstrap of a survey's design (Rao and Wu 1988; Rao, Wu and Yue 1992).

A stratum with n sampled units, out of N, draws n - 1 of them. A unit that is drawn c times has its
weight multiplied by 1 - f + f c n / (n - 1), where f = sqrt(1 - n / N) is the finite population
correction.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastboot import _core
from fastboot._data.labels import label_codes, numbers_by_row, renumbered
from fastboot._data.samples import Data
from fastboot._data.weights import checked_weights
from fastboot._schemes.deletions import Deletions, Grouping
from fastboot._schemes.draw import Draw
from fastboot._schemes.groups import ClusterDraw
from fastboot._schemes.scheme import METHODS_WITHOUT_SE, Conventions, Design, Scheme
from fastboot._typing import Floats, Indices, Key, RowLabels, having, immutable

# A number, a column's name, any container of values, or None. `np.ndim` tells them apart.
_Setting = Any


@immutable
class _SurveyDraw(ClusterDraw):
    """A draw whose sampler gives the factor for the weights of each primary sampling unit."""

    corrections: Floats = field(kw_only=True)  # the finite population correction of each stratum

    def deletions(self, grouping: Grouping | None) -> Deletions:
        """Scale each jackknife value by the finite population correction of its stratum."""
        deletions = super().deletions(grouping)
        n_values = 1 if deletions.values_per_stratum is None else deletions.values_per_stratum
        return deletions._replace(scales=np.repeat(self.corrections, n_values))

    def without_strata(self) -> Draw:
        corrections = np.repeat(self.corrections, self.strata)
        plain = replace(self, strata=(), positions=None, corrections=corrections)
        return having(plain, _cluster_sizes=self._cluster_sizes)  # a domain may lack the last units

    def leaving_out(self, deletions: Deletions) -> Draw:
        """The draw of the jackknife samples, whose counts are marked as real weights.

        That sets the definition of a quantile, even if the weights happen to be whole numbers.
        """
        all_units = np.arange(self.n_units)[None]
        sampler = _core.WeightsFromCounts(deletions.sampler(), all_units, 0, 1, True)
        return replace(self, sampler=sampler)


@dataclass(frozen=True, repr=False, eq=False)
class Survey(Scheme):
    """Resample a survey's units within their strata, and weight the rows.

    This is the rescaled bootstrap of Rao, Wu and Yue (1992). A compiled statistic takes its
    weighted form: a mean is weighted, and a sum is a total. Any other needs a ``weights``
    parameter. The groups of ``by`` are domains of the one design.

    Parameters
    ----------
    weights : array or column name
        How many members of the population each row stands for.
    clusters : array or column name, optional
        The primary sampling units, numbered within strata or throughout. By default the rows.
    strata : array or column name, optional
        The stratum of each row. By default there is only one.
    population : number, array or column name, optional
        The number of units in the population of each row's stratum, for the finite population
        correction. It matters if a notable proportion of them was sampled.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> design = fb.Survey([10, 10, 50, 50], strata=list("aabb"))
    >>> float(fb.bootstrap([1, 2, 3, 4], np.sum, scheme=design, rng=1).statistic)
    380.0
    """

    weights: RowLabels
    _: KW_ONLY
    clusters: RowLabels | None = None
    strata: RowLabels | None = None
    population: float | RowLabels | None = None
    weighted = True
    has_domains = True
    label_fields = ("weights", "clusters", "strata", "population")

    def with_weights(self, data: Data) -> Data:
        if len(data.samples) > 1:
            raise ValueError(
                "`Survey` describes one sample. Pass `paired=True` for several variables, and `by` "
                "or a mask for its domains."
            )
        return data.weighted(checked_weights("weights", self.weights, data))

    def units(self, data: Data, sample: int) -> Indices | None:
        if self.clusters is None:
            return None
        unit_of_row, _ = self._units_and_strata(data.as_given())
        rows_in_use = data.samples[0].rows
        return unit_of_row if rows_in_use is None else unit_of_row[rows_in_use]

    def with_coded_labels(self, data: Data) -> Self:
        """A copy whose settings are plain arrays, with a value for every row that was given."""
        all_rows = data.as_given()
        arrays: dict[str, Any] = {}  # mypy checks these against the `KW_ONLY` marker too
        for name in self.label_fields:
            value = getattr(self, name)
            if not _is_given_by_row(value):
                continue
            if name in ("clusters", "strata"):
                arrays[name] = label_codes(name, value, all_rows)[0]
            else:
                arrays[name] = numbers_by_row(name, value, all_rows)[0]
        return replace(self, **arrays)

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        """Apply the design of all the rows, even to a domain or to what `nan_policy` leaves."""
        self.refuse_extreme(extreme)
        weighted_data = data if data.is_weighted else self.with_weights(data)
        (sample,) = weighted_data.samples
        all_rows = data.as_given()
        unit_of_row, stratum_of_row = self._units_and_strata(all_rows)
        _, first_rows = np.unique(unit_of_row, return_index=True)
        sizes = np.bincount(stratum_of_row[first_rows])  # the sampled units of each stratum
        corrections = np.sqrt(1 - sizes / self._population_sizes(all_rows, stratum_of_row, sizes))
        n_single = np.count_nonzero((sizes < 2) & (corrections > 0))
        if n_single:
            raise ValueError(
                f"{n_single:,} of the `strata` have a single unit, which shows no variation. Merge "
                "each with a similar one, or give a `population` of 1 if it was sure to be taken."
            )
        draw = _SurveyDraw(
            _rescaling_sampler(key, sizes, corrections),
            sample.n_rows,
            size=None,
            unit_of_row=unit_of_row if sample.rows is None else unit_of_row[sample.rows],
            strata=tuple(sizes.tolist()),
            row_weights=sample.weights,
            corrections=corrections,
        )
        conventions = Conventions(self, METHODS_WITHOUT_SE, is_unbiased=True)
        return Design(conventions, [draw], jackknife_draws=[draw])

    def _units_and_strata(self, all_rows: Data) -> tuple[Indices, Indices]:
        """Each row's primary sampling unit, numbered stratum by stratum, and each row's stratum."""
        (n_rows,) = all_rows.sizes
        clusters, strata = np.arange(n_rows), np.zeros(n_rows, dtype=np.intp)
        if self.clusters is not None:
            (clusters,) = label_codes("clusters", self.clusters, all_rows)
        if self.strata is not None:
            strata = renumbered(label_codes("strata", self.strata, all_rows)[0])
        _, units = np.unique(strata * n_rows + clusters, return_inverse=True)
        return units, strata

    def _population_sizes(self, all_rows: Data, stratum_of_row: Indices, sizes: Indices) -> Floats:
        """The number of units in each stratum's population, of which `sizes` were sampled.

        It is infinite if the user gave no `population`.
        """
        given: _Setting = np.inf if self.population is None else self.population
        if isinstance(given, Mapping):
            raise TypeError("`population` needs a value for each row, as `strata.map(sizes)` has.")
        if _is_given_by_row(given):
            (given,) = numbers_by_row("population", given, all_rows)
        populations = np.empty(len(sizes))
        populations[stratum_of_row] = given
        if np.any(populations[stratum_of_row] != given):
            raise ValueError("`population` must be known, and the same throughout each stratum.")
        if np.any(populations < sizes):
            worst = np.argmin(populations - sizes)
            raise ValueError(
                f"A stratum's `population` of {populations[worst]:g} is smaller than its sample of "
                f"{sizes[worst]:,} units. Give the number of units, not a sampling fraction."
            )
        return populations


def _is_given_by_row(setting: _Setting) -> bool:
    """Whether a setting is an array or a column's name, and not None or a single number."""
    return np.ndim(setting) > 0 or isinstance(setting, str)


def _rescaling_sampler(key: Key, sizes: Indices, corrections: Floats) -> _core.Sampler:
    """The sampler of the factor for each unit's weight, by the formula at the top of this file."""
    counts = _core.Multinomial(key, 0, sizes.tolist(), (sizes - 1).tolist())
    intercepts = 1 - corrections
    slopes = corrections * sizes / np.maximum(sizes - 1, 1)
    all_units = np.arange(counts.n_units)[None]
    return _core.WeightsFromCounts(
        counts, all_units, intercepts.repeat(sizes), slopes.repeat(sizes), True
    )
