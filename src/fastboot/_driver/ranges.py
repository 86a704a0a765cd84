"""Finds by trial the evident ends of a statistic's range, which a widened limit must not pass."""

from collections.abc import Callable

import numpy as np

from fastboot._data.columns import numbers_in
from fastboot._evaluators.base import Evaluator
from fastboot._typing import Array, Floats, Mask
from fastboot._warn import on_trial

Change = Callable[[Array], Array]


@np.errstate(all="ignore")
def evident_range(evaluator: Evaluator, replicates: Floats) -> Floats:
    """The safeguard `RANGE`. Each lane is judged by its own data."""
    data = evaluator.data
    every = {place: numbers_in(column) for place, column in data.columns().items()}
    numbers = {place: each for place, each in every.items() if each is not None}
    axis = None if data.lanes is None else -1
    scaled = {k: ((v != 0) & (v != 1) & (v == v)).any(axis) for k, v in numbers.items()}
    places = [place for place, lanes in scaled.items() if lanes.any()]
    # Finding what is read takes calls of the statistic, and matters only beside unscaled columns.
    if len(scaled) < len(every) or not all(lanes.all() for lanes in scaled.values()):
        places = data.read(places)
    if not places:
        return _of_events(evaluator)

    def tried(*changes: Change) -> list[Floats]:
        return evaluator.trials(
            {k: np.where(scaled[k][..., None], change(numbers[k]), numbers[k]) for k in places}
            for change in changes
        )

    ends = _of_amounts(evaluator.estimate, replicates, tried)
    has_scale = np.any([scaled[place] for place in places], axis=0)
    return ends if has_scale.all() else np.where(has_scale[..., None], ends, _of_events(evaluator))


def _of_events(evaluator: Evaluator) -> Floats:
    """A share of 0s and 1s lies between them."""
    is_share = np.zeros(evaluator.estimate.shape, dtype=bool)
    with on_trial():
        none, full = (
            evaluator.estimate_on(evaluator.data.mapped(e)) for e in (np.zeros_like, np.ones_like)
        )
        is_share = (none == 0) & (full == 1)
    return _ends(is_share, is_share)


def _of_amounts(estimate: Floats, replicates: Floats, tried: Callable[..., list[Floats]]) -> Floats:
    """A statistic that grows with the data's scale but ignores its sign is a spread.

    One that ignores the scale and stays within 1 is like a correlation. One that is 0 and 1 when
    all rows lie to either side of the data is the share beyond a threshold.
    """
    least, most = np.fmin.reduce(replicates, -1), np.fmax.reduce(replicates, -1)
    is_unit, is_spread = (np.maximum(-least, most) <= 1 + 1e-12) & (most > least), least >= 0
    is_share = is_unit & is_spread
    if not (is_unit | is_spread).any():
        return _ends(is_spread, is_unit)
    far: list[Change] = [_beyond, lambda v: -_beyond(v)] if is_share.any() else []
    doubled, mirrored, *ends = tried(lambda v: 2.0 * v, lambda v: -1.0 * v, *far)
    if ends:
        is_share &= (np.minimum(*ends) == 0) & (np.maximum(*ends) == 1)
    is_spread &= _is_same(mirrored, estimate) & (doubled > 1.5 * estimate)
    ignores_scale, rounding = _is_same(doubled, estimate), 1e-9 * (most - least)
    if (is_zero := is_unit & (abs(estimate) <= rounding)).any():  # which doubling cannot change
        once, twice = tried(_nudged, lambda v: 2 * _nudged(v))
        ignores_scale = np.where(
            is_zero, _is_same(twice, once) & (abs(once) > rounding), ignores_scale
        )
    return _ends(is_spread | is_share, is_unit & ignores_scale | is_share)


def _beyond(values: Array) -> Floats:
    return 1.0 + 2.0 * np.fmax.reduce(np.abs(values), -1, keepdims=True)


def _nudged(values: Array) -> Floats:
    return values * (1 + np.cos(np.arange(values.shape[-1])) / 4)


def _is_same(value: Floats, reference: Floats) -> Mask:
    return abs(value - reference) <= 1e-9 * abs(reference)


def _ends(is_positive: Mask, is_within_one: Mask) -> Floats:
    return np.stack([np.where(is_positive, 2, is_within_one), is_within_one], axis=-1)
