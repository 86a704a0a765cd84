"""An expression's finish as one program for the kernel, whose values equal NumPy's bit for bit.

The finish is the arithmetic that combines the reductions. Here a node or constant of the expression
is known by its *place* in the expression's list of values.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from fastboot import _core
from fastboot._statistics.expression import Expression, Reduced
from fastboot._typing import Array, Floats

_FEWEST_STEPS = 5  # NumPy is as quick at fewer


class Fused(NamedTuple):
    """A program for `_core.run_fused`.

    Its operands are *slots*: first the varying sums, then the fixed values, and then the steps.
    """

    steps: Array  # of shape (steps, 3): an operation, and the slots of its two operands
    varying_keys: list[Hashable]  # of the sums, which vary by replicate
    fixed: Floats  # of shape (values, lanes); these are the same in every replicate
    n_constant: int  # so many of those, which come first, are also the same in every lane

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, expression: Expression, sizes: Reduced, lanes: tuple[int, ...]) -> "Fused | None":
        """Translate an expression, given the `sizes`: the reductions that no replicate changes.

        Returns None unless it is all plain arithmetic on sums, with enough steps to gain by this.
        """
        nodes = _classify_nodes(expression, sizes)
        if nodes is None:
            return None
        varying, fixed, steps = nodes

        operands = {place for step in steps.values() for place in (step.left, step.right)}
        fixed_places = sorted(operands & fixed.keys(), key=lambda place: np.size(fixed[place]))
        fixed_values = [fixed[place] for place in fixed_places]
        if any(np.ndim(value) > len(lanes) + 1 for value in fixed_values):
            return None  # it has axes of outputs
        by_lane = [np.broadcast_to(value, (*lanes, 1)) for value in fixed_values]

        slot_of = {place: slot for slot, place in enumerate([*varying, *fixed_places, *steps])}
        program = [(code, slot_of[left], slot_of[right]) for code, left, right in steps.values()]
        return cls(
            steps=np.array(program, np.int32),
            varying_keys=[expression.nodes[place].key for place in varying],
            fixed=np.array(by_lane, np.float64).reshape(len(by_lane), int(np.prod(lanes))),
            n_constant=sum(np.size(value) == 1 for value in fixed_values),
        )

    def __call__(self, reduced: Reduced, shape: tuple[int, ...]) -> Floats | None:
        """Return the statistic's values, of the `shape` (*lanes, replicates), from its sums.

        Returns None if NumPy must do it, as when a guarded value fails its check.
        """
        sums = [reduced[key] for key in self.varying_keys]
        if any(array.shape != shape for array in sums):
            return None
        matrices = [array.reshape(-1, shape[-1]) for array in sums]
        values = _core.run_fused(self.steps, matrices, self.fixed, self.n_constant)
        return None if values is None else values.reshape(shape)


class _Step(NamedTuple):
    """One of `_core.OPERATIONS`, and its operands' places. A single operand is given twice."""

    operation: int
    left: int
    right: int


class _Nodes(NamedTuple):
    """The nodes and constants of an expression, by their places and by their role in a program."""

    varying: list[int]  # the sums
    fixed: dict[int, Floats]  # the values that no replicate changes
    steps: dict[int, _Step]  # in the order in which they run


def _classify_nodes(expression: Expression, sizes: Reduced) -> _Nodes | None:
    """Find each node's role in a program, or return None if there should be no program."""
    varying, steps = [], {}
    fixed = dict(enumerate(expression.constants, start=-len(expression.constants)))
    # A guarded value that passes its check is its quick form, so later steps read that instead.
    quick_form: dict[int, int] = {}
    for place, node in enumerate(expression.nodes):
        inputs = [quick_form.get(argument, argument) for argument in expression.inputs[place]]
        is_reduction = node.key is not None
        if node.key in sizes:
            fixed[place] = sizes[node.key]
        elif is_reduction and node.is_sum:
            varying.append(place)
        elif not is_reduction and node.function is None:  # a guarded value
            quick_form[place], is_trusted = inputs
            # This step ends the run if the check fails anywhere.
            steps[place] = _Step(_core.OPERATIONS[np.all], is_trusted, is_trusted)
        elif not is_reduction and all(argument in fixed for argument in inputs):
            fixed[place] = node.function(*[fixed[argument] for argument in inputs])
        elif node.function in _core.OPERATIONS:
            steps[place] = _Step(_core.OPERATIONS[node.function], inputs[0], inputs[-1])
        else:
            return None
    # The kernel returns the values of the last step, which must therefore be the statistic's.
    if len(steps) < _FEWEST_STEPS or expression.last not in steps or expression.last in quick_form:
        return None
    return _Nodes(varying, fixed, steps)
