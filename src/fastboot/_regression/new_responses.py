"""The replicates of a new response, for a prediction interval."""

import numpy as np

from fastboot._inference.replicates import Replicates
from fastboot._regression.coefficients import Coefficients
from fastboot._regression.fit import ones_for_zeros
from fastboot._regression.model import count_observations
from fastboot._schemes.residuals import leverage_correction
from fastboot._typing import Floats


def new_responses(
    estimates: Coefficients, means: Replicates, rng: np.random.Generator, is_default: bool
) -> Floats:
    """A replicate is the fitted value, less a resample's error in it, plus a residual.

    That is Davison and Hinkley's (1997) section 6.3.3. By default, two more steps make it cover in
    small fits. The residuals are smoothed by a normal kernel, since a new error lies beyond all n
    of them with probability 2 / (n + 1). And since their spread is uncertain, the whole error is
    divided by a chi variate, as in Student's t.
    """
    residuals, probabilities = _residuals(estimates)
    estimate, shape = means.estimate[:, None], means.values.shape
    errors = estimate - means.values + rng.choice(residuals, shape, p=probabilities)
    if is_default:
        n = count_observations(estimates.data.samples[0])
        df = n - estimates.fitter.linearized.n_parameters
        bandwidth = np.hypot.reduce(residuals * np.sqrt(probabilities)) * np.sqrt(2 / n)
        errors += rng.normal(0, bandwidth, shape[-1])
        errors *= np.sqrt(df / rng.chisquare(df, shape[-1]))
    return estimate + errors


def _residuals(estimates: Coefficients) -> tuple[Floats, Floats]:
    """The residuals, in the response's units, corrected for leverage and centred.

    Also returns each row's proportion of the population, by any frequencies or survey weights.
    """
    fit = estimates.fitter.linearized
    weights = fit.root_weights**2
    probabilities = weights / weights.sum()
    leverage = fit.leverage
    if estimates.data.samples[0].has_frequencies:  # that of one of the row's observations
        leverage = leverage / weights
    corrected = fit.response_scale * fit.residuals * leverage_correction(leverage)
    residuals = corrected / ones_for_zeros(fit.root_weights)
    return residuals - residuals @ probabilities, probabilities
