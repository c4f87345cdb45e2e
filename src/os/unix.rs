//! The Unix side of `os`.

use std::ffi::{CStr, c_int};
use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::ptr::{self, NonNull};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// The usual 1,024 open files are too few for a server. More than this slows some child processes.
const OPEN_FILES: libc::rlim_t = 65_536;

/// Call it first in `main`, before any other thread starts.
pub(crate) fn init() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    tune_glibc();
    // A write past `ulimit -f` then fails as on a full disk, instead of killing the process.
    // SAFETY: ignoring a signal installs no code.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a valid pointer to a live struct.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min(OPEN_FILES));
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn tune_glibc() {
    // Buffers of a few megabytes come and go with each step. Handing them back to the kernel
    // would cost a page fault for every 4 KB of the next one.
    // SAFETY: mallopt only sets thresholds of the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 8 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
    // A static glibc would still load the host's name-lookup plug-ins, and crash in those of another version.
    #[cfg(target_feature = "crt-static")]
    {
        use std::ffi::c_char;
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: both arguments are static C strings, and no lookup is under way.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}

/// From now on SIGINT, SIGTERM and SIGHUP only set `stop_requested`. A later, separate one ends the process.
pub(crate) fn catch_stop_signals() {
    extern "C" fn on_signal(signal: c_int) {
        if super::stop::note_signal() {
            // SAFETY: _exit may be called from a signal handler.
            unsafe { libc::_exit(128 + signal) }
        }
    }
    let handler = on_signal as extern "C" fn(c_int) as libc::sighandler_t;
    // SAFETY: the handler uses only atomics, the clock and _exit.
    unsafe {
        libc::signal(libc::SIGINT, handler);
        libc::signal(libc::SIGTERM, handler);
        // Under nohup a hang-up stays ignored.
        if libc::signal(libc::SIGHUP, libc::SIG_IGN) != libc::SIG_IGN {
            libc::signal(libc::SIGHUP, handler);
        }
    }
}

fn system_value(name: c_int) -> Option<u64> {
    // SAFETY: sysconf takes any name, and returns -1 for one that it does not know.
    unsafe { libc::sysconf(name) }.try_into().ok()
}

/// The most memory that this process may use: the machine's, unless its container, batch job or `ulimit` allows less.
pub(crate) fn total_memory_bytes() -> Option<u64> {
    let machine = system_value(libc::_SC_PHYS_PAGES)? * system_value(libc::_SC_PAGESIZE)?;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let of_groups = groups.lines().filter_map(|line| group_limit(Path::new("/sys/fs/cgroup"), line));
    let of_process = [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the call writes one live struct.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur
    });
    of_groups.chain(of_process).chain([machine]).min()
}

/// The lowest memory limit on the control group that a line of /proc/self/cgroup names, or above it.
fn group_limit(root: &Path, line: &str) -> Option<u64> {
    let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
    let file = match controllers {
        "" => "memory.max",
        _ if controllers.split(',').any(|name| name == "memory") => "memory.limit_in_bytes",
        _ => return None,
    };
    let limit =
        |group| fs::read_to_string(root.join(controllers).join(group).join(file)).ok()?.trim().parse().ok();
    Path::new(group).ancestors().filter_map(limit).min()
}

/// Lets so many connections wait to be accepted, up to the system's own limit (`net.core.somaxconn` on Linux).
pub(crate) fn set_listen_backlog(listener: &TcpListener, connections: usize) -> io::Result<()> {
    // SAFETY: the descriptor is an open socket. On one that already listens, the call only sets the queue's length.
    let status = unsafe { libc::listen(listener.as_raw_fd(), connections.try_into().unwrap_or(c_int::MAX)) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The columns of the terminal on standard error, if there is one.
pub(crate) fn terminal_width() -> Option<usize> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request writes one winsize.
    let is_terminal = unsafe { libc::ioctl(libc::STDERR_FILENO, libc::TIOCGWINSZ, &mut size) } == 0;
    // A terminal whose size nobody has set reports zero.
    is_terminal.then_some(if size.ws_col == 0 { 80 } else { size.ws_col.into() })
}

pub(crate) fn host_name() -> String {
    let mut name = [0u8; 257];
    // SAFETY: the call writes at most the given length, which leaves the last zero in place.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// Needs no /dev, which an empty container lacks.
pub(super) fn fill_random(bytes: &mut [u8]) -> io::Result<()> {
    for chunk in bytes.chunks_mut(256) {
        // SAFETY: the call writes exactly the chunk, which is within its limit of 256 bytes.
        if unsafe { libc::getentropy(chunk.as_mut_ptr().cast(), chunk.len()) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

pub(super) fn map_pages(bytes: usize) -> Option<NonNull<u8>> {
    let page = system_value(libc::_SC_PAGESIZE)? as usize;
    let bytes = bytes.checked_next_multiple_of(page)?;
    // A huge page must be aligned to its size, so map more and trim both ends.
    let align = if bytes >= HUGE_PAGE_BYTES { HUGE_PAGE_BYTES } else { page };
    let slack = align - page;
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, and the trimmed and advised ranges are whole pages inside it.
    unsafe {
        let mapped = libc::mmap(ptr::null_mut(), bytes.checked_add(slack)?, access, kind, -1, 0);
        if mapped == libc::MAP_FAILED {
            return None;
        }
        let lead = mapped.addr().next_multiple_of(align) - mapped.addr();
        let start = mapped.byte_add(lead);
        for (end, excess) in [(mapped, lead), (start.byte_add(bytes), slack - lead)] {
            if excess > 0 {
                libc::munmap(end, excess);
            }
        }
        #[cfg(target_os = "linux")]
        if align == HUGE_PAGE_BYTES {
            libc::madvise(start, bytes, libc::MADV_HUGEPAGE);
        }
        NonNull::new(start.cast())
    }
}

/// # Safety
/// The arguments are those of one `map_pages` call, whose memory is no longer in use.
pub(super) unsafe fn unmap_pages(start: NonNull<u8>, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start.as_ptr().cast(), bytes) };
}

/// Renames a synced file, and makes the new name survive a power cut.
pub(super) fn replace(_file: File, from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_name(to)
}

/// Syncs the folder that holds this name.
pub(super) fn sync_name(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // Some network and user-space file systems cannot sync a folder, and a drop box cannot be opened.
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported | PermissionDenied) => Ok(()),
        result => result,
    }
}

/// Gives a new file the owner and the mode of the one that it will replace, as far as the system allows:
/// only root may give a file away, and some file systems have no modes.
pub(super) fn inherit_access(file: &File, old: &fs::Metadata, stays_writable: bool) {
    let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
    let _ =
        file.set_permissions(fs::Permissions::from_mode(old.mode() | if stays_writable { 0o200 } else { 0 }));
}

pub(super) fn make_private(options: &mut fs::OpenOptions) {
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
}

/// Whether the path still names this open file.
pub(super) fn has_name(file: &File, path: &Path) -> bool {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    fs::metadata(path).is_ok_and(|named| file.metadata().is_ok_and(|open| identity(open) == identity(named)))
}

/// Whether a process on this machine is known to be writing the file. Only Linux tells, and only its owner.
pub(crate) fn is_open_for_writing(path: &Path) -> bool {
    #[cfg(target_os = "linux")]
    if let Ok(file) = File::open(path) {
        const F_SETSIG: c_int = 10;
        const NFS_AND_SMB: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
        let descriptor = file.as_raw_fd();
        // A read lease is refused while there is a writer, and ends when the file is closed.
        // A writer that comes in between raises a signal, so that is set to one that is ignored.
        // SAFETY: the descriptor is open, and `statfs` is plain data that the call fills in.
        return unsafe {
            let mut system: libc::statfs = std::mem::zeroed();
            libc::fstatfs(descriptor, &mut system) == 0
                // Network file systems refuse leases for reasons of their own.
                && !NFS_AND_SMB.contains(&(system.f_type as u32))
                && libc::fcntl(descriptor, F_SETSIG, libc::SIGURG) == 0
                && libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK) != 0
                && io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
        };
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_enclosing_group_sets_the_memory_limit() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("memory.max", "9000\n"),
            ("job/memory.max", "5000\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/old/memory.limit_in_bytes", "700\n"),
            ("cpu,memory/memory.limit_in_bytes", "800\n"),
        ];
        for (file, text) in files {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(group_limit(root.path(), "0::/job/step"), Some(5000));
        assert_eq!(group_limit(root.path(), "0::/"), Some(9000));
        assert_eq!(group_limit(root.path(), "4:memory:/old"), Some(700));
        assert_eq!(group_limit(root.path(), "4:cpu,memory:/hidden/by/the/container"), Some(800));
        assert_eq!(group_limit(root.path(), "3:cpu:/old"), None);
    }
}
