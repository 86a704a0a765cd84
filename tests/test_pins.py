"""A seed gives the resamples and results that it gave in the last release."""

import json

import numpy as np
import pins
import pytest

PINNED = json.loads(pins.FILE.read_text())


def test_every_scheme_draws_the_same_rows():
    assert pins.resamples() == PINNED["resamples"]


@pytest.mark.parametrize("name", pins.CALLS)
def test_results_are_the_same_up_to_rounding(name):
    np.testing.assert_allclose(pins.numbers(name), PINNED[name], rtol=1e-8, atol=1e-11)
