"""The jackknife's bias, standard error and interval, and the grouped values that a result keeps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from fastboot._inference.distribution import Distribution
from fastboot._inference.facts import JackknifeValues
from fastboot._inference.influence import add_to_groups
from fastboot._typing import Floats

# The jackknife values that a result keeps for each entry. Between these it keeps as many as it has
# replicates, so that they at most double its size.
_FEWEST_KEPT, _MOST_KEPT = 100, 1000
_FEWEST_GROUPS = 10  # of a stratum; if there are too many strata for that, they are pooled


class JackknifeSummary(NamedTuple):
    bias: Floats
    standard_error: Floats
    limits: Floats


def summarise(
    estimate: Floats,
    jackknife_shifts: Sequence[Floats],
    level: float,
    multiplicities: Sequence[Floats] | None = None,
) -> JackknifeSummary:
    """The bias, standard error and t interval (Efron and Tibshirani 1993, chapter 11).

    `jackknife_shifts` has each sample's jackknife values less the estimate. Biases and variances
    add over independent samples. An undefined value makes them NaN.
    """
    with np.errstate(all="ignore"):
        bias, sample_ses, sizes = np.zeros(estimate.shape), [], []
        for i, shifts in enumerate(jackknife_shifts):
            counts = multiplicities[i] if multiplicities else None
            n = shifts.shape[-1] if counts is None else counts.sum()
            if n < 2:
                continue
            mean = np.average(shifts, -1, counts, keepdims=True)
            if counts is None:
                sd = Distribution(shifts).sd[..., 0]
            else:
                sd = np.sqrt((shifts - mean) ** 2 @ counts / (n - 1))
            bias = bias + (n - 1) * mean[..., 0]
            sample_ses.append(sd * (n - 1) / np.sqrt(n))
            sizes.append(n)
        se = np.where(np.isnan(bias), np.nan, np.hypot.reduce([0 * bias, *sample_ses]))
        # Welch and Satterthwaite's degrees of freedom.
        terms = ((part / se) ** 4 / (n - 1) for part, n in zip(sample_ses, sizes, strict=True))
        df = np.where(se > 0, 1 / sum(terms), 1.0)
        half_width = se * scipy.special.stdtrit(df, (1 + level) / 2)
        limits = np.stack([estimate - half_width, estimate + half_width], axis=-1)
        return JackknifeSummary(bias, se, limits)


def values_to_keep(
    strata: list[Floats],
    units: Sequence[tuple[float, float]],
    estimate: Floats,
    multiplicities: Sequence[Floats] | None,
    n_replicates: int,
) -> JackknifeValues:
    """At most 1,000 jackknife values, from those of each sample or stratum.

    `units` is as in `influence`. If there are more values, random groups of units take their place:
    to first order, leaving out a group moves the statistic by the sum of its units' effects.
    The groups keep the variance. For a table of frequencies, they do not keep the skewness.
    """
    most = min(max(n_replicates, _FEWEST_KEPT), _MOST_KEPT)
    if sum([stratum.shape[-1] for stratum in strata]) <= most:
        return _side_by_side(strata, units, multiplicities)
    counts: list[Floats | None] = [*multiplicities] if multiplicities else [None] * len(strata)
    n_groups = most // len(strata)
    if n_groups < _FEWEST_GROUPS:
        return _pooled(strata, units, estimate, counts, most)
    grouped = strata.copy()
    for i, stratum in enumerate(strata):
        if stratum.shape[-1] > n_groups:
            sums = np.zeros((*estimate.shape, n_groups))
            grouped[i], counts[i] = add_to_groups(sums, stratum, counts[i], 0) + sums, None
    return _side_by_side(grouped, units, counts)


def _pooled(
    strata: list[Floats],
    units: Sequence[tuple[float, float]],
    estimate: Floats,
    counts: list[Floats | None],
    n_groups: int,
) -> JackknifeValues:
    """Group the units of very many strata together, each centred within its own stratum.

    They are kept as one stratum of the mean size, whose units are worth the df of all of them.
    """
    sums, n_seen = np.zeros((*estimate.shape, n_groups)), 0
    for stratum, stratum_counts in zip(strata, counts, strict=True):
        add_to_groups(sums, stratum, stratum_counts, n_seen)
        n_seen += stratum.shape[-1]
    n_units, df_per_unit = np.transpose(units)
    mean_size = n_units.mean()
    # An influence value is (m - 1) / m of a jackknife effect, for a stratum of m.
    values = estimate[..., None] + sums * (1 - 1 / mean_size)
    return _side_by_side([values], [(mean_size, df_per_unit.sum())], None)


def _side_by_side(
    strata: list[Floats],
    units: Sequence[tuple[float, float]],
    counts: Sequence[Floats | None] | None,
) -> JackknifeValues:
    values = strata[0] if len(strata) == 1 else np.concatenate(strata, axis=-1)
    sizes = np.empty((*values.shape[:-1], len(strata), 3))
    sizes[..., 0], sizes[..., 1:] = [stratum.shape[-1] for stratum in strata], units
    multiplicities = None
    if counts is not None and any(stratum_counts is not None for stratum_counts in counts):
        filled = [
            np.ones(stratum.shape[-1]) if stratum_counts is None else stratum_counts
            for stratum, stratum_counts in zip(strata, counts, strict=True)
        ]
        multiplicities = np.broadcast_to(np.concatenate(filled), values.shape)
    return JackknifeValues(values, sizes[..., 0], sizes[..., 1], sizes[..., 2], multiplicities)
