"""What every result can do: show itself, and stay as it is."""

from typing import Any, Self

import numpy as np

from fastboot._driver.labels import Index, Labels
from fastboot._results import plots
from fastboot._results.storage.stored import Stored
from fastboot._results.table import Table


class Tabular(Stored):
    """A result that shows itself as a table or a picture."""

    def _table(self) -> Table:
        raise NotImplementedError

    def _plot(self, ax: Any, table: Table) -> None:
        raise NotImplementedError

    def __copy__(self) -> Self:
        return self

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def to_frame(self) -> Any:
        """Return the table as a DataFrame.

        Returns
        -------
        DataFrame
            Of the data's library, or else of pandas, which must then be installed.
        """
        return self._table().frame()

    def plot(self, ax: Any = None) -> Any:
        """Draw the result. This needs matplotlib, which is the extra ``plot``.

        One statistic is shown with its distribution, and several as a forest plot.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, that of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        ax = ax or plots.new_axes()
        self._plot(ax, self._table())
        return ax


class Labelled(Tabular):
    """A result whose entries can be picked by label."""

    statistic: Any
    _labels: Labels
    __iter__ = None  # `__getitem__` does not make it a sequence

    def _picked(self, index: Index, labels: Labels) -> Self:
        raise NotImplementedError

    def __getitem__(self, label: Any) -> Self:
        """Pick one entry, as a result of its own.

        Parameters
        ----------
        label
            A group of ``by``, a label that the statistic returned, a key of a dict of statistics,
            or a column. A tuple picks by several in turn. Entries without labels go by position.

        Examples
        --------
        >>> import numpy as np, fastboot as fb
        >>> result = fb.jackknife([1, 2, 6], lambda x: {"mean": x.mean(), "sum": x.sum()})
        >>> float(result["sum"].statistic)
        9.0
        """
        return self._picked(*self._labels.pick(label, np.shape(self.statistic)))


def picked(values: Any, index: Index) -> Any:
    return frozen(np.asarray(values)[index])


def frozen(values: Any) -> Any:
    """A read-only array, or a scalar if it has no axes."""
    array = np.asarray(values)
    if not array.ndim:
        return array[()]
    array.setflags(write=False)
    return array
