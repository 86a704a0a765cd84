"""The intervals of outputs that are a monotone function of one entry: the images of its limits."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastboot._inference.intervals import Intervals
from fastboot._inference.irregular import unless_empty
from fastboot._inference.methods import Limits
from fastboot._typing import Floats, Mask


class MonotoneMaps(NamedTuple):
    """A table of each output's function, which outlives the user's own and can be stored.

    The replicates of the entry and of the output are further lines of that table.
    """

    directions: Floats  # 1 if it rises, -1 if it falls, and 0 if the output is no such function
    points: Floats  # values of the entry, along a last axis, in no order
    images: Floats  # the output at each


class MonotoneIntervals(Intervals):
    """`Intervals` in which such outputs take their limits from the `source`, entry by entry.

    `replicates_by_entry` are those of the entries and of the outputs, before any recentring.
    """

    def __init__(
        self,
        own: Intervals,
        source: Intervals,
        maps: MonotoneMaps,
        replicates_by_entry: tuple[Floats, Floats],
    ) -> None:
        vars(self).update(vars(own))
        self._own, self._source, self._maps = own, source, maps
        self._replicates_by_entry, self._is_mapped = replicates_by_entry, maps.directions != 0
        if own.irregular.is_one_sided is not None:
            is_one_sided = unless_empty(own.irregular.is_one_sided & ~self._is_mapped)
            self.irregular = own.irregular._replace(is_one_sided=is_one_sided)

    @property
    def for_joint_limits(self) -> Intervals:
        return self._source.for_joint_limits if np.all(self._maps.directions > 0) else self

    @cached_property
    def _tables(self) -> dict[tuple[int, ...], tuple[Floats, Floats]]:
        """For each such output, its finite points in order, and their images between two ends."""
        tables, (directions, points, images) = {}, self._maps
        of_entries, of_outputs = self._replicates_by_entry
        for index in map(tuple, np.argwhere(self._is_mapped)):
            is_defined = ~np.isnan(of_entries[index])
            x = np.sort(np.r_[points[index], of_entries[index][is_defined]])
            y = np.r_[images[index], of_outputs[index][is_defined]]
            y = directions[index] * np.sort(directions[index] * y)
            is_finite = np.isfinite(x)
            tables[index] = x[is_finite], np.r_[y[0], y[is_finite], y[-1]]
        return tables

    def _images(self, values: Floats) -> Floats:
        images = np.full(values.shape, np.nan)
        for index, (x, y) in self._tables.items():
            if len(x):
                images[index] = np.interp(values[index], x, y[1:-1], y[0], y[-1])
            else:
                images[index] = np.where(values[index] < 0, y[0], y[-1])
        return images

    @np.errstate(all="ignore")
    def limits(
        self, tails: Floats, is_central: bool = False, moved: dict[str, Mask] | None = None
    ) -> Limits:
        is_mapped, falls = self._is_mapped[..., None], self._maps.directions[..., None] < 0
        of_source: dict[str, Mask] = {}
        source_tails = np.where(falls, 1 - tails, tails) if falls.any() else tails
        limits, errors = self._source.limits(source_tails, is_central, of_source)
        errors = np.abs(self._images(limits + errors) - self._images(limits - errors)) / 2
        limits = self._images(limits)
        errors[np.isinf(limits)] = 0.0
        if not is_mapped.all():
            own_limits, own_errors = self._own.limits(tails, is_central, moved)
            limits = np.where(is_mapped, limits, own_limits)
            errors = np.where(is_mapped, errors, own_errors)
        if moved is not None:
            for name in [*moved, *of_source]:
                moved[name] = np.where(
                    is_mapped, of_source.get(name, False), moved.get(name, False)
                )
        return limits, errors
