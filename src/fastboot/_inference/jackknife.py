"""The jackknife's bias, standard error and t interval (Efron and Tibshirani 1993, chapter 11)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from fastboot._inference.distribution import Distribution
from fastboot._typing import Floats


class JackknifeSummary(NamedTuple):
    bias: Floats
    standard_error: Floats
    limits: Floats


def summarise(estimate: Floats, jackknives: Sequence[Floats], level: float) -> JackknifeSummary:
    """From each sample's jackknife values less the estimate.

    Biases and variances add over independent samples. An undefined value makes them NaN.
    """
    with np.errstate(all="ignore"):
        jackknives = [values for values in jackknives if values.shape[-1] > 1]
        sizes = [values.shape[-1] for values in jackknives]
        bias = np.zeros(estimate.shape)
        errors = []
        for shifts, n in zip(jackknives, sizes, strict=True):
            bias = bias + (n - 1) * shifts.mean(axis=-1)
            errors.append(Distribution(shifts).deviation[..., 0] * (n - 1) / np.sqrt(n))
        error = np.where(np.isnan(bias), np.nan, np.hypot.reduce([0 * bias, *errors]))
        # Welch and Satterthwaite's degrees of freedom.
        shares = sum((part / error) ** 4 / (n - 1) for part, n in zip(errors, sizes, strict=True))
        freedom = np.where(error > 0, 1 / shares, 1.0)
        reach = error * scipy.special.stdtrit(freedom, (1 + level) / 2)
        return JackknifeSummary(
            bias, error, np.stack([estimate - reach, estimate + reach], axis=-1)
        )
