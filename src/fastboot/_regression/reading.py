"""Reads a model's arguments into `Data` of one sample: the table, the response and any extras."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.containers import (
    as_frame,
    check_indexes,
    index_of,
    library_of,
    names_of,
    unwrapped,
)
from fastboot._data.labels import column_names, label_codes, numbers_by_row
from fastboot._data.samples import Data, Sample, Variable
from fastboot._data.weights import checked_weights
from fastboot._regression.formulas.formula import Encoded, Formula
from fastboot._regression.formulas.frames import PandasObject, frame_of
from fastboot._regression.tables import PredictorsLike, as_table, columns_of_table
from fastboot._typing import Array, Frame, RowLabels

FormulaData = Frame | Mapping[str, Any]  # the columns that a formula names
# A value for each row, or the name of a column of `X`; after a formula, its data.
ResponseLike = RowLabels | FormulaData


class ModelData(NamedTuple):
    """A model's data, and what its formula says if it has one."""

    data: Data
    response_name: str  # in error messages
    formula: Formula | None = None
    encoded: Encoded | None = None
    response_names: tuple[Hashable, ...] | None = None  # of a matrix of responses, if it has any


def read_model_data(
    X: PredictorsLike,
    y: ResponseLike,
    label_columns: Sequence[Hashable],
    keep_text: bool = False,
    allows_offset: bool = False,
    allows_matrix: bool = False,
) -> ModelData:
    """Read predictors and a response, or a formula as `X` and its data as `y`.

    The `label_columns`, which hold such things as clusters or weights, are not predictors.
    `keep_text` is as in `as_table`. If it `allows_matrix`, there may be several responses.
    """
    if not isinstance(X, str):
        name = y if isinstance(y, str) else getattr(y, "name", None)
        data = _read_table_and_response(X, y, label_columns, keep_text, allows_matrix)
        names = _listed_columns(X, y) or _names_of_frame(y)
        return ModelData(data, f"`y` ({name})" if name else "`y`", response_names=names)
    formula = Formula.of(X, y, label_columns)
    encoded = formula.encode(allows_offset, allows_matrix)
    data = read_encoded(encoded.predictors, encoded.response, source=y)
    name, names = str(getattr(encoded.response, "name", "`y`")), _names_of_frame(encoded.response)
    return ModelData(data, name, formula.with_fingerprint(encoded), encoded, names)


def _names_of_frame(y: object) -> tuple[Hashable, ...] | None:
    frame = as_frame(y)
    return None if frame is None else tuple(names_of(frame))


def _listed_columns(X: PredictorsLike, y: object) -> tuple[Hashable, ...]:
    """The names in `y`, if it is a list of names of columns of `X`."""
    frame = as_frame(X)
    if frame is None or not isinstance(y, list) or not all(isinstance(name, str) for name in y):
        return ()
    lacking = [name for name in y if name not in frame.columns]
    if lacking and len(y) != len(frame):
        raise ValueError(f"`y` names a column {lacking[0]!r} that `X` does not have.")
    return () if lacking else tuple(y)


def _read_table_and_response(
    X: PredictorsLike,
    y: Any,
    label_columns: Sequence[Hashable],
    keep_text: bool = False,
    allows_matrix: bool = False,
) -> Data:
    """`y` may be the name, of any type, of a column of `X`, which is then not a predictor."""
    frame, response_columns = as_frame(X), column_names(y)
    if response_columns and (frame is None or y not in frame.columns):
        raise ValueError(f"`y` names a column {y!r} that `X` does not have.")
    listed = _listed_columns(X, y)
    table = as_table(X, [*response_columns, *listed, *label_columns], keep_text)
    if frame is not None and listed:
        response, y_index = as_array(unwrapped(frame.select(*map(str, listed)))), None
    elif frame is not None and response_columns:
        response, y_index = as_array(frame.get_column(y)), None
    else:
        response, y_index = as_array(y), index_of(y)
    is_matrix = response.ndim == 2 and len(response) == table.n_rows and response.shape[1] > 1
    if response.shape not in ((table.n_rows,), (table.n_rows, 1)) and not (
        is_matrix and allows_matrix
    ):
        advice = " Only `regression` under `fb.Permutation()` takes a matrix." if is_matrix else ""
        raise ValueError(
            f"`y` needs one value for each of {table.n_rows:,} rows, not {response.shape}.{advice}"
        )
    x_index = index_of(X)
    check_indexes("`X` and `y`", x_index, y_index)
    sample = Sample(
        (table, Variable(response if is_matrix else response.ravel(), 0)),
        n_given=table.n_rows,
        frame=frame,
        index=y_index if x_index is None else x_index,
    )
    return Data((sample,), None, library=library_of(X, y))


def read_encoded(predictors: PandasObject, response: PandasObject, source: object) -> Data:
    """Read the columns that a formula made. Labels are looked up in the `source` of those."""
    data = _read_table_and_response(predictors, response.to_numpy(), (), allows_matrix=True)
    sample = replace(data.samples[0], frame=frame_of(source), index=index_of(source))
    return Data((sample,), None, library=library_of(source))


def with_only_predictors(data: Data, names: Sequence[Hashable]) -> Data:
    """The same rows, with a variable for each of these predictors and then the others as before."""
    (sample,), available = data.samples, columns_of_table(data.variables[0])
    chosen = [Variable(as_array(available[name])) for name in names if name in available]
    return data.of([replace(sample, variables=(*chosen, *sample.variables[1:]))])


def with_events(data: Data, event: RowLabels) -> Data:
    """Add a variable that is 1 where the response is the time of an event, and 0 if censored."""
    (sample,), (values,) = data.samples, numbers_by_row("event", event, data)
    return data.of([replace(sample, variables=(*sample.variables, Variable(values, 0)))])


def with_extras(
    data: Data,
    weights: RowLabels | None,
    offsets: Sequence[RowLabels],
    factors: Sequence[RowLabels],
) -> tuple[Data, tuple[str, ...]]:
    """Add a variable for each absorbed factor, offset and weights, and drop rows of weight 0.

    Also returns the roles of the new variables, for `Model.extras`.
    """
    extras: list[tuple[str, Array]] = []
    advice = "For several factors, pass a list of names or of arrays."
    for factor in factors:
        extras.append(("absorb", label_codes("absorb", factor, data, advice)[0]))
    for offset in offsets:
        values = numbers_by_row("offset", offset, data)[0]
        if n_invalid := np.count_nonzero(~np.isfinite(values)):
            raise ValueError(f"`offset` has {n_invalid:,} missing or infinite value(s).")
        extras.append(("offset", values))
    row_weights = None if weights is None else checked_weights("weights", weights, data)[0]
    if row_weights is not None:
        extras.append(("weights", row_weights))

    (sample,) = data.samples
    variables = sample.variables + tuple(Variable(values, 0) for _, values in extras)
    data = data.of([replace(sample, variables=variables)])
    if row_weights is not None and not row_weights.all():
        data = data.subset([np.flatnonzero(row_weights)])
    return data, tuple(role for role, _ in extras)
