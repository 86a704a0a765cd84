"""Data sets from a model of the user's own, for `Parametric`."""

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

_BATCH_CELLS = 1 << 13


def takes_rng(simulate: Any) -> bool:
    try:
        inspect.signature(simulate).bind_partial(rng=None)
    except (TypeError, ValueError):
        return False
    return True


def simulations(simulate: Callable[..., Any], data: Data, key: Key) -> Simulated:
    batch = max(1, min(64, _BATCH_CELLS // sum(each.n_cells for each in data.variables)))
    return Simulated(partial(_make, simulate, data, key, batch), batch, calls_python=True)


def _make(
    simulate: Callable[..., Any], data: Data, key: Key, batch: int, number: int
) -> list[Data]:
    rng = generator(key, number)
    made = [_one(simulate, data, rng) for _ in range(batch)]
    if data.lanes is None or any(each.sizes != made[0].sizes for each in made):
        return made
    side_by_side = (
        Variable(np.stack(arrays, axis=-2))
        for arrays in zip(*(e.arrays() for e in made), strict=True)
    )
    samples = [Sample(tuple(next(side_by_side) for _ in s.variables)) for s in data.samples]
    return [replace(data.of(samples), lanes=(*data.lanes, batch), lane_names=None)]


def _one(simulate: Callable[..., Any], data: Data, rng: np.random.Generator) -> Data:
    arguments = data.arguments()
    if data.lane_names and data.library:  # it came as frames
        columns = (dict(zip(data.lane_names, each, strict=True)) for each in arguments)
        backend: Any = data.library
        arguments = [nw.from_dict(each, backend=backend).to_native() for each in columns]
    elif data.lanes:  # the user's rows come first
        arguments = [np.moveaxis(each, -1, 0) for each in arguments]
    elif data.as_series:
        arguments = [
            make(e) if make else e for make, e in zip(data.as_series, arguments, strict=True)
        ]
    found = simulate(*arguments, rng=rng)
    is_one = len(arguments) == 1 and not (isinstance(found, tuple) and len(found) == 1)
    given = [found] if is_one else found
    if found is None or len(given) != len(arguments):
        raise ValueError(
            f"`simulate` must return {len(arguments)} sample(s), as many as it is given."
        )
    new = read_data(list(given), len(data.samples) == 1, 0, whole=data.lanes is None)
    new = new.copy()  # the function may reuse its output
    if data.lane_names and new.lane_names and set(new.lane_names) == set(data.lane_names):
        new = new.of_lanes(np.array([new.lane_names.index(each) for each in data.lane_names]))
    if data.lanes is not None and new.lanes != data.lanes:
        raise ValueError("`simulate` must return samples with the same columns as it is given.")
    return replace(new, lanes=data.lanes, as_series=data.as_series)
