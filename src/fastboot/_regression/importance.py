"""Bootstraps each predictor's share of R² (Lindeman, Merenda and Gold 1980)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastboot._data.samples import Data, Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.problem import Problem
from fastboot._driver.run import Options, Run
from fastboot._evaluators.statistic import Statistic
from fastboot._regression.least_squares import LeastSquaresFitter
from fastboot._regression.model import Model
from fastboot._statistics import formulas
from fastboot._statistics.builtin import Builtin

_MOST_PREDICTORS = 16
_MOST_COLUMNS = 48
# The proportion of a column's norm that the earlier ones must leave unexplained. The shares come
# from covariances, which hold only its square.
_LEAST_UNEXPLAINED = 1e-5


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
    formula = partial(formulas.shapley_r_squared, edges=edges, normalize=normalize)
    statistic = Statistic.of(Builtin("share", formula, None, of_pairs=True), scheme=options.scheme)
    run = resample(Problem(statistic, _scaled_variables(data, model)), options)
    return replace(run, labels=replace(run.labels, outputs=tuple(terms)), form="sum of squares")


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
    variables = tuple(map(Variable, np.vstack([fit.columns[1:], fit.response])))
    return replace(data, samples=(replace(data.samples[0], variables=variables),), lanes=())
