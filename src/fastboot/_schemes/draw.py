"""What a scheme hands to the engine for one sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastboot import _core
from fastboot._typing import Array, Indices, Key


@dataclass(frozen=True)
class Draw:
    """How the rows of one sample are drawn. A sampler draws units; by default they are the rows."""

    sampler: _core.Sampler
    n_rows: int
    size: int  # rows in a resample
    # A sampler that serves several samples gives each a stretch of its units and of its draws.
    first_unit: int = 0
    first_draw: int = 0
    positions: Indices | None = None  # which of the draws goes to each position
    row_of_unit: Indices | None = None  # when only some rows can be drawn
    shortcuts: bool = True  # whether any way to the same distribution will do

    @property
    def n_units(self) -> int:
        return self.n_rows if self.row_of_unit is None else len(self.row_of_unit)

    def independent_rows(self) -> _core.Multinomial | None:
        """The sampler, if it draws every row independently and with equal chances."""
        sampler = self.sampler
        return sampler if self.shortcuts and isinstance(sampler, _core.Multinomial) else None

    def by_unit(self, terms: Array) -> Array:
        return terms if self.row_of_unit is None else terms[..., self.row_of_unit]

    @property
    def only_reorders(self) -> bool:
        return isinstance(self.sampler, _core.Whole)

    def rows(self, units: Indices) -> Indices:
        """This sample's rows, from the sampler's units for each replicate."""
        own = units[:, self.first_draw : self.first_draw + self.size]
        rows = own - self.first_unit if self.first_unit else own
        return rows if self.positions is None else rows[:, self.positions]

    def unit_counts(self, replicates: Indices) -> Array:
        counts = _core.counts(self.sampler, np.ascontiguousarray(replicates, dtype=np.int64))
        return counts[:, self.first_unit : self.first_unit + self.n_units]

    def row_counts(self, replicates: Indices) -> Array:
        if self.row_of_unit is None:
            return self.unit_counts(replicates)
        counts = np.zeros((len(replicates), self.n_rows))
        counts[:, self.row_of_unit] = self.unit_counts(replicates)
        return counts


def drawn_rows(draws: Sequence[Draw], start: int, stop: int) -> list[Indices]:
    """For each sample, the rows of each replicate in the order that a callable sees."""
    samplers = {draw.sampler for draw in draws}
    units = {sampler: _core.units(sampler, start, stop) for sampler in samplers}
    return [draw.rows(units[draw.sampler]) for draw in draws]


def one_resample(draws: Sequence[Draw], replicate: int) -> list[Indices]:
    return [rows[0] for rows in drawn_rows(draws, replicate, replicate + 1)]


def in_own_positions(strata: Indices) -> Indices | None:
    """`Draw.positions` for draws made stratum by stratum, so that each keeps its places."""
    in_order = np.all(strata[1:] >= strata[:-1])
    return None if in_order else np.argsort(np.argsort(strata, kind="stable"))


def with_replacement(key: Key, sample: int, n_rows: int, size: int | None = None) -> Draw:
    size = size or n_rows
    return Draw(_core.Multinomial(key, sample, [n_rows], [size]), n_rows, size)
