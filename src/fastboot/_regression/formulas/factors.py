"""Evaluates the factors of a formula on a frame: each name, and each piece of code."""

import contextlib
import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastboot._data.arrays import as_array, is_real
from fastboot._data.containers import check_indexes, index_of, is_pandas
from fastboot._regression.formulas.frames import PandasObject, is_of_objects
from fastboot._regression.formulas.syntax import FormulaicObject, is_code, names_used, refuse_caret
from fastboot._typing import Indices, Mask

# What transforms such as `center` and `bs` have learnt from the data, by their code.
State = dict[str, Any]

_ROUNDING, _NEGLIGIBLE = 1e-9, 1e-12  # relative, and absolute
_EXACT_IN_FLOATS = 2**53


class FactorValues(NamedTuple):
    """A factor's values: a Series, or a frame if it has several columns. Its index counts rows."""

    values: PandasObject
    metadata: FormulaicObject  # formulaic's notes, such as the contrasts of `C(...)`; or None
    state: State

    @property
    def is_declared_categorical(self) -> bool:
        return self.metadata is not None and self.metadata.kind.value == "categorical"

    @property
    def is_missing(self) -> Mask:
        is_missing = self.values.isna().to_numpy()
        return is_missing if is_missing.ndim == 1 else is_missing.any(axis=1)

    def equals(self, values: PandasObject) -> bool:
        """Whether it has these labels, or these numbers up to rounding error."""
        own, other = as_array(self.values), as_array(values)
        if own.shape != other.shape:
            return False
        if is_real(own) and is_real(other):
            return np.allclose(own, other, rtol=_ROUNDING, atol=_NEGLIGIBLE, equal_nan=True)
        return own.tolist() == other.tolist()


class FactorEvaluator(NamedTuple):
    """Evaluates factors on the columns of a `table`, and on the names in a `namespace`."""

    table: PandasObject
    namespace: Mapping[str, object]
    # A factor that takes values for the rows from outside the table is then a `NotOfTheseRows`.
    needs_own_rows: bool = False

    def __call__(self, factor: FormulaicObject, state: State) -> FactorValues:
        """Evaluate a factor on all rows. Those that lack a column which it uses are missing."""
        columns = self.table[names_used([factor], self.table.columns)]
        complete_rows = np.flatnonzero(columns.notna().all(axis=1))
        try:
            evaluated = self._replace(table=columns)._on_rows(complete_rows, factor, state)
        except ValueError:
            refuse_caret(factor, is_boolean=False)
            raise
        values = evaluated.values
        refuse_caret(factor, is_boolean=values.ndim == 1 and values.dtype.kind == "b")
        if len(complete_rows) == len(columns):
            return evaluated
        if values.ndim == 1 and values.dtype.kind in "biu":  # labels must not become floats
            values = values.convert_dtypes()
        return evaluated._replace(
            values=values.set_axis(complete_rows).reindex(range(len(columns)))
        )

    def _on_rows(self, rows: Indices, factor: FormulaicObject, state: State) -> FactorValues:
        """The values of the complete rows, which a lag must take from the table with its gaps.

        Only a factor that cannot bear the gaps, as `center` cannot, is given those rows alone.
        """
        if len(rows) == len(self.table):
            return self._with_exact_integers(factor, state)
        with contextlib.suppress(ValueError):
            evaluated = self._with_exact_integers(factor, state)
            if not evaluated.is_missing.all():
                return evaluated._replace(values=evaluated.values.iloc[rows])
        return self._replace(table=self.table.iloc[rows])._with_exact_integers(factor, state)

    def _with_exact_integers(self, factor: FormulaicObject, state: State) -> FactorValues:
        """Evaluate a factor so that its integers neither overflow nor lose their last digits.

        Integers of 64 bits may do the first, and floats the second. If the two do not agree,
        Python's own integers decide, which are exact but slow.
        """
        integers = [name for name, dtype in self.table.dtypes.items() if dtype.kind in "iu"]
        if not integers or not is_code(factor):
            return self._evaluate(factor, state)

        def with_type(dtype: type, names: list[str]) -> FactorValues | None:
            table = self.table.astype(dict.fromkeys(names, dtype))
            try:
                return self._replace(table=table)._evaluate(factor, state)
            except ValueError:
                return None

        are_short = self.table[integers].astype(float).abs().max(axis=None) < _EXACT_IN_FLOATS
        in_floats = with_type(float, integers)
        if in_floats is None:  # some must stay integers, as the `k` in `k & 1` must
            integers = [name for name in integers if with_type(float, [name])]
            in_floats = with_type(float, integers)
        try:
            as_given = self._evaluate(factor, state)
        except ValueError:  # as for a negative power
            if in_floats is None:
                raise
            return in_floats
        if not is_real(as_array(as_given.values)):
            return as_given
        if in_floats is None or _agree(as_given, in_floats):
            if not (are_short and _has_huge_integers(in_floats or as_given)):
                return as_given
        elif (exact := with_type(object, integers)) and is_real(as_array(exact.values)):
            return as_given if _agree(as_given, exact) else exact
        elif are_short:
            return in_floats
        raise ValueError(
            f"The term {factor.expr} has long integers, which may overflow or be rounded. "
            "Compute it beforehand, as a column."
        )

    def _evaluate(self, factor: FormulaicObject, state: State) -> FactorValues:
        from formulaic.transforms import TRANSFORMS
        from formulaic.utils.layered_mapping import LayeredMapping
        from formulaic.utils.stateful_transforms import stateful_eval

        names = LayeredMapping(LayeredMapping(self.table, name="data"), self.namespace, TRANSFORMS)
        state = copy.deepcopy(state)
        if is_code(factor):
            try:
                value = stateful_eval(factor.expr, names, {}, state, None)
            except Exception as error:
                problem = f"{type(error).__name__}: {error}"
                if factor.expr.startswith("strata("):  # R's spelling, in a Cox model
                    problem += ". Pass the strata as `absorb`."
                raise ValueError(f"The term {factor.expr} fails. {problem}") from error
        elif factor.expr in names:
            value = names[factor.expr]
        else:
            advice = f" For code, write `I({factor.expr})`." if "." in factor.expr else ""
            raise ValueError(
                f"The formula names {factor.expr}, which is not a column of the data.{advice}"
            )
        metadata = getattr(value, "__formulaic_metadata__", None)
        values = self._by_position(factor, _as_pandas(factor, value), index_of(_unwrapped(value)))
        return FactorValues(values, metadata, state)

    def _by_position(
        self, factor: FormulaicObject, values: PandasObject, index: PandasObject
    ) -> PandasObject:
        """Match a factor's values, which came with this `index` or with None, to the rows."""
        rows = self.table.index
        if index is not None and not index.equals(rows):
            if self.needs_own_rows:
                raise NotOfTheseRows(factor.expr)
            outside = names_used([factor], self.namespace.keys() - set(self.table.columns))
            has_outside_index = any(is_pandas(self.namespace[name]) for name in outside)
            if has_outside_index and len(self.table.columns) and index.is_unique:
                values = values.set_axis(index).reindex(rows)  # pandas has matched them by label
            else:
                check_indexes(f"The term {factor.expr} and the data", index, rows)
        if len(values) != len(rows):
            if self.needs_own_rows:
                raise NotOfTheseRows(factor.expr)
            raise ValueError(
                f"The term {factor.expr} has {len(values):,} value(s) for {len(rows):,} rows."
            )
        return values.reset_index(drop=True)


class NotOfTheseRows(ValueError):
    """A factor's values belong to other rows than the table's. Its argument is the factor."""


def _unwrapped(value: object) -> Any:
    """A value without the wrappers in which formulaic keeps its notes."""
    while hasattr(value, "__formulaic_metadata__"):
        value = value.__wrapped__  # type: ignore[attr-defined]
    return value


def _as_pandas(factor: FormulaicObject, value: object) -> PandasObject:
    """What a factor's code returned, as a Series or as a frame with formulaic's column names."""
    import pandas
    from formulaic.utils.cast import as_columns

    plain = _unwrapped(value)
    if isinstance(plain, pandas.Series | pandas.Categorical | pandas.Index):
        series = pandas.Series(plain)
        return pandas.Series(as_array(series)) if is_of_objects(series) else series
    if isinstance(plain, dict) or np.ndim(plain) == 2:
        columns = as_columns(value if isinstance(plain, np.ndarray) else plain).items()
        visible = {key: _unwrapped(x) for key, x in columns if not str(key).startswith("__")}
        return pandas.DataFrame({key: as_array(column) for key, column in visible.items()})
    if np.ndim(plain) != 1:
        raise ValueError(f"The term {factor.expr} must have a value for each row: {plain!r:.40}.")
    return pandas.Series(as_array(plain))


def _has_huge_integers(evaluated: FactorValues) -> bool:
    """Integers that have overflowed are scattered over the whole of their range."""
    values = as_array(evaluated.values)
    return values.dtype.kind in "iu" and np.abs(1.0 * values).max(initial=0) > 2.0**62


def _agree(first: FactorValues, second: FactorValues | None) -> bool:
    """Whether two evaluations give the same numbers, up to rounding error."""
    if second is None:
        return False
    a, b = as_array(first.values), as_array(second.values)
    if a.shape != b.shape or not is_real(b):
        return False
    return np.allclose(a, b, rtol=_ROUNDING, atol=0, equal_nan=True)
