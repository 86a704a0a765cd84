"""One design fitted to many responses, whose coefficients are tested by permutations."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from fastboot._core import ordered_product
from fastboot._data.samples import Data, Variable
from fastboot._driver.nulls import BoundNull
from fastboot._driver.run import Options
from fastboot._regression.fit import rounding_error_of
from fastboot._regression.freedman_lane import FreedmanLane
from fastboot._regression.least_squares import LeastSquaresFitter
from fastboot._regression.model import MODEL_HAS_MISSING, Model
from fastboot._typing import Floats, Indices, immutable


@immutable
class ManyResponses:
    """The fits, as plain arrays. Each response's residuals are divided by its `scales`."""

    names: tuple[str, ...]  # of the coefficients
    response_names: tuple[Hashable, ...] | None
    design: FreedmanLane
    on_basis: Floats  # (coefficients, p): how each follows from a shift on the design's basis
    coefficients: Floats  # (coefficients, responses)
    residuals: Floats  # (responses, rows)
    scales: Floats
    options: Options

    @classmethod
    def of(
        cls, model: Model, data: Data, options: Options, response_names: tuple[Hashable, ...] | None
    ) -> Self:
        """The data's response is a matrix (rows, responses)."""
        if options.n_resamples is None:
            raise ValueError("`Permutation` needs a finite `n_resamples`.")
        (sample,) = data.samples
        table, _, *extras = sample.variables
        y = model.response(data).T - model.offset(data)
        variables = (table, Variable(y[0], 0), *extras)
        of_first = data.of([replace(sample, variables=variables)])
        if np.isnan(y).any() or np.isnan(model.design_matrix(data)).any():
            raise ValueError(MODEL_HAS_MISSING)
        fit = LeastSquaresFitter(model, of_first, may_sweep=False).linearized
        shuffle = options.scheme.design(data, options.key, extreme=False).draws[0]
        design = FreedmanLane.of(fit, shuffle, options.key)
        design.warn_if_strata_confound()
        contrasts, _ = fit.scaled_contrasts(np.eye(len(model.names)))
        on_basis = contrasts @ fit.r_inverse / fit.response_scale

        centres = y[:, :1] * fit.has_intercept
        scales = np.ldexp(1.0, np.frexp(np.abs(y - centres).max(axis=1))[1])
        scaled = (y - centres) * (fit.root_weights / scales[:, None])
        shifts = ordered_product(scaled, design.basis.T)
        coefficients = ordered_product(on_basis, shifts.T) * scales
        coefficients[0] += centres[:, 0]
        residuals = np.ascontiguousarray(scaled - ordered_product(shifts, design.basis))

        # Where a fit is perfect, rounding errors must not be tested as if they were data.
        rounding = rounding_error_of(scaled, centres * (fit.root_weights / scales[:, None]))
        is_perfect = np.linalg.norm(residuals, axis=1) <= rounding
        residuals[is_perfect] = 0
        coefficient_errors = np.outer(np.linalg.norm(on_basis, axis=1), rounding * scales)
        coefficients[is_perfect & (np.abs(coefficients) <= coefficient_errors)] = 0
        options = options._replace(
            scheme=options.scheme.with_coded_labels(data),
            execution=options.execution.without_executor(),
        )
        return cls(
            model.names, response_names, design, on_basis, coefficients, residuals, scales, options
        )

    @property
    def classical_se(self) -> Floats:
        sds = np.sqrt(np.sum(self.residuals**2, axis=1) / self.design.residual_df)
        return np.outer(np.linalg.norm(self.on_basis, axis=1), sds * self.scales)

    def null(
        self, matrix: Floats, responses: Sequence[int] | Indices, values: Floats, is_joint: bool
    ) -> BoundNull:
        """For the hypothesis that `matrix @ coefficients` equals the `values`, in some responses.

        It has an F for each response if it `is_joint`, and otherwise a t for each contrast too.
        """
        on_basis = ordered_product(matrix, self.on_basis)
        lengths = np.linalg.norm(on_basis, axis=1, keepdims=True)
        departures = ordered_product(matrix, self.coefficients[:, responses]) - values
        departures /= lengths * self.scales[responses]
        statistics = self.design.f_statistics if is_joint else self.design.t_statistics
        assert self.options.n_resamples is not None
        loadings, residuals = on_basis / lengths, self.residuals[responses]
        return statistics(loadings, residuals, departures, self.options.n_resamples)
