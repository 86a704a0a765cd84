"""The evaluator of a regression's coefficients, or of any linear combinations of them."""

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fastboot._core import ordered_product
from fastboot._data.samples import Data
from fastboot._evaluators.base import Evaluator, Studentized
from fastboot._inference.facts import StudentInterval
from fastboot._inference.methods import METHODS
from fastboot._keys import FIXED_KEY
from fastboot._parallel.task import RANGE_CELLS, Task, run_serially, tile_multiple
from fastboot._regression.bias_reduced import bias_reduced_interval
from fastboot._regression.fit import ones_for_zeros
from fastboot._regression.fitter import fit_model
from fastboot._regression.model import Model
from fastboot._regression.perturbed import null_coefficients_tasks, perturbed_tasks
from fastboot._regression.refits import Refitted
from fastboot._regression.sandwich import Sandwich
from fastboot._regression.swept import SweptFit
from fastboot._regression.swept_variances import SweptSandwich
from fastboot._regression.unidentified import unidentified_proportion
from fastboot._schemes.deletions import JACKKNIFE_GROUPS, Deletions, Grouping
from fastboot._schemes.draw import Draw
from fastboot._schemes.scheme import Design, Scheme
from fastboot._schemes.sources import Perturbed, Source
from fastboot._typing import Floats, Key, Mask, immutable
from fastboot._warn import silenced, warn

MOST_INVERTED = 50  # inverting a test for each of more estimates would take too long by default
_MOST_UNIDENTIFIED = 0.05  # the proportion of an estimate's variance that resamples may miss
_FEW_TO_REFIT = 0.2  # if a larger proportion of a range needs refits, it is all refitted
# These bound the memory, and so the number of estimates, that one pass of the jackknife takes.
_JACKKNIFE_CELLS, _SWEPT_JACKKNIFE_CELLS = 1 << 19, 1 << 22


@immutable
class Contrasts:
    """An `Unbound` for `matrix @ coefficients + offsets`. The matrix has a row for each output.

    Without `keys` to name them, the outputs are fitted values, on the scale of the response.
    """

    model: Model
    matrix: Floats
    keys: tuple[Hashable, ...] | None = None
    offsets: Floats | float = 0.0
    name, is_extreme = "row", False

    def bind(self, data: Data, obstacle: str | None = None) -> "Coefficients":
        return Coefficients(data, self)


class StoredReplicates(NamedTuple):
    """The replicates of all the coefficients that are shown, as a result keeps them."""

    estimate: Floats  # (p,)
    values: Floats  # (p, replicates)
    key: Key


class Coefficients(Evaluator):
    """Some k contrasts of a model's coefficients, on some data.

    Attributes
    ----------
    scaled_contrasts : (k, p)
    constants : (k,)
        Each estimate is `scaled_contrasts @ fitter.coefficients + constants`.
    loadings : (k, p)
    se_scales : (k,)
        A shift of the fit on its basis changes the estimates by `se_scales * (loadings @ shift)`.
        Each row of `loadings` has length 1, so that its squares cannot overflow. `se_scales` are
        then the standard errors if the scaled residuals had a variance of 1.
    """

    response_variable = 1
    _stored: StoredReplicates | None = None
    _stored_draw: Draw | None = None  # the draw of which those are the replicates

    def __init__(self, data: Data, contrasts: Contrasts) -> None:
        self.data, self.fitter = data, fit_model(contrasts.model, data)
        self.allows_trials = self.fitter.is_linear  # other fits refuse a level without events
        self.declared_form = "no poles" if contrasts.model.family.has_tails else "no tails"
        self._set_contrasts(contrasts)

    def of_contrasts(self, contrasts: Contrasts, stored: StoredReplicates | None) -> Self:
        """Other contrasts of this same fit, whose replicates may follow from `stored` ones."""
        other = copy.copy(self)
        other._set_contrasts(contrasts)
        other._stored = stored
        return other

    def _set_contrasts(self, contrasts: Contrasts) -> None:
        self.contrasts, self.names = contrasts, contrasts.keys or ()
        self.are_fitted_values = not self.names
        if self.are_fitted_values and not self.fitter.is_linear:
            self.declared_bounds = contrasts.model.family.response_range
        fit = self.fitter.linearized
        n_dummies = len(self.fitter.coefficients) - contrasts.matrix.shape[1]  # absorbed effects
        padded = np.pad(contrasts.matrix, ((0, 0), (n_dummies, 0)))
        self.scaled_contrasts, constants = fit.scaled_contrasts(padded)
        self.constants = constants + contrasts.offsets
        on_basis = self.scaled_contrasts @ fit.r_inverse
        self.se_scales = np.hypot.reduce(np.abs(on_basis), axis=1)
        self.loadings = on_basis / np.where(self.se_scales > 0, self.se_scales, 1)[:, None]

    def on(self, data: Data) -> "Coefficients":
        return Coefficients(data, self.contrasts)

    def in_slices(self) -> Iterator[tuple[slice, "Coefficients"]]:
        length = self._outputs_per_jackknife()
        for first in range(0, len(self.loadings), length):
            outputs = slice(first, first + length)
            sliced = copy.copy(self)
            sliced.scaled_contrasts = self.scaled_contrasts[outputs]
            sliced.constants = self.constants[outputs]
            sliced.se_scales = self.se_scales[outputs]
            sliced.loadings = self.loadings[outputs]
            yield outputs, sliced

    def _outputs_per_jackknife(self) -> int:
        """How many estimates to jackknife at once, so that their values take little memory."""
        fit = self.fitter.linearized
        p, n = len(fit.coefficients), len(fit.residuals)
        if isinstance(fit, SweptFit) and p * n > _SWEPT_JACKKNIFE_CELLS:
            with silenced():
                design = self.design(self.contrasts.model.scheme, FIXED_KEY, extreme=False)
            if any(map(self._jackknife_shortcut, design.jackknife_draws or ())):
                return max(p - fit.n_dummies, _SWEPT_JACKKNIFE_CELLS // n, 1)
        if not self.fitter.is_linear and not self.fitter.jackknife_shortcut():
            n = min(n, JACKKNIFE_GROUPS)  # every slice repeats the refits, which leave out groups
        return max(p, _JACKKNIFE_CELLS // n)

    def _linear_predictors(self, coefficients: Floats) -> Floats:
        """The contrasts of some fits' coefficients, (p, replicates), before any inverse link."""
        return ordered_product(self.scaled_contrasts, coefficients) + self.constants[:, None]

    def _on_reported_scale(self, values: Floats) -> Floats:
        """Fitted values are on the scale of the response, and other contrasts stay linear."""
        return self.fitter.inverse_link(values) if self.are_fitted_values else values

    def _estimates(self, refitted: Refitted) -> Floats:
        """The estimates of some fits, with shape (k, replicates).

        In a resample that separates or is singular, only the estimates that are affected become
        infinite or undefined.
        """
        fitter, contrasts = self.fitter, self.scaled_contrasts
        values = self._linear_predictors(refitted.coefficients)
        for r, separation in refitted.separated.items():
            is_infinite = fitter.changes_along(contrasts, separation.directions)
            values[is_infinite, r] = np.copysign(np.inf, contrasts[is_infinite] @ separation.taken)
        if refitted.undetermined or refitted.absent is not None:
            values[self.left_open_by(refitted)] = np.nan
        return self._on_reported_scale(values)

    def left_open_by(self, refitted: Refitted) -> Mask:
        """Which estimates some fits do not determine, with shape (k, replicates)."""
        contrasts = self.scaled_contrasts
        is_open = np.zeros((len(contrasts), refitted.coefficients.shape[1]), dtype=bool)
        for r, directions in refitted.undetermined.items():
            is_open[:, r] = self.fitter.changes_along(contrasts, directions)
        if refitted.absent is not None:
            lacking = np.flatnonzero(refitted.absent.any(axis=1))
            is_absent = refitted.absent[lacking].astype(np.float64)
            is_open |= ordered_product(contrasts[:, lacking] != 0, is_absent) > 0
        return is_open

    @property
    def estimate(self) -> Floats:
        as_given = Refitted(self.fitter.coefficients[:, None], undetermined={}, separated={})
        return self._estimates(as_given)[:, 0]

    @property
    def classical_se(self) -> Floats:
        """The textbook standard errors, for independent rows that have the family's variance."""
        return self.fitter.classical_se(self.se_scales, self.loadings, self.data.samples[0])

    def relative_draw(self, draw: Draw) -> Draw:
        """The draw without the sample's own weights, which the fit has applied already."""
        return draw.relative_to(self.data.samples[0].weights)

    def design(self, scheme: Scheme, key: Key, extreme: bool) -> Design:
        """Apply a scheme to the data, and keep only the methods that the fitter allows."""
        self.fitter.check_scheme(scheme)
        design = super().design(scheme, key, extreme)
        if self._stored and self._stored.key == key and type(design.source) is Source:
            self._stored_draw = design.draws[0]
        methods = design.conventions.methods
        is_slow_to_invert = self.are_fitted_values or len(self.names) > MOST_INVERTED
        if is_slow_to_invert and METHODS[methods[0]].needs_null:
            methods = (*methods[1:], methods[0])  # it stays valid, but is not the default
        methods = self.fitter.allowed_methods(scheme, methods)
        return design._replace(conventions=replace(design.conventions, methods=methods))

    def replicates(self, draws: Sequence[Draw]) -> Task:
        if self._stored and draws[0] is self._stored_draw:
            return self._from_stored(self._stored, draws[0])
        return self._refits(draws[0])

    def _refits(self, draw: Draw) -> Task:
        task = self.fitter.refits(self.relative_draw(draw), self._estimates)
        return task._replace(longest=min(task.longest, self._longest_range()))

    def _from_stored(self, stored: StoredReplicates, draw: Draw) -> Task:
        """Combine the stored replicates. A sum of infinite or undefined ones takes a refit."""
        is_used = self.contrasts.matrix.any(axis=0)
        matrix, centre = self.contrasts.matrix[:, is_used], stored.estimate[is_used, None]
        estimate = self._linear_predictors(self.fitter.coefficients[:, None])
        needs_refit = np.count_nonzero(~np.isfinite(stored.values[is_used]), axis=0) > 0
        refits = self._refits(draw) if needs_refit.any() else None

        def combine(span: range) -> Floats:
            part = slice(span.start, span.stop)
            irregular = np.flatnonzero(needs_refit[part]).tolist()
            if refits and len(irregular) > _FEW_TO_REFIT * len(span):
                refitted = run_serially(refits, span.start, span.stop)[:, irregular]
            elif refits and irregular:
                refitted = np.hstack([refits(span[r], span[r] + 1) for r in irregular])
            values = estimate + ordered_product(matrix, stored.values[is_used, part] - centre)
            values = self._on_reported_scale(values)
            if irregular:
                values[:, irregular] = refitted
            return values

        cost = matrix.size / 10 + (refits.cost * needs_refit.mean() if refits else 0)
        return Task(range, combine, cost + 5 * len(matrix), self._longest_range())

    def _longest_range(self) -> int:
        """How many replicates of all the estimates fit in a range's memory."""
        return max(1, RANGE_CELLS // len(self.loadings))

    def jackknife(
        self, sample: int, draw: Draw, grouping: Grouping | None = None
    ) -> tuple[Task, Deletions]:
        """Use the fitter's formula if it has one and single rows are left out; else refit."""
        shifts_of, fit = self._jackknife_shortcut(draw), self.fitter.linearized
        if shifts_of is None:
            deletions = draw.deletions(grouping)
            return self._refits(draw.leaving_out(deletions)), deletions
        as_given = self._linear_predictors(self.fitter.coefficients[:, None])

        def without_each(rows: slice) -> Floats:
            if isinstance(fit, SweptFit):  # the same formula, without a line for every level
                changes = fit.row_weights(self.loadings, rows)
                changes *= fit.residuals[rows] / (1 - fit.leverage[rows])
            else:
                changes = ordered_product(self.loadings, shifts_of(rows))
            return self._on_reported_scale(as_given - self.se_scales[:, None] * changes)

        cost = len(self.loadings) * (3 + (len(fit.coefficients) - fit.n_dummies) / 30)
        return Task(slice, without_each, cost, self._longest_range()), draw.deletions(None)

    def _jackknife_shortcut(self, draw: Draw) -> Callable[[slice], Floats] | None:
        leaves_out_rows = draw.size is not None and not draw.strata
        return self.fitter.jackknife_shortcut() if leaves_out_rows else None

    def studentized(self, draws: Sequence[Draw], key: Key) -> Studentized:
        """Each replicate's standard error is that resample's own sandwich estimate."""
        fit, (draw,) = self.fitter.linearized, draws
        sandwich: Sandwich | SweptSandwich
        if isinstance(fit, SweptFit) and draw.exchangeable and draw.row_weights is None:
            sandwich = SweptSandwich(fit, draw, self.loadings)
        else:
            sandwich = Sandwich(fit, draw, self.loadings)

        def finish(span: range) -> Floats:
            refitted, variances = sandwich.refit(span)
            se = self.se_scales[:, None] * np.sqrt(variances)
            return np.stack([self._estimates(refitted), se])

        multiple = min(tile_multiple(sandwich.cost), sandwich.longest)
        task = Task(range, finish, sandwich.cost, sandwich.longest, multiple)
        return Studentized(task, self.se_scales * np.sqrt(sandwich.observed_variances()))

    def perturbed(self, source: Perturbed, key: Key) -> Iterator[tuple[slice, Studentized]]:
        fit = self.fitter.linearized
        return perturbed_tasks(source, fit, key, self.loadings, self.se_scales, self.estimate)

    def null_coefficients(
        self, source: Perturbed, key: Key, se: Floats
    ) -> Iterator[tuple[slice, Task]]:
        unit_se = se / ones_for_zeros(self.se_scales)
        return null_coefficients_tasks(source, self.fitter.linearized, key, self.loadings, unit_se)

    def bias_reduced_interval(self, design: Design) -> StudentInterval | None:
        """The HC2 or CR2 interval, for linear contrasts that rest on few independent units."""
        scheme = design.conventions.scheme
        if scheme.pools_residuals or scheme.is_time_series or not design.draws:
            return None
        if self.are_fitted_values and not self.fitter.is_linear:
            return None
        if self.data.samples[0].has_frequencies or design.conventions.is_unbiased:
            return None
        interval = bias_reduced_interval(self.fitter.linearized, self.loadings, design.draws[0])
        if interval is None:
            return None
        return StudentInterval(interval.se * self.se_scales, interval.df)

    def least_joint_pvalue(self, null_values: Floats) -> float:
        """A lower bound for the p-value of a joint test, for any error that resamples miss."""
        return 0.0

    def unidentified_outputs(self, design: Design) -> Mask | None:
        """The outputs that rest on one row or cluster, if there are any. It also warns of them."""
        scheme = design.conventions.scheme
        if scheme.pools_residuals or self.data.samples[0].has_frequencies:
            return None
        draws = (scheme.has_domains and design.jackknife_draws) or design.draws  # the first stage
        clusters = draws[0].unit_of_row if draws else None
        omits_units = design.source.draws_rows and (scheme.has_domains or not scheme.weighted)
        fit = self.fitter.linearized
        proportion = unidentified_proportion(fit, self.loadings, clusters, omits_units)
        is_unidentified = proportion > _MOST_UNIDENTIFIED
        if not is_unidentified.any():
            return None
        shown = np.flatnonzero(is_unidentified)[:10]
        names = [f"row[{i}]" if self.are_fitted_values else str(self.names[i]) for i in shown]
        warn(
            f"The fit passes through a single {'row' if clusters is None else 'cluster'}, so "
            f"resampling cannot show the error of {', '.join(names)}. It is reported as NaN."
        )
        return is_unidentified
