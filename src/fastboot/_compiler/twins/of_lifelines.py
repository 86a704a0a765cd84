"""Twins of lifelines' Kaplan-Meier curve and concordance index."""

from fastboot._compiler.symbolic import Function

FUNCTIONS: dict[str, dict[str, Function]] = {}
