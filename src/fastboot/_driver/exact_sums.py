"""The exact permutation test of a statistic that is linear in a sum, without listing anything."""

import numpy as np

from fastboot._driver.tallies import Outcome
from fastboot._inference import convolution
from fastboot._inference.pvalues import PValue
from fastboot._traits.sums import LinearInSum
from fastboot._typing import Floats


def by_convolution(estimate: Floats, sums: list[LinearInSum], alternative: str) -> Outcome:
    """`sums` describes each output, in flat order."""
    pvalues, supports, masses = [], [], []
    for (total, slope), observed in zip(sums, estimate.flat, strict=True):
        if total.n_picked is None:
            pmf = convolution.pmf_under_sign_flips(total.scores[0])
        else:
            pmf = convolution.pmf_of_subset_sums(total.scores, total.n_picked)
        possible = np.flatnonzero(pmf)[:: -1 if slope < 0 else 1]
        changes, probabilities = slope * (possible - total.observed), pmf[possible]
        lower, upper = probabilities[changes <= 0].sum(), probabilities[changes >= 0].sum()
        tails = {"less": lower, "greater": upper, "two-sided": 2 * min(lower, upper)}
        pvalues.append(np.clip(tails[alternative], 1e-300, 1))
        supports.append(observed + changes)
        masses.append(probabilities)
    # An output with fewer possible values repeats its last one, with probability 0.
    longest, shape = max(map(len, supports)), estimate.shape
    null = [np.pad(values, (0, longest - len(values)), "edge") for values in supports]
    padded_masses = [np.pad(values, (0, longest - len(values))) for values in masses]
    return Outcome(
        estimate,
        np.reshape(null, (*shape, longest)),
        PValue(np.reshape(pvalues, shape), np.zeros(shape)),
        n_undefined=np.zeros(shape, dtype=int),
        exact=True,
        probabilities=np.reshape(padded_masses, (*shape, longest)),
    )
