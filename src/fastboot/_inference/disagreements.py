"""Allows for a disagreement that was not seen, between two things that are nearly always equal.

Two classifiers may differ on only a few rows, all of which favour the same one. No resample then
favours the other: the replicates of the difference stop at 0, which is the value of every resample
that lacks those rows. But the true difference may well lie beyond, as McNemar's test would find.
"""

import numpy as np

from fastboot._inference.facts import JackknifeValues, MissingEvents
from fastboot._inference.replicates import Replicates
from fastboot._typing import Floats, Mask

_LEAST_AT_END = 3e-4  # about the proportion of resamples that lack eight given rows


@np.errstate(all="ignore")
def ends_of(replicates: Replicates) -> Floats:
    """By side: the least and the greatest replicate, or NaN if the others do not pile up there."""
    values, tolerance = replicates.values, replicates.tolerance[..., None]
    ends = [extreme.reduce(values, axis=-1, keepdims=True) for extreme in (np.fmin, np.fmax)]
    counts = [np.count_nonzero(np.abs(values - end) <= tolerance, axis=-1) for end in ends]
    is_piled_up = np.stack(counts, axis=-1) >= max(2, _LEAST_AT_END * values.shape[-1])
    return np.where(is_piled_up, np.concatenate(ends, axis=-1), np.nan)


@np.errstate(all="ignore")
def largest_effects(jackknife_values: Floats, estimate: Floats) -> Floats:
    """How far leaving out one unit can move each estimate."""
    return np.fmax.reduce(np.abs(jackknife_values - estimate[..., None]), axis=-1)


def with_unseen_disagreements(
    missing: MissingEvents | None, is_open: Mask, effects: Floats, jackknife: JackknifeValues
) -> MissingEvents | None:
    """Add an unseen unit with these `effects`, on each side that `is_open` and has none yet."""
    is_added = is_open & (np.isfinite(effects) & (effects > 0))[..., None]
    if missing is not None:
        is_added &= ~(missing.span > 0)
    if not is_added.any():
        return missing
    n_units = np.nansum(jackknife.n_units, axis=-1, keepdims=True)
    span, others = missing or (0.0, n_units)
    return MissingEvents(
        span=np.where(is_added, effects[..., None] * n_units, span),
        n_units=np.where(is_added, n_units, others),
    )
