"""An expression's finish as one program for the kernel, which gives the very bits of NumPy's."""

from typing import Any, NamedTuple

import numpy as np

from fastboot import _core
from fastboot._statistics.expression import Expression, Reduced
from fastboot._typing import Array, Floats

_FEWEST_STEPS = 5  # NumPy is as quick at fewer


class Fused(NamedTuple):
    """The arguments of `run_fused`. `keys` name the reductions that vary by replicate."""

    steps: Array
    keys: list[Any]
    fixed: Floats
    n_even: int

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, expression: Expression, sizes: Reduced, lanes: tuple[int, ...]) -> "Fused | None":
        """`sizes` are the reductions that no replicate changes. None if it is not arithmetic."""
        known = dict(enumerate(expression.constants, -len(expression.constants)))
        same: dict[int, int] = {}  # a guarded value that passes its check is the quick one
        varying, steps = [], {}
        for place, node in enumerate(expression.nodes):
            inputs = [same.get(each, each) for each in expression.inputs[place]]
            if node.key in sizes:
                known[place] = sizes[node.key]
            elif node.key is not None and node.is_sum:
                varying.append(place)
            elif node.key is None and node.function is None:
                steps[place], same[place] = (
                    (_core.OPERATIONS[np.all], inputs[1], inputs[1]),
                    inputs[0],
                )
            elif node.key is None and all(each in known for each in inputs):
                known[place] = node.function(*map(known.get, inputs))
            elif node.function in _core.OPERATIONS:
                steps[place] = _core.OPERATIONS[node.function], inputs[0], inputs[-1]
            else:
                return None
        if len(steps) < _FEWEST_STEPS or expression.last not in steps or expression.last in same:
            return None
        used = [*{each for _, *pair in steps.values() for each in pair} & known.keys()]
        used.sort(key=lambda each: np.size(known[each]))
        if any(np.ndim(known[each]) > len(lanes) + 1 for each in used):
            return None
        slots = {place: i for i, place in enumerate([*varying, *used, *steps])}
        fixed = np.array([np.broadcast_to(known[each], (*lanes, 1)) for each in used], np.float64)
        return cls(
            np.array([(code, slots[a], slots[b]) for code, a, b in steps.values()], np.int32),
            [expression.nodes[each].key for each in varying],
            fixed.reshape(len(used), int(np.prod(lanes))),
            sum(np.size(known[each]) == 1 for each in used),
        )

    def __call__(self, reduced: Reduced, shape: tuple[int, ...]) -> Floats | None:
        """None if NumPy must do it, as when a value needs more care."""
        varying = [reduced[key] for key in self.keys]
        if any(each.shape != shape for each in varying):
            return None
        values = _core.run_fused(
            self.steps, [e.reshape(-1, shape[-1]) for e in varying], self.fixed, self.n_even
        )
        return None if values is None else values.reshape(shape)
