"""A table of which a quarter is in memory."""

import filecmp
import random
from pathlib import Path

from . import Setup, demand, measure

COLUMNS, BATCH_LINES = 26, 1000
# Id number k comes with a probability in proportion to k to the minus this.
ZIPF_EXPONENT = 1.1
# In memory: 16 weights, 16 sums of squares, and the row's number.
CACHED_ROW_BYTES = 132
NET = f"""
data(columns=[y, C1..C{COLUMNS}])
slots = embedding(ids(C1..C{COLUMNS}, space=id), dim=16, optimizer=adagrad())
{{name}} = fc({{hidden}}, size=1, act=sigmoid)
output({{name}})
minimize(log_loss({{name}}, label(y)), adam())
defaults(batch_size={BATCH_LINES}, passes=1, shuffle_buffer=0)
"""


def write_data(rows: int) -> None:
    with Path("every.tsv").open("w") as file:
        for first in range(1, rows + 1, COLUMNS):
            file.write("0\t" + "\t".join(map(str, range(first, first + COLUMNS))) + "\n")
    # Inverts the distribution function of the power law between 1 and `rows`.
    draw, power = random.Random(0).random, 1 / (1 - ZIPF_EXPONENT)
    span = rows ** (1 - ZIPF_EXPONENT) - 1
    with Path("skewed.tsv").open("w") as file:
        for _ in range(rows // 10):
            ids = [int((1 + span * draw()) ** power) for _ in range(COLUMNS)]
            file.write(f"{ids[0] % 2}\t" + "\t".join(map(str, ids)) + "\n")


def rows_on_disk(setup: Setup) -> None:
    """ctr-dnn's layers over Zipf ids, with a quarter of the rows in memory, beside all in memory."""
    write_data(setup.rows)
    Path("fill.net").write_text(NET.format(name="fill", hidden="slots"))
    Path("net").write_text(NET.format(name="click", hidden="mlp(slots, sizes=[400, 400, 400])"))
    measure(setup.sculler, "train --net fill.net --train-data every.tsv --checkpoint-every 0 --out filled")
    job = "train --net net --init-from filled --allow-new --train-data skewed.tsv --checkpoint-every 0 --json"
    whole = measure(setup.sculler, f"{job} --out whole")
    memory = CACHED_ROW_BYTES * setup.rows // 4
    quarter = measure(setup.sculler, f"{job} --out quarter --table-dir rows --table-memory {memory}B")
    files = ["model.sculler", "state.sculler"]
    demand(
        filecmp.cmpfiles("whole", "quarter", files, shallow=False)[0] == files,
        "the files have the same bytes",
    )
    fast, slow = (it.summary()["examples_per_s"] for it in (whole, quarter))
    demand(
        slow >= fast / 2, f"it trains {slow:,.0f} examples a second, against {fast:,.0f}: {slow / fast:.2f}"
    )
    share = quarter.peak_bytes / whole.peak_bytes
    demand(
        share <= 1 / 2,
        f"its peak is {quarter.peak_bytes / 1e6:,.0f} MB of {whole.peak_bytes / 1e6:,.0f}: {share:.2f}",
    )
    # Rows that came out of the page cache would not count as read from the disk.
    read_mb = (quarter.disk_read_bytes - whole.disk_read_bytes) / 1e6
    demand(read_mb > 3 * memory / 1e6, f"it read {read_mb:,.0f} MB more from the disk")
    ms = [1000 * it.summary()["time"]["update"] / it.summary()["steps"] for it in (whole, quarter)]
    print(f"the server's part of a step takes {ms[1]:.1f} ms, against {ms[0]:.1f} ms")


CHECKS = [rows_on_disk]
