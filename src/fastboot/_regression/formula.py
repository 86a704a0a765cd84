"""Models written as "y ~ x + C(g)", which formulaic turns into columns."""

import copy
import numbers
import re
import sys
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.coding import coded
from fastboot._data.containers import as_frame, names_of
from fastboot._typing import Array, Floats

# These libraries are optional, so their types are not known.
PandasObject = Any  # a frame or a Series
FormulaicObject = Any  # a parsed formula, one of its terms, or its model matrices

Categories = dict[str, tuple[Hashable, ...]]  # for each Categorical, its levels in order

_QUOTED_NAME = r"""`(.*?)`|Q\(['"](.*?)['"]\)"""
_POWER = r"\*\*|\bpow(er)?\("
_NOT_A_VARIABLE = r"""`.*?`|'.*?'|".*?"|\w+\s*=(?!=)"""  # text in quotes, and keywords
_LARGE_INTEGER = 2**12  # products of a few such could overflow
_SAME_FINGERPRINT = 1e-11  # the change that is allowed, as a proportion of a column's total size


class Encoded(NamedTuple):
    """A formula's columns for every row of some data. A row with a missing value is NaN."""

    predictors: PandasObject  # a frame, without the intercept
    response: PandasObject  # a Series
    intercept: bool
    terms: dict[str, list[str]]  # the names of each term's columns


@dataclass(frozen=True)
class Formula:
    """A formula and the `columns` that it was fitted to, from which its encodings can be remade.

    Those are plain arrays, beside a Categorical's `categories`, so that any release can read them.
    The user's variables are kept as `constants`. Functions and other objects are looked up each
    time, and the `fingerprint` shows whether they still give the predictors of the fit.
    """

    text: str
    columns: dict[str, Array]
    categories: Categories
    constants: dict[str, object] = field(default_factory=dict)
    fingerprint: Floats | None = None

    @classmethod
    def of(cls, text: str, data: object, without: Sequence[Hashable] = ()) -> "Formula":
        """Parse a formula, and copy the columns and the caller's variables that it uses.

        A dot stands for all the other columns, except those named in `without`.
        """
        try:
            import formulaic
        except ImportError as error:
            raise ImportError(
                "Formulas need formulaic: install fastboot's extra `formula`."
            ) from error
        frame = frame_of(data)
        names = names_of(frame)
        for_dot = [name for name in names if isinstance(name, str) and name not in without]
        with _plain_errors(text):
            parsed = formulaic.Formula.from_spec(
                text, context={"__formulaic_variables_available__": for_dot}
            )
        if not hasattr(parsed, "lhs"):
            raise ValueError(f"The formula {text!r} needs a response, as in 'y ~ x'.")
        if isinstance(parsed.rhs, tuple):
            raise ValueError(f"The formula {text!r} has a `|`. Pass fixed effects as `absorb`.")
        terms = [*parsed.lhs, *parsed.rhs]
        used = _names_used(terms, names)
        if "Intercept" in used:
            raise ValueError("A formula keeps the name Intercept for itself; rename that column.")
        constants = _copy_constants(text, terms, column_names=used)
        columns, categories = _copy_columns(frame, used)
        powers = [term for term in terms if re.search(_POWER, str(term))]
        for name in _names_used(powers, used):
            if columns[name].dtype.kind in "iu" and not _is_factor(name, text):
                columns[name] = columns[name].astype(np.float64)  # or it could overflow
        return cls(text, columns, categories, constants)

    def encode(self) -> Encoded:
        """Evaluate the formula on the data that it keeps."""
        table, (response, predictors) = self._evaluate()
        if response.shape[1] != 1:
            raise ValueError(
                f"The response of {self.text!r} must be one column of numbers, "
                "as `I(answer == 'yes')` is."
            )
        terms = {}
        for term, positions in predictors.model_spec.term_indices.items():
            terms[str(term)] = [predictors.columns[i] for i in positions]
        has_intercept = terms.pop("1", None) is not None
        return Encoded(
            predictors=_without_intercept(predictors).reindex(table.index),
            response=response.iloc[:, 0].reindex(table.index),
            intercept=has_intercept,
            terms=terms,
        )

    def with_fingerprint(self, encoded: Encoded) -> "Formula":
        """Remember what `encode` gave, so that a later change in a function can be noticed."""
        return replace(self, fingerprint=_fingerprint(encoded.predictors))

    def encode_new_rows(self, data: object) -> PandasObject:
        """The predictors of new rows, in the encodings of the fit and without the intercept."""
        table, matrices = self._evaluate()
        fitted, frame = matrices.rhs, frame_of(data)
        self._check_unchanged(_without_intercept(fitted).reindex(table.index))
        self._check_rows_stand_alone(fitted, table.loc[fitted.index])
        needed = _names_used(fitted.model_spec.terms, self.columns)
        if lacking := [name for name in needed if name not in frame.columns]:
            raise ValueError(f"`X` lacks the column(s) {lacking}.")
        columns, _ = _copy_columns(frame, needed)
        new_table, is_complete = _pandas_table(self.text, columns, {}, len(frame))
        self._match_types(new_table, table[needed])
        with _plain_errors(self.text):
            matrix = fitted.model_spec.get_model_matrix(
                new_table[is_complete], context=self._namespace()
            )
        return _without_intercept(matrix).reindex(new_table.index)

    def _namespace(self) -> dict[str, object]:
        """The names that the formula's code can see, besides the columns."""
        return _callers_namespace() | self.constants

    def _evaluate(self) -> tuple[PandasObject, FormulaicObject]:
        """The kept data as a frame, and the model matrices of its complete rows."""
        import formulaic

        table, is_complete = _pandas_table(self.text, self.columns, self.categories)
        complete = table[is_complete]
        try:
            with _plain_errors(self.text), np.errstate(all="ignore"):
                return table, formulaic.model_matrix(self.text, complete, context=self._namespace())
        except TypeError as error:
            for name, column in self.columns.items():
                if column.dtype.kind in "mM":
                    raise TypeError(f"{name} holds times; convert it to numbers.") from error
            raise

    def _check_unchanged(self, predictors: PandasObject) -> None:
        """Refuse if the kept data's `predictors` are not what they were when it was fitted."""
        stored, current = self.fingerprint, _fingerprint(predictors)
        if stored is None:
            return
        tolerance = _SAME_FINGERPRINT * current[0]
        if stored.shape != current.shape or np.any(abs(stored - current) > tolerance):
            raise ValueError(f"A function or object in {self.text!r} has changed since the fit.")

    def _check_rows_stand_alone(self, matrix: FormulaicObject, table: PandasObject) -> None:
        """Refuse a term such as I(x - x.mean()), which would take its mean from the new rows.

        Half of the table, and each extreme row alone, must get the values that `matrix` has.
        """
        numeric = table.select_dtypes("number").to_numpy(float)
        extremes = {0, len(table) - 1, *numeric.argmin(axis=0), *numeric.argmax(axis=0)}
        for rows in [slice(len(table) // 2), *(slice(i, i + 1) for i in sorted(extremes))]:
            with _plain_errors(self.text), np.errstate(all="ignore"):
                subset = matrix.model_spec.get_model_matrix(table[rows], context=self._namespace())
            alone = subset.reindex(table.index[rows]).to_numpy(float)
            among_all = matrix.reindex(table.index[rows]).to_numpy(float)
            is_same = np.isclose(alone, among_all, rtol=1e-9, atol=1e-12, equal_nan=True)
            if not is_same.all():
                term = matrix.columns[is_same.all(axis=0).argmin()]
                raise ValueError(
                    f"The term {term} depends on other rows, and so cannot be applied to new "
                    "ones. Use `center` or `scale`, or a column."
                )

    def _match_types(self, new_table: PandasObject, table: PandasObject) -> None:
        """Give the new columns, in place, the floats and factors that the fitted `table` had."""
        for name in set(new_table.select_dtypes("integer")) & set(table.select_dtypes("float")):
            new_table[name] = new_table[name].astype(np.float64)
        for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
            if name in self.categories or isinstance(table[name].dropna().iloc[0], str):
                if unknown := set(new_table[name].dropna()) - set(table[name]):
                    raise ValueError(f"{name} has a level that the fit lacks, {unknown.pop()!r}.")
                new_table[name] = new_table[name].astype(table[name].dtype)


def frame_of(data: object) -> nw.DataFrame[Any]:
    """A formula's data as a frame. A dict of single values is one row."""
    if isinstance(data, Mapping):
        import pandas

        is_one_row = all(map(np.isscalar, data.values()))
        data = pandas.DataFrame([data] if is_one_row else data)
    frame = as_frame(data)
    if frame is None:
        raise TypeError(
            f"A formula needs its data as a frame or a dict, not {type(data).__name__}."
        )
    return frame


def _copy_columns(
    frame: nw.DataFrame[Any], names: Sequence[str]
) -> tuple[dict[str, Array], Categories]:
    """These columns as plain arrays, and the levels of those that declare an order."""
    arrays, categories = {}, {}
    for name in names:
        column = frame.get_column(name)
        if not column.dtype.is_numeric() and (levels := coded(column).categories):
            categories[name] = levels
        arrays[name] = np.array(as_array(column))
    return arrays, categories


def _copy_constants(
    text: str, terms: Sequence[FormulaicObject], column_names: Sequence[str]
) -> dict[str, object]:
    """Copy the caller's variables that the terms use, if they are plain data. Columns hide them."""
    namespace = _callers_namespace()
    candidates = [name for name in namespace if name in text and name not in column_names]
    used = _names_used(terms, candidates)
    return {name: copy.deepcopy(namespace[name]) for name in used if _is_data(namespace[name])}


def _pandas_table(
    text: str, columns: dict[str, Array], categories: Categories, n_rows: int = 0
) -> tuple[PandasObject, PandasObject]:
    """The frame that formulaic receives, and a mask of its rows that have no missing value.

    `n_rows` matters only if there are no columns. A Categorical keeps only the levels that those
    complete rows have.
    """
    import pandas

    table = pandas.DataFrame(columns, index=None if columns else range(n_rows)).infer_objects()
    is_complete = table.notna().all(axis=1)
    for name in table.select_dtypes(include="integer", exclude="timedelta"):
        is_safe = _is_factor(name, text) or table[name].astype(float).abs().max() < _LARGE_INTEGER
        table[name] = table[name].astype(np.int64 if is_safe else np.float64)
    for name, declared in categories.items():
        present = set(table[name][is_complete])
        levels = [level for level in declared if level in present]
        table[name] = pandas.Categorical(table[name], levels)
    return table, is_complete


def _names_used(terms: Iterable[FormulaicObject], names: Iterable[Hashable]) -> list[str]:
    """Those of the names that are factors of the terms, or variables in a factor's code."""
    named, code = set(), ""
    for term in terms:
        for factor in term.factors:
            if factor.eval_method.value == "lookup":
                named.add(factor.expr)
            else:
                named.update(map("".join, re.findall(_QUOTED_NAME, factor.expr)))
                code += " " + re.sub(_NOT_A_VARIABLE, " ", factor.expr)
    candidates = [name for name in names if isinstance(name, str)]
    # A name such as "a.b" is taken out of the code, longest first, so that "a" is not found in it.
    for name in sorted((name for name in candidates if "." in name), key=len, reverse=True):
        if _is_variable_in(name, code):
            named.add(name)
            code = code.replace(name, " ")
    return [name for name in candidates if name in named or _is_variable_in(name, code)]


def _is_variable_in(name: str, code: str) -> bool:
    """Whether the name occurs as a whole word that is neither an attribute nor called."""
    return re.search(rf"(?<![\w.]){re.escape(name)}(?![\w(])", code) is not None


def _is_factor(name: str, text: str) -> bool:
    """Whether the formula has this name inside `C(...)`."""
    return _is_variable_in(name, " ".join(re.findall(r"\bC\((.*?)\)", text)))


def _is_data(value: Any) -> bool:
    """Whether a value of any type holds only numbers, text and arrays, and so can be stored."""
    if type(value) is dict:
        return all(map(_is_data, value.items()))
    if type(value) in (list, tuple, set):
        return all(map(_is_data, value))
    return value is None or isinstance(value, numbers.Number | str | np.generic | np.ndarray)


def _fingerprint(predictors: PandasObject) -> Floats:
    """Each column's total size, and its sum under weights that differ from row to row."""
    values = np.nan_to_num(predictors.to_numpy(float), posinf=0, neginf=0)
    return np.array([np.abs(values).sum(axis=0), np.cos(np.arange(len(values))) @ values])


def _without_intercept(matrix: FormulaicObject) -> PandasObject:
    import pandas

    return pandas.DataFrame(matrix).drop(columns="Intercept", errors="ignore").astype(float)


def _callers_namespace() -> dict[str, object]:
    """NumPy, and whatever the user's own code can see, such as a function in the formula."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastboot."):
        frame = frame.f_back
    return {"np": np, **frame.f_globals, **frame.f_locals}


@contextmanager
def _plain_errors(text: str) -> Iterator[None]:
    """Turn formulaic's errors, and its warning of a new level, into short ValueErrors."""
    import formulaic.errors

    try:
        with warnings.catch_warnings(action="error", category=formulaic.errors.DataMismatchWarning):
            yield
    except formulaic.errors.DataMismatchWarning as error:
        raise ValueError(
            f"`X` has a level that the fit of {text!r} lacks. {str(error).split('. ')[0]}."
        ) from None
    except formulaic.errors.FormulaicError as error:
        raise ValueError(f"In the formula {text!r}: {str(error).splitlines()[0]}") from None
