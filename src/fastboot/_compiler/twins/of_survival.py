"""Twins of fastboot's own statistics of censored times."""

import numpy as np

from fastboot._compiler.drawn import outside_as_rows
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Function, Traced
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import paired_columns, require_rows
from fastboot._compiler.twins.scipy_results import as_number_or_array
from fastboot._data.arrays import as_array
from fastboot._statistics.censored import OfCensoredTimes, group_numbers
from fastboot._statistics.column import Column


def censored_columns(*values: Traced, has_groups: bool = False) -> list[Column]:
    """Return the columns of paired times, events and so on. With groups, those come last."""
    rows = [require_rows(outside_as_rows(value, values)) for value in values]
    is_group = [has_groups and i == len(rows) - 1 for i in range(len(rows))]
    return paired_columns(*map(_as_numbers, rows, is_group))


def _as_numbers(rows: Rows, is_group: bool) -> Rows:
    """Return the rows with labels coded as numbers, or with short floats as doubles."""

    def make() -> Rows:
        values = as_array(rows._values)
        return rows._with_values(group_numbers(values) if is_group else values)

    if rows._values.dtype == np.float64:
        return rows
    return current_trace().cached(make, rows, is_group, _as_numbers)


def survival_twin(statistic: OfCensoredTimes) -> Function:
    """Make the twin of one of the built-in statistics of censored times."""

    def twin(*samples: Traced, axis: Traced = 0) -> Traced:
        statistic.check_arguments(len(samples))
        node = statistic.formula(*censored_columns(*samples, has_groups=statistic.takes_groups))
        return as_number_or_array(node, axis)

    return twin
