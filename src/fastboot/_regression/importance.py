"""Bootstraps each predictor's share of R² (Lindeman, Merenda and Gold 1980)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastboot import _core
from fastboot._data.samples import Data, Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.problem import Problem
from fastboot._driver.run import Options, Run
from fastboot._evaluators.base import Evaluator, Rebindable
from fastboot._parallel.task import RANGE_CELLS, Task, tile_multiple
from fastboot._regression.cross_products import products_under_counts
from fastboot._regression.fit import condensed
from fastboot._regression.least_squares import LeastSquaresFitter
from fastboot._regression.model import Model
from fastboot._schemes.deletions import Deletions, Grouping
from fastboot._schemes.draw import Draw, as_given
from fastboot._typing import Floats, Indices

_MOST_PREDICTORS = 16
_MOST_COLUMNS = 48
# The proportion of a column's norm that the earlier ones must leave unexplained. The shares come
# from covariances, which hold only its square.
_LEAST_UNEXPLAINED = 1e-5
_CONSTANT = 1e-12  # a variance that is this proportion of the mean square is rounding error


def bootstrap_shares(
    data: Data, model: Model, terms: Mapping[str, Sequence[str]], normalize: bool, options: Options
) -> Run:
    """Bootstrap the share of each term. `terms` has the names of each one's columns, in order.

    The model must have an intercept. With `normalize`, the shares add up to 1.
    """
    edges = np.cumsum([0, *map(len, terms.values())], dtype=np.intp)
    if not 1 <= len(terms) <= _MOST_PREDICTORS or edges[-1] > _MOST_COLUMNS:
        raise ValueError(
            f"`X` has {len(terms)} predictors in {edges[-1]} columns, but needs 1 to "
            f"{_MOST_PREDICTORS} in at most {_MOST_COLUMNS}."
        )
    shares = _Shares(_scaled_variables(data, model), edges, normalize)
    run = resample(Problem(Rebindable(shares, "share"), shares.data), options)
    return replace(run, labels=replace(run.labels, outputs=tuple(terms)), form="sum of squares")


class _Shares(Evaluator):
    """The evaluator. Term i is the variables [edges[i], edges[i + 1]), and the response is last."""

    allows_trials = False
    declared_form = "no poles"
    declared_bounds = (0.0, 1.0)

    def __init__(self, data: Data, edges: Indices, normalize: bool) -> None:
        self.data, self.edges, self.normalize = data, edges, normalize

    def on(self, data: Data) -> "_Shares":
        return _Shares(data, self.edges, self.normalize)

    @cached_property
    def estimate(self) -> Floats:
        return self.replicates([as_given(self.data.samples[0])])(0, 1)[:, 0]

    def replicates(self, draws: Sequence[Draw]) -> Task:
        ones = np.ones(draws[0].n_rows)
        columns = np.array([ones, *(variable.values for variable in self.data.variables)])
        k, n_terms = len(columns), len(self.edges) - 1
        # The response counts as a column, since its own sum of squares is needed too.
        products, cost = products_under_counts(condensed(columns, ones, draws[0]))
        cost += k * k + 2.0 ** (n_terms + 1) * (10 + (k - n_terms) ** 2)  # for every subset
        longest = max(_core.TILE_REPLICATES, RANGE_CELLS // k**2)
        return Task(products, self._from_products, cost, longest, tile_multiple(cost))

    @np.errstate(all="ignore")
    def _from_products(self, products: Floats) -> Floats:
        k = self.edges[-1] + 2
        first, second = np.tril_indices(k)
        totals, is_of_variables = products[-k:], second > 0
        first, second = first[is_of_variables], second[is_of_variables]
        raw = products[:-k][is_of_variables]
        centred = raw - totals[first] * (totals[second] / totals[0])
        centred[(first == second)[:, None] & (centred <= _CONSTANT * raw)] = np.nan
        shares = np.clip(_core.shapley_r_squared(centred, self.edges), 0, 1)
        return shares / sum(shares) if self.normalize else shares

    def jackknife(
        self, sample: int, draw: Draw, grouping: Grouping | None = None
    ) -> tuple[Task, Deletions]:
        deletions = draw.deletions(grouping)
        return self.replicates([draw.leaving_out(deletions)]), deletions


def _scaled_variables(data: Data, model: Model) -> Data:
    """The same rows, with a variable for each column but the intercept, and one for the response.

    They are centred and scaled, and checked to be far enough from collinear.
    """
    fit = LeastSquaresFitter(model, data.unweighted(), may_sweep=False).linearized
    unexplained = np.abs(np.diag(fit.r_factor)) / np.linalg.norm(fit.r_factor, axis=0)
    if unexplained.min() < _LEAST_UNEXPLAINED:
        raise ValueError(
            f"{model.names[unexplained.argmin()]} is too nearly made up of the other predictors "
            "for shares to be accurate. Centre a variable before taking its powers."
        )
    variables = tuple(map(Variable, [*fit.columns[1:], fit.response]))
    return replace(data, samples=(replace(data.samples[0], variables=variables),), lanes=())
