"""Checks a compiled function against the real one before it is trusted."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from fastboot import _core
from fastboot._callables.attempt import is_failure_of_statistic
from fastboot._errors import ShapeChanged
from fastboot._evaluators.base import Evaluator
from fastboot._evaluators.called import Called
from fastboot._evaluators.compiled import Compiled
from fastboot._inference.ties import all_near
from fastboot._keys import FIXED_KEY
from fastboot._parallel.task import run_serially
from fastboot._schemes.draw import Draw, with_replacement
from fastboot._schemes.scheme import Scheme
from fastboot._statistics.expression import NotCompiled
from fastboot._typing import Array, Floats
from fastboot._warn import silenced

_N_RESAMPLES = 2
_MANY_ROWS = 100_000  # one resample of so many is check enough, and a call may be slow
_N_RESAMPLES_FROM_START = 48  # for a fit that the library makes from the user's start
_FEWEST_UNITS_TO_JACKKNIFE = 3
_ESTIMATE_RTOL = 1e-10  # within this, the estimate alone confirms a form that has passed before
_VALUE_RTOL = 1e-9  # relative to an output's largest value in the trials
_DATA_RTOL = 1e-13  # relative to the largest value in the first rows of the data
_FIRST_ROWS = 64
_FIT_TOLERANCE = 0.01  # in standard errors, for a function with an iterative fit
# The tolerance that comes from the data stops at the larger of these.
_MOST_RTOL_FROM_DATA, _MOST_ATOL_FROM_DATA = 1e-3, 1e-9
_MOST_REMEMBERED = 256  # fingerprints

_Fingerprint = tuple[object, ...]
_passed: set[_Fingerprint] = set()  # of the compiled forms that passed on resamples


def verified(compiled: Compiled, called: Called, scheme: Scheme) -> Compiled:
    """Check a compiled statistic against the real function, and raise `NotCompiled` if they differ.

    They are always compared on the data, since that is where a library checks its input. A compiled
    form that is new is compared on resamples too. The evaluator that is returned has `called` for
    its hazards.
    """
    real_estimate = _estimate_of(called)
    has_labels = compiled.expression.paths is not None
    if has_labels != (called.layout is not None) and not called.observed.caller.keys:
        raise NotCompiled("its compiled form has other labels")
    compiled = compiled.with_real_function(called, called.layout if has_labels else None)

    if compiled.expression.has_iterative_fit:  # how far a library stops short depends on the data
        _compare_on_resamples(compiled, called, scheme)
        if any(getattr(node, "depends_on_start", False) for node in compiled.expression.nodes):
            _compare_from_start(compiled, called, scheme)
        return compiled.with_real_estimate(real_estimate)
    fingerprint = _fingerprint(compiled, called)
    if fingerprint in _passed and all_near(real_estimate, compiled.estimate, _ESTIMATE_RTOL):
        return compiled
    _compare_on_resamples(compiled, called, scheme)
    if len(_passed) >= _MOST_REMEMBERED:
        _passed.clear()
    # A form that is right only for whole clusters depends on their labels, so it is always checked.
    if not compiled.expression.by_cluster:
        _passed.add(fingerprint)
    return compiled


def check_estimate(compiled: Floats, real: Evaluator) -> None:
    """Raise `NotCompiled` unless the real function gives this value, in a single lane."""
    with silenced():
        expected = _estimate_of(real)[..., None]
    if compiled.shape != expected.shape or not _are_close(compiled, expected):
        raise NotCompiled("its compiled form gave another value")


def _estimate_of(real: Evaluator) -> Floats:
    try:
        with np.errstate(all="ignore"):
            return real.estimate
    except Exception as error:
        _raise_not_compiled(error)


def _raise_not_compiled(error: Exception) -> NoReturn:
    """Turn a failure of the statistic into `NotCompiled`. Any other error is raised as it is."""
    if isinstance(error, NotCompiled) or not is_failure_of_statistic(error):
        raise error
    raise NotCompiled(f"it raised {error!r} in a trial") from None


def _fingerprint(compiled: Compiled, called: Called) -> _Fingerprint:
    """What identifies a compiled form: the code, the steps it was traced to, and the kind of data.

    Each call traces anew, so whatever the function reads is current. Missing values, infinities
    and empty selections add steps of their own.
    """
    expression, data, members = compiled.expression, compiled.data, called.observed.caller.members
    return (
        tuple([getattr(member.function, "__code__", type(member.function)) for member in members]),
        tuple([getattr(node.function, "__name__", type(node)) for node in expression.nodes]),
        tuple(map(tuple, expression.inputs)),
        tuple([array.dtype for array in data.arrays()]),
        (data.library, data.lanes, len(data.samples)),
    )


def _compare_on_resamples(compiled: Compiled, called: Called, scheme: Scheme) -> None:
    """Raise `NotCompiled` unless both agree on the data, two resamples and a jackknife sample.

    It takes trials to learn whether a call needs new labels for the copies of a row, as lifelines
    does for its index. They are made only if the two differ without those.
    """
    if not compiled.expression.by_cluster:
        try:
            return _compare(compiled, replace(called, ignores_copies=True), scheme)
        except NotCompiled:
            if compiled.data.lanes is not None:  # plain arrays have no labels
                raise
    return _compare(compiled, called, scheme)


def _compare(compiled: Compiled, real: Called, scheme: Scheme) -> None:
    draws = _trial_draws(compiled, scheme)
    with_jackknife = not compiled.pairs_samples and draws[0].n_units >= _FEWEST_UNITS_TO_JACKKNIFE
    is_large = min(compiled.data.sizes) > _MANY_ROWS

    # A task holds its working memory, so each is dropped before the next is made.
    def on_resamples(evaluator: Evaluator) -> Floats:
        return evaluator.replicates(draws)(0, 1 if is_large else _N_RESAMPLES)

    def on_jackknife_sample(evaluator: Evaluator) -> Floats:
        task, _ = evaluator.jackknife(0, draws[0])
        return task(0, 1)

    compiled_values, real_values = [compiled.estimate[..., None]], [real.estimate[..., None]]
    trials = [on_resamples, on_jackknife_sample] if with_jackknife else [on_resamples]
    for trial in trials:
        try:
            with np.errstate(all="ignore"):
                expected = trial(real)
            actual = trial(compiled)
        except ShapeChanged:  # the compiled form keeps entries that the real function drops
            continue
        except Exception as error:
            _raise_not_compiled(error)
        compiled_values.append(actual)
        real_values.append(expected)

    if [values.shape for values in compiled_values] == [values.shape for values in real_values]:
        actual = np.concatenate(compiled_values, axis=-1)
        expected = np.concatenate(real_values, axis=-1)
        if _are_close(actual, expected):
            return
        if compiled.expression.has_iterative_fit:
            _compare_fits(actual, expected, compiled, draws)
        # The data's columns come second, since finding which of them are read may take trials.
        elif not _are_close(actual, expected, compiled.data.numeric_columns_read()):
            raise NotCompiled(_describe_difference(actual, expected))
        return
    raise NotCompiled("its compiled form gave another number of values in a trial")


def _compare_fits(actual: Floats, expected: Floats, compiled: Compiled, draws: list[Draw]) -> None:
    """Raise `NotCompiled` unless the library stops near the optimum, in standard errors."""
    try:
        tolerance = _FIT_TOLERANCE * compiled.standard_error(draws)[..., None]
    except Exception as error:
        _raise_not_compiled(error)
    if not _are_close(actual, expected, fit_tolerance=tolerance):
        raise NotCompiled(
            "its fit stops over a hundredth of a standard error from the optimum: "
            + _describe_difference(actual, expected)
        )


def _compare_from_start(compiled: Compiled, called: Called, scheme: Scheme) -> None:
    """Raise `NotCompiled` if the library, from its start, ends elsewhere in any of many resamples.

    It may reach another optimum in only a few, such as one with the opposite sign. These resamples
    have half the rows, and so lie farther from the data than most do.
    """
    draws = _trial_draws(compiled, scheme)
    if not (compiled.pairs_samples or compiled.expression.by_cluster):
        draws = [
            replace(with_replacement(FIXED_KEY, sample, n, (n + 1) // 2), shortcuts=False)
            for sample, n in enumerate(compiled.data.sizes)
        ]
    real = replace(called, ignores_copies=not compiled.expression.by_cluster).replicates(draws)
    # Without the real function, the replicates that would be given to it are NaN.
    alone = copy.copy(compiled).with_real_function(None, None)
    actual = run_serially(alone.replicates(draws), 0, _N_RESAMPLES_FROM_START)
    tolerance = _FIT_TOLERANCE * alone.standard_error(draws)[..., None]
    for number in range(_N_RESAMPLES_FROM_START):
        values = actual[..., number, None]
        if np.isnan(values).all():
            continue
        try:
            with silenced(), np.errstate(all="ignore"):
                expected = real(number, number + 1)
        except ShapeChanged:
            continue
        except Exception as error:
            _raise_not_compiled(error)
        if not _are_close(values, expected, fit_tolerance=tolerance):
            raise NotCompiled(
                "from its start, its fit does not always end at the optimum nearest the data's: "
                + _describe_difference(values, expected)
            )


def _describe_difference(actual: Floats, expected: Floats) -> str:
    """Give the pair of values that differ most. Which step is at fault cannot be known."""
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(actual - expected), nan=np.inf)
    are_equal = np.isclose(actual, expected, rtol=0, atol=0, equal_nan=True)
    worst = np.argmax(np.where(are_equal, 0.0, distances))
    return (
        f"it gave {expected.flat[worst]:.12g} in a trial, "
        f"where its compiled form gave {actual.flat[worst]:.12g}"
    )


def _trial_draws(compiled: Compiled, scheme: Scheme) -> list[Draw]:
    """Draws with a fixed seed, of a kind that the compiled form is meant for."""
    sizes = enumerate(compiled.data.sizes)
    if compiled.pairs_samples:  # these only reorder the rows
        return [Draw(_core.EachUnitOnce([n], FIXED_KEY, sample), n, n) for sample, n in sizes]
    if compiled.expression.by_cluster:
        return list(scheme.design(compiled.data, FIXED_KEY, extreme=False).draws)
    return [replace(with_replacement(FIXED_KEY, sample, n), shortcuts=False) for sample, n in sizes]


def _are_close(
    actual: Floats,
    expected: Floats,
    columns: Sequence[Array] = (),
    fit_tolerance: Floats | float = 0.0,
) -> bool:
    """Whether values of shape (*outputs, *lanes, trials) agree up to rounding error.

    A value near 0 carries the rounding error of that output's other values, and of the data's
    `columns`. The `fit_tolerance` is allowed on top of that.
    """
    output_scale = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(axis=-1, keepdims=True)
    data_scale = 0.0
    for column in columns:
        magnitudes = np.abs(column[..., :_FIRST_ROWS], dtype=float)
        data_scale = max(data_scale, magnitudes.max(where=np.isfinite(magnitudes), initial=0))
    # However large the data, the statistic may have other units, and must still be checked.
    most_from_data = np.maximum(_MOST_RTOL_FROM_DATA * output_scale, _MOST_ATOL_FROM_DATA)
    atol = _VALUE_RTOL * output_scale + np.minimum(_DATA_RTOL * data_scale, most_from_data)
    return np.allclose(actual, expected, rtol=0, atol=atol + fit_tolerance, equal_nan=True)
