"""Tests the installed wheel. The reference is `sculler predict` on the CSV file that each package writes."""

# mypy: allow-untyped-defs, no-check-untyped-defs

import datetime
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sculler

NET = """data(format=csv)
y = label(clicked)
cells = ids([user, shop, size, ratio, member, day, at, kind])
slots = embedding([cells, ids(tags, split=",")], dim=2, init=1)
hidden = fc([slots, numbers([price, tiny], std=[100, 1e-12]), numbers(vector, size=2)], size=3, act=tanh)
p = fc(hidden, size=1, act=sigmoid)
output(p)
minimize(log_loss(p, y), adagrad())
metric(auc(p, y))
"""


def row(number):
    def unless(every, value):
        return None if number % every == 0 else value

    return {
        "clicked": int(number % 4 == 0),
        "user": unless(7, ["ann", 'b "o", b', "商品", "007"][number % 4]),
        "shop": unless(11, 10**12 + number % 5),
        "size": 2**60 + number % 3,
        "ratio": unless(5, [1234.56, 0.1 + 0.2, 7.0][number % 3]),
        "member": unless(13, number % 2 == 0),
        "day": unless(17, datetime.date(2026, 1, 1 + number % 9)),
        "at": unless(19, datetime.datetime(2026, 1, 5, number % 3)),
        "kind": unless(23, "abc"[number % 3]),
        "tags": unless(29, ["x", "y", "z"][: number % 4]),
        "price": unless(3, number / 7),
        "tiny": number % 10 * 1.234567e-13,
        "vector": [number % 3 / 4, 0.5],
    }


ROWS = [row(number) for number in range(1, 401)]
FRAME = pd.DataFrame(ROWS).astype({"kind": "category"})


def predicted(model, file, *flags):
    words = [Path(sys.executable).with_name("sculler"), "predict", "--model", model, "--data", file, *flags]
    lines = subprocess.run(words, capture_output=True, text=True, check=True).stdout.replace("\t", ",")
    return np.loadtxt(lines.splitlines(), np.float32, delimiter=",")


def trained(folder, data):
    (folder / "net").write_text(NET)
    summary = sculler.train(
        data, net=folder / "net", out=folder / "run", passes=2, batch_size=50, test_data=data
    )
    assert summary["examples"] == 800 and summary["test"] == sculler.Model(folder / "run").eval(data)
    return folder / "run"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("pandas"), FRAME)


@pytest.fixture(autouse=True)
def no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", sculler.ScoreWarning)
        yield


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.astype({"price": "float32", "ratio": "float32", "user": object, "shop": "category"}),
        FRAME.rename(columns=str.upper).assign(extra=object()).iloc[::-3],
    ],
    ids=["plain", "nullable", "other types", "renamed and sliced"],
)
def test_a_pandas_frame_scores_as_its_csv(run, tmp_path, frame):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    assert np.array_equal(sculler.Model(run).predict(frame), predicted(run, tmp_path / "rows.csv"))


def test_dicts_and_arrays_score_as_the_frame(run):
    model = sculler.Model(run)
    arrays = FRAME.assign(vector=FRAME["vector"].map(np.array))
    sparse = [{name: value for name, value in row.items() if value is not None} for row in ROWS]
    for rows in (ROWS, sparse, FRAME.to_dict("records"), arrays):
        assert np.array_equal(model.predict(rows), model.predict(FRAME))
    assert model.eval(arrays) == model.eval(ROWS) == model.eval(FRAME)


def test_a_polars_frame_scores_as_its_csv(tmp_path):
    frame = pl.DataFrame(ROWS).with_columns(
        pl.col("kind").cast(pl.Categorical), pl.col("price").fill_null(np.nan)
    )
    run = trained(tmp_path, frame)
    joined = pl.col("tags", "vector").cast(pl.List(pl.String)).list.join(",")
    frame.with_columns(joined).write_csv(tmp_path / "rows.csv")
    assert np.array_equal(sculler.Model(run).predict(frame), predicted(run, tmp_path / "rows.csv"))


def test_many_rows_targets_and_threads(run, tmp_path):
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    expected = predicted(run, tmp_path / "rows.csv", "--target", "p,hidden")
    model = sculler.Model(run, ["p", "hidden"])
    assert model.targets == ["p", "hidden"] and "clicked" not in model.columns
    assert np.array_equal(model.predict(pd.concat([FRAME] * 50)), np.tile(expected, (50, 1)))
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(scores, expected) for scores in pool.map(model.predict, [FRAME] * 16))
    assert model.predict([]).shape == (0, 4)


def test_faults_have_scullers_message(run, tmp_path):
    model, many = sculler.Model(run), pd.concat([FRAME] * 50, ignore_index=True).astype({"price": object})
    many.loc[17000, "price"] = "cheap"
    for call, message in [
        (lambda: model.predict(many), 'row 17000: column "price": "cheap" is not a number'),
        (lambda: model.predict(FRAME.assign(price=np.inf)), 'row 0: column "price"'),
        (lambda: model.predict(pl.DataFrame(ROWS).with_columns(price=np.inf)), 'row 0: column "price"'),
        (lambda: model.predict(FRAME.drop(columns="user")), "no column 'user'"),
        (lambda: sculler.Model(tmp_path), "holds no whole model"),
        (lambda: sculler.Model(run, "hiden"), "did you mean `hidden`"),
        (lambda: sculler.train(FRAME, label="clickd", out=tmp_path), "clickd"),
        (lambda: sculler.train(FRAME, pases=1), "--pases"),
    ]:
        with pytest.raises(sculler.Error, match=message):
            call()
    with pytest.warns(sculler.ScoreWarning, match='unknown to the model in column "user"'):
        model.predict(FRAME.assign(user="zed"))


def test_train_guesses_a_net_and_shows_its_progress(tmp_path, capsys):
    summary = sculler.train(
        FRAME, label="clicked", ignore=["tiny", "user"], out=tmp_path, passes=1, fresh=True
    )
    assert summary["passes"] == 1 and "saved" in capsys.readouterr().err
    model = sculler.Model(tmp_path)
    assert "user" not in model.columns and model.predict(FRAME).shape == (400,)


def test_topk_gives_each_user_the_unseen_items_of_its_group(tmp_path):
    pairs = [(user, item) for user in range(60) for item in range(user % 3, 36, 3)]
    log = pd.DataFrame([pair for at, pair in enumerate(pairs) if at % 11], columns=["user", "item"])
    sculler.train(log, preset="two-tower", out=tmp_path)
    found = sculler.topk(tmp_path, [{"user": 0}, {"user": 1}], log, "item", k=1, keep="user", exclude=log)
    assert found[0][:2] in [("0", "0"), ("0", "33")] and found[1][:2] == ("1", "31")
    assert len(found) == 2 and isinstance(found[0][2], float)


def test_ctrl_c_stops_the_run_with_a_checkpoint(tmp_path):
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "net").write_text(NET)
    # A shell starts a background job with SIGINT ignored.
    code = "import signal, sculler; signal.signal(signal.SIGINT, signal.default_int_handler); "
    code += "sculler.train('rows.csv', net='net', passes=10**9, log_every=100)"
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as child:
        next(line for line in child.stderr if "loss" in line)
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.stderr.read()
    assert list(tmp_path.glob("sculler-out/checkpoints/server-0/shard-*"))
