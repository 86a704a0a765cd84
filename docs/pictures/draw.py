"""Draws the README's pictures: one result, and the manual's tables of speed and coverage."""

from pathlib import Path

import numpy as np
from matplotlib import pyplot

import fastboot as fb

HERE = Path(__file__).parent


def interval():
    hours = [3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487]
    return fb.bootstrap(hours, np.mean, rng=1).plot().figure


def table(page, header):
    """The cells of the table that starts so."""
    lines = (HERE.parent / page).read_text().split(header)[1].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def speed():
    rows = table("benchmarks.md", "| rows | fastboot |")
    sizes = [int(row[0].replace(",", "")) for row in rows]
    figure, ax = pyplot.subplots(figsize=(9.5, 3.6), layout="constrained")
    for column, peer, colour in (2, "SciPy", "#3b75a8"), (3, "foostrap", "#c8553d"):
        gains = [float(row[column]) for row in rows]
        ax.loglog(sizes, gains, "o-", color=colour, label=f"against {peer}")
        for row, *place in zip(rows, sizes, gains, strict=True):
            is_upper = place[1] == max(map(float, row[2:]))
            shift = {"xytext": (0, 7 if is_upper else -14), "textcoords": "offset points"}
            ax.annotate(
                f"{place[1]:.2g}x" if place[1] < 100 else f"{place[1]:.0f}x",
                place,
                color=colour,
                ha="center",
                **shift,
            )
    ax.axhline(1, color="#222222", linewidth=0.8)
    ax.margins(y=0.15)
    ax.set(xlabel="rows", ylabel="times as fast", title="The interval of a mean, 1,000 resamples")
    ax.legend(loc="upper left", edgecolor="white")
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def coverage():
    rows = [row for row in table("coverage.md", "| case | fastboot |") if row[2]]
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
