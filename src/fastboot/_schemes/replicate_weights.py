"""A survey's published replicate weights, which take the place of resamples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastboot import _core
from fastboot._data.containers import as_frame
from fastboot._data.labels import numbers_by_row
from fastboot._data.samples import Data
from fastboot._keys import FIXED_KEY, generator
from fastboot._schemes.draw import Draw
from fastboot._schemes.sources import Source
from fastboot._typing import Floats, Mask, RowLabels

# The scales add up to 1 for a bootstrap, 4 for Fay's usual method, and R - 1 for a jackknife.
_LEAST_TOTAL_SCALE_OF_JACKKNIFE = 5
_NULL_EIGENVALUE = 1e-10  # as a proportion of the largest; published weights are rounded


@dataclass(frozen=True)
class ReplicateWeights(Source):
    """The variance is the sum of `scales * (replicates - estimate) ** 2`."""

    scales: Floats  # one for each replicate
    factors: Floats  # (replicates, rows): the replicate weights over the full sample's

    def df(self, rows: Mask | slice = slice(None)) -> int:
        """The rank of these rows' replicate weights, less 1."""
        factors = self.factors[:, rows]
        eigenvalues = np.linalg.eigvalsh(factors @ factors.T)
        return max(int(np.count_nonzero(eigenvalues > _NULL_EIGENVALUE * eigenvalues[-1])) - 1, 0)

    @property
    def is_jackknife(self) -> bool:
        """Whether each replicate moves a statistic by only a small part of its standard error."""
        return bool(self.scales.sum() > _LEAST_TOTAL_SCALE_OF_JACKKNIFE)

    def recombined(self) -> tuple[Floats, Floats]:
        """Other factors, which give a total the same variance but move the weights much farther.

        A quantile is not smooth, so the small steps of a jackknife misjudge its variance. These are
        orthogonal combinations of all those steps, as in Fay's (1989) generalized replication. Also
        returns the multipliers that put their deviations on the scale of the published replicates.
        """
        steps = np.where(self.factors.any(axis=0), self.factors - 1, 0)
        steps *= np.sqrt(self.scales)[:, None]
        # In their published order, the steps may follow a trend that only a few combinations see.
        transform = np.fft.fft(generator(FIXED_KEY, 0).permutation(steps), axis=0)
        combined = transform.real - transform.imag  # Hartley's transform
        damping = 1 / max(-combined.min(), 1)  # so that no weight becomes negative
        factors = np.maximum(1 + damping * combined, 0) * self.factors.any(axis=0)
        return factors, 1 / (damping * np.sqrt(len(self.scales) * self.scales))


def as_columns(replicates: Any) -> list[RowLabels]:
    """The user's `replicates`, a frame, a matrix or a list, as a name or an array for each."""
    frame = as_frame(replicates)
    if frame is not None:
        columns = [column.to_native() for column in frame.iter_columns()]
    elif getattr(replicates, "ndim", None) == 2:
        columns = list(np.array(replicates).T)
    else:
        columns = [replicates] if isinstance(replicates, str) else list(replicates)
    if len(columns) < 2 or any(isinstance(column, float) for column in columns):
        raise ValueError(
            "`replicates` needs two or more columns of weights: a list of their names, a frame, or "
            "a matrix with a row for each row of the data."
        )
    return columns


def checked_scales(scale: Any, n_replicates: int) -> Floats:
    if scale is None:
        raise TypeError(
            "`replicates` need the `scale` that the survey's documentation gives. With R of them, "
            "it is (R - 1) / R for a jackknife, 1 / R for a bootstrap or balanced half-samples, "
            "1 / (R (1 - rho)**2) for Fay's method, and 4 / R for successive differences."
        )
    scales = np.asarray(scale, dtype=np.float64)
    if scales.shape not in ((), (n_replicates,)) or not np.all((scales > 0) & (scales < np.inf)):
        raise ValueError(
            "`scale` must be a positive number, or a positive number for each of the `replicates`."
        )
    return np.full(n_replicates, scales)


def scales_of(survey: Any, n_replicates: int) -> Floats:
    """As `ReplicateWeights.scales`, from the scheme that a result keeps."""
    return checked_scales(survey.scale, n_replicates)


@np.errstate(all="ignore")
def standard_error_from(replicates: Floats, estimate: Floats, scales: Floats) -> Floats:
    """The standard error from the defined replicates, or NaN if there are none."""
    deviations = np.abs(replicates - estimate[..., None])
    se = np.hypot.reduce(np.where(np.isnan(deviations), 0, deviations) * np.sqrt(scales), axis=-1)
    return np.where(np.isnan(deviations).all(axis=-1), np.nan, se)


def replicate_draw(
    columns: list[RowLabels], scale: Any, data: Data
) -> tuple[Draw, ReplicateWeights]:
    """The draw whose replicate b has the weights in column b, for weighted data of one sample."""
    (sample,) = data.samples
    assert sample.weights is not None
    weights = np.array([numbers_by_row("replicates", column, data)[0] for column in columns])
    if n_not_finite := np.count_nonzero(~np.isfinite(weights)):
        raise ValueError(f"`replicates` has {n_not_finite:,} missing or infinite value(s).")
    if weights[:, sample.weights == 0].any():
        raise ValueError("A row whose weight is 0 must have 0 in all of the `replicates`.")
    factors = np.divide(weights, sample.weights, out=weights, where=sample.weights > 0)
    draw = Draw(_core.GivenWeights(factors), sample.n_rows, size=None, row_weights=sample.weights)
    return draw, ReplicateWeights(checked_scales(scale, len(columns)), factors)


def refuse_if_only_factors(columns: list[RowLabels], data: Data, weights: Floats) -> None:
    """Refuse replicates that are not weights, but the multipliers that some surveys publish."""
    means = sum(numbers_by_row("replicates", column, data)[0] for column in columns) / len(columns)
    ratio = np.sum(means) / weights.sum()
    is_used = weights > 0
    are_nearer_one = np.abs(means - 1)[is_used].sum() < np.abs(means - weights).sum() / 2
    if ratio < 2 / 3 or ratio > 3 / 2 or are_nearer_one:
        raise ValueError(
            "Each row's `replicates` should average about its weight, but they do not. If they are "
            "factors, multiply them by the `weights`."
        )
