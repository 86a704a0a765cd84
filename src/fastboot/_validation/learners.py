"""Models that are refitted under counts, and the losses of their predictions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._data.arrays import as_array, is_real
from fastboot._data.coding import coded
from fastboot._data.containers import as_frame
from fastboot._data.samples import Data, Variable
from fastboot._keys import generator
from fastboot._parallel.task import Task, stop_if_abandoned, with_this_threads_settings
from fastboot._regression.likelihood import Iterated, fit_by_likelihood
from fastboot._regression.model import Model
from fastboot._regression.predictors import Predictors
from fastboot._regression.refits import Refits
from fastboot._schemes.draw import Draw
from fastboot._typing import Array, Floats, Key

_COUNT_CELLS = 1 << 20

# Fills the last two fields of `Losses` for a range of fits, and adds to the first two.
Scorer = Callable[[range, Floats, Floats], None]


class Learner:
    """`needs` says what to predict, as in `Loss`; `y` is the response in that form."""

    engine: str
    cost: float  # rough nanoseconds a fit

    def __init__(self, data: Data, needs: str) -> None:
        self.table, self.needs = data.variables[0], needs
        self.y = self.given = data.variables[1].values
        if needs != "values":
            self.classes, codes = np.unique(self.y, return_inverse=True)
            self.y = self.given if needs in ("chances", "margins") else codes
            if needs == "scores" and len(self.classes) != 2:
                raise ValueError(
                    f"This `loss` needs two classes in `y`, not {len(self.classes):,}."
                )

    def predicted(self) -> Array:
        """By the fit to all the data."""
        raise NotImplementedError

    def refitter(self, draw: Draw) -> Callable[[range], Iterator[tuple[Array, Array | None]]]:
        """For a range of fits: each one's counts, and its predictions unless it is undefined."""
        raise NotImplementedError

    def scorer(self, draw: Draw, loss: Callable[[Array, Array], Any], squared: bool) -> Scorer:
        refitted, y = self.refitter(draw), self.y

        def score(span: range, rows: Floats, fits: Floats) -> None:
            for i, (counts, predicted) in enumerate(refitted(span)):
                if predicted is not None and rows.size:
                    losses = np.ascontiguousarray(loss(y, predicted), dtype=np.float64)
                    fits[:, i] = _core.tally_losses(losses, counts, rows)
                elif predicted is not None:
                    unseen, seen = counts == 0, np.repeat(np.arange(len(y)), counts)
                    fits[0, i] = loss(y[unseen], predicted[unseen]) if unseen.any() else np.nan
                    fits[1, i] = loss(y, predicted) - loss(y[seen], predicted[seen])

        return score

    def without_each_row(self) -> Array | None:
        """Each row's prediction by the fit to the others, if there is a formula."""
        return None

    def criteria(self) -> list[float]:
        """AIC, AICc, BIC and centred R^2, if it has them."""
        return [np.nan] * 4

    def _from_values(self, values: Array) -> Array:
        """A regression of 0 and 1 estimates a probability."""
        if self.needs in ("values", "scores", "chances", "margins"):
            return values
        if not is_real(self.classes) or self.classes.tolist() != [0, 1]:
            raise ValueError("This `loss` needs a classifier, or a regression of 0 and 1.")
        chance = np.clip(values, 0, 1)
        return chance > 0.5 if self.needs == "classes" else np.column_stack([1 - chance, chance])


class LinearLearner(Learner):
    engine = "native"

    def __init__(self, data: Data, needs: str, predictors: Predictors) -> None:
        super().__init__(data, needs)
        self.fit = Model(predictors).fit(data)
        self.cost = self.fit.basis.size * 0.5 + 5e3

    def predicted(self) -> Array:
        return self._from_values(self.given - self.fit.unit * self.fit.residuals)

    def without_each_row(self) -> Array | None:
        if self.fit.leverage.max() > 1 - 1e-6:
            return None
        return self._from_values(
            self.given - self.fit.unit * self.fit.residuals / (1 - self.fit.leverage)
        )

    def criteria(self) -> list[float]:
        """The errors' variance counts as a parameter, as in R."""
        fit = self.fit
        k, n = len(fit.basis) + 1, len(fit.residuals)
        with np.errstate(all="ignore"):
            variance = np.mean(fit.residuals**2)
            deviance = n * (np.log(2 * np.pi * variance) + 2 * np.log(fit.unit) + 1)
            return [*_information_criteria(deviance, k, n), 1 - variance / fit.response.var()]

    def _factors(self, draw: Draw) -> Callable[[range], Iterator[tuple[Array, Floats]]]:
        """A few fits at a time: their counts, and their inner coefficients in the units of `y`."""
        task = Refits(self.fit, draw).task(lambda solved: solved.inner * self.fit.unit)
        return lambda span: (
            (counts, task(part.start, part.stop).T.copy()) for part, counts in _counts(draw, span)
        )

    def refitter(self, draw: Draw) -> Callable[[range], Iterator[tuple[Array, Array | None]]]:
        fit, factors = self.fit, self._factors(draw)
        return lambda span: (
            (counts, self._from_values(np.einsum("i,ij->j", own, fit.columns) + fit.origin))
            for some in factors(span)
            for counts, own in zip(*some, strict=True)
        )

    def scorer(self, draw: Draw, loss: Callable[[Array, Array], Any], squared: bool) -> Scorer:
        if not squared:
            return super().scorer(draw, loss, squared)
        factors, lines = self._factors(draw), np.vstack([self.fit.columns, self.fit.response])

        def score(span: range, rows: Floats, fits: Floats) -> None:
            done = 0
            for counts, some in factors(span):
                some = np.column_stack([some, np.full(len(some), -self.fit.unit)])
                fits[:, done : done + len(some)] = _core.tally_squared_errors(
                    some, lines, counts, rows
                )
                done += len(some)

        return score


class LogisticLearner(Learner):
    """A fit that separates predicts from where its steps stopped: all but 0 and 1."""

    engine = "native"

    def __init__(self, data: Data, needs: str, predictors: Predictors, response: str) -> None:
        super().__init__(data, needs)
        self.classes, codes = np.unique(self.given, return_inverse=True)
        if len(self.classes) != 2:
            raise ValueError(
                f"`Logistic` needs two classes in {response}, not {len(self.classes):,}."
            )
        self.is_second = codes == 1
        numbered = data.of([replace(data.samples[0], variables=(self.table, Variable(codes, 0)))])
        model = Model(predictors, "binomial", response=response)
        self.fit, self.likelihood = fit_by_likelihood(model, numbered)
        self.cost = 5.0 * self.fit.basis.size + 5e4

    def _from_log_odds(self, values: Floats) -> Array:
        if self.needs in ("scores", "margins"):
            return values
        if self.needs in ("classes", "values"):
            codes = (values > 0).astype(np.intp)
            return codes if self.needs == "classes" else self.classes[codes]
        chances = self.likelihood.mean(np.column_stack([-values, values]))
        return chances if self.needs == "probabilities" else chances[:, 1]

    def predicted(self) -> Array:
        return self._from_log_odds(self.likelihood.start)

    def criteria(self) -> list[float]:
        (k, n), log_odds = self.fit.basis.shape, self.likelihood.start
        deviance = 2 * np.logaddexp(0, np.where(self.is_second, -log_odds, log_odds)).sum()
        return [*_information_criteria(deviance, k, n), np.nan]

    def refitter(self, draw: Draw) -> Callable[[range], Iterator[tuple[Array, Array | None]]]:
        refits = Iterated(self.fit, self.likelihood, draw)

        def one(counts: Array, shift: Floats) -> tuple[Array, Array | None]:
            has_both = 0 < counts @ (1.0 * self.is_second) < counts.sum()
            log_odds = self.likelihood.predictor(shift)
            return counts, self._from_log_odds(log_odds) if has_both else None

        return lambda span: (
            each
            for part, counts in _counts(draw, span)
            for each in map(one, counts, refits.shifts(part.start, part.stop)[:-1].T)
        )


def _information_criteria(deviance: float, k: int, n: int) -> list[float]:
    correction = 2 * k * (k + 1) / (n - k - 1) if n > k + 1 else np.inf
    return [deviance + 2 * k, deviance + 2 * k + correction, deviance + k * np.log(n)]


class CalledLearner(Learner):
    """A scikit-learn estimator, cloned for each fit."""

    engine = "python"

    def __init__(self, data: Data, needs: str, model: Any, key: Key) -> None:
        from sklearn.base import is_classifier

        super().__init__(data, needs)
        self.model, self.classifies = model, is_classifier(model)
        self.key = key
        settings = model.get_params()
        self.unseeded = [k for k, v in settings.items() if k.endswith("random_state") and v is None]
        # A precomputed kernel or distance has a column for each row as given.
        (sample,), self.own_columns = data.samples, None
        is_precomputed = any(isinstance(v, str) and v == "precomputed" for v in settings.values())
        if is_precomputed and self.table.take(np.arange(1)).shape[1:] == (sample.n_given,):
            self.own_columns = np.arange(len(self.y)) if sample.rows is None else sample.rows
        self._predictions = with_this_threads_settings(self._fit_and_predict)
        self.cost = 2e6 + 20.0 * self.table.n_cells

    def _predictors(self, rows: Array, fitted: Array) -> Any:
        X = self.table.take(rows)
        if self.own_columns is None:
            return X
        return (X if as_frame(X) is None else as_array(X))[:, self.own_columns[fitted]]

    def _fit_and_predict(self, rows: Array, rng: np.random.Generator) -> Array:
        from sklearn.base import clone

        model = clone(self.model)
        model.set_params(**{name: int(rng.integers(2**32)) for name in self.unseeded})
        model.fit(self._predictors(rows, rows), self.given[rows])
        X = self._predictors(np.arange(len(self.y)), rows)
        if self.needs == "values" or not self.classifies:
            return self._from_values(as_array(model.predict(X)).reshape(len(self.y)))
        if self.needs == "classes":
            return self._codes(model.predict(X))
        if self.needs == "margins":
            return getattr(model, "decision_function", model.predict)(X)
        only_ranks = self.needs == "chances" and not hasattr(model, "predict_proba")
        if (self.needs == "scores" or only_ranks) and hasattr(model, "decision_function"):
            return model.decision_function(X)
        probabilities = np.zeros((len(self.y), len(self.classes)))
        probabilities[:, np.searchsorted(self.classes, model.classes_)] = model.predict_proba(X)
        is_binary = self.needs != "probabilities" and len(self.classes) == 2
        return probabilities[:, 1] if is_binary else probabilities

    def _codes(self, labels: Array) -> Array:
        """A label that is no class, such as one for outliers, is -1 and always wrong."""
        found, places = coded(labels), {label: i for i, label in enumerate(self.classes.tolist())}
        return np.array([*(places.get(label, -1) for label in found.labels), -1])[found.codes]

    def predicted(self) -> Array:
        return self._predictions(np.arange(len(self.y)), generator(self.key))

    def refitter(self, draw: Draw) -> Callable[[range], Iterator[tuple[Array, Array | None]]]:
        def one(number: int, counts: Array) -> tuple[Array, Array | None]:
            stop_if_abandoned()
            rows, rng = (
                np.repeat(np.arange(len(counts)), counts),
                generator(self.key, number),
            )
            if counts.max() > 1:  # copies of a row must not lie side by side
                rng.shuffle(rows)
            one_class = self.classifies and np.all(self.given[rows] == self.given[rows[0]])
            return counts, None if one_class else self._predictions(rows, rng)

        return lambda span: (each for part in _counts(draw, span) for each in map(one, *part))


def _counts(draw: Draw, span: range) -> Iterator[tuple[range, Array]]:
    step = max(4, _COUNT_CELLS // draw.n_rows)
    for first in range(0, len(span), step):
        stop_if_abandoned()
        part = span[first : first + step]
        yield part, np.ascontiguousarray(draw.row_counts(np.array(part)), dtype=np.uint8)


def batches_of_losses(
    learner: Learner, scorer: Scorer, width: int, count: int, length: int
) -> Task:
    """Value k of this task is for fits [k * length, (k + 1) * length), of `count` in all.

    It joins the fields of `Losses`. Fixed batches keep the sums the same on any workers.
    """

    def finish(numbers: range) -> Floats:
        out = np.zeros((len(numbers), 2 * (width + length)))
        for number, own in zip(numbers, out, strict=True):
            rows, fits = own[: 2 * width].reshape(2, -1), own[2 * width :].reshape(2, -1)
            fits[:] = np.nan
            scorer(range(number * length, min((number + 1) * length, count)), rows, fits)
        return out.T

    return Task(range, finish, learner.cost * length, 1, thread_safe=learner.engine == "native")
