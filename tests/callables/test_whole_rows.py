"""Whether a statistic takes a matrix or a frame whole, or a column at a time."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.metrics import f1_score
from support import engines, libraries, normal

import fastboot as fb

X = normal(20, 3)
FRAME = pd.DataFrame(X, columns=list("abc"))
K = {"n_resamples": 9, "rng": 1, "method": "percentile"}
ROWS = list(fb.indices(20, 9, rng=1))


@engines
@pytest.mark.parametrize("data", [X, (X,), X.tolist()])
def test_a_matrix_can_be_rows(data, engine):
    result = fb.bootstrap(data, engine(lambda m: np.corrcoef(m.T)[0, 1]), whole_rows=True, **K)
    assert_allclose(result.bootstrap_distribution, [np.corrcoef(X[i].T)[0, 1] for i in ROWS])


def test_every_procedure_takes_whole_rows():
    def distance(a, b):
        return np.linalg.norm(a.mean(axis=0) - b.mean(axis=0))

    data, options = (X[:8], X[8:]), {"whole_rows": True, "n_resamples": 9}
    for result in (
        fb.jackknife(data, distance, whole_rows=True),
        fb.permutation_test(data, distance, **options),
        fb.bootstrap_test(data, distance, null="pooled", **options),
    ):
        assert result.statistic == distance(*data)


@pytest.mark.parametrize(
    "metric",
    [
        partial(f1_score, average="micro"),
        metrics.accuracy_score,
        lambda y, p: f1_score(y, p, average="micro"),
        lambda y, p: 1 - metrics.hamming_loss(y, p),
    ],
)
def test_metrics_take_matrices_whole(metric):
    truth, guess = X > 0, X + X[::-1] > 0
    for data in ((truth, guess), (pd.DataFrame(truth), pd.DataFrame(guess))):
        result = fb.bootstrap(data, metric, paired=True, **K)
        assert_allclose(result.bootstrap_distribution, [metric(truth[i], guess[i]) for i in ROWS])
    columns = fb.bootstrap((truth, guess), metric, paired=True, whole_rows=False, **K)
    assert_allclose(columns.statistic, list(map(metric, truth.T, guess.T)))


def test_one_truth_broadcasts_against_several_models():
    result = fb.bootstrap((X[:, :1], 2 * X), metrics.max_error, paired=True, **K)
    assert_allclose(result.statistic, np.abs(2 * X - X[:, :1]).max(axis=0))


def test_any_metric_needs_its_pairs():
    with pytest.raises(ValueError, match="paired=True"):
        fb.bootstrap((X[:, 0], X[:, 1]), metrics.r2_score)


@pytest.mark.parametrize("statistic", [lambda d: np.median(d), lambda d: d.std()])
def test_two_readings_that_differ_are_refused(statistic):
    with pytest.raises(ValueError, match=r"whole_rows=True.*whole_rows=False"):
        fb.bootstrap(FRAME, statistic, **K)
    assert_allclose(
        fb.bootstrap(FRAME, statistic, whole_rows=True, **K).statistic, statistic(FRAME)
    )
    columns = fb.bootstrap(FRAME, statistic, whole_rows=False, **K)
    assert_allclose(columns.statistic, list(map(statistic, X.T)))
    assert list(columns.to_frame()["name"]) == list("abc")


@libraries
def test_two_readings_that_agree_need_no_choice(make):
    result = fb.bootstrap(make(FRAME.to_dict("list")), lambda d: d.mean(), **K)
    assert_allclose(result.bootstrap_distribution.T, [X[i].mean(axis=0) for i in ROWS])
    assert result["b"].statistic == pytest.approx(X[:, 1].mean())


def test_readings_that_omit_other_rows_differ():
    with pytest.raises(ValueError, match="whole_rows=True"):
        fb.bootstrap(FRAME.mask(X > 1), lambda d: d.mean(), nan_policy="omit")


def test_a_function_of_one_column_gets_columns():
    result = fb.bootstrap(FRAME, lambda x: x[x.argmax()] - x.min(), **K)
    assert_allclose(result.statistic, np.ptp(X, axis=0))


def test_a_function_with_an_axis_can_take_the_frame():
    result = fb.bootstrap(FRAME, lambda d, axis: d.a.mean(axis=axis), whole_rows=True, **K)
    assert result.statistic == pytest.approx(X[:, 0].mean())
