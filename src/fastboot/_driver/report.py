"""What a result says beside its numbers: the labels of its entries, and warnings."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._driver.labels import Labels
from fastboot._driver.stack import Stacks


def labels_of(done: Stacks[Any], n_axes: int) -> Labels:
    """For a result with this many axes."""
    problem, shown, data = done.problem, done.shown, done.problem.data
    outputs, *further = shown.layout.labels if shown.layout else [problem.statistic.keys]
    groups, lanes = problem.groups, data.lanes or ()
    given: Any = [[sample.n_given for sample in data.samples]]
    if groups:
        given = [list(map(len, rows)) for rows in groups.rows]
    if done.is_whole:
        sizes = problem.sizes_of(problem.parts[0]) if data.is_weighted else shown.sizes
        rows = np.array([sizes, [*map(operator.sub, given[0], sizes)]])
    else:
        lanes = lanes if any(part.lane for part in problem.parts) else ()
        rows = np.zeros((len(given), *lanes, 2, len(data.samples)), dtype=np.intp)
        for part in (each for stack in done.stacks for each in stack.parts):
            used, own = problem.sizes_of(part), given[part.group or 0]
            rows[part.group or 0, *(part.lane or ())] = used, np.subtract(own, used)
        rows = (
            rows.reshape(-1, *[1] * (n_axes - 1 - len(lanes)), *rows.shape[1:])
            if groups
            else rows[0]
        )
    labels = Labels(
        problem.statistic.name,
        outputs,
        data.lane_names,
        data.library,
        further=tuple(further),
        rows=rows,
        in_seconds=shown.in_seconds,
    )
    if groups is None:
        return labels
    notes = tuple(done.notes.get(i, "") for i in range(len(groups.keys)))
    return replace(
        labels, by=groups.titles, groups=groups.keys, notes=notes, categories=groups.categories
    )


def warnings_of(
    done: Stacks[Any], cure: str = "Pass `nan_policy='omit'` to leave them out."
) -> list[str]:
    """Of groups that failed, and of estimates that are NaN."""
    found = []
    if errors := done.notes and [e for e in done.notes.values() if not e.startswith("too few")]:
        found.append(f"{len(errors):,} small group(s) have no result; the first raised {errors[0]}")
    if not any(stack.evaluator.is_undefined() for stack in done.stacks):
        return found
    message = "The statistic is undefined (NaN) on the data as given, and so is its result."
    if count := sum(stack.evaluator.count_missing() for stack in done.stacks):
        message = (
            f"`data` has {count:,} missing value(s), which make the statistic and its "
            f"result NaN. {cure}"
        )
    return [*found, message]
