"""An A/B test on a frame of simulated users. Needs pandas."""

import numpy as np
import pandas as pd

import fastboot as fb

rng = np.random.default_rng(0)
users = pd.DataFrame({"arm": rng.choice(["control", "new"], 20_000)})
users["views"] = 1 + rng.poisson(rng.gamma(1, 10, len(users)))
appetite = rng.beta(2, 18, len(users)) * np.where(users["arm"] == "new", 1.05, 1)
users["clicks"] = rng.binomial(users["views"], appetite)


def click_rate(d):
    return d["clicks"].sum() / d["views"].sum()


def lift(new, control):
    return click_rate(new) / click_rate(control) - 1


print("Each arm, with users (not views) as the rows that are resampled.")
metrics = {"click_rate": click_rate, "clicked": lambda d: (d["clicks"] > 0).mean()}
print(fb.bootstrap(users, metrics, by="arm", rng=1), end="\n\n")

arms = [users[users["arm"] == arm] for arm in ("new", "control")]
print("The relative lift in the click rate. The simulation's true value is 0.05.")
print(fb.bootstrap(arms, lift, rng=1), end="\n\n")
print("How often would assigning the arms afresh give a lift this far from 0?")
print(fb.permutation_test(arms, lift, rng=1))

views = users.loc[users.index.repeat(users["views"]), ["arm"]].rename_axis("user").reset_index()
pace = rng.lognormal(3, 0.5, len(users))
views["seconds"] = rng.exponential(pace[views["user"]])
new, control = (views[views["arm"] == arm] for arm in ("new", "control"))


def longer(new, control):
    return new["seconds"].mean() - control["seconds"].mean()


print("\nWith a row for each view, users must move whole. The arms do not differ in seconds.")
print(fb.permutation_test((new, control), longer, clusters="user", rng=1))
