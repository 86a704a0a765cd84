"""Permutation tests."""

import math
from typing import Any

import numpy as np

from fastboot import _checks
from fastboot._data.coding import coded
from fastboot._data.labels import by_columns, column_names
from fastboot._data.samples import Data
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
from fastboot._typing import Seed
from fastboot._warn import warn


def permutation_test(
    data: Any,
    statistic: Any,
    *,
    permutation_type: str = "independent",
    vectorized: bool | None = None,
    n_resamples: float | None = None,
    batch: int | None = None,
    alternative: str | None = None,
    axis: int = 0,
    rng: Seed = None,
    random_state: Any = None,
    strata: Any = None,
    clusters: Any = None,
    by: Any = None,
    adjust: str | None = None,
    whole_rows: bool | None = None,
    nan_policy: str = "propagate",
    workers: Any = None,
    progress: bool | None = None,
) -> HypothesisTestResult:
    """Test a null hypothesis under which rearranging the data changes nothing.

    Takes every argument of ``scipy.stats.permutation_test``, with the same meaning.

    Parameters
    ----------
    data : sequence of samples
    statistic : callable, or dict of callables
    permutation_type : {"independent", "samples", "pairings"}
        ``"independent"``: the samples come from one distribution; rows are dealt among them.
        ``"samples"``: paired values are exchangeable, and are swapped within each row; a single
        sample is symmetric about 0, and its signs are flipped. ``"pairings"``: paired samples are
        independent, and each is reordered.
    n_resamples : int or np.inf, optional
        By default 9,999, or under ``"holm"`` and ``"fdr"`` as many as each entry needs. If there
        are no more arrangements than this, all are used and the test is exact. With ``np.inf``,
        a sum or a difference of means of decimal values is exact far beyond what can be listed.
    alternative : {"two-sided", "less", "greater"}, optional
        By default two-sided, which is twice the smaller tail, but ``"greater"`` for
        `fastboot.stat.f_oneway`, which has no sign.
    strata : labels, optional
        Permute only among rows with the same label. An array for each sample, one array for all
        of their rows in order, or a column's name.
    clusters : labels, optional
        Move the rows with one label together, as when users and not their visits were assigned.
    adjust : {"max-t", "holm", "fdr"}, optional
        Allow for testing all of the entries. ``"fdr"`` limits the share of false rejections, and
        the others the chance of any.
    vectorized, batch, axis, rng, random_state, whole_rows, by, nan_policy, workers, progress
        As in `bootstrap`.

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
    most = (
        math.inf if n_resamples == math.inf else _checks.optional_count("n_resamples", n_resamples)
    )
    execution = Execution.of(workers, progress)
    key = draw_key(rng, random_state)
    if not hasattr(data, "__len__") and not getattr(data, "shape", ()):
        raise TypeError(f"`data` must be a sequence of samples, not {type(data).__name__}.")
    to_pair = "permutation_type='pairings'` or `'samples'"
    subject = Statistic.of(
        statistic,
        vectorized,
        batch,
        whole_rows,
        batch_first=True,
        to_pair=to_pair,
        reorders=kind == "pairings",
    )
    side = alternative_for(alternative, subject)
    read = subject.read(
        data,
        paired=kind != "independent",
        axis=axis,
        label_columns=[*column_names(strata, clusters), *by_columns(by, data)],
        exchanged=kind != "pairings",
        nan_policy=nan_policy,
    )
    if kind == "independent" and len(read.samples) < 2:
        raise ValueError(
            "`data` must hold at least two samples to compare. To test one against 0 by flipping "
            "signs, pass `permutation_type='samples'`."
        )
    problem = Problem.of(subject, read, nan_policy, by)
    test = PermutationTest(kind, strata, clusters, side, execution, max_t=adjust == "max-t")
    if adjust == "max-t":
        if len(problem.parts) > 1 or by is not None:
            raise ValueError(
                "`adjust='max-t'` rearranges all entries together, so they cannot omit different "
                "rows, or be groups of `by`. Drop the incomplete rows, or pass `adjust='holm'`."
            )
        adjust = None  # the test's own p-values are adjusted already
    report = hypothesis_test(problem, test, most, key, adjust=adjust)
    if kind == "independent" and read.lanes is None and _goes_by_a_column(read, report.outcome):
        warn(
            "No rearrangement changes the statistic. If it tells the samples apart by a column, "
            "that column moves with the rows: compare its arguments instead."
        )
    return HypothesisTestResult.of("Permutation test", side, report)


def _goes_by_a_column(data: Data, outcome: Outcome) -> bool:
    """Whether the statistic never changes, and some column names the sample."""
    if not np.allclose(outcome.null, outcome.estimate[..., None], rtol=1e-12, atol=0):
        return False
    first, second = ([[*coded(e).labels] for e in v.columns()] for v in data.variables[:2])
    return any(len(a) == 1 == len(b) and a != b for a, b in zip(first, second, strict=False))
