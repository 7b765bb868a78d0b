"""A float32 fit goes straight to the lowest precision that resolves it."""

import numpy as np
import pytest
from oracles import assert_promise, correlated

from dimred_gpu import PCA, _backend, io
from dimred_gpu._solvers import foresight

ROWS, WIDTH = 24_000, 256
pytestmark = pytest.mark.skipif(not _backend.rough_rounding(_backend.HOST, ROWS, WIDTH), reason="no 16-bit products")


@pytest.fixture
def passes(monkeypatch):
    """The bits of each Gram matrix of the data."""
    made = []

    def record(name):
        function = getattr(_backend, name)

        def recording(X, shift, weights, dtype):
            made.extend([16 if name == "rough_gram" else 8 * np.dtype(dtype).itemsize] * (X.shape[1] == WIDTH))
            return function(X, shift, weights, dtype)

        monkeypatch.setattr(_backend, name, recording)

    record("gram")
    record("rough_gram")
    return made


@pytest.mark.parametrize(
    ("decay", "options", "bits"),
    [
        (1, {"n_components": 64}, 16),
        (1, {"n_components": 16, "standardize": True}, 16),
        (1, {"n_components": 16, "center": False}, 16),
        (3, {"n_components": 0.9}, 16),
        (2, {"n_components": 64}, 32),
        (5, {"n_components": 48, "whiten": True}, 64),
    ],
)
def test_one_pass_is_enough(passes, decay, options, bits):
    X = correlated(ROWS, WIDTH, decay=decay, mean=0.05, dtype=np.float32)
    assert_promise(PCA(**options).fit(X), X)
    assert passes == [bits]


@pytest.mark.parametrize(("decay", "expected"), [(2, [16, 32]), (5, [16, 64])])
def test_a_wrong_guess_costs_one_pass_and_no_accuracy(monkeypatch, passes, decay, expected):
    monkeypatch.setattr(foresight, "_guess", lambda *_: foresight._Guess(10, 10, 1))
    X = correlated(ROWS, WIDTH, decay=decay, dtype=np.float32)
    assert_promise(PCA(64).fit(X), X)
    assert passes[:2] == expected


def test_fits_in_16_bits_merge(passes):
    X = correlated(2 * ROWS, WIDTH, dtype=np.float32)
    assert_promise(PCA(64).fit(X[:ROWS]).merge(PCA(64).fit(X[ROWS:])), X)
    assert passes == [16, 16]


@pytest.mark.parametrize(("decay", "bits"), [(2, 32), (6, 64)])
def test_a_file_is_read_again_only_if_it_must_be(passes, tmp_path, decay, bits):
    X = correlated(ROWS, WIDTH, decay=decay, dtype=np.float32)
    np.save(tmp_path / "rows.npy", X)
    assert_promise(PCA(64).fit(io.read(tmp_path / "rows.npy")), X)
    assert max(passes) == bits
