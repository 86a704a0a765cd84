"""Compiled statistics that NumPy lacks.

Each is also a plain function of its samples and ``axis`` (default 0).

=============================  ============================================================
``quantile(q)``                the statistic ``np.quantile(x, q)``
``trimmed_mean(proportion)``   the mean without that share of rows at each end
``mean_difference(x, y)``      ``mean(x) - mean(y)``
``median_difference(x, y)``    ``median(x) - median(y)``
``mean_ratio(x, y)``           ``mean(x) / mean(y)``
``student_t(x, y)``            the two-sample t with a pooled variance
``welch_t(x, y)``              the two-sample t with separate variances
``f_oneway(*groups)``          the F of a one-way analysis of variance
``pearson(x, y)``              the correlation of pairs
``spearman(x, y)``             the rank correlation of pairs, with midranks for ties
``auc(labels, scores)``        the area under the ROC curve; the greater label is positive
=============================  ============================================================

Examples
--------
>>> import fastboot as fb
>>> float(fb.stat.auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]))
0.75
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fastboot._statistics import formulas
from fastboot._statistics.builtin import Statistic

__all__ = [
    "auc",
    "f_oneway",
    "mean_difference",
    "mean_ratio",
    "median_difference",
    "pearson",
    "quantile",
    "spearman",
    "student_t",
    "trimmed_mean",
    "welch_t",
]

mean_difference = Statistic("mean_difference", formulas.mean_difference, 2)
median_difference = Statistic("median_difference", formulas.median_difference, 2)
mean_ratio = Statistic("mean_ratio", formulas.mean_ratio, 2)
student_t = Statistic("student_t", formulas.student_t, 2)
welch_t = Statistic("welch_t", formulas.welch_t, 2)
f_oneway = Statistic("f_oneway", formulas.f_oneway, None)
pearson = Statistic("pearson", formulas.pearson, 2, of_pairs=True)
spearman = Statistic("spearman", formulas.spearman, 2, of_pairs=True)
auc = Statistic("auc", formulas.auc, 2, of_pairs=True)


def quantile(q: ArrayLike) -> Statistic:
    """Make the statistic for a quantile, interpolated linearly as in NumPy.

    Parameters
    ----------
    q : float or sequence of float
        From 0 to 1. A sequence gives a vector of quantiles on shared resamples.

    Returns
    -------
    callable

    Examples
    --------
    >>> import fastboot as fb
    >>> float(fb.stat.quantile(0.25)([1, 2, 3, 4, 5]))
    2.0
    """
    levels = np.array(q, dtype=np.float64)
    if levels.size == 0 or not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError(f"`q` must be from 0 to 1, not {q!r}; the 90th percentile is 0.9.")
    statistic = Statistic("quantile", formulas.quantile).with_options(q=levels)
    return replace(statistic, name=f"quantile({levels.tolist()})")


def trimmed_mean(proportion: float) -> Statistic:
    """Make the statistic for a trimmed mean, as in ``scipy.stats.trim_mean``.

    Parameters
    ----------
    proportion : float
        ``floor(proportion * n)`` rows are cut from each end. At least 0, and below 0.5.

    Returns
    -------
    callable

    Examples
    --------
    >>> import fastboot as fb
    >>> float(fb.stat.trimmed_mean(0.2)([1, 2, 3, 4, 100]))
    3.0
    """
    if not 0 <= proportion < 0.5:
        raise ValueError(
            f"`proportion` is cut from each end, so it must be at least 0 and below 0.5, "
            f"not {proportion!r}."
        )
    statistic = Statistic(f"trimmed_mean({proportion})", formulas.trimmed_mean)
    return statistic.with_options(proportiontocut=proportion)
