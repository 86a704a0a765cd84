"""Estimates of prediction error, from the losses of refitted models (Efron and Tibshirani 1997)."""

from typing import NamedTuple

import numpy as np

from fastboot._typing import Floats

BOOTSTRAP_METHODS = ("optimism", "out-of-bag", ".632", ".632+")  # these share their fits
METHODS = ("split-half", "k-fold", "leave-one-out", *BOOTSTRAP_METHODS)


class Losses(NamedTuple):
    """The losses of many refits. Each array has a first axis for the batches of fits.

    The first two then have an axis for the rows, which is empty for a loss of sets. An undefined
    fit adds nothing to them. The other two have an axis for a batch's fits, and are NaN for an
    undefined fit and for the padding of the last batch.
    """

    row_totals: Floats  # the sum of each row's losses while it was held out
    row_counts: Floats  # how often it was held out
    held_out: Floats  # each fit's loss on the rows that it did not see
    optimism: Floats  # each fit's loss on the data, less that on its own resample


class Estimate(NamedTuple):
    """One method's estimate of a model's prediction error."""

    error: float
    monte_carlo_error: float
    # Its terms, for comparing models: a value for each row, or with a loss of sets, for each fit.
    terms: Floats
    held_out_by_fit: Floats | None = None  # each fit's loss on the rows that it did not see


@np.errstate(all="ignore")
def estimate_errors(
    losses: Losses, methods: tuple[str, ...], apparent_losses: Floats, no_information: float
) -> dict[str, Estimate]:
    """Apply each method to the losses. `apparent_losses` are those of the fit to all the data.

    Monte Carlo errors come from a jackknife of the batches. So each error here is an array: its
    value from all of the batches, and then its value without each one.
    """
    apparent = float(np.mean(apparent_losses))
    if losses.row_totals.size:
        held_out, held_out_terms = _held_out_error_by_row(losses)
    else:
        held_out, held_out_terms = _mean_of_fits(losses.held_out), losses.held_out.ravel()

    clipped = np.minimum(held_out, no_information)
    # The relative overfitting rate: 0 for none, and 1 if the model has no information.
    # The two errors of a constant model are equal, and their rounding must not decide it.
    overfits = clipped - apparent > 1e-9 * np.abs(apparent)
    overfit = np.where(overfits, (clipped - apparent) / (no_information - apparent), 0)
    error_632 = 0.368 * apparent + 0.632 * held_out
    for_overfit = (clipped - apparent) * 0.368 * 0.632 * overfit / (1 - 0.368 * overfit)
    # Any other method's error is just the held-out one, which then has a weight of 1.
    errors = {
        "optimism": apparent + _mean_of_fits(losses.optimism),
        ".632": error_632,
        ".632+": error_632 + for_overfit,
    }
    held_out_weights = {".632": 0.632, ".632+": 0.632 / (1 - 0.368 * overfit[0])}

    estimates = {}
    for method in methods:
        error, weight = errors.get(method, held_out), held_out_weights.get(method, 1.0)
        estimates[method] = Estimate(
            error=error[0],
            monte_carlo_error=_jackknife_se(error[1:]),
            terms=weight * held_out_terms + (1 - weight) * apparent_losses,
            held_out_by_fit=losses.held_out.ravel(),
        )
    return estimates


def _held_out_error_by_row(losses: Losses) -> tuple[Floats, Floats]:
    """The held-out error from all batches and without each one; and each row's mean loss."""
    totals, counts = losses.row_totals.sum(axis=0), losses.row_counts.sum(axis=0)
    errors = [_mean_of_rows(totals, counts)]
    for batch_totals, batch_counts in zip(losses.row_totals, losses.row_counts, strict=True):
        errors.append(_mean_of_rows(totals - batch_totals, counts - batch_counts))
    return np.array(errors), totals / counts


def _mean_of_rows(totals: Floats, counts: Floats) -> float:
    """The mean, over the rows that were ever held out, of each row's mean loss."""
    was_held_out = counts > 0
    return (totals / np.where(was_held_out, counts, 1)).sum() / np.count_nonzero(was_held_out)


def _mean_of_fits(values: Floats) -> Floats:
    """The mean of the defined values, (batches, fits): from all batches, and without each one."""
    is_defined = ~np.isnan(values)
    totals, counts = np.where(is_defined, values, 0).sum(axis=1), is_defined.sum(axis=1)
    return _total_then_without_each(totals) / _total_then_without_each(counts)


def _total_then_without_each(values: Floats) -> Floats:
    total = values.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - values])


def _jackknife_se(without_each: Floats) -> float:
    n_batches = len(without_each)
    return without_each.std() * np.sqrt(n_batches - 1) if n_batches > 1 else np.nan
