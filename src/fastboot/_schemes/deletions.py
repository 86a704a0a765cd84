"""Which units each sample of a jackknife leaves out."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._keys import generator
from fastboot._typing import Floats, Indices, Key

# With more units than this, a jackknife may leave out about this many groups of them.
JACKKNIFE_GROUPS = 1000
_FEWEST_GROUPS_PER_STRATUM = 3  # unless it has fewer units


class Grouping(NamedTuple):
    """Lets a jackknife leave out random groups of units, which the `key` decides.

    By default it does so only above `JACKKNIFE_GROUPS` units. With `most_per_stratum`, each sample
    or stratum gets at most so many values.
    """

    key: Key
    most_per_stratum: int | None = None

    @classmethod
    def within(cls, n_values: int, sizes: Indices, key: Key) -> "Grouping":
        """Share `n_values` among strata of these sizes, so that the small ones stay ungrouped.

        With too many strata for that, there will be more values.
        """
        ordered = np.sort(sizes)
        used_by_smaller = np.cumsum(ordered) - ordered
        equal_shares = (n_values - used_by_smaller) // np.arange(len(ordered), 0, -1)
        return cls(key, max(int(equal_shares.max()), _FEWEST_GROUPS_PER_STRATUM))

    def group_sizes(self, sizes: Indices) -> Indices:
        """How many units to leave out at a time, in each stratum."""
        if self.most_per_stratum:
            return -(-sizes // self.most_per_stratum)
        largest = math.ceil(sizes.sum() / JACKKNIFE_GROUPS)
        return np.clip(sizes // _FEWEST_GROUPS_PER_STRATUM, 1, largest)

    def n_values(self, sizes: Indices) -> int:
        """The number of jackknife values, in strata of these sizes together."""
        return int(np.ceil(sizes / self.group_sizes(sizes)).sum())


class Deletions(NamedTuple):
    """Which units each of a jackknife's `n_values` leaves out: by default, each unit in turn.

    With strata, the stratum's first unit stands in for those left out. A stratum that shrank would
    lose weight in some statistics and not in others, and would move the rows after it.
    """

    n_units: int
    n_values: int
    values_per_stratum: Indices | None = None  # None without strata
    stand_ins: Indices | None = None  # for each value, the unit that stands in; None without strata
    groups: tuple[Indices, Indices] | None = None  # as `members_and_ends`; None for single units
    scales: Floats | None = None  # for each value, a factor for its distance from the estimate

    @classmethod
    def of(
        cls, sizes: tuple[int, ...], grouping: Grouping | None, has_strata: bool = False
    ) -> "Deletions":
        """Leave out each unit in turn; or random groups of them, if the `grouping` says so.

        `sizes` has the number of units in each stratum, or just their total.
        """
        n_units = sum(sizes)
        first_units = [0, *accumulate(sizes[:-1])]
        n_values, groups = sizes, None  # in each stratum
        if grouping and n_units > (grouping.most_per_stratum or JACKKNIFE_GROUPS):
            group_sizes = grouping.group_sizes(np.array(sizes))
            if group_sizes.max() > 1:
                n_values, groups = _random_groups(
                    np.array(sizes), group_sizes, first_units, grouping.key
                )
        if not has_strata:
            return cls(n_units, n_values[0], groups=groups)
        return cls(
            n_units,
            sum(n_values),
            values_per_stratum=np.array(n_values),
            stand_ins=np.repeat(first_units, n_values),
            groups=groups,
        )

    def members_and_ends(self) -> tuple[Indices, Indices]:
        """Two arrays, such that value b leaves out the units `members[ends[b]:ends[b + 1]]`."""
        return self.groups or (np.arange(self.n_units), np.arange(self.n_units + 1))

    def sampler(self) -> _core.Sampler:
        """The kernel sampler whose replicate b is the b-th jackknife sample."""
        members, ends = self.members_and_ends()
        return _core.LeaveOut(self.n_units, members, ends, self.stand_ins)

    def units(self, start: int, stop: int) -> Indices:
        """The units in the jackknife samples [start, stop), in order: an array (samples, units)."""
        if self.groups is None and self.stand_ins is None:
            positions = np.arange(self.n_units - 1)
            left_out = np.arange(start, stop)[:, None]
            return positions + (positions >= left_out)  # from there on, each unit moves up by one
        members, ends = self.members_and_ends()
        is_kept = np.ones((stop - start, self.n_units), dtype=bool)
        sample_of_member = np.repeat(np.arange(stop - start), np.diff(ends[start : stop + 1]))
        is_kept[sample_of_member, members[ends[start] : ends[stop]]] = False
        all_units = np.broadcast_to(np.arange(self.n_units), is_kept.shape)
        if self.stand_ins is None:
            return all_units[is_kept].reshape(stop - start, -1)
        return np.where(is_kept, all_units, self.stand_ins[start:stop, None])

    def by_stratum(self, values: Floats, estimate: Floats) -> list[Floats]:
        """Scale the jackknife values (..., values), and split them into an array for each stratum.

        This also removes the effect of the stand-ins. To first order, each value becomes what it
        would have been if the rest of its stratum had made up the missing weight.
        """
        if self.scales is not None:
            with np.errstate(all="ignore"):
                values = estimate[..., None] + (values - estimate[..., None]) * self.scales
        counts = self.values_per_stratum
        if counts is None:
            return [values]
        first_values, is_finite = np.cumsum(counts) - counts, np.isfinite(values)
        with np.errstate(all="ignore"):
            shifts = values - estimate[..., None]
            mean_shifts = np.add.reduceat(np.where(is_finite, shifts, 0), first_values, axis=-1)
            mean_shifts /= np.add.reduceat(is_finite, first_values, axis=-1, dtype=np.intp)
            shifts -= np.repeat(mean_shifts, counts, axis=-1)
            shifts *= np.repeat(counts / np.maximum(counts - 1, 1), counts)
            values, edges = estimate[..., None] + shifts, [*first_values.tolist(), None]
        return [values[..., first:end] for first, end in pairwise(edges)]


def _random_groups(
    sizes: Indices, group_sizes: Indices, first_units: list[int], key: Key
) -> tuple[tuple[int, ...], tuple[Indices, Indices]]:
    """Divide the units of each stratum at random into groups of equal size.

    Returns the number of groups in each stratum, and the groups as in `members_and_ends`. A
    stratum's last group is filled up with units from its first.
    """
    rng = generator(key)
    n_groups = (sizes + group_sizes - 1) // group_sizes  # rounded up
    members = [
        first + np.resize(rng.permutation(n_units), n_members)
        for first, n_units, n_members in zip(
            first_units, sizes, n_groups * group_sizes, strict=True
        )
    ]
    ends = np.concatenate([[0], np.cumsum(np.repeat(group_sizes, n_groups))])
    return tuple(n_groups.tolist()), (np.concatenate(members), ends)
