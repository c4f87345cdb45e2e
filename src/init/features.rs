//! Which columns the net reads, and which it leaves out.

use std::collections::HashSet;

use super::column_type::{ColumnAnalyzer, ColumnType};
use super::label::LabelColumn;
use super::request::{Request, find_column};
use super::statistics;
use crate::data::{Column, DataLayout, Format, Profile, name_order};
use crate::error::{Error, Result};

pub(super) struct Features<'a> {
    /// In the order of their names, so that the order of a file's columns does not change the model.
    pub used: Vec<Feature<'a>>,
    /// Columns that are left out, and why.
    pub skipped: Vec<(&'a str, &'static str)>,
    /// The weights of Vowpal Wabbit's and libsvm's rows.
    pub weight: Option<&'a str>,
    /// libsvm's queries.
    pub group: Option<&'a str>,
    /// The share of the label's variance that a typical id or range accounts for in its rows.
    pub effect: f64,
}

pub(super) struct Feature<'a> {
    pub column: &'a Column,
    pub kind: ColumnType,
}

impl<'a> Features<'a> {
    /// `taken` names the columns that the net reads in another way, such as its labels.
    pub fn find(
        layout: &DataLayout,
        profile: &'a Profile,
        target: &LabelColumn,
        taken: &[&String],
        request: &Request,
    ) -> Result<Self> {
        let named = |names: &[String], flag| {
            let found = names.iter().map(|name| Ok(find_column(profile, name, flag)?.name.as_str()));
            found.collect::<Result<HashSet<_>>>()
        };
        let (ids, ignored) = (named(&request.ids, "--ids")?, named(&request.ignore, "--ignore")?);
        let chosen =
            if layout.header == Some(true) || matches!(layout.format, Format::Jsonl | Format::Parquet) {
                named(&request.columns, "--columns")?
            } else {
                HashSet::new()
            };
        if ignored.contains(target.column.as_str()) || ids.contains(target.column.as_str()) {
            let label = &target.column;
            return Err(Error::input(format!(
                "{label:?} is the label, so it cannot be in --ignore or --ids"
            )));
        }
        let analyzer = ColumnAnalyzer { layout, profile, target };
        let mut columns: Vec<&Column> =
            profile.columns.iter().filter(|it| !taken.contains(&&it.name)).collect();
        columns.sort_by(|a, b| {
            name_order(&a.name.to_lowercase(), &b.name.to_lowercase()).then_with(|| a.name.cmp(&b.name))
        });
        let pair = layout.format.has_lists().then(|| analyzer.paired(&columns, &ignored)).flatten();
        let mut features =
            Self { used: Vec::new(), skipped: Vec::new(), weight: None, group: None, effect: 0.0 };
        for column in columns {
            let name = column.name.as_str();
            let found = match (layout.format, name) {
                _ if ignored.contains(name) => Err("--ignore"),
                _ if !chosen.is_empty() && !chosen.contains(name) => Err("not in --columns"),
                (Format::Vw | Format::Libsvm | Format::Libffm, "weight") => {
                    features.weight = column.texts.iter().any(|(text, _)| text != "1").then_some(name);
                    continue;
                }
                (Format::Vw, "tag" | "base") => Err("not a feature"),
                (Format::Libsvm | Format::Libffm, "qid") => {
                    features.group = Some(name);
                    continue;
                }
                _ => match pair {
                    Some((_, values)) if values.name == name => continue,
                    Some((ids, values)) if ids.name == name => Ok(analyzer.bag(column, Some(values))),
                    _ => analyzer.classify(column, ids.contains(name))?,
                },
            };
            match found {
                Ok(kind) => features.used.push(Feature { column, kind }),
                Err(reason) => features.skipped.push((name, reason)),
            }
        }
        if features.used.is_empty() {
            let reasons =
                features.skipped.iter().take(8).map(|(name, reason)| format!("; {name:?}: {reason}"));
            let reasons: String = reasons.collect();
            return Err(Error::input(format!("no column is left to predict the label from{reasons}")));
        }
        let groups =
            features.used.iter().flat_map(|feature| analyzer.groups_as_read(feature.column, &feature.kind));
        features.effect = statistics::effect(groups, analyzer.label_variance());
        Ok(features)
    }
}
