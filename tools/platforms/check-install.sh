#!/usr/bin/env bash
# `cargo install`, from the last commit and from a package, gives a binary that trains outside the checkout.
. "$(dirname "$0")/common.sh"
export CARGO_TARGET_DIR=$repository/target/install

# Usage: trains ROOT WHAT
trains() {
    sculler=$scratch/$1/bin/sculler
    "$sculler" synth --layout criteo --rows 100000 --seed 1 > train.tsv
    "$sculler" train --train-data train.tsv --batch-size 250 --passes 1 --out "$1/out" &> "$1.log"
    learns "$1/out/model.sculler" "$2"
}

cargo install --quiet --locked --features parquet --git "file://$repository" --root from-git sculler
trains from-git "the binary from git trains"

# The package names sculler-wire by version, so its package stands in for the registry's.
cargo package --quiet --workspace --no-verify --allow-dirty --manifest-path "$repository/Cargo.toml"
version=$("$sculler" --version | cut -d' ' -f2)
for crate in sculler sculler-wire; do tar -xf "$CARGO_TARGET_DIR/package/$crate-$version.crate"; done
cargo install --quiet --path "sculler-$version" --root from-package \
    --config "patch.crates-io.sculler-wire.path='$scratch/sculler-wire-$version'"
trains from-package "the binary from a package trains"
