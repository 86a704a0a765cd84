"""A copy of a function in which every name that it can reach is a twin or a constant."""

import dis
import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboot._compiler import allowed
from fastboot._compiler.outside import OutsideArray
from fastboot._compiler.symbolic import Symbol, refuse
from fastboot._compiler.tracing import RaisedByUser
from fastboot._statistics.expression import NotCompiled

_CONSTANTS = (bool, int, float, str, type(None), types.EllipsisType, range)
_NUMPY_CONSTANTS = (np.number, np.bool_, np.str_, np.datetime64)
_LIBRARIES = {"numpy", "scipy", "pandas", "polars", "sklearn", "statsmodels", "fastboot"}
_LIBRARIES |= sys.stdlib_module_names
_PLAIN_MEMBERS = (types.FunctionType, staticmethod, types.MemberDescriptorType)
_PLAIN_LOOKUPS: tuple[Any, ...] = (object.__getattribute__, types.SimpleNamespace.__getattribute__)
_FORBIDDEN = {
    "STORE_GLOBAL": "writes to a global",
    "DELETE_GLOBAL": "writes to a global",
    "STORE_ATTR": "sets an attribute",
    "DELETE_ATTR": "sets an attribute",
    "LOAD_BUILD_CLASS": "defines a class",
    **dict.fromkeys(["MATCH_CLASS", "MATCH_SEQUENCE", "MATCH_MAPPING"], "matches on a type"),
}


@functools.lru_cache(maxsize=256)
def _objection(code: types.CodeType) -> tuple[int, str] | None:
    """What a function does that no twin could notice, and on which line."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for before, step, after in zip([None, *steps], steps, [*steps[1:], None], strict=False):
        action = _FORBIDDEN.get(step.opname)
        if step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in code.co_freevars:
            action = "writes to an enclosing variable"
        elif step.opname == "IS_OP" and not _loads_singleton(before):
            action = "uses `is`"
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval.startswith("_"):
            action = f"uses `.{step.argval}`"
        if action:
            lines = (each.positions and each.positions.lineno for each in (step, after) if each)
            return next(filter(None, lines), code.co_firstlineno), action
    inner = (_objection(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return next(filter(None, inner), None)


@functools.lru_cache(maxsize=256)
def _without_handlers(code: types.CodeType) -> types.CodeType:
    inner = (_without_handlers(e) if isinstance(e, types.CodeType) else e for e in code.co_consts)
    return code.replace(co_exceptiontable=b"", co_consts=tuple(inner))


def _loads_singleton(step: dis.Instruction | None) -> bool:
    """None, or the built-in that Python 3.14 checks for before it inlines `tuple(generator)`."""
    if step is None:
        return False
    is_none = step.opname == "LOAD_CONST" and step.argval is None
    return is_none or step.opname == "LOAD_COMMON_CONSTANT"


def _frozen(container: type, *mutators: str) -> type:
    def mutate(self: Any, *arguments: Any, **options: Any) -> None:
        refuse(f"changes a {container.__name__} from outside")

    shared = ("__setitem__", "__delitem__", "pop", "clear")
    return type(container.__name__, (container,), dict.fromkeys(shared + mutators, mutate))


_List = _frozen(
    list, "append", "extend", "insert", "remove", "reverse", "sort", "__iadd__", "__imul__"
)
_Dict = _frozen(dict, "update", "setdefault", "popitem", "__ior__")


class _Module(Symbol):
    _description = "a module"

    def __init__(self, module: types.ModuleType, seal: "Sealer") -> None:
        self._module, self._seal = module, seal

    def _attribute(self, name: str) -> Any:
        return self._seal(getattr(self._module, name), f"{self._module.__name__}.{name}")


class _Object(Symbol):
    """An instance of the user's own class, whose attributes are read like a closure's variables."""

    _description = "an object"

    def __init__(self, value: Any, seal: "Sealer") -> None:
        self._object, self._seal = value, seal

    def _attribute(self, name: str) -> Any:
        value = self._object
        found = inspect.getattr_static(value, name)
        if isinstance(found, property):
            return self._seal(found.fget, name)(self)
        is_plain = not hasattr(type(found), "__get__") or isinstance(found, _PLAIN_MEMBERS)
        return self._seal(getattr(value, name), name) if is_plain else super()._attribute(name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._attribute("__call__")(*arguments, **options)


def _is_users(kind: Any) -> bool:
    return str(kind.__module__).partition(".")[0] not in _LIBRARIES or kind.__module__ == "__main__"


def _is_record(kind: Any) -> bool:
    """A class that `namedtuple` made, with nothing added."""
    return (
        isinstance(kind, type)
        and kind.__bases__ == (tuple,)
        and hasattr(kind, "_fields")
        and all(not callable(each) or name.startswith("_") for name, each in vars(kind).items())
        and not any(isinstance(each, property) for each in vars(kind).values())
    )


class _Globals(dict[str, Any]):
    """Names are sealed when first read, so a branch that is never taken may hold anything."""

    def __init__(self, function: Any, seal: "Sealer") -> None:
        super().__init__(__builtins__={"__import__": seal.imported})
        self.real = function
        self.seal = seal

    def __missing__(self, name: str) -> Any:
        for scope in (self.real.__globals__, self.real.__builtins__):
            if name in scope:
                return self.setdefault(name, self.seal(scope[name], name))
        refuse(f"uses the undefined name `{name}`")


class Sealer:
    """Gives the twin of any value, once."""

    def __init__(self) -> None:
        self._made: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any, name: str) -> Any:
        if type(value) in _CONSTANTS or isinstance(value, _NUMPY_CONSTANTS):
            return value
        if id(value) not in self._made:
            self._made[id(value)] = value, self._make(value, name)
        return self._made[id(value)][1]

    def _make(self, value: Any, name: str) -> Any:
        kind = type(value)
        if kind in (tuple, list):
            return (tuple if kind is tuple else _List)(self(each, name) for each in value)
        if kind is dict:
            return _Dict({self(key, name): self(item, name) for key, item in value.items()})
        if isinstance(value, types.ModuleType):
            return _Module(value, self)
        if kind is functools.partial:
            function, given, named = self((value.func, value.args, value.keywords), name)
            return functools.partial(function, *given, **named)
        if (twin := allowed.twin_of(value)) is not None:
            return twin
        if kind is types.FunctionType and _is_users(value):
            return self._copy(value)
        if kind is types.MethodType and not isinstance(value.__self__, type):
            return functools.partial(self(value.__func__, name), self(value.__self__, name))
        if _is_record(value):
            return value
        is_own = _is_users(kind) or kind is types.SimpleNamespace
        if is_own and not isinstance(value, type) and kind.__getattribute__ in _PLAIN_LOOKUPS:
            return _Object(value, self)
        is_table = kind.__name__ in ("Series", "DataFrame")
        if is_table or (kind is np.ndarray and value.ndim > 0):
            return OutsideArray(value)
        refuse(f"uses `{name}`, which is not compiled")

    def _copy(self, function: types.FunctionType) -> Callable[..., Any]:
        code = function.__code__
        if objection := _objection(code):
            raise NotCompiled(f"it {objection[1]} (line {objection[0]}, in {code.co_name})")
        cells = tuple(types.CellType() for _ in code.co_freevars)
        # Without its handlers, it cannot catch a refusal. A resample that raises is a hazard.
        copy = types.FunctionType(_without_handlers(code), _Globals(function, self), closure=cells)
        self._made[id(function)] = function, copy  # it may refer to itself
        for name, cell, real in zip(
            code.co_freevars, cells, function.__closure__ or (), strict=True
        ):
            cell.cell_contents = self(real.cell_contents, name)
        defaults = function.__defaults__ or ()
        names = code.co_varnames[code.co_argcount - len(defaults) :]
        copy.__defaults__ = tuple(map(self, defaults, names))
        copy.__kwdefaults__ = {k: self(v, k) for k, v in (function.__kwdefaults__ or {}).items()}
        return copy

    def imported(self, name: str, _globals: Any, _locals: Any, names: Any, level: int) -> Any:
        """`import` inside a function, of a module that is already loaded."""
        if level or name not in sys.modules:
            refuse(f"imports {name}")
        return self(sys.modules[name if names else name.partition(".")[0]], name)


def describe_failure(error: Exception) -> str:
    """Why tracing stopped, and on which of the user's lines."""
    reason = "it takes a step or an option that is not compiled"
    if isinstance(error, RaisedByUser | NotCompiled):
        reason = (
            "it raises an error in a resample" if isinstance(error, RaisedByUser) else str(error)
        )
    place, step = "", error.__traceback__
    while step is not None:
        if isinstance(step.tb_frame.f_globals, _Globals):
            place = f" (line {step.tb_lineno}, in {step.tb_frame.f_code.co_name})"
        step = step.tb_next
    return reason if reason.endswith(")") else reason + place
