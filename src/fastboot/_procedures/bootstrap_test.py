"""Bootstrap tests, which impose the null hypothesis on the data and then resample it."""

import math
import numbers
from typing import Any

from fastboot import _checks
from fastboot._data.labels import by_columns
from fastboot._driver.bootstrap import resample
from fastboot._driver.hypothesis import ResamplingTest, alternative_for, hypothesis_test
from fastboot._driver.nulls import SOURCES, Pooled
from fastboot._driver.problem import Problem, weighed
from fastboot._driver.run import Options
from fastboot._driver.shift import ShiftTest
from fastboot._driver.stack import Stacks
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.joint import ADJUSTMENTS
from fastboot._keys import FIXED_KEY, draw_key
from fastboot._parallel.execution import Execution
from fastboot._results.bootstrap import BootstrapResult
from fastboot._results.hypothesis import HypothesisTestResult, under_null
from fastboot._schemes.scheme import as_scheme
from fastboot._typing import Seed
from fastboot.stat import mean_difference, student_t, welch_t


def bootstrap_test(
    data: Any,
    statistic: Any,
    *,
    null: str = "shift",
    value: float = 0,
    alternative: str | None = None,
    n_resamples: float | None = None,
    paired: bool = False,
    axis: int = 0,
    vectorized: bool | None = None,
    batch: int | None = None,
    rng: Seed = None,
    random_state: Any = None,
    whole_rows: bool | None = None,
    scheme: Any = None,
    by: Any = None,
    adjust: str | None = None,
    nan_policy: str = "propagate",
    workers: Any = None,
    progress: bool | None = None,
) -> HypothesisTestResult:
    """Test a null hypothesis by resampling data that has been made to obey it.

    Parameters
    ----------
    data : sample or sequence of samples
    statistic : callable, or dict of callables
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
    scheme : optional
        As in `bootstrap`, for ``"shift"``. The default interval under it is inverted.
    n_resamples, adjust
        As in `permutation_test`.
    paired, axis, vectorized, batch, rng, random_state, whole_rows, by, nan_policy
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
    count, key = _checks.optional_count("n_resamples", n_resamples), draw_key(rng, random_state)
    adjust = None if adjust is None else _checks.choice("adjust", adjust, ADJUSTMENTS)
    chosen = as_scheme(scheme)
    if scheme is not None and any(statistic is each for each in (student_t, welch_t)):
        statistic = mean_difference  # the scheme gives its error, and `value` is in its units
    subject = Statistic.of(statistic, vectorized, batch, whole_rows, chosen)
    entries = [each.function for each in subject.caller.members] if subject.keys else []
    if value and any(each is student_t or each is welch_t for each in entries):
        raise ValueError("A `value` is in the data's units, so in a dict use `mean_difference`.")
    alternative, execution = alternative_for(alternative, subject), Execution.of(workers, progress)
    read = subject.read(
        data,
        paired=paired,
        axis=axis,
        label_columns=[*chosen.columns, *by_columns(by, data)],
        exchanged=null != "shift",
        nan_policy=nan_policy,
    )
    problem = Problem.of(*weighed(subject, read, chosen, None), nan_policy, by)
    if null == "shift":
        subject.refuse_extreme("Use `permutation_test`, or `bootstrap` with `Subsample`.")
    elif scheme is not None:
        raise ValueError(
            f"`null={null!r}` draws single rows, and takes no `scheme`. Use `null='shift'`, or "
            "`permutation_test` with `clusters` or `strata`."
        )
    elif len(read.samples) < 2 or value != 0:
        raise ValueError(
            f"`null={null!r}` tests that two or more unpaired samples share one distribution, "
            "and takes no `value`; use `null='shift'` for one sample, pairs or a `value`."
        )
    if null != "shift":
        if adjust == "max-t":
            raise ValueError("For `adjust='max-t'` among pooled samples, use `permutation_test`.")
        pooled = ResamplingTest(Pooled(null), alternative, execution)
        report = hypothesis_test(problem, pooled, count, key, adjust=adjust)
        return HypothesisTestResult.of(f"Bootstrap test ({null})", alternative, report)
    shift = ShiftTest(statistic, float(value), chosen, alternative, execution)
    if adjust == "max-t":  # it inverts the simultaneous interval
        for stack in Stacks.of(problem, chosen, key).stacks:
            shift.refuse_distance(stack.traits, FIXED_KEY)
        run = resample(problem, Options(chosen, (None,), count or 9999, key, execution))
        return BootstrapResult(run, run.method, 0.95, alternative).test(value, adjust=adjust)
    report = hypothesis_test(problem, shift, count, key, adjust=adjust, scheme=chosen)
    report = report._replace(labels=under_null(report.labels, value, chosen))
    return HypothesisTestResult.of("Bootstrap test (shift)", alternative, report)
