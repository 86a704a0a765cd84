"""Warnings that point at the user's line, however deep in the package they arise."""

import inspect
import os
import warnings

_PACKAGE = (os.path.dirname(__file__) + os.sep, "<string>")


def warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
