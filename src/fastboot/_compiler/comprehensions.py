"""Recompiles a function so that its comprehensions can be run one row at a time.

No symbol can stand for the items of a loop, and from Python 3.12 a list comprehension has no code
object of its own. So `[f(x) for x in rows]` is rewritten in the source, as
`__comprehension__(lambda items: [f(x) for x in items], rows)`, which means the same for any other
iterable. The source is trusted only if it compiles to the very bytecode that the function has.
"""

import __future__

import ast
import copy
import dis
import functools
import linecache
import types
from collections.abc import Sequence

from fastboot._warn import silenced

HOOK = "__comprehension__"
_ITEMS = "__items__"
_Definition = ast.FunctionDef | ast.Lambda
# Inside a lambda, these would bind a name, or suspend a function, other than they did.
_TIED_TO_THEIR_SCOPE = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)


class _Rewriter(ast.NodeTransformer):
    """Routes list comprehensions through the hook, and generators that are passed to a call."""

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        self.generic_visit(node)
        return _through_hook(node)

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.args = [
            _through_hook(argument) if isinstance(argument, ast.GeneratorExp) else argument
            for argument in node.args
        ]
        return node


def _through_hook(node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
    if any(isinstance(part, _TIED_TO_THEIR_SCOPE) for part in ast.walk(node)):
        return node
    outer_loop = node.generators[0]
    iterable, outer_loop.iter = outer_loop.iter, ast.Name(_ITEMS, ast.Load())
    parameters = ast.arguments([], [ast.arg(_ITEMS)], None, [], [], None, [])
    call = ast.Call(ast.Name(HOOK, ast.Load()), [ast.Lambda(parameters, node), iterable], [])
    return ast.fix_missing_locations(ast.copy_location(call, node))


def _inner_codes(code: types.CodeType) -> list[types.CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]


def _has_comprehension(code: types.CodeType) -> bool:
    appends = any(step.opname == "LIST_APPEND" for step in dis.get_instructions(code))
    return (
        appends or code.co_name == "<genexpr>" or any(map(_has_comprehension, _inner_codes(code)))
    )


def _meaning(code: types.CodeType) -> tuple[object, ...]:
    """Return all that decides what some code does, which leaves out its name and its lines."""
    constants = [
        _meaning(constant) if isinstance(constant, types.CodeType) else (type(constant), constant)
        for constant in code.co_consts
    ]
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    return code.co_code, constants, names, counts


@functools.lru_cache(maxsize=16)
def _read_module(source: str) -> tuple[dict[int, list[_Definition]], list[str]]:
    """Return a module's functions by their first lines, and the names that it imports globally."""
    module = ast.parse(source)
    definitions: dict[int, list[_Definition]] = {}
    for node in ast.walk(module):
        if isinstance(node, _Definition):
            first_line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            definitions.setdefault(first_line, []).append(node)
    imported = []
    for statement in module.body:
        if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
            aliases = [node for node in ast.walk(statement) if isinstance(node, ast.alias)]
            imported += [alias.asname or alias.name for alias in aliases if alias.name != "*"]
    return definitions, imported


def _compile_alone(
    definition: _Definition, like: types.CodeType, imported: Sequence[str]
) -> types.CodeType:
    """Compile one function, inside another whose parameters are the free variables of `like`."""
    imports = "".join(f"import {name}\n" for name in imported)
    module = ast.parse(f"{imports}def outer({', '.join(like.co_freevars)}): pass")
    outer = module.body[-1]
    assert isinstance(outer, ast.FunctionDef)
    if isinstance(definition, ast.Lambda):
        outer.body = [ast.copy_location(ast.Expr(definition), definition)]
    else:
        outer.body = [copy.copy(definition)]
        outer.body[0].name = _ITEMS  # type: ignore[attr-defined]  # its own name may be a global
    flags = like.co_flags & __future__.annotations.compiler_flag
    compiled = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
    code = _inner_codes(_inner_codes(compiled)[-1])[-1]  # any earlier ones belong to its defaults
    return code.replace(co_name=like.co_name, co_qualname=like.co_qualname)


@functools.lru_cache(maxsize=256)
def with_comprehension_hook(code: types.CodeType) -> types.CodeType:
    """Return the code with its comprehensions rewritten, or unchanged if its source is unknown."""
    if not _has_comprehension(code):
        return code
    source = "".join(linecache.getlines(code.co_filename))
    try:
        with silenced():  # Python has given any warnings about this source already
            definitions, imported = _read_module(source)
            for definition in definitions.get(code.co_firstlineno, []):
                # A method of an imported name compiles to other bytecode. A notebook compiles each
                # statement by itself, and so knows of no imports.
                for names in (imported, []):
                    if _meaning(_compile_alone(definition, code, names)) == _meaning(code):
                        rewritten = _Rewriter().visit(copy.deepcopy(definition))
                        return _compile_alone(rewritten, code, names)
    except SyntaxError:  # the file has changed, or is not plain Python
        pass
    return code
