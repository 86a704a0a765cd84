"""The default interval covers at least as often as each case of the published table demands."""

from functools import partial

import numpy as np
import pytest
from coverage_cases import CASES, study
from rule_cases import BY_GROUPBY, RULE_CASES, called

PROMISED = [case for case in CASES if case.least]
SLICE = PROMISED[:6] + PROMISED[6::4]  # the slow tests run them all
SLOW_TO_RUN = (
    "lag-1",
    "3 rows in 60",
    "wild",
    "treated",
    "sieve",
    "simulated",
    "logistic",
    "AR(1)",
    "EC50",
)
BATCH, MOST = 250, 4000  # data sets


def measured_coverage(case, fewest, **options):
    """Per cent. It stops once that has reached what the case demands, in at least `fewest` sets."""
    limits, batches = partial(case.limits, n_resamples=499, **options), []
    for first in range(0, MOST, BATCH):
        batches.append(study(limits, case.truth, BATCH, first)[0])
        if first + BATCH >= fewest and np.mean(batches) >= case.least:
            break
    return np.mean(batches)


@pytest.mark.parametrize("case", SLICE, ids=lambda case: case.name)
def test_a_slice(case):
    is_slow = any(word in case.name for word in SLOW_TO_RUN)
    assert measured_coverage(case, 250 if is_slow else 1000) >= case.least


@pytest.mark.parametrize("case", CASES[:2], ids=lambda case: case.name)
def test_the_slice_fails_for_plain_bca(case):
    """That covers about 91%, where 93.5% is demanded."""
    assert measured_coverage(case, 1000, method="BCa") < case.least


@pytest.mark.parametrize("case", RULE_CASES, ids=lambda case: case.name)
def test_a_slice_for_each_rule(case):
    assert measured_coverage(called(case), BATCH) >= case.least


@pytest.mark.slow
@pytest.mark.parametrize("case", [*RULE_CASES, BY_GROUPBY], ids=lambda case: case.name)
def test_each_rule_in_full(case):
    assert study(partial(case.limits, n_resamples=499), case.truth, 2000)[0] >= case.least


@pytest.mark.slow
@pytest.mark.parametrize("case", PROMISED, ids=lambda case: case.name)
def test_in_full(case):
    assert study(case.limits, case.truth, MOST)[0] >= case.least
