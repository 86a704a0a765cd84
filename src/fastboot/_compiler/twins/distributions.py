"""Twins of some distributions in scipy.stats: their densities and tails, and their `fit`.

The formulas keep the rows apart from the parameters for as long as they can. A likelihood is then
a function of a few sums wherever the distribution has sufficient statistics.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.fixed_arrays import FixedArray
from fastboot._compiler.numbers import node_of
from fastboot._compiler.optimised import Bounds, Problem, minimum
from fastboot._compiler.outside import as_constant
from fastboot._compiler.parametrised import Parametrised
from fastboot._compiler.symbolic import Node, Symbol, Traced, operate, refuse, require_options_among
from fastboot._compiler.tracing import current_trace
from fastboot._compiler.twins import reductions
from fastboot._compiler.twins.operands import as_floats, has_varying_length, require_rows

_log, _log1p, _exp, _gammaln, _ndtr = (
    functools.partial(operate, ufunc)
    for ufunc in (np.log, np.log1p, np.exp, special.gammaln, special.ndtr)
)
_LOG_ROOT_2PI = np.log(2 * np.pi) / 2


class _Standardised(NamedTuple):
    """A value less the location, and the scale that it is to be divided by."""

    shifted: Traced
    scale: Traced

    @property
    def value(self) -> Traced:
        return self.shifted / self.scale

    @property
    def log(self) -> Traced:
        return _log(self.shifted) - _log(self.scale)


class _Formulas(NamedTuple):
    """The formulas of a standard distribution, which take a `_Standardised` and then the shapes."""

    shapes: tuple[str, ...]  # their names; each must be positive
    logpdf: Callable[..., Traced]
    logsf: Callable[..., Traced] | None = None
    is_positive: bool = False  # the distribution has only positive values


def _log_t(z: _Standardised, df: Traced) -> Traced:
    constant = _gammaln((df + 1) / 2) - _gammaln(df / 2) - _log(df * np.pi) / 2
    return constant - (df + 1) / 2 * _log1p(z.value**2 / df)


def _log_beta(z: _Standardised, a: Traced, b: Traced) -> Traced:
    constant = _gammaln(a + b) - _gammaln(a) - _gammaln(b)
    return constant + (a - 1) * z.log + (b - 1) * _log1p(-z.value)


_DISTRIBUTIONS = {
    "beta": _Formulas(("a", "b"), _log_beta, is_positive=True),
    "expon": _Formulas((), lambda z: -z.value, lambda z: -z.value, is_positive=True),
    "gamma": _Formulas(
        ("a",), lambda z, a: (a - 1) * z.log - z.value - _gammaln(a), is_positive=True
    ),
    "gumbel_r": _Formulas((), lambda z: -z.value - _exp(-z.value)),
    "lognorm": _Formulas(
        ("s",),
        lambda z, s: -((z.log / s) ** 2) / 2 - z.log - (_log(s) + _LOG_ROOT_2PI),
        lambda z, s: _log(_ndtr(-z.log / s)),
        is_positive=True,
    ),
    "norm": _Formulas(
        (), lambda z: -(z.value**2) / 2 - _LOG_ROOT_2PI, lambda z: _log(_ndtr(-z.value))
    ),
    "t": _Formulas(("df",), _log_t),
    "weibull_min": _Formulas(
        ("c",),
        lambda z, c: _log(c) + (c - 1) * z.log - _exp(c * z.log),
        lambda z, c: -_exp(c * z.log),
        is_positive=True,
    ),
}


def _guard_finite(value: Traced) -> None:
    """Note the hazard that a value, or any of some values, is NaN or infinite."""
    if has_varying_length(value) or isinstance(value, FixedArray):
        value = reductions.total(value)
    if isinstance(value, Symbol):
        is_outside = ~np.isfinite(value._node)
        current_trace().add_hazard(is_outside, "a resample leaves a distribution's domain")
    elif not np.isfinite(value):
        refuse("gives a distribution a parameter outside its domain")


class Distribution(Symbol):
    """The twin of a continuous distribution, such as `scipy.stats.norm`."""

    _description = "a distribution"

    def __init__(self, real: Any) -> None:
        self._real, self._formulas = real, _DISTRIBUTIONS[real.name]
        self._names = (*self._formulas.shapes, "loc", "scale")

    def _evaluate(self, name: str, x: Traced, /, *arguments: Traced, **options: Traced) -> Traced:
        """The method of this name: "logpdf" or "logsf"."""
        if is_constant([x, arguments, options]):
            method = getattr(self._real, name)
            return as_constant(method(real_value(x), *real_value(arguments), **real_value(options)))
        formula = getattr(self._formulas, name)
        if formula is None:
            refuse(f"uses the tail of `{self._real.name}`, which is not compiled")
        current_trace().require_no_batch()
        require_options_among(options, self._names[len(arguments) :])
        given = {"loc": 0.0, "scale": 1.0} | dict(zip(self._names, arguments, strict=False))
        *shapes, loc, scale = (as_floats((given | options)[key]) for key in self._names)
        z = _Standardised(as_floats(x) - loc, scale)
        value = formula(z, *shapes) - (_log(scale) if name == "logpdf" else 0.0)
        must_be_positive = [*shapes, scale, *([z.shifted] if self._formulas.is_positive else [])]
        for term in (value, *map(_log, must_be_positive)):
            _guard_finite(term)
        return value

    def logpdf(self, x: Traced, *arguments: Traced, **options: Traced) -> Traced:
        return self._evaluate("logpdf", x, *arguments, **options)

    def logsf(self, x: Traced, *arguments: Traced, **options: Traced) -> Traced:
        return self._evaluate("logsf", x, *arguments, **options)

    def pdf(self, x: Traced, *arguments: Traced, **options: Traced) -> Traced:
        return _exp(self._evaluate("logpdf", x, *arguments, **options))

    def fit(self, data: Traced, **fixed: Traced) -> tuple[Traced, ...]:
        """Maximum likelihood, with `floc`, `fscale` or a shape such as `fa` held fixed."""
        require_options_among(fixed, [f"f{name}" for name in self._names])
        current_trace().require_no_lanes()
        rows, fixed = require_rows(data), real_value(fixed)
        free = [j for j, name in enumerate(self._names) if fixed.get(f"f{name}") is None]

        def with_fixed(estimates: FixedArray) -> list[Traced]:
            values = dict(zip(free, estimates, strict=True))
            return [values.get(j, fixed.get(f"f{name}")) for j, name in enumerate(self._names)]

        def minus_log_likelihood(parameters: FixedArray) -> Node:
            return node_of(-reductions.total(self.logpdf(rows, *with_fixed(parameters))))

        observed = rows._inside_mask(rows._values)
        fit = minimum(
            Problem(Parametrised(minus_log_likelihood, len(free))),
            Bounds.none(len(free)),
            lambda: np.array(self._real.fit(observed, **fixed), dtype=np.float64)[free],
            settings=repr(fixed),
        )
        return tuple(with_fixed(fit.parameters))


def twin_of(value: object) -> Distribution | None:
    """The twin of one of these distributions, or None for anything else."""
    stats = sys.modules.get("scipy.stats")
    if stats is None or not any(getattr(stats, name) is value for name in _DISTRIBUTIONS):
        return None
    return Distribution(value)
