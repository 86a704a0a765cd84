"""Data as users hold it gives the result of a clean array, or a message that names the cause."""

import array
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from support import OneAtATime, both_engines

import fastboot as fb

VALUES = [3, 1, 4, 1, 5, 9, 2, 6]


def read_only(values):
    values.flags.writeable = False
    return values


@both_engines
@pytest.mark.parametrize(
    "sample",
    [
        VALUES,
        tuple(VALUES),
        array.array("i", VALUES),
        [Decimal(each) for each in VALUES],
        *(np.array(VALUES, dtype=dtype) for dtype in ("u1", "i8", "f4", ">f8", ">i2", "g", "O")),
        np.repeat(np.array(VALUES, float), 2)[::2],
        np.array(VALUES[::-1], float)[::-1],
        read_only(np.array(VALUES, float)),
        np.ma.array(VALUES),
        pd.Series(VALUES, index=range(8, 0, -1)),
        pd.Series(VALUES, dtype="Int64"),
        pd.Series(VALUES, dtype="category"),
        pd.Index(VALUES),
        pl.Series(VALUES),
    ],
)
def test_containers(sample, engine):
    expected = fb.bootstrap(np.array(VALUES, float), np.mean, n_resamples=99, rng=0)
    for data in (sample, (sample,)):
        result = fb.bootstrap(data, engine(np.mean), n_resamples=99, rng=0)
        assert result.confidence_interval == pytest.approx(expected.confidence_interval)
        assert result.bootstrap_distribution.dtype == np.float64


@both_engines
@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (np.ma.masked_equal([1, 2, 3, 4, -999], -999), (1.5, 3.5)),
        ([1, 2, None, 3, 4], (1.5, 3.5)),
        ([1, 2, np.nan, 3, 4], (1.5, 3.5)),
        (pd.Series([1, 2, 3, 4, pd.NA]), (1.5, 3.5)),
        (pd.array([1, 2, 3, 4, None], dtype="Int8"), (1.5, 3.5)),
        (pl.Series([None, 1, 2, 3, 4]), (1.5, 3.5)),
        (pd.Series([True, False, None, True, True], dtype="boolean"), (0.25, 1)),
        (pl.Series([True, False, None, True, True]), (0.25, 1)),
    ],
)
def test_missing_values(sample, expected, engine):
    with pytest.warns(RuntimeWarning, match="1 missing.*nan_policy='omit'") as caught:
        result = fb.bootstrap(sample, engine(np.mean), rng=0)
    assert [each.filename for each in caught] == [__file__]
    assert np.isnan([*result.confidence_interval, result.standard_error]).all()
    omitted = fb.bootstrap(sample, engine(np.mean), nan_policy="omit", n_resamples=10**5, rng=0)
    assert omitted.interval(method="BCa") == expected
    with pytest.raises(ValueError, match="missing"):
        fb.bootstrap(sample, engine(np.mean), nan_policy="raise")


def test_omitting_drops_whole_pairs(rng):
    x, y = rng.normal(size=(2, 20))
    x[0] = y[1] = np.nan
    options = {"paired": True, "rng": 0}
    omitted = fb.bootstrap((x, y), fb.stat.pearson, nan_policy="omit", **options)
    complete = fb.bootstrap((x[2:], y[2:]), fb.stat.pearson, **options)
    assert omitted.confidence_interval == complete.confidence_interval


@both_engines
def test_each_column_omits_its_own_rows(engine, rng):
    x = rng.normal(size=(15, 2, 2))
    x[:3, 0, 1] = np.nan
    statistic, options = engine(fb.stat.quantile([0.3, 0.6])), {"nan_policy": "omit", "rng": 0}
    first = fb.bootstrap((x,), statistic, n_resamples=100, **options)
    result = fb.bootstrap((x,), statistic, n_resamples=99, bootstrap_result=first, **options)
    errors = fb.jackknife((x,), engine(np.mean), nan_policy="omit").standard_error
    for lane in np.ndindex(2, 2):
        own = x[:, *lane][~np.isnan(x[:, *lane])]
        alone = fb.bootstrap(own, statistic, n_resamples=199, rng=0)
        np.testing.assert_array_equal(
            result.confidence_interval.low[:, *lane], alone.confidence_interval.low
        )
        assert errors[lane] == pytest.approx(own.std(ddof=1) / np.sqrt(len(own)))


def test_a_missing_value_spoils_only_its_column(rng):
    x = rng.normal(size=(15, 2))
    x[0, 0] = np.nan
    with pytest.warns(RuntimeWarning, match="missing"):
        result = fb.bootstrap((x,), np.mean, rng=0)
    assert np.isnan(result.confidence_interval.low).tolist() == [True, False]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_is_reduced_by_column_or_passed_whole(library, rng):
    a, b = rng.normal(size=(2, 12))
    frame, options = library.DataFrame({"a": a, "b": b}), {"n_resamples": 50, "rng": 0}
    columns = fb.bootstrap(frame, np.mean, **options)
    assert isinstance(columns.to_frame(), library.DataFrame)
    assert list(columns.to_frame()["name"]) == ["a", "b"]
    whole = fb.bootstrap(frame, OneAtATime(lambda d: d["b"].mean()), **options)
    np.testing.assert_allclose(whole.bootstrap_distribution, columns.bootstrap_distribution[1])


def test_paired_samples_of_other_shapes_are_whole_rows(rng):
    X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    fit = OneAtATime(lambda X, y: np.linalg.lstsq(X, y)[0])
    result = fb.bootstrap((X, y), fit, paired=True, n_resamples=30, rng=0)
    expected = [fit(X[rows], y[rows]) for rows in fb.indices(20, 30, rng=0)]
    np.testing.assert_allclose(result.bootstrap_distribution.T, expected)


def test_text_reaches_a_callable():
    result = fb.bootstrap(list("aabab"), OneAtATime(lambda x: np.mean(x == "a")), rng=0)
    assert result.statistic == 0.6


X = [1.0, 2.0, 4.0, 8.0]


@pytest.mark.parametrize(
    ("data", "statistic", "options", "error", "message"),
    [
        (X, np.mean, {"confidence_level": 95}, ValueError, "`confidence_level`.*0.95"),
        ((X, X), np.mean, {}, TypeError, "`statistic`.*mean_difference"),
        ((X, X), fb.stat.pearson, {}, ValueError, "paired=True"),
        ((X, X), fb.stat.auc, {"paired": True}, ValueError, "two classes"),
        (X, np.max, {}, ValueError, "Subsample"),
        (X, fb.stat.quantile(0), {}, ValueError, "Subsample"),
        (X, max, {}, ValueError, "Subsample"),
        (X, partial(np.percentile, q=100, method="hazen"), {}, ValueError, "Subsample"),
        ((X, X), stats.pearsonr, {}, ValueError, "paired=True"),
        ((X, X), partial(fb.stat.pearson, axis=0), {}, ValueError, "paired=True"),
        (np.ones((5, 1)), np.mean, {}, ValueError, r"\(array,\)"),
        (pd.DataFrame({"t": pd.to_datetime(X), "x": X}), np.mean, {}, TypeError, "numeric columns"),
        (pd.DataFrame({"a": X, "b": np.nan}), np.mean, {"nan_policy": "omit"}, ValueError, "'b'"),
        (X, 3, {}, TypeError, "`statistic` must be a callable"),
        (X, "typical", {}, ValueError, "`statistic` must be one of 'mean'"),
        (X, np.mean, {"method": "abc"}, ValueError, "`method`.*'BCa'"),
        (X, np.mean, {"n_resamples": 0}, ValueError, "`n_resamples`"),
        (X, np.mean, {"n_resamples": 1.5}, ValueError, "`n_resamples`"),
        (X, np.mean, {"n_resamples": 10**12}, MemoryError, "`n_resamples`.*24,000 GB"),
        (X, np.mean, {"workers": 0}, ValueError, "`workers`"),
        (X, np.mean, {"nan_policy": "drop"}, ValueError, "`nan_policy`"),
        (X, np.mean, {"rng": "seed"}, TypeError, "`rng`"),
        (X, np.mean, {"rng": 1, "random_state": 1}, TypeError, "not both"),
        (X, np.mean, {"axis": 1}, ValueError, "`axis`"),
        ([], np.mean, {}, ValueError, "`data`"),
        ([1.0], np.mean, {}, ValueError, "at least 2"),
        ([1.0, np.nan], np.mean, {"nan_policy": "omit"}, ValueError, "once missing"),
        ({"a": X}, np.mean, {}, ValueError, "`data`"),
        (([[1, 2], [3]],), np.mean, {}, ValueError, "ragged"),
        (["a", "b"], np.mean, {}, TypeError, "real numbers"),
        ([1j, 2j], np.mean, {}, TypeError, "real numbers"),
        ((X, X[1:]), fb.stat.pearson, {"paired": True}, ValueError, "one length"),
        (X, OneAtATime(lambda x: None), {}, TypeError, "must return real numbers"),
        (X, OneAtATime(np.unique), {}, ValueError, "one shape"),
        (X, lambda x, axis: np.sort(x)[0], {}, ValueError, "vectorized=False"),
        (
            (pd.Series(X), pd.Series(X, index=[3, 2, 1, 0])),
            fb.stat.pearson,
            {"paired": True},
            ValueError,
            "different indexes",
        ),
    ],
)
def test_mistakes_are_named(data, statistic, options, error, message):
    with pytest.raises(error, match=message):
        fb.bootstrap(data, statistic, **options)


def test_missing_values_inside_lists():
    row = np.ma.array([1, 2, 99, 3], mask=[0, 0, 1, 0])
    assert fb.jackknife(([row, row],), np.mean, axis=1, nan_policy="omit").statistic[0] == 2
    share = OneAtATime(lambda x: np.mean(x == "a"))
    assert fb.jackknife([*"abca", np.nan], share, nan_policy="omit").statistic == 0.5


def test_frames_are_matched_by_name_and_widened():
    frame = pd.DataFrame({"a": X, "b": np.add(X, 10)}, dtype=np.float32)
    difference = fb.jackknife((frame, frame[["b", "a"]]), fb.stat.mean_difference)
    assert difference.statistic.tolist() == [0, 0]
    assert fb.jackknife(frame, OneAtATime(lambda d: d["a"].dtype.itemsize)).statistic == 8


def test_a_callable_may_reuse_its_output():
    out = np.empty(1)
    result = fb.jackknife(X, OneAtATime(lambda x: np.add.reduce(x, keepdims=True, out=out)))
    assert result.values.tolist() == [[14, 13, 11, 7]]
    assert out.flags.writeable


def test_a_late_interval_is_of_the_frame_as_it_was(rng):
    frame, mean = pd.DataFrame({"a": rng.exponential(size=9)}), OneAtATime(lambda d: d.a.mean())
    first, bca = (fb.bootstrap(frame, mean, method=m, n_resamples=99, rng=0) for m in ("BC", "BCa"))
    frame["a"] *= -1
    assert first.interval(method="BCa") == bca.confidence_interval
