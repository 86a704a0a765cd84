"""One table behind a result's text, HTML and frame."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._typing import Array

_SHOWN_ROWS = 20


@dataclass(frozen=True)
class Labels:
    """What the entries of a statistic are called, and the library of the user's frame."""

    name: str
    entries: tuple[Any, ...] | None = None
    backend: str = "pandas"

    def of(self, shape: tuple[int, ...]) -> list[Any]:
        if self.entries is not None and len(self.entries) == math.prod(shape):
            return list(self.entries)
        return [self.name + (str(list(index)) if index else "") for index in np.ndindex(shape)]


@dataclass(frozen=True)
class Table:
    title: str
    labels: Labels
    columns: dict[str, Array]  # each of the statistic's shape
    notes: Sequence[str] = ()

    def _flat(self) -> tuple[list[Any], dict[str, Array]]:
        shape = np.broadcast_shapes(*map(np.shape, self.columns.values()))
        columns = {name: np.broadcast_to(v, shape).flatten() for name, v in self.columns.items()}
        return self.labels.of(shape), columns

    def _cells(self) -> list[list[str]]:
        names, columns = self._flat()
        shown = np.arange(len(names))
        if len(names) > _SHOWN_ROWS:
            shown = np.r_[shown[: _SHOWN_ROWS // 2], shown[-_SHOWN_ROWS // 2 :]]
        rows = [[str(names[i]), *_formatted({k: v[i] for k, v in columns.items()})] for i in shown]
        if len(shown) < len(names):
            rows.insert(_SHOWN_ROWS // 2, ["..."] * (1 + len(columns)))
        return [["", *columns], *rows]

    def text(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in cells
        ]
        return "\n".join([self.title, *lines, *self.notes])

    def html(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        header, *rows = self._cells()
        body = "".join(line(row, "td") for row in rows)
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in self.notes)
        return (
            f"<div><table><caption>{html.escape(self.title)}</caption>"
            f"<thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>{notes}</div>"
        )

    def frame(self) -> Any:
        names, columns = self._flat()
        backend: Any = self.labels.backend
        return nw.from_dict({"name": names, **columns}, backend=backend).to_native()


def _formatted(row: dict[str, Any]) -> list[str]:
    """Four significant digits, and more where the limits would otherwise look equal."""
    digits = 4
    with np.errstate(all="ignore"):
        resolution = abs(row.get("statistic", 0) / np.float64(row.get("standard_error", np.inf)))
    if 100 < resolution < 1e13:
        digits = 2 + math.ceil(math.log10(resolution))
    places = {"statistic": digits, "low": digits, "high": digits}
    return [
        f"{value:.{places.get(name, 4)}g}" if isinstance(value, float) else str(value)
        for name, value in row.items()
    ]


class Tabular:
    """A result that shows itself as a table."""

    def _table(self) -> Table:
        raise NotImplementedError

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({k: frozen(v) if type(v) is np.ndarray else v for k, v in state.items()})

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def to_frame(self) -> Any:
        """Return the table as a DataFrame, of the data's library or else of pandas."""
        return self._table().frame()


def engine_note(engine: str, reason: str | None) -> str:
    return f"Engine: {engine}." if reason is None else f"Engine: {engine}, since {reason}."


def frozen(values: Any) -> Any:
    """A read-only array, or a scalar if it has no axes."""
    array = np.asarray(values)
    array.flags.writeable = False
    return array[()]
