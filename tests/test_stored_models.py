"""The files in tests/format_N are never written again. Every release must open them whole."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from stored_models import shown

from dimred_gpu import PCA, FeatureSelector, load
from dimred_gpu.io._models import fields

FILES = sorted(Path(__file__).parent.glob("format_*/*.dimred"))


def assert_holds(found, recorded, where):
    """A later release may show more."""
    if isinstance(recorded, dict):
        for name, value in recorded.items():
            assert name in found, where
            assert_holds(found[name], value, f"{where}.{name}")
    elif np.asarray(recorded).dtype.kind == "f":
        np.testing.assert_allclose(found, recorded, rtol=1e-6, atol=1e-9, err_msg=where)
    else:
        assert found == recorded, where


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_it_shows_what_it_showed_in_the_release_that_wrote_it(path):
    assert_holds(shown(path), json.loads(path.with_name("shown.json").read_text())[path.stem], path.stem)


def test_they_open_with_no_extra():
    code = (
        "import sys; sys.modules.update(pyarrow=None, polars=None, pandas=None, fsspec=None)\n"
        "from dimred_gpu import load\n"
        "print(len([load(path) for path in sys.argv[1:]]))"
    )
    done = subprocess.run([sys.executable, "-c", code, *FILES], capture_output=True, text=True)
    assert done.stdout.strip() == str(len(FILES)), done.stderr


def test_the_manual_lists_every_field():
    page = (Path(__file__).parents[1] / "docs/model-format.md").read_text(encoding="utf-8")
    kinds = map(fields._class, fields._MODELS)
    names = {result.field for kind in kinds for result in kind._declared_results().values()} - {None}
    names |= {*fields.RECORDS, *(name for record in fields.RECORDS.values() for name in record._fields)}
    stored = fields.of(PCA().fit(np.eye(3)), True)
    assert [name for name in {*names, *stored, *stored["columns"]} if f"`{name}`" not in page] == []


def test_a_selector_of_the_first_release_goes_on_asking_whether_values_are_zero():
    model = load(Path(__file__).parent / "format_1/selector.dimred")
    rng, before = np.random.default_rng(0), model.counts_.sum()
    X = rng.integers(0, 200, (200, model.n_features_in_))
    new = FeatureSelector(threshold="nonzero").fit(X, rng.choice(model.classes_, 200))
    assert model.merge(new).counts_.sum() == before + np.count_nonzero(X)
