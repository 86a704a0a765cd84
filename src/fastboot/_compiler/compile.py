"""The compiler's entry point: from the user's functions and data to an expression."""

import sys
from collections.abc import Hashable, Sequence

import numpy as np

from fastboot._callables.caller import Member
from fastboot._callables.outputs import Layout, OutputReader, Path
from fastboot._compiler.array_functions import join_arrays
from fastboot._compiler.drawn import Drawn
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed, gather, number_or_array
from fastboot._compiler.labelled import Labelled
from fastboot._compiler.namespace import Sealer
from fastboot._compiler.numbers import node_of
from fastboot._compiler.reasons import named
from fastboot._compiler.row_functions import RowSealer
from fastboot._compiler.rows import Rows
from fastboot._compiler.shuffled_frame import ShuffledFrame
from fastboot._compiler.symbolic import Container, Traced, refuse
from fastboot._compiler.tables import Table
from fastboot._compiler.tracing import Output, Trace
from fastboot._compiler.twins.of_polars import Selected
from fastboot._data.containers import unwrapped
from fastboot._data.samples import Data, FrameVariable, Variable
from fastboot._schemes.scheme import Scheme
from fastboot._statistics.expression import Apply, Expression, NotCompiled, Scalar


class Compiler:
    """Compiles functions of one data set. The functions that it compiles share their columns.

    `reorders` says that the resamples will only reorder the rows. With `adds_lane_axis`, the
    expression has one more lane axis than the data, for slices of it to fill. `needs_sums` is as
    in `Statistic`.
    """

    def __init__(
        self, data: Data, scheme: Scheme, reorders: bool, adds_lane_axis: bool, needs_sums: bool
    ) -> None:
        self._data = data
        self._trace = Trace(data, scheme, reorders, RowSealer)
        self._trace.n_trailing_axes += adds_lane_axis
        self._trace.needs_sums = needs_sums
        self._seal = Sealer()
        self._arguments: list[Traced] = []  # a symbol for each variable, made on first use

    def __call__(self, member: Member) -> Output:
        """Trace one function. Unless it is wholly understood, raise NotCompiled with the reason."""
        if member.vectorized and self._data.lanes is None:
            raise NotCompiled("it takes an `axis` of samples whose shapes do not broadcast")
        options = {"axis": -1} if member.vectorized else {}

        def run() -> Output:
            sealed_function = self._seal(member.function, member.name)
            if not self._arguments:
                self._arguments = [
                    _symbol_for(variable, index, self._data)
                    for index, sample in enumerate(self._data.samples)
                    for variable in sample.variables
                ]
                if self._data.shuffled_columns:
                    self._arguments = [ShuffledFrame(*self._arguments)]
            # A function may add columns to its frame, so each run gets its own.
            arguments = [
                symbol._copy() if isinstance(symbol, Table) else symbol
                for symbol in self._arguments
            ]
            return named("its result", self._as_output)(sealed_function(*arguments, **options))

        self._trace.vectorized = member.vectorized
        return self._trace.explore(run)

    @staticmethod
    def given(node: Scalar, shape: tuple[int, ...]) -> Output:
        """Return the output for a built-in statistic among the functions, which is not traced."""
        return Output(node, shape)

    def expression(
        self, keys: Sequence[Hashable] | None, outputs: Sequence[Output], layout: Layout | None
    ) -> Expression:
        """Join the functions' outputs and hazards into one expression.

        `keys` are those of a dict of statistics; without them there is one output. A `layout` gives
        the order and shape that labelled entries must have.
        """
        trace = self._trace
        trace.vectorized = False
        output = self._join_dict(keys, outputs) if keys else outputs[0]
        node = self._arrange(output, layout) if layout else output.node
        is_constant = not isinstance(node, Scalar)
        if is_constant:
            node = Apply(np.atleast_1d, node)
        expression = Expression(trace.with_hazards(node))
        if is_constant or not expression.reductions:
            trace.raise_if_data_meets_hazard()  # which would be the better reason
            raise NotCompiled("it ignores the data")
        expression.paths = output.paths
        expression.by_cluster = trace.by_cluster
        expression.groups = trace.groups
        expression.has_iterative_fit = trace.has_iterative_fit
        return expression

    def _join_dict(self, keys: Sequence[Hashable], outputs: Sequence[Output]) -> Output:
        """Join the outputs of a dict of statistics into one.

        Outputs of one shape without labels are stacked. Any others are flattened, and labelled.
        """
        shape = outputs[0].shape
        if all(output.shape == shape and output.paths is None for output in outputs):
            return self._trace.explore(lambda: self._as_output(list(map(_as_symbol, outputs))))
        paths: list[Path] = []
        for key, output in zip(keys, outputs, strict=True):
            if output.paths:
                paths += [(key, *path) for path in output.paths]
            else:
                paths += OutputReader(self._data)({key: np.zeros(output.shape)}).paths or ()
        return self._trace.explore(lambda: _flatten(list(map(_as_symbol, outputs)), paths))

    def _arrange(self, output: Output, layout: Layout) -> Scalar:
        """Return the node of a labelled output, with its entries in a layout's order and shape."""
        position_of = {path: i + 1 for i, path in enumerate(output.paths or ())}  # as for `gather`
        if position_of.keys() != set(layout.paths) or len(position_of) != len(layout.paths):
            raise NotCompiled("its compiled form has other labels")
        positions = np.reshape([position_of[path] for path in layout.paths], layout.shape)
        return self._trace.explore(
            lambda: self._as_output(gather(_as_symbol(output), positions))
        ).node

    def _as_output(self, returned: Traced) -> Output:
        """Turn what a traced function returns into a node, with its shape and any labels."""
        if not _has_labels(returned):
            value = as_fixed(returned)
            if isinstance(value, FixedArray):
                return Output(value._unchecked_node, value._shape)
            return Output(node_of(value), ())
        # The reader of real results finds the labels and their order, from a real stand-in.
        pieces: list[Traced] = []
        paths, positions = OutputReader(self._data)(_replace_by_positions(returned, pieces))
        all_entries = _as_symbol(_flatten(pieces, paths))
        node = gather(all_entries, positions.astype(np.intp))._node
        return Output(node, positions.shape, paths)


def _has_labels(value: Traced) -> bool:
    """Return whether a value is a dict, a named tuple, or the symbol for a Series or frame."""
    return isinstance(value, dict | Labelled | Selected) or hasattr(type(value), "_fields")


def _as_symbol(output: Output) -> Traced:
    """Return an output as a symbol again, or as a plain number if it is a constant one."""
    if isinstance(output.node, Scalar) or output.shape:
        return number_or_array(output.node, output.shape)
    return output.node


def _flatten(pieces: list[Traced], paths: list[Path] | None) -> Output:
    """Return the entries of these numbers and arrays in turn, as one output with one axis."""
    flat = join_arrays(np.concatenate, pieces, axis=None)
    return Output(flat._node, flat._shape, paths)


def _replace_by_positions(value: Traced, pieces: list[Traced]) -> Container:
    """Return a real value of the same form, in which each number is replaced by its position.

    The numbers and arrays that are replaced are appended to `pieces`. Positions count from 1,
    through the entries of all the pieces in turn.
    """
    if isinstance(value, dict):
        # A dict whose order follows the resample refuses its own `items`. Here order is harmless.
        return {key: _replace_by_positions(item, pieces) for key, item in dict.items(value)}
    if hasattr(type(value), "_fields"):
        return _replace_by_positions(dict(zip(value._fields, value, strict=True)), pieces)
    if isinstance(value, Selected):
        return _polars_frame_of_positions(value, pieces)

    piece = value._values_to_return() if isinstance(value, Labelled) else as_fixed(value)
    n_earlier = sum(int(np.prod(getattr(earlier, "_shape", ()))) for earlier in pieces)
    pieces.append(piece)
    shape = getattr(piece, "_shape", ())
    positions = n_earlier + 1.0 + np.arange(int(np.prod(shape))).reshape(shape)
    if isinstance(value, Labelled):
        return value._template * 0 + positions
    return positions


def _polars_frame_of_positions(selection: Selected, pieces: list[Traced]) -> Container:
    """Return a real polars frame like a selection, with positions in place of its statistics."""
    selection._require_all_labels()
    columns = {
        name: np.atleast_1d(_replace_by_positions(column, pieces))
        for name, column in selection._columns.items()
    }
    frame = sys.modules["polars"].DataFrame(columns)
    if selection._keys is None:
        return frame
    return frame.insert_column(0, selection._keys)


def _symbol_for(variable: Variable, sample: int, data: Data) -> Drawn:
    """Return the symbol that a traced function receives for one variable of a sample."""
    n_rows = variable.n_rows
    if isinstance(variable, FrameVariable):
        if data.as_series and (make_series := data.as_series[0]):  # a Series that came by itself
            return Rows(make_series(unwrapped(variable.frame)), sample, None, n_rows)
        return Table(unwrapped(variable.frame), sample, None, n_rows)
    values = variable.values.view()
    values.setflags(write=False)

    if data.as_series:
        index = [id(other) for other in data.variables].index(id(variable))
        make_series = data.as_series[index]
        if make_series is not None:
            if data.lanes:
                refuse("takes a Series for each column")
            return Rows(make_series(values), sample, None, n_rows)
    if data.lanes is not None or values.ndim == 1:
        return Rows(values, sample, None, n_rows)
    if values.ndim > 2 or variable.axis not in (0, -2):
        refuse("takes rows along a later axis")
    return Table(values, sample, None, n_rows)
