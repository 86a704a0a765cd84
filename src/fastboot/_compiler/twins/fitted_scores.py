"""Rank statistics of a fit's predictions, which each replicate sorts for itself."""

from collections.abc import Sequence

import numpy as np

from fastboot._compiler.constants import Constant, real_value
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.fixed_arrays import FixedArray, any_entry, as_fixed
from fastboot._compiler.labelled import Labelled
from fastboot._compiler.numbers import Number
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Node, Traced, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import as_rows, require_rows
from fastboot._statistics import by_replicate
from fastboot._statistics.keyed import Step
from fastboot._typing import Array

_SORT_COST = 15  # rough nanoseconds a row
_NOT_FINITE = "a resample's scores are not finite"


def are_of_outside_rows(outcome: Traced, scores: Traced) -> bool:
    """Return whether these are the outcomes of a test set, and a fit's predictions for it."""
    return isinstance(outcome, Constant) and isinstance(scores, FixedArray | Labelled)


def outside_auc(y_true: Traced, scores: Traced) -> Number:
    labels = np.asarray(real_value(y_true))
    classes = np.unique(labels)
    if len(classes) != 2:
        refuse(f"scores {len(classes)} classes as two")
    return _of_outside_rows(by_replicate.auc, scores, labels == classes[1])


def outside_concordance(time: Traced, event: Traced, risks: Traced) -> Number:
    time = np.asarray(real_value(time), dtype=np.float64)
    event = np.ones(len(time)) if event is None else np.asarray(real_value(event), dtype=np.float64)
    _require_censored_times(time, event)
    return _of_outside_rows(by_replicate.concordance, risks, time, event)


def _of_outside_rows(function: Traced, scores: Traced, *columns: Array) -> Number:
    """As `_of_sorted_scores`, for rows that each count once."""
    scores = as_fixed(scores)
    if any(column.shape != scores._shape for column in columns) or len(scores._shape) != 1:
        refuse("scores predictions against outcomes of another shape")
    current_trace().require_no_lanes()
    current_trace().add_hazard(any_entry(~np.isfinite(scores._node), 1), _NOT_FINITE)
    once = np.ones((1, len(scores)), dtype=np.uint8)
    return _step(function, scores._node, once, columns)


def _step(function: Traced, scores: Node, counts: Node, columns: Sequence[Array]) -> Number:
    node = Step("mix", 1, function, scores, counts, *columns)
    node.cost, node.bounds = _SORT_COST * len(columns[0]), (0, 1)
    return Number(node)


def _require_censored_times(time: Array, event: Array) -> None:
    if not np.isin(event, (0, 1)).all() or np.isnan(time).any():
        refuse("has an event that is not 0 or 1, or a missing time")


def auc(is_positive: Rows, scores: FittedRows) -> Number:
    return _of_sorted_scores(by_replicate.auc, scores, is_positive)


def concordance(time: Traced, event: Traced, risks: FittedRows) -> Number:
    """Return Harrell's C. `event` is None if no time is censored."""
    time = require_rows(time)
    event = time == time if event is None else require_rows(event)
    _require_censored_times(time._column().values, event._values)
    value = _of_sorted_scores(by_replicate.concordance, risks, time, event)
    current_trace().add_hazard(np.isnan(value._node), "a resample has no pair to compare")
    return value


def _of_sorted_scores(function: Traced, scores: FittedRows, *columns: Rows) -> Number:
    """Call `function(scores, counts, *columns)`. A library would refuse scores that are NaN."""
    scores, _ = FittedRows._align([as_rows(scores), *columns])
    current_trace().add_hazard(scores._any_true(~np.isfinite(scores._node)), _NOT_FINITE)
    return _step(function, scores._node, scores._counts(), [column._values for column in columns])
