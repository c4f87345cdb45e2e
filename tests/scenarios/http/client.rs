//! An HTTP client that sends exactly the bytes that it is given.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::support::DEADLINE;

pub const PREDICT: &str = "/v1/models/default:predict";

pub struct HttpClient(pub BufReader<TcpStream>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

pub fn post_text(path: &str, headers: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nHost: test\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

impl HttpClient {
    pub fn connect(endpoint: &str) -> Self {
        let stream = TcpStream::connect(endpoint).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// `None` if the server has closed the connection.
    pub fn head(&mut self) -> Option<Reply> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if self.0.read_line(&mut head).unwrap() == 0 {
                assert_eq!(head, "");
                return None;
            }
        }
        let status = head.strip_prefix("HTTP/1.1 ").unwrap()[..3].parse().unwrap();
        Some(Reply { status, head: head.to_lowercase(), body: String::new() })
    }

    pub fn next(&mut self) -> Option<Reply> {
        let mut reply = self.head()?;
        let length = reply.head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let length = length.map_or(0, |length| length.parse().unwrap());
        assert_eq!(self.0.by_ref().take(length).read_to_string(&mut reply.body).unwrap() as u64, length);
        Some(reply)
    }

    pub fn reply(&mut self) -> Reply {
        self.next().expect("the server hung up")
    }

    pub fn get(&mut self, path: &str) -> Reply {
        self.send(format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n")).reply()
    }

    pub fn predict(&mut self, body: impl ToString) -> Reply {
        self.send(post_text(PREDICT, "", &body.to_string())).reply()
    }
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(self.status == 200 && self.head.contains("content-type: application/json"), "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    /// The predictions as `predict` prints them.
    #[track_caller]
    pub fn lines(&self) -> String {
        fn text(value: &Value) -> String {
            match value {
                Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
                Value::Object(targets) => targets.values().map(text).collect::<Vec<_>>().join("\t"),
                number => (number.as_f64().unwrap() as f32).to_string(),
            }
        }
        self.json()["predictions"].as_array().unwrap().iter().map(|row| text(row) + "\n").collect()
    }

    #[track_caller]
    pub fn refused(&self, status: u16, reason: &str) {
        let body: Value = serde_json::from_str(&self.body).unwrap();
        assert!(self.status == status && body["error"].as_str().unwrap().contains(reason), "{self:?}");
    }
}
