"""Random statistics over all that the compiler knows, with awkward data to try them on."""

import itertools
import linecache
import math
import re
import statistics

import numpy as np
import pandas as pd
import polars as pl
from scipy import stats
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

SCOPE = {"np": np, "pd": pd, "pl": pl, "stats": stats, "M": metrics, "math": math}
SCOPE |= {"statistics": statistics, "LinearRegression": LinearRegression}
SCOPE |= {"itertools": itertools, "cdist": cdist, "pdist": pdist, "PCA": PCA}

# Each <name> is replaced by one of its choices. The first of each ends the nesting.
# x and y are numbers, k is a class of 0 to 3, t is 0 or 1, p a probability and w a weight.
# Frames also have t and k as narrow integers, tu and ku, and y with missing values, n.
ARRAYS = {
    "top": [
        "<number>",
        "<number>",
        "[<number>, <number>]",
        "{'a': <number>, 'b': <fixed>}",
        "<fixed>",
    ],
    "column": ["x", "y", "p", "k", "(x * y)", "np.abs(y)", "(x + t)"],
    "plain": ["<column>", "<column>[<test>]"],
    "test": ["t == 1", "k > 1", "x > 0", "k == 3", "(y < 0.5) & (t == 0)", "x > 9"],
    "mask": [
        "<test>",
        "<column> <order> <centre>",
        "~(x > <centre>)",
        "(x > <centre>) & (y < <centre>)",
    ],
    "order": [">", ">=", "<", "<="],
    "centre": ["x.mean()", "np.median(y)", "np.quantile(<column>, <level>)", "<number>"],
    "level": ["0.25", "0.1", "0.5", "0.9"],
    "rows": [
        "<plain>",
        "<column>[<mask>]",
        "(<mask>)",
        "np.clip(<column>, <centre>, 3)",
        "np.clip(x, np.quantile(x, 0.1), np.quantile(x, 0.9))",
        "np.minimum(<column>, <centre>)",
        "np.maximum(<centre>, <column>)",
        "np.abs(<column> - <centre>)",
        "(<column> - <centre> * y)",
        "((x - x.mean()) * (y - <centre>))[<test>]",
        "np.where(<mask>, x, <centre>)",
        "np.concatenate([<plain>, <plain>])",
        "stats.rankdata(<plain>)",
        "np.log(stats.mstats.winsorize(<floored>, 0.1))",
        "(np.ones(len(x)) * <column>)",
        "np.exp(-((<column> - <centre>) ** 2))",
        "<line>",
        "<column>[np.argsort(<key>)[<slice>]]",
        "np.array([<item> for a, b in zip(<column>, <column>)<filter>])",
        "(np.concatenate([<plain>, <plain>]) > 0.5)",
    ],
    "key": ["p", "-y", "k", "np.round(p, 1)"],
    "item": ["a * b", "max(a, b)", "1 if a > b else 0.5", "len(f'{a:g}')", "a > 0"],
    "filter": ["", "", " if b > 0"],
    "pairs": [
        "(<column>[:, None] <order> <column>)",
        "np.abs(<plain>[:, None] - <plain>[None, :])",
        "np.subtract.outer(<column>, <column>)[t[:, None] == t]",
        "np.outer(<column>, <column>)[np.triu_indices(len(x), <side>)]",
        "(y[:, None] == y)[~np.eye(len(y), dtype=bool)]",
        "cdist(np.c_[<column>, p][<test>], np.c_[y, w], <distance>)",
        "pdist(np.c_[<column>, <column>], <distance>)",
        "(np.arange(16.0).reshape(4, 4) ** 2)[np.ix_(k, k[<test>])]",
    ],
    "distance": ["'euclidean'", "'cityblock'", "'chebyshev'"],
    "moment": ["mean", "sum", "std", "nanmean"],
    "line": [
        "np.sort(<plain>)",
        "np.sort(<rows>)",
        "np.cumsum(<line>)",
        "<line>[<slice>]",
        "np.diff(<line>)",
        "(np.sort(x) * np.arange(1, len(x) + 1))",
        "np.cumsum(w[np.argsort(p)])",
        "np.r_[0, <line>]",
        "np.unique(<plain>, return_counts=True)[1]",
        "M.roc_curve(t, <score>)[<side>]",
        "M.precision_recall_curve(t, <score>)[<side>]",
    ],
    "floored": ["w", "(w * (p > 0.1))"],
    "unsigned": ["t.astype(np.uint8)", "k.astype(np.uint16)", "(k > 1).astype(np.uint64)"],
    "slice": ["1:", "::-1", "-3:", ":5", "len(x) // 4 :", "int(0.1 * len(x)) : -2"],
    "side": ["0", "1"],
    "score": ["p", "np.round(p, 1)", "k"],
    "reduction": ["mean", "sum", "median", "std", "var", "min", "max", "nanmean", "nanmedian"],
    "number": [
        "np.mean(<plain>)",
        "np.<reduction>(<rows>)",
        "np.<reduction>(<rows>)",
        "np.<reduction>(<rows>)",
        "np.<reduction>(<fixed>)",
        "np.percentile(<rows>, 30)",
        "len(<rows>)",
        "<line>[<place>]",
        "(<number> <operator> <number>)",
        "(<number> if <number> > 0.3 else <number>)",
        "<metric>",
        "<metric>",
        "<library>",
        "np.<moment>(<pairs>)",
        "np.<extreme>(<fixed>)",
        "<column>[np.<extreme>(<key>)]",
        "sum(<item> for a, b in zip(<column>, <column>)<filter>)",
    ],
    "extreme": ["argmin", "argmax"],
    "operator": ["-", "/", "*", "+"],
    "place": ["0", "-1", "2", "int(0.5 * len(x))"],
    "fixed": [
        "np.percentile(<plain>, [10, 50])",
        "np.bincount(k, minlength=4)",
        "np.bincount(k, weights=<column>, minlength=5)",
        "np.histogram(<plain>, [-1, 0, 0.5, 2])[0]",
        "np.cov(<column>, <column>).ravel()",
        "np.corrcoef(np.column_stack([x, y, p]).T)[0]",
        "np.linalg.eigvalsh(np.cov([x, y, p]))",
        "np.linalg.solve(np.cov(x, p), [1, 2])",
        "np.linalg.lstsq(np.column_stack([np.ones(len(x)), x, t]), y)[0]",
        "np.polyfit(p, y, 2)",
        "LinearRegression().fit(np.c_[x, p], y).coef_",
        "LinearRegression().fit(np.c_[<scale> * y, t], p).coef_",
        "(np.c_[<unsigned>, <unsigned>].sum(0) - 6)",
        "(np.histogram(y, [-9, 0, 9], weights=<unsigned>)[0] - 2)",
        "np.column_stack([x, p]).mean(0)",
        "((np.c_[x, p] - np.c_[x, p].mean(0)) ** 2).mean(axis=0)",
        "M.confusion_matrix(k, (k + t) % 4, labels=[0, 1, 3], normalize=<normalize>).ravel()",
        "np.interp([0.1, 0.5], *M.roc_curve(t, <score>)[:2])",
        "np.cumsum(<fixed>)",
        "np.sort(<fixed>)[::-1]",
        "(<fixed> / <number>)",
        "np.argsort(<fixed>)[:2]",
        "np.array([a - b for a, b in itertools.combinations(<fixed>, 2)])",
        "(np.eye(4)[k] - np.eye(4)[t]).T @ <column>",
        "np.hstack([np.ones((len(x), 1)), np.c_[<column>, x - <centre>]]).T @ y",
        "stats.ttest_ind(np.c_[x, p][<test>], np.c_[y, w]).statistic",
        "PCA(2).fit(np.c_[<column>, p, w]).<fitted>",
    ],
    "fitted": ["explained_variance_ratio_", "singular_values_", "components_[0]", "mean_"],
    "scale": ["1e5", "4e5", "1e7"],
    "normalize": ["None", "'true'", "'pred'", "'all'"],
    "labels": ["k, (k + t) % 4", "k, np.minimum(k, t + 1)", "t, 1 * (p > 0.5)"],
    "average": ["'macro'", "'weighted'", "'micro'"],
    "weighted": ["", "", ", sample_weight=w"],
    "zero": ["", ", zero_division=1", ", zero_division=np.nan", ", labels=[1, 3]"],
    "share": ["f1_score", "precision_score", "recall_score"],
    "agreement": [
        "matthews_corrcoef",
        "cohen_kappa_score",
        "balanced_accuracy_score",
        "accuracy_score",
    ],
    "ranking": ["roc_auc_score", "average_precision_score"],
    "metric": [
        "M.<share>(<labels>, average=<average><weighted><zero>)",
        "M.<share>(t, 1 * (p > 0.5)<weighted>)",
        "M.jaccard_score(<labels>, average=<average>)",
        "M.fbeta_score(<labels>, beta=2, average=<average>)",
        "M.<agreement>(<labels><weighted>)",
        "M.cohen_kappa_score(<labels>, weights='quadratic')",
        "M.<ranking>(t, <score><weighted>)",
        "M.<ranking>(t[k > 0], p[k > 0])",
        "M.auc(*M.precision_recall_curve(t, <score>)[1::-1])",
        "M.log_loss(t, p<weighted>)",
        "M.brier_score_loss(t, p<weighted>)",
        "M.r2_score(x, y<weighted>)",
        "M.median_absolute_error(<unsigned>, <unsigned>)",
        "M.roc_auc_score(k % 3, np.c_[p, 1 - p, 0 * p + 1] / 2, <multi>)",
    ],
    "multi": ["multi_class=<versus>, average=<mean>"],
    "versus": ["'ovr'", "'ovo'"],
    "mean": ["'macro'", "'weighted'"],
    "library": [
        "stats.mannwhitneyu(<plain>, <plain>).statistic",
        "stats.ks_2samp(<plain>, <plain>)[0]",
        "stats.kendalltau(<column>, <column>)[0]",
        "stats.median_abs_deviation(<plain>)",
        "stats.mstats.winsorize(<plain>, (0.1, 0.2)).mean()",
        "np.quantile(<column>, <level>, weights=w, method='inverted_cdf')",
        "np.corrcoef(stats.rankdata(x), stats.rankdata(k))[0, 1]",
        "np.cov(np.concatenate([x[t == 1], y]), np.concatenate([p[t == 1], p]))[0, 1]",
        "np.sort(x)[np.searchsorted(np.cumsum(w[np.argsort(x)]), w.sum() / 3)]",
        "statistics.stdev(<plain>)",
        "len(np.unique(<plain>))",
        "np.prod(w)",
        "np.linalg.norm(np.cov(y, p), 1)",
        "(np.where(y.mean() > 0, <unsigned>.sum(), 7) - 6)",
    ],
}

PANDAS = {
    "top": [
        "<number>",
        "<series>",
        "<series>",
        "<frame>",
        "pd.Series({'a': <number>, 'b': <number>})",
    ],
    "name": ["'x'", "'y'", "'p'", "'k'", "'t'"],
    "key": ["'g'", "'k'", "'c'", "['g', 't']", "d.x > 0"],
    "table": [
        "d",
        "d",
        "d[d.t == 1]",
        "d.query('k > 0 and g != \"b\"')",
        "d.dropna()",
        "d.assign(x=d.y * 2)",
    ],
    "rows": [
        "d[<name>]",
        "<table>[<name>]",
        "d.loc[d.x > <number>, <name>]",
        "d[d.p <= d.p.median()].y",
        "d[<name>].clip(upper=<number>)",
        "d.assign(z=d.x - <number> * d.y).z[d.t == 1]",
        "d.sort_values('p').w.cumsum()",
        "d.x.sort_values().iloc[2:]",
        "d.g.str.startswith('a')",
        "d.g.map({'a': 1.5, 'b': 2})",
        "d.groupby('u')[<name>].<aggregate>()",
        "<table>[<name>].map(lambda v: v if v > 0.5 else 0)",
        "<table>.g.apply(lambda g: 'abc'.find(g) or None)",
        "<table>.apply(lambda row: row.y * len(row['g']) > row.p, axis=1)",
        "pd.concat([<table>[<name>], <table>[<name>]])",
        "pd.concat([<table>, <table>], ignore_index=True)[<name>]",
        "<table>.nlargest(6, <name>)[<name>]",
    ],
    "aggregate": ["mean", "sum", "median", "std", "var", "min", "max", "count"],
    "number": [
        "d.x.mean()",
        "<rows>.<aggregate>()",
        "<rows>.<aggregate>()",
        "<rows>.quantile(0.3)",
        "<series>.<summary>()",
        "<table>.groupby('g')[<name>].<aggregate>()['c']",
        "<table>[<label>].nunique()",
        "(d.groupby('g').n.<aggregate>() > 0.5).mean()",
        "d.groupby(['g', 't'], sort=<flag>).p.mean().unstack().iloc[0, 0]",
        "d.groupby('g', sort=<flag>).p.mean().sort_index().iloc[0]",
        "(<number> - <number>)",
    ],
    "summary": ["mean", "sum", "std", "max", "median"],
    "label": ["'g'", "'u'", "'k'"],
    "series": [
        "d.groupby('g').x.mean()",
        "<table>.groupby(<key>)[<name>].<aggregate>()",
        "<table>.groupby(<key>, observed=True).size()",
        "<table>[<label>].value_counts(normalize=<flag>)",
        "<table>[['x', 'k']].<aggregate>()",
        "<rows>.quantile([0.2, 0.7])",
        "d[<name>].describe()",
        "(<series> / <number>)",
        "(d.groupby('g').x.<aggregate>() / <table>.groupby('g').k.<aggregate>())",
        "<table>.groupby(<key>).k.quantile(0.5, <interpolation>)",
        "(d.groupby('g')[<narrow>].<aggregate>() - d.groupby('g')[<narrow>].<aggregate>())",
        "d.groupby('g').agg(a=(<narrow>, 'sum'), b=('p', 'mean')).a.sub(1)",
        "<table>.groupby(<key>).n.<aggregate>()",
        "<series>.sort_index()",
        "<series>.fillna(7)",
        "pd.get_dummies(<table>[<factor>], drop_first=<flag>, dtype=int).<summary>()",
        "pd.concat({'a': <series>, 'b': <series>})",
        "<frame>.<summary>(axis=<flag> + 0)",
    ],
    "factor": ["'g'", "'k'", "'c'"],
    "interpolation": ["'linear'", "'lower'"],
    "narrow": ["'tu'", "'ku'"],
    "flag": ["False", "True"],
    "frame": [
        "<table>[['x', 'y', 'k']].corr()",
        "<table>.groupby(<key>).y.agg(['mean', 'count'])",
        "d.groupby('g').agg(a=('x', 'sum'), b=('p', 'median'))",
        "d.groupby('g')[['x', 'p']].<aggregate>()",
        "pd.crosstab(d.g, d.t, normalize=<normalize>)",
        "d.pivot_table(index='g', columns='t', values='p', aggfunc='<aggregate>')",
        "d.groupby(['g', 't']).p.mean().unstack()",
        "pd.concat([<series>, <series>], axis=1, keys=['a', 'b'])",
        "pd.concat([d.x, pd.get_dummies(d[<factor>], dtype=float)], axis=1).cov()",
    ],
    "normalize": ["False", "'index'", "'columns'", "True"],
}

POLARS = {
    "top": ["<number>", "d.group_by('g').agg(<column>.<aggregate>())", "<values>"],
    "column": [
        "pl.col('x')",
        "pl.col('k')",
        "(pl.col('y') * pl.col('t'))",
        "pl.col('n')",
        "pl.col('ku')",
    ],
    "aggregate": ["mean", "sum", "median", "std", "min", "count"],
    "values": [
        "d.group_by('t').agg(v=<column>.<aggregate>() / pl.len()).sort('t')['v'].to_numpy()",
        "d.group_by('t').agg(v=<column>.<aggregate>() - pl.col('n').count()).sort('t')['v'][0]",
        "d.group_by('t').agg(v=<column>.<aggregate>()).sort('t')['v'].to_numpy() - 6",
    ],
    "number": [
        "d['x'].<aggregate>()",
        "d.filter(<column> > <column>.mean())['p'].<aggregate>()",
        "d.filter(pl.col('g') == 'c').select(<column>.<aggregate>()).item()",
        "d.with_columns(z=<column> + 1)['z'].<aggregate>()",
        "d['g'].n_unique()",
    ],
}


def sentence(rng, grammar, name="top", depth=0):
    choices = grammar[name]
    text = choices[rng.integers(len(choices)) if depth < 4 else 0]
    return re.sub(r"<([a-z]+)>", lambda found: sentence(rng, grammar, found[1], depth + 1), text)


def columns(rng, n=24):
    x, y = rng.normal(size=(2, n))
    flaw = rng.integers(7)
    if flaw in (0, 1):
        x, y = np.round(x, flaw) + 0.0, np.round(y) + 0.0  # libraries order -0.0 in any way
    if flaw in (2, 3):
        x[rng.integers(n)] = (np.nan, np.inf)[flaw - 2]
    k, t = (
        rng.permutation(np.r_[3, 3, np.arange(n - 2) % 3]),
        rng.permutation(np.arange(n) < n // 3),
    )
    return {"x": x, "y": y, "k": k, "t": 1 * t, "p": rng.random(n), "w": 0.5 + rng.random(n)}


def function_from(source):
    """The function, with its source on record as a notebook keeps it, for its comprehensions."""
    name = f"<random function {source}>"
    linecache.cache[name] = (len(source), None, [source], name)
    return eval(compile(source, name, "eval"), SCOPE)


def random_case(seed, source=None):
    """A function's source, the function, and the arguments that give it its data.

    A given `source` stands in for the random one, and keeps the data of that seed.
    """
    rng = np.random.default_rng(seed)
    given, kind = columns(rng), rng.choice(["arrays", "pandas", "polars"], p=[0.6, 0.33, 0.07])
    if kind == "arrays":
        source = source or f"lambda x, y, k, t, p, w: {sentence(rng, ARRAYS)}"
        return source, function_from(source), {"data": tuple(given.values()), "paired": True}
    given |= {"g": np.array(list("abbc"))[given["k"]], "u": np.arange(24) // 2}
    given |= {"tu": given["t"].astype(np.uint8), "ku": given["k"].astype(np.uint32)}
    given["n"] = np.where(given["p"] < 0.25, np.nan, given["y"])
    frame = pl.DataFrame(given).with_columns(pl.col("n").fill_nan(None))
    if kind == "pandas":
        frame = pd.DataFrame(given).assign(c=lambda d: pd.Categorical(d.g, list("cab")))
        frame = frame.astype({"n": "Float64"})
    source = source or f"lambda d: {sentence(rng, PANDAS if kind == 'pandas' else POLARS)}"
    return source, function_from(source), {"data": (frame,), "whole_rows": True}
