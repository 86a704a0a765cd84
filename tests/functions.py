"""Statistics as people write them, each with the kind of data that it takes."""

import math
import statistics
from functools import partial
from math import sqrt

import numpy as np
import pandas as pd
import polars as pl
from scipy import special, stats
from sklearn import metrics
from sklearn.metrics import roc_auc_score

import fastboot as fb

N = 40
_rng = np.random.default_rng(0)
X = _rng.lognormal(size=N)
Y = X + _rng.lognormal(size=N)
LABELS = (_rng.random(N) < 0.5).astype(int)
SCORES = np.round(special.expit(_rng.normal(size=N) + LABELS), 1)
GUESSES = (SCORES > 0.6).astype(int)
GAPPY = np.where(_rng.random(N) < 0.2, np.nan, X)
SINGLE = SCORES.astype(np.float32)
RARE = np.arange(N) < 3
MATRIX = np.column_stack([X, Y, SCORES])
COLUMNS = {"clicks": _rng.poisson(3, N), "views": 5 + _rng.poisson(9, N), "x": X, "y": Y}
COLUMNS["arm"] = np.array(["a", "b"])[LABELS]
PANDAS = pd.DataFrame(COLUMNS | {"gappy": GAPPY, "nullable": pd.array(GAPPY, dtype="Float64")})
PANDAS.index = _rng.permutation(N)
POLARS = pl.DataFrame(COLUMNS | {"gappy": pl.Series(GAPPY, nan_to_null=True), "nan": GAPPY})

# The arguments of `bootstrap` for each kind of data.
DATA = {
    "one": {"data": (X,)},
    "gappy": {"data": (GAPPY,)},
    "integers": {"data": (COLUMNS["clicks"],)},
    "bytes": {"data": ((X * 40).clip(0, 255).astype(np.uint8),)},
    "tenths": {"data": (np.array([0.1, 0.2, 0.3, 0.4, 0.5]),)},
    "rare": {"data": (RARE, X), "paired": True},
    "nearly a line": {"data": (X, 3 * X + RARE), "paired": True},
    "two": {"data": (X, Y[:25])},
    "pairs": {"data": (X, Y), "paired": True},
    "scored": {"data": (LABELS, SCORES), "paired": True},
    "classified": {"data": (LABELS, GUESSES), "paired": True},
    "indices": {"data": (np.arange(N),)},
    "matrix": {"data": (MATRIX, Y), "paired": True},
    "lanes": {"data": (MATRIX,)},
    "pandas": {"data": PANDAS},
    "polars": {"data": POLARS},
}


def lift(a, b):
    base = np.mean(b)
    if base == 0:
        return np.nan
    return (np.mean(a) - base) / base


def cohens_d(a, b):
    m, n = len(a), len(b)
    pooled = ((m - 1) * np.var(a, ddof=1) + (n - 1) * np.var(b, ddof=1)) / (m + n - 2)
    return (a.mean() - b.mean()) / math.sqrt(pooled)


def sharpe(returns, periods=252, free=0.01):
    excess = returns - free / periods
    return np.sqrt(periods) * excess.mean() / excess.std(ddof=1)


def quartile_range(x):
    low, high = np.percentile(x, [25, 75])
    return high - low


def r_squared(y, fitted):
    def squares(values):
        return np.sum(values**2)

    return 1 - squares(y - fitted) / squares(y - y.mean())


def correlation(x, y, axis=-1):
    x = x - x.mean(axis=axis, keepdims=True)
    y = y - y.mean(axis=axis, keepdims=True)
    return np.sum(x * y, axis=axis) / np.sqrt(np.sum(x**2, axis=axis) * np.sum(y**2, axis=axis))


def slope(x, y):
    gradient, _ = np.polyfit(x, y, 1)
    return gradient


def unpacked_r(x, y):
    r, _ = stats.pearsonr(x, y)
    return r


def by_hand_f1(truth, guess):
    hits = ((truth == 1) & (guess == 1)).sum()
    precision = hits / max(guess.sum(), 1)
    recall = hits / max(truth.sum(), 1)
    return 2 * precision * recall / (precision + recall) if hits > 0 else 0.0


def with_errstate(a, b):
    with np.errstate(divide="ignore"):
        return np.log(a.sum() / b.sum())


def imports_inside(x):
    import numpy

    return numpy.mean(x) ** 2


def above(threshold):
    return lambda x: np.mean(x > threshold)


def power_mean(x, p):
    return np.mean(x**p) ** (1 / p)


def accumulated(x):
    total = 0.0
    for q in (0.25, 0.5, 0.75):
        total += np.quantile(x, q)
    return total / 3


def guarded_auc(i):
    if len(np.unique(LABELS[i])) < 2:
        return np.nan
    return roc_auc_score(LABELS[i], SINGLE[i])


def cumulative_shares(x):
    keep, shares = [], []
    for value in (1, 2, 3):
        keep.append(value)
        shares.append(np.isin(x, keep).mean())
    return shares


def arm_lift(d):
    rates = {arm: d.loc[d["arm"] == arm, "clicks"].mean() for arm in ("a", "b")}
    return rates["b"] / rates["a"] - 1


ORDINARY = {
    "one": [
        lambda x: x.mean(),
        lambda x, axis: np.mean(x, axis=axis),
        lambda x, axis=-1: x.std(axis=axis, ddof=1) / x.mean(axis=axis),
        lambda x: sum(x) / len(x),
        lambda x: float(np.median(x)),
        lambda x: np.exp(np.mean(np.log(x))),
        lambda x: len(x) / np.sum(1 / x),
        lambda x: sqrt(np.mean(np.square(x))),
        lambda x: np.mean((x - x.mean()) ** 3) / np.std(x) ** 3,
        lambda x: np.mean(((x - np.mean(x)) / np.std(x)) ** 4) - 3,
        lambda x: ((x - x.mean()) ** 2).sum() / (x.size - 1),
        lambda x: np.percentile(x, 90),
        lambda x, axis: np.quantile(x, [0.1, 0.9], axis=axis),
        lambda x: [x.mean(), x.std()],
        lambda x: np.array([np.median(x), x.var()]),
        lambda x, axis: np.stack([x.mean(axis), x.var(axis)]),
        lambda x: x[x > 0.5].mean(),
        lambda x: np.clip(x, 0.5, 3).mean(),
        lambda x: np.where(x > 1, x, 0).sum(),
        lambda x: np.count_nonzero(x > 1) / x.shape[0],
        lambda x: abs(x.mean() - 1),
        lambda x: x.mean() - x.min(),
        lambda x: special.expit(x).mean(),
        lambda x: stats.trim_mean(x, 0.1),
        lambda x: stats.iqr(x),
        lambda x, axis: stats.sem(x, axis=axis),
        lambda x: stats.skew(x, bias=False) + stats.kurtosis(x),
        lambda x: stats.ttest_1samp(x, 1).statistic,
        lambda x: fb.stat.quantile(0.3)(x) / 2,
        lambda x: math.erf(np.arcsinh(x.mean())) + special.logit(np.mean(x > 1, dtype=float)),
        lambda x: np.clip(x.mean(), a_min=1, a_max=1.3),
        lambda x: np.mean([x.mean(), np.median(x)]) + sum({1: x.var()}.values()),
        lambda x: np.var(x / x.mean()),
        lambda x: (x > 1).astype(np.float64).mean() + (x > 2).astype(int).sum(),
        sharpe,
        quartile_range,
        imports_inside,
        accumulated,
        above(1.0),
        partial(power_mean, p=3),
        stats.sem,
    ],
    "gappy": [
        lambda x: np.nanmean(x) / np.nanstd(x),
        lambda x, axis: np.nanpercentile(x, 60, axis=axis),
        lambda x: x[~np.isnan(x)].var(),
        lambda x: np.isnan(x).mean(),
    ],
    "integers": [
        lambda x: np.isin(x, [1, 2]).mean(),
        lambda x: (x % 2 == 0).sum(),
        cumulative_shares,
        lambda x: x.mean() * x.all(),
    ],
    "two": [
        lambda a, b: a.mean() - b.mean(),
        lambda a, b, axis: np.median(a, axis=axis) - np.median(b, axis=axis),
        lambda a, b: math.log(a.var(ddof=1) / b.var(ddof=1)),
        lambda *groups: sum(group.mean() for group in groups),
        lambda a, b: stats.ttest_ind(a, b, equal_var=False)[0],
        lambda a, b, axis: stats.f_oneway(a, b, axis=axis).statistic,
        lift,
        cohens_d,
        with_errstate,
    ],
    "pairs": [
        lambda x, y: x.sum() / y.sum(),
        lambda x, w: np.average(x, weights=w),
        lambda x, y: np.corrcoef(x, y)[0, 1],
        lambda x, y: np.cov(x, y)[0][1] / np.var(x, ddof=1),
        lambda x, y: x @ y / np.dot(x, x),
        lambda x, y: np.median(np.abs(x - y)),
        lambda x, y: np.polyfit(x, y, 1),
        lambda x, y: stats.spearmanr(x, y).correlation,
        lambda x, y: stats.linregress(x, y).slope,
        lambda x, y: stats.ttest_rel(x, y).statistic,
        lambda y, p: np.sqrt(metrics.mean_squared_error(y, p)),
        metrics.mean_absolute_error,
        r_squared,
        correlation,
        slope,
        unpacked_r,
    ],
    "scored": [
        lambda y, p: roc_auc_score(y, p),
        roc_auc_score,
        lambda y, p: y[p > 0.5].mean(),
        lambda y, p: metrics.f1_score(y, p > 0.5),
        lambda y, p: p[y == 1].mean() - p[y == 0].mean(),
    ],
    "classified": [
        metrics.accuracy_score,
        metrics.precision_score,
        partial(metrics.recall_score, pos_label=0),
        lambda y, p: (y == p).mean(),
        by_hand_f1,
    ],
    "indices": [
        lambda i: X[i].mean() / Y[i].mean(),
        guarded_auc,
        lambda i: roc_auc_score(LABELS[i], SCORES[i]) - roc_auc_score(LABELS[i], X[i]),
        lambda i, axis: np.mean(X[i] - Y[i], axis=axis),
        lambda i: np.corrcoef(MATRIX[i, 0], MATRIX[i, 1])[0, 1],
        lambda i: PANDAS.iloc[i]["x"].std(),
        lambda i: PANDAS["x"].values[i].mean() - X.mean(),
    ],
    "matrix": [
        lambda m, y: np.mean((y - m[:, 0]) ** 2),
        lambda m, y: m.mean(axis=0) / y.mean(),
        lambda m, y: np.var(m @ [1, 2, 3] - y),
    ],
    "lanes": [lambda x: x.std() / x.mean(), lambda x, axis: np.median(x, axis) - x.mean(axis)],
    "pandas": [
        lambda d: d["clicks"].sum() / d["views"].sum(),
        lambda d: d.x.std() + np.std(d.y),
        lambda d: d["gappy"].mean() + d["gappy"].count() + d["gappy"].quantile(0.3),
        lambda d: d["nullable"].var(),
        lambda d: d[d.arm == "a"].x.median(),
        lambda d: d["gappy"].corr(d["y"]),
        lambda d: (d["clicks"] / d["views"]).mean(),
        lambda d: d["gappy"].fillna(0).mean() * len(d),
        lambda d: np.average(d.x, weights=d.views),
        lambda d: d.dropna().x.sem() + d.gappy.cov(d.y) + d.x.dot(d.y),
        lambda d: 0.0 if d[d.x > 1].empty else d.x.mean(),
        arm_lift,
    ],
    "polars": [
        lambda d: d["clicks"].sum() / d["views"].sum(),
        lambda d: d["gappy"].std() + d["gappy"].count(),
        lambda d: d["x"].quantile(0.3),
        lambda d: d["x"].quantile(0.5),
        lambda d: d["gappy"].median(),
        lambda d: d.select(pl.mean("x") / pl.sum("views")).item(),
        lambda d: d.filter(pl.col("arm") == "a")["x"].mean(),
        lambda d: d.select(pl.col("x").sum() / pl.col("y").sum()).item(),
    ],
}


def edits_in_place(x):
    alias = x
    x -= 1
    return alias.mean()


def sorts_in_place(x):
    x.sort()
    return x[:10].mean()


def assigns(x):
    x[x > 2] = 2
    return x.mean()


def writes_out(x):
    np.log(x, out=x)
    return x.mean()


def writes_out_by_position(x):
    np.log(x, x)
    return x.mean()


def catches(x):
    try:
        return math.log(x.mean() - 1.2)
    except ValueError:
        return -9.0


def branches_rarely(x):
    return 100.0 if x.mean() > 1.9 else x.mean()


def branches_to_order(x):
    return x[0] if x.mean() > 1.9 else x.mean()


def loops_on_data(x):
    value = x.sum()
    while value > 1:
        value /= 2
    return value


def shares_an_array(x, axis):
    mean = x.mean(axis)
    alias = mean
    mean += 1
    return alias


def adds_a_column(d):
    d["x"] = d["y"]
    return d["x"].mean()


def residual_error(x, y):
    gradient, intercept = np.polyfit(x, y, 1)
    return np.sqrt(np.mean((y - intercept - gradient * x) ** 2))


class Scaled:
    def __call__(self, x):
        return 2 * x.mean()


TREACHEROUS = {
    "one": [
        lambda x: x[0],
        lambda x: x[:20].mean() - x[20:].mean(),
        lambda x: np.diff(x).std(),
        lambda x: np.cumsum(x).mean(),
        lambda x: np.mean(x * x[::-1]),
        lambda x: np.mean(x * Y),
        lambda x: np.average(x, weights=Y),
        lambda x: x[LABELS == 1].mean(),
        lambda x: np.where(LABELS, x, 0).mean(),
        lambda x: np.clip(x, 0, Y).mean(),
        lambda x: np.mean(x * np.arange(len(x))),
        lambda x: np.corrcoef(x, Y)[0, 1],
        lambda x: np.argmax(x),
        lambda x: len(np.unique(x)),
        lambda x: x.mean() if isinstance(x, np.ndarray) else 0.0,
        lambda x: x.mean() if type(x).__name__ == "ndarray" else x.std(),
        lambda x: x.mean() if hasattr(x, "flags") else x.std(),
        lambda x: x.mean() if x.mean() is not x.mean() else x.std(),
        lambda x: x.mean() if len(x) == N else x.std(),
        lambda x: np.mean(x > x.mean()),
        lambda x: np.mean(np.abs(x - np.median(x))),
        lambda x: round(x.mean(), 1),
        lambda x: int(x.sum()),
        lambda x: x.astype(np.float32).mean(),
        lambda x: x.mean(dtype=np.float16),
        lambda x: np.quantile(x, 0.3, method="hazen"),
        lambda x: np.mean(x, where=x > 1),
        lambda x: x[x > 4].mean(),
        lambda x: stats.trim_mean(x[x > 1], 0.2),
        lambda x: statistics.fmean(x),
        edits_in_place,
        sorts_in_place,
        assigns,
        writes_out,
        writes_out_by_position,
        catches,
        branches_rarely,
        branches_to_order,
        loops_on_data,
        shares_an_array,
        Scaled(),
    ],
    "rare": [
        lambda m, x: np.nansum(x - x[m].mean()),
        lambda m, x: 1 / np.sum(x / len(x) * m),
        lambda m, x: np.mean((x - 1) / m.mean()),
        lambda m, x: fb.stat.welch_t(x[m], x[~m]),
        lambda m, x: np.polyfit(m * 1.0, x, 1)[0] if m.any() else 0.0,
        lambda m, x: np.polyfit(m + 1.0, x, 1)[0],
    ],
    "nearly a line": [residual_error],
    "gappy": [
        lambda x: np.nan_to_num(x, False).mean(),
        lambda x: max(x[x != 7]),
        lambda x: np.nansum(x - np.nanmean(x) + 1),
    ],
    "tenths": [
        lambda x: 1.0 if x.mean() > 0.3 else 0.0,
        lambda x: float(x.var() == 0),
        lambda x: float(abs(x.sum() - 1.4) > 0),
        lambda x: float((x.sum() - 1.4) ** 2 > 0),
    ],
    "integers": [lambda x: x.sum() // len(x), lambda x: (x * 2**60).sum() / 1e18],
    "bytes": [
        lambda x: (x + x).mean(),
        lambda x: (x - 50).mean(),
        lambda x: np.mean(x * x),
        lambda x: x @ x,
        lambda x: sum(x),
        lambda x: x.min() - x.max(),
        lambda x: np.median(-x),
        lambda x: x.max() + np.uint8(30) * (x.mean() > 60),
        lambda x: np.mean(x - x[x > 20].min()),
    ],
    "pairs": [
        lambda x, y: stats.pearsonr(x, y).pvalue,
        lambda x, y: np.polyfit(x, y, 2)[0],
        lambda x, y: np.sum(np.sort(x) * y),
    ],
    "scored": [
        lambda y, p: roc_auc_score(y, p, max_fpr=0.5),
        lambda y, p: metrics.f1_score(y, p > 0.5, average="macro"),
        lambda y, p: p[y].mean(),
        lambda y, p: (~y).mean(),
    ],
    "indices": [
        lambda i: np.mean(X[i] - Y),
        lambda i: X[i - 1].mean(),
        lambda i: PANDAS["x"][i].mean(),
        lambda i: PANDAS["x"].iloc[i].sum() / (PANDAS["x"].iloc[i] + PANDAS["y"]).count(),
    ],
    "pandas": [
        lambda d: d["x"].iloc[0],
        lambda d: d["x"].shift(1).corr(d["x"]),
        lambda d: d.groupby("arm")["x"].mean().max(),
        lambda d: d["gappy"].sum(skipna=True, min_count=33),
        lambda d: np.nan_to_num(np.median(d["gappy"]), nan=d["x"].mean()),
        lambda d: d["x"][d["nullable"] > 1].mean(),
        lambda d: (d["gappy"] - d["gappy"].mean()).pow(2).mean(),
        adds_a_column,
    ],
    "polars": [
        lambda d: d["nan"].max(),
        lambda d: (d["nan"] > 1).mean(),
        lambda d: (d["gappy"] > 1).mean(),
        lambda d: d["x"].head(5).mean(),
        lambda d: d["gappy"].fill_null(None, "max").mean(),
        lambda d: d.select((pl.col("x") > 0.7).sum() - (pl.col("x") <= 0.7).sum()).item(),
        lambda d: (d["clicks"].cast(pl.UInt8) - d["clicks"].cast(pl.UInt8).min() - 1).mean(),
    ],
}


def makers_with_state():
    """Each makes a new function, since calling one changes what it next returns."""

    def random():
        rng = np.random.default_rng(1)
        return lambda x: x.mean() + rng.normal()

    def counting():
        calls = 0

        def statistic(x):
            nonlocal calls
            calls += 1
            return x.mean() + calls

        return statistic

    def appending():
        seen = []
        return lambda x: seen.append(1) or x.mean() + len(seen)

    def in_a_default():
        def statistic(x, memory={"calls": 0}):  # noqa: B006
            memory["calls"] += 1
            return x.mean() * memory["calls"]

        return statistic

    def in_an_array():
        total = np.zeros(1)
        return lambda x: np.add(total, 1, total)[0] + x.mean()

    def iterating():
        numbers = iter(range(10**6))
        return lambda x: x.mean() + next(numbers)

    return [random, counting, appending, in_a_default, in_an_array, iterating]
