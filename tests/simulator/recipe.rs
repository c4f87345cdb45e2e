//! The jobs that are simulated: a tiny net, with each feature that bears on recovery, and what a local run makes of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::rc::Rc;

use tempfile::TempDir;
use wire::protocol::Join;

use super::dice::Dice;
use crate::cluster::role::Role;
use crate::data::DataSource;
use crate::model::{MODEL_FILE, STATE_FILE};
use crate::train::{self, Job, NetSource, Options, Progress};

/// Admission, eviction, dropout and Adam all keep state that a rollback must restore.
const NET: &str = "
data(format=tsv, columns=[y, x, a, b])
clicked = label(y)
seen = embedding(ids(a, b), dim=2, min_count=2, ttl_steps=6)
click = sigmoid(fc(dropout(concat(seen, numbers(x)), rate=0.2), size=1))
output(click)
minimize(log_loss(click, clicked), adam(lr=0.2))
metric(auc(click, clicked))
";
const BATCH_SIZE: usize = 4;
const BATCHES: usize = 6;
pub const FILES: [&str; 2] = [MODEL_FILE, STATE_FILE];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Recipe {
    pub trainers: usize,
    pub staleness: Option<u64>,
    pub tests: bool,
    pub stops_early: bool,
    /// Each trainer has a file of its own: some long, some of one row, some empty.
    pub uneven_shards: bool,
    pub warm_start: bool,
}

/// A recipe made ready to run.
pub struct Prepared {
    pub job: Job,
    /// What each trainer would say to a job with one server.
    pub joins: Vec<Join>,
    /// The result of a local run, and the bytes of its `FILES`.
    pub progress: Progress,
    pub files: [Vec<u8>; 2],
    _folder: TempDir,
}

impl Recipe {
    pub fn draw(dice: &mut Dice) -> Self {
        Self {
            trainers: 1 + dice.below(4),
            staleness: dice.one_in(4).then(|| dice.pick(&[0, 2])),
            tests: dice.one_in(2),
            stops_early: dice.one_in(3),
            uneven_shards: dice.one_in(3),
            warm_start: dice.one_in(4),
        }
    }

    pub fn prepared(self) -> Rc<Prepared> {
        thread_local!(static KNOWN: RefCell<BTreeMap<Recipe, Rc<Prepared>>> = RefCell::default());
        KNOWN.with_borrow_mut(|known| known.entry(self).or_insert_with(|| self.prepare().into()).clone())
    }

    fn prepare(self) -> Prepared {
        let folder = tempfile::tempdir().unwrap();
        let options = self.options(&folder);
        let local = Role::Local { trainers: self.trainers };
        let progress = train::run(options.clone(), &local, &mut |_, _| {}).unwrap().unwrap();
        let files = FILES.map(|name| fs::read(options.out.join(name)).unwrap());
        let job = Job::new(options, 0).unwrap();
        let join = |trainer| job.join(trainer, self.trainers, &[String::new()], 0).unwrap();
        Prepared { joins: (0..self.trainers).map(join).collect(), job, progress, files, _folder: folder }
    }

    fn options(self, folder: &TempDir) -> Options {
        let mut dice = Dice::new(0);
        let mut data = |name: &str, rows: usize| {
            fs::write(folder.path().join(name), (0..rows).map(|_| row(&mut dice)).collect::<String>())
                .unwrap();
            DataSource {
                patterns: vec![folder.path().join(name).display().to_string()],
                ..DataSource::default()
            }
        };
        let mut options = Options {
            net: NetSource::Text { text: NET.into(), save: false },
            train_data: data("train.tsv", self.trainers * BATCH_SIZE * BATCHES - 1),
            out: folder.path().join("out"),
            passes: Some(2),
            batch_size: Some(BATCH_SIZE),
            shuffle_buffer: Some(3 * BATCH_SIZE),
            log_every: Some(3),
            threads: 1,
            ..Options::default()
        };
        if self.warm_start {
            let earlier = Options { out: folder.path().join("earlier"), ..options.clone() };
            options.init_from = Some(earlier.out.clone());
            train::run(earlier, &Role::Local { trainers: 1 }, &mut |_, _| {}).unwrap();
        }
        if self.uneven_shards {
            for (trainer, rows) in (0..self.trainers).zip([9, BATCH_SIZE * 8, 0, 1].into_iter().cycle()) {
                data(&format!("own-{trainer}.tsv"), rows);
            }
            options.train_data.patterns = vec![folder.path().join("own-{id}.tsv").display().to_string()];
        }
        if self.tests {
            (options.test_data, options.test_every) = (data("test.tsv", 11), Some(4));
        }
        if self.stops_early {
            (options.valid_data, options.patience, options.passes) =
                (data("valid.tsv", 13), Some(2), Some(4));
        }
        Options { staleness: self.staleness, ..options }
    }
}

fn row(dice: &mut Dice) -> String {
    let (x, a, b) = (dice.below(10), dice.below(5), dice.below(12));
    format!("{}\t0.{x}\t{a}\t{b}\n", u8::from(dice.below(6) < a + 1))
}
