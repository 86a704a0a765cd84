"""Harrell's C when each replicate has its own risk scores, as after a refit."""

import numpy as np
import plain_survival as plain
import pytest
from numpy.testing import assert_allclose

from fastboot._core import concordance_of_scores

COUNTS = {
    "bytes": lambda rng, shape: rng.poisson(1, shape).astype(np.uint8),
    "integers": lambda rng, shape: rng.poisson(1, shape),
    "weights by column": lambda rng, shape: rng.exponential(size=shape[::-1]).T,
    "shared": lambda rng, shape: np.ones(shape[1], np.uint8),
}


@pytest.mark.parametrize("n", [1, 2, 16, 17, 150])
@pytest.mark.parametrize("make_counts", COUNTS.values(), ids=COUNTS)
def test_agrees_with_counting_every_pair(make_counts, n, rng):
    time, event, _, _ = plain.trial(n)
    counts, scores = make_counts(rng, (9, n)), rng.normal(size=(9, n)).round(1)
    by_replicate = zip(scores, np.broadcast_to(counts, scores.shape), strict=True)
    expected = [plain.concordance(time, event, *pair) for pair in by_replicate]
    assert_allclose(concordance_of_scores(counts, scores, time, event), expected, rtol=1e-13)


def test_a_missing_score_matters_only_if_its_row_is_drawn():
    counts, scores = np.array([[1, 1, 0, 1], [1, 1, 1, 1]]), [[3, np.inf, np.nan, 0]]
    found = concordance_of_scores(counts, scores, [1, 2, 3, 4], [1, 1, 1, 1])
    assert_allclose(found, [2 / 3, np.nan])
