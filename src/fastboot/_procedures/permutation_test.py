"""Permutation tests."""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from fastboot import _checks
from fastboot._data.coding import coded
from fastboot._data.columns import Values
from fastboot._data.labels import column_names, copy_labels, grouping_column_names
from fastboot._data.samples import Data, Variable
from fastboot._driver.cluster_mass import Adjacency
from fastboot._driver.hypothesis import DEFAULT_RESAMPLES, alternative_for, hypothesis_test
from fastboot._driver.joint import Adjustment
from fastboot._driver.permutation import PermutationTest
from fastboot._driver.problem import Problem, apply_weights
from fastboot._driver.shift_interval import ShiftInterval, why_no_shift
from fastboot._driver.tallies import Outcome
from fastboot._evaluators.statistic import Statistic
from fastboot._keys import draw_key
from fastboot._parallel.execution import Execution
from fastboot._parallel.failures import Failures
from fastboot._results.hypothesis import HypothesisTestResult
from fastboot._schemes import permutations, shuffled_column
from fastboot._schemes.scheme import ORDINARY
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
    permute: Hashable | list[Hashable] = None,
    strata: RowLabels | None = None,
    clusters: RowLabels | None = None,
    by: RowLabels | None = None,
    frequencies: RowLabels | None = None,
    adjust: str | None = None,
    threshold: float | None = None,
    adjacency: Adjacency | None = None,
    whole_rows: bool | None = None,
    nan_policy: str = "propagate",
    errors: str = "raise",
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
    permute : column name, or a list of them, optional
        For one long frame: shuffle this column, such as the arm of a trial, and leave the others in
        place. `statistic` receives the whole frame. Several columns move together.
    strata : array, list of arrays, or column name, optional
        Rearrange only among rows with the same label. Give an array of labels for each sample, one
        array for the rows of all samples in order, or the name of a column.
    clusters : array, list of arrays, or column name, optional
        Move all rows with the same label together. Use this if, say, users were randomised but each
        row is one visit. The labels are given as for `strata`.
    by : column name, array of labels, or a list of them, optional
        Test each group of rows separately. The groups are the first axis of the result.
    frequencies : array, list of arrays, or column name, optional
        How many observations each row stands for; see `bootstrap`.
    adjust : {"max-t", "holm", "fdr", "cluster"}, optional
        Adjust the p-values for testing all of the statistic's entries. ``"fdr"`` controls the false
        discovery rate, and the others the probability of any false rejection. ``"cluster"`` is the
        cluster-mass test, for entries along time or space: each gets its cluster's p-value.
    threshold : float, optional
        For ``adjust="cluster"``. Neighbouring entries form a cluster if they are all above this, or
        all below its negative.
    adjacency : sparse matrix or array, optional
        For ``adjust="cluster"``: a square matrix that is not 0 where two entries are neighbours. It
        covers all the entries, or the last axes. By default they are neighbours along each axis.
    whole_rows : bool, optional
        Whether `statistic` receives a 2-d array or frame whole, or one column at a time; see
        `bootstrap`.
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
    >>> gains = [3, 5, 6, 9, 12]
    >>> result = fb.permutation_test(gains, np.mean, permutation_type="samples")
    >>> float(result.pvalue)
    0.0625
    """
    kind = _checks.choice("permutation_type", permutation_type, permutations.TYPES)
    permuted = [] if permute is None else permute if isinstance(permute, list) else [permute]
    if permute is not None:
        _check_permute(permuted, kind, whole_rows)
        whole_rows = True
    if n_resamples != math.inf:
        n_resamples = _checks.optional_count("n_resamples", n_resamples)
    failures = Failures(errors)
    execution = Execution.of(workers, progress).reporting_to(failures)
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
        failures=failures,
    )
    alternative = alternative_for(alternative, user_statistic)
    adjustment = Adjustment.of(adjust, threshold, adjacency, alternative)
    adjustment = adjustment.with_unordered_axes(1 if user_statistic.keys else 0)

    samples = user_statistic.read(
        data,
        paired=kind != "independent",
        axis=axis,
        label_columns=[
            *column_names(strata, clusters, frequencies),
            *grouping_column_names(by, data),
        ],
        exchanged=kind != "pairings" and not permuted,
        nan_policy=nan_policy,
    )
    test = PermutationTest(kind, strata, clusters, alternative, execution, adjustment)
    if permuted:
        user_statistic, test = _for_long_frame(user_statistic, test, permuted, samples)
    elif kind == "independent" and len(samples.samples) < 2:
        raise ValueError(
            "`data` must hold at least two samples to compare. To test one against 0 by flipping "
            "signs, pass `permutation_type='samples'`. To shuffle a frame's column, pass `permute`."
        )
    unbound, weighted = apply_weights(
        user_statistic,
        samples,
        ORDINARY,
        frequencies,
        obstacle=_why_observations_are_needed(test, samples, n_resamples),
    )
    no_shift = why_no_shift(test, samples, adjustment.name)
    # An interval is computed later, when the user may have changed the data.
    problem = Problem.of(unbound, weighted if no_shift else weighted.copy(), nan_policy, by)
    if adjustment.is_joint and (len(problem.parts) > 1 or by is not None):
        raise ValueError(
            f"`adjust={adjustment.name!r}` rearranges all entries together, so they cannot omit "
            "different rows, or be groups of `by`. Drop the incomplete rows, or pass "
            "`adjust='holm'`."
        )

    # The test itself makes a joint adjustment, and the driver makes any other afterwards.
    afterwards = None if adjustment.is_joint else adjustment.name
    report = hypothesis_test(problem, test, n_resamples, key, adjust=afterwards)
    if kind == "independent" and samples.lanes is None and not permuted:
        _warn_if_column_names_sample(samples, report.outcome)
    if permuted:
        _warn_if_column_is_unused(report.outcome)
    interval: ShiftInterval | str
    if no_shift:
        interval = no_shift
    else:
        if strata is not None or clusters is not None:
            test = replace(test, strata=copy_labels(strata), clusters=copy_labels(clusters))
        count, estimate = n_resamples or DEFAULT_RESAMPLES, report.outcome.estimate
        interval = ShiftInterval(problem, test, statistic, count, key, estimate)
    report = report._replace(adjustment=adjustment.name)
    if kind == "pairings" and len(samples.variables) > 2 and not _of_censored_times(user_statistic):
        about = f"Each of the {len(samples.variables)} samples is shuffled separately."
        report = report._replace(labels=replace(report.labels, about=(*report.labels.about, about)))
    return HypothesisTestResult.of("Permutation test", alternative, report, interval)


def _of_censored_times(statistic: Statistic) -> bool:
    members = statistic.caller.members
    return all(member.builtin and member.builtin.of_censored_times for member in members)


def _check_permute(names: list[Hashable], kind: str, whole_rows: bool | None) -> None:
    if not names or len(column_names(*names)) < len(names):
        raise TypeError("`permute` must be the name of a column of `data`, or a list of names.")
    if kind != "independent" or whole_rows is False:
        raise ValueError(
            "`permute` shuffles a column of a whole frame, and takes no `permutation_type` or "
            "`whole_rows`. To shuffle it within pairs, pass their labels as `strata`."
        )


def _for_long_frame(
    statistic: Statistic, test: PermutationTest, names: list[Hashable], data: Data
) -> tuple[Statistic, PermutationTest]:
    """Choose how the column is shuffled, which depends on how many values it has."""
    positions = shuffled_column.positions_of(names, data)
    if any(member.builtin for member in statistic.caller.members):
        raise TypeError(
            "With `permute`, the `statistic` is a function of the whole frame, such as "
            "`lambda d: d.y[d.arm == 'b'].mean() - d.y[d.arm == 'a'].mean()`."
        )
    copies_frame = shuffled_column.has_few_levels(shuffled_column.levels_of(data, positions))
    if not copies_frame:
        statistic = statistic._replace(reorders=True)
        if test.clusters is not None:
            statistic = statistic._replace(obstacle="the clusters have too many values to shuffle")
    return statistic, replace(test, permuted_columns=tuple(positions), copies_frame=copies_frame)


def _why_observations_are_needed(
    test: PermutationTest, data: Data, n_resamples: float | None
) -> str | None:
    """Why a table of frequencies cannot be rearranged as it is; None if it can."""
    if n_resamples == math.inf:
        return "the test is to be exact"
    if test.clusters is not None:
        return "they lie in `clusters`"
    is_shuffled = test.kind == "pairings" or (test.permuted_columns and not test.copies_frame)
    if is_shuffled or (test.kind == "samples" and len(data.variables) > 2):
        return "the observations are paired anew, one by one"
    return None


def _warn_if_column_is_unused(outcome: Outcome) -> None:
    if _never_changes(outcome) and np.isfinite(outcome.estimate).all():
        warn(
            "No rearrangement changes the statistic. It may not read the column in `permute`, or "
            "that column may be constant within each of the `strata`."
        )


def _never_changes(outcome: Outcome) -> bool:
    if outcome.has_maxima:
        return False
    return bool(np.allclose(outcome.null, outcome.estimate[..., None], rtol=1e-12, atol=0))


def _warn_if_column_names_sample(data: Data, outcome: Outcome) -> None:
    """Warn if no rearrangement changes the statistic, and a column just names each sample."""
    if not _never_changes(outcome):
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
