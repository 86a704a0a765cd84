"""Makes a *sealed* copy of a function: one in which every name is a twin or a constant.

The user's own functions, objects and modules that it can reach are sealed in the same way, so
nothing that it calls can escape the allow-list.
"""

import functools
import inspect
import sys
import types
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from fastboot._compiler import allowed, row_lists
from fastboot._compiler.bytecode import (
    find_forbidden_action,
    line_of_use,
    without_exception_handlers,
)
from fastboot._compiler.comprehensions import HOOK, with_comprehension_hook
from fastboot._compiler.outside import OutsideArray
from fastboot._compiler.reasons import RefusedAtLine, UserGlobals
from fastboot._compiler.stateless import ForRowFunctions, is_stateless
from fastboot._compiler.symbolic import Function, Symbol, Traced, refuse
from fastboot._statistics.expression import NotCompiled

Reachable = Any  # a real value that the user's function can reach, which may be anything at all

# Values of these types cannot be changed, and so need no sealing.
_IMMUTABLE_TYPES = (bool, int, float, str, type(None), types.EllipsisType, range)
_IMMUTABLE_NUMPY_TYPES = (np.number, np.bool_, np.str_, np.datetime64)
# Code from these packages is used only through the allow-list. Any other counts as the user's.
_LIBRARIES = {"numpy", "scipy", "pandas", "polars", "sklearn", "statsmodels", "fastboot"}
_LIBRARIES |= {"lifelines", *sys.stdlib_module_names}
# Reading an attribute through these descriptors and look-ups runs none of the user's code.
_PLAIN_DESCRIPTORS = (types.FunctionType, staticmethod, types.MemberDescriptorType)
_PLAIN_LOOKUPS: tuple[object, ...] = (
    object.__getattribute__,
    types.SimpleNamespace.__getattribute__,
)


def read_only_type(container: type, *own_mutators: str) -> type:
    """Make a subclass of `list`, `dict` or `set` that refuses every method that would change it."""

    def refuse_change(self: object, *arguments: Traced, **options: Traced) -> NoReturn:
        refuse(f"changes a {container.__name__} from outside")

    mutators = ("__setitem__", "__delitem__", "pop", "clear", *own_mutators)
    return type(container.__name__, (container,), dict.fromkeys(mutators, refuse_change))


ReadOnlyList = read_only_type(
    list, "append", "extend", "insert", "remove", "reverse", "sort", "__iadd__", "__imul__"
)
ReadOnlyDict = read_only_type(dict, "update", "setdefault", "popitem", "__ior__")


class _Namespace(Symbol):
    """A real module or object. Its attributes are sealed values, and not the steps of a twin."""

    _real: Reachable

    def __getattr__(self, name: str) -> Traced:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._attribute(name)


class SealedModule(_Namespace):
    """A module, whose attributes are sealed as they are read."""

    _description = "a module"

    def __init__(self, module: types.ModuleType, seal: "Sealer") -> None:
        self._real = module
        self._seal = seal

    def _attribute(self, name: str) -> Traced:
        return self._seal(getattr(self._real, name), f"{self._real.__name__}.{name}")


class SealedObject(_Namespace):
    """An instance of the user's own class, whose attributes are read like a closure's variables."""

    _description = "an object"

    def __init__(self, instance: object, seal: "Sealer") -> None:
        self._real = instance
        self._seal = seal

    def _attribute(self, name: str) -> Traced:
        member = inspect.getattr_static(self._real, name)
        if isinstance(member, property):
            sealed_getter = self._seal(member.fget, name)
            return sealed_getter(self)
        is_descriptor = hasattr(type(member), "__get__")
        if is_descriptor and not isinstance(member, _PLAIN_DESCRIPTORS):
            return super()._attribute(name)
        return self._seal(getattr(self._real, name), name)

    def __call__(self, *arguments: Traced, **options: Traced) -> Traced:
        return self._attribute("__call__")(*arguments, **options)


class _SealedGlobals(UserGlobals):
    """The globals and built-ins of a sealed function.

    Names are sealed when first read, so a branch that is never taken may hold anything.
    """

    def __init__(self, function: Reachable, seal: "Sealer") -> None:
        super().__init__(__builtins__={"__import__": seal.import_module})
        self[HOOK] = seal.run_comprehension
        # A function that was made during tracing has the names of the real one around it.
        is_traced = isinstance(function.__globals__, _SealedGlobals)
        self._function: Reachable = function.__globals__._function if is_traced else function
        self._seal = seal

    def __missing__(self, name: str) -> Traced:
        for scope in (self._function.__globals__, self._function.__builtins__):
            if name in scope:
                return self.setdefault(name, self._seal(scope[name], name))
        refuse(f"uses the undefined name `{name}`")


def _is_defined_by_user(function_or_class: object) -> bool:
    module = function_or_class.__module__
    return str(module).partition(".")[0] not in _LIBRARIES or module == "__main__"


def is_plain_namedtuple_class(value: object) -> bool:
    """Return whether a value is a class that `namedtuple` made, with no methods added."""
    if not (isinstance(value, type) and value.__bases__ == (tuple,) and hasattr(value, "_fields")):
        return False
    for name, member in vars(value).items():
        is_public_method = callable(member) and not name.startswith("_")
        if is_public_method or isinstance(member, property):
            return False
    return True


class Sealer:
    """Gives what a traced function sees in place of any real value, making each only once."""

    def __init__(self) -> None:
        # By the real value's id: that value, which keeps the id from being reused, and its seal.
        self._sealed: dict[int, tuple[Reachable, Traced]] = {}

    def __call__(self, value: Reachable, name: str) -> Traced:
        """Return the sealed form of a value, or refuse it under this name."""
        if type(value) in _IMMUTABLE_TYPES or isinstance(value, _IMMUTABLE_NUMPY_TYPES):
            return value
        if id(value) not in self._sealed:
            self._sealed[id(value)] = value, self._make_sealed(value, name)
        _, sealed = self._sealed[id(value)]
        return sealed

    def _make_sealed(self, value: Reachable, name: str) -> Traced:
        """Return a read-only copy, a twin, a sealed function or a symbol, by the value's type."""
        value_type = type(value)
        if value_type is tuple:
            return tuple(self(item, name) for item in value)
        if value_type is list:
            return ReadOnlyList(self(item, name) for item in value)
        if value_type is dict:
            return ReadOnlyDict({self(key, name): self(item, name) for key, item in value.items()})
        if isinstance(value, types.ModuleType):
            return SealedModule(value, self)
        if value_type is functools.partial:
            function, arguments, options = self((value.func, value.args, value.keywords), name)
            return functools.partial(function, *arguments, **options)
        twin = self._library_value(value)
        if twin is not None:
            return twin
        if value_type is types.FunctionType and _is_defined_by_user(value):
            return self._copy_function(value)
        if value_type is types.MethodType and not isinstance(value.__self__, type):
            return functools.partial(self(value.__func__, name), self(value.__self__, name))
        if is_plain_namedtuple_class(value):
            return value
        is_users_type = _is_defined_by_user(value_type) or value_type is types.SimpleNamespace
        is_users_instance = is_users_type and not isinstance(value, type)
        if is_users_instance and value_type.__getattribute__ in _PLAIN_LOOKUPS:
            return SealedObject(value, self)
        return self._other_value(value, name)

    @staticmethod
    def run_comprehension(comprehension: Function, items: Traced) -> Traced:
        return row_lists.run_comprehension(comprehension, items)

    def _code_to_run(self, code: types.CodeType) -> types.CodeType:
        return with_comprehension_hook(code)

    def _library_value(self, value: Reachable) -> Traced:
        """Return what stands for a value on the allow-list, or None for any other."""
        return allowed.twin_of(value)

    def _other_value(self, value: Reachable, name: str) -> Traced:
        """Return the symbol for a value that is neither the user's code nor on the allow-list."""
        is_series_or_frame = type(value).__name__ in ("Series", "DataFrame")
        if is_series_or_frame or (type(value) is np.ndarray and value.ndim > 0):
            return OutsideArray(value)
        if type(value) in (set, frozenset) or is_stateless(value):
            return ForRowFunctions(value, name)
        refuse(f"uses `{name}`, which is not compiled")

    def _copy_function(self, function: types.FunctionType) -> Function:
        """Return a copy of the user's function with its globals, closure and defaults sealed."""
        code = function.__code__
        forbidden = find_forbidden_action(code)
        if forbidden is not None:
            raise RefusedAtLine(f"it {forbidden.description}", forbidden.line, code.co_name)
        cells = tuple(types.CellType() for _ in code.co_freevars)
        # Without its handlers, it cannot catch a refusal. A resample that raises is a hazard.
        sealed_code = without_exception_handlers(self._code_to_run(code))
        copy = types.FunctionType(sealed_code, _SealedGlobals(function, self), closure=cells)
        self._sealed[id(function)] = function, copy  # before its closure, which may refer to it

        def seal_variable(value: Reachable, name: str) -> Traced:
            try:
                return self(value, name)
            except RefusedAtLine:  # in the code of another function, which it names
                raise
            except NotCompiled as error:
                raise RefusedAtLine(str(error), line_of_use(code, name), code.co_name) from None

        real_cells = function.__closure__ or ()
        for name, cell, real_cell in zip(code.co_freevars, cells, real_cells, strict=True):
            cell.cell_contents = seal_variable(real_cell.cell_contents, name)
        defaults = function.__defaults__ or ()
        default_names = code.co_varnames[code.co_argcount - len(defaults) :]
        copy.__defaults__ = tuple(map(seal_variable, defaults, default_names))
        keyword_defaults = function.__kwdefaults__ or {}
        copy.__kwdefaults__ = {
            name: seal_variable(value, name) for name, value in keyword_defaults.items()
        }
        return copy

    def import_module(
        self, name: str, _globals: object, _locals: object, from_list: Sequence[str], level: int
    ) -> Traced:
        """Stand in for `__import__`. Only an absolute import of a loaded module is allowed."""
        if level or name not in sys.modules:
            refuse(f"imports `{name}`, by a relative name or for the first time")
        # `from a.b import c` needs the module a.b, but `import a.b` binds the package a.
        module_name = name if from_list else name.partition(".")[0]
        return self(sys.modules[module_name], name)
