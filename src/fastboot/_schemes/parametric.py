"""The parametric bootstrap, which draws new values from a distribution."""

import contextlib
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fastboot._data.arrays import is_real
from fastboot._data.samples import Data
from fastboot._schemes.own_model import simulations, takes_rng
from fastboot._schemes.scheme import (
    ABOUT_A_MODEL,
    WITHOUT_ERRORS,
    Conventions,
    Design,
    Scheme,
    ordinary_draws,
    preferring,
)
from fastboot._schemes.sources import Simulated
from fastboot._typing import Array, Floats, Key
from fastboot._warn import silenced

UNSTORED = "<simulate>"  # stands for the user's function in a stored result

# SciPy's discrete families have no `fit`. These have one parameter, which the mean gives.
_FROM_MEAN: dict[str, Any] = {"poisson": float, "bernoulli": float, "geom": lambda mean: 1 / mean}


@dataclass(frozen=True, repr=False)
class Parametric(Scheme):
    """Draw new samples from a distribution, or from a model of your own.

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

    distribution: Any
    fixed: dict[str, float] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        family = self.distribution
        if self._is_own and (takes_rng(family) or family == UNSTORED) and not self.fixed:
            return
        if self._is_own:
            raise TypeError(
                "`distribution` must be a family of `scipy.stats` such as `stats.norm`, a frozen "
                f"one such as `stats.norm(0, 2)`, or without `fixed` a function with an `rng` "
                f"parameter, not {family!r}."
            )
        if not self._is_frozen and not hasattr(family, "fit") and family.name not in _FROM_MEAN:
            raise ValueError(f"SciPy cannot fit {family.name} by itself; pass it frozen.")
        if not all(str(name).startswith("f") for name in self.fixed or ()):
            raise ValueError("The keys of `fixed` start with f, as in `{'floc': 0}`.")
        if self.fixed and not hasattr(family, "fit"):
            raise ValueError("`fixed` is for a continuous family that is still to be fitted.")

    @property
    def _is_own(self) -> bool:
        return not hasattr(getattr(self.distribution, "dist", self.distribution), "numargs")

    @property
    def _is_frozen(self) -> bool:
        return hasattr(self.distribution, "dist")

    def __repr__(self) -> str:
        law = self.distribution
        if self._is_own:
            return "Parametric(simulate)"
        if not self._is_frozen:
            return f"Parametric({law.name})"
        named = (f"{name}={_shown(value)}" for name, value in law.kwds.items())
        return f"Parametric({law.dist.name}({', '.join([*map(_shown, law.args), *named])}))"

    def _fitted(self, x: Array) -> Any:
        family = self.distribution
        if self._is_frozen:
            return family
        if not np.isfinite(x).all():
            raise ValueError(
                "`Parametric` cannot fit missing or infinite values; drop them, or pass "
                "`nan_policy='omit'`."
            )
        x = x.astype(np.float64)
        if hasattr(family, "fit"):
            law = _fitted_soundly(family, x, self.fixed or {})
        else:
            law = family(_FROM_MEAN[family.name](x.mean()))
        low, high = law.support()
        slack = 1e-9 * np.abs(x).max()
        if not low - slack <= x.min() <= x.max() <= high + slack or (
            not hasattr(family, "fit") and np.any(x % 1)
        ):
            raise ValueError(f"`data` is constant, or could not come from {family.name}.")
        return law

    def design(self, data: Data, key: Key, extreme: bool) -> Design:
        if isinstance(self.distribution, str):
            raise ValueError("A stored result lacks its `simulate`; pass a new `fb.Parametric`.")
        if self._is_own:
            conventions = (
                Conventions(self, ("basic",))
                if extreme
                else Conventions(self, WITHOUT_ERRORS, ABOUT_A_MODEL)
            )
            return Design(
                conventions,
                [],
                ordinary_draws(data, key),
                simulations(self.distribution, data, key),
            )
        arrays, lanes = data.arrays(), data.lanes
        if lanes is None or len(arrays) > len(data.samples) or not all(map(is_real, arrays)):
            raise ValueError(
                "`Parametric` draws single numbers, so it cannot keep pairs or the rows of a frame "
                "together. Pass it a function that simulates them."
            )
        laws = [[self._fitted(array[lane]) for lane in np.ndindex(lanes)] for array in arrays]
        only = laws[0][0] if len(laws) == len(laws[0]) == 1 else None
        scheme = self if only is None else replace(self, distribution=only, fixed=None)
        # Unless the spread is fitted as well as the centre, there is nothing to expand for.
        n_fitted = (
            self.distribution.numargs + 2 - len(self.fixed or ())
            if hasattr(self.distribution, "fit")
            else 0
        )
        methods = preferring("expanded" if n_fitted > 1 else "BCa")
        # A fitted edge is the estimate, and every replicate falls short of it.
        conventions = (
            Conventions(scheme, ("basic",))
            if extreme
            else Conventions(scheme, methods, ABOUT_A_MODEL)
        )
        draws = ordinary_draws(data, key)
        return Design(
            conventions, draws, draws, Simulated.by_lane(partial(_simulate, laws), data, key)
        )


def _fitted_soundly(family: Any, x: Floats, fixed: dict[str, float]) -> Any:
    """With a free edge, the likelihood may grow without end as that edge nears the data.

    The edge is then placed by the greatest product of spacings (Cheng and Amin 1983).
    """
    law, distinct = family(*family.fit(x, **fixed)), np.unique(x)
    if (
        len(distinct) < 3
        or "fscale" in fixed
        or not _has_run_away(law, distinct, len(x), "floc" in fixed)
    ):
        return law
    with silenced(), np.errstate(all="ignore"):
        laws = []
        for edge in (
            distinct[0] - np.ptp(x) * np.geomspace(1e-4, 10, 16) if "floc" not in fixed else ()
        ):
            # SciPy refuses an edge that the family cannot have, or fails to converge from it.
            with contextlib.suppress(ValueError, RuntimeError, ArithmeticError):
                laws.append(family(*family.fit(x, floc=edge, **fixed)))
        laws = [each for each in laws if not _has_run_away(each, distinct, len(x), True)]
        spacings = [np.log(np.diff(np.r_[0, each.cdf(distinct), 1])).sum() for each in laws]
    if not np.isfinite(spacings).any():
        raise ValueError(
            f"SciPy's fit of {family.name} has run away from the data. Hold some parameters, as "
            "with `fixed={'floc': 0}`, rescale the data, or choose another family."
        )
    return laws[np.nanargmax(spacings)]


def _has_run_away(law: Any, distinct: Floats, n_rows: int, is_edge_held: bool) -> bool:
    """It piles up on the last row at either end, or is far wider than the data."""
    spikes = law.pdf(distinct[[0, -1]]) * np.diff(distinct)[[0, -1]]
    spread = np.ptp(law.ppf([1 / (n_rows + 1), n_rows / (n_rows + 1)]))
    return not (is_edge_held or spikes.max() < 1e4) or not spread < 30 * np.ptp(distinct)


def _shown(parameter: Any) -> str:
    return "..." if np.ndim(parameter) else f"{parameter:.4g}"


def _simulate(
    laws: list[list[Any]], sample: int, shape: tuple[int, int], rng: np.random.Generator
) -> list[Floats]:
    return [law.rvs(size=shape, random_state=rng) for law in laws[sample]]
