"""The reason for not compiling is the true one, and names the step and its line."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from support import normal, quietly

import fastboot as fb

X, Y = normal(2, 30)
COLUMNS = {"x": X, "y": Y, "g": np.arange(30) % 2, "byte": np.arange(30, dtype=np.uint8)}
FRAME = pd.DataFrame(COLUMNS)


def reason(function, data=FRAME):
    with quietly():
        result = fb.bootstrap(data, function, n_resamples=20, method="percentile", rng=0)
    assert result.engine == "python"
    return str(result).rpartition("Engine: python, since ")[2]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda d: d.x.skew(), "it uses `.skew` of the rows, which is not compiled ("),
        (lambda d: d.x.mean(skipna=False), "it passes `skipna` to `.mean`"),
        (lambda d: np.mean(d.x.values, where=True), "`where`, which is not compiled (`mean` on"),
        (lambda d: np.diff(np.sort(d.x), 2).max(), "it passes 2 to `diff` by position"),
        (lambda d: np.trapezoid(np.sort(d.x)), "it calls `trapezoid` without `x`"),
        (lambda d: stats.rankdata(d.x, method="dense").max(), "`method` as 'dense'"),
        (lambda d: stats.pearsonr(d.x, d.y).pvalue, "it uses `.pvalue`"),
        (lambda d: stats.skew(d.x - d.x.mean()), "rows mixed with a statistic to a step"),
        (lambda d: d.groupby("g", dropna=False).x.mean(), "`dropna=False`"),
        (lambda d: d.groupby("g").x.quantile(0.5, "lower"), "it passes `interpolation`"),
        (lambda d: d.groupby("g").x.agg(np.ptp), "it aggregates groups by `ptp`"),
        (lambda d: d.groupby("g", sort=False).apply(lambda e: e.x.mean()), "`sort=False`"),
        (lambda d: d.groupby("g").apply(lambda e: e.x.skew()), "it uses `.skew`"),
        (lambda d: d.byte.min() - d.byte.max(), "leaves the range of uint8 (`-` on"),
        (lambda d: (d.x * X).mean(), "an array from outside, by position (`*` on"),
        (lambda d: len({d.x.mean()}), "as a key of a dict or set"),
        (lambda d: LinearRegression(positive=True).fit(d[["x"]], d.y).coef_, "`positive`"),
        (
            lambda d: LinearRegression().fit(d[["x"]], d.y).score(d[["x"]], d.y, sample_weight=d.g),
            "it passes `sample_weight` to `.score`",
        ),
    ],
)
def test_it_names_the_step_and_its_line(function, words):
    text = reason(function)
    assert words in text
    assert text.endswith(f"line {function.__code__.co_firstlineno}, in <lambda>).")


def test_it_names_a_method_inside_a_polars_expression():
    text = reason(lambda d: d.select(pl.col("x").skew()).item(), pl.DataFrame(COLUMNS))
    assert "it uses `.skew` of the rows, which is not compiled (`.select` on line" in text


def test_it_names_the_line_that_uses_an_enclosing_variable():
    rng = np.random.default_rng(0)

    def jittered(d):
        centre = d.x.mean()
        return centre + rng.normal()

    line = jittered.__code__.co_firstlineno + 2
    assert reason(jittered) == f"it uses `rng`, which is not compiled (line {line}, in jittered)."


def test_it_names_an_uncompiled_part_of_the_result():
    assert "`pvalue`" in reason(lambda d: stats.pearsonr(d.x, d.y)[1])


def test_it_names_an_error_that_the_function_catches():
    def with_fallback(d):
        try:
            return d["z"].mean()
        except KeyError:
            return d["x"].mean()

    line = with_fallback.__code__.co_firstlineno + 2
    assert f"raised KeyError('z') (line {line}, in with_fallback)" in reason(with_fallback)
