//! Endpoints as text.

use std::fmt;
use std::net::IpAddr;

use super::types::{MAX_SERVERS, count};
use crate::error::{Error, Result};

/// The endpoints of a comma-separated list.
pub(crate) fn endpoints(list: &str) -> Result<Vec<String>> {
    let all: Vec<String> = items(list).map(endpoint).collect::<Result<_>>()?;
    count("servers", all.len(), MAX_SERVERS)?;
    for (index, one) in all.iter().enumerate() {
        if all[..index].iter().any(|other| other.eq_ignore_ascii_case(one)) {
            let message = format!("{one} is listed twice; each server needs an endpoint of its own");
            return Err(Error::input(message));
        }
    }
    Ok(all)
}

pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

pub(super) fn endpoint(text: &str) -> Result<String> {
    address(text, 1)
}

/// Checks the form `HOST:PORT`. The name is resolved later, and again at each reconnection.
pub(super) fn address(text: &str, lowest_port: u16) -> Result<String> {
    let text = text.trim();
    let is_valid = text.rsplit_once(':').is_some_and(|(host, port)| {
        let bracketed = host.starts_with('[') && host.ends_with(']');
        let plain = !host.is_empty() && !host.contains(|c: char| ":/,".contains(c) || c.is_whitespace());
        (bracketed || plain) && port.parse::<u16>().is_ok_and(|port| port >= lowest_port)
    });
    if !is_valid {
        return Err(Error::input(format!(
            "{text:?} is not HOST:PORT, as in 10.0.0.5:6000, node1:6000 or [::1]:6000"
        )));
    }
    Ok(text.to_owned())
}

/// Joins a host and a port, bracketing an IPv6 address.
pub(crate) fn join(host: &str, port: impl fmt::Display) -> String {
    if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

/// The address for a server to bind. A name often means a loopback address on its own host, or the address of a
/// gateway, or nothing yet, so a server that goes by name listens on every interface.
pub(crate) fn listen_address(endpoint: &str) -> String {
    let (host, port) = split(endpoint);
    let is_address = host.starts_with('[') || host.parse::<IpAddr>().is_ok();
    if is_address || host == "localhost" { endpoint.into() } else { join("0.0.0.0", port) }
}

/// The host and the port of an endpoint.
pub(crate) fn split(endpoint: &str) -> (&str, &str) {
    endpoint.rsplit_once(':').unwrap_or((endpoint, ""))
}
