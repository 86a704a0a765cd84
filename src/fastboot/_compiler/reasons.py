"""Words the reason why a function is not compiled: what it does, in which step, and on which line.

A *step* is a call of a library's function or method, or an operator. Each twin runs under the name
of its step, so the stack shows both that name and the line of the user's code.
"""

import inspect
import reprlib
import sys
import traceback
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, NamedTuple

from fastboot._statistics.expression import NotCompiled

Function = Callable[..., Any]
_Stack = Iterable[tuple[FrameType, int]]  # frames with their lines, from the innermost outward

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class RaisedByUser(Exception):
    """Stands for any exception that the user's function raises itself."""


class RefusedAtLine(NotCompiled):
    """A refusal of code that has not run yet, whose line is therefore not on the stack."""

    def __init__(self, reason: str, line: int, function_name: str) -> None:
        super().__init__(f"{reason} (line {line}, in {function_name})")


class UserGlobals(dict[str, Any]):
    """The globals of a traced function. They tell its frames from those of the twins."""


class _Call(NamedTuple):
    """A call of a twin, under the name of the step that it stands for."""

    name: str
    twin: Function
    arguments: tuple[object, ...]
    options: dict[str, object]


def named(name: str, twin: Function) -> Function:
    """Return a function that calls the twin, and that reasons refer to by this name."""
    return lambda *arguments, **options: _run(_Call(name, twin, arguments, options))


def _run(call: _Call) -> Any:
    """Make the call. `_read_stack` finds it in this function's frame."""
    return call.twin(*call.arguments, **call.options)


def positional_names(function: Function) -> list[str]:
    """Return the names of the parameters that a function takes by position, in order."""
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind in _POSITIONAL]


def describe(value: object) -> str:
    """Return a few words for a symbol or an ordinary value."""
    if hasattr(value, "_description"):
        return str(value._description)
    if value is None or isinstance(value, str | int | float):
        return reprlib.repr(value)
    return "a function" if callable(value) else f"a {type(value).__name__}"


def with_location(reason: str) -> str:
    """Add to a reason the step and the line that are being traced now."""
    return _located(reason, *_read_stack(traceback.walk_stack(sys._getframe())))


def describe_failure(error: Exception) -> str:
    """Return why tracing stopped with this error, and where."""
    if isinstance(error, RefusedAtLine):
        return str(error)
    calls, line = _read_stack(reversed(list(traceback.walk_tb(error.__traceback__))))
    if isinstance(error, NotCompiled):
        reason = str(error)
    elif isinstance(error, RaisedByUser):
        reason = "it raises an error"
    elif isinstance(error, RecursionError):
        reason = "its calls nest too deeply"
    elif calls:
        reason = _describe_unsupported(calls)
    elif isinstance(error, AssertionError):
        reason = "it fails an assertion"
    else:
        reason = f"tracing it raised {error!r}"
    return _located(reason, calls, line)


def _read_stack(stack: _Stack) -> tuple[list[_Call], str]:
    """Return the calls of twins inside the user's innermost line, and that line, if there is one.

    The calls run from the innermost outward, so the last is the step that the user wrote.
    """
    calls: list[_Call] = []
    for frame, line in stack:
        if isinstance(frame.f_globals, UserGlobals):
            return calls, f"line {line}, in {frame.f_code.co_name}"
        if frame.f_code is _run.__code__:
            calls.append(frame.f_locals["call"])
    return calls, ""


def _located(reason: str, calls: list[_Call], line: str) -> str:
    """Add the line to a reason, and also the step unless the reason names it already."""
    step = calls[-1].name if calls and calls[-1].name not in reason else ""
    if step and line:
        return f"{reason} ({step} on {line})"
    if step:
        return f"{reason} (in {step})"
    return f"{reason} ({line})" if line else reason


def _describe_unsupported(calls: list[_Call]) -> str:
    """Return the reason for a twin that failed without giving one.

    That is the argument for which it has no parameter, or else all that the user passed to it.
    """
    for call in calls:
        mismatch = _describe_mismatch(call)
        if mismatch is not None:
            return mismatch
    name, _, arguments, options = calls[-1]
    passed = list(map(describe, arguments))
    passed += [f"`{option}` as {describe(value)}" for option, value in options.items()]
    return f"{name} is not compiled for {' and '.join(passed) or 'these values'}"


def _describe_mismatch(call: _Call) -> str | None:
    """Return which argument of a call does not fit its twin's parameters, or None if all do."""
    try:
        parameters = inspect.signature(call.twin).parameters
    except ValueError:  # some of Python's built-ins have no signature
        return None
    kinds = {parameter.kind for parameter in parameters.values()}
    unknown = [option for option in call.options if option not in parameters]
    if unknown and inspect.Parameter.VAR_KEYWORD not in kinds:
        return f"it passes `{unknown[0]}` to {call.name}, which is not compiled"
    names = positional_names(call.twin)
    surplus = call.arguments[len(names) :]
    if surplus and inspect.Parameter.VAR_POSITIONAL not in kinds:
        return f"it passes {describe(surplus[0])} to {call.name} by position, which is not compiled"
    for name in names[len(call.arguments) :]:
        if name not in call.options and parameters[name].default is inspect.Parameter.empty:
            return f"it calls {call.name} without `{name}`, which is not compiled"
    return None
