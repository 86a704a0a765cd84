"""A formula sees the user's frame as it is. The reference is formulaic, or exact arithmetic."""

import pickle
import threading
import warnings
from functools import partial

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fastboot as fb

fit = partial(fb.regression, n_resamples=9, method="percentile", rng=0)
N = 150
GRADES = ["low", "mid", "high"]


def frame(seed=0):
    rng = np.random.default_rng(seed)
    data = {
        "x": rng.uniform(1, 5, N),
        "z": rng.normal(size=N),
        "k": rng.integers(1, 4, N),
        "age": rng.integers(18, 70, N),
        "user": rng.integers(2**60, 2**62, N),
        "flag": rng.random(N) < 0.5,
        "g": rng.choice(["a", "b", "c"], N),
        "grade": pd.Categorical(rng.choice(GRADES, N), GRADES, ordered=True),
        "t": pd.date_range("2024-01-01", periods=N, freq="5h", tz="America/New_York"),
    }
    return pd.DataFrame(data).assign(y=data["x"] + rng.normal(size=N))


DATA = frame()


def least_squares(y, *columns):
    design = np.column_stack([np.ones(len(y)), *columns]).astype(float)
    scales = np.abs(design).max(axis=0)
    return np.linalg.lstsq(design / scales, np.asarray(y, float))[0] / scales


# Terms of different groups are linearly independent.
TERMS = [
    ["x", "np.log(x)", "center(x)", "I(x**2)", "bs(x, df=4)", "poly(x, 2)", "scale(x)", "{1 / x}"],
    ["z", "z:g", "z * flag", "I(z * age)", "np.where(z > 0, z, 0)", "z:age"],
    ["C(k)", "k", "C(k, contr.sum)", "I(k == 2)", "C(k, contr.treatment(3))", "C(k > 1)"],
    ["I(user % 3 == 0)", "I(user & 1)", "C(user % 4)"],
    ["grade", "I(grade >= 'mid')", "C(grade, contr.poly)", "I(grade.cat.codes)", "C(grade)"],
    ["I(t.dt.hour >= 18)", "C(t.dt.day % 7)", "I((t - t.dt.normalize()).dt.seconds)"],
    ["age", "I(age**2)", "I(age // 10)", "np.sqrt(age)"],
]
RESPONSES = ["y", "np.exp(y / 4)", "I(y - baseline)", "I(y > 3)"]
ROWS = [
    lambda d: d,
    lambda d: d.sort_values("z"),
    lambda d: d[d.z > -1],
    lambda d: d.set_axis([f"row {i}" for i in range(len(d))]),
    lambda d: d.set_index(["g", "age"], drop=False),
    lambda d: d.set_axis(np.arange(len(d)) % 40),
]
TYPES = [
    lambda d: d,
    lambda d: d.astype({"k": "int8", "age": "int32", "g": object}),
    lambda d: d.astype({"k": "Int64", "user": "Int64", "g": "category"}),
    lambda d: d.astype({"user": "uint64", "flag": "uint8"}),
]


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 60))]
)
def test_random_formulas_agree_with_formulaic(seed):
    rng = np.random.default_rng(seed)

    def one_of(options):
        return options[rng.integers(len(options))]

    data = one_of(ROWS)(one_of(TYPES)(frame(seed)))
    if data.index.is_unique and rng.random() < 0.4:  # formulaic drops rows by their labels
        data = data.assign(y=data.y.mask(rng.random(len(data)) < 0.05))
    baseline = 2 * data.x
    terms = [one_of(TERMS[i]) for i in rng.permutation(len(TERMS))[: rng.integers(1, 5)]]
    text = f"{one_of(RESPONSES[: 4 - data.y.hasnans])} ~ {' + '.join(terms)}"
    y, X = formulaic.model_matrix(text, data, context={"baseline": baseline})
    with warnings.catch_warnings(action="ignore"):  # a resample may be singular
        result = pickle.loads(pickle.dumps(fit(text, data, nan_policy="omit")))
        predicted = result.predict(data[data.y.notna()][::-7])
    assert result.names[1:] == tuple(X.columns[1:])
    design = X.to_numpy(float)
    coefficients = least_squares(y.iloc[:, 0], design[:, 1:])
    assert_allclose(result.statistic, coefficients, rtol=1e-7, atol=1e-10)
    assert_allclose(predicted.statistic, design[::-7] @ coefficients, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("rows", ROWS[1:3])
def test_a_series_from_before_the_rows_changed_is_matched_by_label(rows):
    baseline, data = 2 * DATA.x, rows(DATA)  # noqa: F841
    assert_allclose(
        fit("I(y - baseline) ~ x", data).statistic, least_squares(data.y - 2 * data.x, data.x)
    )


def test_a_lone_series_with_another_index_is_refused():
    outside = DATA.z  # noqa: F841
    with pytest.raises(ValueError, match="outside and the data have different indexes"):
        fit("y ~ outside", DATA.sort_values("x"))


@pytest.mark.parametrize("term", ["I(x * outside)", "outside", "I(outside.to_numpy())"])
def test_values_from_outside_cannot_predict(term):
    outside = DATA.z  # noqa: F841
    with pytest.raises(ValueError, match="from outside the data"):
        fit(f"y ~ {term}", DATA).predict(DATA)


def test_a_series_may_be_a_table_to_look_up():
    def fitted(prices):
        return fit("y ~ I(g.map(prices))", DATA)

    result = pickle.loads(pickle.dumps(fitted(pd.Series({"a": 1, "b": 2, "c": 7}))))
    assert_allclose(result.predict({"g": "c"}).statistic, result.statistic @ [1, 7])


def test_polars_keeps_zones_orders_and_digits():
    users = DATA.user.tolist()
    data = pl.DataFrame({"y": DATA.y.to_numpy(), "user": [None, *users[1:]]}).with_columns(
        t=pl.Series(DATA.t.dt.tz_convert(None).to_numpy()).dt.convert_time_zone("America/New_York"),
        grade=pl.Series(DATA.grade.tolist(), dtype=pl.Enum(GRADES)),
    )
    text = "y ~ I(t.dt.hour >= 18) + I(grade >= 'mid') + C(user % 3)"
    found, expected = fit(text, data, nan_policy="omit"), fit(text, DATA[1:])
    assert found.names == expected.names
    assert_allclose(found.statistic, expected.statistic)


def test_new_times_are_read_in_the_zone_of_the_fit():
    result = fit("y ~ I(t.dt.hour)", DATA)
    in_tokyo = DATA.assign(t=DATA.t.dt.tz_convert("Asia/Tokyo"))
    assert_allclose(result.predict(in_tokyo).statistic, result.predict(DATA).statistic)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "uint64", "Int64", object])
@pytest.mark.parametrize(
    ("term", "exact"),
    [
        ("I(age * age * age**10)", lambda age: age**12),
        ("np.log(age**12)", lambda age: 12 * np.log(age)),
        ("I(age**12 > 1e20)", lambda age: age**12 > 1e20),
        ("I(age**12 % 7)", lambda age: age**12 % 7),
        ("I(age & 6)", lambda age: age & 6),
        ("I(30 - age)", lambda age: 30 - age),
        ("I(age**-1)", lambda age: 1 / age),
    ],
)
def test_integers_do_not_overflow(term, exact, dtype):
    expected = least_squares(DATA.y, [float(exact(age)) for age in DATA.age.tolist()])
    assert_allclose(fit(f"y ~ {term}", DATA.astype({"age": dtype})).statistic, expected)


def test_bits_beside_a_power():
    expected = least_squares(DATA.y, (DATA.k & 2) * DATA.age.astype(float) ** 12)
    assert_allclose(fit("y ~ I((k & 2) * age**12)", DATA).statistic, expected)


def test_a_lag_sees_the_rows_that_are_omitted():
    data = DATA.assign(y=DATA.y.mask(DATA.index == 5), z=DATA.z.mask(DATA.index == 20))
    kept = data.assign(lagged=data.z.shift(), centred=data.z - data.z.mean()).dropna()
    result = fit("y ~ lag(z) + center(z)", data, nan_policy="omit")
    assert_allclose(result.statistic, least_squares(kept.y, kept.lagged, kept.centred))


def test_a_missing_value_is_not_a_false_condition():
    data = DATA.assign(z=DATA.z.mask(DATA.index < 9))
    result = fit("y ~ I(z > 0)", data, nan_policy="omit")
    assert_allclose(result.statistic, least_squares(DATA.y[9:], DATA.z[9:] > 0))


def test_rows_with_one_label_are_omitted_one_by_one():
    data = DATA.set_axis(np.arange(N) % 3)
    assert (data.x < 1.5).any()
    result = fit("np.log(x - 1.5) ~ C(k)", data, nan_policy="omit")
    assert_allclose(result.statistic, fit("np.log(x - 1.5) ~ C(k)", DATA[DATA.x > 1.5]).statistic)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ age + I(age^2)", r"I\(age\*\*2\)"),
        ("y ~ x + I(x^2)", r"I\(x\*\*2\)"),
        ("y ~ I(age^2 > 900)", r"age\*\*2"),
        ("y ~ I(age^k)", r"age\*\*k"),
        ("y ~ age + age**2", r"I\(age\*\*2\)"),
        ("y ~ age + age^2", r"I\(age\*\*2\)"),
        ("y ~ age + age:age", r"I\(age\*\*2\)"),
        ("y ~ age * age", r"I\(age\*\*2\)"),
        ("y ~ np.log(x)**2", r"I\(np.log\(x\)\*\*2\)"),
        ("y**2 ~ x", r"I\(y\*\*2\)"),
        ("y ~ z:x:x", r"I\(x\*\*2\)"),
        ("y ~ x * z * x", r"I\(x\*\*2\)"),
        ("y ~ x + 1/z", "does not divide"),
        ("y ~ x - offset(z)", "subtract an offset"),
        ("y - z ~ x", r"I\(y - z\)"),
        ("y ~ x:offset(z)", "offset is in the interaction"),
        ("y ~ C(g, levels=['a', 'b'])", "level that the fit lacks, 'c'"),
        ("y ~ C(age):C(k):g", "cells"),
        ("y ~ I(x.mean())", "a value for each row"),
        ("y ~ np.log(user % 3 + 1)", "long integers"),
        ("y ~ I((age & 62)**12)", "long integers"),
    ],
)
def test_what_would_mean_something_else_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        fit(text, DATA)


def test_the_operators_keep_their_usual_uses():
    assert fit("y ~ (x + z)**2", DATA).names == ("intercept", "x", "z", "x:z")
    assert "x:z" in fit("y ~ (g * x):(g * z)", DATA).names
    assert len(fit("y ~ .^2", DATA[["y", "x", "z"]]).names) == 4
    either = fit("y ~ I(flag ^ (z > 0))", DATA)
    assert_allclose(either.statistic, least_squares(DATA.y, DATA.flag != (DATA.z > 0)))


def test_a_dirty_cell_among_repeated_numbers_is_named():
    data = pd.DataFrame({"y": np.arange(301) % 7, "age": [*map(str, np.arange(300) % 50), "?"]})
    with pytest.raises(ValueError, match=r"age is a factor with .* such as '\?'"):
        fit("y ~ age", data)


@pytest.mark.parametrize("n", [N, 5000])
def test_one_dirty_cell_is_named(n):
    data = pd.DataFrame({"y": np.arange(n) % 7, "price": [*map(str, range(n - 1)), "n/a"]})
    for arguments in ("y ~ price", data), (data, "y"):
        with pytest.raises(ValueError, match=r"price is a factor with .* such as 'n/a'"):
            fit(*arguments)


def test_an_offset_in_a_formula():
    data = DATA.assign(offset=DATA.z / 10)
    by_formula = fit("k ~ z + offset(np.log(x)) + offset(offset)", data, family="poisson")
    mixed = fit("k ~ z + offset(np.log(x))", data, family="poisson", offset="offset")
    total = np.log(data.x) + data.offset
    by_argument = fit("k ~ z", data, family="poisson", offset=total)
    for result in by_formula, mixed, pickle.loads(pickle.dumps(by_formula)):
        assert_allclose(result.bootstrap_distribution, by_argument.bootstrap_distribution)
        assert_allclose(
            result.predict(data[:3]).statistic,
            by_argument.predict(data[:3], offset=total[:3]).statistic,
        )
    with pytest.raises(ValueError, match="only `regression`"):
        fb.prediction_error("y ~ z + offset(x)", data)


@pytest.mark.parametrize("rows", [*ROWS[1:], lambda d: d.set_index("t")])
def test_predictions_keep_the_index(rows):
    new = rows(DATA)[:50]
    for result in fit("y ~ x", DATA), fit(DATA[["x"]], DATA.y):
        predicted = pickle.loads(pickle.dumps(result.predict(new))).to_frame()
        assert predicted.index.equals(new.index)
        assert predicted.index.names == new.index.names
        assert_allclose(predicted.statistic, result.statistic[0] + result.statistic[1] * new.x)
    if new.index.is_unique:
        assert result.predict(new)[new.index[3]].statistic == predicted.statistic.iloc[3]


def test_overlapping_fits_leave_the_warning_filters_alone():
    inside, may_go = [threading.Event() for _ in "ab"], [threading.Event() for _ in "ab"]

    def run(i):
        def pause(values):
            inside[i].set()
            may_go[i].wait(5)
            return values

        fit("y ~ pause(x)", DATA)

    fit("y ~ x", DATA)
    before, threads = (
        list(warnings.filters),
        [threading.Thread(target=run, args=[i]) for i in (0, 1)],
    )
    for thread, event in zip(threads, inside, strict=True):
        thread.start()
        event.wait(5)
    for thread, event in zip(threads, may_go, strict=True):  # the first to start ends first
        event.set()
        thread.join()
    assert warnings.filters == before
