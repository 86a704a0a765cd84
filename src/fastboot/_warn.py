"""Warnings that point at the user's line, and a way to silence the warnings of one thread."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

# How the file names of fastboot's code begin. Generated code, such as the `__init__` of a
# dataclass, has the file name "<string>".
_INTERNAL_FILES = (os.path.dirname(__file__) + os.sep, "<string>")
_is_silenced = ContextVar("is_silenced", default=False)


def warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    """Issue a warning that points at the nearest calling line outside fastboot."""
    frame = inspect.currentframe()
    stacklevel = 1
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_INTERNAL_FILES):
        frame = frame.f_back
        stacklevel += 1
    warnings.warn(message, category, stacklevel=stacklevel)


class _MatchesWhileSilenced(type):
    """A metaclass: in a silenced thread, every category counts as a subclass of its classes."""

    def __subclasscheck__(cls, category: type) -> bool:
        return category is cls or _is_silenced.get()


class _Silenced(Warning, metaclass=_MatchesWhileSilenced):
    """The category of a filter that matches every warning of a silenced thread, and no other."""


# An entry of `warnings.filters`: action, message, category, module and line number.
_IGNORE_WHILE_SILENCED = ("ignore", None, _Silenced, None, 0)


def current_filters() -> Any:
    """The list of warning filters in force. From Python 3.14, each context may have its own."""
    return getattr(warnings, "_get_filters", lambda: warnings.filters)()


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Ignore the warnings of this thread, and of no other, inside a `with` block.

    `warnings.catch_warnings` would silence other threads too, and could leave them so.
    """
    filters = current_filters()
    token = _is_silenced.set(True)
    filters.insert(0, _IGNORE_WHILE_SILENCED)
    try:
        yield
    finally:
        _is_silenced.reset(token)
        with contextlib.suppress(ValueError):  # the user's function may have reset the filters
            filters.remove(_IGNORE_WHILE_SILENCED)
