"""Evaluates a statistic on data that stays in its partitions. Only sums and small samples travel.

The first pass counts the rows and picks the pilot. The second finds the sums that give the estimate
and the jackknife. Quantiles, replicates and subsets each take a further pass.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastboot import _checks
from fastboot._callables.outputs import Layout
from fastboot._data.samples import HAS_MISSING, Data, Sample, TooFewRows
from fastboot._evaluators.base import Evaluator, EventTable, Studentized, Traced
from fastboot._evaluators.compiled import Compiled
from fastboot._evaluators.statistic import Statistic
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import Task
from fastboot._partitioned.blockwise import (
    PILOT_ROWS,
    Census,
    Totals,
    Worker,
    concatenated,
    evenly_spaced_rows,
    reductions_of,
    rows_within,
    values_by_lane,
    with_rows_appended,
)
from fastboot._partitioned.partitions import NeedsMemory, Partition, Partitions
from fastboot._partitioned.passes import Job, run_pass
from fastboot._partitioned.pilot import Pilot
from fastboot._partitioned.quantiles import bracket_around, order_statistics
from fastboot._schemes.deletions import JACKKNIFE_GROUPS, Deletions, Grouping
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Design, Scheme
from fastboot._statistics.expression import Expression, NotCompiled, Reduced
from fastboot._statistics.reductions import Size
from fastboot._typing import Floats, Indices, Key
from fastboot._warn import silenced

T = TypeVar("T")

_DRAWS_PER_JOB = 1 << 34  # a few seconds of work, so that a cancelled run soon stops
_MIN_REPLICATES_PER_JOB = 64
_MAX_PILOT_ATTEMPTS = 4
_SUM_RTOL = 1e-12  # above the rounding of a sum, and below one row's share of it
# With these as a task's `cost` and `longest`, it runs as one range on the calling thread.
_NEGLIGIBLE_COST = 1e-3
_NO_LIMIT = 1 << 40
_ADVICE = "Pass `scheme=fb.BagOfLittleBootstraps()`, or `.compute()` or `np.asarray` the data."


class _LocatedPartition(NamedTuple):
    """A partition, and where it lies among the blocks and the rows in use of its sample."""

    pieces: Partition
    first_block: int
    first_row: int
    n_rows: int


class _SecondPass(NamedTuple):
    """The statistic's expression on the final pilot, and the totals that go with it."""

    expression: Expression
    totals: list[Totals]  # of each sample


class Partitioned(Evaluator):
    """A statistic bound to data in partitions. Its `data` is only the pilot.

    It also serves as its own `Unbound` statistic, since the whole data cannot be passed to `bind`.
    """

    allows_trials = False

    def __init__(
        self,
        partitions: Partitions,
        statistic: Statistic,
        nan_policy: str,
        key: Key,
        execution: Execution,
    ) -> None:
        """Make the first pass, and bind the statistic to the pilot."""
        self.name, self.keys, self.is_extreme = statistic.name, statistic.keys, statistic.is_extreme
        self._partitions = partitions
        self._statistic = statistic = statistic._replace(needs_sums=True)
        self._execution = execution
        nan_policy = _checks.nan_policy(nan_policy)
        self._worker = Worker(statistic, omits_missing=nan_policy == "omit", key=key)

        self._censuses = self._take_censuses()
        self._n_missing = sum(census.n_missing for census in itertools.chain(*self._censuses))
        if nan_policy == "raise" and self._n_missing:
            raise ValueError(HAS_MISSING)
        self._block_sizes = [
            [size for census in censuses for size in census.block_sizes]
            for censuses in self._censuses
        ]
        if min(self.sizes) < 2:
            raise TooFewRows(f"Each sample in `data` needs at least 2 rows, not {min(self.sizes)}.")

        self.data = _pilot(self._censuses)
        statistic.refuse_if_read_otherwise(self.data)
        with silenced():  # any warnings would be about the pilot alone
            self._on_pilot = statistic.bind(statistic.with_read_columns(self.data))
        self.engine, self.reason = self._on_pilot.engine, self._on_pilot.reason
        self._has_only_sums = self.estimate_is_known = False
        if self.traced:
            reductions = self.traced.expression.reductions.values()
            self._has_only_sums = all(reduction.is_sum for reduction in reductions)
            # Passes can find sums and quantiles, which are the reductions that have a `level`.
            self.estimate_is_known = all(
                reduction.is_sum or reduction.level is not None for reduction in reductions
            )

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of rows in use in each sample of the whole data."""
        return tuple(map(sum, self._block_sizes))

    @property
    def layout(self) -> Layout | None:
        return self._on_pilot.layout

    @property
    def traced(self) -> Traced | None:
        """The statistic's expression on the pilot, which has the same steps as on any partition."""
        return self._on_pilot.traced

    @property
    def functions(self) -> list[Callable[..., Any]]:
        return self._on_pilot.functions

    @cached_property
    def estimate(self) -> Floats:
        """The statistic of the whole data if `estimate_is_known`, and otherwise of the pilot."""
        if self.estimate_is_known:
            return self._evaluate(self._observed)[..., 0]
        return self._on_pilot.estimate

    def bind(self, data: Data, obstacle: str | None = None) -> Evaluator:
        """Return this evaluator, unless an `obstacle` says why it cannot stay compiled."""
        if obstacle:
            raise NeedsMemory(f"The `statistic` needs the data in memory, since {obstacle}.")
        return self

    def on(self, data: Data) -> Evaluator:
        return self._on_pilot.on(data)

    def pilot(self) -> Evaluator | None:
        if not self._has_only_sums:
            return None
        return Pilot(
            self._statistic.with_read_columns(self.data),
            Traced(self._second_pass.expression, self._observed, row_counts=None),
            self._sums_over,
            self._varies_outside_pilot(),
        )

    def event_table(self) -> EventTable | None:
        if not self._has_only_sums:
            return None
        samples = []
        binary_sums: Reduced = {}
        for sample, totals in enumerate(self._second_pass.totals):
            if len(totals.tables) < len(self._block_sizes[sample]):
                return None
            (rows,) = concatenated([table.rows for table in totals.tables]).samples
            frequencies = np.concatenate([table.kinds.frequencies for table in totals.tables])
            samples.append(replace(rows, weights=1.0 * frequencies, has_frequencies=True))
            is_binary = np.all([table.kinds.is_binary for table in totals.tables], axis=0)
            sums = np.where(is_binary, self._group_sums(sample).sum(axis=1), np.nan)
            binary_sums |= self._as_reduced(sample, sums[:, None], self.sizes[sample])
        is_exact = ~np.isnan(self._evaluate(binary_sums)[..., 0])
        if not is_exact.any():
            return None
        try:
            on_table = Compiled(self._statistic.express, self.data.of(samples), layout=self.layout)
        except NotCompiled:
            return None
        return EventTable(on_table, is_exact)

    def design(self, scheme: Scheme, key: Key, extreme: bool) -> Design:
        """Apply a scheme to the sizes of the samples, if it can work on partitions."""
        if not scheme.weighted and not self._has_only_sums:
            why = f" This one is not compiled, since {self.reason}." if self.reason else ""
            raise NeedsMemory(
                "On a Dask collection or a large memory map, the ordinary bootstrap needs a "
                f"`statistic` made of sums and moments.{why} {_ADVICE}"
            )
        if self.count_missing() and not self.estimate_is_known:
            raise ValueError(HAS_MISSING)  # the subsets might not include them
        return scheme.design_for_sizes(self.sizes, key, extreme)

    def count_missing(self) -> int:
        return 0 if self._worker.omits_missing else self._n_missing

    def replicates(self, draws: Sequence[Draw]) -> Task:
        """Return a task that computes all the replicates of a range in one pass.

        Each block draws its own counts, so the `draws` are not used.
        """
        _ = self._second_pass  # the worker needs the pilot and checksums that this gives it
        return Task(range, self._replicates_in, cost=_NEGLIGIBLE_COST, longest=_NO_LIMIT)

    def jackknife(
        self, sample: int, draw: Draw, grouping: Grouping | None = None
    ) -> tuple[Task, Deletions]:
        """Return the statistic without each random group of a sample's rows, from their sums."""
        group_sums = self._group_sums(sample)
        n_rows, n_groups = self.sizes[sample], group_sums.shape[1]
        group_sizes = np.full(n_groups, n_rows // n_groups)
        group_sizes[: n_rows % n_groups] += 1
        sums_without_group = group_sums.sum(axis=1, keepdims=True) - group_sums
        without_group = self._as_reduced(sample, sums_without_group, n_rows - group_sizes)
        values = self._evaluate(self._observed | without_group)
        task = Task(slice, lambda span: values[..., span], cost=_NEGLIGIBLE_COST, longest=n_groups)
        return task, Deletions.of((n_groups,), None)

    def studentized(self, draws: Sequence[Draw], key: Key) -> Studentized:
        raise NeedsMemory("`method='studentized'` needs the data in memory; leave `method` out.")

    def subsets(self, wanted: list[list[Indices]]) -> list[Evaluator]:
        """Fetch several subsets in one pass, and bind the statistic to each of them.

        `wanted[i][j]` holds the rows that subset `i` has of sample `j`.
        """
        job_lists = []
        for sample in range(len(self.sizes)):
            jobs = []
            for partition in self._nonempty_partitions(sample):
                rows_by_subset = [
                    rows_within(subset[sample], partition.first_row, partition.n_rows)
                    for subset in wanted
                ]
                jobs.append(Job((rows_by_subset,), partition.pieces))
            job_lists.append(jobs)
        samples_by_subset: list[list[Sample]] = [[] for _ in wanted]
        for by_partition in self._run_pass(self._worker.subsets, job_lists):
            for i, samples in enumerate(samples_by_subset):
                chunks = [by_subset[i] for by_subset in by_partition]
                samples.append(concatenated(chunks).samples[0])
        return [self.on(self.data.of(samples)) for samples in samples_by_subset]

    def _run_pass(self, function: Callable[..., T], job_lists: Sequence[Sequence[Job]]) -> list[T]:
        return run_pass(function, job_lists, self._partitions.lazy, self._execution)

    def _take_censuses(self) -> list[list[Census]]:
        """Make the first pass. Returns, for each sample, the census of each partition."""
        job_lists = []
        for partitions in self._partitions.samples:
            if not partitions:
                return [[]]  # a sample of no rows, which is then refused
            job_lists.append([Job((), pieces) for pieces in partitions])
        return self._run_pass(self._worker.census, job_lists)

    def _nonempty_partitions(self, sample: int) -> Iterator[_LocatedPartition]:
        """Yield each partition of a sample that has rows in use."""
        first_block = first_row = 0
        censuses, partitions = self._censuses[sample], self._partitions.samples[sample]
        for census, pieces in zip(censuses, partitions, strict=True):
            if census.block_sizes:
                yield _LocatedPartition(pieces, first_block, first_row, census.n_rows)
            first_block += len(census.block_sizes)
            first_row += census.n_rows

    def _jobs(self, sample: int, argument: object) -> list[Job]:
        """Make a job for each partition, with the arguments (sample, first block, `argument`)."""
        return [
            Job((sample, partition.first_block, argument), partition.pieces)
            for partition in self._nonempty_partitions(sample)
        ]

    @cached_property
    def _second_pass(self) -> _SecondPass:
        """Find each sample's totals, and give the worker the final pilot and the checksums.

        If the pass meets rows of a kind that the pilot lacks, such as NaN, some of them are added
        to the pilot and the pass is repeated.
        """
        for _ in range(_MAX_PILOT_ATTEMPTS):
            self._worker = replace(
                self._worker, pilot=self.data, layout=self.layout, block_sizes=self._block_sizes
            )
            job_lists = [
                self._jobs(sample, min(n_rows, JACKKNIFE_GROUPS))
                for sample, n_rows in enumerate(self.sizes)
            ]
            by_sample = self._run_pass(self._worker.totals, job_lists)
            if not any(totals.novel_rows for totals in by_sample):
                checksums = [totals.checksums for totals in by_sample]
                self._worker = replace(self._worker, checksums=checksums)
                return _SecondPass(self._statistic.express(self.data, self.layout), by_sample)
            enlarged = [
                with_rows_appended(self.data, sample, totals.novel_rows)
                for sample, totals in enumerate(by_sample)
            ]
            self.data = self.data.of(enlarged)
        raise NotCompiled("its compiled form differs from one partition to the next")

    def _group_sums(self, sample: int) -> Floats:
        """Return a sample's sums over the jackknife's groups, with shape (lanes, groups)."""
        return np.asarray(self._second_pass.totals[sample].group_sums)

    def _as_reduced(self, sample: int, sums: Floats, n_rows: int | Indices) -> Reduced:
        """Assign a sample's sums, and its size, to the reductions of the expression.

        `sums` has a row for each lane of each sum in turn, and a column for each replicate.
        """
        reduced: Reduced = {}
        start = 0
        for reduction in reductions_of(self._second_pass.expression, sample):
            if reduction.is_sum:
                lanes = reduction.terms().shape[:-1]
                stop = start + math.prod(lanes)
                reduced[reduction.key] = sums[start:stop].reshape(*lanes, -1)
                start = stop
        reduced[Size, sample] = np.array(n_rows, dtype=np.float64, ndmin=1)
        return reduced

    def _terms(self, sample: int, data: Data) -> Floats:
        """Return what each row of one sample of `data` adds to each lane of each sum."""
        return self._worker.terms(sample, data.of([data.samples[sample]]))

    def _sums_over(self, data: Data) -> Reduced:
        """Return the sums and sizes of some rows that are in memory."""
        reduced: Reduced = {}
        for sample, n_rows in enumerate(data.sizes):
            sums = self._terms(sample, data).sum(axis=1, keepdims=True)
            reduced |= self._as_reduced(sample, sums, n_rows)
        return reduced

    def _varies_outside_pilot(self) -> Reduced:
        """Return 1 for each sum whose terms are constant in the pilot alone, and otherwise 0."""
        reduced: Reduced = {}
        for sample, n_rows in enumerate(self.sizes):
            terms = self._terms(sample, self.data)
            is_constant = (terms == terms[:, :1]).all(axis=1)
            absolute_sums = np.sum(self._second_pass.totals[sample].checksums, axis=0)
            if_constant = n_rows * np.abs(terms[:, 0])
            varies = ~np.isclose(absolute_sums, if_constant, rtol=_SUM_RTOL, atol=0)
            reduced |= self._as_reduced(sample, 1.0 * (is_constant & varies)[:, None], n_rows=0)
        return reduced

    def _evaluate(self, reduced: Reduced) -> Floats:
        """Compute the statistic from the values of its reductions."""
        return self._second_pass.expression.evaluate(reduced, None)

    @cached_property
    def _observed(self) -> Reduced:
        """The values of the reductions on the whole data."""
        reduced: Reduced = {}
        for sample, n_rows in enumerate(self.sizes):
            sums = self._group_sums(sample).sum(axis=1, keepdims=True)
            reduced |= self._as_reduced(sample, sums, n_rows)
            reduced |= self._observed_quantiles(sample)
        return reduced

    def _observed_quantiles(self, sample: int) -> Reduced:
        """Find the two order statistics around each quantile of a sample, in one more pass."""
        expression, totals = self._second_pass
        # They are `QuantileNeighbours`, whose `ranks` method `Reduction` does not declare.
        quantiles: list[Any] = [
            reduction for reduction in reductions_of(expression, sample) if not reduction.is_sum
        ]
        if not quantiles:
            return {}
        # The lanes of all the quantiles are numbered in turn.
        quantile_of_lane = [quantile for quantile in quantiles for _ in values_by_lane(quantile)]
        ranks, brackets = [], []
        for lane, quantile in enumerate(quantile_of_lane):
            sketches = [by_lane[lane] for by_lane in totals[sample].sketches]
            n_values = sum(sketch.n_values for sketch in sketches)
            ranks.append(np.array(quantile.ranks(n_values)))
            brackets.append(bracket_around(ranks[lane], sketches))

        jobs = self._jobs(sample, np.array(brackets))
        (by_block,) = self._run_pass(self._worker.bracketed, [jobs])
        pairs = []
        for lane, bracket in enumerate(brackets):
            blocks = [by_lane[lane] for by_lane in by_block]
            pairs.append(order_statistics(ranks[lane], bracket, blocks))

        reduced: Reduced = {}
        start = 0
        for quantile in quantiles:
            stop = start + len(values_by_lane(quantile))
            reduced[quantile.key] = quantile.shaped(np.array(pairs[start:stop]))
            start = stop
        return reduced

    def _replicates_in(self, span: range) -> Floats:
        """Compute a range of replicates in one pass."""
        largest_partition = max(census.n_rows for census in itertools.chain(*self._censuses))
        step = max(_MIN_REPLICATES_PER_JOB, _DRAWS_PER_JOB // largest_partition)
        batches = [span[i : i + step] for i in range(0, len(span), step)]
        job_lists = [
            self._jobs(sample, batch) for sample in range(len(self.sizes)) for batch in batches
        ]
        totals = iter(self._run_pass(self._worker.resampled_sums, job_lists))
        reduced: Reduced = {}
        for sample, n_rows in enumerate(self.sizes):
            sums = np.hstack([next(totals) for _ in batches])
            reduced |= self._as_reduced(sample, sums, n_rows)
        return self._evaluate(reduced)


def _pilot(censuses_by_sample: Sequence[Sequence[Census]]) -> Data:
    """Assemble the pilot, to which each partition gives rows in proportion to its size."""
    pilots, samples = [], []
    for censuses in censuses_by_sample:
        n_rows = sum(census.n_rows for census in censuses)
        chunks = [
            evenly_spaced_rows(census.pilot_rows, math.ceil(PILOT_ROWS * census.n_rows / n_rows))
            for census in censuses
            if census.pilot_rows is not None
        ]
        pilot = concatenated(chunks)
        pilots.append(pilot)
        n_given = sum(census.n_given for census in censuses)
        samples.append(replace(pilot.samples[0], n_given=n_given))
    if len({pilot.lanes for pilot in pilots}) > 1:
        raise ValueError("Partitioned samples in `data` need the same shape outside `axis`.")
    return pilots[0].of(samples)
