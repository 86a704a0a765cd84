"""The bootstrap of a survey's design (Rao and Wu 1988; Rao, Wu and Yue 1992)."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastboot import _core
from fastboot._data.labels import label_codes, numbers_by_row, renumbered
from fastboot._data.samples import Data
from fastboot._data.weights import checked_weights
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw
from fastboot._schemes.groups import Clusters
from fastboot._schemes.scheme import WITHOUT_ERRORS, Conventions, Design, Scheme
from fastboot._typing import Floats, Indices, Key, immutable


@immutable
class _Rescaled(Clusters):
    """`shrinkage` is, for each stratum, the root of the share of its population that is unseen."""

    shrinkage: Floats = field(kw_only=True)

    def deletions(self, key: Key | None) -> Deletions:
        found = super().deletions(key)
        return found._replace(scales=np.repeat(self.shrinkage, found.per_stratum))

    def leaving_out(self, deletions: Deletions) -> Draw:
        """As real weights, which sets what a quantile means, even if they happen to be whole."""
        every = np.arange(self.n_units)[None]
        return replace(self, sampler=_core.Spread(deletions.sampler(), every, 0, 1, True))


@dataclass(frozen=True, repr=False, eq=False)
class Survey(Scheme):
    """Resample a survey's units within their strata, and weight the rows.

    A compiled statistic takes its weighted form: a mean is weighted, and a sum is a total. Any
    other needs a ``weights`` parameter. The groups of ``by`` are domains of the one design.

    Parameters
    ----------
    weights : array or column name
        How many members of the population each row stands for.
    clusters : array or column name, optional
        The primary sampling units, numbered within strata or throughout. By default the rows.
    strata : array or column name, optional
    population : number, array or column name, optional
        The units in each row's stratum, if a notable share of them was sampled.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> design = fb.Survey([10, 10, 50, 50], strata=list("aabb"))
    >>> float(fb.bootstrap([1, 2, 3, 4], np.sum, scheme=design, rng=1).statistic)
    380.0
    """

    weights: Any
    _: KW_ONLY
    clusters: Any = None
    strata: Any = None
    population: Any = None
    weighted = has_domains = True
    label_fields = ("weights", "clusters", "strata", "population")

    def weighing(self, data: Data) -> Data:
        if len(data.samples) > 1:
            raise ValueError(
                "`Survey` describes one sample. Pass `paired=True` for several variables, and `by` "
                "or a mask for its domains."
            )
        return data.weighted(checked_weights("weights", self.weights, data))

    def units(self, data: Data, sample: int) -> Indices | None:
        if self.clusters is None:
            return None
        units, rows = self._units(data.as_given())[0], data.samples[0].rows
        return units if rows is None else units[rows]

    def coded_for(self, data: Data) -> Self:
        whole, given = data.as_given(), {name: vars(self)[name] for name in self.label_fields}
        plain: dict[str, Any] = {
            name: (label_codes if name in ("clusters", "strata") else numbers_by_row)(
                name, each, whole
            )[0]
            for name, each in given.items()
            if np.ndim(each) or isinstance(each, str)
        }
        return replace(self, **plain)

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        """A domain, or what `nan_policy` leaves, is part of the design of all the rows."""
        self.refuse_extreme(extreme)
        (sample,) = (data if data.samples[0].weights is not None else self.weighing(data)).samples
        unit_of_row, strata = self._units(data.as_given())
        sizes = np.bincount(strata[np.unique(unit_of_row, return_index=True)[1]])
        shrinkage = np.sqrt(1 - sizes / self._populations(data.as_given(), strata, sizes))
        if n_lonely := np.count_nonzero((sizes < 2) & (shrinkage > 0)):
            raise ValueError(
                f"{n_lonely:,} of the `strata` have a single unit, which shows no variation. Merge "
                "each with a similar one, or give a `population` of 1 if it was sure to be taken."
            )
        inner = _core.Multinomial(key, 0, sizes.tolist(), (sizes - 1).tolist())
        bases, slopes = 1 - shrinkage, shrinkage * sizes / np.maximum(sizes - 1, 1)
        every = np.arange(inner.n_units)[None]
        draw = _Rescaled(
            _core.Spread(inner, every, bases.repeat(sizes), slopes.repeat(sizes), True),
            sample.n_rows,
            None,
            unit_of_row=unit_of_row if sample.rows is None else unit_of_row[sample.rows],
            strata=tuple(sizes.tolist()),
            row_weights=sample.weights,
            shrinkage=shrinkage,
        )
        return Design(Conventions(self, WITHOUT_ERRORS, is_unbiased=True), [draw], [draw])

    def _units(self, whole: Data) -> tuple[Indices, Indices]:
        """Each row's unit, numbered stratum by stratum, and its stratum."""
        (n_rows,) = whole.sizes
        clusters, strata = np.arange(n_rows), np.zeros(n_rows, dtype=np.intp)
        if self.clusters is not None:
            (clusters,) = label_codes("clusters", self.clusters, whole)
        if self.strata is not None:
            strata = renumbered(label_codes("strata", self.strata, whole)[0])
        return np.unique(strata * n_rows + clusters, return_inverse=True)[1], strata

    def _populations(self, whole: Data, strata: Indices, sizes: Indices) -> Floats:
        given = np.inf if self.population is None else self.population
        if isinstance(given, Mapping):
            raise TypeError("`population` needs a value for each row, as `strata.map(sizes)` has.")
        if np.ndim(given) or isinstance(given, str):
            (given,) = numbers_by_row("population", given, whole)
        populations = np.empty(len(sizes))
        populations[strata] = given
        if np.any(populations[strata] != given):
            raise ValueError("`population` must be known, and the same throughout each stratum.")
        if np.any(populations < sizes):
            worst = np.argmin(populations - sizes)
            raise ValueError(
                f"A stratum's `population` of {populations[worst]:g} is smaller than its sample of "
                f"{sizes[worst]:,} units. Give the number of units, not a sampling fraction."
            )
        return populations
