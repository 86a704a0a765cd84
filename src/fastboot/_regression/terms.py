"""Reads the names of coefficients as the terms of a model, for contrasts and joint tests."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fastboot._regression.formulas.formula import Formula
from fastboot._typing import Floats

Contrast = Mapping[str, float]  # a weight for some of the coefficients, by name
ToTest = str | Contrast | Iterable[str | Contrast]


def contrast_matrix(contrasts: Sequence[str | Contrast], names: Sequence[str]) -> Floats:
    """A row of weights on all the coefficients for each contrast. A name has a weight of 1."""
    matrix = np.zeros((len(contrasts), len(names)))
    for row, contrast in zip(matrix, contrasts, strict=True):
        weights = contrast if isinstance(contrast, Mapping) else {contrast: 1}
        for name, weight in weights.items():
            if name not in names:
                raise KeyError(f"The fit has no coefficient {name!r}; it has {names!r:.300}.")
            row[names.index(name)] = weight
    if not len(matrix) or not np.isfinite(matrix).all() or not matrix.any(axis=1).all():
        raise ValueError("A contrast needs finite weights, at least one of which is not 0.")
    return matrix


def matrix_to_test(requested: ToTest, names: Sequence[str]) -> Floats:
    """As `contrast_matrix`, where a factor or a formula's term stands for all its coefficients."""
    expanded: list[str | Contrast] = []
    for item in [requested] if isinstance(requested, str | Mapping) else requested:
        factors = sorted(_factors_of(str(item)))
        of_term = [name for name in names if sorted(_factors_of(name)) == factors]
        names_one_coefficient = item in names or "[" in str(item)
        if of_term and not names_one_coefficient:
            expanded += of_term
        else:
            expanded.append(item)
    return contrast_matrix(expanded, names)


def _factors_of(name: str) -> dict[str, str | None]:
    """The factors in a coefficient's name, with their levels: "C(g)[T.b]: x" has g and x."""
    factors = {}
    for factor, level in re.findall(r"((?:\(.*?\)(?=[\[:]|$)|[^:\[])+)(?:\[(.*?)\](?=:|$))?", name):
        bare = re.sub(r"^C\((\w+)\)$", r"\1", re.sub(r"\s", "", factor))
        factors[bare] = level or None
    return factors


def levels_held(matrix: Floats, names: Sequence[str], formula: Formula | None) -> tuple[str, ...]:
    """A sentence on where an effect is tested, if it is in an interaction that is left in."""
    if formula is None:
        return ()
    terms = [_factors_of(name) for name in names]
    tested_terms = [term for i, term in enumerate(terms) if matrix[:, i].any()]
    other_terms = [term for term in terms if term not in tested_terms]
    held: dict[str, set[str | None]] = {}
    for tested in tested_terms:
        for term in other_terms:
            if tested.keys() < term.keys():
                for factor in (factor for factor in term if factor not in tested):
                    held.setdefault(factor, set()).add(term[factor])
    if not held:
        return ()
    where = " and ".join(_where_columns_vanish(*pair, formula) for pair in held.items())
    return (f"The model has an interaction, so this effect is tested {where}.",)


def _where_columns_vanish(factor: str, levels: set[str | None], formula: Formula) -> str:
    named = [level for level in levels if level]
    if not named:
        return f"at {factor} = 0"
    if all(level.startswith(("S.", "H.", "D.")) for level in named):  # contrasts that sum to 0
        return f"on average over the levels of {factor}"
    if not all(level.startswith("T.") for level in named):
        return f"where the columns of {factor} are 0"
    column = re.sub(r"^C\((\w+),.*", r"\1", factor)
    values = formula.table[column].dropna().unique() if column in formula.table else []
    others = [value for value in values if f"T.{value}" not in named]
    return f"at {column} = {others[0]}" if len(others) == 1 else f"at the first level of {factor}"
