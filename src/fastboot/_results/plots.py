"""The few kinds of picture that results are drawn with. Each draws on a matplotlib Axes."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fastboot._results.table import Table
from fastboot._typing import Array, Floats, Indices, Mask

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The colours of bars and intervals, of what is to stand out, and of estimates.
MAIN, ACCENT, INK = "#7ba7cc", "#c8553d", "#222222"
_TITLE_WIDTH = 64  # characters
_MOST_STEMS = 40  # a distribution with more distinct values is drawn as a histogram
_MOST_BINS = 60  # roughly
_ROUNDING = 1e-9  # values that differ by this fraction of their range are drawn as one
_PANEL_RATIO = 10  # statistics whose sizes differ by this factor are taken to be in other units
_MOST_STATISTICS_IN_PANELS = 40
_MOST_NAMED_CURVES = 10

# Sizes of figures, in inches.
_WIDTH, _HEIGHT = 6.4, 3.6
_ROW_HEIGHT = 0.2  # of a forest plot, in type of 10 points
_TITLE_HEIGHT, _AXIS_HEIGHT = 0.8, 0.45  # the second is for the numbers below each panel
_PLOT_WIDTH, _LETTER_WIDTH = 5.0, 0.085  # a forest plot is as wide as this and its longest name
_MOST_WIDTH = 20.0
_CROWDED_HEIGHT = 8.0  # for more rows than `_MOST_ROWS`, of which only some are then named
_MOST_ROWS = 400
_MOST_ROWS_WITH_ONE_SCALE = 50  # a taller plot has its numbers at the top too

_SMALLEST_TYPE = 6.0  # points
_LINE_SPACING = 1.3  # times the size of the type
_OWN_FIGURE = "fastboot"  # the id of a figure that was made here, and so may be resized


def new_axes() -> "Axes":
    """Make a figure, and return its one Axes."""
    from matplotlib import pyplot

    figure, ax = pyplot.subplots(figsize=(_WIDTH, _HEIGHT), layout="constrained")
    figure.set_gid(_OWN_FIGURE)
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


def draw_null_line(ax: "Axes", x: float) -> None:
    """Mark the null value with a vertical line. The axis stretches to show it."""
    ax.axvline(x, color=ACCENT, linewidth=1.2, label=f"null value {x:g}")


def draw_forest(
    ax: "Axes",
    names: Sequence[str],
    estimates: Floats,
    low: Floats,
    high: Floats,
    null_values: ArrayLike | None = None,
) -> None:
    """Draw a row for each name, with its estimate and interval. The arrays are flattened."""
    (row_height,) = _make_room([ax], names, [len(names)])
    _draw_rows(ax, names, _as_columns(estimates, low, high, null_values), row_height)


def draw_forest_in_panels(
    ax: "Axes",
    table: Table,
    estimates: Floats,
    low: Floats,
    high: Floats,
    null_values: ArrayLike | None = None,
) -> None:
    """Draw a forest plot in which named statistics of very different sizes have separate panels.

    The panels share the space that `ax` had, and `ax` becomes the first of them.
    """
    names = np.array(table.row_names(), dtype=object)
    columns = _as_columns(estimates, low, high, null_values)
    n_groups = len(table.labels.groups) or 1
    is_named = bool(table.labels.outputs or table.labels.lanes)
    panel_of_row = np.zeros(len(names), dtype=np.intp)
    if is_named and len(names) <= n_groups * _MOST_STATISTICS_IN_PANELS and ax.get_subplotspec():
        # A statistic has one panel for all of the groups of `by`.
        sizes = np.abs(np.nan_to_num(columns[:3], posinf=0, neginf=0)).max(axis=0)
        panel_of_statistic = _panels_by_size(sizes.reshape(n_groups, -1).max(axis=0))
        panel_of_row = np.tile(panel_of_statistic, n_groups)
    # The panels come in the order of their first rows.
    rows_by_panel = [np.flatnonzero(panel_of_row == i) for i in dict.fromkeys(panel_of_row)]
    n_rows = [len(rows) for rows in rows_by_panel]
    panels = _split_axes(ax, heights=n_rows)
    row_heights = _make_room(panels, names.tolist(), n_rows)
    for panel, rows, row_height in zip(panels, rows_by_panel, row_heights, strict=True):
        _draw_rows(panel, names[rows].tolist(), columns[:, rows], row_height)
        title = table.title if panel is panels[0] else ""
        label_axes(panel, title, "estimate" if panel is panels[-1] else "")


def _as_columns(
    estimates: Floats, low: Floats, high: Floats, null_values: ArrayLike | None
) -> Floats:
    """The four as one array of shape (4, rows). A row that has no null value gets NaN."""
    nulls = np.nan if null_values is None else null_values
    return np.array(np.broadcast_arrays(estimates, low, high, nulls), dtype=float).reshape(4, -1)


def _make_room(panels: Sequence["Axes"], names: Sequence[str], n_rows: list[int]) -> list[float]:
    """Enlarge the figure to fit the rows, unless it is the user's. Returns their heights in points.

    `n_rows` and the heights have a value for each panel.
    """
    from matplotlib import rcParams

    figure = panels[0].figure
    if figure.get_gid() != _OWN_FIGURE:
        # The layout is not settled until the figure is drawn, and the title may yet take a share.
        heights = [0.85 * panel.bbox.height / figure.dpi for panel in panels]
        return [72 * height / n for height, n in zip(heights, n_rows, strict=True)]
    scale = rcParams["font.size"] / 10
    margins = scale * (_TITLE_HEIGHT + _AXIS_HEIGHT * len(panels))
    of_rows = scale * _ROW_HEIGHT * len(names) if len(names) <= _MOST_ROWS else _CROWDED_HEIGHT
    height = max(_HEIGHT, margins + of_rows)
    width = scale * (_PLOT_WIDTH + _LETTER_WIDTH * max(map(len, names)))
    figure.figure.set_size_inches(min(max(_WIDTH, width), _MOST_WIDTH), height)
    # By default the gap between panels is a share of the height, which a tall figure cannot spare.
    figure.figure.set_layout_engine("constrained", hspace=0)
    for panel, n in zip(panels, n_rows, strict=True):
        if n > _MOST_ROWS_WITH_ONE_SCALE and len(names) <= _MOST_ROWS:
            panel.tick_params(axis="x", labeltop=True)
    return [72 * (height - margins) / len(names)] * len(panels)


def _draw_rows(ax: "Axes", names: Sequence[str], columns: Floats, row_height: float) -> None:
    """Draw one panel of a forest plot, from the result of `_as_columns`."""
    estimates, low, high, null_values = columns
    rows = np.arange(len(names))
    dot_size = float(np.clip(0.6 * row_height, 1.5, 5))
    has_interval = ~np.isnan(low) & ~np.isnan(high)
    for is_shown, fill in (has_interval, INK), (~has_interval, "white"):
        ax.plot(
            estimates[is_shown],
            rows[is_shown],
            "o",
            color=INK,
            markerfacecolor=fill,
            markersize=dot_size,
            zorder=3,
        )
    if np.ptp(null_values) == 0:
        draw_null_line(ax, null_values[0])
    elif not np.isnan(null_values).all():
        ax.plot(null_values, rows, "|", color=ACCENT, markersize=2 * dot_size, zorder=4)
    _draw_intervals(ax, low, high, line_width=0.6 * dot_size)
    _draw_arrows(ax, np.where(has_interval, [low, high], np.nan), MAIN, 1.8 * dot_size)
    _draw_arrows(ax, estimates[None], INK, 1.8 * dot_size)

    for row in _name_rows(ax, names, row_height):
        if not has_interval[row]:
            note = "undefined" if np.isnan(estimates[row]) else "no interval"
            ax.text(
                0.99,
                row,
                note,
                transform=ax.get_yaxis_transform(),
                ha="right",
                va="center",
                color="grey",
                fontsize=_type_size(row_height),
            )
    ax.set_ylim(len(rows) - 0.5, -0.5)  # the first row is at the top
    ax.grid(axis="x", alpha=0.3)


def _draw_intervals(ax: "Axes", low: Floats, high: Floats, line_width: float) -> None:
    """Draw a line for each row, and stretch the axis to the finite limits.

    An infinite limit lies far outside the view, so it still reaches the edge if the view is changed
    later, as it is by a plot that shares the axis.
    """
    from matplotlib.collections import LineCollection

    rows = np.arange(len(low))
    ax.plot(np.r_[low, high], np.r_[rows, rows], linestyle="none")  # only to stretch the axis
    left, right = sorted(ax.get_xlim())
    far = 1000 * (right - left)
    ends = np.nan_to_num([low, high], nan=np.nan, neginf=left - far, posinf=right + far)
    segments = [[(start, row), (end, row)] for row, start, end in zip(rows, *ends, strict=True)]
    ax.add_collection(LineCollection(segments, colors=MAIN, linewidths=line_width), autolim=False)


def _draw_arrows(ax: "Axes", values: Floats, colour: str, size: float) -> None:
    """Put an arrowhead at the edge for each row with an infinite value, of shape (any, rows)."""
    from matplotlib.markers import CARETLEFTBASE, CARETRIGHTBASE

    for infinity, edge, head in (-np.inf, 0, CARETLEFTBASE), (np.inf, 1, CARETRIGHTBASE):
        rows = np.flatnonzero((values == infinity).any(axis=0))
        if len(rows):
            ax.plot(
                np.full(len(rows), edge),
                rows,
                linestyle="none",
                marker=head,
                markersize=size,
                color=colour,
                transform=ax.get_yaxis_transform(),
                clip_on=False,
                zorder=3,
            )


def _name_rows(ax: "Axes", names: Sequence[str], row_height: float) -> range:
    """Name as many rows as can be read, at even steps, and return those rows."""
    step = math.ceil(_SMALLEST_TYPE * _LINE_SPACING / row_height)
    rows = range(0, len(names), step)
    ax.set_yticks(rows, names[::step], parse_math=False, fontsize=_type_size(step * row_height))
    ax.tick_params(axis="y", length=0, pad=10)  # this leaves room for arrowheads
    return rows


def _type_size(row_height: float) -> float:
    """The size of the usual tick labels, or less if a row is too low for those."""
    from matplotlib import font_manager, rcParams

    usual = font_manager.FontProperties(size=rcParams["ytick.labelsize"]).get_size_in_points()
    return min(usual, max(row_height / _LINE_SPACING, _SMALLEST_TYPE))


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
    ax: "Axes",
    x: Array,
    names: Sequence[str],
    estimates: Floats,
    low: Floats,
    high: Floats,
    null_values: Floats | None,
) -> None:
    """Draw a curve with its band for each name, from arrays of shape (curves, points).

    An infinite limit runs to the edge.
    """
    lines = [ax.plot(x, curve)[0] for curve in estimates]
    if null_values is not None:
        ax.plot(x, np.unique(null_values, axis=0).T, color=ACCENT, linewidth=1.2)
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


def draw_marked_curves(
    ax: "Axes",
    x: Array,
    names: Sequence[str],
    curves: Floats,
    is_marked: Mask,
    label: str,
    thresholds: Sequence[float],
) -> None:
    """Draw curves of shape (curves, points), with the marked points shaded down to 0.

    The legend explains those by `label`, and names the curves if they are few.
    """
    handles, texts = [], []
    for name, curve, marks in zip(names, curves, is_marked, strict=True):
        (line,) = ax.plot(x, curve, color=INK if len(curves) == 1 else None, linewidth=1.2)
        ax.fill_between(x, 0, curve, where=marks.tolist(), color=ACCENT, alpha=0.35, linewidth=0)
        ax.plot(x[marks], curve[marks], ".", color=ACCENT, markersize=3)
        if 1 < len(curves) <= _MOST_NAMED_CURVES:
            handles.append(line)
            texts.append(name)
    for threshold in thresholds:
        ax.axhline(threshold, color="grey", linewidth=0.8, linestyle="--")
    handles += ax.plot([], [], color=ACCENT, alpha=0.35, linewidth=8)  # only for the legend
    legend = ax.legend(handles, [*texts, label], edgecolor="white", fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)
