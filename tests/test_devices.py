"""NumPy and CuPy give one result, wherever the data starts and however little memory there is."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from backends import host
from oracles import P, assert_promise, close, correlated, documents, equal

from dimred_gpu import PCA, FeatureSelector, ParameterError, PCRegression, _backend, _settings
from dimred_gpu._backend import places
from dimred_gpu._data import arrays
from dimred_gpu._data.budget import BlockSize
from dimred_gpu._selection.criteria import CRITERIA


@pytest.mark.parametrize("criterion", CRITERIA)
def test_parity_of_selection(gpu, criterion):
    X, y = documents(3000, 2000, classes=7, dtype=np.float32)
    expected = FeatureSelector(criterion).fit(X, y)
    for model in (
        FeatureSelector(criterion).fit(gpu.sparse(X), gpu.array(y)),
        FeatureSelector(criterion).fit(gpu.array(X[:, :].toarray()), y),
        FeatureSelector(criterion, device="cuda", max_memory="1MB").fit(X, y),
    ):
        assert (model.device_, model.k_) == ("cuda:0", expected.k_)
        equal(getattr(model, "counts_", 0), getattr(expected, "counts_", 0))
        equal(model.order_, expected.order_)


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram_eigh", "lanczos", "full"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_parity_of_pca(gpu, solver, dtype):
    dense, sparse = correlated(500, 130, mean=100, dtype=dtype), documents(300, 200, dtype=dtype)[0]
    for X, on_gpu in [(dense, gpu.array(dense)), (sparse, gpu.sparse(sparse))]:
        expected = PCA(5, svd_solver=solver).fit(X)
        for data, device, ran in [(on_gpu, None, "cuda:0"), (X, "cuda", "cuda:0"), (on_gpu, "cpu", "cpu")]:
            model = PCA(5, svd_solver=solver, device=device).fit(data)
            assert_promise(model, X)
            close(model.components_, expected.components_, atol=1e-3 if dtype == np.float32 else 1e-6)
            assert model.device_ == ran
            assert gpu.owns(model.components_) == gpu.owns(model.transform(data)) == (data is on_gpu)


def test_float32_products_on_large_data(gpu):
    X = correlated(3_000_000 if gpu.is_card else 100_000, 40, mean=100, dtype=np.float32)
    assert_promise(PCA().fit(gpu.array(X)), X)


@pytest.mark.parametrize("solver", ["auto", "lanczos"])
def test_pool_limited_to_a_tenth_of_x(gpu, solver):
    X = correlated(400_000 if gpu.is_card else 40_000, 48, mean=3)
    with gpu.memory_limit(X.nbytes // 10):
        model = PCA(3, svd_solver=solver, device="cuda").fit(X)
        output = model.transform(X)
    assert_promise(model, X)
    close(output, (X - X.mean(axis=0)) @ model.components_.T, atol=1e-9)


def test_blocks_shrink_when_the_gpu_runs_out(gpu, monkeypatch):
    monkeypatch.setattr(arrays, "block_size", lambda source, *_: BlockSize(source.rows, source.stored))
    X, y = documents(60_000, 100)
    with gpu.memory_limit(X.data.nbytes // 10):
        model = FeatureSelector(device="cuda").fit(X, y)
    equal(model.counts_, [(X[y == label] > 0).sum(axis=0) for label in range(4)])


def test_regression_streams_through_the_gpu(gpu):
    X = correlated(3000, 8)
    y = X[:, 0] + correlated(3000, 1, seed=1)[:, 0]
    model = PCRegression(device="cuda", max_memory="200kB").fit(X, y)
    close(model.cv_errors_, PCRegression().fit(X, y).cv_errors_)
    assert model.device_ == "cuda:0"


def test_auto_takes_the_gpu_only_when_it_pays(gpu, monkeypatch):
    X = correlated(600, 300)
    assert PCA(2, device="auto").fit(X).device_ == "cpu"
    assert PCA(2, device="auto").fit(gpu.array(P)).device_ == "cuda:0"
    monkeypatch.setattr(_settings, "_VALUES_WORTH_A_GPU", 1000)
    assert PCA(2, device="auto").fit(X).device_ == "cuda:0"
    monkeypatch.setattr(places.cuda(), "device_count", lambda: 0)
    assert PCA(2, device="auto").fit(X).device_ == "cpu"


def test_a_missing_gpu_is_an_error(gpu, monkeypatch):
    with pytest.raises(ParameterError, match="does not exist"):
        PCA(device="cuda:99").fit(P)
    monkeypatch.setattr(places.cuda(), "device_count", lambda: 0)
    with pytest.raises(ParameterError, match="finds no GPU"):
        PCA(device="cuda").fit(P)


def test_a_small_job_imports_neither_cupy_nor_numba():
    program = """
import sys, numpy, scipy.sparse, dimred_gpu
X = scipy.sparse.random_array((500, 900), density=0.05, rng=0)
dimred_gpu.PCA(2).fit_transform(X), dimred_gpu.PCA().fit(X.toarray())
dimred_gpu.FeatureSelector().fit_transform(X, numpy.arange(500) % 3)
assert not {"cupy", "numba"} & sys.modules.keys()
sys.modules["cupy"] = None
dimred_gpu.PCA(device="cuda").fit(X)
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "Install the extra 'cuda12' or 'cuda13'" in errors.splitlines()[-1]


@pytest.mark.parametrize(("solver", "dtype"), [("auto", "f4"), ("auto", "i2"), ("lanczos", "f4"), ("full", "f8")])
def test_memmap_ten_times_the_budget(tmp_path, solver, dtype):
    values = (100 * correlated(120_000, 64, mean=5)).astype(dtype)
    np.save(tmp_path / "X.npy", values)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float32, (len(X), 8))
    model = PCA(8, svd_solver=solver, max_memory=X.nbytes // 10).fit(X[:100])
    tracemalloc.start()
    try:
        model.fit(X).transform(X, out=out)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 10
    finally:
        tracemalloc.stop()
    assert_promise(model, values)
    close(out, (values - values.mean(axis=0, dtype=float)) @ model.components_.T, atol=1e-3)


def test_x_is_refused_as_out(backend):
    X = backend.array(P)
    for model in (PCA().fit(X), FeatureSelector(k="all").fit(X, [0, 1, 0, 1])):
        with pytest.raises(ParameterError, match="shares memory"):
            model.transform(X, out=X)
    equal(X, P)


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram_eigh", "lanczos", "full"])
@pytest.mark.parametrize("layout", ["array", "sparse"])
def test_subnormal_float32_values_keep_their_variances(gpu, solver, layout):
    X = (1e-40 * correlated(300, 6)).astype(np.float32)
    model = PCA(3, svd_solver=solver).fit(getattr(gpu, layout)(X))
    assert_promise(model, X)
    reduced = host(model.transform(getattr(gpu, layout)(X))).astype(float)
    close(1e40 * reduced, 1e40 * (X - X.mean(axis=0, dtype=float)) @ host(model.components_).T, atol=1e-3)


def test_blocks_shrink_when_a_sort_runs_out(gpu, monkeypatch):
    """Thrust's failure reaches us as a plain MemoryError, and not as CuPy's own."""
    count = _backend.count_by_class

    def count_few(X, *arguments):
        if X.shape[0] > 100:
            raise MemoryError
        return count(X, *arguments)

    monkeypatch.setattr(_backend, "count_by_class", count_few)
    X, y = documents(500, 40)
    model = FeatureSelector().fit(gpu.sparse(X), y)
    equal(model.counts_, [(X[y == label] > 0).sum(axis=0) for label in range(4)])


@pytest.mark.parametrize("model", [PCA(2), FeatureSelector(k=2)], ids=repr)
def test_a_tensor_for_out_is_handed_back_to_torch(gpu, monkeypatch, model):
    """By DLPack, which makes torch's stream wait. With the stand-in, host tensors can play CUDA tensors."""
    torch = pytest.importorskip("torch")
    if gpu.emulated:
        card = places.Place("cupy", 0)
        monkeypatch.setattr(places.Place, "for_computing", property(lambda at: card if at.library == "torch" else at))
    elif not torch.cuda.is_available():
        pytest.skip("torch was built without CUDA")
    device, values, y = "cpu" if gpu.emulated else "cuda", np.maximum(correlated(50, 4), 0), np.arange(50) % 2
    expected = model.fit(values, y).transform(values)
    handed, from_dlpack = [], torch.from_dlpack
    monkeypatch.setattr(torch, "from_dlpack", lambda x: handed.append(x.data.ptr) or from_dlpack(x))
    out = torch.zeros((50, 2), dtype=torch.float64, device=device)
    assert model.transform(torch.tensor(values, device=device), out=out) is out
    assert handed == [out.data_ptr()]
    close(out, expected)
