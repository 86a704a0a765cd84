"""A function of one row runs once for each row, unless its result might depend on anything else."""

import difflib
import functools
import linecache
import math
import random
import re
import statistics
import string
import sys
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from comparing import bootstrap_engine, each, permutation_engine
from support import normal, quietly

import fastboot as fb

WORDS = np.array(["the", "a", "Cat", "dog", "sat", "ran", "42", "home."])
_RNG = np.random.default_rng(0)
GOLD, SAID = ([" ".join(_RNG.choice(WORDS, _RNG.integers(2, 6))) for _ in range(30)] for _ in "gs")
X, Y = normal(2, 30)
COLUMNS = {"gold": GOLD, "said": SAID, "x": X, "k": np.arange(30) % 3}
FRAME = pd.DataFrame(COLUMNS, index=np.arange(30)[::-1])
FRAME["tokens"] = FRAME.gold.str.split()
FRAME["c"] = pd.Categorical(np.array(list("abc"))[FRAME.k])
FRAME["gap"] = FRAME.said.where(FRAME.x < 0.3)
FRAME["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(30), "D")
STOP, DIGITS, POINTS = {"the", "a"}, re.compile(r"\d+"), {"Cat": 2, "dog": 0.5}


def normalised(text):
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return [word for word in bare.split() if word not in STOP]


def token_f1(gold, said):
    a, b = normalised(gold), normalised(said)
    common = sum((Counter(a) & Counter(b)).values())
    return 2 * common / (len(a) + len(b)) if common else 0


def edit_distance(a, b):
    previous = list(range(len(b) + 1))
    for i, first in enumerate(a, 1):
        current = [i]
        for j, second in enumerate(b):
            current.append(
                min(previous[j] + (first != second), previous[j + 1] + 1, current[j] + 1)
            )
        previous = current
    return previous[-1]


def word_error_rate(d):
    pairs = [(g.split(), s.split()) for g, s in zip(d.gold, d.said, strict=True)]
    return sum(edit_distance(g, s) for g, s in pairs) / sum(len(g) for g, _ in pairs)


def scores_by_group(d):
    d = d.copy()
    d["f1"] = [token_f1(row.gold, row.said) for row in d.itertuples()]
    return d.groupby("k").f1.mean()


class Scorer:
    def __init__(self):
        self.pattern, self.bonus = re.compile("cat", re.IGNORECASE), 0.5

    def __call__(self, text):
        return 1 + self.score(text)

    def score(self, text):
        return self.bonus * len(self.pattern.findall(text))


def with_enclosed_values():
    stop, pattern, scorer = frozenset(STOP), DIGITS, Scorer()

    def statistic(d):
        extra = ["sat"]
        flags = [bool(pattern.search(s)) or s.split()[0] in {*stop, *extra} for s in d.said]
        return np.mean(flags) + d.gold.map(scorer).mean() * d.said.map(scorer.score).mean()

    return statistic


@each(
    word_error_rate,
    scores_by_group,
    with_enclosed_values(),
    lambda d: np.mean([token_f1(g, s) for g, s in zip(d.gold, d.said, strict=False)]),
    lambda d: np.median([len(s) for s in d["said"].tolist() if "dog" not in s]),
    lambda d: sum(1 for g, s in zip(d.gold, d.said, strict=True) if g[0] == s[0]) / len(d),
    lambda d: statistics.fmean([math.sqrt(x) for x in d.x[d.x > 0]]),
    lambda d: np.array([(len(g), k / 2) for g, k in d[["gold", "k"]].values]).mean(axis=0),
    lambda d: np.mean(list(map(token_f1, d.gold, d.said))),
    lambda d: np.mean([token_f1(row["gold"], row["said"]) for _, row in d.iterrows()]),
    lambda d: np.std([len(row["tokens"]) for row in d.to_dict("records")]),
    lambda d: np.average([len(g) for g in d.gold], weights=[k + 1 for k in d.k]),
    lambda d: max(len(g) for g in d.gold) / d.x.std(),
    lambda d: d.apply(lambda row: token_f1(row.gold, row["said"]), axis=1).mean(),
    lambda d: d[["x", "k"]].apply(lambda row: row.max() - min(row), axis="columns").std(),
    lambda d: d.apply(lambda row, cut: row.x > cut, axis=1, args=(0.5,)).mean(),
    lambda d: d.gold.map(len).corr(d.said.apply(lambda s: len(set(s.split())))),
    lambda d: d.gold.map(str.lower).apply(lambda s: s.count("cat")).mean(),
    lambda d: d.said.apply(functools.partial(token_f1, "the cat sat")).mean(),
    lambda d: d.said.apply(
        lambda s, to: difflib.SequenceMatcher(None, s, to).ratio(), to="a"
    ).sum(),
    lambda d: d.tokens.map(lambda words: sum(POINTS.get(word, 0) for word in words)).mean(),
    lambda d: d.x[d.x > 0].apply(math.log).mean(),
    lambda d: d.x.apply(np.exp).groupby(d.k).mean(),
    lambda d: (d.c.map(lambda c: c.upper()) == "A").mean(),
    lambda d: d.gap.map(len, na_action="ignore").mean(),
    lambda d: d.gap.map(lambda s: None if pd.isna(s) else len(s) / 2).mean(),
    lambda d: d.x[d.day.map(lambda day: day.weekday() < 5)].mean(),
)
def test_functions_of_a_row_of_a_frame(function):
    assert bootstrap_engine(function, FRAME) == "native."


def test_arrays_row_numbers_and_polars():
    def of_row_numbers(i):
        return np.mean([token_f1(GOLD[k], SAID[k]) * X[k] for k in i])

    def of_polars(d):
        lengths = [len(s) for s in d["said"]]
        return np.mean([token_f1(g, s) for g, s, *_ in d.iter_rows()]) * np.mean(lengths)

    def of_two_samples(a, b):
        return np.mean([round(v) ** 2 for v in a]) - np.mean([abs(v) for v in b.tolist()])

    assert bootstrap_engine(of_row_numbers, np.arange(30)) == "native."
    assert bootstrap_engine(of_polars, pl.DataFrame(COLUMNS)) == "native."
    assert permutation_engine(of_two_samples, (X, Y), permutation_type="independent") == "native."


def test_a_resample_whose_results_have_another_type_is_called():
    def kinds(d):  # adding booleans to themselves changes nothing
        flags = np.array([2 if x > 1.2 else x > 0 for x in d.x])
        return (flags + flags).mean()

    assert 1 <= np.count_nonzero(X > 1.2) <= 2
    assert bootstrap_engine(kinds, FRAME[["x", "k"]], n_resamples=60) == "native."


SEEN, CACHE, NUMBERS, TALLY = set(), {}, iter(range(10**9)), np.zeros(1)


def is_new(text):
    was_seen = text in SEEN
    SEEN.add(text)
    return not was_seen


def counted(text, calls=[]):  # noqa: B006
    calls.append(text)
    return len(calls)


def first_of_each(d):
    seen = []
    return np.mean([seen.append(k) or seen.count(k) == 1 for k in d.k])


def above_the_mean(d):
    centre = d.x.mean()
    return d.x.map(lambda x: x > centre).mean()


def running_total(d):
    total = 0
    return np.mean([total := total + x for x in d.x])


def as_number(text):
    try:
        return float(text.split()[0])
    except ValueError:
        return 0.0


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda d: d.gold.map(is_new).mean(), "changes a set from outside"),
        (lambda d: d.gold.map(counted).mean(), "changes a list from outside"),
        (lambda d: d.gold.map(lambda s: CACHE.setdefault(s, len(CACHE))).mean(), "changes a dict"),
        (lambda d: d.tokens.map(lambda words: words.sort() or 1).mean(), "changes a list"),
        (first_of_each, "changes a list from outside"),
        (lambda d: d.x.map(lambda x: np.add(TALLY, x, TALLY)[0]).mean(), "read-only"),
        (lambda d: d.x.map(lambda x: x + next(NUMBERS)).mean(), "`NUMBERS` in a function of one"),
        (lambda d: d.x.map(lambda x: x + random.random()).mean(), "`random.random` in a function"),
        (lambda d: d[["x", "k"]].apply(lambda r: r.sample().sum(), axis=1).mean(), "`.sample`"),
        (above_the_mean, "`centre`, which is a statistic of the resample, in a function of one"),
        (lambda d: np.mean([x / len(d) for x in d.x]), "`d`, which is the table"),
        (running_total, "enclosing variable" if sys.version_info < (3, 12) else "loops over"),
        (lambda d: np.mean([i * x for i, x in enumerate(d.x)]), "loops over the rows"),
        (lambda d: np.mean([len(w) for g in d.gold for w in g.split()]), "several items"),
        (lambda d: np.mean([abs(x) for x in d.x] * 2), "a list with an item for each row"),
        (lambda d: d.reset_index(drop=True).apply(lambda r: r.name * r.x, axis=1).sum(), "drawn"),
        (lambda d: d.gold.map(as_number).mean(), "raised ValueError"),
    ],
)
def test_state_randomness_and_the_resample_are_refused(function, words):
    frame = FRAME.assign(tokens=FRAME.gold.str.split())
    with quietly():
        result = fb.bootstrap(frame, function, n_resamples=5, method="percentile", rng=0)
    assert result.engine == "python"
    assert words in str(result).rpartition("Engine: ")[2]


def test_source_that_is_not_the_functions_is_not_used(monkeypatch):
    source, name = "f = lambda x: np.mean([abs(v) for v in x])\n", "<edited>"
    engines = []
    for power, shown in [("", source), (" ** 2", source), (" ** 3", ""), (" ** 4", "def (")]:
        scope = {"np": np}
        exec(compile(source.replace("(v)", f"(v){power}"), name, "exec"), scope)
        monkeypatch.setitem(linecache.cache, name, (len(shown), None, [shown], name))
        engines.append(bootstrap_engine(scope["f"], X))
    assert engines[0] == "native."
    assert all("loops over the rows" in engine for engine in engines[1:])
