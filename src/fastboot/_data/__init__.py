"""Data as users hold it, read into samples of arrays."""
