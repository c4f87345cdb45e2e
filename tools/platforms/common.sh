# shellcheck shell=bash
# What the platform checks share. Sourcing it enters a scratch folder, which goes at exit with every
# background job. SCULLER names another binary than dist/sculler.
set -euo pipefail
repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
sculler=$(realpath -m "${SCULLER:-$repository/dist/sculler}")

# A check that sets private_network first gets its own loopback, so that its daemons reach nothing else.
if [[ ${private_network:-} && ${SCULLER_NETWORK_OWNER:-} != "$$" ]]; then
    SCULLER_NETWORK_OWNER=$$ exec unshare --net "$BASH" "$0" "$@"
elif [[ ${private_network:-} ]]; then
    ip link set lo up
    # Name lookups skip IPv4 where 127.0.0.1 is the only address.
    ip addr add 127.0.0.2/8 dev lo
fi

scratch=$(mktemp -d)
cd "$scratch"
at_exit=()
finish() {
    local status=$? action job
    set +e
    ((status == 0)) || tail -n 20 "$scratch"/*.log >&2
    for action in "${at_exit[@]}"; do "$action"; done
    # A frozen process takes no other signal.
    jobs -p | xargs kill -CONT 2> /dev/null
    for job in $(jobs -pr); do { pgrep -P "$job"; echo "$job"; } | xargs kill 2> /dev/null; done
    wait
    rm -rf "$scratch"
}
trap finish EXIT

pass() { echo "ok: $*"; }
fail() { echo "FAILED: $*" >&2; exit 1; }

# Usage: eventually COMMAND...
eventually() {
    for _ in {1..6000}; do
        "$@" && return
        sleep 0.02
    done
    fail "still not so after two minutes: $*"
}

# Usage: same_model FOLDER WHAT. The folder `local` holds the model of a local run.
same_model() {
    cmp local/model.sculler "$1/model.sculler" || fail "$2"
    pass "$2"
}

# Usage: learns MODEL WHAT. For a model of the Criteo layout, where equal bytes are not promised.
learns() {
    "$sculler" synth --layout criteo --rows 5000 --seed 2 > test.tsv
    local auc
    auc=$("$sculler" eval --model "$1" --data test.tsv --json | grep -o '"auc": [0-9.]*' | cut -d' ' -f2)
    awk "BEGIN { exit !($auc > 0.7) }" || fail "$2: test AUC $auc"
    pass "$2, to a test AUC of $auc"
}

# Writes five trainers' files, and trains them in one process. `two_tower` then holds the job's flags.
prepare_two_tower() {
    cp "$repository/examples/nets/two-tower.net" .
    for id in 0 1 2 3 4; do
        "$sculler" synth --layout pairs --rows $((1000 + 200 * id)) --seed "$id" > "pairs-$id.tsv"
    done
    two_tower=(--net two-tower.net --train-data 'pairs-{id}.tsv' --batch-size 128 --passes 2)
    "$sculler" train "${two_tower[@]}" --trainers 5 --out local &> local.log
}

# Usage: prepare_ctr_dnn ROWS. Writes train.txt, and trains it in one process.
prepare_ctr_dnn() {
    "$sculler" synth --layout criteo --rows "$1" --seed 1 > train.txt
    "$sculler" train --train-data train.txt --trainers 2 --out local &> local.log
}

# Usage: run_ctr_dnn SERVER TRAINER WHAT, where the first two are commands that stand for sculler.
# Runs the four command lines of Paddle's CTR example.
run_ctr_dnn() {
    local server=$1 trainer=$2 processes=() process
    local job=(train --train_data_path train.txt --is_local 0) endpoints=127.0.0.1:6000,127.0.0.1:6001
    rm -rf sculler-out
    for id in 0 1; do
        "$server" "${job[@]}" --role pserver --endpoints $endpoints --current_endpoint "127.0.0.1:600$id" \
            --trainers 2 &> "server-$id.log" &
        processes+=($!)
        "$trainer" "${job[@]}" --role trainer --endpoints $endpoints --trainers 2 --trainer_id "$id" \
            &> "trainer-$id.log" &
        processes+=($!)
    done
    for process in "${processes[@]}"; do wait "$process" || fail "$3: a process exited with $?"; done
    same_model sculler-out "$3"
}

# Usage: five_become_three WHAT LAUNCHER..., after prepare_two_tower. The launcher takes `-n RANKS COMMAND...`.
# Five ranks, each with a folder of its own, are killed. Two folders are lost, rank 0's among them.
five_become_three() {
    local what=$1 launcher job=(--net two-tower.net --train-data 'pairs-{id}.tsv' --batch-size 128 --passes 24 --trainers 5)
    shift
    [[ -e long ]] || "$sculler" train "${job[@]}" --out long &> long.log
    cat > rank.sh << 'END'
#!/bin/bash
hosts=($HOSTS)
host=${hosts[${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$SLURM_PROCID}}]}
echo $$ > "host-$host.pid"
exec "$@" --out "host-$host"
END
    chmod +x rank.sh
    rm -rf host-*
    job=(./rank.sh "$sculler" train "${job[@]}" --coordinator 127.0.0.1:6174 --copies 2 --checkpoint-every 10 --threads 1)
    HOSTS='0 1 2 3 4' "$@" -n 5 "${job[@]}" &> five.log &
    launcher=$!
    eventually grep -qs 'is saved' five.log
    cat host-?.pid | xargs kill -KILL 2> /dev/null || true
    wait "$launcher" || true
    [[ ! -e host-0/model.sculler ]] || fail "$what: the job ended on five ranks"
    rm -r host-0 host-2
    HOSTS='3 4 1' "$@" -n 3 "${job[@]}" &> three.log
    grep -q 'resumes from the checkpoint' three.log || fail "$what: the job began again"
    cmp long/model.sculler host-3/model.sculler || fail "$what"
    pass "$what"
}
