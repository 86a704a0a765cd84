"""What the twins of scikit-learn's metrics share."""

import numpy as np

from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number
from fastboot._compiler.symbolic import Traced, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import as_rows
from fastboot._typing import Floats


def as_score(value: Traced, y_true: Traced) -> Traced:
    """Return a metric's value as scikit-learn does, with a single number as Python's float.

    The real metric takes one resample at a time, and raises if `y_true` is empty.
    """
    current_trace().check_axis(None)
    is_whole_sample = hasattr(y_true, "_where") and y_true._where is None
    if not is_whole_sample:
        current_trace().add_hazard(y_true._count()._node == 0, "a resample leaves a metric no rows")
    return Number(value._node, float) if isinstance(value, Number) else value


def positive_weights(groups: Groups, sample_weight: Traced) -> Floats | int:
    """Return the real weight of each row, which must be positive, or 1 if there are no weights."""
    if sample_weight is None:
        return 1
    weights = groups.finite_values(as_rows(sample_weight))
    if not np.all(weights > 0):
        refuse("has weights that are not all positive")
    return weights
