#!/usr/bin/env bash
# Under qemu, dist/sculler-aarch64 gives x86-64's bytes.
. "$(dirname "$0")/common.sh"

arm() { timeout 1200 qemu-aarch64 "$repository/dist/sculler-aarch64" "$@"; }

prepare_ctr_dnn 400
run_ctr_dnn arm arm "Paddle's four commands on aarch64"
grep -q '"neon"' sculler-out/report.html || fail "the NEON kernels were not used"
