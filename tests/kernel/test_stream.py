"""A seed fixes the resamples, for any instruction set, number of threads or size of batch."""

import hashlib
import os
import pickle

import numpy as np
import pytest
from support import ROOT, OneAtATime, Plain, both_engines, mean_difference, run_python

import fastboot as fb
from fastboot import _core


def fingerprint():
    """Return a hash of seeded resamples, order statistics and permutations of several sizes."""
    digest = hashlib.sha256()
    for n in (5, 64, 65, 300, 3000, 40_000):
        digest.update(np.array(list(fb.indices(n, 20, rng=7)), dtype="<i8").tobytes())
    # NumPy 2.5 corrected its binomial sampler, which changes a rare draw, so the sum,
    # which uses it, has only a few replicates.
    for data, statistic, n_resamples in [
        (np.arange(6000), np.median, 9999),
        (np.arange(6000) % 3, np.sum, 32),
    ]:
        result = fb.bootstrap(data, statistic, n_resamples=n_resamples, rng=7)
        digest.update(result.bootstrap_distribution.tobytes())
    for n in (20, 1500):
        data = np.arange(n) ** 2, np.arange(2 * n)
        for samples, kind in [(data, "independent"), ((data[0], -data[0]), "samples")]:
            test = fb.permutation_test(
                samples,
                OneAtATime(lambda x, y: x.sum()),
                permutation_type=kind,
                n_resamples=9,
                rng=7,
            )
            digest.update(test.null_distribution.tobytes())
    return digest.hexdigest()[:16]


def test_the_stream_is_the_released_one():
    """A change here changes users' results, and belongs in the changelog."""
    assert fingerprint() == "52f57e887c3e413f"


def test_counts_at_every_rate_are_the_released_ones():
    """Each Poisson rate has separate tables."""
    digest = hashlib.sha256()
    for draws in range(2000, 4300, 4):
        sampler = _core.Multinomial((7, draws), 0, [4096], [draws])
        digest.update(_core.counts(sampler, np.arange(20)).tobytes())
    assert digest.hexdigest()[:16] == "1e6c93040741510f"


@pytest.mark.parametrize("level", _core.SIMD_LEVELS)
@pytest.mark.processes
def test_every_instruction_set_draws_and_sums_alike(level):
    script = """
import numpy as np, test_statistics, test_stream
from fastboot import _core
for n_columns in range(1, 15):
    test_statistics.test_every_width_of_panel(n_columns, np.random.default_rng(0))
test_statistics.test_around_vector_and_block_edges(16385, np.random.default_rng(0))
test_stream.test_long_shuffles_are_the_released_ones()
test_stream.test_counts_at_every_rate_are_the_released_ones()
print(_core.SIMD_LEVEL, test_stream.fingerprint())
"""
    tests = ROOT / "tests"
    path = os.pathsep.join(map(str, [tests, tests / "kernel", tests / "statistics"]))
    process = run_python(script, FASTBOOT_SIMD=level, PYTHONPATH=path)
    assert process.stdout.split() == [level, fingerprint()]


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(AssertionError, match="FASTBOOT_SIMD=mmx is not a level"):
        run_python("import fastboot", FASTBOOT_SIMD="mmx")


@pytest.mark.parametrize("n", [10, 1000, 6000, 40_000])
@pytest.mark.parametrize("statistic", [np.std, np.median, fb.stat.trimmed_mean(0.1)])
def test_threads_change_no_bit(statistic, n, rng):
    x = rng.normal(size=n)
    options = {"n_resamples": min(100_001, 20_000_001 // n), "rng": 0}
    serial = fb.bootstrap(x, statistic, workers=1, **options)
    for workers in (2, 7):
        result = fb.bootstrap(x, statistic, workers=workers, **options)
        np.testing.assert_array_equal(result.bootstrap_distribution, serial.bootstrap_distribution)
        assert result.confidence_interval == serial.confidence_interval


@both_engines
def test_batch_changes_no_bit(engine, rng):
    data = rng.normal(size=30), rng.normal(size=400)
    statistic = fb.stat.mean_difference if engine is not Plain else Plain(mean_difference)
    first = fb.bootstrap(data, statistic, n_resamples=2000, rng=0)
    for batch, workers in [(1, None), (7, 3), (5000, 1)]:
        other = fb.bootstrap(data, statistic, n_resamples=2000, batch=batch, workers=workers, rng=0)
        np.testing.assert_array_equal(other.bootstrap_distribution, first.bootstrap_distribution)
        assert other.confidence_interval == first.confidence_interval


@pytest.mark.parametrize("method", ["BCa", "studentized"])
@pytest.mark.parametrize(
    ("n", "statistic"), [(20, np.mean), (6000, np.median), (20, Plain(np.std))]
)
def test_continuing_gives_the_longer_run(n, statistic, method, rng):
    x = rng.normal(size=n)
    first = fb.bootstrap(x, statistic, n_resamples=37, method=method, rng=0)
    first = pickle.loads(pickle.dumps(first))
    continued = fb.bootstrap(x, statistic, n_resamples=50, method=method, bootstrap_result=first)
    at_once = fb.bootstrap(x, statistic, n_resamples=87, method=method, rng=0)
    np.testing.assert_array_equal(continued.bootstrap_distribution, at_once.bootstrap_distribution)
    assert continued.confidence_interval == at_once.confidence_interval


def test_continuing_other_data_is_refused(rng):
    x = rng.normal(size=20)
    first = fb.bootstrap(x, np.mean, rng=0)
    for data, statistic in [
        (x[1:], np.mean),
        (x + 1, np.mean),
        (x, np.median),
        (x + 1, Plain(np.mean)),
    ]:
        with pytest.raises(ValueError, match="other data"):
            fb.bootstrap(data, statistic, bootstrap_result=first)


@pytest.mark.filterwarnings("ignore:The replicates do not surround")
def test_a_callable_sees_the_rows_of_indices():
    seen = []

    def record(x, y):
        seen.append((x.copy(), y.copy()))
        x[:] = 0  # this must not reach the data
        return len(seen)

    data = np.arange(5, dtype=np.uint8), np.arange(300, dtype=np.float32)
    fb.bootstrap(data, OneAtATime(record), n_resamples=50, method="percentile", rng=4)
    assert [sample.dtype for sample in seen[-1]] == [np.uint8, np.float64]
    assert data[0].any()
    np.testing.assert_equal(seen[1:], list(fb.indices((5, 300), 50, rng=4)))


def test_an_explicit_batch_is_what_a_callable_receives(rng):
    shapes = []

    def record(x, axis):
        shapes.append(x.shape)
        return x.mean(axis)

    fb.bootstrap(rng.normal(size=9), Plain(record), n_resamples=25, batch=10, method="basic", rng=0)
    assert shapes == [(9,), (10, 9), (10, 9), (5, 9)]


def test_ways_to_seed(rng):
    x = rng.normal(size=10)

    def se(**seed):
        return fb.bootstrap(x, np.mean, n_resamples=99, **seed).standard_error

    assert se(rng=7) == se(rng=np.random.default_rng(7)) != se(rng=8)
    assert se(random_state=7) == se(random_state=np.random.RandomState(7)) != se(rng=7)
    assert se(rng=rng) != se(rng=rng)
    assert se() != se()


def long_shuffles_fingerprint():
    """Return a hash of shuffles, the longest of which must reject and redraw some random words."""
    digest = hashlib.sha256()
    for n in (31, 32, 33, 40, 511, 513, 545, 300_000):
        digest.update(
            _core.units(_core.EachUnitOnce([n, 70], (5, 6), 1), 0, 4).astype("<i8").tobytes()
        )
    return digest.hexdigest()[:16]


def test_long_shuffles_are_the_released_ones():
    assert long_shuffles_fingerprint() == "508ffa0efa043941"
