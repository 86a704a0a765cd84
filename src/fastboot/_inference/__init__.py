"""Intervals and p-values, as pure functions of arrays."""
