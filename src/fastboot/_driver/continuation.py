"""The replicates of an earlier run, which a new one goes on from."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from fastboot._driver.problem import Problem
from fastboot._driver.run import Run
from fastboot._driver.stack import Stack, Stacks
from fastboot._inference.facts import NO_FACTS
from fastboot._inference.replicates import Replicates


@dataclass(frozen=True)
class Earlier:
    """The first `n_foreign` of the `replicates` came from another stream or another library."""

    replicates: Replicates
    n_foreign: int

    NOT_THE_SAME: ClassVar = (
        "`bootstrap_result` comes from other data, or another statistic or scheme."
    )
    NO_MORE_SUBSETS: ClassVar = "A bag of little bootstraps cannot be continued; raise `n_subsets`."

    @classmethod
    def of(cls, run: Run, problem: Problem, n_foreign: int) -> "Earlier":
        """Take a run's replicates, with its groups in the order that the problem has them.

        A stored result may have them sorted, where a Categorical now gives their order.
        """
        replicates, groups = run.replicates.having(facts=NO_FACTS), problem.groups
        if replicates.resamples_per_subset:
            raise ValueError(cls.NO_MORE_SUBSETS)
        if run.is_derived:
            raise ValueError("`bootstrap_result` must come from `bootstrap` itself.")
        if groups is None:
            return cls(replicates, n_foreign)
        if replicates.estimate.shape[:1] != (len(groups.keys),):
            raise ValueError(cls.NOT_THE_SAME)
        places = {key: i for i, key in enumerate(run.labels.groups)}
        order = list(map(places.get, groups.keys, groups.streams))
        return cls(replicates.mapped(lambda values, _: values[order]), n_foreign)

    def check_can_be_studentized(self) -> None:
        """Replicates that lack standard errors must be drawn again, which needs their stream."""
        if self.n_foreign and self.replicates.standard_errors is None:
            raise ValueError("`method='studentized'` can only continue one stream of fastboot's.")

    def piece(self, bound: Stacks[None], stack: Stack) -> "Earlier":
        """The replicates that belong to one stack."""
        try:
            replicates = self.replicates.mapped(partial(bound.piece_of, stack))
        except IndexError:  # they have fewer columns or axes
            raise ValueError(self.NOT_THE_SAME) from None
        if replicates.estimate.shape != stack.evaluator.estimate.shape:
            raise ValueError(self.NOT_THE_SAME)
        return replace(self, replicates=replicates)
