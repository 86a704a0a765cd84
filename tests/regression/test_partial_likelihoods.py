"""Cox models, conditional logistic fits, and Poisson fits with fixed effects."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, special
from support import design_case, libraries, quietly, table

import fastboot as fb
from fastboot._fits.cox import PartialLikelihood
from fastboot._fits.likelihoods import PoissonEffects

PERCENTILE = {"method": "percentile", "n_resamples": 6, "rng": 3}


def trial(n=80, seed=0, decimals=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"arm": rng.integers(2, size=n), "age": rng.normal(60, 10, n)})
    event, censoring = rng.exponential(10 * np.exp(data.arm / 2 - data.age / 40 + 1.5)), 30
    return data.assign(
        time=np.minimum(event, rng.uniform(0, censoring, n)).round(decimals),
        died=(rng.random(n) < 0.7).astype(int),
        site=rng.integers(3, size=n),
        w=rng.uniform(0.5, 2, n),
    )


def cox(data, formula="time ~ arm + age", **options):
    with quietly():
        return fb.regression(formula, data, family="cox", event="died", **PERCENTILE | options)


def efron(data, weights=None, strata=None):
    """The maximum of the partial likelihood, as it is defined: one tied event after another."""
    x = data[["arm", "age"]].to_numpy() - [0, 60]
    time, died = data.time.to_numpy(), data.died.to_numpy() == 1
    w = np.ones(len(x)) if weights is None else np.asarray(weights)
    strata = np.zeros(len(x)) if strata is None else np.asarray(strata)

    def score(beta):
        risks, total = w * np.exp(x @ beta), (w * died) @ x
        for stratum, t in set(zip(strata[died], time[died], strict=True)):
            at_risk = (strata == stratum) & (time >= t)
            tied = at_risk & died & (time == t)
            for k in range(tied.sum()):
                left = risks * (at_risk - tied * k / tied.sum())
                total = total - w[tied].mean() * left @ x / left.sum()
        return total

    return optimize.fsolve(score, [0, 0], xtol=1e-12)


def resamples(data, **options):
    return [data.iloc[rows] for rows in fb.indices(len(data), 6, rng=3, **options)]


def test_cox_agrees_with_r():
    veteran = table("veteran").rename(columns={"event": "died"})
    fit, truth = (
        cox(veteran, "time ~ treated + karno + age"),
        design_case("veteran_cox", "models.json"),
    )
    assert_allclose(fit.statistic, [truth[name] for name in fit.names], rtol=1e-7)
    influence = fit._fitted.evaluator_of(np.eye(3), fit.names, fit._fitted.options)
    linearized = influence.fitter.linearized
    scores = influence.loadings @ (linearized.basis * linearized.residuals)
    robust_se = influence.se_scales * np.linalg.norm(scores, axis=1)
    assert_allclose(robust_se, [truth[f"robust_se_{name}"] for name in fit.names], rtol=1e-6)

    fit = cox(veteran, "time ~ treated + karno", absorb="celltype")
    truth = design_case("veteran_cox_strata", "models.json")
    assert_allclose(fit.statistic, [truth["treated"], truth["karno"]], rtol=1e-7)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("extra", [{}, {"weights": "w"}, {"absorb": "site"}], ids=str)
def test_each_cox_replicate_is_the_fit_to_its_rows(seed, extra):
    data = trial(30 + 17 * seed, seed, decimals=seed - 1)
    expected = [
        efron(
            rows, rows.w if "weights" in extra else None, rows.site if "absorb" in extra else None
        )
        for rows in [data, *resamples(data)]
    ]
    fit = cox(data, **extra)
    assert_allclose(np.c_[fit.statistic, fit.bootstrap_distribution].T, expected, atol=1e-7)


def test_the_classical_errors_of_cox_are_those_of_lifelines():
    data = trial(700, decimals=2)
    with quietly():
        theirs = CoxPHFitter().fit(data[["arm", "age", "time", "died"]], "time", "died")
    assert_allclose(cox(data).classical_standard_error, theirs.standard_errors_, rtol=1e-5)


def test_frequencies_are_tied_events():
    data = trial(40).assign(count=1 + np.arange(40) % 3)
    fit = cox(data, frequencies="count", n_resamples=999, method=None)
    expanded = cox(data.loc[data.index.repeat(data["count"])], n_resamples=999, method=None)
    assert_allclose(fit.statistic, expanded.statistic)
    assert_allclose(fit.classical_standard_error, expanded.classical_standard_error)
    assert_allclose(fit.standard_error, expanded.standard_error, rtol=0.15)


def test_bayesian_weights_make_no_ties():
    data = trial(40)
    fit, weights = cox(data, scheme=fb.Bayesian()), []
    fb.bootstrap(
        data.age.to_numpy(),
        lambda x, weights, found=weights: found.append(weights.copy()) or weights @ x,
        scheme=fb.Bayesian(),
        workers=1,
        **PERCENTILE,
    )
    for replicate in fit.bootstrap_distribution.T[:2]:
        distances = [np.abs(efron(data, w) - replicate).max() for w in weights if np.ptp(w)]
        assert min(distances) < 1e-7


def test_a_stratum_that_is_drawn_twice_is_two_strata():
    data = trial(60).assign(pair=np.arange(60) // 6, died=1)
    fit = cox(data, absorb="pair", scheme=fb.Cluster("pair"))
    drawn = resamples(data, scheme=fb.Cluster(data.pair))
    expected = [
        efron(rows, strata=10 * rows.groupby(level=0).cumcount() + rows.pair) for rows in drawn
    ]
    assert_allclose(fit.bootstrap_distribution.T, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("n", "n_strata", "is_whole"), [(240, 12, True), (241, 12, False), (110, 11, False)]
)
def test_many_small_strata_are_resampled_whole(n, n_strata, is_whole):
    fit = cox(trial(n).assign(stratum=np.arange(n) % n_strata), absorb="stratum")
    assert ("Cluster" in str(fit)) == is_whole


def test_a_resample_in_which_one_arm_has_no_event_is_infinite():
    data = trial(40, decimals=3)
    data["died"] = ((data.arm == 0) | (data.time == data.time[data.arm == 1].min())).astype(int)
    fit = cox(data, n_resamples=200)
    (only_event,) = np.flatnonzero(data.died & data.arm)
    lacks_it = [only_event not in rows for rows in fb.indices(40, 200, rng=3)]
    assert_array_equal(fit["arm"].bootstrap_distribution == -np.inf, lacks_it)
    assert np.isfinite(fit["age"].bootstrap_distribution).all()


@libraries
def test_a_cox_fit_answers_later_questions_after_it_is_stored(make):
    data = trial()
    fit = pickle.loads(pickle.dumps(cox(make(data.to_dict("list")), n_resamples=199, method=None)))
    new = pd.DataFrame({"arm": [0, 1], "age": [50.0, 70.0]})
    expected = np.exp((new - data[["arm", "age"]].mean()) @ fit.bootstrap_distribution)
    assert_allclose(fit.predict(new).bootstrap_distribution, expected)
    assert fit.contrast({"age": 10}).statistic == pytest.approx(10 * fit["age"].statistic)
    assert 0 < fit.joint_test(["arm", "age"]).pvalue <= 1
    assert "Model: Cox." in str(fit)


def test_a_missing_event_can_be_omitted():
    data = trial().astype({"died": float})
    data.loc[3, "died"] = np.nan
    assert_allclose(cox(data, nan_policy="omit").statistic, efron(data.dropna()))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"time": -1.0}, {}, "not negative, but it holds -1"),
        ({"died": 2}, {}, "0 or 1, but one is 2"),
        ({"died": np.nan}, {}, "`event` has missing values"),
        ({"died": 0}, {}, "no events"),
        ({"age": 3.3}, {}, "age is constant"),
        ({"age": lambda d: -d.time}, {}, "order the outcomes perfectly"),
        ({"died": lambda d: d.arm}, {}, "separates: arm can"),
        ({"age": lambda d: d.site}, {"absorb": "site"}, "constant within the absorbed groups"),
        ({}, {"scheme": fb.Wild()}, "for least squares"),
        ({}, {"formula": "time ~ 1"}, "no predictor beside the baseline hazard"),
    ],
)
def test_a_cox_fit_that_cannot_be_made_says_why(change, options, message):
    with pytest.raises(ValueError, match=message):
        cox(trial(decimals=4).assign(**change), **options)


def test_event_and_cox_go_together():
    for options in ({"family": "cox"}, {"event": "died"}):
        with pytest.raises(ValueError, match="go together"):
            fb.regression("time ~ arm", trial(), **options)


# Conditional logistic fits.


def matched(seed=0, n_groups=25):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(n_groups), rng.integers(2, 8, n_groups))
    x, z = rng.normal(size=(2, len(group)))
    y = rng.random(len(group)) < special.expit(x + rng.normal(size=n_groups)[group])
    data = pd.DataFrame({"group": group, "x": x, "z": 1e6 + z, "y": y.astype(int)})
    return data.sample(frac=1, random_state=0).reset_index(drop=True)


def conditional(data, **options):
    with quietly():
        options = {"family": "binomial", "absorb": "group"} | PERCENTILE | options
        return fb.regression("y ~ x + z", data, **options)


def by_listing_every_choice_of_cases(groups):
    sums = []
    for rows in groups:
        x = rows[["x", "z"]].to_numpy() - [0, 1e6]
        choices = itertools.combinations(range(len(x)), rows.y.sum())
        sums.append(
            np.array([x[list(each)].sum(axis=0) for each in choices]) - rows.y.to_numpy() @ x
        )
    return optimize.fsolve(
        lambda b: sum(special.softmax(s @ b) @ s for s in sums), [0, 0], xtol=1e-12
    )


@pytest.mark.parametrize("seed", range(3))
def test_each_conditional_replicate_is_the_fit_to_its_groups(seed):
    data = matched(seed)
    fit, is_mixed = conditional(data), data.groupby("group").y.transform("nunique") == 2
    assert fit.n_groups_dropped == data.group[~is_mixed].nunique() > 0
    assert f"Dropped: {fit.n_groups_dropped} absorbed group(s)" in str(fit)
    data = data[is_mixed].reset_index(drop=True)
    expected = [
        by_listing_every_choice_of_cases(
            group for _, group in rows.groupby([rows.group, rows.groupby(level=0).cumcount()])
        )
        for rows in [data, *resamples(data, scheme=fb.Cluster(data.group))]
    ]
    assert_allclose(np.c_[fit.statistic, fit.bootstrap_distribution].T, expected, atol=1e-6)


def test_the_conditional_fit_agrees_with_r():
    truth = design_case("infert_conditional", "models.json")
    fit = fb.regression(
        "case ~ spontaneous + induced", table("infert"), family="binomial", absorb="stratum", rng=0
    )
    assert_allclose(fit.statistic, [truth[name] for name in fit.names], rtol=1e-7)
    assert_allclose(fit.classical_standard_error, [truth[f"se_{n}"] for n in fit.names], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"scheme": fb.Bayesian()}, "resampled whole"),
        ({}, {"absorb": ["group", "y"]}, "only one factor"),
        ({"w": lambda d: 1 + d.x**2}, {"weights": "w"}, "one weight"),
        ({"y": lambda d: d.y / 2}, {}, "a row for each observation"),
        ({"y": lambda d: d.group % 2}, {}, "both a case and a control"),
        ({"group": lambda d: d.group % 2}, {}, "the limit is 100"),
    ],
)
def test_a_conditional_fit_that_cannot_be_made_says_why(change, options, message):
    with pytest.raises(ValueError, match=message):
        conditional(matched(n_groups=150).assign(**change), **options)


# Poisson fits with fixed effects.


@pytest.mark.parametrize("factors", [["firm"], ["firm", "year"]], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_absorbed_poisson_effects_equal_dummies(factors, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"firm": np.arange(150) // 10, "year": rng.integers(5, size=150)})
    data = data.assign(
        x=rng.normal(size=150) + data.firm, size=rng.normal(size=150), w=rng.uniform(1, 2, 150)
    )
    means = np.exp(1 + (data.x - data.firm) / 2 + data["size"] + data.year / 5)
    data["y"] = rng.poisson(means) * (data.firm != 3)
    fit = fb.regression(
        "y ~ x", data, family="poisson", absorb=factors, offset="size", weights="w", **PERCENTILE
    )
    assert pickle.loads(pickle.dumps(fit)).n_groups_dropped == 1

    def with_dummies(rows):
        design = pd.get_dummies(
            rows[["x", *factors]], columns=factors, drop_first=True, dtype=float
        )
        options = {"family": sm.families.Poisson(), "offset": rows["size"], "var_weights": rows.w}
        return sm.GLM(rows.y, design.assign(constant=1), **options).fit(tol=1e-12)

    kept = data[data.firm != 3]
    expected = [
        with_dummies(rows).params["x"]
        for rows in [kept, *resamples(kept, scheme=fb.Cluster(kept.firm))]
    ]
    assert_allclose(np.append(fit.statistic, fit.bootstrap_distribution), expected, atol=1e-7)
    assert fit.classical_standard_error == pytest.approx(with_dummies(kept).bse["x"], rel=1e-5)


def test_a_predictor_that_two_absorbed_factors_make_up_is_refused():
    rng = np.random.default_rng(0)
    firm, year = rng.integers(8, size=(2, 200))
    with pytest.raises(ValueError, match="singular: x0"):
        fb.regression(
            firm + year**2, 1 + rng.poisson(2, 200), family="poisson", absorb=[firm, year]
        )


# Equal rows.


@pytest.mark.parametrize(
    "scheme", [None, fb.Cluster(np.arange(400) // 4)], ids=["rows", "clusters"]
)
def test_merging_equal_rows_changes_no_replicate_or_limit(scheme):
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=(400, 2)).astype(float)
    y = rng.random(400) < special.expit(x @ [1, -1])
    options = {"family": "binomial", "scheme": scheme, "n_resamples": 99, "rng": 0}
    merged, distinct = (
        fb.regression(x + size * rng.normal(size=x.shape), y, **options) for size in (0, 1e-11)
    )
    assert_allclose(merged.bootstrap_distribution, distinct.bootstrap_distribution, atol=1e-7)
    assert_allclose(merged.confidence_interval, distinct.confidence_interval, atol=1e-6)


def test_counts_drawn_by_kind_of_row_give_the_exact_error_of_a_log_odds_ratio():
    cells = np.array([3000, 500, 2000, 800])
    x, y = np.repeat([0, 0, 1, 1], cells), np.repeat([0, 1, 0, 1], cells)
    fit = fb.regression(x, y, family="binomial", rng=0)["x0"]
    assert fit.standard_error == pytest.approx(np.sqrt(np.sum(1 / cells)), rel=0.03)


# A Cox model in validation.


def test_the_optimism_of_harrells_c_agrees_with_r():
    truth = design_case("veteran_optimism", "models.json")
    result = fb.prediction_error(
        fb.Cox(),
        "time ~ treated + karno + age",
        table("veteran"),
        event="event",
        loss="concordance",
        method="optimism",
        n_resamples=2000,
        rng=0,
    )
    assert result.apparent == pytest.approx(truth["apparent"])
    assert result.error == pytest.approx(truth["corrected"], abs=4 * np.sqrt(2) * 0.0006)


def test_each_fold_is_scored_by_the_fit_to_the_others():
    data = trial(90).assign(fold=np.arange(90) % 3)
    scores = []
    for fold in range(3):
        held_out = data[data.fold == fold]
        risks = held_out[["arm", "age"]] @ efron(data[data.fold != fold])
        scores.append(concordance_index(held_out.time, -risks, held_out.died))
    models = {"both": fb.Cox(columns=["arm", "age"]), "arm": fb.Cox(columns=["arm"])}
    options = {"event": "died", "method": "k-fold", "folds": "fold", "rng": 0}
    assert fb.prediction_error(models["both"], data, "time", **options).error == pytest.approx(
        np.mean(scores)
    )
    assert fb.compare_models(models, data, "time", **options).errors["k-fold"][0] == pytest.approx(
        np.mean(scores)
    )


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (fb.Cox(), {}, "go together"),
        (fb.LeastSquares(), {"event": "died"}, "go together"),
        (fb.Cox(), {"event": "died", "loss": "squared"}, "only `loss`"),
        (fb.LeastSquares(), {"loss": "concordance"}, "is for `fb.Cox"),
    ],
)
def test_a_model_and_a_loss_that_do_not_match_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        fb.prediction_error(model, "time ~ arm", trial(), **options)


def test_replicate_weights_give_a_logistic_fit_their_standard_error():
    data = trial(100)
    replicates = data.w.to_numpy()[:, None] * np.random.default_rng(1).exponential(size=(100, 20))
    scheme = fb.Survey("w", replicates=replicates, scale=1 / 20)
    fit = fb.regression("died ~ age", data, family="binomial", scheme=scheme)["age"]
    design, family = sm.add_constant(data.age), sm.families.Binomial()
    slopes = [
        sm.GLM(data.died, design, family, var_weights=w).fit().params["age"] for w in replicates.T
    ]
    assert fit.standard_error == pytest.approx(np.sqrt(np.mean((slopes - fit.statistic) ** 2)))


def separated_by_linear_program(y, levels):
    """The zeros whose linear predictor can fall while no count's changes, and no zero's rises."""
    dummies = np.hstack([np.eye(codes.max() + 1)[codes] for codes in levels])
    is_zero, (n, k) = y == 0, dummies.shape
    slack = np.eye(n)[:, is_zero]  # how far each zero falls, up to 1
    solution = optimize.linprog(
        np.r_[np.zeros(k), -np.ones(is_zero.sum())],
        A_ub=np.hstack([dummies, slack])[is_zero],
        b_ub=y[is_zero],
        A_eq=np.hstack([dummies, slack])[~is_zero],
        b_eq=0 * y[~is_zero],
        bounds=[(None, None)] * k + [(0, 1)] * is_zero.sum(),
    )
    return slack @ solution.x[k:] > 0.5


@pytest.mark.parametrize("seed", range(4))
def test_a_poisson_fit_drops_the_zeros_that_two_factors_separate(seed):
    rng = np.random.default_rng(seed)
    x, levels = rng.normal(size=150), rng.integers([[45], [25]], size=(2, 150))
    y = rng.poisson(np.exp(x / 3))
    fit = fb.regression(x, y, family="poisson", absorb=list(levels), **PERCENTILE)

    def slope(rows):
        rows = rows[~separated_by_linear_program(y[rows], levels[:, rows])]
        dummies = np.hstack([pd.get_dummies(codes, dtype=float) for codes in levels[:, rows]])
        design = np.c_[x[rows], linalg.orth(dummies)]
        with quietly():
            return sm.GLM(y[rows], design, sm.families.Poisson()).fit(tol=1e-12).params[0]

    kept = np.flatnonzero(np.isin(x, fit._fitted.table))
    draws = fb.indices(len(kept), 6, rng=3, scheme=fb.Cluster(levels[0, kept]))
    expected = [slope(np.arange(150)), *(slope(kept[rows]) for rows in draws)]
    assert_allclose(np.append(fit.statistic, fit.bootstrap_distribution), expected, atol=1e-6)


def test_a_separated_zero_is_dropped_even_if_no_group_is():
    firm, year = [0, 0, 0, 1, 1, 1, 0], [0, 0, 0, 1, 1, 1, 1]  # only the last row links the two
    x, y = [1, 2, 4, 1, 3, 4, 2], [1, 3, 4, 2, 2, 6, 0]
    with quietly():
        fit = fb.regression(x, y, family="poisson", absorb=[firm, year], **PERCENTILE)
        without = fb.regression(x[:6], y[:6], family="poisson", absorb=firm[:6], **PERCENTILE)
    assert_allclose(fit.statistic, without.statistic)
    assert "0 absorbed group(s) and 1 row(s)" in str(fit)


def test_a_long_fit_can_be_stopped_from_another_thread():
    def stop():
        raise KeyboardInterrupt

    ones, x = np.ones(3), np.array([[0.0, 1, 2]])
    ties = PartialLikelihood(ones, ones, ones, np.zeros(3, int), 1e7 * ones, counts_are_copies=True)
    levels = np.array([[0, 1, 0], [0, 1, 1]])  # they separate the zero, so no sweep converges
    sweeps = PoissonEffects(np.array([1.0, 1, 0]), ones, levels, most_sweeps=10**7)
    for likelihood in ties, sweeps:
        with pytest.raises(KeyboardInterrupt):
            likelihood.newton(x, 0 * ones).maximize(ones[None], check=stop)


@pytest.mark.parametrize("name", ["frequencies", "scheme"])
def test_a_row_of_weight_zero_does_not_link_two_factors(name):
    firm, year = [0, 0, 0, 1, 1, 1, 0, 1], [0, 0, 0, 1, 1, 1, 1, 0]
    x, y, weights = [1, 2, 4, 1, 3, 4, 2, 2], [1, 3, 4, 2, 2, 6, 0, 5], [1] * 7 + [0]
    options = {name: weights if name == "frequencies" else fb.Survey(weights), **PERCENTILE}
    with quietly():
        fit = fb.regression(x, y, family="poisson", absorb=[firm, year], **options)
        without = fb.regression(x[:6], y[:6], family="poisson", absorb=firm[:6], **PERCENTILE)
    assert_allclose(fit.statistic, without.statistic)


def test_small_strata_that_two_factors_make_are_resampled_whole():
    data = trial(200, decimals=2).assign(pair=np.arange(200) // 2)
    data = data.assign(ward=data.pair // 10, week=data.pair % 10, age=data.age.mask(data.w < 0.6))
    crossed, single = (cox(data, absorb=by, nan_policy="omit") for by in (["ward", "week"], "pair"))
    assert_allclose(crossed.bootstrap_distribution, single.bootstrap_distribution, atol=1e-8)
    stored = pickle.loads(pickle.dumps(crossed)).contrast({"age": 1})
    assert_allclose(stored.confidence_interval, single["age"].confidence_interval)


def test_a_small_logistic_fit_covers_and_still_has_power():
    """Wald's test has a power of about 0.85 here. A limit moved out for a tail would leave 0.15."""
    rng, limits = np.random.default_rng(0), []
    for seed in range(200):
        x = rng.normal(size=50)
        y = rng.logistic(size=50) < x - 0.5
        fit = fb.regression(x, y, family="binomial", n_resamples=999, rng=seed)
        assert "Long side" not in str(fit)
        limits.append(fit["x0"].confidence_interval)
    low, high = np.transpose(limits)
    assert np.mean((low < 1) & (high > 1)) > 0.925
    assert np.mean(low > 0) > 0.4


def test_strata_in_a_formula_points_to_absorb():
    d = pd.DataFrame({"time": [1, 2, 3, 4], "dead": 1, "x": [0, 1, 1, 0], "site": [0, 0, 1, 1]})
    with pytest.raises(ValueError, match="as `absorb`"):
        fb.regression("time ~ x + strata(site)", d, family="cox", event="dead")
