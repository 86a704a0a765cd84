"""Tests against data simulated under the null hypothesis."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from fastboot import _checks
from fastboot._driver.hypothesis import ResamplingTest, alternative_for, hypothesis_test
from fastboot._driver.nulls import FromDistribution
from fastboot._driver.problem import Problem
from fastboot._evaluators.statistic import Statistic
from fastboot._parallel.execution import Execution
from fastboot._results.hypothesis import HypothesisTestResult
from fastboot._schemes.scheme import ORDINARY

P = ParamSpec("P")
T = TypeVar("T")


def _also_as_sample(function: Callable[P, T]) -> Callable[P, T]:
    """SciPy takes `data` under its older name too."""

    @functools.wraps(function)
    def renamed(*arguments: P.args, **options: P.kwargs) -> T:
        if "sample" in options and "data" not in options:
            options["data"] = options.pop("sample")
        return function(*arguments, **options)

    return renamed


@_also_as_sample
def monte_carlo_test(
    data: Any,
    rvs: Callable[..., Any] | Sequence[Callable[..., Any]],
    statistic: Callable[..., Any],
    *,
    vectorized: bool | None = None,
    n_resamples: float = 9999,
    batch: int | None = None,
    alternative: str | None = None,
    axis: int = 0,
    workers: Any = None,
    progress: bool | None = None,
) -> HypothesisTestResult:
    """Test whether data could have come from a distribution that you can simulate.

    Takes every argument of ``scipy.stats.monte_carlo_test``, with the same meaning.

    Parameters
    ----------
    data : sample, or sequence of samples if `rvs` is a sequence
        A frame is tested column by column.
    rvs : callable or sequence of callables
        ``rvs(size=(batch, n))`` draws under the null hypothesis. It owns the generator, so seed
        it to repeat a result. It is called in order, one call at a time.
    statistic : callable
        It is always called, never compiled.
    batch : int, optional
        Data sets drawn at a time; by default up to four million values.
    alternative : {"two-sided", "less", "greater"}, optional
        As in `permutation_test`.
    vectorized, n_resamples, axis, workers, progress
        As in `bootstrap`.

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
    count = _checks.integer("n_resamples", n_resamples, least=1)
    execution = Execution.of(workers, progress)
    samplers, samples = (rvs, data) if isinstance(rvs, Sequence) else ([rvs], [data])
    if not all(map(callable, samplers)):
        raise TypeError("`rvs` must be a callable that takes `size`, or a sequence of them.")
    if not hasattr(samples, "__len__") or len(samples) != len(samplers):
        raise ValueError("When `rvs` is a sequence, `data` must hold one sample for each of them.")
    settings: dict[str, Any] = {
        "batch_first": True,
        "to_pair": None,
        "obstacle": "`rvs` draws the data in Python",
    }
    subject = Statistic.of(statistic, vectorized, batch, False, ORDINARY, **settings)
    given = [[e] if np.isscalar(e) or getattr(e, "ndim", 1) == 0 else e for e in samples]
    problem = Problem(subject, subject.read(given, paired=False, axis=axis), fewest_rows=1)
    alternative = alternative_for(alternative, subject)
    test = ResamplingTest(FromDistribution(samplers), alternative, execution)
    report = hypothesis_test(problem, test, count, advice_on_missing="Drop them first.")
    return HypothesisTestResult.of("Monte Carlo test", alternative, report)
