"""Tests against data simulated under the null hypothesis."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from fastboot import _checks
from fastboot._data.labels import column_names
from fastboot._driver.hypothesis import ResamplingTest, alternative_for, hypothesis_test
from fastboot._driver.nulls import FromDistribution
from fastboot._driver.problem import Problem, apply_weights
from fastboot._evaluators.statistic import Statistic
from fastboot._parallel.execution import Execution
from fastboot._parallel.failures import Failures
from fastboot._results.hypothesis import HypothesisTestResult
from fastboot._schemes.scheme import ORDINARY
from fastboot._typing import RowLabels, Samples, Workers

P = ParamSpec("P")
T = TypeVar("T")


def _accepting_sample_keyword(function: Callable[P, T]) -> Callable[P, T]:
    """Let the caller pass `data` under its older name, `sample`, as SciPy does."""

    @functools.wraps(function)
    def wrapper(*arguments: P.args, **options: P.kwargs) -> T:
        if "sample" in options and "data" not in options:
            options["data"] = options.pop("sample")
        return function(*arguments, **options)

    return wrapper


@_accepting_sample_keyword
def monte_carlo_test(
    data: Samples,
    rvs: Callable[..., Any] | Sequence[Callable[..., Any]],
    statistic: Callable[..., Any],
    *,
    vectorized: bool | None = None,
    n_resamples: float = 9999,
    batch: int | None = None,
    alternative: str | None = None,
    axis: int = 0,
    frequencies: RowLabels | None = None,
    errors: str = "raise",
    workers: Workers = None,
    progress: bool | None = None,
) -> HypothesisTestResult:
    """Test whether data could have come from a distribution that you can simulate.

    Takes every argument of ``scipy.stats.monte_carlo_test``, with the same meaning.

    Parameters
    ----------
    data : sample, or sequence of samples if `rvs` is a sequence
        The observed data. A frame is tested column by column.
    rvs : callable, or a sequence with one for each sample
        Simulates data under the null hypothesis: ``rvs(size=(batch, n))`` must return an array of
        that shape. All of the randomness comes from `rvs`, so seed its generator to repeat a
        result. It is called in a fixed order, and never from two threads at once.
    statistic : callable
        A function with one argument for each sample. It is always called, never compiled.
    vectorized : bool, optional
        Whether `statistic` takes an ``axis`` argument. By default this is read from its signature.
    n_resamples : int, default 9999
        The number of data sets to simulate.
    batch : int, optional
        How many data sets `rvs` draws at a time. By default, as many as fit in four million values.
    alternative : {"two-sided", "less", "greater"}, optional
        By default the test is two-sided, and its p-value is twice the smaller tail. For
        `fastboot.stat.f_oneway`, of which only large values are evidence, the default is
        ``"greater"``.
    axis : int, default 0
        The axis of each sample along which its rows (observations) lie.
    frequencies : array, list of arrays, or column name, optional
        How many observations each row stands for; see `bootstrap`.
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
    >>> rvs = np.random.default_rng(1).standard_normal
    >>> float(fb.monte_carlo_test([4, 5, 6], rvs, np.mean, alternative="greater").pvalue)
    0.0001
    """
    n_resamples = _checks.integer("n_resamples", n_resamples, least=1)
    failures = Failures(errors)
    execution = Execution.of(workers, progress).reporting_to(failures)
    samplers = rvs if isinstance(rvs, Sequence) else [rvs]
    given_samples: Any = data if isinstance(rvs, Sequence) else [data]  # it is checked next
    if not all(map(callable, samplers)):
        raise TypeError("`rvs` must be a callable that takes `size`, or a sequence of them.")
    if not hasattr(given_samples, "__len__") or len(given_samples) != len(samplers):
        raise ValueError("When `rvs` is a sequence, `data` must hold one sample for each of them.")
    user_statistic = Statistic.of(
        statistic,
        vectorized,
        batch,
        whole_rows=False,
        batch_first=True,
        how_to_pair=None,
        obstacle="`rvs` draws the data in Python",
        failures=failures,
    )

    # A single number is a sample of one row.
    listed = [[sample] if _is_scalar(sample) else sample for sample in given_samples]
    samples = user_statistic.read(
        listed, paired=False, axis=axis, label_columns=column_names(frequencies)
    )
    weighted = apply_weights(
        user_statistic, samples, ORDINARY, frequencies, obstacle="`rvs` draws them"
    )
    problem = Problem(*weighted, fewest_rows=1)

    alternative = alternative_for(alternative, user_statistic)
    test = ResamplingTest(FromDistribution(samplers), alternative, execution)
    report = hypothesis_test(problem, test, n_resamples, advice_on_missing="Drop them first.")
    return HypothesisTestResult.of("Monte Carlo test", alternative, report)


def _is_scalar(value: object) -> bool:
    return np.isscalar(value) or getattr(value, "ndim", None) == 0
