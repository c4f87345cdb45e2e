//! A job as one trainer sees it: the net, the settled options and the data, all checked before the first step.

use std::path::PathBuf;
use std::sync::Arc;

use wire::protocol::{Interval, Join, Schedule, Settings};

use super::best::EarlyStop;
use super::options::{NetSource, Options, require_data};
use crate::data::{
    DataSource, Dataset, FileManifest, Holdout, ReadOptions, ReadPlan, Schema, SourceManifest,
};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::math::{self, Precision};
use crate::net::{self, DEFAULT_BATCH_SIZE, Graph};
use crate::store::{Spec, size_text};
use crate::{model, os};

const DEFAULT_SHUFFLE_BUFFER: usize = 100_000;
const NET_SETTING: &str = "the net's checksum";
const BATCH_SIZE_LIMIT: usize = 1 << 24;

wire::record! {
    /// What one trainer has on its own host, for all trainers to plan by.
    #[derive(Clone, Default)]
    pub(crate) struct DataManifest {
        pub train: FileManifest,
        pub test: Option<FileManifest>,
        pub valid: Option<FileManifest>,
        /// Trainer 0 brings another run's state.
        pub warm_start: bool,
        /// With `--follow`, where each pattern leads.
        pub followed: Vec<(String, String)>,
    }
}

/// What one trainer reads.
pub(super) struct Plans {
    /// What they were made from.
    pub everyone: Vec<DataManifest>,
    pub train: ReadPlan,
    pub test: Option<ReadPlan>,
    pub valid: Option<(ReadPlan, Holdout)>,
}

pub(crate) struct Job {
    pub options: Options,
    /// The net as it was written, and what its loss and metrics need of it.
    pub whole: Graph,
    pub graph: Graph,
    pub schema: Arc<Schema>,
    pub spec: Spec,
    pub passes: u64,
    pub precision: Precision,
    /// Of the first pass.
    pub reading: ReadOptions,
    pub test_every: u64,
    pub(super) early_stop: Option<EarlyStop>,
    /// Whether the training data can be read a second time.
    pub rereadable: bool,
    train_data: Dataset,
}

impl Job {
    /// `trainer` is one that runs in this process.
    pub fn new(options: Options, trainer: usize) -> Result<Self> {
        require_data(&options.train_data.patterns)?;
        let real = |path: &PathBuf| path.canonicalize().ok();
        if options.follow
            && state_file(&options)
                .and_then(|it| real(&it))
                .is_some_and(|it| Some(it) == real(&options.out.join(model::STATE_FILE)))
        {
            return Err(Error::input(
                "a job that follows a folder rewrites the state in --out at each stop, and could not resume from it; \
                 give another --out than --init-from",
            ));
        }
        let whole = read_net(&options)?;
        whole.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        let (graph, defaults) = (whole.for_training()?, whole.defaults());
        let schema = Arc::new(graph.schema());
        let seed = options.seed.or(defaults.seed).unwrap_or(0);
        let spec = graph.spec(seed);
        spec.check()?;
        let train_data = Dataset::new(&options.train_data, options.follow, trainer)?;
        let rereadable = train_data.kind().is_rereadable();
        let holdout = holdout(&options, defaults.holdout, rereadable)?;
        let size = |given: Option<usize>, net: Option<u64>| given.or(net.map(|size| size as usize));
        let reading = ReadOptions {
            batch_size: size(options.batch_size, defaults.batch_size).unwrap_or(DEFAULT_BATCH_SIZE),
            shuffle_buffer: size(options.shuffle_buffer, defaults.shuffle_buffer)
                .unwrap_or(DEFAULT_SHUFFLE_BUFFER),
            seed,
            pass: 0,
            training: true,
            holdout: holdout.map_or(Holdout::None, Holdout::Skip),
            saves_memory: false,
        };
        let validates = holdout.is_some() || !options.valid_data.patterns.is_empty();
        Ok(Self {
            early_stop: EarlyStop::new(&options, &defaults, &graph, validates)?,
            passes: passes(&options, defaults.passes, rereadable)?,
            precision: precision(options.precision),
            test_every: options.test_every.or(defaults.test_every).unwrap_or(0),
            options: Options { log_every: options.log_every.or(defaults.log_every), ..options },
            whole,
            graph,
            schema,
            spec,
            reading,
            rereadable,
            train_data,
        })
    }

    /// Checks what can be known about a trainer's share of the job, and says it in the words of the protocol.
    pub fn join(
        &self,
        trainer: usize,
        trainers: usize,
        endpoints: &[String],
        incarnation: u64,
    ) -> Result<Join> {
        self.check_memory()?;
        let options = &self.options;
        let list = |data: &Dataset, flag: &str| {
            data.manifest(&self.schema, trainer).map_err(|error| self.explain(error, flag))
        };
        let list_to_score = |source: &DataSource, flag: &str| {
            if source.patterns.is_empty() {
                return Ok(None);
            }
            let data = Dataset::new(source, false, trainer)?;
            if !data.kind().is_rereadable() {
                return Err(Error::input(format!("{flag} is read more than once, so it must name files")));
            }
            list(&data, flag).map(|manifest| Some(manifest.files))
        };
        let state = self.state_file().filter(|_| trainer == 0);
        state.iter().try_for_each(|path| model::WarmStart::open(path, &self.spec).map(drop))?;
        let SourceManifest { files, folders } = list(&self.train_data, "--train-data")?;
        let manifest = DataManifest {
            train: files,
            test: list_to_score(&options.test_data, "--test-data")?,
            valid: list_to_score(&options.valid_data, "--valid-data")?,
            warm_start: state.is_some(),
            followed: folders,
        };
        let own_settings = [
            ("the training data", Some(manifest.train.to_string())),
            ("the test data", manifest.test.as_ref().map(FileManifest::to_string)),
            ("the validation data", manifest.valid.as_ref().map(FileManifest::to_string)),
            ("--init-from", state.map(|path| model::fingerprint(&path)).transpose()?),
        ];
        let steps = |steps: u64, otherwise| if steps > 0 { Interval::Steps(steps) } else { otherwise };
        Ok(Join {
            trainer: trainer as u32,
            trainers: trainers as u32,
            incarnation,
            endpoints: endpoints.to_vec(),
            settings: self.settings(trainers, endpoints.len()),
            own_settings: settings(own_settings),
            manifest: wire::Codec::to_bytes(&manifest),
            schedule: Schedule {
                staleness: options.staleness,
                log: steps(options.log_every.unwrap_or(0), Interval::Auto),
                test: steps(self.test_every, Interval::Never),
                checkpoint: options.checkpoint_every,
                publish: options.export_every,
            },
            fresh: options.fresh,
        })
    }

    fn explain(&self, error: Error, flag: &str) -> Error {
        if matches!(self.options.net, NetSource::Default { .. }) && self.options.init_from.is_none() {
            let advice =
                "With no --net or --label, the data must have Criteo's layout: a label, 13 counts and 26 ids";
            return Error::input(format!("{flag}: {error}\n{advice}"));
        }
        error.at(flag)
    }

    pub(super) fn explain_refusal(&self, error: Error) -> Error {
        let is_guessed = matches!(self.options.net, NetSource::Text { save: true, .. });
        if !is_guessed || !error.to_string().contains(NET_SETTING) {
            return error;
        }
        Error::input(format!(
            "{error}\n--label guesses the net from each trainer's own data; write it once with `sculler init`, \
             and give every trainer that file as --net"
        ))
    }

    fn check_memory(&self) -> Result<()> {
        let rows = self.reading.batch_size;
        if !(1..=BATCH_SIZE_LIMIT).contains(&rows) {
            return Err(Error::input(format!("the batch size must be from 1 to {BATCH_SIZE_LIMIT}")));
        }
        let needed = Engine::new(&self.graph, self.precision).memory_bytes(rows, true);
        match os::total_memory_bytes() {
            Some(total) if needed > total => Err(Error::input(format!(
                "a step of {rows} rows would take {}, and this host has {}; make the layers or the batch smaller",
                size_text(needed),
                size_text(total)
            ))),
            _ => Ok(()),
        }
    }

    /// Whatever bears on the result, or on the shape of a checkpoint.
    fn settings(&self, trainers: usize, servers: usize) -> Settings {
        let Self { options, reading, .. } = self;
        let text = |value: &dyn ToString| Some(value.to_string());
        let holdout = if let Holdout::Skip(fraction) = reading.holdout { text(&fraction) } else { None };
        settings([
            (NET_SETTING, text(&format!("{:08x}", crc32fast::hash(self.whole.text().as_bytes())))),
            ("--trainers", text(&trainers)),
            ("the number of servers", text(&servers)),
            ("--passes", text(&self.passes)),
            ("--batch-size", text(&reading.batch_size)),
            ("--shuffle-buffer", text(&reading.shuffle_buffer)),
            ("--seed", text(&reading.seed)),
            ("--test-every", text(&self.test_every)),
            ("--shard", text(&format!("{:?}", options.shard).to_lowercase())),
            ("--holdout", holdout),
            ("--early-stop", self.early_stop.as_ref().map(EarlyStop::to_string)),
            ("--staleness", options.staleness.map(|steps| steps.to_string())),
            ("--precision", text(&options.precision.name())),
            ("--wire", text(&options.wire.name())),
            ("--pipe-command", options.train_data.pipe_command.clone()),
            ("--follow", options.follow.then(|| "given".into())),
        ])
    }

    pub fn state_file(&self) -> Option<PathBuf> {
        state_file(&self.options)
    }

    /// Divides the data, once every trainer's holdings are known.
    pub(super) fn plans(&self, everyone: &[DataManifest], trainer: usize) -> Result<Plans> {
        let Self { options, schema, .. } = self;
        let plan = |source: &DataSource, of: fn(&DataManifest) -> Option<&FileManifest>| {
            let files = |manifest| SourceManifest {
                files: of(manifest).cloned().unwrap_or_default(),
                folders: Vec::new(),
            };
            let manifests: Vec<_> = everyone.iter().map(files).collect();
            let plan = || {
                Dataset::new(source, false, trainer)?.plan(&schema.layout, &manifests, trainer, options.shard)
            };
            everyone.iter().any(|manifest| of(manifest).is_some()).then(plan).transpose()
        };
        let of_train =
            |it: &DataManifest| SourceManifest { files: it.train.clone(), folders: it.followed.clone() };
        let manifests: Vec<_> = everyone.iter().map(of_train).collect();
        let train = self.train_data.plan(&schema.layout, &manifests, trainer, options.shard)?;
        let valid = match self.reading.holdout {
            Holdout::Skip(fraction) => Some((train.clone(), Holdout::Only(fraction))),
            _ => plan(&options.valid_data, |manifest| manifest.valid.as_ref())?
                .map(|plan| (plan, Holdout::None)),
        };
        Ok(Plans {
            test: plan(&options.test_data, |manifest| manifest.test.as_ref())?,
            train,
            valid,
            everyone: everyone.to_vec(),
        })
    }
}

fn settings<const N: usize>(values: [(&str, Option<String>); N]) -> Settings {
    values.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

fn state_file(options: &Options) -> Option<PathBuf> {
    options
        .init_from
        .as_ref()
        .map(|path| if path.is_dir() { path.join(model::STATE_FILE) } else { path.clone() })
}

fn read_net(options: &Options) -> Result<Graph> {
    match (&options.net, state_file(options)) {
        (NetSource::File(path), _) => Graph::parse(&net::read_text(path)?, &path.display().to_string()),
        (NetSource::Text { text, .. }, _) => Graph::parse(text, "the net"),
        (NetSource::Default { dim: None, buckets: None }, Some(state)) => {
            Graph::parse(&model::stored_net(&state)?, &state.display().to_string())
        }
        (&NetSource::Default { dim, buckets }, _) => {
            Graph::parse(&net::builtin_ctr_dnn(dim, buckets), "the built-in ctr-dnn")
        }
    }
}

fn holdout(options: &Options, of_net: Option<f64>, rereadable: bool) -> Result<Option<f64>> {
    let has_valid_data = !options.valid_data.patterns.is_empty();
    match options.holdout {
        None => Ok(of_net.filter(|fraction| *fraction > 0.0 && rereadable && !has_valid_data)),
        Some(0.0) => Ok(None),
        Some(fraction) if !(0.0..1.0).contains(&fraction) => {
            Err(Error::input("--holdout is a fraction below 1, such as 0.1"))
        }
        Some(_) if has_valid_data => {
            Err(Error::input("--holdout and --valid-data are two ways to validate; drop one of them"))
        }
        Some(_) if !rereadable => {
            Err(Error::input("--holdout needs data that can be read again; give --valid-data instead"))
        }
        given => Ok(given),
    }
}

fn passes(options: &Options, of_net: Option<u64>, rereadable: bool) -> Result<u64> {
    match (options.passes, of_net.unwrap_or(1)) {
        (Some(2..), _) if !rereadable => {
            Err(Error::input("a stream can be read only once, so --passes cannot be above 1"))
        }
        (None, 2..) if !rereadable => {
            log::info!("a stream can be read only once, so there is one pass");
            Ok(1)
        }
        (given, of_net) => Ok(given.unwrap_or(of_net)),
    }
}

fn precision(asked: Precision) -> Precision {
    if asked == Precision::Bf16 && !math::bf16_available() {
        log::warn!("--precision bf16 needs a CPU with AVX-512 BF16, which this one lacks; training in f32");
        return Precision::F32;
    }
    asked
}
