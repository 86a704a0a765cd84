"""Finds the events that the data lacks, such as the first failure of a perfect classifier.

No resample holds one, so the statistic is tried on data in which a single unit has it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fastboot._data.coding import coded
from fastboot._data.columns import Values, gathered, numbers_in
from fastboot._data.samples import Data, Place
from fastboot._evaluators.base import Evaluator
from fastboot._schemes.draw import Draw
from fastboot._typing import Floats, Indices, Mask
from fastboot._warn import on_trial

_MOST_COLUMNS = 8
_MOST_LABELS = 3  # of a column, that are each changed to another
_MOST_CLASSES = 50
_MOST_OUTPUTS = 8  # that vary, and so need a search of their own
_FAR = 1e6


def unseen_events(
    evaluator: Evaluator, draws: Sequence[Draw], silent: list[Mask], constant: Mask, ties: Floats
) -> Floats:
    """`UNSEEN_SPAN` and `UNSEEN_UNITS`, side by side.

    `silent` marks, for each sample, the units whose removal leaves an output as it is. An output
    is `constant` if no resample changes it.
    """
    estimate, lanes = evaluator.estimate, evaluator.data.lanes or ()
    found = np.zeros((*estimate.shape, 4))
    if estimate.shape[max(estimate.ndim - len(lanes), 0) :] != lanes:
        return found
    for lane in np.ndindex(lanes):
        at = (..., *lane)
        own = [each[*at, :].reshape(-1, each.shape[-1]) for each in silent]
        if any(each.sum(axis=-1).max() > 1 for each in own):
            data = evaluator.data.lane(lane) if lane else evaluator.data
            search = _Search(evaluator, data, estimate[at].ravel(), ties[at].ravel())
            for sample, draw in enumerate(draws):
                search.in_sample(sample, draw, own[sample], constant[at].ravel())
            found[*at, :] = search.found.reshape(*estimate[at].shape, 4)
    return found


class _Search:
    """In one lane. Its arrays have an entry for each output."""

    def __init__(self, evaluator: Evaluator, data: Data, estimate: Floats, ties: Floats) -> None:
        self.evaluator, self.data, self.estimate, self.ties = evaluator, data, estimate, ties
        self.found = np.zeros((len(estimate), 4))
        every = {place: each for place, each in data.columns().items() if len(each.shape) == 1}
        self.columns = {place: every[place] for place in data.read([*every])[:_MOST_COLUMNS]}

    def effect(self, data: Data) -> Floats:
        with on_trial():
            change = self.evaluator.on(data).estimate.reshape(self.estimate.shape) - self.estimate
            return np.where(np.isfinite(change) & (np.abs(change) > self.ties), change, 0.0)
        return np.zeros(self.estimate.shape)

    def in_sample(self, sample: int, draw: Draw, silent: Mask, constant: Mask) -> None:
        units = draw.units_of_rows()
        if constant.any():
            for changed, _ in self._changes(sample, draw, np.arange(len(units)), any_labels=True):
                self._note(self.effect(changed) * constant, draw.n_units)
            is_text = all(numbers_in(each) is None for each in self.columns.values())
            if is_text and self.columns and not self.found.any():  # the label is not in the data
                steps = constant * ((self.estimate == 0) * 1.0 - (self.estimate == 1))
                self._note(steps / draw.n_units, draw.n_units)
        varying = np.flatnonzero(~constant & (silent.sum(axis=-1) > 1))
        for output in varying if len(varying) <= _MOST_OUTPUTS else ():
            rows = np.flatnonzero(silent[output][units])
            for changed, fellows in self._changes(sample, draw, rows, any_labels=False):
                step = self.effect(changed) * (np.arange(len(constant)) == output)
                if step.any() and len(fellows):
                    # In a share, the other units now count too: each dilutes the event a little.
                    kept = list(map(np.arange, changed.sizes))
                    kept[sample] = np.delete(kept[sample], fellows)
                    dilution = abs(self.effect(changed.subset(kept))[output] / step[output] - 1)
                    if 1e-9 < dilution < 1.01:
                        self._note(step, 1 + 1 / dilution)

    def _note(self, steps: Floats, n_units: float) -> None:
        """A share moves by one over its own number of units, which may be only some of them."""
        is_share = np.isin(self.estimate, (0, 1)) & (np.abs(steps) > 0) & (np.abs(steps) <= 0.5)
        counts = np.where(is_share, 1 / np.where(is_share, np.abs(steps), 1), n_units)
        for side, own in enumerate((-steps, steps)):
            known = self.found[:, side] / np.maximum(self.found[:, 2 + side], 1)
            self.found[own > known, side::2] = np.column_stack([own * counts, counts])[own > known]

    def _changes(
        self, sample: int, draw: Draw, rows: Indices, any_labels: bool
    ) -> Iterator[tuple[Data, Indices]]:
        """The data with an event in a few of these rows' units, and the rows of units like those.

        One unit changes for each combination of the other columns' labels, such as each group.
        """
        columns = {k: v for k, v in self.columns.items() if self.data.sample_of(k[0]) == sample}
        codes = {place: _codes(column, any_labels) for place, column in columns.items()}
        units = draw.units_of_rows()
        sizes = np.bincount(units)[units]
        rows = rows[np.argsort(np.abs(sizes[rows] - sizes.mean()), kind="stable")]  # typical first
        labelled = [
            each for each in codes.values() if each is not None and each.max() < len(units) / 2
        ]
        kinds = np.unique([0 * units, *labelled], axis=1, return_inverse=True)[1].ravel()

        def chosen(among: Indices) -> tuple[Indices, Indices]:
            first = among[np.unique(kinds[among], return_index=True)[1]]
            others = among[~np.isin(units[among], units[first])]
            second = others[np.unique(kinds[others], return_index=True)[1]]
            return np.setdiff1d(among, others), np.flatnonzero(np.isin(units, units[second]))

        for place, column in columns.items():
            if (own := codes[place]) is None:
                yield from self._far_out(place, column, *chosen(rows))
            elif not _is_fixed_by_strata(own, draw):
                for label in np.unique(own[rows])[:_MOST_LABELS]:
                    some, fellows = chosen(rows[own[rows] == label])
                    if (values := _relabelled(column, own, some)) is not None:
                        yield self.data.with_column(place, values), fellows

    def _far_out(
        self, place: Place, column: Values, rows: Indices, fellows: Indices
    ) -> Iterator[tuple[Data, Indices]]:
        """A share above a threshold moves by the same step, however far the row goes."""
        if (numbers := numbers_in(column)) is None:
            return
        size = 1 + np.abs(numbers, dtype=float).max(where=np.isfinite(numbers), initial=0)
        is_moved = np.isin(np.arange(len(numbers)), rows)
        for far in (-_FAR * size, _FAR * size):
            once, twice = (
                self.data.with_column(place, np.where(is_moved, k * far, numbers)) for k in (1, 2)
            )
            if (step := self.effect(once)).any() and np.allclose(self.effect(twice), step, 1e-9, 0):
                yield once, fellows


def _codes(column: Values, any_labels: bool) -> Indices | None:
    """Of labels or of 0 and 1; with `any_labels`, of other whole numbers too."""
    numbers = numbers_in(column)
    if numbers is not None and not np.isin(numbers[numbers == numbers], (0, 1)).all():
        is_whole = any_labels and not np.any(numbers % 1 > 0)
        if not (is_whole and 2 <= len(np.unique(numbers)) <= _MOST_CLASSES):
            return None
    with on_trial():  # some values cannot be hashed
        return coded(column).codes
    return None


def _relabelled(column: Values, codes: Indices, rows: Indices) -> Values | None:
    """With another label in these rows: one that the column has, or else the other of 0 and 1."""
    others = np.flatnonzero((codes != codes[rows[0]]) & (codes >= 0))
    if len(others):
        sources = np.arange(len(codes))
        sources[rows] = others[0]
        return gathered(column, sources)
    values = np.array(column if isinstance(column, np.ndarray) else column.to_numpy())
    if values.dtype.kind not in "biuf":
        return None
    values[rows] = values[rows] == 0
    return values


def _is_fixed_by_strata(codes: Indices, draw: Draw) -> bool:
    """A column that only tells the strata apart is part of the design."""
    if not draw.strata or codes.max() < 1:
        return False
    strata = np.repeat(np.arange(len(draw.strata)), draw.strata)[draw.units_of_rows()]
    return len(np.unique(strata * (codes.max() + 2) + codes)) == len(draw.strata)
