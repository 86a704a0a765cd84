"""Bootstraps a regression: its coefficients at once, and whatever is asked of it later."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastboot import _checks
from fastboot._data.arrays import as_array
from fastboot._data.containers import as_frame, check_indexes, index_of
from fastboot._data.labels import column_names
from fastboot._data.samples import Data, Sample, Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.hypothesis import outcome_of_null
from fastboot._driver.joint import NO_ADJUSTMENT
from fastboot._driver.problem import Problem, apply_weights
from fastboot._driver.run import Options, Run
from fastboot._driver.tallies import Outcome
from fastboot._evaluators.base import Rebindable
from fastboot._inference.pvalues import from_intervals
from fastboot._inference.replicates import Replicates
from fastboot._keys import generator
from fastboot._regression.binomial_table import (
    BinomialTable,
    TableByRows,
    refuse_trials_as_frequencies,
    resamples_trials,
    table_cells,
)
from fastboot._regression.coefficients import (
    MOST_INVERTED,
    Coefficients,
    Contrasts,
    StoredReplicates,
)
from fastboot._regression.families import COX, Family
from fastboot._regression.fit import QRFit, rounding_error_of
from fastboot._regression.fitter import FITTERS
from fastboot._regression.formulas.formula import Formula
from fastboot._regression.formulas.frames import frame_of
from fastboot._regression.freedman_lane import FreedmanLane
from fastboot._regression.incidental import SmallGroups
from fastboot._regression.model import Model
from fastboot._regression.new_responses import new_responses
from fastboot._regression.predictors import Predictors
from fastboot._regression.tables import PredictorsLike, as_table
from fastboot._regression.wald import wald_test
from fastboot._schemes.scheme import Conventions, Scheme
from fastboot._typing import Array, Floats, Indices, RowLabels
from fastboot._warn import warn


class CoefficientsRun(NamedTuple):
    """The bootstrap of a model's coefficients, and what their table shows beside it."""

    run: Run
    classical_se: Floats
    imposed_pvalue: Floats | None  # from the scheme's own test, if it imposes the null


def bootstrap_coefficients(
    data: Data, model: Model, options: Options, frequencies: RowLabels | None
) -> CoefficientsRun:
    """Fit a model, and bootstrap all of the coefficients that are shown."""
    names = model.names
    has_own_test = options.scheme.imposes_null and len(names) <= MOST_INVERTED
    if has_own_test:
        options = options._replace(methods=(*options.methods, "inverted"))
    refuse_trials_as_frequencies(model, data, frequencies)
    small_groups = SmallGroups.of(model, data, frequencies)
    if small_groups:
        small_groups.refuse_if_tiny()
    estimates = bind_contrasts(
        Contrasts(model, np.eye(len(names)), names), data, options, frequencies
    )
    if small_groups and options.scheme.units(data, 0) is not None:
        small_groups.refuse_if_biased(estimates.estimate / estimates.classical_se)
    if estimates.fitter.is_linear and _is_only_rounding(estimates.fitter.linearized):
        warn("The model fits perfectly, so its intervals and p-values show only rounding error.")
    run = _resample(estimates, options)
    pvalue = None
    if has_own_test:
        pvalue = from_intervals(run.intervals("inverted"), np.zeros(len(names)), "two-sided")
    return CoefficientsRun(run, estimates.classical_se, pvalue)


def _is_only_rounding(fit: QRFit) -> bool:
    """Whether the residuals are only the rounding errors of a response that varies."""
    centre = fit.response_centre * fit.root_weights / fit.response_scale
    rounding = rounding_error_of(fit.response, centre)
    return bool(fit.response.any() and np.linalg.norm(fit.residuals) <= rounding)


def bind_contrasts(
    contrasts: Contrasts, data: Data, options: Options, frequencies: RowLabels | None
) -> Coefficients:
    """Fit the model to the data, with the rows' frequencies or the scheme's weights."""
    cell_of_row = table_cells(contrasts.model, data)
    if cell_of_row is not None and resamples_trials(contrasts.model, frequencies):
        if options.n_resamples is None:
            raise ValueError("The trials of a binomial table need a finite `n_resamples`.")
        return BinomialTable(data, contrasts, cell_of_row)
    # `apply_weights` may wrap the contrasts, and its type does not say that they bind as before.
    unbound: Any
    unbound, data = apply_weights(
        contrasts, data, options.scheme, frequencies, obstacle=options.needs_rows
    )
    estimates = unbound.bind(data)
    return estimates if cell_of_row is None else TableByRows(estimates.data, contrasts)


def _resample(estimates: Coefficients, options: Options) -> Run:
    ready = Rebindable(estimates, estimates.contrasts.name, estimates.contrasts.keys)
    return resample(Problem(ready, estimates.data), options)


def _permutation_test(estimates: Coefficients, null_values: Floats, options: Options) -> Outcome:
    assert options.n_resamples is not None  # the coefficients have had these permutations
    fit = estimates.fitter.linearized
    (shuffle,) = estimates.design(options.scheme, options.key, extreme=False).draws
    departures = (estimates.estimate - null_values) / estimates.se_scales
    null = FreedmanLane.of(fit, shuffle, options.key).f_statistics(
        estimates.loadings, fit.residuals[None], departures[:, None], options.n_resamples
    )
    return outcome_of_null(null.reshaped(()), "greater", options.execution, NO_ADJUSTMENT)


@dataclass(frozen=True)
class FittedModel:
    """All that a later question needs, as plain arrays that no change to the user's data can reach.

    The first question fits the model again. Each combines the `stored` replicates where it can, and
    otherwise draws the same resamples as the coefficients had.
    """

    table: Floats  # (rows in use, terms), with factors as codes
    y: Floats
    extras: tuple[tuple[str, Array], ...]  # the roles in `Model.extras`, each with its values
    frequencies: Floats | None
    n_given: int  # rows, before any were omitted
    rows: Indices | None  # those in use, if the scheme describes the others too
    library: str | None  # of the user's frame
    predictors: Predictors
    family: Family
    options: Options  # the labels of its scheme are codes too
    formula: Formula | None
    offset_name: Hashable  # the column that held the offset, or None
    n_groups_dropped: int = 0  # absorbed groups that carry no information
    stored: StoredReplicates | None = None
    # The fit, kept under `Options.needs_rows`, since some methods write out a table of frequencies.
    _fits: dict[str | None, Coefficients] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(
        cls,
        data: Data,
        model: Model,
        options: Options,
        scheme: Scheme,
        frequencies: Floats | None,
        formula: Formula | None,
        offset_name: Hashable,
        n_groups_dropped: int = 0,
    ) -> "FittedModel":
        """Copy what was fitted. `scheme` is the options' own, with what was estimated filled in."""
        (sample,) = data.samples
        table, y, *extras = data.variables
        options = options._replace(
            scheme=scheme.with_coded_labels(data), execution=options.execution.without_executor()
        )
        return cls(
            table=model.predictors.coded(table),
            y=y.values.astype(np.float64),
            extras=tuple(zip(model.extras, (extra.values for extra in extras), strict=True)),
            frequencies=frequencies,
            n_given=sample.n_given,
            rows=sample.rows if scheme.has_domains else None,
            library=data.library,
            predictors=model.predictors,
            family=model.family,
            options=options,
            formula=formula,
            offset_name=offset_name,
            n_groups_dropped=n_groups_dropped,
        )

    def with_replicates(self, run: Run) -> "FittedModel":
        """Keep the run's replicates at hand, if they are those of all the coefficients."""
        replicates = run.replicates
        if run.labels.names(replicates.estimate.shape) != list(self.model.names):
            return self
        if replicates.values.shape != (len(self.model.names), self.options.n_resamples):
            return self
        stored = StoredReplicates(replicates.estimate, replicates.values, self.options.key)
        return replace(self, stored=stored)

    @property
    def model(self) -> Model:
        roles = tuple(role for role, _ in self.extras)
        return Model(self.predictors, self.family, roles, self.options.scheme)

    def _data(self) -> Data:
        arrays = self.table, self.y, *(values for _, values in self.extras)
        n_given = len(self.y) if self.rows is None else self.n_given
        sample = Sample(tuple(Variable(array, 0) for array in arrays), n_given, self.rows)
        return Data((sample,), None, library=self.library)

    def evaluator_of(
        self,
        matrix: Floats,
        keys: tuple[Hashable, ...] | None,
        options: Options,
        offsets: Floats | float = 0.0,
    ) -> Coefficients:
        """The evaluator of the `Contrasts` with this matrix, keys and offsets."""
        model = replace(self.model, predictors=self.predictors.for_coded_table())
        if options.needs_rows not in self._fits:
            any_contrast = Contrasts(model, np.eye(1, len(model.names)), model.names[:1])
            self._fits[options.needs_rows] = bind_contrasts(
                any_contrast, self._data(), options, self.frequencies
            )
        stored = self.stored if options.n_resamples else None
        contrasts = Contrasts(model, matrix, keys, offsets)
        return self._fits[options.needs_rows].of_contrasts(contrasts, stored)

    def bootstrap_contrasts(self, matrix: Floats, names: Sequence[str], method: str | None) -> Run:
        """Bootstrap `matrix @ coefficients`, which has a name for each row."""
        options = self.options._replace(methods=(method,))
        return _resample(self.evaluator_of(matrix, tuple(names), options), options)

    def bootstrap_means(self, new_rows: Floats, offsets: Floats, method: str | None) -> Run:
        """Bootstrap the mean response at each of the `new_rows`."""
        options = self.options._replace(methods=(method,))
        return _resample(self.evaluator_of(new_rows, None, options, offsets), options)

    def bootstrap_observations(
        self,
        new_rows: Floats,
        offsets: Floats,
        method: str | None,
        resample_means: Callable[[Coefficients, Options], Run] = _resample,
    ) -> Run:
        """Bootstrap one new response at each of the `new_rows`, for a prediction interval."""
        if not FITTERS[self.family.name].is_linear or "weights" in self.model.extras:
            raise ValueError("`observation=True` needs least squares without `weights`.")
        if getattr(self.options.scheme, "replicates", None) is not None:
            raise ValueError("`observation=True` needs resamples, and not replicate weights.")
        options = self.options._replace(methods=("percentile",))
        estimates = self.evaluator_of(new_rows, None, options, offsets)
        run = resample_means(estimates, options)
        means = run.replicates.rescaled(recentre=False)[0]
        if means.resamples_per_subset or means.probabilities is not None:
            raise ValueError(
                f"`observation=True` needs random resamples of full size, not {options.scheme!r}."
            )
        values = new_responses(estimates, means, generator(options.key), method is None)
        return replace(
            run,
            replicates=Replicates(means.estimate, values, means.tolerance),
            conventions=Conventions(options.scheme, ("percentile",)),
            method="percentile",
            is_default=False,
            pending=None,
        )

    def joint_test(self, matrix: Floats, null_values: Floats) -> Outcome:
        """Test that `matrix @ coefficients` equals the null values, by Wald's statistic or F."""
        estimates = self.evaluator_of(matrix, tuple(range(len(matrix))), self.options)
        if self.options.scheme.permutes_residuals:
            return _permutation_test(estimates, null_values, self.options)
        return wald_test(estimates, null_values, self.options)

    def new_rows(self, X: PredictorsLike, offset: RowLabels | None) -> tuple[Floats, Floats]:
        """The design matrix of new rows, with shape (rows, p), and their offsets."""
        if "absorb" in self.model.extras:
            raise ValueError("The absorbed effects are not kept, so this fit cannot predict.")
        table, of_formula = self.formula.encode_new_rows(X) if self.formula else (X, None)
        matrix = self.predictors.design_matrix(as_table(table)).T
        if not len(matrix):
            raise ValueError("`X` has no rows.")
        if self.family == COX:  # its hazard ratios are against a row of the data's means
            coded = self.predictors.for_coded_table().design_matrix(Variable(self.table, 0))
            matrix = matrix - np.average(coded, axis=1, weights=self.frequencies)
            matrix = matrix[:, 1:]
        offsets = [x for x in (self._offset_argument(X, offset), of_formula) if x is not None]
        if len(offsets) != self.model.extras.count("offset"):
            raise ValueError(
                "The fit has an offset, so `predict` needs an `offset` for the new rows."
                if len(offsets) < self.model.extras.count("offset")
                else "The fit was passed no `offset`, so `predict` takes none."
            )
        checked = (_checks.finite_numbers("offset", x, (len(matrix),)) for x in offsets)
        return matrix, sum(checked, np.zeros(len(matrix)))

    def _offset_argument(self, X: PredictorsLike, given: RowLabels | None) -> Any:
        """The offsets that were given, or the column of `X` that the fit named, or None."""
        offset: Any = self.offset_name if given is None else given  # a column's name, or numbers
        if not column_names(offset):
            check_indexes("`X` and `offset`", index_of(X), index_of(offset))
            return offset
        frame = frame_of(X) if self.formula else as_frame(X)
        if frame is None or offset not in frame.columns:
            return None
        return as_array(frame.get_column(offset))
