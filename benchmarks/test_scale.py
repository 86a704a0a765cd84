"""Coverage studies against a loop over SciPy, and work spread over a Dask cluster."""

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from race import Race, as_tests, lognormal, seconds
from scipy import stats

import fastboot as fb


def study():
    return fb.coverage(stats.expon(), np.mean, 1, n=50, methods="BCa")


def loop_over_scipy():
    rng = np.random.default_rng(0)
    datasets = rng.exponential(size=(1000, 50))
    limits = [
        stats.bootstrap((x,), np.mean, rng=rng, batch=2000).confidence_interval for x in datasets
    ]
    return np.mean([low <= 1 <= high for low, high in limits])


test_race = as_tests(
    [
        Race(
            "coverage of 1,000 data sets, n = 50, BCa",
            "SciPy",
            10,
            lambda: study,
            lambda: loop_over_scipy,
        )
    ]
)


def peak_megabytes():
    with open("/proc/self/status") as status:
        return int(status.read().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


@pytest.mark.parametrize("job", ["partitions", "replicates"])
def test_two_workers(job, report):
    data, count, name = lognormal(10**6), 39_999, "a million rows in memory"
    if job == "partitions":
        data = da.random.default_rng(0).normal(size=2 * 10**8, chunks=4 * 10**6)
        count, name = 999, "2 x 10^8 rows in a Dask array"
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "500MB"}
    times, peaks = [], []
    for n_workers in (1, 2):
        with (
            LocalCluster(n_workers=n_workers, threads_per_worker=1, **options) as cluster,
            Client(cluster) as client,
        ):
            fb.bootstrap(lognormal(10**5), np.mean, workers=client)
            times.append(
                seconds(lambda: fb.bootstrap(data, np.mean, n_resamples=count, workers=client))
            )
            peaks += client.run(peak_megabytes).values()
    report(
        f"Mean of {name}, {count:,} resamples: {times[0]:.1f} s on one worker, {times[1]:.1f} s on "
        f"two, {times[0] / times[1]:.2f}x (target: 1.5). A worker peaks at {max(peaks):.0f} MB."
    )


def test_little_bootstraps(report):
    x = lognormal(10**7)
    little = seconds(lambda: fb.bootstrap(x, np.mean, scheme=fb.BagOfLittleBootstraps()))
    full = seconds(lambda: fb.bootstrap(x, np.mean))
    report(f"Mean of 10^7 rows: {little:.1f} s by little bootstraps, {full:.1f} s in full.")
