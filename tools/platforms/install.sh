#!/usr/bin/env bash
# Usage: install.sh [static] [mpi] [slurm] [ssh] [windows] [arm] [serving]
# Installs the Debian packages that those builds and checks need; without arguments, all of them.
set -euo pipefail

declare -A needs=(
    [static]="qemu-user iproute2"
    [mpi]="openmpi-bin mpich iproute2"
    [slurm]="slurmctld slurmd slurm-client munge iproute2"
    [ssh]="openssh-server openssh-client iproute2 nftables procps"
    [windows]="gcc-mingw-w64-x86-64-win32 wine wine64"
    [serving]="curl prometheus"
    [arm]="gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user"
)
(($#)) || set -- "${!needs[@]}"

missing=()
for group; do
    for package in ${needs[$group]:?is not one of: ${!needs[*]}}; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
done
if ((${#missing[@]})); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" > /dev/null
fi
