"""Populations with a known truth, on which the default interval's coverage is measured.

`make simulations` publishes all of them, and `test_default_coverage.py` runs a slice.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy import ndimage, signal, stats

import fastboot as fb


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable  # from a generator, the samples
    statistic: Callable | None  # it takes `axis`. None stands for the first slope of a regression
    truth: float
    least: float | None = None  # per cent that the default must reach; None for a known bad case
    options: dict = field(default_factory=dict)

    def result(self, rng, n_resamples=1999, **more):
        samples = self.make(rng)
        options = {k: v(samples) if callable(v) else v for k, v in self.options.items()}
        options |= {"n_resamples": n_resamples, "rng": rng, "workers": 1, **more}
        if self.statistic is None:
            return fb.regression(*samples[:2], **options)
        return fb.bootstrap(samples[: self.n_samples], self.statistic, **options)

    def limits(self, rng, n_resamples=1999, **more):
        try:
            interval = self.result(rng, n_resamples, **more).confidence_interval
        except ValueError as error:
            if "does not converge" not in str(error):
                raise
            return np.nan, np.nan  # a curve that cannot be fitted counts as a miss
        if self.statistic is None:
            return np.array(interval)[:, int(not self.options.keys() & {"absorb", "event"})]
        return interval

    @property
    def n_samples(self):
        """Further ones describe the design."""
        return 1 if any(map(callable, self.options.values())) else None


def limits_of_each(limits, n_datasets, first=0):
    """The lower and upper limits of some seeded data sets."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seeds = range(first, first + n_datasets)
        return np.transpose([limits(np.random.default_rng(seed)) for seed in seeds])


def coverage_and_width(low, high, truth):
    """The per cent of intervals that hold the truth, and their median width. NaN holds nothing."""
    slack = 1e-12 * abs(truth)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        holds = (low <= truth + slack) & (truth - slack <= high)
        return 100 * np.mean(holds), np.nanmedian(high - low)


def study(limits, truth, n_datasets, first=0):
    return coverage_and_width(*limits_of_each(limits, n_datasets, first), truth)


def drawn(*laws_and_sizes):
    pairs = list(zip(laws_and_sizes[::2], laws_and_sizes[1::2], strict=True))
    return lambda rng: [law.rvs(n, random_state=rng) for law, n in pairs]


def centred(x, axis):
    return x - x.mean(axis, keepdims=True)


def slope(x, y, axis=-1):
    return (centred(x, axis) * y).sum(axis) / (centred(x, axis) ** 2).sum(axis)


def lag_one(x, axis=-1):
    x = centred(x, -1)
    return (x[..., 1:] * x[..., :-1]).sum(-1) / (x * x).sum(-1)


def ar1(rng, n, coefficient):
    return signal.lfilter([1], [1, -coefficient], rng.normal(size=n + 300))[300:]


def series(n, coefficient):
    return lambda rng: [ar1(rng, n, coefficient)]


def returns(rng):
    return [np.exp(0.5 * np.sqrt(1 - 0.95**2) * ar1(rng, 1000, 0.95)) * rng.normal(size=1000)]


def spending(rng):
    return [(rng.random(1000) < 0.03) * rng.lognormal(size=1000)]


def pairs(n, rho):
    return lambda rng: rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], n).T


def clustered(sizes):
    """Half of the variance lies between the clusters."""

    def make(rng):
        labels = np.repeat(np.arange(len(own := sizes(rng))), own)
        return rng.normal(size=len(own))[labels] + rng.normal(size=len(labels)), labels

    return make


def in_strata(count):
    labels = np.arange(2 * count) // 2
    return lambda rng: (labels - labels.mean() + rng.normal(size=2 * count), labels)


def fanning_out(n):
    return lambda rng: (x := rng.normal(size=n), x + np.abs(x) * rng.normal(size=n))


def rare_level(count):
    return lambda rng: (1.0 * (np.arange(60) < count), rng.normal(size=60))


def treated(n_clusters, n_treated):
    labels = np.arange(8 * n_clusters) // 8
    return lambda rng: (
        1.0 * (labels < n_treated),
        rng.normal(size=n_clusters)[labels] + rng.normal(size=len(labels)),
        labels,
    )


def dominated_panel(rng):
    """Eleven firms with their effects, of which one has most of the predictor's variance."""
    firms = np.arange(220) // 20
    x = (np.arange(220) % 20) ** 2 * 0.45**firms
    return np.column_stack([x, np.eye(11)[firms, 1:]]), rng.normal(size=220), firms


def classified(n, accuracy):
    return lambda rng: (y := rng.integers(2, size=n), y ^ (rng.random(n) > accuracy))


def scored(rng):
    return np.repeat([0, 1], [45, 15]), rng.normal(size=60) + np.repeat([0, 1.5], [45, 15])


def surveyed(n_strata, per_stratum):
    """Clusters of 10 rows, whose weights vary widely."""
    clusters = np.arange(10 * n_strata * per_stratum) // 10

    def make(rng):
        effects, weights = rng.normal(size=(2, n_strata * per_stratum))[:, clusters]
        weights = np.exp(weights / 2 + rng.normal(size=len(clusters)) / 2)
        return effects + rng.normal(size=len(clusters)), weights, clusters // per_stratum, clusters

    return make


FINITE = stats.expon.ppf(np.arange(0.5, 100) / 100)


MARKS = np.random.default_rng(0).normal(size=(40, 20)) + np.linspace(-0.5, 0.5, 40)[:, None]


def two_stages(n_schools, n_pupils):
    """A sample of `MARKS`, which has a row for each school and a column for each pupil."""

    def make(rng):
        schools = rng.choice(40, n_schools, replace=False)
        marks = rng.permuted(MARKS[schools], axis=1)[:, :n_pupils].ravel()
        return marks, np.full(len(marks), MARKS.size / len(marks)), schools.repeat(n_pupils)

    return make


def crossed(n_seeds, n_examples, spread):
    seeds, examples = np.indices((n_seeds, n_examples)).reshape(2, -1)

    def make(rng):
        effects = rng.normal(size=n_seeds)[seeds] + rng.normal(size=n_examples)[examples]
        return spread * effects + rng.normal(size=len(seeds)), seeds, examples

    return make


def censored(rng, mean=1.0):
    lives = rng.exponential(mean, 40)
    return np.minimum(lives, 1.5), lives < 1.5


def mean_life(time, died, axis=-1):
    return time.sum(axis) / died.sum(axis)


def followed_up(n, longest=3):
    """Exponential lives of mean 1, censored at uniform times. By default a third are censored."""

    def make(rng):
        lives, last_seen = rng.exponential(size=n), rng.uniform(0, longest, n)
        return np.minimum(lives, last_seen), lives < last_seen

    return make


def proportional_hazards(n, frailty=0):
    """Two arms and a covariate, with about a quarter censored. Each pair may share a frailty."""

    def make(rng):
        X = np.column_stack([np.arange(n) % 2, rng.normal(size=n)])
        log_hazards = X @ [0.7, 0.3] + frailty * rng.normal(size=n // 2).repeat(2)
        lives, last_seen = rng.exponential(np.exp(-log_hazards)), rng.exponential(2, n)
        return X, np.minimum(lives, last_seen), lives < last_seen

    return make


cox = {"family": "cox", "event": lambda samples: samples[2]}


def dose_response(dose, top, ec50, slope, bottom):
    return bottom + (top - bottom) / (1 + (ec50 / dose) ** slope)


def from_zero(dose, top, ec50, slope):
    return dose_response(dose, top, ec50, slope, 0)


def short_assay(rng):
    """Its doses stop short of the plateau."""
    dose = np.geomspace(0.01, 5, 8).repeat(3)
    return dose, from_zero(dose, 100, 1.7, 1.2) + rng.normal(0, 5, 24)


def assay(rng):
    dose = np.logspace(-2, 2, 8).repeat(3)
    return dose, dose_response(dose, 100, 1.7, 1.2, 5) + rng.normal(0, 5, 24)


curve = {"model": lambda samples: dose_response, "start": (100, 1, 1, 0)}


def grouped_response(family):
    def make(rng):
        effects = rng.normal(size=60).repeat(4)
        x = rng.normal(size=240) + effects / 2
        predictor = x / 2 + effects
        return x, rng.poisson(np.exp(predictor)) if family == "poisson" else rng.logistic(
            size=240
        ) < predictor

    return make


def two_risks(rng):
    """Half have three times the hazard. Such a pair is concordant 3 times in 4, and others tie."""
    risk = rng.integers(2, size=50)
    return rng.exponential(1 / 3.0**risk), np.ones(50), risk


def binary_response(n, coefficient):
    def make(rng):
        X = rng.normal(size=(n, 2))
        return X, rng.logistic(size=n) < coefficient * X[:, 0] - 0.5

    return make


def counted_response(rng):
    """Twice as variable as Poisson's law has it."""
    return (x := rng.normal(size=100)), 2 * rng.poisson(np.exp(0.5 * x))


def short_panel(rng):
    firms = np.arange(120) // 3
    x = rng.normal(size=120) + (effects := rng.normal(size=40)[firms])
    return x, x + effects + rng.normal(size=120), firms


normal, exponential, lognormal = stats.norm(), stats.expon(), stats.lognorm(1)
difference, paired = fb.stat.mean_difference, {"paired": True}
by_cluster = {"scheme": lambda samples: fb.Cluster(samples[-1])}
by_stratum = {"scheme": lambda samples: fb.Stratified(samples[-1])}
wild_clusters = {"scheme": lambda samples: fb.Wild(clusters=samples[-1])}
stationary = {"scheme": fb.Stationary()}
by_design = {"scheme": lambda s: fb.Survey(s[1], strata=s[2], clusters=s[3])}
by_stages = {"scheme": lambda s: fb.Survey(s[1], clusters=s[2], population=[40, 20])}
two_way = {"scheme": lambda samples: fb.Cluster(list(samples[1:]))}
absorbed = {"absorb": lambda samples: samples[-1]}
MEAN = np.exp(0.5)  # of the lognormal


def quantile(q):
    return partial(np.quantile, q=q)


def unequal_sizes(rng):
    return 1 + rng.lognormal(2, 1.3, 60).astype(int)


def equal_sizes(count):
    return lambda rng: np.full(count, 10)


# fmt: off
CASES = [
    Case("normal mean, n = 10", drawn(normal, 10), np.mean, 0, 93.5),
    Case("exponential mean, n = 20", drawn(exponential, 20), np.mean, 1, 93.5),
    Case("lognormal spending by 3% of 1,000", spending, np.mean, 0.03 * MEAN, 93.5),
    Case("mean difference, 8 against 30, deviations 3:1", drawn(stats.norm(0, 3), 8, normal, 30),
         difference, 0, 93),
    Case("slope, errors in proportion to x, n = 20", fanning_out(20), None, 1, 91.5),
    Case("mean, 60 clusters of lognormal sizes", clustered(unequal_sizes), np.mean, 0, 92.5,
         by_cluster),
    Case("normal mean, n = 4", drawn(normal, 4), np.mean, 0, 93.5),
    Case("normal mean, n = 7", drawn(normal, 7), np.mean, 0, 92.5),
    Case("normal mean, n = 100", drawn(normal, 100), np.mean, 0, 94),
    Case("exponential mean, n = 100", drawn(exponential, 100), np.mean, 1, 94),
    Case("lognormal mean, n = 50", drawn(lognormal, 50), np.mean, MEAN, 92),
    Case("lognormal mean, n = 15", drawn(lognormal, 15), np.mean, MEAN),
    Case("Pareto mean, tail index 1.5, n = 100", drawn(stats.pareto(1.5), 100), np.mean, 3),
    Case("normal standard deviation, n = 20", drawn(normal, 20), np.std, 1, 93),
    Case("exponential standard deviation, n = 20", drawn(exponential, 20), np.std, 1),
    Case("exponential skewness, n = 50", drawn(exponential, 50), stats.skew, 2),
    Case("correlation of 0.7, n = 15", pairs(15, 0.7), fb.stat.pearson, 0.7, 93.5, paired),
    Case("AUC of 15 positives in 60", scored, fb.stat.auc, normal.cdf(1.5 / 2**0.5), 93, paired),
    Case("20% trimmed mean of Cauchy data, n = 30", drawn(stats.cauchy(), 30),
         partial(stats.trim_mean, proportiontocut=0.2), 0, 92.5),
    Case("exponential median, n = 15", drawn(exponential, 15), np.median, np.log(2), 93),
    Case("normal median, n = 100", drawn(normal, 100), np.median, 0, 93.5),
    Case("quantile 0.9, n = 50", drawn(exponential, 50), quantile(0.9), np.log(10), 92.5),
    Case("quantile 0.95, n = 100", drawn(exponential, 100), quantile(0.95), np.log(20), 92.5),
    Case("quantile 0.99, n = 50", drawn(exponential, 50), quantile(0.99), np.log(100), 93),
    Case("proportion of 0.02, n = 50", drawn(stats.bernoulli(0.02), 50), np.mean, 0.02, 93.5),
    Case("proportion of 0.3, n = 20", drawn(stats.bernoulli(0.3), 20), np.mean, 0.3, 93.5),
    Case("accuracy of 0.98, n = 40", classified(40, 0.98),
         lambda y, guess, axis=-1: (y == guess).mean(axis), 0.98, 93.5, paired),
    Case("proportions 0.08 of 20 less 0.03 of 200",
         drawn(stats.bernoulli(0.08), 20, stats.bernoulli(0.03), 200), difference, 0.05, 93.5),
    Case("ratio of exponential means, n = 20", drawn(exponential, 20, exponential, 20),
         fb.stat.mean_ratio, 1, 92.5),
    Case("ratio, denominator half an error from 0", drawn(stats.norm(5), 20, stats.norm(0.1), 20),
         fb.stat.mean_ratio, 50, 93),
    Case("ratio, denominator all but 0", drawn(stats.norm(5), 20, stats.norm(0.001), 20),
         fb.stat.mean_ratio, 5000, 93),
    Case("mean, 5 clusters", clustered(equal_sizes(5)), np.mean, 0, 93.5, by_cluster),
    Case("mean, 10 clusters", clustered(equal_sizes(10)), np.mean, 0, 93.5, by_cluster),
    Case("mean, 30 strata of 2", in_strata(30), np.mean, 0, 93.5, by_stratum),
    Case("mean, 6 strata of 2", in_strata(6), np.mean, 0, 93.5, by_stratum),
    Case("AR(1) mean, 0.5, n = 200", series(200, 0.5), np.mean, 0, 92.5, stationary),
    Case("AR(1) mean, 0.8, n = 500", series(500, 0.8), np.mean, 0, 92.5, stationary),
    Case("AR(1) mean, 0.5, n = 200, moving blocks", series(200, 0.5), np.mean, 0, 92.5,
         {"scheme": fb.MovingBlock()}),
    Case("AR(1) mean, 0.8, n = 500, circular blocks", series(500, 0.8), np.mean, 0, 92.5,
         {"scheme": fb.CircularBlock()}),
    Case("AR(1) mean, 0.95, n = 100", series(100, 0.95), np.mean, 0, None, stationary),
    Case("lag-1 autocorrelation of 0.8, n = 500", series(500, 0.8), lag_one, 0.8, 90, stationary),
    Case("volatility, n = 1,000", returns, np.std, np.exp(0.25), None, stationary),
    Case("slope, errors in proportion to x, n = 100", fanning_out(100), None, 1, 93.5),
    Case("a level of 3 rows in 60", rare_level(3), None, 0, 91),
    Case("a level of 3 rows in 60, wild", rare_level(3), None, 0, 91, {"scheme": fb.Wild()}),
    Case("2 of 20 clusters treated, wild", treated(20, 2), None, 0, 93, wild_clusters),
    Case("2 of 20 clusters treated, pairs", treated(20, 2), None, 0, 93, by_cluster),
    Case("5 of 10 clusters treated, wild", treated(10, 5), None, 0, 93, wild_clusters),
    Case("a panel that one firm dominates, wild", dominated_panel, None, 0, 93, wild_clusters),
    Case("normal mean, n = 10, fitted normal", drawn(normal, 10), np.mean, 0, 93.5,
         {"scheme": fb.Parametric(stats.norm)}),
    Case("Poisson mean of 3, n = 5, fitted Poisson", drawn(stats.poisson(3), 5), np.mean, 3, 93.5,
         {"scheme": fb.Parametric(stats.poisson)}),
    Case("normal mean, n = 10, Bayesian", drawn(normal, 10), np.mean, 0, None,
         {"scheme": fb.Bayesian()}),
    Case("survey mean, 15 strata of 2 clusters", surveyed(15, 2), np.mean, 0, 92.5, by_design),
    Case("survey mean, 3 strata of 4 clusters", surveyed(3, 4), np.mean, 0, 92.5, by_design),
    Case("survey mean, 40 of 100 skewed values", lambda rng: [rng.permutation(FINITE)[:40]],
         np.mean, FINITE.mean(), 92.5, {"scheme": fb.Survey(np.ones(40), population=100)}),
    *[Case(f"two stages: {n} of 40 schools, {m} of 20 pupils", two_stages(n, m), np.mean,
           MARKS.mean(), 93, by_stages) for n, m in [(4, 2), (20, 10), (36, 4), (40, 18)]],
    Case("median, 200 jackknife replicate weights", drawn(normal, 200), np.median, 0, 91,
         {"scheme": fb.Survey(np.ones(200), replicates=(1 - np.eye(200)) / 0.995, scale=0.995)}),
    Case("5 seeds by 100 examples", crossed(5, 100, 1), np.mean, 0, 92.5, two_way),
    Case("20 firms by 20 years", crossed(20, 20, 1), np.mean, 0, 92.5, two_way),
    Case("the same, with no effects of either", crossed(20, 20, 0), np.mean, 0, 92.5, two_way),
    Case("AR(1) mean, 0.5, n = 200, sieve", series(200, 0.5), np.mean, 0, 92.5,
         {"scheme": fb.Sieve()}),
    Case("AR(1) mean, 0.8, n = 500, sieve", series(500, 0.8), np.mean, 0, 92.5,
         {"scheme": fb.Sieve()}),
    Case("censored lives, n = 40, simulated", censored, mean_life, 1, 92.5,
         {"scheme": fb.Parametric(lambda *data, rng: censored(rng, mean_life(*data))), **paired}),
    Case("restricted mean survival, n = 50", followed_up(50), fb.stat.restricted_mean(1.5),
         exponential.cdf(1.5), 92.5, paired),
    Case("survival probability of 0.37, n = 50", followed_up(50), fb.stat.survival(1),
         exponential.sf(1), 92.5, paired),
    Case("survival probability of 0.98, n = 50", followed_up(50), fb.stat.survival(0.02),
         exponential.sf(0.02), 92.5, paired),
    Case("survival probability of 0.08, near the end, n = 50", followed_up(50),
         fb.stat.survival(2.5), exponential.sf(2.5), 92.5, paired),
    Case("median survival, n = 50", followed_up(50), fb.stat.median_survival, np.log(2), 92.5,
         paired),
    Case("median survival, often not reached, n = 50", followed_up(50, 0.9),
         fb.stat.median_survival, np.log(2), 92.5, paired),
    Case("Harrell's C of 0.625, n = 50", two_risks, fb.stat.concordance, 0.625, 92.5, paired),
    Case("Poisson mean, a table of 500 counts",
         lambda rng: np.unique(rng.poisson(2, 500), return_counts=True), np.mean, 2, 92.5,
         {"frequencies": lambda samples: samples[1]}),
    Case("logistic slope of 1, n = 100", binary_response(100, 1), None, 1, 92.5,
         {"family": "binomial"}),
    Case("logistic slope of 1, n = 50", binary_response(50, 1), None, 1, 92.5,
         {"family": "binomial"}),
    Case("EC50 from 24 points", assay, None, 1.7, 92.5, curve),
    Case("the same EC50, residuals", assay, None, 1.7, 92.5, curve | {"scheme": fb.Residual()}),
    Case("the same EC50, wild", assay, None, 1.7, 92.5, curve | {"scheme": fb.Wild()}),
    Case("EC50, doses short of the plateau, residuals", short_assay, None, 1.7, 92.5,
         {"model": lambda samples: from_zero, "start": (100, 1, 1), "scheme": fb.Residual()}),
    Case("Cox coefficient of 0.7, n = 60", proportional_hazards(60), None, 0.7, 92.5, cox),
    Case("the same, in 60 matched pairs", proportional_hazards(120, frailty=1), None, 0.7, 92.5,
         cox | {"absorb": np.arange(120) // 2}),
    Case("conditional logistic slope, 60 groups of 4", grouped_response("binomial"), None, 0.5,
         92.5, {"family": "binomial", "absorb": np.arange(240) // 4}),
    Case("Poisson slope, 60 absorbed groups of 4", grouped_response("poisson"), None, 0.5, 92.5,
         {"family": "poisson", "absorb": np.arange(240) // 4}),
    Case("Poisson slope, overdispersed, n = 100", counted_response, None, 0.5, 92.5,
         {"family": "poisson"}),
    Case("40 absorbed firms of 3 rows", short_panel, None, 1, 92.5, absorbed),
    Case("the same, wild clusters", short_panel, None, 1, 92.5, absorbed | wild_clusters),
]
# fmt: on


def rejection_rate(pvalue, n_datasets):
    """Per cent, at the 5% level."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return 100 * np.mean([pvalue(np.random.default_rng(i)) <= 0.05 for i in range(n_datasets)])


def tested(test, make, statistic, **options):
    return lambda rng: test(make(rng), statistic, n_resamples=999, rng=rng, **options).pvalue


def coefficient(make, scheme=lambda samples: None):
    def pvalue(rng):
        samples = make(rng)
        return fb.regression(*samples[:2], scheme=scheme(samples), n_resamples=999, rng=rng).pvalue[
            1
        ]

    return pvalue


def two_arms(test):
    """Each has 30 clusters of lognormal sizes."""

    def pvalue(rng):
        y, labels = clustered(unequal_sizes)(rng)
        own = (
            {"clusters": labels} if test is fb.permutation_test else {"scheme": fb.Cluster(labels)}
        )
        arms = y[labels < 30], y[labels >= 30]
        return test(arms, difference, n_resamples=999, rng=rng, **own).pvalue

    return pvalue


def two_coefficients(**options):
    def pvalue(rng):
        X = rng.normal(size=(40, 3))
        fit = fb.regression(X, X[:, 0] * rng.normal(size=40), n_resamples=999, rng=rng, **options)
        return fit.joint_test(["x0", "x1"]).pvalue

    return pvalue


def two_logistic_slopes(rng):
    fit = fb.regression(*binary_response(100, 0)(rng), family="binomial", n_resamples=999, rng=rng)
    return fit.joint_test(["x0", "x1"]).pvalue


def in_both(make, statistic, **options):
    tests = fb.permutation_test, stats.permutation_test
    return [tested(test, make, statistic, **options) for test in tests]


def discordant(n_expected):
    def make(rng):
        before = rng.random(200) < 0.5
        return 1.0 * before, 1.0 * (before ^ (rng.random(200) < n_expected / 200))

    return make


def trial_of(*sizes):
    return lambda rng: (*followed_up(sum(sizes))(rng), np.arange(len(sizes)).repeat(sizes))


def gap(x, y, axis=-1):
    return x.mean(axis) - y.mean(axis)


shifted, unequal = partial(tested, fb.bootstrap_test), drawn(stats.norm(0, 3), 8, normal, 30)


def freedman_lane(n, errors, joint=False, coefficient=1):
    """Tests x, which has a correlation of 0.8 with a covariate that explains most of y."""

    def pvalue(rng):
        z, noise, other = rng.normal(size=(3, n))
        X = np.column_stack([0.8 * z + 0.6 * noise, other, z])
        y = 5 * z + errors.rvs(size=n, random_state=rng)
        fit = fb.regression(X, y, scheme=fb.Permutation(), n_resamples=999, rng=rng)
        return fit.joint_test(["x0", "x1"]).pvalue if joint else fit.pvalue[coefficient]

    return pvalue


def in_sites(column):
    """The first predictor shares the sites' effects. The second describes whole sites."""

    def pvalue(rng):
        site = np.arange(60) % 15
        x, y = rng.normal(size=(2, 60)) + 2 * rng.normal(size=15)[site]
        predictor = [x, rng.normal(size=15)[site]][column]
        options = {"scheme": fb.Permutation(site), "n_resamples": 999, "rng": rng}
        return fb.regression(predictor, y, **options).pvalue[1]

    return pvalue


def many_responses(rng):
    z, noise = rng.normal(size=(2, 30))
    y = 5 * z[:, None] + rng.normal(size=(30, 1)) + rng.normal(size=(30, 50))
    fit = fb.regression(
        np.c_[0.8 * z + 0.6 * noise, z], y, scheme=fb.Permutation(), n_resamples=999, rng=rng
    )
    return fit["x0"].test(adjust="max-t").pvalue.min()


def cluster_mass(rng):
    def t(x, axis):
        return x.mean(axis) / x.std(axis, ddof=1) * np.sqrt(x.shape[axis])

    noise = ndimage.gaussian_filter1d(rng.normal(size=(20, 200)), 5, axis=1)
    options = {"adjust": "cluster", "threshold": 2, "n_resamples": 999, "rng": rng}
    return fb.permutation_test((noise,), t, permutation_type="samples", **options).pvalue.min()


def long_frame(rng):
    school = np.arange(24).repeat(rng.integers(2, 9, 24))
    y = rng.normal(size=24)[school] + school % 2 + rng.exponential(size=len(school))
    frame = pd.DataFrame({"y": y, "school": school, "site": school % 2, "arm": school % 4 < 2})
    return fb.permutation_test(
        frame,
        lambda d: d.y[d.arm].mean() - d.y[~d.arm].mean(),
        permute="arm",
        strata="site",
        clusters="school",
        n_resamples=999,
        rng=rng,
    ).pvalue


def two_tables(rng):
    values = np.sqrt(np.arange(10))
    counts = [rng.multinomial(n, np.full(10, 0.1)) for n in (20_000, 50_000)]
    options = {"frequencies": counts, "n_resamples": 999, "rng": rng}
    return fb.permutation_test((values, values), difference, **options).pvalue


def true_shift(statistic):
    """0 if the 95% interval misses the shift, and otherwise 1."""

    def covers(rng):
        samples = rng.exponential(size=10) + 1, rng.exponential(size=25)
        low, high = fb.permutation_test(samples, statistic, n_resamples=999, rng=rng).interval()
        return float(low <= 1 <= high)

    return covers


def fitted_normal(rng):
    def kurtosis(x, axis):
        return stats.kurtosis(x, axis=axis)

    options = {"alternative": "greater", "n_resamples": 999, "rng": rng}
    x = rng.normal(3, 2, size=20)
    return fb.bootstrap_test(x, kurtosis, null=fb.Parametric(stats.norm), **options).pvalue


def fitted_poisson(rng):
    options = {"alternative": "greater", "n_resamples": 999, "rng": rng}
    null, x = fb.Parametric(stats.poisson), rng.poisson(4, size=30)
    return fb.bootstrap_test(x, lambda x: x.var() / x.mean(), null=null, **options).pvalue


# These hold their level closely, and a slow test checks that.
NEAR_EXACT = [
    ("permutation: a long frame, 24 clusters in 2 strata", long_frame),
    ("permutation: two tables of 70,000 observations", two_tables),
    ("the 95% shift interval misses: means, 10 against 25", true_shift(difference)),
    ("cluster mass: smooth noise, 20 subjects by 200 points", cluster_mass),
    ("Freedman-Lane: a strong, correlated covariate, n = 20", freedman_lane(20, normal)),
    ("Freedman-Lane: the same, lognormal errors", freedman_lane(20, lognormal)),
    ("Freedman-Lane: the same, two coefficients", freedman_lane(20, lognormal, joint=True)),
    ("Freedman-Lane: the intercept, normal errors", freedman_lane(20, normal, coefficient=0)),
    ("Freedman-Lane: within 15 sites that confound", in_sites(0)),
    ("Freedman-Lane: a predictor of those whole sites", in_sites(1)),
    ("Freedman-Lane: max-t of 50 responses, n = 30", many_responses),
    ("fitted null: kurtosis of a normal, n = 20", fitted_normal),
    ("fitted null: dispersion of a Poisson, n = 30", fitted_poisson),
]

# A name, fastboot's p-value, and SciPy's if it has that test.
NULLS = [
    ("permutation: one lognormal, 8 against 30", *in_both(drawn(lognormal, 8, lognormal, 30), gap)),
    (
        "sign flips: normal, n = 12",
        *in_both(drawn(normal, 12), np.mean, permutation_type="samples"),
    ),
    *[
        (
            f"permutation: log-rank, arms of {', '.join(map(str, sizes))}",
            tested(
                fb.permutation_test, trial_of(*sizes), fb.stat.logrank, permutation_type="pairings"
            ),
            None,
        )
        for sizes in [(8, 30), (10, 20, 30)]
    ],
    ("permutation, misused: equal means, deviations 3:1", *in_both(unequal, gap)),
    ("shift: equal means, deviations 3:1", shifted(unequal, difference), None),
    ("shift: normal mean, n = 10", shifted(drawn(normal, 10), np.mean), None),
    ("shift: exponential mean, n = 20", shifted(drawn(exponential, 20), np.mean, value=1), None),
    ("shift: normal median, n = 10", shifted(drawn(normal, 10), np.median), None),
    ("shift: trimmed mean, n = 30", shifted(drawn(normal, 30), fb.stat.trimmed_mean(0.2)), None),
    ("shift: correlation, n = 15", shifted(pairs(15, 0), fb.stat.pearson, paired=True), None),
    ("shift: normal deviation, n = 10", shifted(drawn(normal, 10), np.std, value=1), None),
    *[
        (
            f"shift: {k} discordant pairs expected in 200",
            shifted(discordant(k), difference, **paired),
            None,
        )
        for k in (2, 4, 8)
    ],
    ("shift: normal deviation, n = 30", shifted(drawn(normal, 30), np.std, value=1), None),
    ("coefficient: n = 20", coefficient(pairs(20, 0)), None),
    (
        "coefficient: 5 of 10 clusters, wild",
        coefficient(treated(10, 5), wild_clusters["scheme"]),
        None,
    ),
    (
        "coefficient: 2 of 20 clusters, wild",
        coefficient(treated(20, 2), wild_clusters["scheme"]),
        None,
    ),
    ("permutation: 30 unequal clusters an arm", two_arms(fb.permutation_test), None),
    ("bootstrap: 30 unequal clusters an arm", two_arms(fb.bootstrap_test), None),
    ("joint: two coefficients, unequal errors, n = 40", two_coefficients(), None),
    ("joint: the same, 20 absorbed pairs", two_coefficients(absorb=np.arange(40) // 2), None),
    ("joint: two logistic slopes, n = 100", two_logistic_slopes, None),
    *[(name, pvalue, None) for name, pvalue in NEAR_EXACT],
]
