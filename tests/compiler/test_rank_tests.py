"""The twins of rank tests, against SciPy's functions on the same resamples."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import OneAtATime, quietly

import fastboot as fb

RNG = np.random.default_rng(0)
X, Y, Z = RNG.normal(size=(3, 30)).round(1)
Y[:3] = X[:3]  # differences of 0
SITE = np.arange(30) // 3
OPTIONS = {"n_resamples": 40, "rng": 1}


def assert_same(procedure, data, function, **options):
    with quietly():
        compiled, called = (
            procedure(data, each, **OPTIONS, **options) for each in (function, OneAtATime(function))
        )
    assert (compiled.engine, called.engine) == ("native", "python")
    is_bootstrap = procedure is fb.bootstrap
    name = "bootstrap_distribution" if is_bootstrap else "null_distribution"
    assert_allclose(compiled.statistic, called.statistic, atol=1e-10)
    assert_allclose(getattr(compiled, name), getattr(called, name), atol=1e-10)


OF_GROUPS = {
    "H": lambda x, y, z: stats.kruskal(x, y, z).statistic,
    "H of two of three": lambda x, y, z: stats.kruskal(z, x)[0],
    "H of one twice": lambda x, y, z: stats.kruskal(x, y, x)[0],
    "H of a shifted group": lambda x, y, z: stats.kruskal(x + 1, y, z)[0],
    "H of like selections": lambda x, y, z: stats.kruskal(x[x > -1], y[y > -1], z[z > -1])[0],
    "H of unlike selections": lambda x, y, z: stats.kruskal(x[x > -1], y, z)[0],
}
DESIGNS = {
    "bootstrap": (fb.bootstrap, {"method": "percentile"}),
    "pooled": (fb.bootstrap_test, {"null": "pooled"}),
    "permuted": (fb.permutation_test, {}),
    "strata": (fb.permutation_test, {"strata": (SITE, SITE, SITE)}),
    "clusters": (fb.permutation_test, {"clusters": (SITE, SITE + 10, SITE + 20)}),
    "within rows": (fb.permutation_test, {"permutation_type": "samples"}),
}


@pytest.mark.parametrize(("procedure", "options"), DESIGNS.values(), ids=DESIGNS)
@pytest.mark.parametrize("function", OF_GROUPS.values(), ids=OF_GROUPS)
def test_kruskal(function, procedure, options):
    assert_same(procedure, (X, Y, Z), function, **options)


@pytest.mark.parametrize("procedure", [fb.bootstrap, fb.permutation_test])
@pytest.mark.parametrize("scale", [1, 2**60 // 40])
def test_mann_whitney(procedure, scale):
    x, y = (scale * np.rint(10 * each).astype(int) for each in (X, Y[:11]))
    assert_same(procedure, (x, y), lambda x, y: stats.mannwhitneyu(y, x).statistic)
    frames = pd.DataFrame({"v": x}), pd.DataFrame({"v": y})
    assert_same(procedure, frames, lambda a, b: stats.mannwhitneyu(a.v, b.v).statistic)


@pytest.mark.parametrize("alternative", ["two-sided", "less"])
@pytest.mark.parametrize("zeros", ["wilcox", "pratt", "zsplit"])
def test_wilcoxon(zeros, alternative):
    def statistic(x, y=None):
        return stats.wilcoxon(x, y, zeros, alternative=alternative, method="approx").statistic

    flipped = {"permutation_type": "samples"}
    assert_same(fb.bootstrap, (X, Y), statistic, paired=True)
    assert_same(fb.permutation_test, (X, Y), statistic, **flipped)
    assert_same(fb.permutation_test, (X, Y), statistic, clusters=SITE, **flipped)
    assert_same(fb.permutation_test, (X - Y,), statistic, **flipped)
    # Swapping a pair changes the size of these differences, or whether they are used.
    assert_same(fb.permutation_test, (X, Y), lambda x, y: statistic(x - 0.5, y), **flipped)
    assert_same(fb.permutation_test, (X, Y), lambda x, y: statistic((x - y)[x > -1]), **flipped)


@pytest.mark.parametrize("procedure", [fb.bootstrap, fb.permutation_test])
def test_a_batch_of_resamples(procedure):
    def statistic(x, y, axis):
        return stats.kruskal(x, y, axis=axis).statistic

    compiled = procedure((X, Y), statistic, **OPTIONS)
    assert compiled.engine == "native"
    assert_allclose(compiled.statistic, stats.kruskal(X, Y).statistic)


def test_exact_p_values_are_scipys():
    x, y = RNG.normal(size=(2, 9))
    exact = {"n_resamples": np.inf, "alternative": "less"}
    signed = fb.permutation_test(
        (x, y),
        lambda x, y: stats.wilcoxon(x, y, alternative="less").statistic,
        permutation_type="samples",
        **exact,
    )
    assert_allclose(signed.pvalue, stats.wilcoxon(x, y, alternative="less").pvalue)
    ranked = fb.permutation_test((x, y), lambda x, y: stats.mannwhitneyu(x, y)[0], **exact)
    assert_allclose(ranked.pvalue, stats.mannwhitneyu(x, y, 0, "less", method="exact").pvalue)
