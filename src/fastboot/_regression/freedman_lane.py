"""Permutation tests of a linear model's coefficients (Freedman and Lane 1983).

The model is fitted with the null hypothesis imposed, its residuals are permuted, and the full model
is fitted to those. With an orthonormal basis for the predictors, that fit is a product of the basis
and the residuals. The basis is permuted instead of the residuals, so that any number of responses
and null values share the work.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastboot import _core
from fastboot._core import ordered_product
from fastboot._data.labels import is_nested_in
from fastboot._driver.nulls import BoundNull
from fastboot._keys import substream
from fastboot._parallel.task import RANGE_CELLS, Task
from fastboot._regression.fit import QRFit
from fastboot._regression.null_t import MOST_REPLICATES, fill_t_statistics
from fastboot._schemes.draw import Draw, drawn_rows
from fastboot._schemes.residuals import wild_weight_sampler
from fastboot._typing import Floats, Indices, Key, Mask, immutable
from fastboot._warn import warn

_NEGLIGIBLE = 1e-7  # of a vector of length 1
_ROUNDING = 1e-12
_BLOCK_CELLS = 1 << 16  # in the fits of a block of responses
_DEPENDENT = 1e-10  # a smaller singular value of some contrasts, each of length 1


@immutable
class FreedmanLane:
    """The permutations of a design. Estimates come as loadings (k, p) of length 1 on its basis."""

    basis: Floats  # (p, rows)
    root_weights: Floats
    residual_df: int
    strata: Indices  # of each row
    shuffle: Draw
    key: Key

    @classmethod
    def of(cls, fit: QRFit, shuffle: Draw, key: Key) -> "FreedmanLane":
        sizes = shuffle.strata or (shuffle.n_rows,)
        strata = np.repeat(np.arange(len(sizes)), sizes)[shuffle.units_of_rows()]
        if fit.groups is not None and not _keeps_means(fit, strata):
            raise ValueError(
                "With so many absorbed groups, `Permutation` needs a single absorbed factor, the "
                "same labels as its `strata`, and no `weights`."
            )
        if fit.groups is not None:  # its strata are then in the model, although not in the basis
            strata = np.zeros_like(strata)
        df = len(fit.residuals) - fit.n_parameters
        return cls(np.ascontiguousarray(fit.basis), fit.root_weights, df, strata, shuffle, key)

    def _sums_by_stratum(self, lines: Floats) -> Floats:
        """Products with each stratum's indicator, once that is weighted and has length 1."""
        weighted = [np.bincount(self.strata, line * self.root_weights) for line in lines]
        return np.array(weighted) / np.sqrt(np.bincount(self.strata, self.root_weights**2))

    def needs_signs(self, loadings: Floats) -> Mask:
        """The estimates that no permutation moves: the intercept, and effects of whole strata.

        Their residuals get random signs as well, which assumes that the errors are symmetric.
        """
        on_basis, cosines, _ = np.linalg.svd(self._sums_by_stratum(self.basis), full_matrices=False)
        constant_within_strata = on_basis[:, cosines > 1 - _ROUNDING]
        return np.linalg.norm(loadings @ constant_within_strata, axis=1) > _NEGLIGIBLE

    def _has_strata_in_model(self) -> bool:
        explained = np.sum(self._sums_by_stratum(self.basis) ** 2, axis=0)
        return bool(not self.strata.any() or np.all(explained > 1 - _NEGLIGIBLE))

    def _units_of_signs(self) -> Indices:
        """A stratum whose effect is not in the model may share an error, and so gets one sign."""
        return np.arange(len(self.strata)) if self._has_strata_in_model() else self.strata

    def warn_if_strata_confound(self) -> None:
        """Warn if a predictor varies both within the strata and between them, unadjusted."""
        if self._has_strata_in_model():
            return
        cosines = np.linalg.svd(self._sums_by_stratum(self.basis), compute_uv=False)
        if np.any((cosines > _NEGLIGIBLE) & (cosines < 1 - _NEGLIGIBLE)):
            warn(
                "A predictor is not balanced across the `strata`, so the estimates include "
                "differences between them that the tests ignore. Put the strata in the model, or "
                "use `Wild` with the same labels as its `clusters`."
            )

    def permuted(self, loadings: Floats, with_signs: bool) -> "_Permuted":
        basis = self.basis
        # Without signs, a constant stays as it is, and no residuals have any part along it.
        if not with_signs and len(basis) > 1 and np.ptp(basis[0]) <= _ROUNDING * abs(basis[0, 0]):
            basis, loadings = basis[1:], loadings[:, 1:]
        units = self._units_of_signs() if with_signs else np.zeros(1, dtype=np.intp)
        signs = wild_weight_sampler(substream(self.key, 1), units.max() + 1, "rademacher")

        def finish(span: range) -> Floats:
            (rows,) = drawn_rows([self.shuffle], span.start, span.stop)
            bases: Any = basis.take(rows, axis=1)
            if with_signs:
                bases *= _core.counts(signs, np.array(span)).take(units, axis=1)
            return bases

        longest = max(1, min(MOST_REPLICATES, RANGE_CELLS // basis.size))
        task = Task(range, finish, basis.shape[1] * (4 + 2 * len(basis)), longest, multiple=longest)
        return _Permuted(task, np.ascontiguousarray(loadings), ordered_product(loadings, basis))

    def t_statistics(
        self, loadings: Floats, residuals: Floats, departures: Floats, count: int
    ) -> BoundNull:
        """The t of each estimate and response, and `count` replicates with its null value imposed.

        `residuals` has shape (responses, rows). `departures`, of shape (k, responses), are the
        estimates less their null values.
        """
        needs_signs, df = self.needs_signs(loadings), self.residual_df
        squares, departures = _sums_of_squares(residuals), np.ascontiguousarray(departures)
        kinds = [
            (chosen, self.permuted(loadings[chosen], bool(needs_signs[chosen[0]])))
            for chosen in map(np.flatnonzero, (~needs_signs, needs_signs))
            if len(chosen)
        ]

        def finish(span: range) -> Floats:
            values = np.empty((*departures.shape, len(span)))
            for chosen, permuted in kinds:
                bases = permuted.bases(span.start, span.stop)
                of_directions = _fits(bases, permuted.directions)
                for block, fits in _fits_by_block(bases, residuals):
                    for i, estimate in enumerate(chosen):
                        fill_t_statistics(
                            fits,
                            squares[block],
                            departures[estimate, block],
                            permuted.loadings[i],
                            of_directions[i],
                            df,
                            out=values[estimate, block],
                        )
            return values

        ratios = _ratio_of_squares(departures**2, squares, total=squares + departures**2)
        observed = np.sign(departures) * np.sqrt(df * ratios)
        task = min((permuted.task(finish, residuals) for _, permuted in kinds), key=_longest)
        return BoundNull(observed, task, count, tie_data=[])

    def f_statistics(
        self, loadings: Floats, residuals: Floats, departures: Floats, count: int
    ) -> BoundNull:
        """As `t_statistics`, for each response's F of the hypothesis that all of them are null."""
        left, singular_values, tested = np.linalg.svd(loadings, full_matrices=False)
        if len(loadings) > len(self.basis) or singular_values[-1] < _DEPENDENT:
            raise ValueError(
                "These coefficients cannot be tested together: they depend on one another."
            )
        needs_signs = self.needs_signs(loadings)
        if needs_signs.any() and not needs_signs.all() and not self._has_strata_in_model():
            raise ValueError(
                "Some of these coefficients compare whole `strata`, and others compare rows within "
                "them. Test the two kinds separately, or use `Wild` with `clusters`."
            )
        shifts = (left / singular_values).T @ departures  # on the orthonormal `tested`
        permuted = self.permuted(tested, with_signs=bool(needs_signs.any()))
        under_null = residuals + shifts.T @ permuted.directions
        squares, ratio = _sums_of_squares(under_null)[:, None], self.residual_df / len(loadings)

        def finish(span: range) -> Floats:
            values = np.empty((len(residuals), len(span)))
            for block, fits in _fits_by_block(permuted.bases(span.start, span.stop), under_null):
                explained = _sums_of_squares(permuted.loadings @ fits)
                unexplained = squares[block] - _sums_of_squares(fits)
                values[block] = ratio * _ratio_of_squares(explained, unexplained, squares[block])
            return values

        explained, unexplained = _sums_of_squares(shifts.T), _sums_of_squares(residuals)
        observed = ratio * _ratio_of_squares(explained, unexplained, squares[:, 0])
        return BoundNull(observed, permuted.task(finish, residuals), count, tie_data=[])


class _Permuted(NamedTuple):
    """Some estimates that share their permutations.

    Under a null value that is d below an estimate, the residuals are the fit's own plus d times
    that estimate's direction.
    """

    bases: Task  # of shape (p, replicates, rows)
    loadings: Floats  # (k, p)
    directions: Floats  # (k, rows)

    def task(self, finish: Callable[[range], Floats], residuals: Floats) -> Task:
        n_products = (residuals.size + self.directions.size) * self.loadings.shape[1]
        return self.bases._replace(finish=finish, cost=self.bases.cost + n_products / 10)


def _longest(task: Task) -> int:
    return task.longest


def _keeps_means(fit: QRFit, strata: Indices) -> bool:
    """Whether permuted residuals still have a mean of 0 in each absorbed group."""
    assert fit.groups is not None
    assert fit.factors is not None
    is_plain = len(fit.factors.levels) == 1 and np.ptp(fit.root_weights) == 0
    return bool(is_plain and is_nested_in(strata, fit.groups))


def _fits(bases: Floats, columns: Floats) -> Floats:
    """Each permuted basis times each of a few columns: (columns, p, replicates)."""
    p, n_replicates, n_rows = bases.shape
    return ordered_product(columns, bases.reshape(-1, n_rows).T).reshape(-1, p, n_replicates)


def _fits_by_block(bases: Floats, residuals: Floats) -> Iterator[tuple[slice, Floats]]:
    """As `_fits`, for as many responses at a time as stay in cache."""
    step = max(1, _BLOCK_CELLS // (bases.shape[0] * bases.shape[1]))
    for first in range(0, len(residuals), step):
        yield slice(first, first + step), _fits(bases, residuals[first : first + step])


@np.errstate(all="ignore")
def _ratio_of_squares(explained: Floats, unexplained: Floats, total: Floats) -> Floats:
    """Infinite for a perfect fit, or NaN if nothing is explained either, as in the kernel's t."""
    negligible = _ROUNDING * total
    if_perfect = np.where(explained > negligible, np.inf, np.nan)
    return np.where(unexplained > negligible, explained / unexplained, if_perfect)


def _sums_of_squares(values: Floats) -> Floats:
    """Over the second axis."""
    return np.einsum("ij...,ij...->i...", values, values)


class PermutedResiduals:
    """A `_Bootstrap` of one response. Its replicates permute and flip the full fit's residuals."""

    def __init__(self, fit: QRFit, shuffle: Draw, key: Key) -> None:
        self.design, self.residuals = FreedmanLane.of(fit, shuffle, key), fit.residuals[None]
        self.squares = np.sum(self.residuals**2, axis=1)

    def observed_se(self, loadings: Floats) -> Floats:
        return np.sqrt((loadings**2).sum(axis=1) * self.squares / self.design.residual_df)

    def tasks(self, loadings: Floats, under_null: bool) -> Iterator[tuple[slice, Task]]:
        if under_null:
            needs_signs = self.design.needs_signs(loadings)
        else:  # these replicates show how the estimates vary together, so all are drawn alike
            self.design.warn_if_strata_confound()
            needs_signs = np.ones(len(loadings), dtype=bool)
        edges = [0, *(np.flatnonzero(np.diff(needs_signs)) + 1), len(loadings)]
        for first, stop in itertools.pairwise(edges):
            permuted = self.design.permuted(loadings[first:stop], bool(needs_signs[first]))
            finish = partial(self._terms, permuted, under_null)
            yield slice(first, stop), permuted.task(finish, self.residuals)

    def _terms(self, permuted: _Permuted, under_null: bool, span: range) -> Floats:
        columns = np.vstack([self.residuals, permuted.directions]) if under_null else self.residuals
        fits, df = _fits(permuted.bases(span.start, span.stop), columns), self.design.residual_df
        of_residuals, of_directions = fits[0], fits[1:]
        a = ordered_product(permuted.loadings, of_residuals)
        c = np.broadcast_to(np.maximum(self.squares - _sums_of_squares(fits[:1]), 0) / df, a.shape)
        if not under_null:
            return np.stack([a, c], axis=1)
        b = np.einsum("kp,kpr->kr", permuted.loadings, of_directions)
        e = -2 * np.einsum("kpr,pr->kr", of_directions, of_residuals) / df
        return np.stack([a, b, c, e, (1 - _sums_of_squares(of_directions)) / df], axis=1)
