"""Checks a compiled function against the real one before it is trusted."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from fastboot import _core
from fastboot._callables.attempt import is_failure_of_statistic
from fastboot._errors import ShapeChanged
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.called import Called
from fastboot._evaluators.compiled import Compiled
from fastboot._inference.ties import all_near
from fastboot._keys import FIXED_KEY
from fastboot._parallel.task import Task
from fastboot._schemes.draw import Draw, with_replacement
from fastboot._schemes.scheme import Scheme
from fastboot._statistics.expression import NotCompiled
from fastboot._typing import Array, Floats

_RESAMPLES = 2
_PILOT = 64
_MOST_REMEMBERED = 256

_passed: set[Hashable] = set()  # the forms that have been tried on resamples


def verified(compiled: Compiled, called: Called, scheme: Scheme) -> Compiled:
    """On the data, and if its form is new, on resamples. It then has `called` for its hazards.

    The call on the data is always made, since that is where a library checks its input.
    """
    try:
        with np.errstate(all="ignore"):
            estimate = called.estimate
    except Exception as error:
        _give_up(error)
    has_labels = compiled.expression.paths is not None
    if has_labels != (called.layout is not None) and not called.observed.caller.keys:
        raise NotCompiled("its compiled form has other labels")
    compiled = compiled.with_real_function(called, called.layout if has_labels else None)
    form, ours = _form(compiled, called), compiled.estimate
    if form in _passed and all_near(estimate, ours, 1e-10):
        return compiled
    _try_on_resamples(compiled, called, scheme)
    if len(_passed) >= _MOST_REMEMBERED:
        _passed.clear()
    if not compiled.expression.by_cluster:  # that rests on the labels themselves
        _passed.add(form)
    return compiled


def _give_up(error: Exception) -> NoReturn:
    """Do without the compiled form if the user's function failed. Any other error goes on up."""
    if isinstance(error, NotCompiled) or not is_failure_of_statistic(error):
        raise error
    raise NotCompiled(f"it raised {type(error).__name__} in a trial") from None


def _form(compiled: Compiled, called: Called) -> Any:
    """The code, the steps that it was traced to, and the kind of data.

    Each call traces anew, so whatever the function reads is current. Missing values, infinities
    and empty selections add steps of their own.
    """
    expression, members = compiled.expression, called.observed.caller.members
    return (
        tuple([getattr(each.function, "__code__", type(each.function)) for each in members]),
        tuple([getattr(each.function, "__name__", type(each)) for each in expression.nodes]),
        tuple(map(tuple, expression.inputs)),
        tuple([each.dtype for each in compiled.data.arrays()]),
        (compiled.data.library, compiled.data.lanes, len(compiled.data.samples)),
    )


def _try_on_resamples(compiled: Compiled, called: Called, scheme: Scheme) -> None:
    """The data, two resamples and a jackknife sample."""
    data, by_cluster = compiled.data, compiled.expression.by_cluster
    sizes = list(enumerate(data.sizes))
    if compiled.of_pairs:
        draws = [Draw(_core.Whole([n], FIXED_KEY, i), n, n) for i, n in sizes]
    elif by_cluster:
        draws = list(scheme.design(data, FIXED_KEY, extreme=False).draws)
    else:
        draws = [replace(with_replacement(FIXED_KEY, i, n), shortcuts=False) for i, n in sizes]
    trial = replace(called, is_check=not by_cluster)

    def probes(evaluator: Evaluator) -> list[Task]:
        if compiled.of_pairs or draws[0].n_units < 3:
            return [evaluator.replicates(draws)]
        return [evaluator.replicates(draws), evaluator.jackknife(0, draws[0])[0]]

    ours, theirs = [compiled.estimate[..., None]], [called.estimate[..., None]]
    for own, real, count in zip(probes(compiled), probes(trial), (_RESAMPLES, 1), strict=False):
        try:
            with np.errstate(all="ignore"):
                expected = real(0, count)
            ours.append(own(0, count))
        except ShapeChanged:  # the compiled form keeps absent entries
            continue
        except Exception as error:
            _give_up(error)
        theirs.append(expected)
    if [each.shape for each in ours] == [each.shape for each in theirs]:
        both = [np.concatenate(each, axis=-1) for each in (ours, theirs)]
        if _close(both[0], both[1], []) or _close(both[0], both[1], data.numbers()):
            return
    raise NotCompiled("its compiled form gave other values in a trial")


def _close(ours: Floats, theirs: Floats, data: list[Array]) -> bool:
    """A value near 0 carries the rounding error of the others, and of the data."""
    sizes = np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(axis=-1, keepdims=True)
    pilots = (np.abs(each[..., :_PILOT], dtype=float) for each in data)
    level = max((each.max(where=np.isfinite(each), initial=0) for each in pilots), default=0)
    # However large the data, the statistic may have other units, and must still be checked.
    carried = np.minimum(1e-13 * level, np.maximum(1e-3 * sizes, 1e-9))
    return np.allclose(ours, theirs, rtol=0, atol=1e-9 * sizes + carried, equal_nan=True)
