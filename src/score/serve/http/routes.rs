//! The routes of TensorFlow Serving's REST API and of KServe's V1 protocol.

use super::head::RequestHead;
use super::response::{Response, Status};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Health,
    Metrics,
    Models,
    ModelStatus,
    Metadata,
    Predict,
}

impl Route {
    /// Probes carry no token.
    pub fn is_probe(head: &RequestHead) -> bool {
        // KServe's client asks `/` whether the server is alive.
        matches!(&*head.path, "/healthz" | "/") && matches!(&*head.method, "GET" | "HEAD")
    }

    /// `name` and `version` are those of the model that is served.
    pub fn of(head: &RequestHead, name: &str, version: u64) -> Result<Self, Response> {
        let route = match &*head.path {
            "/healthz" | "/" => Self::Health,
            "/metrics" => Self::Metrics,
            "/v1/models" | "/v1/models/" => Self::Models,
            path => {
                Self::of_model(path, name, version).map_err(|why| Response::error(Status::NOT_FOUND, why))?
            }
        };
        let methods = if route == Self::Predict { "POST" } else { "GET, HEAD" };
        if !methods.split(", ").any(|method| method == head.method) {
            let message = format!("{} takes {methods}", head.path);
            return Err(Response::error(Status::WRONG_METHOD, message).with_header("Allow", methods));
        }
        Ok(route)
    }

    fn of_model(path: &str, name: &str, version: u64) -> Result<Self, String> {
        let unknown = || format!("there is no route {path}; to score, POST to /v1/models/{name}:predict");
        let rest = path.strip_prefix("/v1/models/").ok_or_else(unknown)?;
        let (asked, mut rest) = split_segment(rest);
        if asked != name {
            return Err(format!("there is no model {asked:?}; this server has {name:?}"));
        }
        if let Some((asked, after)) = rest.strip_prefix("/versions/").map(split_segment) {
            if asked.parse() != Ok(version) {
                return Err(format!("model {name:?} has no version {asked:?}; it is at version {version}"));
            }
            rest = after;
        }
        match rest {
            "" | "/" => Ok(Self::ModelStatus),
            "/metadata" => Ok(Self::Metadata),
            ":predict" => Ok(Self::Predict),
            _ => Err(unknown()),
        }
    }
}

fn split_segment(path: &str) -> (&str, &str) {
    path.split_at(path.find(['/', ':']).unwrap_or(path.len()))
}
