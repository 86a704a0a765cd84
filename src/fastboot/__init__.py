"""Resampling inference on a vectorised, multithreaded kernel."""

from importlib.metadata import version as _version

from fastboot import stat
from fastboot._procedures.bootstrap import bootstrap
from fastboot._procedures.config import show_config
from fastboot._procedures.jackknife import jackknife
from fastboot._procedures.resamples import counts, indices
from fastboot._results.bootstrap import BootstrapResult, ConfidenceInterval
from fastboot._results.jackknife import JackknifeResult

__version__ = _version("fastboot")

__all__ = [
    "BootstrapResult",
    "ConfidenceInterval",
    "JackknifeResult",
    "bootstrap",
    "counts",
    "indices",
    "jackknife",
    "show_config",
    "stat",
]
