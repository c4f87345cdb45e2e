//! Training from Rust.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::cluster::role::Role;
use crate::error::Error;
use crate::math;
use crate::net::{self, Graph};
use crate::options::{InputOptions, Options};
use crate::train::{self, JobConfig, NetSource, Views};
pub use crate::train::{Event, Progress};

/// A model's description in the net language, checked and fit for training.
///
/// ```
/// let error = "y = lable(clicked)".parse::<sculler::Net>().unwrap_err();
/// assert!(error.to_string().contains("label"));
/// ```
#[derive(Clone, Debug)]
pub struct Net {
    text: String,
}

impl Net {
    /// Reads a net file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::check(net::read_text(path)?, &path.display().to_string())
    }

    fn check(text: String, origin: &str) -> Result<Self, Error> {
        Graph::parse(&text, origin)?.for_training()?;
        Ok(Self { text })
    }
}

impl FromStr for Net {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::check(text.into(), "the net")
    }
}

/// The text that the net was made from.
impl fmt::Display for Net {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A training run in this process, which gives the same model as `sculler train`.
///
/// Each setting has the meaning and the default of the flag with its name.
///
/// ```
/// use sculler::{Event, Model, Net, Training};
///
/// # let folder = tempfile::tempdir()?;
/// # let (data, out) = (folder.path().join("clicks.csv"), folder.path().join("out"));
/// std::fs::write(&data, "1,boots\n0,socks\n".repeat(100))?;
/// let net: Net = "
///     data(format=csv, columns=[clicked, item])
///     click = sigmoid(linear(ids(item)))
///     output(click)
///     minimize(log_loss(click, label(clicked)), adagrad(lr=0.5))
/// ".parse()?;
///
/// let mut losses = Vec::new();
/// let end = Training::new(&net, &out).train_data(&data).batch_size(20).passes(3).run(|event| {
///     if let Event::Pass(progress) = event {
///         losses.extend(progress.train().get("loss"));
///     }
/// })?;
/// assert_eq!(end.steps(), 30);
/// assert!(losses[2] < losses[0]);
///
/// let scores = Model::load(&out)?.score(["0,boots"])?;
/// assert!(scores[0][0] > 0.9);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is trained until `run`"]
pub struct Training(JobConfig);

impl Training {
    /// The model, the checkpoints and the report go to the folder `out`.
    pub fn new(net: &Net, out: impl Into<PathBuf>) -> Self {
        let net = NetSource::Text { text: net.text.clone(), save: false };
        let options = Options { out: out.into(), ..Options::default() };
        Self(JobConfig { net, options, input: InputOptions::default() })
    }

    /// Adds a file, a folder or a glob to learn from.
    pub fn train_data(self, data: impl AsRef<Path>) -> Self {
        self.with(|options| options.train_data.push(pattern(data)))
    }

    /// Adds a file, a folder or a glob to test on.
    pub fn test_data(self, data: impl AsRef<Path>) -> Self {
        self.with(|options| options.test_data.push(pattern(data)))
    }

    /// Adds a file, a folder or a glob that decides which model is the best.
    pub fn valid_data(self, data: impl AsRef<Path>) -> Self {
        self.with(|options| options.valid_data.push(pattern(data)))
    }

    /// Passes over the data.
    pub fn passes(self, passes: u64) -> Self {
        self.with(|options| options.passes = Some(passes))
    }

    /// Rows in a step.
    pub fn batch_size(self, rows: usize) -> Self {
        self.with(|options| options.batch_size = Some(rows))
    }

    /// Steps between two [`Event::Test`]s. 0 tests after each pass.
    pub fn test_every(self, steps: u64) -> Self {
        self.with(|options| options.test_every = Some(steps))
    }

    /// Steps between two [`Event::Log`]s. 0 goes by time.
    pub fn log_every(self, steps: u64) -> Self {
        self.with(|options| options.log_every = Some(steps))
    }

    /// Picks the first weights and the order of rows.
    pub fn seed(self, seed: u64) -> Self {
        self.with(|options| options.seed = Some(seed))
    }

    /// Changes speed, never results.
    pub fn threads(self, threads: usize) -> Self {
        self.with(|options| options.threads = Some(threads))
    }

    /// Continues from the state of the run in this folder.
    pub fn init_from(self, folder: impl Into<PathBuf>) -> Self {
        self.with(|options| options.init_from = Some(folder.into()))
    }

    /// Whether layers, tables and inputs that the run of [`init_from`](Self::init_from) lacks start fresh.
    pub fn allow_new(self, allow_new: bool) -> Self {
        self.with(|options| options.allow_new = allow_new)
    }

    /// Adds layers that do not learn.
    pub fn freeze(self, layers: &[&str]) -> Self {
        self.with(|options| options.freeze.extend(layers.iter().map(|&layer| layer.into())))
    }

    /// Starts a table's rows from lines of an id, a tab and a vector.
    pub fn load_table(self, name: &str, file: impl AsRef<Path>) -> Self {
        self.with(|options| options.load_table.push((name.into(), pattern(file))))
    }

    /// Whether to discard an unfinished run of another job in the output folder, rather than fail.
    pub fn fresh(self, fresh: bool) -> Self {
        self.with(|options| options.fresh = fresh)
    }

    /// Trains to the end, or resumes this job if the output folder holds its checkpoint.
    ///
    /// `on_event` is called on this thread, and training waits for it. Log lines go to the `log` crate.
    pub fn run(&self, mut on_event: impl FnMut(Event<'_>)) -> Result<Progress, Error> {
        if self.0.options.threads == Some(0) {
            return Err(Error::input("training needs at least one thread"));
        }
        math::select_kernel()?;
        let mut views = Views::default();
        let end = train::run(self.0.clone(), &Role::Local { trainers: 1 }, &mut |trainer, job, event| {
            views.show(trainer, job, event);
            on_event(*event);
        })?;
        Ok(end.unwrap_or_default())
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.0.options);
        self
    }
}

fn pattern(data: impl AsRef<Path>) -> String {
    data.as_ref().to_string_lossy().into_owned()
}
