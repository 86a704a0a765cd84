"""What the twins of scikit-learn's metrics share."""

import functools

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.drawn import Drawn
from fastboot._compiler.fixed_arrays import FixedArray
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Function, Traced, refuse
from fastboot._compiler.tables import drawn_like
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import as_rows
from fastboot._statistics.reductions import FIXED_SAMPLE
from fastboot._statistics.reordered import CrossTable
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


def taking_outside_arrays(metric: Function) -> Function:
    """Let a metric take an outside array beside rows that resamples only reorder.

    That is a permutation test of labels against fixed predictions, or the reverse.
    """

    @functools.wraps(metric)
    def twin(*arguments: Traced, **options: Traced) -> Traced:
        rows = [
            as_rows(value) for value in (*arguments, *options.values()) if isinstance(value, Rows)
        ]
        if not current_trace().only_reorders or not rows or rows[0]._where is not None:
            return metric(*arguments, **options)

        def as_fixed_sample(value: Traced) -> Traced:
            if not is_constant(value) or np.shape(real_value(value))[:1] != (rows[0]._n_rows,):
                return value
            current_trace().require_no_lanes()
            values = np.asarray(real_value(value))
            return drawn_like(values, Drawn(values, FIXED_SAMPLE, None, len(values)))

        for name in options.keys() - {"labels"}:
            options[name] = as_fixed_sample(options[name])
        return metric(*map(as_fixed_sample, arguments), **options)

    return twin


def are_permuted_separately(a: Traced, b: Traced) -> bool:
    """Return whether two columns are whole samples, which a test permutes independently."""
    are_whole = all(isinstance(rows, Rows) and rows._where is None for rows in (a, b))
    return current_trace().only_reorders and are_whole and a._sample != b._sample


def cross_totals(first: Groups, second: Groups, sample_weight: Traced) -> FixedArray:
    """Cross-tabulate the groups of two samples that `are_permuted_separately`, perhaps weighted.

    The result has a row for each group of `first`. The weights may belong to either sample.
    """
    if sample_weight is not None and sample_weight._sample == first.rows._sample:
        return cross_totals(second, first, sample_weight).T
    weights = None if sample_weight is None else np.asarray(positive_weights(second, sample_weight))
    samples = first.rows._sample, second.rows._sample
    shape = first.n_groups, second.n_groups
    node = CrossTable(samples, (first.codes, second.codes), shape, weights)
    scalar_type = np.int64 if weights is None else np.float64
    return FixedArray(node, (shape[0] * shape[1],), scalar_type).reshape(shape)
