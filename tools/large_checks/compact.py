"""Rows in half precision, with one sum of squares each."""

from pathlib import Path

from . import IDS_A_STEP, Setup, crossed_net, demand, measure, run, write_crossed

MOST_BYTES, MOST_AUC_LOSS = 64, 0.002
CLICK_NET = """
data(format=tsv, columns=[label, I1..I13, C1..C26])
slots = embedding(ids(C1..C26), dim=16, storage={storage}, optimizer=adagrad(lr=0.02, per_row={per_row}))
click = fc(mlp([slots, numbers(I1..I13, transform=log1p)], sizes=[64, 64]), size=1, act=sigmoid)
output(click)
minimize(log_loss(click, label(label)), adam())
metric(auc(click, label(label)))
defaults(batch_size=1000, passes=1)
"""


def compact_memory(setup: Setup) -> None:
    """The whole process's peak, through checkpoints, publishing, a resume and the export."""
    Path("net").write_text(crossed_net(is_compact=True))
    write_crossed("rows.tsv", setup.rows, setup.rows)
    # The checkpoint has all rows, and they change while it is written.
    steps = setup.rows // IDS_A_STEP * 11 // 10
    job = f"train --net net --train-data rows.tsv --checkpoint-every {steps} --export-every {steps}"
    for what, kill_at in ("training", "is saved"), ("resuming and exporting", None):
        each = measure(setup.sculler, job, kill_at=kill_at).peak_bytes / setup.rows
        demand(each <= MOST_BYTES, f"{what} {setup.rows:,} compact rows takes {each:.1f} bytes a row")


def compact_auc(setup: Setup) -> None:
    """Compact rows learn a million rows of `synth` as well as plain ones."""
    for name, rows, seed in ("train", 1_000_000, 1), ("test", 200_000, 2):
        Path(name).write_text(run(setup.sculler, f"synth --layout criteo --rows {rows} --seed {seed}"))
    aucs = []
    for storage, per_row in ("f32", "false"), ("f16", "true"):
        Path("net").write_text(CLICK_NET.format(storage=storage, per_row=per_row))
        trained = measure(
            setup.sculler, "train --net net --train-data train --test-data test --json"
        ).summary()
        aucs.append(trained["test"]["auc"])
        print(f"storage={storage}, per_row={per_row}: {trained['examples_per_s']:,.0f} examples a second")
    demand(
        aucs[1] >= aucs[0] - MOST_AUC_LOSS,
        f"the AUC is {aucs[0]:.4f} with plain rows, and {aucs[1]:.4f} with compact",
    )


CHECKS = [compact_memory, compact_auc]
