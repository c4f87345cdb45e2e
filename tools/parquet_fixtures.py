"""Rewrites tests/fixtures/parquet: one made-up table as CSV, and as Parquet from four writers.

Needs Java 17, and `pip install pyarrow polars duckdb pyspark`.
"""

import csv
import datetime as dt
import random
import shutil
import struct
import tempfile
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

OUT = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / "parquet"
ROWS = 150
SCHEMA = pa.schema(
    [
        pa.field("y", pa.int32(), nullable=False),
        ("dt", pa.string()),
        ("member", pa.bool_()),
        ("user", pa.string()),
        ("item", pa.int64()),
        ("count", pa.int32()),
        ("price", pa.float64()),
        ("ratio", pa.float32()),
        ("amount", pa.decimal128(9, 2)),
        ("wide", pa.decimal128(30, 4)),
        ("day", pa.date32()),
        ("at", pa.timestamp("us", "UTC")),
        ("tags", pa.list_(pa.string())),
        ("vector", pa.list_(pa.float32())),
        ("shop", pa.struct([("size", pa.int32()), ("city", pa.string())])),
        ("events", pa.list_(pa.struct([("id", pa.int64()), ("weight", pa.float64())]))),
    ]
)
# The last of each writer's folders, in name order, is that of the nulls.
DAYS = ["2026-01-05", "2026-01-06 00:30", None]


def row(number: int, draw: random.Random) -> dict[str, Any]:
    def maybe(value: Any) -> Any:
        return None if draw.random() < 0.15 else value

    tags: list[str | None] = [draw.choice(["red", "blue", "新", "x7"]) for _ in range(draw.randrange(5))]
    if len(tags) == 4:
        tags[1] = None
    start = dt.datetime(1969, 12, 30, tzinfo=dt.UTC)
    events = [{"id": draw.randrange(9), "weight": draw.randrange(1, 9) / 4} for _ in range(draw.randrange(3))]
    return {
        "y": draw.randrange(2),
        "dt": DAYS[number * len(DAYS) // ROWS],
        "member": maybe(draw.random() < 0.5),
        "user": maybe(
            draw.choice(["ann", " bob ", 'e "v", e', "商品", "007", "3,9", "7.0", f"user-{number}"])
        ),
        "item": maybe(draw.choice([-(2**63), 2**63 - 1, -3, 0, 7, 10**12 + number])),
        "count": maybe(draw.choice([-1, 0, 3, 70_000, number])),
        "price": maybe(draw.choice([7.0, 0.1 + 0.2, -0.0, float("nan"), 1.234, number / 8])),
        "ratio": maybe(draw.choice([0.7, 0.1, 0.5, 2.0])),
        "amount": maybe(Decimal(draw.choice([-5, 0, 1250, number * 101])).scaleb(-2)),
        "wide": maybe(Decimal(draw.choice([-(10**24) - 1, 10**22, 7, -(2**32)])).scaleb(-4)),
        "day": maybe(dt.date(1969, 12, 25) + dt.timedelta(days=draw.choice([0, 7, 20_000 + number]))),
        "at": maybe(
            start + dt.timedelta(hours=draw.choice([5, 490_000 + number]), microseconds=number % 2 * 123_457)
        ),
        "tags": maybe(tags),
        "vector": maybe([draw.randrange(-8, 8) / 10 for _ in range(3)]),
        "shop": maybe(
            {"size": maybe(draw.randrange(4)), "city": maybe(draw.choice(["Oslo", "Paris, Texas"]))}
        ),
        "events": maybe(events),
    }


def cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, list):
        return " ".join(map(cell, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def write_csv(rows: list[dict[str, Any]]) -> None:
    def flat(row: dict[str, Any]) -> dict[str, Any]:
        shop = {f"shop.{name}": (row["shop"] or {}).get(name) for name in ("size", "city")}
        events = {f"events.{name}": [it[name] for it in row["events"] or []] for name in ("id", "weight")}
        return {name: value for name, value in row.items() if name not in ("shop", "events")} | shop | events

    with (OUT / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, flat(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: cell(value) for name, value in flat(row).items()} for row in rows)


def write_pyarrow(table: pa.Table) -> None:
    def write(name: str, **options: Any) -> None:
        pq.write_table(
            table, OUT / f"pyarrow-{name}.parquet", store_schema=False, write_statistics=False, **options
        )

    pq.write_table(table, OUT / "pyarrow.parquet")
    # Dictionaries overflow into plain pages.
    small = {"data_page_size": 100, "write_batch_size": 20, "dictionary_pagesize_limit": 100}
    write("pages", row_group_size=64, compression="zstd", write_page_checksum=True, **small)
    write("v2", data_page_version="2.0", compression="lz4", store_decimal_as_integer=True, **small)
    write("int96", use_deprecated_int96_timestamps=True, use_dictionary=False)
    pq.write_table(table.slice(0, 1), OUT / "brotli.parquet", compression="brotli", store_schema=False)
    encodings = {
        "DELTA_BINARY_PACKED": ["y", "item", "day", "at", "events.list.element.id"],
        "DELTA_BYTE_ARRAY": ["user", "wide"],
        "DELTA_LENGTH_BYTE_ARRAY": ["dt", "tags.list.element"],
        "BYTE_STREAM_SPLIT": ["count", "price", "ratio", "amount", "vector.list.element"],
        "RLE": ["member"],
    }
    by_column = {column: encoding for encoding, columns in encodings.items() for column in columns}
    write("deltas", column_encoding=by_column, use_dictionary=False, compression="none")
    write("gzip", compression="gzip", use_compliant_nested_type=False)
    pq.write_table(table.slice(0, 0), OUT / "empty.parquet", store_schema=False)
    for name, type in [("text", pa.string()), ("float", pa.float64())]:
        changed = table.slice(0, 5).set_column(5, "count", table["count"].slice(0, 5).cast(type))
        pq.write_table(changed, OUT / f"count-as-{name}.parquet", store_schema=False, write_statistics=False)


def write_rare_types() -> None:
    """The test holds their text."""
    half = pa.Array.from_buffers(pa.float16(), 2, [None, pa.py_buffer(struct.pack("<2e", 1.5, -0.25))])
    columns = {
        "y": pa.array([True, False]),
        "u64": pa.array([2**64 - 1, 0], pa.uint64()),
        "u32": pa.array([2**32 - 1, 1], pa.uint32()),
        "i8": pa.array([-128, None], pa.int8()),
        "half": half,
        "huge": pa.array([Decimal("-" + "9" * 60 + ".5"), Decimal(0)], pa.decimal256(70, 1)),
        "local": pa.array([-1, 1767637800 * 10**9], pa.timestamp("ns")),
        "last": pa.array([dt.datetime(9999, 12, 31, 23, 59, 59), None], pa.timestamp("ms")),
        "clock": pa.array([dt.time(18, 30), dt.time(0, 0, 1, 500_000)], pa.time32("ms")),
        "uuid": pa.array([uuid.UUID(int=2**127 + 10).bytes, None], pa.uuid()),
        "bytes": pa.array([b"\xff\x00\x10", b"plain"]),
        "nothing": pa.nulls(2),
        "nested": pa.array([[[1, 2], [3]], [[4]]]),
        "map": pa.array([[("a", 0.5), ("b", 2)], []], pa.map_(pa.string(), pa.float64())),
        "infinite": pa.array([1.0, float("inf")]),
    }
    pq.write_table(pa.table(columns), OUT / "rare-types.parquet", store_schema=False, write_statistics=False)


def write_duckdb(table: pa.Table) -> None:
    relation = duckdb.from_arrow(table)
    relation.create_view("rows")
    duckdb.sql(f"copy rows to '{OUT}/duckdb.parquet'")
    duckdb.sql(f"copy rows to '{OUT}/duckdb-v2.parquet' (parquet_version v2, compression zstd)")


def write_spark(source: Path) -> None:
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    for name in ("host", "bindAddress"):
        builder = builder.config(f"spark.driver.{name}", "127.0.0.1")
    spark = builder.config("spark.sql.session.timeZone", "UTC").getOrCreate()
    frame = spark.read.parquet(str(source))
    frame.write.partitionBy("dt").parquet(str(OUT / "spark"))
    with tempfile.TemporaryDirectory() as folder:
        spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
        old = frame.write.option("compression", "lz4").option("parquet.writer.version", "v2")
        old.parquet(f"{folder}/out")
        shutil.copy(next(Path(folder, "out").glob("part-*")), OUT / "spark-legacy-v2.parquet")
    spark.stop()
    # Short names that stay the same.
    for file in sorted((OUT / "spark").glob("*/*part-*")):
        file.rename(file.with_name(".part-0.parquet.crc" if file.suffix == ".crc" else "part-0.parquet"))


def main() -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    (OUT / ".gitattributes").write_text("* -text\n")
    draw = random.Random(1)
    rows = [row(number, draw) for number in range(ROWS)]
    table = pa.Table.from_pylist(rows, SCHEMA)
    write_csv(rows)
    write_pyarrow(table)
    write_rare_types()
    pl.DataFrame(table).write_parquet(OUT / "polars.parquet")
    write_duckdb(table)
    write_spark(OUT / "pyarrow.parquet")


if __name__ == "__main__":
    main()
