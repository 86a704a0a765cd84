"""Where a design's resamples come from: the rows, a simulation, residuals or small subsets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fastboot._data.arrays import is_real
from fastboot._data.samples import Data, Sample, Variable
from fastboot._keys import generator
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats, Indices, Key

_VALUES_PER_BATCH = 1 << 15  # about this many values are simulated at once

# Takes a sample's number, a shape (data sets, rows) and a generator. Returns new values of that
# shape for each lane.
LaneSimulator = Callable[[int, tuple[int, int], np.random.Generator], list[Floats]]
# Takes the number of a series of replicates, and returns each sample's draw for that series.
DrawsOfSeries = Callable[[int], Sequence[Draw]]


class Source:
    """Where resamples come from. By default, the design's draws say how often each row is taken."""

    draws_rows: ClassVar[bool] = True  # its resamples are counts of the data's own rows

    def listing(self, draws: Sequence[Draw], total: int) -> tuple[int, DrawsOfSeries]:
        """Divide `total` resamples into series that share their draws, for `fb.counts`.

        Returns the length of a series, and a function that gives each one's draws. By default one
        series holds every resample.
        """
        return max(total, 1), lambda series: draws


@dataclass(frozen=True)
class Simulated(Source):
    """Resamples are new values, simulated from a model in batches."""

    # Makes the batch with a given number: a list of its data sets, or a list of one `Data` whose
    # last lane axis runs over them.
    make: Callable[[int], list[Data]]
    batch: int  # the number of data sets in a batch
    calls_python: bool = False  # `make` runs a function of the user's
    draws_rows = False

    @classmethod
    def by_lane(cls, simulate: LaneSimulator, data: Data, key: Key) -> "Simulated":
        """The source that simulates each sample separately, with a model for each lane."""
        lanes, sizes = data.lanes or (), data.sizes
        n_values = sum(variable.n_cells for variable in data.variables)
        batch = max(1, _VALUES_PER_BATCH // n_values)

        def make(batch_number: int) -> list[Data]:
            samples = []
            for sample, n_rows in enumerate(sizes):
                values = simulate(sample, (batch, n_rows), generator(key, sample, batch_number))
                variable = Variable(np.reshape(values, (*lanes, batch, -1)))
                samples.append(Sample((variable,), n_rows))
            return [Data(tuple(samples), (*lanes, batch), as_series=data.as_series)]

        return cls(make, batch)


def has_one_number_per_row(data: Data) -> bool:
    """Whether each lane of each sample is a single column of numbers, as `by_lane` needs."""
    is_paired = len(data.variables) > len(data.samples)
    return data.lanes is not None and not is_paired and all(map(is_real, data.arrays()))


@dataclass(frozen=True)
class Perturbed(Source):
    """A model's predictors stay fixed, and the `scheme` makes new responses from its residuals."""

    scheme: object  # `Residual`, `Wild` or `Permutation`
    units: Draw  # only says which rows share a random pick
    wild_weights: str | None = None  # their name; None if the rows pick or permute residuals
    draws_rows = False

    @property
    def refusal(self) -> str:
        """The error message for a statistic that is not a regression."""
        return f"{self.scheme!r} needs a model; pass it to `fb.regression`."


@dataclass(frozen=True)
class Subsets(Source):
    """Small subsets of the rows, each of which is resampled up to the data's full size."""

    sizes: tuple[int, ...]  # the number of rows in each sample
    subset_sizes: tuple[int, ...]  # how many of those a subset has
    n_subsets: int | None  # None for as many as it takes to settle the standard error

    def resamples_per_subset(self, n_resamples: int) -> int:
        """How many resamples each subset gets, if the user asked for `n_resamples` in all."""
        raise NotImplementedError

    def rows(self, subset: int) -> list[Indices]:
        """For each sample, the rows that make up the subset with this number."""
        raise NotImplementedError

    def draws(self, subset: int) -> list[Draw]:
        """For each sample, the draw that resamples this subset. Its rows are the subset's."""
        raise NotImplementedError

    def equal_weights(self) -> list[Draw]:
        """For each sample, the draw that gives a subset's own estimate.

        Its rows have equal weights, which add up to the sample's full size.
        """
        raise NotImplementedError

    def listing(self, draws: Sequence[Draw], total: int) -> tuple[int, DrawsOfSeries]:
        """Make a series of each subset's resamples, with counts for all of the data's rows."""

        def draws_on_all_rows(subset: int) -> list[Draw]:
            by_sample = zip(self.draws(subset), self.sizes, self.rows(subset), strict=True)
            return [replace(draw, n_rows=n, row_of_unit=rows) for draw, n, rows in by_sample]

        return self.resamples_per_subset(total), draws_on_all_rows
