"""A user's function, given unchanged to fastboot and to SciPy."""

import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from race import Race, as_tests, at_best_batch, lognormal, seconds
from scipy import stats
from sklearn.metrics import roc_auc_score

import fastboot as fb
from fastboot._evaluators.statistic import Statistic

N = 10_000
PAIRS = tuple(lognormal(2, N))
SCORED = (PAIRS[0] * PAIRS[1] > 1).astype(int), PAIRS[0]


def ratio_of_sums(a, b, axis):
    return a.sum(axis) / b.sum(axis)


def difference_of_means(a, b, axis):
    return a.mean(axis) - b.mean(axis)


def auc(labels, scores):
    return roc_auc_score(labels, scores)


JOBS = [
    ("ratio of sums", ratio_of_sums, PAIRS, True, 60),
    ("difference of means", difference_of_means, PAIRS, False, 60),
    ("roc_auc_score", auc, SCORED, True, 500),
]


def race(job, function, data, paired, target):
    def theirs():
        call = partial(stats.bootstrap, data, function, paired=paired, rng=0)
        best = at_best_batch(partial(call, method="percentile"), trial=256)
        return partial(call, **best.keywords | {"method": "BCa"})

    def ours():
        return partial(fb.bootstrap, data, function, paired=paired)

    return Race(f"own {job}, n = 10,000", "SciPy", target, ours, theirs)


def pure_python(n_processes):
    def build():
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(n_processes, mp_context=context) if n_processes else None
        return partial(fb.bootstrap, lognormal(200), statistics.stdev, workers=pool)

    return build


POOL = Race("pure Python, two processes", "one thread", None, pure_python(2), pure_python(0))
test_race = as_tests([*(race(*job) for job in JOBS), POOL])


def test_cost_of_compiling(report):
    for job, function, data, paired, _ in JOBS:
        subject = Statistic.of(function)
        read = subject.read(data, paired=paired, axis=0)
        alone, checked = (
            1e3 * np.min([seconds(partial(step, read)) for _ in range(50)])
            for step in (subject.express, subject.bind)
        )
        report(f"Compiling {job}: {alone:.2f} ms (target: 2); {checked:.2f} ms with its trial.")
