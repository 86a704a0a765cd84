"""Twins of row-wise functions and methods, and of conversions such as `np.asarray`."""

import contextlib
import functools

import numpy as np

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.derived import DerivedRows
from fastboot._compiler.fixed_arrays import FixedArray, along_axis, as_fixed
from fastboot._compiler.numbers import NUMBER_TYPES, Number
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows, apply_row_wise
from fastboot._compiler.symbolic import Container, Function, Traced, refuse, require_options_among
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import arrays, reductions
from fastboot._compiler.twins.operands import as_rows, has_varying_length
from fastboot._compiler.varying_arrays import VaryingArray

_SINGLE_VALUE_TYPES = (*NUMBER_TYPES, str, type, np.generic, type(None))
# Options that neither write to an array nor make one row's result depend on another row.
_HARMLESS_OPTIONS = {"dtype", "decimals", "min", "max", "a_min", "a_max", "lower", "upper"}
_HARMLESS_OPTIONS |= {"inclusive", "closed", "invert", "nan", "value"}


def row_wise_function(
    function: Function, max_arguments: int = 1, tests_membership: bool = False
) -> Function:
    """Make the twin of a function of some rows and constants that treats each row by itself.

    At most `max_arguments` may follow the rows by position, since unsafe options such as `out` come
    next. Each must be a single value, unless the function `tests_membership` of a sequence.
    """

    def twin(rows: Traced, *arguments: Traced, **options: Traced) -> Rows:
        if not isinstance(rows, Rows):
            refuse(f"gives {describe(rows)} to a step that is compiled only for one column of rows")
        if len(arguments) > max_arguments:
            surplus = describe(arguments[max_arguments])
            refuse(f"passes {surplus} by position, which is not compiled")
        require_options_among(options, _HARMLESS_OPTIONS)
        if not tests_membership:
            for constant in (*arguments, *options.values()):
                if not isinstance(real_value(constant), _SINGLE_VALUE_TYPES):
                    refuse(f"passes {describe(constant)} where only a single value is compiled")
        real_options = {name: real_value(value) for name, value in options.items()}

        def make() -> Rows:
            real_arguments = map(real_value, arguments)
            return rows._with_values(function(rows._values, *real_arguments, **real_options))

        return current_trace().cached(make, twin, rows, *arguments, *options, *options.values())

    return twin


def row_wise_method(name: str) -> Function:
    """Make the twin of a method of arrays or Series that treats each row by itself."""

    def call(values: Container, *arguments: object, **options: object) -> Container:
        return getattr(values, name)(*arguments, **options)

    takes_two_bounds = name in ("clip", "between", "is_between")
    return row_wise_function(
        call,
        max_arguments=2 if takes_two_bounds else 1,
        tests_membership=name in ("isin", "is_in"),
    )


def elementwise_function(function: Function) -> Function:
    """Make the twin of an elementwise function, any of whose operands may be rows."""

    def twin(*operands: Traced, **options: Traced) -> Rows:
        return apply_row_wise(functools.partial(function, **real_value(options)), *operands)

    return twin


_astype_rows = row_wise_method("astype")
_clip_array = row_wise_function(np.clip, max_arguments=2)
_clip_series = row_wise_method("clip")
_isin_rows = row_wise_function(np.isin, tests_membership=True)
_round_rows = row_wise_function(np.round)
_series_to_numpy = row_wise_method("to_numpy")


def asarray(a: Traced, dtype: Traced = None) -> Traced:
    """The twin of `np.array` and `np.asarray`. Only the data may get any dtype but float64."""
    if isinstance(a, list | tuple) and any(isinstance(item, Rows) for item in a):
        table = arrays.column_stack(a)
        return (table if dtype is None else table.astype(dtype)).T
    if isinstance(a, Rows | Table) and dtype is not None:
        return as_rows(a).astype(dtype)
    if dtype is not None and np.dtype(real_value(dtype)) != np.float64:
        refuse(f"casts {describe(a)} to {np.dtype(real_value(dtype))}")
    # The real one may or may not be a copy, so neither may then be changed in place.
    if isinstance(a, FixedArray):
        a._is_shared = True
    elif isinstance(a, Table):
        a._owns_values = False
    return as_rows(a) if dtype is None else as_rows(a) * np.float64(1)


def to_numpy(series: Rows, *arguments: Traced, **options: Traced) -> Rows:
    """The twin of a Series' `to_numpy`, which by default does what `np.asarray` does."""
    if arguments or options:
        return _series_to_numpy(series, *arguments, **options)
    return as_rows(series)


def astype(values: Traced, dtype: Traced) -> Traced:
    """The twin of the method `astype`. Only rows may get another dtype than float64."""
    if isinstance(values, Rows):
        return _astype_rows(values, dtype)
    if np.dtype(real_value(dtype)) != float:
        refuse(f"casts {describe(values)} to {np.dtype(real_value(dtype))}")
    return values * 1.0


def clip(a: Traced, *bounds: Traced, **options: Traced) -> Traced:
    """The twin of NumPy's and pandas' `clip`, whose bounds may be statistics."""
    if isinstance(a, Rows) and is_constant([bounds, options]):
        clip_rows = _clip_array if a._library == "numpy" else _clip_series
        return clip_rows(a, *bounds, **options)
    named_bounds = [
        _pop_first(options, ("a_min", "min", "lower")),
        _pop_first(options, ("a_max", "max", "upper")),
    ]
    require_options_among(options)
    return arrays.clip(a, *bounds, *named_bounds[len(bounds) :])


def _pop_first(options: dict[str, Traced], names: tuple[str, ...]) -> Traced:
    """Remove and return the first of these options that is given, or return None."""
    for name in names:
        if name in options:
            return options.pop(name)
    return None


def isin(element: Traced, test_elements: Traced, **options: Traced) -> Traced:
    """The twin of `np.isin`, for rows among constants, or for statistics."""
    if has_varying_length(element):
        return _isin_rows(element, test_elements, **options)
    require_options_among(options)
    current_trace().require_no_batch()
    candidates = as_fixed([test_elements]).ravel()
    return (as_fixed([element])[..., None] == candidates).any(axis=-1)[0]


def count_nonzero(a: Traced, axis: Traced = None) -> Traced:
    """The twin of `np.count_nonzero`, whose type without an `axis` depends on NumPy's version."""
    count = reductions.total(as_rows(a) != 0, axis)
    if axis is not None:
        return count
    return Number(count._node, type(np.count_nonzero([1])))


def all_or_any(function: Function) -> Function:
    """Make the twin of `np.all` or `np.any`, which for rows counts those that are true or false."""

    def twin(a: Traced, axis: Traced = None) -> Traced:
        if not has_varying_length(a):
            return along_axis(function, a, axis)
        if isinstance(a, DerivedRows):
            a = a._as_varying()
        dtype = np.dtype(a._scalar_type) if isinstance(a, VaryingArray) else a._values.dtype
        if a._library != "numpy" and dtype.kind not in "biu":  # it might skip missing values
            refuse(f"takes a Series of {dtype} as true or false")
        is_true = a if dtype.kind == "b" else a != 0
        if function is np.all:
            return reductions.total(~is_true, axis) == 0
        return reductions.total(is_true, axis) > 0

    return twin


def peak_to_peak(a: Traced, axis: Traced = None) -> Traced:
    """The twin of `np.ptp`: the maximum less the minimum."""
    return as_rows(a).max(axis) - as_rows(a).min(axis)


def round_values(a: Traced, decimals: int = 0) -> Traced:
    """The twin of `np.round`, for rows or a single statistic."""
    if isinstance(a, Rows):
        return _round_rows(a, decimals)
    if not isinstance(a, Number):
        refuse(f"rounds {describe(a)}")
    return round(a * np.float64(1), decimals)


def errstate(**settings: str) -> contextlib.nullcontext[None]:
    """The twin of `np.errstate`, which may only ignore errors, as tracing does anyway."""
    if set(settings.values()) != {"ignore"}:
        refuse("has NumPy warn or raise on floating-point errors")
    return contextlib.nullcontext()
