"""A permutation test of labels against fixed predictions compiles, and so does its reverse."""

import numpy as np
import pandas as pd
import pytest
from comparing import each, permutation_engine
from scipy.special import expit, softmax
from scipy.stats import rankdata
from sklearn import metrics
from support import normal

X, NOISE, Z = normal(3, 30)
LABELS = (X + NOISE > 0).astype(int)
SCORES = expit(X).round(1).clip(0.05, 0.95)
GUESSES = (X > 0).astype(int)
WEIGHTS = np.exp(Z)
CLASSES = np.array(list("abc"))[np.arange(30) % 3]
PREDICTED = np.where(Z > 0, CLASSES, "b")
PROBABILITIES = softmax(normal(30, 3), axis=1)
AS_LIST, AS_SERIES = SCORES.tolist(), pd.Series(SCORES, index=np.arange(30)[::-1])


@each(
    lambda y: metrics.roc_auc_score(y, SCORES),
    lambda y: metrics.roc_auc_score(y_true=y, y_score=AS_LIST),
    lambda y: metrics.roc_auc_score(y, AS_SERIES, sample_weight=WEIGHTS),
    lambda y: metrics.roc_auc_score(y, SCORES) - metrics.roc_auc_score(y, Z),
    lambda y: metrics.roc_auc_score(GUESSES, y),
    lambda y: metrics.average_precision_score(y, SCORES),
    lambda y: metrics.auc(*metrics.roc_curve(y, SCORES)[:2]),
    lambda y: metrics.accuracy_score(y, GUESSES),
    lambda y: metrics.zero_one_loss(y, GUESSES, sample_weight=WEIGHTS),
    lambda y: metrics.f1_score(y, GUESSES),
    lambda y: metrics.precision_score(GUESSES, y, sample_weight=WEIGHTS),
    lambda y: metrics.matthews_corrcoef(y, GUESSES),
    lambda y: metrics.log_loss(y, SCORES),
    lambda y: metrics.brier_score_loss(y, SCORES),
    lambda y: metrics.r2_score(y, SCORES),
    lambda y: metrics.mean_absolute_error(y, SCORES),
    lambda y: np.mean(y == GUESSES),
    lambda y: rankdata(y) @ Z,
    lambda y: np.median(Z[y == 1]) - np.median(Z[y == 0]),
    lambda y: y[np.argsort(-Z)[:8]].mean(),
    lambda y: y[:10].mean() - y[10:].mean(),
)
def test_two_classes(function):
    assert permutation_engine(function, (LABELS,)) == "native."


@each(
    lambda y: metrics.accuracy_score(y, PREDICTED),
    lambda y: metrics.f1_score(y, PREDICTED, average="macro"),
    lambda y: metrics.balanced_accuracy_score(y, PREDICTED, sample_weight=WEIGHTS),
    lambda y: metrics.cohen_kappa_score(PREDICTED, y, sample_weight=WEIGHTS),
    lambda y: metrics.confusion_matrix(y, PREDICTED),
    lambda y: metrics.roc_auc_score(y, PROBABILITIES, multi_class="ovr"),
    lambda y: metrics.log_loss(y, PROBABILITIES),
)
def test_several_classes(function):
    assert permutation_engine(function, (CLASSES,)) == "native."


@pytest.mark.parametrize("strata", [None, np.arange(30) % 4], ids=["free", "strata"])
def test_both_samples_are_shuffled(strata):
    def statistic(y, s):
        return metrics.average_precision_score(y, s) + np.abs(y - s) @ WEIGHTS + y @ Z

    assert permutation_engine(statistic, (LABELS, SCORES), strata=strata) == "native."


def test_every_order_is_enumerated():
    scores = SCORES[:5]

    def statistic(y):
        return metrics.average_precision_score(y, scores)

    assert permutation_engine(statistic, ([0, 1, 1, 0, 1],), n_resamples=120) == "native."
