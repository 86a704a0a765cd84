"""Bootstrap tests, which impose the null hypothesis on the data and then resample it."""

import itertools
import math
import numbers
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastboot._data.arrays import is_real
from fastboot._data.samples import Data, Sample, Variable, pooled
from fastboot._engine.choose import Subject
from fastboot._engine.evaluator import Evaluator
from fastboot._engine.execution import Execution
from fastboot._engine.task import allocate
from fastboot._inference import intervals, options, pvalues, ties
from fastboot._procedures import arguments
from fastboot._procedures.problem import Problem
from fastboot._procedures.resampling import Resampling
from fastboot._procedures.testing import Outcome, compared, result_of
from fastboot._results.hypothesis import HypothesisTestResult
from fastboot._schemes.draw import one_resample, with_replacement
from fastboot._statistics import formulas
from fastboot._statistics.builtin import Statistic
from fastboot._typing import Floats, Key, Seed
from fastboot.stat import mean_difference, student_t, welch_t

_ONE_SAMPLE_T = Statistic("one_sample_t", formulas.one_sample_t)
_OF_MEANS: dict[int, list[Any]] = {1: [np.mean], 2: [mean_difference, welch_t, student_t]}
_PROBES = 12


def bootstrap_test(
    data: Any,
    statistic: Callable[..., Any],
    *,
    null: str = "shift",
    value: float = 0,
    alternative: str = "two-sided",
    n_resamples: float = 9999,
    paired: bool = False,
    axis: int = 0,
    vectorized: bool | None = None,
    batch: int | None = None,
    rng: Seed = None,
    random_state: Any = None,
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
        Tibshirani's algorithm 16.2). For any other statistic the BCa interval is inverted.
        The rest test that the samples share one distribution, and draw them all from the pooled
        rows (algorithm 16.1), or from the first or second sample.
    value : float, default 0
        The null value, for ``"shift"``. With a t statistic, that of the difference of means.
    alternative : {"two-sided", "less", "greater"}
        Two-sided is twice the smaller tail.
    n_resamples, paired, axis, vectorized, batch, rng, random_state, nan_policy, workers, progress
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
    null = options.choice("null", null, ("shift", "pooled", "first", "second"))
    alternative = options.choice("alternative", alternative, options.ALTERNATIVES)
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"`value` must be one finite number, not {value!r}.")
    problem = Problem(
        data,
        statistic,
        paired=paired,
        axis=axis,
        vectorized=vectorized,
        nan_policy=nan_policy,
        batch=batch,
    )
    if null == "shift":
        problem.subject.refuse_extreme("Use `permutation_test`, or `bootstrap` with `Subsample`.")
    elif len(problem.data.samples) < 2 or value != 0:
        raise ValueError(
            f"`null={null!r}` tests that two or more unpaired samples share one distribution, "
            "and takes no `value`; use `null='shift'` for one sample, pairs or a `value`."
        )
    test = _Test(
        problem.subject,
        float(value),
        alternative,
        arguments.integer("n_resamples", n_resamples, least=1),
        arguments.draw_key(rng, random_state),
        arguments.execution(workers, progress),
    )
    run = test.shift if null == "shift" else partial(test.common, null=null)
    outcomes = problem.solve(lambda: list(map(run, problem.evaluators)))
    return result_of(f"Bootstrap test ({null})", problem, outcomes, alternative)


class _Test:
    def __init__(
        self,
        subject: Subject,
        value: float,
        alternative: str,
        count: int,
        key: Key,
        execution: Execution,
    ) -> None:
        self.subject = subject
        self.value = value
        self.alternative = alternative
        self.count = count
        self.key = key
        self.execution = execution

    def _null(self, observed: Evaluator, source: Evaluator) -> Floats:
        sizes = enumerate(zip(source.data.sizes, observed.data.sizes, strict=True))
        draws = [with_replacement(self.key, i, n_rows, size) for i, (n_rows, size) in sizes]
        values = allocate(observed.estimate.shape, self.count)
        return self.execution.fill(values, source.replicates(draws))

    def common(self, observed: Evaluator, null: str) -> Outcome:
        data = observed.data
        chosen = {"pooled": slice(None), "first": slice(1), "second": slice(1, 2)}[null]
        source = data.of([Sample((pooled(data.variables[chosen]),))] * len(data.samples))
        values = self._null(observed, self.subject.drawing_from(observed, source))
        return compared(observed.estimate, values, source.numbers(), self.alternative)

    def shift(self, observed: Evaluator) -> Outcome:
        match = self._as_means(observed)
        return self._inverted(observed) if match is None else self._shifted(observed, *match)

    def _as_means(self, observed: Evaluator) -> tuple[Any, bool] | None:
        """The built-in of means that the statistic is, and whether it is taken in reverse.

        This goes by its values on a few resamples, so that its spelling does not matter.
        """
        data = observed.data
        if data.lanes != observed.estimate.shape or not all(map(is_real, data.arrays())):
            return None
        known = _OF_MEANS.get(len(data.variables), [])
        if self.subject.function in known:
            return self.subject.function, False
        candidates = list(itertools.product(known, [False, True][: len(data.variables)]))
        draws = [with_replacement((0, 0), i, n_rows) for i, n_rows in enumerate(data.sizes)]
        for probe in range(_PROBES):
            resample = data.subset(one_resample(draws, probe))
            theirs = observed.on(resample).estimate
            candidates = [
                (each, reverse)
                for each, reverse in candidates
                if _agree(
                    Subject(each, None).evaluator(resample).estimate * (1 - 2 * reverse), theirs
                )
            ]
            if not candidates:
                return None
        return candidates[0]

    def _shifted(self, observed: Evaluator, statistic: Any, reverse: bool) -> Outcome:
        data = observed.data
        arrays = [np.asarray(each, dtype=np.float64) for each in data.arrays()[:: 1 - 2 * reverse]]
        in_units = statistic in (np.mean, mean_difference)
        with np.errstate(all="ignore"):
            if len(data.samples) == 1 and len(arrays) == 2 and in_units:
                arrays = [arrays[0] - arrays[1]]
            centred = [each - each.mean(axis=-1, keepdims=True) for each in arrays]
            error = np.sqrt(sum(x.var(axis=-1, ddof=1) / x.shape[-1] for x in centred))
        pivot = Subject(
            statistic if not in_units else welch_t if arrays[1:] else _ONE_SAMPLE_T, None
        )
        paired = len(data.samples) == 1
        moved = pivot.evaluator(_like(data, [arrays[0] - self.value, *arrays[1:]], paired))
        values = self._null(moved, pivot.evaluator(_like(data, centred, paired)))
        outcome = compared(moved.estimate, values, data.numbers(), self.alternative)
        if not in_units:
            return outcome
        with np.errstate(all="ignore"):
            null = self.value + error[..., None] * values
        return replace(outcome, estimate=observed.estimate, null=null)

    def _inverted(self, observed: Evaluator) -> Outcome:
        """Each tail is the level at which a one-sided BCa interval just reaches the null value."""
        resampling = Resampling(observed, self.key, self.execution)
        replicates = resampling.resample(self.count)
        acceleration = resampling.acceleration(replicates.tolerance)
        limits = intervals.every_limit(replace(replicates, acceleration=acceleration))
        estimate = observed.estimate
        above, below, undefined = ties.tally(
            limits, np.full(estimate.shape, self.value), replicates.tolerance
        )
        tally = np.array([below, above, undefined])
        pvalue = pvalues.from_tally(tally, estimate, self.count, self.alternative, exact=False)
        with np.errstate(all="ignore"):
            return Outcome(estimate, self.value + (estimate[..., None] - limits), pvalue, undefined)


def _like(data: Data, arrays: list[Floats], paired: bool) -> Data:
    together = data.of([Sample(tuple(map(Variable, arrays)))])
    return together if paired else together.unpaired()


def _agree(ours: Floats, theirs: Floats) -> bool:
    # A t statistic of a resample with no spread is infinite, or huge by rounding.
    comparable = np.isfinite(ours)
    return np.allclose(ours[comparable], theirs[comparable], rtol=1e-6, atol=0)
