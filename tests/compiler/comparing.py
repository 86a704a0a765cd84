"""Compares a function's compiled form with calls of it, on the same resamples."""

import numpy as np
import pytest
from support import OneAtATime, quietly

import fastboot as fb


def _agreeing(ours, theirs, distribution, rtol):
    assert theirs.engine == "python"
    for name in ("statistic", distribution):
        expected = getattr(theirs, name)
        scale = np.abs(expected).max(where=np.isfinite(expected), initial=0)
        np.testing.assert_allclose(
            getattr(ours, name), expected, rtol=rtol, atol=1e-11 * scale, strict=True
        )
    return str(ours).rpartition("Engine: ")[2]


def bootstrap_engine(function, data, n_resamples=20, rtol=1e-9, **options):
    """Assert that both ways give the same replicates, and return what is said of the engine."""
    options = {"n_resamples": n_resamples, "method": "percentile", "rng": 0} | options
    with quietly():
        ours, theirs = (fb.bootstrap(data, f, **options) for f in (function, OneAtATime(function)))
    return _agreeing(ours, theirs, "bootstrap_distribution", rtol)


def permutation_engine(function, data, n_resamples=20, **options):
    """The same for a permutation test, which by default reorders each sample."""
    options = {"n_resamples": n_resamples, "permutation_type": "pairings", "rng": 0} | options
    with quietly():
        ours, theirs = (
            fb.permutation_test(data, f, **options) for f in (function, OneAtATime(function))
        )
    np.testing.assert_array_equal(ours.pvalue, theirs.pvalue)
    return _agreeing(ours, theirs, "null_distribution", 1e-9)


def quick_and_slow(name, quick, slow):
    """Parametrize a test by a size, of which the larger is left to the slow tests."""
    return pytest.mark.parametrize(name, [quick, pytest.param(slow, marks=pytest.mark.slow)])


def each(*functions):
    """Parametrize a test by functions, each named by its line."""
    lines = [f"line {function.__code__.co_firstlineno}" for function in functions]
    return pytest.mark.parametrize("function", functions, ids=lines)
