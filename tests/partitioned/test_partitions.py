"""Dask collections and memory maps, which are reduced block by block."""

import tracemalloc
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import LEAST_PVALUE, fit_pvalue, quietly

import fastboot as fb
from fastboot._partitioned.kinds import kinds_of_row

N = 6000
X = np.sort(np.random.default_rng(0).lognormal(size=N))
Y = X + np.random.default_rng(1).normal(size=N)
CHUNKS = (0, 1, 5500, 0, 3, 496)
FRAME = pd.DataFrame({"x": X, "y": Y, "arm": np.where(np.arange(N) % 3, "a", "b")})
BAG = fb.BagOfLittleBootstraps(n_subsets=3)


def lazy(values):
    return da.from_array(values, (CHUNKS, *[1] * (values.ndim - 1)))


def with_one(value):
    return np.r_[X[:2002], value, X[2003:]]


CASES = {
    "mean": (np.mean, (X,), False),
    "sum": (np.sum, (X + 1e9,), False),
    "offset": (np.std, (X + 1e9,), False),
    "skew": (stats.skew, (np.log(X) * 1e100,), False),
    "pairs": (fb.stat.pearson, (X, Y), True),
    "two samples": (fb.stat.welch_t, (X, Y), False),
    "columns": (np.var, (np.c_[X, Y],), False),
    "one NaN": (np.nanvar, (with_one(np.nan),), False),
    "narrow mask": (lambda x: (x + 1e6)[abs(x - 1) < 0.001].var(), (X,), False),
}


@pytest.mark.parametrize("name", CASES)
def test_sorted_unequal_partitions_equal_memory(name):
    statistic, arrays, paired = CASES[name]
    run = partial(fb.bootstrap, statistic=statistic, paired=paired, rng=0)
    with quietly():
        ours, theirs = run(list(map(lazy, arrays))), run(arrays)
    np.testing.assert_allclose(ours.statistic, theirs.statistic, rtol=1e-9)
    np.testing.assert_allclose(ours.standard_error, theirs.standard_error, rtol=0.04)
    noise = np.hypot(ours.monte_carlo_error, theirs.monte_carlo_error) + 1e-9 * ours.standard_error
    assert np.all(
        np.abs(np.subtract(ours.confidence_interval, theirs.confidence_interval)) < 5 * noise
    )


def test_it_is_the_exact_bootstrap():
    # Each resample of these has its own sum.
    x = np.array([1, 5, 25, 125])
    exact = fb.bootstrap(x, np.sum, n_resamples=np.inf)
    sums = fb.bootstrap(da.from_array(x, ((1, 0, 2, 1),)), np.sum, n_resamples=10**5, rng=0)
    values, counts = np.unique(sums.bootstrap_distribution, return_counts=True)
    assert np.array_equal(values, exact.bootstrap_distribution)
    assert fit_pvalue(counts, exact.probabilities) > LEAST_PVALUE


def test_a_frame_and_continuing():
    def ratio(d):
        return d[d.arm == "a"].x.sum() / d.y.sum()

    frame = dd.from_pandas(FRAME, 5)
    whole = fb.bootstrap(frame[frame.x > 1], ratio, rng=0)
    assert whole.standard_error == pytest.approx(
        fb.bootstrap(FRAME[X > 1], ratio, rng=0).standard_error, rel=0.04
    )
    first = fb.bootstrap(frame[frame.x > 1], ratio, n_resamples=999, rng=0, workers=1)
    longer = fb.bootstrap(frame[frame.x > 1], ratio, n_resamples=9000, bootstrap_result=first)
    assert np.array_equal(longer.bootstrap_distribution, whole.bootstrap_distribution)
    assert list(fb.bootstrap(frame[["x", "y"]], np.mean, n_resamples=9).to_frame()["name"]) == [
        "x",
        "y",
    ]


def test_missing_values():
    with pytest.warns(RuntimeWarning, match="1 missing value"):
        assert np.isnan(fb.bootstrap(lazy(with_one(np.nan)), np.mean).confidence_interval).all()
    omitted = fb.bootstrap(lazy(with_one(np.nan)), np.mean, nan_policy="omit", n_resamples=99)
    assert omitted.statistic == pytest.approx(np.nanmean(with_one(np.nan)))


@pytest.mark.parametrize("n_resamples", [10, 30_000])
def test_three_passes(n_resamples):
    reads = []
    block = dask.delayed(lambda: reads.append(1) or X)()
    fb.bootstrap(da.from_delayed(block, X.shape, X.dtype), np.mean, n_resamples=n_resamples, rng=0)
    assert len(reads) == 3


@pytest.mark.parametrize(
    "statistic",
    [np.mean, np.median, fb.stat.quantile([0.001, 0.9]), lambda x: np.median(x[x > 2].round())],
)
def test_little_bootstraps_equal_memory(statistic):
    with quietly():
        ours, theirs = (fb.bootstrap(each, statistic, scheme=BAG, rng=0) for each in (lazy(X), X))
    np.testing.assert_allclose(ours.statistic, theirs.statistic)
    np.testing.assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution)


def test_an_estimate_from_subsets_widens_its_interval():
    statistic = fb.stat.trimmed_mean(0.1)
    with pytest.warns(RuntimeWarning, match="times as wide"):
        ours = fb.bootstrap(lazy(X), statistic, scheme=BAG, rng=0)
    factor = np.sqrt(1 + N / (3 * ours.scheme.subset_size))
    assert ours.standard_error == pytest.approx(
        factor * fb.bootstrap(X, statistic, scheme=BAG, rng=0).standard_error
    )


def test_a_memory_map_is_never_copied_whole(tmp_path, rng):
    n = 24_000_000
    x = np.memmap(tmp_path / "x", np.float64, "w+", shape=n)
    for part in np.split(x, 24):
        part[:] = np.sort(rng.normal(5, size=len(part)))
    tracemalloc.start()
    result = fb.bootstrap(x, np.mean, n_resamples=48, workers=1, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 3
    assert result.statistic == pytest.approx(x.mean(), rel=1e-13)
    assert result.standard_error == pytest.approx(n**-0.5, rel=0.4)
    assert fb.bootstrap(
        x[:3_000_000], np.median, scheme=fb.BagOfLittleBootstraps(999, 1)
    ).statistic == np.median(x[:3_000_000])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.bootstrap(lazy(X), np.median), "BagOfLittleBootstraps"),
        (lambda: fb.bootstrap(lazy(X), lambda x: x[0]), "BagOfLittleBootstraps"),
        (lambda: fb.bootstrap(lazy(X), np.mean, scheme=fb.Stationary()), "in memory"),
        (lambda: fb.bootstrap(lazy(X), np.mean, method="studentized"), "in memory"),
        (lambda: fb.bootstrap((lazy(X), lazy(Y)), fb.stat.pearson), "paired=True"),
        (lambda: fb.bootstrap((lazy(X), Y[1:]), fb.stat.pearson, paired=True), "one length"),
        (lambda: fb.bootstrap(lazy(X)[:1], np.mean), "at least 2"),
        (lambda: fb.bootstrap(lazy(X), np.mean, axis=3), "out of bounds"),
        (lambda: fb.bootstrap(lazy(X).sum(), np.mean), "array with rows"),
        (lambda: fb.bootstrap(dask.delayed(X), np.mean), "array with rows"),
        (
            lambda: fb.bootstrap(lazy(with_one(np.nan)), fb.stat.trimmed_mean(0.1), scheme=BAG),
            "omit",
        ),
        (lambda: fb.jackknife(lazy(X), np.mean), "collect it"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("options", [{}, {"scheme": fb.BagOfLittleBootstraps()}])
def test_values_that_change_between_passes_are_noticed(options, rng):
    data = da.zeros(6000, chunks=1500).map_blocks(lambda v: v + rng.normal(size=v.shape))
    with pytest.raises(ValueError, match="changed"):
        fb.bootstrap(data, np.median if options else np.mean, n_resamples=99, rng=1, **options)


def test_paired_series_of_one_parquet_frame(tmp_path, rng):
    frame = pd.DataFrame(rng.normal(size=(6000, 10)), columns=[*"abcdefghi", "chunks"])
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path, write_index=False)
    d = dd.read_parquet(tmp_path)
    found = fb.bootstrap((d.a, d.b + d.c + d.d), fb.stat.pearson, paired=True, n_resamples=20)
    assert found.statistic == pytest.approx(frame.a.corr(frame.b + frame.c + frame.d))
    assert fb.bootstrap(d, lambda d: d.a.mean(), n_resamples=20).statistic == pytest.approx(
        frame.a.mean()
    )


@pytest.mark.parametrize("n_columns", [3, 8])
@pytest.mark.parametrize(
    "function", [lambda d: d.corr(), lambda d: d.to_numpy().T @ d.to_numpy(), lambda d: d.mean()]
)
def test_matrices_of_a_partitioned_frame(n_columns, function, rng):
    frame = pd.DataFrame(rng.normal(size=(N, n_columns))).add_prefix("x")
    with quietly():
        result = fb.bootstrap(dd.from_pandas(frame, 3), function, n_resamples=20, whole_rows=True)
    np.testing.assert_allclose(result.statistic, function(frame))


ZEROS = np.zeros(N)
# The statistic, data with no events, and the change in the estimate from one event.
WITHOUT_EVENTS = {
    "zeros": (np.mean, ZEROS, 1 / N),
    "booleans": (np.mean, ZEROS > 1, 1 / N),
    "only successes": (np.mean, ZEROS + 1, -1 / N),
    "a count": (np.sum, ZEROS.astype(int), 1),
    "per cent": (lambda x: (100 * x).mean(), ZEROS, 100 / N),
    "a threshold": (lambda x: (x < 0).mean(), X, 1 / N),
}


@pytest.mark.parametrize("name", WITHOUT_EVENTS)
def test_no_events_get_the_exact_binomial_limit(name):
    statistic, values, step = WITHOUT_EVENTS[name]
    result = fb.bootstrap(lazy(values), statistic, n_resamples=99, rng=0)
    most_events = N * stats.binomtest(0, N).proportion_ci().high
    distances = np.subtract(result.confidence_interval, result.statistic)
    np.testing.assert_allclose(distances, sorted([0, step * most_events]), rtol=0.01)


def test_no_events_in_one_arm_or_one_column():
    frame = dd.from_pandas(FRAME.assign(y=(Y > 2) & (FRAME.arm == "a")), npartitions=3)
    in_arm = fb.bootstrap(frame, lambda d: d.y[d.arm == "b"].mean(), n_resamples=99, rng=0)
    exact = stats.binomtest(0, N // 3).proportion_ci().high
    assert in_arm.confidence_interval.high == pytest.approx(exact, rel=0.01)
    columns = fb.bootstrap((lazy(np.c_[ZEROS, X]),), np.mean, n_resamples=99, rng=0)
    exact = stats.binomtest(0, N).proportion_ci().high
    assert columns.confidence_interval.high[0] == pytest.approx(exact, rel=0.01)


def test_no_events_in_a_small_subgroup():
    data = da.zeros(60_000, chunks=20_001), da.arange(60_000, chunks=20_001) < 120
    result = fb.bootstrap(data, lambda y, group: y[group].mean(), paired=True, rng=0)
    exact = stats.binomtest(0, 120).proportion_ci().high
    assert result.confidence_interval.high == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("statistic", [np.sum, np.std, lambda x: (x > 0).sum()])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)], ids=["vector", "column"])
def test_events_that_the_pilot_lacks_are_not_taken_for_none(statistic, shape):
    rare = np.zeros(100_000)
    rare[5:12] = 1  # between two of the pilot's evenly spaced rows
    data = da.from_array(rare.reshape(shape), 30_000)
    result = fb.bootstrap((data,), statistic, n_resamples=999, rng=0)
    assert "No events" not in str(result)
    assert result.confidence_interval.low > 0


def test_a_level_that_lacks_events_only_in_the_pilot(rng):
    frame = pd.DataFrame({"y": rng.random(60_000) < 0.01, "region": rng.integers(40, size=60_000)})
    data = dd.from_pandas(frame, npartitions=3)
    result = fb.bootstrap(data, lambda d: d.y[d.region < 20].sum(), n_resamples=999, rng=0)
    assert "No events" not in str(result)


@pytest.mark.parametrize(("first", "second"), [(0, 2), (0, 5), (25, 0), (30, 3)])
def test_a_ratio_of_few_events_has_the_exact_conditional_limits(first, second):
    samples = [da.arange(50_000, chunks=20_000) < count for count in (first, second)]
    with quietly():
        result = fb.bootstrap(samples, fb.stat.mean_ratio, n_resamples=999, rng=0)
    share = np.array(stats.binomtest(first, first + second).proportion_ci())
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(result.confidence_interval, share / (1 - share), rtol=0.05)


def test_few_events_in_the_arms_of_a_frame_equal_memory():
    def statistic(d):
        risk_ratio = d.y[d.arm == "a"].mean() / d.y[d.arm == "b"].mean()
        return risk_ratio, d.x.mean(), (d.x < 0).sum() / d.x.sum()

    frame = FRAME.assign(y=np.arange(N) % 701 == 0)
    with quietly():
        ours, theirs = (
            np.array(fb.bootstrap(data, statistic, rng=0).confidence_interval)
            for data in (dd.from_pandas(frame, npartitions=3), frame)
        )
    np.testing.assert_allclose(ours[:, 0], theirs[:, 0], rtol=1e-9)
    np.testing.assert_allclose(ours[:, 1:], theirs[:, 1:], rtol=0.01)


def test_a_function_of_whole_rows_of_an_array_must_say_so():
    def statistic(x):
        return x[x[:, 0] > 1, 1].mean()

    data = (lazy(np.c_[X, Y]),)
    with pytest.raises(ValueError, match="whole_rows=True"):
        fb.bootstrap(data, statistic)
    result = fb.bootstrap(data, statistic, whole_rows=True, n_resamples=99, rng=0)
    assert result.statistic == pytest.approx(Y[X > 1].mean())


@pytest.mark.parametrize("n_binary", [1, 2, 3])
def test_kinds_of_row_are_numpys_distinct_rows(n_binary, rng):
    binary = rng.choice([0.0, -0.3, 0.7], size=(n_binary, 500), p=[0.8, 0.15, 0.05])
    kinds = kinds_of_row([rng.normal(size=500), *binary], 500)
    _, first_rows, frequencies = np.unique(binary, axis=1, return_index=True, return_counts=True)
    order = np.argsort(first_rows)
    assert kinds.is_binary.tolist() == [False] + [True] * n_binary
    assert kinds.first_rows.tolist() == first_rows[order].tolist()
    assert kinds.frequencies.tolist() == frequencies[order].tolist()


def test_too_many_kinds_of_row_are_not_counted():
    bits = np.arange(65) >> np.arange(7)[:, None] & 1
    assert len(kinds_of_row(list(bits[:, :64]), 64).frequencies) == 64
    assert kinds_of_row(list(bits), 65) is None
