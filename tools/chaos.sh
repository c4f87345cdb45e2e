#!/usr/bin/env bash
# Usage: chaos.sh SCULLER [KILLS]. Needs root, iproute2 and nftables.
# Two servers and two trainers run in network namespaces and folders of their own. They are killed, frozen and cut
# off at random moments, and every job must end in the bytes of a local run. SEED picks the victims and the delays.
SCULLER=${1:?give the sculler binary}
wanted_kills=${2:-100}
# shellcheck source=platforms/common.sh
source "$(dirname "$0")/platforms/common.sh"
RANDOM=${SEED:-0}

names=(trainer-0 trainer-1 server-0 server-1)
switch=sculler-chaos-$$
remove_network() { for name in "$switch" "${names[@]/#/$switch-}"; do ip netns del "$name"; done; }
at_exit+=(remove_network)
ip netns add "$switch"
ip -n "$switch" link add bridge0 up type bridge
for host in 0 1 2 3; do
    space=$switch-${names[host]}
    ip netns add "$space"
    ip -n "$switch" link add "port$host" type veth peer name eth0 netns "$space"
    ip -n "$switch" link set "port$host" master bridge0 up
    ip -n "$space" addr add "10.78.0.$((host + 1))/24" dev eth0
    ip -n "$space" link set eth0 up
done

# Admission, eviction, dropout and Adam all keep state that a rollback must restore.
cat > net << 'END'
data(format=tsv, columns=[label, I1..I13, C1..C26])
y = label(label)
slots = embedding(ids(C1..C26), dim=16, min_count=2, max_rows=40000, storage=f16)
# Large enough to be saved in the background.
wide = embedding(ids(C3), dim=800, max_rows=4000)
click = fc(mlp([slots, fc(wide, size=1), numbers(I1..I13, transform=log1p)], sizes=[64], dropout=0.1), size=1, act=sigmoid)
output(click)
minimize(log_loss(click, y), adam(lr=0.002))
metric(auc(click, y))
defaults(batch_size=100, passes=2, shuffle_buffer=3000, test_every=40)
END
"$sculler" synth --layout criteo --rows 40000 --seed 1 > train.tsv
"$sculler" synth --layout criteo --rows 8000 --seed 2 > test.tsv
job=(train --net net --train-data train.tsv --test-data test.tsv --trainers 2 --threads 1)
"$sculler" "${job[@]}" --out local &> local.log
export SCULLER_TOKEN=chaos-$$-$RANDOM
job+=(--checkpoint-every 20 --timeout 6s --endpoints "10.78.0.3:6000,10.78.0.4:6000")

processes=()
start() {
    local role=(--role trainer --trainer-id "$1")
    (($1 < 2)) || role=(--role pserver --current-endpoint "10.78.0.$(($1 + 1)):6000")
    (($1 < 3)) || role+=(--table-dir rows --table-memory 8MB)
    (cd "${names[$1]}" && exec ip netns exec "$switch-${names[$1]}" "$sculler" "${job[@]}" "${role[@]}") \
        &>> "${names[$1]}.log" &
    processes[$1]=$!
}

begin_job() {
    for host in 0 1 2 3; do
        rm -rf "${names[host]}" "${names[host]}.log"
        mkdir "${names[host]}"
        ((host > 1)) || cp net train.tsv test.tsv "${names[host]}"
        start "$host"
    done
}

has_model() { [[ -e trainer-0/sculler-out/model.sculler ]]; }
# A file that is being written has a hidden name.
is_exporting() { compgen -G 'trainer-0/sculler-out/.*sculler*' > /dev/null; }
is_checkpointing() { compgen -G 'server-?/sculler-out/checkpoints/*/.*shard*' > /dev/null; }

end_job() {
    for host in 0 1 2 3; do wait "${processes[host]}" || fail "${names[host]} exited with $?"; done
    [[ -z $(ls server-1/rows) ]] || fail "rows are left on the disk after $1"
    for file in model state; do
        cmp "local/$file.sculler" "trainer-0/sculler-out/$file.sculler" || fail "the $file differs after $1"
    done
}

kills=0 in_background=0 in_checkpoints=0 in_exports=0 jobs=0
strike() {
    local victims=($((RANDOM % 4)))
    ((RANDOM % 5)) || victims=(0 1 2 3)
    # Once the model is there, some processes may have left for good.
    has_model && return
    is_checkpointing && ((++in_checkpoints))
    is_exporting && ((++in_exports))
    for host in "${victims[@]}"; do kill -9 "${processes[host]}" || true; done
    for host in "${victims[@]}"; do
        wait "${processes[host]}" || true
        start "$host"
    done
    ((++kills))
} 2> /dev/null

await() {
    local deadline=$((SECONDS + 120))
    until "$1" || has_model; do ((SECONDS < deadline)) || fail "the job hangs"; done
}

while ((kills < wanted_kills)); do
    begin_job
    for _ in 1 2 3 4 5 6; do
        sleep "0.$((RANDOM % 5))$((RANDOM % 10))"
        ((RANDOM % 3)) || await is_checkpointing
        strike
    done
    await is_exporting
    strike
    end_job "kill $kills"
    grep -q "in the background" trainer-0.log && ((++in_background))
    ((++jobs))
done
((in_background)) || fail "no checkpoint was written in the background"
pass "$kills kills in $jobs jobs, $in_checkpoints of them during a checkpoint and $in_exports during the export"

in_space() { ip netns exec "$switch-${names[$1]}" "${@:2}"; }
cut_off() {
    in_space "$1" nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; policy drop; }
        add chain inet cut out { type filter hook output priority 0; policy drop; }'
}
heal() { in_space "$1" nft delete table inet cut; }
freeze() { kill -STOP "${processes[$1]}"; }
thaw() { kill -CONT "${processes[$1]}"; }

# A connection that is silent for half of --timeout is dropped, so each of these ends in a rollback.
victims=(0 1 2 3)
((wanted_kills >= 100)) || victims=(3)
for harm in cut_off,heal freeze,thaw; do
    for victim in "${victims[@]}"; do
        begin_job
        eventually grep -q "is saved" trainer-0.log
        "${harm%,*}" "$victim"
        sleep 3.8
        "${harm#*,}" "$victim"
        end_job "$harm of ${names[victim]}"
        grep -q "resumes from the checkpoint" trainer-0.log || fail "$harm of ${names[victim]} went unnoticed"
        pass "${harm/,/ and } of ${names[victim]}"
    done
done
