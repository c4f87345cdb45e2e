#!/bin/bash
# Usage: sbatch train.sbatch --net two-tower.net --train-data 'pairs-{id}.tsv'
# Each task is a trainer and a server. `sculler` must be on the PATH of every node.
#SBATCH --job-name=sculler
#SBATCH --nodes=5
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --requeue
set -eu

# Task 0 runs on the first node. Set COORDINATOR where the other nodes know it by another name.
host=${COORDINATOR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}
port=$((20000 + SLURM_JOB_ID % 10000))

# srun hands the environment to every task, so the token appears on no command line.
SCULLER_TOKEN=$(head -c 32 /dev/urandom | base64)
export SCULLER_TOKEN

# A requeued job runs the same command, and so resumes from its last checkpoint.
srun --label --kill-on-bad-exit sculler train --coordinator "$host:$port" "$@"
