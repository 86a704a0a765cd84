"""A function that is traced once, on all of the data, and then sliced for each group of `by`."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from fastboot._callables.outputs import Layout
from fastboot._data.samples import Data, Variable
from fastboot._data.weights import has_small_total
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.compiled import Compiled
from fastboot._statistics.expression import Cells, Expression, NotCompiled
from fastboot._statistics.slices import Slices
from fastboot._typing import Array, Indices, immutable


def arrays_read(expression: Expression, sizes: tuple[int, ...]) -> list[list[Array]]:
    """The arrays that it reads of each sample. Raises `NotCompiled` if it cannot be sliced."""
    slices = Slices({}, sizes)
    if len(expression.stages) > 1 or expression.has_iterative_fit or expression.by_cluster:
        raise NotCompiled("it cannot be sliced")
    try:
        slices.expression(expression)
    except RecursionError:
        raise NotCompiled("its steps are nested too deeply to slice") from None
    by_sample = [[array for i, array in slices.lacking if i == s] for s in range(len(sizes))]
    if not all(by_sample) or any(array.ndim > 1 for _, array in slices.lacking):
        raise NotCompiled("it cannot be sliced")
    return by_sample


@immutable
class Sliced:
    """An `Unbound` whose data are the arrays that its expression reads, with a lane for each group.

    It has no function to call. So it raises `NotCompiled` for a group that it cannot serve in
    full, which must then be traced by itself.
    """

    expression: Expression  # on all the rows. Its values have one lane axis.
    arrays: list[list[Array]]  # as `arrays_read` gives them
    layout: Layout | None
    name: str
    keys: tuple[Hashable, ...] | None
    is_extreme: bool

    def data_like(self, data: Data, rows: list[Indices] | None) -> Data:
        """Its data, with the labels and weights of the user's, and a single lane.

        If it was traced on only some of the rows, `rows` lists those of each sample.
        """
        samples = []
        for i, (sample, arrays) in enumerate(zip(data.samples, self.arrays, strict=True)):
            if rows is not None:
                positions = np.zeros(sample.n_rows, dtype=np.intp)  # any will do for the others
                positions[rows[i]] = np.arange(len(rows[i]))
                arrays = [array[positions] for array in arrays]
            samples.append(replace(sample, variables=tuple(Variable(a[None]) for a in arrays)))
        return Data(tuple(samples), lanes=(1,))

    def express(self, data: Data, layout: Layout | None = None) -> Expression:
        wholes = (array for arrays in self.arrays for array in arrays)
        by_id = dict(zip(map(id, wholes), data.arrays(), strict=True))
        return Slices(by_id, data.sizes).expression(self.expression)

    def bind(self, data: Data, obstacle: str | None = None) -> Evaluator:
        weights = data.samples[0].weights
        if weights is not None and has_small_total(weights):
            raise NotCompiled("its weights may be too small for it")
        evaluator = Compiled(self.express, data, layout=self.layout)
        evaluator.has_users_columns = False
        if not np.isfinite(evaluator.estimate).all():
            raise NotCompiled("the estimate is not finite in this group")
        expression, observed, _ = evaluator.traced
        expression.evaluate(observed, _refuse_second_pass)
        return evaluator


def _refuse_second_pass(sample: int, cells: Cells) -> Array:
    """A variance cancels if its group lies far from the centre of all. Redoing it is slow."""
    raise NotCompiled("the group needs a centre of its own")
