"""The evaluator of any function of a curve's parameters, from fits that are made only once."""

import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastboot._data.samples import Data
from fastboot._driver.bootstrap import resample
from fastboot._driver.problem import Problem
from fastboot._driver.run import Options, Run
from fastboot._errors import UnsuitableData
from fastboot._evaluators.base import Evaluator, Rebindable, Studentized
from fastboot._fits.objectives import central_differences
from fastboot._fits.optimiser import CENTRAL_STEP, Frame, sum_in_order
from fastboot._inference.facts import StudentInterval
from fastboot._inference.methods import METHODS
from fastboot._parallel.execution import Execution
from fastboot._parallel.task import RANGE_CELLS, Task, allocate
from fastboot._regression.coefficients import Coefficients
from fastboot._regression.curves.refits import CurveRefits
from fastboot._schemes.deletions import Deletions, Grouping
from fastboot._schemes.draw import Draw
from fastboot._schemes.replicate_weights import ReplicateWeights
from fastboot._schemes.scheme import Design, Scheme
from fastboot._schemes.sources import Perturbed
from fastboot._typing import Floats, Key, Mask
from fastboot._warn import silenced

# Takes parameters of shape (p, replicates), and gives values of shape (replicates, k).
Outputs = Callable[[Floats], Floats]

_OUTPUT_COST = 50.0  # rough nanoseconds


@dataclass
class Fits:
    """A curve's fits to the data and its resamples, in a `frame`. Its first bootstrap makes them.

    Only under `Residual` and `Wild` does each fit have a covariance matrix.
    """

    frame: Frame
    reason: str  # how the curve was called, for the note on the engine
    resamples: Floats | None = None  # (p, replicates)
    covariances: Floats | None = None  # (p, p, replicates)
    observed_covariance: Floats | None = None  # (p, p)
    # Choosing a block length takes a jackknife too, so each is kept under a checksum of its rows.
    jackknives: dict[int, Floats] = field(default_factory=dict)


class CurveEstimates(Evaluator):
    """Some `outputs` of a curve's parameters. The `tangent` has the same ones, linearised.

    Without `refits`, the `fits` must hold all the resamples.
    """

    engine = "python"
    allows_trials = False

    def __init__(
        self,
        tangent: Coefficients,
        outputs: Outputs,
        fits: Fits,
        options: Options,
        refits: CurveRefits | None = None,
    ) -> None:
        self.tangent, self.outputs, self.fits, self.refits = tangent, outputs, fits, refits
        self.reason, self.options = fits.reason, options
        # Only the response, since the derivatives' rounding error would decide what is a tie.
        (sample,) = tangent.data.samples
        self.data = tangent.data.of([replace(sample, variables=sample.variables[1:2])])
        if options.n_resamples is None:
            raise ValueError("A `model` needs a finite `n_resamples`.")
        self._n_replicates = options.n_resamples
        self._estimate = self._values(np.zeros((len(fits.frame.centre), 1)))[:, 0]

    @property
    def estimate(self) -> Floats:
        return self._estimate

    def run(self, keys: tuple[Hashable, ...] | None) -> Run:
        """Bootstrap the outputs, which have these labels."""
        # A progress bar is for the fits, and not for reading them back.
        options = self.options._replace(execution=Execution(workers=1, progress=False))
        return resample(Problem(Rebindable(self, "row", keys), self.data), options)

    def on(self, data: Data) -> Evaluator:
        raise UnsuitableData("A `model` is refitted only to resamples of all of its rows.")

    def design(self, scheme: Scheme, key: Key, extreme: bool) -> Design:
        """No null value can be imposed on a curve. Only new responses give standard errors."""
        design = None if scheme.makes_new_values else super().design(scheme, key, extreme)
        if design is None or not design.draws:
            raise ValueError(
                f"{scheme!r} does not apply to a `model`. Resample its rows, or use `fb.Residual` "
                "or `fb.Wild`."
            )
        if isinstance(design.source, ReplicateWeights):
            self._n_replicates = len(design.source.scales)
        methods = [name for name in design.conventions.methods if not METHODS[name].needs_null]
        if not scheme.imposes_null:
            methods = [name for name in methods if not METHODS[name].needs_se]
        return design._replace(conventions=replace(design.conventions, methods=tuple(methods)))

    def _values(self, points: Floats) -> Floats:
        """The outputs of some fits, with shape (k, replicates). Those of a failed fit are NaN."""
        converged = np.flatnonzero(np.isfinite(points[0]))
        values = np.full((len(self.tangent.loadings), points.shape[1]), np.nan)
        if len(converged):
            with silenced(), np.errstate(all="ignore"):
                parameters = self.fits.frame.parameters(points[:, converged])
                values[:, converged] = self.outputs(parameters).T
        return values

    def _standard_errors(self, points: Floats, covariances: Floats) -> Floats:
        """Those of the outputs, by the delta method, with shape (k, replicates)."""
        frame = self.fits.frame
        with silenced(), np.errstate(all="ignore"):
            parameters = frame.parameters(np.nan_to_num(points))  # their covariances are NaN
            changes = central_differences(self.outputs, frame, parameters)
            gradients = np.swapaxes(changes, 1, 2) / (2 * CENTRAL_STEP)  # (p, k, replicates)
            terms = [
                gradient * sum_in_order(row[:, None] * gradients)
                for gradient, row in zip(gradients, covariances, strict=True)
            ]
            return np.sqrt(sum_in_order(np.array(terms)))

    def _task(self, finish: Callable[[slice], Floats]) -> Task:
        k, p = self.tangent.loadings.shape
        longest = max(1, RANGE_CELLS // (k * p))
        return Task(slice, finish, _OUTPUT_COST * k, longest, thread_safe=False)

    def _refit(self, draw: Draw, n_fits: int, execution: Execution) -> Floats:
        assert self.refits is not None
        task = self.refits.under_counts(self.tangent.relative_draw(draw))
        return execution.fill(allocate(self.fits.frame.centre.shape, n_fits), task)

    def _outputs_of(self, points: Floats) -> Task:
        return self._task(lambda span: self._values(points[:, span]))

    def replicates(self, draws: Sequence[Draw]) -> Task:
        if self.fits.resamples is None:
            self.fits.resamples = self._refit(draws[0], self._n_replicates, self.options.execution)
        return self._outputs_of(self.fits.resamples)

    def jackknife(
        self, sample: int, draw: Draw, grouping: Grouping | None = None
    ) -> tuple[Task, Deletions]:
        deletions, known = draw.deletions(grouping), self.fits.jackknives
        without, n_fits = draw.leaving_out(deletions), deletions.n_values
        is_kept = without.row_counts(np.array([0, n_fits - 1])) > 0
        checksum = zlib.crc32(is_kept.tobytes(), n_fits)
        if checksum not in known:
            if self.refits is None:
                return self._linearised_jackknife(sample, draw, grouping)
            execution = replace(self.options.execution, progress=False)
            known[checksum] = self._refit(without, n_fits, execution)
        return self._outputs_of(known[checksum]), deletions

    def _linearised_jackknife(
        self, sample: int, draw: Draw, grouping: Grouping | None
    ) -> tuple[Task, Deletions]:
        """The tangent's jackknife, for a rule that an output needs and no parameter did."""
        task, deletions = self.tangent.jackknife(sample, draw, grouping)
        offsets = (self.estimate - self.tangent.estimate)[:, None]
        return task._replace(finish=lambda prepared: task.finish(prepared) + offsets), deletions

    def perturbed(self, source: Perturbed, key: Key) -> Iterator[tuple[slice, Studentized]]:
        fits, p = self.fits, len(self.fits.frame.centre)
        if fits.resamples is None:
            assert self.refits is not None
            task, fits.observed_covariance = self.refits.under_new_responses(source, key)
            both = self.options.execution.fill(allocate((1 + p, p), self._n_replicates), task)
            fits.resamples, fits.covariances = both[0], both[1:]
        points, covariances, observed = fits.resamples, fits.covariances, fits.observed_covariance
        assert covariances is not None
        assert observed is not None

        def finish(span: slice) -> Floats:
            standard_errors = self._standard_errors(points[:, span], covariances[..., span])
            return np.stack([self._values(points[:, span]), standard_errors])

        observed_se = self._standard_errors(np.zeros((p, 1)), observed[..., None])
        yield slice(None), Studentized(self._task(finish), observed_se[:, 0])

    def bias_reduced_interval(self, design: Design) -> StudentInterval | None:
        return self.tangent.bias_reduced_interval(design)

    def unidentified_outputs(self, design: Design) -> Mask | None:
        return self.tangent.unidentified_outputs(design)
