"""The symbols for what the functions of SciPy, and the built-in statistics, return."""

from collections.abc import Iterator, Sequence

from fastboot._compiler.fixed_arrays import as_fixed
from fastboot._compiler.numbers import Number
from fastboot._compiler.symbolic import Symbol, Traced
from fastboot._compiler.tracing import current_trace
from fastboot._statistics.expression import Scalar, stacked


class _UncompiledField(Symbol):
    """An item of a `ResultTuple` that refuses every use."""

    def __init__(self, name: str) -> None:
        self._description = f"the uncompiled `{name}` of a result"


class ResultTuple(Symbol):
    """A named tuple, of which only the first few items, `fields`, are compiled.

    The `later_fields`, such as a p-value, can be unpacked but not used.
    """

    def __init__(self, later_fields: Sequence[str], **fields: Traced) -> None:
        self._description = f"a result ({', '.join([*fields, *later_fields])})"
        self._compiled_fields = fields
        self._items = (*fields.values(), *map(_UncompiledField, later_fields))

    def _attribute(self, name: str) -> Traced:
        if name == "correlation":  # SciPy's other name for it
            name = "statistic"
        if name in self._compiled_fields:
            return self._compiled_fields[name]
        return super()._attribute(name)

    def __getitem__(self, index: Traced) -> Traced:
        return self._items[index]

    def __iter__(self) -> Iterator[Traced]:
        return iter(self._items)


def as_number(node: Scalar, axis: Traced) -> Number:
    """Return the symbol for a statistic, provided that `axis` runs along the rows."""
    return Number(node, keeps_axis=current_trace().check_axis(axis))


def as_number_or_array(node: Scalar, axis: Traced) -> Traced:
    """As `as_number`, for a built-in statistic, which may have several outputs."""
    if node.function is stacked:
        return as_fixed([as_number(output, axis) for output in node.arguments])
    return as_number(node, axis)


def result_of_test(statistic: Scalar, axis: Traced) -> ResultTuple:
    """Return a test's (statistic, pvalue), of which only the statistic can be used."""
    return ResultTuple(["pvalue"], statistic=as_number(statistic, axis))
