"""Cluster mass and Freedman-Lane against their usual tools, and the cost of a second question."""

from functools import partial

import mne
import numpy as np
import pandas as pd
from nilearn.mass_univariate import permuted_ols
from race import Race, as_tests, lognormal
from scipy import ndimage

import fastboot as fb

SUBJECTS = ndimage.gaussian_filter1d(np.random.default_rng(0).normal(size=(30, 5000)), 5, axis=1)
PREDICTORS, RESPONSES = np.split(np.random.default_rng(1).normal(size=(100, 10_003)), [3], axis=1)


def t(x, axis):
    return x.mean(axis) / x.std(axis, ddof=1) * np.sqrt(x.shape[axis])


def cluster_mass():
    options = {"permutation_type": "samples", "adjust": "cluster", "threshold": 2}
    return partial(fb.permutation_test, (SUBJECTS,), t, **options)


def cluster_mass_of_mne():
    options = {"threshold": 2, "n_permutations": 1000, "verbose": False}
    return partial(mne.stats.permutation_cluster_1samp_test, SUBJECTS, **options)


def freedman_lane():
    fit = partial(fb.regression, PREDICTORS, RESPONSES, scheme=fb.Permutation())
    return lambda: fit()["x0"].test(adjust="max-t")


def freedman_lane_of_nilearn():
    tested, covariates = np.split(PREDICTORS, [1], axis=1)
    return partial(permuted_ols, tested, RESPONSES, covariates, n_perm=1000, verbose=0)


def two_samples(n):
    return partial(fb.permutation_test, lognormal(2, n), fb.stat.mean_difference)


def thirty_groups(n):
    return partial(fb.bootstrap, lognormal(30 * n), np.mean, by=np.arange(30).repeat(n))


def long_frame():
    frame = pd.DataFrame({"y": lognormal(2000), "arm": np.arange(2000) < 1000})

    def lift(d):
        return d.y[d.arm].mean() - d.y[~d.arm].mean()

    return partial(fb.permutation_test, frame, lift, permute="arm")


test_race = as_tests(
    [
        Race("cluster mass, 30 by 5,000", "MNE", 10, cluster_mass, cluster_mass_of_mne, 10),
        Race(
            "Freedman-Lane max-t, 100 rows by 10,000 responses, two covariates",
            "nilearn",
            3,
            freedman_lane,
            freedman_lane_of_nilearn,
            10,
        ),
        *[
            Race(
                f"the shift interval, {n:,} against {n:,}",
                "its test",
                1 / 3,
                lambda n=n: two_samples(n)().interval,
                partial(two_samples, n),
            )
            for n in (20, 10_000)
        ],
        *[
            Race(
                f"all pairs of 30 groups of {n:,}",
                "their bootstrap",
                1 / 2,
                lambda n=n: thirty_groups(n)().pairwise,
                partial(thirty_groups, n),
            )
            for n in (100, 1000)
        ],
        Race(
            "a long frame of 2,000 rows",
            "two samples",
            None,
            long_frame,
            partial(two_samples, 1000),
        ),
    ]
)
