"""Models that are refitted under counts, and the losses of their predictions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._data.arrays import as_array, is_real
from fastboot._data.predictors import Predictors
from fastboot._data.samples import Data
from fastboot._engine.least_squares import Refits, fit_of
from fastboot._engine.task import Task, in_pieces, stop_if_abandoned
from fastboot._schemes.draw import Draw
from fastboot._typing import Array, Floats, Key

# For a range of replicates: each one's counts, and its predictions unless it is undefined.
Refitted = Callable[[int, int], Iterator[tuple[Array, Array | None]]]


class Learner:
    """`needs` says what to predict, as in `Loss`; `y` is the response in that form."""

    engine: str
    cost: float  # rough nanoseconds a fit

    def __init__(self, data: Data, needs: str) -> None:
        self.table, self.needs = data.variables[0], needs
        self.y = self.given = data.variables[1].values
        if needs != "values":
            self.classes, self.y = np.unique(self.y, return_inverse=True)
            if needs == "scores" and len(self.classes) != 2:
                raise ValueError(
                    f"This `loss` needs two classes in `y`, not {len(self.classes):,}."
                )

    def predicted(self) -> Array:
        """By the fit to all the data."""
        raise NotImplementedError

    def refitted(self, draw: Draw) -> Refitted:
        raise NotImplementedError

    def without_each_row(self) -> Array | None:
        """Each row's prediction by the fit to the others, if there is a formula."""
        return None

    def _from_values(self, values: Array) -> Array:
        """A regression of 0 and 1 estimates a probability."""
        if self.needs in ("values", "scores"):
            return values
        if not is_real(self.classes) or self.classes.tolist() != [0, 1]:
            raise ValueError("This `loss` needs a classifier, or a regression of 0 and 1.")
        chance = np.clip(values, 0, 1)
        return chance > 0.5 if self.needs == "classes" else np.column_stack([1 - chance, chance])


class LinearLearner(Learner):
    engine = "native"

    def __init__(self, data: Data, needs: str, predictors: Predictors) -> None:
        super().__init__(data, needs)
        self.fit = fit_of(data, predictors)
        self.cost = self.fit.basis.size * 0.5 + 5e3

    def predicted(self) -> Array:
        return self._from_values(self.given - self.fit.unit * self.fit.residuals)

    def without_each_row(self) -> Array | None:
        if self.fit.leverage.max() > 1 - 1e-6:
            return None
        return self._from_values(
            self.given - self.fit.unit * self.fit.residuals / (1 - self.fit.leverage)
        )

    def refitted(self, draw: Draw) -> Refitted:
        fit = self.fit
        task = Refits(fit, draw).task(lambda solved: solved.inner)

        def each(start: int, stop: int) -> Iterator[tuple[Array, Array | None]]:
            inner = np.multiply(in_pieces(task, start, stop).T, fit.unit, order="C")
            inner[:, 0] += fit.origin * fit.units[0]
            for counts, weights in zip(_counts(draw, start, stop), inner, strict=True):
                yield counts, self._from_values(weights @ fit.columns)

        return each


class CalledLearner(Learner):
    """A scikit-learn estimator, cloned for each fit."""

    engine = "python"

    def __init__(self, data: Data, needs: str, model: Any, key: Key) -> None:
        from sklearn.base import is_classifier

        super().__init__(data, needs)
        self.model, self.classifies = model, is_classifier(model)
        self.key = key
        self.unseeded = [
            k for k, v in model.get_params().items() if k.endswith("random_state") and v is None
        ]
        self.cost = 2e6 + 20.0 * self.table.n_cells

    def _predictions(self, rows: Array, rng: np.random.Generator) -> Array:
        from sklearn.base import clone

        model = clone(self.model)
        model.set_params(**{name: int(rng.integers(2**32)) for name in self.unseeded})
        model.fit(self.table.take(rows), self.given[rows])
        X = self.table.take(np.arange(len(self.y)))
        if self.needs == "values" or not self.classifies:
            return self._from_values(as_array(model.predict(X)).reshape(len(self.y)))
        if self.needs == "classes":
            return np.searchsorted(self.classes, model.predict(X))
        if self.needs == "scores" and hasattr(model, "decision_function"):
            return model.decision_function(X)
        probabilities = np.zeros((len(self.y), len(self.classes)))
        probabilities[:, np.searchsorted(self.classes, model.classes_)] = model.predict_proba(X)
        return probabilities[:, 1] if self.needs == "scores" else probabilities

    def predicted(self) -> Array:
        return self._predictions(np.arange(len(self.y)), np.random.default_rng(self.key))

    def refitted(self, draw: Draw) -> Refitted:
        def each(start: int, stop: int) -> Iterator[tuple[Array, Array | None]]:
            for number, counts in enumerate(_counts(draw, start, stop), start):
                rows = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
                rng = np.random.default_rng([*self.key, number])
                if counts.max() > 1:  # copies of a row must not lie side by side
                    rng.shuffle(rows)
                one_class = self.classifies and np.all(self.given[rows] == self.given[rows[0]])
                yield counts, None if one_class else self._predictions(rows, rng)

        return each


def _counts(draw: Draw, start: int, stop: int) -> Iterator[Array]:
    step = max(1, (1 << 18) // draw.n_rows)
    for first in range(start, stop, step):
        for counts in draw.row_counts(np.arange(first, min(first + step, stop))):
            stop_if_abandoned()
            yield counts


def batches_of_losses(
    learner: Learner,
    draw: Draw,
    loss: Callable[[Array, Array], Any],
    by_row: bool,
    count: int,
    length: int,
) -> Task:
    """Value k of this task is for fits [k * length, (k + 1) * length), of `count` in all.

    It joins the fields of `Losses`. Fixed batches keep the sums the same on any workers.
    """
    refitted, y = learner.refitted(draw), learner.y

    def batch(number: int) -> Floats:
        out = np.zeros(2 * len(y) * by_row + 2 * length)
        rows, fits = out[: -2 * length].reshape(2, -1), out[-2 * length :].reshape(2, -1)
        fits[:] = np.nan
        for i, (counts, predicted) in enumerate(
            refitted(number * length, min((number + 1) * length, count))
        ):
            if predicted is None:
                continue
            if by_row:
                losses = np.ascontiguousarray(loss(y, predicted), dtype=np.float64)
                fits[:, i] = _core.tally_losses(
                    losses, np.ascontiguousarray(counts, np.uint8), rows
                )
                continue
            unseen, seen = counts == 0, np.repeat(np.arange(len(y)), counts.astype(np.intp))
            fits[0, i] = loss(y[unseen], predicted[unseen]) if unseen.any() else np.nan
            fits[1, i] = loss(y, predicted) - loss(y[seen], predicted[seen])
        return out

    def finish(numbers: range) -> Floats:
        return np.array(list(map(batch, numbers))).T

    return Task(range, finish, learner.cost * length, 1, thread_safe=learner.engine == "native")
