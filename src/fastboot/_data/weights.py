"""The weights or frequencies of rows, checked."""

from typing import Any

import numpy as np

from fastboot._data.columns import numbers_in
from fastboot._data.labels import numbers_by_row
from fastboot._data.samples import Data
from fastboot._typing import Floats
from fastboot._warn import warn

_MOST_OBSERVATIONS = 2**53


def checked_weights(name: str, given: Any, data: Data) -> list[Floats]:
    """For each row in use of each sample."""
    weights = numbers_by_row(name, given, data)
    every = np.concatenate(weights)
    for flaw, rows in ("missing or infinite", ~np.isfinite(every)), ("negative", every < 0):
        if rows.any():
            raise ValueError(f"`{name}` has {np.count_nonzero(rows):,} {flaw} value(s).")
    if not all(each.any() for each in weights):
        raise ValueError(f"`{name}` is 0 for every row.")
    return weights


def with_frequencies(data: Data, given: Any) -> Data:
    frequencies = checked_weights("frequencies", given, data)
    if any((each % 1).any() for each in frequencies):
        raise ValueError(
            "`frequencies` must be whole numbers of observations, but some are fractional. For "
            "sampling weights, pass `scheme=fb.Survey(weights)`."
        )
    if max(each.sum() for each in frequencies) >= _MOST_OBSERVATIONS:
        raise ValueError("`frequencies` add up to more than the limit of 2**53.")
    return data.weighted(frequencies, are_frequencies=True)


@np.errstate(all="ignore")
def _is_multiple(column: Any, weights: Any) -> bool:
    if np.shape(column) != weights.shape or not np.ptp(weights) > 0:
        return False
    factor = column[weights.argmax()] / weights.max()
    return bool(factor > 0) and np.allclose(column, factor * weights, rtol=1e-6, atol=0)


def weighted_once(data: Data) -> Data:
    """A statistic that applies the weights by itself would have them applied twice."""
    if not data.is_weighted or data.reads is None:
        return data
    weights: list[Any] = [sample.weights for sample in data.samples]
    pairs: dict[Any, tuple[Any, Any]] = {
        place: (numbers_in(column), weights[data.sample_of(place[0])])
        for place, column in data.columns().items()
    }
    multiples = data.read([place for place, pair in pairs.items() if _is_multiple(*pair)])
    if any(np.array_equal(*pairs[place]) for place in multiples):
        raise ValueError(
            "The `statistic` reads the column of weights or frequencies, which are applied to the "
            "rows already. Write it as if there were none, as in `d['y'].mean()`."
        )
    if multiples:  # which may be a real variable, such as the size of a household
        warn(
            "The `statistic` reads a column in proportion to the weights or frequencies. If it "
            "weights the rows by that column, they are weighted twice."
        )
    return data
