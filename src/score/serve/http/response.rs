//! A response, and its bytes.

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use serde_json::{Value, json};

use super::head::RequestHead;

pub(crate) const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(pub u16, &'static str);

impl Status {
    pub const OK: Self = Self(200, "OK");
    pub const BAD_REQUEST: Self = Self(400, "Bad Request");
    pub const UNAUTHORIZED: Self = Self(401, "Unauthorized");
    pub const NOT_FOUND: Self = Self(404, "Not Found");
    pub const WRONG_METHOD: Self = Self(405, "Method Not Allowed");
    pub const TIMEOUT: Self = Self(408, "Request Timeout");
    pub const TOO_LARGE: Self = Self(413, "Content Too Large");
    pub const UNSUPPORTED_MEDIA: Self = Self(415, "Unsupported Media Type");
    pub const EXPECTATION_FAILED: Self = Self(417, "Expectation Failed");
    pub const TOO_MANY_REQUESTS: Self = Self(429, "Too Many Requests");
    pub const HEAD_TOO_LARGE: Self = Self(431, "Request Header Fields Too Large");
    pub const FAILURE: Self = Self(500, "Internal Server Error");
}

#[derive(Debug, PartialEq)]
pub(crate) struct Response {
    pub status: Status,
    content_type: &'static str,
    /// Further header lines, each with its line end.
    headers: String,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(content_type: &'static str, body: Vec<u8>) -> Self {
        Self { status: Status::OK, content_type, headers: String::new(), body }
    }

    pub fn json_text(body: Vec<u8>) -> Self {
        Self::new("application/json", body)
    }

    pub fn json(value: &Value) -> Self {
        Self::json_text(format!("{value}\n").into_bytes())
    }

    pub fn error(status: Status, message: impl Into<String>) -> Self {
        Self { status, ..Self::json(&json!({"error": message.into()})) }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// Without a request to answer, it closes the connection.
    pub fn into_bytes(self, request: Option<&RequestHead>) -> Vec<u8> {
        let Self { status: Status(code, reason), content_type, headers, body } = self;
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&Timestamp::now()).unwrap_or_default();
        let connection = if request.is_some_and(|head| head.keeps_alive) { "keep-alive" } else { "close" };
        let mut bytes = format!(
            "HTTP/1.1 {code} {reason}\r\nDate: {date}\r\nContent-Type: {content_type}\r\n\
             Content-Length: {}\r\nConnection: {connection}\r\n{headers}\r\n",
            body.len()
        )
        .into_bytes();
        if request.is_none_or(|head| head.method != "HEAD") {
            bytes.extend(body);
        }
        bytes
    }
}
