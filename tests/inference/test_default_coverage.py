"""A seeded slice of the published coverage table; the slow tests run all of it."""

import numpy as np
import pytest
from coverage_cases import CASES, study

PROMISED = [case for case in CASES if case.least]
SLOW_TO_RUN = ("lag-1", "3 rows in 60", "treated, pairs", "panel", "sieve", "simulated", "logistic")


def assert_covers(case, n_datasets, n_resamples):
    share, _ = study(lambda rng: case.limits(rng, n_resamples), case.truth, n_datasets)
    assert share >= case.least - 3 * np.sqrt(case.least * (100 - case.least) / n_datasets)


@pytest.mark.parametrize("case", PROMISED, ids=lambda case: case.name)
def test_a_slice(case):
    assert_covers(case, 40 if any(each in case.name for each in SLOW_TO_RUN) else 250, 499)


@pytest.mark.slow
@pytest.mark.parametrize("case", PROMISED, ids=lambda case: case.name)
def test_in_full(case):
    assert_covers(case, 4000, 1999)
