"""`permute=` shuffles a column of one frame, and tests take tables of frequencies."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from support import LEAST_PVALUE, OneAtATime, fit_pvalue

import fastboot as fb

K = {"n_resamples": 200, "rng": 0}


def trial(n=96, seed=0):
    rng = np.random.default_rng(seed)
    school = rng.permutation(np.arange(n) % (n // 4 + 1))
    d = pd.DataFrame({"school": school, "site": school % 2, "x": rng.normal(size=n)})
    d["arm"] = np.array(["a", "b", "c"])[school % 3]
    d["treated"] = school % 5 < 2
    d["y"] = d.x + rng.normal(size=n)
    return d.set_axis(rng.permutation(n) + 100)


def lift(d):
    return d["y"][d["treated"]].mean() - d["y"][~d["treated"]].mean()


def adjusted(d):
    design = np.column_stack([np.ones(len(d)), d.treated, d.x])
    return np.linalg.lstsq(design, d.y.to_numpy())[0][1]


FUNCTIONS = {
    "lift": ("treated", lift),
    "adjusted": ("treated", adjusted),
    "medians": ("arm", lambda d: d.groupby("arm").y.median()),
    "spread": ("arm", lambda d: d.groupby("arm").y.mean().var()),
    "two columns": (["arm", "treated"], lambda d: d.y[(d.arm == "a") & d.treated].sum()),
}
DESIGNS = [{}, {"strata": "site"}, {"clusters": "school"}, {"strata": "site", "clusters": "school"}]


@pytest.mark.parametrize("design", DESIGNS, ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_compiled_as_called(name, design):
    column, function = FUNCTIONS[name]
    compiled, called = (
        fb.permutation_test(trial(), f, permute=column, **design, **K)
        for f in (function, OneAtATime(function))
    )
    assert (compiled.engine, called.engine) == ("native", "python")
    np.testing.assert_allclose(compiled.null_distribution, called.null_distribution, atol=1e-10)


@pytest.mark.parametrize("design", DESIGNS[:2], ids=str)
@pytest.mark.parametrize(
    "function",
    [
        lambda d: d.x.corr(d.y),
        lambda d: (d.x * d.y).mean(),
        lambda d: d.x[d.treated].mean(),
        lambda d: stats.spearmanr(d["x"], d["y"]).statistic,
    ],
)
def test_a_column_of_many_values_compiles_too(function, design):
    compiled, called = (
        fb.permutation_test(trial(), f, permute="x", **design, **K)
        for f in (function, OneAtATime(function))
    )
    assert (compiled.engine, called.engine) == ("native", "python")
    np.testing.assert_allclose(compiled.null_distribution, called.null_distribution, atol=1e-10)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
@pytest.mark.parametrize("column", ["arm", "dose"])
def test_only_that_column_moves_and_as_the_design_allows(column, design):
    d, seen = trial(400), []
    d["dose"] = np.sqrt(d.school)

    def record(frame):
        seen.append(frame.copy())
        return frame.y[frame[column] == d[column].iloc[0]].sum()

    fb.permutation_test(d, record, permute=column, **design, **K)
    units = ["school"] if "clusters" in design else list(d)
    within = ["site"] if "strata" in design else []
    counts = d.drop_duplicates(units).value_counts([*within, column]).sort_index()
    for frame in seen[-20:]:
        pd.testing.assert_frame_equal(frame.drop(columns=column), d.drop(columns=column))
        assert not frame[column].equals(d[column])
        assert (
            frame.drop_duplicates(units).value_counts([*within, column]).sort_index().equals(counts)
        )
        assert "clusters" not in design or frame.groupby("school")[column].nunique().max() == 1


def test_exact_against_a_listing():
    d = pd.DataFrame({"y": [3.0, 1, 4, 1, 5, 9, 2], "dose": [0, 0, 1, 1, 1, 3, 3]})
    listed = [d.y @ np.array(doses) for doses in set(itertools.permutations(d.dose))]
    result = fb.permutation_test(d, lambda d: (d.y * d.dose).sum(), permute="dose")
    assert result.exact
    np.testing.assert_allclose(np.sort(result.null_distribution), np.sort(listed))


def test_polars_missing_values_and_groups():
    d = trial()
    function = lambda d: d.filter(pl.col("treated"))["y"].mean()  # noqa: E731
    of_polars = fb.permutation_test(pl.from_pandas(d), function, permute="treated", **K)
    of_pandas = fb.permutation_test(d, lambda d: d.y[d.treated].mean(), permute="treated", **K)
    np.testing.assert_allclose(of_polars.null_distribution, of_pandas.null_distribution)
    gaps = d.assign(y=d.y.mask(d.x > 1))
    omitted = fb.permutation_test(gaps, lift, permute="treated", nan_policy="omit", **K)
    assert omitted.pvalue == fb.permutation_test(gaps.dropna(), lift, permute="treated", **K).pvalue
    by_site = fb.permutation_test(d, lift, permute="treated", by="site", **K)
    assert by_site[1].statistic == pytest.approx(lift(d[d.site == 1]))


def hypergeometric_fit(events_in_arm, n, n_events, n_arm):
    """The p-value of a test that the counts have that distribution, in ten bins."""
    law = stats.hypergeom(n, n_events, n_arm)
    edges = np.unique(law.ppf(np.linspace(0.1, 0.9, 9)))
    observed = np.bincount(np.searchsorted(edges, np.rint(events_in_arm)), minlength=len(edges) + 1)
    return fit_pvalue(observed, np.diff(np.r_[0, law.cdf(edges), 1]))


TABLE = pd.DataFrame({"treated": [True, True, False, False], "y": [1, 0, 1, 0]})
COUNTS = np.array([300, 9700, 800, 19200])


def test_events_in_an_arm_are_hypergeometric_however_the_data_is_held():
    options = {"n_resamples": 20_000, "rng": 0}
    events = lambda d: d.y[d.treated].sum()  # noqa: E731
    long = TABLE.loc[TABLE.index.repeat(COUNTS)]
    results = [
        fb.permutation_test(long, events, permute="treated", **options),
        fb.permutation_test(TABLE, events, permute="treated", frequencies=COUNTS, **options),
        fb.permutation_test(
            ([1, 0], [1, 0]), lambda x, y: x.sum(), frequencies=np.split(COUNTS, 2), **options
        ),
    ]
    for result in results:
        assert (result.statistic, result.engine) == (300, "native")
        assert hypergeometric_fit(result.null_distribution, 30_000, 1100, 10_000) > LEAST_PVALUE


VALUES = np.array([-2.0, -1, 0.5, 1, 3, 7])
FIRST, SECOND = np.array([[900, 1, 3000, 2000, 0, 40], [2000, 2500, 1, 900, 700, 3]])
RANKS = lambda x, y: stats.mannwhitneyu(x, y).statistic  # noqa: E731
STRATA = np.arange(6) % 2


@pytest.mark.parametrize(
    ("test", "statistic", "options"),
    [
        (fb.permutation_test, fb.stat.welch_t, {}),
        (fb.permutation_test, fb.stat.welch_t, {"strata": (STRATA, STRATA)}),
        (fb.permutation_test, RANKS, {}),
        (fb.permutation_test, lambda x, y: x[x > np.median(x)].mean() - y.std(), {}),
        (fb.bootstrap_test, fb.stat.mean_difference, {"null": "pooled"}),
        (fb.bootstrap_test, fb.stat.mean_difference, {"null": "first"}),
        (fb.bootstrap_test, fb.stat.mean_difference, {}),
    ],
)
def test_two_tables_are_like_their_observations(test, statistic, options):
    frequencies = FIRST, SECOND
    table = test((VALUES, VALUES), statistic, frequencies=frequencies, rng=0, **options)
    if "strata" in options:
        options = {"strata": [STRATA.repeat(each) for each in frequencies]}
    long = test([VALUES.repeat(each) for each in frequencies], statistic, rng=1, **options)
    assert table.statistic == pytest.approx(long.statistic)
    nulls = (np.round(result.null_distribution, 9) for result in (table, long))
    assert stats.ks_2samp(*nulls).pvalue > LEAST_PVALUE


@pytest.mark.parametrize("kind", ["samples", "pairings"])
def test_a_table_of_pairs_is_like_its_observations(kind):
    pairs, counts = (VALUES, VALUES**2 % 3), FIRST + SECOND
    statistic = fb.stat.mean_difference if kind == "samples" else fb.stat.pearson
    options = {"permutation_type": kind, "n_resamples": 2000}
    table = fb.permutation_test(pairs, statistic, frequencies=counts, rng=0, **options)
    long = fb.permutation_test([x.repeat(counts) for x in pairs], statistic, rng=1, **options)
    assert table.statistic == pytest.approx(long.statistic)
    nulls = (np.round(result.null_distribution, 9) for result in (table, long))
    assert stats.ks_2samp(*nulls).pvalue > LEAST_PVALUE


def test_a_small_table_gives_fishers_exact_test():
    counts = [[3, 1], [1, 5]]
    options = {"frequencies": counts, "alternative": "greater"}
    result = fb.permutation_test(([1, 0], [1, 0]), fb.stat.mean_difference, **options)
    assert result.pvalue == pytest.approx(stats.fisher_exact(counts, "greater").pvalue)


def test_simulations_have_the_tables_number_of_observations():
    result = fb.monte_carlo_test([0, 1], lambda size: np.ones(size), np.sum, frequencies=[3, 4])
    assert (result.statistic, set(result.null_distribution)) == (4, {7})


def test_refusals_name_their_cause():
    d = trial()
    for data, statistic, options, message in [
        (d, lift, {"permute": "group"}, "column 'group' that the frame does not have"),
        ((d.x, d.y), np.subtract, {"permute": "x"}, "one DataFrame"),
        (d, lift, {"permute": d.arm}, "name of a column"),
        (d, lift, {"permute": "arm", "permutation_type": "pairings"}, "no `permutation_type`"),
        (d, lift, {"permute": "arm", "clusters": "site"}, "varies within"),
        (d[["x", "y"]], fb.stat.pearson, {"permute": "x"}, "function of the whole frame"),
        (TABLE, lift, {"permute": "treated", "frequencies": [10**9] * 4}, "add up to under"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            fb.permutation_test(data, statistic, **options)
    with pytest.warns(RuntimeWarning, match="may not read the column"):
        fb.permutation_test(d, lift, permute="arm", **K)


def test_a_missing_label_is_not_shuffled_as_a_group():
    frame = pd.DataFrame({"y": np.arange(12.0), "arm": ["a", "b", None] * 4})

    def difference(d):
        return d.y[d.arm == "b"].mean() - d.y[d.arm == "a"].mean()

    with pytest.raises(ValueError, match="`permute` has missing values"):
        fb.permutation_test(frame, difference, permute="arm")
    omitted = fb.permutation_test(frame, difference, permute="arm", nan_policy="omit")
    assert omitted.pvalue == fb.permutation_test(frame.dropna(), difference, permute="arm").pvalue


@pytest.mark.parametrize("adjust", ["Holm", "FDR", "Max-T"])
def test_an_adjustment_may_have_capitals(adjust):
    samples = np.random.default_rng(0).normal(size=(2, 9, 5)) + np.array([1, 0])[:, None, None]
    given, lower = (
        fb.permutation_test(tuple(samples), fb.stat.welch_t, adjust=name, n_resamples=999, rng=0)
        for name in (adjust, adjust.lower())
    )
    np.testing.assert_array_equal(given.pvalue, lower.pvalue)
