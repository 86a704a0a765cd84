"""Every result as a picture, as HTML and as a pickle."""

import pickle
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.markers import CARETLEFTBASE, CARETRIGHTBASE
from scipy import stats
from support import quietly

import fastboot as fb
from fastboot._results.plots import ACCENT, draw_forest

NAME = r"<b>$\cost_{$"  # neither HTML nor valid mathematics
X, Y = np.random.default_rng(0).lognormal(size=(2, 40))
FRAME = pd.DataFrame({NAME: X, "y": Y + X})
MODELS = {NAME: fb.LeastSquares(), "none": fb.LeastSquares(columns=[])}
bootstrap = partial(fb.bootstrap, rng=0)
RESULTS = {
    "one": lambda: bootstrap(FRAME[[NAME]], np.mean),
    "one-sided": lambda: bootstrap(X, np.std, alternative="less"),
    "lattice": lambda: bootstrap(np.arange(3000) % 2, np.mean),
    "exact": lambda: bootstrap([1, 2, 6], np.mean, n_resamples=np.inf),
    "subsample": lambda: bootstrap(X, np.median, scheme=fb.Subsample()),
    "constant": lambda: bootstrap([7, 7, 7], np.mean),
    "missing": lambda: bootstrap([1, np.nan, 7], np.mean),
    "groups": lambda: bootstrap(FRAME.assign(g=["a", "b"] * 19 + ["a", "c"]), np.mean, by="g"),
    "many": lambda: bootstrap((np.outer(X, np.arange(90)),), np.mean, alternative="greater"),
    "jackknife": lambda: fb.jackknife(X, np.var),
    "jackknives": lambda: fb.jackknife(FRAME, np.var),
    "test": lambda: fb.permutation_test((X + 0.6, Y), fb.stat.welch_t, rng=0),
    "exact test": lambda: fb.permutation_test(([1, 2, 5], [3, 4, 7]), fb.stat.mean_difference),
    "max-t": lambda: fb.permutation_test(
        (FRAME, FRAME * [1, 2]), fb.stat.welch_t, adjust="max-t", rng=0
    ),
    "band": lambda: fb.ecdf_band(X, rng=0),
    "regression": lambda: fb.regression(FRAME, "y", rng=0),
    "error": lambda: fb.prediction_error(fb.LeastSquares(), FRAME, "y", rng=0),
    "models": lambda: fb.compare_models(MODELS, FRAME, "y", rng=0),
    "coverage": lambda: fb.coverage(stats.expon(), np.mean, 1, n=12, n_resamples=199, rng=0),
}


@pytest.fixture(autouse=True)
def figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_shows_itself(name):
    with quietly():
        result = pickle.loads(pickle.dumps(RESULTS[name]()))
    ax = result.plot()
    ax.figure.canvas.draw()
    assert ax.get_title().split()[:3] == str(result).split()[:3]
    own = pyplot.subplots()[1]
    assert result.plot(own) is own
    html = result._repr_html_()
    assert "<b>" not in html
    assert html.count("<tr>") == 1 + min(len(result.to_frame()), 21)


def marked_share(ax):
    return sum(bar.get_height() for bar in ax.patches if to_hex(bar.get_facecolor()) == ACCENT)


def test_the_marked_tails_are_the_pvalue():
    result = RESULTS["test"]()
    assert marked_share(result.plot()) == pytest.approx(result.pvalue, abs=0.0015)


def test_the_marked_replicates_are_outside_the_interval():
    result = bootstrap(X, np.mean, method="percentile")
    ax = result.plot()
    assert marked_share(ax) == pytest.approx(0.05, abs=0.0015)
    assert ax.lines[0].get_xdata()[0] == result.statistic


def test_a_forest_draws_each_interval():
    result = RESULTS["regression"]()
    ax = result.plot()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["intercept", NAME]
    np.testing.assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0].T, result.confidence_interval
    )


def test_a_curve_for_each_group_with_its_band():
    levels = np.array([0.2, 0.5, 0.8])
    result = fb.bootstrap(X, lambda x: np.quantile(x, levels), by=np.repeat([NAME, "b"], 20), rng=0)
    ax = result.plot(x=levels)
    ax.figure.canvas.draw()
    assert len(ax.get_legend().get_texts()) == 2
    for i, band in enumerate(ax.collections):
        np.testing.assert_allclose(ax.lines[i].get_ydata(), result.statistic[i])
        corners = band.get_paths()[0].vertices
        at_the_middle = corners[corners[:, 0] == 0.5, 1]
        limits = [each[i, 1] for each in result.confidence_interval]
        np.testing.assert_allclose(np.unique(at_the_middle), limits)
    with pytest.raises(ValueError, match="each point of the curve"):
        result.plot(x=np.arange(4))


def test_unlike_units_have_their_own_axes():
    statistics = {
        "total": np.sum,
        "share": lambda x: np.mean(x > 1),
        "twice": lambda x: 2 * x.sum(),
    }
    figure = fb.bootstrap(X, statistics, rng=0).plot().figure
    figure.canvas.draw()
    names = [[label.get_text() for label in ax.get_yticklabels()] for ax in figure.axes]
    assert names == [["total", "twice"], ["share"]]


def by_segment(n, statistic=np.mean, **options):
    x = np.random.default_rng(0).normal(size=20 * n)
    segments = [f"{NAME} {i % n:03}" for i in range(20 * n)]
    return bootstrap(x, statistic, by=segments, n_resamples=199, method="percentile", **options)


def legible_names(figure):
    figure.canvas.draw()
    labels = [label for ax in figure.axes for label in ax.get_yticklabels()]
    boxes = [label.get_window_extent() for label in labels]
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))
    assert min(label.get_fontsize() for label in labels) >= 6
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("n", [5, 40, 300])
def test_a_forest_grows_to_name_every_entry(n):
    assert len(legible_names(by_segment(n).plot().figure)) == n


def test_panels_grow_too():
    figure = by_segment(25, {"mean": np.mean, "large": lambda x: 1e3 * x.std()}).plot().figure
    assert (len(figure.axes), len(legible_names(figure))) == (2, 50)


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize("n", [20, 40, 300])
def test_the_users_figure_keeps_its_size(n, layout):
    figure, ax = pyplot.subplots(figsize=(7, 3), layout=layout)
    by_segment(n).plot(ax)
    assert figure.get_size_inches().tolist() == [7, 3]
    assert legible_names(figure) == [f"{NAME} {row:03}" for row in ax.get_yticks()]


def null_lines(ax):
    return [line.get_xdata()[0] for line in ax.lines if line.get_label().startswith("null")]


def test_the_null_value_is_known_or_given():
    fit, segments = RESULTS["regression"](), by_segment(5)
    contrasts = fit.contrast([{NAME: 1}, {NAME: 1, "intercept": -1}])
    for result in fit, contrasts, pickle.loads(pickle.dumps(contrasts)):
        assert null_lines(result.plot()) == [0]
    assert null_lines(fit.plot(null_value=1)) == [1]
    assert null_lines(fit.predict(FRAME[:3]).plot()) == null_lines(segments.plot()) == []
    for result in segments, RESULTS["one"]():
        ax = result.plot(null_value=50)
        assert null_lines(ax) == [50]
        assert ax.get_xlim()[1] >= 50
    ax = segments.plot(null_value=[0, 0, 1, 1, 2])
    (ticks,) = (line for line in ax.lines if line.get_marker() == "|")
    assert ticks.get_xdata().tolist() == [0, 0, 1, 1, 2]
    with pytest.raises(ValueError, match="`null_value` must be"):
        segments.plot(null_value=[0, 1])


def test_a_distant_null_value_does_not_squeeze_a_histogram():
    fit = fb.regression(X, 100 * X + Y, rng=0)
    assert null_lines(fit["x0"].plot()) == []


def test_a_curve_marks_its_null_value():
    ax = by_segment(5).plot(x=np.arange(5), null_value=3)
    assert ax.lines[1].get_ydata().tolist() == [3] * 5
    assert ax.get_ylim()[1] > 3


def rows_marked(ax, marker):
    return [row for line in ax.lines if line.get_marker() == marker for row in line.get_ydata()]


def test_infinite_and_undefined_limits():
    ax, inf, nan = pyplot.subplots()[1], np.inf, np.nan
    columns = np.array([[1, -inf, 2], [1, 0, inf], [1, -inf, inf], [1, nan, inf], [nan, nan, nan]])
    draw_forest(ax, list("abcde"), *columns.T)
    ax.figure.canvas.draw()
    assert rows_marked(ax, CARETLEFTBASE) == [0, 2]
    assert rows_marked(ax, CARETRIGHTBASE) == [1, 2]
    assert [text.get_text() for text in ax.texts] == ["no interval", "undefined"]
    left, right = ax.get_xlim()
    assert -1 < left < 0 < 2 < right < 3
    start, end = ax.collections[0].get_segments()[2][:, 0]
    assert start < left < right < end


def test_a_forest_of_simultaneous_intervals():
    result = by_segment(5)
    ax = result.plot(simultaneous=True)
    limits = np.array(ax.collections[0].get_segments())[..., 0].T
    np.testing.assert_allclose(limits, result.interval(simultaneous=True))
    assert "simultaneous" in ax.get_title()
