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
    """A curve's fits to the data and to its resamples. Its first bootstrap fills in the `arrays`.

    Each array has a name, and holds points or covariance matrices in the `frame`.
    """

    frame: Frame
    reason: str  # how the curve was called, for the note on the engine
    arrays: dict[str, Floats] = field(default_factory=dict)


class CurveEstimates(Evaluator):
    """Some `outputs` of a curve's parameters. The `tangent` has the same ones, linearised.

    Without `refits`, the `fits` must hold all that is asked for.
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
        # The derivatives are left out, since their rounding error would decide what counts as a tie.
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

    def _under_counts(self, name: str, draw: Draw, n_fits: int, execution: Execution) -> Task:
        """A task for the outputs under a draw, whose fits are made now unless they are known."""
        arrays = self.fits.arrays
        if name not in arrays:
            assert self.refits is not None
            task = self.refits.under_counts(self.tangent.relative_draw(draw))
            arrays[name] = execution.fill(allocate(self.fits.frame.centre.shape, n_fits), task)
        return self._task(lambda span: self._values(arrays[name][:, span]))

    def replicates(self, draws: Sequence[Draw]) -> Task:
        return self._under_counts("resamples", draws[0], self._n_replicates, self.options.execution)

    def jackknife(
        self, sample: int, draw: Draw, grouping: Grouping | None = None
    ) -> tuple[Task, Deletions]:
        deletions = draw.deletions(grouping)
        without, n_fits = draw.leaving_out(deletions), deletions.n_values
        # Choosing a block length takes a jackknife too. The rows that they omit tell them apart.
        is_kept = without.row_counts(np.array([0, n_fits - 1])) > 0
        name = f"jackknife {n_fits} {zlib.crc32(is_kept.tobytes())}"
        execution = replace(self.options.execution, progress=False)
        return self._under_counts(name, without, n_fits, execution), deletions

    def perturbed(self, source: Perturbed, key: Key) -> Iterator[tuple[slice, Studentized]]:
        arrays, p = self.fits.arrays, len(self.fits.frame.centre)
        if "new responses" not in arrays:
            assert self.refits is not None
            task, arrays["covariance"] = self.refits.under_new_responses(source, key)
            fits = allocate((1 + p, p), self._n_replicates)
            arrays["new responses"] = self.options.execution.fill(fits, task)

        def finish(span: slice) -> Floats:
            fits = arrays["new responses"][..., span]
            return np.stack([self._values(fits[0]), self._standard_errors(fits[0], fits[1:])])

        observed_se = self._standard_errors(np.zeros((p, 1)), arrays["covariance"][..., None])
        yield slice(None), Studentized(self._task(finish), observed_se[:, 0])

    def bias_reduced_interval(self, design: Design) -> StudentInterval | None:
        return self.tangent.bias_reduced_interval(design)

    def unidentified_outputs(self, design: Design) -> Mask | None:
        return self.tangent.unidentified_outputs(design)
