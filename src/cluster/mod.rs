//! Servers, the coordinator, and the client through which a trainer reaches them.

pub(crate) mod role;
