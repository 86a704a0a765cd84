"""Decides how a function is to receive a Series that was passed by itself, and not in a tuple.

It gets a Series, whose `std` divides by n - 1 and whose `mean` skips missing values. But an array
is far quicker to make, so a function gets one if that means the same, or if it takes nothing else.
"""

import enum
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._callables.caller import Caller, Trial, agree
from fastboot._callables.outputs import Entries
from fastboot._callables.reads import with_missing_filled
from fastboot._data.arrays import as_array, is_missing, is_real
from fastboot._data.containers import (
    NativeFrame,
    NativeSeries,
    is_pandas,
    series_maker,
    wrapped_frame,
)
from fastboot._data.samples import Data
from fastboot._typing import Array

_BOTH_SPELLINGS = (
    "For an array, pass `series.to_numpy()` or `(series,)`. For pandas' meaning, pass "
    "`series.to_frame()`, and a function of that frame."
)


class _Needs(enum.Enum):
    EITHER = enum.auto()
    ARRAY = enum.auto()
    VALUES_IN_SERIES = enum.auto()  # it works on an array too, so it does not use the index
    WHOLE_SERIES = enum.auto()


def reading_of_series(
    caller: Caller,
    series: NativeSeries,
    arrays: Data,
    read_frame: Callable[[], Data] | None,
    omits_missing: bool,
) -> Data:
    """Return the `arrays`, or other data from which the statistic will get a Series.

    `read_frame` reads the Series as a frame of one column, which keeps its index and type. It is
    None if resamples are new values, and not rows.
    """
    has_gaps = not omits_missing and bool(is_missing(arrays.arrays()[0]).any())
    needs = {
        _needs_of(caller.for_member(member), series, arrays, has_gaps)
        for member in caller.members
        if not member.by_column
    }
    if needs <= {_Needs.EITHER, _Needs.ARRAY}:
        return arrays
    if _Needs.ARRAY in needs:
        raise ValueError(
            f"Some entries of `statistic` need an array, and others a Series. {_BOTH_SPELLINGS}"
        )
    has_builtin = any(member.by_column for member in caller.members)
    if _Needs.WHOLE_SERIES in needs and read_frame and not has_builtin:
        return replace(read_frame(), as_series=(_OnlyColumn(series.name),))
    return replace(arrays, as_series=(series_maker(series),))


class _OnlyColumn:
    """Turns a frame of one column back into the Series that it was made from."""

    def __init__(self, name: object) -> None:
        self.name = name

    def __call__(self, frame: NativeFrame) -> NativeSeries:
        if is_pandas(frame):
            return frame.iloc[:, 0].rename(self.name)
        return next(wrapped_frame(frame).iter_columns()).to_native()


def _needs_of(caller: Caller, series: NativeSeries, arrays: Data, has_gaps: bool) -> _Needs:
    """Try one function on an array and on a Series. Raises ValueError if they differ too much."""
    values = as_array(with_missing_filled(arrays.arrays()[0]))

    def attempt_on(
        rows: Array, make_series: Callable[[Array], Any] | None = None
    ) -> Entries | None:
        data = replace(arrays, as_series=(make_series,) if make_series else ())
        return Trial(caller, data)([rows.copy()])

    def refuse_unless_random(likely_cause: str) -> None:
        if agree(on_array, attempt_on(values)):
            raise ValueError(
                "The `statistic` gives one value on this Series and another on its array, by more "
                f"than `ddof` and missing values. {likely_cause} {_BOTH_SPELLINGS}"
            )

    on_array, shuffled = attempt_on(values), np.random.default_rng(0).permutation(values)
    if on_array is None:
        return _Needs.WHOLE_SERIES
    if not is_pandas(series):  # only pandas has an index, by which it might align the rows
        on_series = attempt_on(shuffled, series_maker(series))
        if on_series is None:
            return _Needs.ARRAY
        passed = shuffled.copy()
        on_passed = Trial(caller, replace(arrays, as_series=()))([passed])
        is_reordered = np.any(passed != shuffled) and np.isin(passed, shuffled).all()
        if is_reordered and not _agree_where_defined(on_passed, on_series, values):
            refuse_unless_random("It sorts in place, which has no effect on a polars Series.")
        return _Needs.VALUES_IN_SERIES

    uses_of_ddof: list[str] = []
    like_array = _series_with_numpys_ddof(uses_of_ddof)
    on_series = attempt_on(values, lambda x: like_array(x, series.index, name=series.name))
    if on_series is None:
        return _Needs.ARRAY
    skips_nan = np.isnan(on_array.values).any() and not np.isnan(on_series.values).all()
    needs = _Needs.VALUES_IN_SERIES if uses_of_ddof or has_gaps or skips_nan else _Needs.EITHER
    is_same = _agree_where_defined(on_array, on_series, values)
    if is_same and needs is _Needs.VALUES_IN_SERIES:  # sorted data can hide an alignment
        is_same = _agree_where_defined(
            attempt_on(shuffled), attempt_on(shuffled, like_array), values
        )
    if not is_same:
        refuse_unless_random("pandas may be matching rows by their index.")
    return needs


def _series_with_numpys_ddof(uses: list[str]) -> Any:
    """A kind of pandas Series whose default `ddof` is 0. It adds each use of that to the list."""
    import pandas

    def with_numpys_ddof(name: str) -> Callable[..., Any]:
        def method(self: NativeSeries, *arguments: object, **options: object) -> Any:
            if "ddof" not in options:
                uses.append(name)
            return getattr(pandas.Series, name)(self, *arguments, **{"ddof": 0} | options)

        return method

    methods = {name: with_numpys_ddof(name) for name in ("std", "var")}
    return type("Series", (pandas.Series,), {**methods, "_constructor": property(type)})


def _agree_where_defined(on_array: Entries | None, other: Entries | None, values: Array) -> bool:
    """Whether the values agree, whatever their labels, except where the array's are NaN."""
    if on_array is None or other is None:
        return on_array is None
    expected, actual = on_array.values.ravel(), other.values.ravel()
    if expected.shape != actual.shape:
        return False
    # An output near 0 carries the rounding error of the other outputs, or of the data's `values`.
    data_scale = min(np.abs(values).max(), 1) if is_real(values) else 1
    atol = 1e-12 * np.abs(expected).max(where=np.isfinite(expected), initial=data_scale)
    return bool(np.all(np.isclose(actual, expected, rtol=1e-7, atol=atol) | np.isnan(expected)))
