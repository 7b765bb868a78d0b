"""Input and output at URLs, against a server of our own on 127.0.0.1."""

import gzip
import io
import os
import subprocess
import sys
import traceback
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from servers import serving
from sklearn.decomposition import PCA
from test_cli_support import facts, refusal
from test_read_support import load, small_pieces  # noqa: F401

import dimred_gpu
from dimred_gpu import DataError, ParameterError
from dimred_gpu.io import read
from dimred_gpu.io._urls import shown

pytest.importorskip("aiohttp")

X = np.random.default_rng(0).integers(99, size=(300, 4)) * [5, 3, 2, 1] / 8
FRAME = pd.DataFrame(X, columns=list("abcd"))
SECRET = "s3cr3t-w0rd"


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


FILES = {
    "x.csv": FRAME.to_csv(index=False).encode(),
    "x.csv.gz": gzip.compress(FRAME.to_csv(index=False).encode()),
    "x.parquet": FRAME.to_parquet(row_group_size=50),
    "x.npy": npy(X),
    "x.fvecs": b"".join(np.int32(4).tobytes() + np.float32(row).tobytes() for row in X),
    "columns.npy": npy(np.asfortranarray(X)),
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving() as store:
        store.files.update(FILES)
        yield store


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("name", FILES)
def test_the_web_gives_what_the_disk_does(store, name, ranges):
    store.ranges = ranges
    np.testing.assert_array_equal(load(f"{store.url}/{name}").X, X)


def test_a_look_at_a_file_does_not_download_it(store):
    store.files["large.npy"] = npy(np.zeros((10**6, 1)))
    read(f"{store.url}/large.npy")
    assert store.sent < 10**6


def test_side_files_are_found_beside_a_url(store):
    store.files |= {"docword.a.txt": b"1\n2\n1\n1 2 4\n", "vocab.a.txt": b"cat\ndog\n"}
    assert load(f"{store.url}/docword.a.txt").columns == ["cat", "dog"]


def test_a_dropped_connection_is_retried_and_then_reported(store):
    dataset = read(f"{store.url}/x.csv")
    store.drops = 1
    np.testing.assert_array_equal(np.vstack([block for block, _ in dataset]), X)
    assert store.drops == 0
    store.drops = 99
    with pytest.raises(DataError, match=r"x\.csv could not be read.*Check the connection"):
        list(dataset)


def test_a_download_that_breaks_off_is_never_taken_for_the_file(store):
    store.ranges, store.drops = False, 99
    with pytest.raises(DataError, match="could not be read"):
        read(f"{store.url}/x.csv")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:pa/ss@host:8/a.csv?sig=1#x", "https://host:8/a.csv"),
        ("az://box/a?.csv?sv=1&sig=2", "az://box/a?.csv"),
        ("zip://a.csv::https://me:pass@host/a.zip?key", "zip://a.csv::https://host/a.zip"),
        ("hf://datasets/team/data@v1/a.csv", "hf://datasets/team/data@v1/a.csv"),
    ],
)
def test_how_a_url_is_shown(url, expected):
    assert shown(url) == expected


def test_a_file_that_changes_on_the_server_stops_the_job(store):
    dataset = read(f"{store.url}/x.npy")
    store.files["x.npy"] = npy(-X)
    with pytest.raises(DataError, match="has changed"):
        list(dataset)


@pytest.mark.parametrize("form", ["http://user:{key}@{host}/{name}", "http://{host}/{name}?key={key}"])
def test_credentials_are_used_and_never_shown_or_stored(store, form, tmp_path, monkeypatch):
    def url(name, key=SECRET):
        return form.format(key=key, host=store.url.removeprefix("http://"), name=name)

    store.key, store.files["bad.csv"] = SECRET, b"a,b\n1,2\n3,4\n5,x\n"
    with monkeypatch.context() as patch:
        patch.setattr("shutil.rmtree", lambda *arguments, **options: None)  # the checkpoint stays, to be searched
        said = [str(facts("pca", url("x.csv"), "-k", 2, "-o", "model", "--checkpoint", "progress"))]
    said.append(str(facts("apply", "model", url("x.csv"), "--keep", "file", "-o", "out/")))
    said += [refusal(2, "pca", url("absent.csv")), refusal(2, "pca", url("x.csv", SECRET + "!"))]
    said += [refusal(1, "pca", url("bad.csv")), refusal(2, "apply", "model", url("x.csv"), "-o", url("out.csv"))]
    dataset = read(url("x.csv"))
    store.drops = 99
    with pytest.raises(DataError) as failure:
        list(dataset)
    said += ["".join(traceback.format_exception(failure.value)), repr(dataset.parts), repr(dataset.files)]
    assert [text for text in said if SECRET in text] == []
    assert os.listdir("out") == ["x.csv"]
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_missing_driver_names_its_package(monkeypatch):
    def no_driver(url, **options):
        raise ImportError

    monkeypatch.setattr("fsspec.url_to_fs", no_driver)
    for scheme, package in {"s3": "s3fs", "gs": "gcsfs", "hf": "huggingface_hub", "https": "aiohttp"}.items():
        with pytest.raises(ParameterError, match=f"pip install fsspec {package}"):
            read(f"{scheme}://127.0.0.1/x.csv")
    with pytest.raises(ParameterError, match="no driver"):
        read("s4://bucket/x.csv")


def test_workers_read_urls_and_models_load_from_them(store):
    expected = PCA(2, svd_solver="full").fit(X).explained_variance_
    result = facts("pca", f"{store.url}/x.csv.gz", "-k", 2, "--workers", 1, "-o", "model")
    np.testing.assert_allclose(result["explained_variance"], expected)
    with open("model", "rb") as file:
        store.files["model"] = file.read()
    np.testing.assert_allclose(dimred_gpu.load(f"{store.url}/model").explained_variance_, expected)


# In a process of its own, as drivers read their settings on import. It may connect only to the test's server.
# gs:// is left out, because gcsfs looks for a cloud's metadata server even when it is told to be anonymous.
ROUND_TRIP = """
import os, sys

def only_here(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host, port = arguments[1][:2] if event == "socket.connect" else arguments[:2]
        assert f"http://{host}:{port}" == os.environ["AWS_ENDPOINT_URL"], (host, port)

sys.addaudithook(only_here)
from dimred_gpu._cli import main

root = sys.argv[1]
assert main(["pca", f"{root}/in/*.parquet", "-k", "2", "-o", f"{root}/model.dimred"]) == 0
assert main(["apply", f"{root}/model.dimred", f"{root}/in", "-o", f"{root}/out/"]) == 0
assert main(["pca", f"{root}/absent.csv"]) == 2
"""


@pytest.mark.parametrize(("root", "driver"), [("s3://bucket", "s3fs"), ("hf://datasets/team/data", "huggingface_hub")])
def test_from_bucket_to_bucket(store, root, driver):
    if find_spec(driver) is None:
        pytest.skip(f"needs {driver}")
    store.files = {
        "in/2.parquet": FRAME[:100].to_parquet(),
        "in/10.parquet": FRAME[100:].to_parquet(),
        "in/_SUCCESS": b"",
    }
    store.drops = 1
    environment = store.environment(home=os.getcwd())
    run = subprocess.run([sys.executable, "-c", ROUND_TRIP, root], capture_output=True, text=True, env=environment)
    assert (run.returncode, store.drops) == (0, 0), run.stderr
    scores = pd.concat(pd.read_parquet(io.BytesIO(store.files[f"out/{number}.parquet"])) for number in (2, 10))
    np.testing.assert_allclose(scores, PCA(2, svd_solver="full").fit_transform(X), atol=1e-10)
    assert b"made-up" not in store.files["model.dimred"]
