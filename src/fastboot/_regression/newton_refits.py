"""Refits a likelihood under a draw's counts, and says why a resample has no maximum."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._core import ordered_product
from fastboot._data.distinct import DistinctRows
from fastboot._fits.maximum import flat_directions
from fastboot._fits.merged import SumsByKind
from fastboot._parallel.task import RANGE_CELLS, Task, stop_if_abandoned
from fastboot._regression.refits import Refitted, Separation
from fastboot._schemes.draw import SHORTCUT_ROWS, Draw
from fastboot._typing import Array, Floats, Indices, Mask

_ROWS_TO_MERGE = 4  # equal rows are merged if a kind has at least this many, on average
_ROWS_PER_VARIATE = 100  # this many rows are drawn and added in the time of one binomial variate


class EqualRows(NamedTuple):
    """The kinds of row, in data with few distinct ones. A fit needs each kind only once."""

    kind_of_row: Indices
    row_of_kind: Indices
    multiplicities: Indices

    @classmethod
    def of(cls, *columns: Floats) -> "EqualRows | None":
        """None if too few rows are equal in all of the columns, which have the rows last."""
        n_rows = columns[0].shape[-1]
        kinds = DistinctRows.of(columns, n_rows)
        if len(kinds.first_rows) > n_rows // _ROWS_TO_MERGE:
            return None
        return cls(kinds.kind_of_row, kinds.first_rows, kinds.multiplicities)

    def mean_counts(self, draw: Draw) -> Callable[[Indices], Floats]:
        """A function from replicates' numbers to the mean count of each kind's rows."""
        n_kinds, sampler = len(self.multiplicities), draw.sampler
        is_worth_it = draw.n_rows > max(SHORTCUT_ROWS, _ROWS_PER_VARIATE * n_kinds)
        is_allowed = draw.shortcuts and not draw.strata
        if is_allowed and is_worth_it and isinstance(sampler, _core.Multinomial):
            of_kinds = Draw(sampler.over(self.multiplicities, [n_kinds]), n_kinds, draw.size)
            return lambda numbers: of_kinds.row_counts(numbers) / self.multiplicities
        totals = SumsByKind(self.kind_of_row, n_kinds, np.ones(draw.n_rows))
        return lambda numbers: totals(draw.row_counts(numbers))[0] / self.multiplicities


class CrossedEffects(NamedTuple):
    """For a Poisson fit of several factors, which converges only without its separated zeros.

    Finding those costs as much as a quick fit, so it is done only where such a fit has failed.
    """

    first_try: _core.Newton  # the same likelihood, which soon gives up
    separated_zeros: Callable[[Mask], Mask]  # of the drawn rows


class NewtonRefits(NamedTuple):
    """Refits a likelihood from its maximum, where the scaled coefficients are `coefficients`.

    They change by `per_shift @ shift`. With `equal_rows`, the likelihood has a row for each kind.
    `undetermined` takes a resample's counts, and may give directions that its information does not
    show to be undetermined.
    """

    newton: _core.Newton
    coefficients: Floats
    per_shift: Floats
    equal_rows: EqualRows | None = None
    undetermined: Callable[[Array], Floats | None] | None = None
    crossed: CrossedEffects | None = None
    row_cost: float = 0.0  # rough nanoseconds a row, beyond those of a GLM

    def refitted(self, counts: Array) -> Refitted:
        """The fits under counts of shape (replicates, rows). One that fails is NaN."""
        counts, shifts, endings = self._maximized(counts)
        undetermined, separated = {}, {}
        for r in np.flatnonzero(endings == _core.FIT_IS_FLAT).tolist():
            stop_if_abandoned()
            singular = flat_directions(self.newton, counts[r], 0 * shifts[:, r])
            flat = flat_directions(self.newton, counts[r], shifts[:, r])
            stated = self.undetermined(counts[r]) if self.undetermined else None
            undetermined[r] = self.per_shift @ singular if stated is None else stated
            if flat.shape[1] > singular.shape[1]:
                directions = self.per_shift @ flat
                separated[r] = Separation(directions, taken=directions @ (shifts[:, r] @ flat))
        changes = ordered_product(self.per_shift, shifts)
        return Refitted(self.coefficients[:, None] + changes, undetermined, separated)

    def _maximized(self, counts: Array) -> tuple[Array, Floats, Array]:
        """The counts of the rows that were fitted, and what `Newton.maximize` gives for them."""
        if self.crossed is None:
            return counts, *self.newton.maximize(counts, check=stop_if_abandoned)
        shifts, endings = self.crossed.first_try.maximize(counts, check=stop_if_abandoned)
        failed = np.flatnonzero(endings != _core.FIT_IS_REGULAR)
        if len(failed):
            counts = counts.copy()
            counts[failed] *= ~self.crossed.separated_zeros(counts[failed] > 0)
            second_try = self.newton.maximize(counts[failed], check=stop_if_abandoned)
            shifts[:, failed], endings[failed] = second_try
        return counts, shifts, endings

    def counts_under(self, draw: Draw) -> Callable[[Indices], Array]:
        """A function from replicates' numbers to the counts of the likelihood's rows."""
        if self.equal_rows:
            return self.equal_rows.mean_counts(draw)
        return (draw if draw.row_weights is None else draw.by_row()).row_counts

    def task(self, draw: Draw, finish: Callable[[Refitted], Floats]) -> Task:
        """A task that refits a range of the draw's replicates, and calls `finish` on the fits."""
        counts_of, p, n = self.counts_under(draw), self.newton.p, self.newton.n_rows

        def refit(start: int, stop: int) -> Refitted:
            return self.refitted(counts_of(np.arange(start, stop)))

        cost = n * (4 + self.row_cost + p + 0.03 * p * p) + p**3 + 0.3 * draw.n_rows
        longest = max(
            1, min(RANGE_CELLS // p, 64 * RANGE_CELLS // draw.n_rows, 8 * RANGE_CELLS // n)
        )
        return Task(refit, finish, cost, longest)
