"""Draws the README's pictures: one result, and the manual's tables of speed and coverage."""

from pathlib import Path

import numpy as np
from matplotlib import pyplot

import fastboot as fb

HERE = Path(__file__).parent
BLUE, RED, INK = "#3b75a8", "#c8553d", "#222222"
# The benchmarks' names of the jobs in the picture, and what it calls them.
SHOWN_JOBS = {
    "mean, n = 50, 1,000 resamples": "mean of 50 rows",
    "mean, n = 10,000, against SciPy": "mean of 10,000 rows",
    "mean, n = 10,000": "the same, against the fastest peer",
    "permuted mean difference, 10,000 against 10,000": "permutation test, 20,000 rows",
    "own macro F1, n = 10,000": "scikit-learn's macro F1, 10,000 rows",
    "own group means, n = 100,000": "pandas' group means, 100,000 rows",
    "logistic regression, n = 2,000, four predictors": "logistic regression, 2,000 rows",
    "callable not compiled, n = 10,000": "not compiled: a NumPy function",
    "uncompiled lasso fit, 1,000 resamples": "not compiled: a lasso fit",
}


def interval():
    hours = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]
    return fb.bootstrap(hours, np.mean, rng=1).plot().figure


def table(page, header):
    """The cells of the table that starts so."""
    lines = (HERE.parent / page).read_text().split(header)[1].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def speed():
    rows = {row[0]: row for row in table("benchmarks.md", "| job | fastboot | against |")}
    jobs = [rows[job] for job in SHOWN_JOBS]
    figure, ax = pyplot.subplots(figsize=(9.5, 4.6), layout="constrained")
    for place, (job, ours, peer, theirs, ratio, *_) in enumerate(jobs):
        gain = float(ratio.rstrip("x").replace(",", ""))
        ax.barh(place, gain - 1, left=1, height=0.6, color=RED if "compiled" in job else BLUE)
        text = f"{ratio} {peer}: {ours} against {theirs}"
        ax.annotate(text, (max(gain, 1), place), (5, 0), textcoords="offset points", va="center")
    ax.axvline(1, color=INK, linewidth=0.8)
    ax.set(xscale="log", xlim=(0.5, 2e6), xlabel="times as fast")
    ax.set_xticks([1, 10, 100, 1000], ["1", "10", "100", "1,000"])
    ax.set_xticks([], minor=True)
    ax.set_yticks(range(len(jobs)), SHOWN_JOBS.values())
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def coverage():
    """Every case in which another tool is meant for the job, and gives an interval."""
    rows = [row for row in table("coverage.md", "| case | fastboot |") if row[3]]
    rows.sort(key=lambda row: row[2] == "arch")
    figure, (left, right) = pyplot.subplots(
        1, 2, sharey=True, width_ratios=[5, 2], figsize=(9.5, 9.8), layout="constrained"
    )
    places = np.arange(len(rows))
    ours, theirs = (np.array([float(row[i]) for row in rows]) for i in (1, 3))
    left.hlines(places, theirs, ours, color="#dddddd", zorder=0)
    left.plot(ours, places, "o", color=BLUE, label="fastboot's default")
    for peer, marker in ("SciPy", "x"), ("arch", "+"):
        is_peer = np.array([row[2] == peer for row in rows])
        left.plot(theirs[is_peer], places[is_peer], marker, color=RED, label=f"{peer}'s default")
    left.axvline(95, color=INK, linewidth=0.8)
    left.set(xlabel="per cent of 95% intervals that held the truth", ylim=(len(rows), -1))
    left.set_yticks(places, [row[0] for row in rows], fontsize=8.5)
    figure.legend(loc="outside upper center", ncols=3, edgecolor="white")

    for place, row in zip(places, rows, strict=True):
        if np.isfinite(ratio := float(row[5])):
            right.barh(place, ratio - 1, left=1, height=0.55, color=BLUE)
        else:
            right.text(
                1.03, place, "infinite" if ratio > 0 else "both infinite", va="center", size=8
            )
    right.axvline(1, color=INK, linewidth=0.8)
    right.set(xlabel="median width / the peer's")
    for ax in left, right:
        ax.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    for picture in (interval, speed, coverage):
        picture().savefig(HERE / f"{picture.__name__}.png", dpi=110)
