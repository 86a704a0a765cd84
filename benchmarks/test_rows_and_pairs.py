"""Functions of single rows, of pairs of rows and of whole tables, against a plain loop."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from race import Race, as_tests
from scipy import stats
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

import fastboot as fb

N_RESAMPLES = 999
RNG = np.random.default_rng(0)
TIMES, RISKS = RNG.exponential(size=(2, 1500))
DIED = RNG.random(1500) < 0.6
SPECTRA = RNG.normal(size=(150, 3)) @ RNG.normal(size=(3, 300)) + RNG.normal(size=(150, 300))
SENTENCES = [" ".join(words) for words in RNG.choice(list("abcdefghij"), (800, 8))]
ANSWERS = pd.DataFrame({"gold": SENTENCES[:400], "said": SENTENCES[400:]})
APART, UNLIKE = squareform(pdist(RNG.normal(size=(300, 2)))), pdist(RNG.normal(size=(300, 2)))
UPPER = np.triu_indices(300, 1)


def concordance(times, died, risks):
    is_earlier = (times[:, None] < times) & died[:, None]
    return (is_earlier & (risks[:, None] > risks)).sum() / is_earlier.sum()


def energy_distance(A, B):
    return 2 * cdist(A, B).mean() - cdist(A, A).mean() - cdist(B, B).mean()


def largest_t(A, B):
    return np.abs(stats.ttest_ind(A, B).statistic).max()


def variance_explained(X):
    return PCA(3).fit(X).explained_variance_ratio_


def shared_words(d):
    pairs = zip(d.gold, d.said, strict=True)
    return np.mean([(Counter(g.split()) & Counter(s.split())).total() for g, s in pairs])


def mantel(order):
    return np.corrcoef(APART[np.ix_(order, order)][UPPER], UNLIKE)[0, 1]


def auc_of_risks(labels):
    return roc_auc_score(labels, RISKS)


def bootstrap_race(job, function, data, paired=False):
    def resample():
        if not paired:
            return [each.take(RNG.integers(len(each), size=len(each)), axis=0) for each in data]
        rows = RNG.integers(len(data[0]), size=len(data[0]))
        return [each[rows] for each in data]

    def loop():
        return [function(*resample()) for _ in range(N_RESAMPLES)]

    options = {"paired": paired, "whole_rows": True, "n_resamples": N_RESAMPLES}
    ours = partial(fb.bootstrap, data, function, **options)
    return Race(job, "a plain loop", 1, lambda: ours, lambda: loop)


def permutation_race(job, function, values):
    def loop():
        return [function(RNG.permutation(values)) for _ in range(N_RESAMPLES)]

    options = {"permutation_type": "pairings", "n_resamples": N_RESAMPLES}
    ours = partial(fb.permutation_test, (values,), function, **options)
    return Race(job, "a plain loop", 1, lambda: ours, lambda: loop)


GROUPS = SPECTRA[:70], SPECTRA[70:]
test_race = as_tests(
    [
        bootstrap_race("C by broadcasting, n = 1,500", concordance, (TIMES, DIED, RISKS), True),
        bootstrap_race("energy distance, n = 150", energy_distance, GROUPS),
        bootstrap_race("largest of 300 t values", largest_t, GROUPS),
        bootstrap_race("PCA of 10 columns", variance_explained, (SPECTRA[:, :10],)),
        bootstrap_race("a score of 400 texts", shared_words, (ANSWERS,)),
        permutation_race("Mantel test, n = 300", mantel, np.arange(300)),
        permutation_race("AUC of shuffled labels, n = 1,500", auc_of_risks, DIED),
    ]
)
