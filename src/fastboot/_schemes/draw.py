"""What a scheme hands to the engine for one sample."""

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
    first_unit: int = 0
    row_of_unit: Indices | None = None  # when only some rows can be drawn

    @property
    def n_units(self) -> int:
        return self.n_rows if self.row_of_unit is None else len(self.row_of_unit)

    def independent_rows(self) -> _core.Multinomial | None:
        """The sampler, if it draws every row independently and with equal chances."""
        return self.sampler if isinstance(self.sampler, _core.Multinomial) else None

    def by_unit(self, terms: Array) -> Array:
        return terms if self.row_of_unit is None else terms[..., self.row_of_unit]

    def rows(self, start: int, stop: int) -> Indices:
        """The rows of each replicate, in the order that a callable sees."""
        return _core.units(self.sampler, start, stop)

    def unit_counts(self, replicates: Indices) -> Array:
        counts = _core.counts(self.sampler, np.ascontiguousarray(replicates, dtype=np.int64))
        return counts[:, self.first_unit : self.first_unit + self.n_units]

    def row_counts(self, replicates: Indices) -> Array:
        if self.row_of_unit is None:
            return self.unit_counts(replicates)
        counts = np.zeros((len(replicates), self.n_rows))
        counts[:, self.row_of_unit] = self.unit_counts(replicates)
        return counts


def with_replacement(key: Key, sample: int, n_rows: int) -> Draw:
    return Draw(_core.Multinomial(key, sample, [n_rows], [n_rows]), n_rows, n_rows)
