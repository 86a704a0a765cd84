"""The weights or frequencies of rows, checked."""

from typing import Any

import numpy as np

from fastboot._data.labels import numbers_by_row
from fastboot._data.samples import Data
from fastboot._typing import Floats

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
