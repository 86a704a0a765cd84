"""Compiled functions whose library does something special in only a few resamples."""

import numpy as np
import pandas as pd
import pytest
from comparing import bootstrap_engine, each, quick_and_slow
from sklearn import metrics
from support import OneAtATime, normal, quietly

import fastboot as fb

X, NOISE = normal(2, 40)
G = np.repeat([0, 1, 2], [19, 18, 3])
FRAME = pd.DataFrame({"x": X, "y": X + NOISE, "g": G, "id": np.arange(40) // 4})
FRAME = FRAME.assign(
    late=np.arange(40) >= 35, c=pd.Categorical(G), h=np.arange(40) % 4, tenths=np.round(0.3 * X, 1)
)
FRAME = FRAME.assign(
    s=np.where(np.arange(40) < 24, "a", "b"), far=np.r_[X[:35], 0, 0, 0, 1e7, 1e7 + 1]
)


def copied_then_changed(d):
    both = np.array([d.x.mean(), d.x.std()])
    copy = np.array(both)
    if d.x.mean() > 0.2:
        copy -= 1
    return both[0] + copy[0]


FUNCTIONS = [
    lambda d: d.c.value_counts().min(),
    lambda d: d.groupby("c", observed=False).x.sum().mean(),
    lambda d: np.linalg.lstsq(np.column_stack([d.x * (d.g < 2), d.x]), d.y)[0],
    lambda d: np.argmax([d.x[d.g == 0].median(), d.x[d.g == 2].median()]),
    lambda d: (d.groupby("h").tenths.mean() > 0).sum(),
    lambda d: (np.bincount(d.h, d.tenths, 4) > 0).sum(),
    lambda d: [*d.s.value_counts().to_dict().values()][:1],
    lambda d: d.s.value_counts().to_dict(),
    lambda d: np.searchsorted(np.sort(d.x), d.x[d.g == 2].mean()),
    copied_then_changed,
    lambda d: d.groupby("g").x.mean().diff().iloc[-1] + d.groupby("h").y.sum().pct_change().sum(),
    lambda d: d.sort_values("x", ascending=False).head(5).y.mean() + d.nlargest(3, "y").x.sum(),
    lambda d: np.cov(d[["x", "y"]].to_numpy().T),
    lambda d: d.groupby("late").far.std(),
    lambda d: np.linspace(d.x.min(), d.x.max(), len(d[d.g == 2])).sum(),
]


def assert_as_called(function, n_resamples, **options):
    with quietly():
        ours, theirs = (
            fb.bootstrap(FRAME, f, n_resamples=n_resamples, method="percentile", rng=1, **options)
            for f in (function, OneAtATime(function))
        )
    np.testing.assert_allclose(
        ours.bootstrap_distribution, theirs.bootstrap_distribution, 1e-7, 1e-9
    )


@quick_and_slow("n_resamples", 60, 200)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_rare_resamples(function, n_resamples):
    assert_as_called(function, n_resamples)


@quick_and_slow("n_resamples", 30, 200)
@pytest.mark.parametrize("one", range(4))
def test_labels_that_only_a_mask_puts_within_a_cluster(one, n_resamples):
    assert_as_called(
        lambda d: d[d.id == one].groupby("h").x.mean().sum(),
        n_resamples,
        scheme=fb.Cluster(FRAME.id),
    )


@each(
    lambda x: (x <= np.linspace(x.min(), x.max(), len(x))[-1]).mean(),
    lambda x: np.searchsorted(np.sort(x), np.linspace(x.min(), x.max(), 7), "right")[-1] / len(x),
)
def test_the_last_point_of_a_grid_is_exactly_its_stop(function):
    with quietly():
        result = fb.bootstrap(X, function, n_resamples=200, method="percentile", rng=1)
    assert result.engine == "native"
    assert np.all(result.bootstrap_distribution == 1)


@each(
    lambda x: np.linspace(x.min(), x.mean(), 5),
    lambda x: np.searchsorted(np.sort(x), np.linspace(0, x.max(), 9)),
    lambda x: np.linspace(0, 1, len(x)) @ np.sort(x),
)
def test_a_grid_between_statistics(function):
    assert bootstrap_engine(function, X) == "native."


def test_an_f_score_that_is_exactly_at_a_threshold_rounds_as_in_scikit_learn():
    def passes(y, guess):
        return 1.0 * (metrics.fbeta_score(y, guess, beta=2) >= 0.5)

    y = np.arange(12) % 2
    guess = np.where(np.arange(12) < 5, 1 - y, y)
    assert bootstrap_engine(passes, (y, guess), n_resamples=100, paired=True) == "native."


def test_an_empty_line_raises_as_in_numpy():
    with pytest.raises(ValueError, match="empty"):
        fb.bootstrap((X, G), lambda x, g: np.argmax(np.sort(x[g == 2]) > 0), paired=True, rng=1)


def test_a_sorted_extreme_is_unbounded_on_either_engine():
    def second_largest(x):
        return np.sort(x)[-2]

    ours, theirs = (
        fb.bootstrap(X[:8], f, rng=3) for f in (second_largest, OneAtATime(second_largest))
    )
    assert ours.engine == "native"
    assert ours.confidence_interval == theirs.confidence_interval
    assert ours.confidence_interval.high == np.inf
