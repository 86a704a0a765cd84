"""Labels keep their identity, type and order; frames are joined by the names of their columns."""

import datetime
import signal
import time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import engines, libraries, normal

import fastboot as fb

X = normal(24)
K = {"n_resamples": 20, "rng": 1}
LONG = [2**60 + i // 2 for i in range(24)]


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([*map(Decimal, LONG), None]),
        pd.Series([*(each * 1000 for each in LONG), None], dtype=object),
        pd.Series([*LONG, None], dtype="Int64"),
        pd.Categorical([*LONG, None]),
        pl.Series([*LONG, None]),
        pl.Series([*LONG, None], dtype=pl.Int128),
        np.ma.masked_equal([*LONG, 0], 0),
        [*LONG, None],
        [*(each if each % 2 else str(each + 1) for each in LONG), None],
    ],
)
def test_long_integers_stay_distinct(labels):
    x = np.append(X, np.nan)
    ours = fb.jackknife(x, np.mean, scheme=fb.Cluster(labels), nan_policy="omit")
    theirs = fb.jackknife(X, np.mean, scheme=fb.Cluster(np.arange(24) // 2))
    assert ours.values.tolist() == theirs.values.tolist()


def test_samples_may_hold_their_labels_in_other_types():
    labels = [np.array(LONG[:12]), np.array(LONG[12:], dtype=np.uint64)]
    result = fb.jackknife((X[:12], X[12:]), fb.stat.mean_difference, scheme=fb.Cluster(labels))
    assert len(result.values) == 12


DAYS = pd.date_range("2020-01-01", periods=2, tz="Asia/Tokyo")


@pytest.mark.parametrize(
    ("make", "labels"),
    [
        (pd.DataFrame, list(DAYS)),
        (pl.DataFrame, list(DAYS.to_pydatetime())),
        (pd.DataFrame, [2**70, 2**70 + 1]),
        (pl.DataFrame, [2**62, 2**62 + 1]),
        (pd.DataFrame, [1, datetime.date(2020, 1, 1), "1"]),
        (pd.DataFrame, [(1, "a"), (1, "b")]),
        (pd.DataFrame, list(pd.period_range("2020", periods=2, freq="M"))),
    ],
)
def test_groups_keep_their_labels(make, labels):
    frame = make({"g": labels[::-1] * (24 // len(labels)), "x": X})
    result = fb.bootstrap(frame, np.mean, by="g", **K)
    shown = list(result.to_frame()["g"])
    assert (shown, list(map(str, shown))) == (labels, list(map(str, labels)))
    assert result[labels[-1]]["x"].statistic == pytest.approx(X[:: len(labels)].mean())


DOSES = ["low", "mid", "high"]
ORDERED = [
    pd.DataFrame({"dose": pd.Categorical(DOSES[::-1] * 8, ["none", *DOSES]), "x": X}),
    pl.DataFrame({"dose": pl.Series(DOSES[::-1] * 8, dtype=pl.Enum(["none", *DOSES])), "x": X}),
]


@pytest.mark.parametrize("frame", ORDERED)
def test_categories_keep_their_order(frame):
    result = fb.bootstrap(frame, np.mean, by="dose", **K)
    assert list(result.to_frame()["dose"]) == DOSES
    assert result.to_frame()["dose"].dtype == frame["dose"].dtype
    as_text = fb.bootstrap(X, np.mean, by=DOSES[::-1] * 8, **K)
    assert result["low", "x"].confidence_interval == as_text["low"].confidence_interval

    fit = fb.regression(frame, "x", **K)
    assert fit.names == ("intercept", "dose[mid]", "dose[high]")
    assert fit["intercept"].statistic == pytest.approx(X[2::3].mean())
    assert fit.predict(pd.DataFrame({"dose": ["high"]})).statistic == pytest.approx([X[::3].mean()])


def test_ways_to_give_groups():
    g = np.array(list("ab") * 12)
    frame = pd.DataFrame({5: X, 0: g})
    expected = fb.bootstrap(frame, np.mean, by=0, **K).statistic.ravel().tolist()
    for data, by in [
        (frame, frame.columns[1]),
        (frame[[5]], g),
        (frame[[5]], [frame[0]]),
        (X, list(g)),
        (frame.set_index(0).rename_axis("g"), "g"),
    ]:
        assert fb.bootstrap(data, np.mean, by=by, **K).statistic.ravel().tolist() == expected


def test_a_small_group_reports_its_own_error():
    frame = pd.DataFrame({"g": np.arange(15) // 5, "x": [*range(14), "n/a"]})
    with pytest.warns(RuntimeWarning, match="raised ValueError.*n/a"):
        result = fb.bootstrap(frame, lambda d: d.x.astype(float).mean(), by="g", **K)
    assert [note[:10] for note in result.to_frame().note] == ["", "", "ValueError"]


@libraries
def test_a_group_with_no_selected_rows_is_undefined(make):
    frame = make({"x": X, "g": np.arange(24) < 8, "r": np.arange(24) > 8})

    def mean(d):
        return (d[d.r] if make is pd.DataFrame else d.filter(pl.col("r")))["x"].mean()

    with pytest.warns(RuntimeWarning, match="undefined"):
        assert np.isnan(fb.bootstrap(frame, mean, by="g", **K).statistic).tolist() == [False, True]


@libraries
@engines
@pytest.mark.parametrize(
    "second",
    [
        {"k": np.arange(12), "x": X[12:]},
        {"x": np.arange(12), "k": np.arange(12)},
        {"x": X[12:], "k": list("abc") * 4, "extra": X[:12]},
        {"x": X[12:]},
    ],
    ids=["order", "integers", "other unread columns", "fewer"],
)
def test_frames_are_pooled_by_name(make, engine, second):
    frames = make({"x": X[:12], "k": np.arange(12)}), make(second)
    for run in (
        lambda *a: fb.permutation_test(*a, **K),
        lambda *a: fb.permutation_test(*a, permutation_type="samples", **K),
        lambda *a: fb.bootstrap_test(*a, null="second", **K),
    ):
        ours = run(frames, engine(lambda a, b: a["x"].mean() - b["x"].mean()))
        theirs = run((X[:12], second["x"]), fb.stat.mean_difference)
        np.testing.assert_allclose(ours.null_distribution, theirs.null_distribution, atol=1e-12)


def test_frames_that_share_some_names_are_not_crossed():
    a = pd.DataFrame({"x": X, "y": X + 100})
    b = a[["y", "x"]].rename(columns={"x": "X"})
    with pytest.raises(ValueError, match="only some of their columns"):
        fb.permutation_test((a, b), fb.stat.mean_difference, **K)
    with pytest.raises(ValueError, match="only some have the column 'x'"):
        fb.permutation_test((a, b), lambda a, b: a.x.mean() - b.X.mean(), **K)


@pytest.mark.processes
def test_ctrl_c_while_text_labels_are_coded(rng):
    n = 3_000_000
    scheme = fb.Cluster(rng.integers(n // 5, size=n).astype("U21"))
    x, beats = normal(n), [time.process_time()]
    before = signal.signal(signal.SIGALRM, lambda *_: beats.append(time.process_time()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        fb.bootstrap(x, np.mean, scheme=scheme, n_resamples=20, rng=1, workers=1)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert np.diff(beats).max() < 0.5  # the longest time in which no handler could run


def test_a_tuple_of_one_label_is_picked_by_that_label():
    result = fb.bootstrap([1, 2, 6], {("p",): np.mean, ("q",): np.sum}, rng=0)
    assert result["q"].statistic == result[("q",)].statistic == 9


def test_a_column_of_lists_does_not_stop_a_constant_permutation_test():
    a = pd.DataFrame({"x": [1, 2, 3], "tags": [[1], [2], [3]]})
    assert fb.permutation_test((a, a), lambda a, b: a.x.sum() + b.x.sum()).pvalue == 1


def test_a_matrix_without_samples_is_named():
    with pytest.raises(ValueError, match="at least one sample"):
        fb.bootstrap(np.empty((0, 3)), np.mean)


@pytest.mark.parametrize("dtype", [pl.Time, pl.Duration("ns")])
def test_times_a_nanosecond_apart_are_different_labels(dtype):
    codes = np.arange(24) % 3
    by_time = fb.bootstrap(X, np.mean, scheme=fb.Stratified(pl.Series(codes).cast(dtype)), **K)
    by_code = fb.bootstrap(X, np.mean, scheme=fb.Stratified(codes), **K)
    np.testing.assert_array_equal(by_time.bootstrap_distribution, by_code.bootstrap_distribution)


@pytest.mark.parametrize("missing", [None, np.nan])
def test_missing_strings_of_numpy(missing):
    labels = np.array(["a", "b", missing] * 8, dtype=np.dtypes.StringDType(na_object=missing))
    with pytest.raises(ValueError, match="8 missing label"):
        fb.bootstrap(X, np.mean, by=labels)
