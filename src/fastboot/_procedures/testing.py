"""What the hypothesis tests share: from replicates under the null to a result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastboot._data.samples import Data
from fastboot._inference import pvalues, ties
from fastboot._inference.pvalues import PValue
from fastboot._inference.tolerance import tie_tolerance
from fastboot._procedures.problem import Problem
from fastboot._results.base import frozen
from fastboot._results.hypothesis import HypothesisTestResult
from fastboot._typing import Array, Floats, Mask
from fastboot._warn import warn


@dataclass(frozen=True)
class Outcome:
    """A test of one part of a problem. `null` has the replicates last."""

    estimate: Floats
    null: Floats
    pvalue: PValue
    n_undefined: Array
    exact: bool = False
    unadjusted: Floats | None = None

    def where(self, chosen: Mask, other: "Outcome") -> "Outcome":
        pvalue = PValue(*np.where(chosen, self.pvalue, other.pvalue))
        null = np.where(chosen[..., None], self.null, other.null)
        return Outcome(
            self.estimate, null, pvalue, np.where(chosen, self.n_undefined, other.n_undefined)
        )


def compared(
    estimate: Floats,
    null: Floats,
    data: Data | Sequence[Array],
    alternative: str,
    exact: bool = False,
) -> Outcome:
    """Where the estimate lies among the replicates, which may be shared by several lanes."""
    full = np.broadcast_to(null, (*estimate.shape, null.shape[-1]))
    tally = ties.tally(full, estimate, tie_tolerance(estimate, full, data))
    pvalue = pvalues.from_tally(tally, estimate, null.shape[-1], alternative, exact)
    return Outcome(estimate, null, pvalue, tally[2], exact)


def result_of(
    kind: str, problem: Problem, outcomes: Sequence[Outcome], alternative: str
) -> HypothesisTestResult:
    estimate = problem.joined([each.estimate for each in outcomes])
    pvalue = problem.joined([each.pvalue.value for each in outcomes])
    n_undefined = problem.joined([each.n_undefined for each in outcomes])
    null = problem.joined([each.null for each in outcomes], trailing=1)
    problem.warn_if_undefined(estimate)
    most_undefined = np.max(n_undefined * ~np.isnan(estimate))
    if most_undefined:
        warn(
            f"{most_undefined:,} of {null.shape[-1]:,} replicates are undefined, and count "
            "against rejection; see `n_undefined`."
        )
    unadjusted, used = outcomes[0].unadjusted, problem.evaluators[0]
    return HypothesisTestResult(
        statistic=frozen(estimate),
        pvalue=frozen(pvalue),
        unadjusted_pvalue=frozen(pvalue if unadjusted is None else unadjusted),
        null_distribution=frozen(np.moveaxis(null, -1, 0)),
        exact=all(each.exact for each in outcomes),
        monte_carlo_error=frozen(problem.joined([each.pvalue.error for each in outcomes])),
        n_undefined=frozen(n_undefined),
        alternative=alternative,
        engine=used.engine,
        _kind=kind,
        _adjusted=unadjusted is not None,
        _reason=used.reason,
        _labels=problem.labels,
    )
