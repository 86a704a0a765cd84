"""A statistic or model of a table of values and their frequencies."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._data.samples import Data, Sample, TooFewRows
from fastboot._evaluators.base import Evaluator, Unbound
from fastboot._schemes.scheme import Scheme
from fastboot._statistics.expression import NotCompiled
from fastboot._typing import immutable

# Up to here the observations are written out, since a row of a table costs as much as hundreds.
_FEW_OBSERVATIONS = 10_000
_FEW_TO_A_ROW = 8
_MOST_WRITTEN_OUT = 10**7
_FEW_ROWS = 64


class NeedsRows(NotCompiled):
    """Says why a statistic cannot do with weights."""


@immutable
class Tabulated:
    """An `Unbound`. With `keeps_rows`, it works on the table as given wherever it can."""

    inner: Unbound
    scheme: Scheme
    obstacle: str | None = None  # why the observations must be written out
    keeps_rows: bool = False

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def keys(self) -> tuple[Any, ...] | None:
        return self.inner.keys

    @property
    def is_extreme(self) -> bool:
        return self.inner.is_extreme

    def bind(self, data: Data, obstacle: str | None = None) -> Evaluator:
        tables: list[Any] = [sample.weights for sample in data.samples]
        totals = [each.sum() for each in tables]
        if min(totals) < 2:
            raise TooFewRows("Each sample needs `frequencies` that add up to at least 2.")
        is_small = sum(totals) <= max(_FEW_OBSERVATIONS, _FEW_TO_A_ROW * sum(data.sizes))
        reason = self.obstacle if self.scheme.takes_tables else f"{self.scheme!r} draws them"
        if not reason and (self.keeps_rows or not is_small):
            table = data.subset(list(map(np.flatnonzero, tables)))
            table = table if self.keeps_rows else table.of(list(map(_halved, table.samples)))
            try:
                return self.inner.bind(table, obstacle)
            except NeedsRows as error:
                reason = str(error)
        if reason and not is_small and sum(totals) > _MOST_WRITTEN_OUT:
            raise ValueError(
                f"This needs the observations one by one, since {reason}, and `frequencies` add up "
                f"to more than {_MOST_WRITTEN_OUT:,}. A compiled statistic, or one with a "
                "`weights` parameter, works on the table itself."
            )
        rows = [np.arange(len(each)).repeat(each.astype(np.intp)) for each in tables]
        return self.inner.bind(data.subset(rows).unweighted())


def _halved(sample: Sample) -> Sample:
    """The search for unseen events changes half of the observations, and so needs them apart."""
    assert sample.weights is not None
    if sample.n_rows > _FEW_ROWS:
        return sample
    halves = np.column_stack([sample.weights // 2, sample.weights - sample.weights // 2]).ravel()
    kept = np.flatnonzero(halves)
    return replace(sample.subset(kept // 2), weights=halves[kept])
