"""Permutation tests."""

import math
from collections.abc import Hashable

import numpy as np

from fastboot import _checks
from fastboot._data.coding import coded
from fastboot._data.columns import Values
from fastboot._data.labels import column_names, grouping_column_names
from fastboot._data.samples import Data, Variable
from fastboot._driver.hypothesis import alternative_for, hypothesis_test
from fastboot._driver.permutation import PermutationTest
from fastboot._driver.problem import Problem
from fastboot._driver.tallies import Outcome
from fastboot._evaluators.statistic import Statistic
from fastboot._inference.joint import ADJUSTMENTS
from fastboot._keys import draw_key
from fastboot._parallel.execution import Execution
from fastboot._results.hypothesis import HypothesisTestResult
from fastboot._schemes import permutations
from fastboot._typing import RandomStateLike, RowLabels, Samples, Seed, StatisticLike, Workers
from fastboot._warn import warn

# It completes "pass ..." in the error for a statistic of pairs.
_HOW_TO_PAIR = "`permutation_type='pairings'` or `'samples'`"


def permutation_test(
    data: Samples,
    statistic: StatisticLike,
    *,
    permutation_type: str = "independent",
    vectorized: bool | None = None,
    n_resamples: float | None = None,
    batch: int | None = None,
    alternative: str | None = None,
    axis: int = 0,
    rng: Seed = None,
    random_state: RandomStateLike = None,
    strata: RowLabels | None = None,
    clusters: RowLabels | None = None,
    by: RowLabels | None = None,
    adjust: str | None = None,
    whole_rows: bool | None = None,
    nan_policy: str = "propagate",
    workers: Workers = None,
    progress: bool | None = None,
) -> HypothesisTestResult:
    """Test a null hypothesis under which rearranging the data changes nothing.

    Takes every argument of ``scipy.stats.permutation_test``, with the same meaning.

    Parameters
    ----------
    data : sequence of samples
        A sample is an array, a list of numbers, a Series or a DataFrame.
    statistic : callable, or dict of callables
        A function with one argument for each sample; see `bootstrap`.
    permutation_type : {"independent", "samples", "pairings"}, default "independent"
        The null hypothesis, and so how the data is rearranged.

        - ``"independent"``: the samples come from one distribution. Their rows are pooled, and
          assigned to the samples at random.
        - ``"samples"``: the values within each pair are exchangeable, and are swapped at random.
          For a single sample, the null is symmetry about 0, and the signs are flipped at random.
        - ``"pairings"``: paired samples are independent of each other. Each is shuffled, which
          pairs the values at random. For `fastboot.stat.logrank` and `fastboot.stat.concordance`,
          each time stays with its event.
    vectorized : bool, optional
        Whether `statistic` takes an ``axis`` argument. By default this is read from its signature.
    n_resamples : int or np.inf, optional
        The number of rearrangements; by default 9,999. With ``adjust="holm"`` or ``"fdr"``, the
        default is to draw more for any entry whose small p-value needs them.

        If the data has no more arrangements than this, all are used and the test is exact.
        ``np.inf`` always asks for the exact test. For a sum or a difference of means, of values
        with a few decimal places, that works even with far too many arrangements to list.
    batch : int, optional
        How many resamples a vectorized callable receives at a time. It never changes the result.
    alternative : {"two-sided", "less", "greater"}, optional
        By default the test is two-sided, and its p-value is twice the smaller tail. For
        `fastboot.stat.f_oneway` and `fastboot.stat.logrank`, of which only large values are
        evidence, the default is ``"greater"``.
    axis : int, default 0
        The axis of each sample along which its rows (observations) lie.
    rng : int or numpy.random.Generator, optional
        A seed or generator that makes the result repeatable; see `bootstrap`.
    random_state : int or numpy.random.RandomState, optional
        SciPy's older alternative to `rng`; see `bootstrap`.
    strata : array, list of arrays, or column name, optional
        Rearrange only among rows with the same label. Give an array of labels for each sample, one
        array for the rows of all samples in order, or the name of a column.
    clusters : array, list of arrays, or column name, optional
        Move all rows with the same label together. Use this if, say, users were randomised but each
        row is one visit. The labels are given as for `strata`.
    by : column name, array of labels, or a list of them, optional
        Test each group of rows separately. The groups are the first axis of the result.
    adjust : {"max-t", "holm", "fdr"}, optional
        Adjust the p-values for testing all of the statistic's entries. ``"fdr"`` controls the false
        discovery rate, and the others the probability of any false rejection.
    whole_rows : bool, optional
        Whether `statistic` receives a 2-d array or frame whole, or one column at a time; see
        `bootstrap`.
    nan_policy : {"propagate", "omit", "raise"}, default "propagate"
        What to do about missing values; see `bootstrap`.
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
    >>> gains = [3, 5, 6, 9, 12]
    >>> result = fb.permutation_test(gains, np.mean, permutation_type="samples")
    >>> float(result.pvalue)
    0.0625
    """
    kind = _checks.choice("permutation_type", permutation_type, permutations.TYPES)
    adjust = None if adjust is None else _checks.choice("adjust", adjust, ADJUSTMENTS)
    if n_resamples != math.inf:
        n_resamples = _checks.optional_count("n_resamples", n_resamples)
    execution = Execution.of(workers, progress)
    key = draw_key(rng, random_state)
    if not hasattr(data, "__len__") and not getattr(data, "shape", ()):
        raise TypeError(f"`data` must be a sequence of samples, not {type(data).__name__}.")
    user_statistic = Statistic.of(
        statistic,
        vectorized,
        batch,
        whole_rows,
        batch_first=True,
        how_to_pair=_HOW_TO_PAIR,
        reorders=kind == "pairings",
    )
    alternative = alternative_for(alternative, user_statistic)

    samples = user_statistic.read(
        data,
        paired=kind != "independent",
        axis=axis,
        label_columns=[*column_names(strata, clusters), *grouping_column_names(by, data)],
        exchanged=kind != "pairings",
        nan_policy=nan_policy,
    )
    if kind == "independent" and len(samples.samples) < 2:
        raise ValueError(
            "`data` must hold at least two samples to compare. To test one against 0 by flipping "
            "signs, pass `permutation_type='samples'`."
        )
    problem = Problem.of(user_statistic, samples, nan_policy, by)
    is_max_t = adjust == "max-t"
    if is_max_t and (len(problem.parts) > 1 or by is not None):
        raise ValueError(
            "`adjust='max-t'` rearranges all entries together, so they cannot omit different "
            "rows, or be groups of `by`. Drop the incomplete rows, or pass `adjust='holm'`."
        )

    # The test itself makes the max-t adjustment, and the driver makes any other afterwards.
    test = PermutationTest(kind, strata, clusters, alternative, execution, max_t=is_max_t)
    report = hypothesis_test(problem, test, n_resamples, key, adjust=None if is_max_t else adjust)
    takes_whole_rows = samples.lanes is None
    if kind == "independent" and takes_whole_rows:
        _warn_if_column_names_sample(samples, report.outcome)
    return HypothesisTestResult.of("Permutation test", alternative, report)


def _warn_if_column_names_sample(data: Data, outcome: Outcome) -> None:
    """Warn if no rearrangement changes the statistic, and a column just names each sample."""
    if not np.allclose(outcome.null, outcome.estimate[..., None], rtol=1e-12, atol=0):
        return
    first, second = map(_distinct_values_by_column, data.variables[:2])
    has_such_column = any(
        len(in_first) == 1 and len(in_second) == 1 and in_first != in_second
        for in_first, in_second in zip(first, second, strict=False)
    )
    if has_such_column:
        warn(
            "No rearrangement changes the statistic. If it tells the samples apart by a column, "
            "that column moves with the rows: compare its arguments instead."
        )


def _distinct_values_by_column(variable: Variable) -> list[list[Hashable]]:
    return list(map(_distinct_values, variable.columns()))


def _distinct_values(column: Values) -> list[Hashable]:
    try:
        return list(coded(column).labels)
    except TypeError:  # values that cannot be hashed, such as lists, name no sample
        return []
