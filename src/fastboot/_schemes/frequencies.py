"""Rows that each stand for a number of equal observations."""

from collections.abc import Sequence
from dataclasses import field

import numpy as np

from fastboot import _core
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats, Key, immutable

_FINEST_STEP = 1e-7  # of the observations; leaving out fewer would show only rounding error


@immutable
class _Tabulated(Draw):
    """For the jackknife, which leaves out up to `step` of each row's observations in turn."""

    frequencies: Floats = field(kw_only=True)

    @property
    def _left_out(self) -> Floats:
        return np.minimum(self.step, self.frequencies)

    def freedom(self) -> list[tuple[float, float]]:
        return [(self.frequencies.sum(), 1.0)]

    def multiplicities(self) -> Floats:
        return self.frequencies

    def deletions(self, key: Key | None) -> Deletions:
        return Deletions(self.n_rows, self.n_rows, scales=self.step / self._left_out)

    def sums_without_each(self, terms: Floats) -> Floats:
        return _core.totals_of(terms * self.frequencies) - terms * self._left_out

    def leaving_out(self, deletions: Deletions) -> Draw:
        rows, kept = np.arange(self.n_rows)[None], self.frequencies - self._left_out
        sampler = _core.Spread(deletions.sampler(), rows, kept, self._left_out)
        return Draw(sampler, self.n_rows, None, row_weights=self.row_weights)


def table_draws(tables: Sequence[Floats], key: Key) -> tuple[list[Draw], list[Draw]]:
    """Those of the ordinary bootstrap of the observations, and those of its jackknife."""
    step = max(1.0, float(np.floor(_FINEST_STEP * min(each.sum() for each in tables))))
    draws: list[Draw] = []
    jackknifed: list[Draw] = []
    for sample, frequencies in enumerate(tables):
        n_rows, total = len(frequencies), int(frequencies.sum())
        sampler = _core.Categorical(key, sample, frequencies, total)
        draws.append(Draw(sampler, n_rows, total))
        jackknifed.append(_Tabulated(sampler, n_rows, None, step=step, frequencies=frequencies))
    return draws, jackknifed
