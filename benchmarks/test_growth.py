"""Each job at its benchmark's size and at ten times that, in a fresh Linux process."""

import subprocess
import sys

SCRIPT = """
import time, numpy as np, fastboot as fb
from scipy import stats
n = {size}
rng = np.random.default_rng(0)
call = eval("lambda: " + {call!r}, globals() | dict(zip("xy", {data})))
times = []
while sum(times) < 1 or (len(times) < 4 and sum(times) < 10):
    began = time.perf_counter()
    call()
    times.append(time.perf_counter() - began)
print(min(times), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
ONE, TWO = "rng.lognormal(size=(1, n))", "rng.lognormal(size=(2, n))"
MODEL = "(rng.normal(size=(n, 4)), rng.normal(size=n))"
# The job, what grows, its size, the data and the call.
JOBS = [
    ("mean", "rows", 10**4, ONE, "fb.bootstrap(x, np.mean)"),
    ("mean, 1,000 resamples", "rows", 10**6, ONE, "fb.bootstrap(x, np.mean, n_resamples=1000)"),
    (
        "mean of 30",
        "resamples",
        10**6,
        "rng.random((1, 30))",
        "fb.bootstrap(x, np.mean, n_resamples=n)",
    ),
    ("median", "rows", 10**4, ONE, "fb.bootstrap(x, np.median)"),
    ("Pearson", "rows", 10**4, TWO, "fb.bootstrap((x, y), fb.stat.pearson, paired=True)"),
    ("not compiled", "rows", 10**4, ONE, "fb.bootstrap(x, lambda x, axis: x[..., ::2].mean(axis))"),
    (
        "own ratio",
        "rows",
        10**4,
        TWO,
        "fb.bootstrap((x, y), lambda a, b: a.sum() / b.sum(), paired=True)",
    ),
    ("AUC", "rows", 10**4, TWO, "fb.bootstrap((x > 1, y), fb.stat.auc, paired=True)"),
    ("permutation", "rows", 10**4, TWO, "fb.permutation_test((x, y), fb.stat.mean_difference)"),
    (
        "sign flips",
        "rows",
        10**4,
        ONE,
        "fb.permutation_test(x, np.mean, permutation_type='samples')",
    ),
    (
        "max-t",
        "columns",
        5000,
        "rng.random((2, 20, n))",
        "fb.permutation_test((x, y), fb.stat.welch_t, adjust='max-t')",
    ),
    (
        "own ratio by groups of 40",
        "groups",
        1000,
        "rng.lognormal(size=(2, 40 * n))",
        "fb.bootstrap((x, y), lambda a, b: a.sum() / b.sum(), paired=True, n_resamples=999, "
        "by=rng.integers(n, size=40 * n))",
    ),
    (
        "survey means, 100 rows a domain",
        "domains",
        100,
        "rng.lognormal(size=(2, 100 * n))",
        "fb.bootstrap(x, np.mean, by=np.arange(100 * n) // 100, n_resamples=999, "
        "scheme=fb.Survey(y, clusters=np.arange(100 * n) % 60))",
    ),
    (
        "correlations of 20 columns",
        "rows",
        10**4,
        "rng.lognormal(size=(1, n, 20))",
        "fb.bootstrap(x, lambda x: np.corrcoef(x.T), whole_rows=True, n_resamples=999)",
    ),
    (
        "medians of 100 rows",
        "columns",
        1000,
        "rng.lognormal(size=(1, 100, n))",
        "fb.bootstrap((x,), np.median, n_resamples=999)",
    ),
    (
        "fdr",
        "columns",
        1000,
        "rng.normal(size=(2, 20, n))",
        "fb.permutation_test((x + (np.arange(n) < 10), y), fb.stat.welch_t, adjust='fdr')",
    ),
    (
        "crossed clusters",
        "rows",
        10**4,
        ONE,
        "fb.bootstrap(x, np.mean, scheme=fb.Cluster([np.arange(n) // 20, np.arange(n) % 53]))",
    ),
    ("stationary", "rows", 10**4, ONE, "fb.bootstrap(x, np.mean, scheme=fb.Stationary(10))"),
    (
        "clusters of 20",
        "rows",
        10**5,
        ONE,
        "fb.bootstrap(x, np.mean, scheme=fb.Cluster(np.arange(n) // 20))",
    ),
    (
        "ten strata",
        "rows",
        10**4,
        ONE,
        "fb.bootstrap(x, np.mean, scheme=fb.Stratified(np.arange(n) % 10))",
    ),
    ("regression", "rows", 10**4, MODEL, "fb.regression(x, y)"),
    (".632+", "rows", 10**4, MODEL, "fb.prediction_error(fb.LeastSquares(), x, y)"),
    (
        "coverage",
        "data sets",
        1000,
        "()",
        "fb.coverage(stats.expon(), np.mean, 1, n=50, methods='BCa', n_datasets=n)",
    ),
]


def measured(size, data, call):
    script = SCRIPT.format(size=size, data=data, call=call)
    seconds, kilobytes = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    return float(seconds), int(kilobytes) * 1024 / 1e6


def test_ten_times_the_size(report):
    report("| job | from | time at ten times that | MB before | MB after |")
    report("| --- | --- | --- | --- | --- |")
    for job, what, size, data, call in JOBS:
        (time, memory), (longer, more) = (measured(n, data, call) for n in (size, 10 * size))
        report(f"| {job} | {size:,} {what} | {longer / time:.1f}x | {memory:.0f} | {more:.0f} |")
    report("")
