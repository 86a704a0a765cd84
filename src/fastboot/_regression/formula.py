"""Models written as "y ~ x + C(g)", which formulaic turns into columns."""

import copy
import numbers
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.coding import coded
from fastboot._data.containers import as_frame, names_of
from fastboot._typing import Array

_QUOTED_NAME = r"""`(.*?)`|Q\(['"](.*?)['"]\)"""
_POWER = r"\*\*|\bpow(er)?\("
_NO_VARIABLE = r"""`.*?`|'.*?'|".*?"|\w+\s*=(?!=)"""  # text in quotes, and keywords


class Encoded(NamedTuple):
    """A formula's columns for every row of some data. A row with a missing value is NaN."""

    predictors: Any  # a pandas frame, without the intercept
    response: Any
    intercept: bool
    terms: dict[str, list[str]]  # the columns of each


@dataclass(frozen=True)
class Formula:
    """With the `columns` that it was fitted to, from which its encodings can be made again.

    Those are plain arrays, beside a Categorical's `categories`, so that any release can read them.
    The user's variables are kept as `constants`. Functions and other objects are looked up each
    time, and the `fingerprint` shows whether they still give the predictors of the fit.
    """

    text: str
    columns: dict[str, Array]
    categories: dict[str, tuple[Any, ...]]
    constants: dict[str, Any] = field(default_factory=dict)
    fingerprint: Array | None = None

    @classmethod
    def of(cls, text: str, data: Any, without: Sequence[Any] = ()) -> "Formula":
        """A dot stands for all other columns, except those `without` which it must do."""
        try:
            import formulaic
        except ImportError as error:
            raise ImportError(
                "Formulas need formulaic: install fastboot's extra `formula`."
            ) from error
        frame = frame_of(data)
        known = [name for name in names_of(frame) if isinstance(name, str) and name not in without]
        with _explained(text):
            parsed = formulaic.Formula.from_spec(
                text, context={"__formulaic_variables_available__": known}
            )
        if not hasattr(parsed, "lhs"):
            raise ValueError(f"The formula {text!r} needs a response, as in 'y ~ x'.")
        if isinstance(parsed.rhs, tuple):
            raise ValueError(f"The formula {text!r} has a `|`. Pass fixed effects as `absorb`.")
        terms = [*parsed.lhs, *parsed.rhs]
        used = _used(terms, names_of(frame))
        if "Intercept" in used:
            raise ValueError("A formula keeps the name Intercept for itself; rename that column.")
        outside = {k: v for k, v in _callers_names().items() if k in text and k not in used}
        kept = {
            k: copy.deepcopy(outside[k]) for k in _used(terms, [*outside]) if _is_data(outside[k])
        }
        columns, categories = _plain(frame, used)
        for name in _used([e for e in terms if re.search(_POWER, str(e))], used):
            if columns[name].dtype.kind in "iu" and not _is_factor(name, text):
                columns[name] = columns[name].astype(np.float64)  # or it could overflow
        return cls(text, columns, categories, kept)

    def fitted_as(self, encoded: Encoded) -> "Formula":
        return replace(self, fingerprint=_fingerprint(encoded.predictors))

    def _names(self) -> dict[str, Any]:
        return _callers_names() | self.constants

    def encoded(self) -> Encoded:
        table, complete = self._table(self.columns)
        left, right = self._matrices(table[complete])
        if left.shape[1] != 1:
            raise ValueError(
                f"The response of {self.text!r} must be one column of numbers, "
                "as `I(answer == 'yes')` is."
            )
        terms = {
            str(k): [right.columns[i] for i in v] for k, v in right.model_spec.term_indices.items()
        }
        own = _without_intercept(right).reindex(table.index)
        return Encoded(
            own, left.iloc[:, 0].reindex(table.index), terms.pop("1", None) is not None, terms
        )

    def applied(self, data: Any) -> Any:
        """The predictors of new rows."""
        table, complete = self._table(self.columns)
        right, frame = self._matrices(table[complete]).rhs, frame_of(data)
        then, now = self.fingerprint, _fingerprint(_without_intercept(right).reindex(table.index))
        if then is not None and (
            then.shape != now.shape or np.any(abs(then - now) > 1e-11 * now[0])
        ):
            raise ValueError(f"A function or object in {self.text!r} has changed since the fit.")
        self._refuse_pooling(right, table.loc[right.index])
        needed = _used(right.model_spec.terms, list(self.columns))
        if lacking := [name for name in needed if name not in frame.columns]:
            raise ValueError(f"`X` lacks the column(s) {lacking}.")
        columns, _ = _plain(frame, needed)
        new, complete = Formula(self.text, columns, {})._table(columns, len(frame))
        for name in set(new.select_dtypes("integer")) & set(table.select_dtypes("float")):
            new[name] = new[name].astype(np.float64)
        for name in table[needed].select_dtypes(exclude=["number", "bool", "datetime"]):
            if name in self.categories or isinstance(table[name].dropna().iloc[0], str):
                if unknown := set(new[name].dropna()) - set(table[name]):
                    raise ValueError(f"{name} has a level that the fit lacks, {unknown.pop()!r}.")
                new[name] = new[name].astype(table[name].dtype)
        with _explained(self.text):
            found = right.model_spec.get_model_matrix(new[complete], context=self._names())
        return _without_intercept(found).reindex(new.index)

    def _refuse_pooling(self, whole: Any, table: Any) -> None:
        """A term such as I(x - x.mean()) would take its mean from the new rows."""
        numeric = table.select_dtypes("number").to_numpy(float)
        ends = {0, len(table) - 1, *numeric.argmin(axis=0), *numeric.argmax(axis=0)}
        for rows in [slice(len(table) // 2), *(slice(i, i + 1) for i in sorted(ends))]:
            with _explained(self.text), np.errstate(all="ignore"):
                part = whole.model_spec.get_model_matrix(table[rows], context=self._names())
            alone, among = (e.reindex(table.index[rows]).to_numpy(float) for e in (part, whole))
            same = np.isclose(alone, among, 1e-9, 1e-12, equal_nan=True)
            if not same.all():
                raise ValueError(
                    f"The term {whole.columns[same.all(axis=0).argmin()]} depends on other rows, "
                    "and so cannot be applied to new ones. Use `center` or `scale`, or a column."
                )

    def _table(self, columns: dict[str, Array], n_rows: int | None = None) -> tuple[Any, Any]:
        import pandas

        table = pandas.DataFrame(columns, None if columns else range(n_rows or 0)).infer_objects()
        complete = table.notna().all(axis=1)
        for name in table.select_dtypes("integer", "timedelta"):  # their products could overflow
            is_small = _is_factor(name, self.text) or table[name].astype(float).abs().max() < 2**12
            table[name] = table[name].astype(np.int64 if is_small else np.float64)
        for name, categories in self.categories.items():
            present = set(table[name][complete])
            table[name] = pandas.Categorical(table[name], [e for e in categories if e in present])
        return table, complete

    def _matrices(self, table: Any) -> Any:
        import formulaic

        try:
            with _explained(self.text), np.errstate(all="ignore"):
                return formulaic.model_matrix(self.text, table, context=self._names())
        except TypeError as error:
            if times := [name for name, each in self.columns.items() if each.dtype.kind in "mM"]:
                raise TypeError(f"{times[0]} holds times; convert it to numbers.") from error
            raise


def frame_of(data: Any) -> Any:
    if isinstance(data, Mapping):
        import pandas

        data = pandas.DataFrame([data] if all(map(np.isscalar, data.values())) else data)
    if (frame := as_frame(data)) is None:
        raise TypeError(
            f"A formula needs its data as a frame or a dict, not {type(data).__name__}."
        )
    return frame


def _used(terms: Sequence[Any], names: Sequence[Any]) -> list[str]:
    """Those of the names that are factors, or variables in a factor's code."""
    quoted, code = set(), ""
    for factor in (each for term in terms for each in term.factors):
        if factor.eval_method.value == "lookup":
            quoted.add(factor.expr)
        else:
            quoted.update(map("".join, re.findall(_QUOTED_NAME, factor.expr)))
            code += " " + re.sub(_NO_VARIABLE, " ", factor.expr)
    known = [each for each in names if isinstance(each, str)]
    for name in sorted((e for e in known if "." in e), key=len, reverse=True):
        if _is_in(name, code):  # it is then no attribute of a shorter name
            quoted, code = quoted | {name}, code.replace(name, " ")
    return [each for each in known if each in quoted or _is_in(each, code)]


def _fingerprint(predictors: Any) -> Array:
    """Each column's total size, and its sum under weights that differ from row to row."""
    values = np.nan_to_num(predictors.to_numpy(float), posinf=0, neginf=0)
    return np.array([np.abs(values).sum(axis=0), np.cos(np.arange(len(values))) @ values])


def _is_data(value: Any) -> bool:
    if type(value) in (list, tuple, set, dict):
        return all(map(_is_data, value.items() if type(value) is dict else value))
    return value is None or isinstance(value, numbers.Number | str | np.generic | np.ndarray)


def _is_factor(name: str, text: str) -> bool:
    return _is_in(name, " ".join(re.findall(r"\bC\((.*?)\)", text)))


def _is_in(name: str, text: str) -> bool:
    return re.search(rf"(?<![\w.]){re.escape(name)}(?![\w(])", text) is not None


def _plain(frame: Any, names: Sequence[str]) -> tuple[dict[str, Array], dict[str, tuple[Any, ...]]]:
    columns = {name: frame.get_column(name) for name in names}
    declared = {
        name: coded(each).categories
        for name, each in columns.items()
        if not each.dtype.is_numeric()
    }
    arrays = {name: np.array(as_array(each)) for name, each in columns.items()}
    return arrays, {name: order for name, order in declared.items() if order}


def _without_intercept(matrix: Any) -> Any:
    import pandas

    return pandas.DataFrame(matrix).drop(columns="Intercept", errors="ignore").astype(float)


def _callers_names() -> dict[str, Any]:
    """NumPy, and whatever the user's own code can see, such as a function in the formula."""
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastboot."):
        frame = frame.f_back
    return {"np": np, **frame.f_globals, **frame.f_locals}


@contextmanager
def _explained(text: str) -> Iterator[None]:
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
