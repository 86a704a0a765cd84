"""A simultaneous confidence band for a distribution function."""

import functools
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._driver.bootstrap import resample
from fastboot._driver.problem import Problem
from fastboot._driver.run import Options
from fastboot._evaluators.statistic import Statistic
from fastboot._results.band import DistributionBand
from fastboot._results.base import frozen
from fastboot._statistics import formulas
from fastboot._statistics.builtin import Builtin
from fastboot._typing import Floats, Seed

_LARGEST_GAP = Statistic.of(Builtin("ecdf", formulas.largest_gap))


def ecdf_band(
    x: Any,
    *,
    confidence_level: float = 0.95,
    n_resamples: float = 9999,
    nan_policy: str = "raise",
    rng: Seed = None,
    random_state: Any = None,
    workers: Any = None,
    progress: bool | None = None,
) -> DistributionBand:
    """Compute a band that holds the whole distribution function at once.

    Its half-width is one step more than a quantile of the largest gap between a resample's
    empirical distribution function and the data's. It is never wider than Kolmogorov's band, and
    narrows when the data has ties.

    Parameters
    ----------
    x : array, list or Series
        One sample of numbers.
    confidence_level : float, default 0.95
    nan_policy : {"raise", "omit"}
    n_resamples, rng, random_state, workers, progress
        As in `bootstrap`.

    Returns
    -------
    DistributionBand

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> band = fb.ecdf_band(np.random.default_rng(0).normal(size=200), rng=1)
    >>> round(float(band.half_width), 3)
    0.095
    """
    level = _checks.confidence(confidence_level)
    count = _checks.integer("n_resamples", n_resamples, least=1)
    options = Options.of(None, "percentile", count, rng, random_state, workers, progress)
    policy = _checks.choice("nan_policy", nan_policy, ("raise", "omit"))
    problem = Problem.of(_LARGEST_GAP, _LARGEST_GAP.read([x], paired=False, axis=0), policy)
    if problem.data.lanes != ():
        raise ValueError("`x` must be one column of numbers.")
    run = resample(problem, options)
    gaps, (values,) = run.replicates.values, problem.data_of(problem.parts).arrays()
    points, counts = np.unique(values.astype(np.float64), return_counts=True)
    return DistributionBand(
        x=frozen(points),
        ecdf=frozen(np.cumsum(counts) / counts.sum()),
        half_width=_half_width(gaps, len(values), level),
        bootstrap_distribution=frozen(gaps),
        confidence_level=level,
        _labels=run.labels,
    )


def _half_width(gaps: Floats, n_rows: int, level: float) -> np.float64:
    """Resamples show no gap between two values, where the truth can be one step farther off.

    Kolmogorov's width is exact for continuous data, and enough for any other.
    """
    step_beyond = np.quantile(gaps, level, method="higher") + 1 / n_rows
    return np.minimum(step_beyond, _kolmogorov(level, n_rows))


@functools.lru_cache
def _kolmogorov(level: float, n_rows: int) -> float:
    from scipy.stats import kstwo  # which takes milliseconds a value

    return kstwo.ppf(level, n_rows)
