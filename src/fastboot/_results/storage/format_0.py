"""Turns a pickle of format 0, which 0.1.0 wrote, into a record of format 1.

Such a pickle names inner classes, and holds their attributes. Whatever now has one of those names
only serves to receive the attributes, and a stand-in is provided for each name that is gone.
"""

import sys
from types import ModuleType
from typing import Any, Self

import numpy as np

from fastboot._data.samples import Data, FrameVariable, Sample, Variable
from fastboot._results.storage import format_1
from fastboot._results.storage.fits import predictors_from_record
from fastboot._results.storage.format_1 import KIND
from fastboot._results.storage.record import Plain, Record

_OLD_NAMES = {
    "_data.predictors": ["Predictors", "Term"],
    "_data.samples": ["Data", "FrameVariable", "Sample", "Variable"],
    "_engine": [],
    "_engine.execution": ["Execution"],
    "_inference.intervals": ["Replicates", "Summary"],
    "_procedures.regression": ["_Model"],
    "_procedures.request": ["Request"],
    "_results.bootstrap": ["Deferred", "Run"],
    "_results.table": ["Labels"],
    "_schemes.scheme": ["Rules"],
}
# The names of the arguments, for the classes that were pickled as a call.
_ARGUMENTS = {
    "Deferred": ("compute", "value"),
    "Summary": ("limits", "limit_errors", "bias", "standard_error", "n_undefined", "degenerate"),
}


class _StandIn:
    """Receives the arguments or attributes of a class that is gone."""

    def __new__(cls, *arguments: Any) -> Self:
        instance = super().__new__(cls)
        vars(instance).update(zip(_ARGUMENTS.get(cls.__name__, ()), arguments, strict=True))
        return instance

    @property
    def predict(self) -> Self:
        """A regression stored this bound method of its model."""
        return self


def provide_old_names() -> None:
    """Let pickle find the old classes. The rest of the package must have been imported."""
    for module_name, names in _OLD_NAMES.items():
        full_name = f"fastboot.{module_name}"
        module = sys.modules.setdefault(full_name, ModuleType(full_name))
        for name in names:
            vars(module).setdefault(name, type(name, (_StandIn,), {}))


def to_format_1(pickled: Record) -> Plain:
    """`pickled` has the name of the result's "class", and its "state"."""
    state = dict(pickled.part("state").values)
    model = state.pop("_predict", None)
    record = {KIND: pickled["class"]} | {name: _plain(value) for name, value in state.items()}
    old = Record(record)
    if "_run" in record:
        record |= {"run": old["_run"], "summary": old["_summary"]}
    if model is not None:
        record |= {
            "classical": old["classical_standard_error"],
            "imposed_pvalue": old["_imposed_pvalue"],
            "fitted": _fitted(vars(model), vars(state["_run"])["rules"].scheme),
        }
    return record


def _plain(value: Any) -> Any:
    """As format 1 has it: an inner object becomes a dict of its attributes."""
    kind = type(value)
    if kind in (tuple, list):
        return kind(map(_plain, value))
    if not kind.__module__.startswith("fastboot."):
        return value
    attributes = value._asdict() if hasattr(value, "_asdict") else vars(value)
    return {KIND: kind.__name__} | {name: _plain(item) for name, item in attributes.items()}


def _fitted(model: dict[str, Any], scheme: Any) -> Plain:
    """Format 0 kept the user's frame, where format 1 has its columns and labels as codes."""
    old_data, request = vars(model["data"]), vars(model["request"])
    old_sample = vars(old_data["samples"][0])
    old_table, old_response = map(vars, old_sample["variables"])
    table = Variable(old_table["values"], old_table["axis"])
    if "frame" in old_table:
        table = FrameVariable.of(old_table["frame"])
    sample = Sample(
        (table, Variable(old_response["values"], 0)),
        n_given=old_sample["n_given"],
        rows=old_sample["rows"],
        frame=old_sample["frame"],
        index=old_sample["index"],
    )
    predictors = _plain(model["predictors"])
    options = {
        "scheme": _plain(scheme.with_coded_labels(Data((sample,), None))),
        "methods": (request["method"],),
        "n_resamples": request["n_new"],
        "key": request["key"],
        "execution": _plain(request["execution"]),
    }
    coder = predictors_from_record(Record(format_1.predictors(Record(predictors))))
    return {
        "table": coder.coded(table),
        "y": old_response["values"].astype(np.float64),
        "n_given": old_sample["n_given"],
        "library": old_data["library"],
        "predictors": predictors,
        "options": options,
    }
