"""`itertools`, and the positions of the largest statistics or rows, with and without ties."""

import itertools
from itertools import combinations

import numpy as np
import pandas as pd
from comparing import bootstrap_engine, each
from support import normal

MATRIX = normal(40, 5) / 2
SCORE, Y = normal(2, 40, seed=1)
HIT = (Y + SCORE > 0).astype(int)
K = np.repeat(np.arange(6), [14, 11, 9, 2, 2, 2])
NAMES = list("abcde")
PRICES = np.array([3.0, 1.0, 4.0, 1.5, 9.0])
# Two pairs of rows tie in their scores but not in their labels, just short of the tenth place.
RANKED = np.argsort(-SCORE)
TIED = SCORE.copy()
TIED[RANKED[[6, 8]]] = TIED[RANKED[[7, 9]]]
HIT[RANKED[6:10]] = [0, 1, 1, 0]
FRAME = pd.DataFrame({"s": TIED, "hit": HIT, "y": Y, "g": np.array(NAMES)[np.arange(40) % 3]})


@each(
    lambda M: [M[:, i].mean() - M[:, j].mean() for i, j in combinations(range(4), 2)],
    lambda M: [a @ b for a, b in itertools.product(M.T, repeat=2)],
    lambda M: [a / b for a, b in itertools.permutations(M.std(0)[:3], 2)],
    lambda M: [b - a for a, b in itertools.pairwise(M.mean(0))],
    lambda M: list(itertools.chain(M.mean(0), itertools.accumulate(M.var(0)))),
    lambda M: list(itertools.chain.from_iterable([c.mean(), c.std()] for c in M.T)),
    lambda M: [k * c.mean() for k, c in zip(itertools.count(1), M.T)],
    lambda M: M.mean(0).argmin(),
    lambda M: np.argmax([M[:, 0].std(), M[:, 1].std()]) == 1,
    lambda M: np.argmin(np.abs(np.cov(M.T)), axis=0),
    lambda M: np.argmin(np.cov(M.T)[:2, 2:]),
    lambda M: np.argmax(np.cumsum(M.std(0)) > 1),
    lambda M: (M > 0).sum(0).argmax(),
    lambda M: (M.argmin(axis=1) == 2).mean(),
    lambda M: PRICES[np.argmin(M.mean(0))] * M.std(0)[M.mean(0).argmax()],
    lambda M: NAMES[np.argmax(M.mean(0))] == "b",
    lambda M: np.argmin(np.cumsum(np.sort(M[:, 0]))),
    lambda M: np.argsort(-M.mean(0))[:2],
    lambda M: M.mean(0).argsort()[::-1][0],
    lambda M: np.argsort(np.argsort(M.mean(0))) + 1,
    lambda M: np.argsort(np.cov(M.T)[:2], axis=0),
    lambda M: np.argsort((M > 0).sum(0), kind="stable"),
    lambda M: M.std(0)[np.argsort(M.mean(0))[-3:]].mean(),
    lambda M: PRICES[np.argsort(M.mean(0))[:2]],
    lambda M: 3 in np.argsort(M.mean(0))[:2],
    lambda M: np.isin(np.arange(5), np.argsort(M.mean(0))[-2:]),
    lambda M: M[np.argsort(M[:, 0])[:8]].mean(axis=0),
)
def test_orders_of_statistics(function):
    assert bootstrap_engine(function, MATRIX, whole_rows=True) == "native."


def test_ties_matter_only_among_the_places_that_are_used():
    def top_two(k):
        return np.argsort(-np.bincount(k, minlength=6))[:2]

    assert bootstrap_engine(top_two, K, n_resamples=100) == "native."
    assert "statistics tie" in bootstrap_engine(lambda k: np.argsort(np.bincount(k))[:2], K)


def test_means_that_tie_but_for_rounding_go_to_the_real_function():
    x = np.array([[0.1, 0.3], [0.2, 0.2], [0.3, 0.1], [0.7, 0.6]] * 3)
    for function in (lambda M: M.mean(0).argmax(), lambda M: np.argsort(M.mean(0), stable=True)):
        assert bootstrap_engine(function, x, n_resamples=200, whole_rows=True) == "native."


@each(
    lambda s, hit, y: hit[np.argsort(-s)[:10]].mean(),
    lambda s, hit, y: hit[np.argsort(s)[::-1][:10]].sum() / hit.sum(),
    lambda s, hit, y: np.median(y[s.argsort()[-10:]]),
    lambda s, hit, y: hit[np.argsort(s)[-10:][::-1]].mean(),
    lambda s, hit, y: np.cumsum(hit[np.argsort(y)[-len(y) // 4 :][::-1]]).mean(),
    lambda s, hit, y: np.mean((hit * y)[np.argsort(-s)[: len(s) // 4]]),
    lambda s, hit, y: hit[np.argsort(-s)[:10]] @ y[np.argsort(-s)[:10]],
    lambda s, hit, y: hit[np.argsort(y)[:5]] @ (1 / np.log2(np.arange(2, 7))),
    lambda s, hit, y: y[np.argmax(s)] - y[s.argmin()],
    lambda s, hit, y: y[np.argsort(-s)[5]],
)
def test_the_top_rows(function):
    assert bootstrap_engine(function, (TIED, HIT, Y), n_resamples=60, paired=True) == "native."


@each(
    lambda d: d.nlargest(10, "s").hit.mean(),
    lambda d: d.nsmallest(5, "s").y.mean(),
    lambda d: d.sort_values("s", ascending=False).head(10).hit.mean(),
    lambda d: d.hit.iloc[np.argsort(-d.s.values)[:10]].mean(),
    lambda d: d.iloc[np.argsort(-d.s.values)[:10]].hit.mean(),
    lambda d: d.groupby("g").y.mean().idxmax() == "b",
    lambda d: d.groupby("g").y.mean().argmin(),
)
def test_the_top_of_a_frame(function):
    assert bootstrap_engine(function, FRAME, n_resamples=40) == "native."


def test_the_order_within_a_tie_is_never_used():
    def discounted(s, hit):
        return hit[np.argsort(-s)[:10]] @ (1 / np.arange(1, 11))

    assert "by position" in bootstrap_engine(discounted, (TIED, HIT), paired=True)
    engine = bootstrap_engine(
        lambda s, hit: hit[np.argsort(-s)[:9]].mean(), (TIED, HIT), paired=True
    )
    assert "tied rows are only partly picked" in engine
