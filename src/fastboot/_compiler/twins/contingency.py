"""Twins of SciPy's functions of contingency tables, of which only the statistic is compiled."""

import numpy as np

from fastboot._compiler.drawn import outside_as_rows, require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, any_entry, as_fixed
from fastboot._compiler.grouping import Groups
from fastboot._compiler.numbers import Number
from fastboot._compiler.symbolic import Function, Symbol, Traced, operate, refuse
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.operands import require_rows
from fastboot._compiler.twins.scipy_results import ResultTuple
from fastboot._compiler.twins.scores import are_permuted_separately, cross_totals
from fastboot._statistics.keyed import Step
from fastboot._typing import Floats

_MAX_CELLS = 1 << 16
_LIKELIHOOD_RATIO = ("log-likelihood", 0)


class _Levels(Symbol):
    _description = "the levels of a table"


def crosstab(x: Traced, y: Traced, /) -> ResultTuple:
    """The twin of `contingency.crosstab`, for the counts of two variables."""
    x, y = (require_rows(outside_as_rows(variable, [x, y])) for variable in (x, y))
    first, second = (_levels_of(rows) for rows in (x, y))
    shape = first.n_groups, second.n_groups
    if shape[0] * shape[1] > _MAX_CELLS:
        refuse(f"makes a table of over {_MAX_CELLS:,} cells")
    if are_permuted_separately(x, y):  # a permutation loses no level
        return ResultTuple([], elements=_Levels(), count=cross_totals(first, second, None))
    require_same_rows([x, y])
    cells = Groups(x, first.codes * shape[1] + second.codes, shape[0] * shape[1])
    table = cells.sizes().reshape(shape)
    for axis in (0, 1):
        lacks_level = any_entry(table.sum(axis)._node == 0, 1)
        current_trace().add_hazard(lacks_level, "a resample lacks a level of a table")
    return ResultTuple([], elements=_Levels(), count=table)


def _levels_of(rows: Traced) -> Groups:
    groups, _ = Groups.by_value(rows)
    if np.any(groups.codes[rows._row_numbers()] < 0):
        refuse("tabulates missing values")
    return groups if current_trace().only_reorders else groups.require_spanning_units()


def _chi_squared(table: Floats, corrects: bool, is_likelihood_ratio: bool) -> Floats:
    """The statistic of a table (rows, columns, replicates). It is NaN if any count is invalid."""
    row_totals, column_totals = _totals(table.swapaxes(0, 1)), _totals(table)
    expected = row_totals[:, None] * column_totals / _totals(row_totals)
    observed = table + np.clip(expected - table, -0.5, 0.5) if corrects else table
    if is_likelihood_ratio:
        terms = 2 * observed * np.log(np.where(observed == 0, 1, observed / expected))
    else:
        terms = (observed - expected) ** 2 / expected
    is_valid = ((table >= 0) & (expected > 0)).all(axis=(0, 1))
    return np.where(is_valid, _totals(_totals(terms)), np.nan)


def _totals(values: Floats) -> Floats:
    """Add along the first axis, in an order that does not depend on the number of replicates."""
    return sum(values[1:], values[0])


def chi2_contingency(observed: Traced, correction: bool = True, lambda_: Traced = None) -> Traced:
    """The twin of `chi2_contingency`, for Pearson's statistic or the likelihood ratio."""
    trace, table = current_trace(), as_fixed(observed)
    trace.require_no_batch()
    trace.require_no_lanes()
    if not isinstance(table, FixedArray) or len(table._shape) != 2 or min(table._shape) < 2:
        refuse("tests something other than a table of at least two rows and two columns")
    if lambda_ not in (None, "pearson", 1, *_LIKELIHOOD_RATIO):
        refuse(f"takes a power divergence with `lambda_={lambda_!r}`")
    corrects = bool(correction) and table._shape == (2, 2)
    node = Step(
        "mix", 4 * table.size, _chi_squared, table._node, corrects, lambda_ in _LIKELIHOOD_RATIO
    )
    node.bounds = (0.0, np.inf)
    trace.add_hazard(np.isnan(node), "a resample's table has an empty row or column")
    return ResultTuple(["pvalue", "dof", "expected_freq"], statistic=Number(node))


def association(
    observed: Traced, method: str = "cramer", correction: bool = False, lambda_: Traced = None
) -> Number:
    """The twin of `contingency.association`: Cramer's V, Tschuprow's T or Pearson's C."""
    table = as_fixed(observed)
    if not issubclass(table._scalar_type, np.integer):
        refuse("measures the association in a table that is not of integers")
    phi_squared = chi2_contingency(table, correction, lambda_).statistic / table.sum()
    row_df, column_df = (length - 1 for length in table._shape)
    divisor = {
        "cramer": min(row_df, column_df),
        "tschuprow": (row_df * column_df) ** 0.5,
        "pearson": 1 + phi_squared,
    }[method]
    return Number(operate(np.sqrt, phi_squared / divisor)._node, float)


FUNCTIONS: dict[str, dict[str, Function]] = {
    "scipy.stats.contingency": {
        "association": association,
        "chi2_contingency": chi2_contingency,
        "crosstab": crosstab,
    }
}
