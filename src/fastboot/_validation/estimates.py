"""Estimates of prediction error, from the losses of refitted models (Efron and Tibshirani 1997)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastboot._typing import Floats

FROM_BOOTSTRAP = ("optimism", "out-of-bag", ".632", ".632+")
METHODS = ("split-half", "k-fold", "leave-one-out", *FROM_BOOTSTRAP)


@dataclass(frozen=True)
class Losses:
    """The first axis runs over batches of fits. Undefined fits and padding are NaN or left out."""

    row_totals: Floats  # each row's losses while it was held out; no columns for a loss of sets
    row_counts: Floats
    held_out: Floats  # each fit's loss on the rows that it did not see
    optimism: Floats  # its loss on the data, less that on its own resample


class Estimate(NamedTuple):
    error: float
    monte_carlo_error: float
    # Its terms, for comparing models: a value for each row, or with a loss of sets, for each fit.
    terms: Floats
    of_fits: Floats | None = None  # each fit's loss on the rows that it did not see


def _totals_then_without_each(values: Floats) -> Floats:
    total = values.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - values])


def _means(values: Floats) -> Floats:
    defined = ~np.isnan(values)
    totals, counts = np.where(defined, values, 0).sum(axis=1), defined.sum(axis=1)
    return _totals_then_without_each(totals) / _totals_then_without_each(counts)


def _mean_of_rows(totals: Floats, counts: Floats) -> float:
    held_out = counts > 0
    return (totals / (counts + ~held_out)).sum() / np.count_nonzero(held_out)


def estimates(
    losses: Losses, methods: tuple[str, ...], apparent: Floats, no_information: float
) -> dict[str, Estimate]:
    """`apparent` holds the losses of the fit to all the data.

    Monte Carlo errors come from leaving out each batch in turn.
    """
    base = float(np.mean(apparent))
    with np.errstate(all="ignore"):
        if losses.row_totals.size:
            totals, counts = losses.row_totals.sum(axis=0), losses.row_counts.sum(axis=0)
            others = zip(losses.row_totals, losses.row_counts, strict=True)
            without = (_mean_of_rows(totals - a, counts - b) for a, b in others)
            held_out, terms = np.array([_mean_of_rows(totals, counts), *without]), totals / counts
        else:
            held_out, terms = _means(losses.held_out), losses.held_out.ravel()
        clipped = np.minimum(held_out, no_information)
        overfit = np.where(clipped > base, (clipped - base) / (no_information - base), 0)
        plain = 0.368 * base + 0.632 * held_out
        errors = {
            "optimism": base + _means(losses.optimism),
            ".632": plain,
            ".632+": plain + (clipped - base) * 0.368 * 0.632 * overfit / (1 - 0.368 * overfit),
        }
        weights = {".632": 0.632, ".632+": 0.632 / (1 - 0.368 * overfit[0])}
        found = {}
        for method in methods:
            values, weight = errors.get(method, held_out), weights.get(method, 1.0)
            spread = values[1:].std() * np.sqrt(len(values) - 2) if len(values) > 2 else np.nan
            own = weight * terms + (1 - weight) * apparent
            found[method] = Estimate(values[0], spread, own, losses.held_out.ravel())
    return found
