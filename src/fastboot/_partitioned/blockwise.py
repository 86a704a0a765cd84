"""What is done to one partition, where it lies.

An expression holds constants that come from the data, such as a centre. To give every block the
same ones, each is appended to a small shared pilot, and only the pilot's rows set them.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data, Sample, pooled
from fastboot._evaluators.statistic import Statistic
from fastboot._keys import generator
from fastboot._parallel.task import Task, in_pieces
from fastboot._partitioned.partitions import blocks
from fastboot._statistics.column import constants_from_first
from fastboot._statistics.expression import Expression
from fastboot._statistics.reductions import Reduction
from fastboot._typing import Array, Floats, Indices, Key

PILOT_ROWS = 1024
SKETCH_STEP = 1024  # a block's sorted values are reported at this spacing


def leaves(expression: Expression, sample: int) -> list[Reduction]:
    own = (each for each in expression.reductions.values() if each.sample == sample)
    return [each for each in own if not each.is_size]


def lines(leaf: Reduction) -> Array:
    """A line for each lane."""
    values = leaf.lines()
    return values.reshape(-1, values.shape[-1])


def joined(parts: Sequence[Data]) -> Data:
    """The rows of several parts of one sample."""
    variables = tuple(map(pooled, zip(*(part.variables for part in parts), strict=True)))
    return parts[0].of([Sample(variables, variables[0].n_rows)])


def spaced(part: Data, count: int) -> Data:
    (n_rows,) = part.sizes
    count = min(count, n_rows)
    return part.subset([(2 * np.arange(count) + 1) * n_rows // (2 * count)])


@dataclass(frozen=True)
class Census:
    """What a first pass finds in one partition."""

    sizes: list[int]  # of its blocks
    n_missing: int
    n_given: int  # rows, with those that are omitted
    rows: Data | None


@dataclass(frozen=True)
class Totals:
    """Of some blocks. If `witnesses` has rows, the pilot lacks their kind and the rest is void."""

    by_group: Any  # each sum over each random group of rows
    sketches: list[list[Floats]]  # for each block, of each line of the quantiles
    witnesses: list[Data]
    marks: list[Floats]  # for each block, to tell whether a later pass meets the same values

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*map(operator.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Worker:
    """Its methods each take one partition's parts last, and return what can be added up."""

    subject: Statistic
    omit: bool
    key: Key
    pilot: Data | None = None
    sizes: Sequence[Sequence[int]] = ()  # of each sample's blocks
    marks: Sequence[Sequence[Floats]] = ()

    def _read(self, parts: Sequence[Any]) -> Iterator[tuple[Data, int]]:
        """Each block that has rows, and its number of missing values."""
        for block in blocks(parts):
            data = self.subject.read_block(block)
            (missing,), data = data.missing(), replace(data, reads=None)
            if self.omit and missing.any():
                if (missing != missing.reshape(-1, missing.shape[-1])[0]).any():
                    raise ValueError(
                        "Partitioned columns cannot each omit their own rows; pass them one at a "
                        "time, or use a statistic such as `np.nanmean`."
                    )
                data = data.subset([np.flatnonzero(~missing.reshape(-1, missing.shape[-1])[0])])
            if data.sizes[0]:
                yield data, int(np.count_nonzero(missing))

    def census(self, *parts: Any) -> list[Census]:
        found = [(d.sizes[0], missing, spaced(d, PILOT_ROWS)) for d, missing in self._read(parts)]
        sizes, missing, rows = zip(*found, strict=True) if found else ((), (), ())
        pilot = spaced(joined(rows), PILOT_ROWS) if rows else None
        return [Census(list(sizes), sum(missing), len(parts[0]), pilot)]

    def take(self, wanted: list[Indices], *parts: Any) -> list[list[Data]]:
        """Several sets of this partition's rows."""
        taken: list[list[Data]] = [[] for _ in wanted]
        first = 0
        for data, _ in self._read(parts):
            for pieces, rows in zip(taken, wanted, strict=True):
                inside = rows[(rows >= first) & (rows < first + data.sizes[0])] - first
                pieces.append(joined([data.subset([inside])]))
            first += data.sizes[0]
        return [[joined(pieces) for pieces in taken]]

    def _leaves(self, sample: int, block: Data | None, pinned: bool = True) -> list[Reduction]:
        assert self.pilot is not None
        samples = list(self.pilot.samples)
        if block is not None:
            samples[sample] = joined([self.pilot.of([samples[sample]]), block]).samples[0]
        with constants_from_first(self.pilot.sizes if pinned else None), np.errstate(all="ignore"):
            return leaves(self.subject.express(self.pilot.of(samples)), sample)

    def _lines(self, sample: int, block: Data) -> tuple[list[Array], list[Array]] | None:
        """Those of the sums and of the quantiles, or None if they differ from the pilot's."""
        expected, found = self._leaves(sample, None), self._leaves(sample, block)
        if [each.level for each in expected] != [each.level for each in found]:
            return None
        sums: list[Array] = []
        ranked: list[Array] = []
        for known, leaf in zip(map(lines, expected), found, strict=True):
            head, rest = np.split(lines(leaf), [known.shape[1]], axis=1)
            unset = not known.any() and np.isnan(rest).any()  # no row of the pilot gave a centre
            if unset or not np.array_equal(head, known, equal_nan=True):
                return None
            (sums if leaf.is_sum else ranked).extend(rest)
        return sums, ranked

    def _witnesses(self, sample: int, block: Data) -> Data:
        """For each sum, a row that adds to it and one that does not."""
        own = (
            lines(leaf)[:, -block.sizes[0] :] != 0 for leaf in self._leaves(sample, block, False)
        )
        rows = [pick(axis=1) for each in own for pick in (each.argmax, each.argmin)]
        return joined([block.subset([np.unique(np.concatenate(rows))])])

    def totals(self, sample: int, first_block: int, n_groups: int, *parts: Any) -> Totals:
        total = Totals(0.0, [], [], [])
        for number, (block, _) in enumerate(self._read(parts), first_block):
            found = self._lines(sample, block)
            if found is None:
                total += Totals(0.0, [], [self._witnesses(sample, block)], [])
                continue
            groups = (sum(self.sizes[sample][:number]) + np.arange(block.sizes[0])) % n_groups
            generator(self.key, sample, number).shuffle(groups)
            sums = np.reshape(
                [np.bincount(groups, line, n_groups) for line in found[0]], (-1, n_groups)
            )
            ordered = (np.sort(line[~np.isnan(line)]) for line in found[1])
            sketches = [np.append(x[::SKETCH_STEP], len(x)) for x in ordered]
            total += Totals(sums, [sketches], [], [_mark(*found)])
        return total

    def _same_lines(self, sample: int, number: int, block: Data) -> tuple[list[Array], list[Array]]:
        found, sizes = self._lines(sample, block), self.sizes[sample][number : number + 1]
        if (
            found is None
            or list(block.sizes) != list(sizes)
            or not np.allclose(_mark(*found), self.marks[sample][number], rtol=1e-9, atol=0)
        ):
            raise ValueError("`data` changed between two passes over it; persist it first.")
        return found

    def between(
        self, sample: int, first_block: int, brackets: Floats, *parts: Any
    ) -> list[list[Floats]]:
        """For each block and line: how many values are not above its bracket, then those inside."""
        found = []
        for number, (block, _) in enumerate(self._read(parts), first_block):
            pairs = zip(self._same_lines(sample, number, block)[1], brackets, strict=True)
            found.append(
                [np.append(np.sum(x <= low), x[(x > low) & (x < high)]) for x, (low, high) in pairs]
            )
        return found

    def resampled(self, sample: int, first_block: int, span: range, *parts: Any) -> Any:
        """Each sum under this partition's share of the draws."""
        total: Any = 0.0
        for number, (block, _) in enumerate(self._read(parts), first_block):
            found, (n_rows,) = self._same_lines(sample, number, block), block.sizes
            matrix = _core.zero_columns(len(found[0]), n_rows)
            for line, terms in zip(matrix, found[0], strict=True):
                line[:n_rows] = terms
            draws = self._share(sample, number, span.stop)
            sampler = _core.Multinomial(
                self.key, sample + (number + 1 << 16), [n_rows], [n_rows], draws
            )
            total = total + _summed(sampler, _core.Sums(matrix, n_rows), span)
        return total

    def _share(self, sample: int, block: int, count: int) -> Indices:
        """A block's number of draws in each replicate.

        Halving the blocks by binomial draws is an exact multinomial, and each block can follow its
        own branch without asking the others.
        """
        ends = np.cumsum([0, *self.sizes[sample]])
        low, high, draws = 0, len(ends) - 1, np.full(count, ends[-1])
        while high - low > 1:
            middle = (low + high) // 2
            rng = generator(self.key, sample, low, high)
            left = rng.binomial(draws, (ends[middle] - ends[low]) / (ends[high] - ends[low]))
            low, high, draws = (
                (low, middle, left) if block < middle else (middle, high, draws - left)
            )
        return draws

    def knowing(self, pilot: Data, sizes: Sequence[Sequence[int]]) -> "Worker":
        return replace(self, pilot=pilot, sizes=sizes)


def _mark(sums: list[Array], ranked: list[Array]) -> Floats:
    return np.array([np.abs(x).sum(where=np.isfinite(x), dtype=np.float64) for x in sums + ranked])


def _summed(sampler: _core.Sampler, sums: _core.Sums, span: range) -> Floats:
    def finish(part: range) -> Floats:
        return _core.reduce(sampler, [sums], [0], part.start, part.stop)

    cost = 20 + sampler.n_units * (0.1 + 0.05 * sums.n_outputs)
    return in_pieces(
        Task(range, finish, cost, len(span), _core.TILE_REPLICATES), span.start, span.stop
    )
