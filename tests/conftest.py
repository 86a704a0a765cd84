import gc
import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # so that no later collection of garbage walks through the libraries and tests


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True, scope="module")
def environment():
    """A Dask cluster sets OMP_NUM_THREADS in the process that starts it."""
    with mock.patch.dict(os.environ):
        yield
