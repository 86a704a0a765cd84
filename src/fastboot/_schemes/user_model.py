"""Simulate data sets with the user's own function, for `Parametric`."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._data.reading import read_data
from fastboot._data.samples import Data, Sample, Variable
from fastboot._keys import generator
from fastboot._schemes.sources import Simulated
from fastboot._typing import Key

# A batch has about this many values, and at most this many data sets.
_VALUES_PER_BATCH, _LARGEST_BATCH = 1 << 13, 64

# The user's `simulate(*samples, rng=rng)`. It returns new samples, in any container.
Simulator = Callable[..., Any]


def takes_rng(simulate: Simulator) -> bool:
    """Whether it is a function that accepts the keyword `rng`."""
    try:
        inspect.signature(simulate).bind_partial(rng=None)
    except (TypeError, ValueError):
        return False
    return True


def simulated_by(simulate: Simulator, data: Data, key: Key) -> Simulated:
    """The source that calls `simulate` on the data, once for each resample."""
    n_values = sum(variable.n_cells for variable in data.variables)
    batch = max(1, min(_LARGEST_BATCH, _VALUES_PER_BATCH // n_values))
    return Simulated(partial(_simulate_batch, simulate, data, key, batch), batch, calls_python=True)


def _simulate_batch(
    simulate: Simulator, data: Data, key: Key, batch: int, batch_number: int
) -> list[Data]:
    """Simulate `batch` data sets. If they can be stacked, return them as one more lane axis."""
    rng = generator(key, batch_number)
    data_sets = [_simulate_once(simulate, data, rng) for _ in range(batch)]
    if data.lanes is None or any(other.sizes != data_sets[0].sizes for other in data_sets):
        return data_sets
    arrays_by_variable = zip(*[data_set.arrays() for data_set in data_sets], strict=True)
    stacked = (Variable(np.stack(arrays, axis=-2)) for arrays in arrays_by_variable)
    samples = []
    for sample in data.samples:  # each takes as many of the variables as it has in the data
        samples.append(Sample(tuple(next(stacked) for _ in sample.variables)))
    return [replace(data.of(samples), lanes=(*data.lanes, batch), lane_names=None)]


def _simulate_once(simulate: Simulator, data: Data, rng: np.random.Generator) -> Data:
    """Call the user's function, and read what it returns into the same layout as `data`."""
    arguments = _arguments_as_given(data)
    returned = simulate(*arguments, rng=rng)
    is_tuple_of_one = isinstance(returned, tuple) and len(returned) == 1
    new_samples = [returned] if len(arguments) == 1 and not is_tuple_of_one else returned
    if returned is None or len(new_samples) != len(arguments):
        raise ValueError(
            f"`simulate` must return {len(arguments)} sample(s), as many as it is given."
        )
    is_paired = len(data.samples) == 1
    new = read_data(list(new_samples), is_paired, 0, whole=data.lanes is None)
    new = new.copy()  # the function may reuse its output
    if data.lane_names and new.lane_names and set(new.lane_names) == set(data.lane_names):
        # It may have returned the columns in another order.
        new = new.select_lanes(np.array([new.lane_names.index(name) for name in data.lane_names]))
    if data.lanes is not None and new.lanes != data.lanes:
        raise ValueError("`simulate` must return samples with the same columns as it is given.")
    return replace(new, lanes=data.lanes, as_series=data.as_series)


def _arguments_as_given(data: Data) -> list[object]:
    """A copy of each variable: a frame if it was one, or else an array in the user's layout."""
    arguments = data.arguments()
    if data.lane_names and data.library:  # they came as frames
        backend: Any = data.library  # narwhals lists the names that it accepts as literals
        frames = []
        for values in arguments:
            columns = dict(zip(data.lane_names, values, strict=True))
            frames.append(nw.from_dict(columns, backend=backend).to_native())
        return frames
    if data.lanes:  # the user's arrays have their rows first
        return [np.moveaxis(values, -1, 0) for values in arguments]
    return arguments
