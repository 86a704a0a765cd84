"""The three kinds of rearrangement that a permutation test can make."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from fastboot import _core
from fastboot._data.labels import lies_within
from fastboot._data.samples import Data, Sample, Variable
from fastboot._keys import FIXED_KEY
from fastboot._schemes.draw import Draw, Summed, in_own_positions
from fastboot._schemes.groups import Clusters
from fastboot._typing import Array, Indices, Key, immutable

_COUNTABLE = math.log(1e18)
_TABULATED_ROWS = range(512, 1 << 17)  # beyond these, too few replicates would share a table


@immutable
class Arrangements:
    source: Data  # the rows that the draws refer to
    log_count: float
    count: Callable[[], int]
    draws: Callable[[Key | None], Sequence[Draw]]  # without a key, each arrangement in turn

    def total(self) -> float:
        """How many there are; infinite if too many to be worth counting."""
        return self.count() if self.log_count < _COUNTABLE else math.inf


@immutable
class _Flipped(Draw):
    sampler: _core.Flips

    def summed(self, terms: list[Array]) -> Summed | None:
        """As changes from the second half, unless those would cancel."""
        halves = [each.astype(np.float64).reshape(*each.shape[:-1], 2, -1) for each in terms]
        for sizes in map(np.abs, halves):
            if not np.all(8 * sizes.min(axis=-2).sum(-1) >= sizes.max(axis=-2).sum(-1)):
                return None
        changes = [each[..., 0, :] - each[..., 1, :] for each in halves]
        bases, n_rows = [each[..., 1:, :].sum(-1) for each in halves], self.n_rows // 2
        few = sum(each.size for each in changes) == n_rows
        if few and n_rows in _TABULATED_ROWS and not self.sampler.in_turn:
            padded = np.append(changes, np.zeros(-n_rows % 512)).reshape(*changes[0].shape[:-1], -1)
            return Summed(self.sampler.as_bits(), [padded], bases)
        return Summed(self.sampler.first_half(), changes, bases)


def independent(data: Data, strata: Sequence[Indices] | None) -> Arrangements:
    """Deal the pooled rows among the samples, within strata."""
    source, n_rows = data.of([Sample((pool,)) for pool in data.pools()]), sum(data.sizes)
    sizes = [[n] for n in data.sizes]  # of each group, in each stratum
    if strata:
        codes = np.concatenate(strata)
        table = np.array([np.bincount(each, minlength=codes.max() + 1) for each in strata])
        sizes = table[:, table.any(axis=0)].tolist()
        source = source.subset([np.argsort(codes, kind="stable")] * len(strata))
    by_stratum = list(zip(*sizes, strict=True))
    largest = data.sizes.index(max(data.sizes))

    def draws(key: Key | None) -> list[Draw]:
        sampler = _core.AllRelabellings(sizes) if key is None else _core.Relabelling(key, sizes)
        return [
            Draw(
                sampler,
                n_rows,
                size,
                first_unit=group * n_rows,
                first_draw=sum(data.sizes[:group]),
                positions=in_own_positions(strata[group]) if strata else None,
                is_rest=len(sizes) == 2 and group == largest,
            )
            for group, size in enumerate(data.sizes)
        ]

    def count() -> int:
        return math.prod(math.prod(map(math.comb, accumulate(e), e)) for e in by_stratum)

    log_count = sum(_log_orders([sum(each)]) - _log_orders(each) for each in by_stratum)
    return Arrangements(source, log_count, count, draws)


def within_rows(data: Data, strata: Sequence[Indices] | None) -> Arrangements:
    """Permute each row's values among the samples, or flip the signs of a single sample."""
    if strata is not None:
        raise ValueError(
            "`strata` has no meaning for `permutation_type='samples'`, which moves nothing "
            "between rows; leave it out."
        )
    variables, (n_rows,) = data.variables, data.sizes
    if len(variables) > 2:
        return independent(data.unpaired(), [np.arange(n_rows)] * len(variables))
    if len(variables) == 2:
        source = data.of([Sample((data.pools()[0], data.pools(slice(None, None, -1))[1]))])
    else:
        source = data.of([Sample((_with_negatives(variables[0]),))])

    def draws(key: Key | None) -> list[Draw]:
        return [_Flipped(_core.Flips(key or FIXED_KEY, n_rows, key is None), 2 * n_rows, n_rows)]

    return Arrangements(source, n_rows * math.log(2), lambda: 2**n_rows, draws)


def pairings(data: Data, strata: Sequence[Indices] | None) -> Arrangements:
    """Reorder each sample separately, within strata."""
    source, (n_rows,) = data.unpaired(), data.sizes
    codes = strata[0] if strata else np.zeros(n_rows, dtype=np.intp)
    sizes = np.bincount(codes)
    sizes = sizes[sizes > 0]
    if len(sizes) > 1:
        source = source.subset([np.argsort(codes, kind="stable")] * len(source.samples))

    def orders() -> int:
        return math.prod(map(math.factorial, sizes.tolist()))

    def draws(key: Key | None) -> list[Draw]:
        samplers = [
            _core.AllOrders(sizes.tolist(), orders() ** sample)
            if key is None
            else _core.Whole(sizes.tolist(), key, sample)
            for sample in range(len(source.samples))
        ]
        return [Draw(each, n_rows, n_rows, positions=in_own_positions(codes)) for each in samplers]

    n_samples = len(source.samples)
    return Arrangements(
        source, n_samples * _log_orders(sizes), lambda: orders() ** n_samples, draws
    )


TYPES = {"independent": independent, "samples": within_rows, "pairings": pairings}


def _log_orders(sizes: Iterable[int]) -> float:
    return sum([math.lgamma(n + 1) for n in sizes])


def _with_negatives(variable: Variable) -> Variable:
    values = variable.values
    if type(variable) is not Variable or values.dtype.kind not in "biufcm":
        raise TypeError("Flipping signs needs `data` to be one array or Series of numbers.")
    if values.dtype.kind in "biu":  # a narrow or unsigned integer may have no negative
        values = values.astype(np.int64 if np.abs(values, dtype=float).max() < 2**62 else float)
    return Variable(np.concatenate([values, -values], axis=variable.axis), variable.axis)


def of_clusters(
    kind: str, data: Data, strata: Sequence[Indices] | None, clusters: Sequence[Indices]
) -> Arrangements:
    """The arrangements of one row for each cluster, which its other rows follow."""
    if kind == "pairings" or (kind == "samples" and len(data.variables) > 2):
        raise ValueError(
            "`clusters` can be dealt among independent samples, or swapped between a pair. "
            "To test a cluster's arm, pass the rows of each arm as a sample."
        )
    codes, firsts = np.concatenate(clusters), [np.unique(e, return_index=True)[1] for e in clusters]
    if sum(map(len, firsts)) > codes.max() + 1:
        raise ValueError(
            "Some of the `clusters` have rows in more than one sample, so cannot move whole. If "
            "each sample numbers its own, give them different labels. If each cluster was split "
            "between the samples, pass the labels as `strata`."
        )
    if strata is not None and not lies_within(codes, np.concatenate(strata)):
        raise ValueError("Some of the `clusters` lie in more than one of the `strata`.")
    labels = np.concatenate([each[rows] for each, rows in zip(clusters, firsts, strict=True)])
    own = strata and [each[rows] for each, rows in zip(strata, firsts, strict=True)]
    inner = TYPES[kind](data.subset(firsts), own)
    # Its units are these clusters in order of stratum; under "samples", then their mirror images.
    labels = labels[np.argsort(np.concatenate(own), kind="stable")] if own else labels
    units = np.argsort(labels)[codes]
    units = units if kind == "independent" else np.concatenate([units, units + len(labels)])

    def draws(key: Key | None) -> list[Draw]:
        return [
            Clusters(
                e.sampler,
                len(units),
                None,
                e.first_unit,
                e.first_draw,
                unit_of_row=units,
                n_taken=e.size,
            )
            for e in inner.draws(key)
        ]

    return replace(inner, source=TYPES[kind](data, None).source, draws=draws)
