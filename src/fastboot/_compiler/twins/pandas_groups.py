"""Twins of pandas' `groupby`, `value_counts`, `crosstab` and `pivot_table`."""

import functools
import sys
from collections.abc import Hashable, Iterator

import numpy as np

from fastboot._compiler.constants import by_keyword, real_value
from fastboot._compiler.drawn import Drawn, require_same_rows
from fastboot._compiler.fixed_arrays import (
    FixedArray,
    along_axis,
    any_entry,
    bounded,
    gather,
    with_type,
)
from fastboot._compiler.grouping import AGGREGATES, Groups
from fastboot._compiler.labelled import Labelled, labelled_frame, labelled_series, positions_in
from fastboot._compiler.numbers import is_narrow_integer, sum_type
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import (
    Container,
    Function,
    Node,
    Symbol,
    Traced,
    refuse,
    require_options_among,
)
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.expression import Apply, Scalar
from fastboot._typing import Floats

_GROUP_AGGREGATES = (*AGGREGATES, "size", "nunique")
_MAX_GROUPS_IN_LOOP = 50  # the body of a loop, or of `apply`, is traced once for each group


def column_names(table: Table, numeric_only: bool) -> list[Hashable]:
    """Return the names of a frame's columns, or only of those with numbers or booleans."""
    frame = table._values
    if numeric_only:
        frame = frame.select_dtypes(include=["number", "bool"], exclude="timedelta")
    return list(frame.columns)


class GroupBy(Symbol):
    """What pandas' `groupby` returns.

    `source` is a table or one column, and `keys` are real Series with a label for each of its rows.
    If `may_list_absent`, the keys are categorical, and pandas may list a group that is not drawn.
    """

    _description = "the groups"

    def __init__(
        self, source: Traced, keys: list[Container], is_sorted: bool, may_list_absent: bool
    ) -> None:
        self._source = source
        self._keys = keys
        self._is_sorted = is_sorted
        self._may_list_absent = may_list_absent
        self._groups, self._template = current_trace().cached(
            self._group_real_keys, GroupBy, keys, source._sample, source._where
        )

    def _group_real_keys(self) -> tuple[Groups, Container]:
        """Have pandas group the data. Return the groups, and a real Series with their labels."""
        source = self._source
        is_selected = source._mask()
        keys = [key[is_selected].reset_index(drop=True) for key in self._keys]
        real_groups = keys[0].groupby(keys if len(keys) > 1 else keys[0], observed=True)
        sizes = real_groups.size()
        codes = np.full(len(is_selected), -1)
        codes[is_selected] = real_groups.ngroup().fillna(-1)
        return Groups(source, codes, len(sizes)), sizes

    def _with_labels(self, values: FixedArray, name: str, rows: Traced = None) -> Labelled:
        """Return the aggregate `name` of some rows as a Series, labelled by group."""
        fill: float | None  # the value for a group that is not drawn
        if self._may_list_absent:
            fill = None
        elif name in ("count", "sum", "size"):
            fill = 0.0
        else:
            fill = np.nan
        absent = self._groups.absent()
        like = self._template.rename(rows._values.name if isinstance(rows, Rows) else None)
        return Labelled(values, like, absent, fill, order_varies=not self._is_sorted)

    def _aggregate_column(self, name: Traced, rows: Traced, **options: Traced) -> Traced:
        """Return the aggregate of this name, such as "mean", of one column in each group."""
        if not isinstance(name, str):
            refuse(f"aggregates groups by {describe(name)}, where only a name is compiled")
        if self._groups.lie_within_units():
            return self._aggregate_within_clusters(name, rows, options)
        if name == "size":
            return self._with_labels(self._groups.sizes(), name, rows)
        if name == "count":
            return self._with_labels(self._groups.aggregate("sum", rows.notna()), name, rows)
        aggregates = self._groups.aggregate(name, rows, **options)
        return self._with_labels(self._in_real_type(aggregates, name, rows), name, rows)

    def _in_real_type(self, aggregates: FixedArray, name: str, rows: Rows) -> FixedArray:
        """Give aggregates the type that pandas does, in which later arithmetic may wrap around."""
        value_type = rows._value_type()
        is_narrow = is_narrow_integer(value_type)
        if name in ("min", "max") and (is_narrow or value_type is np.bool_):
            return with_type(aggregates, value_type)
        if name != "sum" or not is_narrow:
            return aggregates

        # Sums keep the values' type if they all fit in it, and otherwise have 64 bits. Assuming the
        # narrow type is always safe, since arithmetic that leaves its range is a hazard.
        if not _overflows(self._sums_in_data(rows), value_type).any():
            return with_type(aggregates, value_type)
        _guard_narrowing(~any_entry(_overflows(aggregates._node, value_type), 1), value_type)
        return with_type(aggregates, sum_type(value_type))

    def _sums_in_data(self, rows: Rows) -> Floats:
        """Return the sum of each group in the data as given."""
        codes = self._groups.codes
        values = np.nan_to_num(rows._column().values)
        return np.asarray(np.bincount(codes[codes >= 0], values[codes >= 0]), dtype=np.float64)

    def _aggregate_within_clusters(
        self, name: str, rows: Traced, options: dict[str, Traced]
    ) -> Rows:
        """Return the aggregates of groups that lie within clusters, one for each drawn copy.

        Every copy of a group has the aggregate that the group has in the data. So the result is
        rows: the first row of each group, holding that value.
        """
        if name not in _GROUP_AGGREGATES:
            refuse(f"takes the `{name}` of groups, which is not compiled")
        options = real_value(options)
        values = self._keys[0] if name == "size" else rows._values
        aggregate_by_row = values.groupby(self._groups.codes).transform(name, **options)
        first_rows = self._groups.first_row_mask()
        if name == "sum" and is_narrow_integer(rows._value_type()):  # as in `_in_real_type`
            is_large = _overflows(self._sums_in_data(rows), rows._value_type())
            if is_large.any():
                large_rows = first_rows & is_large[self._groups.codes]
                n_large = Rows(values, rows._sample, large_rows, rows._n_rows)._count()
                _guard_narrowing(n_large._node == 0, rows._value_type())
            else:  # the rows in no group may have widened it
                aggregate_by_row = aggregate_by_row.where(first_rows, 0).astype(values.dtype)
        result = Rows(aggregate_by_row, rows._sample, first_rows, rows._n_rows)
        result._group_keys = tuple(self._keys)
        return result

    def _aggregate(self, name: str, *arguments: Traced, **options: Traced) -> Traced:
        """The twin of a method such as `mean`, which gives a Series, or for a table a frame."""
        if arguments:
            options |= by_keyword(getattr(self._template.groupby(level=0), name), arguments)
        if options.get("interpolation") == "linear":  # the default
            del options["interpolation"]
        source = self._source
        if isinstance(source, Rows) or name == "size":
            return self._aggregate_column(name, source, **options)
        key_names = {key.name for key in self._keys}
        numeric_only = options.pop("numeric_only", False)
        results = {}
        for column in column_names(source, numeric_only):
            if column not in key_names:
                results[column] = self._aggregate_column(name, source[column], **options)
        return labelled_frame(results)

    def _agg(self, how: Traced = None, **named: Traced) -> Traced:
        """The twin of `agg`, for aggregates that are given by name.

        A column takes a list of them, and a table a dict of them by column. Either takes keywords.
        """
        source = self._source
        if isinstance(how, str):
            return self._aggregate(how, **named)
        if how is not None:
            require_options_among(named)
            if not isinstance(how, list | tuple if isinstance(source, Rows) else dict):
                refuse(f"aggregates groups by {describe(how)}, which is not compiled")
        results = {}
        if isinstance(source, Rows):
            requests = named or {name: name for name in how}
            for label, name in requests.items():
                results[label] = self._aggregate_column(name, source)
        else:
            requests = named or {column: (column, name) for column, name in how.items()}
            for label, (column, name) in requests.items():
                results[label] = self._aggregate_column(name, source[column])
        return labelled_frame(results)

    def _apply(self, function: Function, *, include_groups: bool = False) -> Labelled:
        """The twin of `apply`, for a function that returns one number for each group."""
        return labelled_series([function(group) for _, group in self], self._template.index)

    def __getitem__(self, key: Traced) -> "GroupBy":
        return GroupBy(self._source[key], self._keys, self._is_sorted, self._may_list_absent)

    def __iter__(self) -> Iterator[tuple[Hashable, Drawn]]:
        """Yield each group's label and rows. It is a hazard that a resample lacks a group."""
        groups = self._groups.require_spanning_units()
        if groups.n_groups > _MAX_GROUPS_IN_LOOP:
            refuse(f"loops over more than {_MAX_GROUPS_IN_LOOP} groups")
        if not self._is_sorted:
            refuse("loops over groups whose order follows the resample, under `sort=False`")
        if len(self._keys) > 1:
            refuse("loops over the groups of several keys")
        current_trace().add_hazard(any_entry(groups.absent(), 1), "a resample lacks a label")
        source = self._source
        for code, label in enumerate(self._template.index):
            in_group = groups.codes == code
            yield label, type(source)(source._values, source._sample, in_group, source._n_rows)

    def _attribute(self, name: str) -> Traced:
        if name in _GROUP_AGGREGATES:
            return functools.partial(self._aggregate, name)
        if name in ("agg", "aggregate"):
            return self._agg
        if name == "apply":
            return self._apply
        is_column = isinstance(self._source, Table) and name in self._source._values
        # In pandas, a method hides a column of the same name.
        if is_column and not hasattr(type(self._template.groupby(level=0)), name):
            return self[name]
        return super()._attribute(name)


def _overflows(sums: Node, integer_type: type) -> Node:
    """Return the condition, for each sum, that it lies outside the range of an integer type."""
    limits = np.iinfo(integer_type)
    return (sums < limits.min) | (sums > limits.max)


def _guard_narrowing(all_sums_fit: Scalar, integer_type: type) -> None:
    """Note the hazard that a resample's sums fit in a type for which the data's are too large."""
    trace = current_trace()
    if not trace.is_weighted:  # pandas never sees weighted rows
        trace.add_hazard(all_sums_fit, f"a resample's sums of groups stay {integer_type.__name__}")


def _real_key(key: Traced, source: Drawn, name: str | None = None) -> Container:
    """Return the real Series of labels by which `source` is to be grouped.

    The key must have the same rows, unless it is a whole Series, which pandas aligns by its index.
    """
    if not isinstance(key, Rows):
        refuse(f"groups by {describe(key)}, and not by the rows' own labels")
    if key._where is not None or source._where is None or key._library != "pandas":
        require_same_rows([key, source])
    if key._library == "pandas":
        return key._values
    make_series = functools.partial(sys.modules["pandas"].Series, key._values, name=name)
    return current_trace().cached(make_series, _real_key, key, name)


def _look_up_key(source: Traced, key: Traced) -> Traced:
    """Return the column or level of the index that a string names, or any other key unchanged."""
    if not isinstance(key, str):
        return key
    if not isinstance(source, Rows):
        return source[key]
    levels = [level for level in source._group_keys if level.name == key]
    if len(levels) != 1:
        refuse("groups by a level of the index")
    return Rows(levels[0], source._sample, None, source._n_rows)


def groupby(
    source: Traced,
    by: Traced,
    *,
    observed: bool | None = None,
    sort: bool = True,
    dropna: bool = True,
) -> GroupBy:
    """The twin of `groupby`, for a frame or a Series."""
    given_keys = by if isinstance(by, list) else [by]
    key_rows = [_look_up_key(source, key) for key in given_keys]
    if not dropna:
        refuse("passes `dropna=False`, which is not compiled")
    keys = [_real_key(rows, source) for rows in key_rows]
    # Without `observed=True`, some versions of pandas list the absent categories too.
    categoricals = [] if observed else [key for key in keys if hasattr(key, "cat")]
    if observed is False and any(key.nunique() < len(key.cat.categories) for key in categoricals):
        refuse("lists a category that the data lacks")
    return GroupBy(source, keys, is_sorted=sort, may_list_absent=bool(categoricals))


def value_counts(rows: Rows, normalize: bool = False, sort: bool = True) -> Labelled:
    """The twin of `Series.value_counts`, whose order of labels follows the resample."""
    grouped = groupby(rows, rows, observed=False)
    sizes = grouped._groups.require_spanning_units().sizes()
    values = bounded(sizes / along_axis(np.sum, sizes), 0, 1) if normalize else sizes
    fill = None if grouped._may_list_absent else 0.0
    like = grouped._template.rename("proportion" if normalize else "count")
    return Labelled(values, like, grouped._groups.absent(), fill, order_varies=True)


def _unstack(cells: Labelled, fill: float) -> Labelled:
    """Return a Series with two levels of labels as a frame, with the second level as its columns.

    A cell that the data lacks gets `fill`. A cell that is not drawn keeps its place, unless its
    whole row or column is absent, which is a hazard.
    """
    template = cells._template.unstack()
    positions = positions_in(template)
    is_drawn = FixedArray(Apply(np.subtract, 1.0, cells._absent), cells._values._shape)
    is_drawn = gather(is_drawn, positions)
    for axis in (0, 1):
        is_empty = along_axis(np.sum, is_drawn, axis)._node == 0
        current_trace().add_hazard(any_entry(is_empty, 1), "a resample lacks a label")
    return Labelled(gather(cells._values, positions, fill), template)


def crosstab(index: Traced, columns: Traced, *, normalize: bool | str = False) -> Labelled:
    """The twin of `pd.crosstab`, for the counts or proportions of two columns of labels."""
    keys = [_real_key(index, index, "row_0"), _real_key(columns, index, "col_0")]
    grouped = GroupBy(index, keys, is_sorted=True, may_list_absent=False)
    sizes = grouped._groups.require_spanning_units().sizes()
    table = _unstack(grouped._with_labels(sizes, "size"), fill=0.0)
    axis = {False: None, True: None, "all": None, "index": 1, "columns": 0}[normalize]
    if not normalize:
        return table
    totals = along_axis(np.sum, table._values, axis)
    return table._with_values(table._values / (totals[:, None] if axis == 1 else totals))


def pivot_table(
    table: Table,
    values: Traced = None,
    index: Traced = None,
    columns: Traced = None,
    aggfunc: str = "mean",
    fill_value: Traced = None,
    *,
    observed: bool | None = None,
) -> Labelled:
    """The twin of `pivot_table`, for one aggregate of one column, by one or two others."""
    names = {"values": values, "index": index, "aggfunc": aggfunc}
    if columns is not None:
        names["columns"] = columns
    for option, name in names.items():
        if not isinstance(name, str):
            refuse(f"passes `{option}` as {describe(name)}, where only one name is compiled")
    keys = [index] if columns is None else [index, columns]
    grouped = groupby(table, keys, observed=observed)
    grouped._groups.require_spanning_units()
    if aggfunc in ("var", "std", "sem") or table[values]._values.isna().any():
        # pandas drops a row or column of those.
        refuse(f"pivots a {aggfunc} that may be missing in some cells")
    cells = grouped[values]._aggregate(aggfunc)
    if grouped._may_list_absent or aggfunc in ("sum", "count", "size") or fill_value is not None:
        cells._require_all_labels()
    if columns is None:
        return labelled_frame({values: cells})
    return _unstack(cells, np.nan if fill_value is None else fill_value)
