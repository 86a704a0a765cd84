"""Finds the names that a function's code mentions, as hints where trials alone cannot tell."""

import contextlib
import dis
import inspect
import itertools
import sys
from collections.abc import Iterator
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import TypeGuard

import numpy as np

from fastboot._statistics.builtin import Builtin, is_metric

_SEARCH_DEPTH = 4  # references that are followed in a chain, starting from the statistic
_MOST_ITEMS_SEARCHED = 50  # of a dict, list or tuple
_LIBRARIES = {"builtins", "numpy", "scipy", "pandas", "polars", "sklearn", "statsmodels"}
_MODULES_OF_METRICS = ("sklearn.metrics", "fastboot.stat")

# Methods whose arguments name the columns to group by, and methods that count distinct values.
_GROUP_BY = {"groupby", "group_by", "over", "drop_duplicates"}
_COUNT_DISTINCT = {"nunique", "n_unique"}
_GROUPING = _GROUP_BY | _COUNT_DISTINCT | {"unique", "value_counts", "pivot_table", "bincount"}
_GROUP_SPLITTERS = {
    "GroupKFold",
    "StratifiedGroupKFold",
    "GroupShuffleSplit",
    "LeaveOneGroupOut",
    "LeavePGroupsOut",
}
_WORDS_TO_TRANSFORM = 5  # how far from a grouping's last key `transform` is looked for


def metrics_used(function: object) -> set[str]:
    """The names of the metrics of scikit-learn or `fb.stat` that a function is, or mentions."""
    names = set()
    for reached in _reachable_from(function):
        if isinstance(reached, Builtin):
            if reached.name == "auc":
                names.add(reached.name)
        elif isinstance(reached, FunctionType) and is_metric(reached):
            names.add(reached.__name__)
    return names


def names_used(function: object) -> set[str]:
    """The attributes and globals in a function's code, and the names of the objects it can reach.

    An object that has no name counts under the name of its type.
    """
    names = set()
    for reached in _reachable_from(function):
        if isinstance(reached, type | FunctionType | BuiltinFunctionType | np.ufunc):
            names.add(reached.__name__)
        else:
            names.add(type(reached).__name__)
        if _is_written_by_user(reached):
            for code in _with_nested_code(reached.__code__):
                names.update(code.co_names)
    return names


def groups_rows(function: object) -> bool:
    """Whether a function mentions a way to group rows, or to count distinct values."""
    return bool(names_used(function) & _GROUPING)


def splits_by_group(function: object) -> bool:
    """Whether a function mentions cross-validation with folds of whole groups."""
    return bool(names_used(function) & _GROUP_SPLITTERS)


def keys_grouped_by(function: object) -> set[tuple[str, ...]]:
    """The column names by which a function groups or counts, with a tuple for each grouping.

    Only names that its code spells out are found, as in `d.groupby(["school", "room"])` and
    `d.user.nunique()`.
    """
    keys: set[tuple[str, ...]] = set()
    for reached in _reachable_from(function):
        if _is_written_by_user(reached):
            for code in _with_nested_code(reached.__code__):
                keys.update(_grouping_keys_in(code))
    return keys


def _grouping_keys_in(code: CodeType) -> Iterator[tuple[str, ...]]:
    """Yield the column names of each grouping in one piece of bytecode."""
    # Read the code as its names and strings in order, with None for each call.
    instructions = [
        instruction
        for instruction in dis.get_instructions(code)
        if isinstance(instruction.argval, str) or instruction.opname.startswith("CALL")
    ]
    words = [None if step.opname.startswith("CALL") else step.argval for step in instructions]
    parameter_names = code.co_varnames[: code.co_argcount]
    for i, word in enumerate(words):
        if word in _COUNT_DISTINCT:
            yield (str(words[i - 1]),)
        elif word in _GROUP_BY:
            if instructions[i - 1].opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                continue  # it groups an object from outside the function, not the resample
            key = list(itertools.takewhile(bool, words[i + 1 :]))  # up to the call
            last_of_key = i + len(key)
            # A transform gives a value for each row, which merging copies may not change.
            if "transform" not in words[last_of_key : last_of_key + _WORDS_TO_TRANSFORM]:
                yield tuple(str(name) for name in key if name not in parameter_names)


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
