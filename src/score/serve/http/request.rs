//! Cuts a connection's bytes into requests.

use std::mem;

use httparse::Status::{Complete, Partial};
use httparse::{EMPTY_HEADER, Header};

use super::head::RequestHead;
use super::response::{Response, Status};

const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_HEADERS: usize = 100;
const MAX_BODY_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq)]
pub(crate) enum HttpEvent {
    /// Comes first, so that a request can be refused before its body is sent.
    Head(RequestHead),
    Request(RequestHead, Vec<u8>),
    /// Where the next request begins is unknown, so the connection must close.
    Malformed(Response),
}

/// What the next bytes should be.
#[derive(Clone, Copy, Default, PartialEq)]
enum Expected {
    #[default]
    Head,
    /// So many more bytes of a body, or of one of its chunks.
    Data {
        bytes: usize,
        is_chunk: bool,
    },
    ChunkSize,
    ChunkEnd,
    Trailers,
    Nothing,
}

#[derive(Default)]
pub(crate) struct RequestParser {
    expected: Expected,
    head: RequestHead,
    body: Vec<u8>,
}

/// How many bytes a part of a request took, and what follows it. `None` if it has not all come.
type Parsed = Result<Option<(usize, Expected)>, Response>;

impl RequestParser {
    pub fn is_between_requests(&self) -> bool {
        self.expected == Expected::Head
    }

    pub fn body_bytes(&self) -> usize {
        self.body.len()
    }

    /// Gives how many bytes it has used. The others must come again, with more if there is no event.
    pub fn next(&mut self, input: &[u8]) -> (usize, Option<HttpEvent>) {
        let mut used = 0;
        loop {
            let (rest, was) = (&input[used..], self.expected);
            // No part is looked at beyond its limit, so how the bytes arrive changes no outcome.
            let bounded = &rest[..rest.len().min(MAX_HEAD_BYTES)];
            let parsed = match was {
                Expected::Head if matches!(rest, [b'\r' | b'\n', ..]) => Ok(Some((1, was))),
                Expected::Head => self.head(bounded),
                Expected::Data { bytes, is_chunk } => Ok(self.data(rest, bytes, is_chunk)),
                Expected::ChunkSize => self.chunk_size(bounded),
                Expected::ChunkEnd => chunk_end(rest),
                Expected::Trailers => trailers(bounded),
                Expected::Nothing => {
                    let Self { head, body, .. } = mem::take(self);
                    return (used, Some(HttpEvent::Request(head, body)));
                }
            };
            match parsed {
                Ok(Some((bytes, expected))) => (used, self.expected) = (used + bytes, expected),
                Ok(None) if rest.len() < MAX_HEAD_BYTES => return (used, None),
                Ok(None) => {
                    let message = format!("the headers are longer than the limit of {MAX_HEAD_BYTES} bytes");
                    let response = Response::error(Status::HEAD_TOO_LARGE, message);
                    return (used, Some(HttpEvent::Malformed(response)));
                }
                Err(response) => return (used, Some(HttpEvent::Malformed(response))),
            }
            if was == Expected::Head && self.expected != was {
                return (used, Some(HttpEvent::Head(self.head.clone())));
            }
        }
    }

    fn head(&mut self, input: &[u8]) -> Parsed {
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let Complete(bytes) = request.parse(input).map_err(unparsed)? else { return Ok(None) };
        let (headers, is_1_1) = (&*request.headers, request.version == Some(1));
        let has =
            |name, word: &str| items(headers, name).any(|item| item.eq_ignore_ascii_case(word.as_bytes()));
        let has_only =
            |name, word: &str| items(headers, name).all(|item| item.eq_ignore_ascii_case(word.as_bytes()));
        if !has_only("expect", "100-continue") {
            return Err(Response::error(Status::EXPECTATION_FAILED, "Expect may only be 100-continue"));
        }
        if !has_only("content-encoding", "identity") {
            let message = "a compressed body is not read; send it without Content-Encoding";
            return Err(Response::error(Status::UNSUPPORTED_MEDIA, message));
        }
        let expected = body_form(headers)?;
        self.head = RequestHead {
            method: request.method.unwrap_or_default().into(),
            path: path_of(request.path.unwrap_or_default()),
            token: values(headers, "authorization").find_map(bearer_token).unwrap_or_default().into(),
            keeps_alive: !has("connection", "close") && (is_1_1 || has("connection", "keep-alive")),
            expects_continue: is_1_1 && has("expect", "100-continue") && expected != Expected::Nothing,
        };
        Ok(Some((bytes, expected)))
    }

    fn data(&mut self, input: &[u8], bytes: usize, is_chunk: bool) -> Option<(usize, Expected)> {
        let taken = bytes.min(input.len());
        self.body.extend_from_slice(&input[..taken]);
        let expected = match bytes - taken {
            0 if is_chunk => Expected::ChunkEnd,
            0 => Expected::Nothing,
            bytes => Expected::Data { bytes, is_chunk },
        };
        (taken > 0).then_some((taken, expected))
    }

    fn chunk_size(&self, input: &[u8]) -> Parsed {
        // httparse takes an empty line for the size 0.
        let has_digit = input.first().is_none_or(u8::is_ascii_hexdigit);
        match httparse::parse_chunk_size(input).ok().filter(|_| has_digit) {
            None => Err(bad_request("a chunk of the body does not begin with its size")),
            Some(Partial) => Ok(None),
            Some(Complete((bytes, 0))) => Ok(Some((bytes, Expected::Trailers))),
            Some(Complete((_, size))) if size > (MAX_BODY_BYTES - self.body.len()) as u64 => Err(too_large()),
            Some(Complete((bytes, size))) => {
                Ok(Some((bytes, Expected::Data { bytes: size as usize, is_chunk: true })))
            }
        }
    }
}

/// Whatever a proxy might frame otherwise is refused.
fn body_form(headers: &[Header<'_>]) -> Result<Expected, Response> {
    let [codings, lengths] =
        ["transfer-encoding", "content-length"].map(|name| items(headers, name).collect::<Vec<_>>());
    match (&codings[..], &lengths[..]) {
        ([], []) => Ok(Expected::Nothing),
        ([coding], []) if coding.eq_ignore_ascii_case(b"chunked") => Ok(Expected::ChunkSize),
        ([], [length, others @ ..]) if is_number(length) && others.iter().all(|other| other == length) => {
            match String::from_utf8_lossy(length).parse() {
                Ok(0) => Ok(Expected::Nothing),
                Ok(bytes @ ..=MAX_BODY_BYTES) => Ok(Expected::Data { bytes, is_chunk: false }),
                _ => Err(too_large()),
            }
        }
        _ => Err(bad_request("give either one number as Content-Length, or Transfer-Encoding: chunked")),
    }
}

fn is_number(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

fn chunk_end(input: &[u8]) -> Parsed {
    match input {
        [] | [b'\r'] => Ok(None),
        [b'\r', b'\n', ..] => Ok(Some((2, Expected::ChunkSize))),
        _ => Err(bad_request("a chunk of the body is longer than its size says")),
    }
}

fn trailers(input: &[u8]) -> Parsed {
    match httparse::parse_headers(input, &mut [EMPTY_HEADER; MAX_HEADERS]).map_err(unparsed)? {
        Complete((bytes, _)) => Ok(Some((bytes, Expected::Nothing))),
        Partial => Ok(None),
    }
}

fn values<'a>(headers: &'a [Header<'_>], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value)
}

/// The items of a header that is a list.
fn items<'a>(headers: &'a [Header<'_>], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    values(headers, name).flat_map(|value| value.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

fn bearer_token(value: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = value.split_at_checked("bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token)
}

/// A proxy may send a whole URL, and some clients escape the colon of `:predict`.
fn path_of(target: &str) -> String {
    let target = target.split('?').next().unwrap_or_default();
    let path = match target.split_once("://") {
        Some((_, rest)) if !target.starts_with('/') => rest.find('/').map_or("/", |slash| &rest[slash..]),
        _ => target,
    };
    path.replace("%3A", ":").replace("%3a", ":")
}

fn unparsed(error: httparse::Error) -> Response {
    if error == httparse::Error::TooManyHeaders {
        let message = format!("the request has more than the limit of {MAX_HEADERS} headers");
        return Response::error(Status::HEAD_TOO_LARGE, message);
    }
    bad_request(&format!("this is not an HTTP/1.1 request ({error}); the port speaks neither TLS nor HTTP/2"))
}

fn bad_request(message: &str) -> Response {
    Response::error(Status::BAD_REQUEST, message)
}

fn too_large() -> Response {
    let message =
        format!("the body is longer than the limit of {MAX_BODY_BYTES} bytes; send fewer instances");
    Response::error(Status::TOO_LARGE, message)
}
