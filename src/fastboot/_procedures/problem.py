"""A statistic on checked data, with missing values dealt with as the user asked."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fastboot._data.samples import Data, TooFewRows
from fastboot._engine.called import on_common_labels
from fastboot._engine.choose import Subject
from fastboot._engine.evaluator import Evaluator
from fastboot._engine.native import Native
from fastboot._procedures import arguments
from fastboot._results.labels import Labels
from fastboot._schemes.scheme import ORDINARY, Design, Scheme
from fastboot._statistics.builtin import is_extreme
from fastboot._statistics.expression import NotCompiled, Sum
from fastboot._typing import Array, Floats, Indices, Key, Mask
from fastboot._warn import warn

T = TypeVar("T")

HAS_MISSING = "`data` has missing values; pass `nan_policy='omit'` to leave them out."


class Problem:
    cure = "Pass `nan_policy='omit'` to leave them out."

    def __init__(
        self,
        data: Data,
        subject: Subject,
        *,
        scheme: Scheme = ORDINARY,
        nan_policy: str = "propagate",
        fewest_rows: int = 2,
        to_pair: str | None = "paired=True",
    ) -> None:
        self.data, self.subject, self.scheme = data, subject, scheme
        self.n_given = tuple(sample.n_given for sample in data.samples)
        subject.weighted_by = scheme if scheme.weighted else None
        self._policy = arguments.nan_policy(nan_policy)
        self._fewest_rows = fewest_rows
        self._to_pair = to_pair

    @classmethod
    def read(
        cls,
        data: Any,
        statistic: Any,
        *,
        paired: Any,
        axis: Any,
        vectorized: Any,
        batch: Any = None,
        batch_first: bool = False,
        label_columns: Sequence[Any] = (),
        scheme: Scheme = ORDINARY,
        whole_rows: Any = None,
        exchanged: bool = False,
        **settings: Any,
    ) -> "Problem":
        """From the user's own arguments."""
        subject = arguments.subject(statistic, vectorized, batch, batch_first, whole_rows)
        subject.weighted_by = scheme if scheme.weighted else None
        read = subject.read(
            data,
            paired=arguments.flag("paired", paired),
            axis=arguments.integer("axis", axis),
            label_columns=[*label_columns, *scheme.columns],
            exchanged=exchanged,
            omit=arguments.nan_policy(settings["nan_policy"]) == "omit",
        )
        return cls(read, subject, scheme=scheme, **settings)

    def restricted(self, rows: list[Indices]) -> "Problem":
        problem = copy.copy(self)
        problem.subject, problem.data = copy.copy(self.subject), self.data.subset(rows)
        problem.n_given = problem.data.sizes
        return problem

    @cached_property
    def evaluators(self) -> list[Evaluator]:
        """For the data whole, or else lane by lane."""
        parts = self._parts()
        self.subject.check(self.data, self._to_pair)
        evaluators = on_common_labels(list(map(self.subject.evaluator, parts)))
        if evaluators[0].of_pairs:
            self.subject.refuse_unpaired(self._to_pair)
        return evaluators

    @property
    def uses_extremes(self) -> bool:
        return self.subject.is_extreme or bool(self.evaluators[0].quantile_levels & {0, 1})

    def designs(self, key: Key) -> list[Design]:
        extreme = self.scheme != ORDINARY and self.uses_extremes
        designs = [self.scheme.design(each.data, key, extreme) for each in self.evaluators]
        if extreme and designs[0].rules.fits_extremes and self._has_regular_output():
            raise ValueError(
                f"{self.scheme!r} treats a minimum or maximum unlike other statistics, so give "
                "those a call of their own."
            )
        return designs

    def _has_regular_output(self) -> bool:
        evaluator = self.evaluators[0]
        if evaluator.estimate.size == math.prod(evaluator.data.lanes or ()):
            return False
        if isinstance(evaluator, Native):
            leaves = evaluator.expression.reductions.values()
            return bool(evaluator.quantile_levels - {0, 1}) or any(
                isinstance(e, Sum) and e.terms().dtype != bool for e in leaves
            )
        return not all(is_extreme(member.function) for member in self.subject.members)

    def solve(self, procedure: Callable[[], T]) -> T:
        """If a resample proves to be beyond the compiled statistic, start again by calling it."""
        try:
            return procedure()
        except NotCompiled as obstacle:
            self.subject.obstacle = str(obstacle)
        del self.evaluators
        return procedure()

    def _parts(self) -> list[Data]:
        data = self.data
        parts = [data] if self._policy == "propagate" else _without_missing(data, self._policy)
        for i, part in enumerate(parts):
            if min(part.sizes) >= self._fewest_rows:
                continue
            why = "; to pass one 2-d array as one sample, write `(array,)`" * (
                len(data.samples) > 2
            )
            if part is not data:
                column = f" from column {(data.lane_names or range(len(parts)))[i]!r}"
                why = " once missing values are omitted" + column * (len(parts) > 1)
            raise TooFewRows(
                f"Each sample in `data` needs at least {self._fewest_rows} row(s) along `axis`, "
                f"but one has {min(part.sizes)}{why}."
            )
        return parts

    @property
    def estimate(self) -> Floats:
        return self.joined([evaluator.estimate for evaluator in self.evaluators])

    @property
    def labels(self) -> Labels:
        first, data = self.evaluators[0], self.data
        outputs, *further = first.output_labels or [self.subject.keys]
        used = self._sizes_in_use()
        rows = np.stack([used, self.n_given - used], axis=-2)
        return Labels(
            self.subject.name,
            outputs,
            data.lane_names,
            data.library,
            further=tuple(further),
            rows=rows.reshape(*self.lanes * (len(rows) > 1), *rows.shape[1:]),
            in_seconds=first.in_seconds,
        )

    def _sizes_in_use(self) -> Array:
        return np.array([each.data.sizes for each in self.evaluators])

    def joined(self, arrays: Sequence[Array], trailing: int = 0) -> Array:
        """The parts' arrays as one, with the lanes ahead of the last `trailing` axes."""
        if len(arrays) == 1:
            return arrays[0]
        arrays = padded(arrays) if trailing else arrays
        shape, split = arrays[0].shape, arrays[0].ndim - trailing
        return np.stack(arrays, axis=split).reshape(shape[:split] + self.lanes + shape[split:])

    def share(self, part: int, array: Array, trailing: int = 0) -> Array:
        """The inverse of `joined`."""
        if len(self.evaluators) == 1:
            return array
        index: Any = (..., *np.unravel_index(part, self.lanes), *[slice(None)] * trailing)
        return array[index]

    @property
    def lanes(self) -> tuple[int, ...]:
        return self.data.lanes or ()

    def _n_missing(self) -> int:
        return int(sum(map(np.count_nonzero, self.data.missing())))

    def warn_if_undefined(self, estimate: Floats) -> None:
        if not np.isnan(estimate).any():
            return
        n_missing = 0 if self._policy == "omit" else self._n_missing()
        if n_missing:
            warn(
                f"`data` has {n_missing:,} missing value(s), which make the statistic and its "
                f"result NaN. {self.cure}"
            )
        else:
            warn("The statistic is undefined (NaN) on the data as given, and so is its result.")


def padded(arrays: Sequence[Floats]) -> list[Floats]:
    """Parts with fewer rows may have fewer values, and then end with NaN."""
    longest = max(each.shape[-1] for each in arrays)
    gaps = (np.full((*each.shape[:-1], longest - each.shape[-1]), np.nan) for each in arrays)
    return [np.concatenate(pair, axis=-1) for pair in zip(arrays, gaps, strict=True)]


def complete_rows(data: Data, nan_policy: Any) -> Data:
    """For data of whole rows, which has no lanes to omit separately."""
    policy = arguments.nan_policy(nan_policy)
    if policy == "propagate":
        return data
    (complete,) = _without_missing(data, policy)
    if data.sizes[0] and not complete.sizes[0]:
        names = [v.names() for v in data.variables]
        empty = [
            names[i][j] if i == 0 else "y" for (i, j), gaps in data.gaps().items() if gaps.all()
        ]
        raise ValueError(
            "Every row has a missing value, so `nan_policy='omit'` leaves none."
            + f" These columns are empty: {empty!r:.200}." * bool(empty)
        )
    return complete


def rows_used(data: Data) -> Array:
    """`Labels.rows` for data of one sample."""
    return np.array([data.sizes, [data.samples[0].n_given - data.sizes[0]]])


def _without_missing(data: Data, policy: str) -> list[Data]:
    missing = data.missing()
    if not any(mask.any() for mask in missing):
        return [data]
    if policy == "raise":
        raise ValueError(HAS_MISSING)

    def complete(part: Data, masks: Sequence[Mask]) -> Data:
        return part.subset([np.flatnonzero(~mask) for mask in masks])

    first = [mask.reshape(-1, mask.shape[-1])[0] for mask in missing]
    if all((mask == rows).all() for mask, rows in zip(missing, first, strict=True)):
        return [complete(data, first)]
    lanes = np.ndindex(data.lanes or ())
    return [complete(data.lane(lane), [mask[lane] for mask in missing]) for lane in lanes]
