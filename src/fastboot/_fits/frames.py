"""Finds the `Frame` of a fit to the data, from parameters that are near its minimum."""

from collections.abc import Sequence

import numpy as np

from fastboot._fits.optimiser import CENTRAL_STEP, Frame, Limits, Objective, minimise
from fastboot._keys import FIXED_KEY, generator
from fastboot._parallel.task import RANGE_CELLS
from fastboot._typing import Floats

_FEWEST_PILOTS, _MOST_PILOTS = 4, 16
_FIRST_MOVE = 1e-4  # of a parameter, as a proportion of its value
_WANTED_BEND = 1e-6  # a proportion of the objective: far above rounding error, and yet local
_MOST_MOVES, _MOST_PASSES = 40, 6
_LEAST_EIGENVALUE = 1e-12  # of a curvature with a unit diagonal
_INVOLVED = 0.05  # a parameter with less of a flat direction is not named with it
_POLISHING = Limits(most_iterations=100, least_pivot=1e-6, tolerance=1e-4)


class NoMinimum(Exception):
    """There is no single, finite minimum near the parameters.

    `undetermined` has the positions of those along which the objective is flat, if that is why.
    """

    def __init__(self, undetermined: Sequence[int] = ()) -> None:
        super().__init__()
        self.undetermined = undetermined


@np.errstate(all="ignore")
def frame_near(
    parameters: Floats, on_data: Objective, on_pilots: Objective, least_unit: float = 0.0
) -> Frame:
    """The frame at the minimum of the objective `on_data`, or else raise `NoMinimum`.

    `on_pilots` is the objective on a few resamples. `least_unit` keeps the frame above
    rounding error if the fit is exact.
    """
    frame = _rough_frame(parameters, on_data, least_unit)
    frame = _settled(frame, on_data, on_pilots, least_unit)
    minimum = minimise(on_data, frame, _POLISHING)
    if np.isnan(minimum).any():
        raise NoMinimum
    frame = frame._replace(centre=frame.parameters(minimum)[:, 0])
    return _settled(frame, on_data, on_pilots, least_unit)


def _rough_frame(parameters: Floats, objective: Objective, least_unit: float) -> Frame:
    """A frame with an axis for each parameter, over which the objective bends measurably."""
    centre = parameters[:, None]
    (value,) = objective.values(centre)
    wanted = max(_WANTED_BEND * abs(value), least_unit * CENTRAL_STEP**2)
    if not (np.isfinite(value) and wanted > 0):
        raise NoMinimum
    moves = _FIRST_MOVE * np.where(parameters == 0, 1.0, np.abs(parameters))
    for _ in range(_MOST_MOVES):
        ahead, behind = (objective.values(centre + sign * np.diag(moves)) for sign in (1, -1))
        factors = np.sqrt(wanted / np.abs((ahead - value) + (behind - value)))
        is_settled = (factors > 0.25) & (factors < 4)
        if is_settled.all():
            return Frame(parameters, np.diag(moves) / CENTRAL_STEP, wanted / CENTRAL_STEP**2)
        moves *= np.where(is_settled, 1.0, np.clip(np.nan_to_num(factors), 0.03, 100))
    raise NoMinimum(np.flatnonzero(~is_settled).tolist())


def _settled(frame: Frame, on_data: Objective, on_pilots: Objective, least_unit: float) -> Frame:
    """Turn and stretch the axes, until the differences along them show a curvature of about 1."""
    for _ in range(_MOST_PASSES):
        _, gradient, curvatures = on_data.at_centre(frame)
        assert curvatures is not None
        curvature = curvatures[..., 0]
        whitening = _whitening(curvature, frame)
        # A resample's first step from the centre shows how far the standard errors reach.
        changes = on_pilots.at_centre(frame).gradient - gradient
        unit = max(frame.unit * np.mean((whitening.T @ changes) ** 2), least_unit)
        if not 0 < unit < np.inf:
            raise NoMinimum
        stretch = whitening * np.sqrt(unit / frame.unit)
        frame = Frame(frame.centre, frame.axes @ stretch, float(unit))
        if np.all(np.abs(np.log2(np.linalg.svd(stretch, compute_uv=False))) < 1):
            return frame
    raise NoMinimum


def _whitening(curvature: Floats, frame: Frame) -> Floats:
    """The change of axes that makes this curvature the identity."""
    scales = np.sqrt(np.diag(curvature))
    if not (np.isfinite(curvature).all() and np.all(scales >= 0)):
        raise NoMinimum
    scales[scales == 0] = 1
    eigenvalues, eigenvectors = np.linalg.eigh(curvature / np.outer(scales, scales))
    directions = eigenvectors / scales[:, None]
    is_flat = eigenvalues < _LEAST_EIGENVALUE
    if is_flat.any():
        movements = np.linalg.norm(frame.axes @ directions[:, is_flat], axis=1)
        proportions = movements / np.linalg.norm(frame.axes @ directions, axis=1)
        raise NoMinimum(np.flatnonzero(proportions > _INVOLVED).tolist())
    return directions / np.sqrt(eigenvalues)


def pilot_weights(weights: Floats, are_frequencies: bool, n_pilots: int, sample: int = 0) -> Floats:
    """The weights of a sample's rows in a few fixed resamples, with shape (pilots, rows)."""
    rng, shape = generator(FIXED_KEY, sample), (n_pilots, len(weights))
    if are_frequencies:
        return rng.poisson(weights, shape).astype(np.float64)
    return weights * rng.poisson(1.0, shape)


def count_pilots(n_rows: int) -> int:
    """How many resamples give a frame its scale. A rough one will do, so memory comes first."""
    return min(max(RANGE_CELLS // n_rows, _FEWEST_PILOTS), _MOST_PILOTS)
