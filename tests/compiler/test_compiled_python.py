"""The Python around a statistic: labels, objects, `try`, names, and the reason that is printed."""

import statistics
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from comparing import quick_and_slow
from numpy.testing import assert_allclose
from sklearn.metrics import f1_score, roc_auc_score
from support import OneAtATime, normal, peak_megabytes, quietly

import fastboot as fb

X, Y = normal(2, 40)
RARE = (np.arange(40) < 2).astype(int)
Pair = namedtuple("Pair", "centre spread")
K = {"n_resamples": 99, "rng": 0, "method": "percentile"}


class Scorer:
    def __init__(self, cut):
        self.cut = cut

    @property
    def twice(self):
        return 2 * self.cut

    def share(self, x):
        return np.mean(x > self.twice)

    def __call__(self, x):
        return self.share(x) - x.mean()


def guarded(x):
    if not hasattr(x, "ndim") or x.ndim != 1:
        raise ValueError("one column, please")
    return x.mean()


def defended_auc(y, p):
    try:
        return 1 / int(y.sum()) + roc_auc_score(y, p)
    except ZeroDivisionError:
        return -1.0


def assert_native_and_alike(data, function, **options):
    with quietly():
        ours, theirs = (
            fb.bootstrap(data, f, **K, **options) for f in (function, OneAtATime(function))
        )
    assert (ours.engine, theirs.engine) == ("native", "python")
    assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution, atol=1e-12)
    assert list(ours.to_frame()["name"])[1:] == list(theirs.to_frame()["name"])[1:]
    return ours


@pytest.mark.parametrize(
    "function",
    [
        lambda x: {"mean": x.mean(), "tails": np.quantile(x, [0.1, 0.9])},
        lambda x: pd.Series({"a": x.mean(), "b": x.std()}),
        lambda x: Pair(np.median(x), x.std()),
        lambda x: pd.Series(x).std(),
        lambda x: statistics.mean(x) / statistics.stdev(x),
        Scorer(0.1),
        Scorer(0.1).share,
        guarded,
    ],
)
def test_plain_python_compiles(function):
    assert_native_and_alike(X, function)


def test_a_handler_runs_for_just_the_resamples_that_raise():
    result = assert_native_and_alike((RARE, X), defended_auc, paired=True)
    lacks_events = [not RARE[rows].any() for rows in fb.indices(40, 99, rng=0)]
    assert any(lacks_events)
    assert list(result.bootstrap_distribution == -1) == lacks_events


def test_an_object_is_read_afresh_at_each_call():
    scorer = Scorer(0.1)
    for scorer.cut in (0.1, 0.5, 0.1):
        assert fb.bootstrap(X, scorer.share, **K).statistic == np.mean(2 * scorer.cut < X)


@pytest.mark.parametrize(("name", "value"), [("mean", X.mean()), ("std", X.std(ddof=1))])
def test_a_statistic_by_name(name, value):
    assert fb.bootstrap(X, name, **K).statistic == pytest.approx(value)


def test_text_labels_in_a_metric():
    truth, guess = (
        np.array(["owl", "cat", "yak"])[np.digitize(e, [-0.5, 0.5])] for e in (X, X + Y)
    )
    assert_native_and_alike(
        (truth, guess), lambda a, b: f1_score(a, b, average="macro"), paired=True
    )


def test_an_outside_array_beside_permuted_rows():
    def gap(y):
        return y[RARE == 1].mean() - y[RARE == 0].mean() + np.corrcoef(y, X)[0, 1]

    options = {"permutation_type": "pairings", "n_resamples": 50, "rng": 0}
    ours, theirs = (fb.permutation_test((Y,), f, **options) for f in (gap, OneAtATime(gap)))
    assert ours.engine == "native"
    assert_allclose(ours.null_distribution, theirs.null_distribution, atol=1e-12)


def test_one_frame_given_twice_is_two_samples():
    frame = pd.DataFrame({"x": X, "g": RARE + (Y > 0) > 0})
    result = assert_native_and_alike(
        (frame, frame), lambda a, b: (a.groupby("g").x.mean() - b.groupby("g").x.mean()).sum()
    )
    assert result.standard_error > 0.1


def test_the_reason_after_a_branch_is_the_true_one():
    def after_a_branch(x):
        n = len(x[x > 0]) * 3
        return np.fft.rfft(np.sort(x)).real[1] if n > 5 else 0.0

    assert "numpy.fft.rfft" in str(fb.bootstrap(X, after_a_branch, **K))


def test_the_length_of_a_shape_is_the_number_of_axes():
    result = assert_native_and_alike(X, lambda x: len(x.shape) * x.mean())
    assert result.statistic == pytest.approx(X.mean())


@quick_and_slow("n_masks", 120, 500)
def test_memory_follows_the_rows_and_not_rows_times_keys(n_masks):
    n = 100_000
    frame = pd.DataFrame({"x": normal(n), "g": np.arange(n) % 10_000})
    masks = {k: (lambda d, k=k: d.x[d.g % 500 == k].mean()) for k in range(n_masks)}
    for statistic in (lambda d: d.groupby("g").x.mean(), masks):
        with quietly():
            used = peak_megabytes(
                lambda s=statistic: fb.bootstrap(frame, s, **K | {"n_resamples": 20})
            )
        assert used < 60  # rows times keys would be 96 MB or more
