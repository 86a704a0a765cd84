"""A Series by itself means what it means to its library. In a tuple it is an array."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import OneAtATime, engines, normal, quietly

import fastboot as fb

N = 42
run = partial(fb.bootstrap, n_resamples=20, rng=1, method="percentile")
ROWS = list(fb.indices(N, 20, rng=1))
RETURNS = pd.Series(1 + normal(N), pd.date_range("2020-01-01", periods=N), name="r")


def sharpe(r):
    return r.mean() / r.std()


@engines
@pytest.mark.parametrize(
    "statistic",
    [
        sharpe,
        lambda r: (np.abs(r - r.mean()) > 1.5 * r.std()).mean(),
        lambda r: np.std(r) / r.var(),
        lambda r: np.diff(r).std() / r.std(),
        lambda r: r.std(ddof=2),
        lambda r: np.log(r).mean(),
        lambda r: r.skew(),
        lambda r: r[r.index.day_of_week >= 5].mean(),
        lambda r: r.groupby(r.index.month).mean().max(),
    ],
)
def test_a_function_gets_the_series(engine, statistic):
    with np.errstate(invalid="ignore"):
        result = run(RETURNS, engine(statistic))
        assert result.statistic == pytest.approx(statistic(RETURNS))
        assert_allclose(result.bootstrap_distribution, [statistic(RETURNS.iloc[i]) for i in ROWS])


@engines
def test_polars_too(engine):
    assert run(pl.Series(RETURNS.to_numpy()), engine(sharpe)).statistic == pytest.approx(
        sharpe(RETURNS)
    )


def test_in_a_tuple_it_is_an_array():
    assert run((RETURNS,), sharpe).statistic == pytest.approx(sharpe(RETURNS.to_numpy()))


@engines
def test_missing_values_are_skipped_as_pandas_skips_them(engine):
    gappy = RETURNS.mask(np.arange(N) % 9 == 0)
    for nan_policy in "propagate", "omit":
        result = run(gappy, engine(lambda r: r.mean()), nan_policy=nan_policy)
        assert result.statistic == pytest.approx(gappy.mean())


def test_its_type_and_name_are_kept():
    grades = pd.Series(pd.Categorical(["b", "a", "c"] * 14, ["c", "b", "a"], ordered=True), name=3)
    result = run(grades, lambda g: g.name * (g.cat.codes >= 1).mean())
    assert result.statistic == pytest.approx(2)


@pytest.mark.parametrize("statistic", [lambda x: x[-1] * x.std(), lambda x: x.reshape(6, 7).std()])
def test_a_function_that_needs_an_array_gets_one(statistic):
    assert run(RETURNS, statistic).statistic == pytest.approx(statistic(RETURNS.to_numpy()))


@pytest.mark.parametrize(
    ("series", "statistic"),
    [
        (RETURNS, lambda x: np.abs(x[1:] - x[:-1]).mean()),
        (RETURNS.reset_index(drop=True).sort_values(), lambda x: x[0]),
        (RETURNS.sort_values().reset_index(drop=True), lambda x: x[np.argsort(x)][0] / x.std()),
        (RETURNS, {"sharpe": sharpe, "last": lambda x: x[-1]}),
    ],
)
def test_another_meaning_is_refused_with_both_spellings(series, statistic):
    with pytest.raises(ValueError, match=r"to_numpy\(\).*to_frame\(\)"):
        run(series, statistic)


def test_a_random_function_is_not_refused():
    result = run(RETURNS, lambda r: sharpe(r) + 1e-4 * np.random.default_rng().normal())
    assert result.statistic == pytest.approx(sharpe(RETURNS), abs=1e-3)


@pytest.mark.parametrize("statistic", [sharpe, lambda r: r.mean() / r.sem()])
@pytest.mark.parametrize(
    "procedure",
    [
        fb.jackknife,
        partial(fb.permutation_test, permutation_type="samples", n_resamples=20, rng=0),
        partial(fb.bootstrap_test, n_resamples=20, rng=0),
        partial(run, scheme=fb.Parametric(stats.norm)),
        partial(run, scheme=fb.Sieve()),
        partial(run, scheme=fb.Stationary(4)),
        partial(run, scheme=fb.Cluster(np.arange(N) // 2)),
        partial(run, frequencies=np.ones(N)),
        lambda r, f: run(r, {"it": f, "mean": np.mean})["it"],
        lambda r, f: run(pd.concat([r, r + 1]), f, by=np.arange(2 * N) // N)[0],
    ],
)
def test_in_every_procedure(procedure, statistic):
    with quietly():
        assert procedure(RETURNS, statistic).statistic == pytest.approx(statistic(RETURNS))


@pytest.mark.parametrize(
    "replicates",
    [
        lambda *job: run(*job, scheme=fb.Parametric(stats.norm)).bootstrap_distribution,
        lambda *job: run(*job, scheme=fb.Sieve()).bootstrap_distribution,
        lambda *job: run(*job, by=np.arange(N) % 2).bootstrap_distribution,
        lambda *job: run(*job, frequencies=np.full(N, 900)).bootstrap_distribution,
        lambda *job: fb.jackknife(*job).values,
        lambda *job: (
            fb.permutation_test(
                *job, permutation_type="samples", n_resamples=20, rng=0
            ).null_distribution
        ),
    ],
)
@engines
def test_every_replicate_has_the_same_ddof(engine, replicates):
    expected = replicates(RETURNS.to_numpy(), engine(lambda x: x.mean() / x.std(ddof=1)))
    assert_allclose(replicates(RETURNS, engine(sharpe)), expected)


def test_a_series_that_means_the_same_is_passed_as_a_quick_array():
    types = []
    run(RETURNS, OneAtATime(lambda x: types.append(type(x)) or x.mean()))
    assert types[-1] is np.ndarray


def test_an_array_that_is_sorted_in_place_is_refused_for_polars():
    def upper_mean(values):
        values.sort()
        return values[N // 2 :].mean()

    def centred_deviation(values):
        values -= values.mean()
        return values.std()

    for values in RETURNS.to_numpy(), np.sort(RETURNS):
        with pytest.raises(ValueError, match="in place"):
            run(pl.Series(values), upper_mean)
    assert run(pl.Series(values), centred_deviation).statistic == pytest.approx(RETURNS.std())


def test_alignment_is_noticed_in_tiny_units():
    with pytest.raises(ValueError, match="by their index"):
        run(1e-15 * RETURNS, lambda r: np.abs(r[1:] - r[:-1]).mean())


def test_a_simulator_gets_an_array():
    def simulate(values, rng):
        assert isinstance(values, np.ndarray)
        return rng.normal(values.mean(), values.std(), N)

    assert run(RETURNS, sharpe, scheme=fb.Parametric(simulate)).statistic == pytest.approx(
        sharpe(RETURNS)
    )


@engines
@pytest.mark.parametrize("statistic", [lambda s: (s > 1).mean(), sharpe])
@pytest.mark.parametrize("make", [pl.Series, partial(pd.Series, dtype="Int64")])
def test_nulls_stay_nulls(engine, statistic, make):
    values = [None if i % 7 == 0 else i % 5 for i in range(N)]
    result = run(make(values), engine(statistic))
    assert result.statistic == pytest.approx(statistic(make(values)))
    expected = [statistic(make([values[i] for i in rows])) for rows in ROWS]
    assert_allclose(result.bootstrap_distribution, expected)
