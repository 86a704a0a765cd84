"""The families of response, each with its canonical link (McCullagh and Nelder 1989, chapter 2)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from fastboot._typing import Floats


class Family(NamedTuple):
    """The distribution of a response, given its linear predictor."""

    name: str  # as the user passes it, and as stored results hold it
    title: str  # what a result calls the model
    mean: Callable[[Floats], Floats]  # of the linear predictor: the inverse link
    variance: Callable[[Floats], Floats]  # of the linear predictor, for a dispersion of 1
    response_range: tuple[float, float]
    valid_responses: str  # that range, in the words of an error message
    has_tails: bool = True  # a response that is not in the data could be far beyond the others


def _identity(values: Floats) -> Floats:
    return values


def _binomial_mean(log_odds: Floats) -> Floats:
    return scipy.special.expit(log_odds)


def _binomial_variance(log_odds: Floats) -> Floats:
    return _binomial_mean(log_odds) * _binomial_mean(-log_odds)


def _poisson_mean(log_mean: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(log_mean)


GAUSSIAN = Family(
    name="gaussian",
    title="least squares",
    mean=_identity,
    variance=np.ones_like,
    response_range=(-np.inf, np.inf),
    valid_responses="finite numbers",
)
BINOMIAL = Family(
    name="binomial",
    title="logistic",
    mean=_binomial_mean,
    variance=_binomial_variance,
    response_range=(0, 1),
    valid_responses="0 and 1, or proportions",
    has_tails=False,
)
POISSON = Family(
    name="poisson",
    title="Poisson",
    mean=_poisson_mean,
    variance=_poisson_mean,
    response_range=(0, np.inf),
    valid_responses="counts of 0 or more",
)
# The response is a time, and the "mean" is a hazard ratio.
COX = Family(
    name="cox",
    title="Cox",
    mean=_poisson_mean,
    variance=_poisson_mean,
    response_range=(0, np.inf),
    valid_responses="times that are not negative",
    has_tails=False,  # the fit uses only their ranks
)
FAMILIES = {family.name: family for family in (GAUSSIAN, BINOMIAL, POISSON, COX)}
