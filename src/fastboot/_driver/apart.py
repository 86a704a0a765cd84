"""Finds the entries of a result whose replicates say nothing of how they vary together."""

import math
from typing import Any

import numpy as np

from fastboot._data.labels import is_nested_in
from fastboot._driver.problem import Problem
from fastboot._driver.run import SeparateResamples
from fastboot._driver.stack import Stacks
from fastboot._inference.replicates import Replicates
from fastboot._schemes.scheme import Scheme

OMIT_DIFFERENT_ROWS = (
    "the columns omit different rows, and so do not share their resamples. Drop the incomplete "
    "rows, or bootstrap a function that skips missing values itself, such as `np.nanmean`."
)
_SHARE_CLUSTERS = (
    "some clusters have rows in several groups of `by`, which were resampled separately. Bootstrap "
    "a function that groups the rows itself. If each group numbers its own clusters, give them "
    "different labels."
)
LISTED_SEPARATELY = (
    "`n_resamples=np.inf` lists each group's resamples separately. Pass a finite number."
)


def entries_apart(
    done: Stacks[Any], replicates: Replicates, scheme: Scheme
) -> SeparateResamples | None:
    """None if every entry may be combined with every other."""
    problem, shape = done.problem, replicates.estimate.shape
    blocks, reason = np.zeros(shape), None
    if problem.groups and not scheme.has_domains:
        if replicates.probabilities is not None:
            reason = LISTED_SEPARATELY
        elif _groups_share_clusters(problem, scheme):
            reason = _SHARE_CLUSTERS
        if reason:
            blocks += np.arange(shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    if any(part.lane for part in problem.parts) and not scheme.has_domains:
        lanes = problem.data.lanes or ()
        blocks = blocks * math.prod(lanes) + np.arange(math.prod(lanes)).reshape(lanes)
        reason = OMIT_DIFFERENT_ROWS
    return SeparateResamples(blocks, reason) if reason else None


def _groups_share_clusters(problem: Problem, scheme: Scheme) -> bool:
    assert problem.groups is not None
    if not scheme.label_fields:
        return False
    # Only the rows in use need a label.
    parts = [part for part in problem.parts if not any(part.lane or ())]
    rows = [
        np.concatenate(of_sample)
        for of_sample in zip(*(part.rows or [] for part in parts), strict=True)
    ]
    data = problem.data.subset(rows)
    for sample in range(len(rows)):
        sizes = [problem.sizes_of(part)[sample] for part in parts]
        groups = np.arange(len(parts)).repeat(sizes)
        clusters = scheme.units(data, sample)
        kinds = scheme.crossed_clusters(data) if clusters is None else [clusters]
        if not all(is_nested_in(codes, groups) for codes in kinds):
            return True
    return False
