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
    /// The same numbers in pieces, for a network.
    pub pieces: Vec<String>,
    /// Id inputs that only the linear term should read.
    pub linear_only: Vec<String>,
    /// Id inputs from which a linear term could learn nothing new, and so only noise.
    pub not_linear: Vec<String>,
    prefix: &'static str,
    uses: BTreeMap<&'static str, usize>,
}

impl InputStatements {
    /// Each statement's name starts with `prefix`.
    pub fn new(features: &[&Feature<'_>], prefix: &'static str) -> Self {
        let mut inputs = Self { prefix, ..Self::default() };
        inputs.read_ids(features);
        inputs.read_periods(features);
        inputs.read_bags(features);
        inputs.read_texts(features);
        inputs.read_times(features);
        inputs.read_vectors(features);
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

    fn read_periods(&mut self, features: &[&Feature<'_>]) {
        let periods = features.iter().filter(|feature| matches!(feature.kind, ColumnType::Period));
        let names: Vec<_> = periods.map(|feature| &feature.column.name).collect();
        if !names.is_empty() {
            self.comment("The rows are in the order of these, so later ones may have new values.", []);
            let name = self.define("periods", format!("ids({})", name_list(&names)));
            // A linear term gives a new id no weight, where a network would have to guess.
            self.linear_only.push(name);
            self.text += "\n";
        }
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
            self.not_linear.extend((!time.has_main_effect).then(|| name.clone()));
            self.singles.push(name);
            self.text += "\n";
        }
    }

    fn read_vectors(&mut self, features: &[&Feature<'_>]) {
        for feature in features {
            let ColumnType::Vector { scales } = &feature.kind else { continue };
            self.comment(&format!("{} numbers in a row.", scales.len()), []);
            let columns = format!("{}, size={}", spell(&feature.column.name), scales.len());
            let name = self.define("vector", numbers_call(&columns, scales));
            self.numbers.push(name);
            self.text += "\n";
        }
    }

    fn read_numbers(&mut self, features: &[&Feature<'_>]) {
        let columns: Vec<_> = features.iter().filter_map(|feature| NumberColumn::of(feature)).collect();
        if columns.is_empty() {
            return;
        }
        self.comment(
            "Numbers, brought to mean 0 and deviation 1. If one is really an id, name it in --ids.",
            [],
        );
        let (has_pieces, mut inputs) = (columns.iter().any(|it| !it.piece_edges.is_empty()), Vec::new());
        for (is_rising, log1p) in [(false, false), (false, true), (true, false), (true, true)] {
            let alike: Vec<_> =
                columns.iter().filter(|it| (it.is_rising, it.scale.log1p) == (is_rising, log1p)).collect();
            if !alike.is_empty() && (!is_rising || has_pieces) {
                let (names, scales): (Vec<_>, Vec<_>) = alike.iter().map(|it| (it.name, it.scale)).unzip();
                let stem = if is_rising {
                    "rising"
                } else if log1p {
                    "long_tailed"
                } else {
                    "plain"
                };
                let name = self.define(stem, numbers_call(&name_list(&names), &scales));
                self.numbers.extend((!is_rising).then(|| name.clone()));
                inputs.push((name, alike));
            }
        }
        let mut rising = columns.iter().filter(|it| it.is_rising).map(|it| spell(it.name)).peekable();
        if rising.peek().is_some() {
            self.comment(
                "Read only by ranges, since they follow the order of the rows, as a clock does:",
                rising,
            );
        }
        self.text += "\n";
        let ranges = self.read_ranges(&columns);
        if has_pieces {
            self.linear_only.extend(ranges);
            self.cut_into_pieces(&inputs);
            self.read_gaps(&columns);
        } else {
            self.singles.extend(ranges);
        }
    }

    fn read_ranges(&mut self, columns: &[NumberColumn<'_>]) -> Option<String> {
        let columns = columns.iter().filter(|it| !it.edges.is_empty());
        let (names, edges): (Vec<_>, String) =
            columns.map(|it| (it.name, edges_line(it.name, it.edges))).unzip();
        names.first()?;
        self.comment("Numbers as ids, by ranges: of equally many rows or, for counts, of growing width.", []);
        let name = self.define("ranges", format!("bucketize({}, edges=[\n{edges}])", name_list(&names)));
        self.text += "\n";
        Some(name)
    }

    fn cut_into_pieces(&mut self, inputs: &[(String, Vec<&NumberColumn<'_>>)]) {
        self.comment("Numbers in straight pieces, which are short where the label changes fast.", []);
        for (input, columns) in inputs {
            let edges: String = columns.iter().map(|it| edges_line(it.name, it.piece_edges)).collect();
            let name = self.define("pieces", format!("piecewise_linear({input}, edges=[\n{edges}])"));
            self.pieces.push(name);
        }
        self.text += "\n";
    }

    fn read_gaps(&mut self, columns: &[NumberColumn<'_>]) {
        let names: Vec<_> = columns.iter().filter(|it| it.has_gaps).map(|it| it.name).collect();
        if !names.is_empty() {
            self.comment("An empty number counts as the mean. These ids tell the two apart.", []);
            let name = self.define("gaps", format!("bucketize({}, edges=[0])", name_list(&names)));
            self.not_linear.push(name.clone());
            self.singles.push(name);
            self.text += "\n";
        }
    }
}

struct NumberColumn<'a> {
    name: &'a str,
    scale: Scale,
    edges: &'a [f64],
    piece_edges: &'a [f64],
    is_rising: bool,
    /// Whether it has empty cells, and is not read as ids, which would show them.
    has_gaps: bool,
}

impl<'a> NumberColumn<'a> {
    fn of(Feature { column, kind }: &'a Feature<'_>) -> Option<Self> {
        let &ColumnType::Number { scale, ref edges, ref piece_edges, is_id, is_rising, has_gaps } = kind
        else {
            return None;
        };
        Some(Self { name: &column.name, scale, edges, piece_edges, is_rising, has_gaps: has_gaps && !is_id })
    }
}

fn edges_line(column: &str, edges: &[f64]) -> String {
    format!("    [{}],  # {}\n", wrapped(edges.iter().copied().map(exact), "     "), spell(column))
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
