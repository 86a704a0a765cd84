"""Every scheme with every kind of statistic, and what each scheme must get right."""

import itertools
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import OneAtATime, Plain, assert_near_simulated, both_engines, case, quietly, table

import fastboot as fb
from fastboot._schemes.block_length import _length

N = 300
_rng = np.random.default_rng(0)
X = _rng.lognormal(size=N).round(1)
LABELS = (_rng.random(N) < X / (1 + X)).astype(int)
STRATA = _rng.integers(3, size=N)
CLUSTERS = STRATA * 100 + _rng.integers(7, size=N)

LISTED = [
    None,
    fb.Stratified(STRATA),
    fb.Cluster(CLUSTERS),
    fb.Cluster(CLUSTERS, STRATA),
    fb.MovingBlock(4),
    fb.CircularBlock(7),
    fb.Stationary(3.5),
    fb.Subsample(40, rate=1),
    fb.Subsample(40, replace=True, rate=1),
]
# The statistic, its twin in NumPy, and its data.
KINDS = {
    "sum": (np.sum, np.sum, (X,)),
    "mean": (np.mean, np.mean, (X + 1e6,)),
    "outlier": (np.mean, np.mean, (np.r_[1e13, X[1:]],)),
    "moment": (partial(np.var, ddof=1), partial(np.var, ddof=1), (X,)),
    "quantile": (fb.stat.quantile(0.3), partial(np.quantile, q=0.3), (X,)),
    "vector": (lambda x: [x.mean(), np.median(x)],) * 2 + ((X,),),
    "extreme": (np.max, np.max, (X,)),
    "trimmed": (fb.stat.trimmed_mean(0.2), partial(stats.trim_mean, proportiontocut=0.2), (X,)),
    "pearson": (fb.stat.pearson, support.pearson, (LABELS, X)),
    "spearman": (fb.stat.spearman, support.spearman, (LABELS, X)),
    "auc": (fb.stat.auc, support.auc, (LABELS, X)),
    "own": (lambda y, x: x[y == 1].mean() / len(x),) * 2 + ((LABELS, X),),
}


def replicates(statistic, data, scheme, count=40, **options):
    with quietly():
        return fb.bootstrap(
            data, statistic, paired=True, scheme=scheme, n_resamples=count, rng=3, **options
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scheme", LISTED, ids=repr)
def test_the_kernel_equals_numpy(scheme, kind):
    statistic, twin, data = KINDS[kind]
    if isinstance(scheme, fb.Subsample) and kind in ("sum", "own"):
        for function in (statistic, OneAtATime(twin)):
            with pytest.raises(ValueError, match=r"number of rows.*Subsample"):
                replicates(function, data, scheme)
        return
    expected = [twin(*(x[i] for x in data)) for i in fb.indices(N, 40, scheme=scheme, rng=3)]
    for function, engine in ((statistic, "native"), (OneAtATime(twin), "python")):
        result = replicates(function, data, scheme, method="basic")
        assert result.engine == engine
        np.testing.assert_allclose(result.bootstrap_distribution.T, expected, rtol=1e-11)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scheme", LISTED[1:7], ids=repr)
def test_both_engines_have_one_jackknife(scheme, kind):
    statistic, twin, data = KINDS[kind]
    with quietly():
        ours, theirs = (
            fb.jackknife(data, each, paired=True, scheme=scheme).values
            for each in (statistic, OneAtATime(twin))
        )
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-13 * np.abs(theirs).max())


@pytest.mark.parametrize("scheme", LISTED[:7], ids=repr)
def test_both_engines_have_one_inner_bootstrap(scheme):
    ours, theirs = (
        replicates(each, (X + np.arange(N) / 1e4,), scheme, 20, method="studentized")
        for each in (np.median, Plain(np.median))
    )
    np.testing.assert_allclose(ours.confidence_interval, theirs.confidence_interval)


def weighted_twins():
    def mean(x, weights):
        return np.average(x, weights=weights)

    def pearson(x, y, weights):
        c = np.cov(x, y, aweights=weights)
        return c[0, 1] / np.sqrt(c[0, 0] * c[1, 1])

    def signs(x):
        return np.sign(x[:, None] - x)

    def trimmed(x, weights):
        order = np.argsort(x)
        kept = np.diff(np.clip(np.cumsum(weights[order]), 0.2 * N, 0.8 * N), prepend=0.2 * N)
        return mean(x[order], kept)

    return {
        "sum": lambda x, weights: x @ weights,
        "mean": mean,
        "outlier": mean,
        "moment": lambda x, weights: mean((x - mean(x, weights)) ** 2, weights) * N / (N - 1),
        "quantile": lambda x, weights: np.quantile(x, 0.3, weights=weights, method="inverted_cdf"),
        "vector": lambda x, weights: [
            mean(x, weights),
            np.quantile(x, 0.5, weights=weights, method="inverted_cdf"),
        ],
        "trimmed": trimmed,
        "pearson": pearson,
        "spearman": lambda x, y, weights: pearson(signs(x) @ weights, signs(y) @ weights, weights),
        "auc": lambda y, x, weights: mean(
            (1 + signs(x)) / 2, np.outer(weights * y, weights * (1 - y))
        ),
        "own": lambda y, x, weights: mean(x, weights * y) / N,
    }


@pytest.mark.parametrize("kind", KINDS)
def test_bayesian_weights(kind):
    statistic, _, data = KINDS[kind]
    if kind == "extreme":
        with pytest.raises(ValueError, match="Bayesian"):
            replicates(statistic, data, fb.Bayesian())
        return
    twin = weighted_twins()[kind]
    expected = [twin(*data, w) for w in fb.counts(N, 40, scheme=fb.Bayesian(), rng=3)]
    for function in (statistic, twin):
        result = replicates(function, data, fb.Bayesian())
        np.testing.assert_allclose(result.bootstrap_distribution.T, expected, rtol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_parametric_values(kind):
    statistic, twin, data = KINDS[kind]
    scheme = fb.Parametric(stats.norm)
    if len(data) > 1:
        with pytest.raises(ValueError, match="Parametric"):
            replicates(statistic, data, scheme)
        return
    ours, theirs = (
        replicates(f, data, scheme, 150, method="basic") for f in (statistic, OneAtATime(twin))
    )
    assert (ours.engine, theirs.engine) == ("native", "python")
    np.testing.assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution, 1e-9)


@pytest.mark.parametrize("scheme", [*LISTED, fb.Bayesian(), fb.Parametric(stats.expon)], ids=repr)
def test_threads_continuing_and_pickling_change_no_bit(scheme):
    run = partial(replicates, np.std, (X,), scheme)
    whole = run(3000, workers=1)
    parts = run(1993, workers=3, bootstrap_result=pickle.loads(pickle.dumps(run(1007, batch=5))))
    assert np.array_equal(whole.bootstrap_distribution, parts.bootstrap_distribution)
    assert whole.confidence_interval == parts.confidence_interval


@both_engines
def test_the_exact_bootstrap(engine):
    result = fb.bootstrap([1, 2, 6], engine(np.mean), n_resamples=np.inf, method="percentile")
    np.testing.assert_allclose(
        3 * result.bootstrap_distribution, [3, 4, 5, 6, 8, 9, 10, 13, 14, 18]
    )
    np.testing.assert_allclose(27 * result.probabilities, [1, 3, 3, 1, 3, 6, 3, 3, 3, 1])
    assert result.standard_error == pytest.approx(np.sqrt(14) / 3)
    assert result.bias == pytest.approx(0, abs=1e-15)
    assert result.interval(confidence_level=0.92) == pytest.approx((4 / 3, 14 / 3))
    assert result.monte_carlo_error == (0, 0)


def test_exact_hard_cases():
    median = fb.bootstrap([1, 2, 2, 3, 3, 3, 4, 5, 9], np.median, n_resamples=np.inf)
    assert median.confidence_interval == (2, 5)
    assert median.standard_error == pytest.approx(0.655996, abs=1e-6)
    gap = fb.bootstrap(([1, 2, 4], [2, 3, 5, 8, 30]), fb.stat.mean_difference, n_resamples=np.inf)
    assert gap.interval(method="BCa") == pytest.approx((-22.333, -1.133), abs=1e-3)
    labels, scores = [0, 0, 0, 0, 1, 1], [1, 2, 3, 5, 4, 6]
    area = partial(fb.bootstrap, (labels, scores), fb.stat.auc, paired=True, method="percentile")
    assert area(scheme=fb.Stratified(labels), n_resamples=np.inf).confidence_interval == (0.5, 1)
    with pytest.warns(RuntimeWarning, match="undefined"):
        assert area(n_resamples=np.inf).probabilities[-1] == pytest.approx(65 / 729)


@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=2, max_size=6))
def test_exact_strata_against_brute_force(rows):
    tenths, strata = np.array(rows).T
    strata *= np.bincount(strata).min() > 1  # a stratum of one row is pooled
    choices = [tenths[strata == stratum] for stratum in strata]
    sums, counts = np.unique(list(map(sum, itertools.product(*choices))), return_counts=True)
    with quietly():
        result = fb.bootstrap(tenths / 10, np.sum, scheme=fb.Stratified(strata), n_resamples=np.inf)
    np.testing.assert_allclose(result.bootstrap_distribution, sums / 10, atol=1e-14)
    np.testing.assert_allclose(result.probabilities, counts / counts.sum())


@pytest.mark.parametrize("method", ["BCa", "studentized", "normal"])
def test_exact_intervals_are_the_limit_of_long_runs(method):
    with quietly():
        exact, long = (
            fb.bootstrap(X[:9], np.mean, method=method, n_resamples=count, rng=0)
            for count in (np.inf, 10**6)
        )
    np.testing.assert_allclose(exact.confidence_interval, long.confidence_interval, rtol=0.01)


@both_engines
def test_strata_keep_their_positions(engine):
    def by_position(x, axis):
        return x[..., 1::2].mean(axis) - x[..., ::2].mean(axis)

    options = {"scheme": fb.Stratified([0, 1, 0, 1, 0, 1]), "n_resamples": np.inf}
    result = fb.bootstrap([1, 100, 2, 200, 3, 300], engine(by_position), **options)
    assert result.bootstrap_distribution @ result.probabilities == pytest.approx(198)
    low, high = result.interval(method="BCa")
    assert 97 < low < 198 < high


def test_the_stratified_jackknife_is_the_survey_formula():
    variance = sum(X[h == STRATA].var(ddof=1) * np.sum(h == STRATA) for h in range(3)) / N**2
    result = fb.jackknife(X, np.mean, scheme=fb.Stratified(STRATA))
    assert result.standard_error == pytest.approx(np.sqrt(variance))


def test_many_stratified_rows_leave_out_groups(rng):
    strata = np.arange(3000) % 4
    x = rng.exponential(size=3000) ** 2 + 100 * strata
    options = {"scheme": fb.Stratified(strata), "method": "BCa", "n_resamples": 99, "rng": 0}
    ours, theirs = (
        fb.bootstrap(x, each, **options)._run.replicates for each in (np.mean, Plain(np.mean))
    )
    deviations = x - np.array([x[strata == h].mean() for h in range(4)])[strata]
    assert ours.facts.acceleration == pytest.approx(stats.skew(deviations) / (6 * np.sqrt(3000)))
    assert theirs.facts.acceleration == pytest.approx(ours.facts.acceleration, rel=0.25)


@pytest.mark.parametrize("score", ["score", "glu"])
def test_stratified_auc(score):
    pima, expected = table("pima"), case(f"pima_auc_{score}.boot")
    options = {"paired": True, "scheme": fb.Stratified(pima.diabetes)}
    data = pima.diabetes, pima[score]
    result = fb.bootstrap(data, fb.stat.auc, method="percentile", rng=0, **options)
    values = result.standard_error, *result.confidence_interval
    for key, value in zip(("se", "percentile_lo", "percentile_hi"), values, strict=True):
        assert_near_simulated(value, expected, key, 9999)
    delong = case(f"pima_auc_{score}.delong")["values"]["se"]
    assert fb.jackknife(data, fb.stat.auc, **options).standard_error == pytest.approx(delong)


@pytest.mark.parametrize("scheme", LISTED[1:4], ids=repr)
def test_studentizing_uses_the_design_variance(scheme):
    """Against the textbook variance of a ratio: of unit totals about their stratum's mean."""
    units = np.arange(N) if isinstance(scheme, fb.Stratified) else CLUSTERS
    strata = np.zeros(N) if scheme is LISTED[2] else STRATA

    def error(counts):
        frame = pd.DataFrame(
            {"h": strata, "u": units, "c": counts, "e": X - X @ counts / counts.sum()}
        )
        totals = frame.groupby(["h", "u"]).agg({"c": "first", "e": "sum"}).reset_index()
        centres = (totals.c * totals.e).groupby(totals.h).transform("mean")
        return np.sqrt((totals.c * (totals.e - centres) ** 2).sum()) / counts.sum()

    drawn = replicates(np.mean, (X,), scheme, 10, method="studentized")._run.replicates
    np.testing.assert_allclose(
        drawn.standard_errors, list(map(error, fb.counts(N, 10, scheme=scheme, rng=3)))
    )
    assert drawn.observed_se == pytest.approx(error(np.ones(N)))


def test_few_clusters_and_many_have_one_default():
    methods = {replicates(np.mean, (X,), fb.Cluster(np.arange(N) % g)).method for g in (9, 50)}
    assert methods == {"expanded"}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_labels_of_any_kind_give_one_result(make):
    expected = replicates(np.mean, (X,), fb.Cluster(CLUSTERS)).bootstrap_distribution
    names = [f"user {each}" for each in CLUSTERS]
    for labels in (
        names,
        -CLUSTERS / 3,
        pd.Series(names, dtype="category"),
        list(zip(names, names, strict=True)),
    ):
        result = replicates(np.mean, (X,), fb.Cluster(labels))
        assert np.array_equal(result.bootstrap_distribution, expected)
    frame = make({"user": names, "x": X})
    for statistic in (np.mean, lambda d: d["x"].mean(), OneAtATime(lambda d: d["x"].mean())):
        result = replicates(statistic, frame, fb.Cluster("user"), method="basic")
        np.testing.assert_allclose(result.bootstrap_distribution.ravel(), expected)


def test_labels_follow_omitted_rows_and_groups():
    gappy = np.r_[np.nan, X[1:]]
    omitted = replicates(np.mean, (gappy,), fb.Cluster(CLUSTERS), nan_policy="omit")
    dropped = replicates(np.mean, (X[1:],), fb.Cluster(CLUSTERS[1:]))
    assert np.array_equal(omitted.bootstrap_distribution, dropped.bootstrap_distribution)
    frame = pd.DataFrame({"x": X, "g": np.where(CLUSTERS == 0, -1, STRATA), "c": CLUSTERS})
    grouped = replicates(np.mean, frame, fb.Cluster("c"), by="g").to_frame()
    assert list(grouped["note"]) == ["too few clusters", "", "", ""]


@both_engines
def test_block_edges(engine):
    run = partial(fb.bootstrap, [1, 2, 3, 4, 5, 6, 7, 20], engine(np.mean), n_resamples=2e5, rng=0)
    for scheme, mean, error in (
        (fb.MovingBlock, 39 / 8, 1.601594),
        (fb.CircularBlock, 6, 1.828592),
    ):
        result = run(scheme=scheme(3))
        assert result.bootstrap_distribution.mean() == pytest.approx(mean, abs=0.02)
        assert result.standard_error == pytest.approx(error, rel=0.01)
        assert np.mean(result.interval(method="normal")) == pytest.approx(6, abs=0.02)
        with pytest.raises(ValueError, match="length"):
            run(scheme=scheme(8))


@pytest.mark.parametrize(("name", "column"), [("nile", "flow"), ("lh", "lh")])
def test_blocks_against_closed_forms(name, column):
    exact = case(f"{name}_mean.block_exact")
    schemes = {"moving": fb.MovingBlock, "circular": fb.CircularBlock, "stationary": fb.Stationary}
    for kind, scheme in schemes.items():
        options = {"scheme": scheme(exact["block_length"]), "n_resamples": 10**6, "rng": 0}
        result = fb.bootstrap(table(name)[column], np.mean, **options)
        assert result.standard_error == pytest.approx(exact["values"][f"se_{kind}"], rel=0.003)
        bias = exact["values"].get(f"bias_{kind}", 0)
        assert result.bias == pytest.approx(bias, abs=0.004 * result.standard_error)


@pytest.mark.parametrize("scheme", [fb.MovingBlock(9), fb.Stationary(9), fb.Stationary(900)])
def test_long_series_take_running_totals(scheme, rng):
    x = rng.normal(5, size=150_000)
    result = replicates(lambda x: x[x > 4].var(), (x,), scheme, 5)
    expected = [x[i][x[i] > 4].var() for i in fb.indices(len(x), 5, scheme=scheme, rng=3)]
    np.testing.assert_allclose(result.bootstrap_distribution, expected, rtol=1e-12)


@pytest.mark.parametrize("mean", [1.5, 10, 300])
def test_stationary_lengths_are_geometric(mean):
    n = 100_000
    lengths = [
        np.diff(np.flatnonzero(np.diff(rows) % n != 1))[: int(n / mean / 2)]
        for rows in fb.indices(n, 100, scheme=fb.Stationary(mean), rng=0)
    ]
    observed = np.bincount(np.concatenate(lengths))[1:]
    law = stats.geom((1 - 1 / n) / mean).pmf(1 + np.arange(len(observed)))
    assert support.fit_pvalue(observed, law) > support.LEAST_PVALUE


@pytest.mark.parametrize("phi", [-0.5, 0, 0.3, 0.6, 0.9])
@pytest.mark.parametrize("n", [200, 5000])
def test_the_block_length_agrees_with_arch(phi, n, rng):
    arch = pytest.importorskip("arch.bootstrap")
    x = support.autoregression(rng, phi, n)
    stationary, circular = np.maximum(arch.optimal_block_length(x).to_numpy()[0], 1)
    assert max(1, _length(x, stationary=True)) == pytest.approx(stationary)
    assert max(1, _length(x + 1e6, stationary=False)) == pytest.approx(circular)
    result = replicates(np.mean, (x,), fb.CircularBlock())
    assert result.scheme.length >= min(round(3 * circular), n // 4)
    assert f"Scheme: CircularBlock(length={result.scheme.length})" in str(result)


@pytest.mark.parametrize("replace", [False, True])
def test_subsamples_are_rescaled(replace):
    result = replicates(np.mean, (X,), fb.Subsample(N // 2, replace), 10**5)
    assert result.standard_error == pytest.approx(X.std() / np.sqrt(N), rel=0.012)
    assert np.diff(result.confidence_interval)[0] == pytest.approx(
        3.92 * result.standard_error, 0.02
    )


def test_bayesian_weights_are_dirichlet():
    share = replicates(np.mean, ([1, 1, 1] + [0] * 5,), fb.Bayesian(), 10**5).bootstrap_distribution
    assert stats.kstest(share, stats.beta(3, 5).cdf).pvalue > support.LEAST_PVALUE


def test_a_fitted_exponential_has_a_gamma_mean():
    x, scheme = X[:10], fb.Parametric(stats.expon, {"floc": 0})
    means = replicates(np.mean, (x,), scheme, 10**5).bootstrap_distribution
    assert (
        stats.kstest(means, stats.gamma(10, scale=x.mean() / 10).cdf).pvalue > support.LEAST_PVALUE
    )


def test_a_studentized_normal_mean_is_the_t_interval():
    x = X[:8]
    result = replicates(np.mean, (x,), fb.Parametric(stats.norm), 10**5, method="studentized")
    expected = stats.t.interval(0.95, 7, x.mean(), stats.sem(x))
    np.testing.assert_allclose(result.confidence_interval, expected, atol=0.07 * stats.sem(x))


def test_a_discrete_family_is_fitted():
    counts = np.array([0, 2, 3, 1, 4, 2])
    result = replicates(np.sum, (counts,), fb.Parametric(stats.poisson), 10**5)
    assert result.standard_error == pytest.approx(np.sqrt(12), rel=0.01)


REFUSALS = [
    (lambda: replicates(np.mean, (X,), "cluster"), "`scheme` must be"),
    (lambda: replicates(np.mean, (X,), fb.Cluster(CLUSTERS[1:])), "one value for each of 300"),
    (lambda: replicates(np.mean, (X,), fb.Stratified([None, *STRATA[1:]])), "1 missing label"),
    (lambda: replicates(np.mean, (X,), fb.Cluster("user")), "does not have"),
    (lambda: replicates(np.mean, (X,), fb.Cluster([0] * N)), "at least two clusters"),
    (
        lambda: replicates(np.mean, (X,), fb.Cluster(LABELS, STRATA)),
        "more than one of its `strata`",
    ),
    (lambda: replicates(np.mean, pd.Series(X), fb.Cluster(pd.Series(STRATA)[::-1])), "indexes"),
    (lambda: fb.bootstrap((X, X), fb.stat.welch_t, scheme=fb.Cluster([STRATA] * 2)), "one sample"),
    (lambda: replicates(np.max, (X,), fb.Subsample()), "needs `rate`"),
    (lambda: replicates(lambda x: x.max(), (X,), fb.Subsample()), "needs `rate`"),
    (lambda: replicates(np.mean, (X,), fb.Subsample(N)), "change `size`"),
    (lambda: replicates(np.mean, (X,), fb.Subsample(), method="BCa"), "not valid under Subsample"),
    (lambda: replicates(np.mean, (X,), fb.Bayesian()).interval(method="BCa"), "not valid"),
    (lambda: replicates(Plain(np.mean), (X,), fb.Bayesian()), "`weights` parameter"),
    (lambda: replicates(lambda i: X[i].mean(), (np.arange(N),), fb.Stationary()), "pass `length`"),
    (lambda: replicates(np.mean, (X[:5],), fb.MovingBlock(2), np.inf), "cannot be listed"),
    (lambda: replicates(np.mean, (X[:14],), None, np.inf), "limited to 10,000,000"),
    (lambda: fb.jackknife(X, np.mean, scheme=fb.Bayesian()), "no jackknife"),
    (lambda: fb.indices(9, 1, scheme=fb.Bayesian()), "fb.counts"),
    (lambda: fb.indices(9, 1, scheme=fb.Parametric(stats.norm)), "draws no rows"),
    (lambda: fb.bootstrap((X, X + 1), fb.stat.welch_t, scheme=fb.Subsample()), "number of rows"),
    (lambda: replicates({1: np.min, 2: np.median}, (X,), fb.Parametric(stats.expon)), "their own"),
    (
        lambda: replicates(np.mean, (X - 1,), fb.Parametric(stats.weibull_min, {"floc": 0})),
        "could not come",
    ),
    (lambda: fb.Parametric(stats.expon, {"loc": 0}), "start with f"),
    (lambda: replicates(partial(np.average, weights=X), (X,), fb.Bayesian()), "must be compiled"),
    (lambda: fb.MovingBlock(2.5), "whole number"),
    (lambda: fb.Subsample(0.5), "whole number"),
    (lambda: fb.Parametric(np.random.default_rng().normal), "family"),
    (lambda: fb.ecdf_band([1, np.nan, 3]), "missing"),
]


@pytest.mark.parametrize(("call", "message"), REFUSALS, ids=[each[1] for each in REFUSALS])
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        call()


def test_the_band_is_a_quantile_of_the_largest_gap():
    band = fb.ecdf_band(X, n_resamples=199, rng=0)
    below = X[:, None] <= band.x
    gaps = [np.abs(below[i].mean(0) - below.mean(0)).max() for i in fb.indices(N, 199, rng=0)]
    np.testing.assert_allclose(band.bootstrap_distribution, gaps)
    width = min(np.sort(gaps)[189] + 1 / N, stats.kstwo(N).ppf(0.95))
    np.testing.assert_allclose(band.high, np.minimum(below.mean(0) + width, 1))
    assert list(band.to_frame()) == ["x", "ecdf", "low", "high"]


def test_the_band_nears_kolmogorovs(rng):
    band = fb.ecdf_band(rng.normal(size=2000), rng=0)
    assert band.half_width == pytest.approx(stats.kstwo(2000).ppf(0.95), rel=0.03)


def test_the_band_of_many_tied_rows():
    assert fb.ecdf_band([0, 1] * 5000, rng=0).half_width == pytest.approx(1.96 * 0.005, rel=0.04)


def test_exact_groups_of_different_lengths():
    frame = pd.DataFrame({"g": list("aaabbb"), "v": [1, 2, 6, 1, 2, 3]})
    result = fb.bootstrap(frame, np.mean, by="g", n_resamples=np.inf)
    np.testing.assert_allclose(result.standard_error.ravel(), np.sqrt([14, 2]) / 3)
    assert np.array(result.interval(method="BCa"))[:, 1].ravel().tolist() == [1, 3]


@pytest.mark.parametrize("seed", range(4))
def test_centring_keeps_a_discrete_statistic_on_its_values(seed):
    fitted = fb.bootstrap([0] * 19 + [1], np.mean, scheme=fb.Parametric(stats.bernoulli), rng=seed)
    np.testing.assert_allclose(np.array(fitted.interval(method="BC")), [0, 0.2], atol=0.051)
    moving = fb.bootstrap([1] * 9 + [0] * 11, np.median, scheme=fb.MovingBlock(2), rng=seed)
    assert moving.confidence_interval == (0, 1)


def test_two_clusters_get_students_interval():
    x, scheme = [1, 2, 3, 10, 11, 12], fb.Cluster([0, 0, 0, 1, 1, 1])
    result = fb.bootstrap(x, np.mean, scheme=scheme, n_resamples=np.inf)
    assert result.confidence_interval == pytest.approx(stats.t.interval(0.95, 1, 6.5, 4.5))


def test_an_extreme_under_blocks_warns():
    with pytest.warns(RuntimeWarning, match="Subsample"):
        fb.bootstrap(X, np.max, scheme=fb.Stationary(3))


def test_a_scheme_keeps_its_own_labels():
    labels = CLUSTERS.copy()
    scheme = fb.Cluster(labels)
    labels[:] = 0
    assert np.array_equal(scheme.labels, CLUSTERS)
