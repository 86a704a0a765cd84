"""Each case of the rules gives one interval, however its statistic is spelt and wherever it is."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import rule_cases as cases
from scipy import spatial
from support import OneAtATime, quietly

import fastboot as fb


class Case(NamedTuple):
    draw: Callable  # from a generator, the values and a label for each row
    statistic: Callable  # of the values, and a function that marks the rows with some label
    power: int = 1  # of the data's unit, in the statistic's
    is_never_negative: bool = False  # which only a compiled expression can show
    is_survey: bool = False
    built_in: Callable | None = None  # from the values and labels: the data and the statistic


def unlabelled(draw):
    def with_labels(rng):
        values = draw(rng)
        return values, np.zeros(len(values), dtype=int)

    return with_labels


def subgroup(draw, is_survey=False):
    return Case(draw, lambda y, has: y[has(1)].mean(), is_survey=is_survey)


def deviation(draw):
    return Case(
        unlabelled(draw),
        lambda y, has: y.std(),
        is_never_negative=True,
        built_in=lambda y, labels: (y, np.std),
    )


def of_rows(draw, statistic, power):
    return Case(unlabelled(lambda rng: draw(rng)[0]), lambda y, has: statistic(y), power, True)


def no_events_against_400(rng):
    return np.r_[np.zeros(10), rng.random(400) < 0.075], np.arange(410) < 10


def zipf_classes(rng):
    return np.ones(100), rng.choice(50, 100, p=cases.ZIPF)


def entropy(y, has):
    shares = np.array([has(label).mean() for label in range(50)])
    return -np.sum(shares * np.log(np.maximum(shares, 1e-9)))


def many_deaths(rng):
    """Enough deaths for a finite upper limit; infinite limits would always agree."""
    return rng.exponential(size=40), rng.random(40) < 0.85


CASES = {
    "normal deviation": deviation(lambda rng: rng.normal(size=10)),
    "exponential deviation": deviation(lambda rng: rng.exponential(size=20)),
    "3 rows in 60": subgroup(cases.three_rows),
    "domain in 2 clusters": subgroup(cases.domain(0, 4), is_survey=True),
    "domain in 3 clusters": subgroup(cases.domain(0, 1, 20), is_survey=True),
    "entropy": Case(zipf_classes, entropy, power=0),
    "mean distance": of_rows(
        lambda rng: [rng.normal(size=(40, 50))], lambda y: spatial.distance.pdist(y).mean(), 1
    ),
    "R²": of_rows(cases.twelve_predictors, cases.r_squared, 0),
    "top eigenvalue": of_rows(lambda rng: [rng.normal(size=(100, 5))], cases.top_eigenvalue, 2),
    "6 near means": of_rows(cases.near_means(6, 0.06), cases.range_of_means, 1),
    "3 equal means": of_rows(cases.near_means(3, 0), cases.range_of_means, 1),
    "two rates": Case(
        no_events_against_400,
        lambda y, has: y[has(1)].mean() - y[has(0)].mean(),
        built_in=lambda y, labels: ((y[labels == 1], y[labels == 0]), fb.stat.mean_difference),
    ),
    "median survival": Case(many_deaths, lambda y, has: cases.median_survival(y, 1.0 * has(1))),
}
SPELLINGS = ["built in", "lambda", "text labels", "row numbers", "times 100", "not compiled"]


def spelt(spelling, case):
    """The samples, the statistic, and the factor by which that is too large."""
    y, labels = case.draw(np.random.default_rng(1))
    labels, statistic = labels.astype(int), case.statistic

    def of_arrays(y, labels):
        return statistic(y, lambda label: labels == label)

    match spelling:
        case "built in":
            samples, built_in = case.built_in(y, labels)
            return samples if isinstance(samples, tuple) else (samples,), built_in, 1
        case "text labels":
            text = np.char.add("level ", labels.astype(str))
            return (y, text), lambda y, text: statistic(y, lambda i: text == f"level {i}"), 1
        case "row numbers":
            return (np.arange(len(y)),), lambda rows: of_arrays(y[rows], labels[rows]), 1
        case "times 100":
            return (100 * y, labels), of_arrays, 100**case.power
        case "not compiled":
            return (y, labels), OneAtATime(of_arrays), 1
    return (y, labels), of_arrays, 1


def weighted(y, labels, weights):
    """The weighted mean of a domain."""
    OneAtATime(len)(y)  # this keeps it from compiling
    return np.average(y, weights=weights * labels) if labels @ weights else np.nan


def limits_of(name, spelling, place, seed=0):
    case = CASES[name]
    samples, statistic, factor = spelt(spelling, case)
    options = {"n_resamples": 499, "rng": seed, "paired": spelling != "built in"}
    if spelling != "built in":
        options["whole_rows"] = True
    if case.is_survey:
        options["scheme"] = cases.DESIGN
        statistic = weighted if spelling == "not compiled" else statistic
    with quietly():
        if place == "in a dict":
            result = fb.bootstrap(samples, {"it": statistic, "again": statistic}, **options)["it"]
        elif place == "under by" and case.is_survey:  # a domain that is the whole design
            result = fb.bootstrap(samples, statistic, by=np.full(400, "b"), **options)["b"]
        elif place == "under by":
            twice = [np.concatenate([sample] * 2) for sample in samples]
            by = [pd.Series(["a", "b"]).repeat(len(sample)).to_numpy() for sample in samples]
            by = by[0] if options["paired"] or len(by) == 1 else by
            result = fb.bootstrap(twice, statistic, by=by, **options)["b"]
        else:
            result = fb.bootstrap(samples, statistic, **options)
    limits = np.ravel(result.confidence_interval) / factor
    return np.maximum(limits, 0) if case.is_never_negative else limits


@cache
def limits_by_seed(name):
    return np.array([limits_of(name, "lambda", "alone", seed) for seed in range(1, 21)])


@pytest.mark.parametrize("place", ["alone", "in a dict", "under by"])
@pytest.mark.parametrize(
    ("name", "spelling"),
    [(name, s) for name in CASES for s in SPELLINGS if s != "built in" or CASES[name].built_in],
)
def test_spelling_and_place_do_not_matter(name, spelling, place):
    """The Monte Carlo error is measured: the range of the limits over twenty other seeds.

    Extended by half its length at each end, that range is about ±3.7 standard deviations.
    """
    limits, by_seed = limits_of(name, spelling, place), limits_by_seed(name)
    assert np.isfinite(by_seed).all()
    slack = np.ptp(by_seed, axis=0) / 2 + 1e-9
    if name == "two rates" and spelling in ("built in", "row numbers", "not compiled"):
        # Rule 4 uses both the compiled expression and the data's columns. These spellings get only
        # one of the two adjustments, so their upper limit is about 0.015 lower.
        slack = 0.05 * np.ptp(by_seed)
    assert (by_seed.min(axis=0) - slack <= limits).all()
    assert (limits <= by_seed.max(axis=0) + slack).all()
