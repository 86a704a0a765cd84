"""Under `by`, traces a function once for all the groups, instead of once for each."""

import numpy as np

from fastboot._driver.problem import Part, Problem
from fastboot._evaluators.statistic import Statistic
from fastboot._schemes.draw import SHORTCUT_ROWS
from fastboot._statistics.expression import NotCompiled
from fastboot._traits.constant_columns import declare_single_outcome, has_constant_column

_FEWEST_GROUPS = 8  # with fewer, tracing each costs no more


def traced_once(problem: Problem, statistic: Statistic) -> Problem:
    """The problem with the parts marked that can be sliced from one trace, if there are any.

    A part whose interval may need trials of the function is left to be traced by itself.
    """
    scheme, data = statistic.scheme, problem.data
    if data.lanes or scheme.is_time_series or scheme.makes_new_values:
        return problem
    numbers = [
        i for i, part in enumerate(problem.parts) if _is_worth_slicing(problem, part, statistic)
    ]
    if len(numbers) < _FEWEST_GROUPS:
        return problem

    # For each sample: the rows of those parts, and which part each belongs to.
    rows, group_of_row = [], []
    for sample, n_rows in enumerate(data.sizes):
        by_group = [(problem.parts[i].rows or [])[sample] for i in numbers]
        groups = np.full(n_rows, -1)
        groups[np.concatenate(by_group)] = np.arange(len(numbers)).repeat(list(map(len, by_group)))
        rows.append(np.flatnonzero(groups >= 0))
        group_of_row.append(groups[rows[-1]])
    has_all_rows = tuple(map(len, rows)) == data.sizes
    whole = data if has_all_rows else data.subset(rows)

    example = problem.parts[numbers[np.bincount(group_of_row[0]).argmax()]]
    try:
        sliced = statistic.sliced(whole, problem.data_of((example,)))
    except NotCompiled:
        return problem

    reductions = sliced.expression.reductions.values()
    uses_only_quantiles = all(r.is_size or r.level is not None for r in reductions)
    if uses_only_quantiles:
        needs_trials = np.zeros(len(numbers), dtype=bool)
    else:
        outcome = declare_single_outcome(sliced.expression, whole, group_of_row)
        needs_trials = has_constant_column(whole, group_of_row, len(numbers), outcome)
    parts = list(problem.parts)
    for i in np.compress(~needs_trials, numbers).tolist():
        parts[i] = parts[i]._replace(is_sliced=True)
    slices = Problem(sliced, sliced.data_like(data, None if has_all_rows else rows))
    return problem._replace(parts=tuple(parts), sliced=slices)


def _is_worth_slicing(problem: Problem, part: Part, statistic: Statistic) -> bool:
    """A large group's own trace costs little beside its resamples, and may find a shortcut."""
    sizes = problem.sizes_of(part)
    is_small = max(sizes) <= SHORTCUT_ROWS or statistic.scheme.has_domains
    return is_small and min(sizes) >= 2
