"""Prints the manual's coverage tables. Name some of them, or none for all."""

import sys
from functools import partial

import numpy as np
from scipy import signal, stats

import fastboot as fb

METHODS = ("percentile", "basic", "normal", "BC", "BCa", "studentized")
study = partial(fb.coverage, n_datasets=4000, n_resamples=1999, rng=0)


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    line(*cells)
    line(*["---"] * len(cells))


def percentages(shares, bold=None):
    cells = {method: f"{100 * share:.1f}" for method, share in shares.items()}
    return [f"**{cells[m]}**" if m == bold else cells.get(m, "") for m in METHODS]


def clustered(labels):
    def rvs(size, rng):
        return rng.normal(size=(size[0], labels.max() + 1))[:, labels] + rng.normal(size=size)

    return rvs


def autoregressive(size, rng):
    """With coefficient 0.5, after a stretch that forgets the start."""
    return signal.lfilter([1], [1, -0.5], rng.normal(size=(size[0], size[1] + 50)))[:, 50:]


def schemes():
    ten, fifty = (np.repeat(np.arange(g), 5 + 2 * (np.arange(g) % 10)) for g in (10, 50))
    blocks = [fb.MovingBlock(), fb.CircularBlock(), fb.Stationary()]
    subsamples = [fb.Subsample(rate=1), fb.Subsample(replace=True, rate=1)]
    fitted = [fb.Parametric(stats.expon, {"floc": 0})]
    jobs = [
        ("mean, 10 clusters of 5 to 23", clustered(ten), np.mean, 0, len(ten), [fb.Cluster(ten)]),
        ("mean, 50 such clusters", clustered(fifty), np.mean, 0, len(fifty), [fb.Cluster(fifty)]),
        ("AR(1) mean, n = 200", autoregressive, np.mean, 0, 200, blocks),
        ("AR(1) mean, n = 2,000", autoregressive, np.mean, 0, 2000, blocks),
        ("uniform maximum, n = 200", stats.uniform(), np.max, 1, 200, subsamples),
        ("exponential mean, n = 15", stats.expon(), np.mean, 1, 15, fitted),
        ("exponential median, n = 15", stats.expon(), np.median, np.log(2), 15, fitted),
    ]
    header("data", "scheme", *METHODS)
    for name, rvs, statistic, truth, n, tried in jobs:
        for scheme in (None, *tried):
            methods = [m for m in METHODS if m != "studentized"] if n > 1000 else None
            found = study(rvs, statistic, truth, n=n, scheme=scheme, methods=methods)
            default = study(rvs, statistic, truth, n=n, scheme=scheme, n_datasets=1).methods[0]
            label = "ordinary" if scheme is None else f"`{scheme!r}`".replace("labels=...", "")
            line(name * (scheme is None), label, *percentages(found.coverage, default))


def methods():
    pairs = stats.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]])
    jobs = [
        ("normal mean", stats.norm(), np.mean, 0),
        ("exponential mean", stats.expon(), np.mean, 1),
        ("lognormal mean", stats.lognorm(1), np.mean, np.exp(0.5)),
        ("normal deviation", stats.norm(), np.std, 1),
        ("exponential median", stats.expon(), np.median, np.log(2)),
        ("correlation of 0.7", pairs, fb.stat.pearson, 0.7),
    ]
    header("statistic", "n", *METHODS, "studentized width / BCa's")
    for name, rvs, statistic, truth in jobs:
        for n in (15, 100):
            count = 1000 if statistic is np.median else 4000
            found = study(rvs, statistic, truth, n=n, methods=METHODS, n_datasets=count)
            ratio = found.width["studentized"] / found.width["BCa"]
            line(name, n, *percentages(found.coverage), f"{ratio:.2f}")


def rates():
    """How much too often a 95% upper bound falls short, for the mean of an exponential."""
    shown, sizes, excess = ("percentile", "BCa", "studentized"), (10, 20, 40, 80, 160, 320), []
    header("n", *shown)
    for n in sizes:
        options = {"n": n, "methods": shown, "confidence_level": 0.9, "n_datasets": 400_000}
        found = study(stats.expon(), np.mean, 1, **options)
        excess.append([found.too_low[method] - 0.05 for method in shown])
        line(n, *(f"{100 * each:.2f}" for each in excess[-1]))
    slopes = np.polyfit(np.log(sizes), np.log(np.abs(excess)), 1)[0]
    line("fitted power of n", *(f"{slope:.2f}" for slope in slopes))


TABLES = {table.__name__: table for table in (schemes, methods, rates)}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()
