import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("DIMRED_DATA"):
        pytest.skip("DIMRED_DATA does not name the folder of real data sets")
    return Path(os.environ["DIMRED_DATA"]).resolve()
