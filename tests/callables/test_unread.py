"""A column that the statistic does not read changes no number, drops no row and raises nothing."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import OneAtATime, autoregression, engines, libraries, normal

import fastboot as fb

N = 24
X = normal(N).round(1) + 4
K = {"n_resamples": 19, "rng": 1}
GAPS = np.where(np.arange(N) % 3 == 0, np.nan, 1.0)
IDS = 10**17 + np.arange(N)
ANY_LIBRARY = [
    IDS,
    GAPS,
    np.full(N, np.nan),
    np.r_[1e300, np.zeros(N - 1)],
    normal(N).astype(np.float32),
    np.sin(np.arange(N) / 4),
    [f"id{i}" if i % 5 else None for i in range(N)],
    [[i, None] for i in range(N)],
    [{"a": i} for i in range(N)],
    [datetime.date(2020, 1, 1 + i) if i else None for i in range(N)],
    [Decimal(2**60 + i) for i in range(N)],
    [bool(i % 2) if i else None for i in range(N)],
]
UNREAD = [(pd.DataFrame, each) for each in ANY_LIBRARY] + [(pl.DataFrame, e) for e in ANY_LIBRARY]
UNREAD += [
    (pd.DataFrame, pd.date_range("2020", periods=N, tz="Asia/Tokyo")),
    (pd.DataFrame, pd.Categorical(["a", None] * (N // 2))),
    (pd.DataFrame, pd.array(GAPS, dtype="Int64")),
    (pd.DataFrame, IDS * 1j),
    (pd.DataFrame, pd.interval_range(0, N)),
    (pl.DataFrame, pl.Series(range(N), dtype=pl.Int128)),
    (pl.DataFrame, pl.Series([None] * N)),
]


def level(d):
    return d["x"].mean()


def gap(a, b):
    return a["x"].mean() - b["x"].mean()


PROCEDURES = [
    lambda d, e: fb.bootstrap(d, e(level), nan_policy="omit", **K),
    lambda d, e: fb.bootstrap(d, e(level), nan_policy="raise", scheme=fb.Stationary(), **K),
    lambda d, e: fb.bootstrap(d, e(level), nan_policy="omit", by=np.arange(N) % 2, **K),
    lambda d, e: fb.bootstrap(d, e(level), scheme=fb.Cluster(np.arange(N) // 2), method="BCa", **K),
    lambda d, e: fb.jackknife(d, e(level), nan_policy="omit"),
    lambda d, e: fb.permutation_test((d[:10], d[10:]), e(gap), nan_policy="omit", **K),
    lambda d, e: fb.permutation_test((d[:12], d[12:]), e(gap), permutation_type="samples", **K),
    lambda d, e: fb.bootstrap_test((d[:10], d[10:]), e(gap), null="pooled", **K),
    lambda d, e: fb.bootstrap_test(d, e(level), value=4, nan_policy="omit", **K),
]


@settings(max_examples=150)
@given(st.sampled_from(UNREAD), st.sampled_from(PROCEDURES), st.booleans(), st.booleans())
def test_an_unread_column_changes_nothing(unread, procedure, called, first):
    (make, column), engine = unread, OneAtATime if called else lambda f: f
    wider = {"other": column, "x": X} if first else {"x": X, "other": column}
    assert repr(procedure(make(wider), engine)) == repr(procedure(make({"x": X}), engine))


@pytest.mark.parametrize(
    "statistic",
    [
        lambda d: d.iloc[:, 1].mean(),
        lambda d: d.to_numpy()[:, 1].mean(),
        lambda d: d.drop(columns="other").to_numpy().mean(),
        lambda d: d.x.mean() + 1e-9 * np.random.default_rng().random(),
    ],
)
def test_however_the_columns_are_picked(statistic):
    frame = pd.DataFrame({"other": GAPS, "x": X})
    assert fb.jackknife(frame, statistic, nan_policy="omit").statistic == pytest.approx(X.mean())


def test_a_random_statistic_that_reads_every_column():
    def noisy(d):
        return d.to_numpy().mean() + 1e-9 * np.random.default_rng().random()

    frame = pd.DataFrame({"other": GAPS, "x": X})
    found = fb.jackknife(frame, noisy, nan_policy="omit").statistic
    assert found == pytest.approx(frame.dropna().to_numpy().mean())


def test_unread_columns_of_arrays():
    options = {"nan_policy": "omit", **K}
    paired = fb.bootstrap((X, GAPS), lambda x, y: x.mean(), paired=True, **options)
    matrix = fb.bootstrap(np.c_[GAPS, X], lambda m: m[:, 1].mean(), whole_rows=True, **options)
    assert repr(paired) == repr(matrix) == repr(fb.bootstrap(X, lambda x: x.mean(), **K))


@libraries
@engines
@pytest.mark.parametrize(
    "statistic",
    [
        lambda d: (d["x"] * d["y"]).mean(),
        lambda d: np.mean(d["x"].to_numpy() * d["y"].to_numpy()),
        lambda d: (d["y"] < 100).mean() * d["x"].mean(),
    ],
)
def test_a_column_that_is_read_loses_its_gaps(make, engine, statistic):
    frame = make({"x": X, "y": GAPS, "other": np.roll(GAPS, 1)})
    result = fb.bootstrap(frame, engine(statistic), nan_policy="omit", **K)
    assert result.statistic == pytest.approx(X[GAPS == 1].mean())
    assert "Rows: 16 used, 8 omitted for missing values." in repr(result)


def test_rows_that_change_samples_bring_their_gaps():
    a, b = pd.DataFrame({"x": X, "y": GAPS}), pd.DataFrame({"x": X, "y": X})
    options = {"nan_policy": "omit", **K}
    assert "Rows: 24 + 24 used." in repr(
        fb.bootstrap((a, b), lambda a, b: a.x.mean() - b.y.mean(), **options)
    )
    moved = fb.permutation_test((a, b), lambda a, b: a.x.mean() - b.y.mean(), **options)
    assert "Rows: 16 + 24 used, 8 + 0 omitted" in repr(moved)


def test_every_result_counts_its_rows():
    frame, options = pd.DataFrame({"x": X * GAPS, "y": normal(N)}), {"nan_policy": "omit", **K}
    line = {"line": fb.LeastSquares()}
    for result in (
        fb.regression(frame, "y", **options),
        fb.relative_importance(frame, "y", **options),
        fb.prediction_error(fb.LeastSquares(), frame, "y", **options),
        fb.compare_models(line, frame, "y", **options),
        fb.ecdf_band(frame.x, **options),
        fb.bootstrap(frame.x, np.mean, by=np.arange(N) % 2, **options),
    ):
        assert "Rows: 16 used, 8 omitted" in repr(result)
        assert "Rows: 16 used, 8 omitted" in result._repr_html_()
    assert "Rows: 16 to 24 used, 0 to 8 omitted" in repr(fb.bootstrap(frame, np.mean, **options))


def test_an_id_does_not_turn_every_replicate_into_a_tie():
    a, b = pd.DataFrame({"x": X + 1, "id": IDS}), pd.DataFrame({"x": X, "id": IDS + N})
    assert fb.permutation_test((a, b), gap, n_resamples=999, rng=1).pvalue < 0.01


def test_a_read_column_still_sets_the_ties():
    a, b = [36.1, 36.5, 36.1, 36.8, 36.5], [36.9, 36.5, 36.9, 36.8, 36.8]
    frames = [pd.DataFrame({"x": np.add(each, 1e7), "id": IDS[:5]}) for each in (a, b)]
    assert fb.permutation_test(frames, gap).pvalue == pytest.approx(5 / 63)


def test_a_timestamp_switches_no_check_off():
    frame = pd.DataFrame({"x": pd.array(X, dtype="Float64"), "ms": 17 * 10**11 + np.arange(N)})
    with pytest.raises(ValueError, match="depends on the number of rows"):
        fb.bootstrap(frame, lambda d: d.x.sum(), scheme=fb.Subsample(), rng=1)
    result = fb.bootstrap(frame, lambda d: d.x.values.std(), **K)
    assert result.statistic == pytest.approx(frame.x.values.std())


def test_another_series_does_not_set_the_block_length(rng):
    frame = pd.DataFrame({"x": rng.normal(size=300), "slow": autoregression(rng, 0.95, 300)})
    ours, alone = (
        fb.bootstrap(d, level, scheme=fb.Stationary(), **K) for d in (frame, frame[["x"]])
    )
    assert ours.scheme == alone.scheme


def test_names_may_repeat():
    frame = pd.concat([pd.DataFrame({"x": X, "a": GAPS}), pd.DataFrame({"a": X})], axis=1)
    assert fb.bootstrap(frame, level, nan_policy="omit", **K).statistic == pytest.approx(X.mean())
    table = fb.bootstrap(frame.fillna(2), np.mean, **K).to_frame()
    assert list(table["name"]) == ["x", "a", "a"]


def test_partitions_omit_only_what_is_read():
    frame = pd.DataFrame({"x": X * np.roll(GAPS, 1), "other": GAPS})
    parts = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    result = fb.bootstrap(parts, level, nan_policy="omit", **K)
    assert result.statistic == pytest.approx(frame.x.mean())
    assert "Rows: 16 used, 8 omitted" in repr(result)


def test_unread_columns_of_a_wide_matrix():
    values = normal(150, 210)
    values[0] = values[1 + np.arange(105), np.arange(1, 210, 2)] = np.nan
    found = fb.jackknife(values, lambda m: m[:, ::2].mean(), whole_rows=True, nan_policy="omit")
    assert found.statistic == pytest.approx(values[1:, ::2].mean())


def test_columns_are_judged_within_each_group():
    frame = pd.DataFrame({"site": np.arange(N) // 12, "old": X, "new": X * GAPS, "note": GAPS})

    def level_of_site(d):
        return np.mean(d[["old", "new"][np.unique(d["site"]).item()]].to_numpy() > 4)

    found = fb.bootstrap(frame, level_of_site, by="site", nan_policy="omit", **K)
    assert_allclose(found.statistic, [np.mean(X[:12] > 4), np.mean(X[12:][GAPS[12:] == 1] > 4)])


STATUS = [None if np.isnan(gap) else "ok" for gap in GAPS]


@pytest.mark.parametrize(
    ("data", "statistic"),
    [
        (pd.DataFrame({"x": X, "s": STATUS}), lambda d: d.x[d.s != "void"].mean()),
        (pd.DataFrame({"x": X, "s": STATUS}), lambda d: d.x[~d.s.isin(["void"])].mean()),
        (pd.DataFrame({"x": X, "s": GAPS}), lambda d: d.query("s != 999").x.mean()),
        (
            pl.DataFrame({"x": X, "s": STATUS}),
            lambda d: d.filter(pl.col("s").ne_missing("void"))["x"].mean(),
        ),
        ((X, np.array(STATUS)), lambda x, s: x[s != "void"].mean()),
    ],
)
def test_a_column_that_is_compared_with_an_absent_label_is_read(data, statistic):
    found = fb.jackknife(data, statistic, paired=True, nan_policy="omit")
    assert found.statistic == pytest.approx(X[GAPS == 1].mean())
