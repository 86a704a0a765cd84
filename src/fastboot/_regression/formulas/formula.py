"""A formula with its data: the columns that it makes, for the fit and for new rows."""

import copy
import numbers
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastboot._data.arrays import as_array, is_real
from fastboot._data.containers import is_pandas, names_of
from fastboot._regression.formulas.factors import FactorEvaluator, FactorValues, NotOfTheseRows
from fastboot._regression.formulas.frames import PandasObject, copy_to_pandas, frame_of
from fastboot._regression.formulas.matrices import Matrix, encoded_matrix, fitted_matrix
from fastboot._regression.formulas.syntax import (
    FormulaicObject,
    Terms,
    factors_of,
    names_used,
    parse,
    plain_errors,
    refuse_lost_arithmetic,
)
from fastboot._typing import Floats, Indices
from fastboot._warn import silenced

_SAME_FINGERPRINT = 1e-11  # the change that is allowed, as a proportion of a column's total size


class Encoded(NamedTuple):
    """A formula's columns for every row of some data. A row with a missing value is NaN."""

    predictors: PandasObject  # a frame, without the intercept
    response: PandasObject  # a Series, or a frame of several
    offset: Floats | None  # the sum of the terms in `offset(...)`
    intercept: bool
    terms: dict[str, list[str]]  # the names of each term's columns


class NewRows(NamedTuple):
    """As in `Encoded`, for rows that are to be predicted."""

    predictors: PandasObject
    offset: Floats | None


class _Evaluation(NamedTuple):
    """A formula on the data of its fit."""

    terms: Terms
    values: dict[str, FactorValues]  # by the code of each factor
    rows: Indices  # those that have no missing value
    predictors: Matrix


@dataclass(frozen=True)
class Formula:
    """A formula and a copy of the columns that it uses, from which its encodings can be remade.

    The user's variables are kept as `constants`. Functions and other objects are looked up each
    time, and the `fingerprint` shows whether they still give the predictors of the fit.
    """

    text: str
    table: PandasObject
    constants: dict[str, object] = field(default_factory=dict)
    fingerprint: Floats | None = None

    @classmethod
    def of(cls, text: str, data: object, without: Sequence[Hashable] = ()) -> "Formula":
        """Parse a formula, and copy the columns and the caller's variables that it uses.

        A dot stands for all the other columns, except those named in `without`.
        """
        frame, namespace = frame_of(data), _callers_namespace()
        names = names_of(frame)
        for_dot = [name for name in names if isinstance(name, str) and name not in without]
        factors = factors_of(parse(text, for_dot, callable(namespace.get("offset"))).all())
        refuse_lost_arithmetic(text, for_dot)
        used = names_used(factors, names)
        if "Intercept" in used:
            raise ValueError("A formula keeps the name Intercept for itself; rename that column.")
        if repeated := [name for name in used if name not in frame.columns]:
            raise ValueError(f"The data has two columns named {repeated[0]!r}.")
        outside = names_used(factors, [name for name in namespace if name not in used])
        constants = {
            name: copy.deepcopy(namespace[name]) for name in outside if _is_data(namespace[name])
        }
        return cls(text, copy_to_pandas(frame, used), constants)

    def encode(self, allows_offset: bool = False, allows_matrix: bool = False) -> Encoded:
        """Evaluate the formula on the data that it keeps."""
        terms, values, rows, predictors = self._evaluate()
        if terms.offsets and not allows_offset:
            raise ValueError(f"{self.text!r} has an offset, which only `regression` takes.")
        response = self._matrix(terms.response, values, rows).columns
        is_matrix = allows_matrix and response.shape[1] > 1
        of_response = [values[factor.expr] for factor in factors_of(terms.response)]
        if is_matrix and not any(
            x.is_declared_categorical or not is_real(as_array(x.values)) for x in of_response
        ):
            responses = response
        elif response.shape[1] == 1:
            responses = response.iloc[:, 0]
        else:
            raise ValueError(
                f"The response of {self.text!r} must be one column of numbers, "
                "as `I(answer == 'yes')` is."
            )
        names_by_term = {
            str(term): list(predictors.columns.columns[positions])
            for term, positions in predictors.encodings.term_indices.items()
        }
        has_intercept = names_by_term.pop("1", None) is not None
        return Encoded(
            predictors=_without_intercept(predictors),
            response=responses,
            offset=_sum_of_offsets(terms, values),
            intercept=has_intercept,
            terms=names_by_term,
        )

    def with_fingerprint(self, encoded: Encoded) -> "Formula":
        """Remember what `encode` gave, so that a later change in a function can be noticed."""
        return replace(self, fingerprint=_fingerprint(encoded.predictors, encoded.offset))

    def encode_new_rows(self, data: object) -> NewRows:
        """Evaluate the formula on new rows, in the encodings of the fit."""
        fitted, frame = self._evaluate(), frame_of(data)
        self._check_unchanged(fitted)
        self._refuse_terms_of_other_rows(fitted)
        factors = factors_of(fitted.terms.predictors + fitted.terms.offsets)
        needed = names_used(factors, self.table.columns)
        if lacking := [name for name in needed if name not in frame.columns]:
            raise ValueError(f"`X` lacks the column(s) {lacking}.")
        table = self._with_fitted_types(copy_to_pandas(frame, needed))
        values = self._values_as_fitted(fitted, table)
        rows = _complete_rows(values, len(table))
        with plain_errors(self.text), silenced():
            matrix = encoded_matrix(fitted.predictors.encodings, values, rows, len(table))
        return NewRows(_without_intercept(matrix), _sum_of_offsets(fitted.terms, values))

    def _namespace(self) -> dict[str, object]:
        """The names that the formula's code can see, besides the columns."""
        return _callers_namespace() | self.constants

    @np.errstate(all="ignore")
    def _evaluate(self) -> _Evaluation:
        namespace = self._namespace()
        terms = parse(self.text, list(self.table.columns), callable(namespace.get("offset")))
        evaluator = FactorEvaluator(self.table, namespace)
        values = {factor.expr: evaluator(factor, {}) for factor in factors_of(terms.all())}
        rows = _complete_rows(values, len(self.table))
        return _Evaluation(terms, values, rows, self._matrix(terms.predictors, values, rows))

    def _matrix(
        self, terms: list[FormulaicObject], values: dict[str, FactorValues], rows: Indices
    ) -> Matrix:
        with plain_errors(self.text), silenced():  # formulaic's warning of a new level is an error
            return fitted_matrix(terms, values, rows, len(self.table))

    @np.errstate(all="ignore")
    def _values_as_fitted(
        self, fitted: _Evaluation, table: PandasObject
    ) -> dict[str, FactorValues]:
        """The predictors' and offsets' factors on other rows, with the fit's centres and knots."""
        evaluator = FactorEvaluator(table, self._namespace(), needs_own_rows=True)
        factors = factors_of(fitted.terms.predictors + fitted.terms.offsets)
        try:
            return {f.expr: evaluator(f, fitted.values[f.expr].state) for f in factors}
        except NotOfTheseRows as error:
            raise ValueError(
                f"The term {error} takes values from outside the data, and so cannot be applied "
                "to new rows. Make those a column."
            ) from None

    def _check_unchanged(self, fitted: _Evaluation) -> None:
        """Refuse if the kept data does not give the columns that it gave when it was fitted."""
        stored = self.fingerprint
        if stored is None:
            return
        offset = _sum_of_offsets(fitted.terms, fitted.values)
        current = _fingerprint(_without_intercept(fitted.predictors), offset)
        tolerance = _SAME_FINGERPRINT * current[0]
        if stored.shape != current.shape or np.any(abs(stored - current) > tolerance):
            raise ValueError(f"A function or object in {self.text!r} has changed since the fit.")

    def _refuse_terms_of_other_rows(self, fitted: _Evaluation) -> None:
        """Refuse a term such as I(x - x.mean()), which would take its mean from the new rows.

        Half of the rows, and each extreme row alone, must get the values that they had in the fit.
        """
        rows = fitted.rows
        numeric = self.table.iloc[rows].select_dtypes("number").rank().to_numpy(float)
        extremes = {0, len(rows) - 1, *numeric.argmin(axis=0), *numeric.argmax(axis=0)}
        for subset in [rows[: len(rows) // 2], *(rows[[i]] for i in sorted(extremes))]:
            for name, alone in self._values_as_fitted(fitted, self.table.iloc[subset]).items():
                if not alone.equals(fitted.values[name].values.iloc[subset]):
                    raise ValueError(
                        f"The term {name} depends on other rows, and so cannot be applied to new "
                        "ones. Use `center` or `scale`, or a column."
                    )

    def _with_fitted_types(self, new_table: PandasObject) -> PandasObject:
        """Give new columns the categories, time zones and floats that the fitted ones had."""
        for name, new in new_table.items():
            dtype = self.table[name].dtype
            if dtype == "category":
                for level in new.dropna().unique().tolist():
                    if level not in dtype.categories:
                        raise ValueError(f"{name} has a level that the fit lacks, {level!r}.")
                new_table[name] = new.astype(object).astype(dtype)
            elif dtype.kind == "f" and new.dtype.kind in "iu":
                new_table[name] = new.astype(dtype)
            elif getattr(dtype, "tz", None) and getattr(new.dtype, "tz", None):
                new_table[name] = new.dt.tz_convert(dtype.tz)
        return new_table


def _complete_rows(values: dict[str, FactorValues], n_rows: int) -> Indices:
    is_missing = np.zeros(n_rows, dtype=bool)
    for evaluated in values.values():
        is_missing |= evaluated.is_missing
    return np.flatnonzero(~is_missing)


def _sum_of_offsets(terms: Terms, values: dict[str, FactorValues]) -> Floats | None:
    columns = [values[factor.expr].values for factor in factors_of(terms.offsets)]
    if any(column.ndim > 1 or column.dtype.kind not in "biuf" for column in columns):
        raise ValueError("The `offset(...)` of a formula must be one column of numbers.")
    arrays = [column.to_numpy(float, na_value=np.nan) for column in columns]
    return np.sum(arrays, axis=0) if arrays else None


def _is_data(value: Any) -> bool:
    """Whether a value holds only numbers, text, arrays or a Series, and so can be stored."""
    return _is_plain(value) or (is_pandas(value) and type(value).__name__ == "Series")


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if type(value) in (list, tuple, set):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, numbers.Number | str | np.generic | np.ndarray)


def _fingerprint(predictors: PandasObject, offset: Floats | None) -> Floats:
    """Each column's total size, and its sum under weights that differ from row to row."""
    values = predictors.to_numpy(float)
    if offset is not None:
        values = np.column_stack([values, offset])
    values = np.nan_to_num(values, posinf=0, neginf=0)
    return np.array([np.abs(values).sum(axis=0), np.cos(np.arange(len(values))) @ values])


def _without_intercept(matrix: Matrix) -> PandasObject:
    return matrix.columns.drop(columns="Intercept", errors="ignore")


def _callers_namespace() -> dict[str, object]:
    """NumPy, and whatever the user's own code can see, such as a function in the formula."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("fastboot.", "numpy.")):
        frame = frame.f_back
    return {"np": np, **frame.f_globals, **frame.f_locals}
