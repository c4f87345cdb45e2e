//! Writes a net for some data, and checks a net against data. docs/init.md states the rules.
//!
//! The text is the same on every platform, so no rule may use the standard library's logarithm or powers.

pub(crate) mod check;
mod features;
mod inputs;
mod layout;
mod preset;
mod settings;
mod signs;
mod statistics;
mod study;
mod target;
mod towers;

pub(crate) use preset::Preset;

use crate::data::{Column, DataSource, Profile, folded, raw};
use crate::error::{Error, Result};
use crate::net::{self, Graph};
use features::Features;
use settings::Settings;
use target::Target;

/// What the user says of the data. Names match columns as a header's do.
pub(crate) struct Request {
    pub label: String,
    pub preset: Option<Preset>,
    pub columns: Vec<String>,
    pub ids: Vec<String>,
    pub ignore: Vec<String>,
}

pub(crate) fn write_net(source: &DataSource, request: &Request) -> Result<String> {
    let in_data = |error: Error| error.at(source.patterns.join(", "));
    let preset = request.preset.unwrap_or(Preset::WideDeep);
    let found = layout::find(&raw::head(source)?, request).map_err(in_data)?;
    let profile = Profile::read(source, &found.layout)?;
    let label = find_column(&profile, &found.label, "--label").map_err(in_data)?;
    let target = Target::find(source, &found.layout, &profile, label, preset)?;
    let features = Features::find(&found.layout, &profile, &target, request).map_err(in_data)?;
    let settings = Settings::choose(preset, &profile, &target, &features);
    let which = if profile.is_whole() { "all" } else { "the first" };
    let text = [
        format!(
            "# A {} net, written by `sculler init` from {which} {} rows of the data.\n",
            preset.name(),
            profile.rows
        ),
        layout::statement(&found.layout),
        target.statement(),
        preset.write(&target, &features, &settings).map_err(in_data)?,
    ];
    let text = text.join("\n");
    Graph::parse(&text, "the net for this data").map_err(in_data)?;
    Ok(text)
}

fn find_column<'a>(profile: &'a Profile, name: &str, flag: &str) -> Result<&'a Column> {
    let names = || profile.columns.iter().map(|column| column.name.as_str());
    let place = place_of(names(), name).ok_or_else(|| no_column(names(), name, flag))?;
    Ok(&profile.columns[place])
}

/// An exact match outranks one in another letter case.
fn place_of<'a>(mut names: impl Iterator<Item = &'a str> + Clone, name: &str) -> Option<usize> {
    let wanted = folded(name.as_bytes());
    names.clone().position(|it| it == name).or_else(|| names.position(|it| folded(it.as_bytes()) == wanted))
}

fn no_column<'a>(names: impl Iterator<Item = &'a str> + Clone, name: &str, flag: &str) -> Error {
    let hint = net::suggest(name, "columns", names);
    Error::input(format!("{flag}: there is no column {name:?}; {}", hint.escape_debug()))
}

/// Items with commas between them, in lines that are short enough to read.
fn wrapped(items: impl IntoIterator<Item = String>, indent: &str) -> String {
    const LINE_BYTES: usize = 96;
    let (mut text, mut line_start) = (String::new(), 0);
    for item in items {
        if text.len() - line_start + item.len() > LINE_BYTES && text.len() > line_start {
            text += ",\n";
            line_start = text.len();
            text += indent;
        } else if !text.is_empty() {
            text += ", ";
        }
        text += &item;
    }
    text
}

/// Names as a net writes them, with ranges, in short lines.
fn name_list(names: &[impl AsRef<str>]) -> String {
    wrapped(net::spell_each(names), "    ")
}
