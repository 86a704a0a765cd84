"""Which units each value of a jackknife leaves out."""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fastboot import _core
from fastboot._keys import generator
from fastboot._typing import Floats, Indices, Key

JACKKNIFE_GROUPS = 1000


class Deletions(NamedTuple):
    """Which units each of a jackknife's `n_values` leaves out: by default, each unit in turn.

    With strata, the stratum's first unit stands in for them. A stratum that shrank would lose
    weight in some statistics and not in others, and would move the rows after it.
    """

    n_units: int
    n_values: int
    per_stratum: Any = None  # how many values, if there are strata
    stand_ins: Indices | None = None  # for each value
    groups: tuple[Indices, Indices] | None = None  # as `members_and_ends`
    scales: Floats | None = None  # by which each value's distance from the estimate is multiplied

    @classmethod
    def of(cls, strata: tuple[int, ...], key: Key | None, has_strata: bool = False) -> "Deletions":
        """Each unit in turn, or given a key and many units, random groups of them."""
        n_units, firsts = sum(strata), [0, *accumulate(strata[:-1])]
        counts, groups = strata, None
        if key is not None and n_units > JACKKNIFE_GROUPS:
            rng, sizes = generator(key), np.array(strata)
            widths = np.clip(sizes // 3, 1, math.ceil(n_units / JACKKNIFE_GROUPS))
            counts = tuple((-(-sizes // widths)).tolist())
            parts = zip(firsts, sizes, counts * widths, strict=True)
            members = np.concatenate([a + np.resize(rng.permutation(n), m) for a, n, m in parts])
            groups = members, np.concatenate([[0], np.cumsum(np.repeat(widths, counts))])
        if not has_strata:
            return cls(n_units, counts[0], None, None, groups)
        return cls(n_units, sum(counts), np.array(counts), np.repeat(firsts, counts), groups)

    def members_and_ends(self) -> tuple[Indices, Indices]:
        """Value b lacks the units `members[ends[b]:ends[b + 1]]`."""
        return self.groups or (np.arange(self.n_units), np.arange(self.n_units + 1))

    def sampler(self) -> _core.Sampler:
        return _core.LeaveOut(self.n_units, *self.members_and_ends(), self.stand_ins)

    def units(self, start: int, stop: int) -> Indices:
        """The units behind each of these values, in their places."""
        if self.groups is None and self.stand_ins is None:
            places = np.arange(self.n_units - 1)
            return places + (places >= np.arange(start, stop)[:, None])
        members, ends = self.members_and_ends()
        kept = np.ones((stop - start, self.n_units), dtype=bool)
        values = np.repeat(np.arange(stop - start), np.diff(ends[start : stop + 1]))
        kept[values, members[ends[start] : ends[stop]]] = False
        every = np.broadcast_to(np.arange(self.n_units), kept.shape)
        if self.stand_ins is None:
            return every[kept].reshape(stop - start, -1)
        return np.where(kept, every, self.stand_ins[start:stop, None])

    def by_stratum(self, values: Floats, estimate: Floats) -> list[Floats]:
        """To first order, the values if the rest of the stratum had made up the weight."""
        if self.scales is not None:
            with np.errstate(all="ignore"):
                values = estimate[..., None] + (values - estimate[..., None]) * self.scales
        if self.stand_ins is None:
            return [values]
        counts = self.per_stratum
        firsts, finite = np.cumsum(counts) - counts, np.isfinite(values)
        with np.errstate(all="ignore"):
            shifts = values - estimate[..., None]
            centres = np.add.reduceat(np.where(finite, shifts, 0), firsts, axis=-1)
            centres /= np.add.reduceat(finite, firsts, axis=-1, dtype=np.intp)
            shifts -= np.repeat(centres, counts, axis=-1)
            shifts *= np.repeat(counts / np.maximum(counts - 1, 1), counts)
            return np.split(estimate[..., None] + shifts, firsts[1:], axis=-1)
