//! Linux's reads past the page cache, many at once. The structures are those of `linux/aio_abi.h`.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr;

use libc::{c_long, c_ulong};

/// The most reads in one call.
const QUEUE_LEN: usize = 256;

#[repr(C)]
#[derive(Default)]
struct Request {
    data: u64,
    key_and_flags: u64,
    /// Zero is a read.
    opcode: u16,
    priority: i16,
    descriptor: u32,
    buffer: u64,
    bytes: u64,
    offset: i64,
    unused: [u64; 2],
}

#[repr(C)]
#[derive(Clone, Default)]
struct Completion {
    data: u64,
    request: u64,
    result: i64,
    unused: i64,
}

/// Zero if the system has given none.
struct Context(c_ulong);

thread_local!(static CONTEXT: Context = Context::new());

impl Context {
    fn new() -> Self {
        let mut context = Self(0);
        // SAFETY: the call writes one live number, and only if it succeeds.
        unsafe { libc::syscall(libc::SYS_io_setup, QUEUE_LEN as c_long, &raw mut context.0) };
        context
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: no read is under way, and the call refuses a context of zero.
        unsafe { libc::syscall(libc::SYS_io_destroy, self.0) };
    }
}

pub(super) fn set_direct(file: &File, is_direct: bool) -> io::Result<()> {
    // SAFETY: the descriptor is open, and has no other flag that this call could clear.
    let status =
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, if is_direct { libc::O_DIRECT } else { 0 }) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Fills each range of the buffer from its offset in the file. Tells whether all of that succeeded: reading them
/// one by one then shows what is wrong, if anything is.
pub(super) fn read_together(file: &File, reads: &[(u64, Range<usize>)], buffer: &mut [u8]) -> bool {
    let context = CONTEXT.with(|context| context.0);
    assert!(reads.iter().all(|(_, room)| room.start <= room.end && room.end <= buffer.len()));
    let (descriptor, start) = (file.as_raw_fd() as u32, buffer.as_mut_ptr().expose_provenance());
    let request = |(offset, room): &(u64, Range<usize>)| {
        let (buffer, bytes) = ((start + room.start) as u64, room.len() as u64);
        Request { data: bytes, descriptor, buffer, bytes, offset: *offset as i64, ..Request::default() }
    };
    let mut requests: Vec<_> = reads.iter().map(request).collect();
    let pointers: Vec<_> = requests.iter_mut().map(ptr::from_mut).collect();
    // SAFETY: the requests are live, and name parts of the buffer, which stays borrowed until all are complete.
    let submitted =
        unsafe { libc::syscall(libc::SYS_io_submit, context, pointers.len() as c_long, pointers.as_ptr()) };
    let (mut completions, mut done) = (vec![Completion::default(); submitted.max(0) as usize], 0);
    while done < completions.len() {
        let (left, no_timeout) = (&mut completions[done..], ptr::null::<libc::timespec>());
        let count = left.len() as c_long;
        // SAFETY: the call writes at most `count` completions.
        match unsafe {
            libc::syscall(libc::SYS_io_getevents, context, count, count, left.as_mut_ptr(), no_timeout)
        } {
            found @ 0.. => done += found as usize,
            _ if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            // The kernel may still write to the buffer, so it must not be given back.
            _ => std::process::abort(),
        }
    }
    done == reads.len() && completions.iter().all(|it| it.result == it.data as i64)
}
