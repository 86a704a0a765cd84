"""Nodes for sums over pairs of drawn rows, from a matrix with a term for each pair in the data.

If row i is drawn `a[i]` times and row j `b[j]` times, their pair occurs `a[i] * b[j]` times. So the
sum over all pairs is the quadratic form `a @ terms @ b`.
"""

from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._core import permuted_matrix_products, quadratic_forms
from fastboot._statistics.expression import Scalar, is_whole
from fastboot._statistics.keyed import Step
from fastboot._typing import Array, Floats, Indices

# Rough nanoseconds for each term of the matrix.
_FORM_COST, _PERMUTED_COST = 0.1, 0.7


class Margin(NamedTuple):
    """The rows along one axis of a matrix of terms: their sample's counts, and their numbers."""

    counts: Scalar
    rows: Indices


def _with_rounding(step: Step, *factors: Floats) -> Step:
    """Say how exact a sum of products of these matrices' entries is."""
    if all(map(is_whole, factors)):
        step.rule = "pick"
    elif any(factor.min() < 0 for factor in factors):
        magnitudes = [np.abs(factor) for factor in factors]
        step.magnitude = 4 * magnitudes[0].sum() * np.prod([each.max() for each in magnitudes[1:]])
    return step


def _folded(terms: Floats) -> Floats:
    """Add each term above the diagonal to its mirror image, which halves the work of a sum."""
    return np.tril(terms) + np.tril(terms.T, -1)


def _evaluate_form(
    first_counts: Array,
    first_rows: Indices,
    second_counts: Array,
    second_rows: Indices,
    matrix: Floats,
    is_folded: bool,
) -> Floats:
    n_replicates = max(len(first_counts), len(second_counts))
    first = np.empty((n_replicates, len(first_rows)))
    first[:] = first_counts.take(first_rows, axis=1)
    second = _core.zero_columns(n_replicates, len(second_rows))
    second[:, : len(second_rows)] = second_counts.take(second_rows, axis=1)
    return quadratic_forms(first, matrix, second, is_folded)


def sum_over_pairs(terms: Floats, first: Margin, second: Margin) -> Scalar:
    """Sum finite terms over all pairs of a drawn row of `first` and a drawn row of `second`."""
    is_folded = first.counts.key == second.counts.key and np.array_equal(first.rows, second.rows)
    matrix = _core.zero_columns(*terms.shape)
    matrix[:, : terms.shape[1]] = _folded(terms) if is_folded else terms
    step = Step("mix", max(terms.shape), _evaluate_form, *first, *second, matrix, is_folded)
    step.cost += _FORM_COST * terms.size
    return _with_rounding(step, terms)


def sum_over_new_pairs(terms: Floats, other_terms: Floats, partner_rows: Scalar) -> Scalar:
    """Sum the products of two samples' finite square matrices, once their rows are paired anew.

    `partner_rows` has the row of `terms` that stands beside each row of `other_terms`.
    """
    is_folded = np.array_equal(terms, terms.T)
    fixed = np.ascontiguousarray(_folded(other_terms) if is_folded else other_terms)
    permuted = np.ascontiguousarray(terms)
    step = Step("mix", len(terms), _evaluate_permuted, partner_rows, permuted, fixed, is_folded)
    step.cost += _PERMUTED_COST * terms.size
    return _with_rounding(step, terms, other_terms)


def _evaluate_permuted(orders: Indices, permuted: Floats, fixed: Floats, is_folded: bool) -> Floats:
    return permuted_matrix_products(permuted, fixed, np.ascontiguousarray(orders), is_folded)
