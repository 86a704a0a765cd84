"""The covariance matrix of many columns, for which a sum for each pair would fill the memory."""

from collections.abc import Sequence

import numpy as np

from fastboot._statistics.column import Column
from fastboot._statistics.expression import NotCompiled, Scalar
from fastboot._statistics.keyed import Step
from fastboot._typing import Array, Floats, Indices

_BLOCK_VALUES = 1 << 15  # of the drawn rows, which stay in cache while they are weighted
_CANCELLATION_RATIO = 1e-3  # a variance below this part of the mean square has lost digits


def _evaluate_covariances(counts: Array, rows: Indices, matrix: Floats) -> Floats:
    """Return shape (columns, columns, replicates). Each replicate has its own matrix products."""
    n_columns = matrix.shape[1]
    block_rows = max(_BLOCK_VALUES // n_columns, 4 * n_columns)
    covariances = np.zeros((len(counts), n_columns, n_columns))
    for covariance, all_counts in zip(covariances, counts, strict=True):
        weights = all_counts.take(rows)
        drawn = np.flatnonzero(weights != 0)
        n = weights.sum(dtype=np.float64)
        sums = np.zeros(n_columns)
        for start in range(0, len(drawn), block_rows):
            block = drawn[start : start + block_rows]
            roots = np.sqrt(weights.take(block), dtype=np.float64)
            weighted = matrix.take(block, axis=0)
            weighted *= roots[:, None]
            covariance += weighted.T @ weighted
            sums += roots @ weighted
        squares = covariance.diagonal().copy()
        covariance -= np.outer(sums, sums / n)
        covariance /= n - 1
        if np.any(covariance.diagonal() * n < _CANCELLATION_RATIO * squares):
            covariance[:] = np.nan
    return covariances.transpose(1, 2, 0)


def covariance_matrix(counts: Scalar, columns: Sequence[Column]) -> Scalar:
    """Make the node for the covariances, with `ddof=1`, of columns that have the same rows.

    It is NaN in a resample whose means are so far from the data's that its digits cancel.
    """
    where = columns[0].where
    rows = np.arange(len(columns[0].values)) if where is None else np.flatnonzero(where)
    matrix = np.column_stack([column.values[rows] - column.centre for column in columns])
    if not np.isfinite(matrix).all():
        raise NotCompiled("it takes the covariances of values that are missing or infinite")
    step = Step("mix", len(columns) ** 2, _evaluate_covariances, counts, rows, matrix)
    step.cost += 2e4 + matrix.size * (1 + len(columns) / 30) + len(columns) ** 3
    return step
