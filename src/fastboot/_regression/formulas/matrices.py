"""Makes the columns of a formula's terms from the values of their factors."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastboot._data.arrays import as_array
from fastboot._regression.formulas.factors import FactorValues
from fastboot._regression.formulas.frames import PandasObject
from fastboot._regression.formulas.syntax import FormulaicObject, factors_of
from fastboot._regression.predictors import refuse_too_many_levels
from fastboot._typing import Indices


class Matrix(NamedTuple):
    """The columns of some terms, and formulaic's record of how they were encoded."""

    columns: PandasObject  # a frame of floats, which is NaN in the rows that were not used
    encodings: FormulaicObject


def fitted_matrix(
    terms: Sequence[FormulaicObject], values: Mapping[str, FactorValues], rows: Indices, n_rows: int
) -> Matrix:
    """Encode these rows, out of `n_rows`. A factor has only the levels that occur in them."""
    from formulaic import ModelSpec
    from formulaic.formula import SimpleFormula

    n_levels = {}
    for factor in factors_of(terms):
        evaluated = values[factor.expr]
        if _is_categorical(evaluated):
            column = evaluated.values.iloc[rows]
            is_declared = evaluated.is_declared_categorical or column.dtype == "category"
            labels = list(column.unique())
            refuse_too_many_levels(factor.expr, labels, len(rows), is_declared)
            n_levels[factor.expr] = len(labels)
    for term in terms:
        n_cells = math.prod(n_levels.get(factor.expr, 1) for factor in term.factors)
        if n_cells > max(len(rows), 1):
            raise ValueError(f"The term {term} has {n_cells:,} cells, but only {len(rows):,} rows.")
    by_name = SimpleFormula([_of_names(term) for term in terms], _ordering="none")
    return encoded_matrix(ModelSpec(formula=by_name), values, rows, n_rows)


def encoded_matrix(
    encodings: FormulaicObject, values: Mapping[str, FactorValues], rows: Indices, n_rows: int
) -> Matrix:
    """Encode these rows, with any levels and contrasts that the `encodings` have already."""
    import pandas

    factors = {f.expr: values[f.expr] for f in factors_of(encodings.formula)}
    _refuse_new_levels(encodings, factors, rows)
    context = {name: _for_formulaic(name, evaluated, rows) for name, evaluated in factors.items()}
    matrix = encodings.get_model_matrix(pandas.DataFrame(index=range(len(rows))), context=context)
    _refuse_new_levels(matrix.model_spec, factors, rows)  # only now has it `C(g, levels=...)`
    columns = pandas.DataFrame(matrix).astype(float).set_axis(rows)
    return Matrix(columns.reindex(range(n_rows)), matrix.model_spec)


def _of_names(term: FormulaicObject) -> FormulaicObject:
    """The term with each piece of code as a name, under which its values can be looked up."""
    factors = [
        factor
        if factor.eval_method.value == "literal"
        else type(factor)(factor.expr, eval_method="lookup")
        for factor in term.factors
    ]
    return type(term)(factors)


def _is_categorical(evaluated: FactorValues) -> bool:
    values = evaluated.values
    if values.ndim > 1:
        return False
    return evaluated.is_declared_categorical or values.dtype.kind not in "biufcmM"


def _for_formulaic(name: str, evaluated: FactorValues, rows: Indices) -> FormulaicObject:
    """These rows of a factor, as floats or as a Categorical, with formulaic's notes on it."""
    from formulaic.materializers import FactorValues as WithMetadata

    values, metadata = evaluated.values.iloc[rows].reset_index(drop=True), evaluated.metadata
    if _is_categorical(evaluated):
        values = values.astype("category").cat.remove_unused_categories()
        return WithMetadata(values, metadata) if evaluated.is_declared_categorical else values
    numbers = as_array(values)
    if numbers.dtype.kind in "mM":
        raise TypeError(f"{name} holds times; convert it to numbers.")
    if numbers.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {numbers.dtype}; convert it to real numbers.")
    numbers = numbers.astype(np.float64)  # so that products of factors cannot overflow
    plain = numbers if numbers.ndim == 1 else dict(zip(values.columns, numbers.T, strict=True))
    return plain if metadata is None else WithMetadata(plain, metadata)


def _refuse_new_levels(
    encodings: FormulaicObject, factors: Mapping[str, FactorValues], rows: Indices
) -> None:
    """formulaic would only warn of such a level, and take it for the reference level."""
    for name, (_, state) in encodings.encoder_state.items():
        if name not in factors:
            continue
        evaluated = factors[name]
        if "categories" in state and evaluated.values.ndim == 1:
            known = set(state["categories"])
            for level in evaluated.values.iloc[rows].unique().tolist():
                if level not in known:
                    raise ValueError(f"{name} has a level that the fit lacks, {level!r}.")
        elif _is_categorical(evaluated) and not evaluated.is_declared_categorical and len(rows):
            raise ValueError(f"{name} must hold numbers, as it did in the fit.")
