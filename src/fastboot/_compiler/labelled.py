"""The symbol for a pandas Series or frame of statistics, such as the means of some groups.

pandas itself selects and reshapes, on an object that holds only positions.
"""

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.fixed_arrays import (
    FixedArray,
    along_axis,
    any_entry,
    as_fixed,
    entry_positions,
    gather,
)
from fastboot._compiler.numbers import NUMBER_TYPES, Number
from fastboot._compiler.symbolic import COMPARISONS, Indexer, Symbol, as_ufunc, operate, refuse
from fastboot._compiler.tables import OutsideArray
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.expression import Scalar, signature, where

_REARRANGING = {"sort_index", "rename", "drop", "transpose", "to_frame", "stack", "xs", "copy"}
_REARRANGING |= {"unstack", "reindex", "droplevel", "rename_axis", "swaplevel", "squeeze"}
_SKIPPING = {"sum", "mean", "min", "max", "median", "var", "std", "prod"}
_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}


class Labelled(Symbol):
    """`like` is a real Series or frame with its labels.

    Where `absent`, the real one would lack the label. The values there are `fill`, which is NaN or
    0, or unknown if that is None. If `order_varies`, the real one's order follows the resample.
    """

    _description = "labelled statistics"
    _priority = 9
    _library = "pandas"

    def __init__(
        self,
        values: FixedArray,
        like: Any,
        absent: Scalar | None = None,
        fill: float | None = None,
        order_varies: bool = False,
    ) -> None:
        self._values, self._absent, self._fill, self._order_varies = (
            values,
            absent,
            fill,
            order_varies,
        )
        axes = dict(zip(("index", "columns"), like.axes, strict=False))
        self._template = type(like)(
            entry_positions(values), **axes, **{"name": like.name} if like.ndim == 1 else {}
        )
        if not all(axis.is_unique for axis in like.axes):
            refuse("has one label twice")

    def _require_all_labels(self) -> FixedArray:
        if self._absent is not None:
            current_trace().add_hazard(any_entry(self._absent, 1), "a resample lacks a label")
        return self._values

    def _as_fixed(self) -> FixedArray:
        """Its values by position."""
        if self._order_varies:
            refuse("takes by position values whose order follows the resample")
        return self._require_all_labels()

    def _values_to_return(self) -> FixedArray:
        return self._values if self._fill is not None else self._require_all_labels()

    def _rearranged(
        self,
        change: Callable[[Any], Any],
        fill: Any = None,
        sorts: bool = False,
        may_lack: bool = False,
    ) -> Any:
        like = change(self._template)
        positions = np.nan_to_num(np.asarray(like, dtype=np.float64)).astype(np.intp)
        values = gather(self._values, positions, np.nan if fill is None else float(fill))
        if self._absent is not None:
            absent = gather(FixedArray(self._absent, self._values._shape), positions)._node
            if may_lack:
                return Labelled(values, like, absent > 0, self._fill)
            current_trace().add_hazard(
                any_entry(absent > 0, positions.ndim), "a resample lacks a label"
            )
        if np.ndim(like):
            return Labelled(values, like, order_varies=self._order_varies and not sorts)
        return values

    def _pick(self, how: str, key: Any) -> Any:
        if isinstance(key, Labelled):
            refuse("selects statistics by their values")
        has_slice = any(
            isinstance(e, slice) and e != slice(None)
            for e in (key if type(key) is tuple else [key])
        )
        if how == "iloc" or has_slice:
            self._as_fixed()
        return self._rearranged(lambda like: (getattr(like, how) if how else like)[real_value(key)])

    def __getitem__(self, key: Any) -> Any:
        return self._pick("", key)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._as_fixed() if self._template.ndim == 1 else self._template)

    def __len__(self) -> int:
        return len(self._require_all_labels())

    @classmethod
    def _operate(cls, function: Callable[..., Any], operands: Sequence[Any]) -> "Labelled":
        own = [_as_labelled(each) for each in operands]
        first, *others = labelled = [each for each in own if isinstance(each, cls)]
        if as_ufunc(function) is np.matmul:
            refuse("multiplies labelled matrices")
        for other in others:
            if _axes_differ(first._template, other._template):
                if (
                    as_ufunc(function) in COMPARISONS
                    or first._template.ndim != other._template.ndim
                ):
                    refuse("combines statistics with other labels")
                like = first._template + other._template
                return operate(
                    function,
                    *(e._rearranged(operator.methodcaller("reindex_like", like)) for e in labelled),
                )
        by_position = any(not isinstance(e, (cls, Number, *NUMBER_TYPES)) for e in own)
        is_alike = len({signature(each._absent) for each in labelled}) == 1 and not by_position

        def plain(each: Any) -> Any:
            if not isinstance(each, cls):
                return each
            return (
                each._as_fixed()
                if by_position
                else each._values
                if is_alike
                else each._require_all_labels()
            )

        values = operate(function, *map(plain, own))
        stays_nan = (
            values._scalar_type is np.float64
            and all(e._fill != e._fill for e in labelled)
            and as_ufunc(function) in _ARITHMETIC.values()
        )
        return Labelled(
            values,
            first._template,
            first._absent if is_alike else None,
            np.nan if stays_nan else None,
            any(e._order_varies for e in labelled),
        )

    def _reduce(self, name: str, axis: Any = 0, **options: Any) -> Any:
        """As pandas' method of that name, which skips NaN."""
        axis = {"index": 0, "columns": 1}.get(axis, axis)
        values = self._require_all_labels() if self._template.ndim > 1 else self._values_to_return()
        if self._template.ndim == 1 and self._absent is not None and self._fill == self._fill:
            values = FixedArray(where(self._absent, np.nan, values._node), values._shape)
        options = {"ddof": 1} | options if name in ("var", "std") else options
        found = along_axis(getattr(np, f"nan{name}"), values, axis, **options)
        if self._template.ndim == 1 or axis is None:
            return found
        return Labelled(found, self._template.sum(axis=axis), order_varies=self._order_varies)

    def _method(self, name: str, *arguments: Any, **options: Any) -> Any:
        if not is_constant([arguments, options]) or "inplace" in options:
            raise TypeError
        fill, arguments, options = (
            options.pop("fill_value", None),
            real_value(arguments),
            real_value(options),
        )
        sorts = name in ("sort_index", "reindex", "unstack")
        if not sorts:
            self._require_all_labels()
        return self._rearranged(
            lambda like: getattr(like, name)(*arguments, **options),
            fill,
            sorts,
            name == "sort_index",
        )

    def _arithmetic(self, name: str, other: Any, axis: Any = 1) -> Any:
        if self._template.ndim > getattr(getattr(other, "_template", self._template), "ndim", 2):
            wide = (self._template * 0).add(other._template, axis=axis)
            if _axes_differ(wide, self._template):
                refuse("combines statistics with other labels")
            other = other._rearranged(lambda _: wide)
        return operate(_ARITHMETIC[name], self, other)

    def _with_values(self, values: Any) -> "Labelled":
        return Labelled(values, self._template, order_varies=self._order_varies)

    def _attribute(self, name: str) -> Any:
        if name in ("loc", "iloc", "at"):
            return Indexer(functools.partial(self._pick, name))
        if name in _REARRANGING:
            return functools.partial(self._method, name)
        if name in _SKIPPING:
            return functools.partial(self._reduce, name)
        if name in _ARITHMETIC:
            return functools.partial(self._arithmetic, name)
        if name in ("values", "T"):
            return self._as_fixed() if name == "values" else self._method("transpose")
        if name in ("shape", "size"):
            return getattr(self._require_all_labels(), name)
        if name in _METHODS:
            return functools.partial(_METHODS[name], self)
        if name in self._template and not hasattr(type(self._template), name):
            return self[name]
        return super()._attribute(name)


def _ranks(a: Labelled, ascending: bool = True) -> Labelled:
    from scipy.stats import rankdata

    values = (
        a._require_all_labels() if a._template.ndim == 1 else refuse("ranks a frame of statistics")
    )
    ordered = along_axis(np.sort, values)
    low, high = ordered[:-1]._node, ordered[1:]._node
    current_trace().add_hazard(
        any_entry(~(high - low > 1e-9 * abs(high)), 1), "a resample's statistics tie"
    )
    return a._with_values(along_axis(rankdata, values if ascending else -values) * 1.0)


def _filled(a: Labelled, value: float) -> Labelled:
    values = a._require_all_labels() * 1.0
    return a._with_values(
        FixedArray(where(np.isnan(values._node), float(value), values._node), values._shape)
    )


def _previous(a: Labelled) -> Labelled:
    current_trace().add_hazard(
        any_entry(np.isnan(a._as_fixed()._node), a._template.ndim), "a statistic is missing"
    )
    return a._rearranged(lambda like: like.shift())


class _ByKeyOnly(dict[Any, Any]):
    """A dict whose real order would follow the resample."""

    def _in_order(self) -> Any:
        refuse("takes by position values whose order follows the resample")

    __iter__ = __reversed__ = keys = values = items = popitem = copy = _in_order


def _to_dict(a: Labelled) -> dict[Any, Any]:
    if a._template.ndim > 1:
        refuse("nests dicts")
    return (_ByKeyOnly if a._order_varies else dict)({key: a[key] for key in a._template.index})


_METHODS: dict[str, Callable[..., Any]] = {
    "abs": operator.abs,
    "diff": lambda a: a - _previous(a),
    "fillna": _filled,
    "get": lambda a, key, default=None: a[key] if key in a._template else default,
    "items": lambda a: (
        [(key, a[key]) for key in a._template.axes[-1]] if not a._order_varies else a._as_fixed()
    ),
    "pct_change": lambda a: a / _previous(a) - 1,
    "rank": _ranks,
    "to_dict": _to_dict,
    "to_numpy": Labelled._as_fixed,
    "tolist": lambda a: a._as_fixed().tolist(),
}


def _axes_differ(a: Any, b: Any) -> bool:
    return a.ndim != b.ndim or not all(x.equals(y) for x, y in zip(a.axes, b.axes, strict=True))


def _as_labelled(value: Any) -> Any:
    if isinstance(value, OutsideArray) and value._library == "pandas":
        return Labelled(as_fixed(np.asarray(value._value)), value._value)
    return value


def labelled_series(values: Any, index: Any = None, name: Any = None) -> Labelled:
    """pd.Series, of statistics."""
    if isinstance(values, dict):
        if index is not None:
            refuse("reindexes a dict")
        values, index = list(values.values()), list(values)
    own = as_fixed(values)
    if current_trace().vectorized or len(own._shape) != 1:
        raise TypeError
    return Labelled(
        own, sys.modules["pandas"].Series(np.zeros(len(own)), real_value(index), name=name)
    )


def labelled_frame(columns: dict[Any, Labelled]) -> Labelled:
    """pd.DataFrame, of Series with the same labels."""
    first, *others = columns.values()
    if any(
        _axes_differ(first._template, e._template)
        or signature(e._absent) != signature(first._absent)
        for e in others
    ):
        refuse("combines statistics with other labels")
    like = sys.modules["pandas"].DataFrame({key: each._template for key, each in columns.items()})
    values = as_fixed([each._values for each in columns.values()]).T
    absent = first._absent
    if absent is not None:
        absent = as_fixed([FixedArray(absent, first._values._shape)] * len(columns)).T._node > 0
    is_nan = all(each._fill != each._fill for each in columns.values())
    return Labelled(values, like, absent, np.nan if is_nan else None, first._order_varies)
