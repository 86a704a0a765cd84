"""The few kinds of picture that results are drawn with. Each draws on a matplotlib Axes."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastboot._results.table import Table
from fastboot._typing import Array, Floats, Indices, Mask

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The colours of bars and intervals, of what is to stand out, and of estimates.
MAIN, ACCENT, INK = "#7ba7cc", "#c8553d", "#222222"
_TITLE_WIDTH = 64  # characters
_MOST_NAMES = 40  # a forest plot with more rows does not name them
_MOST_STEMS = 40  # a distribution with more distinct values is drawn as a histogram
_MOST_BINS = 60  # roughly
_ROUNDING = 1e-9  # values that differ by this fraction of their range are drawn as one
_PANEL_RATIO = 10  # statistics whose sizes differ by this factor are taken to be in other units


def new_axes() -> "Axes":
    """Make a figure, and return its one Axes."""
    from matplotlib import pyplot

    _, ax = pyplot.subplots(figsize=(6.4, 3.6), layout="constrained")
    return ax


def label_axes(ax: "Axes", title: str, x_label: str, y_label: str = "") -> None:
    """Set the title and the labels of the axes, and hide the top and right of the frame.

    They hold users' names, so a dollar sign in them is not read as mathematics.
    """
    ax.set_title(textwrap.fill(title, _TITLE_WIDTH), fontsize="medium", parse_math=False)
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)


def draw_distribution(
    ax: "Axes", values: Floats, weights: Floats | None, is_marked: Mask, label: str
) -> None:
    """Draw a histogram of the finite values, or a stem at each if few of them are distinct.

    The marked values have the accent colour, which the legend explains by `label`. Without
    `weights`, the values are equally likely.
    """
    if weights is None:
        weights = np.full(len(values), 1 / len(values))
    is_finite = np.isfinite(values)
    values, weights, is_marked = values[is_finite], weights[is_finite], is_marked[is_finite]
    if not len(values):
        ax.text(0.5, 0.5, "no replicate is defined", ha="center", transform=ax.transAxes)
        return
    resolution = _ROUNDING * np.ptp(values) or 1.0
    rounded = np.rint((values - values.min()) / resolution)
    distinct, first_of_each, codes = np.unique(rounded, return_index=True, return_inverse=True)
    if len(distinct) <= _MOST_STEMS:
        heights = np.bincount(codes, weights)
        colours = np.where(is_marked[first_of_each], ACCENT, MAIN)
        ax.vlines(values[first_of_each], 0, heights, colors=colours, linewidth=3)
        ax.plot([], [], color=ACCENT, linewidth=3, label=label)  # only for the legend
        ax.set_ylim(bottom=0)
        return
    ax.hist(
        [values[~is_marked], values[is_marked]],
        _bin_edges(values, spacing=np.diff(distinct).min() * resolution).tolist(),
        weights=[weights[~is_marked], weights[is_marked]],
        stacked=True,
        color=[MAIN, ACCENT],
        label=["", label],
    )


def _bin_edges(values: Floats, spacing: float) -> Floats:
    """Choose a histogram's bins, given the smallest `spacing` between two distinct values.

    The far tails are left out, since they would squeeze the rest into one bar. A bin is a whole
    number of spacings wide, so that on a lattice every bin holds equally many of its points.
    """
    low, high = np.quantile(values, [0.0005, 0.9995])
    extent = (high - low) or spacing
    width = spacing * np.ceil(extent / _MOST_BINS / spacing)
    n_edges = int((high - low) / width) + 2
    return low - spacing / 2 + width * np.arange(n_edges)


def draw_line_and_legend(ax: "Axes", x: float, label: str) -> None:
    """Draw a vertical line at `x` if that is finite, and the legend if anything has a label."""
    if np.isfinite(x):
        ax.axvline(x, color=INK, linewidth=1.2, label=label)
    handles, _ = ax.get_legend_handles_labels()
    if handles:
        ax.legend(edgecolor="white", fontsize="small")


def draw_forest(
    ax: "Axes", names: Sequence[str], estimates: Floats, low: Floats, high: Floats
) -> None:
    """Draw a row for each name, with its estimate and interval. The arrays are flattened.

    An infinite limit runs to the edge.
    """
    estimates, low, high = np.ravel(estimates), np.ravel(low), np.ravel(high)
    rows, has_few_rows = np.arange(len(estimates)), len(estimates) <= _MOST_NAMES
    ax.plot(estimates, rows, "o", color=INK, markersize=5 if has_few_rows else 2, zorder=3)
    # Invisible points stretch the axis to the finite limits, and it is then fixed there.
    ax.plot(np.r_[low, high], np.r_[rows, rows], linestyle="none")
    left, right = ax.set_xlim(ax.get_xlim())
    low, high = low.clip(left, None), high.clip(None, right)
    ax.hlines(rows, low, high, color=MAIN, linewidth=3 if has_few_rows else 1)
    if has_few_rows:
        ax.set_yticks(rows, names, parse_math=False)
    ax.set_ylim(len(estimates) - 0.5, -0.5)  # the first row is at the top
    ax.grid(axis="x", alpha=0.3)


def draw_forest_in_panels(
    ax: "Axes", table: Table, estimates: Floats, low: Floats, high: Floats
) -> None:
    """Draw a forest plot in which named statistics of very different sizes have separate panels.

    The panels share the space that `ax` had, and `ax` becomes the first of them.
    """
    names = np.array(table.row_names(), dtype=object)
    estimates, low, high = np.ravel(estimates), np.ravel(low), np.ravel(high)
    is_named = bool(table.labels.outputs or table.labels.lanes) and len(estimates) <= _MOST_NAMES
    panel_of_row = np.zeros(len(estimates), dtype=np.intp)
    if is_named and ax.get_subplotspec():
        # A statistic has one panel for all of the groups of `by`.
        n_groups = len(table.labels.groups) or 1
        sizes = np.abs(np.nan_to_num([estimates, low, high], posinf=0, neginf=0)).max(axis=0)
        panel_of_statistic = _panels_by_size(sizes.reshape(n_groups, -1).max(axis=0))
        panel_of_row = np.tile(panel_of_statistic, n_groups)
    # The panels come in the order of their first rows.
    rows_by_panel = [np.flatnonzero(panel_of_row == i) for i in dict.fromkeys(panel_of_row)]
    panels = _split_axes(ax, heights=[len(rows) for rows in rows_by_panel])
    for panel, rows in zip(panels, rows_by_panel, strict=True):
        draw_forest(panel, names[rows].tolist(), estimates[rows], low[rows], high[rows])
        title = table.title if panel is panels[0] else ""
        label_axes(panel, title, "estimate" if panel is panels[-1] else "")


def _panels_by_size(sizes: Floats) -> Indices:
    """Number the panel of each size, from 0 for the largest. Similar sizes share a panel."""
    panels, largest_in_panel = np.zeros(len(sizes), dtype=np.intp), sizes.max()
    for size in sizes[np.argsort(-sizes)]:
        if 0 < size * _PANEL_RATIO < largest_in_panel:
            panels[sizes <= size] += 1
            largest_in_panel = size
    return panels


def _split_axes(ax: "Axes", heights: list[int]) -> list["Axes"]:
    """Divide the space of `ax` into panels of these relative heights, with `ax` at the top."""
    space = ax.get_subplotspec()
    if space is None or len(heights) <= 1:
        return [ax]
    grid = space.subgridspec(len(heights), 1, height_ratios=heights)
    ax.set_subplotspec(grid[0])
    return [ax, *(ax.figure.add_subplot(grid[i]) for i in range(1, len(heights)))]


def draw_curves(
    ax: "Axes", x: Array, names: Sequence[str], estimates: Floats, low: Floats, high: Floats
) -> None:
    """Draw a curve with its band for each name, from arrays of shape (curves, points).

    An infinite limit runs to the edge.
    """
    lines = [ax.plot(x, curve)[0] for curve in estimates]
    # Invisible lines stretch the axis to the finite limits, and it is then fixed there.
    for limits in (*low, *high):
        ax.plot(x, limits, color="none")
    bottom, top = ax.set_ylim(ax.get_ylim())
    low, high = low.clip(bottom, None), high.clip(None, top)
    for line, lower, upper in zip(lines, low, high, strict=True):
        ax.fill_between(x, lower, upper, color=line.get_color(), alpha=0.25, linewidth=0)
    if len(lines) > 1:
        legend = ax.legend(lines, names, edgecolor="white")
        for text in legend.get_texts():
            text.set_parse_math(False)
