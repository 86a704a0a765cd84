"""What the twins of scikit-learn's metrics share."""

from typing import Any

import numpy as np

from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.reductions import as_rows


def as_score(value: Any, y_true: Any) -> Any:
    """scikit-learn takes one resample, not an empty one, and returns a Python float."""
    current_trace().check_axis(None)
    if getattr(y_true, "_where", True) is not None:
        current_trace().add_hazard(y_true._count()._node == 0, "a resample leaves a metric no rows")
    return Number(value._node, float) if isinstance(value, Number) else value


def one_line(rows: Any) -> Rows:
    rows = as_rows(rows)
    return rows if isinstance(rows, Rows) else refuse(f"scores {rows._description}")


def weights_of(groups: Groups, sample_weight: Any) -> Any:
    if sample_weight is None:
        return 1
    weights = groups.finite_values(as_rows(sample_weight))
    return weights if np.all(weights > 0) else refuse("has weights that are not all positive")
