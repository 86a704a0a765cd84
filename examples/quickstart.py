"""Two results from Efron and Tibshirani (1993), An Introduction to the Bootstrap."""

from pathlib import Path

import numpy as np

import fastboot as fb

law = Path(__file__).parent / "data" / "law.csv"
lsat, gpa = np.loadtxt(law, delimiter=",", skiprows=1, unpack=True)

print("How closely do admission scores and grades go together in 15 law schools?\n")
result = fb.bootstrap(
    (lsat, gpa), fb.stat.pearson, paired=True, method="BCa", n_resamples=1_000_000, rng=1
)
jackknife = fb.jackknife((lsat, gpa), fb.stat.pearson, paired=True)
low, high = result.confidence_interval
print(result)
print(f"""
The correlation is {result.statistic:.3f}, with a standard error of {result.standard_error:.4f} \
(the jackknife says {jackknife.standard_error:.4f}).
The 95% BCa interval, [{low:.2f}, {high:.2f}], reaches much further down than up: a correlation
cannot pass 1, and one school could pull it far lower.
""")

print("Does aspirin change the risk of a stroke?\n")
aspirin = np.arange(11_037) < 119
placebo = np.arange(11_034) < 98
result = fb.bootstrap(
    (aspirin, placebo), fb.stat.mean_ratio, method="percentile", n_resamples=1_000_000, rng=1
)
low, high = result.confidence_interval
print(result)
print(f"""
Strokes were {result.statistic:.3f} times as frequent with aspirin (119 of 11,037) as with a placebo
(98 of 11,034). The 95% percentile interval, [{low:.2f}, {high:.2f}], includes 1, so the study
does not show that aspirin changes the risk.""")
