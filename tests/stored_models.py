"""What a stored model shows through its public names.

Run as `python tests/stored_models.py tests/format_N`, with the release that wrote those files installed, it records
that in the folder's shown.json. Every later release has to show the same.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from dimred_gpu import load

TEXTS = ["Goal, goal! The match", "the vote élection", "résumé of the budget vote", ""]


def _plain(value):
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value).tolist()


def _input_for(model):
    if not hasattr(model, "n_features_in_") or hasattr(model, "vectorizer_"):
        return TEXTS
    X = np.arange(3.0 * model.n_features_in_).reshape(3, -1) ** 2 % 7
    return pd.DataFrame(X, columns=model.feature_names_in_) if hasattr(model, "feature_names_in_") else X


def _attributes(model):
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_") and hasattr(model, name)]
    parts = {"pca_": _attributes, "vectorizer_": _attributes, "vocabulary_": lambda words: sorted(words, key=words.get)}
    return {name: parts.get(name, _plain)(getattr(model, name)) for name in names}


def shown(path):
    model = load(path)
    method = model.predict if hasattr(model, "predict") else model.transform
    options = {name: value for name, value in model.get_params().items() if isinstance(value, str | int | float)}
    found = {"options": options, "attributes": _attributes(model), "output": _plain(method(_input_for(model)))}
    try:
        model.merge(load(path))
    except (AttributeError, ValueError):
        return found
    return found | {"merged_output": _plain(method(_input_for(model))), "merged": _attributes(model)}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    lines = [f"{json.dumps(path.stem)}: {json.dumps(shown(path))}" for path in sorted(folder.glob("*.dimred"))]
    (folder / "shown.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
