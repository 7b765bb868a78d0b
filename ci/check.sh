#!/usr/bin/env bash
# Everything that needs no GPU, in a fresh virtual environment.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3 -m venv "$scratch/venv"
source "$scratch/venv/bin/activate"

# CuPy brings the compiler for the kernels, and torch is one of the backends; neither needs a card.
python -m pip install --quiet ".[test,lint,cuda13]" "torch==2.13.0"
ruff check .
ruff format --check .
mypy
DIMRED_REQUIRE_CUPY=1 python -m pytest
# A command that starts another with a simulated card under the real CuPy, where there is one.
if [ -n "${DIMRED_GPU_SIMULATOR:-}" ]; then
    DIMRED_REQUIRE_GPU=1 "$DIMRED_GPU_SIMULATOR" python -m pytest -m cuda
fi
bash ci/install.sh
