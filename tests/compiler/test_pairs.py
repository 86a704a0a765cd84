"""Sums over pairs of rows: by broadcasting, from distances, and from a matrix from outside."""

import numpy as np
import pandas as pd
import pytest
from comparing import bootstrap_engine, each, permutation_engine
from scipy import stats
from scipy.spatial.distance import cdist, pdist, squareform
from support import normal, quietly

import fastboot as fb
from fastboot import _core
from fastboot._core import permuted_matrix_products, quadratic_forms

N = 27
X, Y = normal(2, N).round(1)
EVENT = (np.arange(N) % 3 > 0).astype(int)
POINTS, OTHERS = normal(N, 3, seed=1), normal(N, 3, seed=2) + 0.5
D, E = cdist(POINTS, POINTS), cdist(OTHERS + POINTS, OTHERS + POINTS).round(1)
FLOWS = normal(N, N, seed=3)  # not symmetric
UPPER = np.triu_indices(N, 1)
E_UPPER, OFF_DIAGONAL = E[UPPER], ~np.eye(N, dtype=bool)
ROWS = np.arange(N)


def harrell(t, risk, event):
    earlier = (t[:, None] < t) & (event[:, None] == 1)
    return (earlier & (risk[:, None] > risk)).sum() / earlier.sum()


def kendall_a(x, y, event):
    i, j = np.triu_indices(len(x), k=1)
    return np.mean(np.sign(x[i] - x[j]) * np.sign(y[i] - y[j]))


def mean_slope(x, y, event):
    run, rise = x[:, None] - x[None, :], y.reshape(-1, 1) - y.reshape(1, -1)
    return (rise / run)[run > 0].mean()


@each(
    harrell,
    kendall_a,
    mean_slope,
    lambda x, y, e: np.abs(np.subtract.outer(x, x)).mean() / (2 * x.std()),
    lambda x, y, e: np.mean(x[e == 1][:, None] > x[e == 0]),
    lambda x, y, e: np.where(x[:, None] == x, 0.5, y[:, None] > y).sum(),
    lambda x, y, e: np.count_nonzero(np.outer(x, y).T > 0.3),
    lambda x, y, e: np.abs(x[:, None] - x[:, None].T)[~np.eye(len(x), dtype=bool)].std(ddof=1),
    lambda x, y, e: np.triu(np.exp(-((x[:, None] - x) ** 2)), 1).sum(),
    lambda x, y, e: np.sum(np.tril(np.outer(x, x))) - np.trace(np.outer(x, y)),
    lambda x, y, e: np.nanmean((x[:, None] - x) / np.abs(x[:, None] - x) * y),
    lambda x, y, e: np.clip(x[:, None] - y, 0, 1).ravel().var(),
)
def test_broadcasting(function):
    assert bootstrap_engine(function, (X, Y, EVENT), paired=True) == "native."


def energy(A, B):
    return 2 * cdist(A, B).mean() - cdist(A, A).mean() - cdist(B, B).mean()


@each(
    energy,
    lambda A, B: pdist(A).mean() / np.mean(pdist(B, "minkowski", p=3)),
    lambda A, B: np.exp(-squareform(pdist(A, "sqeuclidean"))).sum() / len(pdist(B)),
    lambda A, B: (cdist(A, B, metric="cosine") < 0.5).mean(),
    lambda A, B: np.linalg.norm(A[:, None] - B, axis=-1).mean(),
    lambda A, B: np.sqrt(((A[:, None, :] - A[None, :, :]) ** 2).sum(axis=2)).mean(),
    lambda A, B: stats.pearsonr(pdist(A), pdist(A[:, :1])).statistic,
    lambda A, B: np.abs(stats.ttest_ind(A, B).statistic).max(),
    lambda A, B: stats.ttest_ind(A, B, axis=0, equal_var=False)[0],
    lambda A, B: stats.ttest_1samp(A, 0.2).statistic + stats.ttest_rel(B, B**2).statistic,
    lambda A, B: stats.f_oneway(A, B).statistic,
)
def test_two_tables(function):
    data = POINTS, OTHERS[:20]
    assert bootstrap_engine(function, data, whole_rows=True) == "native."
    engine = permutation_engine(function, data, whole_rows=True, permutation_type="independent")
    assert engine == "native."


def mantel_of_resample(i):
    upper = np.triu_indices(len(i), 1)
    return np.corrcoef(D[np.ix_(i, i)][upper], E[np.ix_(i, i)][upper])[0, 1]


def mean_off_diagonal(i):
    sub = D[i][:, i]
    return sub[np.tril_indices_from(sub, -1)].mean()


@each(
    mantel_of_resample,
    mean_off_diagonal,
    lambda i: FLOWS[np.ix_(i, i)].mean(),
    lambda i: D[i[:, None], i].sum() / (len(i) * (len(i) - 1)),
    lambda i: FLOWS[np.ix_(i[EVENT[i] == 1], i[EVENT[i] == 0])].mean(),
    lambda i: squareform(D[np.ix_(i, i)]).std(),
)
@pytest.mark.parametrize(
    "scheme", [None, fb.Cluster(ROWS // 2), fb.Subsample(5, rate=0.5)], ids=["rows", "pairs", "few"]
)
def test_a_matrix_from_outside(function, scheme):
    assert bootstrap_engine(function, ROWS, scheme=scheme, method="basic") == "native."


def test_row_numbers_are_compared_unless_they_may_label_clusters():
    def of_distinct_rows(i):
        return D[np.ix_(i, i)][i[:, None] != i].mean()

    assert bootstrap_engine(of_distinct_rows, ROWS) == "native."
    assert "may be labels" in bootstrap_engine(of_distinct_rows, ROWS, scheme=fb.Cluster(ROWS // 2))


@each(
    lambda p: stats.pearsonr(D[np.ix_(p, p)][UPPER], E_UPPER)[0],
    lambda p: stats.pearsonr(squareform(E), squareform(D[p][:, p]))[0],
    lambda p: stats.spearmanr(E[np.ix_(p, p)][UPPER], D[UPPER]).statistic,
    lambda p: np.corrcoef(FLOWS[np.ix_(p, p)].ravel(), E.ravel())[0, 1],
    lambda p: np.corrcoef(FLOWS[np.ix_(p, p)][OFF_DIAGONAL], FLOWS[OFF_DIAGONAL])[0, 1],
    lambda p: np.sum(D[np.ix_(p, p)] * FLOWS),
    lambda p: D[np.ix_(p, p)][np.triu_indices(len(p))] @ E[np.triu_indices(len(p))],
    lambda p: D[EVENT[p][:, None] == EVENT[p]].mean(),
)
@pytest.mark.parametrize("strata", [None, ROWS % 2], ids=["free", "strata"])
def test_mantel_tests(function, strata):
    assert permutation_engine(function, (ROWS,), strata=strata) == "native."


def test_a_mantel_test_of_two_tables():
    def mantel(A, B):
        return stats.pearsonr(pdist(A), pdist(B)).statistic

    assert permutation_engine(mantel, (POINTS, OTHERS), whole_rows=True) == "native."


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda i: FLOWS[np.ix_(i, i)][np.triu_indices(len(i), 1)].mean(), "not symmetric"),
        (lambda i: D[np.ix_(i, i)][np.triu_indices(len(i), 2)].mean(), "`k=2`"),
        (lambda i: D[np.ix_(i, i)][UPPER].mean(), "a fixed number of rows"),
        (lambda i: D[np.ix_(i, i)][0, 1], "by position"),
        (lambda i: np.median(D[np.ix_(i, i)]), "the median of a value for each pair"),
        (lambda i: D[np.ix_(i, i)].mean(axis=0).std(), "along an axis"),
        (lambda i: pdist(POINTS[i], "seuclidean").mean(), "'seuclidean'"),
        (lambda i: squareform(pdist(POINTS[i]) + 1).sum(), "not 0 from a row to itself"),
        (lambda i: np.log(D[np.ix_(i, i)]).mean(), "missing or infinite"),
    ],
)
def test_refusals(function, words):
    assert words in bootstrap_engine(function, ROWS)


def test_too_many_rows_are_refused():
    def statistic(x):
        return (x[:, None] < x).mean()

    with quietly():
        result = fb.bootstrap(normal(4097), statistic, n_resamples=2, method="percentile", rng=0)
    assert "over 16,777,216 values" in str(result)


@pytest.mark.parametrize("n", [1, 7, 8, 9, 23, 24, 25, 50])
def test_the_kernel_equals_numpy_in_any_batch(n, rng):
    terms = rng.normal(size=(n, n))
    counts = _core.zero_columns(11, n)
    counts[:, :n] = rng.poisson(np.geomspace(0.02, 2, 11)[:, None], (11, n))
    first = counts[:, :n].copy()
    orders = rng.permuted(np.tile(np.arange(n), (3, 1)), axis=1)
    for is_lower in (False, True):
        matrix = _core.zero_columns(n, n)
        matrix[:, :n] = used = np.tril(terms) if is_lower else terms
        forms = quadratic_forms(first, matrix, counts, is_lower)
        np.testing.assert_allclose(forms, np.einsum("ri,ij,rj->r", first, used, first), atol=1e-11)
        singly = [quadratic_forms(first[[r]], matrix, counts[[r]], is_lower)[0] for r in range(11)]
        np.testing.assert_array_equal(forms, singly)
        expected = [(terms[np.ix_(order, order)] * used).sum() for order in orders]
        products = permuted_matrix_products(terms, used, orders, is_lower)
        np.testing.assert_allclose(products, expected, atol=1e-11)


def of_other_units(d):
    x, unit = d.x.values, d.unit.values
    return abs(x[:, None] - x)[unit[:, None] != unit].mean()


def of_later_units(d):
    x, unit = d.x.values, d.unit.values
    return abs(x[:, None] - x)[np.subtract.outer(unit, unit) > 0].mean()


def of_other_units_in_a_triangle(d):
    x, unit, (i, j) = d.x.values, d.unit.values, np.triu_indices(len(d), 1)
    return abs(x[i] - x[j])[unit[i] != unit[j]].mean()


def by_hamming_distance(d):
    return (cdist(d[["unit"]].values, d[["unit"]].values, "hamming") * d.x.values).mean()


@each(of_other_units, of_later_units, of_other_units_in_a_triangle, by_hamming_distance)
def test_labels_that_each_copy_gets_anew_are_not_compared_once(function):
    ids, clusters = (pd.DataFrame({"x": X, "unit": unit}) for unit in (ROWS, ROWS // 3))
    assert "may be labels" in bootstrap_engine(function, ids)
    assert "may be labels" in bootstrap_engine(function, clusters, scheme=fb.Cluster("unit"))
    assert bootstrap_engine(function, clusters) == "native."
