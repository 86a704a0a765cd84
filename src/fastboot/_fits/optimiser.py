"""Minimises many objectives at once, each of which lies close to one whose minimum is known.

The objectives are those of a range of replicates, and the known one is that of the data. Arrays
have the replicates on their last axis. No replicate's steps depend on another's.

The method is Levenberg and Marquardt's, with secant (BFGS) updates of the curvature wherever the
objective's own is lacking or misleads (Nocedal and Wright 2006, sections 6.1 and 10.3).
"""

from typing import NamedTuple, Protocol, Self

import numpy as np

from fastboot import _core
from fastboot._parallel.task import stop_if_abandoned
from fastboot._typing import Floats, Indices

# These lengths are in standard errors, as all lengths in a `Frame` are.
CENTRAL_STEP = 1e-2  # of a central difference; it is long, since a solver's output may be noisy
TOLERANCE = 1e-3  # a fit has converged once its next step is shorter; that step is still taken
_FIRST_REACH = 4.0  # no step is longer than this, plus the distance from the centre
_SHORT_STEP = 1.0  # only over a shorter one does a change of gradient show the local curvature

_QUICK_ITERATIONS = 5  # those that make do with forward differences
_GOOD_GAIN = 0.5  # the least proportion of the predicted decrease at which damping is relaxed
_DAMPING_FACTOR = 4.0


class Frame(NamedTuple):
    """Coordinates about the fit to the data, in which the parameters' own scales do not matter.

    Along each axis, a length of 1 is about one standard error. On the data, the objective divided
    by its `unit` rises by half the squared distance from the centre.
    """

    centre: Floats  # (p,)
    axes: Floats  # (p, p), with an axis in each column
    unit: float

    def parameters(self, points: Floats) -> Floats:
        """The parameters at some points. Both have shape (p, replicates)."""
        return self.centre[:, None] + sum_in_order(self.axes.T[:, :, None] * points[:, None])


class Expansion(NamedTuple):
    """An objective about some points, in the coordinates and the unit of a frame."""

    value: Floats  # (replicates,)
    gradient: Floats  # (p, replicates)
    curvature: Floats | None  # (p, p, replicates); None if it would cost more evaluations


class Objective(Protocol):
    """A function of p parameters for each of some replicates.

    Parameters and points have shape (p, replicates), or (p, 1) if all the replicates share them.
    """

    def values(self, parameters: Floats) -> Floats:
        """The value for each replicate."""

    def at_centre(self, frame: Frame) -> Expansion:
        """The expansion about the frame's centre, which always has a curvature."""

    def at(self, frame: Frame, points: Floats, is_central: bool) -> Expansion:
        """The expansion about the points, by central or else by forward differences."""

    def select(self, replicates: Indices) -> Self:
        """The objectives of only these replicates."""


class Limits(NamedTuple):
    """When a fit is given up."""

    most_iterations: int
    least_pivot: float  # of its curvature, as a proportion of the mean curvature at the centre
    tolerance: float = TOLERANCE


class _Iterates(NamedTuple):
    """The state of the fits that are still running."""

    replicates: Indices
    points: Floats
    value: Floats
    gradient: Floats
    curvature: Floats
    damping: Floats


@np.errstate(all="ignore")
def minimise(objective: Objective, frame: Frame, limits: Limits) -> Floats:
    """Each replicate's minimum, as points of shape (p, replicates). NaN if it does not converge."""
    value, gradient, curvature = objective.at_centre(frame)
    assert curvature is not None
    # Dividing by the mean curvature makes a resample of another size look like any other.
    scales = sum_in_order(curvature.diagonal().T) / len(gradient)
    scales = np.where(scales > 0, scales, np.nan)
    minima = np.full(gradient.shape, np.nan)
    state = _Iterates(
        replicates=np.arange(len(value)),
        points=np.zeros(gradient.shape),
        value=value / scales,
        gradient=gradient / scales,
        curvature=curvature / scales,
        damping=np.zeros(len(value)),
    )
    for iteration in range(limits.most_iterations):
        stop_if_abandoned()
        newton = _solve(state.curvature, -state.gradient, limits.least_pivot)
        # The step must be short both in the data's standard errors and in the replicate's own.
        is_short = _length(newton) < limits.tolerance * (1 + _length(state.points) / _FIRST_REACH)
        has_converged = is_short & (-_dot(state.gradient, newton) < limits.tolerance**2)
        minima[:, state.replicates[has_converged]] = (state.points + newton)[:, has_converged]

        running = np.flatnonzero(~has_converged & np.isfinite(newton).all(axis=0))
        if not len(running):
            break
        if len(running) < len(has_converged):
            objective, newton = objective.select(running), newton[:, running]
            state = _Iterates._make(array[..., running] for array in state)
        step = _damped_step(state, newton)
        is_slow = iteration >= _QUICK_ITERATIONS
        trial = objective.at(frame, state.points + step, is_central=is_slow)
        state = _after_trial(state, step, _divided(trial, scales[state.replicates]), is_slow)
    return minima


def _damped_step(state: _Iterates, newton: Floats) -> Floats:
    step = newton
    if state.damping.any():
        identity = np.eye(len(newton))[:, :, None]
        step = _solve(state.curvature + state.damping * identity, -state.gradient, 0.0)
    reach = _FIRST_REACH + _length(state.points)
    return step * np.minimum(1, reach / _length(step))


def _divided(expansion: Expansion, scales: Floats) -> Expansion:
    value, gradient, curvature = expansion
    return Expansion(
        value / scales, gradient / scales, None if curvature is None else curvature / scales
    )


def _after_trial(state: _Iterates, step: Floats, trial: Expansion, is_slow: bool) -> _Iterates:
    """Take the steps that lower the objective, and damp the next step where one did not."""
    length = _length(step)
    curved_step = sum_in_order(state.curvature * step[:, None])
    bend = _dot(step, curved_step)
    gain = (state.value - trial.value) / (-_dot(state.gradient, step) - bend / 2)
    is_finite = np.isfinite(trial.value + sum_in_order(trial.gradient))
    # Within a difference's own step, the gradient is a better guide than noise or a kink is.
    is_tiny = length < CENTRAL_STEP
    is_taken = is_finite & ((gain > 0) | is_tiny)
    is_good = is_finite & ((gain > _GOOD_GAIN) | is_tiny)
    # A damping equal to the curvature along the step would about halve that step.
    raised = np.maximum(_DAMPING_FACTOR * state.damping, bend / length**2)
    relaxed = np.where(is_good, state.damping / _DAMPING_FACTOR**2, state.damping)

    is_short = is_finite & (length < _SHORT_STEP)
    curvature, by_secant = state.curvature, is_short | is_taken
    if trial.curvature is not None:
        # Gauss and Newton's curvature fails if the residuals are large, or the curve has a kink.
        curvature, by_secant = np.where(is_taken, trial.curvature, curvature), is_short & is_slow
    if by_secant.any():
        change = trial.gradient - state.gradient
        secant_bend = _dot(step, change)
        updated = state.curvature + _outer(change) / secant_bend - _outer(curved_step) / bend
        curvature = np.where(by_secant & (secant_bend > 0), updated, curvature)
    return _Iterates(
        replicates=state.replicates,
        points=np.where(is_taken, state.points + step, state.points),
        value=np.where(is_taken, trial.value, state.value),
        gradient=np.where(is_taken, trial.gradient, state.gradient),
        curvature=curvature,
        damping=np.where(is_taken, relaxed, raised),
    )


def _solve(matrices: Floats, right: Floats, least_pivot: float) -> Floats:
    """Solve each symmetric system. Its solution is NaN if a pivot is not above `least_pivot`."""
    lower_triangles = [row[: i + 1] for i, row in enumerate(matrices)]
    return _core.solve(np.concatenate([*lower_triangles, right]), len(right), least_pivot)


def sum_in_order(terms: Floats) -> Floats:
    """Add along the first axis. NumPy's own order would depend on the number of replicates."""
    return sum(terms[1:], terms[0])


def _dot(a: Floats, b: Floats) -> Floats:
    return sum_in_order(a * b)


def _length(vectors: Floats) -> Floats:
    return np.sqrt(_dot(vectors, vectors))


def _outer(vectors: Floats) -> Floats:
    return vectors[:, None] * vectors
