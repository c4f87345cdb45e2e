//! Finds the format, the separator and the header from the first lines.

use std::collections::HashSet;

use super::request::{Request, no_column, place_of};
use super::text::name_list;
use crate::data::raw::{self, Head};
use crate::data::{
    DataLayout, DataSource, Format, Number, NumberStyle, Separator, check_width, first_rows, folded,
    has_label_weights, read_number, starts_with_object,
};
use crate::error::{Error, Result};

const SEPARATORS: [&str; 9] = ["\t", "\x01", ";", ",", "|", "::", "||", "，", " "];
const CRITEO_COLUMNS: usize = 40;

struct DetectedLayout {
    layout: DataLayout,
    /// The label's column, where the user gave its position.
    label: String,
}

/// The layout, and each label's column. A table's columns end with those that folders and joins add.
pub(super) fn find_with_labels(source: &DataSource, request: &Request) -> Result<(DataLayout, Vec<String>)> {
    let (head, added) = (raw::head(source)?, raw::added_columns(source, &[])?);
    let find_any = |request: &Request| match &head {
        Head::Text(head) => find(head, request),
        Head::Parquet(names) => Ok(of_parquet(names, request)),
    };
    // A label that the file does not have can tell nothing about its header.
    let find = |request: &Request| match (
        find_any(request),
        place_of(added.iter().map(String::as_str), &request.label),
    ) {
        (Err(_), Some(place)) => find_any(&Request {
            label: source.joins.first().map_or("", |it| &it.column).into(),
            ..request.clone()
        })
        .map(|found| DetectedLayout { label: added[place].clone(), ..found }),
        (found, _) => found,
    };
    let text = if let Head::Text(head) = &head { String::from_utf8_lossy(head) } else { "".into() };
    let (mut layout, labels) =
        split_labels(&text, request, find).map_err(|error| error.at(source.patterns.join(", ")))?;
    if layout.format == Format::Parquet {
        layout.columns.clear();
    } else if !layout.columns.is_empty() {
        layout.columns.extend(raw::added_columns(source, &layout.columns)?);
    }
    Ok((layout, labels))
}

fn of_parquet(names: &[String], request: &Request) -> DetectedLayout {
    let position = || request.label.parse::<usize>().ok()?.checked_sub(1);
    let place = place_of(names.iter().map(String::as_str), &request.label).or_else(position);
    let label = place.and_then(|place| names.get(place)).unwrap_or(&request.label).clone();
    DetectedLayout {
        layout: DataLayout { format: Format::Parquet, columns: names.into(), ..DataLayout::default() },
        label,
    }
}

/// A comma in `--label` parts two, unless one column has that whole name.
fn split_labels(
    head: &str,
    request: &Request,
    find: impl Fn(&Request) -> Result<DetectedLayout>,
) -> Result<(DataLayout, Vec<String>)> {
    let whole = find(request);
    let is_one = whole.as_ref().is_ok_and(|found| {
        found.layout.columns.contains(&found.label) || head.contains(&format!("\"{}\"", found.label))
    });
    let Some((first, others)) = request.label.split_once(',').filter(|_| !is_one) else {
        return whole.map(|found| (found.layout, vec![found.label]));
    };
    let DetectedLayout { layout, label } = find(&Request { label: first.trim().into(), ..request.clone() })?;
    let column = |name: &str| {
        let position = || name.parse::<usize>().ok()?.checked_sub(1);
        let place = place_of(layout.columns.iter().map(String::as_str), name).or_else(position);
        place.and_then(|place| layout.columns.get(place)).map_or(name, String::as_str).to_owned()
    };
    let labels = [label].into_iter().chain(others.split(',').map(str::trim).map(column)).collect();
    Ok((layout, labels))
}

fn find(head: &[u8], request: &Request) -> Result<DetectedLayout> {
    let text = String::from_utf8_lossy(head);
    let lines: Vec<&str> =
        text.split(['\r', '\n']).filter(|line| !line.trim().is_empty() && !line.starts_with('#')).collect();
    let of = |format| DataLayout { format, ..DataLayout::default() };
    // `1 | a | b` may also be a table's row. Then a header, --columns or a position names the label.
    let is_named = !request.columns.is_empty()
        || is_number(&request.label)
        || SplitLines::new(head, "|").header_with(&request.label).is_some();
    if starts_with_object(head) {
        return Ok(DetectedLayout { layout: of(Format::Jsonl), label: request.label.clone() });
    }
    if is_json_document(&text) {
        return Err(Error::input(
            "it is JSON, but not with one whole object on each line; convert it, as with `jq -c '.[]'`",
        ));
    }
    let label_weight = folded(request.label.as_bytes()) == "label" && starts_with_weights(head, &lines);
    let layout = if SplitLines::new(head, "\t").header_with(&request.label).is_some() {
        return table(head, request);
    } else if !is_named && most(&lines, is_vw) {
        of(Format::Vw)
    } else if let Some(format) = indexed_format(&lines, label_weight) {
        DataLayout { label_weight, ..of(format) }
    } else if most(&lines, is_slots) {
        DataLayout { value_first: names_stand_last(&lines), ..of(Format::Slot) }
    } else if let Some(slots) = multislot_count(&lines) {
        return name_by_position(of(Format::Multislot), slots, request);
    } else {
        return table(head, request);
    };
    if !request.columns.is_empty() {
        let name = layout.format.name();
        return Err(Error::input(format!(
            "this is {name} data, which names its own columns; drop --columns"
        )));
    }
    Ok(DetectedLayout { layout, label: request.label.clone() })
}

/// A few bad rows should be reported as such, and not change the format.
fn most(lines: &[&str], fits: impl Fn(&str) -> bool) -> bool {
    4 * lines.iter().filter(|line| fits(line)).count() > 3 * lines.len()
}

fn is_number(text: &str) -> bool {
    matches!(read_number(text.as_bytes(), NumberStyle::PLAIN), Number::Value(_))
}

fn is_vw(line: &str) -> bool {
    let Some((start, features)) = line.split_once('|') else { return false };
    // In a table, a tab would have a cell after it, and not a bar.
    let is_spaced = start.contains(' ') && !start.contains('\t');
    let is_tabbed = start.ends_with([' ', '\t']) && features.contains([' ', '\t', ':']);
    let mut words = start.split_whitespace();
    words.next().is_some_and(is_number)
        && !start.contains([',', ';'])
        && (is_spaced || (is_tabbed && words.count() <= 3))
}

fn is_json_document(text: &str) -> bool {
    let start: String = text.chars().filter(|letter| !letter.is_whitespace()).take(3).collect();
    start == "[{\"" || text.lines().next().is_some_and(|line| line.trim() == "{")
}

/// Rows to learn from have labels, so where a few whole numbers start them, each with a weight, they are no features.
fn starts_with_weights(head: &[u8], lines: &[&str]) -> bool {
    let pairs = || lines.iter().filter_map(|line| line.split_whitespace().next()?.split_once(':'));
    let labels: HashSet<&str> = pairs().map(|(label, _)| label).collect();
    has_label_weights(head)
        || (labels.len() <= 10 && pairs().any(|(_, weight)| weight != "1" && is_number(weight)))
}

fn indexed_format(lines: &[&str], label_weight: bool) -> Option<Format> {
    let fits = |line: &str, colons: usize| {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let is_entry = |word: &str| {
            word.matches(':').count() == colons && word.rsplit(':').next().is_some_and(is_number)
        };
        let label =
            words.next().map(|word| word.split_once(':').filter(|_| label_weight).map_or(word, |it| it.0));
        label.is_some_and(|label| is_number(label) && !label.contains(','))
            && words.all(|word| word.starts_with("qid:") || word.starts_with("weight:") || is_entry(word))
    };
    let has_entries = lines.iter().any(|line| line.contains(':'));
    let formats = [(Format::Libsvm, 1), (Format::Libffm, 2)].into_iter();
    formats.filter(|&(_, colons)| has_entries && most(lines, |line| fits(line, colons))).map(|it| it.0).next()
}

fn is_slots(line: &str) -> bool {
    let mut words = line.split_whitespace();
    words.clone().count() > 1 && words.all(|word| word.contains(':') && !word.contains([',', ';']))
}

/// Slots are few, and their values many.
fn names_stand_last(lines: &[&str]) -> bool {
    let words = || lines.iter().flat_map(|line| line.split_whitespace());
    let firsts: HashSet<_> = words().filter_map(|word| word.split(':').next()).collect();
    let lasts: HashSet<_> = words().filter_map(|word| word.rsplit(':').next()).collect();
    let has_words = |side: &HashSet<&str>| side.iter().any(|text| !is_number(text));
    match (has_words(&firsts), has_words(&lasts)) {
        (true, false) => false,
        (false, true) => true,
        _ => lasts.len() < firsts.len(),
    }
}

fn multislot_count(lines: &[&str]) -> Option<usize> {
    let slots = |line: &str| {
        let (mut words, mut slots) = (line.split(' ').filter(|word| !word.is_empty()), 0);
        while let Some(count) = words.next() {
            let count: usize = count.parse().ok()?;
            slots += (words.by_ref().take(count).count() == count).then_some(1)?;
        }
        Some(slots).filter(|&slots| slots > 1)
    };
    let count = lines.iter().find_map(|line| slots(line))?;
    most(lines, |line| slots(line) == Some(count)).then_some(count)
}

/// The first lines as one separator splits them.
struct SplitLines {
    separator: &'static str,
    rows: Vec<Vec<String>>,
    /// The usual number of cells.
    width: usize,
}

impl SplitLines {
    fn new(head: &[u8], separator: &'static str) -> Self {
        let rows = Separator::new(separator).map(|separator| first_rows(head, separator)).unwrap_or_default();
        let uses = |width: &usize| (rows.iter().filter(|row| row.len() == *width).count(), *width);
        let width = rows.iter().map(Vec::len).max_by_key(uses).unwrap_or(0);
        Self { separator, rows, width }
    }

    /// The rows under any title or comment. A spreadsheet pads a title with empty cells.
    fn table(&self) -> &[Vec<String>] {
        let fullest =
            self.rows.iter().map(|row| filled(row)).filter(|&cells| cells <= self.width).max().unwrap_or(0);
        let is_title = |row: &&Vec<String>| {
            2 * filled(row) <= fullest || row.len() + 1 < self.width || row[0].starts_with("# ")
        };
        &self.rows[self.rows.iter().take_while(is_title).count()..]
    }

    /// The fullest of the first rows that holds the name, as no row below it does in that place.
    fn header_with(&self, name: &str) -> Option<&Vec<String>> {
        let above = self.rows.len() - self.table().len();
        let is_header = |row: &&Vec<String>| {
            place_of(row.iter().map(String::as_str), name).is_some_and(|place| {
                let recurs = |other: &Vec<String>| {
                    other != *row && other.len() == self.width && other.get(place) == row.get(place)
                };
                row.len() > 1 && row.len() + 1 >= self.width && !self.rows.iter().any(recurs)
            })
        };
        let first_rows = self.rows.iter().take(above + 4).filter(|_| !is_number(name) && !name.is_empty());
        first_rows.filter(is_header).min_by_key(|row| std::cmp::Reverse(filled(row)))
    }

    /// With no label to look for: the row with the first of `columns`, or else a first row of words that do not recur.
    fn header_without_label(&self, columns: &[String]) -> Option<&Vec<String>> {
        if let Some(name) = columns.first() {
            return self.header_with(name);
        }
        let first = self.table().first()?;
        let is_name = |cell: &String| {
            !cell.contains(|letter: char| letter.is_ascii_digit()) && self.header_with(cell) == Some(first)
        };
        first.iter().filter(|cell| !cell.is_empty()).all(is_name).then_some(first)
    }

    /// A first row that is unlike the others, whatever its names are.
    fn unnamed_header(&self, label_position: Option<usize>) -> Option<&Vec<String>> {
        let (first, rest) = self.table().split_first()?;
        // A data frame without names is saved under 0, 1, 2.
        let is_counted = first.iter().enumerate().all(|(place, name)| *name == place.to_string())
            && first.len() > 2
            && rest.iter().flatten().any(|cell| cell.parse::<u64>().is_err());
        let has_third_class =
            label_position.and_then(|position| position.checked_sub(1)).is_some_and(|place| {
                let classes: HashSet<_> = rest.iter().filter_map(|row| row.get(place)).collect();
                classes.len() == 2
                    && first.get(place).is_some_and(|name| !is_number(name) && !classes.contains(name))
            });
        (is_counted || has_third_class || self.starts_with_names()).then_some(first)
    }

    /// Whether the first row has words above columns of numbers, and numbers nowhere else.
    fn starts_with_names(&self) -> bool {
        let [first, rest @ ..] = self.table() else { return false };
        let is_word = |text: &str| read_number(text.as_bytes(), NumberStyle::default()) == Number::Text;
        let holds_numbers = |place: usize| {
            let cells = || rest.iter().filter_map(move |row| row.get(place));
            cells().any(|cell| is_number(cell)) && !cells().any(|cell| is_word(cell))
        };
        let words = (0..first.len()).filter(|&place| holds_numbers(place) && is_word(&first[place])).count();
        let is_counted =
            first.iter().filter_map(|cell| cell.parse::<u64>().ok()).is_sorted_by(|a, b| a + 1 == *b);
        words > 0 && is_counted
    }

    fn is_control(&self) -> bool {
        self.separator.starts_with(|letter: char| letter.is_ascii_control())
    }

    /// A doubled bar is an empty cell where single ones occur too, and a wide comma more often stands within a cell.
    fn is_credible(&self, head: &[u8], label: &str) -> bool {
        match self.separator {
            "|" => !has_only_doubled_bars(head),
            "||" => has_only_doubled_bars(head),
            "，" => self.header_with(label).is_some(),
            _ => true,
        }
    }

    /// The greatest is the likeliest to be right.
    fn rank(&self, label: &str) -> impl Ord + use<> {
        let table = self.table();
        let is_even = 4 * table.iter().filter(|row| row.len() == self.width).count() > 3 * table.len();
        // Between semicolons each cell may hold a decimal comma, and then commas give one cell more.
        let width = if self.separator == ";" { 2 * self.width + 3 } else { 2 * self.width };
        let is_table = self.width > 1;
        let is_sure = self.separator != " " && self.header_with(label).is_some();
        let by_separator = (self.is_control(), self.separator != " ");
        (is_table && is_sure, is_table && is_even, is_table, by_separator, width)
    }
}

fn has_only_doubled_bars(head: &[u8]) -> bool {
    head.chunk_by(PartialEq::eq).all(|run| run[0] != b'|' || run.len() % 2 == 0)
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

fn table(head: &[u8], request: &Request) -> Result<DetectedLayout> {
    let splits = SEPARATORS.into_iter().map(|separator| SplitLines::new(head, separator));
    let splits = splits.filter(|split| split.is_credible(head, &request.label));
    let Some(split) = splits.max_by_key(|split| split.rank(&request.label)).filter(|split| split.width > 1)
    else {
        return Err(Error::input(
            "its lines have one cell each, so there is nothing to predict the label from; \
             cells are set apart by a tab, a comma, a semicolon, a bar or a space",
        ));
    };
    check_width(split.width)?;
    let layout = DataLayout {
        format: if split.is_control() { Format::Tsv } else { Format::Csv },
        separator: (!["\t", ","].contains(&split.separator)).then_some(split.separator.into()),
        ..DataLayout::default()
    };
    let position = request.label.parse::<usize>().ok();
    let named = match request.label.as_str() {
        "" => split.header_without_label(&request.columns),
        label => split.header_with(label),
    };
    let Some(header) = named.or(split.unnamed_header(position)) else {
        // A separator may end every line.
        let ends_empty = split.rows.iter().all(|row| row.last().is_some_and(String::is_empty));
        let is_spare = ends_empty && request.columns.len() + 1 == split.width;
        return name_by_position(layout, split.width - usize::from(is_spare), request);
    };
    let names = header.iter().map(String::as_str);
    let place =
        place_of(names.clone(), &request.label).or(position.and_then(|position| position.checked_sub(1)));
    let unlabelled = Some(&request.label).filter(|label| label.is_empty());
    let Some(label) = unlabelled.or(place.and_then(|place| header.get(place))) else {
        let advice =
            if request.columns.is_empty() { "" } else { ". --columns does not rename those of a header" };
        return Err(Error::input(format!("{}{advice}", no_column(names, &request.label, "--label"))));
    };
    let layout = DataLayout { columns: distinct_names(header), header: Some(true), ..layout };
    Ok(DetectedLayout { layout, label: label.clone() })
}

/// A net may name a column only once.
fn distinct_names(header: &[String]) -> Vec<String> {
    let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let mut seen = HashSet::new();
    let name = |(place, name): (usize, &String)| {
        if !name.is_empty() && seen.insert(name.clone()) {
            name.clone()
        } else {
            format!("unnamed_{}", place + 1)
        }
    };
    header[..named].iter().enumerate().map(name).collect()
}

fn name_by_position(layout: DataLayout, width: usize, request: &Request) -> Result<DetectedLayout> {
    let numbered =
        |stem: &'static str, count: usize| (1..=count).map(move |number| format!("{stem}{number}"));
    let position = request.label.parse::<usize>().ok().filter(|position| (1..=width).contains(position));
    let is_criteo = layout.format.is_table()
        && width == CRITEO_COLUMNS
        && (folded(request.label.as_bytes()) == "label" || position == Some(1));
    let columns: Vec<String> = match request.columns.len() {
        0 if is_criteo => {
            ["label".into()].into_iter().chain(numbered("I", 13)).chain(numbered("C", 26)).collect()
        }
        0 => numbered("C", width).collect(),
        given if given == width => request.columns.clone(),
        given => {
            return Err(Error::input(format!("--columns names {given} columns, but the rows have {width}")));
        }
    };
    let names = || columns.iter().map(String::as_str);
    let label = match place_of(names(), &request.label).or(position.map(|position| position - 1)) {
        _ if request.label.is_empty() => String::new(),
        Some(place) => columns[place].clone(),
        None if request.columns.is_empty() => {
            return Err(Error::input(format!(
                "--label: no header names a column {:?}; name the {width} columns with --columns, \
                 or give the label's position, as in --label 1",
                request.label
            )));
        }
        None => return Err(no_column(names(), &request.label, "--label")),
    };
    Ok(DetectedLayout { layout: DataLayout { columns, ..layout }, label })
}

pub(super) fn statement(layout: &DataLayout, style: NumberStyle) -> String {
    let mut arguments = vec![format!("format={}", layout.format.name())];
    arguments.extend(layout.separator.iter().map(|it| format!("separator={it:?}")));
    arguments.extend(layout.header.map(|header| format!("header={header}")));
    arguments.extend(layout.value_first.then(|| "value_first=true".into()));
    arguments
        .extend((!layout.columns.is_empty()).then(|| format!("columns=[{}]", name_list(&layout.columns))));
    arguments.extend(layout.label_weight.then(|| "label_weight=true".into()));
    arguments.extend(style.decimal_comma.then(|| r#"decimal=",""#.into()));
    arguments.extend(style.thousands_mark().map(|mark| format!(r#"thousands="{mark}""#)));
    arguments.push(format!("reading={}", layout.reading as u8));
    format!("data({})\n", arguments.join(", "))
}
