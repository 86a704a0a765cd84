"""A call for every scheme, null and procedure. `pinned.json` holds what each gave for its seed.

Running this file writes that anew, which changes users' results and belongs in the changelog.
"""

import hashlib
import json
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import Ridge
from support import OneAtATime, quietly

import fastboot as fb

FILE = Path(__file__).with_name("pinned.json")

N = 36
ROW = np.arange(N)
X = np.exp(np.sin(ROW * 1.7) + np.cos(ROW / 5))
Y = X + np.cos(ROW * 2.3) ** 3
STRATA, CLUSTERS = ROW % 3, ROW // 3
NESTED = ROW % 12
GAPPY = np.c_[X, np.where(ROW % 7 == 0, np.nan, Y)]
FRAME = pd.DataFrame({"x": X, "y": Y, "g": np.minimum(ROW // 8, 3), "c": ROW // 2})
K = {"n_resamples": 60, "rng": 7}

SCHEMES = {
    "rows": None,
    "strata": fb.Stratified(STRATA),
    "clusters": fb.Cluster(CLUSTERS),
    "clusters in strata": fb.Cluster(NESTED, STRATA),
    "moving": fb.MovingBlock(4),
    "circular": fb.CircularBlock(4),
    "stationary": fb.Stationary(3.5),
    "subsample": fb.Subsample(),
    "m of n": fb.Subsample(replace=True),
    "Bayesian": fb.Bayesian(),
    "little": fb.BagOfLittleBootstraps(12, 2),
}


FIRST_DEFAULTS = dict.fromkeys([fb.Cluster, fb.Residual, fb.Wild], "studentized")
FIRST_DEFAULTS |= dict.fromkeys([fb.MovingBlock, fb.CircularBlock, fb.Stationary], "percentile")
FIRST_DEFAULTS |= dict.fromkeys([fb.Bayesian, fb.BagOfLittleBootstraps], "percentile")
FIRST_DEFAULTS[fb.Subsample] = "basic"


def first_rows(x):
    """It tells resamples apart by the order of their rows."""
    return x[0] + x[1] / 7 + x[-1] / 49


def resamples():
    """A digest of the very rows or counts."""
    found = {}
    for name, scheme in SCHEMES.items():
        listed = [fb.counts] + [fb.indices] * (name not in ("Bayesian", "little"))
        drawn = [each for f in listed for each in f(N, 40, scheme=scheme, rng=7)]
        found[name] = hashlib.sha256(np.concatenate(drawn).astype("<f4").tobytes()).hexdigest()[:16]
    return found


def uniform(size, rng):
    return np.round(rng.random(size) - 0.5, 3)


def predicted(**options):
    return call(fb.regression, FRAME[["x"]], Y, **options)().predict([0.5, 3])


def continued(*arguments, **options):
    options["method"] = "BCa"
    first = fb.bootstrap(*arguments, **K | options)
    return fb.bootstrap(*arguments, bootstrap_result=first, n_resamples=20, **options)


def call(procedure, *arguments, **options):
    """Intervals name the method that was their default in 0.1.0."""
    if procedure in (fb.bootstrap, fb.regression, fb.relative_importance):
        options.setdefault("method", FIRST_DEFAULTS.get(type(options.get("scheme")), "BCa"))
    return partial(procedure, *arguments, **K | options)


def simulated():
    rvs = np.random.default_rng(7).random
    return fb.monte_carlo_test(X / 6, rvs, np.mean, n_resamples=60)


CALLED, PAIRED = OneAtATime(first_rows), {"paired": True}
STUDENTIZED = {"method": "studentized"}
CALLS = {
    "estimated blocks": call(fb.bootstrap, X, np.mean, scheme=fb.Stationary()),
    "parametric": call(fb.bootstrap, X, np.median, scheme=fb.Parametric(stats.expon)),
    "parametric t": call(
        fb.bootstrap, X, np.mean, scheme=fb.Parametric(stats.expon), **STUDENTIZED
    ),
    "extreme": call(fb.bootstrap, X, np.max, scheme=fb.Subsample(rate=1)),
    "exact": call(fb.bootstrap, X[:4], np.mean, n_resamples=np.inf),
    "exact t": call(fb.bootstrap, X[:4], np.mean, n_resamples=np.inf, **STUDENTIZED),
    "exact groups": call(
        fb.bootstrap, FRAME[3:12][["x", "g"]], np.mean, by="g", n_resamples=np.inf
    ),
    "two samples": call(fb.bootstrap, (X, Y[:9]), fb.stat.welch_t),
    "ranks": call(fb.bootstrap, (X, Y), fb.stat.spearman, **PAIRED),
    "own function": call(fb.bootstrap, (X, Y), lambda x, y: y[x > 1].mean() / x.std(), **PAIRED),
    "a threshold": call(fb.bootstrap, X, lambda x: x[x > x.mean()].mean()),
    "many rows, called": call(fb.bootstrap, np.tile(X, 30), OneAtATime(np.std)),
    "order statistics": call(fb.bootstrap, np.sin(np.arange(6000)), np.median),
    "a dict": call(fb.bootstrap, X, {"mean": np.mean, "median": np.median}),
    "omitted": call(fb.bootstrap, (GAPPY,), np.mean, nan_policy="omit"),
    "groups": call(fb.bootstrap, FRAME, np.std, by="g"),
    "groups, t": call(fb.bootstrap, FRAME, np.mean, by="g", **STUDENTIZED),
    "groups, inner": call(fb.bootstrap, FRAME, np.median, by="g", **STUDENTIZED),
    "groups of frames": call(fb.bootstrap, FRAME, lambda d: d.x.sum() / d.y.sum(), by="g"),
    "groups, called": call(fb.bootstrap, FRAME, lambda d: first_rows(d.x.to_numpy()), by="g"),
    "groups of clusters": call(fb.bootstrap, FRAME, np.mean, by="g", scheme=fb.Cluster("c")),
    "groups, omitted": call(
        fb.bootstrap,
        FRAME.assign(y=np.where(ROW % 17, Y, np.nan)),
        np.mean,
        by="g",
        nan_policy="omit",
    ),
    "continued": partial(continued, X, np.mean),
    "continued groups": partial(continued, FRAME, np.mean, by="g"),
    "partitions": call(fb.bootstrap, da.from_array(X, 10), np.std),
    "partitions, little": call(
        fb.bootstrap, da.from_array(X, 10), np.median, scheme=SCHEMES["little"]
    ),
    "band": call(fb.ecdf_band, X),
    "simulated": simulated,
    "importance": call(fb.relative_importance, FRAME[["x", "c"]], Y),
    "prediction": predicted,
    "prediction, wild": partial(predicted, scheme=fb.Wild()),
    "comparison": call(
        fb.compare_models, {"x": fb.LeastSquares(), "r": Ridge()}, X, Y, n_resamples=12, folds=4
    ),
    "comparison, clusters": call(
        fb.compare_models,
        {"x": fb.LeastSquares(), "0": fb.LeastSquares(columns=[])},
        X,
        Y,
        scheme=fb.Cluster(CLUSTERS),
    ),
}
for name, scheme in SCHEMES.items():
    CALLS[f"{name}: mean"] = call(fb.bootstrap, X, np.mean, scheme=scheme)
    CALLS[f"{name}: median"] = call(fb.bootstrap, X, np.median, scheme=scheme)
    CALLS[f"{name}: regression"] = call(fb.regression, FRAME[["x", "g"]], Y, scheme=scheme)
for name, scheme in list(SCHEMES.items())[:7]:
    CALLS[f"{name}: called"] = call(fb.bootstrap, X, CALLED, scheme=scheme, method="BCa")
    CALLS[f"{name}: delta"] = call(fb.bootstrap, X, np.std, scheme=scheme, **STUDENTIZED)
    CALLS[f"{name}: inner"] = call(fb.bootstrap, X, np.median, scheme=scheme, **STUDENTIZED)
    CALLS[f"{name}: sandwich"] = call(
        fb.regression, FRAME[["x", "g"]], Y, scheme=scheme, **STUDENTIZED
    )
    CALLS[f"{name}: jackknife"] = partial(fb.jackknife, X, np.std, scheme=scheme)
    CALLS[f"{name}: coverage"] = call(
        fb.coverage,
        uniform,
        np.mean,
        0,
        n=N,
        n_datasets=70,
        scheme=scheme,
        methods=["BCa", "studentized"],
    )
for scheme in (fb.Residual(), fb.Wild(), fb.Wild("mammen"), fb.Wild(clusters=CLUSTERS)):
    CALLS[repr(scheme)] = call(fb.regression, FRAME[["x", "g"]], Y, scheme=scheme)
for kind in ("independent", "samples", "pairings"):
    statistic = fb.stat.pearson if kind == "pairings" else fb.stat.mean_difference
    test = partial(call, fb.permutation_test, permutation_type=kind)
    CALLS[kind] = test((X, Y), statistic)
    CALLS[f"{kind}: exact"] = test((X[:3], Y[:3]), statistic)
    CALLS[f"{kind}: called"] = test((X, Y), OneAtATime(lambda x, y: first_rows(x - y)))
    CALLS[f"{kind}: max-t"] = test((np.c_[X, Y], np.c_[Y, X[::-1]]), statistic, adjust="max-t")
CALLS["within strata"] = call(fb.permutation_test, (X, Y), fb.stat.welch_t, strata=[STRATA] * 2)
CALLS["omitted in a test"] = call(
    fb.permutation_test, (GAPPY[:20], GAPPY[20:]), fb.stat.welch_t, nan_policy="omit"
)
for null in ("shift", "pooled", "first", "second"):
    CALLS[null] = call(fb.bootstrap_test, (X, Y[:9]), fb.stat.mean_difference, null=null)
CALLS["inverted"] = call(fb.bootstrap_test, X, np.std, value=1)
CALLS["shifted and inverted"] = call(fb.bootstrap_test, X, lambda x: [x.mean(), x.std()], value=1.5)
for method in (".632+", "k-fold", "split-half", "leave-one-out"):
    for name in ("rows", "strata", "clusters"):
        CALLS[f"{method}: {name}"] = call(
            fb.prediction_error, fb.LeastSquares(), X, Y, method=method, scheme=SCHEMES[name]
        )


def default(procedure, *arguments, **options):
    return partial(procedure, *arguments, **{"n_resamples": 499, "rng": 7} | options)


def then_tested(make, value):
    """The p-value that goes with the interval."""
    return lambda: make().test(value)


NO_EVENTS, FEW_EVENTS = np.zeros(20), 1.0 * (np.arange(200) < 6)
NOISE = np.sin(np.arange(200) * 2.4) + np.cos(np.arange(200) * 0.9) ** 3
LARGE_CLUSTER = np.minimum(ROW // 2, 9)
RARE_LEVEL = 1.0 * (ROW < 3)

# For each rule of the default interval: its data, statistic and options, and a null value to test.
RULE_CASES = {
    "no rule": (NOISE, np.mean, {}, 0.1),
    "few rows": (X[:4], np.mean, {}, 1),
    "few rows, heavy tail": (np.r_[X[:6], 30], np.mean, {"confidence_level": 0.999}, -20),
    "range of a spread": ([1, 2, 3, 4, 12], np.var, {}, 1),
    "range of a correlation": ((X[:5], Y[:5]), fb.stat.pearson, PAIRED, 0),
    "range of a proportion": ([0, 1, 1, 1, 1], np.mean, {}, 0.5),
    "no events": (NO_EVENTS, np.mean, {}, 0.1),
    "no events past a threshold": (X, lambda x: (x > 100).mean(), {}, 0.1),
    "no events in one arm": ((NO_EVENTS, FEW_EVENTS), fb.stat.mean_difference, {}, 0),
    "no events in any cluster": (0 * X, np.mean, {"scheme": SCHEMES["clusters"]}, 0.1),
    "ratio to no events": ((FEW_EVENTS, NO_EVENTS), fb.stat.mean_ratio, {}, 1),
    "quantile beyond the data": (X, lambda x: np.quantile(x, 0.97), {}, 9),
    "denominator near zero": ((X, NOISE[:30]), lambda a, b: a.mean() / b.mean(), {}, 0),
    "replicates on one side": (X, lambda x: len(set(x)), {}, 30),
    "a large cluster": (
        X + 3 * (LARGE_CLUSTER == 9),
        np.mean,
        {"scheme": fb.Cluster(LARGE_CLUSTER)},
        1,
    ),
    "small strata": (X, np.mean, {"scheme": fb.Stratified(ROW // 2)}, 1.5),
}
for name, (data, statistic, options, value) in RULE_CASES.items():
    for engine, function in ("compiled", statistic), ("called", OneAtATime(statistic)):
        interval = default(fb.bootstrap, data, function, **options)
        CALLS[f"default: {name}, {engine}"] = interval
        CALLS[f"default: {name}, {engine}, tested"] = then_tested(interval, value)
for name, scheme in SCHEMES.items():
    CALLS[f"default: {name}: mean"] = default(fb.bootstrap, X, np.mean, scheme=scheme)
    CALLS[f"default: {name}: median"] = default(fb.bootstrap, X, np.median, scheme=scheme)
    CALLS[f"default: {name}: regression"] = default(fb.regression, FRAME[["x"]], Y, scheme=scheme)
for scheme in (fb.Residual(), fb.Wild(), fb.Wild(clusters=CLUSTERS)):
    CALLS[f"default: {scheme!r}"] = default(fb.regression, FRAME[["x"]], Y, scheme=scheme)
    CALLS[f"default: {scheme!r}, joint test"] = lambda scheme=scheme: default(
        fb.regression, FRAME[["x", "g"]], Y, scheme=scheme
    )().joint_test(["x", "g"], [1, 0])
CALLS |= {
    "default: a rare level": default(fb.regression, RARE_LEVEL, Y),
    "default: a level of one row": default(fb.regression, 1.0 * (ROW == 0), Y),
    "default: logistic": default(fb.regression, X, 1 * (NOISE[:N] > 0), family="binomial"),
    "default: Poisson": default(fb.regression, X, ROW % 5, family="poisson"),
    "default: absorbed": default(fb.regression, X, Y, absorb=STRATA),
    "default: importance near zero": default(fb.relative_importance, np.c_[X, NOISE[:N]], Y),
    "default: survey": default(fb.bootstrap, X, np.mean, scheme=fb.Survey(1 + STRATA)),
    "default: crossed": default(fb.bootstrap, X, np.mean, scheme=fb.Cluster([NESTED, ROW // 6])),
    "default: sieve": default(fb.bootstrap, X, np.mean, scheme=fb.Sieve()),
    "default: frequencies": default(fb.bootstrap, [0, 1], np.mean, frequencies=[40_000, 0]),
    "default: groups": default(fb.bootstrap, np.r_[NO_EVENTS, X], np.mean, by=np.arange(56) // 20),
    "default: shift of a mean": default(fb.bootstrap_test, X, np.mean, value=1.3),
    "default: shift of a spread": default(fb.bootstrap_test, X[:8], np.std, value=1),
    "default: shift, no events": default(
        fb.bootstrap_test, NO_EVENTS, np.mean, value=0.1, scheme=fb.Cluster(np.arange(20) // 2)
    ),
    "default: exact by convolution": default(
        fb.permutation_test, (X.round(1), Y.round(1)), fb.stat.mean_difference, n_resamples=np.inf
    ),
}
for adjust in ("holm", "fdr", "max-t"):
    columns = np.c_[X, Y, NOISE[:N] + 0.5]
    CALLS[f"default: {adjust}"] = default(
        fb.bootstrap_test, (columns,), np.mean, value=1, adjust=adjust, n_resamples=None
    )
    CALLS[f"default: {adjust}, permuted"] = default(
        fb.permutation_test,
        (columns[:18], columns[18:] + 1),
        fb.stat.welch_t,
        adjust=adjust,
        n_resamples=None,
    )


def numbers(name):
    """The result's table, and a weighted sum that any change in a replicate would move."""
    with quietly():
        result = CALLS[name]()
        found = result.to_frame().select_dtypes("number").to_numpy(float).ravel().tolist()
    for field in ("bootstrap_distribution", "null_distribution", "values"):
        values = np.ravel(getattr(result, field, []))
        found += [np.nansum(values * np.sqrt(1 + np.arange(len(values))))] * bool(len(values))
    return [float(f"{each:.11g}") for each in found]


if __name__ == "__main__":
    entries = {"resamples": resamples()} | {name: numbers(name) for name in CALLS}
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
