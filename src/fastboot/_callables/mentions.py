"""Finds whether a function uses one of scikit-learn's metrics or group splitters.

No trial can tell that, so this follows the names in the function's code.
"""

import contextlib
import inspect
import itertools
import sys
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import TypeGuard

from fastboot._statistics.builtin import Builtin, is_metric

_SEARCH_DEPTH = 4  # references that are followed in a chain, starting from the statistic
_MOST_ITEMS_SEARCHED = 50  # of a dict, list or tuple
_LIBRARIES = {"builtins", "numpy", "scipy", "pandas", "polars", "sklearn", "statsmodels"}
_MODULES_OF_METRICS = ("sklearn.metrics", "fastboot.stat")

_GROUP_SPLITTERS = {
    "GroupKFold",
    "StratifiedGroupKFold",
    "GroupShuffleSplit",
    "LeaveOneGroupOut",
    "LeavePGroupsOut",
}


def metrics_used(function: object) -> set[str]:
    """The names of the metrics that a function is or mentions: scikit-learn's, or `fb.stat.auc`."""
    names = set()
    for reached in _reachable_from(function):
        if isinstance(reached, Builtin):
            if reached.name == "auc":
                names.add(reached.name)
        elif isinstance(reached, FunctionType) and is_metric(reached):
            names.add(reached.__name__)
    return names


def splits_by_group(function: object) -> bool:
    """Whether a function mentions cross-validation with folds of whole groups."""
    names: set[str] = set()
    for reached in _reachable_from(function):
        names.add(reached.__name__ if isinstance(reached, type) else type(reached).__name__)
        if _is_written_by_user(reached):
            names.update(
                name for code in _with_nested_code(reached.__code__) for name in code.co_names
            )
    return bool(names & _GROUP_SPLITTERS)


def _reachable_from(start: object) -> list[object]:
    """This object, and all those that a call of it could use, within a few references."""
    reached_by_id, newest = {id(start): start}, [start]
    for _ in range(_SEARCH_DEPTH):
        holders, newest = newest, []
        for holder in holders:
            for held in _held_by(holder):
                if id(held) not in reached_by_id:
                    reached_by_id[id(held)] = held
                    newest.append(held)
    return list(reached_by_id.values())


def _held_by(value: object) -> list[object]:
    """The objects that a call of this one could use next. Libraries' code is not entered."""
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return list(filter(callable, itertools.islice(items, _MOST_ITEMS_SEARCHED)))
    function, instance = value, None
    if isinstance(value, MethodType):
        function, instance = value.__func__, value.__self__
    elif callable(value) and not isinstance(value, FunctionType | Builtin):
        function, instance = type(value).__call__, value
    return _held_by_function(function, instance) if _is_written_by_user(function) else []


def _held_by_function(function: FunctionType, instance: object) -> list[object]:
    """The objects that a user's function refers to. `instance` is its `self`, or None."""
    codes = list(_with_nested_code(function.__code__))
    names = {name for code in codes for name in code.co_names}

    held = [function.__globals__[name] for name in names if name in function.__globals__]
    held += function.__defaults__ or ()
    held += (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a cell may still be empty
            held.append(cell.cell_contents)
    if instance is not None:
        held.append(function)
        for name in names:
            attribute = inspect.getattr_static(instance, name, None)
            is_method = _is_written_by_user(attribute)
            held.append(MethodType(attribute, instance) if is_method else attribute)

    constants = [constant for code in codes for constant in code.co_consts]
    strings = {value for value in held + constants if type(value) is str}
    held = [_entries_named(value, strings) if type(value) is dict else value for value in held]

    # A metric may be reached as an attribute of its module, or imported inside the function.
    if any(isinstance(value, ModuleType) for value in held) or "sklearn.metrics" in names:
        for module_name in _MODULES_OF_METRICS:
            if module := sys.modules.get(module_name):
                held += [vars(module)[name] for name in names if name in vars(module)]
    return held


def _entries_named(table: dict[object, object], strings: set[str]) -> object:
    """A list of a dict's values under these keys, or the whole dict if it has none of them."""
    values = [table[string] for string in strings if string in table]
    return values if values else table


def _is_written_by_user(value: object) -> TypeGuard[FunctionType]:
    """Whether this is a Python function from outside the common libraries."""
    return (
        isinstance(value, FunctionType)
        and str(value.__module__).partition(".")[0] not in _LIBRARIES
    )


def _with_nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield this code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested_code(constant)
