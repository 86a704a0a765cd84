"""Parses a formula, and refuses the spellings that would quietly mean something else."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

# A term, a factor, a node of the parse tree or a model's specification. formulaic has no types.
FormulaicObject = Any

_QUOTED_NAME = r"""`(.*?)`|Q\(['"](.*?)['"]\)"""
_QUOTED = r"""`.*?`|'.*?'|".*?\""""
_KEYWORD = r"\w+\s*=(?!=)"


class Terms(NamedTuple):
    """The parts of a formula. A term is a product of factors, each a name or some code."""

    response: list[FormulaicObject]
    predictors: list[FormulaicObject]  # with the intercept, if there is one
    offsets: list[FormulaicObject]  # each has one factor, the code inside `offset(...)`

    def all(self) -> list[FormulaicObject]:
        return [*self.response, *self.predictors, *self.offsets]


def parse(text: str, names_for_dot: Sequence[str], has_offset_function: bool) -> Terms:
    """The terms of a formula, in which a dot stands for `names_for_dot`.

    `offset(...)` marks an offset, unless the user has a function of that name.
    """
    try:
        import formulaic
    except ImportError as error:
        raise ImportError("Formulas need formulaic: install fastboot's extra `formula`.") from error
    with plain_errors(text):
        parsed = formulaic.Formula.from_spec(text, context=_dot_means(names_for_dot))
    if not hasattr(parsed, "lhs"):
        raise ValueError(f"The formula {text!r} needs a response, as in 'y ~ x'.")
    if isinstance(parsed.rhs, tuple):
        raise ValueError(f"The formula {text!r} has a `|`. Pass fixed effects as `absorb`.")
    predictors, offsets = [], []
    for term in parsed.rhs:
        marked = [factor for factor in term.factors if _is_offset(factor)]
        if has_offset_function or not marked:
            predictors.append(term)
        elif len(term.factors) > 1:
            raise ValueError(f"In the formula {text!r}, an offset is in the interaction {term}.")
        else:
            code = "I" + marked[0].expr.removeprefix("offset")
            offsets.append(type(term)([type(marked[0])(code, eval_method="python")]))
    return Terms(list(parsed.lhs), predictors, offsets)


def _dot_means(names: Sequence[str]) -> dict[str, object]:
    return {"__formulaic_variables_available__": list(names)}


def _is_offset(factor: FormulaicObject) -> bool:
    return is_code(factor) and factor.expr.startswith("offset(")


def is_code(factor: FormulaicObject) -> bool:
    """Whether a factor is Python code, and not just a name or a number."""
    return factor.eval_method.value == "python"


def refuse_lost_arithmetic(text: str, names_for_dot: Sequence[str]) -> None:
    """Outside `I(...)`, operators join and remove terms, so some arithmetic has no effect."""
    from formulaic.parser import DefaultFormulaParser

    tree = DefaultFormulaParser().get_ast(text, context=_dot_means(names_for_dot))
    if any(node.operator.symbol == "-" for node in _operations(tree.args[0])):
        raise ValueError(
            f"In the formula {text!r}, a minus removes a term and does not subtract. For a "
            f"difference, write `I({text.partition('~')[0].strip()})`."
        )
    for node in _operations(tree):
        symbol, operands = node.operator.symbol, node.args
        if symbol == "-" and any(name.startswith("offset(") for name in _leaves(operands[-1])):
            raise ValueError(
                f"In the formula {text!r}, a minus removes a term. To subtract an offset, write "
                "`+ offset(-z)`."
            )
        if len(operands) != 2:
            continue
        left, right = map(_variables_in, operands)
        if symbol == "/" and not (left and right):
            raise ValueError(
                f"In the formula {text!r}, `/` nests terms and does not divide. For a quotient, "
                "write `I(1 / z)`."
            )
        squared: set[str] = set()
        if symbol in ("**", "^") and len(left) == 1:
            squared = left
        elif symbol in ("*", ":"):
            squared = _multiplied(operands[0], symbol) & _multiplied(operands[1], symbol)
        if squared:
            variable = min(squared)
            raise ValueError(
                f"In the formula {text!r}, `{symbol}` makes interactions, and does not multiply "
                f"{variable} by itself. For a square, write `I({variable}**2)`."
            )


def _multiplied(node: FormulaicObject, symbol: str) -> set[str]:
    """The variables that a chain of this one operator joins, as in `a * b * c`."""
    if hasattr(node, "args") and node.operator.symbol == symbol:
        return {variable for operand in node.args for variable in _multiplied(operand, symbol)}
    variables = _variables_in(node)
    return variables if len(variables) == 1 else set()


def _leaves(node: FormulaicObject) -> list[str]:
    """The names, numbers and pieces of code in a parse tree."""
    nodes = [node, *(operand for parent in _operations(node) for operand in parent.args)]
    return [str(leaf) for leaf in nodes if not hasattr(leaf, "args")]


def _operations(node: FormulaicObject) -> Iterator[FormulaicObject]:
    """The nodes of a parse tree that apply an operator to something."""
    pending = [node]  # no recursion, since a long sum of terms is a deep tree
    while pending:
        node = pending.pop()
        if arguments := getattr(node, "args", None):
            yield node
            pending += arguments


def _variables_in(node: FormulaicObject) -> set[str]:
    """Up to two of the names or pieces of code in a parse tree. A dot counts as two."""
    variables: set[str] = set()
    pending = [node]
    while pending and len(variables) < 2:
        node = pending.pop()
        if hasattr(node, "args"):
            pending += node.args
            if node.operator.symbol == ".":
                return {".", ".."}
        elif node.kind.value != "value":
            variables.add(str(node))
    return variables


def refuse_caret(factor: FormulaicObject, is_boolean: bool) -> None:
    """In code, `^` is Python's exclusive or. It can be meant so only between conditions."""
    code = re.sub(_QUOTED, "x", factor.expr) if is_code(factor) else ""
    if re.search(r"\^[\s+-]*[\d.]", code) or ("^" in code and not is_boolean):
        raise ValueError(
            f"In the term {factor.expr}, `^` is Python's exclusive or. For a power, write "
            f"`{factor.expr.replace(' ^ ', '**')}`. For an exclusive or, write `a != b`."
        )


def names_used(factors: Iterable[FormulaicObject], names: Iterable[Hashable]) -> list[str]:
    """Those of the names that are some of these factors, or variables in a factor's code."""
    named: set[str] = set()
    code = ""
    for factor in factors:
        if is_code(factor):
            named.update(map("".join, re.findall(_QUOTED_NAME, factor.expr)))
            code += " " + re.sub(f"{_QUOTED}|{_KEYWORD}", " ", factor.expr)
        elif factor.eval_method.value == "lookup":
            named.add(factor.expr)
    candidates = [name for name in names if isinstance(name, str)]
    if not code:
        return [name for name in candidates if name in named]
    # A name such as "a.b" is taken out of the code, longest first, so that "a" is not found in it.
    for name in sorted((name for name in candidates if "." in name), key=len, reverse=True):
        if _is_variable_in(name, code):
            named.add(name)
            code = code.replace(name, " ")
    return [name for name in candidates if name in named or _is_variable_in(name, code)]


def _is_variable_in(name: str, code: str) -> bool:
    """Whether the name occurs as a whole word that is neither an attribute nor called."""
    return name in code and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w(])", code) is not None


def factors_of(terms: Iterable[FormulaicObject]) -> list[FormulaicObject]:
    """The distinct factors of some terms, other than plain numbers."""
    factors = (factor for term in terms for factor in term.factors)
    return [factor for factor in dict.fromkeys(factors) if factor.eval_method.value != "literal"]


@contextmanager
def plain_errors(text: str) -> Iterator[None]:
    """Turn formulaic's errors into short ValueErrors."""
    import formulaic.errors

    try:
        yield
    except formulaic.errors.FormulaicError as error:
        raise ValueError(f"In the formula {text!r}: {str(error).splitlines()[0]}") from None
