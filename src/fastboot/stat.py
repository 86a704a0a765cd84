"""Compiled statistics that NumPy lacks.

Each is also a plain function of its samples and ``axis`` (default 0).

=============================  ============================================================
``quantile(q)``                the statistic ``np.quantile(x, q)``
``trimmed_mean(proportion)``   the mean without that proportion at each end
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

These take censored times. The event is 1 where a time ends in one, and 0 where it is censored.

==================================  =======================================================
``survival(times)``                 the statistic for the Kaplan-Meier curve at those times
``restricted_mean(limit)``          the statistic for the area under it up to the limit
``median_survival(time, event)``    the time at which it falls to a half
``concordance(time, event, risk)``  Harrell's C
``logrank(time, event, group)``     the chi-squared of the log-rank test
==================================  =======================================================

Examples
--------
>>> import fastboot as fb
>>> float(fb.stat.auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]))
0.75
"""

import numpy as np
from numpy.typing import ArrayLike

from fastboot._data.arrays import is_real
from fastboot._statistics import censored, formulas
from fastboot._statistics.builtin import Builtin, Formula
from fastboot._statistics.censored import OfCensoredTimes
from fastboot._typing import Array

__all__ = [
    "auc",
    "concordance",
    "f_oneway",
    "logrank",
    "mean_difference",
    "mean_ratio",
    "median_difference",
    "median_survival",
    "pearson",
    "quantile",
    "restricted_mean",
    "spearman",
    "student_t",
    "survival",
    "trimmed_mean",
    "welch_t",
]

_DOCSTRING_TEMPLATE = """{summary}

Parameters
----------
{parameters} : array_like
axis : int, default 0
    The axis along which the rows lie.

Returns
-------
float or ndarray

Examples
--------
>>> import fastboot as fb
>>> round(float(fb.stat.{name}({arguments})), 3)
{example}
"""

__test__: dict[str, str] = {}  # where doctest finds the examples of objects that are not functions


def _documented_statistic(
    formula: Formula,
    summary: str,
    *,
    example: float,
    parameters: str = "x, y",
    n_arguments: int | None = 2,
    of_pairs: bool = False,
    is_upper_tailed: bool = False,
) -> Builtin:
    """Make a public statistic with a docstring. `example` is the result of the template's call."""
    statistic = Builtin(formula.__name__, formula, n_arguments, of_pairs, is_upper_tailed)
    return _with_docstring(statistic, summary, parameters, "[0, 0, 1, 1], [1, 4, 3, 8]", example)


def _with_docstring(
    statistic: Builtin, summary: str, parameters: str, arguments: str, example: float
) -> Builtin:
    """Document a statistic, whose value on the `arguments` is `example`."""
    name = statistic.name
    if statistic.of_pairs or statistic.of_censored_times:
        summary += "\n\nIn `bootstrap`, pass ``paired=True``."
    docstring = _DOCSTRING_TEMPLATE.format(
        summary=summary, parameters=parameters, name=name, arguments=arguments, example=example
    )
    object.__setattr__(statistic, "__doc__", docstring)  # a `Builtin` is frozen
    __test__[name] = docstring
    return statistic


mean_difference: Builtin = _documented_statistic(
    formulas.mean_difference, "Compute ``mean(x) - mean(y)``.", example=-3.5
)
median_difference: Builtin = _documented_statistic(
    formulas.median_difference, "Compute ``median(x) - median(y)``.", example=-3.0
)
mean_ratio: Builtin = _documented_statistic(
    formulas.mean_ratio, "Compute ``mean(x) / mean(y)``.", example=0.125
)
student_t: Builtin = _documented_statistic(
    formulas.student_t, "Compute the two-sample t with a pooled variance.", example=-2.333
)
welch_t: Builtin = _documented_statistic(
    formulas.welch_t, "Compute the two-sample t with separate variances.", example=-2.333
)
f_oneway: Builtin = _documented_statistic(
    formulas.f_oneway,
    "Compute the F of a one-way analysis of variance.",
    example=5.444,
    parameters="*groups",
    n_arguments=None,
    is_upper_tailed=True,
)
pearson: Builtin = _documented_statistic(
    formulas.pearson, "Compute the correlation of pairs.", example=0.588, of_pairs=True
)
spearman: Builtin = _documented_statistic(
    formulas.spearman, "Compute the correlation of pairs' midranks.", example=0.447, of_pairs=True
)
auc: Builtin = _documented_statistic(
    formulas.auc,
    "Compute the area under the ROC curve. The greater label is positive, and ties count half.",
    example=0.75,
    parameters="labels, scores",
    of_pairs=True,
)
median_survival: Builtin = _with_docstring(
    OfCensoredTimes("median_survival", censored.median_survival, n_arguments=2),
    "Compute the time at which the Kaplan-Meier curve falls to a half; infinite if it never does.",
    parameters="time, event",
    arguments="[2, 3, 5, 8, 9], [1, 0, 1, 1, 0]",
    example=8.0,
)
concordance: Builtin = _with_docstring(
    OfCensoredTimes("concordance", censored.concordance, n_arguments=3),
    "Compute Harrell's C. A higher risk should go with an earlier event, and ties count half.",
    parameters="time, event, risk",
    arguments="[2, 3, 5, 8, 9], [1, 0, 1, 1, 0], [7, 1, 4, 5, 2]",
    example=0.857,
)
logrank: Builtin = _with_docstring(
    OfCensoredTimes(
        "logrank", censored.logrank, n_arguments=3, is_upper_tailed=True, takes_groups=True
    ),
    "Compute the log-rank chi-squared, for two or more groups with labels of any type.",
    parameters="time, event, group",
    arguments="[2, 3, 5, 8, 9], [1, 0, 1, 1, 0], ['a', 'a', 'a', 'b', 'b']",
    example=2.462,
)


def quantile(q: ArrayLike) -> Builtin:
    """Make the statistic for a quantile, interpolated linearly as in NumPy.

    Parameters
    ----------
    q : float or sequence of float
        From 0 to 1. A sequence gives a vector of quantiles on shared resamples.

    Returns
    -------
    callable
        A statistic of one sample and ``axis``.

    Examples
    --------
    >>> import fastboot as fb
    >>> float(fb.stat.quantile(0.25)([1, 2, 3, 4, 5]))
    2.0
    """
    levels = np.array(q, dtype=np.float64)
    if levels.size == 0 or not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError(f"`q` must be from 0 to 1, not {q!r}; the 90th percentile is 0.9.")
    statistic = Builtin(f"quantile({levels.tolist()})", formulas.quantile)
    return statistic.with_options(q=levels)


def trimmed_mean(proportion: float) -> Builtin:
    """Make the statistic for a trimmed mean, as in ``scipy.stats.trim_mean``.

    Parameters
    ----------
    proportion : float
        ``floor(proportion * n)`` rows are cut from each end. At least 0, and below 0.5.

    Returns
    -------
    callable
        A statistic of one sample and ``axis``.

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
    statistic = Builtin(f"trimmed_mean({proportion})", formulas.trimmed_mean)
    return statistic.with_options(proportiontocut=proportion)


def survival(times: ArrayLike) -> Builtin:
    """Make the statistic for the Kaplan-Meier probability of surviving past each of some times.

    Past the last observation the curve stays level, and the default interval allows for any fall.

    Parameters
    ----------
    times : float or sequence of float
        Each is at least 0. A sequence gives a vector of probabilities on shared resamples, which a
        result labels by their times.

    Returns
    -------
    callable
        A statistic of ``time``, ``event`` and ``axis``.

    Examples
    --------
    >>> import fastboot as fb
    >>> fb.stat.survival([2, 6])([2, 3, 5, 8, 9], [1, 0, 1, 1, 0]).round(3).tolist()
    [0.8, 0.533]
    """
    at = np.array(times)
    if not (_are_times(at) and at.size and at.ndim <= 1):
        raise ValueError(
            f"`times` must be a finite number of at least 0, or a sequence of them, not {times!r}."
        )
    if len(np.unique(at)) < at.size:
        raise ValueError(f"`times` must all differ, since they label the result, not {times!r}.")
    name, labels = ("survival", tuple(at.tolist())) if at.ndim else (f"survival({at})", None)
    statistic = OfCensoredTimes(name, censored.survival, n_arguments=2, labels=labels)
    return statistic.with_options(times=at.astype(np.float64))


def restricted_mean(limit: float) -> Builtin:
    """Make the statistic for the restricted mean survival time.

    That is the area under the Kaplan-Meier curve, from time 0 to the limit. Past the last
    observation the curve stays level, and the default interval allows for any fall.

    Parameters
    ----------
    limit : float
        A finite time above 0.

    Returns
    -------
    callable
        A statistic of ``time``, ``event`` and ``axis``.

    Examples
    --------
    >>> import fastboot as fb
    >>> round(float(fb.stat.restricted_mean(5)([2, 3, 5, 8, 9], [1, 0, 1, 1, 0])), 3)
    4.4
    """
    end = np.array(limit)
    if not (_are_times(end) and end.ndim == 0 and end > 0):
        raise ValueError(f"`limit` must be a finite number above 0, not {limit!r}.")
    name = f"restricted_mean({end.item()})"
    statistic = OfCensoredTimes(name, censored.restricted_mean, n_arguments=2)
    return statistic.with_options(limit=float(end))


def _are_times(values: Array) -> bool:
    return is_real(values) and bool(np.all(np.isfinite(values) & (values >= 0)))
