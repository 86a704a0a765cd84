"""The gain over SciPy and the best peer, from 20 rows to ten million."""

from functools import partial

import numpy as np
import pytest
from race import lognormal, seconds
from scipy import stats

import fastboot as fb

SIZES = (20, 100, 1000, 10**4, 10**5, 10**6, 10**7)


def best(call):
    times = [seconds(call)]
    while sum(times) < 3 and len(times) < 1000:
        times.append(seconds(call))
    return min(times)


def test_gain_by_size(report):
    """SciPy makes its quickest interval: its default would take days at the largest sizes."""
    foostrap = pytest.importorskip("foostrap").foostrap
    foostrap(lognormal(20), boot_samples=10)  # Numba compiles it
    report("| rows | fastboot | times SciPy | times foostrap |\n| --- | --- | --- | --- |")
    for n in SIZES:
        x, batch = lognormal(n), max(1, 2**16 // n)
        options = {"n_resamples": 1000, "method": "percentile", "batch": batch, "rng": 0}
        ours = best(partial(fb.bootstrap, x, np.mean, n_resamples=1000))
        scipy = best(partial(stats.bootstrap, (x,), np.mean, **options))
        peer = best(partial(foostrap, x, boot_samples=1000))
        report(f"| {n:,} | {1e3 * ours:,.2f} ms | {scipy / ours:.1f} | {peer / ours:.1f} |")
    report("")
