//! The values of the loss and the metrics, ready to show.

use std::fmt;

use serde_json::Value;

wire::record! {
    /// The loss and the net's metrics over some set of rows.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Figures {
        pub(super) examples: u64,
        pub(super) loss: Option<f64>,
        pub(super) metrics: Vec<Figure>,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub(super) struct Figure {
        pub name: String,
        pub value: Option<f64>,
        /// Why there is no value, or how it was estimated. With neither, these rows are not for this metric.
        pub note: Option<String>,
    }
}

impl Figures {
    /// How many rows were measured.
    pub fn examples(&self) -> u64 {
        self.examples
    }

    /// The value of `"loss"` or of a metric. `None` if there is no such metric, or if it is undefined,
    /// as an AUC is on rows of one class.
    pub fn get(&self, name: &str) -> Option<f64> {
        if name == "loss" { self.loss } else { self.metrics().find(|metric| metric.0 == name)?.1 }
    }

    /// Each metric's name and value, without the loss.
    pub(crate) fn metrics(&self) -> impl Iterator<Item = (&str, Option<f64>)> {
        self.metrics.iter().map(|figure| (figure.name.as_str(), figure.value))
    }

    pub(crate) fn json(&self) -> Value {
        let first = [("examples", Value::from(self.examples)), ("loss", self.loss.into())];
        first.into_iter().chain(self.metrics().map(|(name, value)| (name, value.into()))).collect()
    }
}

/// One line, such as `loss 0.44012  auc 0.79130`.
impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let loss = self.loss.map(|loss| format!("loss {}", digits(loss)));
        let measured = self.metrics.iter().filter(|figure| figure.value.is_some() || figure.note.is_some());
        let metrics = measured.map(|Figure { name, value, note }| {
            let note = note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
            format!("{} {}{note}", name.escape_debug(), value.map_or("undefined".into(), digits))
        });
        f.write_str(&loss.into_iter().chain(metrics).collect::<Vec<_>>().join("  "))
    }
}

pub(crate) fn digits(value: f64) -> String {
    if value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        format!("{value:.5}")
    } else {
        format!("{value:.3e}")
    }
}
