#!/usr/bin/env bash
# The static binary needs no other file, and no instruction beyond the first x86-64. Needs root.
private_network=yes
. "$(dirname "$0")/common.sh"

mkdir root
cp "$sculler" "$repository/examples/nets/ctr-lr.net" root/
"$sculler" synth --layout criteo --rows 30000 --seed 1 > root/train.tsv
job=(train --net ctr-lr.net --train-data train.tsv --batch-size 10)
(cd root && "$sculler" "${job[@]}" --out ../local) &> local.log

chroot root "/$(basename "$sculler")" "${job[@]}" --out alone &> alone.log
same_model root/alone "trains in an empty chroot"

# The server dies, and comes back at another address under the same name.
mkdir root/etc
named=(chroot root "/$(basename "$sculler")" "${job[@]}" --out named --endpoints node:6174 --checkpoint-every 20)
serve_at() {
    echo "$1 node" > root/etc/hosts
    "${named[@]}" --role pserver &> server.log &
    server=$!
}
serve_at 127.0.0.1
"${named[@]}" --role trainer &> named.log &
trainer=$!
eventually grep -qs 'is saved' named.log
kill -KILL "$server"
wait "$server" 2> /dev/null || true
serve_at 127.0.0.2
wait "$trainer"
grep -q 'resumes from the checkpoint' named.log || fail "the job ended before its server moved"
same_model root/named "resolves a host name there, and again when the host has moved"

(cd root && qemu-x86_64 -cpu qemu64 "$sculler" "${job[@]}" --out ../old --json) &> old.log
grep -q '"kernel": "portable"' old.log || fail "qemu64 did not get the portable kernel"
learns old/model.sculler "trains on qemu64"
