"""Twins of the fits in scipy.optimize."""

from fastboot._compiler.symbolic import Function

FUNCTIONS: dict[str, dict[str, Function]] = {}
