#!/bin/sh
# Two servers and two trainers on this machine, each started by hand, with `sculler` on the PATH.
# On real hosts, run each line on its host with that host's address, and set SCULLER_TOKEN everywhere.
set -eu

sculler synth --layout criteo --rows 100000 --seed 1 > train.tsv
sculler synth --layout criteo --rows 10000 --seed 2 > test.tsv

# A server ignores the trainers' flags, so every process gets the same ones.
set -- --endpoints 127.0.0.1:6000,127.0.0.1:6001 --trainers 2 --train-data train.tsv --batch-size 250 --passes 1

sculler train "$@" --role pserver --current-endpoint 127.0.0.1:6000 2> server-0.log &
sculler train "$@" --role pserver --current-endpoint 127.0.0.1:6001 2> server-1.log &
sculler train "$@" --role trainer --trainer-id 1 > trainer-1.log 2>&1 &
sculler train "$@" --role trainer --trainer-id 0
wait

sculler eval --model sculler-out/model.sculler --data test.tsv
