#!/usr/bin/env bash
# The two-tower job on a one-node Slurm gives the bytes of a local run. Needs root.
private_network=yes
. "$(dirname "$0")/common.sh"

node=$(hostname -s)
mkdir state spool bin
export SLURM_CONF=$scratch/slurm.conf
echo CgroupPlugin=cgroup/v1 > cgroup.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=$node(127.0.0.1)
AuthInfo=socket=$scratch/munge
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
NodeName=$node NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=ALL Default=YES
CONF

mungekey --create --keyfile "$scratch/key"
munged --foreground --force --key-file="$scratch/key" --socket="$scratch/munge" \
    --pid-file="$scratch/munged.pid" --seed-file="$scratch/seed" &> munged.log &
eventually test -S munge
slurmctld -D &> slurmctld.log &
daemons=($!)
slurmd -D &> slurmd.log &
daemons+=($!)
# They need munged until they have gone.
stop_slurm() { kill "${daemons[@]}" && wait "${daemons[@]}"; }
at_exit+=(stop_slurm)

prepare_two_tower
timeout 300 srun -n 5 "$sculler" train "${two_tower[@]}" --coordinator 127.0.0.1:6174 --out srun &> srun.log
same_model srun "five tasks under srun"

five_become_three "five tasks become three under srun" timeout 300 srun

ln -s "$sculler" bin/sculler
PATH=$scratch/bin:$PATH COORDINATOR=127.0.0.1 timeout 300 sbatch --quiet --wait --nodes 1 --ntasks-per-node 5 \
    --output sbatch.log "$repository/examples/train.sbatch" "${two_tower[@]}" --out sbatch
same_model sbatch "examples/train.sbatch"
