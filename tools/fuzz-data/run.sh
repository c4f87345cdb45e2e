#!/bin/sh
# Fuzzes the readers of every text format with libFuzzer, on Linux with a C++ compiler.
# Usage: tools/fuzz-data/run.sh [SECONDS]
set -eu
cd "$(dirname "$0")"
host=$(rustc --print host-tuple)
work=../../target/fuzz-data
coverage="-Cpasses=sancov-module"
for option in level=4 inline-8bit-counters pc-table trace-compares; do
    coverage="$coverage -Cllvm-args=-sanitizer-coverage-$option"
done
# Most of the modules that it borrows go unused here, hence no warnings.
RUSTFLAGS="$coverage -Awarnings" cargo build -q --release --target "$host" --target-dir "$work"
mkdir -p "$work/corpus"
# The first byte picks the format, and the second the net.
printf '\000D1\t2\ta\n0\t\t"b\nc"\n' > "$work/corpus/tsv"
printf '\001Etitle\nlabel;x;i\n1;2,5;"a;b"\r\n' > "$work/corpus/csv"
printf '\002D1 qid:1 3:0.5 4:1 # c\n' > "$work/corpus/libsvm"
printf '\003D1 x:3:0.5 i:4:1\n' > "$work/corpus/libffm"
printf '\004D1 2 t|i:2 a b:3 |x 4\n' > "$work/corpus/vw"
printf '\005Dlabel:1 x:2 i:3 i:4\n' > "$work/corpus/slot"
printf '\006D1 1 1 2 2 3 4\n' > "$work/corpus/multislot"
exec "$work/$host/release/fuzz-data" "$work/corpus" -artifact_prefix="$work/" \
    -max_total_time="${1:-300}" -max_len=512 -len_control=0 -timeout=10 -rss_limit_mb=1024
