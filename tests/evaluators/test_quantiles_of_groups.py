"""Order statistics that are drawn directly in groups of rows, against plain resampling."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from support import quietly

import fastboot as fb
from fastboot import _core
from fastboot._evaluators.shortcuts import OrderStatistics

UNLIKELY = 1e-5  # a p-value
RNG, N = np.random.default_rng(0), 6000
FRAME = pd.DataFrame({"x": RNG.lognormal(size=N), "g": RNG.choice(3, N, p=[0.01, 0.3, 0.69])})


def test_tiny_groups_have_the_joint_distribution_of_sorted_resamples():
    sizes, edges, levels = np.array([2, 3]), np.array([0, 1, 4]), np.array([0.5, 0.3, 0.4, 1.0])
    sampler = _core.Multinomial((1, 2), 0, [6], [6])
    n_drawn, positions = _core.order_statistics(sampler, True, sizes, edges, levels, 0, 40_000)
    assert_array_equal(
        _core.order_statistics(sampler, True, sizes, edges, levels, 21, 50)[1],
        positions[..., 21:50],
    )

    def outcome(rows):
        first, second = (np.sort(rows[(rows >= a) & (rows < b)]) - a for a, b in [(0, 2), (2, 5)])
        found = [len(first), len(second)]
        for group, level in zip([first, second, second, second], levels, strict=True):
            ranks = np.minimum(int((len(group) - 1) * level) + np.arange(2), len(group) - 1)
            found += group[ranks].tolist() if len(group) else [-1, -1]
        return tuple(found)

    exact = pd.Series(map(outcome, np.indices([6] * 6).reshape(6, -1).T)).value_counts()
    drawn = np.vstack([n_drawn, positions.reshape(8, -1)]).astype(int).T.tolist()
    observed = pd.Series(map(tuple, drawn)).value_counts().to_dict()
    assert set(observed) <= set(exact.index)
    observed = [observed.get(key, 0) for key in exact.index]
    assert stats.chisquare(observed, exact * 40_000 / 6**6).pvalue > UNLIKELY


def replicates(statistic):
    result = fb.bootstrap(FRAME, statistic, n_resamples=4000, method="percentile", rng=1)
    assert result.engine == "native"
    return np.atleast_2d(result.bootstrap_distribution)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda d: d.groupby("g").x.median(),
        lambda d: d.x[d.g == 1].median() - d.x[d.g == 2].quantile(0.9),
        lambda d: np.subtract(*np.percentile(d.x[d.g == 0], [51, 50])),
    ],
)
def test_the_distribution_is_that_of_the_rows(statistic, monkeypatch):
    directly = replicates(statistic)
    monkeypatch.setattr(OrderStatistics, "of", lambda *arguments: None)
    by_rows = replicates(statistic)
    assert not np.allclose(directly, by_rows)  # or else the shortcut was not taken
    assert stats.ks_2samp(directly, by_rows, axis=1).pvalue.min() > UNLIKELY


@pytest.mark.parametrize(
    "statistic",
    [
        lambda d: d.x[d.g > 0].median() - d.x[d.g == 2].median(),
        lambda d: d.x.median() - d.x[d.g == 2].median(),
        lambda d: d.x[d.g == 1].median() * (d.x > 1).sum(),
    ],
)
def test_overlapping_groups_are_drawn_as_rows(statistic):
    expected = [statistic(FRAME.iloc[rows]) for rows in fb.indices(N, 5, rng=1)]
    assert np.allclose(replicates(statistic)[0, :5], expected)


def test_a_group_of_two_rows_is_absent_as_often_as_chance_says():
    frame = FRAME.assign(g=np.arange(N) < 2)
    with quietly():
        result = fb.bootstrap(frame, lambda d: d.groupby("g").x.median(), rng=1)
    of_two = result.bootstrap_distribution[1]
    n_absent = int(np.isnan(of_two).sum())
    assert stats.binomtest(n_absent, len(of_two), (1 - 2 / N) ** N).pvalue > UNLIKELY
    assert np.allclose(np.unique(of_two)[:3], np.sort([*frame.x[:2], frame.x[:2].mean()]))
