"""Twins of the fits in scipy.optimize.

Options that only steer the library's search, such as `method`, go to its one run on the data.
"""

import inspect
from collections.abc import Sequence

import numpy as np
import scipy

from fastboot._compiler.constants import is_constant, real_value
from fastboot._compiler.fixed_arrays import FixedArray, as_fixed
from fastboot._compiler.numbers import Number, node_of
from fastboot._compiler.optimised import Bounds, Minimum, Problem, Residuals, minimum
from fastboot._compiler.parametrised import Parametrised
from fastboot._compiler.reasons import describe
from fastboot._compiler.rows import Rows
from fastboot._compiler.symbolic import (
    Function,
    Node,
    Symbol,
    Traced,
    refuse,
    require_options_among,
)
from fastboot._compiler.tables import Table, Transposed
from fastboot._compiler.tracing import current_trace, observed
from fastboot._compiler.twins.arrays import column_stack
from fastboot._compiler.twins.operands import as_floats, has_varying_length
from fastboot._compiler.twins.scipy_results import ResultTuple
from fastboot._compiler.varying_arrays import as_varying
from fastboot._fits.objectives import LOSSES
from fastboot._typing import Floats

_MAX_PARAMETERS = 20
_NO_BOUNDS = (-np.inf, np.inf)
_SEARCH_OPTIONS = ("method", "ftol", "xtol", "gtol", "x_scale", "max_nfev", "maxfev")
_METHODS_WITH_BOUNDS = (None, "nelder-mead", "l-bfgs-b", "tnc", "slsqp", "powell", "trust-constr")
# These often end at the optimum with this status, when rounding error stops their line search.
_METHODS_THAT_LOSE_PRECISION, _PRECISION_LOSS = ("bfgs", "cg"), 2


class OptimizeResult(Symbol):
    """What an optimiser returns, of which only these `fields` are compiled."""

    _description = "an optimiser's result"

    def __init__(self, **fields: Traced) -> None:
        self._compiled_fields = fields

    def _attribute(self, name: str) -> Traced:
        if name in self._compiled_fields:
            return self._compiled_fields[name]
        return super()._attribute(name)

    def __getitem__(self, name: Traced) -> Traced:
        return self._attribute(real_value(name))


def _starting_values(start: Traced) -> Floats:
    """The start on the data. It may be a statistic, such as the largest response."""
    current_trace().require_no_batch()
    current_trace().require_no_lanes()
    values = np.ravel(observed(node_of(as_fixed(start)))).astype(np.float64)
    if len(values) > _MAX_PARAMETERS:
        refuse(f"fits over {_MAX_PARAMETERS} parameters")
    return values


def _bounds(bounds: Traced, n_parameters: int) -> Bounds:
    if not is_constant(bounds):
        refuse("has bounds that depend on the resample")
    lower, upper = real_value(bounds)
    return Bounds(np.full(n_parameters, lower, float), np.full(n_parameters, upper, float))


def _node_of_rows(values: Traced) -> Node:
    """The node for what a curve returns. A branch that gives up may return a single number."""
    return node_of(as_varying(values) if has_varying_length(values) else values)


def _fit_rows(
    function: Parametrised,
    start: Floats,
    bounds: Bounds,
    options: dict[str, Traced],
    solve: Function,
    responses: Rows | None = None,
    sigma: Rows | None = None,
) -> Minimum:
    """Fit a function's value for each row to the `responses`, or else to 0, by least squares.

    `solve` is the library's, and takes a function for the residuals, a start and any options.
    """
    require_options_among(options, (*_SEARCH_OPTIONS, "loss", "f_scale"))
    options = real_value(options)
    loss = options.get("loss", "linear")
    if loss not in LOSSES:
        refuse(f"passes {describe(loss)} as the `loss`, which is not compiled")
    rows = function.result_rows
    if rows is None:
        refuse("fits residuals that are not one for each row")
    n_rows = len(rows.kinds)

    def values_of(column: Rows | None, default: float) -> Floats:
        values = np.full(n_rows, default)
        if column is not None:
            is_inside = column._mask()
            if column._sample != rows.sample or not np.array_equal(is_inside, rows.kinds >= 0):
                refuse("combines different sets of rows")
            values[is_inside] = column._column().values[is_inside]
        return values

    residuals = Residuals(
        responses=values_of(responses, 0.0),
        weights=values_of(sigma, 1.0) ** -2,
        loss=LOSSES[loss],
        loss_scale=float(options.get("f_scale", 1.0)),
    )
    problem = Problem(function, residuals)
    settings = solve, responses, sigma, repr((start.tolist(), np.array(bounds).tolist(), options))
    return minimum(
        problem, bounds, lambda: solve(problem.on_data(), start, bounds=bounds, **options), settings
    )


def _run_curve_fit(residuals: Function, start: Floats, **options: Traced) -> Floats:
    zeros = np.zeros(len(residuals(start)))
    fit = scipy.optimize.curve_fit(lambda _, *b: residuals(b), zeros, zeros, start, **options)
    return fit[0]


def _run_least_squares(residuals: Function, start: Floats, **options: Traced) -> Floats | None:
    result = scipy.optimize.least_squares(residuals, start, **options)
    return result.x if result.success else None


def _default_start(f: Function, bounds: Traced) -> Floats:
    """Without `p0`, each parameter starts at 1, or midway between its bounds, or 1 inside one."""
    lower, upper = _bounds(bounds, len(inspect.signature(f).parameters) - 1)
    has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
    starts = [(lower + upper) / 2, lower + 1, upper - 1]
    return np.select([has_lower & has_upper, has_lower, has_upper], starts, 1.0)


def _as_xdata(xdata: Traced) -> Traced:
    """The library makes an array of floats from an array or a sequence, and leaves all else."""
    if isinstance(xdata, list | tuple | Transposed):
        return column_stack([as_floats(column) for column in xdata]).T
    is_array = isinstance(xdata, Rows | Table) and xdata._library == "numpy"
    return as_floats(xdata) if is_array else xdata


def curve_fit(
    f: Function,
    xdata: Traced,
    ydata: Traced,
    p0: Traced = None,
    sigma: Traced = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Traced = _NO_BOUNDS,
    **options: Traced,
) -> ResultTuple:
    """The twin of `curve_fit`, without the covariance matrix."""
    start = _default_start(f, bounds) if p0 is None else _starting_values(p0)
    x, y = _as_xdata(xdata), as_floats(ydata)
    sigma = None if sigma is None else as_floats(sigma)
    # Rows with equal x can then be merged, whatever their responses.
    is_plain = isinstance(y, Rows) and isinstance(sigma, Rows | None) and "loss" not in options

    def run(parameters: FixedArray) -> Node:
        fitted = f(x, *parameters)
        if is_plain:
            return _node_of_rows(fitted)
        return _node_of_rows(fitted - y if sigma is None else (fitted - y) / sigma)

    function, limits = Parametrised(run, len(start)), _bounds(bounds, len(start))
    columns = (y, sigma) if is_plain else ()
    fit = _fit_rows(function, start, limits, options, _run_curve_fit, *columns)
    return ResultTuple(["pcov"], popt=fit.parameters)


def least_squares(
    fun: Function,
    x0: Traced,
    *,
    bounds: Traced = _NO_BOUNDS,
    args: Sequence[Traced] = (),
    kwargs: dict[str, Traced] | None = None,
    **options: Traced,
) -> OptimizeResult:
    """The twin of `least_squares`, for a residual of each row."""
    start = _starting_values(x0)
    function = Parametrised(lambda b: _node_of_rows(fun(b, *args, **(kwargs or {}))), len(start))
    fit = _fit_rows(function, start, _bounds(bounds, len(start)), options, _run_least_squares)
    return OptimizeResult(x=fit.parameters, cost=Number(fit.value), success=True)


def minimize(
    fun: Function,
    x0: Traced,
    args: Traced = (),
    method: str | None = None,
    *,
    bounds: Traced = None,
    tol: float | None = None,
    options: dict[str, Traced] | None = None,
) -> OptimizeResult:
    """The twin of `minimize`, for a smooth function of the parameters and of sums over rows."""
    start = _starting_values(x0)
    arguments = args if isinstance(args, tuple) else (args,)
    if not isinstance(method, str | None):
        refuse("passes a function as the `method`, which is not compiled")
    name = method and method.lower()
    limits = Bounds.none(len(start))
    if bounds is not None:
        if name not in _METHODS_WITH_BOUNDS:
            refuse(f"passes `bounds` to the method {method!r}, which ignores them")
        lower = [-np.inf if low is None else low for low, _ in bounds]
        upper = [np.inf if high is None else high for _, high in bounds]
        limits = _bounds((lower, upper), len(start))
    search = real_value({"method": method, "bounds": bounds, "tol": tol, "options": options})
    if (search["options"] or {}).get("disp"):
        refuse("has the optimiser print its progress")
    may_lose_precision = name in _METHODS_THAT_LOSE_PRECISION or (name is None and bounds is None)

    def run(parameters: FixedArray) -> Node:
        value = fun(parameters, *arguments)
        return node_of(value.item() if isinstance(value, FixedArray) else value)

    problem = Problem(Parametrised(run, len(start)))

    def run_library() -> Floats | None:
        result = scipy.optimize.minimize(problem.on_data(), start, **search)
        has_ended = result.success or (may_lose_precision and result.status == _PRECISION_LOSS)
        return result.x if has_ended else None

    fit = minimum(problem, limits, run_library, repr((start.tolist(), search)))
    fields: dict[str, Traced] = {"x": fit.parameters, "fun": Number(fit.value)}
    if not may_lose_precision:  # otherwise rounding error decides it
        fields["success"] = True
    return OptimizeResult(**fields)


_OPTIMIZE: dict[str, Function] = {
    "curve_fit": curve_fit,
    "least_squares": least_squares,
    "minimize": minimize,
}
FUNCTIONS: dict[str, dict[str, Function]] = {"scipy.optimize": _OPTIMIZE}
