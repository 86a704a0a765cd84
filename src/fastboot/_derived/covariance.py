"""The covariance matrix of a result's entries."""

import numpy as np

from fastboot._driver.run import Run
from fastboot._schemes.replicate_weights import scales_of
from fastboot._typing import Floats


@np.errstate(all="ignore")
def covariance_of(run: Run, standard_error: Floats) -> Floats:
    """The replicates' correlations, times the standard errors. An undefined replicate adds 0."""
    replicates, se = run.replicates, np.ravel(standard_error)
    values = replicates.values.reshape(len(se), -1)
    groups = None
    if run.has_independent_groups and run.labels.by:
        groups = np.arange(len(run.labels.groups)).repeat(len(se) // len(run.labels.groups))
    if run.apart:
        run.apart.refuse_if(np.ptp(run.apart.blocks) > 0)

    weights: Floats = np.isfinite(values).astype(np.float64)
    if replicates.probabilities is not None:
        weights *= np.nan_to_num(replicates.probabilities.reshape(values.shape))
    if replicates.df is None:
        shares = weights / weights.sum(axis=1, keepdims=True)
        centres = np.sum(shares * values, axis=1, keepdims=True, where=weights > 0)
    else:  # a survey's replicates vary about the estimate
        weights *= scales_of(run.conventions.scheme, values.shape[1])
        centres = replicates.estimate.reshape(-1, 1)
    scores = np.where(weights > 0, (values - centres) * np.sqrt(weights), 0)
    scores = np.nan_to_num(scores / np.hypot.reduce(scores, axis=1, keepdims=True))
    correlations = scores @ scores.T
    if groups is not None:
        correlations *= groups[:, None] == groups
    np.fill_diagonal(correlations, 1)
    return correlations * se[:, None] * se
