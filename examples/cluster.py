"""Replicates, and then data, on a Dask cluster. Needs the extra `dask`."""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fastboot as fb


def main():
    options = {"host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # any free port
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        x = np.random.default_rng(0).lognormal(size=10_000)
        print("The workers share the replicates, and give the same bits as this process would.")
        print(fb.bootstrap(x, np.mean, rng=1, workers=client), end="\n\n")

        rows = da.random.default_rng(0).lognormal(size=2_000_000, chunks=250_000)
        print("These rows exist only on the workers. Sums get the true bootstrap there.")
        print(fb.bootstrap(rows, np.mean, n_resamples=999, rng=1), end="\n\n")
        print("A median gets the bag of little bootstraps.")
        scheme = fb.BagOfLittleBootstraps(n_subsets=10)
        print(fb.bootstrap(rows, np.median, scheme=scheme, n_resamples=2000, rng=1))


if __name__ == "__main__":
    main()
