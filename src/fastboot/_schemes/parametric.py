"""The parametric bootstrap, which draws new values from a distribution."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from fastboot._data.samples import Data
from fastboot._schemes.scheme import (
    METHODS_WITHOUT_SE,
    RECENTRED_UNDER_A_MODEL,
    Conventions,
    Design,
    Scheme,
    ordinary_draws,
    with_default,
)
from fastboot._schemes.sources import Simulated, has_one_number_per_row
from fastboot._schemes.user_model import Simulator, simulated_by, takes_rng
from fastboot._typing import Array, Floats, Key
from fastboot._warn import silenced

UNSTORED = "<simulate>"  # stands for the user's function in a stored result

# SciPy's discrete families have no `fit`. These have one parameter, which follows from the mean.
_PARAMETER_FROM_MEAN: dict[str, Callable[[float], float]] = {
    "poisson": float,
    "bernoulli": float,
    "geom": lambda mean: 1 / mean,
}
_SUPPORT_TOLERANCE = 1e-9  # for rounding error at the ends of a support, relative to the data
# A fit has diverged if its density at either end of the data, times the distance to the next
# value, reaches the first of these; or if it is wider than the data by the second.
_HIGHEST_SPIKE, _LARGEST_WIDTH_RATIO = 1e4, 30
# The distances below the data, in units of its range, at which to try the location parameter.
_LOCATION_OFFSETS = np.geomspace(1e-4, 10, 16)

# A family of `scipy.stats` or a frozen distribution. SciPy has no types, and the code tells these
# apart by their attributes.
ScipyObject = Any


class ScipyDistribution(Protocol):
    """A family of `scipy.stats`, such as `stats.gamma`, or a frozen one: `stats.norm(0, 2)`."""

    @property
    def rvs(self) -> Callable[..., object]: ...


@dataclass(frozen=True, repr=False)
class Parametric(Scheme):
    """Draw new samples from a distribution, or from a model of your own.

    This is the parametric bootstrap (Efron and Tibshirani 1993, section 6.5).

    Parameters
    ----------
    distribution : scipy.stats family, frozen distribution, or callable
        A family, such as ``scipy.stats.gamma``, is fitted to each sample and column by maximum
        likelihood. A frozen one, such as ``scipy.stats.norm(0, 2)``, is used as it is.
        ``simulate(*samples, rng=rng)`` is given the data, and returns as many new samples.
    fixed : dict, optional
        Parameters to hold while fitting, as ``fit`` takes them: ``{"floc": 0}``.

    Examples
    --------
    >>> import numpy as np, fastboot as fb
    >>> from scipy import stats
    >>> scheme = fb.Parametric(stats.expon, {"floc": 0})
    >>> fb.bootstrap([3, 5, 7, 18, 42], np.mean, scheme=scheme, rng=1).scheme
    Parametric(expon(0, 15))
    """

    distribution: ScipyDistribution | Simulator
    fixed: dict[str, float] | None = field(default=None, hash=False)

    simulates_a_model = makes_new_values = True

    def __post_init__(self) -> None:
        given: ScipyObject = self.distribution
        if not self._is_from_scipy:
            is_simulator = takes_rng(given) or given == UNSTORED
            if is_simulator and not self.fixed:
                return
            raise TypeError(
                "`distribution` must be a family of `scipy.stats` such as `stats.norm`, a frozen "
                f"one such as `stats.norm(0, 2)`, or without `fixed` a function with an `rng` "
                f"parameter, not {given!r}."
            )
        if not (self._is_frozen or hasattr(given, "fit") or given.name in _PARAMETER_FROM_MEAN):
            raise ValueError(f"SciPy cannot fit {given.name} by itself; pass it frozen.")
        if not all(str(name).startswith("f") for name in self.fixed or ()):
            raise ValueError("The keys of `fixed` start with f, as in `{'floc': 0}`.")
        if self.fixed and not hasattr(given, "fit"):
            raise ValueError("`fixed` is for a continuous family that is still to be fitted.")

    @property
    def _is_from_scipy(self) -> bool:
        """Whether it is a SciPy family or a frozen distribution, and not the user's function."""
        family = getattr(self.distribution, "dist", self.distribution)
        return hasattr(family, "numargs")

    @property
    def _is_frozen(self) -> bool:
        return hasattr(self.distribution, "dist")

    def __repr__(self) -> str:
        given: ScipyObject = self.distribution
        if not self._is_from_scipy:
            return "Parametric(simulate)"
        if not self._is_frozen:
            return f"Parametric({given.name})"
        parameters = [_format_parameter(value) for value in given.args]
        parameters += [f"{name}={_format_parameter(value)}" for name, value in given.kwds.items()]
        return f"Parametric({given.dist.name}({', '.join(parameters)}))"

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        if isinstance(self.distribution, str):
            raise ValueError("A stored result lacks its `simulate`; pass a new `fb.Parametric`.")
        if self._is_from_scipy:
            return self._design_of_distribution(data, key, extreme)
        assert callable(self.distribution)
        return Design(
            _conventions(self, METHODS_WITHOUT_SE, extreme),
            draws=[],
            jackknife_draws=ordinary_draws(data, key),
            source=simulated_by(self.distribution, data, key),
        )

    def _design_of_distribution(self, data: Data, key: Key, extreme: bool) -> Design:
        """The design that simulates each lane of each sample from its own fitted distribution."""
        if not has_one_number_per_row(data):
            raise ValueError(
                "`Parametric` draws single numbers, so it cannot keep pairs or the rows of a frame "
                "together. Pass it a function that simulates them."
            )
        fits = []  # for each sample and lane
        for array in data.arrays():
            fits.append([self._fit(array[lane]) for lane in np.ndindex(data.lanes or ())])
        scheme = self
        if len(fits) == 1 and len(fits[0]) == 1:  # the result's scheme can show a single fit
            scheme = replace(self, distribution=fits[0][0], fixed=None)
        # The expansion allows for an estimated scale, so a fit of one parameter needs none.
        methods = with_default("expanded" if self._n_parameters_for_fit > 1 else "BCa")
        draws = ordinary_draws(data, key)
        return Design(
            _conventions(scheme, methods, extreme),
            draws,
            jackknife_draws=draws,
            source=Simulated.by_lane(partial(_simulate, fits), data, key),
        )

    @property
    def _n_parameters_for_fit(self) -> int:
        """How many parameters SciPy's `fit` estimates; 0 for a discrete or frozen distribution."""
        family: ScipyObject = self.distribution
        if not hasattr(family, "fit"):
            return 0
        n_parameters = family.numargs + 2  # its shapes, its location and its scale
        return n_parameters - len(self.fixed or ())

    def _fit(self, x: Array) -> ScipyObject:
        """The frozen distribution from which to simulate one lane, whose values are `x`."""
        family: ScipyObject = self.distribution
        if self._is_frozen:
            return family
        if not np.isfinite(x).all():
            raise ValueError(
                "`Parametric` cannot fit missing or infinite values; drop them, or pass "
                "`nan_policy='omit'`."
            )
        x = x.astype(np.float64)
        is_continuous = hasattr(family, "fit")
        if is_continuous:
            fitted = _fit_continuous(family, x, self.fixed or {})
        else:
            fitted = family(_PARAMETER_FROM_MEAN[family.name](x.mean()))
        low, high = fitted.support()
        tolerance = _SUPPORT_TOLERANCE * np.abs(x).max()
        is_in_support = low - tolerance <= x.min() and x.max() <= high + tolerance
        if not is_in_support or (not is_continuous and np.any(x % 1)):
            raise ValueError(f"`data` is constant, or could not come from {family.name}.")
        return fitted


def _conventions(scheme: Parametric, methods: tuple[str, ...], extreme: bool) -> Conventions:
    """The conventions with these interval methods, or only the basic one for an extreme."""
    if extreme:  # a fitted end of the support is the estimate, and every replicate falls short
        return Conventions(scheme, methods=("basic",))
    return Conventions(scheme, methods, recentred=RECENTRED_UNDER_A_MODEL)


def _fit_continuous(family: ScipyObject, x: Floats, fixed: dict[str, float]) -> ScipyObject:
    """Fit a continuous family by maximum likelihood, unless that diverges.

    If the location sets an end of the support, the likelihood may grow without bound as that end
    nears the data. The location is then chosen by the maximum product of spacings (Cheng and Amin
    1983), and only the other parameters by maximum likelihood.
    """
    fitted = family(*family.fit(x, **fixed))
    distinct = np.unique(x)
    if len(distinct) < 3 or "fscale" in fixed:
        return fitted
    is_location_fixed = "floc" in fixed
    if not _has_diverged(fitted, distinct, len(x), is_location_fixed):
        return fitted
    with silenced(), np.errstate(all="ignore"):
        candidates = [] if is_location_fixed else _fits_at_locations(family, x, distinct, fixed)
        log_products = [_log_product_of_spacings(fit, distinct) for fit in candidates]
    if not np.isfinite(log_products).any():
        raise ValueError(
            f"SciPy's fit of {family.name} has diverged. Fix some parameters, as with "
            "`fixed={'floc': 0}`, rescale the data, or choose another family."
        )
    return candidates[np.nanargmax(log_products)]


def _fits_at_locations(
    family: ScipyObject, x: Floats, distinct: Floats, fixed: dict[str, float]
) -> list[ScipyObject]:
    """Fit the family at each of several locations below the data, and keep the sound fits."""
    fits = []
    for location in distinct[0] - np.ptp(x) * _LOCATION_OFFSETS:
        # SciPy refuses a location that the family cannot have, or fails to converge from it.
        with contextlib.suppress(ValueError, RuntimeError, ArithmeticError):
            fits.append(family(*family.fit(x, floc=location, **fixed)))
    return [fit for fit in fits if not _has_diverged(fit, distinct, len(x), is_location_fixed=True)]


def _log_product_of_spacings(fitted: ScipyObject, distinct: Floats) -> float:
    """The log of the product of the probabilities below, between and above the sorted values."""
    return np.log(np.diff(np.r_[0, fitted.cdf(distinct), 1])).sum()


def _has_diverged(
    fitted: ScipyObject, distinct: Floats, n_rows: int, is_location_fixed: bool
) -> bool:
    """Whether a fit piles up on the smallest or largest value, or is far wider than the data.

    `distinct` has the data's distinct values in order. A fit that gives NaN has diverged too.
    """
    spikes = fitted.pdf(distinct[[0, -1]]) * np.diff(distinct)[[0, -1]]
    expected_range = np.ptp(fitted.ppf([1 / (n_rows + 1), n_rows / (n_rows + 1)]))
    has_sound_ends = is_location_fixed or spikes.max() < _HIGHEST_SPIKE
    return not (has_sound_ends and expected_range < _LARGEST_WIDTH_RATIO * np.ptp(distinct))


def _format_parameter(value: float | Array) -> str:
    return "..." if np.ndim(value) else f"{value:.4g}"


def _simulate(
    fits: list[list[ScipyObject]], sample: int, shape: tuple[int, int], rng: np.random.Generator
) -> list[Floats]:
    """For each lane of this sample, random values (data sets, rows) from its distribution."""
    return [fitted.rvs(size=shape, random_state=rng) for fitted in fits[sample]]
