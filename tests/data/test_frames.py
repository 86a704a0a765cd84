"""Frames, dicts of statistics, and groups."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from functions import COLUMNS, X
from support import engines, libraries, quietly

import fastboot as fb


def rate(d):
    return d["clicks"].sum() / d["views"].sum()


@libraries
@engines
def test_a_frame_equals_its_arrays(make, engine):
    clicks, views = COLUMNS["clicks"], COLUMNS["views"]
    result = fb.bootstrap(make(COLUMNS), engine(rate), n_resamples=99, rng=0)
    own = [clicks[i].sum() / views[i].sum() for i in fb.indices(len(views), 99, rng=0)]
    np.testing.assert_allclose(result.bootstrap_distribution, own)
    assert type(result.to_frame()) is make


@engines
def test_a_dict_shares_its_resamples_and_keeps_its_names(engine):
    statistics = {"mean": np.mean, "cv": engine(lambda x: x.std() / x.mean()), "mid": np.median}
    result = fb.bootstrap(X, statistics, n_resamples=99, rng=0)
    for row, function in zip(result.bootstrap_distribution, statistics.values(), strict=True):
        np.testing.assert_allclose(row, [function(X[i]) for i in fb.indices(len(X), 99, rng=0)])
    assert list(result.to_frame()["name"]) == list(statistics)
    assert list(fb.jackknife(X, {"a": np.mean, "b": np.var}).to_frame()["name"]) == ["a", "b"]


def test_one_entry_cannot_change_what_the_next_sees():
    statistics = {"zeroed": lambda x: x.fill(0) or x.mean(), "mean": lambda x: x.mean()}
    with quietly():
        assert fb.bootstrap(X, statistics, n_resamples=9).statistic.tolist() == [0, X.mean()]


def test_a_dict_of_reductions_on_columns():
    frame = pd.DataFrame(COLUMNS)[["x", "y"]]
    table = fb.bootstrap(frame, {"mean": np.mean, "sd": np.std}, rng=0).to_frame()
    assert list(table["name"]) == ["mean[x]", "mean[y]", "sd[x]", "sd[y]"]
    np.testing.assert_allclose(table["statistic"], [*frame.mean(), *frame.std(ddof=0)])


def test_a_returned_series_names_the_outputs():
    result = fb.bootstrap(pd.DataFrame(COLUMNS), lambda d: d[["x", "y"]].mean(), n_resamples=99)
    assert list(result.to_frame()["name"]) == ["x", "y"]


@libraries
@engines
def test_groups(make, engine):
    columns = COLUMNS | {"arm": np.r_[["z"], COLUMNS["arm"][1:]]}
    result = fb.bootstrap(make(columns), engine(rate), by="arm", n_resamples=200, rng=0)
    table = result.to_frame()
    assert list(table["arm"]) == ["a", "b", "z"]
    assert list(table["note"]) == ["", "", "too few rows"]
    frame = pd.DataFrame(columns)
    expected = [rate(frame[frame.arm == arm]) for arm in "ab"]
    np.testing.assert_allclose(result.statistic, [*expected, np.nan])
    assert "too few rows" in str(pickle.loads(pickle.dumps(result)))


def test_groups_have_their_own_errors_and_streams(rng):
    x = rng.normal(size=200)
    frame = pd.DataFrame({"g": [2, 1] * 200, "h": "same", "x": np.c_[3 * x, x].ravel()})
    result = fb.bootstrap(frame, np.mean, by=["g", "h"], rng=0)
    assert result.to_frame()[["g", "h", "name"]].values.tolist() == [
        [1, "same", "x"],
        [2, "same", "x"],
    ]
    np.testing.assert_allclose(result.standard_error[:, 0], x.std() / 200**0.5 * np.r_[1, 3], 0.03)
    assert abs(np.corrcoef(result.bootstrap_distribution[:, 0])[0, 1]) < 0.05


def test_groups_continue():
    def run(n_resamples, **options):
        return fb.bootstrap(
            pd.DataFrame(COLUMNS), rate, by="arm", n_resamples=n_resamples, **options
        )

    longer = run(50, bootstrap_result=run(100, rng=0))
    assert np.array_equal(longer.bootstrap_distribution, run(150, rng=0).bootstrap_distribution)


@pytest.mark.parametrize(
    ("data", "by", "message"),
    [
        (pd.DataFrame(COLUMNS), "site", "does not have"),
        (X, "arm", "does not have"),
        (pd.DataFrame(COLUMNS), COLUMNS["arm"][1:], "one value for each"),
        (pd.DataFrame({"g": ["a", None, "a"], "x": [1, 2, 3]}), "g", "missing label"),
    ],
)
def test_bad_groups(data, by, message):
    with pytest.raises(ValueError, match=message):
        fb.bootstrap(data, lambda d: len(d), by=by)


def test_a_group_too_small_for_its_function_gets_a_note():
    def last_gap(d):
        return np.diff(d["x"])[-1]

    frame = pd.DataFrame({"g": [0] * 38 + [1] * 2, "x": X})
    result = fb.bootstrap(frame, last_gap, by="g", method="BCa", n_resamples=99, rng=0)
    assert list(result.to_frame()["note"]) == ["", "too few rows"]
    with pytest.raises(KeyError, match="In the group"):
        fb.bootstrap(frame, lambda d: d["y"].mean(), by="g")


def test_polars_data_gives_a_polars_table():
    table = fb.bootstrap(pl.Series(X), {1: np.mean, "sd": np.std}).to_frame()
    assert table["name"].to_list() == ["1", "sd"]
    assert type(table) is pl.DataFrame
