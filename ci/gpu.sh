#!/usr/bin/env bash
# On a CUDA machine: the whole suite, in which a missing GPU is a failure, then the benchmark.
# Arguments go to the benchmark. With DIMRED_INSTALLED=1 it uses the current Python and installs nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
if [ "${DIMRED_INSTALLED:-}" != 1 ]; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    python3 -m venv "$scratch/venv"
    source "$scratch/venv/bin/activate"
    if nvidia-smi | grep -E 'CUDA Version: 12\.' >/dev/null; then extra=cuda12; else extra=cuda13; fi
    python -m pip install --quiet ".[test,$extra]" torch
fi
DIMRED_REQUIRE_GPU=1 python3 -m pytest
python3 -m benchmarks gpu "$@"
