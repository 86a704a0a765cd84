"""Non-linear fits against a plain loop over SciPy's optimisers."""

from functools import partial

import numpy as np
from race import Race, as_tests
from scipy import optimize

import fastboot as fb

RNG = np.random.default_rng(0)
START = (100, 1, 1)


def hill(dose, top, ic50, slope):
    return top / (1 + (dose / ic50) ** slope)


def assay(dose):
    return dose, hill(dose, 100, 1.7, 1.2) + RNG.normal(0, 5, len(dose))


PLATE, SCATTERED = assay(np.tile(np.logspace(-2, 2, 12), 8)), assay(10 ** RNG.uniform(-2, 2, 96))
LIVES = 20 * RNG.weibull(1.5, 500)
CENSORED = np.minimum(LIVES, 30), LIVES < 30


def ic50(dose, response):
    return optimize.curve_fit(hill, dose, response, START)[0][1]


def robust(dose, response):
    return optimize.least_squares(lambda b: hill(dose, *b) - response, START, loss="soft_l1").x


def weibull(time, died):
    def minus_log_likelihood(b):
        shape, scale = np.exp(b)
        hazard = shape / scale * (time / scale) ** (shape - 1)
        return np.sum((time / scale) ** shape - died * np.log(hazard))

    return optimize.minimize(minus_log_likelihood, [0, 3]).x


@np.errstate(all="ignore")
def loop(function, data):
    rng, n = np.random.default_rng(0), len(data[0])
    resamples = (rng.integers(n, size=n) for _ in range(9999))
    values = [function(*(column[rows] for column in data)) for rows in resamples]
    return np.percentile(values, [2.5, 97.5], axis=0)


def compiled(job, function, data, target):
    return Race(
        job,
        "a loop over it",
        target,
        lambda: partial(fb.bootstrap, data, function, paired=True, rng=0),
        lambda: partial(loop, function, data),
    )


RACES = [
    compiled("IC50 by `curve_fit`, 12 doses in 96 wells", ic50, PLATE, 10),
    compiled("the same, 96 different doses", ic50, SCATTERED, None),
    compiled("the 12 doses by `least_squares`, soft L1", robust, PLATE, 10),
    compiled("censored Weibull by `minimize`, n = 500", weibull, CENSORED, 10),
    Race(
        "`regression` with a `model`, the 12 doses",
        "a loop over `curve_fit`",
        10,
        lambda: partial(fb.regression, *PLATE, model=hill, start=START, rng=0),
        lambda: partial(loop, ic50, PLATE),
    ),
]

test_race = as_tests(RACES)
