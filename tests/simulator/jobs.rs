//! The jobs that are simulated: a tiny net, with each feature that bears on recovery, and what a local run makes of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;
use wire::protocol::{Interval, Join};

use super::rng::Rng;
use crate::cluster::role::Role;
use crate::model::{MODEL_FILE, STATE_FILE};
use crate::options::{InputOptions, Options, UpdateMode};
use crate::train::{self, Job, JobConfig, NetSource, Progress};

/// Admission, eviction, dropout and Adam all keep state that a rollback must restore.
///
/// Each training row has an id of its own in the table `uses`. Adam without momentum moves a weight by exactly its
/// rate, and the target is out of reach, so that weight counts how often the row was trained on.
const NET: &str = "
data(format=tsv, columns=[y, x, a, b, row])
clicked = label(y)
seen = embedding(ids(a, b), dim=2, min_count=2, ttl_steps=6)
click = sigmoid(fc(dropout(concat(seen, numbers(x)), rate=0.2), size=1))
output(click)
uses = linear(ids(row), optimizer=adam(lr=1, beta1=0, beta2=0, epsilon=1e-20))
count = square_error(slope_intercept(uses, intercept=-1000), clicked)
minimize([log_loss(click, clicked), count], adam(lr=0.2), weights=[1, 1e-9])
metric(auc(click, clicked))
";
pub const USES_TABLE: &str = "uses";
pub const BATCH_SIZE: usize = 4;
const BATCHES: usize = 6;
pub const TEST_ROWS: usize = 11;
pub const FILES: [&str; 2] = [MODEL_FILE, STATE_FILE];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobKind {
    pub trainers: usize,
    pub staleness: Option<u64>,
    pub pipelined: bool,
    pub tests: bool,
    pub stops_early: bool,
    /// Each trainer has a file of its own: some long, some of one row, some empty.
    pub uneven_splits: bool,
    pub warm_start: bool,
    pub publishes: bool,
    /// The training data is a followed folder, so only a stop ends the job.
    pub follows: bool,
}

/// A job made ready to run.
pub struct PreparedJob {
    pub kind: JobKind,
    pub options: Options,
    /// What each trainer would say to a job with one server.
    pub joins: Vec<Join>,
    /// The result of a local run, and the bytes of its `FILES`. A job that follows a folder has none.
    pub local: Option<(Progress, [Vec<u8>; 2])>,
    /// The place of `USES_TABLE` among the tables.
    pub uses_table: usize,
    data: RefCell<DataFolder>,
}

impl PreparedJob {
    /// The number of training rows.
    pub fn rows(&self) -> u64 {
        self.data.borrow().training_rows
    }

    /// Puts one more file into the followed folder.
    pub fn add_file(&self, rows: usize) {
        self.data.borrow_mut().add_followed_file(rows);
    }
}

pub fn config(options: Options) -> JobConfig {
    JobConfig {
        net: NetSource::Text { text: NET.into(), save: false },
        options,
        input: InputOptions::default(),
    }
}

struct DataFolder {
    folder: TempDir,
    rng: Rng,
    training_rows: u64,
}

impl DataFolder {
    fn source(&self, pattern: &str) -> Vec<String> {
        vec![self.folder.path().join(pattern).display().to_string()]
    }

    /// Rows that are `counted` get an id for `USES_TABLE`.
    fn write(&mut self, name: &str, rows: usize, counted: bool) -> Vec<String> {
        let row = |_| {
            self.training_rows += u64::from(counted);
            row(&mut self.rng, counted.then_some(self.training_rows))
        };
        let text: String = (0..rows).map(row).collect();
        fs::write(self.folder.path().join(name), text).unwrap();
        self.source(name)
    }

    /// The file is dated back, so that no follower waits in real time for its writer.
    fn add_followed_file(&mut self, rows: usize) {
        let name = format!("incoming/{:04}.tsv", self.training_rows);
        fs::create_dir_all(self.folder.path().join("incoming")).unwrap();
        self.write(&name, rows, true);
        let file = fs::File::options().write(true).open(self.folder.path().join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    }
}

impl JobKind {
    pub fn draw(rng: &mut Rng) -> Self {
        let staleness = rng.one_in(4).then(|| rng.pick(&[0, 2]));
        Self {
            trainers: 1 + rng.below(4),
            staleness,
            pipelined: staleness.is_none() && rng.one_in(2),
            tests: rng.one_in(2),
            stops_early: rng.one_in(3),
            uneven_splits: rng.one_in(3),
            warm_start: rng.one_in(4),
            publishes: rng.one_in(6),
            follows: false,
        }
    }

    /// Tests go by steps, and validation goes with them.
    pub fn may_stop_within_a_pass(self) -> bool {
        self.stops_early && self.tests
    }

    pub fn prepared(self) -> Rc<PreparedJob> {
        thread_local!(static KNOWN: RefCell<BTreeMap<JobKind, Rc<PreparedJob>>> = RefCell::default());
        if self.follows {
            // Its folder changes during the simulation.
            return self.prepare().into();
        }
        KNOWN.with_borrow_mut(|known| known.entry(self).or_insert_with(|| self.prepare().into()).clone())
    }

    fn prepare(self) -> PreparedJob {
        let mut data = DataFolder { folder: scratch_folder(), rng: Rng::new(0), training_rows: 0 };
        let options = self.options(&mut data);
        let local = (!self.follows).then(|| {
            let role = Role::Local { trainers: self.trainers };
            let progress = train::run(config(options.clone()), &role, &mut |_, _, _| {}).unwrap().unwrap();
            (progress, FILES.map(|name| fs::read(options.out.join(name)).unwrap()))
        });
        let job = Job::new(config(options.clone()), 0).unwrap();
        let join = |trainer| job.join(trainer, self.trainers, &[String::new()], 0).unwrap();
        let uses_table = job.spec.tables.iter().position(|table| table.name == USES_TABLE).unwrap();
        let joins = (0..self.trainers).map(join).collect();
        PreparedJob { kind: self, options, joins, local, uses_table, data: data.into() }
    }

    fn options(self, data: &mut DataFolder) -> Options {
        let mut options = Options {
            out: data.folder.path().join("out"),
            passes: Some(2),
            batch_size: Some(BATCH_SIZE),
            shuffle_buffer: Some(3 * BATCH_SIZE),
            log_every: Some(3),
            threads: Some(1),
            ..Options::default()
        };
        let rows = self.trainers * BATCH_SIZE * BATCHES - 1;
        if self.warm_start {
            let (out, train_data) =
                (data.folder.path().join("earlier"), data.write("earlier.tsv", rows, false));
            let earlier = Options { out, train_data, ..options.clone() };
            options.init_from = Some(earlier.out.clone());
            train::run(config(earlier), &Role::Local { trainers: 1 }, &mut |_, _, _| {}).unwrap();
        }
        options.train_data = if self.follows {
            [rows, 1, rows / 2].into_iter().for_each(|rows| data.add_followed_file(rows));
            (options.follow, options.passes) = (true, None);
            data.source("incoming")
        } else if self.uneven_splits {
            for (trainer, rows) in (0..self.trainers).zip([9, BATCH_SIZE * 8, 0, 1].into_iter().cycle()) {
                data.write(&format!("own-{trainer}.tsv"), rows, true);
            }
            data.source("own-{id}.tsv")
        } else {
            data.write("train.tsv", rows, true)
        };
        if self.tests {
            (options.test_data, options.test_every) = (data.write("test.tsv", TEST_ROWS, false), Some(4));
        }
        if self.stops_early {
            (options.valid_data, options.patience, options.passes) =
                (data.write("valid.tsv", 13, false), Some(2), Some(4));
        }
        if self.publishes {
            options.export_every = Interval::Steps(3);
        }
        let mode =
            self.staleness.map(|_| UpdateMode::Async).or(self.pipelined.then_some(UpdateMode::Pipelined));
        Options { staleness: self.staleness, mode, ..options }
    }
}

/// In memory where the system offers that, since a sync to a real disk would take most of the time.
pub fn scratch_folder() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

pub fn row(rng: &mut Rng, id: Option<u64>) -> String {
    let (x, a, b) = (rng.below(10), rng.below(5), rng.below(12));
    let id = id.map_or(String::new(), |id| id.to_string());
    format!("{}\t0.{x}\t{a}\t{b}\t{id}\n", u8::from(rng.below(6) < a + 1))
}
