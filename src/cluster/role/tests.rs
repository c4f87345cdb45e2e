use super::*;

/// Resolves a line such as `A=1 --role trainer`, where variables come before the flags.
fn resolve_line(line: &str) -> Result<(Role, String)> {
    let (mut flags, mut variables) = (RoleFlags::default(), BTreeMap::new());
    let mut words = line.split_whitespace();
    while let Some(word) = words.next() {
        if let Some((name, value)) = word.split_once('=') {
            variables.insert(name.into(), value.into());
            continue;
        }
        let value = words.next().unwrap();
        match word {
            "--role" => flags.role = value.parse().ok(),
            "--endpoints" => flags.endpoints = Some(value.into()),
            "--current-endpoint" => flags.current_endpoint = Some(value.into()),
            "--trainer-id" => flags.trainer_id = trainer_ids(value).ok(),
            "--trainers" => flags.trainers = value.parse().ok(),
            "--listen" => flags.listen = Some(value.into()),
            "--coordinator" => flags.coordinator = Some(value.into()),
            "--servers" => flags.servers = value.parse().ok(),
            "--is_local" => flags.local = Some(value == "1"),
            _ => panic!("{word}"),
        }
    }
    resolve(&flags, &variables)
}

/// Each case is a line and the role that it gives, with the listed endpoints and the bound address.
#[track_caller]
fn assert_roles(shared: &str, cases: &[(&str, &str)]) {
    for (line, expected) in cases {
        let (role, _) =
            resolve_line(&format!("{shared} {line}")).unwrap_or_else(|error| panic!("{line}: {error}"));
        let mut found = role.to_string();
        if let Role::Listed { endpoints, server, .. } = role {
            found += &format!(" {}", endpoints.join(","));
            found.extend(server.map(|server| format!(" on {}", server.address)));
        }
        assert_eq!(found, *expected, "{line}");
    }
}

#[test]
fn without_a_sign_of_a_cluster_the_run_is_local() {
    assert_roles(
        "POD_IP=10.0.0.1 CPU_NUM=2",
        &[
            ("TRAINING_ROLE=", "local"),
            ("--trainers 3", "local, with 3 trainers"),
            ("SLURM_PROCID=0 SLURM_NTASKS=4", "local"),
            ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1", "local"),
            ("TRAINING_ROLE=TRAINER --is_local 1", "local"),
        ],
    );
}

#[test]
fn flags_list_the_servers() {
    assert_roles(
        "--endpoints a:1,b:2 --trainers 2",
        &[
            ("--role PServer --current-endpoint b:2 --trainer-id 7", "server 1 of 2 a:1,b:2 on b:2"),
            (
                "--role pserver --current-endpoint a:1 --listen 0.0.0.0:9",
                "server 0 of 2 a:1,b:2 on 0.0.0.0:9",
            ),
            ("--role trainer --trainer-id 1 --is_local 0", "trainer 1 of 2 a:1,b:2"),
            ("--role both --trainer-id 1 POD_IP=c", "server 1 of 2 and trainer 1 of 2 a:1,b:2 on b:2"),
            ("--role trainer PMI_RANK=1 PMI_SIZE=2", "trainer 1 of 2 a:1,b:2"),
            (
                "--role trainer --trainer-id 0 TRAINING_ROLE=PSERVER PADDLE_TRAINER_ID=1 PADDLE_PSERVERS=c PADDLE_TRAINERS=9",
                "trainer 0 of 2 a:1,b:2",
            ),
        ],
    );
}

#[test]
fn fleet_scripts() {
    assert_roles(
        "PADDLE_TRAINERS=1 PADDLE_TRAINER_ID=0 PADDLE_PSERVER_IP=h PADDLE_PSERVER_PORTS=36001",
        &[
            ("PADDLE_TRAINING_ROLE=PSERVER", "server 0 of 1 h:36001 on h:36001"),
            ("PADDLE_TRAINING_ROLE=TRAINER", "trainer 0 of 1 h:36001"),
            ("PADDLE_TRAINING_ROLE=TRAINER PADDLE_TRAINERS=10.0.0.1", "trainer 0 of 1 h:36001"),
            ("PADDLE_TRAINING_ROLE=TRAINER PADDLE_TRAINERS=10.0.0.1,10.0.0.2", "trainer 0 of 2 h:36001"),
            (
                "PADDLE_TRAINING_ROLE=PSERVER PADDLE_PSERVER_PORTS=1,2 PADDLE_TRAINER_ID=1",
                "server 1 of 2 h:1,h:2 on h:2",
            ),
        ],
    );
}

#[test]
fn early_paddle_cloud() {
    assert_roles(
        "TRAINING_ROLE=PSERVER PADDLE_TRAINERS_NUM=3",
        &[
            ("PADDLE_PSERVERS=a,b POD_IP=b", "server 1 of 2 a:6174,b:6174 on b:6174"),
            (
                "PADDLE_PSERVER_IPS=a,b PADDLE_PSERVER_PORT=7 PADDLE_CURRENT_IP=a",
                "server 0 of 2 a:7,b:7 on a:7",
            ),
            ("PADDLE_PSERVERS=a,b PADDLE_PORT=7 CURRENT_ENDPOINT=b:7", "server 1 of 2 a:7,b:7 on b:7"),
            ("PADDLE_PSERVERS=::1 TRAINING_ROLE=TRAINER PADDLE_TRAINER_ID=2", "trainer 2 of 3 [::1]:6174"),
        ],
    );
}

#[test]
fn fleetrun() {
    let shared =
        "PADDLE_PSERVERS_IP_PORT_LIST=ps:1,ps:2 PADDLE_TRAINERS_NUM=4 PADDLE_TRAINER_NUM=2 PADDLE_MASTER=m:1";
    assert_roles(
        shared,
        &[
            ("TRAINING_ROLE=PSERVER POD_IP=ps PADDLE_PORT=2", "server 1 of 2 ps:1,ps:2 on ps:2"),
            ("TRAINING_ROLE=TRAINER PADDLE_TRAINER_ID=3 PADDLE_PORT=9", "trainer 3 of 4 ps:1,ps:2"),
        ],
    );
    let (_, origin) = resolve_line(&format!("{shared} TRAINING_ROLE=TRAINER --trainer-id 1")).unwrap();
    assert_eq!(origin, "the flags, PADDLE_PSERVERS_IP_PORT_LIST, TRAINING_ROLE, PADDLE_TRAINERS_NUM");
}

#[test]
fn kubeflow() {
    assert_roles(
        "PADDLE_MASTER=m:1 PADDLE_NNODES=4 PADDLE_JOB_ID=ctr",
        &[
            ("PADDLE_SERVER_NUM=1", "server, one of 4 that meet at m:1"),
            ("PADDLE_SERVER_NUM=1 HOSTNAME=ctr-master-1", "server, rank 1 of 4 that meet at m:1"),
            ("PADDLE_TRAINER_NUM=1 HOSTNAME=ctr-worker-0", "trainer, one of 4 that meet at m:1"),
            ("HOSTNAME=ctr-worker-3", "server and trainer, rank 3 of 4 that meet at m:1"),
            ("PADDLE_MASTER=fd00::5:37777", "server and trainer, one of 4 that meet at [fd00::5]:37777"),
        ],
    );
}

#[test]
fn mpi_and_slurm_give_ranks() {
    assert_roles(
        "--coordinator c:1 SLURM_PROCID=0 SLURM_NTASKS=9",
        &[
            (
                "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=5 SLURM_STEP_NUM_TASKS=2",
                "server and trainer, rank 3 of 5 that meet at c:1",
            ),
            ("SLURM_PROCID=4 SLURM_STEP_NUM_TASKS=5", "server and trainer, rank 4 of 5 that meet at c:1"),
            ("PMI_RANK=1 PMI_SIZE=5 --servers 2", "server, rank 1 of 5 that meet at c:1"),
            ("PMI_RANK=2 PMI_SIZE=5 --servers 2 --trainers 3", "trainer, rank 2 of 5 that meet at c:1"),
            (
                "PMI_RANK=1 PMI_SIZE=5 --servers 2 --role both",
                "server and trainer, rank 1 of 5 that meet at c:1",
            ),
            (
                "PMI_RANK=1 PMI_SIZE=5 --servers 2 --trainers 5",
                "server and trainer, rank 1 of 5 that meet at c:1",
            ),
            ("PMI_RANK=2 PMI_SIZE=5 --servers 2 --role both", "trainer, rank 2 of 5 that meet at c:1"),
            ("--trainers 3 --trainer-id 2", "server and trainer, rank 2 of 3 that meet at c:1"),
            (
                "--role trainer --servers 2 --trainers 3 --trainer-id 0",
                "trainer, rank 2 of 5 that meet at c:1",
            ),
        ],
    );
}

fn tf_config(cluster: &str, kind: &str, index: impl std::fmt::Display) -> String {
    format!(r#"TF_CONFIG={{"cluster":{{{cluster}}},"task":{{"type":"{kind}","index":{index}}}}}"#)
}

#[test]
fn a_tfjob_lists_servers_and_trainers() {
    let (whole, workers) =
        (r#""worker":["w:1","w:2"],"chief":["c:1"],"ps":["p:1","10.0.0.2:2"]"#, r#""worker":["a:1","b:1"]"#);
    assert_roles(
        "",
        &[
            (&tf_config(whole, "ps", 0), "server 0 of 2 p:1,10.0.0.2:2 on 0.0.0.0:1"),
            (&tf_config(whole, "ps", 1), "server 1 of 2 p:1,10.0.0.2:2 on 10.0.0.2:2"),
            (&tf_config(whole, "chief", 0), "trainer 0 of 3 p:1,10.0.0.2:2"),
            (&tf_config(whole, "worker", r#""1""#), "trainer 2 of 3 p:1,10.0.0.2:2"),
            (&tf_config(workers, "worker", 1), "server 1 of 2 and trainer 1 of 2 a:1,b:1 on 0.0.0.0:1"),
            (&(tf_config(workers, "worker", 1) + " --endpoints x:1 --role trainer"), "trainer 0 of 1 x:1"),
            (&(tf_config(workers, "worker", 1) + " --is_local 1"), "local"),
            (&tf_config(r#""chief":["c:1"]"#, "chief", 0), "local"),
            ("TF_CONFIG={}", "local"),
        ],
    );
    for (line, cause) in [
        (tf_config(workers, "evaluator", 0), "evaluator"),
        (tf_config(workers, "worker", 2), "not among"),
        (tf_config(workers, "ps", 0), "not among"),
        (tf_config("", "worker", 1), "not among"),
        (tf_config(r#""Worker":["a:1","b:1"]"#, "Worker", 0), "no role for"),
        (tf_config(r#""worker":{"1":"a:1"}"#, "worker", 1), "not a list"),
        (tf_config(workers, "worker", 0) + " --trainers 3", "--trainers"),
        (tf_config(workers, "worker", 0).replace("cluster", "sparseCluster"), "enableDynamicWorker"),
        ("TF_CONFIG={'cluster':1}".into(), "not JSON"),
    ] {
        let error = resolve_line(&line).expect_err(&line).to_string();
        assert!(error.contains("TF_CONFIG") && error.contains(cause), "{line}: {error}");
    }
}

#[test]
fn torchrun_and_a_pytorchjob_give_ranks() {
    let torchrun = "TORCHELASTIC_RUN_ID=none SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2";
    assert_roles(
        "MASTER_ADDR=m MASTER_PORT=29500 WORLD_SIZE=4 RANK=3",
        &[
            ("", "server and trainer, rank 3 of 4 that meet at m:29500"),
            ("--servers 1 MASTER_ADDR=fd00::1", "trainer, rank 3 of 4 that meet at [fd00::1]:29500"),
            ("TORCHELASTIC_USE_AGENT_STORE=True", "server and trainer, rank 3 of 4 that meet at m:29501"),
            ("--coordinator c:1", "server and trainer, rank 3 of 4 that meet at c:1"),
            (torchrun, "server and trainer, rank 3 of 4 that meet at m:29500"),
            (&format!("{torchrun} --coordinator c:1"), "server and trainer, rank 3 of 4 that meet at c:1"),
            (
                "RANK= SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4",
                "server and trainer, rank 1 of 4 that meet at m:29500",
            ),
            ("--coordinator c:1 PMI_RANK=1 PMI_SIZE=2", "server and trainer, rank 1 of 2 that meet at c:1"),
            (
                "--coordinator c:1 --trainers 2 --trainer-id 1",
                "server and trainer, rank 1 of 2 that meet at c:1",
            ),
            ("WORLD_SIZE=1 RANK=0 PET_NNODES=1:4", "local"),
            ("--is_local 1", "local"),
        ],
    );
}

#[test]
fn half_a_configuration_is_refused_by_name() {
    for (line, name) in [
        ("--role trainer", "--endpoints"),
        ("--is_local 0", "--is_local 0"),
        ("--is_local 1 --role trainer", "--role"),
        ("--endpoints a:1", "--role"),
        ("--endpoints a:1 --coordinator a:1", "give one"),
        ("--endpoints a:1,b:2 --role pserver", "--current-endpoint"),
        ("--endpoints a:1 --role pserver --current-endpoint b:1", "b:1"),
        ("--endpoints a:1 --role trainer --trainers 2", "--trainer-id"),
        ("--endpoints a:1 --role trainer --trainers 2 --trainer-id 2", "no trainer 2"),
        ("--endpoints a:1,A:1 --role trainer", "twice"),
        ("--endpoints a --role trainer", "HOST:PORT"),
        ("--endpoints a:70000 --role trainer", "HOST:PORT"),
        ("--trainers 0", "not 0"),
        ("TRAINING_ROLE=TRAINER", "TRAINING_ROLE"),
        ("PADDLE_TRAINER_ID=0", "PADDLE_TRAINER_ID"),
        ("PADDLE_PSERVER_IP=h", "PADDLE_PSERVER_PORTS"),
        ("PADDLE_PSERVERS=a", "TRAINING_ROLE"),
        ("PADDLE_PSERVERS=a TRAINING_ROLE=HETER_TRAINER", "HETER_TRAINER"),
        ("PADDLE_PSERVERS=a TRAINING_ROLE=TRAINER", "PADDLE_TRAINERS_NUM"),
        ("PADDLE_PSERVERS=a TRAINING_ROLE=TRAINER PADDLE_TRAINERS=-1", "PADDLE_TRAINERS"),
        ("PADDLE_MASTER=m:1", "PADDLE_NNODES"),
        ("PADDLE_NNODES=2", "PADDLE_NNODES"),
        ("PMI_RANK=0 PMI_SIZE=2", "--coordinator"),
        ("WORLD_SIZE=2", "RANK"),
        ("WORLD_SIZE=2 RANK=0", "MASTER_ADDR"),
        ("WORLD_SIZE=2 RANK=2 MASTER_ADDR=m MASTER_PORT=1", "too few"),
        ("RANK=1", "RANK"),
        ("PET_NNODES=2:4", "PET_NNODES"),
        ("DMLC_ROLE=worker", "DMLC_ROLE"),
        ("--coordinator c:1", "mpirun"),
        ("--coordinator c:1 PMI_SIZE=2", "PMI_RANK"),
        ("--coordinator c:1 PMI_RANK=0 PMI_SIZE=2 --role trainer", "rank 0"),
        ("--coordinator c:1 PMI_RANK=0 PMI_SIZE=2 --servers 3", "--servers"),
        ("--coordinator c:1 PMI_RANK=0 PMI_SIZE=3 --trainers 2", "--trainers"),
        ("--coordinator c:1 --trainers 4 --trainer-id 0-1", "needs --endpoints"),
        ("--endpoints a:1 --role trainer --trainers 4 --trainer-id 2-4", "no trainer 4"),
    ] {
        let error = resolve_line(line).expect_err(line);
        assert_eq!(error.kind(), crate::ErrorKind::Input);
        assert!(error.to_string().contains(name), "{line}: {error}");
    }
}
