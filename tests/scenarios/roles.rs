//! However processes are told their roles, and however they reach each other, they write the local model.

mod access;
mod addresses;
mod frameworks;
mod paddle;
mod rendezvous;

use crate::support::{Folder, Output, Process};

const NET: &str = "
data(format=tsv, columns=[label, I1..I13, C1..C26])
y = label(label)
x = concat(embedding(ids(C1..C4), dim=4), numbers(I1..I13, transform=log1p))
click = fc(mlp(x, sizes=[192, 192], act=relu), size=1, act=sigmoid)
output(click)
minimize(log_loss(click, y), adam(lr=0.001))
metric(auc(click, y))
defaults(batch_size=20, passes=1, shuffle_buffer=200)
";

/// A small job, and the model that it gives inside one process.
pub struct Job {
    pub folder: Folder,
    /// For `train`, without a role or `--out`.
    pub flags: String,
}

impl Job {
    pub fn short(trainers: usize) -> Self {
        Self::new(trainers, "")
    }

    /// One that is far from its end at its first checkpoint.
    pub fn long(trainers: usize) -> Self {
        Self::new(trainers, &format!("--passes {} --checkpoint-every 20", 8 * trainers))
    }

    /// One that outlasts any test, and so has no local model.
    pub fn endless() -> Self {
        Self::untrained("--passes 1000000000")
    }

    fn new(trainers: usize, flags: &str) -> Self {
        let job = Self::untrained(flags);
        job.start(&format!("--trainers {trainers} --out local")).wait().ok();
        job
    }

    fn untrained(flags: &str) -> Self {
        let folder = Folder::new();
        folder.write("small.net", NET);
        folder.synth("train.tsv", "criteo", 1000, 1);
        Self { folder, flags: format!("--net small.net --train-data train.tsv --threads 1 --json {flags}") }
    }

    /// Starts one process. The words of `line` that have the form `NAME=value` are its environment.
    pub fn start(&self, line: &str) -> Process {
        let (variables, flags): (Vec<_>, Vec<_>) =
            line.split_whitespace().partition(|word| word.contains('='));
        let call = self.folder.sculler(&format!("train {} {}", self.flags, flags.join(" ")));
        call.envs(&variables.join(" ")).start()
    }

    /// Starts a process for each of `own`, with `shared` too.
    pub fn start_all(&self, shared: &str, own: &[impl AsRef<str>]) -> Vec<Process> {
        own.iter().map(|own| self.start(&format!("{shared} {}", own.as_ref()))).collect()
    }

    /// Demands that every process succeeds, and that they leave the local model in the default folder.
    #[track_caller]
    pub fn finish(&self, processes: Vec<Process>) -> Vec<Output> {
        let outputs = processes.into_iter().map(|process| process.wait().ok()).collect();
        self.assert_local_model("sculler-out");
        outputs
    }

    #[track_caller]
    pub fn assert_local_model(&self, out: &str) {
        let model = |out| self.folder.read(&format!("{out}/model.sculler"));
        assert!(model(out) == model("local"), "the model in {out} is not the local one");
    }
}
