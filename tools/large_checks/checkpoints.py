"""Checkpoints that are written while training goes on."""

import filecmp
import itertools
import re
import statistics
from pathlib import Path

from . import IDS_A_STEP, Setup, crossed_net, demand, history, measure, write_crossed

HOT_IDS = 100_000
MOST_PAUSE_SECONDS, MOST_EXTRA_SHARE, MOST_EXTRA_BYTES = 0.05, 1 / 16, 64 << 20


def checkpoint_pause(setup: Setup) -> None:
    """The longest step during a checkpoint, its extra memory, and that it is one exact cut."""
    Path("net").write_text(crossed_net(is_compact=False))
    # After the cut, 100,000 hot ids take turns, for three times as many steps as built the table.
    write_crossed("rows.tsv", setup.rows, *[HOT_IDS] * (3 * setup.rows // HOT_IDS))
    job, cut = "train --net net --train-data rows.tsv --log-every 1", 2 * setup.rows // IDS_A_STEP + 1
    calm = measure(setup.sculler, f"{job} --checkpoint-every 0 --out calm")
    saving = measure(setup.sculler, f"{job} --checkpoint-every {cut}", kill_at="is saved")
    write_seconds = float(re.findall(r"after ([0-9.]+) s in the background", saving.log)[0])

    def step_seconds(out: str) -> list[float]:
        times = [event["seconds"] for event in history(out) if event["step"] >= cut - 1]
        return [later - earlier for earlier, later in itertools.pairwise(times)]

    steps, usual = step_seconds("sculler-out"), statistics.median(step_seconds("calm"))
    print(f"the cut takes {1000 * history('sculler-out')[-1]['time']['checkpoint']:.2f} ms")
    demand(
        max(steps) - usual < min(MOST_PAUSE_SECONDS, write_seconds / 10),
        f"writing {setup.rows:,} rows takes {write_seconds:.2f} s. The {len(steps):,} steps meanwhile take "
        f"{1000 * statistics.mean(steps):.1f} ms on average and {1000 * max(steps):.1f} ms at most, "
        f"against a usual {1000 * usual:.1f} ms",
    )
    demand(
        saving.peak_bytes <= calm.peak_bytes * (1 + MOST_EXTRA_SHARE) + MOST_EXTRA_BYTES,
        f"the peak is {saving.peak_bytes / 1e6:,.0f} MB, against {calm.peak_bytes / 1e6:,.0f} MB",
    )
    resumed = measure(setup.sculler, f"{job} --checkpoint-every 0")
    is_same = filecmp.cmp("calm/state.sculler", "sculler-out/state.sculler", shallow=False)
    demand(
        is_same and f"checkpoint of step {cut}" in resumed.log,
        "resumed from it, the run ends in the same bytes",
    )


CHECKS = [checkpoint_pause]
