"""The symbol for a pandas Series or frame of statistics, such as the means of some groups.

pandas itself selects and reshapes, on a *template*: a real Series or frame with the same labels,
which holds the position of each statistic in place of its value.
"""

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastboot._compiler.constants import by_keyword, is_constant, real_value
from fastboot._compiler.drawn import is_column_attribute
from fastboot._compiler.fixed_arrays import (
    FixedArray,
    along_axis,
    any_entry,
    as_fixed,
    entry_positions,
    gather,
    number_or_array,
)
from fastboot._compiler.numbers import NUMBER_TYPES, Number, is_narrow_integer
from fastboot._compiler.outside import OutsideArray
from fastboot._compiler.reasons import describe
from fastboot._compiler.symbolic import (
    COMPARISONS,
    Container,
    Function,
    Indexer,
    Symbol,
    Traced,
    as_ufunc,
    operate,
    refuse,
    require_options_among,
)
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.expression import Apply, Scalar, signature, where
from fastboot._typing import Array, Indices

# pandas' methods that only select or move values, which are really called on the template.
_REARRANGING_METHODS = {"sort_index", "rename", "drop", "transpose", "to_frame", "stack", "xs"}
_REARRANGING_METHODS |= {"copy", "unstack", "reindex", "droplevel", "rename_axis", "swaplevel"}
_REARRANGING_METHODS |= {"squeeze"}
_OPTIONS_OF_POSITION = {"ignore_index", "method"}  # with these, they go by position, not by label
_REDUCTIONS = {"sum", "mean", "min", "max", "median", "var", "std", "prod"}
_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
ORDER_VARIES = "takes values by position, but `value_counts` or `sort=False` lets their order vary"

# The twins of its other methods; filled in by the allow-list.
LABELLED_METHODS: dict[str, Function] = {}


class Labelled(Symbol):
    """A Series or frame of statistics. `like` is any real one with the same labels.

    `absent` is the condition, for each entry, that the real one would lack its label. The value
    there is `fill`, which is NaN or 0, or is unknown if `fill` is None.

    If `order_varies`, the order of the real one's labels depends on the resample.

    `entry_types` has the type of each entry of a frame whose columns differ in type, if any of them
    is a narrow integer. The `values` then have their common type.
    """

    _description = "labelled statistics"
    _priority = 9
    _library = "pandas"

    def __init__(
        self,
        values: FixedArray,
        like: Container,
        absent: Scalar | None = None,
        fill: float | None = None,
        order_varies: bool = False,
        entry_types: Array | None = None,
    ) -> None:
        self._values = values
        self._entry_types = entry_types
        self._absent = absent
        self._fill = fill
        self._order_varies = order_varies
        labels = dict(zip(("index", "columns"), like.axes, strict=False))
        if like.ndim == 1:
            labels["name"] = like.name
        self._template = type(like)(entry_positions(values), **labels)
        if not all(axis.is_unique for axis in like.axes):
            refuse("has one label twice")

    def _fills_with_nan(self) -> bool:
        return self._fill is not None and math.isnan(self._fill)

    def _require_all_labels(self) -> FixedArray:
        """Return the values, and make it a hazard that a resample lacks a label."""
        if self._absent is not None:
            current_trace().add_hazard(any_entry(self._absent, 1), "a resample lacks a label")
        return self._values

    def _require_fixed_order(self) -> None:
        if self._order_varies:
            refuse(ORDER_VARIES)

    def _by_position(self) -> FixedArray:
        """Return the values for use by position, which needs every label in a fixed order."""
        self._require_fixed_order()
        return self._require_all_labels()

    def _as_fixed(self) -> FixedArray:
        """Return the values as an array for NumPy."""
        return _guard_na(self._by_position())

    def _values_to_return(self) -> FixedArray:
        """Return the values as a result, in which a label may be absent if its fill is known."""
        return self._values if self._fill is not None else self._require_all_labels()

    def _with_values(self, values: FixedArray) -> "Labelled":
        """Return other values under the same labels, none of which is absent."""
        return Labelled(
            values, self._template, order_varies=self._order_varies, entry_types=self._entry_types
        )

    def _rearrange(
        self,
        change: Callable[[Container], Container],
        fill_value: Traced = None,
        fixes_order: bool = False,
        allows_absent: bool = False,
    ) -> Traced:
        """Apply a change that only selects or moves values, by really making it to the template.

        New entries get `fill_value`, or NaN. If the change `fixes_order`, the result's order does
        not depend on the resample. Unless it `allows_absent`, an absent label in it is a hazard.
        """
        template = change(self._template)
        positions = positions_in(template)
        fill = np.nan if fill_value is None else float(fill_value)
        values = gather(self._values, positions, fill)
        entry_types = None
        if self._entry_types is not None:
            entry_types = np.append(np.dtype(values._scalar_type), self._entry_types)[positions]
            common_type = np.result_type(*set(np.ravel(entry_types))).type
            values = number_or_array(values._node, positions.shape, common_type)
            entry_types = _if_mixed(entry_types)
        order_varies = self._order_varies and not fixes_order
        if self._absent is not None:
            absent = gather(FixedArray(self._absent, self._values._shape), positions)._node > 0
            if allows_absent:
                return Labelled(values, template, absent, self._fill, order_varies, entry_types)
            current_trace().add_hazard(
                any_entry(absent, positions.ndim), "a resample lacks a label"
            )
        if np.ndim(template) == 0:
            return _guard_na(values)
        return Labelled(values, template, order_varies=order_varies, entry_types=entry_types)

    def _index(self, indexer: str | None, key: Traced) -> Traced:
        """Return `series[key]`, or the same through the `indexer` "loc", "iloc" or "at"."""
        if isinstance(key, Labelled):
            refuse("selects statistics by their values")
        axis_keys = key if type(key) is tuple else [key]
        has_range = any(isinstance(item, slice) and item != slice(None) for item in axis_keys)
        # Before pandas 3, an integer that is not a label is a position.
        is_position = indexer is None and type(key) is int and key not in self._template
        has_mask = any(_is_mask(item) for item in axis_keys)
        if indexer == "iloc" or has_range or is_position or has_mask:
            self._by_position()  # for its checks

        def select(template: Container) -> Container:
            source = template if indexer is None else getattr(template, indexer)
            return source[real_value(key)]

        return self._rearrange(select)

    def __getitem__(self, key: Traced) -> Traced:
        return self._index(None, key)

    def __iter__(self) -> Iterator[Traced]:
        """Iterate as pandas does: over a Series' values, but over a frame's column names."""
        if self._template.ndim == 1:
            return iter(self._as_fixed())
        self._require_fixed_order()
        return iter(self._template)

    def __len__(self) -> int:
        return len(self._require_all_labels())

    @classmethod
    def _operate(cls, function: Function, operands: Sequence[Traced]) -> "Labelled":
        operands = list(map(_as_pandas_takes_it, operands))
        labelled = [operand for operand in operands if isinstance(operand, Labelled)]
        first = labelled[0]
        ufunc = as_ufunc(function)
        if ufunc is np.matmul:
            refuse("multiplies labelled matrices")
        if ufunc is not np.divide and any(operand._entry_types is not None for operand in labelled):
            refuse("computes with a whole frame whose columns have narrow integers and other types")
        if ufunc not in _ARITHMETIC.values():  # arithmetic passes NA on, as it does NaN
            for operand in labelled:
                _guard_na(operand._values, operand._absent)
        for other in labelled[1:]:
            if _labels_differ(first._template, other._template):
                return _operate_on_union(function, first, other)

        by_position = not all(
            isinstance(operand, (Labelled, Number, *NUMBER_TYPES)) for operand in operands
        )
        # If all lack the same labels, so does the result. Otherwise a lack is a hazard.
        lack_the_same = len({signature(operand._absent) for operand in labelled}) == 1
        keeps_absent = lack_the_same and not by_position

        def without_labels(operand: Traced) -> Traced:
            if not isinstance(operand, Labelled):
                return operand
            if by_position:
                return operand._by_position()
            return operand._values if keeps_absent else operand._require_all_labels()

        values = operate(function, *map(without_labels, operands))
        fill_stays_nan = (
            values._scalar_type is np.float64
            and all(operand._fills_with_nan() for operand in labelled)
            and ufunc in _ARITHMETIC.values()
        )
        like = first._template
        if like.ndim == 1 and any(other._template.name != like.name for other in labelled):
            like = like.rename(None)  # a Series keeps only a name that all operands have
        return Labelled(
            values,
            like,
            absent=first._absent if keeps_absent else None,
            fill=np.nan if fill_stays_nan else None,
            order_varies=any(operand._order_varies for operand in labelled),
        )

    def _reduce(self, name: str, axis: Traced = 0, **options: Traced) -> Traced:
        """Apply pandas' reduction of this name, such as `mean`, which skips NaN."""
        axis = {"index": 0, "columns": 1}.get(axis, axis)
        is_series = self._template.ndim == 1
        values = self._values_to_return() if is_series else self._require_all_labels()
        if is_series and self._absent is not None and not self._fills_with_nan():
            # Absent entries are skipped once they are NaN.
            node = where(self._absent, np.nan, values._node)
            values = FixedArray(node, values._shape, values._scalar_type)
        require_options_among(options, ["ddof"])
        if name in ("var", "std"):
            options = {"ddof": 1} | options
        result = along_axis(getattr(np, f"nan{name}"), values, axis, **options)
        if is_series or axis is None:
            return _guard_na(result)
        return Labelled(result, self._template.sum(axis=axis), order_varies=self._order_varies)

    def _call_rearranging_method(self, name: str, *arguments: Traced, **options: Traced) -> Traced:
        """Apply one of pandas' methods that only select or move values, such as `unstack`."""
        options |= by_keyword(getattr(self._template, name), arguments)
        for option, value in options.items():
            if not is_constant(value):
                refuse(f"passes `{option}` as {describe(value)}, where only a constant is compiled")
        options = real_value(options)
        if "inplace" in options:
            refuse("passes `inplace`, which is not compiled")
        fill_value = options.pop("fill_value", None)
        if options.keys() & _OPTIONS_OF_POSITION:
            self._by_position()  # for its checks
        elif name not in ("sort_index", "reindex", "unstack"):
            self._require_all_labels()
        # With more axes or levels, some may keep the order in which the resample met their labels.
        has_one_level = self._template.ndim == 1 and self._template.index.nlevels == 1
        fixes_order = has_one_level and name in ("sort_index", "reindex")
        return self._rearrange(
            lambda template: getattr(template, name)(**options),
            fill_value,
            fixes_order,
            allows_absent=name == "sort_index",
        )

    def _call_arithmetic_method(
        self, name: str, other: Traced, *arguments: Traced, **options: Traced
    ) -> "Labelled":
        """Apply pandas' `add`, `sub`, `mul` or `div`, which broadcast a Series over a frame."""
        options |= by_keyword(getattr(self._template, name), [other, *arguments])
        require_options_among(options, ("other", "axis"))
        axis = options.get("axis", 1)
        if hasattr(other, "_template") and other._template.ndim < self._template.ndim:
            broadcast_positions = (self._template * 0).add(other._template, axis=axis)
            if _labels_differ(broadcast_positions, self._template):
                refuse("combines statistics whose labels differ, or may differ in a resample")
            other = other._rearrange(lambda _: broadcast_positions)
        return operate(_ARITHMETIC[name], self, other)

    def _attribute(self, name: str) -> Traced:
        if name in ("loc", "iloc", "at"):
            return Indexer(functools.partial(self._index, name))
        if name in _REARRANGING_METHODS:
            return functools.partial(self._call_rearranging_method, name)
        if name in _REDUCTIONS:
            return functools.partial(self._reduce, name)
        if name in _ARITHMETIC:
            return functools.partial(self._call_arithmetic_method, name)
        if name == "values":
            return self._as_fixed()
        if name == "T":
            return self._call_rearranging_method("transpose")
        if name in ("shape", "size"):
            return getattr(self._require_all_labels(), name)
        if name in LABELLED_METHODS:
            return functools.partial(LABELLED_METHODS[name], self)
        if is_column_attribute(self._template, name):
            return self[name]
        return super()._attribute(name)


def positions_in(template: Container) -> Indices:
    """Return a template's positions for `gather`, with 0 where pandas has made a new entry."""
    return np.nan_to_num(np.asarray(template, dtype=np.float64)).astype(np.intp)


def _guard_na(values: Traced, absent: Scalar | None = None) -> Traced:
    """Return a statistic or an array, and note the hazard that it has `pd.NA` where this has NaN.

    The two differ once they are compared or leave pandas: `NA > 0` is missing, and not false.
    """
    trace = current_trace()
    if trace.has_nullable_columns:
        is_missing = Apply(np.isnan, values._node)
        if absent is not None:
            is_missing = is_missing & ~absent
        n_axes = len(getattr(values, "_shape", ()))
        trace.add_hazard(any_entry(is_missing, n_axes), "a resample's statistic is `pd.NA`")
    return values


def _if_mixed(dtypes: Array) -> Array | None:
    """Return the dtypes of a frame's entries if it needs them as `entry_types`, or else None."""
    distinct = set(np.ravel(dtypes))
    has_narrow = any(is_narrow_integer(dtype.type) for dtype in distinct)
    return dtypes if has_narrow and len(distinct) > 1 else None


def _is_mask(key: Traced) -> bool:
    """Return whether an index is a list or array of booleans."""
    real_key = real_value(key)
    is_sequence = isinstance(real_key, list | np.ndarray)
    return is_sequence and all(isinstance(item, bool | np.bool_) for item in real_key)


def _labels_differ(first: Container, second: Container) -> bool:
    """Return whether two real Series or frames differ in their labels, or in the order of them."""
    if first.ndim != second.ndim:
        return True
    return not all(a.equals(b) for a, b in zip(first.axes, second.axes, strict=True))


def _operate_on_union(function: Function, left: Labelled, right: Labelled) -> Labelled:
    """Apply an operator to operands whose labels differ, after aligning them as pandas does."""
    if as_ufunc(function) in COMPARISONS or left._template.ndim != right._template.ndim:
        refuse("combines statistics whose labels differ, or may differ in a resample")
    union = left._template + right._template
    reindex = operator.methodcaller("reindex_like", union)
    return operate(function, left._rearrange(reindex), right._rearrange(reindex))


def _as_pandas_takes_it(value: Traced) -> Traced:
    """Return an operand of a Series or frame, with a pandas object from outside as a `Labelled`.

    pandas takes a NumPy integer for Python's, which does not widen the type of the result.
    """
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, Number) and issubclass(value._scalar_type, np.integer):
        return value.item()
    if isinstance(value, OutsideArray) and value._library == "pandas":
        return Labelled(as_fixed(np.asarray(value._value)), value._value)
    return value


def labelled_series(values: Traced, index: Traced = None, name: Traced = None) -> Labelled:
    """The twin of `pd.Series` for a list, array or dict of statistics."""
    if isinstance(values, dict):
        if index is not None:
            refuse("reindexes a dict")
        values, index = list(values.values()), list(values)
    array = as_fixed(values)
    current_trace().require_no_batch()
    if len(getattr(array, "_shape", ())) != 1:
        refuse("makes a Series from something other than a number for each label")
    like = sys.modules["pandas"].Series(np.zeros(len(array)), real_value(index), name=name)
    return Labelled(array, like)


def labelled_frame(columns: dict[Traced, Labelled]) -> Labelled:
    """The twin of `pd.DataFrame` for a dict of Series of statistics, all with the same labels."""
    for column in columns.values():
        if not isinstance(column, Labelled):
            refuse(f"makes a frame of statistics with {describe(column)} as a column")
    first, *others = columns.values()
    for other in others:
        labels_differ = _labels_differ(first._template, other._template)
        if labels_differ or signature(other._absent) != signature(first._absent):
            refuse("combines statistics whose labels differ, or may differ in a resample")
    templates = {name: column._template for name, column in columns.items()}
    like = sys.modules["pandas"].DataFrame(templates)
    values = as_fixed([column._values for column in columns.values()]).T
    absent = None
    if first._absent is not None:
        absent_rows = FixedArray(first._absent, first._values._shape)
        absent = as_fixed([absent_rows] * len(columns)).T._node > 0
    fills_with_nan = all(column._fills_with_nan() for column in columns.values())
    dtypes = np.array([np.dtype(column._values._scalar_type) for column in columns.values()])
    return Labelled(
        values,
        like,
        absent,
        fill=np.nan if fills_with_nan else None,
        order_varies=any(column._order_varies for column in columns.values()),
        entry_types=_if_mixed(np.broadcast_to(dtypes, values._shape)),
    )
