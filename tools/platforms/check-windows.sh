#!/usr/bin/env bash
# Under wine, dist/sculler.exe gives Linux's bytes, alone and in a cluster that mixes the two.
. "$(dirname "$0")/common.sh"

wine=("$repository/tools/platforms/wine.sh" "$repository/dist/sculler.exe")
windows() { timeout 300 "${wine[@]}" "$@"; }
linux() { timeout 300 "$sculler" "$@"; }
windows --version > version.log

prepare_ctr_dnn 10000
run_ctr_dnn windows windows "Paddle's four commands on Windows"
run_ctr_dnn windows linux "Windows servers with Linux trainers"
run_ctr_dnn linux windows "Linux servers with Windows trainers"

mkdir "点击 数据"
cp train.txt "点击 数据/第 1 天.txt"
windows launch --servers 2 --trainers 2 -- --train-data '点击 数据\*.txt' --out '我的 模型\一' &> launch.log
same_model "我的 模型/一" "launch, with a glob, spaces, backslashes and Chinese names"

# wine turns SIGINT into Ctrl-C, unless the shell has told a background job to ignore it.
job=(train --train-data train.txt --trainers 2 --out interrupted --log-every 1)
env --default-signal=INT "${wine[@]}" "${job[@]}" &> interrupted.log &
eventually grep -qs 'step 2\b' interrupted.log
kill -INT $!
wait $!
[[ ! -e interrupted/model.sculler ]] || fail "the job ended before the interruption"
linux "${job[@]}" &> resumed.log
grep -qi resum resumed.log || fail "Ctrl-C left no checkpoint"
same_model interrupted "Ctrl-C checkpoints, and Linux resumes from it"
