"""Warnings that point at the user's line, and a way to silence those of one thread."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

_PACKAGE = (os.path.dirname(__file__) + os.sep, "<string>")
_is_silenced = ContextVar("is_silenced", default=False)


def warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


class _MatchesWhileSilenced(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return category is cls or _is_silenced.get()


class _Silenced(Warning, metaclass=_MatchesWhileSilenced):
    """As the category of a filter, it stands for every warning of a silenced thread."""


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """`warnings.catch_warnings` would silence other threads too, and could leave them so."""
    filters: Any = warnings.filters
    own, token = ("ignore", None, _Silenced, None, 0), _is_silenced.set(True)
    filters.insert(0, own)
    try:
        yield
    finally:
        _is_silenced.reset(token)
        with contextlib.suppress(ValueError):  # the user's function may have reset the filters
            filters.remove(own)
