//! Parses a job's net. A job that continues an earlier run or its own checkpoint must read cells as that one did.

use super::config::{JobConfig, NET_FILE, NetSource, state_file};
use crate::data::{self, DataSource, Reading, SourceKind};
use crate::error::{Error, Result};
use crate::model;
use crate::net::{self, Graph};
use crate::options::Options;

pub(super) const NET_SETTING: &str = "the net's checksum";

/// A net that names no reading has that of `--init-from`, or else the newest.
pub(super) fn read_net(source: &NetSource, options: &Options) -> Result<Graph> {
    let reading = earlier_net(options).map_or(Reading::default(), |earlier| earlier.number_style().reading);
    parse(source, options, reading)
}

/// Only trainer 0 must have the file, and it reports any fault of it.
fn earlier_net(options: &Options) -> Option<Graph> {
    Graph::parse_stored(&model::stored_net(state_file(options)?).ok()?, "--init-from").ok()
}

fn parse(source: &NetSource, options: &Options, reading: Reading) -> Result<Graph> {
    match (source, state_file(options)) {
        (NetSource::File(path), _) => {
            Graph::parse_with(&net::read_text(path)?, &path.display().to_string(), reading)
        }
        (NetSource::Text { text, .. }, _) => Graph::parse_with(text, "the net", reading),
        (NetSource::Stored(text), _) => Graph::parse_stored(text, "the net"),
        (NetSource::Default { dim: None, buckets: None }, Some(state)) => {
            Graph::parse_stored(&model::stored_net(&state)?, &state.display().to_string())
        }
        (&NetSource::Default { dim, buckets }, _) => {
            Graph::parse_with(&net::builtin_ctr_dnn(dim, buckets), "the built-in ctr-dnn", reading)
        }
    }
}

pub(super) fn checksum(net: &Graph) -> String {
    format!("{:08x}", crc32fast::hash(net.text().as_bytes()))
}

/// A net that says nothing of the marks in numbers gets those of `--init-from`, or those that the data's first rows show.
pub(super) fn with_number_marks(
    net: Graph,
    options: &Options,
    source: &DataSource,
    kind: SourceKind,
) -> Graph {
    if !net.lacks_number_marks() || net.number_style().reading == Reading::First {
        return net;
    }
    let inherited = earlier_net(options).filter(|earlier| !earlier.lacks_number_marks());
    let schema = net.schema();
    // A stream may send nothing for long, so it is waited for only where decimal commas are the rule.
    let may_look = kind.can_rewind() || schema.layout.table_separator() == ";";
    let shown = || may_look.then(|| data::raw::number_style(&schema, source)).flatten();
    match inherited.map(|earlier| earlier.number_style()).or_else(shown) {
        Some(style) => net.with_number_marks(style),
        None => net,
    }
}

/// Runs `train`, and again if it was refused only because the job that it meets has the same net in the first reading.
pub(super) fn in_the_jobs_reading<T>(
    config: &JobConfig,
    mut train: impl FnMut(JobConfig) -> Result<T>,
) -> Result<T> {
    train(config.clone()).or_else(|error| match first_reading(config, &error) {
        Some(net) => {
            log::info!("that job has this net with data(reading=1), so this trainer joins again with that");
            train(JobConfig { net: NetSource::Stored(net.text()), ..config.clone() })
        }
        None => Err(error),
    })
}

/// The net in the first reading, if the refusal gives its checksum as the job's.
fn first_reading(JobConfig { net, options, .. }: &JobConfig, refusal: &Error) -> Option<Graph> {
    let refusal = Some(refusal.to_string()).filter(|text| text.contains(NET_SETTING))?;
    // What `--label` guesses has changed since, but that job left its guess behind.
    let saved = matches!(net, NetSource::Text { save: true, .. })
        .then(|| NetSource::File(options.out.join(NET_FILE)));
    let net = parse(saved.as_ref().unwrap_or(net), options, Reading::First).ok()?;
    let is_the_jobs = refusal.contains(&format!("{NET_SETTING} is {} there", checksum(&net)));
    (is_the_jobs && net.number_style().reading == Reading::First).then_some(net)
}
