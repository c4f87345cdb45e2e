#!/usr/bin/env bash
# The static binary needs no other file, and no instruction beyond the first x86-64. Needs root.
. "$(dirname "$0")/common.sh"

mkdir root
cp "$sculler" "$repository/examples/nets/ctr-lr.net" root/
"$sculler" synth --layout criteo --rows 50000 --seed 1 > root/train.tsv
job=(train --net ctr-lr.net --train-data train.tsv --batch-size 100)
(cd root && "$sculler" "${job[@]}" --out ../local) &> local.log

chroot root "/$(basename "$sculler")" "${job[@]}" --out alone &> alone.log
same_model root/alone "trains in an empty chroot"

mkdir root/etc
echo "127.0.0.1 node" > root/etc/hosts
chroot root "/$(basename "$sculler")" "${job[@]}" --out named --role both --endpoints node:6174 &> named.log
same_model root/named "resolves a host name there"

(cd root && qemu-x86_64 -cpu qemu64 "$sculler" "${job[@]}" --out ../old --json) &> old.log
grep -q '"kernel": "portable"' old.log || fail "qemu64 did not get the portable kernel"
learns old/model.sculler "trains on qemu64"
