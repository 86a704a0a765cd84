"""Reads data from the containers that users hold it in, into samples of arrays."""
