"""Draws for a table of frequencies, in which each row stands for several equal observations."""

from collections.abc import Sequence
from dataclasses import field

import numpy as np

from fastboot import _core
from fastboot._data.samples import Sample
from fastboot._schemes.deletions import Deletions, Grouping
from fastboot._schemes.draw import SHORTCUT_ROWS, Draw
from fastboot._typing import Floats, Key, immutable

# A jackknife that left out a smaller proportion of the observations would show only rounding error.
_LEAST_PROPORTION_LEFT_OUT = 1e-7
_FEW_ROWS = 256  # up to this many, a binomial variate for each row of a table takes little time


@immutable
class _TableJackknife(Draw):
    """The jackknife of a table, which leaves out up to `step` observations of each row in turn."""

    frequencies: Floats = field(kw_only=True)

    @property
    def _n_left_out(self) -> Floats:
        """For each row, how many of its observations its jackknife sample leaves out."""
        return np.minimum(self.step, self.frequencies)

    def units_and_df(self) -> list[tuple[float, float]]:
        return [(self.frequencies.sum(), 1.0)]

    def multiplicities(self) -> Floats:
        return self.frequencies

    def deletions(self, grouping: Grouping | None) -> Deletions:
        """Make one value for each row, scaled as if a whole `step` had been left out."""
        return Deletions(self.n_rows, n_values=self.n_rows, scales=self.step / self._n_left_out)

    def leave_one_out_sums(self, terms: Floats) -> Floats:
        return _core.lane_sums(terms * self.frequencies) - terms * self._n_left_out

    def leaving_out(self, deletions: Deletions) -> Draw:
        # A row's count is `n_kept`, plus `_n_left_out` in every jackknife sample but its own.
        rows = np.arange(self.n_rows)[None]
        n_kept = self.frequencies - self._n_left_out
        sampler = _core.WeightsFromCounts(deletions.sampler(), rows, n_kept, self._n_left_out)
        return Draw(sampler, self.n_rows, size=None, row_weights=self.row_weights)


def table_draws(samples: Sequence[Sample], key: Key) -> tuple[list[Draw], list[Draw]]:
    """Each sample's draw for the ordinary bootstrap of its observations, and for their jackknife.

    The samples' weights are the frequencies.
    """
    tables = frequencies_of(samples)
    fewest_observations = min(frequencies.sum() for frequencies in tables)
    step = max(1.0, float(np.floor(_LEAST_PROPORTION_LEFT_OUT * fewest_observations)))
    draws: list[Draw] = []
    jackknife_draws: list[Draw] = []
    for i, frequencies in enumerate(tables):
        draws.append(_from_table(frequencies, round(frequencies.sum()), key, i))
        sampler, n_rows = draws[-1].sampler, len(frequencies)
        jackknife_draws.append(
            _TableJackknife(sampler, n_rows, size=None, step=step, frequencies=frequencies)
        )
    return draws, jackknife_draws


def draws_from_pooled_tables(samples: Sequence[Sample], chosen: slice, key: Key) -> list[Draw]:
    """For each sample, a draw of its own size from the pool of the `chosen` samples."""
    tables = frequencies_of(samples)
    pooled = np.concatenate(tables[chosen])
    return [_from_table(pooled, round(table.sum()), key, i) for i, table in enumerate(tables)]


def frequencies_of(samples: Sequence[Sample]) -> list[Floats]:
    return [sample.weights for sample in samples if sample.weights is not None]


def _from_table(frequencies: Floats, size: int, key: Key, sample: int) -> Draw:
    n_rows = len(frequencies)
    draws_rows = SHORTCUT_ROWS < size <= frequencies.sum() and n_rows > _FEW_ROWS
    sampler = _core.Categorical(key, sample, frequencies, [n_rows], [size], draws_rows)
    return Draw(sampler, n_rows, size=size)
