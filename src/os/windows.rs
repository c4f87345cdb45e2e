//! The Windows side of `os`.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::thread;
use std::time::Duration;

use windows_sys::Win32::Security::Authentication::Identity::RtlGenRandom;
use windows_sys::Win32::System::{Console, Memory, SystemInformation};
use windows_sys::core::BOOL;

const SHARING_VIOLATION: i32 = 32;

/// Call it first in `main`. Lets the console understand the progress bar's escape codes.
pub(crate) fn init() {
    for stream in [Console::STD_OUTPUT_HANDLE, Console::STD_ERROR_HANDLE] {
        let mut mode = 0;
        // SAFETY: the calls fail harmlessly on a handle that is no console.
        unsafe {
            let handle = Console::GetStdHandle(stream);
            if Console::GetConsoleMode(handle, &mut mode) != 0 {
                Console::SetConsoleMode(handle, mode | Console::ENABLE_VIRTUAL_TERMINAL_PROCESSING);
            }
        }
    }
}

/// From now on Ctrl-C and Ctrl-Break only set `stop_requested`. A later, separate one ends the process.
pub(crate) fn catch_stop_signals() {
    extern "system" fn on_event(event: u32) -> BOOL {
        let insists = super::stop::note_signal();
        // When the console closes, Windows ends the process as soon as this handler returns.
        if event >= Console::CTRL_CLOSE_EVENT {
            thread::sleep(Duration::from_secs(20));
        }
        (!insists).into()
    }
    // A handler that is added twice is also called twice.
    static ADDED: std::sync::Once = std::sync::Once::new();
    ADDED.call_once(|| {
        // SAFETY: the handler is a plain function, which runs on a thread of its own.
        unsafe { Console::SetConsoleCtrlHandler(Some(on_event), 1) };
    });
}

/// The most memory that this process may use.
pub(crate) fn total_memory_bytes() -> Option<u64> {
    let mut status = SystemInformation::MEMORYSTATUSEX::default();
    status.dwLength = size_of_val(&status) as u32;
    // SAFETY: the struct is live and states its own size.
    let is_known = unsafe { SystemInformation::GlobalMemoryStatusEx(&mut status) } != 0;
    // The second is the commit limit, of the system or of this process if that is lower.
    is_known.then_some(status.ullTotalPhys.min(status.ullTotalPageFile))
}

/// Windows ignores a new length for a socket that already listens, so the queue stays as it is.
pub(crate) fn set_listen_backlog(_listener: &std::net::TcpListener, _connections: usize) -> io::Result<()> {
    Ok(())
}

/// The columns of the terminal on standard error, if there is one.
pub(crate) fn terminal_width() -> Option<usize> {
    let mut info = Console::CONSOLE_SCREEN_BUFFER_INFO::default();
    // SAFETY: the call writes one struct, and fails harmlessly on a handle that is no console.
    if unsafe { Console::GetConsoleScreenBufferInfo(io::stderr().as_raw_handle(), &mut info) } == 0 {
        // Git Bash's terminal is a pipe, of unknown width.
        return io::stderr().is_terminal().then_some(80);
    }
    usize::try_from(info.srWindow.Right - info.srWindow.Left + 1).ok()
}

pub(crate) fn host_name() -> String {
    let mut name = [0u16; 257];
    let mut len = name.len() as u32;
    let kind = SystemInformation::ComputerNameDnsHostname;
    // SAFETY: the call writes at most `len` units.
    let known = unsafe { SystemInformation::GetComputerNameExW(kind, name.as_mut_ptr(), &mut len) } != 0;
    String::from_utf16_lossy(&name[..if known { len as usize } else { 0 }])
}

pub(super) fn fill_random(bytes: &mut [u8]) -> io::Result<()> {
    let len = bytes.len().try_into().map_err(io::Error::other)?;
    // SAFETY: the call writes exactly `len` bytes.
    let filled = unsafe { RtlGenRandom(bytes.as_mut_ptr().cast(), len) };
    if filled { Ok(()) } else { Err(io::Error::other("Windows gave no random bytes")) }
}

/// Large pages need a privilege that users seldom hold, so these are ordinary ones.
pub(super) fn map_pages(bytes: usize) -> Option<NonNull<u8>> {
    let kind = Memory::MEM_RESERVE | Memory::MEM_COMMIT;
    // SAFETY: the call only makes a new mapping.
    NonNull::new(unsafe { Memory::VirtualAlloc(ptr::null(), bytes, kind, Memory::PAGE_READWRITE) }.cast())
}

/// # Safety
/// The arguments are those of one `map_pages` call, whose memory is no longer in use.
pub(super) unsafe fn unmap_pages(start: NonNull<u8>, _bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { Memory::VirtualFree(start.as_ptr().cast(), 0, Memory::MEM_RELEASE) };
}

/// Renames a synced file, and makes the new name survive a power cut.
pub(super) fn replace(file: File, from: &Path, to: &Path) -> io::Result<()> {
    // Here a lock keeps readers out too.
    let _ = file.unlock();
    rename(from, to)?;
    // A folder cannot be synced. Flushing the file writes out the journal, which holds its new name.
    file.sync_all()
}

/// The journal is written in order, so a new folder is on disk once a file in it is.
pub(super) fn sync_name(_path: &Path) -> io::Result<()> {
    Ok(())
}

/// Windows has no modes: a new file gets the access list of its folder.
pub(super) fn inherit_access(_file: &File, _old: &fs::Metadata, _stays_writable: bool) {}

pub(super) fn make_private(_options: &mut fs::OpenOptions) {}

/// Whether the path still names this open file. The standard library gives no file's identity here.
pub(super) fn has_name(_file: &File, path: &Path) -> bool {
    path.exists()
}

/// Windows refuses while a reader or a virus scanner holds either file, so try for two seconds.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let is_held = |error: &io::Error| {
        error.kind() == io::ErrorKind::PermissionDenied || error.raw_os_error() == Some(SHARING_VIOLATION)
    };
    for _ in 0..100 {
        match fs::rename(from, to) {
            Err(error) if is_held(&error) => thread::sleep(Duration::from_millis(20)),
            result => return result,
        }
    }
    fs::rename(from, to)
        .or_else(|error| if is_held(&error) { displace(from, to).or(Err(error)) } else { Err(error) })
}

/// A file that is mapped cannot be replaced or removed, but it can be renamed. So it goes aside, under a hidden
/// name, until a later call finds it free.
fn displace(from: &Path, to: &Path) -> io::Result<()> {
    let prefix = format!(".{}.replaced-", to.file_name().unwrap_or_default().display());
    let aside = to.with_file_name(format!("{prefix}{:016x}", u64::from_le_bytes(super::random_bytes()?)));
    fs::rename(to, &aside)?;
    fs::rename(from, to).inspect_err(|_| drop(fs::rename(&aside, to)))?;
    let folder = to.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&prefix) {
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

/// Whether a process is writing the file, in which case an open that shares it with no writer fails.
pub(crate) fn is_open_for_writing(path: &Path) -> bool {
    use std::os::windows::fs::OpenOptionsExt;
    const SHARE_READ_AND_DELETE: u32 = 1 | 4;
    let opened = fs::OpenOptions::new().read(true).share_mode(SHARE_READ_AND_DELETE).open(path);
    opened.is_err_and(|error| error.raw_os_error() == Some(SHARING_VIOLATION))
}
