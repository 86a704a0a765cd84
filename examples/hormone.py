"""How fast does a medical device release its hormone? Efron and Tibshirani (1993). Needs pandas."""

from pathlib import Path

import pandas as pd

import fastboot as fb

devices = pd.read_csv(Path(__file__).parent / "data" / "hormone.csv")
hours, amount = devices[["hrs"]], devices["amount"]

print("The amount left falls by about 0.057 mg an hour. Resampling devices assumes the least.")
fit = fb.regression(hours, amount, method="BCa", rng=1)
print(fit, end="\n\n")
print("The wild bootstrap keeps the hours fixed, and agrees.")
print(fb.regression(hours, amount, scheme=fb.Wild(), rng=1), end="\n\n")
print("The mean amount left after 100 and 300 hours.")
print(fit.predict(pd.DataFrame({"hrs": [100, 300]})), end="\n\n")

print("Does knowing the manufacturing lot improve predictions?")
models = {"hours": fb.LeastSquares(columns=["hrs"]), "hours and lot": fb.LeastSquares()}
comparison = fb.compare_models(models, devices, "amount", rng=1).to_frame()
print(comparison[["name", "apparent", ".632+", "difference", "low", "high", "aicc"]].round(2))
print("It halves the error, though the hours explain far more of the variance:")
print(fb.relative_importance(devices, "amount", scheme=fb.Stratified(devices["Lot"]), rng=1))
