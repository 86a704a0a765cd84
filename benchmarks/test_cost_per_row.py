"""One table of what a drawn row costs, in every public function and scheme, to show slow corners.

A figure is the time of a whole default call on one thread, over the rows times the resamples.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import fastboot as fb

RESAMPLES = {200: 9999, 20_000: 1999, 1_000_000: 999}  # by the number of rows
ONE = {"rng": 0, "workers": 1}


def frame_of(n):
    rng = np.random.default_rng(0)
    x, z = rng.lognormal(size=(2, n))
    labels = {"ten": np.arange(n) % 10, "pair": np.arange(n) // 2, "twenty": np.arange(n) // 20}
    return pd.DataFrame(
        {
            "x": x,
            "y": x + z,
            "event": (rng.random(n) < x / (1 + x)).astype(int),
            "weight": rng.uniform(10, 90, n),
            "count": 1 + rng.poisson(20, n),
            "root": rng.integers(round(n**0.5), size=n),
            **labels,
        }
    )


def three_ways(function, columns, built_in, of_arrays, of_frame, **options):
    """The built-in statistic, a lambda of arrays, and a lambda of a frame, as calls of (d, B).

    An option may be a function of the frame.
    """

    def call(statistic, takes_frame, d, n_resamples):
        settings = {name: (o(d) if callable(o) else o) for name, o in options.items()}
        if function is not fb.jackknife:
            settings |= {"n_resamples": n_resamples, "rng": 0}
        if takes_frame:
            return partial(function, d[columns], statistic, workers=1, **settings)
        arrays = [d[name].to_numpy() for name in columns]
        if len(arrays) > 1:
            settings["paired"] = True
        return partial(function, arrays, statistic, workers=1, **settings)

    ways = zip((built_in, of_arrays, of_frame), (False, False, True), strict=True)
    return [statistic and partial(call, statistic, takes_frame) for statistic, takes_frame in ways]


def mean(function=fb.bootstrap, frame=True, **options):
    of_frame = (lambda d: d.x.mean()) if frame else None
    return three_ways(function, ["x"], np.mean, lambda x: x.mean(), of_frame, **options)


def median(**options):
    ways = np.median, lambda x: np.median(x), lambda d: d.x.median()
    return three_ways(fb.bootstrap, ["x"], *ways, **options)


def of(columns, *ways):
    return three_ways(fb.bootstrap, columns, *ways)


def two_samples(function, built_in, of_arrays, halves=True, **options):
    def call(statistic, d, n_resamples):
        x, y = d.x.to_numpy(), d.y.to_numpy()
        data = (x[::2], x[1::2]) if halves else (x, y)
        return partial(function, data, statistic, n_resamples=n_resamples, **ONE, **options)

    return [built_in and partial(call, built_in), partial(call, of_arrays), None]


def only(make):
    return [make, None, None]


def regression(response="y", **options):
    def call(takes_frame, d, n_resamples):
        settings = {name: (o(d) if callable(o) else o) for name, o in options.items()}
        data = (d[["x", "weight"]].to_numpy(), d[response].to_numpy())
        if takes_frame:
            data = (f"{response} ~ x + weight", d)
        return partial(fb.regression, *data, n_resamples=n_resamples, **ONE, **settings)

    return [partial(call, False), None, partial(call, True)]


def columns_of(statistic, is_incomplete=False):
    def call(function, d, n_resamples):
        matrix = d.x.to_numpy().reshape(-1, 10 if len(d) < 1000 else 100).copy()
        if is_incomplete:
            matrix[matrix > 5] = np.nan
        return partial(
            fb.bootstrap, (matrix,), function, nan_policy="omit", n_resamples=n_resamples, **ONE
        )

    return [partial(call, statistic), partial(call, lambda x, axis: statistic(x, axis=axis)), None]


def survey(d):
    return fb.Survey(d.weight, clusters=d.twenty, strata=d.twenty // 2)


def line(d):
    return d[["x"]].to_numpy(), d.y.to_numpy()


def difference(x, y):
    return x.mean() - y.mean()


JOBS = {
    "mean": mean(),
    "standard deviation": of(["x"], np.std, lambda x: x.std(), lambda d: d.x.std()),
    "median": median(),
    "trimmed mean": of(["x"], fb.stat.trimmed_mean(0.1), lambda x: stats.trim_mean(x, 0.1), None),
    "Pearson": of(
        ["x", "y"], fb.stat.pearson, lambda x, y: np.corrcoef(x, y)[0, 1], lambda d: d.x.corr(d.y)
    ),
    "Spearman": of(
        ["x", "y"],
        fb.stat.spearman,
        lambda x, y: stats.spearmanr(x, y).statistic,
        lambda d: d.x.corr(d.y, method="spearman"),
    ),
    "AUC": of(["event", "x"], fb.stat.auc, lambda e, x: fb.stat.auc(e, x), None),
    "median survival": of(["x", "event"], fb.stat.median_survival, None, None),
    "studentized mean": mean(method="studentized"),
    "means of columns": columns_of(np.mean),
    "medians of columns": columns_of(np.median),
    "means of incomplete columns": columns_of(np.mean, is_incomplete=True),
    "`by`, groups of 20": mean(by=lambda d: d.twenty),
    "`frequencies`": mean(frequencies=lambda d: d["count"]),
    "`Stratified`, ten strata": mean(scheme=lambda d: fb.Stratified(d.ten)),
    "`Stratified`, pairs": mean(scheme=lambda d: fb.Stratified(d.pair)),
    "`Cluster`, of 20": mean(scheme=lambda d: fb.Cluster(d.twenty)),
    "`Cluster`, median": median(scheme=lambda d: fb.Cluster(d.twenty)),
    "`Cluster`, crossed": mean(scheme=lambda d: fb.Cluster([d.ten, d.root])),
    "`Survey`": mean(scheme=survey),
    "`Survey`, median": median(scheme=survey),
    "`Survey`, ten domains": mean(scheme=survey, by=lambda d: d.ten),
    "`Bayesian`": mean(scheme=fb.Bayesian()),
    "`Subsample`": mean(scheme=fb.Subsample()),
    "`Subsample`, median": median(scheme=fb.Subsample()),
    "`BagOfLittleBootstraps`": mean(scheme=fb.BagOfLittleBootstraps()),
    "`Stationary`": mean(scheme=fb.Stationary()),
    "`MovingBlock`": mean(scheme=fb.MovingBlock()),
    "`CircularBlock`": mean(scheme=fb.CircularBlock()),
    "`Sieve`": mean(scheme=fb.Sieve(), frame=False),
    "`Parametric`": mean(scheme=fb.Parametric(stats.expon), frame=False),
    "`bootstrap_test`": two_samples(fb.bootstrap_test, fb.stat.mean_difference, difference),
    "`permutation_test`": two_samples(fb.permutation_test, fb.stat.mean_difference, difference),
    "the same, medians": two_samples(
        fb.permutation_test, fb.stat.median_difference, lambda x, y: np.median(x) - np.median(y)
    ),
    "the same, Mann-Whitney": two_samples(
        fb.permutation_test, None, lambda x, y: stats.mannwhitneyu(x, y).statistic
    ),
    "the same, Kolmogorov-Smirnov": two_samples(
        fb.permutation_test, None, lambda x, y: stats.ks_2samp(x, y).statistic
    ),
    "the same, sign flips": two_samples(
        fb.permutation_test, fb.stat.mean_difference, difference, False, permutation_type="samples"
    ),
    "the same, pairings": two_samples(
        fb.permutation_test,
        fb.stat.pearson,
        lambda x, y: np.corrcoef(x, y)[0, 1],
        False,
        permutation_type="pairings",
    ),
    "`monte_carlo_test`": only(
        lambda d, b: partial(
            fb.monte_carlo_test, d.x, np.random.default_rng(0).random, np.mean, n_resamples=b
        )
    ),
    "`ecdf_band`": only(lambda d, b: partial(fb.ecdf_band, d.x, n_resamples=b, **ONE)),
    "`regression`": regression(),
    "the same, logistic": regression("event", family="binomial"),
    "the same, `Wild`": regression(scheme=fb.Wild()),
    "the same, `Residual`": regression(scheme=fb.Residual()),
    "the same, `Cluster`": regression(scheme=lambda d: fb.Cluster(d.twenty)),
    "`relative_importance`": only(
        lambda d, b: partial(fb.relative_importance, d[["x", "weight"]], d.y, n_resamples=b, **ONE)
    ),
    "`prediction_error`": only(
        lambda d, b: partial(fb.prediction_error, fb.LeastSquares(), *line(d), n_resamples=b, **ONE)
    ),
    "`compare_models`, two": only(
        lambda d, b: partial(
            fb.compare_models,
            {"line": fb.LeastSquares(), "again": fb.LeastSquares()},
            *line(d),
            n_resamples=b,
            **ONE,
        )
    ),
    "`coverage`": only(
        lambda d, b: partial(
            fb.coverage,
            stats.expon(),
            np.mean,
            1,
            n=len(d),
            n_datasets=4,
            n_resamples=b // 4,
            **ONE,
        )
    ),
    "`counts`": only(lambda d, b: lambda: sum(1 for _ in fb.counts(len(d), b, rng=0))),
    "`indices`": only(lambda d, b: lambda: sum(1 for _ in fb.indices(len(d), b, rng=0))),
    "`jackknife`, as one resample": mean(fb.jackknife),
}


def nanoseconds(way, d, name):
    """The best of up to three calls."""
    n_resamples, times = RESAMPLES[len(d)], []
    call = way(d, n_resamples)
    while len(times) < 3 and sum(times) < 1:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return 1e9 * min(times) / len(d) / (1 if "jackknife" in name else n_resamples)


def row_of(name, frames):
    cells = [
        " / ".join(f"{nanoseconds(way, d, name):.2g}" if way else "-" for way in JOBS[name])
        for d in frames
    ]
    return f"| {name} | {' | '.join(cells)} |"


def test_cost_per_row(report):
    frames = list(map(frame_of, RESAMPLES))
    report(f"| job | {' | '.join(f'{n:,} rows' for n in RESAMPLES)} |")
    report("| --- " * (1 + len(RESAMPLES)) + "|")
    for name in JOBS:
        report(row_of(name, frames))
