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


def summarise(
    estimate: Floats,
    jackknives: Sequence[Floats],
    level: float,
    multiplicities: Sequence[Floats] | None = None,
) -> JackknifeSummary:
    """From each sample's jackknife values less the estimate, each of which may stand for several.

    Biases and variances add over independent samples. An undefined value makes them NaN.
    """
    with np.errstate(all="ignore"):
        bias, errors, sizes = np.zeros(estimate.shape), [], []
        for i, shifts in enumerate(jackknives):
            times = multiplicities[i] if multiplicities else None
            n = shifts.shape[-1] if times is None else times.sum()
            if n < 2:
                continue
            mean = np.average(shifts, -1, times, keepdims=True)
            if times is None:
                deviation = Distribution(shifts).deviation[..., 0]
            else:
                deviation = np.sqrt((shifts - mean) ** 2 @ times / (n - 1))
            bias = bias + (n - 1) * mean[..., 0]
            errors.append(deviation * (n - 1) / np.sqrt(n))
            sizes.append(n)
        error = np.where(np.isnan(bias), np.nan, np.hypot.reduce([0 * bias, *errors]))
        # Welch and Satterthwaite's degrees of freedom.
        shares = sum((part / error) ** 4 / (n - 1) for part, n in zip(errors, sizes, strict=True))
        freedom = np.where(error > 0, 1 / shares, 1.0)
        reach = error * scipy.special.stdtrit(freedom, (1 + level) / 2)
        return JackknifeSummary(
            bias, error, np.stack([estimate - reach, estimate + reach], axis=-1)
        )
