"""Keeps the figures that the manual's examples draw off the screen, and closes them afterwards."""

import pytest


@pytest.fixture(autouse=True)
def figures():
    from matplotlib import pyplot

    pyplot.switch_backend("Agg")
    yield
    pyplot.close("all")
