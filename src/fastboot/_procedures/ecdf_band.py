"""A simultaneous confidence band for a distribution function."""

import functools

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
from fastboot._typing import Floats, RandomStateLike, Samples, Seed, Workers

# The Kolmogorov-Smirnov distance between a resample's distribution function and the data's.
_KS_DISTANCE = Statistic.of(Builtin("ecdf", formulas.kolmogorov_distance))


def ecdf_band(
    x: Samples,
    *,
    confidence_level: float = 0.95,
    n_resamples: float = 9999,
    nan_policy: str = "raise",
    rng: Seed = None,
    random_state: RandomStateLike = None,
    workers: Workers = None,
    progress: bool | None = None,
) -> DistributionBand:
    """Compute a confidence band that holds the whole distribution function at once.

    For each resample, this finds the largest distance between its empirical distribution function
    and the data's. The band's half-width is the `confidence_level` quantile of those distances,
    plus 1/n. It is never wider than Kolmogorov's band, and narrows when the data has ties.

    Parameters
    ----------
    x : array, list or Series
        One sample of numbers.
    confidence_level : float, default 0.95
        The probability with which the band should hold the true function at every point.
    n_resamples : int, default 9999
        The number of resamples.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a missing value is an error, or is left out.
    rng : int or numpy.random.Generator, optional
        A seed or generator that makes the result repeatable; see `bootstrap`.
    random_state : int or numpy.random.RandomState, optional
        SciPy's older alternative to `rng`; see `bootstrap`.
    workers : int, concurrent.futures.Executor or distributed.Client, optional
        How many threads or processes to use, or where to run; see `bootstrap`.
    progress : bool, optional
        Whether to show a progress bar. By default one appears after two seconds, on a terminal or
        in a notebook.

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
    n_resamples = _checks.integer("n_resamples", n_resamples, least=1)
    options = Options.of(
        scheme=None,
        method="percentile",
        n_resamples=n_resamples,
        rng=rng,
        random_state=random_state,
        workers=workers,
        progress=progress,
    )
    nan_policy = _checks.choice("nan_policy", nan_policy, ("raise", "omit"))

    sample = _KS_DISTANCE.read([x], paired=False, axis=0)
    problem = Problem.of(_KS_DISTANCE, sample, nan_policy)
    if problem.data.lanes != ():
        raise ValueError("`x` must be one column of numbers.")

    run = resample(problem, options)
    distances = run.replicates.values

    (values,) = problem.data_of(problem.parts).arrays()  # without any that were omitted
    distinct_values, counts = np.unique(values.astype(np.float64), return_counts=True)
    return DistributionBand(
        x=frozen(distinct_values),
        ecdf=frozen(np.cumsum(counts) / counts.sum()),
        half_width=_half_width(distances, len(values), level),
        bootstrap_distribution=frozen(distances),
        confidence_level=level,
        _labels=run.labels,
    )


def _half_width(distances: Floats, n_rows: int, level: float) -> np.float64:
    """Return a quantile of the resamples' distances plus one step, but at most Kolmogorov's width.

    Resamples show nothing of the function between two of the data's values, where the truth can be
    one step of 1/n farther off. Kolmogorov's width is exact for continuous data, and enough for any
    other.
    """
    from_resamples = np.quantile(distances, level, method="higher") + 1 / n_rows
    return np.minimum(from_resamples, _kolmogorov_half_width(level, n_rows))


@functools.lru_cache  # SciPy takes milliseconds for each value
def _kolmogorov_half_width(level: float, n_rows: int) -> float:
    from scipy.stats import kstwo

    return kstwo.ppf(level, n_rows)
