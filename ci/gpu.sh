#!/usr/bin/env bash
# On a CUDA machine: the whole suite, in which a missing GPU is a failure, then the benchmark, which gets the arguments.
# It needs no network if python3 has the base dependencies, CuPy, pytest and array-api-strict.
set -euo pipefail
cd "$(dirname "$0")/.."
if ! python3 -c "import array_api_strict, cupy, dimred_gpu, numba, pytest"; then
    echo "Installing what is missing into a temporary environment." >&2
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    python3 -m venv "$scratch/venv"
    source "$scratch/venv/bin/activate"
    if nvidia-smi | grep -E 'CUDA Version: 12\.' >/dev/null; then extra=cuda12; else extra=cuda13; fi
    python3 -m pip install --quiet ".[test,$extra]" torch
fi
status=0
DIMRED_REQUIRE_GPU=1 python3 -m pytest || status=$?  # time on a card is scarce, so the benchmark runs anyway
mkdir -p build
python3 -m benchmarks gpu --table build/gpu-benchmark.md "$@"
exit "$status"
