"""Schemes against tsbootstrap, and against the ordinary bootstrap of the same rows."""

from functools import partial

import numpy as np
import pytest
from race import Race, as_tests, lognormal

import fastboot as fb


def ours(n, scheme=None):
    return lambda: partial(fb.bootstrap, lognormal(n), np.mean, scheme=scheme)


def tsbootstrap():
    peer = pytest.importorskip("tsbootstrap")
    options = {"statistic": "mean", "n_bootstraps": 9999, "backend": "compiled"}
    method = peer.StationaryBlock(avg_block_length=10)
    peer.bootstrap_reduce(lognormal(100), method=method, **options)  # Numba compiles it
    return partial(peer.bootstrap_reduce, lognormal(10_000), method=method, **options)


def labels(n, count):
    return np.random.default_rng(0).integers(count, size=n)


def strata_race(n):
    scheme = fb.Stratified(labels(n, 10))
    return Race(f"mean in ten strata, n = {n:,}", "no strata", 0.5, ours(n, scheme), ours(n))


# The shape of a national health survey: 15 strata of 2 clusters.
UNITS = labels(8591, 30)
SURVEY = fb.Survey(1e4 * lognormal(8591), strata=UNITS // 2, clusters=UNITS)

test_race = as_tests(
    [
        Race(
            "stationary mean, n = 10,000, mean block 10",
            "tsbootstrap",
            8,
            ours(10_000, fb.Stationary(10)),
            tsbootstrap,
        ),
        Race(
            "mean of 100,000 rows in 5,000 clusters",
            "no clusters",
            5,
            ours(10**5, fb.Cluster(labels(10**5, 5000))),
            ours(10**5),
        ),
        Race(
            "survey mean, 8,591 rows in 15 strata of 2 clusters",
            "`Cluster`",
            0.5,
            ours(8591, SURVEY),
            ours(8591, fb.Cluster(UNITS, strata=UNITS // 2)),
        ),
        strata_race(10**4),
        strata_race(10**5),
    ]
)
