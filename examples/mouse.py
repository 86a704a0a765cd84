"""Did a treatment prolong survival after surgery? Data of Efron and Tibshirani (1993)."""

from functools import partial
from pathlib import Path

import numpy as np

import fastboot as fb

mice = np.genfromtxt(
    Path(__file__).parent / "data" / "mouse.csv", dtype=None, delimiter=",", names=True
)
groups = [mice["days"][mice["group"] == group] for group in ("treatment", "control")]
permutation_test = partial(fb.permutation_test, groups, alternative="greater", n_resamples=np.inf)
bootstrap_test = partial(fb.bootstrap_test, groups, alternative="greater", n_resamples=1e5, rng=1)

print("If the treatment did nothing, any 7 of the 16 mice could have been the treated ones.")
print(permutation_test(fb.stat.mean_difference), end="\n\n")
print("The same question, judged by medians, which one long-lived mouse cannot move.")
print(permutation_test(fb.stat.median_difference), end="\n\n")
print("The same null hypothesis again, with both groups drawn from the pooled mice.")
print(bootstrap_test(fb.stat.mean_difference, null="pooled"), end="\n\n")
print("A weaker null hypothesis: the means are equal, though the spreads may differ.")
print(bootstrap_test(fb.stat.mean_difference, null="shift"), end="\n\n")
print("Treated mice lived a month longer on average, but chance alone does that one time in seven.")
