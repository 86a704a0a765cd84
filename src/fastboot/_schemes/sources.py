"""The four ways in which a design can come by its replicates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fastboot._data.samples import Data, Sample, Variable
from fastboot._keys import generator
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats, Indices, Key

_BATCH_CELLS = 1 << 15


class Source:
    """By default, the design's draws say how often each row is taken."""

    draws_rows: ClassVar[bool] = True  # its resamples are counts of the data's own rows

    def listing(self, draws: Sequence[Draw], total: int) -> tuple[int, Callable[[int], Any]]:
        """For `fb.counts`: a number of replicates, and the draws of each run of that many."""
        return max(total, 1), lambda run: draws


@dataclass(frozen=True)
class Simulated(Source):
    """Makes new values. `make(i)` gives `batch` data sets, or one with a lane axis for them."""

    make: Callable[[int], list[Data]]
    batch: int
    calls_python: bool = False  # `make` runs a function of the user's
    draws_rows = False

    @classmethod
    def by_lane(cls, simulate: Callable[..., list[Floats]], data: Data, key: Key) -> "Simulated":
        """`simulate(sample, (batch, rows), rng)` gives an array of that shape for each lane."""
        lanes, sizes = data.lanes or (), data.sizes
        batch = max(1, _BATCH_CELLS // sum(each.n_cells for each in data.variables))

        def make(number: int) -> list[Data]:
            samples = []
            for sample, n_rows in enumerate(sizes):
                values = simulate(sample, (batch, n_rows), generator(key, sample, number))
                samples.append(Sample((Variable(np.reshape(values, (*lanes, batch, -1))),), n_rows))
            return [Data(tuple(samples), (*lanes, batch))]

        return cls(make, batch)


@dataclass(frozen=True)
class Perturbed(Source):
    """A model's predictors stay fixed, and the `scheme` makes new responses from its residuals."""

    scheme: Any
    units: Draw  # only says which rows share a random pick
    draws_rows = False

    @property
    def refusal(self) -> str:
        return f"{self.scheme!r} needs a model; pass it to `fb.regression`."


@dataclass(frozen=True)
class Subsets(Source):
    """Small sets of `own_sizes` rows, each of which is resampled up to the full `sizes`."""

    sizes: tuple[int, ...]
    own_sizes: tuple[int, ...]
    count: int  # 0 for as many as it takes

    def period(self, n_resamples: int) -> int:
        """The resamples of each."""
        raise NotImplementedError

    def rows(self, subset: int) -> list[Indices]:
        raise NotImplementedError

    def draws(self, subset: int | None) -> list[Draw]:
        """On its own rows. None gives the even weights of a subset's own estimate."""
        raise NotImplementedError

    def listing(self, draws: Sequence[Draw], total: int) -> tuple[int, Callable[[int], Any]]:
        def of_subset(subset: int) -> list[Draw]:
            parts = zip(self.draws(subset), self.sizes, self.rows(subset), strict=True)
            return [replace(draw, n_rows=n, row_of_unit=rows) for draw, n, rows in parts]

        return self.period(total), of_subset
