"""How a table of predictors becomes a design matrix, with dummies for the levels of its factors."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastboot._data.arrays import as_array, describe_non_numbers, is_real, reads_as_number
from fastboot._data.coding import coded
from fastboot._data.columns import Values
from fastboot._data.samples import FrameVariable, Variable
from fastboot._regression.tables import columns_of_table, is_categorical
from fastboot._typing import Array, Floats

MOST_LEVELS = 1000
_FEW_LEVELS = 20
_NEARLY_ALL = 0.9  # of the levels; if more are numbers, the others are stray cells


def refuse_too_many_levels(
    name: str, levels: Sequence[Hashable], n_rows: int, is_declared: bool
) -> None:
    """Refuse a factor before its dummies are built.

    Unless it `is_declared` to be a factor, it may have over a few levels only if they average two
    rows each, and are not numbers with a stray cell among them.
    """
    most = MOST_LEVELS
    if not is_declared:
        n_numbers = sum(reads_as_number(str(level)) for level in levels[:MOST_LEVELS])
        has_stray_cell = _NEARLY_ALL * len(levels) < n_numbers < len(levels)
        most = _FEW_LEVELS if has_stray_cell else min(most, max(n_rows // 2, _FEW_LEVELS))
    if len(levels) > most:
        cells = describe_non_numbers(np.fromiter(levels, dtype=object))
        advice = "" if is_declared else f" If it is meant as numbers, convert it: it holds {cells}."
        raise ValueError(
            f"The column {name} is a factor with {len(levels):,} levels in {n_rows:,} rows, and "
            f"the limit is {most:,}.{advice} For fixed effects, use `absorb`."
        )


@dataclass(frozen=True)
class Term:
    """One predictor: a column of numbers, or a factor if it has `levels`."""

    column: Hashable  # its name or position in the table
    name: str
    levels: tuple[Hashable, ...] | None = None
    first: int = 1  # the first level that gets a dummy; 0 if there is no reference level

    @classmethod
    def of(cls, column: Hashable, values: Values) -> "Term":
        """The term for a column. It is a factor if it is categorical, or does not hold numbers."""
        name = f"x{column}" if isinstance(column, int) else str(column)
        if not is_categorical(values):
            array = as_array(values)
            if array.dtype.kind in "mMc":
                raise TypeError(
                    f"The predictor {name} holds {array.dtype}; convert it to real numbers."
                )
            if is_real(array):
                return cls(column, name)
        factor = coded(values)
        levels = tuple(factor.labels[code] for code in factor.order())
        if len(levels) < 2:
            raise ValueError(f"The predictor {name} is a factor with {len(levels)} level(s).")
        refuse_too_many_levels(name, levels, len(values), is_categorical(values))
        return cls(column, name, levels)

    @property
    def names(self) -> list[str]:
        """The names of the term's coefficients."""
        if self.levels is None:
            return [self.name]
        return [f"{self.name}[{level}]" for level in self.levels[self.first :]]

    def coded(self, values: Values) -> Array:
        """Each row's number, or its position among the levels; NaN where it is missing."""
        if self.levels is None:
            array = as_array(values)
            if not is_real(array) or np.isinf(array).any():
                raise ValueError(f"The predictor {self.name} must hold finite numbers.")
            return array
        factor = coded(values)
        position_of = {level: i for i, level in enumerate(self.levels)}
        if unknown := [label for label in factor.labels if label not in position_of]:
            raise ValueError(f"The predictor {self.name} has a new level, {unknown[0]!r}.")
        positions = [position_of[label] for label in factor.labels]
        return np.array([*positions, np.nan])[factor.codes]  # a missing label has the code -1

    def design_columns(self, codes: Floats) -> Floats:
        """The term's columns of the design matrix, from what `coded` gave: (coefficients, n)."""
        if self.levels is None:
            return codes[None]
        dummies = codes == np.arange(self.first, len(self.levels))[:, None]
        return np.where(np.isnan(codes), np.nan, dummies)


@dataclass(frozen=True)
class Predictors:
    """How a table becomes a design matrix, for the data and for new rows alike."""

    terms: tuple[Term, ...]
    intercept: bool
    columns: tuple[Hashable, ...]  # all that the table had
    by_name: bool  # the table was a frame

    @classmethod
    def of(
        cls, table: Variable, intercept: bool, columns: Sequence[Hashable] | None = None
    ) -> "Predictors":
        """Make a term of each of these columns of the table, or by default of them all."""
        available = columns_of_table(table)
        if columns is None:
            columns = list(available)
        if unknown := [column for column in columns if column not in available]:
            raise ValueError(f"`columns` names {unknown}, but `X` has {list(available)!r:.200}.")
        terms = [Term.of(column, available[column]) for column in columns]
        if not terms and not intercept:
            raise ValueError("The model has no predictor and no intercept.")
        factors = [i for i, term in enumerate(terms) if term.levels]
        if factors and not intercept:  # then the first factor needs no reference level
            terms[factors[0]] = replace(terms[factors[0]], first=0)
        return cls(tuple(terms), intercept, tuple(available), isinstance(table, FrameVariable))

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coefficients, with any intercept first."""
        names = ["intercept"] if self.intercept else []
        for term in self.terms:
            names += term.names
        return tuple(names)

    def design_matrix(self, table: Variable) -> Floats:
        """The table's design matrix, of shape (p, n)."""
        return self.expanded(self.coded(table).T)

    def expanded(self, coded: Floats) -> Floats:
        """The design matrix of a table that is `coded`, and transposed to the shape (terms, n)."""
        ones = np.ones((1 if self.intercept else 0, coded.shape[1]))
        return np.concatenate([ones, *map(Term.design_columns, self.terms, coded)])

    def coded(self, table: Variable) -> Floats:
        """The table as numbers, of shape (n, terms), in which a factor is its levels' positions.

        Columns are matched by name if this table and the original are frames, and else by position.
        """
        available = columns_of_table(table)
        if self.terms and not (self.by_name and isinstance(table, FrameVariable)):
            if len(available) != len(self.columns):
                raise ValueError(f"`X` needs {len(self.columns)} column(s), not {len(available)}.")
            available = dict(zip(self.columns, available.values(), strict=True))
        if lacking := [term.column for term in self.terms if term.column not in available]:
            raise ValueError(f"`X` lacks the column(s) {lacking}.")
        codes = [term.coded(available[term.column]) for term in self.terms]
        return np.array(codes, dtype=np.float64).reshape(len(codes), table.n_rows).T

    def for_coded_table(self) -> "Predictors":
        """The predictors that make the same design matrix from a table that `coded` has made."""
        terms = []
        for position, term in enumerate(self.terms):
            levels = None if term.levels is None else tuple(range(len(term.levels)))
            terms.append(replace(term, column=position, levels=levels))
        return Predictors(tuple(terms), self.intercept, tuple(range(len(terms))), by_name=False)
