"""A trial in which the statistic fails means "unknown". A bug of fastboot's ends the call."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import OneAtATime, normal, quietly

import fastboot as fb
from fastboot._callables.attempt import UNKNOWN, attempt, call_user, is_failure_of_statistic
from fastboot._evaluators.called import Called
from fastboot._evaluators.compiled import Compiled


class Bug(Exception):
    pass


def fail(*_):
    raise Bug


def test_only_the_users_errors_are_unknown():
    assert attempt(call_user, fail) is UNKNOWN
    assert attempt(call_user, abs, -1) == 1
    with pytest.raises(Bug):
        attempt(fail)


def test_an_error_is_still_the_users_after_a_trip_to_another_process():
    with pytest.raises(Bug) as caught:
        call_user(fail)
    assert is_failure_of_statistic(pickle.loads(pickle.dumps(caught.value)))


def only_on(data, bad_outcome):
    """A mean that goes wrong on any value that the data lacks."""
    return OneAtATime(lambda x: x.mean() if np.isin(x, data).all() else bad_outcome())


@pytest.mark.parametrize(
    "bad_outcome", [fail, lambda: None, lambda: "text", lambda: [1, 2], lambda: [[1], [1, 2]]]
)
@pytest.mark.parametrize("data", [normal(4), normal(30).round()], ids=["tiny", "tied"])
def test_a_function_that_fails_in_every_trial_keeps_its_interval(data, bad_outcome):
    found = fb.bootstrap(data, only_on(data, bad_outcome), n_resamples=199, rng=0)
    expected = fb.bootstrap(data, np.mean, n_resamples=199, rng=0)
    np.testing.assert_allclose(found.confidence_interval, expected.confidence_interval)


def test_a_function_may_return_an_empty_frame_in_a_trial():
    def medians(d):
        if (d.x <= 0).any():
            return pd.DataFrame()
        return d.groupby("g", as_index=False).x.agg(lambda v: v.median())

    frame = pd.DataFrame({"g": list("ab") * 20, "x": np.exp(normal(40))})
    assert np.isfinite(
        fb.bootstrap(frame, medians, n_resamples=50, rng=0).confidence_interval
    ).all()


def test_a_bug_is_not_taken_for_the_failure_of_a_tiny_group(monkeypatch):
    monkeypatch.setattr("fastboot._driver.sampling.tie_tolerance", fail)
    with pytest.raises(Bug) as caught:
        fb.bootstrap(normal(33), np.mean, by=np.arange(33) >= 3)
    assert "False" in caught.value.__notes__[0]


CALLED = OneAtATime(np.mean)
# For each kind of trial: a call that makes it, and a step of fastboot's that only the trial takes.
TRIALS = {
    "bounds": (lambda: fb.bootstrap([1, 2, 7], CALLED), "estimate_on"),
    "missing events": (lambda: fb.bootstrap(np.zeros(20), CALLED), "estimate_on"),
    "far quantile": (lambda: fb.bootstrap(normal(20), OneAtATime(np.median)), "estimate_on"),
    "block length": (lambda: fb.bootstrap(normal(50), CALLED, scheme=fb.Stationary()), "jackknife"),
    "series": (lambda: fb.bootstrap(normal(50), CALLED, scheme=fb.Stationary(3)), "jackknife"),
    "offset": (lambda: fb.jackknife(1e13 + normal(50), CALLED), "on"),
    "units": (
        lambda: fb.permutation_test(
            (normal(30, 2),), CALLED, permutation_type="samples", adjust="max-t", n_resamples=599
        ),
        "on",
    ),
}


@pytest.mark.parametrize("name", TRIALS)
def test_a_bug_in_a_trial_is_not_suppressed(name, monkeypatch):
    call, step = TRIALS[name]
    monkeypatch.setattr(Called, step, fail)
    with quietly(), pytest.raises(Bug):
        call()


def test_a_bug_in_the_compiled_form_is_not_taken_for_a_function_that_cannot_compile(monkeypatch):
    jackknife = Compiled.jackknife

    def with_a_bug(*arguments):
        task, deletions = jackknife(*arguments)
        return task._replace(finish=fail), deletions

    monkeypatch.setattr(Compiled, "jackknife", with_a_bug)
    with pytest.raises(Bug):
        fb.bootstrap(normal(20), lambda x: x.mean() * 1.2345)


def test_a_bug_in_a_stack_is_not_hidden_by_taking_its_groups_singly(monkeypatch):
    monkeypatch.setattr("fastboot._schemes.scheme.Ordinary.stacked", fail)
    with pytest.raises(Bug):
        fb.bootstrap(normal(40), np.mean, by=np.arange(40) // 10)
