"""Whether a statistic measures a shift of the first sample, and in which direction."""

from dataclasses import replace

import numpy as np

from fastboot._callables.attempt import UNKNOWN, attempt
from fastboot._data.samples import Data, Variable
from fastboot._evaluators.base import Evaluator
from fastboot._typing import Floats

_STEPS = (-2, -0.5, -0.1, 0, 0.1, 0.5, 2)  # in units of the data's range
_NO_CHANGE = 1e-9  # of the statistic's size
_ROUNDING = 1e-6  # of the statistic's own range under those steps


def shifted(data: Data, shifts: Floats, n_variables: int = 1) -> Data:
    """The data with these shifts, one for each lane, added to its first variables."""
    remaining, samples = n_variables, []
    for sample in data.samples:
        variables = [
            Variable(variable.values + np.asarray(shifts)[..., None]) if i < remaining else variable
            for i, variable in enumerate(sample.variables)
        ]
        remaining -= len(variables)
        samples.append(replace(sample, variables=tuple(variables)))
    return data.of(samples)


@np.errstate(all="ignore")
def directions(evaluator: Evaluator, centres: Floats, ranges: Floats) -> Floats:
    """1 for each entry that rises with the first sample, -1 if it falls, and NaN if undefined.

    `centres` are roughly the shifts in the data. Raises a ValueError if any entry does neither.
    """
    data, is_defined = evaluator.data, ~np.isnan(evaluator.estimate)

    def value_on(altered: Data) -> Floats:
        value = attempt(evaluator.estimate_on, altered)
        return np.full(is_defined.shape, np.nan) if value is UNKNOWN else value

    values = np.array([value_on(shifted(data, step * ranges - centres)) for step in _STEPS])
    change = values[-1] - values[0]
    signs, tolerance = np.sign(change), _ROUNDING * np.abs(change)
    signs *= np.abs(change) > _NO_CHANGE * np.abs(values).max(axis=0)
    is_monotone = (np.diff(values, axis=0) * signs >= -tolerance).all(axis=0) & (signs != 0)
    if np.any(is_defined & ~is_monotone):
        raise ValueError(
            "There is no interval, since the statistic does not move in one direction when the "
            "first sample is shifted. Test a difference, such as one of means, medians or ranks."
        )
    if len(data.variables) == 2:
        apart = shifted(data, _STEPS[-1] * ranges - centres)  # where no rounding can break a tie
        together = value_on(shifted(apart, ranges, n_variables=2))
        if np.any(is_defined & ~(np.abs(together - values[-1]) <= tolerance)):
            raise ValueError(
                "There is no interval, since the statistic changes when both samples are shifted "
                "alike. Test a difference, such as `x.mean() - y.mean()`. For a ratio, test the "
                "logarithms, or use `bootstrap`."
            )
    return np.where(is_defined, signs, np.nan)
