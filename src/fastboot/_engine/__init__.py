"""Splits the replicates into ranges and runs them, in the kernel or through a callable."""
