"""The one form in which results are pickled: a loader, a format number and plain values.

A value of one of the library's own kinds is stored as a dict of its kind's name and its
constructor's arguments. So renaming a kind or an argument makes a new format, which needs a
migration here and samples in `tests/stored`. A new argument with a default does not.
"""

import dataclasses
import sys
from typing import Any

import numpy as np

from fastboot._data.coding import as_labels, coded
from fastboot._data.containers import as_series
from fastboot._driver.labels import Labels
from fastboot._driver.run import Deferred, Options, Run
from fastboot._inference.intervals import Replicates, Summary
from fastboot._parallel.execution import Execution
from fastboot._regression.fitted import Fitted
from fastboot._regression.formula import Formula
from fastboot._regression.predictors import Predictors, Term
from fastboot._results.base import Tabular, frozen
from fastboot._results.bootstrap import ConfidenceInterval
from fastboot._schemes.parametric import UNSTORED
from fastboot._schemes.scheme import Rules, Scheme

FORMAT = 1

_KIND = "fastboot kind"
_PARTS: list[type] = [ConfidenceInterval, Deferred, Execution, Fitted, Labels, Options, Predictors]
_PARTS += [Formula, Replicates, Rules, Run, Summary, Term]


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
    if format != FORMAT:
        raise ValueError(
            f"This result is stored in format {format}, but this release of fastboot knows those "
            f"up to {FORMAT}. Upgrade fastboot to open it."
        )
    return _rebuilt(values, {kind.__name__: kind for kind in _kinds()})


restore.__module__ = "fastboot"  # a pickle then names no inner module


def _kinds() -> list[type]:
    families: list[Any] = [Tabular, Scheme]
    for family in families:  # the list grows by each one's subclasses
        families += [e for e in family.__subclasses__() if e.__module__.startswith("fastboot.")]
    return _PARTS + families


def plain(value: Any, kinds: frozenset[type] = frozenset()) -> Any:
    kinds, kind = kinds or frozenset(_kinds()), type(value)
    if kind in kinds:
        return {_KIND: kind.__name__} | {k: plain(v, kinds) for k, v in _arguments(value).items()}
    if kind in (tuple, list):
        return kind([plain(each, kinds) for each in value])
    if kind is dict:
        return {key: plain(each, kinds) for key, each in value.items()}
    if kind.__module__.startswith("scipy.stats"):
        return _plain_distribution(value)
    if callable(value):  # a simulation of the user's, which may not pickle
        return UNSTORED
    if kind.__module__ != "builtins" and (series := as_series(value)) is not None:  # of labels
        found = coded(series)
        return as_labels([*found.labels, None])[found.codes]
    return value


def _arguments(value: Any) -> dict[str, Any]:
    if isinstance(value, Tabular):
        return value._arguments()
    if isinstance(value, Deferred):  # the user's function may not pickle
        return {"value": value.value}
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _plain_distribution(law: Any) -> Any:
    """One of SciPy's own goes by its name, since its pickle is tied to a version of SciPy."""
    family: Any = vars(law).get("dist") or law
    name = family.name
    if type(vars(sys.modules["scipy.stats"]).get(name)) is not type(family):
        return law
    frozen_at = None if family is law else (law.args, law.kwds)
    return {_KIND: "distribution", "name": name, "frozen_at": frozen_at}


def _rebuilt(value: Any, kinds: dict[str, type]) -> Any:
    if type(value) in (tuple, list):
        return type(value)([_rebuilt(each, kinds) for each in value])
    if type(value) is not dict:
        return value
    arguments = {key: _rebuilt(each, kinds) for key, each in value.items()}
    name = arguments.pop(_KIND, None)
    if name == "distribution":
        from scipy import stats

        family, frozen_at = getattr(stats, arguments["name"]), arguments["frozen_at"]
        return family if frozen_at is None else family(*frozen_at[0], **frozen_at[1])
    if name is None:
        return arguments
    if issubclass(kinds[name], Tabular | ConfidenceInterval):
        arguments |= {k: frozen(v) for k, v in arguments.items() if type(v) is np.ndarray}
    return kinds[name](**arguments)
