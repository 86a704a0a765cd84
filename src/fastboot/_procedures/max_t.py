"""Family-wise p-values in two passes over the replicates, keeping none of them."""

import threading
from collections.abc import Sequence

import numpy as np

from fastboot._engine.pool import Execution, Task, allocate
from fastboot._inference import family, pvalues, ties
from fastboot._procedures.testing import Outcome
from fastboot._typing import Array, Floats

_PILOT = 64


def max_t(
    observed: Floats,
    task: Task,
    n_replicates: int,
    data: Sequence[Array],
    alternative: str,
    exact: bool,
    execution: Execution,
) -> Outcome:
    maxima = allocate((), n_replicates)
    pilot = task(0, min(_PILOT, n_replicates))
    tolerance = ties.tolerance(observed, pilot, data).reshape(-1)
    estimate = observed.reshape(-1)
    origins, units = _rough_scale(np.column_stack([estimate, pilot.reshape(len(estimate), -1)]))
    lock = threading.Lock()

    # The first pass finds each column's own p-value, and its null mean and deviation.
    tally = np.zeros((3, len(estimate)), dtype=np.int64)
    sums = np.zeros_like(tally) if exact else family.moment_sums(estimate[:, None], origins, units)

    def measure(start: int, stop: int, values: Floats) -> None:
        values = values.reshape(len(estimate), -1)
        counts = ties.tally(values, estimate, tolerance)
        more = family.moment_sums(values, origins, units)
        with lock:
            np.add(tally, counts, out=tally)
            np.add(sums, more, out=sums)

    execution.run(task, 0, n_replicates, measure)
    own = pvalues.from_tally(tally, estimate, n_replicates, alternative, exact)

    with np.errstate(all="ignore"):
        centres, deviations = family.moments(sums, origins, units)
        slopes = (-1 if alternative == "less" else 1) / deviations
        scores = (estimate - centres) * slopes
        two_sided = alternative == "two-sided"
        thresholds = (np.abs(scores) if two_sided else scores) - tolerance / deviations
    # A column that is undefined, or that no rearrangement changes, is not in the family.
    members = np.flatnonzero(~np.isnan(thresholds) & (deviations > tolerance))
    members = members[np.argsort(thresholds[members], kind="stable")]
    thresholds = thresholds[members]
    reached = np.zeros(len(members), dtype=np.int64)

    def compare(start: int, stop: int, values: Floats) -> None:
        values = values.reshape(len(estimate), -1)
        counts, maxima[start:stop] = family.step_down(
            values, centres, slopes, two_sided, members, thresholds
        )
        with lock:
            np.add(reached, counts, out=reached)

    execution.run(task, 0, n_replicates, compare)
    counts = np.full(len(estimate), n_replicates)
    counts[members] = np.maximum.accumulate(reached[::-1])[::-1]
    joint = pvalues.from_count(counts, n_replicates, exact)
    # With a skewed null, a doubled tail can exceed the share of absolute scores.
    adjusted = (np.where(joint.value >= own.value, *pair) for pair in zip(joint, own, strict=True))
    pvalue = pvalues.PValue(*(each.reshape(observed.shape) for each in adjusted))
    shape = observed.shape
    return Outcome(
        observed, maxima, pvalue, tally[2].reshape(shape), exact, own.value.reshape(shape)
    )


def _rough_scale(values: Floats) -> tuple[Floats, Floats]:
    """An origin and a unit for each row, from its finite values."""
    finite = np.isfinite(values)
    count = np.maximum(finite.sum(axis=1), 1)
    origins = values.sum(axis=1, where=finite) / count
    return origins, np.abs(values - origins[:, None]).sum(axis=1, where=finite) / count
