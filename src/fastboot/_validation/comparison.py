"""Compares models on shared splits, with an interval for each one's difference from the best."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastboot._data.samples import Data, Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.problem import Problem
from fastboot._driver.run import Options
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.distribution import Distribution
from fastboot._inference.intervals import tail_of
from fastboot._inference.quantiles import student_quantiles
from fastboot._typing import Floats
from fastboot._validation.estimates import BOOTSTRAP_METHODS, METHODS, Estimate
from fastboot._validation.losses import LOSSES
from fastboot._validation.splits import Splits
from fastboot._validation.validation import Validation

_INTERVAL_RESAMPLES = 9999
_FULL_FITS = 1 / 5  # the variance of fits to all the rows, as a proportion of that of fits to half
_NORMAL_IQR = 1.349  # the interquartile range of a normal distribution, in standard deviations


class Comparison(NamedTuple):
    """Each array has a first axis for the models. All but `errors` are for one chosen method.

    All are in the loss's own sign, so for a score the best is the highest.
    """

    errors: dict[str, Floats]  # by method; NaN for a model that the method does not suit
    best: int
    monte_carlo_error: Floats
    difference: Floats  # each model's error less that of the best
    limits: Floats  # (models, 2): the interval for that difference


def compare(
    validations: Sequence[Validation], splits: Splits, method: str, level: float
) -> Comparison:
    """Estimate the models' errors in every way, and compare them by one `method`."""
    sign = _shared_sign(validations)
    by_model = _every_estimate(validations, splits, method)
    errors = {}
    for name in METHODS:
        if any(name in estimates for estimates in by_model):
            errors[name] = np.array(
                [estimates[name].error if name in estimates else np.nan for estimates in by_model]
            )
    if np.isnan(errors[method]).all():
        raise ValueError(
            f"No model has a {method} error, since no held-out set has a defined loss."
        )
    best = int(np.argmin(np.nan_to_num(errors[method], nan=np.inf)))
    difference = errors[method] - errors[method][best]

    chosen = [estimates[method] for estimates in by_model]
    term_differences = np.array([estimate.terms - chosen[best].terms for estimate in chosen])
    # Any of the other models could have come out best, so they share the probability of a miss.
    tail = tail_of(level, "two-sided") / max(len(validations) - 1, 1)
    if validations[0].is_by_row:
        halves = np.array([estimates["split-half"].held_out_by_fit for estimates in by_model])
        margins = _margins_from_rows(term_differences, halves - halves[best], splits, tail)
    else:
        margins = _margins_from_fits(term_differences, tail)
    limits = difference[:, None] + margins
    if sign < 0:  # subtracting from 0, unlike negating, leaves the best model no "-0"
        errors = {name: 0 - values for name, values in errors.items()}
        difference, limits = 0 - difference, 0 - limits[:, ::-1]
    return Comparison(
        errors=errors,
        best=best,
        monte_carlo_error=np.array([estimate.monte_carlo_error for estimate in chosen]),
        difference=difference,
        limits=limits,
    )


def _shared_sign(validations: Sequence[Validation]) -> int:
    """The sign of the models' loss, which must put them in order."""
    if validations[0].loss is LOSSES["slope"]:
        raise ValueError(
            "The calibration slope is best at 1, not when it is highest, so it cannot rank models."
        )
    signs = {validation.loss.sign for validation in validations}
    if len(signs) > 1:
        raise ValueError(
            "This `loss` is a score for some of the models and a loss for others. Declare which, "
            "with `fb.Metric(function, response_method=..., greater_is_better=...)`."
        )
    return signs.pop()


def _every_estimate(
    validations: Sequence[Validation], splits: Splits, method: str
) -> list[dict[str, Estimate]]:
    """For each model, its estimates by the chosen method and by all others that are worth making.

    Leave-one-out needs a loss by row, and must be quick. A model that tunes itself is not
    bootstrapped.
    """
    all_native = all(validation.learner.engine == "native" for validation in validations)
    is_quick = all_native or splits.draw.n_units <= splits.n_resamples
    cross_validations = ["split-half", "k-fold"]
    if method == "leave-one-out" or (is_quick and validations[0].is_by_row):
        cross_validations.append("leave-one-out")

    by_model = []
    for validation in validations:
        estimates: dict[str, Estimate] = {}
        for name in cross_validations:
            estimates |= validation.estimates(name)
        if method in BOOTSTRAP_METHODS or not validation.tunes_itself:
            estimates |= validation.estimates(".632+")  # and so the other bootstrap methods
        by_model.append(estimates)
    return by_model


def _margins_from_fits(fit_differences: Floats, tail: float) -> Floats:
    """Each limit less its difference, (models, 2), for a loss of sets.

    Each fit's held-out rows are a resample already, so the limits are quantiles over the fits.
    """
    distribution = Distribution(fit_differences)
    return distribution.quantile(np.array([tail, 1 - tail])) - distribution.mean


def _margins_from_rows(
    row_differences: Floats, half_differences: Floats, splits: Splits, tail: float
) -> Floats:
    """Each limit less its difference, (models, 2), for a loss by row.

    A bootstrap of the rows' differences in loss gives an interval, which is then widened for how
    the fits vary. That shows in `half_differences`, those of each split into halves.
    """
    sample = replace(splits.data.samples[0], variables=(Variable(row_differences),))
    problem = Problem(Statistic.of(np.nanmean), Data((sample,), row_differences.shape[:1]))
    options = Options(
        scheme=splits.scheme,
        methods=(None,),
        n_resamples=_INTERVAL_RESAMPLES,
        key=splits.key,
        execution=splits.execution,
    )
    run = resample(problem, options)
    summary = run.intervals(None).summary(tail, "two-sided")
    row_margins = summary.limits - run.replicates.estimate[:, None]

    quartiles = Distribution(half_differences).quantile(np.array([0.25, 0.75]))
    robust_sd = np.diff(quartiles) / _NORMAL_IQR
    # Scoring half of the rows adds as much variance as the rows have. The rest is the fits' own.
    fit_variance = np.fmax(robust_sd**2 - summary.standard_error[:, None] ** 2, 0)
    z = student_quantiles(tail, np.inf)
    distances = np.sqrt(row_margins**2 + _FULL_FITS * fit_variance * z**2)
    # A model that has the best one's loss in every row gets an interval of no width.
    differs = np.any(np.nan_to_num(row_differences), axis=1, keepdims=True)
    return distances * [-1, 1] * differs.astype(np.float64)
