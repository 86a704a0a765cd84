"""Design matrices, indicators and joined frames compile in their usual spellings."""

import numpy as np
import pandas as pd
from comparing import bootstrap_engine, each, quick_and_slow
from support import normal

X, Y, Z = normal(3, 40)
K = np.arange(40) % 4
RARE = np.where(np.arange(40) < 2, "rare", np.array(["a", "b"])[K % 2])
FRAME = pd.DataFrame({"x": X, "y": Y, "k": K, "g": np.array(list("abca"))[K], "rare": RARE})
FRAME["c"] = pd.Categorical(RARE, ["b", "a", "rare", "never"])
FRAME["gap"] = np.where(Z > 1, np.nan, Z)
ROWS = {"paired": True, "whole_rows": True}


def fit(design, y):
    return np.linalg.lstsq(design, y)[0]


@each(
    lambda x, M, k, y: fit(np.column_stack([np.ones(len(x)), x]), y),
    lambda x, M, k, y: fit(np.column_stack((np.ones(M.shape[0]), M)), y),
    lambda x, M, k, y: fit(np.column_stack([np.ones(x.shape), x, M[:, 0]]), y),
    lambda x, M, k, y: fit(np.c_[np.ones(x.size, dtype=int), M], y),
    lambda x, M, k, y: fit(np.c_[np.ones_like(x, dtype=float), x], y),
    lambda x, M, k, y: fit(np.c_[np.full(len(x), 2), np.zeros_like(x) + x], y),
    lambda x, M, k, y: fit(np.c_[np.repeat(1, len(x)), x], y),
    lambda x, M, k, y: fit(np.hstack([np.ones((len(x), 1)), M]), y),
    lambda x, M, k, y: fit(np.hstack([np.ones([len(x), 1]), x.reshape(len(x), 1)]), y),
    lambda x, M, k, y: fit(np.hstack([np.ones_like(M[:, :1]), x[:, np.newaxis]]), y),
    lambda x, M, k, y: fit(np.concatenate([np.ones((M.shape[0], 1)), M], axis=1), y),
    lambda x, M, k, y: fit(np.append(np.ones((len(M), 1)), M, axis=1), y),
    lambda x, M, k, y: fit(np.insert(M, 0, 1, axis=1), y),
    lambda x, M, k, y: fit(np.vstack([x, np.ones(len(x))]).T, y),
    lambda x, M, k, y: fit(np.array([np.ones(len(x)), x]).T, y),
    lambda x, M, k, y: fit(np.transpose(np.stack([np.ones(len(x)), x])), y),
    lambda x, M, k, y: fit(np.vander(x, 3), y),
    lambda x, M, k, y: fit(np.c_[np.ones(len(x[k > 0])), x[k > 0]], y[k > 0]),
    lambda x, M, k, y: np.c_[np.ones(len(x)), x - x.mean()].T @ y,
    lambda x, M, k, y: np.c_[k, (M - M.mean(0)) / M.std(0)].T @ y,
    lambda x, M, k, y: np.c_[k, np.abs(x - np.median(x))].mean(0),
    lambda x, M, k, y: fit(np.eye(4)[k], y),
    lambda x, M, k, y: fit(np.identity(4)[k][:, 1:], y),
    lambda x, M, k, y: np.eye(k.max() + 1, dtype=int)[k].T @ y,
    lambda x, M, k, y: (np.eye(4)[k] - np.eye(4)[(k + 1) % 4]).T @ y,
    lambda x, M, k, y: (k[:, None] == np.arange(4)).mean(axis=0),
)
def test_a_design_of_arrays(function):
    assert bootstrap_engine(function, (X, np.c_[Z, Z**2], K, Y), **ROWS) == "native."


@each(
    lambda d: fit(np.column_stack([np.ones(len(d)), d.x, d[["k"]]]), d.y),
    lambda d: fit(d[["x"]].assign(one=1), d.y),
    lambda d: fit(np.eye(4)[d.k], d.y),
    lambda d: fit(pd.get_dummies(d.g, dtype=float), d.y),
    lambda d: fit(pd.get_dummies(d[["x", "g"]], drop_first=True).astype(float), d.y),
    lambda d: fit(pd.get_dummies(d[["x", "k"]], columns=["k"]).to_numpy(dtype=float), d.y),
    lambda d: fit(np.asarray(pd.get_dummies(d.k.values), dtype=float), d.y),
    lambda d: pd.get_dummies(d.c).mean(),
    lambda d: pd.get_dummies(d.rare, drop_first=True).values.mean(),
    lambda d: pd.get_dummies(d.g[d.g != "a"], prefix="is").sum(),
    lambda d: fit(pd.concat([d.x, pd.get_dummies(d.g, dtype=int)], axis=1), d.y),
    lambda d: pd.concat({"u": d.x, "v": d.y * 2}, axis="columns").corr(),
    lambda d: pd.concat([d[["x"]], (d.x * d.y).rename("xy")], axis=1).mean(),
    lambda d: pd.concat([d.x.reset_index(drop=True), pd.get_dummies(d.g.values)], axis=1).sum(),
    lambda d: pd.concat([d.x[d.k == 0], d.y]).std(),
    lambda d: pd.concat([d.gap, d.y], ignore_index=True).mean(),
    lambda d: np.median(pd.concat([d.x, d.y])),
    lambda d: pd.concat([d[d.k < 2], d[d.k > 0]]).x.quantile(0.3),
    lambda d: (lambda e: e[e.g == "a"].x.mean() / len(e))(pd.concat([d, d[d.k > 0]])),
    lambda d: pd.concat([d.groupby("g").x.mean(), d.groupby("g").y.sum()], axis=1),
    lambda d: pd.concat(
        [d.groupby("g").x.sum() / d.groupby("g").size(), d.g.value_counts()], axis=1
    ),
    lambda d: pd.concat({"x": d.groupby("g").x.mean(), "n": d.groupby("k").size()}),
    lambda d: pd.concat([d[["x", "y"]].mean(), pd.Series({"r": d.x.corr(d.y)})]),
    lambda d: pd.concat([d[["x", "y"]].mean(), d[["y", "k"]].std()], axis=1, keys=["a", "b"]),
)
@quick_and_slow("n_resamples", 15, 40)
def test_a_design_of_frames(function, n_resamples):
    assert bootstrap_engine(function, FRAME, n_resamples) == "native."


def test_the_rows_of_two_samples_are_joined():
    def effect_size(a, b):
        return (a.x.mean() - b.x.mean()) / pd.concat([a, b]).x.std()

    assert bootstrap_engine(effect_size, (FRAME[:15], FRAME[15:])) == "native."


def test_a_column_of_a_fixed_length_is_refused():
    assert "array of a fixed length" in bootstrap_engine(lambda x: np.c_[np.ones(40), x].T @ x, X)


def test_a_new_index_is_not_aligned_with_that_of_the_drawn_rows():
    def shuffled_product(d):
        return (d.x * pd.Series(d.y.values)).mean()

    assert "aligns pandas objects" in bootstrap_engine(shuffled_product, FRAME)
