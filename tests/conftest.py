import importlib.util
import os
from pathlib import Path

import pytest
from backends import BACKENDS, CUPY

# What the extras bring. A test that fails for want of one of these is skipped.
OPTIONAL = str.split("""
aiohttp dask distributed filelock fsspec h5py jax matplotlib ml_dtypes onnxruntime openpyxl pandas polars pyarrow
python_calamine safetensors skl2onnx torch zarr
""")
ABSENT = {name for name in OPTIONAL if not importlib.util.find_spec(name)}


def _absent_cause(error):
    while error is not None:
        if isinstance(error, ModuleNotFoundError) and (name := str(error.name).partition(".")[0]) in ABSENT:
            return name
        error = error.__cause__ or error.__context__
    return None


def _skip_if_absent(report, call, path):
    if report.failed and call is not None and call.excinfo and (name := _absent_cause(call.excinfo.value)):
        report.outcome, report.longrepr = "skipped", (str(path), 1, f"Skipped: {name} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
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
