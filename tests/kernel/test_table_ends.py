"""A sampler that reads a table refuses the replicates past the table's end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastboot as fb
from fastboot import _core

UNITS = np.arange(3)


def leave_one_out():
    return _core.LeaveOut(3, UNITS, np.arange(4), None)


@pytest.mark.parametrize(
    "sampler",
    [
        _core.GivenCounts(np.ones((3, 3), np.uint8), UNITS),
        leave_one_out(),
        _core.WeightsFromCounts(leave_one_out(), UNITS[None], 0, 1),
        _core.Multinomial((1, 2), 0, [3], [3], np.array([3, 2, 1])),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_the_last_replicate_is_drawn_and_the_next_is_refused(sampler):
    sums = [_core.Sums(_core.zero_columns(1, 3), 3)]
    assert _core.reduce(sampler, sums, [0], 0, 3).shape == (1, 3)
    assert _core.counts(sampler, np.array([2])).shape == (1, 3)
    with pytest.raises(IndexError, match="only 3 replicates"):
        _core.reduce(sampler, sums, [0], 2, 4)
    with pytest.raises(IndexError, match="only 3 replicates"):
        _core.counts(sampler, np.array([0, 3, 1]))
    with pytest.raises(IndexError, match="only 3 replicates"):
        _core.units(sampler, 3, 4)


def test_more_replicates_of_a_surveys_domains_are_new_ones(rng):
    """The domains share a table of counts, which must reach past the earlier replicates."""
    x, rows = rng.lognormal(size=90), np.arange(90)
    options = {"scheme": fb.Survey(np.ones(90), clusters=rows // 3), "by": rows % 2, "rng": 0}
    whole = fb.bootstrap(x, np.sum, n_resamples=500, **options)
    first = fb.bootstrap(x, np.sum, n_resamples=300, **options)
    both = fb.bootstrap(x, np.sum, n_resamples=200, bootstrap_result=first, **options)
    assert_allclose(both.bootstrap_distribution, whole.bootstrap_distribution)
