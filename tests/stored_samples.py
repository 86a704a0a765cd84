"""A result of every kind. Running this file stores them as the samples of the current format.

Do that only for a format that has not been released.
"""

import pickle
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from support import ROOT, OneAtATime, quietly

import fastboot as fb
from fastboot._results.storage.stored import FORMAT

X, Y = np.random.default_rng(1).normal(size=(2, 30))
K = {"n_resamples": 99, "rng": 1}
ROW = np.arange(30)
FRAME = pd.DataFrame({"x": X, "y": Y, "f": np.array(list("abc"))[ROW % 3], "c": ROW // 3})

mean = partial(fb.bootstrap, X, np.mean, **K)
fit = partial(fb.regression, X, Y, **K)
curve = partial(fit, model=lambda x, a, b: a + np.sinh(b * x), start=(0, 1))
validated = partial(fb.prediction_error, fb.LeastSquares(), X, Y, **K)
counts_by_group = partial(fb.bootstrap, (X > 0) & (ROW % 3 > 0), np.mean, by=FRAME.f, **K)


def fails_without_first(x):
    if X[0] not in x:
        raise ArithmeticError("it lacks the first row")
    return x.mean()


SAMPLES = {
    "bootstrap": mean,
    "called": partial(fb.bootstrap, X, OneAtATime(np.std), method="percentile", **K),
    "studentized": partial(mean, method="studentized"),
    "exact": partial(fb.bootstrap, X[:4], np.mean, n_resamples=np.inf),
    "groups": partial(
        fb.bootstrap, FRAME, lambda d: {"x": d.x.mean(), "sd": d.y.std()}, by="f", **K
    ),
    "frequencies": partial(mean, frequencies=1000 + ROW),
    "no_events": partial(fb.bootstrap, np.zeros(30), np.mean, **K),
    "far_quantile": partial(fb.bootstrap, X, fb.stat.quantile(0.99), **K),
    "strata": partial(mean, scheme=fb.Stratified(FRAME.f)),
    "clusters": partial(mean, scheme=fb.Cluster(np.minimum(ROW // 2, 9))),
    "crossed": partial(mean, scheme=fb.Cluster([ROW % 5, ROW // 5])),
    "survey": partial(mean, scheme=fb.Survey(1 + ROW % 3, clusters=ROW // 3)),
    "blocks": partial(mean, scheme=fb.Stationary()),
    "moving_blocks": partial(mean, scheme=fb.MovingBlock(3)),
    "circular_blocks": partial(mean, scheme=fb.CircularBlock(3)),
    "sieve": partial(mean, scheme=fb.Sieve()),
    "subsample": partial(mean, scheme=fb.Subsample()),
    "bayesian": partial(mean, scheme=fb.Bayesian()),
    "little": partial(mean, scheme=fb.BagOfLittleBootstraps(20, 1)),
    "parametric": partial(mean, scheme=fb.Parametric(stats.norm)),
    "simulated": partial(mean, scheme=fb.Parametric(lambda x, rng: rng.normal(size=30))),
    "regression": fit,
    "residual": partial(fit, scheme=fb.Residual()),
    "wild": partial(fit, scheme=fb.Wild()),
    "absorbed": partial(fit, absorb=ROW % 3, weights=1 + ROW % 2),
    "frame_regression": partial(fb.regression, FRAME, "y", scheme=fb.Cluster("c"), **K),
    "formula": partial(fb.regression, "I(y > 0) ~ center(x) + f", FRAME, family="binomial", **K),
    "curve": curve,
    "wild_curve": partial(curve, scheme=fb.Wild()),
    "permutation": partial(fb.permutation_test, (X, Y), fb.stat.mean_difference, **K),
    "max_t": partial(
        fb.permutation_test, (np.c_[X, Y], np.c_[Y, X]), fb.stat.welch_t, adjust="max-t", **K
    ),
    "convolved": partial(
        fb.permutation_test, (X.round(), Y.round()), fb.stat.mean_difference, n_resamples=np.inf
    ),
    "applied": lambda: fit().apply(np.exp),
    "applied_to_groups": lambda: counts_by_group().apply(lambda s: [s["b"] - s["a"], s["c"] ** 3]),
    "pairwise": lambda: counts_by_group().pairwise(),
    "ranks": lambda: counts_by_group().ranks(),
    "errors": partial(fb.bootstrap, X, OneAtATime(fails_without_first), errors="undefined", **K),
    "freedman_lane": partial(fit, scheme=fb.Permutation(ROW % 3)),
    "responses": partial(fb.regression, "x + y ~ f", FRAME, scheme=fb.Permutation(), **K),
    "cluster_mass": partial(
        fb.permutation_test,
        (np.c_[X, X + Y, Y] + 1, np.c_[Y, X, X]),
        fb.stat.welch_t,
        adjust="cluster",
        threshold=2,
        **K,
    ),
    "fdr": partial(fb.bootstrap_test, (np.c_[X, Y],), np.mean, adjust="fdr", **K),
    "jackknife": partial(fb.jackknife, X, np.var, scheme=fb.Cluster(ROW // 3)),
    "band": partial(fb.ecdf_band, X, **K),
    "coverage": partial(fb.coverage, stats.norm(), np.mean, 0, n=10, n_datasets=20, **K),
    "prediction_error": validated,
    "losses": partial(validated, loss=["squared", "absolute"]),
    "comparison": partial(
        fb.compare_models,
        {"line": fb.LeastSquares(), "flat": fb.LeastSquares(columns=[])},
        X,
        Y,
        **K,
    ),
}


def made(name):
    with quietly():
        return SAMPLES[name]()


if __name__ == "__main__":
    folder = ROOT / "tests" / "stored" / str(FORMAT)
    folder.mkdir(exist_ok=True)
    for name in SAMPLES:
        result = made(name)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(result, protocol=4))
        result.to_frame().to_csv(folder / f"{name}.csv", index=False)
