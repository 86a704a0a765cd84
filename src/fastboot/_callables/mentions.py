"""What a callable's code mentions. This gives hints where trial calls alone cannot tell."""

import contextlib
import dis
import itertools
import sys
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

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
        names |= {type(each).__name__, str(getattr(each, "__name__", ""))}
        if _is_users(each):
            names.update(*(code.co_names for code in _codes(each.__code__)))
    return names


def groups_rows(function: Any) -> bool:
    return bool(names_used(function) & _GROUPING)


def splits_by_group(function: Any) -> bool:
    """Whether it cross-validates with folds of whole groups."""
    return bool(names_used(function) & _GROUP_SPLITTERS)


def columns_grouped_by(function: Any) -> set[str]:
    """Those that are spelled out, as in `d.groupby("user")` and `d.user.nunique()`."""
    found = set()
    for each in filter(_is_users, _reached(function)):
        for code in _codes(each.__code__):
            steps = (e for e in dis.get_instructions(code) if "FAST" not in e.opname)
            words = [step.argval for step in steps if isinstance(step.argval, str)]
            for first, second in itertools.pairwise(words):
                found |= {second} if first in _GROUP_BY else set()
                found |= {first} if second in _DISTINCT else set()
    return found


def _reached(value: Any, depth: int = _DEPTH) -> Iterator[Any]:
    yield value
    for each in _held(value) if depth else ():
        yield from _reached(each, depth - 1)


def _held(value: Any) -> list[Any]:
    """The objects that a call of this one could use next. Libraries are not entered."""
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, dict | list | tuple):
        first_few = itertools.islice(value.values() if isinstance(value, dict) else value, 50)
        return list(filter(callable, first_few))
    if isinstance(value, MethodType):
        return [value.__func__, *getattr(value.__self__, "__dict__", {}).values()]
    if not _is_users(value):
        call = type(value).__call__ if callable(value) and not isinstance(value, Builtin) else None
        return [call, *getattr(value, "__dict__", {}).values()] if _is_users(call) else []
    names = {name for code in _codes(value.__code__) for name in code.co_names}
    held = [value.__globals__[name] for name in names if name in value.__globals__]
    held += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    for cell in value.__closure__ or ():
        with contextlib.suppress(ValueError):  # a cell may still be empty
            held.append(cell.cell_contents)
    if any(isinstance(each, ModuleType) for each in held) or "sklearn.metrics" in names:
        for module in filter(None, map(sys.modules.get, ("sklearn.metrics", "fastboot.stat"))):
            held += [vars(module)[name] for name in names if name in vars(module)]
    return held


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
