"""Schemes for rows that come in groups: strata and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._data.labels import (
    column_names,
    is_list_of_factors,
    is_several,
    label_codes,
    lies_within,
    renumbered,
)
from fastboot._data.samples import Data, TooFewClusters
from fastboot._schemes.draw import Draw, in_own_positions, order_of
from fastboot._schemes.scheme import WITHOUT_ERRORS, Clustering, Conventions, Design, Scheme
from fastboot._typing import Array, Indices, Key, immutable
from fastboot._warn import warn

_LIST_THEM = "For several kinds of cluster, pass one sample and a list of arrays or of names."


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
    label_fields = ("labels",)

    def has_independent_units(self, data: Data) -> bool:
        return True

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
        return Design(
            Conventions(self, has_strata=any(draw.strata for draw in draws)), draws, draws
        )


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
    n_taken: int | None = None  # of the sampler's draws, if it serves other samples too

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
        return np.bincount(self.unit_of_row, minlength=sum(self.strata))

    @cached_property
    def _order(self) -> Indices:
        return order_of(self.unit_of_row)

    @property
    def n_units(self) -> int:
        return len(self._sizes)

    @np.errstate(all="ignore")
    def by_unit(self, terms: Array) -> Array:
        terms = terms if self.row_weights is None else terms * self.row_weights
        firsts, present = np.cumsum(self._sizes) - self._sizes, self._sizes > 0
        sums = np.zeros((*terms.shape[:-1], self.n_units))  # a domain may lack some units
        ordered = terms.take(self._order, axis=-1)
        sums[..., present] = np.add.reduceat(ordered, firsts[present], axis=-1, dtype=np.float64)
        return sums

    def rows(self, units: Indices) -> list[Indices]:
        units = units[:, self.first_draw :][:, : self.n_taken] - self.first_unit
        sizes = self._sizes[units]
        ends = np.cumsum(sizes)
        places = np.repeat(np.cumsum(self._sizes)[units.ravel()] - ends, sizes.ravel())
        rows = self._order[places + np.arange(len(places))]
        return np.split(rows, ends.reshape(units.shape)[:-1, -1])


@immutable
class _Crossed(Draw):
    """Owen's (2007) pigeonhole bootstrap: a row's count is the product of its levels' counts."""

    levels: Indices = field(kw_only=True)  # (factors, rows), numbered one factor after another

    def rows(self, units: Indices) -> list[Indices]:
        counts = (
            np.bincount(each, minlength=len(each))[self.levels].prod(axis=0) for each in units
        )
        return [np.arange(self.n_rows).repeat(each) for each in counts]


@dataclass(frozen=True, repr=False, eq=False)
class Cluster(Scheme):
    """Resample whole clusters, such as users, patients or schools.

    Parameters
    ----------
    labels : array, list of arrays, or column name
        As in `Stratified`. Clusters may differ in size. Each must lie in one sample and stratum.
        A list of names, or for one sample of arrays, gives several kinds. If they are nested, the
        outermost is resampled. If they are crossed, as firms and years are, each is.
    strata : array, list of arrays, or column name, optional
        Draw the clusters within these.
    kinds : str, optional
        In a result's ``scheme``, what several kinds were found to be. It is ignored here.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> result = fb.jackknife([1, 1, 1, 4, 7], np.mean, scheme=fb.Cluster(list("aaabc")))
    >>> result.values
    array([5.5 , 2.5 , 1.75])
    """

    labels: Any
    strata: Any = None
    kinds: str | None = field(default=None, kw_only=True)
    takes_tables = True
    label_fields = ("labels", "strata")

    @property
    def columns(self) -> list[Any]:
        return [*super().columns, *self._names]

    @property
    def _names(self) -> list[str]:
        """Of columns, if `labels` could be a list of those."""
        return column_names(*self.labels) if is_list_of_factors(self.labels) else []

    def _clustering(self, data: Data) -> Clustering:
        if self._names and data.samples[0].frame is not None:
            kinds = self._names
        else:
            is_list_of_kinds = is_several(self.labels) and len(data.samples) == 1
            kinds = self.labels if is_list_of_kinds else [self.labels]
        codes = [label_codes("labels", kind, data, _LIST_THEM) for kind in kinds]
        pooled, outermost = list(map(np.concatenate, codes)), list(range(len(codes)))
        for i in range(len(codes)):
            if any(lies_within(pooled[i], pooled[j]) for j in outermost if j != i):
                outermost.remove(i)
        return Clustering(codes, outermost)

    def has_independent_units(self, data: Data) -> bool:
        return not self.crossed(data)

    def units(self, data: Data, sample: int) -> Indices | None:
        clustering = self._clustering(data)
        return None if clustering.is_crossed else clustering.codes[clustering.outermost[0]][sample]

    def crossed(self, data: Data) -> list[Indices]:
        if not is_list_of_factors(self.labels):
            return []
        clustering = self._clustering(data)
        return _outermost_codes(clustering) if clustering.is_crossed else []

    def coded_for(self, data: Data) -> "Cluster":
        kinds = _outermost_codes(self._clustering(data))
        strata = None if self.strata is None else label_codes("strata", self.strata, data)[0]
        return replace(self, labels=kinds if len(kinds) > 1 else kinds[0], strata=strata)

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        clustering = self._clustering(data)
        if clustering.is_crossed:
            design = self._of_crossed(data, _outermost_codes(clustering), key)
        else:
            (kind,), scheme = clustering.outermost, self
            if len(clustering.codes) > 1:
                name = self._names[kind] if self._names else f"number {kind + 1}"
                scheme = replace(self, kinds=f"nested in {name}")
            design = scheme._of_one_kind(data, clustering.codes[kind], key)
        if data.is_weighted:
            design = Design(
                replace(design.conventions, methods=WITHOUT_ERRORS),
                _with_row_weights(design.draws, data),
                _with_row_weights(design.jackknifed or (), data),
            )
        return design._replace(clustering=clustering)

    def _of_crossed(self, data: Data, factors: list[Indices], key: Key) -> Design:
        if data.samples[1:] or self.strata is not None:
            raise ValueError(
                "Crossed clusters need one sample, and no `strata`. To compare groups, let the "
                "statistic tell them apart, as in `y[model == 1].mean()`."
            )
        sizes = [int(each.max()) + 1 for each in factors]
        levels = np.array(factors) + np.cumsum([0, *sizes[:-1]])[:, None]
        sampler = _core.Spread(_core.Multinomial(key, 0, sizes, sizes), levels, 0, 1)
        # The factor with the fewest levels says how well the variance is known.
        fewest = Clusters.of(factors[int(np.argmin(sizes))], key, 0, np.array([min(sizes)]))
        conventions = Conventions(replace(self, kinds="crossed"), WITHOUT_ERRORS)
        return Design(
            conventions, [_Crossed(sampler, data.sizes[0], None, levels=levels)], [fewest]
        )

    def _of_one_kind(self, data: Data, labels: list[Indices], key: Key) -> Design:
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
        return Design(
            Conventions(self, has_strata=any(draw.strata for draw in draws)), draws, draws
        )


def _outermost_codes(clustering: Clustering) -> list[Indices]:
    """The clusters of the first sample's rows, for each kind that is resampled."""
    return [clustering.codes[kind][0] for kind in clustering.outermost]


def _with_row_weights(draws: Sequence[Draw], data: Data) -> list[Draw]:
    pairs = zip(draws, data.samples, strict=True)
    return [replace(draw, row_weights=sample.weights) for draw, sample in pairs]


def _within(clusters: Indices, strata: Indices) -> tuple[Indices, Indices]:
    """The clusters numbered stratum by stratum, and how many each stratum has."""
    if not lies_within(clusters, strata):
        raise ValueError(
            "Some of `Cluster`'s `labels` are in more than one of its `strata`. If each stratum "
            "numbers its own clusters, pass `list(zip(strata, labels))` as the labels. For two "
            "kinds of cluster, write `fb.Cluster([a, b])`."
        )
    of_cluster = strata[np.unique(clusters, return_index=True)[1]]
    return np.argsort(order_of(of_cluster))[clusters], np.bincount(of_cluster)
