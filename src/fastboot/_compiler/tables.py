"""Symbols for frames and matrices of drawn rows."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.derived import DerivedRows
from fastboot._compiler.drawn import Drawn, is_column_attribute, require_same_rows
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed
from fastboot._compiler.numbers import NUMBER_TYPES, Number, is_number
from fastboot._compiler.pairs import Pairs, adds_first_axis, look_up_columns
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import DrawnShape, Rows
from fastboot._compiler.symbolic import (
    METHODS,
    Container,
    Function,
    Indexer,
    Symbol,
    Traced,
    as_ufunc,
    operate,
    refuse,
)
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.varying_arrays import VaryingArray

# For each library, the twins of its frames' methods; filled in by the allow-list.
FRAME_METHODS: dict[str, dict[str, Function]] = {"numpy": {}, "pandas": {}, "polars": {}}
# The twins among `METHODS["numpy"]` that can take a matrix.
_MATRIX_METHODS = {"mean", "sum", "var", "std", "min", "max", "dot", "argmax", "argmin"}
_MATRIX_METHODS |= {"ravel", "reshape"}
_ALL_ROWS = slice(None)
COLUMN_TYPES = (Rows, str, *NUMBER_TYPES)  # what can be a new column of a real frame


def drawn_like(values: Container, like: Drawn) -> Drawn:
    """Return the `Rows` or `Table` for a real container whose rows are those of `like`."""
    if len(values) != like._n_rows or len(values.shape) > 2:
        refuse("changes the shape of the rows")
    symbol_type = Rows if len(values.shape) == 1 else Table
    return symbol_type(values, like._sample, like._where, like._n_rows)


class Table(Drawn):
    """A frame or two-dimensional array of the resample, with the drawn rows along axis 0."""

    _description = "the table"
    _priority = 6
    _is_mutable = True
    # Gives a frame that can take a column that follows the resample; set by `extended_frames.py`.
    _as_extended: ClassVar[Callable[["Table"], Traced]]
    _owns_values = False  # it is a new matrix, and no other array can be a view of it

    def _copy(self) -> "Table":
        return Table(self._values, self._sample, self._where, self._n_rows)

    def _apply_row_wise(self, function: Callable[[Container], Container], *key: object) -> Traced:
        """Really apply a function that treats each row by itself, and return rows or a table.

        The result is cached, so `key` must tell this function from every other.
        """
        self._owns_values = False
        result = current_trace().cached(
            lambda: drawn_like(function(self._values), self),
            self._values,
            self._sample,
            self._where,
            *key,
        )
        return result._copy() if isinstance(result, Table) else result

    def _column_named(self, name: Traced) -> Traced:
        """Return a column of a frame."""
        return self._apply_row_wise(lambda frame: frame[name], name)

    def _column_at(self, key: Traced) -> Traced:
        """Return a column of a matrix by its position, or of a frame by its name."""
        return self[:, key] if self._library == "numpy" else self._column_named(key)

    def _columns(self) -> list[Traced]:
        """Return all the columns of a matrix."""
        if self._library != "numpy":
            refuse("uses a frame where only a NumPy matrix is compiled")
        return [self[:, j] for j in range(self._values.shape[1])]

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        left, right = operands[0], operands[-1]
        is_matmul = as_ufunc(function) is np.matmul
        if is_matmul and isinstance(right, FixedArray) and left._library == "numpy":
            if right._shape != left._values.shape[1:]:
                refuse(f"multiplies the table by statistics of shape {right._shape}")
            return functools.reduce(operator.add, map(operator.mul, left._columns(), right))

        if not is_matmul and any(isinstance(operand, Rows) for operand in operands):
            return Pairs._operate(function, operands)  # as in `x[:, None] < x`
        tables = [operand for operand in operands if isinstance(operand, Table)]
        libraries = {table._library for table in tables}
        has_statistics = any(
            isinstance(operand, Number | FixedArray | LazyTable) for operand in operands
        )
        if libraries == {"numpy"} and has_statistics:
            return LazyTable._operate(function, operands)
        if not _is_row_wise_operation(operands, libraries, is_matmul):
            refuse(f"combines {' with '.join(map(describe, operands))}, which is not compiled")

        require_same_rows(tables)
        real_operands = [
            operand._values if isinstance(operand, Table) else real_value(operand)
            for operand in operands
        ]
        key = [getattr(operand, "_values", operand) for operand in operands]
        return tables[0]._apply_row_wise(lambda _: function(*real_operands), function, *key)

    def _with_columns(self, columns: dict[str, Traced]) -> Traced:
        """Return a frame with these columns added, or in place of those with the same names."""
        columns = {name: as_column(column) for name, column in columns.items()}
        if not all(isinstance(column, COLUMN_TYPES) for column in columns.values()):
            return Table._as_extended(self)._with_columns(columns)
        require_same_rows(
            [self, *(column for column in columns.values() if isinstance(column, Rows))]
        )
        real_columns = {
            name: getattr(column, "_values", column) for name, column in columns.items()
        }
        if self._library == "polars":
            return drawn_like(self._values.with_columns(**real_columns), self)
        return drawn_like(self._values.assign(**real_columns), self)

    def __setitem__(self, name: Traced, values: Traced) -> None:
        if self._owns_values and type(name) is tuple and len(name) == 2:
            self._set_entries(name[0], name[1], values)
        elif self._library == "pandas" and isinstance(name, str):
            become(self, self._with_columns({name: values}))
        else:
            refuse("changes the table in place")

    def _set_entries(self, rows: Traced, columns: Traced, values: Traced) -> None:
        """Set one entry in each row of a matrix: `X[:, 2]`, or `X[np.arange(len(X)), labels]`."""
        is_one_column = selects_all(rows) and type(columns) is int
        has_labels = isinstance(columns, Rows) and columns._values.dtype.kind in "iu"
        is_one_each = is_one_column or (has_labels and self._is_own_row_numbers(rows))
        if not is_one_each or not isinstance(values, (Rows, *NUMBER_TYPES)):
            refuse("changes the table in place")
        require_same_rows([self, *(part for part in (columns, values) if isinstance(part, Rows))])
        real_columns, real_values = (getattr(part, "_values", part) for part in (columns, values))
        self._values = self._values.copy()
        self._values[np.arange(self._n_rows), real_columns] = real_values

    def _filter_rows(self, mask: Traced) -> Traced:
        table = self._copy()  # the function may change this one before a column is asked for
        if hasattr(mask, "_pick_rows"):  # as np.argsort gives
            if not mask._picks_several_rows:
                refuse("picks from the table by position")
            return LazyTable(table, lambda key: mask._pick_rows(table._column_at(key)))
        if isinstance(mask, DerivedRows | VaryingArray):  # the mask depends on the resample
            return LazyTable(table, lambda key: table._column_at(key)[mask])
        return super()._filter_rows(mask)

    def _sorted_by(self, by: Traced, ascending: bool) -> "LazyTable":
        """Return a frame with its rows sorted by the column of this name."""
        if not isinstance(by, str):
            refuse(f"sorts by {describe(by)}, where only the name of one column is compiled")
        return SortedTable(self._copy(), self._column_named(by), ascending)

    def __getitem__(self, key: Traced) -> Traced:
        names = key if isinstance(key, list) else [key]
        if self._library != "numpy" and all(isinstance(name, str) for name in names):
            return self._apply_row_wise(lambda frame: frame[real_value(key)], key)
        if self._library == "pandas" and type(key) is int:
            return self._column_named(key)
        if self._library == "pandas" and not isinstance(key, Rows | DerivedRows | VaryingArray):
            refuse("picks from the table by position")
        return self._index(key, None)

    def _index(self, key: Traced, indexer: str | None) -> Traced:
        """Return `table[key]`, or the same through pandas' `indexer`, "loc" or "iloc".

        The key has all the rows or a mask of them, and then perhaps some constant columns.
        """
        rows, *columns = key if type(key) is tuple else (key,)
        if columns and isinstance(columns[0], Rows) and self._is_own_row_numbers(rows):
            # matrix[np.arange(len(matrix)), labels] takes one entry of each row.
            require_same_rows([self, columns[0]])
            return self._apply_row_wise(
                lambda values: values[np.arange(len(values)), columns[0]._values], *columns
            )
        if self._library == "numpy":
            if adds_first_axis(key):
                return Pairs._along_second_axis(self)
            if selects_all(rows) and rows is not Ellipsis and adds_first_axis(tuple(columns)):
                return Pairs._along_first_axis(self)
            if selects_all(rows) and len(columns) == 1 and isinstance(columns[0], Rows):
                return look_up_columns(self, columns[0])
        if indexer == "loc" and hasattr(rows, "_pick_rows"):
            refuse("looks up positions in the index of a resample")
        table = self if selects_all(rows) else self._filter_rows(rows)
        if not columns:  # NumPy gives a view of all the rows, and pandas a new frame
            return self._copy() if table is self and self._library == "pandas" else table
        if isinstance(table, LazyTable):
            if indexer == "iloc":
                refuse("picks columns by position")
            return table[columns[0]]
        real_key = (_ALL_ROWS, *map(real_value, columns))

        def select_columns(values: Container) -> Container:
            return values[real_key] if indexer is None else getattr(values, indexer)[real_key]

        return table._apply_row_wise(select_columns, indexer or "item", *columns)

    def _is_own_row_numbers(self, rows: Traced) -> bool:
        """Return whether this is a matrix, and `rows` is `np.arange(len(matrix))`."""
        return self._library == "numpy" and self._has_count(getattr(rows, "_arange_stop", None))

    def _attribute(self, name: str) -> Traced:
        library = self._library
        if name == "shape":
            return DrawnShape(self._count(), (self._values.shape[1],))
        if name == "ndim":
            return 2
        if name == "height":
            return self._count()
        if name in FRAME_METHODS[library]:
            return functools.partial(FRAME_METHODS[library][name], self)
        if library == "numpy":
            if name == "T":
                return Transposed(self)
            if name in _MATRIX_METHODS:
                return functools.partial(METHODS["numpy"][name], self)
        elif name == "columns":
            return list(self._values.columns)
        elif name == "to_numpy":
            return self._as_matrix
        if library == "pandas":
            if name == "values":
                return self._as_matrix()
            if name == "empty":
                return operate(operator.eq, self._count(), 0)
            if name in ("loc", "iloc"):
                return Indexer(lambda key: self._index(key, name))
            if is_column_attribute(self._values, name):
                return self[name]
        return super()._attribute(name)

    def _as_matrix(self, dtype: Traced = None) -> "Table":
        """The twin of a frame's `to_numpy`. Only that of pandas takes a `dtype`."""
        options = {} if dtype is None else {"dtype": real_value(dtype)}
        return self._apply_row_wise(lambda frame: frame.to_numpy(**options), "to_numpy", dtype)


def as_column(value: Traced) -> Traced:
    """Return a list with an item for each row as rows, and anything else unchanged."""
    return value._as_rows() if hasattr(value, "_as_rows") else value


def _is_row_wise_operation(
    operands: Sequence[Traced], libraries: set[str], is_matmul: bool
) -> bool:
    """Return whether an operation treats each row by itself, and so can be run on the real data.

    `libraries` are those of the tables among the operands.
    """
    max_constant_axes = 2 if is_matmul else 1  # with more, a constant would have rows of its own
    for operand in operands:
        if isinstance(operand, (Table, *NUMBER_TYPES)):
            continue
        if not is_constant(operand) or libraries != {"numpy"}:
            return False
        if np.ndim(real_value(operand)) > max_constant_axes:
            return False
    sums_over_rows = is_matmul and isinstance(operands[-1], Table)
    return not sums_over_rows and len(libraries) == 1 and "polars" not in libraries


def selects_all(key: Traced) -> bool:
    """Return whether an index is `...` or `:`."""
    return key is Ellipsis or (isinstance(key, slice) and key == _ALL_ROWS)


class LazyTable(Symbol):
    """A table whose columns depend on the resample, and are each made when they are asked for.

    `table` is the one that it comes from, and `column_at` makes a column from its position or name.
    """

    _description = "a table that is sorted, or mixed with a statistic"
    _priority = 6.5

    def __init__(self, table: Table, column_at: Callable[[Traced], Traced]) -> None:
        self._table = table
        self._library = table._library
        self._column_at = column_at

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> "LazyTable":
        # The function may change a table before a column of the result is asked for.
        operands = [
            operand._copy() if isinstance(operand, Table) else operand for operand in operands
        ]
        first = next(operand for operand in operands if isinstance(operand, Table | LazyTable))
        table = first._table if isinstance(first, LazyTable) else first
        n_columns = table._values.shape[1]
        if table._library != "numpy" or as_ufunc(function) is np.matmul:
            refuse(f"applies {function.__name__} to {cls._description}")

        @functools.cache
        def column_at(j: int) -> Traced:
            return operate(
                function, *(_operand_for_column(operand, j, n_columns) for operand in operands)
            )

        return LazyTable(table, column_at)

    def _columns(self) -> list[Traced]:
        """Return all the columns of a matrix."""
        return [self._column_at(j) for j in range(self._table._values.shape[1])]

    def _count(self) -> Number:
        """Return the number of rows."""
        first_column = 0 if self._library == "numpy" else self._table._values.columns[0]
        return self._column_at(first_column)._count()

    def __getitem__(self, key: Traced) -> Traced:
        if type(key) is tuple:
            rows, *columns = key
        elif isinstance(key, Symbol):
            rows, columns = key, []
        else:
            rows, columns = _ALL_ROWS, [key]
        is_allowed = (
            (selects_all(rows) or isinstance(rows, Symbol))
            and all(isinstance(column, str | int) for column in columns)
            and not (self._library == "numpy" and type(key) is int)  # that would be a row
        )
        if not is_allowed:
            refuse("picks from the table by position")
        table, column_at = self, self._column_at  # setting a column replaces `_column_at`
        if not selects_all(rows):
            table = LazyTable(self._table, lambda column: column_at(column)[rows])
        return table._column_at(*columns) if columns else table

    def _head(self, n: Traced = 5) -> "LazyTable":
        return LazyTable(self._table, lambda name: self._column_at(name)._by_position(slice(n)))

    def _attribute(self, name: str) -> Traced:
        if self._library == "numpy":
            if name == "shape":
                return DrawnShape(self._count(), (self._table._values.shape[1],))
            if name == "T":
                return Transposed(self)
            if name in ("mean", "sum", "var", "std"):
                return functools.partial(METHODS["numpy"][name], self)
        elif name == "head":
            return self._head
        if self._library == "pandas":
            if name == "loc":
                return self
            if not hasattr(type(self._table._values), name):
                return self._column_at(name)
        return super()._attribute(name)


def become(frame: Symbol, changed: Symbol) -> None:
    """Change a frame's symbol in place, so that every name for it sees a new column."""
    frame.__class__, frame.__dict__ = type(changed), vars(changed).copy()


class SortedTable(LazyTable):
    """A frame whose rows are sorted by `keys`. Its first rows are known even if some keys tie."""

    def __init__(self, table: Table, keys: Rows, ascending: bool) -> None:
        super().__init__(table, lambda name: table._column_named(name)._as_varying(keys, ascending))
        self._keys = keys
        self._ascending = ascending

    def _head(self, n: Traced = 5) -> LazyTable:
        def column_at(name: Traced) -> Traced:
            rows = self._table._column_named(name)
            return rows._pick_sorted(self._keys, self._ascending, slice(n))

        return LazyTable(self._table, column_at)


def table_of_columns(columns: Sequence[Traced], like: Drawn) -> LazyTable:
    """Return the matrix with these columns, which depend on a resample of the rows of `like`."""
    shape_only = np.broadcast_to(0.0, (like._n_rows, len(columns)))
    return LazyTable(
        Table(shape_only, like._sample, like._where, like._n_rows), columns.__getitem__
    )


def _operand_for_column(operand: Traced, j: int, n_columns: int) -> Traced:
    """Return what column `j` of a matrix meets when an operand is broadcast against the matrix."""
    if isinstance(operand, Table | LazyTable):
        table = operand._table if isinstance(operand, LazyTable) else operand
        if table._values.shape[1] != n_columns:
            refuse("broadcasts a table against something other than a value for each column")
        return operand._column_at(j)
    if is_number(operand):
        return operand
    if as_fixed(operand)._shape != (n_columns,):
        refuse("broadcasts a table against something other than a value for each column")
    return as_fixed(operand)[j]


class Transposed(Symbol):
    """`matrix.T`, kept as the list of the matrix's columns. It may be unpacked or multiplied."""

    _description = "the transposed table"
    _priority = 7
    # Gives `X.T @ X` in one reduction, or None for other factors; set by `twins/correlations.py`.
    _gram: ClassVar[Callable[[list[Traced], list[Traced]], Traced]]

    def __init__(self, matrix: Table | LazyTable) -> None:
        self._matrix = matrix
        self._columns = matrix._columns()

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> Traced:
        left, right = operands[0], operands[-1]
        if as_ufunc(function) is not np.matmul:  # as in `column - column.T`
            return Pairs._operate(function, operands)
        if not isinstance(left, cls):
            return super()._operate(function, operands)
        if not isinstance(right, Table | LazyTable):
            return as_fixed([column @ right for column in left._columns])
        right_columns = right._columns()
        gram = cls._gram(left._columns, right_columns)
        if gram is not None:
            return gram
        products = [[column @ other for other in right_columns] for column in left._columns]
        return as_fixed(products)

    def _attribute(self, name: str) -> Traced:
        if name == "dot":
            return functools.partial(operator.matmul, self)
        if name == "T":
            return self._matrix
        return super()._attribute(name)

    def _as_pairs(self) -> Pairs:
        if len(self._columns) != 1 or not isinstance(self._columns[0], Rows):
            refuse(f"computes with {self._description}")
        return Pairs._along_second_axis(self._columns[0])

    def __getitem__(self, index: Traced) -> Traced:
        if type(index) is not int:
            refuse("slices a transposed table")
        return self._columns[index]

    def __iter__(self) -> Iterator[Traced]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)
