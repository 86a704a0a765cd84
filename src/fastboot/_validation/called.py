"""The learner that calls a scikit-learn estimator."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastboot._callables.attempt import call_user, unless_it_fails
from fastboot._data.arrays import as_array
from fastboot._data.coding import coded
from fastboot._data.containers import as_frame
from fastboot._data.samples import Data
from fastboot._keys import generator
from fastboot._parallel.failures import Failures
from fastboot._parallel.task import stop_if_abandoned, with_this_threads_settings
from fastboot._schemes.draw import Draw
from fastboot._traits.losses import ResponseMethod
from fastboot._typing import Array, Indices, Key
from fastboot._validation.estimators import SklearnObject, classifies
from fastboot._validation.learners import Learner, Refitter, counts_in_pieces
from fastboot._validation.losses import Predictions, missing_method
from fastboot._validation.metric import RESPONSE_METHODS
from fastboot._validation.seeding import seeded_clone


class CalledLearner(Learner):
    """A scikit-learn estimator, cloned for each fit."""

    engine = "python"

    def __init__(
        self, data: Data, needs: Predictions, model: SklearnObject, key: Key, failures: Failures
    ) -> None:
        super().__init__(data, needs)
        self.model, self.key, self.classifies = model, key, classifies(model)
        self.failures = failures
        settings = model.get_params()
        # A precomputed kernel or distance has a column for each row as given.
        self.column_of_row = None
        (sample,) = data.samples
        is_precomputed = any(
            isinstance(value, str) and value == "precomputed" for value in settings.values()
        )
        if is_precomputed and self.table.take(np.arange(1)).shape[1:] == (sample.n_given,):
            self.column_of_row = np.arange(len(self.y)) if sample.rows is None else sample.rows
        self._fit_and_predict_as_configured = with_this_threads_settings(self._fit_and_predict)
        self.cost = 2e6 + 20.0 * self.table.n_cells

    def response_methods(self) -> Sequence[ResponseMethod]:
        # A stack or a search has some of its methods only once it is fitted.
        return _methods_of(self._fit(np.arange(len(self.y)), generator(self.key)))

    def predictions(self) -> Array:
        return self._fit_and_predict_as_configured(np.arange(len(self.y)), generator(self.key))

    def refitter(self, draw: Draw) -> Refitter:
        def refit(span: range) -> Iterator[tuple[Array, Array | None]]:
            for piece, counts_of_fits in counts_in_pieces(draw, span):
                for number, counts in zip(piece, counts_of_fits, strict=True):
                    stop_if_abandoned()
                    yield counts, self._predictions_under(counts, generator(self.key, number))

        return refit

    def _predictions_under(self, counts: Array, rng: np.random.Generator) -> Array | None:
        """The predictions of the fit under these counts; None if it would lack classes."""
        rows = np.repeat(np.arange(len(counts)), counts)
        if counts.max() > 1:  # copies of a row must not lie side by side
            rng.shuffle(rows)
        if self.classifies and np.all(self.response[rows] == self.response[rows[0]]):
            return None
        needs_every_class = self.needs == "decision_function"  # an absent one has no margin
        if needs_every_class and len(np.unique(self.response[rows])) < len(self.classes):
            return None
        return unless_it_fails(
            self.failures, call_user, self._fit_and_predict_as_configured, rows, rng
        )

    def _fit(self, rows: Indices, rng: np.random.Generator) -> SklearnObject:
        """A clone of the model, fitted to these rows."""
        model = seeded_clone(self.model, rng)
        model.fit(self._predictors(rows, training_rows=rows), self.response[rows])
        return model

    def _fit_and_predict(self, rows: Indices, rng: np.random.Generator) -> Array:
        """Fit a clone of the model to these rows, and predict every row."""
        model = self._fit(rows, rng)
        return self._predict(model, self._predictors(np.arange(len(self.y)), training_rows=rows))

    def _predictors(self, rows: Indices, training_rows: Indices) -> object:
        """These rows of `X`. A precomputed matrix keeps only the columns of the training rows."""
        X = self.table.take(rows)
        if self.column_of_row is None:
            return X
        matrix = X if as_frame(X) is None else as_array(X)
        return matrix[:, self.column_of_row[training_rows]]

    def _predict(self, model: SklearnObject, X: object) -> Array:
        """A fitted model's predictions, in the form that the loss needs."""
        needs = self.needs
        if needs == "values" or not self.classifies:
            return self._from_values(as_array(model.predict(X)).reshape(len(self.y)))
        if needs == "classes":
            return self._class_numbers(model.predict(X))
        if needs == "decision_function" or (
            needs == "scores" and hasattr(model, "decision_function")
        ):
            return model.decision_function(X)
        if not hasattr(model, "predict_proba"):
            loss = "An AUC" if needs == "scores" else "A loss of probabilities"
            raise missing_method(loss, _methods_of(model))
        probabilities = np.zeros((len(self.y), len(self.classes)))  # the fit may lack some classes
        probabilities[:, np.searchsorted(self.classes, model.classes_)] = model.predict_proba(X)
        return probabilities[:, 1] if needs == "scores" else probabilities

    def _class_numbers(self, labels: Array) -> Array:
        """Each label's position among the classes.

        A label that is missing or is no class, such as one for outliers, is -1 and always wrong.
        """
        predicted = coded(labels)
        position_of = {label: i for i, label in enumerate(self.classes.tolist())}
        positions = [position_of.get(label, -1) for label in predicted.labels]
        return np.array([*positions, -1])[predicted.codes]


def _methods_of(model: SklearnObject) -> list[ResponseMethod]:
    return [method for method in RESPONSE_METHODS if hasattr(model, method)]
