#!/usr/bin/env bash
# Usage: cargo-for.sh TARGET COMMAND [ARGUMENTS]
# Runs a cargo command for another target. Where rustup cannot add that target's standard library,
# it is built from source, once, into a private copy of the toolchain.
set -euo pipefail
target=$1 command=$2
shift 2
# make names its job server to every recipe, but opens it only to those that call make.
unset MAKEFLAGS
version=$(rustc -V | cut -d' ' -f2)
private=${SCULLER_CACHE:-$HOME/.cache/sculler}/rust-$version
library=$private/lib/rustlib/$target/lib

copy_toolchain() {
    rm -rf "$private" "$private.part"
    mkdir -p "$private.part"
    cp -a "$(rustc --print sysroot)"/{bin,lib} "$private.part"
    if [[ ! -d $private.part/lib/rustlib/src ]]; then
        command -v micromamba > /dev/null || {
            echo "std for $target needs 'rustup target add $target', the rust-src component, or micromamba" >&2
            exit 1
        }
        micromamba create -qy -p "$private.part/source" -c conda-forge --no-deps "rust-src=$version"
        cp -a "$private.part/source/lib/rustlib/src" "$private.part/lib/rustlib/"
    fi
    mv "$private.part" "$private"
}

# Bitcode lets link-time optimisation reach into std.
build_std() (
    rm -rf "$private/empty" "$library.part"
    cargo new -q --lib --vcs none "$private/empty"
    cd "$private/empty"
    RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Cembed-bitcode=yes \
        cargo build -q --release -Zbuild-std=std,test,panic_abort --target "$target" --target-dir target
    mkdir -p "$library.part"
    cp "target/$target"/release/deps/*.{rlib,rmeta} "$library.part"
    mv "$library.part" "$library"
)

if [[ -d $library ]]; then
    PATH=$private/bin:$PATH
elif [[ ! -d $(rustc --print target-libdir --target "$target") ]] && ! rustup target add "$target"; then
    echo "building std for $target in $private" >&2
    [[ -d $private ]] || copy_toolchain
    PATH=$private/bin:$PATH
    build_std
fi
exec cargo "$command" --target "$target" "$@"
