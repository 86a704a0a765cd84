"""The two kinds of objective that the optimiser takes: a sum of squares, and any other function.

Derivatives are finite differences along the axes of a frame, so that any function will do.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from fastboot._fits.optimiser import CENTRAL_STEP, Expansion, Frame
from fastboot._typing import Array, Floats, Indices

# Forward differences, in standard errors. That of an objective moves its minimum by half as much.
_FORWARD_STEP_OF_RESIDUALS, _FORWARD_STEP_OF_OBJECTIVE = 1e-3, 1e-4
_LEAST_CURVATURE = 0.01  # of a robust loss, as a proportion of the weight that it gives a residual

# Takes the squared residuals. Gives the loss, its derivative, and the second derivative of half the
# loss in the residual itself.
Loss = Callable[[Floats], tuple[Floats, Floats, Floats]]


def _soft_l1(squares: Floats) -> tuple[Floats, Floats, Floats]:
    root = np.sqrt(1 + squares)
    slope = 1 / root
    return 2 * squares / (root + 1), slope, slope * slope * slope


def _huber(squares: Floats) -> tuple[Floats, Floats, Floats]:
    root = np.sqrt(np.maximum(squares, 1))
    return np.minimum(squares, 1) + 2 * (root - 1), 1 / root, np.where(squares <= 1, 1.0, 0.0)


def _cauchy(squares: Floats) -> tuple[Floats, Floats, Floats]:
    slope = 1 / (1 + squares)
    return np.log1p(squares), slope, (1 - squares) * slope * slope


def _arctan(squares: Floats) -> tuple[Floats, Floats, Floats]:
    slope = 1 / (1 + squares**2)
    return np.arctan(squares), slope, (1 - 3 * squares**2) * slope * slope


# Under SciPy's names. None stands for the squares themselves.
LOSSES: dict[str, Loss | None] = {
    "linear": None,
    "soft_l1": _soft_l1,
    "huber": _huber,
    "cauchy": _cauchy,
    "arctan": _arctan,
}


def _selected(inputs: Sequence[Array], replicates: Indices) -> list[Array]:
    """Some replicates of arrays that have them last. One that they all share stays as it is."""
    return [array if array.shape[-1] == 1 else array[..., replicates] for array in inputs]


def row_sums(a: Floats, b: Floats) -> Floats:
    """The sum of `a * b` along the rows, which come last. Each has one replicate, or all."""
    # With adjacent rows, the order of the additions does not depend on the number of replicates.
    return np.einsum("rn,rn->r", np.ascontiguousarray(a), np.ascontiguousarray(b))


@dataclass(frozen=True)
class LeastSquares:
    """Half the weighted sum of the squares, or the robust losses, of `curve(...) - responses`.

    `curve(parameters, *inputs)`, the `responses` and the `weights` have shape (replicates, rows),
    or (1, rows) if the replicates share them. The `inputs` have the replicates last.
    """

    curve: Callable[..., Floats]
    responses: Floats
    weights: Floats
    inputs: Sequence[Array] = ()
    loss: Loss | None = None
    loss_scale: float = 1.0  # the residual at which a robust loss starts to differ from the square

    def select(self, replicates: Indices) -> Self:
        responses, weights = (
            array[replicates] if len(array) > 1 else array
            for array in (self.responses, self.weights)
        )
        inputs = _selected(self.inputs, replicates)
        return replace(self, responses=responses, weights=weights, inputs=inputs)

    def values(self, parameters: Floats) -> Floats:
        return self._with_loss(self.curve(parameters, *self.inputs) - self.responses)[0]

    def _with_loss(self, residuals: Floats) -> tuple[Floats, Floats, Floats]:
        """The objective, and its first and second derivatives in each of the residuals."""
        weighted = self.weights * residuals
        if self.loss is None:
            return row_sums(weighted, residuals) / 2, weighted, self.weights
        losses, slopes, curvatures = self.loss(np.square(residuals / self.loss_scale))
        value = row_sums(self.weights, losses) * (self.loss_scale**2 / 2)
        curvatures = np.maximum(curvatures, _LEAST_CURVATURE * slopes)
        return value, weighted * slopes, self.weights * curvatures

    def at_centre(self, frame: Frame) -> Expansion:
        return self.at(frame, np.zeros((len(frame.centre), 1)), is_central=True)

    def at(self, frame: Frame, points: Floats, is_central: bool) -> Expansion:
        """The curvature is Gauss and Newton's, which leaves out that of the curve itself."""
        parameters = frame.parameters(points)
        fitted = self.curve(parameters, *self.inputs)
        if is_central:
            step = 2 * CENTRAL_STEP
            changes = central_differences(self.curve, frame, parameters, *self.inputs)
        else:
            step = _FORWARD_STEP_OF_RESIDUALS
            moves = step * frame.axes.T[:, :, None]
            changes = [self.curve(parameters + move, *self.inputs) - fitted for move in moves]

        value, slopes, curvatures = self._with_loss(fitted - self.responses)
        p = len(changes)
        gradient, curvature = np.empty((p, len(value))), np.empty((p, p, len(value)))
        for i, change in enumerate(changes):
            gradient[i] = row_sums(slopes, change)
            weighted = curvatures * change
            for j in range(i + 1):
                curvature[i, j] = curvature[j, i] = row_sums(weighted, changes[j])
        unit = frame.unit
        return Expansion(value / unit, gradient / (step * unit), curvature / (step**2 * unit))


def central_differences(
    function: Callable[..., Floats], frame: Frame, parameters: Floats, *inputs: Array
) -> list[Floats]:
    """The change in a function from a `CENTRAL_STEP` back along each axis, to one forward."""
    return [
        function(parameters + move, *inputs) - function(parameters - move, *inputs)
        for move in CENTRAL_STEP * frame.axes.T[:, :, None]
    ]


@dataclass(frozen=True)
class AnyObjective:
    """`function(parameters, *inputs)`, which gives a value for each replicate.

    The `inputs`, such as the rows' counts, have the replicates last.
    """

    function: Callable[..., Floats]
    inputs: Sequence[Array]

    def select(self, replicates: Indices) -> Self:
        return replace(self, inputs=_selected(self.inputs, replicates))

    def values(self, parameters: Floats) -> Floats:
        return self.function(parameters, *self.inputs)

    def _along(self, frame: Frame, points: Floats) -> Floats:
        return self.values(frame.parameters(points)) / frame.unit

    def at_centre(self, frame: Frame) -> Expansion:
        """The replicates share these points, so each row's terms are computed only once."""
        p, step = len(frame.centre), CENTRAL_STEP
        moves = step * np.eye(p)[:, :, None]
        value = self._along(frame, np.zeros((p, 1)))
        ahead = np.array([self._along(frame, move) for move in moves]) - value
        behind = np.array([self._along(frame, -move) for move in moves]) - value
        bends = ahead + behind
        curvature = np.eye(p)[:, :, None] * bends
        for i, j in combinations(range(p), 2):
            both = moves[i] + moves[j]
            joint_bend = (self._along(frame, both) - value) + (self._along(frame, -both) - value)
            curvature[i, j] = curvature[j, i] = (joint_bend - bends[i] - bends[j]) / 2
        return Expansion(value, (ahead - behind) / (2 * step), curvature / step**2)

    def at(self, frame: Frame, points: Floats, is_central: bool) -> Expansion:
        value = self._along(frame, points)
        if is_central:
            changes = central_differences(self.values, frame, frame.parameters(points))
            return Expansion(value, np.array(changes) / (2 * CENTRAL_STEP * frame.unit), None)
        step = _FORWARD_STEP_OF_OBJECTIVE
        moves = step * np.eye(len(points))[:, :, None]
        ahead = np.array([self._along(frame, points + move) for move in moves])
        return Expansion(value, (ahead - value) / step, None)
