"""Under `by`, one trace serves all the groups, and gives what a trace of each would."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import recall_score, roc_auc_score

import fastboot as fb
from fastboot._driver import traced_once
from fastboot._evaluators.statistic import Statistic

pytestmark = pytest.mark.filterwarnings("ignore")


def frame():
    rng = np.random.default_rng(0)
    g = rng.permutation(np.arange(14).repeat([2, 3, 9, 9, 9, 20, 20, 20, 20, 30, 30, 31, 50, 300]))
    n = len(g)
    d = pd.DataFrame({"g": g, "x": rng.lognormal(size=n), "v": 1 + rng.lognormal(size=n)})
    d["far"] = d.x + 1000 * g
    d["c"] = 1.0 * (rng.random(n) < 0.06)
    d["per_cent"] = 100 * d.c
    d["revenue"] = d.c * d.v
    d["arm"] = rng.integers(2, size=n)
    d["guess"] = np.where(rng.random(n) < 0.9, d.arm, 1 - d.arm)
    d["gaps"] = d.x.where(rng.random(n) < 0.9)
    d["area"] = 3 + 2 * (g % 2)
    d["text"] = np.where(g == 5, "a", rng.choice(["a", "b"], n))
    d["user"] = g * 1000 + rng.integers(12, size=n)
    return d


FUNCTIONS = {
    "ratio": lambda d: d.x.sum() / d.v.sum(),
    "conversion": lambda d: d.c.mean(),
    "per cent": lambda d: d.per_cent.mean(),
    "revenue": lambda d: d.revenue.mean(),
    "weighted": lambda d: (d.c * d.v).sum() / d.v.sum(),
    "difference": lambda d: d.x[d.arm == 1].mean() - d.x[d.arm == 0].mean(),
    "constant in groups": lambda d: d.area.mean(),
    "far apart": lambda d: d.far.std(),
    "correlation": lambda d: d.x.corr(d.v),
    "quantiles": lambda d: d.x.quantile([0.1, 0.5, 0.95]),
    "skips NaN": lambda d: d.gaps.median() + d.gaps.mean(),
    "meets NaN": lambda d: d.gaps.to_numpy().mean(),
    "several": lambda d: {"mean": d.x.mean(), "n": len(d), "sd": d.v.std()},
    "matrix": lambda d: d[["x", "v"]].cov(),
    "branch": lambda d: d.x.mean() if len(d) > 10 else d.v.max() - d.v.min(),
    "trimmed": lambda d: stats.trim_mean(d.x, 0.2),
    "recall": lambda d: recall_score(d.arm, d.guess),
    "AUC": lambda d: roc_auc_score(d.arm, d.x),
    "labels that a group lacks": lambda d: d.groupby("text").x.median(),
    "two stages": lambda d: (d.x > d.x.mean()).mean(),
}


def lift(d):
    return d.c[d.arm == 1].mean() - d.c[d.arm == 0].mean()


def both_ways(monkeypatch, data, function, **options):
    """The result, after checking it against that of a trace for each group."""
    options = {"by": "g", "n_resamples": 200, "rng": 0} | options
    once = fb.bootstrap(data, function, **options)
    with monkeypatch.context() as patch:
        patch.setattr(traced_once, "_FEWEST_GROUPS", np.inf)
        each = fb.bootstrap(data, function, **options)
    assert once.engine == each.engine
    np.testing.assert_allclose(
        once.bootstrap_distribution, each.bootstrap_distribution, rtol=1e-9, atol=1e-12
    )
    pd.testing.assert_frame_equal(*(pd.DataFrame(r.to_frame()) for r in (once, each)), rtol=1e-6)
    return once


def count_traces(monkeypatch):
    traces, real = [], Statistic._traced
    monkeypatch.setattr(Statistic, "_traced", lambda *a: traces.append(1) or real(*a))
    return traces


@pytest.mark.parametrize("name", FUNCTIONS)
def test_same_result_as_a_trace_of_each_group(name, monkeypatch):
    d, code = frame(), FUNCTIONS[name].__code__
    named = {"g", *code.co_names, *np.hstack(["", *(c for c in code.co_consts if c)])}
    both_ways(monkeypatch, d[[c for c in d if c in named]], FUNCTIONS[name])


@pytest.mark.parametrize(
    "options",
    [
        {"nan_policy": "omit"},
        {"method": "studentized"},
        {"method": "BCa"},
        {"scheme": fb.Cluster("user")},
        {"scheme": fb.Stratified("arm")},
        {"scheme": fb.Bayesian()},
        {"scheme": fb.Subsample()},
        {"scheme": fb.Survey("v", clusters="user")},
    ],
    ids=str,
)
def test_with_options(options, monkeypatch):
    both_ways(monkeypatch, frame(), lambda d: d.gaps.mean() / d.x.mean(), **options)


def test_other_containers(monkeypatch):
    d = frame()
    both_ways(monkeypatch, pl.from_pandas(d), lambda d: d["x"].mean() / d["v"].median())
    arrays = d.x.to_numpy(), d.v.to_numpy()
    both_ways(monkeypatch, arrays, lambda x, v: x.sum() / v.sum(), by=d.g, paired=True)
    both_ways(monkeypatch, arrays, lambda x, v: x.mean() - v.mean(), by=(d.g, d.g))


def test_replicates_are_those_of_plain_numpy():
    d = frame()
    options = {"by": "g", "n_resamples": 50, "rng": 0}
    compiled = fb.bootstrap(d, FUNCTIONS["ratio"], **options)
    called = fb.bootstrap(d, lambda d: float(sum(list(d.x)[::-1]) / sum(list(d.v))), **options)
    assert (compiled.engine, called.engine) == ("native", "python")
    np.testing.assert_allclose(compiled.bootstrap_distribution, called.bootstrap_distribution)


@pytest.mark.parametrize("name", ["ratio", "conversion", "difference", "quantiles", "several"])
def test_traces_do_not_grow_with_the_groups(name, monkeypatch):
    d = frame().query("g == 13")
    d = pd.concat([d.assign(g=g, x=d.x + g / 99, v=d.v + g / 99) for g in range(40)])
    traces = count_traces(monkeypatch)
    fb.bootstrap(d, FUNCTIONS[name], by="g", n_resamples=20, rng=0)
    assert len(traces) <= 3


def test_a_group_without_events_has_clopper_and_pearsons_limit():
    d = frame()
    result = fb.bootstrap(d, FUNCTIONS["conversion"], by="g", rng=0)
    sizes, events = d.groupby("g").c.size(), d.groupby("g").c.sum()
    has_none = (events == 0).to_numpy()
    assert has_none.sum() > 2
    expected = 1 - 0.025 ** (1 / sizes[has_none])
    np.testing.assert_allclose(result.confidence_interval.high[has_none], expected, rtol=1e-6)


def test_arms_without_events_have_those_limits_too():
    d = frame().query("g > 1")
    low, high = fb.bootstrap(d, lift, by="g", rng=0).confidence_interval
    sizes, has_none = pd.crosstab(d.g, d.arm).to_numpy(), (d.groupby("g").c.sum() == 0).to_numpy()
    expected = 1 - 0.025 ** (1 / sizes[has_none])
    np.testing.assert_allclose(np.column_stack([-low, high])[has_none], expected, rtol=1e-6)


def test_an_error_in_one_group_names_it():
    def guarded(d):
        if d.far.mean() > 13_000:
            raise ValueError("too far")
        return d.x.mean()

    with pytest.raises(ValueError, match="too far") as error:
        fb.bootstrap(frame(), guarded, by="g", n_resamples=20)
    assert "13" in error.value.__notes__[-1]


@pytest.mark.parametrize("scheme", [None, fb.Survey("v", clusters="user")], ids=str)
def test_continuing_gives_the_longer_run(scheme):
    d, options = frame(), {"by": "g", "scheme": scheme, "rng": 0}
    first = fb.bootstrap(d, lambda d: d.x.mean(), n_resamples=30, **options)
    more = fb.bootstrap(d, lambda d: d.x.mean(), n_resamples=50, bootstrap_result=first, **options)
    whole = fb.bootstrap(d, lambda d: d.x.mean(), n_resamples=80, **options)
    np.testing.assert_array_equal(more.bootstrap_distribution, whole.bootstrap_distribution)


@pytest.mark.parametrize(
    "function",
    [
        lambda d: d.bought[d.clicked == 1].sum(),
        lambda d: d.bought[d.clicked == 1].sum() / len(d),
        lambda d: d.x[d.clicked == 1].count(),
        lambda d: np.where(d.x > 2, 3.0, 0.0).mean(),
    ],
)
def test_a_group_in_which_a_mask_selects_nothing(function, monkeypatch, rng):
    g = np.arange(9).repeat(40)
    d = pd.DataFrame({"g": g, "bought": rng.integers(2, size=360), "x": rng.random(360) * (1 + g)})
    d["clicked"] = rng.integers(2, size=360) * (g > 0)
    both_ways(monkeypatch, d, function)
