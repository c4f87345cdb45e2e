#!/usr/bin/env bash
# examples/cluster.sh, and cluster.ps1 where PowerShell is installed, give the bytes of a local run.
. "$(dirname "$0")/common.sh"

mkdir bin
ln -s "$sculler" bin/sculler
PATH=$scratch/bin:$PATH

timeout 300 "$repository/examples/cluster.sh" &> cluster.log
sculler train --trainers 2 --train-data train.tsv --batch-size 250 --passes 1 --out local &> local.log
same_model sculler-out "examples/cluster.sh"

if command -v pwsh > /dev/null; then
    rm -r sculler-out ./*.tsv
    POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off \
        timeout 300 pwsh -NoProfile "$repository/examples/cluster.ps1" &> cluster.log
    same_model sculler-out "examples/cluster.ps1"
else
    echo "skipped: examples/cluster.ps1, since pwsh is not on the PATH"
fi
