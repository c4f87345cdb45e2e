//! What sculler needs from the operating system, beyond the standard library.

mod arena;
mod atomic_file;
#[cfg(unix)]
mod bus_errors;
#[cfg(target_os = "linux")]
mod direct_io;
mod folder_lock;
mod mapped_file;
mod region;
mod scratch_file;
mod small_file;
mod stop;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::io;

pub(crate) use arena::{Arena, ArenaSlice};
pub(crate) use atomic_file::{AtomicFile, create_folders, move_file};
pub(crate) use folder_lock::FolderLock;
pub(crate) use mapped_file::{FileStamp, MappedFile};
pub(crate) use region::Region;
pub(crate) use scratch_file::{SCRATCH_ALIGNMENT, ScratchFile};
pub(crate) use small_file::{read_small_file, read_small_text};
pub(crate) use stop::{request_stop, stop_requested};
pub(crate) use system::{
    catch_stop_signals, host_name, init, is_open_for_writing, set_listen_backlog, terminal_width,
    total_memory_bytes,
};

/// Bytes that are fit for secrets.
pub(crate) fn random_bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    system::fill_random(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_bytes_differ_each_time() {
        assert_ne!(random_bytes::<32>().unwrap(), random_bytes::<32>().unwrap());
    }

    #[test]
    fn the_machine_describes_itself() {
        init();
        assert!(total_memory_bytes().unwrap() > 100 << 20);
        assert!(!host_name().is_empty() && !host_name().contains('\0'));
    }
}
