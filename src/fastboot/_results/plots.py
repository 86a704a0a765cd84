"""The few pictures that results are made of. Each draws on a matplotlib Axes."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._results.table import Table
from fastboot._typing import Array, Floats, Mask

MAIN, ACCENT, INK = "#7ba7cc", "#c8553d", "#222222"
_MOST_NAMES = 40
_MOST_STEMS = 40
_BINS = 60
_UNLIKE = 10  # statistics whose sizes differ by this factor are taken to be in other units


def new_axes() -> Any:
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(6.4, 3.6), layout="constrained")[1]


def titled(ax: Any, title: str, x: str, y: str = "") -> None:
    """Users' names are text, even with a dollar sign in them."""
    ax.set_title(textwrap.fill(title, 64), fontsize="medium", parse_math=False)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)


def distribution(ax: Any, values: Floats, weights: Floats | None, marked: Mask, label: str) -> None:
    """A histogram, or stems if there are few values. The `marked` ones are set off."""
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights
    finite = np.isfinite(values)
    values, weights, outside = values[finite], weights[finite], marked[finite]
    if not len(values):
        ax.text(0.5, 0.5, "no replicate is defined", ha="center", transform=ax.transAxes)
        return
    grain = 1e-9 * np.ptp(values) or 1.0
    steps, first, kinds = np.unique(np.rint((values - values.min()) / grain), True, True)
    if len(steps) <= _MOST_STEMS:
        heights, colours = np.bincount(kinds, weights), np.where(outside[first], ACCENT, MAIN)
        ax.vlines(values[first], 0, heights, colors=colours, linewidth=3)
        ax.plot([], [], color=ACCENT, linewidth=3, label=label)
        ax.set_ylim(bottom=0)
        return
    # A far tail would squeeze the rest into one bar, and bars must hold whole steps of a lattice.
    low, high = np.quantile(values, [0.0005, 0.9995])
    step = np.diff(steps).min() * grain
    width = step * np.ceil((high - low or step) / _BINS / step)
    edges = low - step / 2 + width * np.arange(int((high - low) / width) + 2)
    parts, shares = [values[~outside], values[outside]], [weights[~outside], weights[outside]]
    ax.hist(parts, edges, weights=shares, stacked=True, color=[MAIN, ACCENT], label=["", label])


def line(ax: Any, x: float, label: str) -> None:
    if np.isfinite(x):
        ax.axvline(x, color=INK, linewidth=1.2, label=label)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(edgecolor="white", fontsize="small")


def forest(ax: Any, names: Sequence[str], points: Any, low: Any, high: Any) -> None:
    """A point and an interval on each line. An infinite limit runs to the edge."""
    points, low, high = (np.ravel(each) for each in (points, low, high))
    places, few = np.arange(len(points)), len(points) <= _MOST_NAMES
    ax.plot(points, places, "o", color=INK, markersize=5 if few else 2, zorder=3)
    ax.plot(np.r_[low, high], np.r_[places, places], linestyle="none")
    left, right = ax.set_xlim(ax.get_xlim())
    ax.hlines(places, low.clip(left), high.clip(None, right), color=MAIN, linewidth=3 if few else 1)
    if few:
        ax.set_yticks(places, names, parse_math=False)
    ax.set_ylim(len(points) - 0.5, -0.5)
    ax.grid(axis="x", alpha=0.3)


def forests(ax: Any, table: Table, points: Any, low: Any, high: Any) -> None:
    """Statistics of very unlike sizes each get their own axes, within the place of `ax`."""
    names = np.array(table.row_names(), dtype=object)
    points, low, high = (np.ravel(each) for each in (points, low, high))
    n_groups = len(table.labels.groups) or 1
    sizes = np.abs(np.nan_to_num([points, low, high], posinf=0, neginf=0)).max(axis=0)
    is_named = bool(table.labels.outputs or table.labels.lanes) and len(points) <= _MOST_NAMES
    panels = np.zeros(len(points), dtype=int)
    if is_named and ax.get_subplotspec():
        panels = np.tile(_by_magnitude(sizes.reshape(n_groups, -1).max(axis=0)), n_groups)
    shown = [np.flatnonzero(panels == each) for each in dict.fromkeys(panels)]
    axes = [ax]
    if shown[1:]:
        grid = ax.get_subplotspec().subgridspec(len(shown), 1, height_ratios=list(map(len, shown)))
        ax.set_subplotspec(grid[0])
        axes += [ax.figure.add_subplot(grid[i]) for i in range(1, len(shown))]
    for own, rows in zip(axes, shown, strict=True):
        forest(own, names[rows].tolist(), points[rows], low[rows], high[rows])
        titled(own, table.title * (own is ax), "estimate" * (own is axes[-1]))


def _by_magnitude(sizes: Floats) -> Array:
    """A number for each size, the same for those that can share an axis."""
    panels, first = np.zeros(len(sizes), dtype=int), sizes.max()
    for i in np.argsort(-sizes):
        if 0 < sizes[i] * _UNLIKE < first:
            panels[sizes <= sizes[i]] += 1
            first = sizes[i]
    return panels


def curves(ax: Any, x: Any, names: Sequence[str], points: Any, low: Any, high: Any) -> None:
    """A line with its band for each name. An infinite limit runs to the edge."""
    lines = [ax.plot(x, each)[0] for each in points]
    for each in (*low, *high):
        ax.plot(x, each, color="none")
    bottom, top = ax.set_ylim(ax.get_ylim())
    for curve, lows, highs in zip(lines, low.clip(bottom), high.clip(None, top), strict=True):
        ax.fill_between(x, lows, highs, color=curve.get_color(), alpha=0.25, linewidth=0)
    for text in ax.legend(lines, names, edgecolor="white").get_texts() if lines[1:] else ():
        text.set_parse_math(False)
