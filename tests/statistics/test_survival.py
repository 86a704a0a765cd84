"""The statistics of censored times, against their definitions and against R."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import plain_survival as plain
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import OneAtATime, design_case, quietly, table

import fastboot as fb

TIMES = [0, 3, 8.5, 100]
# Each statistic, its definition, and the columns of `plain.trial` that it takes.
STATISTICS = {
    "survival": (fb.stat.survival(TIMES), partial(plain.survival, at=TIMES), [0, 1]),
    "median": (fb.stat.median_survival, plain.median_survival, [0, 1]),
    "mean": (fb.stat.restricted_mean(12.5), partial(plain.restricted_mean, limit=12.5), [0, 1]),
    "concordance": (fb.stat.concordance, plain.concordance, [0, 1, 2]),
    "logrank": (fb.stat.logrank, plain.logrank, [0, 1, 3]),
}
each_statistic = pytest.mark.parametrize(
    ("statistic", "definition", "columns"), STATISTICS.values(), ids=STATISTICS
)
N = 60
CLUSTERS, STRATA, WEIGHTS = np.arange(N) // 3, np.arange(N) // 30, 1 + np.arange(N) % 7 / 3


def sample(columns, n=N, **options):
    whole = plain.trial(n, **options)
    return tuple(whole[i] for i in columns)


def replicates(data, statistic, n_resamples=19, **options):
    with quietly():
        return fb.bootstrap(data, statistic, n_resamples=n_resamples, rng=1, **options)


def assert_same_replicates(ours, expected):
    assert (ours.engine, expected.engine) == ("native", "python"), ours
    assert_allclose(ours.statistic, expected.statistic, rtol=1e-10, atol=1e-13)
    assert_allclose(
        ours.bootstrap_distribution, expected.bootstrap_distribution, rtol=1e-10, atol=1e-13
    )


def with_weights(definition):
    return lambda *columns, weights: definition(*columns, weights)


def test_the_veteran_trial_agrees_with_r():
    d = table("veteran")
    curve, cox = (design_case(name, "models.json") for name in ("veteran_curve", "veteran_cox"))
    times, predictors = (d.time, d.event), ["treated", "karno", "age"]
    risk = d[predictors] @ np.array([cox[name] for name in predictors])
    for data, statistic, expected, se in [
        (times, fb.stat.survival(100), curve["survival"], curve["survival_se"]),
        (
            times,
            fb.stat.restricted_mean(365),
            curve["restricted_mean"],
            curve["restricted_mean_se"],
        ),
        ((*times, risk), fb.stat.concordance, cox["concordance"], cox["concordance_se"]),
    ]:
        result = fb.bootstrap(data, statistic, paired=True, rng=1)
        assert result.statistic == pytest.approx(expected, rel=1e-9)
        assert result.standard_error == pytest.approx(se, rel=0.04)
    assert fb.stat.logrank(*times, d.treated) == pytest.approx(curve["logrank"], rel=1e-9)
    median = fb.bootstrap(times, fb.stat.median_survival, paired=True, rng=1)
    assert median.statistic == curve["median"]
    # R inverts pointwise limits of the curve, which is another method.
    assert_allclose(median.confidence_interval, [curve["median_low"], curve["median_high"]], 0.06)


@settings(max_examples=100)
@given(st.lists(st.tuples(*[st.integers(0, k) for k in (14, 1, 3, 3)]), min_size=1, max_size=14))
def test_any_small_sample_agrees_with_the_definitions(rows):
    whole = np.array([*rows, (5, 1, 0, 0)]).T
    for statistic, definition, columns in STATISTICS.values():
        data = whole[columns]
        assert_allclose(statistic(*data), definition(*data), 1e-10, 1e-13)
        with quietly():
            jackknife = fb.jackknife(tuple(data), statistic, paired=True).values
        expected = [definition(*np.delete(data, row, axis=1)) for row in range(len(rows) + 1)]
        assert_allclose(jackknife, np.transpose(expected), 1e-10, 1e-13)


@pytest.mark.parametrize("n", [9, 10])
def test_without_censoring_they_are_the_ordinary_statistics(n, rng):
    time, event = rng.exponential(size=n), np.ones(n)
    assert fb.stat.median_survival(time, event) == np.median(time)
    assert fb.stat.survival(0.5)(time, event) == pytest.approx(np.mean(time > 0.5))
    assert fb.stat.restricted_mean(1)(time, event) == pytest.approx(np.minimum(time, 1).mean())


@each_statistic
@pytest.mark.parametrize(
    "scheme",
    [None, fb.Cluster(CLUSTERS), fb.Stratified(STRATA), fb.MovingBlock(5), fb.Stationary(4)],
    ids=["rows", "clusters", "strata", "blocks", "stationary"],
)
def test_resamples_of_rows(statistic, definition, columns, scheme):
    run = partial(replicates, sample(columns), paired=True, scheme=scheme, method="percentile")
    assert_same_replicates(run(statistic), run(OneAtATime(definition)))


@pytest.mark.parametrize("name", ["survival", "median", "mean", "concordance"])
def test_subsamples(name):
    statistic, definition, columns = STATISTICS[name]
    run = partial(replicates, sample(columns), paired=True, scheme=fb.Subsample(30))
    assert_same_replicates(run(statistic), run(OneAtATime(definition)))


@each_statistic
@pytest.mark.parametrize(
    "scheme",
    [fb.Bayesian(), fb.Survey(WEIGHTS, strata=STRATA, clusters=CLUSTERS)],
    ids=["Bayesian", "survey"],
)
def test_weights(statistic, definition, columns, scheme):
    run = partial(replicates, sample(columns), paired=True, scheme=scheme, method="percentile")
    assert_same_replicates(run(statistic), run(with_weights(definition)))


@each_statistic
def test_a_large_table_of_frequencies(statistic, definition, columns):
    data, frequencies = sample(columns, 80), 200 + 7 * np.arange(80)
    run = partial(replicates, data, paired=True, frequencies=frequencies)
    assert_same_replicates(run(statistic), run(with_weights(definition), method="percentile"))
    written_out = [column.repeat(frequencies) for column in data]
    assert_allclose(run(statistic).statistic, statistic(*written_out), rtol=1e-10)


@each_statistic
@pytest.mark.parametrize("scheme", [None, fb.Cluster(CLUSTERS)], ids=["rows", "clusters"])
@pytest.mark.parametrize("decimals", [0, 5])
def test_the_jackknife(statistic, definition, columns, scheme, decimals):
    data, units = sample(columns, decimals=decimals), CLUSTERS if scheme else np.arange(N)
    with quietly():
        result = fb.jackknife(data, statistic, paired=True, scheme=scheme)
    expected = [definition(*(column[units != unit] for column in data)) for unit in set(units)]
    assert result.engine == "native"
    assert_allclose(result.values, np.transpose(expected), rtol=1e-10, atol=1e-13)


@each_statistic
@pytest.mark.parametrize(
    "options",
    [{"scheme": fb.Survey(WEIGHTS)}, {"frequencies": 200 + 7 * np.arange(N)}],
    ids=["survey", "frequencies"],
)
def test_the_jackknife_under_weights(statistic, definition, columns, options):
    run = partial(fb.jackknife, sample(columns), paired=True, **options)
    with quietly():
        assert_allclose(run(statistic).values, run(with_weights(definition)).values, 1e-10, 1e-13)


@each_statistic
def test_groups_of_by(statistic, definition, columns):
    run = partial(replicates, sample(columns), paired=True, by=np.arange(N) % 3)
    assert_same_replicates(run(statistic), run(OneAtATime(definition), method="percentile"))


@each_statistic
def test_columns_are_separate_problems(statistic, definition, columns):
    first, second = sample(columns), sample(columns, seed=1)
    wide = replicates(
        tuple(map(np.column_stack, zip(first, second, strict=True))), statistic, paired=True
    )
    alone = replicates(second, statistic, paired=True)
    assert_array_equal(wide.bootstrap_distribution[..., 1, :], alone.bootstrap_distribution)
    assert_allclose(np.array(wide.confidence_interval)[..., 1], alone.confidence_interval)


@each_statistic
def test_no_replicate_depends_on_its_neighbours_in_a_batch(statistic, definition, columns):
    run = partial(replicates, sample(columns), statistic, paired=True, scheme=fb.Bayesian())
    many = run(n_resamples=40).bootstrap_distribution
    for n in (1, 2, 9, 17):
        assert_array_equal(run(n_resamples=n).bootstrap_distribution, many[..., :n])


@each_statistic
def test_a_missing_value_spoils_the_result_unless_omitted(statistic, definition, columns):
    data = [column.astype(float) for column in sample(columns)]
    data[-1][0] = np.nan
    with pytest.warns(match="1 missing value"):
        result = fb.bootstrap(data, statistic, paired=True, n_resamples=19, rng=1)
    assert np.isnan(result.confidence_interval).all()
    omitted = replicates(data, statistic, paired=True, nan_policy="omit")
    assert_allclose(omitted.statistic, definition(*(column[1:] for column in data)))


@pytest.mark.parametrize(
    "container", [list, np.array, pd.Series, pl.Series, partial(pd.Series, dtype="category")]
)
def test_groups_may_be_text(container):
    time, event, _, group = plain.trial(N)
    labels = container(np.array(["placebo", "low", "high"])[group].tolist())
    data = (time.astype(np.float32), event == 1, labels)
    assert fb.stat.logrank(*data) == pytest.approx(plain.logrank(time, event, group))
    expected = replicates((time, event, group), OneAtATime(plain.logrank), paired=True)
    assert_same_replicates(replicates(data, fb.stat.logrank, paired=True), expected)


def test_many_groups_of_which_resamples_lack_some():
    data = (*sample([0, 1]), np.arange(N) % 25)
    run = partial(replicates, data, paired=True, method="percentile")
    assert_same_replicates(run(fb.stat.logrank), run(OneAtATime(plain.logrank)))


def trial_frame(make=pd.DataFrame):
    time, event, risk, group = plain.trial(N)
    arm = np.array(["placebo", "low", "high"])[group].tolist()
    return make({"time": time, "dead": event, "risk": risk.astype(np.float32), "arm": arm})


def gain(d):
    area, is_low = fb.stat.restricted_mean(limit=12), d.arm == "low"
    return area(d.time[is_low], d.dead[is_low]) - area(d[~is_low].time, d[~is_low].dead)


FUNCTIONS = {
    "difference": gain,
    "curve": lambda d: 1 - fb.stat.survival([2, 9])(d.time, d.dead == 1),
    "median": lambda d: np.log(fb.stat.median_survival(d.time, d.dead)),
    "float32": lambda d: 2 * fb.stat.concordance(d.time, d.dead, d.risk) - 1,
    "text": lambda d: fb.stat.logrank(d.time, d.dead, d.arm),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_inside_a_function(function):
    run = partial(replicates, trial_frame(), method="BCa")
    compiled, called = run(function), run(OneAtATime(function))
    assert_same_replicates(compiled, called)
    assert_allclose(compiled.confidence_interval, called.confidence_interval)


def test_a_curve_is_labelled_by_its_times():
    result = replicates(sample([0, 1]), fb.stat.survival([9, 2]), paired=True)
    assert result.to_frame()["name"].tolist() == [9, 2]
    assert result[2].statistic == pytest.approx(plain.survival(*sample([0, 1]), at=2))


def test_a_dict_may_mix_a_curve_with_numbers():
    both = {"curve": fb.stat.survival([2, 100]), "median": fb.stat.median_survival}
    together, curve = (replicates(sample([0, 1]), f, paired=True) for f in (both, both["curve"]))
    assert together.engine == "native"
    assert_array_equal(together["curve"].bootstrap_distribution, curve.bootstrap_distribution)
    assert together["curve"].confidence_interval.low[1] == 0


def test_inside_a_function_of_a_polars_frame():
    def statistic(d):
        older = d.filter(pl.col("time") > 1)
        return fb.stat.logrank(older["time"], older["dead"], older["arm"])

    run = partial(replicates, trial_frame(pl.DataFrame))
    assert_same_replicates(run(statistic), run(OneAtATime(statistic)))


def test_a_resample_or_a_group_may_have_no_events():
    time, event = np.arange(1.0, 21), np.arange(20) == 3
    area = fb.stat.restricted_mean(10)

    def function(time, event):
        return area(time, event)

    run = partial(replicates, (time, event), paired=True)
    assert_same_replicates(run(function), run(OneAtATime(function)))
    assert (run(function).bootstrap_distribution == 10).any()
    by_group = run(area, by=np.arange(20) % 2)
    assert by_group.statistic[0] == 10 > by_group.confidence_interval.low[0]


@each_statistic
@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        (0, lambda time: time - 2, "time cannot be negative, but one is -"),
        (0, lambda time: np.where(time > 9, np.inf, time), "time cannot be infinite"),
        (0, lambda time: time.astype("m8[D]"), "each time as a number"),
        (1, lambda event: event + 1, "event must be 0 or 1, but one is 2"),
        (1, lambda event: np.where(event, "dead", "alive"), "event must be 0 or 1.*text"),
        (1, lambda event: 0 * event, "no events"),
    ],
)
def test_bad_data_is_named(statistic, definition, columns, column, change, message):
    data = list(sample(columns))
    data[column] = change(data[column])
    for call in (
        lambda: statistic(*data),
        lambda: fb.bootstrap(data, statistic, paired=True),
        lambda: fb.bootstrap(data, lambda *columns: statistic(*columns), paired=True),
        lambda: fb.jackknife(data, statistic, paired=True),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_misuse_is_named():
    time, event, risk, _ = plain.trial(1100)
    with pytest.raises(ValueError, match="paired=True"):
        fb.bootstrap((time, event), fb.stat.survival(3))
    with pytest.raises(TypeError, match=r"\(time, event, group\)"):
        fb.bootstrap((time, event), fb.stat.logrank, paired=True)
    with pytest.raises(ValueError, match="same length"):
        fb.stat.concordance(time, event, risk[1:])
    with pytest.raises(ValueError, match="at most 1,000 groups"):
        fb.stat.logrank(time, event, np.arange(1100))
    for times in (-1, [], [2, 2], [[1]], np.nan, "a"):
        with pytest.raises(ValueError, match="`times` must"):
            fb.stat.survival(times)
    for limit in (0, np.inf, [1, 2], None):
        with pytest.raises(ValueError, match="`limit` must"):
            fb.stat.restricted_mean(limit)


# Permutation tests

shuffled = partial(fb.permutation_test, permutation_type="pairings", rng=1)


@pytest.mark.parametrize("name", ["logrank", "concordance"])
@pytest.mark.parametrize("strata", [None, np.array([1, 0, 1, 0, 1, 1])], ids=["plain", "strata"])
def test_an_exact_test_shuffles_only_the_last_variable(name, strata):
    statistic, definition, _ = STATISTICS[name]
    time, event, last = np.array([[4, 2, 9, 4, 7, 1], [1, 1, 0, 0, 1, 1], [0, 1, 0, 2, 1, 1]])
    orders = map(list, itertools.permutations(range(6)))
    kept = [order for order in orders if strata is None or (strata[order] == strata).all()]
    null = np.array([definition(time, event, last[order]) for order in kept])
    options = {} if name == "logrank" else {"alternative": "greater"}
    result = shuffled((time, event, last), statistic, strata=strata, **options)
    assert result.engine == "native"
    assert_allclose(np.sort(result.null_distribution), np.sort(null), atol=1e-13)
    assert result.pvalue == pytest.approx(np.mean(null >= definition(time, event, last) - 1e-12))


@pytest.mark.parametrize("strata", [None, np.arange(N) % 4], ids=["plain", "strata"])
@pytest.mark.parametrize("name", ["logrank", "concordance"])
def test_shuffles_inside_a_function(name, strata):
    statistic, _, columns = STATISTICS[name]
    time, event, last = sample(columns)
    frame = pd.DataFrame({"time": time, "dead": event})
    for data, function in [
        ((last,), lambda last: statistic(time, event, last)),
        ((frame, last), lambda d, last: statistic(d.time, d.dead, last)),
    ]:
        run = partial(shuffled, data, n_resamples=19, strata=strata)
        compiled, called = run(function), run(OneAtATime(function))
        assert compiled.engine == "native", compiled
        assert_allclose(compiled.null_distribution, called.null_distribution, rtol=1e-10)


def test_arms_as_two_frames():
    def difference(a, b):
        area = fb.stat.restricted_mean(12)
        return area(a.time, a.dead) - area(b.time, b.dead)

    d = trial_frame().assign(litter=CLUSTERS)
    run = partial(fb.permutation_test, (d[:24], d[24:]), n_resamples=19, clusters="litter", rng=1)
    compiled, called = run(difference), run(OneAtATime(difference))
    assert compiled.engine == "native"
    assert_allclose(compiled.null_distribution, called.null_distribution, rtol=1e-10)


def test_the_log_rank_of_text_labels_in_each_group_of_by():
    d = trial_frame()
    result = shuffled((d.time, d.dead, d.arm), fb.stat.logrank, by=STRATA, n_resamples=99)
    expected = [
        plain.logrank(*sample([0, 1, 3])[:2], d.arm.to_numpy(), i == STRATA) for i in (0, 1)
    ]
    assert result.engine == "native"
    assert_allclose(result.statistic, expected)


def test_rearrangements_that_would_part_times_from_events_are_refused():
    data = sample([0, 1, 3])
    with pytest.raises(ValueError, match="pairings"):
        fb.permutation_test(data, fb.stat.logrank)
    with pytest.raises(ValueError, match="would swap times with events"):
        fb.permutation_test(data, fb.stat.logrank, permutation_type="samples")
    with pytest.raises(ValueError, match="no groups to rearrange"):
        shuffled(data[:2], fb.stat.median_survival)
    with pytest.raises(ValueError, match="a frame for each arm"):
        shuffled(data, fb.stat.logrank, clusters=CLUSTERS)


def test_the_log_rank_test_holds_its_level_and_has_power(rng):
    arm, trials = np.tile(np.repeat([0, 1], [8, 22]), 1000), np.arange(30_000) // 30
    lives, last_seen = rng.exponential(size=30_000), rng.uniform(0, 3, 30_000)

    def rejected(lives):
        data = np.minimum(lives, last_seen), lives < last_seen, arm
        return np.mean(shuffled(data, fb.stat.logrank, by=trials, n_resamples=99).pvalue <= 0.05)

    assert rejected(lives) == pytest.approx(0.05, abs=3 * np.sqrt(0.05 * 0.95 / 1000))
    assert rejected(lives / 8**arm) > 0.8


def test_a_function_whose_times_would_part_from_their_events_is_refused():
    rng = np.random.default_rng(0)
    time, event, group = rng.exponential(size=40), rng.random(40) < 0.7, np.arange(40) % 2

    def chi_squared(time, event, group):
        return fb.stat.logrank(time, event, group)

    with pytest.raises(ValueError, match="would part them"):
        fb.permutation_test((time, event, group), chi_squared, permutation_type="pairings", rng=1)
    with pytest.raises(ValueError, match="paired=True"):
        fb.bootstrap((time, event, group), chi_squared, rng=1)


def test_times_without_censoring_may_be_shuffled_alone():
    time, score = np.random.default_rng(0).exponential(size=(2, 30))
    result = fb.permutation_test(
        (time, score),
        lambda time, score: fb.stat.concordance(time, np.ones(30), score),
        permutation_type="pairings",
        n_resamples=99,
        rng=1,
    )
    assert_allclose(result.statistic, plain.concordance(time, np.ones(30), score))
