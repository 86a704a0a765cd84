"""The form in which a result is pickled: a call of `restore` with a format number and a record."""

from typing import Any, ClassVar, Self

from fastboot._data.coding import as_labels, coded
from fastboot._data.containers import as_series
from fastboot._results.storage import format_0, format_1
from fastboot._results.storage.record import DamagedRecord, Plain, Record

FORMAT = 2


class Stored:
    """A result that pickles as a record. A subclass gives its `kind`: `class A(B, kind="a")`."""

    _kind_name: ClassVar[str]
    _classes: ClassVar[dict[str, type["Stored"]]] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            cls._kind_name = kind
            Stored._classes[kind] = cls

    def _to_record(self) -> Plain:
        raise NotImplementedError

    @classmethod
    def _from_record(cls, record: Record) -> Self:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (FORMAT, _plain({"kind": self._kind_name} | self._to_record()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only a pickle of format 0 has a state."""
        vars(self).update(vars(restore(0, {"class": type(self).__name__, "state": state})))


def restore(format: int, values: dict[str, Any]) -> Any:
    """Make a result again from its stored form. ``pickle.load`` calls this; you need not.

    Parameters
    ----------
    format : int
        The version of the stored form. Every later release opens every earlier one.
    values : dict
        NumPy arrays, numbers, text, and your own labels.

    Examples
    --------
    >>> import pickle, numpy as np, fastboot as fb
    >>> result = fb.jackknife([1, 2, 6], np.mean)
    >>> result.__reduce__()[0] is fb.restore
    True
    >>> float(pickle.loads(pickle.dumps(result)).statistic)
    3.0
    """
    if type(format) is not int or format < 0:
        raise DamagedRecord(f"its format is {format!r:.40}")
    if format > FORMAT:
        raise ValueError(
            f"This result is stored in format {format}, but this release of fastboot knows those "
            f"up to {FORMAT}. Upgrade fastboot to open it."
        )
    if format == 0:
        values = format_0.to_format_1(Record(values))
    if format <= 1:
        values = format_1.to_format_2(Record(values))
    record = Record(values)
    return Stored._classes[record.choice("kind", Stored._classes)]._from_record(record)


restore.__module__ = "fastboot"  # a pickle then names no inner module


def _plain(value: Any) -> Any:
    """Replace the user's Series by arrays, and any label that is a function by its text.

    A Series would tie the pickle to a version of its library, and a function may not pickle at all.
    """
    kind = type(value)
    if kind in (tuple, list):
        return kind(map(_plain, value))
    if kind is dict:
        return {key: _plain(item) for key, item in value.items()}
    if kind.__module__ in ("builtins", "numpy") and not callable(value):
        return value
    if callable(value) and not kind.__module__.startswith("scipy.stats"):
        return getattr(value, "__name__", str(value))
    series = as_series(value)
    if series is None:
        return value
    coding = coded(series)
    return as_labels([*coding.labels, None])[coding.codes]
