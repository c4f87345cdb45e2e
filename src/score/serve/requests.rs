//! Takes what clients have sent, has it scored as one batch, and hands back the replies in order.

use std::time::Instant;

use serde_json::json;

use super::connection::{Incoming, ServedClient};
use super::http::{CONTINUE, HttpEvent, Instances, RequestHead, Response, Route, Status};
use super::line_protocol::{TOKEN_NEEDED, error_line};
use super::statistics::{ServerGauges, ServerStatistics};
use super::workers::{RowBatch, WorkerPool};
use crate::cluster::Access;
use crate::error::{Error, ErrorKind};

const BATCH_BYTES: usize = 8 << 20;
/// Each miss is followed by a read, so this bounds the turn of a client that completes nothing.
const MISSES_A_TURN: usize = 128;

/// What a client is owed.
enum Owed {
    /// A line for each of so many rows of the batch.
    Lines(usize),
    /// One response for so many rows of the batch.
    Predictions {
        head: RequestHead,
        rows: usize,
        received: Instant,
    },
    Ready(Vec<u8>),
}

pub(super) struct RequestHandler {
    pub pool: WorkerPool,
    pub statistics: ServerStatistics,
    pub is_stopping: bool,
    pub connections: usize,
    access: Access,
    /// The model's name in routes.
    name: String,
    batch: RowBatch,
    /// In the order of the batch's rows, each with its client.
    owed: Vec<(usize, Owed)>,
    ready_bytes: usize,
}

impl RequestHandler {
    pub fn new(pool: WorkerPool, access: Access, name: String) -> Self {
        Self {
            pool,
            statistics: ServerStatistics::default(),
            is_stopping: false,
            connections: 0,
            access,
            name,
            batch: RowBatch::default(),
            owed: Vec::new(),
            ready_bytes: 0,
        }
    }

    pub fn needs_token(&self) -> bool {
        self.access.has_token()
    }

    pub fn is_full(&self) -> bool {
        self.batch.rows() >= self.pool.batch_rows || self.batch.bytes() + self.ready_bytes >= BATCH_BYTES
    }

    /// Takes about `share` of a client's rows or requests. A request is never divided.
    pub fn take(&mut self, id: usize, client: &mut ServedClient, share: usize) {
        let (mut taken, mut misses) = (0, 0);
        while taken < share && misses < MISSES_A_TURN && client.has_work() && !self.is_full() {
            let (is_trusted, before) = (client.is_trusted, self.batch.rows());
            match client.next() {
                None => {
                    misses += 1;
                    continue;
                }
                Some(Incoming::Line(line)) if is_trusted => {
                    self.batch.push_line(line);
                    match self.owed.last_mut() {
                        Some((last, Owed::Lines(lines))) if *last == id => *lines += 1,
                        _ => self.owed.push((id, Owed::Lines(1))),
                    }
                }
                Some(Incoming::Line(Ok(line))) if self.access.admits(line) => client.is_trusted = true,
                Some(Incoming::Line(_)) => client.refuse(Status::UNAUTHORIZED, TOKEN_NEEDED),
                Some(Incoming::Http(event)) => self.take_http(id, client, event),
            }
            taken += (self.batch.rows() - before).max(1);
        }
    }

    fn take_http(&mut self, id: usize, client: &mut ServedClient, event: HttpEvent) {
        let (head, response) = match event {
            HttpEvent::Malformed(response) => (RequestHead::default(), response),
            // A proxy sends many users' requests down one connection, so each needs the token.
            HttpEvent::Head(head) if !self.admits(&head) => {
                let message = "this server needs its token, as Authorization: Bearer TOKEN";
                let response = Response::error(Status::UNAUTHORIZED, message);
                (
                    RequestHead { keeps_alive: false, ..head },
                    response.with_header("WWW-Authenticate", "Bearer"),
                )
            }
            HttpEvent::Head(head) => {
                client.is_trusted |= !Route::is_probe(&head);
                return self.owed.extend(head.expects_continue.then(|| (id, Owed::Ready(CONTINUE.into()))));
            }
            HttpEvent::Request(mut head, body) => {
                let (received, before) = (Instant::now(), self.batch.rows());
                head.keeps_alive &= !self.is_stopping || client.has_unread();
                let Some(response) = self.respond(&head, &body).unwrap_or_else(Some) else {
                    if !head.keeps_alive {
                        client.ignore_the_rest();
                    }
                    let rows = self.batch.rows() - before;
                    return self.owed.push((id, Owed::Predictions { head, rows, received }));
                };
                (head, response)
            }
        };
        if !head.keeps_alive {
            client.ignore_the_rest();
        }
        self.statistics.add_response(response.status);
        self.ready_bytes += response.body.len();
        self.owed.push((id, Owed::Ready(response.into_bytes(Some(&head)))));
    }

    fn admits(&self, head: &RequestHead) -> bool {
        !self.needs_token() || Route::is_probe(head) || self.access.admits(&head.token)
    }

    /// `None` if the request's instances have joined the batch.
    fn respond(&mut self, head: &RequestHead, body: &[u8]) -> Result<Option<Response>, Response> {
        let (name, step) = (&self.name, self.pool.weights.step());
        let value = match Route::of(head, name, step)? {
            Route::Predict => {
                let Instances { context, instances } = Instances::parse(body, self.pool.width)?;
                self.batch.push_objects(context, instances.iter().map(|instance| instance.get()));
                return Ok(None);
            }
            Route::Metrics => {
                self.pool.collect_checks(&mut self.statistics);
                let model_age = self.pool.written.elapsed().unwrap_or_default();
                let gauges = ServerGauges { step, model_age, connections: self.connections };
                return Ok(Some(self.statistics.response(&gauges)));
            }
            Route::Health => json!({"status": "alive"}),
            Route::Models => json!({"models": [name]}),
            // KServe's fields, then TensorFlow Serving's.
            Route::ModelStatus => json!({
                "name": name,
                "ready": true,
                "model_version_status": [{
                    "version": step.to_string(),
                    "state": "AVAILABLE",
                    "status": {"error_code": "OK", "error_message": ""},
                }],
            }),
            Route::Metadata => {
                let mut metadata = self.pool.metadata.clone();
                metadata["model_spec"] =
                    json!({"name": name, "signature_name": "", "version": step.to_string()});
                metadata
            }
        };
        Ok(Some(Response::json(&value)))
    }

    /// Scores the batch, and gives `send` each reply with its client.
    pub fn answer(&mut self, mut send: impl FnMut(usize, &[u8])) {
        let mut replies = self.pool.answer(&self.batch);
        for (id, owed) in self.owed.drain(..) {
            match owed {
                Owed::Ready(bytes) => send(id, &bytes),
                Owed::Lines(lines) => replies.by_ref().take(lines).for_each(|reply| match reply {
                    Ok(line) => {
                        self.statistics.line_rows += 1;
                        send(id, line);
                    }
                    Err(error) => {
                        self.statistics.line_errors += 1;
                        send(id, &error_line(&error.to_string()));
                    }
                }),
                Owed::Predictions { head, rows, received } => {
                    let response = predictions(replies.by_ref().take(rows));
                    self.statistics.http_rows += if response.status == Status::OK { rows as u64 } else { 0 };
                    self.statistics.add_response(response.status);
                    send(id, &response.into_bytes(Some(&head)));
                    self.statistics.add_latency(received.elapsed());
                }
            }
        }
        drop(replies);
        self.batch.clear();
        self.ready_bytes = 0;
    }
}

/// Takes all of `replies`. The first bad instance fails the request.
fn predictions<'a>(replies: impl Iterator<Item = Result<&'a [u8], &'a Error>>) -> Response {
    let (mut body, mut failure) = (br#"{"predictions":["#.to_vec(), None);
    for (index, reply) in replies.enumerate() {
        match reply {
            Ok(prediction) => body.extend((index > 0).then_some(&b',').into_iter().chain(prediction)),
            Err(error) => failure = failure.or(Some((index, error))),
        }
    }
    let Some((index, error)) = failure else {
        body.extend(b"]}\n");
        return Response::json_text(body);
    };
    let status = if error.kind() == ErrorKind::Input { Status::BAD_REQUEST } else { Status::FAILURE };
    Response::error(status, format!("instances[{index}]: {error}"))
}
