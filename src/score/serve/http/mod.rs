//! HTTP/1.1 for scoring, from bytes to instances. Nothing here touches a socket or a model.

mod head;
mod instances;
mod request;
mod response;
mod routes;

pub(super) use head::RequestHead;
pub(super) use instances::Instances;
pub(super) use request::{HttpEvent, RequestParser};
pub(super) use response::{CONTINUE, Response, Status};
pub(super) use routes::Route;
