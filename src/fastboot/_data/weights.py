"""Reads and checks the weights or frequencies of rows."""

import numpy as np

from fastboot._data.columns import numbers_in
from fastboot._data.labels import numbers_by_row
from fastboot._data.samples import Data, Place
from fastboot._typing import Array, Floats, RowLabels
from fastboot._warn import warn

_MAX_OBSERVATIONS = 2**53  # beyond this, float64 cannot hold every whole number
_PROPORTIONAL_RTOL = 1e-6
_LARGE_TOTAL_WEIGHT = 100  # from here, subtracting `ddof` from the total hardly matters


def checked_weights(name: str, values: RowLabels, data: Data) -> list[Floats]:
    """Return, for each sample, the weights of the rows in use, from the argument called `name`.

    They must be finite and not negative, and no sample's weights may all be 0.
    """
    weights = numbers_by_row(name, values, data)
    all_weights = np.concatenate(weights)
    if n_not_finite := np.count_nonzero(~np.isfinite(all_weights)):
        raise ValueError(f"`{name}` has {n_not_finite:,} missing or infinite value(s).")
    if n_negative := np.count_nonzero(all_weights < 0):
        raise ValueError(f"`{name}` has {n_negative:,} negative value(s).")
    if not all(sample_weights.any() for sample_weights in weights):
        raise ValueError(f"`{name}` is 0 for every row.")
    return weights


def with_frequencies(data: Data, frequencies: RowLabels) -> Data:
    """Check the user's `frequencies`, and return the data with them as its weights."""
    by_sample = checked_weights("frequencies", frequencies, data)
    if any((counts % 1).any() for counts in by_sample):
        raise ValueError(
            "`frequencies` must be whole numbers of observations, but some are fractional. For "
            "sampling weights, pass `scheme=fb.Survey(weights)`."
        )
    if max(counts.sum() for counts in by_sample) >= _MAX_OBSERVATIONS:
        raise ValueError("`frequencies` add up to more than the limit of 2**53.")
    return data.weighted(by_sample, are_frequencies=True)


def check_not_weighted_twice(data: Data) -> Data:
    """Check that the statistic does not apply the weights a second time, and return the data.

    It is an error if the statistic reads a column that equals the weights. A column that is only
    proportional to them gives a warning, since it may be a real variable, such as the size of a
    household. Finding out what is read may call the user's function.
    """
    if not data.is_weighted or data.reads is None:
        return data
    proportional: list[Place] = []
    equal: list[Place] = []
    for place, column in data.columns().items():
        variable, _ = place
        values, weights = numbers_in(column), data.samples[data.sample_of(variable)].weights
        assert weights is not None
        if values is not None and _is_proportional(values, weights):
            proportional.append(place)
            if np.array_equal(values, weights):
                equal.append(place)
    read_places = data.columns_read(proportional)
    if any(place in equal for place in read_places):
        raise ValueError(
            "The `statistic` reads the column of weights or frequencies, which are applied to the "
            "rows already. Write it as if there were none, as in `d['y'].mean()`."
        )
    if read_places:
        warn(
            "The `statistic` reads a column in proportion to the weights or frequencies. If it "
            "weights the rows by that column, they are weighted twice."
        )
    return data


@np.errstate(all="ignore")
def _is_proportional(column: Array, weights: Floats) -> bool:
    """Whether the weights vary, and the column is a positive multiple of them."""
    if column.shape != weights.shape or not np.ptp(weights) > 0:
        return False
    factor = column[weights.argmax()] / weights.max()
    if not factor > 0:
        return False
    return np.allclose(column, factor * weights, rtol=_PROPORTIONAL_RTOL, atol=0)


def has_small_total(weights: Floats) -> bool:
    """Whether they add up to so little that subtracting a `ddof` from their total would matter."""
    return bool(0 < weights.sum() < min(len(weights) / 2, _LARGE_TOTAL_WEIGHT))
