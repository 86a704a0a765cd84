"""A statistic or model of a table of values and their frequencies."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from fastboot._data.samples import Data, Sample, TooFewRows
from fastboot._evaluators.base import Evaluator, Unbound
from fastboot._schemes.scheme import Scheme
from fastboot._statistics.expression import NotCompiled
from fastboot._typing import immutable

# With so few observations, in all or for each row of the table, they are written out one by one.
# That is quicker, since a row of a table costs as much as hundreds of observations.
_FEW_OBSERVATIONS, _FEW_PER_ROW = 10_000, 8
_MOST_WRITTEN_OUT = 10**7  # observations
_MOST_ROWS_TO_HALVE = 64


class NeedsRows(NotCompiled):
    """The statistic cannot take frequencies as weights. The message says why."""


@immutable
class Tabulated:
    """An `Unbound` for a table: it binds `inner` to the table, or to its observations."""

    inner: Unbound
    scheme: Scheme
    obstacle: str | None = None  # why the observations must be written out, if they must
    keeps_rows: bool = False  # it works on the table's own rows wherever it can, however few

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def keys(self) -> tuple[Hashable, ...] | None:
        return self.inner.keys

    @property
    def is_extreme(self) -> bool:
        return self.inner.is_extreme

    def bind(self, data: Data, obstacle: str | None = None) -> Evaluator:
        """Make the evaluator for data in which every sample has frequencies as its weights."""
        frequencies = [sample.weights for sample in data.samples if sample.weights is not None]
        totals = [counts.sum() for counts in frequencies]
        if min(totals) < 2:
            raise TooFewRows("Each sample needs `frequencies` that add up to at least 2.")
        is_small = sum(totals) <= max(_FEW_OBSERVATIONS, _FEW_PER_ROW * sum(data.sizes))

        why_written_out = self.obstacle
        if not self.scheme.takes_frequencies:
            why_written_out = f"{self.scheme!r} draws them"
        if not why_written_out and (self.keeps_rows or not is_small):
            table = data.subset(list(map(np.flatnonzero, frequencies)))
            if not self.keeps_rows:
                table = table.of(list(map(_with_rows_halved, table.samples)))
            try:
                return self.inner.bind(table, obstacle)
            except NeedsRows as error:
                why_written_out = str(error)

        if why_written_out and not is_small and sum(totals) > _MOST_WRITTEN_OUT:
            raise ValueError(
                f"This needs the observations one by one, since {why_written_out}, and "
                f"`frequencies` add up to more than {_MOST_WRITTEN_OUT:,}. The table itself is "
                "enough for a compiled statistic, or one with a `weights` parameter, under the "
                "default scheme and method."
            )
        rows = [np.arange(len(counts)).repeat(counts.astype(np.intp)) for counts in frequencies]
        return self.inner.bind(data.subset(rows).unweighted())


def _with_rows_halved(sample: Sample) -> Sample:
    """Split each row of a short table into two, which share its frequency.

    The search for unseen events changes half of the observations, and so needs those in rows of
    their own.
    """
    assert sample.weights is not None
    if sample.n_rows > _MOST_ROWS_TO_HALVE:
        return sample
    smaller_halves = sample.weights // 2
    halves = np.column_stack([smaller_halves, sample.weights - smaller_halves]).ravel()
    kept = np.flatnonzero(halves)
    return replace(sample.subset(kept // 2), weights=halves[kept])
