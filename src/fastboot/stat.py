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

Examples
--------
>>> import fastboot as fb
>>> float(fb.stat.auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]))
0.75
"""

import numpy as np
from numpy.typing import ArrayLike

from fastboot._statistics import formulas
from fastboot._statistics.builtin import Builtin, Formula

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
>>> round(float(fb.stat.{name}([0, 0, 1, 1], [1, 4, 3, 8])), 3)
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
) -> Builtin:
    """Make a public statistic with a docstring. `example` is the result of the template's call."""
    name = formula.__name__
    statistic = Builtin(name, formula, n_arguments, of_pairs)
    docstring = _DOCSTRING_TEMPLATE.format(
        summary=summary, parameters=parameters, name=name, example=example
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
