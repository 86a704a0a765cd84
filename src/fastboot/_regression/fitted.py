"""Bootstraps a regression: its coefficients at once, and whatever is asked of it later."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastboot._data.arrays import as_array
from fastboot._data.containers import as_frame
from fastboot._data.labels import column_names, renumbered
from fastboot._data.samples import Data, Sample, Variable
from fastboot._driver.bootstrap import resample
from fastboot._driver.problem import Problem, weighed
from fastboot._driver.run import Options, Run
from fastboot._driver.tallies import Outcome, compare
from fastboot._evaluators.base import Ready
from fastboot._inference.pvalues import from_intervals
from fastboot._inference.replicates import Replicates
from fastboot._keys import generator
from fastboot._parallel.task import allocate
from fastboot._regression.coefficients import MOST_INVERTED, Estimates
from fastboot._regression.formula import Formula, frame_of
from fastboot._regression.model import Model
from fastboot._regression.predictors import Predictors, as_table
from fastboot._regression.refits import means_vary
from fastboot._regression.wald import Wald
from fastboot._schemes.draw import Draw
from fastboot._schemes.groups import Clusters
from fastboot._schemes.residuals import leverage_correction, wild_picks
from fastboot._schemes.scheme import Conventions, Scheme
from fastboot._typing import Array, Floats, Indices, Key
from fastboot._warn import silenced

_SMALL_GROUP, _MANY_GROUPS = 5, 12


def regress(
    data: Data, model: Model, options: Options, frequencies: Any
) -> tuple[Run, Floats, Floats | None]:
    """The coefficients' run and classical errors, and their p-values if the scheme has its own."""
    names = model.names
    if imposes_null := options.scheme.imposes_null and len(names) <= MOST_INVERTED:
        options = options._replace(methods=(*options.methods, "inverted"))
    run, fitted = _resampled(
        Estimates(model, np.eye(len(names)), names), data, options, frequencies
    )
    if not imposes_null:
        return run, fitted.classical_errors, None
    pvalues = from_intervals(run.intervals("inverted"), np.zeros(len(names)), "two-sided")
    return run, fitted.classical_errors, pvalues


def _small_groups_whole(groups: Indices, units: Draw, key: Key) -> Draw:
    """The rows of a small absorbed group share their residuals, and so are flipped together."""
    sizes = np.bincount(groups)
    is_small = (sizes > 1) & (sizes <= _SMALL_GROUP)
    if is_small.sum() < _MANY_GROUPS:
        return units
    labels = renumbered(np.where(is_small[groups], groups, len(sizes) + np.arange(len(groups))))
    return Clusters.of(labels, key, 0, np.array([labels.max() + 1]))


def _bound(wanted: Estimates, data: Data, options: Options, frequencies: Any) -> Any:
    unbound, data = weighed(wanted, data, options.scheme, frequencies, obstacle=options.needs_rows)
    return unbound.bind(data)


def _resampled(
    wanted: Estimates, data: Data, options: Options, frequencies: Any
) -> tuple[Run, Any]:
    """The run, and its `Coefficients`."""
    fitted = _bound(wanted, data, options, frequencies)
    return resample(Problem(Ready(fitted, "row", wanted.keys), fitted.data), options), fitted


@dataclass(frozen=True)
class Fitted:
    """All that a later question needs, as plain arrays that no change to the user's data can reach.

    `table` has a row for each row in use and a column for each term, with factors as codes. The
    labels of the options' scheme are codes too.
    """

    table: Floats
    y: Floats
    n_given: int
    library: str | None
    predictors: Predictors
    options: Options
    family: str = "gaussian"
    extras: tuple[tuple[str, Array], ...] = ()  # as in `Model`, with their values
    frequencies: Floats | None = None
    rows: Indices | None = None  # those in use, if the scheme describes the others too
    formula: Formula | None = None
    offset_name: Any = None

    @classmethod
    def of(
        cls, data: Data, model: Model, options: Options, scheme: Scheme, **more: Any
    ) -> "Fitted":
        """`scheme` has what was estimated filled in."""
        (sample,), (table, y, *extras) = data.samples, data.variables
        options = options._replace(
            scheme=scheme.coded_for(data), execution=options.execution.local()
        )
        return cls(
            model.predictors.coded(table),
            y.values.astype(np.float64),
            sample.n_given,
            data.library,
            model.predictors,
            options,
            model.family,
            tuple(zip(model.extras, (each.values for each in extras), strict=True)),
            rows=sample.rows if scheme.has_domains else None,
            **more,
        )

    @property
    def model(self) -> Model:
        kinds = tuple(kind for kind, _ in self.extras)
        return Model(self.predictors, self.family, kinds, self.options.scheme)

    def _data(self) -> Data:
        arrays = self.table, self.y, *(values for _, values in self.extras)
        n_given = len(self.y) if self.rows is None else self.n_given
        sample = Sample(tuple(Variable(each, 0) for each in arrays), n_given, self.rows)
        return Data((sample,), None, library=self.library)

    def _estimates(self, contrasts: Floats, *more: Any) -> Estimates:
        return Estimates(
            replace(self.model, predictors=self.predictors.of_codes()), contrasts, *more
        )

    def combined(
        self, contrasts: Floats, names: Sequence[Any] | None, method: str | None, offsets: Any = 0.0
    ) -> tuple[Run, Any]:
        """From the same resamples as the coefficients; with the `Coefficients`."""
        wanted = self._estimates(contrasts, None if names is None else tuple(names), offsets)
        options = self.options._replace(methods=(method,))
        return _resampled(wanted, self._data(), options, self.frequencies)

    def rows_of(self, X: Any) -> Floats:
        """The contrasts that give the fitted values of new rows."""
        if "absorb" in self.model.extras:
            raise ValueError("The absorbed effects are not kept, so this fit cannot predict.")
        X = self.formula.applied(X) if self.formula else X
        rows = self.predictors.matrix(as_table(X)).T
        if not len(rows):
            raise ValueError("`X` has no rows.")
        return rows

    def offsets_of(self, X: Any, given: Any) -> Any:
        given = self.offset_name if given is None else given
        frame = frame_of(X) if self.formula else as_frame(X)
        if column_names(given):
            given = (
                as_array(frame.get_column(given))
                if frame is not None and given in frame.columns
                else None
            )
        if (given is None) == ("offset" in self.model.extras):
            raise ValueError("`predict` needs an `offset` if, and only if, the fit had one.")
        return 0.0 if given is None else given

    def observations(self, contrasts: Floats, offsets: Any) -> Run:
        """The fit, less its error, plus a residual (Davison and Hinkley 1997, section 6.3.3)."""
        if self.family != "gaussian" or "weights" in self.model.extras:
            raise ValueError("`observation=True` needs least squares without `weights`.")
        scheme = self.options.scheme
        run, fitted = self.combined(contrasts, None, "percentile", offsets)
        fit, replicates = fitted.fit, run.replicates.rescaled(recentre=False)[0]
        if replicates.resamples_per_subset or replicates.probabilities is not None:
            raise ValueError(
                f"`observation=True` needs random resamples of full size, not {scheme!r}."
            )
        shares = fit.roots**2 / (fit.roots**2).sum()  # of the rows, in the population
        leverage = fit.leverage / (fit.roots**2 if fitted.data.samples[0].has_frequencies else 1)
        errors = (
            fit.unit * fit.residuals * leverage_correction(leverage) / (fit.roots + (shares == 0))
        )
        noise = generator(self.options.key).choice(
            errors - errors @ shares, replicates.values.shape, p=shares
        )
        values = 2 * replicates.estimate[:, None] - replicates.values + noise
        own = Replicates(replicates.estimate, values, replicates.tolerance)
        return replace(
            run,
            replicates=own,
            conventions=Conventions(scheme, ("percentile",)),
            method="percentile",
            is_default=False,
            pending=None,
        )

    def wald_test(self, contrasts: Floats, values: Floats) -> Outcome:
        options = self.options
        fitted = _bound(
            self._estimates(contrasts, tuple(range(len(values)))),
            self._data(),
            options,
            self.frequencies,
        )
        design, (sample,) = fitted.design(options.scheme, options.key, False), fitted.data.samples
        if not (design.jackknifed or options.scheme.imposes_null) or not options.n_resamples:
            raise ValueError(
                f"`joint_test` needs random resamples of full size, not {options.scheme!r}."
            )
        units = fitted.relative(design.draws[0])
        own = (fitted.estimate - values) / fitted.sizes_of_errors
        # Resamples of rows lose rare levels, so the wild bootstrap is used wherever it is valid.
        is_plain = options.scheme.has_independent_units(fitted.data)
        is_wild = options.scheme.imposes_null or (is_plain and not fitted.data.is_weighted)
        if is_wild and units.unit_of_row is None and fitted.fit.groups is not None:
            units = _small_groups_whole(fitted.fit.groups, units, options.key)
        sizes = sample.weights if sample.has_frequencies and units.unit_of_row is None else None
        wald = Wald(fitted.fit, fitted.loadings, own, units, sizes, units.strata if is_wild else ())
        with silenced():
            is_blind = fitted.unidentified_outputs(design) is not None
        if is_blind:
            raise ValueError("One of these coefficients rests on one row or cluster; leave it out.")
        if np.isnan(observed := wald.observed()):
            raise ValueError(
                "These coefficients cannot be tested together: they depend on one another, or "
                "there are too few clusters for so many."
            )
        if is_wild:
            law = getattr(options.scheme, "weights", None) if options.scheme.imposes_null else None
            task = wald.imposed(wild_picks(options.key, units.n_units, law))
        elif means_vary(fitted.fit, units):
            raise ValueError("Here `joint_test` needs each absorbed level to lie in one cluster.")
        else:
            task = wald.resampled()
        null = options.execution.fill(allocate((), options.n_resamples), task)
        defined = null[~np.isnan(null)] if np.isfinite(null).any() else null
        outcome = compare(observed, defined, [], "greater")
        return replace(outcome, n_undefined=np.isnan(null).sum())
