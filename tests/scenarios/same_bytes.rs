//! A model's bytes depend on the net, the data, the options and the number of trainers, and on nothing else.

use crate::support::{Cluster, Folder, largest_difference};

/// Reaches what the example nets do not: the other ops and optimizers, sampling, admission and eviction.
const BUSY_NET: &str = "
data(format=tsv, columns=[label, I1..I13, C1..C26])
y = label(label)
sample(y, keep_negatives=0.7)
x = layer_norm(numbers(I1..I13, transform=log1p))
e = embedding(ids(C1..C12), dim=7, min_count=2, max_rows=1024, optimizer=adagrad(clip=0.01))
wide = linear([cross_ids(ids(C6), ids(C14)), bucketize(I2, edges=[1, 10])], ttl_steps=2, optimizer=ftrl(l1=1e-4))
deep = mlp(cross_net([e, x]), sizes=[67, 33], act=tanh, dropout=0.2)
p = sigmoid(add(wide, fm(e), fc(deep, size=1)))
towers = in_batch_softmax(normalize(fc(x, size=9)), fc(deep, size=9))
output(p)
minimize([log_loss(p, y), towers], adam(l2=1e-4), weights=[1, 0.1])
metric(auc(p, y))
";

const NETS: [(&str, &str); 5] = [
    ("ctr-dnn", "criteo"),
    ("ctr-lr", "criteo"),
    ("fleet-sync", "dense"),
    ("two-tower", "pairs"),
    ("busy", "criteo"),
];

/// For each net, a folder with a local run in `plain`, and the flags of that job.
fn jobs() -> impl Iterator<Item = (Folder, String)> {
    NETS.into_iter().map(|(net, layout)| {
        let (folder, file) = (Folder::new(), format!("{net}.net"));
        if net == "busy" {
            folder.write(&file, BUSY_NET)
        } else {
            folder.copy_net(&file)
        }
        // The last step of a pass is short, and not equally so on both trainers.
        folder.synth("train.tsv", layout, 1301, 1);
        let flags = format!("--net {file} --train-data train.tsv --batch-size 301 --passes 2");
        folder.run(&format!("train {flags} --trainers 2 --threads 1 --out plain")).ok();
        (folder, flags)
    })
}

#[track_caller]
fn assert_plain_bytes(folder: &Folder, out: &str, flags: &str) {
    for file in ["model.sculler", "state.sculler"] {
        let is_same = folder.read(&format!("plain/{file}")) == folder.read(&format!("{out}/{file}"));
        assert!(is_same, "{out}/{file} differs, with {flags}");
    }
}

#[test]
fn threads_change_nothing() {
    for (folder, flags) in jobs() {
        folder.run(&format!("train {flags} --trainers 2 --threads 5 --out five")).ok();
        assert_plain_bytes(&folder, "five", &flags);
    }
}

#[test]
fn tcp_and_the_number_of_servers_change_nothing() {
    for (folder, flags) in jobs() {
        for (servers, out) in [(1, "one"), (3, "three")] {
            Cluster::new(servers, 2, &format!("{flags} --threads {servers} --out {out}")).run(&folder);
            assert_plain_bytes(&folder, out, &flags);
        }
    }
}

#[test]
fn tests_logs_and_checkpoints_change_nothing() {
    for (folder, flags) in jobs() {
        let watched = "--test-data train.tsv --test-every 4 --log-every 1 --checkpoint-every 2";
        folder.run(&format!("train {flags} --trainers 2 {watched} --out watched")).ok();
        assert_plain_bytes(&folder, "watched", &flags);
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
#[ignore = "needs a CPU with AVX-512; the engine's tests run its tiles on portable lanes"]
fn avx2_gives_the_bytes_of_avx512() {
    for (folder, flags) in jobs() {
        for kernel in ["avx512", "avx2"] {
            let call = folder.sculler(&format!("train {flags} --trainers 2 --out {kernel} --json"));
            assert_eq!(call.env("SCULLER_KERNEL", kernel).run().ok().json()["kernel"], kernel);
        }
        folder.assert_same("avx512/model.sculler", "avx2/model.sculler");
        folder.assert_same("avx512/state.sculler", "avx2/state.sculler");
    }
}

#[test]
fn the_portable_kernel_agrees_up_to_rounding() {
    for (folder, flags) in jobs() {
        let call = folder.sculler(&format!("train {flags} --trainers 2 --out portable --json"));
        assert_eq!(call.env("SCULLER_KERNEL", "portable").run().ok().json()["kernel"], "portable");
        let scores = |out: &str| -> Vec<f64> {
            let printed =
                folder.run(&format!("predict --model {out}/model.sculler --data train.tsv")).ok().stdout;
            printed.lines().map(|line| line.parse().unwrap()).collect()
        };
        let difference = largest_difference(&scores("plain"), &scores("portable"));
        assert!(difference < 1e-3, "{difference}, with {flags}");
    }
}

#[test]
fn the_seed_changes_the_bytes() {
    for (folder, flags) in jobs().take(2) {
        folder.run(&format!("train {flags} --trainers 2 --seed 1 --out seeded")).ok();
        assert!(folder.read("plain/model.sculler") != folder.read("seeded/model.sculler"));
    }
}
