"""Rank statistics of a fit's predictions, which each replicate sorts for itself."""

import numpy as np

from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.numbers import Number
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Traced, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import as_rows, require_rows
from fastboot._statistics import by_replicate
from fastboot._statistics.keyed import Step

_SORT_COST = 15  # rough nanoseconds a row


def auc(is_positive: Rows, scores: FittedRows) -> Number:
    return _of_sorted_scores(by_replicate.auc, scores, is_positive)


def concordance(time: Traced, event: Traced, risks: FittedRows) -> Number:
    """Return Harrell's C. `event` is None if no time is censored."""
    time = require_rows(time)
    event = time == time if event is None else require_rows(event)
    if not np.isin(event._values, (0, 1)).all() or np.isnan(time._column().values).any():
        refuse("has an event that is not 0 or 1, or a missing time")
    value = _of_sorted_scores(by_replicate.concordance, risks, time, event)
    current_trace().add_hazard(np.isnan(value._node), "a resample has no pair to compare")
    return value


def _of_sorted_scores(function: Traced, scores: FittedRows, *columns: Rows) -> Number:
    """Call `function(scores, counts, *columns)`. A library would refuse scores that are NaN."""
    scores, _ = FittedRows._align([as_rows(scores), *columns])
    current_trace().add_hazard(
        scores._any_true(~np.isfinite(scores._node)), "a resample's scores are not finite"
    )
    node = Step("mix", 1, function, scores._node, scores._counts(), *(c._values for c in columns))
    node.cost, node.bounds = _SORT_COST * scores._rows._n_rows, (0, 1)
    return Number(node)
