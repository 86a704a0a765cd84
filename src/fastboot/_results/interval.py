"""The pair of limits that results give."""

from typing import NamedTuple

from fastboot._results.base import FloatOrArray, frozen
from fastboot._results.storage.record import Record
from fastboot._typing import Floats


class ConfidenceInterval(NamedTuple):
    """The lower and upper limits of an interval, as a named tuple.

    Attributes
    ----------
    low, high : float or ndarray
        Each has the shape of the statistic.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> low, high = fb.bootstrap([4, 5, 6, 7], np.sum, method="BCa", rng=1).confidence_interval
    >>> float(high - low)
    8.0
    """

    low: FloatOrArray
    high: FloatOrArray


def confidence_interval_from_record(record: Record, shape: tuple[int, ...]) -> ConfidenceInterval:
    """Read the limits that a record holds under the keys "low" and "high"."""
    low, high = record.array("low", shape), record.array("high", shape)
    return ConfidenceInterval(frozen(low), frozen(high))


def as_interval(limits: Floats) -> ConfidenceInterval:
    """Split an array of shape (..., 2) into its lower and upper limits, which are read-only."""
    return ConfidenceInterval(frozen(limits[..., 0]), frozen(limits[..., 1]))
