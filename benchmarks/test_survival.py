"""Functions that call lifelines, against a plain loop over the same function."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from race import Race, as_tests

import fastboot as fb

lifelines = pytest.importorskip("lifelines")

N, N_RESAMPLES = 1500, 9999


def patients():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=N)
    lives, last_seen = rng.exponential(20 * np.exp(-risk)), rng.uniform(0, 40, N)
    months = np.minimum(lives, last_seen).round(1) + 0.1
    return pd.DataFrame({"months": months, "dead": lives < last_seen, "risk": risk})


def concordance(d):
    return lifelines.utils.concordance_index(d.months, -d.risk, d.dead)


def median_survival(d):
    return lifelines.KaplanMeierFitter().fit(d.months, d.dead).median_survival_time_


def by_fastboot(function):
    return partial(fb.bootstrap, patients(), function, n_resamples=N_RESAMPLES, rng=1)


def by_loop(function):
    d, rng = patients(), np.random.default_rng(1)
    return lambda: [function(d.iloc[rng.integers(N, size=N)]) for _ in range(N_RESAMPLES)]


test_lifelines = as_tests(
    [
        Race(job, "a plain loop", target, partial(by_fastboot, f), partial(by_loop, f))
        for job, f, target in [
            ("lifelines' concordance index, 1,500 rows", concordance, 200),
            ("lifelines' median survival, 1,500 rows", median_survival, None),
        ]
    ]
)
