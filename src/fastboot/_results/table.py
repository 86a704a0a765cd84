"""The one table behind a result's text, HTML and frame."""

import html
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from fastboot._driver.labels import Labels, as_text, unused_name
from fastboot._schemes.scheme import Scheme
from fastboot._typing import Array

# Objects of pandas, polars or another optional library, which the user's data decides.
DataFrame = Any
FrameColumn = Any

_MOST_ROWS_SHOWN = 20  # a longer table is printed without its middle
_USUAL_DIGITS = 4
_DIGITS_OF_X = 10  # the data's own values, which must not look equal


@dataclass(frozen=True)
class Table:
    """A title, a row for each entry of the statistic, and notes to print below."""

    title: str
    labels: Labels
    columns: dict[str, Array]  # each broadcasts to the statistic's shape
    notes: Sequence[str] = ()

    def _flat_columns(self) -> tuple[dict[Any, list[Hashable]], dict[str, Array]]:
        """Return the columns of labels that name each row, and the 1-d columns of values."""
        shape = np.broadcast_shapes(*map(np.shape, self.columns.values()))
        value_columns = {
            name: np.broadcast_to(values, shape).flatten() for name, values in self.columns.items()
        }
        if any(self.labels.notes):  # some group of `by` has no result
            value_columns["note"] = np.repeat(self.labels.notes, math.prod(shape[1:]))
        return self.labels.columns(shape), value_columns

    def row_names(self) -> list[str]:
        """Return a short name for each row, without any label that all of the rows have."""
        label_columns, value_columns = self._flat_columns()
        columns = list(label_columns.values())
        varying = [column for column in columns if len(set(map(str, column))) > 1]
        names = [as_text(row) for row in zip(*(varying or columns), strict=True)]
        notes = value_columns.get("note", [""] * len(names))
        return [
            f"{name} ({note})" if note else name for name, note in zip(names, notes, strict=True)
        ]

    def _cells(self) -> tuple[list[list[str]], int]:
        """Return the header and the rows to print, as text, and how many columns hold labels."""
        label_columns, value_columns = self._flat_columns()
        header = [str(name) for name in self.labels.by]
        if label_columns:
            header.append("")  # above the names of the statistic's entries
        header.extend(value_columns)

        def row(i: int) -> list[str]:
            labels = [as_text(column[i]) for column in label_columns.values()]
            return labels + _format_row({name: column[i] for name, column in value_columns.items()})

        n_rows = len(next(iter(value_columns.values())))
        if n_rows <= _MOST_ROWS_SHOWN:
            rows = [row(i) for i in range(n_rows)]
        else:
            half = _MOST_ROWS_SHOWN // 2
            first_rows = [row(i) for i in range(half)]
            last_rows = [row(i) for i in range(n_rows - half, n_rows)]
            rows = [*first_rows, ["..."] * len(first_rows[0]), *last_rows]
        return [header, *rows], len(label_columns)

    def to_text(self) -> str:
        """Lay the table out as plain text, with labels aligned left and values aligned right."""
        rows, n_label_columns = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            cells = [
                cell.ljust(widths[i]) if i < n_label_columns else cell.rjust(widths[i])
                for i, cell in enumerate(row)
            ]
            lines.append("  ".join(cells).rstrip())
        return "\n".join([self.title, *lines, *self.labels.remarks(), *self.notes])

    def to_html(self) -> str:
        """Lay the table out for a notebook, with the user's labels escaped."""
        (header, *rows), _ = self._cells()
        body = "".join(_html_row(row, "td") for row in rows)
        below = [*self.labels.remarks(), *self.notes]
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in below)
        return (
            f"<div><table><caption>{html.escape(self.title)}</caption>"
            f"<thead>{_html_row(header, 'th')}</thead><tbody>{body}</tbody></table>{notes}</div>"
        )

    def to_frame(self) -> DataFrame:
        """Return every row, in a frame of the data's library or else of pandas."""
        label_columns, value_columns = self._flat_columns()
        library: Any = self.labels.library or "pandas"  # narwhals would want a literal name
        categories_of = dict(zip(self.labels.by, self.labels.categories, strict=False))
        columns = {
            name: _label_column(labels, categories_of.get(name), library)
            for name, labels in label_columns.items()
        }
        for name, values in value_columns.items():
            columns[unused_name(name, label_columns)] = values
        frame = nw.from_dict(columns, backend=library)
        if library == "polars":
            frame = frame.with_columns(
                nw.col(name).cast(nw.Enum(categories))
                for name, categories in categories_of.items()
                if categories
            )
        if self.labels.index_names:
            return _indexed_by_name(frame.to_native(), self.labels.index_names)
        return frame.to_native()


def _indexed_by_name(frame: DataFrame, index_names: Sequence[Hashable]) -> DataFrame:
    """Give a pandas frame the index that its entries' names came from, so that the two align."""
    import pandas

    return frame.set_axis(pandas.Index(frame["name"].tolist()).set_names(index_names))


def _html_row(cells: list[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _label_column(
    labels: list[Hashable], categories: Sequence[Hashable] | None, library: str
) -> FrameColumn:
    """Make a frame's column of labels, which keep their types where the library allows it.

    Only pandas has columns of tuples or of mixed types; elsewhere such labels become text.
    """
    types = set(map(type, labels)) - {type(None)}
    if library != "pandas":
        return labels if len(types) == 1 and types != {tuple} else list(map(as_text, labels))
    import pandas

    if categories:
        return pandas.Categorical(labels, categories)
    column = pandas.Series(labels, dtype=object)
    return column.infer_objects() if len(types) == 1 and None not in labels else column


def significant_digits(value: float, se: float) -> int:
    """How many digits to print: four, or more if values a standard error apart would look equal."""
    with np.errstate(all="ignore"):
        ratio = abs(value / np.float64(se))
    if 100 < ratio < 1e13:  # beyond that, the standard error is only rounding error
        return 2 + math.ceil(math.log10(ratio))
    return _USUAL_DIGITS


def _format_row(row: dict[str, Any]) -> list[str]:
    """Turn a row's numbers and notes into text. The limits get as many digits as the estimate."""
    digits = significant_digits(row.get("statistic", 0), row.get("standard_error", np.inf))
    digits_of = {"statistic": digits, "low": digits, "high": digits, "x": _DIGITS_OF_X}
    return [
        f"{value:.{digits_of.get(name, _USUAL_DIGITS)}g}"
        if isinstance(value, float)
        else str(value)
        for name, value in row.items()
    ]


def engine_note(engine: str, reason: str | None) -> str:
    """The note that names the engine, with any `reason` why the statistic is not compiled."""
    return f"Engine: {engine}." if reason is None else f"Engine: {engine}, since {reason}."


def scheme_note(scheme: Scheme | None) -> list[str]:
    """A list of the one note that names the scheme, or an empty list if there is no scheme."""
    return [] if scheme is None else [f"Scheme: {scheme!r}."]
