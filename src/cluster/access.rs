//! Who may connect: the shared secret, and the rule for listening off loopback.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::Path;
use std::sync::OnceLock;
use std::{env, io};

use hmac_sha256::HMAC;

use crate::error::{Error, Result};
use crate::os;

const MAX_TOKEN_BYTES: usize = 16 << 10;
static INHERITED_TOKEN: OnceLock<String> = OnceLock::new();

#[derive(Clone, Default)]
pub(crate) struct Access {
    token: Option<String>,
    insecure: bool,
}

impl Access {
    /// The token comes from the file, or else from `SCULLER_TOKEN`. Space around it does not count.
    pub fn new(token_file: Option<&Path>, insecure: bool) -> Result<Self> {
        let token = match token_file {
            Some(path) => {
                let at = |why: String| Error::input(why).at(format_args!("--token-file {}", path.display()));
                let token =
                    os::read_small_text(path, MAX_TOKEN_BYTES).map_err(|error| at(error.to_string()))?;
                if token.trim().is_empty() {
                    return Err(at("the file is empty; put a long random secret in it".into()));
                }
                token
            }
            None => INHERITED_TOKEN.get().cloned().unwrap_or_else(|| {
                env::var_os("SCULLER_TOKEN").unwrap_or_default().to_string_lossy().into_owned()
            }),
        };
        Ok(Self::with_token(&token, insecure))
    }

    /// Puts the token of the `launch` that started this process in the place of `SCULLER_TOKEN`. It may be empty.
    pub fn inherit(token: String) {
        INHERITED_TOKEN.get_or_init(|| token);
    }

    pub fn with_token(token: &str, insecure: bool) -> Self {
        Self { token: Some(token.trim().into()).filter(|token: &String| !token.is_empty()), insecure }
    }

    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// Whether a line that a client sent is the token.
    pub fn admits(&self, line: &[u8]) -> bool {
        // Comparing MACs takes the same time wherever the first difference lies.
        self.checks(&[], &HMAC::mac([], line.trim_ascii()))
    }

    pub(super) fn proof(&self, challenge: &[u8]) -> [u8; 32] {
        HMAC::mac(challenge, self.token.as_deref().unwrap_or_default())
    }

    pub(super) fn checks(&self, challenge: &[u8], proof: &[u8; 32]) -> bool {
        HMAC::verify(challenge, self.token.as_deref().unwrap_or_default(), proof)
    }

    /// Binds this address and no other.
    pub fn listen(&self, address: &str) -> Result<TcpListener> {
        let resolved: Vec<SocketAddr> = address
            .to_socket_addrs()
            .map_err(|error| Error::input(format!("cannot listen on {address}: {error}; give HOST:PORT")))?
            .collect();
        if !self.has_token() && !self.insecure && resolved.iter().any(|at| !at.ip().is_loopback()) {
            return Err(Error::input(format!(
                "{address} can be reached from other hosts, so it needs a token: give --token-file or set \
                 SCULLER_TOKEN. On a network that you trust, --insecure does without"
            )));
        }
        let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
        for at in resolved {
            match TcpListener::bind(at) {
                Ok(listener) => return Ok(listener),
                // Another address of the same name would hide the clash, and split the job's peers.
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    return Err(Error::failure(format!(
                        "cannot listen on {address}: the port is in use. Stop what holds it, or pick another"
                    )));
                }
                Err(error) => failure = error,
            }
        }
        Err(Error::failure(format!(
            "cannot listen on {address}: {failure}. If that is not an address of this host, give one with --listen"
        )))
    }
}
