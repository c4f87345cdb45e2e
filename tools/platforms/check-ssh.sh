#!/usr/bin/env bash
# `launch --hosts` across three network namespaces, each with its own sshd and its own files. Needs root.
private_network=yes
. "$(dirname "$0")/common.sh"

hosts=(1 2 3)
namespace() { echo "sculler-$$-$1"; }
remove_hosts() {
    for host in "${hosts[@]}"; do
        ip netns pids "$(namespace "$host")" | xargs -r kill
        ip netns del "$(namespace "$host")"
    done
}
at_exit+=(remove_hosts)

# Usage: remote_processes HOST...
remote_processes() {
    for host; do
        for process in $(ip netns pids "$(namespace "$host")"); do
            if grep -qsx sculler "/proc/$process/comm"; then echo "$process"; fi
        done
    done
}
none_is_left() { [[ -z $(remote_processes "${hosts[@]}") ]]; }

mkdir -p /run/sshd bin
for key in user host; do ssh-keygen -q -t ed25519 -N '' -f "$key-key"; done
cat > ssh-config <<CONFIG
IdentityFile $scratch/user-key
UserKnownHostsFile $scratch/known-hosts
StrictHostKeyChecking accept-new
LogLevel ERROR
CONFIG
ip link add switch up type bridge
ip addr add 10.77.0.254/24 dev switch
for host in "${hosts[@]}"; do
    space=$(namespace "$host")
    ip netns add "$space"
    ip link add "port$host" up master switch type veth peer name eth0 netns "$space"
    ip -n "$space" addr add "10.77.0.$host/24" dev eth0
    for device in eth0 lo; do ip -n "$space" link set "$device" up; done
    mkdir "home-$host"
    cp host-key user-key.pub "home-$host"
    # In the host's own mount namespace, its folder is the home, and the scratch folder is out of sight.
    # shellcheck disable=SC2016
    ip netns exec "$space" unshare --mount bash -c 'mount --bind "$1" ~root && cd ~root && mount -t tmpfs none "$2" &&
        exec /usr/sbin/sshd -D -e -f /dev/null -h "$PWD/host-key" -o PidFile=none -o StrictModes=no \
            -o AuthorizedKeysFile=user-key.pub -o "Subsystem sftp internal-sftp"' \
        sshd "$scratch/home-$host" "$scratch" &> "sshd-$host.log" &
    eventually grep -qs listening "sshd-$host.log"
done

# The file names hold what a careless remote command would split or run.
data="it's \$(a) b"
mkdir here "here/$data" "home-2/$data" "home-3/$data"
cd here
cp "$repository/examples/nets/ctr-dnn.net" "my net.net"
for id in 0 1; do
    "$sculler" synth --layout criteo --rows 10000 --seed "$id" | tee "$data/$id.tsv" > "../home-$((id + 2))/$data/$id.tsv"
done
printf '%s\n' '10.77.0.1 pserver' 'root@10.77.0.2' '10.77.0.3 trainer' > hosts
job=(--net "my net.net" --train-data "$data/{id}.tsv" --batch-size 100 --passes 3)
launch=("$sculler" launch --hosts hosts --ssh-config ../ssh-config -- "${job[@]}" --checkpoint-every 20)
"$sculler" train "${job[@]}" --trainers 2 --out local &> ../local.log

# Usage: start NAME. Returns once the job is training.
start() {
    "${launch[@]}" --out "$1" &> "../$1.log" &
    launcher=$!
    eventually grep -qs '^\[trainer 0 .*checkpoint of step 20 is saved' "../$1.log"
}

"${launch[@]}" --out whole --json > summary.json 2> ../whole.log
grep -q '"examples": 60000' summary.json || fail "trainer 0's stdout did not come back"
same_model ../home-2/whole "trains across three hosts"
eventually none_is_left

start interrupted
for process in "$launcher" $(pgrep -P "$launcher") $(remote_processes "${hosts[@]}"); do
    if grep -qf interrupted/token "/proc/$process/cmdline" "/proc/$process/environ"; then fail "the token shows"; fi
done
kill -INT "$launcher"
wait "$launcher"
eventually none_is_left
[[ ! -e ../home-2/interrupted/model.sculler ]] || fail "the job ended before the interruption"
"${launch[@]}" --out interrupted &> ../resumed.log
same_model ../home-2/interrupted "Ctrl-C leaves no process, and the same command resumes"

start restarted
remote_processes 1 | xargs kill -KILL
wait "$launcher"
grep -q 'server 0 .* restart 1' ../restarted.log || fail "the server was not restarted"
same_model ../home-2/restarted "a killed server is restarted"

start killed
kill -KILL "$launcher"
wait "$launcher" 2> /dev/null || true
eventually none_is_left
[[ ! -e ../home-2/killed/model.sculler ]] || fail "the job outlived launch"
pass "kill -9 of launch leaves no process"

# The tilde is for the host.
# shellcheck disable=SC2088
"$sculler" launch --hosts <(echo 10.77.0.2) --trainers 30 --max-restarts 0 --ssh-config ../ssh-config --workdir '~/work' -- \
    --net "my net.net" --train-data "~/$data/0.tsv" --out many &> ../many.log
[[ -s ../home-2/work/many/model.sculler ]] || fail "the tilde was not the host's home"
if grep -q MaxStartups ../sshd-2.log; then fail "sshd dropped a login"; fi
pass "31 processes start on one host, in its home"

rm "../home-3/$data/1.tsv"
if "${launch[@]}" --out failed &> ../failed.log; then fail "a missing file went unnoticed"; fi
grep -q '^error: trainer 1 on 10.77.0.3' ../failed.log || fail "the failure was not named"
eventually none_is_left
pass "a failure is named, and leaves no process"

printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$(command -v ssh)" "$scratch/ssh-config" > ../bin/ssh
chmod +x ../bin/ssh
PATH=$scratch/bin:$PATH make -C "$repository" --assume-old=static deploy HOSTS="$PWD/hosts" DEST="~/my bin" &> ../deploy.log
for host in "${hosts[@]}"; do cmp "$repository/dist/sculler" "../home-$host/my bin/sculler"; done
pass "make deploy copies the binary to each host"

# Usage: rank RANK. Runs on host RANK + 1, and is not told its own address.
rank() {
    PMI_RANK=$1 PMI_SIZE=3 ip netns exec "$(namespace $(($1 + 1)))" "$sculler" train "${job[@]}" \
        --coordinator 10.77.0.1:6174 --out "rank-$1" &> "../rank-$1.log"
}
if rank 0 || ! grep -q 'needs a token' ../rank-0.log; then fail "a server listened beyond loopback without a token"; fi
cp "$data/0.tsv" "$data/2.tsv"
"$sculler" train "${job[@]}" --trainers 3 --out local &> ../local.log
ranks=()
for id in 0 1 2; do
    SCULLER_TOKEN=secret rank "$id" &
    ranks+=($!)
done
for process in "${ranks[@]}"; do wait "$process"; done
same_model rank-0 "ranks on three hosts meet at a coordinator, given a token"
