"""Schemes for rows that come in groups: strata and clusters."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._data.labels import label_codes, renumbered
from fastboot._data.samples import Data, TooFewClusters
from fastboot._schemes.draw import Draw, in_own_positions, order_of
from fastboot._schemes.scheme import Design, Rules, Scheme
from fastboot._typing import Array, Indices, Key, immutable
from fastboot._warn import warn

_ONE_LEVEL = (
    "`Cluster` takes one kind of cluster. If one kind lies within another, as classes do in "
    "schools, pass only the outer. Crossed kinds, such as firms and years, are not supported."
)


@dataclass(frozen=True, repr=False, eq=False)
class Stratified(Scheme):
    """Resample within each stratum, so that each keeps its size and its positions.

    Parameters
    ----------
    labels : array, list of arrays, or column name
        A label of any type for each row. With several samples: an array for each, or one for all
        of their rows in order.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> scheme = fb.Stratified(["low", "high", "low", "high"])
    >>> result = fb.bootstrap([1, 100, 2, 101], np.mean, scheme=scheme, n_resamples=np.inf)
    >>> result.bootstrap_distribution
    array([50.5 , 50.75, 51.  , 51.25, 51.5 ])
    """

    labels: Any
    enumerable = True
    label_fields = ("labels",)

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        draws = []
        for sample, codes in enumerate(map(renumbered, label_codes("labels", self.labels, data))):
            sizes, n_rows = np.bincount(codes := _without_singles(codes)).tolist(), len(codes)
            positions = in_own_positions(codes)
            draws.append(
                Draw(
                    _core.Multinomial(key, sample, sizes, sizes),
                    n_rows,
                    n_rows,
                    positions=positions,
                    row_of_unit=None if positions is None else order_of(codes),
                    strata=tuple(sizes) if sizes[1:] else (),
                )
            )
        return Design(Rules(self, has_strata=any(draw.strata for draw in draws)), draws, draws)


def _without_singles(codes: Indices) -> Indices:
    """A stratum of one row would count as certain. Pooling errs on the wide side."""
    sizes = np.bincount(codes)
    if sizes.min() > 1 or len(sizes) == 1:
        return codes
    pooled = np.argsort(sizes, kind="stable")[: max(2, np.count_nonzero(sizes == 1))]
    warn(
        f"{np.count_nonzero(sizes == 1):,} strata have a single row, so {len(pooled):,} of the "
        "smallest are resampled as one. Merging similar strata gives a shorter interval."
    )
    return renumbered(np.where(np.isin(codes, pooled), pooled[0], codes))


@immutable
class Clusters(Draw):
    """Each unit is all the rows of one cluster."""

    unit_of_row: Indices = field(kw_only=True)

    @classmethod
    def of(cls, unit_of_row: Indices, key: Key, sample: int, strata: Indices) -> "Clusters":
        """`strata` counts the units of each, which must be numbered in that order."""
        sizes = strata.tolist()
        return cls(
            _core.Multinomial(key, sample, sizes, sizes),
            len(unit_of_row),
            None,
            unit_of_row=unit_of_row,
            strata=tuple(sizes) if sizes[1:] else (),
        )

    @cached_property
    def _sizes(self) -> Indices:
        return np.bincount(self.unit_of_row)

    @cached_property
    def _order(self) -> Indices:
        return order_of(self.unit_of_row)

    @property
    def n_units(self) -> int:
        return len(self._sizes)

    @np.errstate(all="ignore")
    def by_unit(self, terms: Array) -> Array:
        firsts = np.cumsum(self._sizes) - self._sizes
        return np.add.reduceat(terms.take(self._order, axis=-1), firsts, axis=-1, dtype=np.float64)

    def rows(self, units: Indices) -> list[Indices]:
        sizes = self._sizes[units]
        ends = np.cumsum(sizes)
        places = np.repeat(np.cumsum(self._sizes)[units.ravel()] - ends, sizes.ravel())
        rows = self._order[places + np.arange(len(places))]
        return np.split(rows, ends.reshape(units.shape)[:-1, -1])


@dataclass(frozen=True, repr=False, eq=False)
class Cluster(Scheme):
    """Resample whole clusters, such as users, patients or schools.

    Parameters
    ----------
    labels : array, list of arrays, or column name
        As in `Stratified`. Clusters may differ in size. Each must lie in one sample and stratum.
    strata : array, list of arrays, or column name, optional
        Draw the clusters within these.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> result = fb.jackknife([1, 1, 1, 4, 7], np.mean, scheme=fb.Cluster(list("aaabc")))
    >>> result.values
    array([5.5 , 2.5 , 1.75])
    """

    labels: Any
    strata: Any = None
    enumerable = True
    label_fields = ("labels", "strata")

    def units(self, data: Data, sample: int) -> Indices:
        return label_codes("labels", self.labels, data, _ONE_LEVEL)[sample]

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        labels = label_codes("labels", self.labels, data, _ONE_LEVEL)
        strata = None if self.strata is None else label_codes("strata", self.strata, data)
        draws = []
        for sample, clusters in enumerate(map(renumbered, labels) if labels[1:] else labels):
            sizes = np.array([clusters.max() + 1])
            if strata is not None:
                clusters, sizes = _within(clusters, renumbered(strata[sample]))
            if sizes.min() < 2:
                raise TooFewClusters(
                    f"`Cluster` needs at least two clusters in each sample and stratum, but "
                    f"{np.count_nonzero(sizes < 2):,} of those have one."
                )
            draws.append(Clusters.of(clusters, key, sample, sizes))
        if sum(draw.n_units for draw in draws) > max(each.max() for each in labels) + 1:
            raise ValueError(
                "Some of `Cluster`'s `labels` are in more than one sample. If those are different "
                "clusters, give them different labels. If not, pass the rows as one sample and "
                "let the statistic tell the groups apart, as in `y[arm == 1].mean()`."
            )
        return Design(Rules(self, has_strata=any(draw.strata for draw in draws)), draws, draws)


def _within(clusters: Indices, strata: Indices) -> tuple[Indices, Indices]:
    """The clusters numbered stratum by stratum, and how many each stratum has."""
    of_cluster = np.empty(clusters.max() + 1, dtype=np.intp)
    of_cluster[clusters] = strata
    if np.any(of_cluster[clusters] != strata):
        raise ValueError(
            "Some of `Cluster`'s `labels` are in more than one of its `strata`. If each stratum "
            "numbers its own clusters, pass `list(zip(strata, labels))` as the labels."
        )
    return np.argsort(order_of(of_cluster))[clusters], np.bincount(of_cluster)
