#!/usr/bin/env bash
# Everything that needs no GPU, in a fresh virtual environment. Arguments go to pytest.
# DIMRED_GPU_SIMULATOR may name a command that starts another with a simulated card under the real CuPy.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'wait; rm -rf "$scratch"' EXIT
python3 -m venv "$scratch/venv"
source "$scratch/venv/bin/activate"

# CuPy brings the compiler for the kernels, and torch is one of the backends; neither needs a card.
python -m pip install --quiet --no-compile ".[test,lint,cuda13]" "torch==2.13.0"

# These use one core each, so they run beside the tests and report after them.
declare -A beside
start() {
    "${@:2}" >"$scratch/$1.log" 2>&1 &
    beside[$1]=$!
}
start lint ruff check .
start format ruff format --check .
start types mypy --cache-dir "$scratch/mypy"
start installation bash ci/install.sh
if [ -n "${DIMRED_GPU_SIMULATOR:-}" ]; then
    # The simulator cannot compile one kernel on two threads at once.
    start simulated-card env DIMRED_REQUIRE_GPU=1 OMP_NUM_THREADS=1 DASK_NUM_WORKERS=1 "$DIMRED_GPU_SIMULATOR" \
        python -m pytest -q -m cuda -p no:cacheprovider --basetemp "$scratch/card" "$@"
fi

failed=()
DIMRED_REQUIRE_CUPY=1 python -m pytest -q -n "$(nproc)" --maxprocesses 4 --dist worksteal "$@" || failed+=(tests)
for name in "${!beside[@]}"; do
    wait "${beside[$name]}" || failed+=("$name")
    echo "== $name"
    cat "$scratch/$name.log"
done
if [ ${#failed[@]} -gt 0 ]; then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
