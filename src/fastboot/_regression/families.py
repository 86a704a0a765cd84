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
    starting_values: Callable[[Floats], Floats]  # a rough linear predictor, from the response
    response_range: tuple[float, float]
    valid_responses: str  # that range, in the words of an error message


def _identity(values: Floats) -> Floats:
    return values


def _binomial_mean(log_odds: Floats) -> Floats:
    return scipy.special.expit(log_odds)


def _binomial_variance(log_odds: Floats) -> Floats:
    return _binomial_mean(log_odds) * _binomial_mean(-log_odds)


def _binomial_start(y: Floats) -> Floats:
    return 2 * y - 1


def _poisson_mean(log_mean: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(log_mean)


def _poisson_start(y: Floats) -> Floats:
    """The logarithms of the counts, after adding a little so that none is 0."""
    return np.log(y + (y.mean() or 1) / 10)


GAUSSIAN = Family(
    name="gaussian",
    title="least squares",
    mean=_identity,
    variance=np.ones_like,
    starting_values=_identity,
    response_range=(-np.inf, np.inf),
    valid_responses="finite numbers",
)
BINOMIAL = Family(
    name="binomial",
    title="logistic",
    mean=_binomial_mean,
    variance=_binomial_variance,
    starting_values=_binomial_start,
    response_range=(0, 1),
    valid_responses="0 and 1, or proportions",
)
POISSON = Family(
    name="poisson",
    title="Poisson",
    mean=_poisson_mean,
    variance=_poisson_mean,
    starting_values=_poisson_start,
    response_range=(0, np.inf),
    valid_responses="counts of 0 or more",
)
FAMILIES = {family.name: family for family in (GAUSSIAN, BINOMIAL, POISSON)}
