"""What a callable's code mentions. This gives hints where trial calls alone cannot tell."""

import contextlib
import dis
import inspect
import itertools
import sys
from collections.abc import Iterator
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fastboot._statistics.builtin import Builtin, is_metric

_DEPTH = 4
_LIBRARIES = {"builtins", "numpy", "scipy", "pandas", "polars", "sklearn", "statsmodels"}
_GROUP_BY = {"groupby", "group_by", "over", "drop_duplicates"}
_DISTINCT = {"nunique", "n_unique"}
_GROUPING = _GROUP_BY | _DISTINCT | {"unique", "value_counts", "pivot_table", "bincount"}
_GROUP_SPLITTERS = {"GroupKFold", "StratifiedGroupKFold", "GroupShuffleSplit"}
_GROUP_SPLITTERS |= {"LeaveOneGroupOut", "LeavePGroupsOut"}


def metrics_used(function: Any) -> set[str]:
    """The names of the metrics of scikit-learn or `fb.stat` that a function is, or mentions."""
    names = set()
    for each in _reached(function):
        if isinstance(each, Builtin):
            names |= {each.name} & {"auc"}
        elif is_metric(each):
            names.add(each.__name__)
    return names


def names_used(function: Any) -> set[str]:
    """The attributes and globals in its code, and the names of the objects that it can reach."""
    names = set()
    for each in _reached(function):
        is_named = isinstance(each, type | FunctionType | BuiltinFunctionType | np.ufunc)
        names.add(each.__name__ if is_named else type(each).__name__)
        if _is_users(each):
            names.update(*(code.co_names for code in _codes(each.__code__)))
    return names


def groups_rows(function: Any) -> bool:
    return bool(names_used(function) & _GROUPING)


def splits_by_group(function: Any) -> bool:
    """Whether it cross-validates with folds of whole groups."""
    return bool(names_used(function) & _GROUP_SPLITTERS)


def keys_grouped_by(function: Any) -> set[tuple[str, ...]]:
    """Those that are spelled out, as in `d.groupby(["school", "room"])` and `d.user.nunique()`."""
    found: set[tuple[str, ...]] = set()
    codes = (c for each in filter(_is_users, _reached(function)) for c in _codes(each.__code__))
    for code in codes:
        steps = [
            e
            for e in dis.get_instructions(code)
            if isinstance(e.argval, str) or e.opname.startswith("CALL")
        ]
        words = [None if step.opname.startswith("CALL") else step.argval for step in steps]
        for i, word in enumerate(words):
            if word in _DISTINCT:
                found.add((str(words[i - 1]),))
            elif word in _GROUP_BY and steps[i - 1].opname not in ("LOAD_GLOBAL", "LOAD_DEREF"):
                # A transform gives a value for each row, which merging may not change.
                key = list(itertools.takewhile(bool, words[i + 1 :]))
                if "transform" not in words[i + len(key) :][:5]:
                    found.add(
                        tuple(str(e) for e in key if e not in code.co_varnames[: code.co_argcount])
                    )
    return found


def _reached(value: Any) -> list[Any]:
    found, newest = {id(value): value}, [value]
    for _ in range(_DEPTH):
        held = {id(each): each for one in newest for each in _held(one) if id(each) not in found}
        found, newest = found | held, list(held.values())
    return list(found.values())


def _held(value: Any) -> list[Any]:
    """The objects that a call of this one could use next. Libraries are not entered."""
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, dict | list | tuple):
        first_few = itertools.islice(value.values() if isinstance(value, dict) else value, 50)
        return list(filter(callable, first_few))
    owner = None
    if isinstance(value, MethodType):
        owner, value = value.__self__, value.__func__
    elif callable(value) and not isinstance(value, FunctionType | Builtin):
        owner, value = value, type(value).__call__
    if not _is_users(value):
        return []
    names = {name for code in _codes(value.__code__) for name in code.co_names}
    held = [value.__globals__[name] for name in names if name in value.__globals__]
    held += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    for cell in value.__closure__ or ():
        with contextlib.suppress(ValueError):  # a cell may still be empty
            held.append(cell.cell_contents)
    if owner is not None:
        own = (inspect.getattr_static(owner, name, None) for name in names)
        held += [value, *(MethodType(e, owner) if _is_users(e) else e for e in own)]
    constants = [each for code in _codes(value.__code__) for each in code.co_consts]
    words = {each for each in held + constants if type(each) is str}
    held = [_entries_named(each, words) if type(each) is dict else each for each in held]
    if any(isinstance(each, ModuleType) for each in held) or "sklearn.metrics" in names:
        for module in filter(None, map(sys.modules.get, ("sklearn.metrics", "fastboot.stat"))):
            held += [vars(module)[name] for name in names if name in vars(module)]
    return held


def _entries_named(table: dict[Any, Any], words: set[str]) -> Any:
    """All of them, if the code names none."""
    return [table[word] for word in words if word in table] or table


def _is_users(value: Any) -> bool:
    return (
        isinstance(value, FunctionType)
        and str(value.__module__).partition(".")[0] not in _LIBRARIES
    )


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _codes(each)
