"""The design matrix of a formula, which the real library makes once from the rows of the data.

That is right for every resample if each term treats a row by itself. So a formula may hold only
columns, constants, arithmetic, NumPy's ufuncs and the library's ways to name a factor. A resample
that lacks a level then has a singular design, which is a hazard unless the fit is penalised.
"""

import ast
from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple, NoReturn

import numpy as np

from fastboot._compiler.drawn import Drawn, require_same_rows
from fastboot._compiler.extended_frames import ExtendedFrame
from fastboot._compiler.fitted_rows import FittedRows
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import Container, Traced, refuse
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins.models.matrices import ModelMatrix, fitted_column

_ROW_WISE_CALLS = {"C", "I", "Q", "Treatment", "Sum", "Helmert", "Diff"}
_PLAIN_SYNTAX = (
    ast.BinOp,
    ast.UnaryOp,
    ast.Compare,
    ast.List,
    ast.Tuple,
    ast.Constant,
    ast.keyword,
)
# These join the terms of a formula. Any other operator is Python's, and computes a term.
_FORMULA_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UAdd, ast.USub)
_MIXES_ROWS = (ast.MatMult, ast.In, ast.NotIn, ast.Is, ast.IsNot)

# Makes a real frame's design matrix, as a frame that keeps the index of each row that it has.
Encoder = Callable[[Container], Container]


class Variables(NamedTuple):
    """The columns that one side of a formula reads."""

    names: list[str]
    transformed: set[str]  # those in a call or a comparison, say, which may not enter linearly

    @classmethod
    def of(cls, side: str, columns: Collection[Hashable]) -> "Variables":
        """Refuse any term that is not known to treat each row by itself."""
        try:  # an interaction reads as a product
            tree = ast.parse(" ".join(side.replace(":", "*").split()), mode="eval")
        except SyntaxError:
            refuse(f"has the formula {side.strip()!r}, whose syntax is not compiled")
        variables = cls([], set())
        variables._read(tree.body, columns, is_transformed=False)
        return variables

    def _read(self, node: ast.AST, columns: Collection[Hashable], is_transformed: bool) -> None:
        def refuse_term() -> NoReturn:
            refuse(f"has `{ast.unparse(node)}` in a formula, which is not compiled")

        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call):
            function, children = ast.unparse(node.func), [*node.args, *node.keywords]
            module, _, name = function.rpartition(".")
            ufunc = getattr(np, name, None) if module == "np" else None
            is_ufunc = isinstance(ufunc, np.ufunc) and ufunc.signature is None
            if not (function in _ROW_WISE_CALLS or is_ufunc) or (module or name) in columns:
                refuse_term()
            if function == "Q":  # it quotes a column's name
                self._read(ast.Name(ast.literal_eval(node.args[0])), columns, is_transformed)
            is_transformed = True
        elif isinstance(node, ast.Name):
            if node.id in columns:
                if node.id not in self.names:
                    self.names.append(node.id)
                if is_transformed:
                    self.transformed.add(node.id)
            elif node.id not in _ROW_WISE_CALLS:
                refuse_term()
        elif not isinstance(node, _PLAIN_SYNTAX) or any(
            isinstance(c, _MIXES_ROWS) for c in children
        ):
            refuse_term()
        elif isinstance(node, ast.Compare | ast.BinOp | ast.UnaryOp):
            is_transformed |= not isinstance(getattr(node, "op", None), _FORMULA_OPERATORS)
        for child in children:
            if isinstance(child, ast.expr | ast.keyword):
                self._read(child, columns, is_transformed)


class FormulaFrame:
    """The columns of a frame of drawn rows that a formula reads.

    `real` has the rows inside the mask, indexed by their numbers. A column that follows the
    resample is in `varying`, and is 0 in `real`.
    """

    def __init__(self, data: Traced, variables: Variables) -> None:
        current_trace().require_no_batch()
        self.rows: Drawn = require_frame(data)._copy()
        self.varying: dict[str, FittedRows] = {}
        real = self.rows._values[[]]
        for name in variables.names:
            column = data[name]
            if isinstance(column, Rows):
                require_same_rows([self.rows, column])
            elif name in variables.transformed:
                refuse(f"transforms {name!r} in a formula, although it follows the resample")
            else:
                self.varying[name] = fitted_column(column, self.rows)
                if column._scalar_type is not np.float64:
                    refuse(f"has {name!r} in a formula, which follows the resample and is no float")
            real = real.assign(**{name: column._values if isinstance(column, Rows) else 0.0})
        self.real = real.reset_index(drop=True).iloc[self.rows._row_numbers()]

    def matrix(self, design: Container, encode: Encoder, drops_rows: bool) -> ModelMatrix:
        """Return the predictors, given the `design` that `encode` makes of the real frame.

        The rows that the design lacks are NaN, or are left out if it `drops_rows`.
        """
        rows, n_rows = self.rows, self.rows._n_rows
        if drops_rows and len(design) < len(self.real):
            is_kept = np.isin(np.arange(n_rows), design.index)
            rows = Table(rows._values, rows._sample, is_kept, n_rows)

        def all_rows(encoded: Container) -> Container:
            matrix = np.full((encoded.shape[1], n_rows), np.nan)
            matrix[:, encoded.index] = encoded.to_numpy(np.float64).T
            return matrix

        fixed = all_rows(design)
        if not self.varying:
            return ModelMatrix(rows, fixed)
        if rows is not self.rows:
            refuse("drops rows with missing values beside a column that follows the resample")

        # The design is linear in each such column, so its values at 0 and at 1 give all the others.
        slopes = {
            name: all_rows(encode(self.real.assign(**{name: 1.0}))) - fixed for name in self.varying
        }
        if len(slopes) > 1:
            at_ones = all_rows(encode(self.real.assign(**dict.fromkeys(slopes, 1.0))))
            if not np.allclose(at_ones, fixed + sum(slopes.values()), atol=0, equal_nan=True):
                refuse("has an interaction of columns that follow the resample")
        matrix, varying = ModelMatrix(rows, fixed), {}
        for name, slope in slopes.items():
            for j in np.flatnonzero(np.nan_to_num(slope).any(axis=1)).tolist():
                varying[j] = matrix.column(slope[j]) * self.varying[name]
        return ModelMatrix(rows, fixed, varying)


def require_frame(data: Traced) -> Table:
    """Return the table of drawn rows that is, or lies behind, a pandas frame."""
    table = data._table if isinstance(data, ExtendedFrame) else data
    if not isinstance(table, Table) or table._library != "pandas":
        refuse(f"fits {describe(data)}, where only a pandas frame of the rows is compiled")
    return table


def column_names(data: Traced) -> list[Hashable]:
    return data._names if isinstance(data, ExtendedFrame) else list(require_frame(data)._values)
