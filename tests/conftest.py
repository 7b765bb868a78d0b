import os
from pathlib import Path

import extras
import pytest
from backends import BACKENDS, CUPY


def _skip_if_absent(report, call, path):
    if report.failed and call is not None and call.excinfo and (name := extras.absent_cause(call.excinfo.value)):
        report.outcome, report.longrepr = "skipped", (str(path), 1, f"Skipped: {name} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    with extras.imported_on_use():
        report = yield
    return _skip_if_absent(report, getattr(report, "call", None), collector.path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _skip_if_absent((yield), call, item.path)


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: runs on CuPy, or on its stand-in")


def pytest_itemcollected(item):
    if "gpu" in getattr(item, "fixturenames", ()) or str(CUPY) in item.name.partition("[")[2]:
        item.add_marker("cuda")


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


def pytest_make_parametrize_id(val, argname):
    """Parallel workers must find the same ids, and compressed bytes hold the time."""
    return argname if isinstance(val, bytes) else None
