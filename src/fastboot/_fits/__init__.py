"""Iterative fits under any weights of the rows, for `regression` and compiled functions alike."""
