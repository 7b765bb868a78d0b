"""Arrays of h5py and zarr, and a backed AnnData's X, are read in blocks."""

import tracemalloc
from importlib.util import find_spec

import numpy as np
import pytest
import sklearn.decomposition
from scipy import sparse

from dimred_gpu import PCA, DataError, FeatureSelector, ParameterError, PCRegression

RNG = np.random.default_rng(0)
X = RNG.poisson(np.linspace(0.1, 1, 40) ** 2, (20_000, 40)) * np.linspace(1, 9, 40) ** 2


class Arrays(dict):
    def __missing__(self, kind):
        pytest.skip("needs anndata, which is left out of the extra `test` because it holds pandas back")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    h5py, zarr = map(pytest.importorskip, ("h5py", "zarr"))
    folder = tmp_path_factory.mktemp("stored")
    with h5py.File(folder / "x.h5", "w") as root:
        arrays = Arrays(
            h5py=root.create_dataset("X", data=X.astype(">f8")),
            zarr=zarr.create_array(folder / "x.zarr", data=X, chunks=(2000, 40)),
            text=root.create_dataset("text", data=[[b"a"], [b"b"]]),
            flat=root.create_dataset("flat", data=X[0]),
        )
        if find_spec("anndata"):
            import anndata

            arrays["anndata"] = anndata.AnnData()
            for layout in ("csr", "csc"):
                anndata.io.write_elem(root, layout, sparse.coo_matrix(X).asformat(layout))
                arrays[layout] = anndata.io.sparse_dataset(root[layout])
        yield arrays


@pytest.mark.parametrize("solver", ["auto", "lanczos"])
@pytest.mark.parametrize("kind", ["h5py", "zarr", "csr", "csc"])
def test_pca_is_that_of_the_array(stored, kind, solver):
    expected = sklearn.decomposition.PCA(2, svd_solver="full").fit(X)
    model = PCA(2, svd_solver=solver).fit(stored[kind])
    np.testing.assert_allclose(model.explained_variance_, expected.explained_variance_)
    np.testing.assert_allclose(model.transform(stored[kind]), expected.transform(X), atol=0.05)


@pytest.mark.parametrize("kind", ["h5py", "zarr", "csr"])
def test_the_array_is_never_loaded_whole(stored, kind):
    PCA(2, max_memory="2MB").fit(stored[kind])  # compiles
    tracemalloc.start()
    try:
        model = PCA(2, max_memory="2MB").fit(stored[kind])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2e6
    np.testing.assert_allclose(model.mean_, X.mean(axis=0))


@pytest.mark.parametrize("kind", ["h5py", "csr"])
def test_labels_and_folds_line_up_with_the_blocks(stored, kind):
    selector = FeatureSelector(k=1, max_memory="2MB").fit(stored[kind], X[:, 30] > 0)
    np.testing.assert_array_equal(sparse.csr_array(selector.transform(stored[kind])).toarray(), X[:, [30]])
    y = X[:, -1] + np.arange(len(X)) % 7
    np.testing.assert_allclose(
        PCRegression("cv", max_memory="3MB").fit(stored[kind], y).coef_, PCRegression("cv").fit(X, y).coef_, atol=1e-9
    )


def test_what_cannot_be_read_in_rows_is_refused_with_a_remedy(stored):
    for kind, problem in {"text": "holds text", "flat": "2D array", "anndata": "AnnData's X"}.items():
        with pytest.raises(DataError, match=problem):
            PCA(1).fit(stored[kind])
    with pytest.raises(ParameterError, match=r"CSR form.*io\.read"):
        PCA(2, max_memory="2MB").fit(stored["csc"])


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("kind", ["h5py", "csr"])
def test_blocks_go_to_a_gpu(stored, kind):
    expected = sklearn.decomposition.PCA(2, svd_solver="full").fit_transform(X)
    scores = PCA(2, device="cuda", max_memory="4MB").fit_transform(stored[kind])
    np.testing.assert_allclose(scores, expected, atol=1e-6)
