"""Reports the versions, instruction set and threads that this installation uses."""

from fastboot import _core
from fastboot._parallel.execution import default_threads


def show_config() -> None:
    """Print the version, the instruction set in use and the default number of threads.

    Examples
    --------
    >>> import fastboot as fb
    >>> fb.show_config()  # doctest: +ELLIPSIS
    fastboot ...
    instruction set: ...
    threads: ...
    """
    from importlib.metadata import version  # slow to import

    print(f"fastboot {version('fastboot')} (NumPy {version('numpy')}, SciPy {version('scipy')})")
    print(f"instruction set: {_core.SIMD_LEVEL} (available: {', '.join(_core.SIMD_LEVELS)})")
    print(f"threads: {default_threads()}")
