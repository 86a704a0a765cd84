"""Prints what fastboot runs on. It fails if an import turns the GIL on in a free-threaded build."""

import platform
import sys
import sysconfig
from importlib.metadata import version

from fastboot import _core

print(platform.system(), platform.machine(), "with Python", platform.python_version())
print(", ".join(f"{name} {version(name)}" for name in ["numpy", "scipy", "narwhals", "pandas"]))
print("Levels:", ", ".join(_core.SIMD_LEVELS))
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    if sys._is_gil_enabled():
        sys.exit("Importing fastboot turned the GIL on.")
    print("The GIL is off.")
