"""Rounding, which differs between platforms, does not decide a comparison of models."""

import numpy as np
import pytest

from fastboot._validation.estimates import Losses, estimate_errors


@pytest.mark.parametrize("no_information", [np.nextafter(1, 0), 1, np.nextafter(1, 2)])
def test_a_constant_model_does_not_overfit(no_information):
    """Its apparent error equals its no-information error, and .632+ divides by their difference."""
    ones = np.ones((2, 5))
    losses = Losses(row_totals=2 * ones, row_counts=ones, held_out=2 * ones, optimism=ones)
    estimate = estimate_errors(losses, (".632+",), np.ones(5), no_information)[".632+"]
    np.testing.assert_allclose(estimate.terms, 0.368 * 1 + 0.632 * 2)
