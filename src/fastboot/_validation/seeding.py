"""Clones an estimator, and seeds whatever in the clone would draw from a generator of its own."""

from collections.abc import Collection
from types import ModuleType

import numpy as np

from fastboot._validation.estimators import SklearnObject

_SEEDS = 2**32  # scikit-learn takes seeds below this


def seeded_clone(model: SklearnObject, rng: np.random.Generator) -> SklearnObject:
    """An unfitted copy of the model, in which each `random_state` of None is set from `rng`."""
    from sklearn.base import clone

    copy = clone(model)
    unset = [
        name
        for name, value in copy.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    copy.set_params(**{name: int(rng.integers(_SEEDS)) for name in unset})

    # `set_params` reaches neither a splitter nor the candidates in a search's grid. A clone may
    # share objects with the user's model, as it does a frozen estimator, and those must not change.
    for part in _parts(copy, skipped=_parts(model)).values():
        attributes = getattr(part, "__dict__", {})
        if "random_state" in attributes and attributes["random_state"] is None:
            attributes["random_state"] = int(rng.integers(_SEEDS))
    return copy


def _parts(root: object, skipped: Collection[int] = ()) -> dict[int, object]:
    """The containers and objects that `root` holds at any depth, by `id`, in a fixed order."""
    parts: dict[int, object] = {}
    waiting = [root]
    while waiting:
        part = waiting.pop()
        if id(part) in parts or id(part) in skipped or isinstance(part, type | ModuleType):
            continue
        if isinstance(part, list | tuple):
            waiting.extend(part)
        elif isinstance(part, dict):
            waiting.extend(part.values())
        elif hasattr(part, "__dict__"):
            waiting.extend(vars(part).values())
        else:
            continue
        parts[id(part)] = part
    return parts
