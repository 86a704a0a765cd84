"""Cuts a run into ranges of replicates, and runs them on threads or other processes."""
