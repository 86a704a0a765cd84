"""A household survey of a made-up country, whose true values are known. Needs pandas."""

import numpy as np
import pandas as pd

import fastboot as fb

rng = np.random.default_rng(0)
towns = pd.DataFrame({"region": np.repeat(["city", "coast", "hills"], [400, 150, 50])})
towns["level"] = towns["region"].map({"city": 42, "coast": 33, "hills": 26})
towns["level"] += rng.normal(0, 4, len(towns))
homes = towns.loc[towns.index.repeat(40)].rename_axis("town").reset_index()
homes["owner"] = rng.random(len(homes)) < 0.6
homes["income"] = (homes["level"] + 6 * homes["owner"]) * rng.gamma(8, 1 / 8, len(homes))

# Twenty towns from each region, so the small regions are over-represented.
visited = towns.groupby("region").sample(20, random_state=rng).index
sample = homes[homes["town"].isin(visited)].copy()
sample["towns"] = sample["region"].map(towns["region"].value_counts())
sample["weight"] = sample["towns"] / 20
design = fb.Survey("weight", strata="region", clusters="town", population="towns")

income = {"mean": lambda d: d["income"].mean(), "median": lambda d: d["income"].median()}
print(f"The true mean is {income['mean'](homes):.1f}; unweighted, {income['mean'](sample):.1f}.")
print(fb.bootstrap(sample, income, scheme=design, rng=1), end="\n\n")

print("Owners and tenants, as domains of the one design.")
print(fb.bootstrap(sample, income, scheme=design, by="owner", rng=1), end="\n\n")

print("What owning adds to income. The true value is 6.")
columns = ["income", "owner", "weight", "region", "town", "towns"]
print(fb.regression(sample[columns], "income", scheme=design, rng=1))
