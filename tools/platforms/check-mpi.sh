#!/usr/bin/env bash
# The two-tower job under Open MPI and MPICH gives the bytes of a local run. Needs root.
private_network=yes
. "$(dirname "$0")/common.sh"

prepare_two_tower
job=("$sculler" train "${two_tower[@]}" --coordinator 127.0.0.1:6174)
open_mpi=(timeout 300 mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo)

"${open_mpi[@]}" -n 5 "${job[@]}" --out open-mpi &> open-mpi.log
same_model open-mpi "five ranks under Open MPI"

"${open_mpi[@]}" -n 7 "${job[@]}" --servers 2 --out apart &> apart.log
same_model apart "two ranks that serve and five that train"

five_become_three "five ranks become three under Open MPI" "${open_mpi[@]}"

timeout 300 mpirun.mpich -launcher fork -hosts 127.0.0.1 -n 5 "${job[@]}" --out mpich &> mpich.log
same_model mpich "five ranks under MPICH"
