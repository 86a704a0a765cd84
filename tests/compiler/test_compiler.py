"""Compiling a user's function is invisible, except in speed."""

import inspect
import math
import sys

import numpy as np
import pytest
from comparing import quick_and_slow
from functions import DATA, ORDINARY, TREACHEROUS, X, Y, makers_with_state
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mean_squared_error
from support import OneAtATime, Plain, quietly, run_python

import fastboot as fb


def only_called(function):
    return (Plain if "axis" in inspect.signature(function).parameters else OneAtATime)(function)


def each_of(catalogue):
    cases = [
        pytest.param(function, DATA[kind], id=f"{kind}-{i}")
        for kind, functions in catalogue.items()
        for i, function in enumerate(functions)
    ]
    return pytest.mark.parametrize(("function", "data"), cases)


def outputs(function, data, n_resamples):
    with quietly():
        options = {"n_resamples": n_resamples, "method": "percentile", "rng": 0}
        boot = fb.bootstrap(statistic=function, **data, **options)
        try:
            jackknife = fb.jackknife(statistic=function, **data).values
        except (ValueError, TypeError, IndexError):  # it needs every row; so must its twin
            jackknife = np.empty(0)
    return boot, [boot.statistic, boot.bootstrap_distribution, jackknife]


def assert_invisible(function, data, n_resamples=200, twin=None):
    result, ours = outputs(function, data, n_resamples)
    called, theirs = outputs(only_called(twin or function), data, n_resamples)
    assert called.engine == "python"
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-11, strict=True)
    return result


@quick_and_slow("n_resamples", 12, 40)
@each_of(ORDINARY)
def test_ordinary_functions_compile(function, data, n_resamples):
    result = assert_invisible(function, data, n_resamples)
    assert result.engine == "native", result


@quick_and_slow("n_resamples", 60, 200)
@each_of(TREACHEROUS)
def test_treacherous_functions_give_what_a_call_gives(function, data, n_resamples):
    assert_invisible(function, data, n_resamples)


@pytest.mark.parametrize("make", makers_with_state())
def test_functions_with_state_are_called_just_as_often(make):
    assert assert_invisible(make(), DATA["one"], twin=make()).engine == "python"


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: math.sqrt(x.mean() - 1), ValueError),
        (lambda x: float(x.sum()) / len(x[x > 4]), ZeroDivisionError),
        (lambda x: x[x > 4].min(), ValueError),
        (lambda x: np.average(x, weights=x > 4), ZeroDivisionError),
        (lambda x: x.mean() if x.mean() < 1.9 else [][0], IndexError),
    ],
)
def test_a_function_that_raises_in_a_rare_resample_still_raises(function, error):
    function(X)
    with pytest.raises(error):
        fb.bootstrap(X, function, rng=0)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: (float(x.mean()) - 1) ** 0.5, TypeError),
        (lambda x: stats.pearsonr(x[x > 2.5], x[x > 2.5] ** 2)[0], ValueError),
        (lambda x: mean_squared_error(x[x > 4], x[x > 4] ** 2), ValueError),
    ],
)
def test_a_library_that_raises_in_a_rare_resample_still_raises(function, error):
    function(X)
    with quietly(), pytest.raises(error):
        fb.bootstrap(X, function, rng=0)


def test_an_integer_that_overflows_in_a_rare_resample():
    x = np.r_[np.zeros(37, dtype=np.int64), [2**49] * 3]
    result = assert_invisible(lambda x: x.sum() * 2**11, {"data": (x,)}, n_resamples=5000)
    assert result.bootstrap_distribution.min() < 0


def test_compiling_never_writes_to_the_data():
    x = np.array([1, np.nan, 3, 4, 5, 6])
    fb.bootstrap(x, lambda x: np.nan_to_num(x, False).mean(), n_resamples=99)
    assert np.isnan(x[1])


def test_the_result_names_what_stopped_it():
    def spread(x):
        centre = np.mean(x)
        return np.fft.rfft(x).real.max() - centre

    line = spread.__code__.co_firstlineno + 2
    text = str(fb.bootstrap(X, lambda x: 2 * spread(x), n_resamples=99, rng=0))
    assert f"it uses `numpy.fft.rfft`, which is not compiled (line {line}, in spread)" in text


def test_a_changed_global_is_seen():
    scope = {"scale": 1}
    function = eval("lambda x: scale * x.mean()", scope)
    first = fb.jackknife(X, function).statistic
    scope["scale"] = 3
    assert fb.jackknife(X, function).statistic == 3 * first


def test_compiling_needs_no_source_and_imports_no_library():
    script = """
import sys, numpy as np, fastboot as fb
print(fb.bootstrap([1, 2, 4, 8], lambda x: x.std() / x.mean(), rng=0).engine, *sys.modules)
"""
    engine, *modules = run_python(script).stdout.split()
    assert engine == "native"
    assert not {"scipy.stats", "sklearn", "pandas", "polars"} & set(modules)


def test_a_wrong_table_entry_is_caught_by_the_trial(monkeypatch):
    allowed = sys.modules["fastboot._compiler.allowed"]
    table = allowed.FUNCTIONS["numpy"]
    monkeypatch.setattr(allowed, "_twin_cache", {})
    monkeypatch.setitem(table, "median", table["mean"])
    assert "in a trial" in str(assert_invisible(lambda x: np.median(x), DATA["one"]))


@pytest.mark.parametrize(
    ("test", "function", "options"),
    [
        (fb.permutation_test, lambda a, b: a.var() / b.var(), {}),
        (fb.permutation_test, lambda a, b: np.mean(a - b), {"permutation_type": "samples"}),
        (fb.permutation_test, lambda a, b: np.cov(a, b)[0, 1], {"permutation_type": "pairings"}),
        (fb.permutation_test, lambda a, b: np.mean(a * b), {"permutation_type": "pairings"}),
        (fb.bootstrap_test, lambda a, b: np.median(a) - np.median(b), {"null": "pooled"}),
        (fb.bootstrap_test, lambda a, b: a.mean() - b.mean(), {}),
        (fb.bootstrap_test, lambda a, b: a.std() - b.std(), {}),
    ],
)
def test_in_hypothesis_tests(test, function, options):
    # The budget of calls then holds two jackknives: to recognise a mean, and for the interval.
    n_resamples = 20 * (len(X) + len(Y))
    ours, theirs = (
        test((X, Y), each, n_resamples=n_resamples, rng=0, **options)
        for each in (function, OneAtATime(function))
    )
    assert (ours.engine, theirs.engine) == ("native", "python")
    np.testing.assert_allclose(ours.null_distribution, theirs.null_distribution, 1e-9, 1e-12)
    assert ours.pvalue == theirs.pvalue


def test_a_compiled_statistic_of_pairs_needs_pairs():
    with pytest.raises(ValueError, match="paired=True"):
        fb.bootstrap((X, Y), lambda x, y: np.corrcoef(x, y)[0, 1])


def test_a_compiled_extreme_warns():
    with pytest.warns(RuntimeWarning, match="Subsample"):
        fb.bootstrap(X, lambda x: x.max() - x.min(), rng=0)


def filled(templates, *parts):
    return st.builds(str.format, st.sampled_from(templates), *parts)


ROWS = st.recursive(
    st.sampled_from(["x", "y", "k"]),
    lambda rows: filled(
        [
            *("({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "({} ** 2)"),
            *("(2 * {})", "(-{})", "np.sqrt(abs({}))", "np.tanh({})", "np.maximum({}, {})"),
            *("np.where({} > 1, {}, 0)", "np.clip({}, -1, 2)", "(({} > {}) * 1)"),
        ],
        rows,
        rows,
    ),
    max_leaves=4,
)
REDUCED = filled(
    [
        *(f"np.{name}({{}})" for name in ("mean", "sum", "var", "median", "min", "nanmax")),
        *("{}.std(ddof=1)", "np.percentile({}, 35)", "{}[{} > 0.5].mean()", "len({}[{} > 1])"),
        *("np.cov({}, {})[0, 1]", "np.mean(({0} - {0}.mean()) ** 2 * {1})", "np.dot({}, {})"),
        "np.average({}, weights=1 + abs({}))",
    ],
    ROWS,
    ROWS,
)
NUMBERS = st.recursive(
    REDUCED,
    lambda numbers: filled(
        [
            *("({} + {})", "({} * {})", "({} / (1 + abs({})))", "float({})", "max({}, {})"),
            *("math.log1p(abs({}))", "({0} if {0} > 1.2345 else {1})", "np.hypot({}, {})"),
        ],
        numbers,
        numbers,
    ),
    max_leaves=3,
)


@quick_and_slow("n_functions", 50, 150)
def test_random_functions_from_the_allow_list(n_functions):
    engines = []

    @settings(max_examples=n_functions)
    @given(NUMBERS, st.integers(0, 99), st.integers(5, 30))
    def check(source, seed, n):
        rng = np.random.default_rng(seed)
        columns = rng.normal(1, 1, n), rng.lognormal(size=n).round(1), rng.integers(-2, 5, n)
        function = eval(f"lambda x, y, k: {source}", {"np": np, "math": math})
        engines.append(assert_invisible(function, {"data": columns, "paired": True}, 30).engine)

    check()
    assert engines.count("native") > 0.85 * len(engines)
