"""What each pass computes from one partition, in the thread or process that holds it.

An expression holds constants that come from the data, such as a centre. To give every block the
same ones, each block is appended to the pilot, and only the pilot's rows set the constants.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._callables.outputs import Layout
from fastboot._data.samples import Data, Sample, pooled
from fastboot._evaluators.statistic import Statistic
from fastboot._keys import generator
from fastboot._parallel.task import Task, run_serially
from fastboot._partitioned.kinds import Kinds, kinds_of_row
from fastboot._partitioned.partitions import Partition, Piece, blocks
from fastboot._partitioned.quantiles import Bracketed, Sketch
from fastboot._statistics.column import using_reference_rows
from fastboot._statistics.expression import Expression, NotCompiled
from fastboot._statistics.reductions import Reduction
from fastboot._typing import Array, Floats, Indices, Key

PILOT_ROWS = 1024  # roughly, in each sample
_CHECKSUM_RTOL = 1e-9
_SAMPLE_BITS = 16  # a block's stream number has its sample in these low bits, and the block above

# The rough time for one replicate of a block, in nanoseconds.
_COST_PER_REPLICATE = 20
_COST_PER_ROW = 0.1
_COST_PER_TERM = 0.05  # for each row of each sum


def reductions_of(expression: Expression, sample: int) -> list[Reduction]:
    """Return the reductions that read a sample's values, which leaves out its size."""
    return [
        reduction
        for reduction in expression.reductions.values()
        if reduction.sample == sample and not reduction.is_size
    ]


def values_by_lane(reduction: Reduction) -> Array:
    """Return a sum's terms or a quantile's values, with shape (lanes, rows)."""
    values = reduction.row_values()
    return values.reshape(-1, values.shape[-1])


def concatenated(chunks: Sequence[Data]) -> Data:
    """Concatenate the rows of several sets of data, each of which has one sample.

    The result has only the variables, and none of the frames or indexes that they came from.
    """
    by_variable = zip(*(chunk.variables for chunk in chunks), strict=True)
    variables = tuple(map(pooled, by_variable))
    return chunks[0].of([Sample(variables, n_given=variables[0].n_rows)])


def evenly_spaced_rows(data: Data, count: int) -> Data:
    """Return up to `count` rows of one sample: the middle row of each of that many equal runs."""
    (n_rows,) = data.sizes
    count = min(count, n_rows)
    return data.subset([(2 * np.arange(count) + 1) * n_rows // (2 * count)])


def rows_within(rows: Indices, first_row: int, n_rows: int) -> Indices:
    """Return those `rows` that lie in a run of `n_rows`, counted from the run's `first_row`."""
    return rows[(rows >= first_row) & (rows < first_row + n_rows)] - first_row


@dataclass(frozen=True)
class Census:
    """What the first pass finds in one partition."""

    block_sizes: list[int]  # the rows in use in each block that has any
    n_missing: int
    n_given: int  # the number of rows, including those that are omitted
    pilot_rows: Data | None  # candidates for the pilot; None if no row is in use

    @property
    def n_rows(self) -> int:
        return sum(self.block_sizes)


class Table(NamedTuple):
    """The kinds of row in a block, with one row of each."""

    kinds: Kinds
    rows: Data


@dataclass(frozen=True)
class Totals:
    """What the second pass finds in some blocks of one sample. `+` combines sets of blocks.

    If there are any `novel_rows`, the other fields are incomplete and must not be used.
    """

    # Each lane of each sum, over each of the jackknife's random groups: shape (lanes, groups).
    group_sums: Floats | float = 0.0
    # For each block, a sketch of each lane of each quantile.
    sketches: list[list[Sketch]] = field(default_factory=list)
    # Rows of a kind that the pilot lacks, such as NaN, which change the form of the expression.
    novel_rows: list[Data] = field(default_factory=list)
    # For each block, a summary by which a later pass can tell that it meets the same values.
    checksums: list[Floats] = field(default_factory=list)
    # A table of each block that has few kinds of row.
    tables: list[Table] = field(default_factory=list)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            group_sums=self.group_sums + other.group_sums,
            sketches=self.sketches + other.sketches,
            novel_rows=self.novel_rows + other.novel_rows,
            checksums=self.checksums + other.checksums,
            tables=self.tables + other.tables,
        )


class _BlockValues(NamedTuple):
    """What the reductions read of one block: an array of shape (rows,) for each of their lanes."""

    of_sums: list[Array]
    of_quantiles: list[Array]

    def checksum(self) -> Floats:
        """Return the sum of the finite absolute values in each array."""
        arrays = self.of_sums + self.of_quantiles
        return np.array([np.abs(x).sum(where=np.isfinite(x), dtype=np.float64) for x in arrays])


@dataclass(frozen=True)
class Worker:
    """The computations on one partition, with all that they need to know of the others.

    Each method that takes the pieces of a partition is the function of one pass. It returns a value
    that can be added to those of other partitions. `first_block` is the number of the partition's
    first block, among all the blocks of its sample.
    """

    statistic: Statistic
    omits_missing: bool
    key: Key
    # These are filled in by the first two passes.
    pilot: Data | None = None
    layout: Layout | None = None
    block_sizes: Sequence[Sequence[int]] = ()  # by sample, then by block
    checksums: Sequence[Sequence[Floats]] = ()  # by sample, then by block

    def census(self, *pieces: Piece) -> list[Census]:
        """Count the partition's rows and missing values, and pick some rows for the pilot."""
        block_sizes, candidates = [], []
        n_missing = 0
        for block, n_missing_in_block in self._read_blocks(pieces):
            block_sizes.append(block.sizes[0])
            candidates.append(evenly_spaced_rows(block, PILOT_ROWS))
            n_missing += n_missing_in_block
        pilot_rows = None
        if candidates:
            pilot_rows = evenly_spaced_rows(concatenated(candidates), PILOT_ROWS)
        return [Census(block_sizes, n_missing, n_given=len(pieces[0]), pilot_rows=pilot_rows)]

    def totals(self, sample: int, first_block: int, n_groups: int, *pieces: Piece) -> Totals:
        """Compute the sums over `n_groups` random groups of rows, and sketch the quantiles."""
        totals = Totals()
        for block_number, (block, _) in enumerate(self._read_blocks(pieces), first_block):
            values = self._block_values(sample, block)
            if values is None:
                totals += Totals(novel_rows=[self._novel_rows(sample, block)])
                continue
            # Dealing out the rows in turn, across blocks, keeps the groups' sizes within 1.
            first_row = sum(self.block_sizes[sample][:block_number])
            group_of_row = (first_row + np.arange(block.sizes[0])) % n_groups
            generator(self.key, sample, block_number).shuffle(group_of_row)
            group_sums = [np.bincount(group_of_row, terms, n_groups) for terms in values.of_sums]
            tables = []
            if kinds := kinds_of_row(values.of_sums, block.sizes[0]):
                rows = concatenated([block.subset([kinds.first_rows])])
                tables.append(Table(kinds, rows))
            totals += Totals(
                group_sums=np.reshape(group_sums, (-1, n_groups)),
                sketches=[list(map(Sketch.of, values.of_quantiles))],
                checksums=[values.checksum()],
                tables=tables,
            )
        return totals

    def bracketed(
        self, sample: int, first_block: int, brackets: Floats, *pieces: Piece
    ) -> list[list[Bracketed]]:
        """Compare each lane of each quantile with its bracket. Returns a list for each block."""
        by_block = []
        for block_number, (block, _) in enumerate(self._read_blocks(pieces), first_block):
            lanes = self._unchanged_block_values(sample, block_number, block).of_quantiles
            by_block.append(
                [Bracketed.of(lane, bracket) for lane, bracket in zip(lanes, brackets, strict=True)]
            )
        return by_block

    def resampled_sums(
        self, sample: int, first_block: int, replicates: range, *pieces: Piece
    ) -> Floats | float:
        """Return what this partition adds to each sum, with shape (lanes, replicates)."""
        total: Floats | float = 0.0
        for block_number, (block, _) in enumerate(self._read_blocks(pieces), first_block):
            values = self._unchanged_block_values(sample, block_number, block)
            (n_rows,) = block.sizes
            columns = _core.zero_columns(len(values.of_sums), n_rows)
            for column, terms in zip(columns, values.of_sums, strict=True):
                column[:n_rows] = terms
            n_draws = self._draws_from_block(sample, block_number, replicates.stop)
            stream = sample + ((block_number + 1) << _SAMPLE_BITS)
            sampler = _core.Multinomial(self.key, stream, [n_rows], [n_rows], n_draws)
            total = total + _sums_of_replicates(sampler, _core.Sums(columns, n_rows), replicates)
        return total

    def subsets(self, rows_by_subset: list[Indices], *pieces: Piece) -> list[list[Data]]:
        """Fetch several subsets of the partition's rows.

        The list of them is wrapped in another, so that a pass gives one list for each partition.
        """
        chunks_by_subset: list[list[Data]] = [[] for _ in rows_by_subset]
        first_row = 0
        for block, _ in self._read_blocks(pieces):
            (n_rows,) = block.sizes
            for chunks, rows in zip(chunks_by_subset, rows_by_subset, strict=True):
                chunk = block.subset([rows_within(rows, first_row, n_rows)])
                chunks.append(concatenated([chunk]))  # which lets go of the block's whole frame
            first_row += n_rows
        return [list(map(concatenated, chunks_by_subset))]

    def terms(self, sample: int, rows: Data) -> Floats:
        """Return what some rows add to the sums of a sample, with shape (lanes, rows)."""
        values = self._block_values(sample, rows)
        if values is None:
            raise NotCompiled("these rows change the statistic's compiled form")
        return np.array(values.of_sums, dtype=np.float64).reshape(-1, rows.sizes[0])

    def _read_blocks(self, pieces: Partition) -> Iterator[tuple[Data, int]]:
        """Yield each block that has rows in use, with its number of missing values.

        If a value is missing, this may call the user's function to find whether it is read.
        """
        for arrays in blocks(pieces):
            block = self.statistic.read_block(arrays)
            (missing,) = block.missing()
            block = replace(block, reads=None)
            if self.omits_missing and missing.any():
                missing_in_first_lane = missing.reshape(-1, missing.shape[-1])[0]
                if (missing != missing_in_first_lane).any():
                    raise ValueError(
                        "Partitioned columns cannot each omit their own rows; pass them one at a "
                        "time, or use a statistic such as `np.nanmean`."
                    )
                block = block.subset([np.flatnonzero(~missing_in_first_lane)])
            if block.sizes[0] > 0:
                yield block, int(np.count_nonzero(missing))

    def _reductions(
        self, sample: int, block: Data | None, constants_from_pilot: bool = True
    ) -> list[Reduction]:
        """Compile the statistic on the pilot, with any `block` appended to this sample's rows.

        Returns that sample's reductions.
        """
        assert self.pilot is not None
        samples = list(self.pilot.samples)
        if block is not None:
            samples[sample] = with_rows_appended(self.pilot, sample, [block])
        n_rows_for_constants = self.pilot.sizes if constants_from_pilot else None
        with using_reference_rows(n_rows_for_constants), np.errstate(all="ignore"):
            return reductions_of(
                self.statistic.express(self.pilot.of(samples), self.layout), sample
            )

    def _block_values(self, sample: int, block: Data) -> _BlockValues | None:
        """Return what the reductions read of a block's rows.

        Returns None if appending the block to the pilot changes the reductions, or changes what
        they read of the pilot's rows.
        """
        on_pilot, on_both = self._reductions(sample, None), self._reductions(sample, block)
        expected_levels = [reduction.level for reduction in on_pilot]
        if [reduction.level for reduction in on_both] != expected_levels:
            return None
        values = _BlockValues(of_sums=[], of_quantiles=[])
        for expected, reduction in zip(map(values_by_lane, on_pilot), on_both, strict=True):
            n_pilot_rows = expected.shape[1]
            of_pilot, of_block = np.split(values_by_lane(reduction), [n_pilot_rows], axis=1)
            pilot_gave_no_centre = not expected.any() and np.isnan(of_block).any()
            if pilot_gave_no_centre or not np.array_equal(of_pilot, expected, equal_nan=True):
                return None
            if reduction.is_sum:
                values.of_sums.extend(of_block)
            else:
                values.of_quantiles.extend(of_block)
        return values

    def _unchanged_block_values(self, sample: int, block_number: int, block: Data) -> _BlockValues:
        """Return `_block_values`, after checking that the earlier passes met the same block."""
        values = self._block_values(sample, block)
        sizes, checksums = self.block_sizes[sample], self.checksums[sample]
        if (
            values is None
            or block_number >= len(sizes)
            or block.sizes[0] != sizes[block_number]
            or not np.allclose(
                values.checksum(), checksums[block_number], rtol=_CHECKSUM_RTOL, atol=0
            )
        ):
            raise ValueError("`data` changed between two passes over it; persist it first.")
        return values

    def _novel_rows(self, sample: int, block: Data) -> Data:
        """Pick rows of a block that would give the pilot every kind of row that the block has.

        For each lane of each reduction, they include a row that adds to it and one that does not.
        """
        (n_rows,) = block.sizes
        rows = []
        for reduction in self._reductions(sample, block, constants_from_pilot=False):
            is_nonzero = values_by_lane(reduction)[:, -n_rows:] != 0
            rows += [is_nonzero.argmax(axis=1), is_nonzero.argmin(axis=1)]
        return concatenated([block.subset([np.unique(np.concatenate(rows))])])

    def _draws_from_block(self, sample: int, block_number: int, n_replicates: int) -> Indices:
        """Return the number of rows drawn from this block in each of the first `n_replicates`.

        The draws are split between two halves of the blocks by a binomial, and so on within each
        half. That gives an exact multinomial distribution. Each split has its own random stream, so
        a block can follow its own branch without asking the others.
        """
        first_rows = np.cumsum([0, *self.block_sizes[sample]])
        low, high = 0, len(first_rows) - 1  # the branch holds the blocks [low, high)
        n_draws = np.full(n_replicates, first_rows[-1])
        while high - low > 1:
            middle = (low + high) // 2
            n_rows_on_left = first_rows[middle] - first_rows[low]
            n_rows = first_rows[high] - first_rows[low]
            rng = generator(self.key, sample, low, high)
            n_draws_on_left = rng.binomial(n_draws, n_rows_on_left / n_rows)
            if block_number < middle:
                high, n_draws = middle, n_draws_on_left
            else:
                low, n_draws = middle, n_draws - n_draws_on_left
        return n_draws


def with_rows_appended(pilot: Data, sample: int, chunks: Sequence[Data]) -> Sample:
    """Return one sample of the pilot, with the rows of the `chunks` after its own."""
    return concatenated([pilot.of([pilot.samples[sample]]), *chunks]).samples[0]


def _sums_of_replicates(sampler: _core.Sampler, sums: _core.Sums, replicates: range) -> Floats:
    """Run the kernel on one block. Returns its sums, with shape (lanes, replicates)."""

    def finish(span: range) -> Floats:
        return _core.reduce(sampler, [sums], [0], span.start, span.stop)

    cost_per_row = _COST_PER_ROW + _COST_PER_TERM * sums.n_outputs
    task = Task(
        prepare=range,
        finish=finish,
        cost=_COST_PER_REPLICATE + sampler.n_units * cost_per_row,
        longest=len(replicates),
        multiple=_core.TILE_REPLICATES,
    )
    return run_serially(task, replicates.start, replicates.stop)
