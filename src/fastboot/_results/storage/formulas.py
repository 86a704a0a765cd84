"""The record of a formula. Its frame is stored as plain arrays, which any pandas can read."""

from fastboot._data.containers import is_pandas
from fastboot._regression.formulas.formula import Formula
from fastboot._regression.formulas.frames import PandasObject, PlainColumn
from fastboot._results.storage.record import DamagedRecord, Plain, Record


def formula_to_record(formula: Formula) -> Plain:
    series: dict[str, PandasObject] = {
        name: value for name, value in formula.constants.items() if is_pandas(value)
    }
    return {
        "text": formula.text,
        "table": _frame_to_record(formula.table),
        "series": {name: _frame_to_record(x.to_frame(x.name)) for name, x in series.items()},
        "constants": {name: x for name, x in formula.constants.items() if name not in series},
        "fingerprint": formula.fingerprint,
    }


def formula_from_record(record: Record) -> Formula:
    stored = record.part("series")
    series = {name: _frame_from_record(stored.part(name)).iloc[:, 0] for name in stored.values}
    return Formula(
        text=record.get("text", str),
        table=_frame_from_record(record.part("table")),
        constants=record.get("constants", dict) | series,
        fingerprint=record.optional_array("fingerprint", (2, None)),
    )


def _frame_to_record(frame: PandasObject) -> Plain:
    """An index that only numbers the rows is left out."""
    import pandas

    index, levels = frame.index, []
    if not index.identical(pandas.RangeIndex(len(frame))):
        for i, name in enumerate(index.names):
            levels.append({"name": name, **PlainColumn.of(index.get_level_values(i))._asdict()})
    columns = {name: PlainColumn.of(column)._asdict() for name, column in frame.items()}
    return {"columns": columns, "index": levels}


def _frame_from_record(record: Record) -> PandasObject:
    import pandas

    columns, levels = record.part("columns"), record.parts("index")
    try:
        frame = pandas.DataFrame({name: _column(columns.part(name)) for name in columns.values})
        if not levels:
            return frame
        index = pandas.MultiIndex.from_arrays(
            list(map(_column, levels)), names=[level["name"] for level in levels]
        )
        return frame.set_axis(index if len(levels) > 1 else index.get_level_values(0))
    except (TypeError, ValueError, AttributeError) as error:
        raise DamagedRecord(f"`{record.path}columns` do not make a frame") from error


def _column(record: Record) -> PandasObject:
    return PlainColumn(*(record[key] for key in PlainColumn._fields)).to_pandas()
