//! What the server needs of a request's line and headers.

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RequestHead {
    pub method: String,
    /// Without a query.
    pub path: String,
    /// From `Authorization: Bearer`.
    pub token: Vec<u8>,
    pub keeps_alive: bool,
    /// The client sends its body only after `100 Continue`.
    pub expects_continue: bool,
}
