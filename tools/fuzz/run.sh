#!/bin/sh
# Runs each fuzz target for so many seconds with libFuzzer, on Linux with a C++ compiler.
# Usage: tools/fuzz/run.sh SECONDS [rows|nets|frames|http|files ...]
# An input that fails is left in target/fuzz; FUZZ_TARGET=NAME and the built program with that file replay it.
set -eu
seconds=${1:?give the seconds for each target}
shift
[ $# -gt 0 ] || set -- rows nets frames http files
cd "$(dirname "$0")"
root=../..
work=$root/target/fuzz
host=$(rustc --print host-tuple)

coverage="-Cpasses=sancov-module"
for option in level=4 inline-8bit-counters pc-table trace-compares; do
    coverage="$coverage -Cllvm-args=-sanitizer-coverage-$option"
done

mkdir -p "$work/rows" "$work/nets" "$work/frames" "$work/http" "$work/files"
printf '\000D1\t2\ta\n0\t\t"b\nc"\n' > "$work/rows/tsv"
printf '\001Etitle\nlabel;x;i\n1;2,5;"a;b"\r\n' > "$work/rows/csv"
printf '\002D1 qid:1 3:0.5 4:1 # c\n' > "$work/rows/libsvm"
printf '\003D1 x:3:0.5 i:4:1\n' > "$work/rows/libffm"
printf '\004D1 2 t|i:2 a b:3 |x 4\n' > "$work/rows/vw"
printf '\005Dlabel:1 x:2 i:3 i:4\n' > "$work/rows/slot"
printf '\006D1 1 1 2 2 3 4\n' > "$work/rows/multislot"
printf '\007X{"label": 1, "x": "1,234.5", "i": ["a:2", null]}\n' > "$work/rows/jsonl"
# shellcheck disable=SC2016 # The dollar sign is an amount's.
printf '\001l1,$2,2026-01-05 18:30:00\n' > "$work/rows/time"
predict='POST /v1/models/default/versions/1:predict HTTP/1.1\r\nAuthorization: Bearer t\r\nExpect: 100-continue'
printf '\002%b\r\nContent-Length: 36\r\n\r\n{"instances":[{"a":1}],"context":{}}GET /metrics HTTP/1.0\r\n\r\n' "$predict" > "$work/http/sized"
printf '\000%b\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\n{}\r\n0\r\nA: b\r\n\r\n' "$predict" > "$work/http/chunked"
cp "$root"/examples/nets/*.net "$root"/tests/frozen/*/*.net "$work/nets"
find "$root/tests/frozen" -name '*.sculler' -exec cp {} "$work/files" \;

for target; do
    case $target in
        nets) longest=2048 ;;
        files) longest=16384 ;;
        *) longest=512 ;;
    esac
    [ "$target" = frames ] || [ "$target" = http ] && program=$target || program=fuzz
    # Much of the code that it borrows goes unused here, hence no warnings.
    RUSTFLAGS="$coverage -Awarnings" cargo build -q --release --bin "$program" --target "$host" --target-dir "$work"
    FUZZ_TARGET=$target "$work/$host/release/$program" "$work/$target" -artifact_prefix="$work/$target-" \
        -max_total_time="$seconds" -max_len="$longest" -len_control=0 -timeout=10 -rss_limit_mb=1024
done
