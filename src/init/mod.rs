//! Writes a net for some data, and checks a net against data. docs/init.md states the rules.
//!
//! The text is the same on every platform, so no rule may use the standard library's logarithm or powers.

pub(crate) mod check;
mod column_type;
mod din;
mod experts;
mod features;
mod heuristics;
mod histories;
mod hyperparameters;
mod inputs;
mod label;
mod layout;
mod leak;
mod lists;
mod matches;
mod preset;
mod queries;
mod ranking;
mod request;
mod statistics;
mod text;
mod times;
mod towers;
mod trial;
mod trial_layers;

pub(crate) use request::{Preset, Request};

use crate::data::{DataSource, Profile};
use crate::error::{Error, Result};
use crate::net::Graph;
use features::Features;
use hyperparameters::Hyperparameters;
use label::{LabelColumn, LabelType};
use queries::Queries;

pub(crate) fn write_net(source: &DataSource, request: &Request) -> Result<String> {
    let in_data = |error: Error| error.at(source.patterns.join(", "));
    let (layout, labels) = layout::find_with_labels(source, request)?;
    let preset = request.preset.unwrap_or(if labels.len() > 1 { Preset::Mmoe } else { Preset::WideDeep });
    if labels.len() > 1 && (preset != Preset::Mmoe || request.group.is_some()) {
        return Err(Error::input(
            "only the mmoe preset learns several labels; drop --preset and --group, or name one",
        ));
    }
    let profile = Profile::read(source, &layout)?;
    let mut targets: Vec<LabelColumn> = Vec::new();
    for label in &labels {
        if label.is_empty() && request.label.is_empty() {
            targets.push(LabelColumn::absent(&profile));
            continue;
        }
        let label = request::find_column(&profile, label, "--label").map_err(in_data)?;
        if targets.iter().any(|target| target.column == label.name) {
            return Err(Error::input(format!("--label names {:?} twice", label.name)));
        }
        targets.push(LabelColumn::find(source, &layout, &profile, label, preset)?);
    }
    let target = &targets[0];
    let queries = if targets.len() == 1 {
        Queries::find(&layout, &profile, target, request).map_err(in_data)?
    } else {
        None
    };
    let preset = if queries.is_some() { Preset::Rank } else { preset };
    let query_column =
        queries.iter().filter(|queries| !queries.is_feature()).map(|queries| &queries.column.name);
    let taken: Vec<&String> = targets.iter().map(|target| &target.column).chain(query_column).collect();
    let mut features = Features::find(&layout, &profile, target, &taken, request).map_err(in_data)?;
    for (feature, target) in
        features.used.iter().flat_map(|it| targets.iter().map(move |target| (it, target)))
    {
        leak::warn_of_leak(
            feature.column,
            profile.style,
            &target.labels,
            (targets.len() > 1).then_some(&target.column),
        );
    }
    if queries.is_some() {
        ranking::read_as_vector(&layout, profile.rows, &mut features);
    }
    let is_open = preset == Preset::WideDeep && request.preset.is_none();
    let preset =
        if is_open && hyperparameters::suits_factorisation(&features) { Preset::DeepFm } else { preset };
    let findings = match preset {
        Preset::WideDeep => trial::run(&mut features.used, target, &profile),
        _ => trial::Findings::default(),
    };
    let settings = Hyperparameters::choose(preset, &profile, target, &features);
    let settings = if findings.has_interactions { settings.for_interactions() } else { settings };
    let which = if profile.is_whole() { "all" } else { "a sample of" };
    let (name, rows) = (preset.name(), profile.rows);
    let title = format!("# A {name} net, written by `sculler init` from {which} {rows} rows of the data.\n");
    let body = match &queries {
        Some(queries) => ranking::write(target, queries, &features, &settings.for_queries(queries, rows)),
        None if preset == Preset::Mmoe => experts::write(&targets, &features, &settings.for_tasks())?,
        None if matches!(target.kind, LabelType::Matches) => {
            let body = matches::write(&profile, &features, &settings.for_matches(&profile, &features));
            target.statement() + "\n" + &body.map_err(in_data)?
        }
        None => {
            target.statement()
                + "\n"
                + &preset.write(target, &features, &findings, &settings).map_err(in_data)?
        }
    };
    let text = [title, layout::statement(&layout, profile.style), body].join("\n");
    Graph::parse(&text, "the net for this data").map_err(in_data)?;
    Ok(text)
}
