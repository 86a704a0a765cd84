"""A real Dask cluster of two worker processes, on the loopback address."""

import os
import signal
import time
from contextlib import suppress
from functools import partial

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from scipy import stats
from sklearn.linear_model import LinearRegression

import fastboot as fb
from fastboot._evaluators.compiled import Compiled
from fastboot._partitioned.evaluator import Partitioned

X, Y = np.random.default_rng(0).lognormal(size=(2, 60))
LONG = np.random.default_rng(0).normal(size=400_000)

pytestmark = [pytest.mark.processes, pytest.mark.filterwarnings("ignore::ResourceWarning")]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # or it takes a fixed port
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


PROCEDURES = {
    "bootstrap": partial(fb.bootstrap, X, np.std, rng=0),
    "called": partial(fb.bootstrap, X, lambda x: x[:9].mean(), n_resamples=999, rng=0),
    "inner": partial(fb.bootstrap, X, np.median, method="studentized", n_resamples=99, rng=0),
    "blocks": partial(fb.bootstrap, X, np.mean, scheme=fb.Stationary(3), rng=0),
    "parametric": partial(fb.bootstrap, X, np.mean, scheme=fb.Parametric(stats.expon), rng=0),
    "little": partial(fb.bootstrap, X, np.mean, scheme=fb.BagOfLittleBootstraps(9, 2), rng=0),
    "jackknife": partial(fb.jackknife, X, np.var),
    "permutation": partial(fb.permutation_test, (X, Y), fb.stat.welch_t, rng=0),
    "max-t": partial(
        fb.permutation_test,
        (X.reshape(20, 3), Y.reshape(20, 3)),
        fb.stat.welch_t,
        adjust="max-t",
        rng=0,
    ),
    "shift": partial(fb.bootstrap_test, X, np.mean, value=1.5, rng=0),
    "monte carlo": lambda **o: fb.monte_carlo_test(
        X, np.random.default_rng(0).lognormal, np.mean, **o
    ),
    "band": partial(fb.ecdf_band, X, rng=0),
    "pairs": partial(fb.regression, X, Y, rng=0),
    "wild": partial(fb.regression, X, Y, scheme=fb.Wild("mammen"), rng=0),
    "importance": partial(fb.relative_importance, np.c_[X, X**2], Y, rng=0),
    "estimator": partial(fb.prediction_error, LinearRegression(), X, Y, n_resamples=20, rng=0),
    "models": partial(
        fb.compare_models,
        {"a": fb.LeastSquares(), "b": fb.LeastSquares(columns=[])},
        X,
        Y,
        n_resamples=20,
        rng=0,
    ),
    "coverage": partial(fb.coverage, stats.expon(), np.mean, 1, n=9, n_datasets=50, rng=0),
    "partitions": partial(fb.bootstrap, da.from_array(X, 25), lambda x: x.std() / x.mean(), rng=0),
}


@pytest.mark.parametrize("name", PROCEDURES)
def test_a_cluster_changes_no_bit(name, client):
    here, there = (PROCEDURES[name](workers=each).to_frame() for each in (1, client))
    assert here.equals(there)


def test_the_data_goes_to_each_worker_once(client, tmp_path):
    class Counted:
        def __getstate__(self):
            return tmp_path / "log"

        def __setstate__(self, path):
            with open(path, "a") as file:
                print(os.getpid(), file=file)

        def __call__(self, x):
            time.sleep(0.002)
            return x[0]

    fb.bootstrap(X, Counted(), method="basic", n_resamples=500, workers=client)
    arrivals = (tmp_path / "log").read_text().split()
    assert len(arrivals) == len(set(arrivals)) == 2


@pytest.fixture
def signal_in_mid_run(client, tmp_path, monkeypatch):
    """A function that has one signal sent when a worker starts its third task of replicates.

    That does not depend on the machine's speed. With no `pid`, the worker signals itself. The
    function returns the path of a file that exists once the signal has been sent.
    """
    begun, sent = tmp_path / "begun", tmp_path / "sent"

    def marking_the_start(method):
        def marked(*arguments):
            task = method(*arguments)
            begun.touch()
            return task

        return marked

    for evaluator in Compiled, Partitioned:
        monkeypatch.setattr(evaluator, "replicates", marking_the_start(evaluator.replicates))

    def arrange(number, pid=None):
        class Sender(WorkerPlugin):
            n_started = 0

            def transition(self, key, start, finish, **details):
                self.n_started += finish == "executing" and begun.exists()
                if self.n_started >= 3:
                    with suppress(FileExistsError):
                        sent.touch(exist_ok=False)
                        os.kill(pid or os.getpid(), number)

        client.register_plugin(Sender(), name="sender")
        return sent

    # A process that a shell started in the background ignores Ctrl-C.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    client.wait_for_workers(2)
    yield arrange
    signal.signal(signal.SIGINT, handler)
    client.wait_for_workers(2)
    client.unregister_worker_plugin("sender")


@pytest.mark.parametrize(
    "data", [LONG, da.from_array(LONG, 20_000)], ids=["replicates", "partitions"]
)
def test_a_killed_worker_changes_nothing(data, client, signal_in_mid_run):
    run = partial(fb.bootstrap, data, np.mean, n_resamples=20_000, rng=0)
    sent = signal_in_mid_run(signal.SIGKILL)
    result = run(workers=client)
    assert sent.exists()
    assert np.array_equal(result.bootstrap_distribution, run().bootstrap_distribution)


@pytest.mark.parametrize(
    "data", [LONG, da.from_array(LONG, 5000)], ids=["replicates", "partitions"]
)
def test_ctrl_c_cancels_the_outstanding_tasks(data, client, signal_in_mid_run):
    signal_in_mid_run(signal.SIGINT, os.getpid())
    with pytest.raises(KeyboardInterrupt):
        fb.bootstrap(data, np.mean, n_resamples=500_000, workers=client)
    deadline = time.monotonic() + 5
    while any(client.processing().values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
