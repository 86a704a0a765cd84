"""Schemes for rows that come in groups: strata and clusters."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from fastboot import _core
from fastboot._data.coding import codes_by_first_appearance, sorted_codes
from fastboot._data.labels import (
    column_names,
    crossed_levels,
    is_list_of_arrays,
    is_list_of_factors,
    is_nested_in,
    label_codes,
    renumbered,
    stable_order,
)
from fastboot._data.samples import Data, TooFewClusters
from fastboot._schemes.draw import Draw, DrawnRows, QuickSums, positions_keeping_strata
from fastboot._schemes.scheme import METHODS_WITHOUT_SE, Clustering, Conventions, Design, Scheme
from fastboot._typing import Array, Floats, Indices, Key, RowLabels, immutable
from fastboot._warn import warn

_ADVICE_ON_SEVERAL_KINDS = (
    "For several kinds of cluster, pass one sample and a list of arrays or of names."
)


@dataclass(frozen=True, repr=False, eq=False)
class Stratified(Scheme):
    """Resample within each stratum, so that each keeps its size.

    Each resampled row replaces a row of the same stratum, so a mask built from the original labels
    still works. See Davison and Hinkley (1997), section 3.2.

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

    labels: RowLabels
    label_fields = ("labels",)

    def has_independent_units(self, data: Data) -> bool:
        return True

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        draws = []
        for sample, codes in enumerate(label_codes("labels", self.labels, data)):
            stratum_of_row = _merge_single_row_strata(renumbered(codes))
            sizes, n_rows = np.bincount(stratum_of_row).tolist(), len(stratum_of_row)
            positions = positions_keeping_strata(stratum_of_row)
            draws.append(
                Draw(
                    _core.Multinomial(key, sample, sizes, sizes),
                    n_rows,
                    size=n_rows,
                    positions=positions,
                    row_of_unit=None if positions is None else stable_order(stratum_of_row),
                    strata=tuple(sizes) if len(sizes) > 1 else (),
                    shortcuts=True,
                )
            )
        has_strata = any(draw.strata for draw in draws)
        return Design(Conventions(self, has_strata=has_strata), draws, jackknife_draws=draws)


def _merge_single_row_strata(stratum_of_row: Indices) -> Indices:
    """Merge the strata of one row, with a warning. A lone one joins the next smallest.

    Such a stratum would never vary, and so would count as certain. Merging errs on the wide side.
    """
    sizes = np.bincount(stratum_of_row)
    if sizes.min() > 1 or len(sizes) == 1:
        return stratum_of_row
    n_single = np.count_nonzero(sizes == 1)
    merged = np.argsort(sizes, kind="stable")[: max(2, n_single)]
    warn(
        f"A stratum with a single row cannot vary, and the data has {n_single:,} of those. So the "
        f"{len(merged):,} smallest strata are resampled as one. Merging each with a similar "
        "stratum would give a shorter interval."
    )
    return renumbered(np.where(np.isin(stratum_of_row, merged), merged[0], stratum_of_row))


@immutable
class ClusterDraw(Draw):
    """A draw in which each unit is all the rows of one cluster."""

    unit_of_row: Indices = field(kw_only=True)
    # How many of the sampler's draws are this sample's, if the sampler serves other samples too.
    n_clusters_drawn: int | None = None

    @classmethod
    def of(
        cls, unit_of_row: Indices, key: Key, sample: int, stratum_sizes: Indices | None = None
    ) -> "ClusterDraw":
        """The bootstrap of clusters, which draws from each stratum as many as it has.

        `stratum_sizes` counts clusters, which must be numbered stratum by stratum. By default there
        is one stratum.
        """
        sizes = [int(unit_of_row.max()) + 1] if stratum_sizes is None else stratum_sizes.tolist()
        return cls(
            _core.Multinomial(key, sample, sizes, sizes),
            n_rows=len(unit_of_row),
            size=None,
            unit_of_row=unit_of_row,
            strata=tuple(sizes) if len(sizes) > 1 else (),
        )

    @property  # not cached, since a survey's many domains would each keep one
    def cluster_sizes(self) -> Indices:
        return np.bincount(self.unit_of_row, minlength=sum(self.strata))

    @cached_property
    def rows_by_cluster(self) -> Indices:
        """All the rows, sorted by their cluster."""
        return stable_order(self.unit_of_row)

    @cached_property
    def n_units(self) -> int:
        return len(self.cluster_sizes)

    @np.errstate(all="ignore")
    def by_unit(self, terms: Array) -> Array:
        if self.row_weights is not None:
            terms = terms * self.row_weights
        sizes = self.cluster_sizes
        has_rows = sizes > 0  # a survey's domain may have no rows in some clusters
        starts = (np.cumsum(sizes) - sizes)[has_rows]
        sums = np.zeros((*terms.shape[:-1], self.n_units))
        sorted_terms = terms.take(self.rows_by_cluster, axis=-1)
        sums[..., has_rows] = np.add.reduceat(sorted_terms, starts, axis=-1, dtype=np.float64)
        return sums

    def rows(self, units: Indices) -> DrawnRows:
        clusters = units[:, self.first_draw :][:, : self.n_clusters_drawn] - self.first_unit
        # Lay the rows of all the drawn clusters end to end, and then split them by replicate.
        cluster_sizes = self.cluster_sizes
        sizes = cluster_sizes[clusters].ravel()
        ends_in_output = np.cumsum(sizes)
        ends_in_sorted_rows = np.cumsum(cluster_sizes)[clusters.ravel()]
        offsets = np.repeat(ends_in_sorted_rows - ends_in_output, sizes)
        rows = self.rows_by_cluster[offsets + np.arange(len(offsets))]
        replicate_ends = ends_in_output.reshape(clusters.shape)[:, -1]
        return np.split(rows, replicate_ends[:-1])


@immutable
class _CrossedClusters(Draw):
    """Owen's (2007) pigeonhole bootstrap, which resamples each kind of cluster separately.

    A row's count is the product of the counts of the clusters that it belongs to.
    """

    # Shape (kinds, rows). The clusters are numbered throughout, one kind after another.
    clusters_of_row: Indices = field(kw_only=True)
    cluster_sampler: _core.Sampler = field(kw_only=True)  # gives the counts of the clusters

    def quick_sums(self, terms: list[Array]) -> QuickSums | None:
        """Total the terms by cell, so that the counts of single rows are never needed.

        A cell is a combination of clusters. The *inner* kind is the one with the fewest clusters,
        and the combinations of the other kinds are the *outer* ones.
        """
        n_clusters = np.ptp(self.clusters_of_row, axis=1) + 1
        kind = int(n_clusters.argmin())
        first_inner = int(self.clusters_of_row[kind].min())
        inner = self.clusters_of_row[kind] - first_inner
        others = np.delete(self.clusters_of_row, kind, axis=0)
        outer, first_rows = codes_by_first_appearance(crossed_levels(list(others), self.n_rows))
        cells, cell_of_row = sorted_codes(outer * n_clusters[kind] + inner)
        outer_of_cell, inner_of_cell = np.divmod(cells, n_clusters[kind])

        def make_reducer(matrix: Floats) -> _core.Reducer:
            return _core.CrossedSums(
                matrix[:, : len(cells)],
                inner_of_cell,
                first_inner,
                outer_of_cell,
                others[:, first_rows].T,
                self.cluster_sampler.n_units,
            )

        totals = [np.apply_along_axis(partial(np.bincount, cell_of_row), -1, t) for t in terms]
        return QuickSums(self.cluster_sampler, totals, [], make_reducer)

    def rows(self, units: Indices) -> DrawnRows:
        rows = []
        for drawn in units:
            cluster_counts = np.bincount(drawn, minlength=len(drawn))  # one draw for each cluster
            row_counts = cluster_counts[self.clusters_of_row].prod(axis=0)
            rows.append(np.arange(self.n_rows).repeat(row_counts))
        return rows


@dataclass(frozen=True, repr=False, eq=False)
class Cluster(Scheme):
    """Resample whole clusters, such as users, patients or schools.

    See Davison and Hinkley (1997), section 3.8, and for crossed clusters Owen (2007).

    Parameters
    ----------
    labels : array, list of arrays, or column name
        As in `Stratified`. Clusters may differ in size. Each must lie in one sample and stratum.
        For several kinds of cluster, pass a list of column names, or with a single sample a list
        of arrays. Of nested kinds, such as schools and classes, only the outermost is resampled.
        Crossed kinds, such as firms and years, are each resampled.
    strata : array, list of arrays, or column name, optional
        Draw the clusters within these.
    kinds : {"nested", "crossed"}, optional
        How several kinds are related. By default that is read from the labels. Classes that are
        numbered from 1 in every school would then look crossed with the schools, so pass
        ``"nested"``, and list the outer kind first.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> result = fb.jackknife([1, 1, 1, 4, 7], np.mean, scheme=fb.Cluster(list("aaabc")))
    >>> result.values
    array([5.5 , 2.5 , 1.75])
    """

    labels: RowLabels
    strata: RowLabels | None = None
    kinds: str | None = field(default=None, kw_only=True)
    takes_frequencies = True
    label_fields = ("labels", "strata")

    @property
    def columns(self) -> list[Hashable]:
        return [*super().columns, *self._listed_names]

    @property
    def _listed_names(self) -> list[Hashable]:
        """The names in `labels`, if it could be a list of columns. Otherwise it is empty."""
        if isinstance(self.labels, list | tuple) and is_list_of_factors(self.labels):
            return column_names(*self.labels)
        return []

    def _labels_by_kind(self, data: Data) -> Sequence[RowLabels]:
        """The labels or the column's name, for each kind of cluster that was given."""
        labels, names = self.labels, self._listed_names
        if names and data.samples[0].frame is not None:
            return names
        # With several samples, a list of arrays has one for each sample, and not for each kind.
        if (
            isinstance(labels, list | tuple)
            and is_list_of_arrays(labels)
            and len(data.samples) == 1
        ):
            return labels
        return [labels]

    def _clustering(self, data: Data) -> Clustering:
        """Code each kind of cluster, and find the kinds that are nested in no other."""
        codes = [
            label_codes("labels", labels, data, _ADVICE_ON_SEVERAL_KINDS)
            for labels in self._labels_by_kind(data)
        ]
        pooled = [np.concatenate(by_sample) for by_sample in codes]
        outermost = list(range(len(codes)))
        for i in range(len(codes)):
            if any(is_nested_in(pooled[i], pooled[j]) for j in outermost if j != i):
                outermost.remove(i)
        if self.kinds == "crossed":
            if len(codes) < 2:
                raise ValueError("`kinds='crossed'` needs a list of several kinds of cluster.")
            outermost = list(range(len(codes)))
        elif str(self.kinds).partition(" in ")[0] == "nested":  # a result has "nested in <kind>"
            outermost = outermost[:1]
        elif self.kinds is not None:
            raise ValueError(f"`kinds` must be 'nested', 'crossed' or None, not {self.kinds!r}.")
        return Clustering(codes, outermost)

    def has_independent_units(self, data: Data) -> bool:
        return not self.crossed_clusters(data)

    def units(self, data: Data, sample: int) -> Indices | None:
        clustering = self._clustering(data)
        return None if clustering.is_crossed else clustering.codes[clustering.outermost[0]][sample]

    def crossed_clusters(self, data: Data) -> list[Indices]:
        if not is_list_of_factors(self.labels):
            return []
        clustering = self._clustering(data)
        return _outermost_codes(clustering) if clustering.is_crossed else []

    def with_coded_labels(self, data: Data) -> "Cluster":
        codes = _outermost_codes(self._clustering(data))
        strata = None if self.strata is None else label_codes("strata", self.strata, data)[0]
        return replace(self, labels=codes if len(codes) > 1 else codes[0], strata=strata)

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        clustering = self._clustering(data)
        if clustering.is_crossed:
            design = self._design_of_crossed(data, _outermost_codes(clustering), key)
        else:
            (kind,) = clustering.outermost
            scheme = self
            if len(clustering.codes) > 1:
                name = self._listed_names[kind] if self._listed_names else f"number {kind + 1}"
                scheme = replace(self, kinds=f"nested in {name}")
            design = scheme._design_of_one_kind(data, clustering.codes[kind], key)
        if data.is_weighted:
            design = Design(
                replace(design.conventions, methods=METHODS_WITHOUT_SE),
                draws=_with_row_weights(design.draws, data),
                jackknife_draws=_with_row_weights(design.jackknife_draws or (), data),
            )
        return design._replace(clustering=clustering)

    def _design_of_crossed(self, data: Data, codes_by_kind: list[Indices], key: Key) -> Design:
        """The design that resamples each kind of cluster, independently of the other kinds."""
        if len(data.samples) > 1 or self.strata is not None:
            raise ValueError(
                "Crossed clusters need one sample, and no `strata`. To compare groups, let the "
                "statistic tell them apart, as in `y[model == 1].mean()`."
            )
        n_clusters = [int(codes.max()) + 1 for codes in codes_by_kind]
        first_clusters = np.cumsum([0, *n_clusters[:-1]])
        clusters_of_row = np.array(codes_by_kind) + first_clusters[:, None]
        cluster_sampler = _core.Multinomial(key, 0, n_clusters, n_clusters)
        sampler = _core.WeightsFromCounts(cluster_sampler, clusters_of_row, 0, 1)
        draw = _CrossedClusters(
            sampler,
            data.sizes[0],
            size=None,
            clusters_of_row=clusters_of_row,
            cluster_sampler=cluster_sampler,
        )
        # The kind with the fewest clusters says how well the variance is known.
        jackknife_draw = ClusterDraw.of(codes_by_kind[np.argmin(n_clusters)], key, 0)
        conventions = Conventions(replace(self, kinds="crossed"), METHODS_WITHOUT_SE)
        return Design(conventions, [draw], [jackknife_draw])

    def _design_of_one_kind(self, data: Data, codes_by_sample: list[Indices], key: Key) -> Design:
        """The design that resamples one kind of cluster, within each sample and stratum."""
        strata = None if self.strata is None else label_codes("strata", self.strata, data)
        draws = []
        for sample, codes in enumerate(codes_by_sample):
            cluster_of_row = renumbered(codes) if len(codes_by_sample) > 1 else codes
            if strata is None:
                sizes = np.array([cluster_of_row.max() + 1])
            else:
                stratum_of_row = renumbered(strata[sample])
                cluster_of_row, sizes = _number_by_stratum(cluster_of_row, stratum_of_row)
            if sizes.min() < 2:
                raise TooFewClusters(
                    f"`Cluster` needs at least two clusters in each sample and stratum, but "
                    f"{np.count_nonzero(sizes < 2):,} of those have one."
                )
            draws.append(ClusterDraw.of(cluster_of_row, key, sample, sizes))
        n_distinct = max(codes.max() for codes in codes_by_sample) + 1
        if sum(draw.n_units for draw in draws) > n_distinct:
            raise ValueError(
                "Some of `Cluster`'s `labels` are in more than one sample. If those are different "
                "clusters, give them different labels. If not, pass the rows as one sample and "
                "let the statistic tell the groups apart, as in `y[arm == 1].mean()`."
            )
        has_strata = any(draw.strata for draw in draws)
        return Design(Conventions(self, has_strata=has_strata), draws, jackknife_draws=draws)


def _outermost_codes(clustering: Clustering) -> list[Indices]:
    """The clusters of the first sample's rows, for each kind that is resampled."""
    return [clustering.codes[kind][0] for kind in clustering.outermost]


def _with_row_weights(draws: Sequence[Draw], data: Data) -> list[Draw]:
    """Give each draw the weights of its sample's rows."""
    pairs = zip(draws, data.samples, strict=True)
    return [replace(draw, row_weights=sample.weights) for draw, sample in pairs]


def _number_by_stratum(cluster_of_row: Indices, stratum_of_row: Indices) -> tuple[Indices, Indices]:
    """Number the clusters stratum by stratum.

    Returns the new number of each row's cluster, and how many clusters each stratum has.
    """
    if not is_nested_in(cluster_of_row, stratum_of_row):
        raise ValueError(
            "Some of `Cluster`'s `labels` are in more than one of its `strata`. If each stratum "
            "numbers its own clusters, pass `list(zip(strata, labels))` as the labels. For two "
            "kinds of cluster, write `fb.Cluster([a, b])`."
        )
    _, first_rows = np.unique(cluster_of_row, return_index=True)
    stratum_of_cluster = stratum_of_row[first_rows]
    new_numbers = np.argsort(stable_order(stratum_of_cluster))
    return new_numbers[cluster_of_row], np.bincount(stratum_of_cluster)
