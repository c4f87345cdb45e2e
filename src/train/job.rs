//! A job as one trainer sees it: the net, the settled options and the data, all checked before the first step.

use std::sync::Arc;

use wire::protocol::{Interval, Join, Schedule, Settings, Start};
use wire::{Codec, Malformed};

use super::config::{JobConfig, NetSource, require_data, state_file};
use super::early_stop::EarlyStop;
use super::first_weights::FirstWeights;
use super::job_net::{NET_SETTING, checksum, read_net, with_number_marks};
use crate::cluster::{SERVERS_SETTING, check_message_sizes};
use crate::data::{
    Dataset, FileManifest, Holdout, ReadOptions, ReadPlan, Schema, SourceKind, SourceManifest,
};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::math::{self, Precision};
use crate::net::{self, Graph};
use crate::options::{InputOptions, Options};
use crate::store::{Spec, size_text};
use crate::{model, os};

const BATCH_SIZE_LIMIT: usize = 1 << 24;

wire::record! {
    /// What one trainer has on its own host, for all trainers to plan by.
    #[derive(Clone, Default)]
    pub(crate) struct DataManifest {
        pub train: FileManifest,
        pub test: Option<FileManifest>,
        pub valid: Option<FileManifest>,
        /// Trainer 0 has weights to start from.
        pub warm_start: bool,
        /// With `--follow`, where each pattern leads.
        pub followed: Vec<(String, String)>,
    }
}

impl DataManifest {
    pub(super) fn of_all_trainers(start: &Start) -> Result<Vec<Self>, Malformed> {
        let distinct =
            start.manifests.iter().map(|bytes| Self::from_bytes(bytes)).collect::<Result<Vec<_>, _>>()?;
        let of =
            |index: &u32| distinct.get(*index as usize).cloned().ok_or(Malformed("a manifest is missing"));
        start.manifest_indices.iter().map(of).collect()
    }
}

/// What one trainer reads.
pub(super) struct Plans {
    /// What they were made from.
    pub manifests: Vec<DataManifest>,
    pub train: ReadPlan,
    pub test: Option<ReadPlan>,
    pub valid: Option<(ReadPlan, Holdout)>,
}

pub(crate) struct Job {
    pub net: NetSource,
    /// With the net's defaults, and without what does not apply to this data.
    pub options: Options,
    pub input: InputOptions,
    /// The net as it was written, and what its loss and metrics need of it.
    pub whole: Graph,
    pub graph: Graph,
    /// Of the net as written. It leaves out a guessed decimal or thousands mark, which not every trainer's files show.
    net_checksum: String,
    pub schema: Arc<Schema>,
    pub spec: Spec,
    pub precision: Precision,
    /// Of the first pass.
    pub read_options: ReadOptions,
    /// How many trainers this process runs.
    pub local_trainers: usize,
    pub(super) early_stop: Option<EarlyStop>,
    train_data: Dataset,
    test_data: Dataset,
    valid_data: Dataset,
}

impl Job {
    /// `trainer` is one that runs in this process.
    pub fn new(JobConfig { net, options: given, input }: JobConfig, trainer: usize) -> Result<Self> {
        require_data(&given.train_data)?;
        let own_state = given.out.join(model::STATE_FILE).canonicalize().ok();
        if given.follow
            && own_state.is_some()
            && own_state == state_file(&given).and_then(|it| it.canonicalize().ok())
        {
            return Err(Error::input(
                "a job that follows a folder rewrites the state in --out at each stop, and could not resume from it; \
                 give another --out than --init-from",
            ));
        }
        let written = read_net(&net, &given)?;
        let dataset = |patterns, follow| Dataset::new(&input.source(patterns), follow, trainer);
        let train_data = dataset(&given.train_data, given.follow)?;
        let net_checksum = checksum(&written);
        let whole = with_number_marks(written, &given, &input.source(&given.train_data), train_data.kind());
        let frozen = given.freeze.iter().map(|list| net::expand_names(list)).collect::<Result<Vec<_>>>();
        let whole = frozen
            .and_then(|lists| whole.with_frozen(&lists.concat()))
            .map_err(|error| error.at("--freeze"))?;
        whole.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        let (graph, mut options) = (whole.for_training()?, whole.with_defaults(given.clone()));
        let spec = graph.spec(options.seed());
        spec.check()?;
        options.holdout = holdout(&given, options.holdout, train_data.kind())?;
        let early_stop = EarlyStop::new(&given, &options, &graph, train_data.kind())?;
        options.early_stop = early_stop.as_ref().map(|rule| rule.metric.clone());
        options.passes = Some(passes(&given, options.passes(), train_data.kind())?);
        let read_options = ReadOptions {
            batch_size: options.batch_size(),
            shuffle_buffer: options.shuffle_buffer(),
            seed: options.seed(),
            pass: 0,
            training: true,
            holdout: options.holdout.map_or(Holdout::None, Holdout::Skip),
            saves_memory: false,
            scoring_bytes: None,
        };
        Ok(Self {
            test_data: dataset(&given.test_data, false)?,
            valid_data: dataset(&given.valid_data, false)?,
            precision: precision(options.precision),
            schema: Arc::new(graph.schema()),
            net,
            options,
            input,
            whole,
            net_checksum,
            graph,
            spec,
            local_trainers: 1,
            read_options,
            early_stop,
            train_data,
        })
    }

    fn datasets(&self) -> [(&str, &Dataset); 3] {
        [
            ("--train-data", &self.train_data),
            ("--test-data", &self.test_data),
            ("--valid-data", &self.valid_data),
        ]
    }

    fn data_version(&self, trainer: usize) -> Result<Vec<u8>> {
        let versions =
            self.datasets().into_iter().map(|(_, data)| data.version(&self.schema.layout, trainer));
        versions.collect::<Result<Vec<_>>>().map(|versions| wire::Codec::to_bytes(&versions))
    }

    /// Compares a trainer's data with what its checkpoint kept of it. A checkpoint of version 0.1.0 kept nothing.
    pub(super) fn check_data_version(&self, trainer: usize, saved: &[u8]) -> Result<()> {
        let saved: Vec<_> = wire::Reader::new(saved).take().unwrap_or_default();
        self.datasets().into_iter().zip(saved).try_for_each(|((flag, data), saved)| {
            data.check_version(&self.schema.layout, trainer, saved).map_err(|error| error.at(flag))
        })
    }

    pub fn source_kind(&self) -> SourceKind {
        self.train_data.kind()
    }

    /// Checks what can be known of a trainer's part in the job, and gives the message with which it joins.
    pub fn join(
        &self,
        trainer: usize,
        trainers: usize,
        endpoints: &[String],
        incarnation: u64,
    ) -> Result<Join> {
        let options = &self.options;
        let list = |data: &Dataset, flag: &str| {
            data.manifest(&self.schema, trainer).map_err(|error| self.explain(error, flag))
        };
        let list_to_score = |data: &Dataset, patterns: &[String], flag: &str| match patterns {
            [] => Ok(None),
            _ if data.kind().is_rereadable() => list(data, flag).map(|manifest| Some(manifest.files)),
            _ => Err(Error::input(format!("{flag} is read more than once, so it must name files"))),
        };
        let mut first = FirstWeights::default();
        if trainer == 0 {
            first = FirstWeights::open(options, self.input.max_bad_rows, &self.graph, &self.spec)?;
            first.warn_of_empty_tables(&self.spec);
        }
        let SourceManifest { files, folders } = list(&self.train_data, "--train-data")?;
        let manifest = DataManifest {
            train: files,
            test: list_to_score(&self.test_data, &options.test_data, "--test-data")?,
            valid: list_to_score(&self.valid_data, &options.valid_data, "--valid-data")?,
            warm_start: !first.is_empty(),
            followed: folders,
        };
        let own_settings = [
            ("the training data", Some(manifest.train.to_string())),
            ("the test data", manifest.test.as_ref().map(FileManifest::to_string)),
            ("the validation data", manifest.valid.as_ref().map(FileManifest::to_string)),
        ];
        let of_job = [
            (NET_SETTING, Some(self.net_checksum.clone())),
            ("--trainers", Some(trainers.to_string())),
            (SERVERS_SETTING, Some(endpoints.len().to_string())),
        ];
        let steps = |steps: u64, otherwise| if steps > 0 { Interval::Steps(steps) } else { otherwise };
        let is_in_cluster = endpoints.iter().any(|endpoint| !endpoint.is_empty());
        if trainer == 0 && options.copies as usize > endpoints.len() {
            let (copies, servers) = (options.copies, endpoints.len());
            log::warn!(
                "--copies {copies} needs as many servers; with {servers}, each holds every checkpoint"
            );
        }
        let join = Join {
            trainer: trainer as u32,
            trainers: trainers as u32,
            incarnation,
            endpoints: endpoints.to_vec(),
            settings: settings(of_job.into_iter().chain(options.settings(&self.input))),
            own_settings: settings(own_settings.into_iter().chain(first.settings(options)?)),
            manifest: manifest.to_bytes(),
            schedule: Schedule {
                staleness: options.staleness(),
                log: steps(options.log_every.unwrap_or(0), Interval::Auto),
                test: steps(options.test_every(), Interval::Never),
                checkpoint: options.checkpoint_every,
                publish: options.export_every,
            },
            fresh: options.fresh,
            pipelined: options.is_pipelined(),
            data_version: self.data_version(trainer)?,
            copies: options.copies,
            replaceable: is_in_cluster && options.staleness().is_none() && self.source_kind().is_rereadable(),
            // The time in milliseconds: no other run's checkpoints then have the names of this one's.
            least_generation: incarnation / 1_000_000,
            ..Join::default()
        };
        check_message_sizes(&join, &self.spec)?;
        self.check_memory(1, false).map(|()| join)
    }

    fn explain(&self, error: Error, flag: &str) -> Error {
        if matches!(self.net, NetSource::Default { .. }) && self.options.init_from.is_none() {
            let advice =
                "With no --net or --label, the data must have Criteo's layout: a label, 13 counts and 26 ids";
            return Error::input(format!("{flag}: {error}\n{advice}"));
        }
        error.at(flag)
    }

    pub(super) fn explain_refusal(&self, error: Error) -> Error {
        if self.options.init_from.is_some() && error.to_string().contains(NET_SETTING) {
            let advice = "A net takes its reading from --init-from; if a host lacks that file, write it in data(reading=...)";
            return Error::input(format!("{error}\n{advice}"));
        }
        let is_guessed = matches!(self.net, NetSource::Text { save: true, .. });
        if !is_guessed || !error.to_string().contains(NET_SETTING) {
            return error;
        }
        Error::input(format!(
            "{error}\n--label guesses the net from each trainer's own data; write it once with `sculler init`, \
             and give every trainer that file as --net"
        ))
    }

    /// For a process with so many trainers, and perhaps the only server.
    pub(super) fn check_memory(&self, trainers: usize, holds_the_server: bool) -> Result<()> {
        let rows = self.read_options.batch_size;
        if !(1..=BATCH_SIZE_LIMIT).contains(&rows) {
            return Err(Error::input(format!("the batch size must be from 1 to {BATCH_SIZE_LIMIT}")));
        }
        let engine = Engine::new(&self.graph, self.precision);
        // Each trainer holds the dense weights that it pulled and their gradients, beside its engine's packed copies.
        let copies = (self.spec.dense_len() as u64).saturating_mul(2 * size_of::<f32>() as u64);
        let others = engine.memory_bytes(1, true).saturating_add(copies).saturating_mul(trainers as u64 - 1);
        let server = if holds_the_server { self.spec.dense_bytes() } else { 0 };
        let needed = [engine.memory_bytes(rows, true), copies, others, server]
            .into_iter()
            .fold(0, u64::saturating_add);
        match os::total_memory_bytes() {
            Some(total) if needed > total => Err(Error::input(format!(
                "a step of {rows} rows would take {}, and this host has {}; make the layers or the batch smaller",
                size_text(needed),
                size_text(total)
            ))),
            _ => Ok(()),
        }
    }

    /// Splits the data, once every trainer's manifest is known.
    pub(super) fn plans(&self, manifests: Vec<DataManifest>, trainer: usize) -> Result<Plans> {
        let plan = |data: &Dataset, of: &dyn Fn(&DataManifest) -> SourceManifest| {
            let everyone: Vec<_> = manifests.iter().map(of).collect();
            data.plan(&self.schema.layout, &everyone, trainer, self.options.shard)
        };
        let plan_to_score = |data: &Dataset, of: fn(&DataManifest) -> &Option<FileManifest>| {
            let is_given = manifests.iter().any(|manifest| of(manifest).is_some());
            is_given
                .then(|| {
                    plan(data, &|it| SourceManifest {
                        files: of(it).clone().unwrap_or_default(),
                        folders: Vec::new(),
                    })
                })
                .transpose()
        };
        let train = plan(&self.train_data, &|it| SourceManifest {
            files: it.train.clone(),
            folders: it.followed.clone(),
        })?;
        let valid = match self.options.holdout {
            Some(fraction) => Some((train.clone(), Holdout::Only(fraction))),
            None => plan_to_score(&self.valid_data, |it| &it.valid)?.map(|plan| (plan, Holdout::None)),
        };
        Ok(Plans { test: plan_to_score(&self.test_data, |it| &it.test)?, train, valid, manifests })
    }
}

fn settings<'a>(values: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Settings {
    values.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

fn holdout(given: &Options, of_net: Option<f64>, source: SourceKind) -> Result<Option<f64>> {
    let (has_valid_data, rereadable) = (!given.valid_data.is_empty(), source.is_rereadable());
    match given.holdout {
        None => Ok(of_net.filter(|fraction| *fraction > 0.0 && rereadable && !has_valid_data)),
        Some(0.0) => Ok(None),
        Some(_) if has_valid_data => {
            Err(Error::input("--holdout and --valid-data are two ways to validate; drop one of them"))
        }
        Some(_) if !rereadable => {
            Err(Error::input("--holdout needs data that can be read again; give --valid-data instead"))
        }
        given => Ok(given),
    }
}

fn passes(given: &Options, passes: u64, source: SourceKind) -> Result<u64> {
    if passes <= 1 || source.is_rereadable() {
        return Ok(passes);
    }
    if given.passes.is_some() {
        return Err(Error::input("a stream can be read only once, so --passes cannot be above 1"));
    }
    log::info!("a stream can be read only once, so there is one pass");
    Ok(1)
}

fn precision(asked: Precision) -> Precision {
    if asked == Precision::Bf16 && !math::bf16_available() {
        log::warn!("--precision bf16 needs a CPU with AVX-512 BF16, which this one lacks; training in f32");
        return Precision::F32;
    }
    asked
}
