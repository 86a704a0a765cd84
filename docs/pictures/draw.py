"""Draws the README's pictures: one result, and the manual's tables of speed and coverage."""

from pathlib import Path

import numpy as np
from matplotlib import pyplot

import fastboot as fb

HERE = Path(__file__).parent
SHOWN = (
    "mean, n = 10,000",
    "median",
    "Pearson",
    "own ",
    "permuted",
    "sign flips",
    "stationary",
    "regression",
    "coverage",
)


def interval():
    hours = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]
    return fb.bootstrap(hours, np.mean, rng=1).plot().figure


def speed():
    lines = (HERE.parent / "benchmarks.md").read_text().splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    rows = [row for row in rows if len(row) == 6 and row[0].startswith(SHOWN)]
    ratios = [float(row[4].rstrip("x").replace(",", "")) for row in rows]
    names = [f"{row[0].removesuffix(', against SciPy')} ({row[2]})" for row in rows]
    figure, ax = pyplot.subplots(figsize=(9.5, 4), layout="constrained")
    bars = ax.barh(names, ratios, color="#7ba7cc", log=True)
    ax.bar_label(bars, [row[4] for row in rows], padding=3)
    ax.set(xlim=(1, 3 * max(ratios)), xlabel="times as fast as the peer in brackets")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def coverage():
    text = (
        (HERE.parent / "coverage.md").read_text().split("| case | fastboot |")[1].split("\n\n")[0]
    )
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()[2:]]
    rows.sort(key=lambda row: float(row[2]))
    figure, ax = pyplot.subplots(figsize=(9.5, 3.6), layout="constrained")
    ours, theirs = ([float(row[i]) for row in rows] for i in (1, 2))
    ax.vlines(range(len(rows)), theirs, ours, color="#dddddd", zorder=0)
    ax.axhline(95, color="#222222", linewidth=0.8)
    ax.plot(ours, "o", color="#3b75a8", label="fastboot's default")
    ax.plot(theirs, "x", color="#c8553d", label="SciPy's default, which resamples rows")
    ax.set(xticks=[], xlabel=f"{len(rows)} cases", ylabel="per cent that held the truth")
    ax.legend(loc="lower right", edgecolor="white")
    ax.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    for picture in (interval, speed, coverage):
        picture().savefig(HERE / f"{picture.__name__}.png", dpi=110)
