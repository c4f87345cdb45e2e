//! What the server counts, and its text for Prometheus.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use super::http::{Response, Status};

const LATENCY_BOUNDS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5];

/// All counts run from the server's start, across reloads.
#[derive(Default)]
pub(super) struct ServerStatistics {
    /// HTTP responses, by status.
    responses: BTreeMap<u16, u64>,
    pub line_rows: u64,
    pub line_errors: u64,
    pub http_rows: u64,
    /// How many requests took up to each bound and longer than the one before; then longer than all.
    latencies: [u64; LATENCY_BOUNDS.len() + 1],
    total_latency: Duration,
    /// For each column, its ids and the unknown ones among them.
    ids: BTreeMap<String, (u64, u64)>,
}

/// What holds at one moment.
pub(super) struct ServerGauges {
    pub step: u64,
    pub model_age: Duration,
    pub connections: usize,
}

impl ServerStatistics {
    pub fn add_response(&mut self, status: Status) {
        *self.responses.entry(status.0).or_default() += 1;
    }

    pub fn add_latency(&mut self, latency: Duration) {
        self.latencies[LATENCY_BOUNDS.partition_point(|&bound| bound < latency.as_secs_f64())] += 1;
        self.total_latency += latency;
    }

    pub fn add_ids(&mut self, column: &str, ids: u64, unknown: u64) {
        let counts = self.ids.entry(column.into()).or_default();
        *counts = (counts.0 + ids, counts.1 + unknown);
    }

    pub fn requests(&self) -> u64 {
        self.responses.values().sum()
    }

    pub fn response(&self, gauges: &ServerGauges) -> Response {
        let mut page = MetricsPage::default();
        page.begin("requests_total", "counter", "HTTP requests that were answered.");
        for (code, count) in &self.responses {
            page.labelled("code", &code.to_string(), count);
        }
        page.begin("rows_total", "counter", "Rows whose scores were sent.");
        page.labelled("protocol", "http", self.http_rows).labelled("protocol", "lines", self.line_rows);
        let http_errors: u64 = self.responses.range(Status::BAD_REQUEST.0..).map(|(_, count)| count).sum();
        page.begin("errors_total", "counter", "HTTP requests and lines that got an error.");
        page.labelled("protocol", "http", http_errors).labelled("protocol", "lines", self.line_errors);

        let help = "Time from the last byte of a predict request to its queued reply.";
        page.begin("request_duration_seconds", "histogram", help);
        let mut requests = 0;
        for (bound, count) in
            LATENCY_BOUNDS.map(|it| it.to_string()).into_iter().chain(["+Inf".into()]).zip(self.latencies)
        {
            requests += count;
            page.sample(&format!("_bucket{{le=\"{bound}\"}}"), requests);
        }
        page.sample("_sum", self.total_latency.as_secs_f64()).sample("_count", requests);

        page.begin("model_step", "gauge", "The training step of the model in use.").sample("", gauges.step);
        page.begin("model_age_seconds", "gauge", "Time since the model's newest file was written.");
        page.sample("", gauges.model_age.as_secs_f64());
        page.begin("connections", "gauge", "Open connections.").sample("", gauges.connections);
        page.begin("ids_total", "counter", "Ids that were looked up.");
        for (column, (ids, _)) in &self.ids {
            page.labelled("column", column, ids);
        }
        page.begin("unknown_ids_total", "counter", "Ids that the model has no row for.");
        for (column, (_, unknown)) in &self.ids {
            page.labelled("column", column, unknown);
        }
        Response::new("text/plain; version=0.0.4; charset=utf-8", page.text.into_bytes())
    }
}

/// Prometheus's text format.
#[derive(Default)]
struct MetricsPage {
    text: String,
    /// That of the metric whose samples follow.
    name: String,
}

impl MetricsPage {
    fn begin(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        self.name = format!("sculler_{name}");
        self.text += &format!("# HELP {0} {help}\n# TYPE {0} {kind}\n", self.name);
        self
    }

    fn sample(&mut self, suffix: &str, value: impl Display) -> &mut Self {
        self.text += &format!("{}{suffix} {value}\n", self.name);
        self
    }

    fn labelled(&mut self, label: &str, text: &str, value: impl Display) -> &mut Self {
        let escaped = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        self.sample(&format!("{{{label}=\"{escaped}\"}}"), value)
    }
}
