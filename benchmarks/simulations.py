"""Prints the manual's coverage tables. Name some of them, or none for all."""

import sys
from functools import partial
from pathlib import Path

import arch.bootstrap as arch
import numpy as np
from scipy import stats

import fastboot as fb

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import coverage_cases
import rule_cases
from support import quietly

METHODS = ("percentile", "basic", "normal", "BC", "BCa", "expanded", "studentized")
ARCH_BLOCKS = {
    fb.Stationary: (arch.StationaryBootstrap, "stationary"),
    fb.MovingBlock: (arch.MovingBlockBootstrap, "circular"),
    fb.CircularBlock: (arch.CircularBlockBootstrap, "circular"),
}
study = partial(fb.coverage, n_datasets=4000, n_resamples=1999, rng=0)


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    line(*cells)
    line(*["---"] * len(cells))


def percentages(shares):
    return [f"{100 * shares[method]:.1f}" for method in METHODS]


def by_scipy(case, rng):
    """Its default, the BCa interval. A regression has one predictor here."""
    samples, statistic = case.make(rng), case.statistic or coverage_cases.slope
    paired = case.statistic is None or "paired" in case.options
    found = stats.bootstrap(samples, statistic, paired=paired, n_resamples=1999, rng=rng)
    return found.confidence_interval


def by_arch(case, rng):
    """Its default, the basic interval, with the same kind of blocks and its own optimal length."""
    (series,), (kind, column) = case.make(rng), ARCH_BLOCKS[type(case.options["scheme"])]
    length = arch.optimal_block_length(series)[column].item()
    blocks = kind(max(round(length), 1), series, seed=rng)
    return blocks.conf_int(case.statistic, reps=1999).ravel()


def peer_of(case):
    """The name and limits of a tool that is meant for the case, if there is one."""
    if case.options.keys() <= {"paired"}:
        return "SciPy", by_scipy
    if type(case.options.get("scheme")) in ARCH_BLOCKS:
        return "arch", by_arch
    return None


def defaults():
    header("case", "fastboot", "peer", "its coverage", "no interval", "width / its width")
    for case in coverage_cases.CASES:
        ours, width = coverage_cases.study(case.limits, case.truth, 4000)
        line(case.name, f"{ours:.1f}", *peer_cells(case, width))


def peer_cells(case, our_width):
    """A peer's NaN is not a miss: it is left out of the coverage, and counted by itself."""
    if not (peer := peer_of(case)):
        return "", "", "", ""
    name, limits = peer
    found = coverage_cases.limits_of_each(partial(limits, case), 1000)
    is_defined = ~np.isnan(found).any(axis=0)
    undefined = "" if is_defined.all() else f"{100 * np.mean(~is_defined):.1f}"
    if not is_defined.any():
        return name, "", undefined, ""
    covered, width = coverage_cases.coverage_and_width(*found[:, is_defined], case.truth)
    return name, f"{covered:.1f}", undefined, f"{our_width / width:.2f}"


def rules():
    header("case", "compiled", "only called", "width / plain BCa's")
    for case in [*rule_cases.RULE_CASES, rule_cases.BY_GROUPBY]:
        rule_line(case)


def rule_line(case):
    limits, truth = partial(case.limits, n_resamples=499), case.truth
    as_written, width = coverage_cases.study(limits, truth, 2000)
    with quietly():
        engine = case.result(np.random.default_rng(0), n_resamples=9).engine
    called = ""
    if engine == "native":
        called_limits = partial(rule_cases.called(case).limits, n_resamples=499)
        called = f"{coverage_cases.study(called_limits, truth, 2000)[0]:.1f}"
    plain = coverage_cases.study(partial(limits, method="BCa"), truth, 200)[1]
    compiled, called = (f"{as_written:.1f}", called) if called else ("", f"{as_written:.1f}")
    line(case.name, compiled, called, f"{width / plain:.1f}" if np.isfinite(width) else "")


def levels():
    header("true null hypothesis", "fastboot", "SciPy")
    for name, pvalue, by_scipy in coverage_cases.NULLS:
        rates = (each and coverage_cases.rejection_rate(each, 4000) for each in (pvalue, by_scipy))
        line(name, *("" if each is None else f"{each:.1f}" for each in rates))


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
    header("statistic", "n", *METHODS, "studentized width / expanded")
    for name, rvs, statistic, truth in jobs:
        for n in (15, 100):
            count = 1000 if statistic is np.median else 4000
            found = study(rvs, statistic, truth, n=n, methods=METHODS, n_datasets=count)
            ratio = found.width["studentized"] / found.width["expanded"]
            line(name, n, *percentages(found.coverage), f"{ratio:.2f}" if ratio else "")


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


TABLES = {table.__name__: table for table in (defaults, rules, levels, methods, rates)}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()
