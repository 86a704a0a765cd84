"""The few pictures that results are made of. Each draws on a matplotlib Axes."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastboot._typing import Floats, Mask

MAIN, ACCENT, INK = "#7ba7cc", "#c8553d", "#222222"
_MOST_NAMES = 40
_MOST_STEMS = 40
_BINS = 60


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
