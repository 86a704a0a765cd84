"""What the default interval must learn from the data, beyond its replicates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._driver.jackknife import Influence, influence_of
from fastboot._driver.ranges import evident_range
from fastboot._driver.stack import Stack
from fastboot._driver.unseen import unseen_events
from fastboot._inference import safeguards
from fastboot._inference.influence import few_units
from fastboot._inference.intervals import Replicates
from fastboot._parallel.execution import Execution
from fastboot._schemes.deletions import JACKKNIFE_GROUPS
from fastboot._schemes.scheme import ordinary_draws
from fastboot._typing import Floats, Mask

_LEAST_GAIN, _MOST_GAIN = 1.02, 1.3  # a smaller one is mostly Monte Carlo error
_DOMINANT = 2  # a cluster of this many times the mean size
_FEW_VALUES = 12  # a far quantile's jackknife has no more


def widening(
    stack: Stack, drawn: Replicates, execution: Execution, with_trials: bool = True
) -> dict[str, Floats | None]:
    """Fields of `Replicates`. If it needs trials and may not make them, only the acceleration."""
    evaluator, design = stack.evaluator, stack.design
    found = influence_of(stack, execution, drawn.tolerance) if design.jackknifed else None
    if found and evaluator.has_rows and _has_dominant_clusters(stack):
        found = found._replace(expansion=_up_to_the_jackknife(found, drawn))
    trials: list[tuple[Any, Callable[[], Floats | None]]] = []
    if evaluator.has_rows:
        if (found is None or found.any_silent) and not evaluator.is_of_quantiles:
            trials.append((safeguards.UNSEEN, lambda: _unseen(stack, drawn, found)))
        if found and (design.rules.scheme.in_order or few_units(found.expansion) is not None):
            trials.append((safeguards.RANGE, lambda: evident_range(evaluator, drawn.values)))
    if found and trials and not with_trials:
        return {"acceleration": found.acceleration}
    parts = [(place, trial()) for place, trial in trials]
    parts.append((safeguards.LEAST_ERROR, evaluator.least_errors(design)))
    is_ranked = evaluator.quantile_levels or (evaluator.may_rank and _has_few_values(found))
    stays_inside = design.source.draws_rows and not (stack.extreme and design.rules.fits_extremes)
    if is_ranked and stays_inside:
        parts.append((safeguards.UNBOUNDED, evaluator.chances_beyond_data()))
    known = None
    for place, values in parts:
        if values is not None and values.any():
            if known is None:
                known = np.zeros((*drawn.estimate.shape, safeguards.N_SAFEGUARDS))
            known[place] = values
    if known is not None and known[safeguards.UNSEEN].any():
        known[safeguards.RANGE] = evident_range(evaluator, drawn.values)
    if found is None:
        return {"safeguards": known}
    return {"acceleration": found.acceleration, "expansion": found.expansion, "safeguards": known}


def _has_dominant_clusters(stack: Stack) -> bool:
    """And a jackknife that leaves out each of them in turn."""
    excess = 0.0
    for draw in stack.design.draws:
        if draw.unit_of_row is None or draw.strata or draw.n_units > JACKKNIFE_GROUPS:
            return False
        sizes = np.bincount(draw.unit_of_row)
        excess = max(excess, sizes.max() / sizes.mean())
    return excess >= _DOMINANT and stack.design.rules.scheme.enumerable


@np.errstate(all="ignore")
def _up_to_the_jackknife(found: Influence, drawn: Replicates) -> Floats:
    """A large cluster pulls the estimate towards itself, so that resamples vary too little.

    Leaving it out shows that. The gain is capped, since a quantile's jackknife is erratic.
    """
    variance = sum(each.var(axis=-1) * (each.shape[-1] - 1) for each in found.values)
    expansion = found.expansion.copy()
    gain = np.sqrt(variance) / drawn.law(drawn.values).deviation[..., 0] / expansion[..., 0]
    expansion[..., 0] *= np.where(gain > _LEAST_GAIN, np.minimum(gain, _MOST_GAIN), 1)
    return expansion


def _has_few_values(found: Influence | None) -> bool:
    ordered = map(np.sort, found.values if found else ())
    steps = (each[..., 1:] > each[..., :-1] for each in ordered)
    return found is None or any(each.sum(axis=-1).min() < _FEW_VALUES for each in steps)


def _unseen(stack: Stack, drawn: Replicates, found: Influence | None) -> Floats:
    draws = stack.design.jackknifed or ordinary_draws(stack.evaluator.data, stack.key)
    estimate, ties = drawn.estimate[..., None], drawn.tolerance[..., None]
    with np.errstate(all="ignore"):
        ends = [each.reduce(drawn.values, -1, keepdims=True) for each in (np.fmin, np.fmax)]
        constant = np.all(np.abs(np.concatenate(ends, -1) - estimate) <= ties, axis=-1)
        same = (np.abs(each - estimate) <= ties for each in (found.values if found else ()))
        silent: list[Mask] = []
        for draw in draws:
            own = [next(same) for _ in draw.strata or [0]] if found else [constant[..., None]]
            units = np.concatenate(own, axis=-1)
            if units.shape[-1] != draw.n_units:  # they were left out in groups
                units = np.broadcast_to(
                    units.all(-1, keepdims=True), (*constant.shape, draw.n_units)
                )
            silent.append(units)
    return unseen_events(stack.evaluator, draws, silent, constant, drawn.tolerance)
