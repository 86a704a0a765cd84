"""From callables and data to an expression."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._callables.caller import Member
from fastboot._callables.outputs import Layout, OutputReader
from fastboot._compiler.fixed_arrays import (
    FixedArray,
    as_fixed,
    gather,
    join_arrays,
    number_or_array,
)
from fastboot._compiler.labelled import Labelled
from fastboot._compiler.namespace import Sealer, describe_failure
from fastboot._compiler.numbers import node_of
from fastboot._compiler.rows import Drawn, Rows
from fastboot._compiler.symbolic import refuse
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import Output, Trace
from fastboot._compiler.twins.of_polars import Selected
from fastboot._data.containers import unwrapped
from fastboot._data.samples import Data, FrameVariable, Variable
from fastboot._schemes.scheme import Scheme
from fastboot._statistics.expression import Apply, Expression, NotCompiled, Scalar, each_row_once


class Compiler:
    """Functions compiled by one of these share their columns."""

    def __init__(self, data: Data, scheme: Scheme, reorders: bool) -> None:
        self._data = data
        self.trace = Trace(describe_failure, data, scheme)
        self.trace.reorders = reorders
        self._seal = Sealer()
        self._arguments: list[Drawn] = []

    def __call__(self, member: Member) -> Output:
        """Raises NotCompiled, with the reason, unless the function is wholly understood."""
        if member.vectorized and self._data.lanes is None:
            raise NotCompiled("it takes an `axis` of samples whose shapes do not broadcast")

        def run() -> Output:
            twin = self._seal(member.function, member.name)
            self._arguments = self._arguments or [
                _symbol(variable, i, self._data)
                for i, sample in enumerate(self._data.samples)
                for variable in sample.variables
            ]
            # A function may add columns to its own frame.
            own = [each._copy() if isinstance(each, Table) else each for each in self._arguments]
            return self._output(twin(*own, **{"axis": -1} if member.vectorized else {}))

        self.trace.vectorized = member.vectorized
        return self.trace.explore(run)

    @staticmethod
    def given(node: Scalar, shape: tuple[int, ...]) -> Output:
        """For a built-in statistic among the functions."""
        return Output(node, shape)

    def expression(
        self, keys: Sequence[Any] | None, outputs: Sequence[Output], layout: Layout | None
    ) -> Expression:
        self.trace.vectorized = False
        output = self._joined(keys, outputs) if keys else outputs[0]
        node = self._arranged(output, layout.paths, layout.shape) if layout else output.node
        expression = Expression(
            self.trace.guarded(node if isinstance(node, Scalar) else Apply(np.atleast_1d, node))
        )
        if not expression.reductions or not isinstance(node, Scalar):
            Expression(self.trace.guarded(Apply(np.zeros, 1))).evaluate({}, each_row_once)
            raise NotCompiled("it ignores the data")
        expression.paths, expression.by_cluster = output.paths, self.trace.by_cluster
        return expression

    def _joined(self, keys: Sequence[Any], outputs: Sequence[Output]) -> Output:
        """For a dict of statistics."""
        if all(each[1:] == (outputs[0].shape, None) for each in outputs):
            return self.trace.explore(lambda: self._output(list(map(_as_vector, outputs))))
        paths = []
        for key, each in zip(keys, outputs, strict=True):
            if each.paths:
                paths += [(key, *path) for path in each.paths]
            else:
                paths += OutputReader(self._data)({key: np.zeros(each.shape)}).paths or ()
        return self.trace.explore(lambda: _flattened(list(map(_as_vector, outputs)), paths))

    def _arranged(self, output: Output, paths: list[Any], shape: tuple[int, ...]) -> Scalar:
        """With its entries in the order of these paths, and in this shape."""
        places = {path: i + 1 for i, path in enumerate(output.paths or ())}
        if places.keys() != set(paths) or len(places) != len(paths):
            raise NotCompiled("its compiled form has other labels")
        positions = np.reshape([places[path] for path in paths], shape)
        return self.trace.explore(lambda: self._output(gather(_as_vector(output), positions))).node

    def _output(self, value: Any) -> Output:
        parts: list[Any] = []
        if not _has_labels(value):
            own = as_fixed(value)
            return Output(
                own._whole if isinstance(own, FixedArray) else node_of(own),
                getattr(own, "_shape", ()),
            )
        paths, numbers = OutputReader(self._data)(_numbered(value, parts))
        whole = _flattened(parts, paths)
        node = gather(_as_vector(whole), numbers.astype(np.intp))._node
        return Output(node, numbers.shape, paths)


def _has_labels(value: Any) -> bool:
    return isinstance(value, dict | Labelled | Selected) or hasattr(type(value), "_fields")


def _as_vector(output: Output) -> Any:
    if isinstance(output.node, Scalar) or output.shape:
        return number_or_array(output.node, output.shape)
    return output.node


def _flattened(parts: list[Any], paths: Any) -> Output:
    flat = join_arrays(lambda each: np.concatenate(each, axis=None), parts)
    return Output(flat._node, flat._shape, paths)


def _numbered(value: Any, parts: list[Any]) -> Any:
    """A real value of the same form, which holds the place of each number among the `parts`."""
    if isinstance(value, dict):
        return {key: _numbered(each, parts) for key, each in dict.items(value)}
    if hasattr(type(value), "_fields"):
        return _numbered(dict(zip(value._fields, value, strict=True)), parts)
    if isinstance(value, Selected):
        value._require_all_labels()
        columns = {
            name: np.atleast_1d(_numbered(each, parts)) for name, each in value._columns.items()
        }
        frame = sys.modules["polars"].DataFrame(columns)
        return frame if value._keys is None else frame.insert_column(0, value._keys)
    own = value._returned() if isinstance(value, Labelled) else as_fixed(value)
    start = sum(int(np.prod(getattr(each, "_shape", ()))) for each in parts)
    parts.append(own)
    shape = getattr(own, "_shape", ())
    numbers = start + 1.0 + np.arange(int(np.prod(shape))).reshape(shape)
    return value._template * 0 + numbers if isinstance(value, Labelled) else numbers


def _symbol(variable: Variable, sample: int, data: Data) -> Drawn:
    n_rows = variable.n_rows
    if isinstance(variable, FrameVariable):
        return Table(unwrapped(variable.frame), sample, None, n_rows)
    values = variable.values.view()
    values.setflags(write=False)
    place = [id(each) for each in data.variables].index(id(variable))
    if as_series := data.as_series and data.as_series[place]:
        if data.lanes:
            refuse("takes a Series for each column")
        return Rows(as_series(values), sample, None, n_rows)
    if data.lanes is not None or values.ndim == 1:
        return Rows(values, sample, None, n_rows)
    if values.ndim > 2 or variable.axis not in (0, -2):
        refuse("takes rows along a later axis")
    return Table(values, sample, None, n_rows)
