"""Totals over the pairs of drawn rows in a region of their matrix, such as its upper triangle.

The diagonal of a resample's matrix pairs each drawn row with itself. Two copies of one row are a
pair off the diagonal, although their term comes from the diagonal of the data's matrix. Which pairs
lie above the diagonal depends on the order of the rows, so a triangle needs symmetric terms.
"""

import numpy as np

from fastboot._compiler.drawn import Drawn
from fastboot._compiler.pair_positions import WHOLE, Region
from fastboot._compiler.symbolic import Node, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._statistics import moments
from fastboot._statistics.column import Column
from fastboot._statistics.expression import Scalar
from fastboot._statistics.pair_sums import Margin, sum_over_new_pairs, sum_over_pairs
from fastboot._statistics.reductions import FIXED_SAMPLE
from fastboot._statistics.reordered import partners
from fastboot._typing import Floats

_SYMMETRY_TOLERANCE = 1e-13  # relative; a matrix from BLAS is symmetric only up to rounding


def _require_symmetry(terms: Floats, region: Region) -> None:
    if region.above == region.below:
        return
    magnitudes = np.abs(terms)
    if np.any(np.abs(terms - terms.T) > _SYMMETRY_TOLERANCE * (magnitudes + magnitudes.mean())):
        refuse("takes a triangle of a matrix that is not symmetric, so the rows' order matters")


def _in_region(whole: Node, diagonal: Node, region: Region) -> Scalar:
    """Return the total in a region, from that of the whole matrix and that of its diagonal."""
    off_diagonal = (whole - diagonal) * ((region.above + region.below) / 2)
    return off_diagonal + diagonal if region.diagonal else off_diagonal


def count_pairs(first: Drawn, second: Drawn, region: Region) -> Scalar:
    """Return the number of pairs of drawn rows in a region."""
    n = first._count()._node
    whole = n * second._count()._node
    return whole if region == WHOLE else _in_region(whole, n, region)


def total_of_pairs(terms: Floats, first: Drawn, second: Drawn, region: Region) -> Scalar:
    """Return the sum of finite terms over the pairs of drawn rows in a region."""
    if terms.size == 0:
        refuse("selects no rows")
    _require_symmetry(terms, region)
    trace = current_trace()
    margins = [Margin(trace.counts(rows._sample), rows._row_numbers()) for rows in (first, second)]
    whole = sum_over_pairs(terms, *margins)
    if region == WHOLE:
        return whole
    diagonal_terms = np.zeros(first._n_rows)
    diagonal_terms[first._row_numbers()] = np.diagonal(terms)
    diagonal = moments.total(Column(first._sample, diagonal_terms)) if diagonal_terms.any() else 0.0
    return _in_region(whole, diagonal, region)


def total_of_products(
    terms: Floats, rows: Drawn, other_terms: Floats, other_rows: Drawn, region: Region
) -> Scalar:
    """Return the sum in a region of the products of two reordered samples' terms."""
    if rows._sample == FIXED_SAMPLE:  # it is quicker to leave the outside array in place
        return total_of_products(other_terms, other_rows, terms, rows, region)
    _require_symmetry(terms, region)
    _require_symmetry(other_terms, region)
    # Reordering keeps the diagonal on the diagonal, so the region is a matter of weights.
    weights = np.full(terms.shape, (region.above + region.below) / 2)
    np.fill_diagonal(weights, region.diagonal)
    partner_rows = partners(rows._sample, other_rows._sample, rows._n_rows)
    return sum_over_new_pairs(terms, other_terms * weights, partner_rows)
