"""Programs written for SciPy keep working when only the import changes."""

import dataclasses
import pickle
import sys

import array_api_strict
import joblib
import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
import xarray
from scipy import stats
from support import mean_difference, normal

import fastboot as fb

X, Y = normal(2, 30)
K = {"n_resamples": 99, "rng": 1}


def replicates(count, earlier=None, **options):
    return fb.bootstrap((X,), np.mean, n_resamples=count, bootstrap_result=earlier, **options)


@pytest.fixture
def global_state():
    bits = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.MT19937())
    yield
    np.random.set_bit_generator(bits)


@pytest.mark.usefixtures("global_state")
def test_a_global_seed_repeats_a_program():
    def program():
        np.random.seed(3)  # noqa: NPY002
        tested = fb.permutation_test((X, Y), mean_difference, n_resamples=99)
        return [replicates(99).bias, replicates(99).bias, tested.null_distribution[0]]

    first = program()
    assert first == program()
    assert first[0] != first[1]


@pytest.mark.usefixtures("global_state")
def test_without_a_seed_the_global_state_is_left_alone():
    before = pickle.dumps(np.random.get_bit_generator().state)
    assert replicates(99).bias != replicates(99).bias
    assert pickle.dumps(np.random.get_bit_generator().state) == before


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"rng": 5},
        lambda: {"rng": np.random.default_rng(5)},
        lambda: {"rng": np.random.PCG64(5)},
        lambda: {"random_state": 5},
        lambda: {"random_state": np.random.RandomState(5)},
    ],
)
def test_the_same_rng_goes_on_with_the_stream(make):
    own, whole = make(), replicates(90, **make()).bootstrap_distribution
    second = pickle.loads(pickle.dumps(replicates(30, replicates(30, **own), **own)))
    for options in (own, make(), {}):
        assert np.array_equal(replicates(30, second, **options).bootstrap_distribution, whole)


@pytest.mark.parametrize("method", ["BCa", "studentized"])
@pytest.mark.parametrize("by", [None, np.arange(30) % 2])
def test_another_rng_gives_new_replicates(method, by):
    options = {"method": method, "by": by}
    first, whole = (replicates(count, rng=5, **options) for count in (40, 80))
    a, b = (replicates(40, first, rng=seed, **options) for seed in (6, 7))
    assert np.array_equal(a.bootstrap_distribution[..., :40], first.bootstrap_distribution)
    new = [each.bootstrap_distribution[..., 40:] for each in (a, b, whole)]
    assert len(np.unique(new)) == np.size(new)
    longer = replicates(80, first, rng=6, **options).bootstrap_distribution
    assert np.array_equal(replicates(40, a, **options).bootstrap_distribution, longer)
    with pytest.raises(ValueError, match="other data"):
        fb.bootstrap((Y,), np.mean, bootstrap_result=first, rng=6, **options)


def test_results_are_records():
    result = replicates(99)
    record = dataclasses.asdict(result)
    assert list(record)[:3] == [
        each.name for each in dataclasses.fields(stats.bootstrap((X,), np.mean))
    ]
    assert record["confidence_interval"] == result.confidence_interval
    assert pd.DataFrame([result, result])["standard_error"][1] == result.standard_error
    tested = fb.permutation_test((X, Y), mean_difference, **K)
    assert dataclasses.asdict(tested)["pvalue"] == tested.pvalue


LONG = pd.DataFrame({"g": ["a"] * 30 + ["b"] * 30, "v": np.r_[X, Y]})


@pytest.mark.parametrize(
    "data",
    [
        {0: X, 1: Y}.values(),
        LONG.groupby("g").v.apply(np.array),
        LONG.groupby("g").v.apply(list),
        (LONG.v[LONG.g == "a"], LONG.v[LONG.g == "b"]),
        (xarray.DataArray(X), xarray.DataArray(Y).chunk(10)),
        xarray.DataArray([X, Y]),
        (array_api_strict.asarray(X), array_api_strict.asarray(Y)),
    ],
)
@pytest.mark.parametrize("kind", ["independent", "samples"])
def test_other_containers_of_samples(data, kind):
    ours, theirs = (
        fb.permutation_test(each, mean_difference, permutation_type=kind, **K)
        for each in (data, (X, Y))
    )
    assert np.array_equal(ours.null_distribution, theirs.null_distribution)
    assert (
        fb.bootstrap(data, mean_difference, paired=kind == "samples", **K).statistic
        == theirs.statistic
    )


def test_the_values_of_a_dict_can_be_one_sample():
    assert (
        fb.bootstrap(dict(enumerate(X)).values(), np.mean, **K).bias == replicates(99, rng=1).bias
    )


def test_monte_carlo_test_takes_a_sample_or_a_frame():
    def run(procedure, **data):
        rvs = np.random.default_rng(0).normal
        return procedure(**data, rvs=rvs, statistic=lambda x: x.mean(), n_resamples=99).pvalue

    frame = pd.DataFrame({"x": X, "y": Y})
    assert run(fb.monte_carlo_test, sample=X) == run(stats.monte_carlo_test, sample=X)
    assert run(fb.monte_carlo_test, data=frame).tolist() == [
        run(fb.monte_carlo_test, data=e) for e in (X, Y)
    ]


@pytest.mark.processes
@pytest.mark.parametrize("statistic", [np.mean, np.median])
def test_joblibs_own_memory_maps_change_nothing(statistic, tmp_path):
    job = joblib.delayed(fb.bootstrap)((normal(2**20 + 1),), statistic, n_resamples=20, rng=1)
    here, there = (joblib.Parallel(n, temp_folder=tmp_path)([job])[0] for n in (1, 2))
    assert here.confidence_interval == there.confidence_interval


def test_a_memory_map_serves_as_an_array_where_it_must(tmp_path):
    np.save(tmp_path / "x.npy", x := normal(2**20 + 1))
    options = {"n_resamples": 20, "rng": 1, "method": "basic"}
    mapped = fb.bootstrap(np.load(tmp_path / "x.npy", mmap_mode="r"), np.median, **options)
    assert mapped.confidence_interval == fb.bootstrap(x, np.median, **options).confidence_interval


def test_a_program_may_have_no_stderr(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert replicates(99, progress=True).statistic == pytest.approx(X.mean())


@pytest.mark.processes
def test_a_notebook_shows_a_bar_without_widgets():
    cell = nbformat.v4.new_code_cell(
        "import time, numpy as np, fastboot as fb\n"
        "fb.bootstrap(np.arange(9.), lambda v: time.sleep(.01) or v[0], n_resamples=330);"
    )
    nbclient.NotebookClient(nbformat.v4.new_notebook(cells=[cell]), timeout=60).execute()
    assert "resamples" in str(cell.outputs)
    assert "IProgress" not in str(cell.outputs)
