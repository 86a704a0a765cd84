"""Checks a compiled function against the real one before it is trusted."""

from dataclasses import replace

import numpy as np

from fastboot import _core
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.compiled import Compiled
from fastboot._keys import FIXED_KEY
from fastboot._schemes.draw import Draw, with_replacement
from fastboot._statistics.expression import NotCompiled
from fastboot._typing import Array, Floats

_RESAMPLES = 2
_PILOT = 64


def verify(compiled: Compiled, called: Evaluator) -> None:
    """On the data, two resamples and a jackknife sample; the calls can have no side effects."""
    sizes = list(enumerate(compiled.data.sizes))
    if compiled.of_pairs:
        draws = [Draw(_core.Whole([n], FIXED_KEY, i), n, n) for i, n in sizes]
    else:
        draws = [replace(with_replacement(FIXED_KEY, i, n), shortcuts=False) for i, n in sizes]

    def probe(evaluator: Evaluator) -> Floats:
        values = [evaluator.estimate[..., None], evaluator.replicates(draws)(0, _RESAMPLES)]
        if not compiled.of_pairs and draws[0].n_rows > 2:
            values.append(evaluator.jackknife(0, draws[0])[0](0, 1))
        return np.concatenate(values, axis=-1)

    ours = probe(compiled)
    try:
        with np.errstate(all="ignore"):
            theirs = probe(called)
    except Exception as error:
        raise NotCompiled(f"it raised {type(error).__name__} in a trial") from None
    if ours.shape != theirs.shape or not (
        _close(ours, theirs, []) or _close(ours, theirs, compiled.data.numbers())
    ):
        raise NotCompiled("its compiled form gave other values in a trial")


def _close(ours: Floats, theirs: Floats, data: list[Array]) -> bool:
    """A value near 0 carries the rounding error of the others, and of the data."""
    sizes = np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(axis=-1, keepdims=True)
    pilots = (np.abs(each[..., :_PILOT], dtype=float) for each in data)
    level = max((each.max(where=np.isfinite(each), initial=0) for each in pilots), default=0)
    # However large the data, the statistic may have other units, and must still be checked.
    carried = np.minimum(1e-13 * level, np.maximum(1e-3 * sizes, 1e-9))
    return np.allclose(ours, theirs, rtol=0, atol=1e-9 * sizes + carried, equal_nan=True)
