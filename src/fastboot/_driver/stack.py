"""Runs a problem's parts, many at a time where they are alike, and joins what they give."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fastboot._data.samples import TooFewRows
from fastboot._driver.problem import Part, Problem
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.called import on_common_labels
from fastboot._keys import FIXED_KEY, generator, substream
from fastboot._schemes.scheme import ORDINARY, Design, Scheme
from fastboot._statistics.expression import NotCompiled
from fastboot._typing import Array, Key

T = TypeVar("T")
U = TypeVar("U")

_STACK_VALUES = 1 << 17
_MOST_IN_A_STACK = 64
_MOST_STACKED_ROWS = 2000  # beyond this, a part's own overhead no longer matters
_TINY_GROUP = 5  # up to this many rows, a statistic that raises only marks its group


def stack_height(n_rows: int, n_resamples: int) -> int:
    """How many data sets to take at a time, so that their replicates stay in cache."""
    return max(1, min(_MOST_IN_A_STACK, _STACK_VALUES // max(n_resamples, 64 * n_rows, 1)))


class Stack(NamedTuple):
    """Parts that run together. If there are several, its arrays have a last lane axis for them."""

    parts: tuple[Part, ...]
    evaluator: Evaluator
    design: Design
    key: Key  # of the first part
    extreme: bool  # the statistic is known to use a minimum or maximum


class Stacks(NamedTuple, Generic[T]):
    """A problem bound to its statistic and scheme. `values[i]` is what `stacks[i]` last gave."""

    problem: Problem
    scheme: Scheme
    key: Key
    stacks: list[Stack]
    values: list[T]
    notes: dict[int, str]  # for each group that has no result, why

    @classmethod
    def of(
        cls, problem: Problem, scheme: Scheme = ORDINARY, key: Key = FIXED_KEY, n_resamples: int = 0
    ) -> "Stacks[None]":
        """Parts are stacked only if `n_resamples` says how many replicates each will have."""
        if len(problem.parts) == 1:
            return cls(problem, scheme, key, [], [], {})._each([problem.parts], lambda _: None)
        joins = n_resamples and scheme.stackable and problem.data.lanes is not None
        joins = joins and not problem.data.is_weighted
        alike: dict[Any, list[Part]] = {}
        for i, part in enumerate(problem.parts):
            sizes = problem.sizes_of(part)
            is_small = joins and max(sizes) <= _MOST_STACKED_ROWS
            alike.setdefault((sizes, part.lane is None, is_small or -i), []).append(part)
        piles = [
            tuple(parts[i : i + height])
            for (sizes, *_), parts in alike.items()
            for height in [stack_height(sum(sizes), n_resamples)]
            for i in range(0, len(parts), height)
        ]
        bound = cls(problem, scheme, key, [], [], {})._each(piles, lambda _: None)
        evaluators = on_common_labels([stack.evaluator for stack in bound.stacks])
        bound.stacks[:] = (
            s._replace(evaluator=e) for s, e in zip(bound.stacks, evaluators, strict=True)
        )
        return bound

    def each(self, work: Callable[[Stack], U]) -> "Stacks[U]":
        """The same stacks, with what `work` makes of each."""
        return self._each(self.stacks, work)

    def _each(self, todo: Sequence[Any], work: Callable[[Stack], U]) -> "Stacks[U]":
        """`todo` holds stacks, and tuples of parts that are still to be bound.

        This is the one place that tries again. A stack that fails is taken part by part, and a
        part that is beyond its compiled statistic is called.
        """
        problem, notes, failure = self.problem, self.notes.copy(), None
        queue, stacks, values = deque(zip(todo, repeat(""))), [], []
        while queue:
            item, obstacle = queue.popleft()
            parts = item.parts if isinstance(item, Stack) else item
            try:
                stack = item if parts is not item and not obstacle else self._bind(item, obstacle)
                values.append(work(stack))
                stacks.append(stack)
            except Exception as error:
                if len(parts) > 1:
                    queue.extendleft(((part,), "") for part in reversed(parts))
                elif isinstance(error, NotCompiled) and not obstacle:
                    queue.appendleft((item, str(error)))
                else:
                    failure = error
                    notes |= self._note(parts[0], error)
        if not stacks:
            raise failure or TooFewRows("`data` has no rows.")
        return Stacks(problem, self.scheme, self.key, stacks, values, notes)

    def _bind(self, item: Stack | tuple[Part, ...], obstacle: str) -> Stack:
        problem, statistic = self.problem, self.problem.statistic
        if isinstance(item, Stack):
            return item._replace(evaluator=statistic.bind(item.evaluator.data, obstacle))
        if min(sizes := problem.sizes_of(item[0])) < problem.fewest_rows:
            raise _too_few_rows(problem, item[0])
        evaluator = statistic.bind(problem.data_of(item[:1]), obstacle or None)
        extreme = statistic.is_extreme or not evaluator.quantile_levels.isdisjoint((0, 1))
        key = substream(self.key, 0 if self.scheme.has_domains else item[0].stream)
        if item[1:]:
            if not evaluator.stackable:
                raise NotCompiled("it cannot be stacked")
            design = self.scheme.stacked(sizes, [substream(self.key, part.stream) for part in item])
            evaluator = evaluator.on(problem.data_of(item))
        else:
            if self.scheme.in_order and item[0].has_gaps and evaluator.is_opaque:
                _refuse_closing_gaps(evaluator)
            design = evaluator.design(self.scheme, key, extreme)
        if extreme and design.rules.fits_extremes and _is_mixed(evaluator):
            raise ValueError(
                f"{self.scheme!r} treats a minimum or maximum unlike other statistics, so give "
                "those a call of their own."
            )
        return Stack(item, evaluator, design, key, extreme)

    def _note(self, part: Part, error: Exception) -> dict[int, str]:
        """Why a small group has no result. Any other error ends the call."""
        problem = self.problem
        if part.group is None or problem.groups is None:
            raise error
        error.add_note(f"In the group {problem.groups.keys[part.group]} of `by`.")
        if isinstance(error, TooFewRows):
            return {part.group: error.note + " in a column" * bool(part.lane)}
        if min(problem.sizes_of(part)) > _TINY_GROUP:
            raise error

        def works(chosen: Callable[[Array], Array]) -> bool:
            rows = list(map(chosen, part.rows or ()))
            try:
                problem.statistic.bind(problem.data_of((part._replace(rows=rows),)), "on trial")
            except Exception:
                return False
            return True

        # Rows are too few if the statistic fails on them, or on one fewer, but not on many copies.
        if works(lambda rows: rows.repeat(8)) and not (works(np.copy) and works(lambda e: e[1:])):
            return {part.group: TooFewRows.note}
        return {part.group: f"{type(error).__name__}: {str(error).partition(chr(10))[0]:.100}"}

    @property
    def is_whole(self) -> bool:
        """Whether there is a single part, whose arrays are already the result's."""
        return len(self.problem.parts) == 1 and self.problem.groups is None

    def _index(self, part: Part, trailing: int) -> tuple[Any, ...]:
        group = () if part.group is None else (part.group,)
        return *group, ..., *(part.lane or ()), *[slice(None)] * trailing

    def joined(self, arrays: Sequence[Array], trailing: int = 0) -> Array:
        """An array for each stack, as one of the result's shape and `trailing` more axes.

        What no part fills is NaN, as are the last values of a part that has fewer than the others.
        """
        problem = self.problem
        if self.is_whole:
            return arrays[0]
        pieces = [
            (part, own)
            for stack, array in zip(self.stacks, arrays, strict=True)
            for part, own in zip(
                stack.parts,
                np.moveaxis(array, -1 - trailing, 0) if stack.parts[1:] else [array],
                strict=True,
            )
        ]
        lanes = problem.data.lanes or ()
        shapes = {
            own.shape[: own.ndim - trailing] + lanes * (part.lane is not None)
            for part, own in pieces
        }
        if len(shapes) > 1:
            raise ValueError("`statistic` must return one shape for every group and column.")
        groups = () if problem.groups is None else (len(problem.groups.keys),)
        longest = max(array.shape[array.ndim - trailing :] for array in arrays)
        whole = np.full((*groups, *shapes.pop(), *longest), np.nan)
        for part, own in pieces:
            place = whole[self._index(part, trailing)]
            place[..., *map(slice, own.shape[own.ndim - trailing :])] = own
        return (
            whole if arrays[0].dtype.kind == "f" else np.nan_to_num(whole).astype(arrays[0].dtype)
        )

    def share(self, stack: Stack, whole: Array, trailing: int = 0) -> Array:
        """The inverse of `joined`, for one stack."""
        own = [whole[self._index(part, trailing)] for part in stack.parts]
        return np.stack(own, axis=-1 - trailing) if own[1:] else own[0]

    @property
    def shown(self) -> Evaluator:
        """The evaluator whose engine the result names: one that is called, if any is."""
        for stack in self.stacks:
            if stack.evaluator.reason:
                return stack.evaluator
        return self.stacks[0].evaluator


def _refuse_closing_gaps(evaluator: Evaluator) -> None:
    rows = [generator(FIXED_KEY).permutation(n_rows) for n_rows in evaluator.sizes]
    sizes = [np.nanmax(np.abs(each, dtype=float)) for each in evaluator.data.numbers()]
    slack = 1e-14 * min([1, *sizes]) ** 2  # for a statistic that is 0 but for rounding
    shuffled = evaluator.on(evaluator.data.subset(rows)).estimate
    if not np.allclose(shuffled, evaluator.estimate, rtol=1e-6, atol=slack, equal_nan=True):
        raise ValueError(
            "The `statistic` depends on the order of the rows, and `nan_policy='omit'` would join "
            "rows that are not neighbours. Leave the missing values in, and let the statistic skip "
            "them, as `Series.autocorr` does."
        )


def _is_mixed(evaluator: Evaluator) -> bool:
    is_vector = evaluator.estimate.size > math.prod(evaluator.data.lanes or ())
    return is_vector and evaluator.has_regular_output()


def _too_few_rows(problem: Problem, part: Part) -> TooFewRows:
    data = problem.data
    why = "; to pass one 2-d array as one sample, write `(array,)`" * (len(data.samples) > 2)
    if part.rows is not None and part.group is None:
        why = " once missing values are omitted"
    if part.lane:
        why += f" from column {data.lane_names[part.lane[0]] if data.lane_names else part.lane!r}"
    return TooFewRows(
        f"Each sample in `data` needs at least {problem.fewest_rows} row(s) along `axis`, "
        f"but one has {min(problem.sizes_of(part))}{why}."
    )
