"""Coverage studies, and the coverage of each scheme's default."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import OneAtATime, Plain, quietly

import fastboot as fb
from fastboot._keys import draw_key, substream


def rounded(size, rng):
    return rng.exponential(size=size).round()


@pytest.mark.parametrize("statistic", [np.mean, np.std, lambda x: [np.median(x), x.mean()]])
def test_a_study_equals_a_loop_over_bootstrap(statistic, monkeypatch):
    methods, truth = ["BCa", "basic", "studentized"], 0.9876
    study = fb.coverage(
        rounded, statistic, truth, n=7, n_datasets=70, methods=methods, n_resamples=59, rng=0
    )
    key = draw_key(0)
    limits = []
    for number, x in enumerate(rounded((70, 7), np.random.default_rng(key))):
        monkeypatch.setattr("fastboot._driver.run.draw_key", lambda *_, i=number: substream(key, i))
        with quietly():
            result = fb.bootstrap(x, statistic, method="studentized", n_resamples=59)
            limits.append([result.interval(method=method) for method in methods])
    for method, (low, high) in zip(methods, np.moveaxis(limits, 0, 2), strict=True):
        np.testing.assert_allclose(
            study.coverage[method], np.mean((low <= truth) & (truth <= high), 0)
        )
        np.testing.assert_allclose(study.too_high[method], np.mean(low > truth, 0))
        np.testing.assert_allclose(study.too_low[method], np.mean(high < truth, 0))
        np.testing.assert_allclose(study.width[method], np.nanmean(high - low, 0))


def test_the_studentized_normal_mean_covers_as_t_does():
    study = fb.coverage(stats.norm(3), np.mean, 3, n=40, n_datasets=4000, n_resamples=999, rng=0)
    plug_in = 2 * stats.t(39).cdf(1.96 * np.sqrt(39 / 40)) - 1
    assert study.coverage["studentized"] == pytest.approx(
        0.95, abs=4 * study.monte_carlo_error["studentized"]
    )
    assert study.coverage["normal"] == pytest.approx(
        plug_in, abs=4 * study.monte_carlo_error["normal"]
    )
    assert list(pickle.loads(pickle.dumps(study)).to_frame()["method"]) == list(study.methods)


def test_data_sets_get_independent_resamples():
    same = fb.coverage(
        lambda size: np.broadcast_to(np.arange(9.0) ** 2, size), np.mean, 0, n=9, n_resamples=20
    )
    assert same.width_error["percentile"] > 0.1


@pytest.mark.parametrize("engine", [Plain, OneAtATime])
def test_engines_and_workers_agree(engine):
    def run(statistic, workers):
        options = {"n": [8, 12], "n_datasets": 130, "n_resamples": 30, "methods": "BCa", "rng": 0}
        return fb.coverage(
            [stats.expon(), stats.norm.rvs], statistic, 1, workers=workers, **options
        )

    ours = run(fb.stat.mean_difference, 1)
    assert ours.width == run(fb.stat.mean_difference, 3).width
    assert ours.width == pytest.approx(run(engine(fb.stat.mean_difference), None).width)


def test_paired_variables():
    pairs = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])
    study = fb.coverage(pairs, fb.stat.pearson, 0.5, n=80, n_datasets=513, n_resamples=999, rng=0)
    assert study.coverage["BCa"] == pytest.approx(0.95, abs=0.04)


def test_ten_clusters_cover():
    labels = np.repeat(np.arange(10), np.arange(5, 25, 2))

    def rvs(size, rng):
        return rng.normal(size=(size[0], 10))[:, labels] + rng.normal(size=size)

    study = fb.coverage(
        rvs, np.mean, 0, n=len(labels), scheme=fb.Cluster(labels), n_resamples=499, rng=0
    )
    assert study.methods[0] == "expanded"
    assert study.coverage["default"] >= 0.92 > study.coverage["percentile"]


def test_the_band_covers(rng):
    def covers(x):
        return (
            stats.kstest(x, "uniform").statistic
            <= fb.ecdf_band(x, n_resamples=299, rng=rng).half_width
        )

    assert np.mean(list(map(covers, rng.random((600, 100))))) == pytest.approx(0.95, abs=0.035)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rvs": lambda size: np.zeros(3)}, "returned shape"),
        ({"truth": [1, 2]}, "`truth`"),
        ({"methods": ["BCa"], "scheme": fb.Bayesian()}, "not valid"),
        ({"n": [5, 6]}, "one for each"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        fb.coverage(**{"rvs": stats.norm(), "statistic": np.mean, "truth": 0, "n": 9} | options)


def test_a_limit_on_the_truth_covers_it_in_any_units():
    def share(unit):
        return fb.coverage(
            lambda size, rng: unit * rng.choice(3, size),
            np.mean,
            unit,
            n=6,
            methods="percentile",
            n_resamples=199,
            rng=1,
        ).coverage

    assert share(1) == share(0.1) == share(0.7)


def test_a_truth_with_other_labels_is_not_taken_by_position():
    truth = pd.Series({"sd": 1, "mean": 0})
    with pytest.raises(ValueError, match="`truth`"):
        fb.coverage(stats.norm(), {"mean": np.mean, "std": np.std}, truth, n=20)
