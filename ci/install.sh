#!/usr/bin/env bash
# The quickstart must run outside the checkout, from a built wheel and from a git URL, with no extras.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
python3 -m venv venv
cp "$checkout/examples/quickstart.py" .

venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels "$checkout"
for package in wheels/*.whl "git+file://$checkout"; do
    venv/bin/pip install --quiet "$package"
    venv/bin/python quickstart.py
    venv/bin/pip uninstall --quiet --yes dimred-gpu
done
