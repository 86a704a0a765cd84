"""Functions that fit a model, against a plain loop over the same function."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import concordance_index
from race import Race, as_tests
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fastboot as fb

N, N_RESAMPLES, N_LOOPED = 1500, 9999, 50
RISKS = ["age", "bmi", "smoker", "pressure"]


def patients():
    rng = np.random.default_rng(0)
    d = pd.DataFrame(
        rng.normal([60, 27, 130], [10, 4, 15], (N, 3)), columns=["age", "bmi", "pressure"]
    )
    d["smoker"], d["drug"] = rng.integers(2, size=N), 1 * (rng.random(N) < expit(d.age / 15 - 4.3))
    d["risk"] = d.age / 20 - 3 + 0.5 * d.smoker - 0.6 * d.drug
    d["stroke"], d["cost"] = 1 * (rng.random(N) < expit(d.risk - 1)), rng.normal(2 * d.risk, 2)
    lives, last_seen = rng.exponential(20 * np.exp(-d.risk)), rng.uniform(0, 40, N)
    d["months"], d["dead"] = np.minimum(lives, last_seen).round(1) + 0.1, 1 * (lives < last_seen)
    return d.assign(**{f"z_{name}": (d[name] - d[name].mean()) / d[name].std() for name in RISKS})


def g_computation(d):
    fit = smf.logit("stroke ~ drug * age + smoker", d).fit(disp=0)
    return fit.predict(d.assign(drug=1)).mean() - fit.predict(d.assign(drug=0)).mean()


def effect_on_treated(d):
    p = sm.Logit(d.drug, sm.add_constant(d[RISKS])).fit(disp=0).predict().clip(0.02, 0.98)
    control = d.drug.to_numpy() == 0
    return d.cost[~control].mean() - np.average(d.cost[control], weights=(p / (1 - p))[control])


def refitted_auc(d):
    X = d[[f"z_{name}" for name in RISKS]].to_numpy()
    return roc_auc_score(d.stroke, LogisticRegression().fit(X, d.stroke).decision_function(X))


def by_lifelines(d):
    fit = CoxPHFitter().fit(d[["months", "dead", "drug", "age"]], "months", "dead")
    return fit.hazard_ratios_["drug"]


def by_phreg(d):
    return sm.PHReg(d.months, d[["drug", "age"]], status=d.dead).fit().params


def concordance(d):
    return concordance_index(d.months, -d.risk, d.dead)


def median_survival(d):
    return KaplanMeierFitter().fit(d.months, d.dead).median_survival_time_


def by_fastboot(function):
    return partial(fb.bootstrap, patients(), function, n_resamples=N_RESAMPLES, rng=1)


def by_loop(function):
    d, rng = patients(), np.random.default_rng(1)
    return lambda: [function(d.iloc[rng.integers(N, size=N)]) for _ in range(N_LOOPED)]


JOBS = [
    ("g-computation by `smf.logit`", g_computation, 300),
    ("propensity weights by `sm.Logit`", effect_on_treated, 80),
    ("AUC of a refitted `LogisticRegression`", refitted_auc, 80),
    ("hazard ratio by `CoxPHFitter`", by_lifelines, 700),
    ("hazard ratio by `PHReg`", by_phreg, 700),
    ("lifelines' concordance index", concordance, 200),
    ("lifelines' median survival", median_survival, None),
]

test_race = as_tests(
    [
        Race(
            f"{job}, 1,500 rows",
            "a plain loop",
            target,
            partial(by_fastboot, function),
            partial(by_loop, function),
            their_multiple=N_RESAMPLES / N_LOOPED,
        )
        for job, function, target in JOBS
    ]
)
