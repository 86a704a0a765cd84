"""Opens results that 0.1.0 pickled. Those name its inner classes, and hold their attributes."""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from fastboot._data.samples import Data
from fastboot._driver.labels import Labels
from fastboot._driver.run import Deferred, Options, Run
from fastboot._parallel.execution import Execution
from fastboot._regression.fitted import Fitted
from fastboot._regression.model import Model
from fastboot._regression.predictors import Predictors, Term
from fastboot._results import stored


class _Record(SimpleNamespace):
    """Holds the attributes of a class that is gone."""

    @property
    def predict(self) -> "_Record":  # a regression stored this bound method of its model
        return self


# Classes that a pickle looks for where they no longer are. Later attributes have defaults.
_MOVED: dict[str, dict[str, type]] = {
    "_data.predictors": {"Predictors": Predictors, "Term": Term},
    "_engine": {},
    "_engine.execution": {"Execution": Execution},
    "_procedures.regression": {"_Model": _Record},
    "_procedures.request": {"Request": _Record},
    "_results.bootstrap": {"Deferred": Deferred, "Run": Run},
    "_results.table": {"Labels": Labels},
}


def provide_old_names() -> None:
    """Once the rest of the package has been imported."""
    for name, classes in _MOVED.items():
        module = sys.modules.setdefault(f"fastboot.{name}", ModuleType(f"fastboot.{name}"))
        vars(module).update(classes)


def migrated(kind: type, state: dict[str, Any]) -> Any:
    if "_run" in state:
        state["run"], state["summary"] = state.pop("_run"), state.pop("_summary")
    if model := state.pop("_predict", None):
        asked, scheme = model.request, state["run"].rules.scheme
        options = Options(scheme, (asked.method,), asked.n_new, asked.key, asked.execution)
        state["fitted"] = Fitted.of(
            Data(**vars(model.data)), Model(model.predictors), options, scheme
        )
        state["classical"] = state.pop("classical_standard_error")
        state["imposed_pvalue"] = state.pop("_imposed_pvalue")
    return stored.restore(stored.FORMAT, stored.plain(kind(**state)))
