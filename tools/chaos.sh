#!/usr/bin/env bash
# Usage: chaos.sh SCULLER [FAULTS]. Needs root, iproute2 and nftables.
# Servers and trainers run in network namespaces and folders of their own. At random moments they are killed, frozen
# and cut off, their folders are wiped, and their hosts go for good. Every job must end in the bytes of a local run.
# SEED picks the victims and the delays.
SCULLER=${1:?give the sculler binary}
wanted_faults=${2:-100}
# shellcheck source=platforms/common.sh
source "$(dirname "$0")/platforms/common.sh"
RANDOM=${SEED:-0}

names=(trainer-0 trainer-1 server-0 server-1 server-2)
switch=sculler-chaos-$$
remove_network() { for name in "$switch" "${names[@]/#/$switch-}"; do ip netns del "$name"; done; }
at_exit+=(remove_network)
ip netns add "$switch"
ip -n "$switch" link add bridge0 up type bridge
for host in "${!names[@]}"; do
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
job+=(--checkpoint-every 20 --timeout 10s)

# By host: its process, and the ids of its trainers. `servers` lists the hosts that serve, in order.
processes=() trainer_ids=() servers=()
endpoint() { echo "10.78.0.$(($1 + 1)):6000"; }
start() {
    local role=(--role trainer --trainer-id "${trainer_ids[$1]:-}") endpoints='' server
    for server in "${servers[@]}"; do endpoints+=$(endpoint "$server"),; done
    (($1 < 2)) || role=(--role pserver --current-endpoint "$(endpoint "$1")")
    (($1 != 3)) || role+=(--table-dir rows --table-memory 8MB)
    (cd "${names[$1]}" && exec ip netns exec "$switch-${names[$1]}" \
        "$sculler" "${job[@]}" --endpoints "${endpoints%,}" --copies "$copies" "${role[@]}") &>> "${names[$1]}.log" &
    processes[$1]=$!
}
start_all() { for host in "${!trainer_ids[@]}" "${servers[@]}"; do start "$host"; done; }

# Usage: kill_on HOST...
kill_on() {
    local host
    for host; do kill -9 "${processes[host]}" || true; done
    for host; do
        wait "${processes[host]}" || true
        unset 'processes[host]'
    done
}

# Usage: begin_job COPIES
begin_job() {
    copies=$1 trainer_ids=(0 1) servers=(2 3) spares=(4) saved_at_loss=-2 processes=()
    for host in "${!names[@]}"; do
        rm -rf "${names[host]}" "${names[host]}.log"
        mkdir "${names[host]}"
        ((host > 1)) || cp net train.tsv test.tsv "${names[host]}"
    done
    start_all
}

has_model() { [[ -e trainer-0/sculler-out/model.sculler ]]; }
# A file that is being written has a hidden name.
is_exporting() { compgen -G 'trainer-0/sculler-out/.*sculler*' > /dev/null; }
is_checkpointing() { compgen -G 'server-?/sculler-out/checkpoints/*/.*shard*' > /dev/null; }

end_job() {
    for host in "${!processes[@]}"; do wait "${processes[host]}" || fail "${names[host]} exited with $?"; done
    [[ ! -e server-1/rows || -z $(ls server-1/rows) ]] || fail "rows are left on the disk after $1"
    for file in model state; do
        cmp "local/$file.sculler" "trainer-0/sculler-out/$file.sculler" || fail "the $file differs after $1"
    done
}

await() {
    local deadline=$((SECONDS + 120))
    until "$1" || has_model; do ((SECONDS < deadline)) || fail "the job hangs"; done
}

faults=0 wipes=0 departures=0 in_background=0 in_checkpoints=0 in_exports=0 jobs=0
kill_some() {
    local victims=("${!processes[@]}") host
    ((RANDOM % 5 == 0)) || victims=("${victims[RANDOM % ${#victims[@]}]}")
    kill_on "${victims[@]}"
    for host in "${victims[@]}"; do start "$host"; done
}

# The first checkpoint that is reported after a loss may be from before it.
saved() { grep -c "is saved" trainer-0.log || true; }
has_all_copies() { (($(saved) >= saved_at_loss + 2)); }

wipe_a_server() {
    local host=${servers[RANDOM % ${#servers[@]}]}
    kill_on "$host"
    rm -r "${names[host]}/sculler-out"
    start "$host"
    saved_at_loss=$(saved)
    ((++wipes))
}

# A spare takes the last place, or the job goes on with one server fewer.
lose_a_server_host() {
    local place=$((RANDOM % ${#servers[@]}))
    kill_on "${!processes[@]}"
    rm -r "${names[servers[place]]}"
    servers=("${servers[@]:0:place}" "${servers[@]:place+1}" "${spares[@]}") spares=()
    start_all
    saved_at_loss=$(saved)
    ((++departures))
}

lose_a_trainer_host() {
    kill_on 0 1
    rm -r trainer-1
    trainer_ids=(0-1)
    start 0
    ((++departures))
}

# Usage: strike HARM
strike() {
    # Once the model is there, some processes may have left for good. So its writer waits while that is decided.
    local lead=${processes[0]}
    kill -STOP "$lead" || true
    if ! has_model; then
        is_checkpointing && ((++in_checkpoints))
        is_exporting && ((++in_exports))
        "$1"
        ((++faults))
    fi
    [[ $lead != "${processes[0]}" ]] || kill -CONT "$lead" || true
} 2> /dev/null

while ((faults < wanted_faults)); do
    begin_job $((jobs % 3 == 2 ? 1 : 2))
    for turn in 0 1 2 3 4 5; do
        harm=kill_some
        if ((copies > 1 && ${#servers[@]} > 1 && turn % 2)); then
            harm=wipe_a_server
            (((jobs + turn / 2) % 2 == 0)) || harm=lose_a_server_host
            await has_all_copies
        elif ((${#trainer_ids[@]} > 1 && RANDOM % 8 == 0)); then
            harm=lose_a_trainer_host
        fi
        sleep "0.$((RANDOM % 5))$((RANDOM % 10))"
        ((RANDOM % 3)) || await is_checkpointing
        strike "$harm"
    done
    await is_exporting
    strike kill_some
    end_job "fault $faults"
    grep -q "in the background" trainer-0.log && ((++in_background))
    ((++jobs))
done
((in_background)) || fail "no checkpoint was written in the background"
((wipes && departures)) || fail "the jobs ended before a disk and a host were lost"
pass "$faults faults in $jobs jobs: $wipes wiped folders, $departures lost hosts, and kills." \
    "$in_checkpoints came during a checkpoint, and $in_exports during the export"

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
((wanted_faults >= 100)) || victims=(3)
for harm in cut_off,heal freeze,thaw; do
    for victim in "${victims[@]}"; do
        begin_job 1
        eventually grep -q "is saved" trainer-0.log
        "${harm%,*}" "$victim"
        sleep 5.8
        "${harm#*,}" "$victim"
        end_job "$harm of ${names[victim]}"
        grep -q "resumes from the checkpoint" trainer-0.log || fail "$harm of ${names[victim]} went unnoticed"
        pass "${harm/,/ and } of ${names[victim]}"
    done
done
