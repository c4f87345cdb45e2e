//! The statements that read the features, under comments that say what was guessed.

use std::collections::BTreeMap;

use super::column_type::{ColumnType, Scale};
use super::features::Feature;
use super::text::{exact, in_quotes, name_list, short, with_digits, wrapped};
use crate::net::spell;

/// Some input statements, and their names.
#[derive(Default)]
pub(super) struct InputStatements {
    pub text: String,
    /// Id inputs with one id in a row.
    pub singles: Vec<String>,
    /// Id inputs with several.
    pub bags: Vec<String>,
    pub numbers: Vec<String>,
    /// Id inputs by which alone the label does not differ. A linear term could learn only noise from them.
    pub without_main_effect: Vec<String>,
    prefix: &'static str,
    uses: BTreeMap<&'static str, usize>,
}

impl InputStatements {
    /// Each statement's name starts with `prefix`.
    pub fn new(features: &[&Feature<'_>], prefix: &'static str) -> Self {
        let mut inputs = Self { prefix, ..Self::default() };
        inputs.read_ids(features);
        inputs.read_bags(features);
        inputs.read_texts(features);
        inputs.read_times(features);
        inputs.read_numbers(features);
        inputs
    }

    pub fn ids(&self) -> Vec<String> {
        [&self.singles[..], &self.bags].concat()
    }

    fn comment(&mut self, text: &str, details: impl IntoIterator<Item = String>) {
        const SHOWN: usize = 100;
        let mut details = details.into_iter().peekable();
        self.text += &format!("# {text}\n");
        if details.peek().is_some() {
            let shown = wrapped(details.by_ref().take(SHOWN), "#   ");
            self.text += &format!("#   {shown}{}\n", if details.next().is_some() { ", ..." } else { "" });
        }
    }

    fn define(&mut self, stem: &'static str, call: String) -> String {
        let uses = self.uses.entry(stem).and_modify(|uses| *uses += 1).or_insert(1);
        let name =
            format!("{}{stem}{}", self.prefix, if *uses > 1 { format!("_{uses}") } else { String::new() });
        self.text += &format!("{name} = {call}\n");
        name
    }

    fn read_ids(&mut self, features: &[&Feature<'_>]) {
        let is_id = |feature: &&&Feature<'_>| {
            matches!(
                feature.kind,
                ColumnType::Id
                    | ColumnType::Number { is_id: true, .. }
                    | ColumnType::Text { is_id: true, .. }
            )
        };
        let columns: Vec<_> = features.iter().filter(is_id).map(|feature| feature.column).collect();
        if columns.is_empty() {
            return;
        }
        let counts = columns.iter().map(|column| format!("{} {}", spell(&column.name), column.texts.len()));
        self.comment("Ids, with the number of distinct values:", counts);
        let names: Vec<_> = columns.iter().map(|column| &column.name).collect();
        let name = self.define("categories", format!("ids({})", name_list(&names)));
        self.singles.push(name);
        self.text += "\n";
    }

    fn read_bags(&mut self, features: &[&Feature<'_>]) {
        let mut alike: BTreeMap<String, Vec<(&str, f64)>> = BTreeMap::new();
        for feature in features {
            let ColumnType::Bag { split, value_after, values, log1p, each } = &feature.kind else { continue };
            let split = split.map(|mark| format!(", split={}", in_quotes(mark)));
            let value_after = value_after.map(|mark| format!(", value_after={}", in_quotes(mark)));
            let values = values.as_ref().map(|column| format!(", values={}", spell(column)));
            let transform = log1p.then(|| ", transform=log1p".into());
            let arguments = [split, value_after, values, transform].into_iter().flatten().collect();
            alike.entry(arguments).or_default().push((&feature.column.name, *each));
        }
        for (arguments, columns) in alike {
            let counts =
                columns.iter().map(|(name, each)| format!("{} {}", spell(name), with_digits(*each, 3)));
            self.comment("Bags of ids, with the mean number in a row:", counts);
            let names: Vec<_> = columns.iter().map(|(name, _)| name).collect();
            let name = self.define("bags", format!("ids({}{arguments})", name_list(&names)));
            self.bags.push(name);
            self.text += "\n";
        }
    }

    fn read_texts(&mut self, features: &[&Feature<'_>]) {
        for feature in features {
            let ColumnType::Text { ngrams, .. } = feature.kind else { continue };
            self.comment("Free text.", []);
            let ngrams = if ngrams > 1 { format!(", ngrams={ngrams}") } else { String::new() };
            let name = self.define("text", format!("words({}{ngrams})", spell(&feature.column.name)));
            self.bags.push(name);
            self.text += "\n";
        }
    }

    fn read_times(&mut self, features: &[&Feature<'_>]) {
        for feature in features {
            let ColumnType::Time(time) = &feature.kind else { continue };
            self.comment("A time, by the parts of it that recur. offset= sets the clock for Unix times and those with a zone.", []);
            let parts = time.parts.iter().map(|part| part.name()).collect::<Vec<_>>().join(", ");
            let format = time
                .pattern
                .as_ref()
                .map(|pattern| format!(", format={}", in_quotes(pattern)))
                .unwrap_or_default();
            let name = self
                .define("times", format!("time({}, parts=[{parts}]{format})", spell(&feature.column.name)));
            self.without_main_effect.extend((!time.has_main_effect).then(|| name.clone()));
            self.singles.push(name);
            self.text += "\n";
        }
    }

    fn read_numbers(&mut self, features: &[&Feature<'_>]) {
        let mut columns = Vec::new();
        for feature in features {
            match &feature.kind {
                ColumnType::Number { scale, edges, is_rising, .. } => {
                    columns.push((feature.column.name.as_str(), (!is_rising).then_some(*scale), edges))
                }
                ColumnType::Vector { scales } => {
                    self.comment(&format!("{} numbers in a row.", scales.len()), []);
                    let columns = format!("{}, size={}", spell(&feature.column.name), scales.len());
                    let name = self.define("vector", numbers_call(&columns, scales));
                    self.numbers.push(name);
                    self.text += "\n";
                }
                _ => {}
            }
        }
        if columns.is_empty() {
            return;
        }
        self.comment(
            "Numbers, brought to mean 0 and deviation 1. If one is really an id, name it in --ids.",
            [],
        );
        for (stem, log1p) in [("plain", false), ("long_tailed", true)] {
            let alike = columns
                .iter()
                .filter_map(|&(name, scale, _)| Some((name, scale.filter(|it| it.log1p == log1p)?)));
            let (names, scales): (Vec<_>, Vec<_>) = alike.unzip();
            if !names.is_empty() {
                let name = self.define(stem, numbers_call(&name_list(&names), &scales));
                self.numbers.push(name);
            }
        }
        let mut rising =
            columns.iter().filter(|column| column.1.is_none()).map(|column| spell(column.0)).peekable();
        if rising.peek().is_some() {
            self.comment(
                "Read only by ranges, since they follow the order of the rows, as a clock does:",
                rising,
            );
        }
        self.text += "\n";
        self.comment(
            "The same numbers as ids, by ranges: of equally many rows or, for counts, of growing width.",
            [],
        );
        let line = |(name, _, edges): &(&str, Option<Scale>, &Vec<f64>)| {
            format!("    [{}],  # {}\n", wrapped(edges.iter().copied().map(exact), "     "), spell(name))
        };
        let (names, edges): (Vec<_>, String) = columns.iter().map(|column| (column.0, line(column))).unzip();
        let name = self.define("ranges", format!("bucketize({}, edges=[\n{edges}])", name_list(&names)));
        self.singles.push(name);
        self.text += "\n";
    }
}

fn numbers_call(columns: &str, scales: &[Scale]) -> String {
    let transform = if scales.iter().any(|scale| scale.log1p) { ", transform=log1p" } else { "" };
    // A mean needs as many more digits as it is larger than the deviation.
    let mean = |scale: &Scale| {
        let ratio = (scale.moments.mean / scale.moments.std).abs() as u64;
        with_digits(scale.moments.mean, 4 + ratio.checked_ilog10().unwrap_or(0) as usize)
    };
    let means = wrapped(scales.iter().map(mean), "          ");
    let stds = wrapped(scales.iter().map(|scale| short(scale.moments.std)), "         ");
    format!("numbers({columns}{transform},\n    mean=[{means}],\n    std=[{stds}])")
}
