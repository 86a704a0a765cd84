"""The record of a result's labels."""

import numpy as np

from fastboot._driver.labels import Labels
from fastboot._results.storage.record import DamagedRecord, Plain, Record


def labels_to_record(labels: Labels) -> Plain:
    return {
        "name": labels.name,
        "outputs": labels.outputs,
        "further_outputs": labels.further,
        "columns": labels.lanes,
        "library": labels.library,
        "by": labels.by,
        "groups": labels.groups,
        "group_notes": labels.notes,
        "categories": labels.categories,
        "row_counts": labels.rows,
        "in_seconds": labels.in_seconds,
        "about": labels.about,
        "index_names": labels.index_names,
        "first_error": labels.first_error,
    }


def labels_from_record(record: Record, shape: tuple[int, ...] | None = None) -> Labels:
    """If the statistic's `shape` is given, the labels must fit it."""
    labels = Labels(
        name=record["name"],
        outputs=record.optional("outputs", tuple),
        further=record.get("further_outputs", tuple),
        lanes=record.optional("columns", tuple),
        library=record.optional("library", str),
        by=record.get("by", tuple),
        groups=record.get("groups", tuple),
        notes=record.texts("group_notes"),
        categories=record.get("categories", tuple),
        rows=record.optional_array("row_counts"),
        in_seconds=record.get("in_seconds", bool),
        about=record.texts("about"),
        index_names=record.get("index_names", tuple),
        first_error=record.optional("first_error", str),
    )
    if shape is not None and not _fits(labels, shape):
        raise DamagedRecord(f"its labels do not fit a statistic of shape {shape}")
    return labels


def _fits(labels: Labels, shape: tuple[int, ...]) -> bool:
    if labels.by:
        if shape[:1] != (len(labels.groups),) or len(labels.notes) not in (0, len(labels.groups)):
            return False
        shape = shape[1:]
    has_counts = labels.rows is None or np.shape(labels.rows)[-2:-1] == (2,)
    axes = zip(labels.axes(shape), shape, strict=True)
    return has_counts and all(axis is None or len(axis) == n for axis, n in axes)
