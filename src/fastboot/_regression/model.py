"""A regression before it meets its data, and the weighted matrix that it makes of that."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from fastboot._data.arrays import is_missing, is_real
from fastboot._data.labels import lies_within, renumbered
from fastboot._data.samples import Data
from fastboot._regression.fit import Fit, within
from fastboot._regression.predictors import MOST_LEVELS, Predictors
from fastboot._schemes.scheme import ORDINARY, Scheme
from fastboot._typing import Array, Floats, Indices, immutable

HAS_GAPS = "`X` or `y` has missing values; pass `nan_policy='omit'` to leave them out."
FAMILIES = ("gaussian", "binomial", "poisson")


@immutable
class Model:
    """The data's variables are the table, the response, and one for each of the `extras`.

    Those are "weights", "offset", and "absorb" once for each factor.
    """

    predictors: Predictors
    family: str = "gaussian"
    extras: tuple[str, ...] = ()
    scheme: Scheme = ORDINARY
    response: str = "`y`"  # what to call it

    @property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients that are shown. Fixed effects take the place of the intercept."""
        return self.predictors.names["absorb" in self.extras and self.predictors.intercept :]

    def extra(self, data: Data, kind: str) -> list[Array]:
        pairs = zip(self.extras, data.variables[2:], strict=True)
        return [variable.values for name, variable in pairs if name == kind]

    def offset(self, data: Data) -> Floats:
        return sum(self.extra(data, "offset"), np.zeros(data.sizes[0]))

    def weights(self, data: Data) -> Floats | None:
        """The user's, times how many observations each row stands for."""
        given: list[Any] = [
            *self.extra(data, "weights"),
            *[data.samples[0].weights] * data.is_weighted,
        ]
        return np.prod(given, axis=0) if given else None

    def y(self, data: Data) -> Floats:
        y, family = data.variables[1].values, self.family
        title = "Least squares" if family == "gaussian" else f"`family={family!r}`"
        if not is_real(y):
            raise ValueError(
                f"{title} needs {self.response} to hold numbers, but it holds {_odd_cell(y)}."
            )
        if np.isinf(y).any():
            raise ValueError(f"{title} needs {self.response} to hold finite numbers.")
        odd = y[(y < 0) | (y > (1 if family == "binomial" else np.inf))]
        if family != "gaussian" and len(odd):
            allowed = "0 and 1, or shares" if family == "binomial" else "counts of 0 or more"
            raise ValueError(
                f"{title} needs {self.response} to hold {allowed}, but it holds {odd[0]:g}."
            )
        return y.astype(np.float64)

    def fit(self, data: Data) -> Fit:
        """By least squares. The coefficients that are shown come last."""
        matrix, y = self.predictors.matrix(data.variables[0]), self.y(data) - self.offset(data)
        names, weights = self.names, self.weights(data)
        factors = list(map(renumbered, self.extra(data, "absorb")))
        if not factors:
            return Fit(matrix, y, names, self.predictors.intercept, weights)
        swept = self._swept(factors, data)
        hidden = _dummies([each for each in factors if each is not swept], swept, len(y))
        matrix = np.vstack([hidden, matrix[self.predictors.intercept :]])
        return Fit(
            matrix, y, ["the absorbed effects"] * len(hidden) + [*names], False, weights, swept
        )

    def _swept(self, factors: Sequence[Indices], data: Data) -> Indices | None:
        """The factor whose means are taken out, so that its levels need no columns.

        New residuals would have new means, unless each level moves as one with its cluster.
        """
        units = self.scheme.units(data, 0)
        nested = [each for each in factors if units is not None and lies_within(each, units)]
        return max(nested if self.scheme.imposes_null else factors, key=np.max, default=None)


def _dummies(factors: Sequence[Indices], swept: Indices | None, n_rows: int) -> Floats:
    """A line for each level, less those that the others and the swept factor make up."""
    if (n_levels := sum(int(each.max()) + 1 for each in factors)) > MOST_LEVELS:
        raise ValueError(
            f"`absorb` would need a column for each of {n_levels:,} levels, and the limit is "
            f"{MOST_LEVELS:,}. One factor needs none, if it lies within the scheme's clusters or "
            "the scheme draws rows."
        )
    if not factors:
        return np.empty((0, n_rows))
    lines = np.vstack([each == np.arange(each.max() + 1)[:, None] for each in factors], dtype=float)
    left = lines if swept is None else within(lines, swept, None)
    triangle, order = scipy.linalg.qr(left @ left.T, mode="r", pivoting=True)
    return lines[np.sort(order[np.abs(np.diag(triangle)) > 1e-9 * n_rows])]


def _odd_cell(values: Any) -> str:
    """What keeps a column from being numbers."""
    if values.dtype.kind not in "OU":
        return str(values.dtype)
    for cell in values[~is_missing(values)].tolist():
        try:
            float(cell)
        except (TypeError, ValueError):
            return f"text or other objects, such as {cell!r:.40}"
    return "them as text"
