"""Seals a function of one row, so that calling it once a row is the same as in each resample.

That holds if its result depends on nothing but the row, and if the call changes nothing. So the
copy, like any sealed function, sets no global, enclosing variable or attribute. Unlike those, it
runs on real values, and so may be any Python. But all that it can reach is read-only: its row, the
values from outside, and `stateless` library functions. A statistic of the resample is out of reach.
"""

import functools
import types

import numpy as np

from fastboot._compiler.constants import Constant
from fastboot._compiler.namespace import (
    Reachable,
    ReadOnlyDict,
    ReadOnlyList,
    SealedModule,
    SealedObject,
    Sealer,
    is_plain_namedtuple_class,
    read_only_type,
)
from fastboot._compiler.reasons import RaisedByUser, describe
from fastboot._compiler.row_lists import FrameRow
from fastboot._compiler.stateless import ForRowFunctions, is_stateless
from fastboot._compiler.symbolic import Function, Symbol, Traced, refuse

_ReadOnlySet = read_only_type(
    set,
    *("add", "discard", "remove", "update", "difference_update", "intersection_update"),
    *("symmetric_difference_update", "__ior__", "__iand__", "__isub__", "__ixor__"),
)
_PLAIN_TYPES: dict[type, type] = {ReadOnlyList: list, ReadOnlyDict: dict, _ReadOnlySet: set}


class RowSealer(Sealer):
    """Gives what a function of one row sees in place of a real value, or of a traced one."""

    @staticmethod
    def run_comprehension(comprehension: Function, items: Reachable) -> Reachable:
        return comprehension(items)

    def _code_to_run(self, code: types.CodeType) -> types.CodeType:
        return code  # its loops are over real values

    def _make_sealed(self, value: Reachable, name: str) -> Traced:
        value_type = type(value)
        if isinstance(value, Symbol):
            return self._from_symbol(value, name)
        if value_type in _PLAIN_TYPES:  # its items may be symbols
            return self(_PLAIN_TYPES[value_type](value), name)
        if value_type in (set, frozenset):
            members = [self(member, name) for member in value]
            return _ReadOnlySet(members) if value_type is set else frozenset(members)
        if value_type is np.ndarray:
            return self._read_only_array(value, name)
        if isinstance(value, tuple) and is_plain_namedtuple_class(value_type):
            return value_type._make(self(item, name) for item in value)
        return super()._make_sealed(value, name)

    def _from_symbol(self, symbol: Symbol, name: str) -> Traced:
        """Return the sealed form of the real value behind a symbol, if it has one."""
        if isinstance(symbol, FrameRow):
            return symbol._with_cells(self(symbol._cells, name))
        if isinstance(symbol, Constant):
            return self(symbol._value, name)
        if isinstance(symbol, ForRowFunctions | SealedModule | SealedObject):
            return self(symbol._real, name)
        refuse(f"uses `{name}`, which is {describe(symbol)}, in a function of one row")

    def _read_only_array(self, array: Reachable, name: str) -> Reachable:
        if array.dtype == object:
            array = np.vectorize(functools.partial(self, name=name), otypes=[object])(array)
        elif array.dtype.hasobject:
            refuse(f"uses `{name}`, whose records hold objects, in a function of one row")
        view = array.view()
        view.setflags(write=False)
        return view

    def _library_value(self, value: Reachable) -> Traced:
        return value if value is RaisedByUser or is_stateless(value) else None

    def _other_value(self, value: Reachable, name: str) -> Traced:
        refuse(f"uses `{name}` in a function of one row, and it may have state or be random")
