//! Processes that know only the coordinator's address.

use super::Job;
use crate::support::{Process, eventually, free_endpoint};

const OPEN_MPI: (&str, &str) = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
const MPICH: (&str, &str) = ("PMI_RANK", "PMI_SIZE");
const SLURM: (&str, &str) = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS");

fn ranks((rank, size): (&str, &str), count: usize) -> Vec<String> {
    (0..count).map(|index| format!("{rank}={index} {size}={count}")).collect()
}

fn coordinator() -> String {
    format!("--coordinator {}", free_endpoint())
}

/// What Kubeflow's operator sets on each pod of a PaddleJob, masters first.
fn pods(masters: usize, workers: usize) -> Vec<String> {
    let job =
        format!("PADDLE_MASTER={} PADDLE_NNODES={} PADDLE_JOB_ID=ctr", free_endpoint(), masters + workers);
    let duty = if masters > 0 { "PADDLE_TRAINER_NUM=1" } else { "" };
    let masters = (0..masters).map(|index| format!("{job} HOSTNAME=ctr-master-{index} PADDLE_SERVER_NUM=1"));
    masters.chain((0..workers).map(|index| format!("{job} HOSTNAME=ctr-worker-{index} {duty}"))).collect()
}

fn await_next_checkpoint(trainer_0: &mut Process) {
    let saved = |process: &Process| process.log().matches("is saved").count();
    let before = saved(trainer_0);
    assert!(eventually(|| saved(trainer_0) > before || !trainer_0.is_running()));
    assert!(trainer_0.is_running(), "the job ended too soon");
}

#[test]
fn every_rank_serves_and_trains() {
    for launcher in [OPEN_MPI, MPICH, SLURM] {
        let job = Job::short(3);
        // An MPI rank inside a batch script inherits that script's Slurm variables.
        let shared = format!("{} SLURM_PROCID=0 SLURM_NTASKS=8", coordinator());
        let outputs = job.finish(job.start_all(&shared, &ranks(launcher, 3)));
        for (rank, output) in outputs.into_iter().enumerate() {
            let output = output.logged(launcher.0).logged(&format!("trainer {rank} reads"));
            assert_eq!(output.json()["examples"], 1000);
        }
    }
}

#[test]
fn servers_picks_the_first_ranks() {
    for (flags, count, trainer_0) in [("--servers 2", 5, 2), ("--servers 2 --role both", 3, 0)] {
        let job = Job::short(3);
        let mut outputs =
            job.finish(job.start_all(&format!("{} {flags}", coordinator()), &ranks(MPICH, count)));
        outputs.remove(trainer_0).logged("trainer 0 reads");
    }
}

#[test]
fn ranks_may_be_given_by_hand() {
    for own in [
        &["--role both --trainer-id 1", "--role both --trainer-id 0"][..],
        &[
            "--servers 2 --role trainer --trainer-id 1",
            "--servers 2 --role trainer --trainer-id 0",
            "--servers 2 --role pserver",
            "--servers 2 --role pserver",
        ],
    ] {
        let job = Job::short(2);
        job.finish(job.start_all(&format!("{} --trainers 2", coordinator()), own));
    }
}

#[test]
fn role_both_works_with_an_endpoint_list() {
    let job = Job::short(2);
    let shared = format!("--role both --endpoints {},{}", free_endpoint(), free_endpoint());
    job.finish(job.start_all(&shared, &ranks(OPEN_MPI, 2)));
}

#[test]
fn a_paddle_job_needs_no_flags() {
    for masters in [2, 0] {
        let job = Job::short(3);
        let outputs = job.finish(job.start_all("", &pods(masters, 3)));
        for (id, output) in outputs.into_iter().skip(masters).enumerate() {
            output.logged(&format!("trainer {id} reads"));
        }
    }
}

/// Kills each of `victims` in turn and starts it again, with a checkpoint between them.
fn survives(job: &Job, lines: &[String], shared: &str, trainer_0: usize, victims: &[usize]) {
    let mut processes = job.start_all(shared, lines);
    for &victim in victims {
        await_next_checkpoint(&mut processes[trainer_0]);
        processes[victim].kill();
        processes[victim] = job.start(&format!("{shared} {}", lines[victim]));
    }
    job.finish(processes).remove(trainer_0).logged("resumes from the checkpoint");
}

#[test]
fn a_killed_rank_is_taken_back() {
    survives(&Job::long(3), &ranks(SLURM, 3), &coordinator(), 0, &[2, 0]);
}

#[test]
fn a_killed_pod_is_taken_back() {
    survives(&Job::long(2), &pods(2, 2), "", 2, &[1, 3, 0]);
}

#[test]
fn the_same_command_resumes_after_every_rank_is_killed() {
    let job = Job::long(3);
    let (shared, lines) = (coordinator(), ranks(OPEN_MPI, 3));
    let mut processes = job.start_all(&shared, &lines);
    await_next_checkpoint(&mut processes[0]);
    drop(processes);
    for output in job.finish(job.start_all(&shared, &lines)) {
        output.logged("resumes from the checkpoint");
    }
}

#[test]
fn a_rank_that_never_comes_is_named() {
    let job = Job::short(3);
    let shared = format!("{} --timeout 1s", coordinator());
    job.start(&format!("{shared} PMI_RANK=0 PMI_SIZE=3")).wait().failed("missing: rank 1, rank 2");
    job.start(&format!("{shared} PMI_RANK=1 PMI_SIZE=3")).wait().failed("rank 0 must run on that host");
}

#[test]
fn a_stranger_is_refused_and_the_job_goes_on() {
    let job = Job::short(2);
    let (shared, lines) = (coordinator(), ranks(MPICH, 2));
    let first = job.start(&format!("{shared} {}", lines[0]));
    job.start(&format!("{shared} PMI_RANK=1 PMI_SIZE=3")).wait().refused("its job has 2 processes");
    job.start(&format!("{shared} {} PADDLE_JOB_ID=other", lines[1])).wait().refused("another job");
    job.finish(vec![first, job.start(&format!("{shared} {}", lines[1]))]);
}
