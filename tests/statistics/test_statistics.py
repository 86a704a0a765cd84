"""Each compiled statistic equals plain NumPy, replicate by replicate and row by row."""

from functools import partial

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import Plain, quietly

import fastboot as fb
from fastboot import _core
from fastboot._evaluators.shortcuts import SHORTCUT_ROWS


def trim_mean(x, axis):
    """Older versions of SciPy trim a NaN away."""
    return np.where(np.isnan(x).any(axis), np.nan, stats.trim_mean(x, 0.2, axis))


NUMPY = [np.mean, np.sum, np.var, np.std, np.median, np.min, np.max]
NUMPY += [partial(np.var, ddof=1), partial(np.percentile, q=[10, 62.5])]
NUMPY += [partial(np.quantile, q=0.3, method=m) for m in ("lower", "higher", "nearest", "midpoint")]
NUMPY += [stats.skew, stats.kurtosis, partial(stats.skew, bias=False)]
NUMPY += [partial(stats.kurtosis, bias=False, fisher=False)]
ONE_SAMPLE = [(each, each) for each in NUMPY] + [
    (fb.stat.quantile(0.9), partial(np.quantile, q=0.9)),
    (fb.stat.trimmed_mean(0.2), trim_mean),
    (fb.stat.trimmed_mean(0), np.mean),
]
TWO_SAMPLE = [
    (fb.stat.mean_difference, support.mean_difference),
    (fb.stat.median_difference, lambda x, y, axis: np.median(x, axis) - np.median(y, axis)),
    (fb.stat.mean_ratio, lambda x, y, axis: x.mean(axis) / y.mean(axis)),
    (fb.stat.student_t, support.student_t),
    (fb.stat.welch_t, support.welch_t),
]
OF_PAIRS = [(fb.stat.pearson, support.pearson), (fb.stat.spearman, support.spearman)]


def with_value(value):
    return lambda x: np.r_[value, x[len(value) :]]


# What is done to the data, and the absolute error that NumPy's own rounding then has.
KINDS = {
    "plain": (lambda x: x, 1e-12),
    "outlier": (with_value([1e13]), 1e-12),
    "offset": (lambda x: x + 1e9, 1e-5),
    "ties": (np.round, 1e-12),
    "infinite": (with_value([np.inf]), 1e-12),
    "both infinities": (with_value([np.inf, -np.inf]), 1e-12),
    "missing": (with_value([np.nan]), 1e-12),
}
kinds = pytest.mark.parametrize("kind", KINDS)


def assert_same(data, compiled, twin, atol=1e-12, n_resamples=70, jackknife=True, **options):
    def replicates(statistic):
        return fb.bootstrap(
            data, statistic, method="percentile", n_resamples=n_resamples, rng=5, **options
        )

    with quietly():
        ours, theirs = replicates(compiled), replicates(Plain(twin))
        pairs = [(ours.statistic, theirs.statistic)]
        pairs.append((ours.bootstrap_distribution, theirs.bootstrap_distribution))
        if jackknife:
            pairs.append([fb.jackknife(data, f, **options).values for f in (compiled, Plain(twin))])
    assert (ours.engine, theirs.engine) == ("native", "python")
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=atol, strict=True)


@kinds
@pytest.mark.parametrize("n", [12, 301])
@pytest.mark.parametrize(("compiled", "twin"), ONE_SAMPLE)
def test_one_sample(compiled, twin, n, kind, rng):
    change, atol = KINDS[kind]
    assert_same(change(rng.normal(size=n)), compiled, twin, atol)


@kinds
@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(("compiled", "twin"), TWO_SAMPLE)
def test_two_samples(compiled, twin, paired, kind, rng):
    change, atol = KINDS[kind]
    data = change(rng.normal(size=40)), change(rng.normal(5, size=40 if paired else 27))[::-1]
    # A difference of two means that both hold the outlier keeps its rounding error.
    assert_same(data, compiled, twin, 1e-3 if kind == "outlier" else atol, paired=paired)


@kinds
@pytest.mark.parametrize(("compiled", "twin"), OF_PAIRS)
def test_correlations(compiled, twin, kind, rng):
    change, atol = KINDS[kind]
    x, noise = rng.normal(size=(2, 60))
    assert_same((change(x), change(x + noise)[::-1]), compiled, twin, atol, paired=True)


@kinds
@pytest.mark.parametrize("n", [7, 400])
def test_auc(n, kind, rng):
    labels = np.arange(n) % 3 // 2
    data = labels, KINDS[kind][0](labels + rng.normal(size=n))
    assert_same(data, fb.stat.auc, support.auc, paired=True)


@pytest.mark.parametrize("name", ["mean", "sum", "var", "std", "median", "min", "max"])
def test_nan_forms(name, rng):
    x = np.where(rng.random((9, 3)) < 0.4, np.nan, rng.normal(size=(9, 3)))
    assert_same((x,), getattr(np, f"nan{name}"), getattr(np, f"nan{name}"))


@pytest.mark.parametrize("n", [2, 3, 7, 8, 9, 63, 65, 2047, 2049, 16383, 16385, 40_001])
def test_around_vector_and_block_edges(n, rng):
    x = rng.normal(size=(n, 2))
    for statistic in (np.mean, np.var, np.median):
        assert_same((x,), statistic, statistic, n_resamples=21, jackknife=n < 100)


@pytest.mark.parametrize("n_columns", range(1, 15))
def test_every_width_of_panel(n_columns, rng):
    assert_same((rng.normal(size=(20, n_columns)),), np.mean, np.mean)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(("compiled", "twin"), ONE_SAMPLE[::3])
def test_any_axis(compiled, twin, axis, rng):
    assert_same((rng.normal(size=(11, 12, 13)),), compiled, twin, axis=axis)


@pytest.mark.parametrize(("compiled", "twin"), TWO_SAMPLE + OF_PAIRS)
def test_lanes_broadcast(compiled, twin, rng):
    data = rng.normal(size=(3, 1, 15)), rng.normal(size=(2, 15))
    assert_same(data, compiled, twin, axis=-1, paired=True)


def test_constant_resamples_have_exactly_no_variance():
    x = np.array([0.1, 0.7, 1e6 + 0.3])
    constant = [len(set(rows)) == 1 for rows in fb.indices(3, 500, rng=0)]
    values = fb.bootstrap(x, np.var, n_resamples=500, rng=0).bootstrap_distribution
    assert any(constant)
    np.testing.assert_array_equal(values == 0, constant)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_statistics_without_units_ignore_them(scale, rng):
    x, y = rng.normal(size=(2, 30))
    assert fb.stat.pearson(x * scale, y * scale) == pytest.approx(support.pearson(x, y))
    assert fb.jackknife(x * scale, stats.kurtosis).statistic == pytest.approx(stats.kurtosis(x))


@pytest.mark.parametrize(("compiled", "twin"), [*TWO_SAMPLE, *OF_PAIRS, (fb.stat.auc, support.auc)])
def test_few_distinct_rows_against_numpy_on_the_same_counts(compiled, twin):
    kinds = np.array([[0, 1.0], [0, 2.0], [1, 2.0], [1, 5.0]])
    multiplicities = np.array([SHORTCUT_ROWS, 900, 700, 400])
    rows = np.repeat(kinds, multiplicities, axis=0)
    with quietly():
        result = fb.bootstrap(rows.T, compiled, paired=True, n_resamples=20, rng=0)
    sampler = _core.Multinomial(result._run.key, 0, [len(rows)], [len(rows)])
    counts = _core.counts(sampler.over(multiplicities, [4]), np.arange(20)).astype(int)
    with quietly():
        expected = [twin(*np.repeat(kinds, each, axis=0).T, axis=0) for each in counts]
    np.testing.assert_allclose(result.bootstrap_distribution, expected, rtol=1e-10)


@given(
    st.lists(st.integers(-50, 50), min_size=2, max_size=30),
    st.sampled_from([1.0, 0.125, 2.0**-300, 2.0**40]),
    st.sampled_from([each for each in ONE_SAMPLE if "scipy" not in repr(each[1])][:13]),
)
def test_any_small_sample(values, unit, pair):
    power = 2 if "var" in repr(pair[0]) else 1
    assert_same(np.array(values) * unit, *pair, atol=1e-12 * unit**power, n_resamples=20)


def test_built_ins_are_plain_functions_too(rng):
    x, y = rng.normal(size=(2, 10, 3))
    np.testing.assert_allclose(fb.stat.welch_t(x, y), stats.ttest_ind(x, y, equal_var=False)[0])
    np.testing.assert_allclose(fb.stat.student_t(x, y, axis=1), stats.ttest_ind(x, y, axis=1)[0])
    assert fb.stat.spearman(x[:, 0], y[:, 0]) == pytest.approx(stats.spearmanr(x[:, 0], y[:, 0])[0])


@pytest.mark.parametrize(
    "statistic", [partial(np.quantile, q=0.3, method="hazen"), partial(np.mean, dtype=np.float32)]
)
def test_an_option_that_is_not_understood_is_called(statistic, rng):
    x = rng.normal(size=20)
    result = fb.bootstrap(x, statistic, rng=0)
    assert result.engine == "python"
    assert result.statistic == statistic(x)
