"""`test.interval()` holds the shifts that the test does not reject."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import OneAtATime, design_case, normal

import fastboot as fb

X, Y = normal(18) + 1, normal(23, seed=1) * 1.2
TREATMENT, CONTROL = [94, 197, 16, 38, 99, 141, 23], [52, 104, 146, 10, 50, 31, 40, 27, 46]


def median_difference(x, y):
    return np.median(x) - np.median(y)


@pytest.mark.parametrize(
    "statistic", [fb.stat.mean_difference, lambda x, y: x.sum() * 9 - y.sum() * 7]
)
def test_the_mouse_interval_is_rs(statistic):
    expected = design_case("mouse_shift_interval", "models.json")
    low, high = fb.permutation_test((TREATMENT, CONTROL), statistic, n_resamples=np.inf).interval()
    assert (low, high) == pytest.approx((expected["low"], expected["high"]), abs=1e-5)


CASES = {
    "means": ((X, Y), fb.stat.mean_difference, {}),
    "reversed": ((X, Y), lambda x, y: y.mean() - x.mean(), {}),
    "student": ((X, Y), fb.stat.student_t, {}),
    "welch": ((X, Y), fb.stat.welch_t, {}),
    "medians": ((X, Y), median_difference, {}),
    "reversed medians": ((X, Y), lambda x, y: median_difference(y, x), {"alternative": "less"}),
    "called": ((X, Y), OneAtATime(median_difference), {}),
    "one-sided": ((X, Y), fb.stat.mean_difference, {"alternative": "greater"}),
    "strata": ((X, Y), fb.stat.mean_difference, {"strata": np.arange(41) % 3}),
    "clusters": ((X, Y), fb.stat.mean_difference, {"clusters": np.r_[0:18, 30:53] // 3}),
    "t of clusters": ((X, Y), fb.stat.student_t, {"clusters": np.r_[0:18, 30:53] // 3}),
    "pairs": ((X, Y[:18]), lambda x, y: np.mean(x - y), {"permutation_type": "samples"}),
    "signs": ((X + 1000,), np.mean, {"permutation_type": "samples"}),
    "trimmed": ((X,), lambda x: stats.trim_mean(x, 0.2), {"permutation_type": "samples"}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_test_rejects_just_outside_and_not_just_inside(name):
    (first, *others), statistic, options = CASES[name]
    sign = -1 if name.startswith("reversed") else 1

    def run(shift):
        data = first - sign * shift, *others
        return fb.permutation_test(data, statistic, n_resamples=999, rng=0, **options)

    limits = run(0).interval(0.9)
    assert np.isfinite(limits).sum() == (1 if "alternative" in options else 2)
    for limit, outwards in zip(limits, (-1e-6, 1e-6), strict=True):
        if np.isfinite(limit):
            assert run(limit + outwards).pvalue <= 0.1 < run(limit - outwards).pvalue


def test_ranks_give_the_interval_of_hodges_and_lehmann():
    x, y = X[:6], Y[:7]
    law = np.bincount(
        fb.permutation_test((x, y), lambda x, y: (x[:, None] > y).sum()).null_distribution.astype(
            int
        )
    )
    n_outside = np.count_nonzero(np.cumsum(law) / law.sum() <= 0.025)
    assert n_outside == 7  # tables give 6 as the critical value of U for 6 and 7 rows
    differences = np.sort(np.subtract.outer(x, y), axis=None)
    test = fb.permutation_test((x, y), lambda x, y: stats.mannwhitneyu(x, y).statistic)
    np.testing.assert_allclose(test.interval(), differences[[n_outside - 1, -n_outside]], atol=1e-7)


@pytest.mark.parametrize("statistic", [fb.stat.mean_difference, fb.stat.welch_t])
def test_columns_and_groups_have_their_own_intervals(statistic):
    x, y = (pd.DataFrame({"u": v, "v": v**3}) for v in (X, Y))
    test = fb.permutation_test((x, y), statistic, n_resamples=499, rng=0)
    alone = fb.permutation_test((x.v, y.v), statistic, n_resamples=499, rng=0)
    np.testing.assert_allclose(test["v"].interval(), alone.interval())
    by = np.arange(18) % 3, np.arange(23) % 3
    grouped = fb.permutation_test((X, Y), statistic, by=by)
    np.testing.assert_allclose(
        grouped[1].interval(), fb.permutation_test((X[1::3], Y[1::3]), statistic).interval()
    )


def test_a_dict_of_statistics():
    both = {"means": fb.stat.mean_difference, "medians": median_difference}
    test = fb.permutation_test((X, Y), both, n_resamples=499, rng=0)
    for name, statistic in both.items():
        alone = fb.permutation_test((X, Y), statistic, n_resamples=499, rng=0)
        np.testing.assert_allclose(test[name].interval(), alone.interval(), atol=1e-7)


def test_large_samples_and_tables_come_near_students_interval(rng):
    values, counts = np.arange(6.0), rng.integers(1000, 3000, size=(2, 6))
    long = [values.repeat(each) for each in counts]
    expected = stats.ttest_ind(*long).confidence_interval()
    for test in (
        fb.permutation_test(long, fb.stat.mean_difference, rng=0),
        fb.permutation_test((values, values), fb.stat.welch_t, frequencies=list(counts), rng=0),
    ):
        np.testing.assert_allclose(test.interval(), expected, atol=0.03 * np.ptp(expected))


def test_too_few_arrangements_reject_nothing():
    for statistic in fb.stat.mean_difference, median_difference:
        assert fb.permutation_test((X[:3], Y[:3]), statistic).interval() == (-np.inf, np.inf)


def test_a_later_change_in_the_data_changes_nothing():
    x = X.copy()
    test = fb.permutation_test((x, Y), fb.stat.mean_difference, rng=0)
    before = test.interval()
    x += 5
    assert test.interval() == before


def test_refusals_give_the_reason():
    frame, difference = pd.DataFrame({"x": X, "arm": X > 1}), fb.stat.mean_difference
    test = fb.permutation_test
    for result, reason in [
        (test((X, Y), lambda x, y: x.var() - y.var()), "one direction"),
        (test((X, Y), lambda x, y: abs(x.mean() - y.mean())), "one direction"),
        (test((X, Y), fb.stat.f_oneway), "one direction"),
        (test((X + 50, Y + 50), lambda x, y: x.mean() / y.mean()), "shifted alike"),
        (test((X, Y, X), fb.stat.f_oneway), "more than two"),
        (test((X, X**2), fb.stat.pearson, permutation_type="pairings"), "pairings"),
        (test((X > 1, Y > 1), difference), "only two values"),
        (test(frame, lambda d: d.x[d.arm].mean(), permute="arm"), "which column"),
        (test((np.c_[X, X], np.c_[Y, Y]), difference, adjust="holm"), "`adjust`"),
        (fb.bootstrap_test((X, Y), difference), "only `permutation_test`"),
        (pickle.loads(pickle.dumps(test((X, Y), difference))), "stored result"),
    ]:
        with pytest.raises(ValueError, match=f"no interval, since .*{reason}"):
            result.interval()
