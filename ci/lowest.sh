#!/usr/bin/env bash
# The tests at the lowest version of each library that pyproject.toml allows. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3 -m venv "$scratch/venv"
source "$scratch/venv/bin/activate"
python -m pip install --quiet uv
echo "pyparsing<3.3" >"$scratch/constraints.txt"  # later ones warn about what the oldest matplotlib calls
uv pip install --quiet --resolution lowest-direct --only-binary :all: --constraints "$scratch/constraints.txt" \
    --requirements pyproject.toml --extra test
python -m pip install --quiet --no-deps .
python -m pytest -q "$@"
