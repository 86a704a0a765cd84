"""The base classes of results, which show themselves as tables and pictures and never change."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastboot._driver.labels import Index, Labels
from fastboot._results import plots
from fastboot._results.storage.stored import Stored
from fastboot._results.table import DataFrame, Table
from fastboot._typing import Array, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A NumPy scalar if the statistic is one number, and otherwise an array of the statistic's shape.
# `Any` stands for the scalar, since naming its type would make a checker refuse `values[0]`.
FloatOrArray = Floats | Any
IntOrArray = NDArray[np.integer[Any]] | Any


class Tabular(Stored):
    """A result that shows itself as a table or a picture."""

    def _table(self) -> Table:
        """Make the table behind the result's text, HTML and frame."""
        raise NotImplementedError

    def _plot(self, ax: "Axes", table: Table) -> None:
        """Draw the result on `ax`, with the title and the names that its `table` has."""
        raise NotImplementedError

    def __copy__(self) -> Self:
        return self

    def __repr__(self) -> str:
        return self._table().to_text()

    def _repr_html_(self) -> str:
        return self._table().to_html()

    def to_frame(self) -> DataFrame:
        """Return the table as a DataFrame.

        Returns
        -------
        DataFrame
            From the same library as the data, if that was a frame or a Series. Otherwise it is a
            pandas frame, so pandas must be installed.
        """
        return self._table().to_frame()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the result. This needs matplotlib, which the ``plot`` extra installs.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax = ax or plots.new_axes()
        self._plot(ax, self._table())
        return ax


class Labelled(Tabular):
    """A result whose entries can be picked by label."""

    statistic: FloatOrArray
    _labels: Labels
    __iter__ = None  # `__getitem__` does not make it a sequence

    def _picked(self, index: Index, labels: Labels) -> Self:
        """Make a result of only the entries at `index`, which then have these `labels`."""
        raise NotImplementedError

    @property
    def first_error(self) -> str | None:
        return self._labels.first_error

    def __getitem__(self, label: Hashable) -> Self:
        """Pick one entry, as a result of its own.

        Parameters
        ----------
        label : hashable
            A group of ``by``, a label that the statistic returned, a key of a dict of statistics,
            or a column's name. A tuple applies several labels in turn, as in
            ``result["north", "mean"]``. Entries that have no labels are picked by position.

        Examples
        --------
        >>> import numpy as np, fastboot as fb
        >>> result = fb.jackknife([1, 2, 6], lambda x: {"mean": x.mean(), "sum": x.sum()})
        >>> float(result["sum"].statistic)
        9.0
        """
        index, labels = self._labels.pick(label, np.shape(self.statistic))
        return self._picked(index, labels)


def picked(values: ArrayLike, index: Index) -> Array | Any:
    """Return the entries at `index`, as a read-only array or a scalar."""
    return frozen(np.asarray(values)[index])


def frozen(values: ArrayLike) -> Array | Any:
    """Make an array read-only, without copying it. One with no axes is returned as a scalar."""
    array = np.asarray(values)
    if not array.ndim:
        return array[()]
    array.setflags(write=False)
    return array
