"""Permutation tests against enumeration, and the samplers that they use."""

import itertools
import math
from collections import Counter
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest
import support
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from support import LEAST_PVALUE, OneAtATime, Plain, both_engines, case, fit_pvalue, quietly, table

import fastboot as fb
from fastboot import _core

flips = partial(fb.permutation_test, permutation_type="samples")


def seen_by_a_callable(data, **options):
    seen = []
    record = OneAtATime(lambda *samples: seen.append(tuple(map(tuple, samples))) or 0.0)
    result = fb.permutation_test(data, record, rng=0, **options)
    return result, seen[1:]


@pytest.mark.parametrize(
    ("sizes", "options", "count"),
    [
        ((3, 4), {}, 35),
        ((2, 3, 2), {}, 210),
        ((3, 4), {"strata": [0, 1, 0, 1, 1, 0, 2]}, 9),
        ((4,), {"permutation_type": "samples"}, 16),
        ((3, 3), {"permutation_type": "samples"}, 8),
        ((2, 2, 2), {"permutation_type": "samples"}, 36),
        ((4,), {"permutation_type": "pairings"}, 24),
        ((3, 3), {"permutation_type": "pairings"}, 36),
        ((5, 5), {"permutation_type": "pairings", "strata": list("ababa")}, 144),
    ],
)
def test_every_arrangement_once_or_uniformly(sizes, options, count, monkeypatch):
    data = np.split(np.arange(1, sum(sizes) + 1), np.cumsum(sizes)[:-1])
    as_sets = "permutation_type" not in options

    def tally(seen):
        return Counter(tuple(map(frozenset, each)) if as_sets else each for each in seen)

    result, seen = seen_by_a_callable(data, n_resamples=count, **options)
    assert result.exact
    assert len(seen) == len(tally(seen)) == count
    assert not seen_by_a_callable(data, n_resamples=count - 1, **options)[0].exact

    monkeypatch.setattr("fastboot._schemes.permutations._COUNTABLE", 0)
    drawn = tally(seen_by_a_callable(data, n_resamples=100 * count, **options)[1])
    assert set(drawn) == set(tally(seen))
    assert stats.chisquare(list(drawn.values())).pvalue > LEAST_PVALUE


def test_strata_keep_their_positions():
    strata = [["a", "b", "a"] * 4, ["b", "b", "a"] * 5]
    data = [np.arange(len(each)) + 100 * (np.array(each) == "b") for each in strata]
    for resample in seen_by_a_callable(data, strata=strata, n_resamples=50)[1]:
        for sample, given_sample in zip(resample, data, strict=True):
            np.testing.assert_array_equal(np.array(sample) // 100, given_sample // 100)


@pytest.mark.parametrize(
    "sizes",
    [
        [[15], [16]],
        [[16], [16]],
        [[1], [300]],
        [[2], [300]],
        [[700], [333]],
        [[50], [90], [70]],
        [[40, 3, 100], [70, 0, 30]],
        [[70_000], [70_001]],
    ],
)
def test_large_relabellings_are_uniform(sizes):
    sizes = np.array(sizes)
    n, strata = sizes.sum(), sizes.sum(axis=0)
    n_replicates = min(20_000, 10**7 // n + 300)
    counts = _core.counts(_core.Relabelling((1, 2), sizes), np.arange(n_replicates))
    counts = counts.reshape(n_replicates, len(sizes), n)
    assert (counts.sum(axis=1) == 1).all()
    assert (np.add.reduceat(counts, np.cumsum(strata) - strata, 2, dtype=int) == sizes).all()
    members, m, n = counts[:, 0, : strata[0]], sizes[0, 0], strata[0]
    assert stats.chisquare(members.sum(axis=0, dtype=float)).pvalue > LEAST_PVALUE
    law = stats.hypergeom.pmf(np.arange(m + 1), n, m, n // 2)
    for half in (members[:, : n // 2], members[:, 1::2]):
        tally = np.bincount(half.sum(axis=1, dtype=int), minlength=m + 1)
        edges = np.unique(np.r_[0, np.searchsorted(np.cumsum(law), np.arange(1, 8) / 8) + 1])[:-1]
        edges = edges if len(edges) > 1 else np.arange(m + 1)
        assert fit_pvalue(np.add.reduceat(tally, edges), np.add.reduceat(law, edges)) > LEAST_PVALUE


def f_oneway(*groups, axis):
    return stats.f_oneway(*groups, axis=axis).statistic


def median_difference(x, y, axis):
    return np.median(x, axis) - np.median(y, axis)


UNPAIRED = [
    (fb.stat.mean_difference, support.mean_difference, 2),
    (fb.stat.median_difference, median_difference, 2),
    (fb.stat.welch_t, support.welch_t, 2),
    (fb.stat.f_oneway, f_oneway, 2),
    (fb.stat.f_oneway, f_oneway, 4),
]
SINGLE = [(np.mean, np.mean, 1), (np.median, np.median, 1), (np.std, np.std, 1)]
OF_PAIRS = [(fb.stat.pearson, support.pearson, 2), (fb.stat.spearman, support.spearman, 2)]


@pytest.mark.parametrize("n", [3, 70, 2100])
@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize(
    ("kind", "compiled", "twin", "n_samples"),
    [("independent", *each) for each in UNPAIRED]
    + [("samples", *each) for each in UNPAIRED + SINGLE + OF_PAIRS]
    + [("pairings", *each) for each in [*OF_PAIRS, (fb.stat.auc, support.auc, 2), *UNPAIRED[:2]]],
)
def test_kernel_equals_numpy(kind, compiled, twin, n_samples, stratified, n, rng):
    data = rng.normal(size=(n_samples, n, 2)).round(2)
    if compiled is fb.stat.auc:
        data[0] = np.arange(n)[:, None] % 2
    strata = rng.integers(2, size=n * (n_samples if kind == "independent" else 1))
    options = {"permutation_type": kind, "n_resamples": 40, "rng": 0, "alternative": "two-sided"}
    options["strata"] = strata if stratified and kind != "samples" else None
    with quietly():
        ours, theirs = (fb.permutation_test(data, f, **options) for f in (compiled, Plain(twin)))
    assert ours.engine == "native"
    np.testing.assert_allclose(ours.statistic, theirs.statistic, atol=1e-12)
    np.testing.assert_allclose(ours.null_distribution, theirs.null_distribution, atol=1e-11)
    np.testing.assert_array_equal(ours.pvalue, theirs.pvalue)


def twins(compiled, twin):
    return pytest.mark.parametrize("statistic", [compiled, Plain(twin)], ids=["native", "python"])


@twins(fb.stat.mean_difference, support.mean_difference)
@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ([36.1, 36.5, 36.1, 36.8, 36.5], [36.9, 36.5, 36.9, 36.8, 36.8], 5 / 63),
        ([0.4, 0.5, 0.5, 0.7, 0.5], [0.9, 0.2, 0.5, 0.3, 0.7], 1),
        (np.arange(5, 9) * 1e-9, np.arange(1, 5) * 1e-9, 1 / 35),
        (np.arange(5, 9, dtype="f4") + 1e6, np.arange(1, 5, dtype="f4") + 1e6, 1 / 35),
        ([1e13, 5.1, 5.2, 5.3], [1, 2, 3, 4], 1 / 35),
    ],
)
def test_ties_are_neither_split_nor_invented(x, y, expected, statistic):
    assert fb.permutation_test((x, y), statistic).pvalue == pytest.approx(expected)


@twins(fb.stat.mean_difference, support.mean_difference)
def test_missing_value(statistic):
    data = [1, 2, np.nan, 4], [2, 3, 1, 5]
    with pytest.warns(RuntimeWarning, match="nan_policy") as caught:
        assert np.isnan(fb.permutation_test(data, statistic).pvalue)
    assert len(caught) == 1
    assert fb.permutation_test(data, statistic, nan_policy="omit").pvalue == pytest.approx(32 / 35)


@twins(fb.stat.welch_t, support.welch_t)
@pytest.mark.parametrize("adjust", [None, "max-t"])
def test_infinite_and_undefined_statistics(statistic, adjust, rng):
    x, y = rng.normal(size=(2, 6, 4))
    x[:, 2] = y[:, 2] = 1
    with np.errstate(all="ignore"):
        infinite = fb.permutation_test(([2, 2, 2], [1, 1, 1]), statistic, adjust=adjust)
        with pytest.warns(RuntimeWarning, match="undefined"):
            result = fb.permutation_test((x, y), statistic, adjust=adjust)
    assert infinite.pvalue == pytest.approx(1 / 10)
    assert np.isnan(result.pvalue).tolist() == [False, False, True, False]


def test_undefined_replicates_count_against_rejection():
    spoilt = OneAtATime(lambda x, y: np.nan if 1 in x else x.sum())
    with pytest.warns(RuntimeWarning, match="35 of 70"):
        result = fb.permutation_test(([5, 6, 7, 8], [1, 2, 3, 4]), spoilt, alternative="greater")
    assert result.pvalue == pytest.approx(36 / 70)


@twins(np.mean, np.mean)
def test_sign_flips(statistic):
    for unsigned in (np.array([3, 5, 6, 9, 12], np.uint8), np.ones(5, bool)):
        assert flips(unsigned, statistic, alternative="greater").pvalue == 1 / 32
    assert flips(np.array([-128, -1], np.int8), statistic, alternative="less").pvalue == 1 / 4
    result = flips([1] * 40 + [-1] * 24, statistic, alternative="greater", n_resamples=1e5, rng=0)
    assert not result.exact
    assert result.pvalue == pytest.approx(0.029971, abs=4 * result.monte_carlo_error)
    assert result.monte_carlo_error == pytest.approx(0.00054, rel=0.05)


def exact_mean(values):
    return Fraction(sum(values), len(values))


def exact_median(values):
    return Fraction(sorted(values)[len(values) // 2] + sorted(values)[(len(values) - 1) // 2], 2)


def exact_welch(x, y):
    """The signed square of t, which orders arrangements as t does."""
    gap = exact_mean(x) - exact_mean(y)
    error = sum(sum((v - exact_mean(s)) ** 2 for v in s) / len(s) / (len(s) - 1) for s in (x, y))
    return gap * abs(gap) / error if error else math.copysign(math.inf, gap)


EXACT = [
    (fb.stat.mean_difference, support.mean_difference, lambda x, y: exact_mean(x) - exact_mean(y)),
    (fb.stat.median_difference, median_difference, lambda x, y: exact_median(x) - exact_median(y)),
    (fb.stat.welch_t, support.welch_t, exact_welch),
]
small_samples = st.lists(st.integers(0, 12), min_size=2, max_size=5)


@settings(max_examples=400)
@given(
    small_samples,
    small_samples,
    st.sampled_from([0, -5, 361, 10**4, 10**7, 10**10]),
    st.sampled_from([1, 2, 9, 30, -3, -12, -30]),
    st.sampled_from(EXACT),
)
def test_decimal_data_against_enumeration_in_fractions(x, y, offset, digits, statistics):
    compiled, twin, exact = statistics
    pool = x + y
    if len(set(pool)) == 1 or (exact is exact_welch and len(set(pool)) == 2):
        return  # NumPy's variance of constant decimals is rounding error, and its t is arbitrary
    null = [
        exact([pool[i] for i in rows], [v for i, v in enumerate(pool) if i not in rows])
        for rows in itertools.combinations(range(len(pool)), len(x))
    ]
    data = [[float(f"{offset + value}e{-digits}") for value in sample] for sample in (x, y)]
    for side, beyond in [("less", lambda t: t <= null[0]), ("greater", lambda t: t >= null[0])]:
        for statistic in (compiled, Plain(twin)):
            pvalue = fb.permutation_test(data, statistic, alternative=side).pvalue
            assert pvalue == sum(map(beyond, null)) / len(null)


@twins(fb.stat.mean_difference, support.mean_difference)
def test_a_statistic_that_cancels_to_nothing(statistic):
    x = np.array([36.1, 36.7, 35.3, 36.9, 37.2, 36.4])
    options = {"permutation_type": "pairings", "n_resamples": 999, "rng": 0}
    for side in ("less", "greater"):
        assert fb.permutation_test((x, x[::-1]), statistic, alternative=side, **options).pvalue == 1


@both_engines
def test_mouse_data(engine):
    days = table("mouse").groupby("group").days
    data = days.get_group("treatment"), days.get_group("control")
    statistics = {"": fb.stat.mean_difference, "_welch": fb.stat.welch_t}
    for name, statistic in (statistics | {"_median": fb.stat.median_difference}).items():
        expected = case(f"mouse.perm_exact{name}")["values"]
        for side, key in [
            ("less", "less"),
            ("greater", "greater"),
            ("two-sided", "two_sided_doubled"),
        ]:
            result = fb.permutation_test(
                data, engine(statistic), n_resamples=np.inf, alternative=side
            )
            assert result.pvalue == pytest.approx(expected[key], rel=1e-12)


def test_bumpus_sparrows():
    humerus = table("bumpus").groupby("status").humerus
    data = humerus.get_group("survived"), humerus.get_group("perished")
    result = fb.permutation_test(
        data, fb.stat.student_t, alternative="greater", n_resamples=2e6, rng=0
    )
    assert result.statistic == pytest.approx(1.776998, abs=1e-6)
    assert stats.t.sf(result.statistic, 57) == pytest.approx(0.0405, abs=5e-5)
    expected = case("bumpus.perm_exact")["values"]["greater"]
    assert result.pvalue == pytest.approx(expected, abs=4 * result.monte_carlo_error)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("n", [6, 10])
def test_max_t_against_numpy(alternative, n, rng):
    x, y = rng.normal(size=(2, n, 12))
    x += np.linspace(-3, 3, 12)
    units = 10.0 ** np.arange(-6, 6)
    test = partial(fb.permutation_test, alternative=alternative, n_resamples=2000, rng=0)
    plain = test((x, y), fb.stat.mean_difference)
    result = test((x * units, y * units), fb.stat.mean_difference, adjust="max-t")

    values = np.vstack([plain.statistic, plain.null_distribution])
    counted = values[1:] if plain.exact else values
    scores = (values - counted.mean(axis=0)) / counted.std(axis=0)
    scores = {"two-sided": np.abs(scores), "less": -scores, "greater": scores}[alternative]
    order = np.argsort(scores[0])
    largest = np.maximum.accumulate(scores[-len(counted) :, order], axis=1)
    expected = np.empty(12)
    shares = np.mean(largest >= scores[0, order] - 1e-9, axis=0)
    expected[order] = np.maximum.accumulate(shares[::-1])[::-1]

    np.testing.assert_array_equal(result.unadjusted_pvalue, plain.pvalue)
    # The scales are rounded to 1 part in 10,000, which may move a replicate across a threshold.
    expected = np.maximum(expected, plain.pvalue)
    np.testing.assert_allclose(result.pvalue, expected, atol=2.01 / len(counted))
    np.testing.assert_allclose(result.null_distribution, largest[not plain.exact :, -1], atol=1e-3)


@pytest.mark.parametrize("adjust", [None, "max-t"])
def test_threads_and_batch_change_no_bit(adjust, rng):
    data = rng.normal(size=(2, 15, 40))
    for statistic in (fb.stat.welch_t, Plain(support.welch_t)):
        test = partial(fb.permutation_test, data, statistic, adjust=adjust, n_resamples=3000, rng=0)
        one, other = test(workers=1), test(workers=3, batch=7)
        np.testing.assert_array_equal(one.null_distribution, other.null_distribution)
        np.testing.assert_array_equal(one.pvalue, other.pvalue)


def test_frames_and_omitted_rows_keep_their_strata():
    a = pd.DataFrame({"y": [1, np.nan, 3, 12, 11], "site": list("uvuvv")})
    b = pd.DataFrame({"y": [2, 4, 13, 15], "site": list("uuvv")})
    gap = OneAtATime(lambda a, b: a.y.mean() - b.y.mean())
    result = fb.permutation_test((a, b), gap, strata="site", nan_policy="omit")
    expected = fb.permutation_test(
        ([1, 3, 12, 11], b.y), fb.stat.mean_difference, strata=list("uuvvuuvv")
    )
    assert len(result.null_distribution) == 36
    assert result.pvalue == expected.pvalue


X = np.arange(40.0)


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        ((X, X), {"statistic": fb.stat.pearson}, ValueError, "permutation_type='pairings'"),
        (X, {"statistic": np.mean}, ValueError, "permutation_type='samples'"),
        ((X / 7**0.5, X), {"n_resamples": np.inf}, MemoryError, r"10\^23 arrangements"),
        ((np.ones(10**6), np.ones(10**6)), {"n_resamples": np.inf}, MemoryError, "limit"),
        ((X, X), {"adjust": "sidak"}, ValueError, "`adjust`"),
        ((X, X), {"strata": X}, ValueError, "`strata` needs one value for each of 80"),
        ((X, X), {"strata": [None] + [1] * 79}, ValueError, "1 missing label"),
        ((X, X), {"strata": "site"}, ValueError, "names a column"),
        ((X, X), {"strata": X, "permutation_type": "samples"}, ValueError, "no meaning"),
        ((X, X[1:]), {"permutation_type": "samples"}, ValueError, "one length"),
    ],
)
def test_mistakes_are_named(data, options, error, message):
    with pytest.raises(error, match=message):
        fb.permutation_test(data, **{"statistic": fb.stat.mean_difference, **options})


def test_max_t_of_t_statistics_is_the_textbook_one(rng):
    data = rng.normal(size=(2, 15, 30))
    plain, result = (
        fb.permutation_test(data, fb.stat.welch_t, adjust=adjust, rng=0)
        for adjust in (None, "max-t")
    )
    top = np.abs(plain.statistic).argmax()
    reached = np.abs(plain.null_distribution).max(axis=1) >= abs(plain.statistic[top])
    assert result.pvalue[top] == (reached.sum() + 1) / 10_000


@pytest.mark.parametrize("outlier", [0, 1e13])
def test_swaps_keep_an_outlier_out_of_the_other_sample(outlier, rng):
    data = rng.normal(size=(2, 30))
    data[0, 0] += outlier
    ours, theirs = (
        flips(data, f, n_resamples=50, rng=0).null_distribution
        for f in (fb.stat.mean_ratio, Plain(lambda x, y, axis: x.mean(axis) / y.mean(axis)))
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)


def test_flips_are_fair_and_independent():
    kept = _core.counts(_core.SignFlips((1, 2), 1100, False), np.arange(20_000))[:, :1100]
    signs = 2.0 * kept - 1
    products = signs.T @ signs / np.sqrt(len(signs))
    scores = np.r_[products[np.triu_indices(1100, 1)], signs.sum(axis=0) / np.sqrt(len(signs))]
    assert 2 * stats.norm.sf(np.abs(scores).max()) * len(scores) > LEAST_PVALUE
    assert scores.std() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_exact_max_t_of_tied_medians(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 30, size=(2, 6, 3)) + np.array([[[0, 10, 40]], [[0, 0, 0]]])
    pool, rows = np.r_[x, y], np.arange(12)
    picks = [list(each) for each in itertools.combinations(rows, 6)]
    null = np.array([np.median(pool[p], 0) - np.median(np.delete(pool, p, 0), 0) for p in picks])
    scores = np.abs(null) / null.std(axis=0)
    expected = np.mean(scores.max(axis=1) >= scores[0].max() - 1e-9)
    result = fb.permutation_test(
        (x / 10 + 36, y / 10 + 36), fb.stat.median_difference, adjust="max-t"
    )
    assert result.pvalue[scores[0].argmax()] == pytest.approx(expected)


def test_max_t_ignores_a_small_change_of_units(rng):
    samples = rng.normal(size=(2, 20, 3)) + np.array([[[0.9, 0, 0]], [[0, 0, 0]]])
    samples /= samples.std(axis=(0, 1))
    first, second = (
        fb.permutation_test(samples * [c, 1, 1], fb.stat.mean_difference, adjust="max-t", rng=0)
        for c in (1, 0.9)
    )
    np.testing.assert_allclose(first.pvalue, second.pvalue, atol=2e-4)


@both_engines
@given(st.lists(st.integers(0, 6), min_size=9, max_size=9), st.sampled_from([0, 360, 10_000]))
def test_f_ties_as_in_fractions(engine, tenths, offset):
    # With equal sizes, F rises with the sum of the groups' squared totals.
    def evidence(order):
        return sum(sum(tenths[i] for i in order[g : g + 3]) ** 2 for g in (0, 3, 6))

    assume(any(len(set(tenths[g : g + 3])) > 1 for g in (0, 3, 6)))
    splits = [
        (*a, *b, *set(range(9)) - {*a, *b})
        for a in itertools.combinations(range(9), 3)
        for b in itertools.combinations(set(range(9)) - {*a}, 3)
    ]
    groups = (np.reshape(tenths, (3, 3)) + offset) / 10
    result = fb.permutation_test(groups, engine(fb.stat.f_oneway), alternative="greater")
    assert result.pvalue == pytest.approx(
        np.mean([evidence(s) >= evidence(range(9)) for s in splits])
    )


@given(st.lists(st.integers(360, 370), min_size=10, max_size=10))
def test_float32_decimals_tie(tenths):
    single, double = (
        fb.permutation_test(values, fb.stat.mean_difference).pvalue
        for values in (np.float32(np.reshape(tenths, (2, 5)) / 10), np.reshape(tenths, (2, 5)))
    )
    assert single == double


def test_reordering_whole_rows_warns(rng):
    frame = pd.DataFrame(rng.normal(size=(12, 2)), columns=["x", "y"])
    with pytest.warns(RuntimeWarning, match="two samples"):
        fb.permutation_test(frame, lambda d: d.x.corr(d.y), permutation_type="pairings")


@pytest.mark.parametrize("n", [511, 512, 1023, 1025, 5000])
def test_tabulated_sign_flips_equal_numpy(n, rng):
    x = rng.normal(1, size=n)
    ours, theirs = (
        fb.permutation_test((x,), each, permutation_type="samples", n_resamples=37, rng=0)
        for each in (np.mean, Plain(np.mean))
    )
    np.testing.assert_allclose(ours.null_distribution, theirs.null_distribution, atol=1e-14)


@pytest.mark.parametrize("outlier", [3003, 100_003, 10_000_003])
@pytest.mark.parametrize("statistic", [fb.stat.mean_ratio, fb.stat.student_t])
def test_ties_beside_an_outlier(statistic, outlier, rng):
    # Both statistics rise with the first group's total.
    for tenths in rng.integers(1, 7, size=(20, 12)):
        tenths[rng.integers(12)] = outlier
        totals = np.sum(list(itertools.combinations(tenths, 4)), axis=1)
        result = fb.permutation_test(np.split(tenths / 10, [4]), statistic, alternative="greater")
        assert result.pvalue == pytest.approx(np.mean(totals >= totals[0]))


def test_f_has_one_tail():
    groups = [1, 5, 9, 12], [2, 4, 10, 11.1], [0, 6, 8, 13]  # their means are all but equal
    rvs = [np.random.default_rng(0).normal] * 3
    for result in (
        fb.permutation_test(groups, fb.stat.f_oneway, rng=1),
        fb.bootstrap_test(groups, fb.stat.f_oneway, null="pooled", rng=1),
        fb.monte_carlo_test(groups, rvs, fb.stat.f_oneway),
    ):
        assert (result.alternative, result.pvalue > 0.99) == ("greater", True)
    assert (
        fb.permutation_test(groups, fb.stat.f_oneway, alternative="two-sided", rng=1).pvalue < 0.02
    )


def test_f_of_many_groups(rng):
    groups = list(rng.normal(size=(400, 3)))
    result = fb.permutation_test(groups, fb.stat.f_oneway, n_resamples=3, rng=1)
    assert (result.engine, result.statistic) == (
        "native",
        pytest.approx(stats.f_oneway(*groups)[0]),
    )


def variance_difference(x, y, axis):
    return x.var(axis) - y.var(axis)


@pytest.mark.parametrize("scale", [1, 0.1, 0.7])
@pytest.mark.parametrize("size", [10, 13])
@pytest.mark.parametrize(
    "statistic",
    [fb.stat.f_oneway, variance_difference, lambda x, y: (x.mean() - y.mean()) ** 2],
    ids=["F", "variances", "square"],
)
def test_ties_of_sparse_counts(statistic, size, scale):
    """Most replicates are one value but for rounding. Real steps are above 1e-6."""
    x = scale * np.random.default_rng(size).poisson(np.linspace(0.15, 0.7, 600), (20, 600))
    options = {"n_resamples": 499, "alternative": "greater", "rng": 0}
    with quietly():
        result = fb.permutation_test((x[:size], x[size:]), statistic, **options)
    below = np.sum(result.null_distribution < result.statistic - 1e-9, axis=0)
    defined = ~np.isnan(result.statistic)
    np.testing.assert_allclose(result.pvalue[defined], (500 - below[defined]) / 500)


def test_the_least_possible_f_has_a_pvalue_of_one():
    groups = [1, 0, 0, 1, 1, 0, 0, 1, 0, 0, 1, 0, 1], [1, 0, 1, 0, 1, 0, 1]
    assert fb.permutation_test(groups, fb.stat.f_oneway, n_resamples=np.inf).pvalue == 1


def test_a_column_with_no_values_at_all_is_named():
    data = support.normal(2, 6, 3)
    data[..., 0] = np.nan
    with pytest.raises(ValueError, match="omitted from column"):
        fb.permutation_test(data, fb.stat.welch_t, nan_policy="omit")
