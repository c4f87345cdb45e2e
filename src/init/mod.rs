//! Writes a net for some data, and checks a net against data. docs/init.md states the rules.
//!
//! The text is the same on every platform, so no rule may use the standard library's logarithm or powers.

pub(crate) mod check;
mod column_type;
mod features;
mod heuristics;
mod hyperparameters;
mod inputs;
mod label;
mod layout;
mod leak;
mod lists;
mod preset;
mod request;
mod statistics;
mod text;
mod times;
mod towers;

pub(crate) use request::{Preset, Request};

use crate::data::{DataSource, Profile, raw};
use crate::error::{Error, Result};
use crate::net::Graph;
use features::Features;
use hyperparameters::Hyperparameters;
use label::LabelColumn;

pub(crate) fn write_net(source: &DataSource, request: &Request) -> Result<String> {
    let in_data = |error: Error| error.at(source.patterns.join(", "));
    let preset = request.preset.unwrap_or(Preset::WideDeep);
    let found = layout::find(&raw::head(source)?, request).map_err(in_data)?;
    let profile = Profile::read(source, &found.layout)?;
    let label = request::find_column(&profile, &found.label, "--label").map_err(in_data)?;
    let target = LabelColumn::find(source, &found.layout, &profile, label, preset)?;
    let features = Features::find(&found.layout, &profile, &target, request).map_err(in_data)?;
    features
        .used
        .iter()
        .for_each(|feature| leak::warn_of_leak(feature.column, profile.style, &target.labels));
    let settings = Hyperparameters::choose(preset, &profile, &target, &features);
    let which = if profile.is_whole() { "all" } else { "a sample of" };
    let (name, rows) = (preset.name(), profile.rows);
    let title = format!("# A {name} net, written by `sculler init` from {which} {rows} rows of the data.\n");
    let layers = preset.write(&target, &features, &settings).map_err(in_data)?;
    let text =
        [title, layout::statement(&found.layout, profile.style), target.statement(), layers].join("\n");
    Graph::parse(&text, "the net for this data").map_err(in_data)?;
    Ok(text)
}
