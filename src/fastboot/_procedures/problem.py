"""A statistic on checked data, with missing values dealt with as the user asked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._data.samples import Data
from fastboot._engine.choose import Subject
from fastboot._inference import options
from fastboot._procedures import arguments
from fastboot._results.table import Labels
from fastboot._typing import Array, Floats, Mask
from fastboot._warn import warn


class Problem:
    """`parts` is the data whole, or lane by lane if lanes omit different rows."""

    def __init__(
        self,
        data: Any,
        statistic: Any,
        *,
        paired: Any,
        axis: Any,
        vectorized: Any,
        nan_policy: Any,
        batch: Any = None,
        batch_first: bool = False,
        fewest_rows: int = 2,
        to_pair: str | None = "paired=True",
    ) -> None:
        self.subject = Subject(
            statistic,
            arguments.optional_flag("vectorized", vectorized),
            arguments.optional_count("batch", batch),
            batch_first,
        )
        self.data = self.subject.read(
            data, paired=arguments.flag("paired", paired), axis=arguments.integer("axis", axis)
        )
        policy = options.choice("nan_policy", nan_policy, ("propagate", "omit", "raise"))
        self.parts = [self.data] if policy == "propagate" else _without_missing(self.data, policy)
        for i, part in enumerate(self.parts):
            if min(part.sizes) < fewest_rows:
                raise ValueError(
                    f"Each sample in `data` needs at least {fewest_rows} row(s) along `axis`, but "
                    f"one has {min(part.sizes)}{self._why_short(i)}."
                )
        self.subject.check(self.data, to_pair)
        self.omits = policy == "omit"

    def _why_short(self, part: int) -> str:
        if self.parts[part] is self.data:
            many = len(self.data.samples) > 2
            return "; to pass one 2-d array as one sample, write `(array,)`" if many else ""
        names = self.data.lane_names or range(len(self.parts))
        column = f" from column {names[part]!r}" if len(self.parts) > 1 else ""
        return f" once missing values are omitted{column}"

    @property
    def labels(self) -> Labels:
        frame = self.data.frame
        backend = "pandas" if frame is None else frame.implementation.value
        return Labels(self.subject.name, self.data.lane_names, backend)

    def joined(self, arrays: Sequence[Array], trailing: int = 0) -> Array:
        """The parts' arrays as one, with the lanes ahead of the last `trailing` axes."""
        if len(arrays) == 1:
            return arrays[0]
        shape, split = arrays[0].shape, arrays[0].ndim - trailing
        return np.stack(arrays, axis=split).reshape(shape[:split] + self.lanes + shape[split:])

    def joined_padded(self, arrays: Sequence[Floats]) -> Floats:
        """Join along the lanes; those that omit more rows may be shorter, and end with NaN."""
        longest = max(each.shape[-1] for each in arrays)
        if any(each.shape[-1] < longest for each in arrays):
            gaps = (np.full((*a.shape[:-1], longest - a.shape[-1]), np.nan) for a in arrays)
            arrays = [np.concatenate(pair, axis=-1) for pair in zip(arrays, gaps, strict=True)]
        return self.joined(arrays, trailing=1)

    def share(self, array: Array, part: int, trailing: int = 0) -> Array:
        """The inverse of `joined`."""
        if len(self.parts) == 1:
            return array
        index: Any = (..., *np.unravel_index(part, self.lanes), *[slice(None)] * trailing)
        return array[index]

    @property
    def lanes(self) -> tuple[int, ...]:
        return self.data.lanes or ()

    def warn_if_undefined(self, estimate: Floats) -> None:
        if not np.isnan(estimate).any():
            return
        n_missing = 0 if self.omits else sum(map(np.count_nonzero, self.data.missing()))
        if n_missing:
            warn(
                f"`data` has {n_missing:,} missing value(s), which make the statistic and its "
                "result NaN. Pass `nan_policy='omit'` to leave them out."
            )
        else:
            warn("The statistic is undefined (NaN) on the data as given, and so is its result.")


def _without_missing(data: Data, policy: str) -> list[Data]:
    missing = data.missing()
    if not any(mask.any() for mask in missing):
        return [data]
    if policy == "raise":
        raise ValueError("`data` has missing values; pass `nan_policy='omit'` to leave them out.")

    def complete(part: Data, masks: Sequence[Mask]) -> Data:
        return part.subset([np.flatnonzero(~mask) for mask in masks])

    first = [mask.reshape(-1, mask.shape[-1])[0] for mask in missing]
    if all((mask == rows).all() for mask, rows in zip(missing, first, strict=True)):
        return [complete(data, first)]
    lanes = np.ndindex(data.lanes or ())
    return [complete(data.lane(lane), [mask[lane] for mask in missing]) for lane in lanes]
