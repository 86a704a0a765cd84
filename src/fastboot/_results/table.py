"""One table behind a result's text, HTML and frame."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._driver.labels import Labels, as_text, unused
from fastboot._typing import Array

_SHOWN_ROWS = 20


@dataclass(frozen=True)
class Table:
    title: str
    labels: Labels
    columns: dict[str, Array]  # each of the statistic's shape
    notes: Sequence[str] = ()

    def flat(self) -> tuple[dict[Any, list[Any]], dict[str, Array]]:
        """The columns that name each row, and those that hold its values."""
        shape = np.broadcast_shapes(*map(np.shape, self.columns.values()))
        columns = {name: np.broadcast_to(v, shape).flatten() for name, v in self.columns.items()}
        if any(self.labels.notes):
            columns["note"] = np.repeat(self.labels.notes, math.prod(shape[1:]))
        return self.labels.columns(shape), columns

    def row_names(self) -> list[str]:
        named, columns = self.flat()
        keys = list(named.values())
        varying = [key for key in keys if len(set(map(str, key))) > 1] or keys
        names = [as_text(row) for row in zip(*varying, strict=True)]
        notes = columns.get("note", [""] * len(names))
        return [
            f"{name} ({note})" if note else name for name, note in zip(names, notes, strict=True)
        ]

    def _cells(self) -> tuple[list[list[str]], int]:
        """The header and rows as text, and how many columns are labels."""
        keys, columns = self.flat()
        count = len(next(iter(columns.values())))
        shown = list(range(count))
        if count > _SHOWN_ROWS:
            shown = shown[: _SHOWN_ROWS // 2] + shown[-_SHOWN_ROWS // 2 :]
        rows = [
            [as_text(key[i]) for key in keys.values()]
            + _formatted({k: v[i] for k, v in columns.items()})
            for i in shown
        ]
        if len(shown) < count:
            rows.insert(_SHOWN_ROWS // 2, ["..."] * len(rows[0]))
        return [[*map(str, self.labels.by), *[""] * bool(keys), *columns], *rows], len(keys)

    def text(self) -> str:
        cells, n_keys = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join(
                [
                    *map(str.ljust, row[:n_keys], widths),
                    *map(str.rjust, row[n_keys:], widths[n_keys:]),
                ]
            ).rstrip()
            for row in cells
        ]
        return "\n".join([self.title, *lines, *self.labels.remarks(), *self.notes])

    def html(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        header, *rows = self._cells()[0]
        body = "".join(line(row, "td") for row in rows)
        below = [*self.labels.remarks(), *self.notes]
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in below)
        return (
            f"<div><table><caption>{html.escape(self.title)}</caption>"
            f"<thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>{notes}</div>"
        )

    def frame(self) -> Any:
        keys, columns = self.flat()
        backend: Any = self.labels.library or "pandas"
        orders = dict(zip(self.labels.by, self.labels.categories, strict=False))
        named = {k: _label_column(v, orders.get(k), backend) for k, v in keys.items()}
        values = {unused(name, keys): each for name, each in columns.items()}
        frame = nw.from_dict(named | values, backend=backend)
        if backend == "polars":
            frame = frame.with_columns(nw.col(k).cast(nw.Enum(v)) for k, v in orders.items() if v)
        return frame.to_native()


def _label_column(labels: list[Any], categories: Sequence[Any] | None, backend: str) -> Any:
    """Only pandas has columns of mixed types; elsewhere such labels become text."""
    kinds = set(map(type, labels)) - {type(None)}
    if backend != "pandas":
        return labels if len(kinds) == 1 and kinds != {tuple} else list(map(as_text, labels))
    import pandas

    if categories:
        return pandas.Categorical(labels, categories)
    column = pandas.Series(labels, dtype=object)
    return column.infer_objects() if len(kinds) == 1 and None not in labels else column


def digits_for(value: Any, spread: Any) -> int:
    """Four significant digits, and more where values this far apart would look equal."""
    with np.errstate(all="ignore"):
        resolution = abs(value / np.float64(spread))
    return 2 + math.ceil(math.log10(resolution)) if 100 < resolution < 1e13 else 4


def _formatted(row: dict[str, Any]) -> list[str]:
    digits = digits_for(row.get("statistic", 0), row.get("standard_error", np.inf))
    places = {"statistic": digits, "low": digits, "high": digits, "x": 10}
    return [
        f"{value:.{places.get(name, 4)}g}" if isinstance(value, float) else str(value)
        for name, value in row.items()
    ]


def engine_note(engine: str, reason: str | None) -> str:
    return f"Engine: {engine}." if reason is None else f"Engine: {engine}, since {reason}."


def scheme_note(scheme: Any) -> list[str]:
    return [] if scheme is None else [f"Scheme: {scheme!r}."]
