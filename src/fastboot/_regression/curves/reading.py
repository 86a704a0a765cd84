"""Reads a curve's predictors, which may have the rows last, as `curve_fit` likes them."""

from typing import NamedTuple

import numpy as np

from fastboot._callables.curve import Curve, CurveFunction, Layout
from fastboot._data.arrays import as_array
from fastboot._data.containers import as_frame
from fastboot._data.samples import Variable
from fastboot._regression.predictors import Predictors
from fastboot._regression.tables import PredictorsLike, as_table
from fastboot._typing import Floats


def layout_of(X: PredictorsLike, n_rows: int | None) -> Layout:
    """How the predictors are laid out, given the number of responses if that is known."""
    if as_frame(X) is not None or hasattr(X, "tocsr"):
        return "rows first"
    shape = as_array(X).shape
    if len(shape) != 2:
        return "vector"
    return "columns first" if shape[0] != n_rows and shape[1] == n_rows else "rows first"


def with_rows_first(X: PredictorsLike, layout: Layout) -> PredictorsLike:
    return as_array(X).T if layout == "columns first" and as_frame(X) is None else X


class CurvePredictors(NamedTuple):
    """The columns that a curve takes, and how the user laid them out."""

    columns: Predictors
    layout: Layout

    @classmethod
    def of(cls, table: Variable, layout: Layout) -> "CurvePredictors":
        columns = Predictors.of(table, intercept=False)
        if factors := [term.name for term in columns.terms if term.levels]:
            raise ValueError(
                f"A `model` takes only numbers, but {factors[0]} holds text or categories. Code it "
                "as numbers, or leave it out of `X`."
            )
        is_one_named_column = columns.by_name and len(columns.terms) == 1
        return cls(columns, "vector" if is_one_named_column else layout)

    def curve(self, function: CurveFunction, table: Floats, parameters: Floats) -> Curve:
        """The function at the rows of a table of these columns."""
        names = tuple(term.name for term in self.columns.terms) if self.columns.by_name else ()
        return Curve.of(function, table, self.layout, names, parameters)

    def new_rows(self, X: PredictorsLike) -> Floats:
        """The table of other rows, with shape (rows, columns)."""
        table = self.columns.coded(as_table(with_rows_first(X, self.layout)))
        if not len(table):
            raise ValueError("`X` has no rows.")
        if np.isnan(table).any():
            raise ValueError("`X` has missing values.")
        return table
