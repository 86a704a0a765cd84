"""Arranges the entries of a result as curves against the user's `x`, for a plot."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastboot._driver.labels import Axis, Labels, as_text
from fastboot._typing import Array, Indices


class Curves(NamedTuple):
    """A curve runs along the last of the statistic's axes that has the length of `x`."""

    axis: int
    order: Indices  # that sorts `x`
    points: Array  # `x` in that order
    names: list[str]  # of each curve: its labels, or else its positions, on the other axes
    x_label: str

    @classmethod
    def of(cls, x: ArrayLike, labels: Labels, shape: tuple[int, ...]) -> "Curves":
        matching_axes = [axis for axis, length in enumerate(shape) if np.shape(x) == (length,)]
        if not matching_axes:
            raise ValueError(
                f"`x` needs a value for each point of the curve, but has shape {np.shape(x)} "
                f"where the statistic has {shape}."
            )
        axes: list[Axis] = labels.axes(shape)
        if labels.by:
            axes = [labels.groups, *labels.axes(shape[1:])]
        other_axes = [axis or range(length) for axis, length in zip(axes, shape, strict=True)]
        del other_axes[matching_axes[-1]]
        order = np.argsort(np.asarray(x), kind="stable")
        return cls(
            axis=matching_axes[-1],
            order=order,
            points=np.asarray(x)[order],
            names=[as_text(combination) for combination in product(*other_axes)],
            x_label=str(getattr(x, "name", None) or ""),
        )

    def arranged(self, values: Array) -> Array:
        """Reshape to (curves, points), with the points in increasing order."""
        return np.moveaxis(values, self.axis, -1).reshape(-1, len(self.order))[:, self.order]
