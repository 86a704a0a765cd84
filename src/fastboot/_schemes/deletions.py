"""Which units each value of a jackknife leaves out."""

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from fastboot import _core
from fastboot._keys import generator
from fastboot._typing import Floats, Indices, Key

JACKKNIFE_GROUPS = 1000


@dataclass(frozen=True)
class Deletions:
    """Value b lacks the units `members[ends[b]:ends[b + 1]]`.

    With strata, the stratum's first unit stands in for them. A stratum that shrank would lose
    weight in some statistics and not in others, and would move the rows after it.
    """

    n_units: int
    members: Indices
    ends: Indices
    per_stratum: Indices  # how many values
    stand_ins: Indices | None

    @classmethod
    def of(cls, strata: tuple[int, ...], key: Key | None) -> "Deletions":
        """Each unit in turn, or given a key and many units, random groups of them."""
        sizes, n_units = np.array(strata), sum(strata)
        firsts, ends = [0, *accumulate(strata[:-1])], np.arange(n_units + 1)
        members, counts = ends[:-1], sizes
        if key is not None and n_units > JACKKNIFE_GROUPS:
            rng = generator(key)
            widths = np.clip(sizes // 3, 1, math.ceil(n_units / JACKKNIFE_GROUPS))
            counts = -(-sizes // widths)
            parts = zip(firsts, sizes, counts * widths, strict=True)
            members = np.concatenate([a + np.resize(rng.permutation(n), m) for a, n, m in parts])
            ends = np.concatenate([[0], np.cumsum(np.repeat(widths, counts))])
        return cls(
            n_units, members, ends, counts, np.repeat(firsts, counts) if strata[1:] else None
        )

    def __len__(self) -> int:
        return len(self.ends) - 1

    def sampler(self) -> _core.Sampler:
        return _core.LeaveOut(self.n_units, self.members, self.ends, self.stand_ins)

    def units(self, start: int, stop: int) -> Indices:
        """The units behind each of these values, in their places."""
        kept = np.ones((stop - start, self.n_units), dtype=bool)
        values = np.repeat(np.arange(stop - start), np.diff(self.ends[start : stop + 1]))
        kept[values, self.members[self.ends[start] : self.ends[stop]]] = False
        every = np.broadcast_to(np.arange(self.n_units), kept.shape)
        if self.stand_ins is None:
            return every[kept].reshape(stop - start, -1)
        return np.where(kept, every, self.stand_ins[start:stop, None])

    def by_stratum(self, values: Floats, estimate: Floats) -> list[Floats]:
        """To first order, the values if the rest of the stratum had made up the weight."""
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
