//! The hosts file, and which process runs on which of its hosts.

use std::net::IpAddr;
use std::path::Path;

use crate::cluster::role::{self, MAX_SERVERS, MAX_TRAINERS, RoleKind};
use crate::error::{Error, Result};
use crate::os;

const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq)]
pub(super) struct Host {
    /// `NAME` or `USER@NAME`, as ssh takes it.
    pub login: String,
    role: RoleKind,
    /// It gets a process only when another host stays away.
    pub is_spare: bool,
}

impl Host {
    /// The name by which the other hosts reach it.
    pub fn name(&self) -> &str {
        self.login.rsplit('@').next().unwrap_or_default()
    }

    pub fn may_run(&self, kind: RoleKind) -> bool {
        self.role == kind || self.role == RoleKind::Both
    }
}

/// The host of each process; `None` is this machine.
pub(super) struct Placement<'a> {
    pub servers: Vec<Option<&'a Host>>,
    pub trainers: Vec<Option<&'a Host>>,
}

pub(super) fn read(path: &Path) -> Result<Vec<Host>> {
    let text = os::read_small_text(path, MAX_FILE_BYTES);
    let text = text.map_err(|error| Error::input(format!("cannot read the hosts file: {error}")));
    let hosts = text.and_then(|text| parse(&text));
    hosts.map_err(|error| error.at(path.display()))
}

fn parse(text: &str) -> Result<Vec<Host>> {
    let mut hosts = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let refuse = |why: &str| Error::input(format!("line {}: {:?}: {why}", index + 1, line.trim()));
        let words: Vec<&str> = line.split('#').next().unwrap_or_default().split_whitespace().collect();
        let is_spare = words.len() > 1 && words.last().is_some_and(|word| word.eq_ignore_ascii_case("spare"));
        let (login, role) = match words[..words.len() - usize::from(is_spare)] {
            [] => continue,
            [login] => (login, RoleKind::Both),
            [login, role] => (login, role.parse().map_err(|why: String| refuse(&why))?),
            _ => return Err(refuse("a line is `HOST [pserver|trainer|both] [spare]`")),
        };
        let host = Host { login: login.into(), role, is_spare };
        // Nothing may pass that ssh would take for an option, or scp for a path.
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.@:".contains(c);
        if login.starts_with(['-', '@']) || host.name().is_empty() || !login.chars().all(plain) {
            return Err(refuse("a host is a name or an address, with `USER@` before it if need be"));
        }
        if host.name().contains(':') && host.name().parse::<IpAddr>().is_err() {
            return Err(refuse(
                "a host has no port here; set the servers' with --port, and ssh's in its configuration",
            ));
        }
        hosts.push(host);
    }
    Ok(hosts)
}

/// Assigns the processes round-robin to the hosts that may run them; by default, one to each.
pub(super) fn place(
    hosts: &[Host],
    servers: Option<usize>,
    trainers: Option<usize>,
) -> Result<Placement<'_>> {
    let assign = |what: &str, wanted: Option<usize>, limit: usize, fits: fn(RoleKind) -> bool| {
        let fit: Vec<_> = hosts.iter().filter(|host| fits(host.role) && !host.is_spare).map(Some).collect();
        if fit.is_empty() {
            return Err(Error::input(format!("the hosts file has no host for {what}")));
        }
        let count = role::count(what, wanted.unwrap_or(fit.len()), limit)?;
        Ok(fit.into_iter().cycle().take(count).collect())
    };
    Ok(Placement {
        servers: assign("servers", servers, MAX_SERVERS, RoleKind::serves)?,
        trainers: assign("trainers", trainers, MAX_TRAINERS, RoleKind::trains)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_are_assigned_to_the_hosts_that_may_run_them() {
        let hosts =
            parse("# the rack\r\nme@a PServer\r\n\r\n b # any\nfd00::1\ttrainer\nc Spare\nd pserver spare")
                .unwrap();
        let names = |hosts: &[Option<&Host>]| {
            hosts.iter().flatten().map(|host| host.name()).collect::<Vec<_>>().join(" ")
        };
        let placement = place(&hosts, Some(3), None).unwrap();
        assert_eq!(
            (names(&placement.servers), names(&placement.trainers)),
            ("a b a".into(), "b fd00::1".into())
        );
        assert!(place(&hosts[..1], None, None).is_err_and(|error| error.to_string().contains("trainers")));
        assert_eq!(role::listen_address("a:7"), "0.0.0.0:7");
        assert_eq!(role::listen_address("[fd00::1]:7"), "[fd00::1]:7");
    }

    #[test]
    fn a_line_that_is_no_host_is_refused_with_its_number() {
        for line in ["-oProxyCommand=x", "a;b", "a:22", "me@", "a slots=4", "a both 2"] {
            assert!(parse(&format!("ok\n{line}")).unwrap_err().to_string().starts_with("line 2"), "{line}");
        }
    }
}
