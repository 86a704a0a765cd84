"""Reads a function's bytecode for what no symbol could notice, such as a write to a global."""

import dis
import functools
import types
from typing import NamedTuple

# What a function does if it has each of these instructions.
_FORBIDDEN_INSTRUCTIONS = {
    "STORE_GLOBAL": "writes to a global",
    "DELETE_GLOBAL": "writes to a global",
    "STORE_ATTR": "sets an attribute",
    "DELETE_ATTR": "sets an attribute",
    "LOAD_BUILD_CLASS": "defines a class",
    **dict.fromkeys(["MATCH_CLASS", "MATCH_SEQUENCE", "MATCH_MAPPING"], "matches on a type"),
}


class ForbiddenAction(NamedTuple):
    """Something that a function does which tracing would get wrong, and its line of source."""

    description: str
    line: int


@functools.lru_cache(maxsize=256)
def find_forbidden_action(code: types.CodeType) -> ForbiddenAction | None:
    """Return the first forbidden action of a function, or else of those defined inside it."""
    instructions = [
        instruction
        for instruction in dis.get_instructions(code)
        if instruction.opname != "EXTENDED_ARG"
    ]
    previous = None
    for i, instruction in enumerate(instructions):
        description = _describe_if_forbidden(instruction, previous, code)
        if description is not None:
            # An instruction may have no line of its own, and then takes that of the next.
            return ForbiddenAction(description, _first_line(instructions[i : i + 2], code))
        previous = instruction
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            action = find_forbidden_action(constant)
            if action is not None:
                return action
    return None


def _describe_if_forbidden(
    instruction: dis.Instruction, previous: dis.Instruction | None, code: types.CodeType
) -> str | None:
    """Return what an instruction does if that is forbidden, and otherwise None."""
    opname = instruction.opname
    if opname in ("STORE_DEREF", "DELETE_DEREF") and instruction.argval in code.co_freevars:
        return "writes to an enclosing variable"
    if opname == "IS_OP" and not _loads_singleton(previous):
        return "uses `is`"
    if opname in ("LOAD_ATTR", "LOAD_METHOD") and instruction.argval.startswith("_"):
        return f"uses `.{instruction.argval}`"  # such attributes of symbols are the compiler's
    return _FORBIDDEN_INSTRUCTIONS.get(opname)


def _loads_singleton(instruction: dis.Instruction | None) -> bool:
    """Return whether an instruction loads a value that is safe to test with `is`.

    That is None, or the built-in that Python 3.14 checks for before it inlines `tuple(generator)`.
    """
    if instruction is None:
        return False
    loads_none = instruction.opname == "LOAD_CONST" and instruction.argval is None
    return loads_none or instruction.opname == "LOAD_COMMON_CONSTANT"


def line_of_use(code: types.CodeType, variable: str) -> int:
    """Return the first line on which a function names a variable, or else the function's own."""
    instructions = dis.get_instructions(code)
    return _first_line([use for use in instructions if use.argval == variable], code)


def _first_line(instructions: list[dis.Instruction], code: types.CodeType) -> int:
    """Return the line of the first of these instructions that has one, or else the function's."""
    for instruction in instructions:
        if instruction.positions and instruction.positions.lineno:
            return instruction.positions.lineno
    return code.co_firstlineno


@functools.lru_cache(maxsize=256)
def without_exception_handlers(code: types.CodeType) -> types.CodeType:
    """Return a copy of the code in which no exception is caught, even by an inner function."""
    constants = tuple(
        without_exception_handlers(constant) if isinstance(constant, types.CodeType) else constant
        for constant in code.co_consts
    )
    return code.replace(co_exceptiontable=b"", co_consts=constants)
