"""The pictures of a bootstrap that need more than its table: curves, and a distribution."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from fastboot._inference.replicates import Replicates
from fastboot._results import plots
from fastboot._results.curves_of_entries import Curves
from fastboot._results.table import Table, significant_digits
from fastboot._typing import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_bands(
    ax: "Axes | None", x: ArrayLike, table: Table, limits: Floats, null_values: Floats | None
) -> "Axes":
    """Draw the statistic against `x`, with its limits as a band."""
    estimate = table.columns["statistic"]
    curves = Curves.of(x, table.labels, np.shape(estimate))
    ax = ax or plots.new_axes()
    line, low, high = map(curves.arranged, (estimate, limits[..., 0], limits[..., 1]))
    null_curves = None if null_values is None else curves.arranged(null_values)
    plots.draw_curves(ax, curves.points, curves.names, line, low, high, null_curves)
    plots.label_axes(ax, table.title, curves.x_label, "estimate")
    return ax


def plot_distribution(
    ax: "Axes",
    table: Table,
    replicates: Replicates,
    null_values: Floats | None,
    must_show_null: bool,
) -> None:
    """Draw the replicates of a single statistic, with those outside the interval marked.

    A distant null value would squeeze them into one bar, so it is marked only on request.
    """
    values, tolerance = replicates.values.ravel(), replicates.tolerance.ravel()
    weights = None if replicates.probabilities is None else replicates.probabilities.ravel()
    estimate, low, high, se = (
        np.ravel(table.columns.get(name, 0))[0]
        for name in ("statistic", "low", "high", "standard_error")
    )
    digits = significant_digits(estimate, se)
    if np.isnan(low + high) and not np.isinf(low):
        label = "the interval is undefined"
    else:
        label = f"outside [{low:.{digits}g}, {high:.{digits}g}]"
    is_outside = (values < low - tolerance) | (values > high + tolerance)
    plots.draw_distribution(ax, values, weights, is_outside, label)
    if null_values is not None:
        left, right = ax.get_xlim()
        if must_show_null or left <= null_values.item() <= right:
            plots.draw_null_line(ax, null_values.item())
    plots.draw_line_and_legend(ax, estimate, f"estimate {estimate:.{digits}g}")
    for limit in (low, high):
        if np.isfinite(limit):
            ax.axvline(limit, color=plots.ACCENT, linewidth=1, linestyle="--")
    plots.label_axes(ax, table.title, table.row_names()[0], "proportion of resamples")
