"""Runs a problem's parts, many at a time where they are alike, and joins what they give."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from types import EllipsisType
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fastboot._callables.attempt import is_failure_of_statistic
from fastboot._data.samples import TooFewRows
from fastboot._driver.problem import Part, Problem
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.called import have_same_labels, on_common_labels
from fastboot._keys import FIXED_KEY, substream
from fastboot._schemes.deletions import JACKKNIFE_GROUPS
from fastboot._schemes.scheme import ORDINARY, Design, Scheme
from fastboot._statistics.expression import NotCompiled
from fastboot._traits.invariance import needs_more_rows
from fastboot._traits.traits import Traits
from fastboot._typing import Array, Key, having

T = TypeVar("T")
U = TypeVar("U")
Parts = tuple[Part, ...]

_STACK_VALUES = 1 << 17  # replicates of a whole stack, which should stay in cache
_MOST_IN_A_STACK = 64
_MOST_STACKED_ROWS = 2000  # beyond this, a part's own overhead no longer matters
_TINY_GROUP = 5  # up to this many rows, a statistic that raises only marks its group


def stack_height(n_rows: int, n_resamples: int) -> int:
    """How many data sets to take at a time, so that their replicates stay in cache."""
    return max(1, min(_MOST_IN_A_STACK, _STACK_VALUES // max(n_resamples, 64 * n_rows, 1)))


class Stack(NamedTuple):
    """Parts that run together. If there are several, its arrays have a last lane axis for them."""

    parts: Parts
    traits: Traits  # of the statistic on these parts' data
    design: Design
    key: Key  # of the first part

    @property
    def evaluator(self) -> Evaluator:
        return self.traits.evaluator

    @property
    def has_axis_of_parts(self) -> bool:
        return len(self.parts) > 1 or self.parts[0].is_sliced

    def with_evaluator(self, evaluator: Evaluator) -> "Stack":
        return self._replace(traits=self.traits.of(evaluator))


class GroupFailure(NamedTuple):
    """Why a small group of `by` has no result."""

    note: str
    is_error: bool  # the cause is something other than too few rows or clusters


class Stacks(NamedTuple, Generic[T]):
    """A problem bound to its statistic and scheme. `values[i]` is what `stacks[i]` last gave."""

    problem: Problem
    scheme: Scheme
    key: Key
    stacks: list[Stack]
    values: list[T]
    failures: dict[int, GroupFailure]  # by the number of the group

    @classmethod
    def of(
        cls, problem: Problem, scheme: Scheme = ORDINARY, key: Key = FIXED_KEY, n_resamples: int = 0
    ) -> "Stacks[None]":
        """Bind every part. They are stacked only if `n_resamples` says how many each will have."""
        empty = cls(problem, scheme, key, [], [], {})
        if len(problem.parts) == 1:
            return empty._run([problem.parts], lambda _: None)
        empty = empty._replace(scheme=scheme.for_domains(problem.data, key, n_resamples))
        bound = empty._run(_parts_by_stack(problem, scheme, n_resamples), lambda _: None)
        if problem.sliced and not have_same_labels([stack.evaluator for stack in bound.stacks]):
            parts = tuple(part._replace(is_sliced=False) for part in problem.parts)
            return cls.of(problem._replace(parts=parts, sliced=None), scheme, key, n_resamples)
        evaluators = on_common_labels([stack.evaluator for stack in bound.stacks])
        return bound._replace(stacks=list(map(Stack.with_evaluator, bound.stacks, evaluators)))

    def map(self, work: Callable[[Stack], U]) -> "Stacks[U]":
        """The same stacks, with what `work` makes of each as their `values`."""
        return self._run(self.stacks, work)

    def _run(self, items: Sequence[Stack | Parts], work: Callable[[Stack], U]) -> "Stacks[U]":
        """Do the `work` on each stack, after binding any that is still only a tuple of parts.

        This is the one place that tries again. If the statistic fails on a stack, its parts are
        taken one by one. If a sliced part fails, it is traced by itself. If a part's compiled
        statistic has to be given up, it is called instead.
        """
        failures, last_error = self.failures.copy(), None
        queue: deque[tuple[Stack | Parts, str | None]] = deque([(item, None) for item in items])
        stacks, values = [], []
        while queue:
            item, obstacle = queue.popleft()
            parts = item.parts if isinstance(item, Stack) else item
            try:
                stack = self._bound(item, obstacle)
                values.append(work(stack))
                stacks.append(stack)
            except Exception as error:
                if len(parts) > 1:
                    if not is_failure_of_statistic(error) and not isinstance(error, TooFewRows):
                        raise
                    queue.extendleft(((part,), None) for part in reversed(parts))
                elif isinstance(error, NotCompiled) and parts[0].is_sliced:
                    queue.appendleft(((parts[0]._replace(is_sliced=False),), None))
                elif isinstance(error, NotCompiled) and not obstacle:
                    queue.appendleft((item, str(error)))
                else:
                    last_error = error
                    failures |= self._failure_of_group(parts[0], error)
        if not stacks:
            raise last_error or TooFewRows("`data` has no rows.")
        return Stacks(self.problem, self.scheme, self.key, stacks, values, failures)

    def _bound(self, item: Stack | Parts, obstacle: str | None) -> Stack:
        """The item as a stack. An `obstacle` says why its statistic must be called."""
        problem, statistic, scheme = self.problem, self.problem.statistic, self.scheme
        if isinstance(item, Stack):
            if not obstacle:
                return item
            return item.with_evaluator(statistic.bind(item.evaluator.data, obstacle))
        first, sizes = item[0], problem.sizes_of(item[0])
        if min(sizes) < problem.fewest_rows:
            raise _too_few_rows(problem, first)
        if problem.sliced and first.is_sliced:
            evaluator = problem.sliced.statistic.bind(problem.data_of(item))
        else:
            evaluator = statistic.bind(problem.data_of((first,)), obstacle)
        other_groups = problem.other_groups and problem.other_groups.in_lane(first.lane)
        traits = Traits(evaluator, statistic.is_extreme, other_groups)
        key = substream(self.key, 0 if scheme.has_domains else first.stream)
        if len(item) > 1:
            if not evaluator.stackable:
                raise NotCompiled("it cannot run on several data sets at once")
            design = scheme.stacked(sizes, [substream(self.key, part.stream) for part in item])
            if not first.is_sliced:
                traits = traits.of(evaluator.on(problem.data_of(item)))
            return Stack(item, traits, design, key)
        if scheme.is_time_series and first.omits_inner_rows and traits.may_depend_on_order():
            raise ValueError(
                "The `statistic` depends on the order of the rows, and `nan_policy='omit'` would "
                "join rows that are not neighbours. Leave the missing values in, and let the "
                "statistic skip them, as `Series.autocorr` does."
            )
        settled = scheme
        if scheme.is_time_series:  # the interval's own jackknife needs the rest of the calls
            most_values = int(min(evaluator.most_jackknife_values / 2, JACKKNIFE_GROUPS))
            jackknife = traits.without_each_unit
            settled = scheme.with_estimated_settings(evaluator.data, jackknife, most_values)
        design = evaluator.design(settled, key, traits.is_extreme)
        if first.lane:  # the columns' replicates are joint only if they draw the same rows
            design = design._replace(draws=[having(draw, shortcuts=False) for draw in design.draws])
        fits_extreme = traits.is_extreme and design.conventions.fits_extremes
        if fits_extreme and traits.mixes_extremes_with_others:
            raise ValueError(
                f"{scheme!r} treats a minimum or maximum unlike other statistics, so give "
                "those a call of their own."
            )
        return Stack(item, traits, design, key)

    def _failure_of_group(self, part: Part, error: Exception) -> dict[int, GroupFailure]:
        """Record why a small group has no result. Any other error is raised, and ends the call."""
        problem = self.problem
        if part.group is None or problem.groups is None:
            raise error
        error.add_note(f"In the group {problem.groups.keys[part.group]} of `by`.")
        if isinstance(error, TooFewRows):
            note = f"{error.note} in a column" if part.lane else error.note
            return {part.group: GroupFailure(note, is_error=False)}
        is_refusal = isinstance(error, ValueError) or is_failure_of_statistic(error)
        if min(problem.sizes_of(part)) > _TINY_GROUP or not is_refusal:
            raise error
        if needs_more_rows(problem.statistic, problem.data_of((part._replace(is_sliced=False),))):
            return {part.group: GroupFailure(TooFewRows.note, is_error=False)}
        first_line = str(error).partition("\n")[0]
        note = f"{type(error).__name__}: {first_line:.100}"
        return {part.group: GroupFailure(note, is_error=True)}

    @property
    def is_whole(self) -> bool:
        """Whether there is a single part, whose arrays are already the result's."""
        return len(self.problem.parts) == 1 and self.problem.groups is None

    def joined(self, arrays: Sequence[Array], n_last_axes: int = 0) -> Array:
        """Join an array for each stack into one of the result's shape, with some more last axes.

        What no part fills is NaN, as are the last values of a part that has fewer than the others.
        """
        if self.is_whole:
            return arrays[0]
        lanes, groups = self.problem.data.lanes or (), self.problem.groups
        shapes, blocks = set(), []
        for stack, array in zip(self.stacks, arrays, strict=True):
            # With a first axis for the parts. In a stack, either all of them have a lane or none.
            block = (
                np.moveaxis(array, -1 - n_last_axes, 0)
                if stack.has_axis_of_parts
                else np.asarray(array)[None]
            )
            lane_axes = () if stack.parts[0].lane is None else lanes
            shapes.add(block.shape[1 : block.ndim - n_last_axes] + lane_axes)
            blocks.append(block)
        if len(shapes) > 1:
            raise ValueError("`statistic` must return one shape for every group and column.")
        group_axis = () if groups is None else (len(groups.keys),)
        last_axes = max(array.shape[array.ndim - n_last_axes :] for array in arrays)
        whole = np.full((*group_axis, *shapes.pop(), *last_axes), np.nan)
        for stack, block in zip(self.stacks, blocks, strict=True):
            filled = [slice(length) for length in block.shape[block.ndim - n_last_axes :]]
            if groups and stack.parts[0].lane is None:
                index: list[Any] = [[part.group for part in stack.parts], ..., *filled]
                whole[tuple(index)] = block
            else:
                for part, piece in zip(stack.parts, block, strict=True):
                    whole[(*_index_of(part, 0), *filled)] = piece
        dtype = arrays[0].dtype
        return whole if dtype.kind == "f" else np.nan_to_num(whole).astype(dtype)

    def piece_of(self, stack: Stack, whole: Array, n_last_axes: int = 0) -> Array:
        """One stack's piece of an array that `joined` made."""
        pieces = [whole[_index_of(part, n_last_axes)] for part in stack.parts]
        return np.stack(pieces, axis=-1 - n_last_axes) if stack.has_axis_of_parts else pieces[0]

    @property
    def shown(self) -> Stack:
        """The stack whose engine the result names: one whose statistic is called, if any is."""
        for stack in self.stacks:
            if stack.evaluator.reason:
                return stack
        return self.stacks[0]


def _parts_by_stack(problem: Problem, scheme: Scheme, n_resamples: int) -> list[Parts]:
    """Put small parts of equal sizes together, as many at a time as fit in the cache."""
    data = problem.data
    can_stack = n_resamples and scheme.stackable and not data.is_weighted
    alike: dict[Hashable, list[Part]] = {}
    for i, part in enumerate(problem.parts):
        sizes = problem.sizes_of(part)
        has_lanes = part.is_sliced or data.lanes is not None
        is_stacked = can_stack and has_lanes and max(sizes) <= _MOST_STACKED_ROWS
        kind = (sizes, part.lane is None, part.is_sliced)
        alike.setdefault(kind if is_stacked else i, []).append(part)
    stacks = []
    for parts in alike.values():
        height = stack_height(sum(problem.sizes_of(parts[0])), n_resamples)
        stacks += [tuple(parts[i : i + height]) for i in range(0, len(parts), height)]
    return stacks


def _index_of(part: Part, n_last_axes: int) -> tuple[int | slice | EllipsisType, ...]:
    """Where a part's values lie in an array of the result's shape."""
    group = () if part.group is None else (part.group,)
    return *group, ..., *(part.lane or ()), *[slice(None)] * n_last_axes


def _too_few_rows(problem: Problem, part: Part) -> TooFewRows:
    data, detail = problem.data, ""
    if part.rows is not None and part.group is None:
        detail = " once missing values are omitted"
    elif len(data.samples) > 2:
        detail = "; to pass one 2-d array as one sample, write `(array,)`"
    if part.lane:
        detail += (
            f" from column {data.lane_names[part.lane[0]] if data.lane_names else part.lane!r}"
        )
    return TooFewRows(
        f"Each sample in `data` needs at least {problem.fewest_rows} row(s) along `axis`, "
        f"but one has {min(problem.sizes_of(part))}{detail}."
    )
