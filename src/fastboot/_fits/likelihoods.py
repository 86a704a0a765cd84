"""The likelihoods that the kernel maximises: all that a model has besides its predictors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy

from fastboot import _core
from fastboot._typing import Floats, Indices


class Likelihood(Protocol):
    """A log-likelihood as a function of each row's linear predictor."""

    @property
    def weights(self) -> Floats: ...

    @property
    def typical_variance(self) -> float:
        """Roughly the information that a row of weight 1 has on its linear predictor."""

    @property
    def effects(self) -> Indices | None:
        """The groups within which a constant in the linear predictor changes nothing, if any."""

    def null_predictor(self, offset: Floats) -> Floats:
        """What to add to the offset for a first fit, in which no predictor has an effect."""

    def newton(self, predictors: Floats, offset: Floats) -> _core.Newton:
        """The kernel's likelihood in the linear predictor `offset + shift @ predictors`."""


@dataclass(frozen=True, eq=False)
class GeneralizedLinear:
    """Independent rows (McCullagh and Nelder 1989, chapter 2).

    The `family` is "gaussian", "binomial" or "poisson", with its canonical link, or else
    "gamma, log link" or "gamma, inverse link".
    """

    family: str
    y: Floats
    weights: Floats
    effects = None

    @cached_property
    def _mean(self) -> float:
        return float(np.average(self.y, weights=self.weights))

    @property
    def typical_variance(self) -> float:
        mean = self._mean
        variances = {"binomial": mean * (1 - mean), "poisson": mean, "gamma, inverse link": mean**2}
        return variances.get(self.family) or 1.0

    @np.errstate(all="ignore")
    def null_predictor(self, offset: Floats) -> Floats:
        mean = np.float64(self._mean)
        if self.family == "gaussian":
            return self.y - offset
        if self.family == "gamma, inverse link":
            return 1 / mean - offset
        link = scipy.special.logit if self.family == "binomial" else np.log
        return np.nan_to_num(link(mean), posinf=0, neginf=0) - offset

    def newton(self, predictors: Floats, offset: Floats) -> _core.Newton:
        units = {
            "gaussian": np.abs(self.y).max() or 1.0,
            "gamma, inverse link": np.abs(offset).max(),
        }
        unit = units.get(self.family) or 1.0  # the other links take the response's units away
        return _core.GeneralizedLinear(predictors, offset, self.y, self.weights, self.family, unit)


@dataclass(frozen=True, eq=False)
class PoissonEffects:
    """Poisson counts with the fixed effects of some factors. `levels` has shape (factors, rows)."""

    y: Floats
    weights: Floats
    levels: Indices
    most_sweeps: int = 10_000  # over the factors, in each of Newton's steps

    @property
    def typical_variance(self) -> float:
        return float(np.average(self.y, weights=self.weights))

    @property
    def effects(self) -> Indices:
        return max(self.levels, key=np.max)

    def null_predictor(self, offset: Floats) -> Floats:
        return np.zeros(len(offset))

    def newton(self, predictors: Floats, offset: Floats) -> _core.PoissonEffects:
        return _core.PoissonEffects(
            predictors, offset, self.y, self.weights, self.levels, self.most_sweeps
        )

    def scores(self, predictors: Floats, linear_predictor: Floats) -> Floats:
        """Each row's weighted score, of shape (p, rows)."""
        return self.newton(predictors, linear_predictor).scores()


@dataclass(frozen=True, eq=False)
class ConditionalLogistic:
    """Cases and controls in groups, numbered from 0. The rows of a group have one weight."""

    y: Floats
    weights: Floats
    effects: Indices

    @property
    def typical_variance(self) -> float:
        return float(self.y.var())

    @cached_property
    def _sizes(self) -> Indices:
        return np.bincount(self.effects)

    def null_predictor(self, offset: Floats) -> Floats:
        return np.zeros(len(offset))

    def newton(self, predictors: Floats, offset: Floats) -> _core.ConditionalLogistic:
        # The work grows with the cases, so where they are the majority the controls are chosen.
        is_mostly_cases = (2 * np.bincount(self.effects, self.y) > self._sizes)[self.effects]
        signs = np.where(is_mostly_cases, -1.0, 1.0)
        is_chosen = np.where(is_mostly_cases, 1 - self.y, self.y)
        order, edges = np.argsort(self.effects, kind="stable"), np.append(0, self._sizes.cumsum())
        return _core.ConditionalLogistic(
            signs * predictors, signs * offset, is_chosen, self.weights, order, edges
        )

    def scores(self, predictors: Floats, linear_predictor: Floats) -> Floats:
        """Each group's weighted score, shared equally among its rows. The shape is (p, rows)."""
        return (self.newton(predictors, linear_predictor).scores() / self._sizes)[:, self.effects]
