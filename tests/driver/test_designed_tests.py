"""Tests of clusters and groups, many tests at once, and exact p-values beyond enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import OneAtATime, design_case, engines, mean_difference, normal, table

import fastboot as fb
from fastboot._driver import permutation

LABELS = np.repeat(np.arange(7), [1, 3, 2, 4, 1, 2, 3])
Y = normal(16) + LABELS / 3


@engines
@pytest.mark.parametrize("statistic", [mean_difference, lambda x, y: np.median(x) - np.median(y)])
@pytest.mark.parametrize("strata", [None, LABELS % 2])
def test_clusters_move_whole(engine, statistic, strata):
    chosen = [
        e
        for e in itertools.combinations(range(7), 3)
        if strata is None or sum(k % 2 for k in e) == 1
    ]
    expected = [statistic(Y[np.isin(LABELS, e)], Y[~np.isin(LABELS, e)]) for e in chosen]
    result = fb.permutation_test((Y[:6], Y[6:]), engine(statistic), clusters=LABELS, strata=strata)
    assert_allclose(np.sort(result.null_distribution), np.sort(expected))


@engines
def test_clusters_flip_whole(engine):
    expected = [
        np.mean(Y * np.array(signs)[LABELS]) for signs in itertools.product([1, -1], repeat=7)
    ]
    result = fb.permutation_test(Y, engine(np.mean), permutation_type="samples", clusters=LABELS)
    assert_allclose(np.sort(result.null_distribution), np.sort(expected))


def test_a_cluster_in_two_arms_is_refused():
    with pytest.raises(ValueError, match="more than one sample"):
        fb.permutation_test((Y[:5], Y[5:]), mean_difference, clusters=LABELS)


@pytest.mark.parametrize("test", [fb.permutation_test, fb.bootstrap_test])
def test_groups_and_dicts(test):
    x, y = normal(2, 60)
    x[:30] += 2
    statistics = {"mean": fb.stat.mean_difference, "median": fb.stat.median_difference}
    result = test(
        (x, y), statistics, by=np.tile(np.repeat(["hit", "miss"], 30), 2), adjust="holm", rng=0
    )
    assert result["hit"].pvalue.max() < 0.01 < result["miss"].pvalue.min()
    assert result["hit", "mean"].statistic == pytest.approx(x[:30].mean() - y[:30].mean())


@pytest.mark.parametrize("scheme", [fb.Cluster(np.arange(90) // 3), fb.Survey(np.arange(1, 91))])
def test_a_test_under_a_scheme_agrees_with_its_interval(scheme):
    x = normal(90)
    low = fb.bootstrap(x, np.mean, scheme=scheme, rng=0).confidence_interval.low
    assert fb.bootstrap_test(x, np.mean, value=low, scheme=scheme, rng=0).pvalue == pytest.approx(
        0.05, abs=1e-3
    )


def test_adjustments_of_a_fixed_number_of_resamples():
    data = normal(2, 12, 30) + np.linspace(0, 1.5, 30) * [[[1]], [[0]]]
    options = {"n_resamples": 999, "rng": 0}
    plain = fb.permutation_test(data, fb.stat.welch_t, **options).pvalue
    result = fb.permutation_test(data, fb.stat.welch_t, adjust="fdr", **options)
    assert_allclose(result.unadjusted_pvalue, plain)
    assert_allclose(result.pvalue, stats.false_discovery_control(plain))


@pytest.mark.parametrize("adjust", ["fdr", "holm"])
def test_a_few_effects_stand_out_among_thousands(adjust):
    data = normal(2, 20, 5000)
    data[0, :, :10] += 2.5
    found = fb.permutation_test(data, fb.stat.welch_t, adjust=adjust, rng=0).pvalue < 0.05
    assert found[:10].sum() >= 9
    assert found[10:].sum() <= 3


def test_tooth_growth_as_in_r():
    teeth = table("toothgrowth")
    doses = [teeth["len"][teeth.dose == dose] for dose in (0.5, 1)]
    result = fb.permutation_test(doses, mean_difference, n_resamples=np.inf)
    assert result.pvalue == pytest.approx(design_case("tooth_dose_exact_p")["pvalue"], rel=1e-7)
    assert result.probabilities @ result.null_distribution == pytest.approx(0, abs=1e-9)
    assert "exact over all arrangements" in str(result)
    result.plot().figure.clear()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["independent", "strata", "pairs", "signs"]),
    st.sampled_from(["less", "greater", "two-sided"]),
    st.integers(2, 8),
)
def test_convolution_equals_enumeration(seed, kind, alternative, n):
    x, y = np.round(normal(2, 9, 2, seed=seed) + 0.3, seed % 3)
    data, options = (x[:n], y[:6]), {"alternative": alternative, "n_resamples": np.inf}
    if kind == "strata":
        options["strata"] = np.arange(n + 6) % 2
    elif kind != "independent":
        data, options["permutation_type"] = (x, y) if kind == "pairs" else (x,), "samples"
    statistic = OneAtATime(lambda a, b=0: np.mean(b) - 3 * a.mean())
    if kind == "pairs":
        statistic = mean_difference
    listed = fb.permutation_test(data, statistic, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(permutation, "MOST_LISTED", 0)
        summed = fb.permutation_test(data, statistic, **options)
    assert summed.probabilities is not None
    assert_allclose(summed.pvalue, listed.pvalue)


@pytest.mark.parametrize(
    ("data", "statistic"),
    [(normal(2, 30), mean_difference), (np.round(normal(2, 30), 1), fb.stat.welch_t)],
)
def test_what_is_no_sum_of_decimals_is_refused(data, statistic):
    with pytest.raises(MemoryError, match="difference of means"):
        fb.permutation_test(data, statistic, n_resamples=np.inf)


@pytest.mark.parametrize("name", ["strata", "by"])
def test_labels_in_another_order_than_the_samples_are_refused(name):
    whole = pd.DataFrame({"g": list("aabb") * 4, "y": Y})
    a, b = whole[::2], whole[1::2]
    with pytest.raises(ValueError, match="one for each sample"):
        fb.permutation_test((a.y, b.y), mean_difference, **{name: whole.g})
    found = fb.permutation_test((a.y, b.y), mean_difference, **{name: (a.g, b.g)})
    assert_allclose(
        found.pvalue,
        fb.permutation_test((a.y, b.y), mean_difference, **{name: [*a.g, *b.g]}).pvalue,
    )


def test_under_a_scheme_a_t_still_tests_the_difference():
    options = {"value": 1, "scheme": fb.Cluster(np.arange(60) // 3), "rng": 0}
    t, gap = (
        fb.bootstrap_test(normal(2, 30), e, **options) for e in (fb.stat.welch_t, mean_difference)
    )
    assert t.pvalue == pytest.approx(gap.pvalue)


def test_exact_pvalues_of_a_dict_and_of_float32():
    x, y = np.round(normal(2, 50) + 20, 1)
    expected = fb.permutation_test((x, y), mean_difference, n_resamples=np.inf).pvalue
    narrow = x.astype(np.float32), y.astype(np.float32)
    found = fb.permutation_test(narrow, {"gap": fb.stat.mean_difference}, n_resamples=np.inf)
    assert found["gap"].pvalue == pytest.approx(expected)


@pytest.mark.parametrize("statistic", [lambda a, b: a.max(), lambda a, b: np.minimum(a, 5).mean()])
def test_what_is_a_sum_only_near_the_middle_is_refused(statistic):
    a, b = np.r_[np.zeros(8), 1, 1], np.r_[np.zeros(3000), np.ones(10), 200]
    with pytest.raises(MemoryError, match="difference of means"):
        fb.permutation_test((a, b), statistic, n_resamples=np.inf)


def test_a_distance_is_refused_under_max_t_too():
    with pytest.raises(ValueError, match="never below 0"):
        fb.bootstrap_test(normal(2, 20), lambda a, b: abs(a.mean() - b.mean()), adjust="max-t")


def test_a_statistic_that_ignores_the_arrangement_warns():
    frame = pd.DataFrame({"y": Y, "arm": np.arange(16) // 8})

    def lift(a, b):
        return pd.concat([a, b]).groupby("arm").y.mean().diff().iloc[1]

    with pytest.warns(RuntimeWarning, match="moves with the rows"):
        fb.permutation_test((frame[:8], frame[8:]), lift, n_resamples=30, rng=0)


def test_a_value_for_t_in_a_dict_is_refused():
    with pytest.raises(ValueError, match="data's units"):
        fb.bootstrap_test((Y, Y), {"t": fb.stat.welch_t}, value=1)


def test_tied_medians_of_frames_do_not_warn():
    a, b = (pd.DataFrame({"y": np.r_[np.zeros(20), np.ones(k)]}) for k in (2, 3))
    found = fb.permutation_test((a, b), lambda a, b: a.y.median() - b.y.median(), n_resamples=30)
    assert found.pvalue == 1


def test_many_tests_stop_at_a_hundred_resamples_for_each():
    x, y = np.random.default_rng(0).normal(size=(2, 20, 100))
    x[:, 0] += 3
    assert "adjusted, 9,999 resamples" in str(
        fb.permutation_test((x, y), fb.stat.welch_t, adjust="fdr", rng=1)
    )


@pytest.mark.parametrize("statistic", [fb.stat.student_t, fb.stat.welch_t])
@pytest.mark.parametrize("sizes", [(14, 14), (11, 17)])
def test_later_rounds_give_the_pvalues_of_a_whole_run(statistic, sizes, rng):
    """They keep no replicates, and may count a difference of means in place of t."""
    x, y = (rng.normal(size=(n, 250)) for n in sizes)
    x[:, :5] = 1.5 + 2 * x[:, :5]
    in_rounds = fb.permutation_test((x, y), statistic, adjust="fdr", rng=0).unadjusted_pvalue
    whole = fb.permutation_test((x[:, :5], y[:, :5]), statistic, n_resamples=99_999, rng=0).pvalue
    is_retested = in_rounds[:5] < 0.01
    assert is_retested.any()
    np.testing.assert_array_equal(in_rounds[:5][is_retested], whole[is_retested])
