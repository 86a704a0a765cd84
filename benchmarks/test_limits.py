"""Figures that have no peer: the distance from the floor, memory, and the cost of a small call."""

import ctypes
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from race import lognormal, peak_megabytes, seconds
from scipy import stats

import fastboot as fb
from fastboot import _core

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def floor(tmp_path_factory):
    library = tmp_path_factory.mktemp("floor") / "floor.so"
    headers = HERE.parent / "src" / "fastboot" / "_kernel"
    command = [
        "cc",
        "-O3",
        "-shared",
        "-fPIC",
        f"-I{headers}",
        HERE / "floor.c",
        "-o",
        library,
        "-lm",
    ]
    subprocess.run(command, check=True)
    run = ctypes.CDLL(str(library)).run_floor
    run.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_ssize_t]
    return partial(run, _core.SIMD_LEVELS.index(_core.SIMD_LEVEL))


def test_cost_of_a_row(floor, report):
    """The kernel alone, on one thread. Rounds alternate, so that all see the same machine."""
    calls = {}
    for n in (10**3, 10**4, 10**5, 10**6, 10**7):
        column = _core.zero_columns(1, n)
        column[0, :n] = lognormal(n)
        sums = (
            _core.FixedPointSum(column[0, :n])
            if _core.MOST_FIXED_POINT_COLUMNS
            else _core.Sums(column, n)
        )
        count = max(16, 10**8 // n // 16 * 16)
        job = _core.Multinomial((1, 2), 0, [n], [n]), [sums], [0], 0, count
        calls[n, "kernel"] = partial(_core.reduce, *job), n * count
        calls[n, "floor"] = partial(floor, column.ctypes.data, n, count), n * count
    rounds = [{key: seconds(call) / rows for key, (call, rows) in calls.items()} for _ in range(15)]
    best = {key: 1e9 * min(times[key] for times in rounds) for key in calls}
    report("| rows | ns a drawn row | floor | ratio |\n| --- | --- | --- | --- |")
    for n in sorted({n for n, _ in calls}):
        ours, least = best[n, "kernel"], best[n, "floor"]
        report(f"| {n:,} | {ours:.3f} | {least:.3f} | {ours / least:.2f} |")
    ratio = best[10**7, "kernel"] / best[10**4, "kernel"]
    report(f"\nA row at n = 10^7 costs {ratio:.2f} times one at 10^4.")


def test_memory_of_a_million_rows(report):
    peak = peak_megabytes("fb.bootstrap(np.random.default_rng(0).lognormal(size=10**6), np.mean)")
    report(f"BCa interval of a million rows: the process peaks at {peak:.0f} MB.")


def test_small_call(report):
    call = partial(fb.bootstrap, lognormal(20), np.mean, n_resamples=999)
    best = min(seconds(call) for _ in range(10_000))
    report(f"Whole call, n = 20, 999 resamples: {1e6 * best:.0f} microseconds.")


def test_a_group_beside_a_simulated_data_set(report):
    groups, x = np.arange(20_000) // 20, lognormal(20_000)
    grouped = partial(fb.bootstrap, x, np.mean, by=groups, n_resamples=999)
    study = partial(fb.coverage, stats.expon(), np.mean, 1, n=20, methods="BCa", n_resamples=999)
    group, data_set = (min(seconds(call) for _ in range(10)) for call in (grouped, study))
    report(
        f"One of 1,000 groups, n = 20, 999 resamples: {1e3 * group:.0f} microseconds, "
        f"{group / data_set:.2f} times a data set of `coverage`."
    )
