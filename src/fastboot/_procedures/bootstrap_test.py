"""Bootstrap tests, which impose the null hypothesis on the data and then resample it."""

import math
import numbers
from collections.abc import Callable
from typing import Any

from fastboot import _checks
from fastboot._driver.nulls import SOURCES, Pooled
from fastboot._driver.problem import Problem
from fastboot._driver.shift import Shifted
from fastboot._driver.testing import Tally, alternative_for, test
from fastboot._evaluators.statistic import Statistic
from fastboot._keys import draw_key
from fastboot._parallel.execution import Execution
from fastboot._results.hypothesis import HypothesisTestResult
from fastboot._typing import Seed


def bootstrap_test(
    data: Any,
    statistic: Callable[..., Any],
    *,
    null: str = "shift",
    value: float = 0,
    alternative: str | None = None,
    n_resamples: float = 9999,
    paired: bool = False,
    axis: int = 0,
    vectorized: bool | None = None,
    batch: int | None = None,
    rng: Seed = None,
    random_state: Any = None,
    whole_rows: bool | None = None,
    nan_policy: str = "propagate",
    workers: Any = None,
    progress: bool | None = None,
) -> HypothesisTestResult:
    """Test a null hypothesis by resampling data that has been made to obey it.

    Parameters
    ----------
    data : sample or sequence of samples
    statistic : callable
    null : {"shift", "pooled", "first", "second"}
        ``"shift"`` tests that the statistic equals `value`, and assumes nothing else. A mean or a
        difference of means is studentized, with each sample moved to the null (Efron and
        Tibshirani's algorithm 16.2). For any other statistic the default interval is inverted.
        The rest test that the samples share one distribution, and draw them all from the pooled
        rows (algorithm 16.1), or from the first or second sample.
    value : float, default 0
        The null value, for ``"shift"``. With a t statistic, that of the difference of means.
    alternative : {"two-sided", "less", "greater"}, optional
        By default two-sided, which is twice the smaller tail, but ``"greater"`` for
        `fastboot.stat.f_oneway`, which has no sign.
    n_resamples, paired, axis, vectorized, batch, rng, random_state, whole_rows, nan_policy
        As in `bootstrap`.
    workers, progress
        As in `bootstrap`.

    Returns
    -------
    HypothesisTestResult

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> days = [94, 197, 16, 38, 99, 141, 23]
    >>> result = fb.bootstrap_test(days, np.mean, value=129, alternative="less", rng=1)
    >>> round(float(result.pvalue), 1)
    0.1
    """
    null = _checks.choice("null", null, ("shift", *SOURCES))
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"`value` must be one finite number, not {value!r}.")
    count, key = _checks.integer("n_resamples", n_resamples, least=1), draw_key(rng, random_state)
    subject = Statistic.of(statistic, vectorized, batch, whole_rows)
    tally = Tally(alternative_for(alternative, subject), Execution.of(workers, progress))
    read = subject.read(
        data, paired=paired, axis=axis, exchanged=null != "shift", nan_policy=nan_policy
    )
    if null == "shift":
        subject.refuse_extreme("Use `permutation_test`, or `bootstrap` with `Subsample`.")
    elif len(read.samples) < 2 or value != 0:
        raise ValueError(
            f"`null={null!r}` tests that two or more unpaired samples share one distribution, "
            "and takes no `value`; use `null='shift'` for one sample, pairs or a `value`."
        )
    imposed = (
        Shifted(statistic, float(value), count, key)
        if null == "shift"
        else Pooled(null, count, key)
    )
    found = test(Problem.of(subject, read, nan_policy), imposed, tally)
    return HypothesisTestResult.of(f"Bootstrap test ({null})", tally.alternative, *found)
