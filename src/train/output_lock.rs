//! Keeps two live jobs from writing their models into one `--out`.

use std::path::Path;

use crate::cluster::role::{self, Role};
use crate::error::{Error, Result};
use crate::os::{self, FolderLock};

/// The processes of one job share the lock. So a trainer may replace an old copy of itself that has frozen.
pub(super) fn lock_output(out: &Path, role: &Role) -> Result<FolderLock> {
    let folder = out.display();
    let lock = os::create_folders(out).and_then(|()| FolderLock::take(out, "job", &job_name(role)?));
    match lock
        .map_err(|error| Error::input(format!("cannot write in {folder}: {error}; give another --out")))?
    {
        Some(lock) => Ok(lock),
        None => Err(Error::input(format!(
            "another running job writes to {folder}; wait for it, or give another --out"
        ))),
    }
}

/// A cluster goes by its coordinator's address, which no two live jobs share.
fn job_name(role: &Role) -> std::io::Result<Vec<u8>> {
    let address = match role {
        Role::Local { .. } => return os::random_bytes::<8>().map(Vec::from),
        Role::Listed { endpoints, .. } => &endpoints[0],
        // A PaddleJob's pods know the coordinator by different names.
        Role::Rendezvous(role) => role.job.as_ref().unwrap_or(&role.coordinator),
    };
    let address = address.to_ascii_lowercase();
    // Hosts that share a disk each have a loopback of their own.
    let name = match role::split(&address) {
        (host, port) if host.starts_with("127.") || ["localhost", "[::1]"].contains(&host) => {
            role::join(&os::host_name(), port)
        }
        _ => address,
    };
    Ok(name.into())
}
