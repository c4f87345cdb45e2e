#!/usr/bin/env bash
# Checks the thread pool under loom. Then weakens each of its orderings in a copy, and demands a failure.
set -euo pipefail
export RUST_BACKTRACE=0
cd "$(dirname "$0")/../.."
export CARGO_TARGET_DIR=$PWD/target/loom
cargo test --locked --manifest-path tools/loom/Cargo.toml

copy=$CARGO_TARGET_DIR/weakened
weaken() {
    rm -rf "$copy" && mkdir -p "$copy/src" "$copy/tools"
    cp -r src/team "$copy/src" && cp -r tools/loom "$copy/tools"
    sed -i "$2" "$copy/src/team/$1"
    if cmp -s "src/team/$1" "$copy/src/team/$1"; then
        echo "$1 has nothing that matches $2" && exit 1
    fi
    cargo test -q --locked --manifest-path "$copy/tools/loom/Cargo.toml" --no-run 2> "$copy/log" || { cat "$copy/log" && exit 1; }
    if cargo test -q --locked --manifest-path "$copy/tools/loom/Cargo.toml" &> "$copy/log"; then
        echo "loom missed $2 in $1" && exit 1
    fi
    echo "loom finds $2 in $1"
}

weaken pool.rs 's/swap(unclaimed, Release)/swap(unclaimed, Relaxed)/'
weaken pool.rs 's/fetch_sub(1, Acquire)/fetch_sub(1, Relaxed)/'
weaken pool.rs 's/fetch_sub(finished, Release)/fetch_sub(finished, Relaxed)/'
weaken pool.rs 's/unfinished.load(Acquire)/unfinished.load(Relaxed)/'
weaken signal.rs 's/fence(SeqCst)/fence(std::sync::atomic::Ordering::AcqRel)/'
