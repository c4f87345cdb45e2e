"""Compares ctr-lr from Parquet, as three writers store it by default, with the same rows as text.

Needs `pip install pyarrow polars duckdb`.
"""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import tempfile
from pathlib import Path

from jobs import Result, Sculler

WRITERS = ("pyarrow", "polars", "duckdb")


def write_parquet(text: Path) -> None:
    import duckdb
    import polars as pl
    import pyarrow.parquet as pq

    counts = {f"I{number}": pl.Int64 for number in range(1, 14)}
    ids = {f"C{number}": pl.String for number in range(1, 27)}
    frame = pl.read_csv(text, separator="\t", has_header=False, schema={"label": pl.Int64} | counts | ids)
    frame.write_parquet(text.with_name("polars"))
    pq.write_table(frame.to_arrow(), text.with_name("pyarrow"))
    duckdb.from_arrow(frame.to_arrow()).write_parquet(str(text.with_name("duckdb")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sculler", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cores", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sculler = Sculler(args.sculler.resolve(), Path(folder))
        text, text_net = sculler.synth("criteo", args.rows), sculler.net("ctr-lr")
        # In a process of its own, since a child's peak memory starts at its parent's.
        with multiprocessing.Pool(1) as pool:
            pool.apply(write_parquet, [text])
        parquet_net = text_net.with_name("parquet.net")
        parquet_net.write_text(text_net.read_text().replace("format=tsv", "format=parquet"))
        entrants = {"text": (text_net, text)} | {
            name: (parquet_net, text.with_name(name)) for name in WRITERS
        }
        runs: dict[str, list[Result]] = {name: [] for name in entrants}
        scores = set()
        for _ in range(args.rounds):
            for name, (net, data) in entrants.items():
                runs[name].append(sculler.train(["--net", net, "--train-data", data], args.cores))
                if len(runs[name]) == 1:
                    scores.add(sculler.run("eval", "--model", sculler.out, "--data", text, "--json").stdout)
        if len(scores) > 1:
            raise SystemExit(f"the models differ: {scores}")
        rates = {name: statistics.median(run.rate for run in results) for name, results in runs.items()}
        print("| ctr-lr from | file, MB | examples/s | ratio | peak MB |\n|---|--:|--:|--:|--:|")
        for name, (_, data) in entrants.items():
            size_mb, peak_mb = data.stat().st_size / 2**20, max(run.peak_mb or 0 for run in runs[name])
            rate, ratio = rates[name], rates[name] / rates["text"]
            print(f"| {name} | {size_mb:.0f} | {rate:,.0f} | {ratio:.2f} | {peak_mb:.0f} |")


if __name__ == "__main__":
    main()
