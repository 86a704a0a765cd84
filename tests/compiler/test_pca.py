"""The twin of scikit-learn's PCA gives the library's values, signs included, or leaves it be."""

import numpy as np
import pandas as pd
import pytest
from comparing import bootstrap_engine, each
from scipy import stats
from sklearn.decomposition import PCA
from support import normal

MIXED = normal(60, 4) @ normal(4, 4, seed=1) * [1, 2, 0.5, 3] + [10, 0, -3, 1]


@each(
    lambda X: PCA(3).fit(X).explained_variance_ratio_,
    lambda X: PCA().fit(X).explained_variance_,
    lambda X: PCA(n_components=2, svd_solver="full").fit(X).singular_values_,
    lambda X: PCA(2, random_state=0).fit(X).components_,
    lambda X: PCA(1).fit(X[:, 1:]).mean_,
    lambda X: PCA(2).fit((X - X.mean(0)) / X.std(0)).components_[0],
    lambda X: PCA(2).fit(stats.zscore(X, ddof=1)).explained_variance_.cumsum(),
    lambda X: np.corrcoef(PCA(1).fit_transform(X)[:, 0], X[:, 1])[0, 1],
    lambda X: PCA(2, whiten=True).fit(X).transform(X[X[:, 1] > 0]).mean(axis=0),
)
@pytest.mark.parametrize("n_rows", [25, 60], ids=["by SVD", "by covariance"])
def test_it_matches_the_library(function, n_rows):
    engine = bootstrap_engine(function, MIXED[:n_rows], 10, rtol=1e-8, whole_rows=True)
    assert engine == "native."


@each(
    lambda X: PCA(3).fit(X).components_,
    lambda X: PCA(2).fit(X[X[:, 0] > -1]).explained_variance_,
    lambda X: PCA(2).fit((X - X.mean(0)) / X.std(0)).explained_variance_ratio_,
)
def test_many_columns(function):
    wide = normal(60, 14) @ normal(14, 14, seed=1) + 3
    assert bootstrap_engine(function, wide, 10, rtol=1e-8, whole_rows=True) == "native."


def test_the_randomised_solver_is_never_taken_for_an_exact_one():
    def statistic(X):
        return PCA(2, random_state=0).fit(X).explained_variance_

    assert "randomised solver" in bootstrap_engine(statistic, normal(501, 51), 3, whole_rows=True)


def test_a_frame():
    def loadings(d):
        return pd.Series(PCA(1).fit(d[["a", "c"]]).components_[0], ["a", "c"])

    assert bootstrap_engine(loadings, pd.DataFrame(MIXED, columns=list("abcd"))) == "native."


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda X: PCA(0.9).fit(X).explained_variance_[0], "number of components"),
        (lambda X: PCA(2, svd_solver="randomized", random_state=0).fit(X).mean_, "not exact"),
        (lambda X: PCA(2).fit(X + 1e7).explained_variance_, "lost in rounding error"),
        (lambda X: PCA().fit(np.c_[X, X[:, 0]]).singular_values_, "lost in rounding error"),
        (lambda X: PCA(2).fit(stats.zscore(X[:, :2])).components_, "decides the sign"),
    ],
)
def test_what_rounding_or_chance_decides_is_called(function, words):
    assert words in bootstrap_engine(function, MIXED, 5, whole_rows=True)
