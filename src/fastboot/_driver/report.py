"""What a result says beside its numbers: the labels of its entries, and warnings."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._driver.labels import Labels
from fastboot._driver.stack import Stacks
from fastboot._typing import Array

OMIT_THEM = "Pass `nan_policy='omit'` to leave them out."


def labels_of(done: Stacks[Any], n_axes: int) -> Labels:
    """The labels of a result whose statistic has this many axes."""
    problem, shown, data = done.problem, done.shown.evaluator, done.problem.data
    layout, groups = shown.layout, problem.groups
    keys = problem.statistic.keys or (shown.traced.expression.labels if shown.traced else None)
    outputs, *further = layout.labels if layout else [keys]
    labels = Labels(
        problem.statistic.name,
        outputs,
        data.lane_names,
        data.library,
        further=tuple(further),
        rows=_row_counts(done, n_axes),
        in_seconds=shown.in_seconds,
        first_error=shown.failures.first if shown.failures else None,
    )
    if groups is None:
        return labels
    failures = map(done.failures.get, range(len(groups.keys)))
    notes = tuple(failure.note if failure else "" for failure in failures)
    return replace(
        labels, by=groups.titles, groups=groups.keys, notes=notes, categories=groups.categories
    )


def _row_counts(done: Stacks[Any], n_axes: int) -> Array:
    """The numbers of rows that were used and omitted, as in `Labels.rows`."""
    problem, data, groups = done.problem, done.problem.data, done.problem.groups
    given = [[sample.n_given for sample in data.samples]]
    if done.is_whole:
        used = (
            problem.sizes_of(problem.parts[0]) if data.is_weighted else done.shown.evaluator.sizes
        )
        return np.array([used, [n - n_used for n, n_used in zip(given[0], used, strict=True)]])
    if groups:
        given = [list(map(len, rows)) for rows in groups.rows]
    lanes = (data.lanes or ()) if any(part.lane for part in problem.parts) else ()
    counts = np.zeros((len(given), *lanes, 2, len(data.samples)), dtype=np.intp)
    for stack in done.stacks:
        for part in stack.parts:
            group, used = part.group or 0, problem.sizes_of(part)
            counts[group, *(part.lane or ())] = used, np.subtract(given[group], used)
    if not groups:
        return counts[0]
    other_axes = [1] * (n_axes - 1 - len(lanes))
    return counts.reshape(-1, *other_axes, *counts.shape[1:])


def warnings_of(done: Stacks[Any], advice_on_missing: str = OMIT_THEM) -> list[str]:
    """The warnings for groups that failed, and for estimates that are NaN."""
    messages = []
    errors = [failure.note for failure in done.failures.values() if failure.is_error]
    if errors:
        messages.append(
            f"{len(errors):,} small group(s) have no result; the first raised {errors[0]}"
        )
    if not any(stack.evaluator.is_undefined() for stack in done.stacks):
        return messages
    n_missing = sum(stack.evaluator.count_missing() for stack in done.stacks)
    if n_missing:
        messages.append(
            f"`data` has {n_missing:,} missing value(s), which make the statistic and its "
            f"result NaN. {advice_on_missing}"
        )
    else:
        messages.append(
            "The statistic is undefined (NaN) on the data as given, and so is its result."
        )
    return messages
