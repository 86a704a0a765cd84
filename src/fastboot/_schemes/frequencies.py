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
_FEW_ROWS = 256  # of a table; a binomial variate for each of so many takes little time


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
    tables = []
    for sample in samples:
        assert sample.weights is not None
        tables.append(sample.weights)
    fewest_observations = min(frequencies.sum() for frequencies in tables)
    step = max(1.0, float(np.floor(_LEAST_PROPORTION_LEFT_OUT * fewest_observations)))
    draws: list[Draw] = []
    jackknife_draws: list[Draw] = []
    for i, frequencies in enumerate(tables):
        n_rows, n_observations = len(frequencies), round(frequencies.sum())
        draws_rows = n_observations > SHORTCUT_ROWS and n_rows > _FEW_ROWS
        sampler = _core.Categorical(key, i, frequencies, [n_rows], [n_observations], draws_rows)
        draws.append(Draw(sampler, n_rows, size=n_observations))
        jackknife_draws.append(
            _TableJackknife(sampler, n_rows, size=None, step=step, frequencies=frequencies)
        )
    return draws, jackknife_draws
