#!/bin/sh
# Trains nets in PyTorch and rewrites tests/fixtures/parity/, which the tests hold sculler to.
# Usage: tools/parity.sh SCULLER [FAMILY...]
# PYTHON names an interpreter that has torch and numpy. Without it, they are installed under target/.
set -eu
root=$(dirname "$0")/..
if [ -z "${PYTHON:-}" ]; then
    python3 -m venv "$root/target/parity-env"
    PYTHON=$root/target/parity-env/bin/python
    "$PYTHON" -m pip install -q torch==2.16.0 numpy==2.4.6
fi
exec "$PYTHON" "$root/tools/parity.py" "$@"
