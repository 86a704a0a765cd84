"""Which absorbed groups a likelihood drops, and whether the rest are resampled whole."""

from collections.abc import Sequence

import numpy as np

from fastboot._data.labels import crossed_levels, renumbered
from fastboot._data.samples import Data
from fastboot._data.weights import with_frequencies
from fastboot._fits.separation import separated_zeros
from fastboot._regression.families import BINOMIAL, COX, GAUSSIAN
from fastboot._regression.model import Model
from fastboot._typing import Floats, Indices, Mask, RowLabels

# In a small group, a row's score is far from independent of the others'. In the pairs of a Cox
# model, resampling rows would make an interval over twice as wide as it should be.
_MANY_GROUPS, _SMALL_GROUP = 12, 20


def groups_to_resample_whole(
    model: Model, data: Data, factors: Sequence[RowLabels]
) -> RowLabels | None:
    """The labels of the default clusters, or None. `factors` is `absorb` as the user gave it."""
    if not factors or model.family == GAUSSIAN:
        return None
    (sample,), codes = data.samples, model.extra(data, "absorb")
    if model.family == COX and len(factors) > 1:  # each combination of levels is a stratum
        codes = [crossed_levels(codes, sample.n_rows)]
        strata = np.zeros(sample.n_given, dtype=np.intp)
        strata[slice(None) if sample.rows is None else sample.rows] = codes[0]
        factors = [strata]
    n_groups = [len(np.unique(each)) for each in codes]
    are_many_and_small = max(n_groups) >= max(_MANY_GROUPS, sample.n_rows / _SMALL_GROUP)
    largest = factors[int(np.argmax(n_groups))]
    return largest if are_many_and_small or model.family == BINOMIAL else None


def without_uninformative_groups(
    model: Model, data: Data, frequencies: RowLabels | None
) -> tuple[Data, int]:
    """The data without the rows that say nothing about the slopes, and how many groups go."""
    factors = [renumbered(codes) for codes in model.extra(data, "absorb")]
    y = model.response(data)
    if not factors or model.family == GAUSSIAN or np.isnan(y).any():
        return data, 0
    if model.family == COX:
        factors = [crossed_levels(factors, len(y))]
        is_kept = _has_risk_set(y, model.events(data), factors[0])
        needs = "an event while another of its rows is at risk"
    elif model.family == BINOMIAL:
        (groups,) = factors
        is_kept = (np.minimum(np.bincount(groups, y), np.bincount(groups, 1 - y)) > 0)[groups]
        needs = "both a case and a control"
    else:
        is_kept = _has_counts_to_share(y, factors, _has_weight(model, data, frequencies))
        needs = "two rows and a count above 0"
    if not is_kept.any():
        raise ValueError(f"No group of `absorb` has {needs}, so there is nothing to fit.")
    n_dropped = sum(np.count_nonzero(np.bincount(groups, is_kept) == 0) for groups in factors)
    return (data if is_kept.all() else data.subset([np.flatnonzero(is_kept)])), int(n_dropped)


def _has_risk_set(time: Floats, event: Floats, strata: Indices) -> Mask:
    """The rows of the strata in which an event occurs while another row is at risk."""
    first_event = np.full(strata.max() + 1, np.inf)
    np.minimum.at(first_event, strata[event == 1], time[event == 1])
    return (np.bincount(strata, time >= first_event[strata]) > 1)[strata]


def _has_weight(model: Model, data: Data, frequencies: RowLabels | None) -> Mask:
    """The rows whose frequency or sampling weight is not 0."""
    if frequencies is None:
        (sample,) = model.scheme.with_weights(data).samples
    else:
        (sample,) = with_frequencies(data, frequencies).samples
    return np.ones(sample.n_rows, dtype=bool) if sample.weights is None else sample.weights > 0


def _has_counts_to_share(y: Floats, factors: Sequence[Indices], has_weight: Mask) -> Mask:
    """The rows that inform a Poisson fit: their levels have two rows, and a count above 0.

    Dropping a level of one factor may leave a level of another with a single row, so it repeats.
    """
    is_kept, n_kept = has_weight.copy(), -1
    while n_kept != is_kept.sum():
        n_kept = is_kept.sum()
        for groups in factors:
            has_counts = (np.bincount(groups, is_kept) > 1) & (np.bincount(groups, y * is_kept) > 0)
            is_kept &= has_counts[groups]
        is_kept &= ~separated_zeros(y, np.array(factors), is_kept[None])[0]
    return is_kept
