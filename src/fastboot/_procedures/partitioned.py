"""A problem whose data stays in its partitions."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from fastboot._data.partitions import NeedsMemory, Partitions
from fastboot._engine.choose import Subject
from fastboot._engine.evaluator import Evaluator
from fastboot._engine.partitioned import Partitioned
from fastboot._procedures import arguments
from fastboot._procedures.problem import HAS_MISSING, Problem
from fastboot._procedures.request import Request
from fastboot._schemes.little import BagOfLittleBootstraps
from fastboot._schemes.scheme import ORDINARY, Design, Scheme
from fastboot._statistics.expression import NotCompiled
from fastboot._typing import Array, Key

T = TypeVar("T")


class PartitionedProblem(Problem):
    def __init__(
        self,
        partitions: Partitions,
        subject: Subject,
        scheme: Scheme,
        nan_policy: str,
        request: Request,
    ) -> None:
        if scheme != ORDINARY and not isinstance(scheme, BagOfLittleBootstraps):
            raise NeedsMemory(
                f"{scheme!r} needs the data in memory: `.compute()` or `np.asarray` it."
            )
        policy = arguments.nan_policy(nan_policy)
        self.source = Partitioned(
            partitions, subject, policy == "omit", request.key, request.execution
        )
        super().__init__(self.source.data, subject, scheme=scheme, nan_policy=policy)
        omitted = [sum(e.n_omitted for e in each) for each in self.source.surveys]
        self.n_given = tuple(np.add(self.source.sizes, omitted))
        if policy == "raise" and self.source.n_missing:
            raise ValueError(HAS_MISSING)

    @cached_property
    def evaluators(self) -> list[Evaluator]:
        self.subject.check(self.data, "paired=True")
        self.subject.refuse_other_reading(self.data)
        if self.source.of_pairs:
            self.subject.refuse_unpaired("paired=True")
        return [self.source]

    def designs(self, key: Key) -> list[Design]:
        if isinstance(self.scheme, BagOfLittleBootstraps):
            if (
                self.source.n_missing
                and self._policy != "omit"
                and not self.source.estimate_is_known
            ):
                raise ValueError(HAS_MISSING)  # the subsets might not show them
            return [self.scheme.of_sizes(self.source.sizes, key, self.uses_extremes)]
        designs = super().designs(key)
        self.source.require_sums()
        return designs

    def solve(self, procedure: Callable[[], T]) -> T:
        try:
            return procedure()
        except NotCompiled as obstacle:
            raise NeedsMemory(
                f"The `statistic` needs the data in memory, since {obstacle}."
            ) from None

    def _sizes_in_use(self) -> Array:
        return np.array([self.source.sizes])

    def _n_missing(self) -> int:
        return self.source.n_missing
