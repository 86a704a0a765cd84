"""A statistic of data that stays in its partitions. Only sums and small samples travel."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._callables.outputs import Layout
from fastboot._data.samples import HAS_MISSING, Data, TooFewRows
from fastboot._evaluators.base import Evaluator, Studentized, Traced
from fastboot._evaluators.statistic import Statistic
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import Task
from fastboot._partitioned.blockwise import (
    PILOT_ROWS,
    SKETCH_STEP,
    Census,
    Totals,
    Worker,
    joined,
    leaves,
    lines,
    spaced,
)
from fastboot._partitioned.partitions import NeedsMemory, Partitions
from fastboot._partitioned.passes import Job, added_up
from fastboot._schemes.deletions import JACKKNIFE_GROUPS, Deletions
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Design, Scheme
from fastboot._statistics.expression import Expression, NotCompiled, Reduced
from fastboot._statistics.reductions import Size
from fastboot._typing import Floats, Indices, Key
from fastboot._warn import silenced

_DRAWS_IN_A_JOB = 1 << 34  # a few seconds, after which a cancelled run has stopped
_MOST_ENLARGEMENTS = 4
_ADVICE = "Pass `scheme=fb.BagOfLittleBootstraps()`, or `.compute()` or `np.asarray` the data."


class Partitioned(Evaluator):
    """A statistic on partitions. Its `data` is only the pilot: a few rows from all over them.

    It is its own `Unbound`, since the data cannot be handed to it.
    """

    can_be_tried = False

    def __init__(
        self,
        partitions: Partitions,
        subject: Statistic,
        nan_policy: Any,
        key: Key,
        execution: Execution,
    ) -> None:
        self.partitions, self.subject, self.execution = partitions, subject, execution
        self.name, self.keys, self.is_extreme = subject.name, subject.keys, subject.is_extreme
        policy = _checks.nan_policy(nan_policy)
        self.worker = Worker(subject, policy == "omit", key)
        jobs = [[((), parts) for parts in sample] for sample in partitions.samples]
        self.censuses: list[list[Census]] = (
            self._pass(self.worker.census, jobs) if all(jobs) else [[]]
        )
        self.n_missing = sum(each.n_missing for sample in self.censuses for each in sample)
        if policy == "raise" and self.n_missing:
            raise ValueError(HAS_MISSING)
        self.block_sizes = [[n for each in sample for n in each.sizes] for sample in self.censuses]
        if min(self.sizes) < 2:
            raise TooFewRows(f"Each sample in `data` needs at least 2 rows, not {min(self.sizes)}.")
        pilots = [
            joined(
                [spaced(e.rows, math.ceil(PILOT_ROWS * sum(e.sizes) / n)) for e in sample if e.rows]
            )
            for sample, n in zip(self.censuses, self.sizes, strict=True)
        ]
        if len({pilot.lanes for pilot in pilots}) > 1:
            raise ValueError("Partitioned samples in `data` need the same shape outside `axis`.")
        given = [sum(each.n_given for each in sample) for sample in self.censuses]
        pairs = zip(pilots, given, strict=True)
        self.data = pilots[0].of([replace(pilot.samples[0], n_given=n) for pilot, n in pairs])
        subject.refuse_other_reading(self.data)
        with silenced():  # they would be about the pilot alone
            self.local = subject.bind(subject.knowing_reads(self.data))
        self.engine, self.reason = self.local.engine, self.local.reason
        self.is_of_sums = self.estimate_is_known = False
        if self.traced:
            reductions = self.traced.expression.reductions.values()
            self.is_of_sums = all(r.is_sum for r in reductions)
            self.estimate_is_known = all(r.is_sum or r.level is not None for r in reductions)

    @property
    def layout(self) -> Layout | None:
        return self.local.layout

    @property
    def traced(self) -> Traced | None:
        """On the pilot, whose expression has the same steps as any partition's."""
        return self.local.traced

    @property
    def functions(self) -> list[Callable[..., Any]]:
        return self.local.functions

    def bind(self, data: Data, obstacle: str | None = None) -> Evaluator:
        if obstacle:
            raise NeedsMemory(f"The `statistic` needs the data in memory, since {obstacle}.")
        return self

    def design(self, scheme: Scheme, key: Key, extreme: bool) -> Design:
        if not scheme.weighted and not self.is_of_sums:
            why = f" This one is not compiled, since {self.reason}." * bool(self.reason)
            raise NeedsMemory(
                "On a Dask collection or a large memory map, the ordinary bootstrap needs a "
                f"`statistic` made of sums and moments.{why} {_ADVICE}"
            )
        if self.count_missing() and not self.estimate_is_known:
            raise ValueError(HAS_MISSING)  # the subsets might not show them
        return scheme.of_sizes(self.sizes, key, extreme)

    def count_missing(self) -> int:
        return 0 if self.worker.omit else self.n_missing

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(sum, self.block_sizes))

    def _pass(self, method: Callable[..., Any], rounds: Sequence[Sequence[Job]]) -> list[Any]:
        return added_up(method, rounds, self.partitions.lazy, self.execution)

    def _filled(self, sample: int) -> Iterator[tuple[int, int, int, tuple[Any, ...]]]:
        """Each partition that has rows: its first block, first row, number of rows and parts."""
        block = row = 0
        for census, parts in zip(
            self.censuses[sample], self.partitions.samples[sample], strict=True
        ):
            if census.sizes:
                yield block, row, sum(census.sizes), parts
            block, row = block + len(census.sizes), row + sum(census.sizes)

    def on(self, data: Data) -> Evaluator:
        return self.local.on(data)

    @cached_property
    def _totals(self) -> tuple[Expression, list[Totals]]:
        """Rows of a kind that the pilot lacks, such as NaN, join it, and the pass is repeated."""
        for _ in range(_MOST_ENLARGEMENTS):
            self.worker = self.worker.knowing(self.data, self.block_sizes)
            rounds = [
                [
                    ((i, block, min(n, JACKKNIFE_GROUPS)), parts)
                    for block, _, _, parts in self._filled(i)
                ]
                for i, n in enumerate(self.sizes)
            ]
            totals = self._pass(self.worker.totals, rounds)
            if not any(each.witnesses for each in totals):
                self.worker = replace(self.worker, marks=[each.marks for each in totals])
                return self.subject.express(self.data), totals
            pairs = zip(self.data.samples, totals, strict=True)
            self.data = self.data.of(
                [joined([self.data.of([s]), *t.witnesses]).samples[0] for s, t in pairs]
            )
        raise NotCompiled("its compiled form differs from one partition to the next")

    def _reduced(self, sample: int, sums: Floats, size: Any) -> Reduced:
        """From a line for each lane of each sum."""
        expression, reduced, row = self._totals[0], {}, 0
        for leaf in expression.reductions.values():
            if leaf.is_sum and not leaf.is_size and leaf.sample == sample:
                lanes = leaf.terms().shape[:-1]
                reduced[leaf.key] = sums[row : row + math.prod(lanes)].reshape(*lanes, -1)
                row += math.prod(lanes)
        return reduced | {(Size, sample): np.atleast_1d(np.float64(size))}

    def _evaluate(self, reduced: Reduced) -> Floats:
        return self._totals[0].evaluate(reduced, None)

    @cached_property
    def _observed(self) -> Reduced:
        reduced: Reduced = {}
        for sample, totals in enumerate(self._totals[1]):
            reduced |= self._reduced(
                sample, totals.by_group.sum(axis=1, keepdims=True), self.sizes[sample]
            )
            reduced |= self._quantiles(sample, totals)
        return reduced

    def _quantiles(self, sample: int, totals: Totals) -> Reduced:
        """The sketches bracket each quantile, and one more pass fetches what lies between."""
        ranked: list[Any] = [each for each in leaves(self._totals[0], sample) if not each.is_sum]
        owners = [leaf for leaf in ranked for _ in lines(leaf)]
        wanted, brackets = [], []
        for leaf, sketches in zip(owners, zip(*totals.sketches, strict=True), strict=True):
            marks = np.sort(np.concatenate([[-np.inf, np.inf], *(each[:-1] for each in sketches)]))
            ranks = np.array(leaf.ranks(int(sum(each[-1] for each in sketches))))
            places = ranks // SKETCH_STEP + np.array([0, len(sketches) + 2])
            brackets.append(marks[np.clip(places, 0, len(marks) - 1)])
            wanted.append(ranks)
        if not owners:
            return {}
        bounds = np.array(brackets)
        jobs = [((sample, block, bounds), parts) for block, *_, parts in self._filled(sample)]
        found = zip(*self._pass(self.worker.between, [jobs])[0], strict=True)
        pairs = []
        for ranks, (low, high), blocks in zip(wanted, brackets, found, strict=True):
            inside = np.sort(np.concatenate([[low, high], *(each[1:] for each in blocks)]))
            places = np.clip(ranks - int(sum(each[0] for each in blocks)) + 1, 0, len(inside) - 1)
            pairs.append(inside[places] if ranks.min() >= 0 else np.full(2, np.nan))
        rest = iter(pairs)
        return {
            leaf.key: leaf.shaped(np.array([next(rest) for _ in lines(leaf)])) for leaf in ranked
        }

    @cached_property
    def estimate(self) -> Floats:
        return (
            self._evaluate(self._observed)[..., 0]
            if self.estimate_is_known
            else self.local.estimate
        )

    def replicates(self, draws: Sequence[Draw]) -> Task:
        """One pass gives every replicate of a range."""
        assert self._totals

        def finish(span: range) -> Floats:
            most = max(sum(each.sizes) for sample in self.censuses for each in sample)
            step = max(64, _DRAWS_IN_A_JOB // most)
            spans = [span[i : i + step] for i in range(0, len(span), step)]
            rounds = [
                [((sample, block, part), parts) for block, _, _, parts in self._filled(sample)]
                for sample, part in itertools.product(range(len(draws)), spans)
            ]
            totals = iter(self._pass(self.worker.resampled, rounds))
            reduced: Reduced = {}
            for sample, size in enumerate(self.sizes):
                reduced |= self._reduced(sample, np.hstack([next(totals) for _ in spans]), size)
            return self._evaluate(reduced)

        return Task(range, finish, cost=1e-3, longest=1 << 40)

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, Deletions]:
        sums, n = self._totals[1][sample].by_group, self.sizes[sample]
        count = sums.shape[1]
        sizes = n - n // count - (np.arange(count) < n % count)
        without = self._reduced(sample, sums.sum(axis=1, keepdims=True) - sums, sizes)
        values = self._evaluate(self._observed | without)
        return Task(slice, lambda part: values[..., part], 1e-3, count), Deletions.of(
            (count,), None
        )

    def studentized(self, draws: Sequence[Draw], key: Key) -> Studentized:
        raise NeedsMemory("`method='studentized'` needs the data in memory; leave `method` out.")

    def subsets(self, wanted: list[list[Indices]]) -> list[Evaluator]:
        rounds: list[list[Job]] = [
            [
                (([r[s][(r[s] >= first) & (r[s] < first + n)] - first for r in wanted],), parts)
                for _, first, n, parts in self._filled(s)
            ]
            for s in range(len(self.sizes))
        ]
        taken = [
            list(map(joined, zip(*each, strict=True)))
            for each in self._pass(self.worker.take, rounds)
        ]
        return [
            self.on(self.data.of([part.samples[0] for part in parts]))
            for parts in zip(*taken, strict=True)
        ]
