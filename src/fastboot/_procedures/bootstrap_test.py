"""Bootstrap tests, which impose the null hypothesis on the data and then resample it."""

import math
import numbers
from dataclasses import replace

from fastboot import _checks
from fastboot._data.labels import column_names, grouping_column_names
from fastboot._driver.bootstrap import resample
from fastboot._driver.hypothesis import ResamplingTest, alternative_for, hypothesis_test
from fastboot._driver.joint import Adjustment
from fastboot._driver.nulls import SOURCES, Fitted, Pooled
from fastboot._driver.problem import Problem, apply_weights
from fastboot._driver.run import Options
from fastboot._driver.shift import ShiftTest
from fastboot._driver.stack import Stacks
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.joint import ADJUSTMENTS
from fastboot._keys import FIXED_KEY, draw_key
from fastboot._parallel.execution import Execution
from fastboot._parallel.failures import Failures
from fastboot._results.bootstrap import BootstrapResult
from fastboot._results.hypothesis import HypothesisTestResult, under_null
from fastboot._schemes.parametric import Parametric
from fastboot._schemes.scheme import Scheme, as_scheme
from fastboot._typing import Key, RandomStateLike, RowLabels, Samples, Seed, StatisticLike, Workers
from fastboot.stat import mean_difference, student_t, welch_t

_FEWEST_DEFAULT_RESAMPLES = 999  # a test without `n_resamples` draws at least this many
_MAX_T_RESAMPLES = 9999  # by default


def bootstrap_test(
    data: Samples,
    statistic: StatisticLike,
    *,
    null: str | Parametric = "shift",
    value: float = 0,
    alternative: str | None = None,
    n_resamples: float | None = None,
    paired: bool = False,
    axis: int = 0,
    vectorized: bool | None = None,
    batch: int | None = None,
    rng: Seed = None,
    random_state: RandomStateLike = None,
    whole_rows: bool | None = None,
    scheme: Scheme | None = None,
    by: RowLabels | None = None,
    frequencies: RowLabels | None = None,
    adjust: str | None = None,
    nan_policy: str = "propagate",
    errors: str = "raise",
    workers: Workers = None,
    progress: bool | None = None,
) -> HypothesisTestResult:
    """Test a null hypothesis by resampling data that has been made to obey it.

    Parameters
    ----------
    data : sample or sequence of samples
        A sample is an array, a list of numbers, a Series or a DataFrame.
    statistic : callable, or dict of callables
        A function with one argument for each sample; see `bootstrap`.
    null : {"shift", "pooled", "first", "second"} or Parametric, default "shift"
        The null hypothesis, and how the data is made to obey it.

        ``"shift"`` tests that the statistic equals `value`, and assumes nothing else. A mean or a
        difference of means is studentized, and each sample is shifted so that the null holds (Efron
        and Tibshirani's algorithm 16.2). For any other statistic, the p-value comes from inverting
        the default interval of `bootstrap`.

        The other three test that the samples come from one distribution. ``"pooled"`` draws every
        sample from the pooled rows (algorithm 16.1), ``"first"`` from the rows of the first sample,
        and ``"second"`` from those of the second.

        A `Parametric` tests that the data comes from that model, which is fitted to it and then
        simulated. Let `statistic` fit the model again, as a likelihood ratio or a goodness-of-fit
        statistic does, and pass ``alternative="greater"`` if only large values are evidence.
    value : float, default 0
        The statistic's value under the null hypothesis, for ``null="shift"``. If `statistic` is a t
        statistic, give the difference of means under the null, and not a value of t.
    alternative : {"two-sided", "less", "greater"}, optional
        By default the test is two-sided, and its p-value is twice the smaller tail. For
        `fastboot.stat.f_oneway`, of which only large values are evidence, the default is
        ``"greater"``.
    n_resamples : int, optional
        The number of resamples; by default 9,999. With ``adjust="holm"`` or ``"fdr"``, the default
        is to draw more for any entry whose small p-value needs them.
    paired : bool, default False
        Draw the same rows from every sample, so that pairs stay together.
    axis : int, default 0
        The axis of each sample along which its rows (observations) lie.
    vectorized : bool, optional
        Whether `statistic` takes an ``axis`` argument. By default this is read from its signature.
    batch : int, optional
        How many resamples a vectorized callable receives at a time. It never changes the result.
    rng : int or numpy.random.Generator, optional
        A seed or generator that makes the result repeatable; see `bootstrap`.
    random_state : int or numpy.random.RandomState, optional
        SciPy's older alternative to `rng`; see `bootstrap`.
    whole_rows : bool, optional
        Whether `statistic` receives a 2-d array or frame whole, or one column at a time; see
        `bootstrap`.
    scheme : scheme, optional
        How to resample rows that are not independent; see `bootstrap`. It needs ``null="shift"``,
        and the p-value then always comes from inverting the default interval.
    by : column name, array of labels, or a list of them, optional
        Test each group of rows separately. The groups are the first axis of the result.
    frequencies : array, list of arrays, or column name, optional
        How many observations each row stands for; see `bootstrap`.
    adjust : {"max-t", "holm", "fdr"}, optional
        Adjust the p-values for testing all of the statistic's entries. ``"fdr"`` controls the false
        discovery rate, and the others the probability of any false rejection.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
        What to do about missing values; see `bootstrap`.
    errors : {"raise", "undefined"}, default "raise"
        What to do if `statistic` raises an error on a resample; see `bootstrap`.
    workers : int, concurrent.futures.Executor or distributed.Client, optional
        How many threads or processes to use, or where to run; see `bootstrap`.
    progress : bool, optional
        Whether to show a progress bar. By default one appears after two seconds, on a terminal or
        in a notebook.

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
    model = as_scheme(null) if getattr(null, "simulates_a_model", False) else None
    if model is None and not isinstance(null, str):
        raise TypeError(
            "`null` must be a name, or a model such as `fb.Parametric(stats.norm)`, not "
            f"{null!r:.80}."
        )
    null = "parametric" if model else _checks.choice("null", null, ("shift", *SOURCES))
    if model and (scheme is not None or value != 0):
        raise ValueError(
            "A `Parametric` is the whole null hypothesis, so pass no `scheme` or `value`."
        )
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"`value` must be one finite number, not {value!r}.")
    n_resamples = _checks.optional_count("n_resamples", n_resamples)
    key = draw_key(rng, random_state)
    adjust = None if adjust is None else _checks.choice("adjust", adjust, ADJUSTMENTS)
    has_scheme, scheme = scheme is not None, as_scheme(scheme)
    if has_scheme and _is_t_statistic(statistic):
        statistic = mean_difference  # the scheme gives its standard error; `value` is in its units
    failures, has_frequencies = Failures(errors), frequencies is not None
    user_statistic = Statistic.of(
        statistic,
        vectorized,
        batch,
        whole_rows,
        model or scheme,
        has_frequencies,
        failures=failures,
    )
    if value != 0 and user_statistic.keys:
        _refuse_t_in_dict(user_statistic)
    alternative = alternative_for(alternative, user_statistic)
    execution = Execution.of(workers, progress).reporting_to(failures)
    budget = user_statistic.caller.budget
    budget.allow(n_resamples or _FEWEST_DEFAULT_RESAMPLES)

    samples = user_statistic.read(
        data,
        paired=paired,
        axis=axis,
        label_columns=[
            *scheme.columns,
            *column_names(frequencies),
            *grouping_column_names(by, data),
        ],
        exchanged=null in SOURCES,
        nan_policy=nan_policy,
    )
    weighted_statistic, weighted_samples = apply_weights(
        user_statistic, samples, model or scheme, frequencies
    )
    problem = Problem.of(weighted_statistic, weighted_samples, nan_policy, by)
    budget.n_groups = len(problem.groups.keys) if problem.groups else 1

    if model:
        is_max_t = adjust == "max-t"
        if is_max_t and (len(problem.parts) > 1 or by is not None):
            raise ValueError(
                "For the groups of `by`, or columns that omit different rows, use `adjust='holm'`."
            )
        fitted_test = ResamplingTest(Fitted(model), alternative, execution, Adjustment(adjust))
        report = hypothesis_test(
            problem, fitted_test, n_resamples, key, adjust=None if is_max_t else adjust
        )
        separately = ", fitted to each sample separately" if len(samples.samples) > 1 else ""
        about = (*report.labels.about, f"Null hypothesis: {model!r}{separately}.")
        report = report._replace(labels=replace(report.labels, about=about), adjustment=adjust)
        return HypothesisTestResult.of("Bootstrap test (parametric)", alternative, report)
    if null != "shift":
        _check_can_pool(null, len(samples.samples), has_scheme, value, adjust)
        pooled_test = ResamplingTest(Pooled(null), alternative, execution)
        report = hypothesis_test(problem, pooled_test, n_resamples, key, adjust=adjust)
        return HypothesisTestResult.of(f"Bootstrap test ({null})", alternative, report)

    user_statistic.refuse_extreme("Use `permutation_test`, or `bootstrap` with `Subsample`.")
    shift_test = ShiftTest(statistic, float(value), scheme, alternative, execution)
    if adjust == "max-t":
        result = _bootstrap_for_max_t(problem, shift_test, n_resamples or _MAX_T_RESAMPLES, key)
        return result.test(value, adjust=adjust)
    report = hypothesis_test(problem, shift_test, n_resamples, key, adjust=adjust, scheme=scheme)
    report = report._replace(labels=under_null(report.labels, value, scheme))
    return HypothesisTestResult.of("Bootstrap test (shift)", alternative, report)


def _is_t_statistic(function: object) -> bool:
    return function is student_t or function is welch_t


def _refuse_t_in_dict(statistics: Statistic) -> None:
    """Raise if a dict of statistics has a t, in whose units the one `value` cannot also be."""
    if any(_is_t_statistic(member.function) for member in statistics.caller.members):
        raise ValueError("A `value` is in the data's units, so in a dict use `mean_difference`.")


def _check_can_pool(
    null: str, n_samples: int, has_scheme: bool, value: float, adjust: str | None
) -> None:
    """Raise unless the arguments suit a test that the samples come from one distribution."""
    if has_scheme:
        raise ValueError(
            f"`null={null!r}` draws single rows, and takes no `scheme`. Use `null='shift'`, or "
            "`permutation_test` with `clusters` or `strata`."
        )
    if n_samples < 2 or value != 0:
        raise ValueError(
            f"`null={null!r}` tests that two or more unpaired samples share one distribution, "
            "and takes no `value`; use `null='shift'` for one sample, pairs or a `value`."
        )
    if adjust == "max-t":
        raise ValueError("For `adjust='max-t'` among pooled samples, use `permutation_test`.")


def _bootstrap_for_max_t(
    problem: Problem, test: ShiftTest, n_resamples: int, key: Key
) -> BootstrapResult:
    """Run the bootstrap whose simultaneous interval a max-t test inverts."""
    for stack in Stacks.of(problem, test.scheme, key).stacks:
        test.refuse_distance(stack.traits, FIXED_KEY)
    options = Options(
        scheme=test.scheme,
        methods=(None,),
        n_resamples=n_resamples,
        key=key,
        execution=test.execution,
    )
    run = resample(problem, options)
    return BootstrapResult(run, run.method, confidence_level=0.95, alternative=test.alternative)
