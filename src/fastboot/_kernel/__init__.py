"""Compiled samplers and reducers. Python reaches them only through `fastboot._core`."""
