#!/usr/bin/env bash
# Installs the Python package into a fresh environment, runs its tests, and runs every sh and python block of
# docs/serving.md. Each door must give the scores of `predict`.
# SCULLER_PROFILE names the cargo profile (default: dev). Needs cc, curl, and promtool from Prometheus.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export SCULLER_PROFILE=${SCULLER_PROFILE:-dev}
# shellcheck source=page_blocks.sh
source "$root/tools/page_blocks.sh"

python3 -m venv env
env/bin/pip install -q --no-compile "$root/bindings/python" pandas polars pytest requests
PATH=$work/env/bin:$PATH
cp -r "$root/bindings/python/tests" .
pytest -q tests

mkdir dist examples
cp "$root/bindings/c/sculler.h" env/lib/python*/site-packages/sculler/native/libsculler.so dist
cp "$root/examples/score.c" examples
awk 'BEGIN {
    split("ann bob eve", users); split("boots socks hat coat", items); print "clicked,user,item,price"
    for (row = 0; row < 2000; row++) print (row % 7 < row % 4) "," users[row % 3 + 1] "," items[row % 4 + 1] "," row % 50 / 4
}' > clicks.csv

blocks serving sh > page.sh
blocks serving python > page.py
# shellcheck source=/dev/null
source page.sh > printed
python page.py >> printed
curl -fsS "127.0.0.1:$http/metrics" | promtool check metrics

# predict, curl, the line protocol, C, Python and requests each print the scores of the page's two rows.
python - << 'END'
import re
import numpy as np
import sculler

printed = np.array(re.findall(r"0\.\d+", open("printed").read()), np.float32)
rows = [{"user": "ann", "item": "boots", "price": 3.5}, {"user": "ann", "item": "socks", "price": 1}]
counts = [int((printed == score).sum()) for score in sculler.Model("run").predict(rows)]
assert counts == [6, 6], (counts, printed)
END
echo "every door gives the scores of predict"
