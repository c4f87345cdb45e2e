//! What `eval` has found, as text, as JSON and as a page.

use std::fmt;

use serde_json::{Value, json};

use crate::metrics::{Curves, Figures, digits};
use crate::net::aligned;
use crate::page::{self, PageData};

pub(crate) struct Evaluation {
    pub(super) figures: Figures,
    pub(super) curves: Option<Curves>,
    /// The column, and the figures for each of its values.
    pub(super) slices: Option<(String, Vec<(String, Figures)>)>,
    pub(super) importance: Option<Vec<(String, f64)>>,
}

impl Evaluation {
    pub fn json(&self) -> Value {
        let mut json = self.figures.json();
        if let Some((_, slices)) = &self.slices {
            json["by"] = slices.iter().map(|(value, figures)| (value, figures.json())).collect();
        }
        if let Some(importance) = &self.importance {
            json["importance"] = importance.iter().map(|(column, rise)| (column, *rise)).collect();
        }
        json
    }

    /// Lists take the place of objects, whose keys a browser would sort if they are numbers.
    pub(super) fn html(&self, model: &str, data: &str) -> String {
        let slices = self.slices.as_ref().map(|(column, slices)| {
            let slices: Value =
                slices.iter().map(|(value, figures)| json!([value, figures.json()])).collect();
            json!({"column": column, "values": slices})
        });
        let json = json!({
            "model": model,
            "data": data,
            "figures": self.figures.json(),
            "roc": self.curves.as_ref().map(|curves| &curves.roc),
            "calibration": self.curves.as_ref().map(|curves| &curves.calibration),
            "slices": slices,
            "importance": self.importance,
        });
        let data = PageData { id: "evaluation", media_type: "application/json", json: &json.to_string() };
        page::html(include_str!("page.html"), &[data], include_str!("page.js"))
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "examples {}  {}", self.figures.examples(), self.figures)?;
        if let Some((column, slices)) = &self.slices {
            let names: Vec<&str> =
                ["loss"].into_iter().chain(self.figures.metrics().map(|it| it.0)).collect();
            let header =
                [column, "examples"].into_iter().chain(names.iter().copied()).map(String::from).collect();
            let row = |(value, figures): &(String, Figures)| {
                let first = [shown(value), figures.examples().to_string()];
                first
                    .into_iter()
                    .chain(names.iter().map(|name| figures.get(name).map_or("-".into(), digits)))
                    .collect()
            };
            write_table(f, header, slices.iter().map(row))?;
        }
        if let Some(importance) = &self.importance {
            let rows = importance.iter().map(|(column, rise)| vec![shown(column), digits(*rise)]);
            write_table(f, vec!["shuffled column".into(), "rise in loss".into()], rows)?;
        }
        Ok(())
    }
}

/// One long value would widen every line.
fn shown(value: &str) -> String {
    match value.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &value[..end]),
        None if value.is_empty() => "(empty)".into(),
        None => value.into(),
    }
}

fn write_table(
    f: &mut fmt::Formatter<'_>,
    header: Vec<String>,
    rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    write!(f, "\n\n{}", aligned(&[header].into_iter().chain(rows).collect::<Vec<_>>()).trim_end())
}
