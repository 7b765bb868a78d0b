import os
from pathlib import Path

import pytest
from backends import BACKENDS, CUPY


@pytest.fixture(params=BACKENDS, ids=str)
def backend(request):
    """Every array library in turn."""
    return request.param.or_skip()


@pytest.fixture(params=[backend for backend in BACKENDS if backend.has_sparse], ids=str)
def sparse_backend(request):
    return request.param.or_skip()


@pytest.fixture
def gpu():
    return CUPY.or_skip()


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("DIMRED_DATA"):
        pytest.skip("DIMRED_DATA does not name the folder of real data sets")
    return Path(os.environ["DIMRED_DATA"]).resolve()
