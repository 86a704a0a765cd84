"""Odd arrays and extreme values in every procedure: the right answer or a clear error."""

import gc
import multiprocessing
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import stats
from support import quietly

import fastboot as fb

FEW = {"n_resamples": 20, "rng": 0}
MODELS = {"line": fb.LeastSquares(), "flat": fb.LeastSquares(columns=[])}


def halves(x):
    return np.arange(len(x)) % 2


def thirds(x):
    return np.arange(len(x)) % 3


def under(scheme, statistic=np.var, **options):
    return lambda x, y: fb.bootstrap((x,), statistic, scheme=scheme(x), **FEW, **options)


def studied(x, y):
    return fb.coverage(
        lambda size: np.broadcast_to(x, size), np.mean, 0, n=len(x), n_datasets=3, **FEW
    )


CALLS = {
    "mean": under(lambda x: None, np.mean),
    "quantiles": under(lambda x: None, fb.stat.quantile([0.1, 0.5]), method="studentized"),
    "trimmed": under(lambda x: fb.Bayesian(), fb.stat.trimmed_mean(0.3)),
    "own": under(lambda x: None, lambda x: np.std(x * 1.0) / np.median(x * 1.0)),
    "spearman": lambda x, y: fb.bootstrap((x, y), fb.stat.spearman, paired=True, **FEW),
    "auc": lambda x, y: fb.bootstrap((halves(x), y), fb.stat.auc, paired=True, **FEW),
    "exact": lambda x, y: fb.bootstrap((x[:5],), np.mean, n_resamples=np.inf),
    "strata": under(lambda x: fb.Stratified(halves(x)), np.median),
    "clusters": under(lambda x: fb.Cluster(thirds(x))),
    "moving": under(lambda x: fb.MovingBlock(2), method="studentized"),
    "stationary": under(lambda x: fb.Stationary()),
    "subsample": under(lambda x: fb.Subsample()),
    "parametric": under(lambda x: fb.Parametric(stats.norm)),
    "little": under(lambda x: fb.BagOfLittleBootstraps(n_subsets=1), np.median),
    "jackknife": lambda x, y: fb.jackknife((x, y), fb.stat.welch_t),
    "permutation": lambda x, y: fb.permutation_test((x, y), fb.stat.median_difference, **FEW),
    "flips": lambda x, y: fb.permutation_test((x,), np.mean, permutation_type="samples", **FEW),
    "pairings": lambda x, y: fb.permutation_test(
        (x, y), fb.stat.pearson, permutation_type="pairings", **FEW
    ),
    "max-t": lambda x, y: fb.permutation_test(
        (np.c_[x, y], np.c_[y, y]), fb.stat.student_t, adjust="max-t", **FEW
    ),
    "shift": lambda x, y: fb.bootstrap_test((x, y), fb.stat.mean_difference, **FEW),
    "inverted": lambda x, y: fb.bootstrap_test((x,), np.std, value=1, **FEW),
    "monte carlo": lambda x, y: fb.monte_carlo_test(
        x, np.random.default_rng(0).random, np.max, n_resamples=5
    ),
    "band": lambda x, y: fb.ecdf_band(x, **FEW),
    "pairs": partial(fb.regression, **FEW),
    "residual": partial(fb.regression, scheme=fb.Residual(), **FEW),
    "wild": partial(fb.regression, scheme=fb.Wild(), **FEW),
    "sandwich": lambda x, y: fb.regression(x, y, scheme=fb.Cluster(thirds(x)), **FEW),
    "importance": partial(fb.relative_importance, **FEW),
    "error": partial(fb.prediction_error, fb.LeastSquares(), **FEW),
    "models": partial(fb.compare_models, MODELS, **FEW),
    "coverage": studied,
}
DTYPES = ["?", "i1", "u1", ">i2", "u4", ">i8", "u8", "f2", "<f4", ">f4", "<f8", ">f8"]


@st.composite
def odd_pairs(draw):
    n = draw(st.sampled_from([0, 1, 2, 3, 5, 9, 17, 70]))
    pair = []
    for _ in range(2):
        values = draw(arrays.arrays(draw(st.sampled_from(DTYPES)), n))
        # Reversed, strided and one byte out of alignment.
        memory = np.zeros(n, [("gap", "u1"), ("value", values.dtype)])[::-1]
        memory["value"] = values
        shifted = np.frombuffer(b"." + values.tobytes(), values.dtype, offset=1)
        pair.append(draw(st.sampled_from([values, memory["value"], shifted])))
        pair[-1].flags.writeable = False
    return pair


def outcome(call, x, y):
    try:
        with quietly():
            result = call(x, y)
            assert str(result)
            return result.to_frame().select_dtypes("number").to_numpy(float)
    except (ValueError, TypeError) as error:
        frames = pytest.ExceptionInfo.from_exception(error).traceback
        assert "raise " in str(frames[-1].statement), "an error from inside a library"
        assert "fastboot" in frames[-1].path.parts
        return np.empty(0)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("count", [12, pytest.param(500, marks=pytest.mark.slow)])
def test_odd_arrays_equal_clean_ones(name, count):
    @settings(max_examples=count)
    @given(odd_pairs())
    def check(pair):
        with quietly():
            clean = [np.array(each, dtype=np.float64) for each in pair]
        np.testing.assert_allclose(
            outcome(CALLS[name], *pair), outcome(CALLS[name], *clean), strict=True
        )

    check()


X, Y = np.random.default_rng(0).normal(size=(2, 30))


def table_of(name):
    return CALLS[name](X, Y).to_frame().to_csv()


@pytest.mark.filterwarnings("ignore")
def test_eight_threads_at_once():
    names = list(CALLS) * 4
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(table_of, names)) == list(map(table_of, CALLS)) * 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_after_fork():
    here = list(map(table_of, CALLS))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(table_of, CALLS) == here


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rounds", [4, pytest.param(330, marks=pytest.mark.slow)])
def test_calls_leak_nothing(rounds):
    """The slow run makes ten thousand calls."""

    def held_after(count):
        for _ in range(count):
            for call in CALLS.values():
                call(X, Y)
        gc.collect()
        return np.array(
            [tracemalloc.get_traced_memory()[0], threading.active_count(), sys.getrefcount(X)]
        )

    held_after(1)
    tracemalloc.start()
    before, after = held_after(2), held_after(rounds)
    tracemalloc.stop()
    assert after[0] - before[0] < 200_000
    assert after[1:].tolist() == before[1:].tolist()
