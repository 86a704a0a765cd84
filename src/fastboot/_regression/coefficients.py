"""The evaluator of a regression's coefficients, or of any linear combinations of them."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastboot._data.samples import Data
from fastboot._evaluators.base import Evaluator, Studentized
from fastboot._inference.facts import StudentInterval
from fastboot._inference.methods import METHODS
from fastboot._parallel.task import RANGE_CELLS, Task, whole_tiles
from fastboot._regression.few_rows import bias_reduced_errors
from fastboot._regression.fit import combined
from fastboot._regression.likelihood import Iterated, fit_by_likelihood
from fastboot._regression.model import Model
from fastboot._regression.perturbed import perturbed, under_null
from fastboot._regression.refits import LEAST_PIVOT, Refits, Solved
from fastboot._regression.sandwich import Sandwich
from fastboot._schemes.deletions import Deletions
from fastboot._schemes.draw import Draw
from fastboot._schemes.residuals import Linear
from fastboot._schemes.scheme import WITHOUT_ERRORS, Design, Scheme
from fastboot._schemes.sources import Perturbed
from fastboot._typing import Floats, Key, Mask, immutable
from fastboot._warn import warn

MOST_INVERTED = 50
_BLIND = 0.05  # the share of a variance that may go unseen
_PERTURBED_CELLS = 1 << 23  # bounds how many estimates take one pass
_JACKKNIFE_CELLS = 1 << 19


@immutable
class Estimates:
    """An `Unbound`: `contrasts @ coefficients + offsets`, with a row for each output.

    Without `keys` to name them they are fitted values, on the scale of the response.
    """

    model: Model
    contrasts: Floats
    keys: tuple[Any, ...] | None = None
    offsets: Floats | float = 0.0
    name, is_extreme = "row", False

    def bind(self, data: Data, obstacle: str | None = None) -> "Coefficients":
        return Coefficients(data, self)


class Coefficients(Evaluator):
    """Under a family that is not Gaussian, its `fit` is the least squares of Newton's last step."""

    can_be_tried = False
    declared_form = "no poles"

    def __init__(self, data: Data, wanted: Estimates) -> None:
        self.data, self.wanted, self.names = data, wanted, wanted.keys or ()
        self.likelihood = None
        if wanted.model.family == "gaussian":
            self.fit = wanted.model.fit(data)
        else:
            self.fit, self.likelihood = fit_by_likelihood(wanted.model, data)
        n_hidden = len(self.fit.inner) - wanted.contrasts.shape[1]
        self.contrasts = np.pad(wanted.contrasts, ((0, 0), (n_hidden, 0)))
        self.weights, constants = self.fit.for_inner(self.contrasts)
        self.constants = constants + wanted.offsets
        # Each estimate is its size times its loadings on the basis, whose squares are then safe.
        loadings = self.weights @ self.fit.inverse
        self.sizes_of_errors = np.hypot.reduce(np.abs(loadings), axis=1)
        self.loadings = (
            loadings / np.where(self.sizes_of_errors > 0, self.sizes_of_errors, 1)[:, None]
        )

    def on(self, data: Data) -> "Coefficients":
        return Coefficients(data, self.wanted)

    def in_slices(self) -> Iterator[tuple[slice, "Coefficients"]]:
        step = max(len(self.fit.inner), _JACKKNIFE_CELLS // len(self.fit.residuals))
        for where in (slice(i, i + step) for i in range(0, len(self.contrasts), step)):
            part = copy.copy(self)
            for name in ("contrasts", "weights", "constants", "sizes_of_errors", "loadings"):
                setattr(part, name, getattr(self, name)[where])
            yield where, part

    def _of(self, solved: Solved) -> Floats:
        """In a singular resample, only the estimates that it leaves open are undefined."""
        values = combined(self.weights, solved.inner) + self.constants[:, None]
        for r, (directions, taken) in solved.infinite.items():
            moved = self._moved_by(directions)
            values[moved, r] = np.copysign(np.inf, self.weights[moved] @ taken)
        for r, directions in solved.singular.items():
            values[self._moved_by(directions), r] = np.nan
        return self.likelihood.mean(values) if self.likelihood and not self.names else values

    def _moved_by(self, directions: Floats) -> Mask:
        sizes = np.abs(directions) + (np.abs(directions).max(initial=0) if self.likelihood else 0)
        return np.any(
            np.abs(self.weights @ directions) > 1e-7 * np.abs(self.weights) @ sizes, axis=1
        )

    @property
    def estimate(self) -> Floats:
        return self._of(Solved(np.empty(0), self.fit.inner[:, None], {}, {}))[:, 0]

    @property
    def classical_errors(self) -> Floats:
        """The textbook ones, for independent rows that have the family's variance."""
        fit, sample = self.fit, self.data.samples[0]
        n = (
            sample.weights.sum()
            if sample.has_frequencies and sample.weights is not None
            else sample.n_rows
        )
        if not self.likelihood:
            return (
                np.linalg.norm(fit.residuals) / np.sqrt(n - fit.n_parameters) * self.sizes_of_errors
            )
        each = 1 if sample.weights is None else sample.weights.sum() / n  # a survey's mean weight
        return self.sizes_of_errors / fit.unit * np.sqrt(each)

    def relative(self, draw: Draw) -> Draw:
        return draw.relative_to(self.data.samples[0].weights)

    def replicates(self, draws: Sequence[Draw]) -> Task:
        fit, draw = self.fit, self.relative(draws[0])
        refits = Iterated(fit, self.likelihood, draw) if self.likelihood else Refits(fit, draw)
        task = refits.task(self._of)
        return task._replace(longest=min(task.longest, max(1, RANGE_CELLS // len(self.weights))))

    def jackknife(self, sample: int, draw: Draw, key: Key | None = None) -> tuple[Task, Deletions]:
        fit = self.fit
        has_formula = not (draw.strata or self.likelihood) and fit.groups is None
        if not has_formula or draw.size is None or not fit.leverage.max() < 1 - LEAST_PIVOT:
            deletions = draw.deletions(key)
            return self.replicates([draw.leaving_out(deletions)]), deletions

        def downdated(rows: slice) -> Floats:
            moved = fit.basis[:, rows] * (fit.residuals[rows] / (1 - fit.leverage[rows]))
            changes = self.sizes_of_errors[:, None] * combined(self.loadings, moved)
            return self.estimate[:, None] - changes

        longest = max(1, RANGE_CELLS // len(self.weights))
        return Task(slice, downdated, self.loadings.size, longest), draw.deletions(None)

    def studentized(self, draws: Sequence[Draw], key: Key) -> Studentized:
        """By each resample's own sandwich estimate."""
        refits = Refits(self.fit, draws[0])
        sandwich = Sandwich(self.fit, draws[0], self.loadings)

        def finish(span: range) -> Floats:
            solved = refits(span.start, span.stop)
            errors = np.sqrt(
                sandwich.variances(span, solved.products, solved.inner, [*solved.singular])
            )
            return np.stack([self._of(solved), self.sizes_of_errors[:, None] * errors])

        cost = refits.cost + sandwich.cost
        task = Task(range, finish, cost, min(refits.longest, sandwich.longest), whole_tiles(cost))
        return Studentized(task, self.sizes_of_errors * np.sqrt(sandwich.observed()))

    def perturbed(self, source: Perturbed, key: Key) -> Iterator[tuple[slice, Studentized]]:
        fit, estimate = self.fit, self.estimate[:, None]
        step = max(
            1, _PERTURBED_CELLS // (len(fit.basis) * source.units.n_units + len(fit.residuals))
        )
        if source.scheme.is_dense(len(fit.basis)):
            step = max(step, _PERTURBED_CELLS // len(fit.residuals))
        for part in (slice(i, i + step) for i in range(0, len(estimate), step)):
            sizes = self.sizes_of_errors[part]
            task, error = perturbed(
                source, self._linear(self.loadings[part]), key, sizes, estimate[part]
            )
            yield part, Studentized(task, error * sizes)

    def null_coefficients(self, source: Perturbed, key: Key, errors: Floats) -> Iterator[Task]:
        for loading, error, size in zip(self.loadings, errors, self.sizes_of_errors, strict=True):
            yield under_null(source, self._linear(loading[None]), key, error / (size or 1))

    def design(self, scheme: Scheme, key: Key, extreme: bool) -> Design:
        """Inverting a test for each of very many estimates would take too long."""
        if self.likelihood and scheme.imposes_null:
            raise ValueError(f"{scheme!r} is for least squares; resample rows or clusters instead.")
        design = super().design(scheme, key, extreme)
        methods = design.conventions.methods
        if not 0 < len(self.names) <= MOST_INVERTED and METHODS[methods[0]].needs_null:
            methods = (*methods[1:], methods[0])
        if not scheme.imposes_null and (self.likelihood or self.fit.groups is not None):
            methods = tuple(each for each in methods if each in WITHOUT_ERRORS)
        return design._replace(conventions=replace(design.conventions, methods=methods))

    def bias_reduced_interval(self, design: Design) -> StudentInterval | None:
        scheme = design.conventions.scheme
        if scheme.pools_residuals or scheme.in_order or not design.draws:
            return None
        is_curved = self.likelihood and not self.names
        if is_curved or self.data.samples[0].has_frequencies or design.conventions.is_unbiased:
            return None
        found = bias_reduced_errors(self.fit, self.loadings, design.draws[0])
        if found is None or not found.any():
            return None
        return StudentInterval(found[:, 0] * self.sizes_of_errors, found[:, 1])

    def _linear(self, loadings: Floats) -> Linear:
        return Linear(self.fit.basis, loadings, self.fit.leverage, self.fit.residuals)

    def unidentified_outputs(self, design: Design) -> Mask | None:
        scheme, units = (
            design.conventions.scheme,
            design.draws[0].unit_of_row if design.draws else None,
        )
        if scheme.pools_residuals or self.data.samples[0].has_frequencies:
            return None
        left_out = design.source.draws_rows and (scheme.has_domains or not scheme.weighted)
        blind = self.fit.blind_share(self.loadings, units, left_out) > _BLIND
        if not blind.any():
            return None
        names = [self.names[i] if self.names else f"row[{i}]" for i in np.flatnonzero(blind)[:10]]
        warn(
            f"The fit passes through a single {'row' if units is None else 'cluster'}, so "
            f"resampling cannot show the error of {', '.join(map(str, names))}, which is NaN."
        )
        return blind
