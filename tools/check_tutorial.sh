#!/usr/bin/env bash
# Runs every sh block of docs/tutorial.md, and holds the results to what the page says.
# Usage: tools/check_tutorial.sh FOLDER, which holds a sculler with the feature `parquet`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
PATH=$(cd "$1" && pwd):$PATH
# shellcheck source=page_blocks.sh
source "$root/tools/page_blocks.sh"

mkdir examples
cp "$root/examples/warehouse.py" examples
blocks tutorial sh > page.sh
# shellcheck source=/dev/null
source page.sh > printed

python3 - "$root/docs/tutorial.md" << 'END'
import json
import re
import sys

page = open(sys.argv[1]).read()
net_lines, figures = (text for language, text in re.findall(r"```(\w*)\n(.*?)```", page, re.S) if not language)
net, printed = open("run/model.net").read(), open("printed").read()
assert all(line in net for line in net_lines.splitlines()), net

# A CPU with only the portable kernel rounds differently, and may so order the lines differently too.
tables = printed[: printed.index("{")]
for shown, found in zip(*(" ".join(sorted(it.splitlines())).split() for it in (figures, tables)), strict=True):
    assert shown == found or abs(float(shown) - float(found)) < 0.003, printed

assert len(open("scores.tsv").readlines()) == 8000 and '"browser"' in open("eval.html").read()
shoes, toy = json.load(open("answer.json"))["predictions"]
assert 0 < shoes < toy < 1, (shoes, toy)
END
echo "the tutorial does what it says"
