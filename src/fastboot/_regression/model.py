"""A regression before it meets its data: its predictors, family, weights, offset and effects."""

from typing import Literal

import numpy as np

from fastboot._data.arrays import describe_non_numbers, is_real
from fastboot._data.samples import Data, Sample
from fastboot._regression.families import COX, GAUSSIAN, Family
from fastboot._regression.predictors import Predictors
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._typing import Array, Floats, immutable

MODEL_HAS_MISSING = "`X` or `y` has missing values; pass `nan_policy='omit'` to leave them out."

Role = Literal["event", "weights", "offset", "absorb"]


@immutable
class Model:
    """What to fit, and where to find it in the data.

    The data's variables are the table of predictors, the response, and then one for each of the
    `extras`. Those are named by role: "event", "weights", "offset", and "absorb" for each factor.
    """

    predictors: Predictors
    family: Family = GAUSSIAN
    extras: tuple[str, ...] = ()
    scheme: Scheme = ORDINARY
    response_name: str = "`y`"  # in error messages

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coefficients that are shown.

        Fixed effects replace the intercept, and so does Cox's baseline hazard.
        """
        names, has_baseline = self.predictors.names, "absorb" in self.extras or self.family == COX
        return names[1:] if has_baseline and self.predictors.intercept else names

    def design_matrix(self, data: Data) -> Floats:
        """The design matrix, of shape (p, n), without columns for any absorbed effects."""
        return self.predictors.design_matrix(data.variables[0])

    def extra(self, data: Data, role: Role) -> list[Array]:
        """The values of each of the data's variables that has this role."""
        pairs = zip(self.extras, data.variables[2:], strict=True)
        return [variable.values for name, variable in pairs if name == role]

    def offset(self, data: Data) -> Floats:
        """Each row's offset, which is 0 if the model has none."""
        return sum(self.extra(data, "offset"), np.zeros(data.sizes[0]))

    def weights(self, data: Data) -> Floats | None:
        """The user's weights, times how many observations each row stands for; None for all 1."""
        factors = self.extra(data, "weights")
        if data.samples[0].weights is not None:
            factors.append(data.samples[0].weights)
        return np.prod(factors, axis=0) if factors else None

    def response(self, data: Data) -> Floats:
        """The response as floats, after checking that the family allows its values."""
        y = data.variables[1].values
        if not is_real(y):
            raise self._invalid_response(f"numbers, but it holds {describe_non_numbers(y)}")
        if np.isinf(y).any():
            raise self._invalid_response("finite numbers")
        lowest, highest = self.family.response_range
        outside = y[(y < lowest) | (y > highest)]
        if len(outside):
            valid = self.family.valid_responses
            raise self._invalid_response(f"{valid}, but it holds {outside[0]:g}")
        return y.astype(np.float64)

    def events(self, data: Data) -> Floats:
        """For a Cox model, 1 for each event and 0 for each censored time, after checking them."""
        (event,) = self.extra(data, "event")
        if np.isnan(event).any():
            raise ValueError(
                "`event` has missing values; pass `nan_policy='omit'` to leave them out."
            )
        if len(others := event[(event != 0) & (event != 1)]):
            raise ValueError(
                f"An event must be 0 or 1, but one is {others[0]:g}. Convert other codes as in "
                "`status == 2`."
            )
        if not event.any():
            raise ValueError(
                "There are no events: every time is censored, so nothing can be fitted."
            )
        return event.astype(np.float64)

    def _invalid_response(self, needed: str) -> ValueError:
        subject = "Least squares" if self.family == GAUSSIAN else f"`family={self.family.name!r}`"
        return ValueError(f"{subject} needs {self.response_name} to hold {needed}.")


def count_observations(sample: Sample) -> float:
    """The total of the rows' frequencies if they have any, and otherwise the number of rows."""
    if sample.has_frequencies and sample.weights is not None:
        return sample.weights.sum()
    return sample.n_rows
