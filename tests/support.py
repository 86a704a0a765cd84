"""What several test files need: reference values, plain twins and checks of a distribution."""

import json
import os
import subprocess
import sys
import tracemalloc
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

try:
    from polars import DataFrame as PolarsFrame
except ModuleNotFoundError:  # it has no wheel for free-threaded Python
    PolarsFrame = pytest.param(None, marks=pytest.mark.skip(reason="needs polars"))

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT.parent / "shared" / "reference"

# A correct sampler fails one such check in a hundred million.
LEAST_PVALUE = 1e-8


def reference_file(name):
    if not (REFERENCE / name).exists():
        stop = pytest.fail if os.environ.get("FASTBOOT_NEEDS_REFERENCE") else pytest.skip
        stop(f"needs {name} from the reference folder, which is not part of the project")
    return REFERENCE / name


def table(name):
    own = ROOT / "examples" / "data" / f"{name}.csv"
    return pd.read_csv(own if own.exists() else reference_file(f"{name}.csv"))


def case(name):
    cases = json.loads(reference_file("values.json").read_text())
    return next(each for each in cases if each["id"] == name)


def design_case(name, file="designs.json"):
    cases = json.loads(reference_file(file).read_text())
    return next(each["values"] for each in cases if each["id"] == name)


def assert_near_simulated(value, simulated, key, n_resamples, step=0.0):
    """Within four standard errors of a reference simulation, and a step of the lattice."""
    error = np.asarray(simulated["mc_se"][key]) * np.sqrt(1 + simulated["B"] / n_resamples)
    assert np.all(np.abs(value - np.asarray(simulated["values"][key])) <= 4 * error + step), key


class Plain:
    """A function that fastboot can only call."""

    def __init__(self, function):
        self.function = function

    def __call__(self, *samples, axis=-1):
        self.was_called = True  # which no compiled function may note
        return self.function(*samples, axis=axis)


class OneAtATime(Plain):
    def __call__(self, *samples):
        self.was_called = True
        return self.function(*samples)


engines = pytest.mark.parametrize("engine", [lambda f: f, OneAtATime], ids=["native", "python"])
libraries = pytest.mark.parametrize("make", [pd.DataFrame, PolarsFrame], ids=["pandas", "polars"])
both_engines = pytest.mark.parametrize("engine", [lambda f: f, Plain], ids=["native", "python"])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def peak_megabytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@contextmanager
def quietly():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def fit_pvalue(observed, probabilities):
    """Pearson's test, with the cells that expect fewer than 20 pooled."""
    observed = np.asarray(observed, dtype=float)
    expected = observed.sum() * np.asarray(probabilities) / np.sum(probabilities)
    rare = expected < 20
    if rare.any():
        rare[np.where(rare, np.inf, expected).argmin()] |= expected[rare].sum() < 20
        observed, expected = (np.r_[each[~rare], each[rare].sum()] for each in (observed, expected))
    return stats.chisquare(observed, expected).pvalue


def run_python(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done


def pearson(x, y, axis=-1):
    x, y = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
    return (x * y).sum(axis) / np.sqrt((x * x).sum(axis) * (y * y).sum(axis))


def spearman(x, y, axis=-1):
    return pearson(stats.rankdata(x, axis=axis), stats.rankdata(y, axis=axis), axis)


def auc(labels, scores, axis=-1):
    positives, negatives = labels.sum(axis), (1 - labels).sum(axis)
    rank_sum = (stats.rankdata(scores, axis=axis) * labels).sum(axis)
    return (rank_sum - positives * (positives + 1) / 2) / (positives * negatives)


def mean_difference(x, y, axis=-1):
    return x.mean(axis) - y.mean(axis)


def welch_t(x, y, axis=-1):
    error = x.var(axis, ddof=1) / x.shape[axis] + y.var(axis, ddof=1) / y.shape[axis]
    return mean_difference(x, y, axis) / np.sqrt(error)


def student_t(x, y, axis=-1):
    m, n = x.shape[axis], y.shape[axis]
    pooled = (m * x.var(axis) + n * y.var(axis)) / (m + n - 2)
    return mean_difference(x, y, axis) / np.sqrt(pooled * (1 / m + 1 / n))


def autoregression(rng, phi, size):
    """Stationary AR(1) series along the last axis."""
    noise = rng.normal(size=size)
    noise[..., 0] /= np.sqrt(1 - phi**2)
    return signal.lfilter([1], [1, -phi], noise)
