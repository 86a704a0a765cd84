"""Permutation tests."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._data.labels import column_names, label_codes
from fastboot._engine.evaluator import Evaluator
from fastboot._engine.task import MAX_VALUES, allocate
from fastboot._inference import options
from fastboot._procedures import arguments
from fastboot._procedures.max_t import Stream, max_t
from fastboot._procedures.problem import Problem
from fastboot._procedures.testing import Outcome, compared, result_of
from fastboot._results.hypothesis import HypothesisTestResult
from fastboot._schemes import permutations
from fastboot._typing import Seed
from fastboot._warn import warn


def permutation_test(
    data: Any,
    statistic: Callable[..., Any],
    *,
    permutation_type: str = "independent",
    vectorized: bool | None = None,
    n_resamples: float = 9999,
    batch: int | None = None,
    alternative: str | None = None,
    axis: int = 0,
    rng: Seed = None,
    random_state: Any = None,
    strata: Any = None,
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
    statistic : callable
    permutation_type : {"independent", "samples", "pairings"}
        ``"independent"``: the samples come from one distribution; rows are dealt among them.
        ``"samples"``: paired values are exchangeable, and are swapped within each row; a single
        sample is symmetric about 0, and its signs are flipped. ``"pairings"``: paired samples are
        independent, and each is reordered.
    n_resamples : int or np.inf, default 9999
        If there are no more arrangements than this, all are used and the test is exact.
    alternative : {"two-sided", "less", "greater"}, optional
        By default two-sided, which is twice the smaller tail, but ``"greater"`` for
        `fastboot.stat.f_oneway`, which has no sign.
    strata : labels, optional
        Permute only among rows with the same label. An array for each sample, one array for all
        of their rows in order, or a column's name.
    adjust : {"max-t"}, optional
        Control the chance of any false rejection among the columns.
    vectorized, batch, axis, rng, random_state, whole_rows, nan_policy, workers, progress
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
    kind = options.choice("permutation_type", permutation_type, permutations.TYPES)
    adjusted = adjust is not None and options.choice("adjust", adjust, ["max-t"])
    most = math.inf if n_resamples == math.inf else arguments.integer("n_resamples", n_resamples, 1)
    execution = arguments.execution(workers, progress)
    key = arguments.draw_key(rng, random_state)
    if not hasattr(data, "__len__") and not getattr(data, "shape", ()):
        raise TypeError(f"`data` must be a sequence of samples, not {type(data).__name__}.")
    problem = Problem.read(
        data,
        statistic,
        paired=kind != "independent",
        axis=axis,
        vectorized=vectorized,
        whole_rows=whole_rows,
        nan_policy=nan_policy,
        batch=batch,
        batch_first=True,
        to_pair="permutation_type='pairings'` or `'samples'",
        label_columns=column_names(strata),
        exchanged=kind != "pairings",
    )
    side = arguments.alternative(alternative, problem.subject)
    if kind == "independent" and len(problem.data.samples) < 2:
        raise ValueError(
            "`data` must hold at least two samples to compare. To test one against 0 by flipping "
            "signs, pass `permutation_type='samples'`."
        )

    def test(observed: Evaluator) -> Outcome:
        if adjusted and len(problem.evaluators) > 1:
            raise ValueError(
                "`adjust='max-t'` rearranges all columns together, so they cannot omit different "
                "rows. Drop the incomplete rows, or use a statistic that skips NaN."
            )
        part = observed.data
        codes = None if strata is None else label_codes("strata", strata, part)
        arrangements = permutations.TYPES[kind](part, codes)
        exact = arrangements.total() <= most
        if exact and arrangements.total() > MAX_VALUES:
            raise MemoryError(
                f"There are about 10^{arrangements.log_count / math.log(10):,.0f} arrangements, "
                f"and the limit is {MAX_VALUES:,}. Pass a smaller `n_resamples`."
            )
        count = int(min(most, arrangements.total()))
        source = problem.subject.drawing_from(observed, arrangements.source)
        task = source.replicates(arrangements.draws(None if exact else key))
        estimate, numbers = observed.estimate, arrangements.source
        if adjusted:
            # The first arrangements in turn are all much like the data.
            pilot = source.replicates(arrangements.draws((0, 0))) if exact else task
            stream = Stream(task, pilot, count, exact, execution)
            return max_t(observed, stream, numbers, side)
        null = execution.fill(allocate(estimate.shape, count), task)
        outcome = compared(estimate, null, numbers, side, exact)
        if (
            kind == "pairings"
            and part.lanes is None
            and len(part.variables) == 1
            and np.allclose(null, null[..., :1], 1e-9, 0)
        ):
            warn(
                "Reordering a single sample moves whole rows, and this statistic does not depend "
                "on their order. To test two columns for independence, pass them as two samples."
            )
        return outcome

    outcomes = problem.solve(lambda: list(map(test, problem.evaluators)))
    return result_of("Permutation test", problem, outcomes, side)
