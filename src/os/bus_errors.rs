//! Reading a mapped file that was cut short, or whose disk has failed, raises SIGBUS, which would end the process.
//!
//! The handler puts zeros in the mapping's place and notes the fault, for the reader to report.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Once, OnceLock};
use std::{iter, mem, ptr};

/// A list that only grows, so that a signal handler can walk it. Its slots are used again.
static SLOTS: OnceLock<Box<Slot>> = OnceLock::new();
/// What handled the signal before, such as the runtime of a program that has loaded the C library.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

#[derive(Default)]
struct Slot {
    is_taken: AtomicBool,
    /// Zero while `len` is not that of a mapping.
    start: AtomicUsize,
    len: AtomicUsize,
    has_faulted: AtomicBool,
    next: OnceLock<Box<Slot>>,
}

/// Catches the faults in one mapping. It must end before the mapping does.
pub(super) struct Guard(&'static Slot);

impl Guard {
    pub fn new(map: &memmap2::Mmap) -> Self {
        static INSTALLED: Once = Once::new();
        INSTALLED.call_once(install);
        let mut slot = SLOTS.get_or_init(Box::default);
        while slot.is_taken.swap(true, SeqCst) {
            slot = slot.next.get_or_init(Box::default);
        }
        slot.has_faulted.store(false, SeqCst);
        slot.len.store(map.len(), SeqCst);
        slot.start.store(map.as_ptr().addr(), SeqCst);
        Self(slot)
    }

    pub fn has_faulted(&self) -> bool {
        self.0.has_faulted.load(SeqCst)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.start.store(0, SeqCst);
        self.0.is_taken.store(false, SeqCst);
    }
}

type InformedHandler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

fn install() {
    // SAFETY: zeros are a valid `sigaction`, each call gets a live one or null, and the handler uses only
    // atomics and system calls.
    unsafe {
        let (mut previous, mut action): (libc::sigaction, libc::sigaction) = mem::zeroed();
        libc::sigaction(libc::SIGBUS, ptr::null(), &mut previous);
        PREVIOUS.get_or_init(|| previous);
        action.sa_sigaction = on_bus_error as InformedHandler as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a live `siginfo_t`. It holds an address if the code is positive.
    let address = unsafe { ((*info).si_code > 0).then(|| (*info).si_addr().addr()) };
    if address.is_some_and(replace_with_zeros) {
        return;
    }
    let Some(previous) = PREVIOUS.get() else { return };
    // SAFETY: a handler has the type that its flags state, and gets the arguments that it would have got.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, ptr::null_mut());
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<libc::sighandler_t, InformedHandler>(handler)(signal, info, context)
            }
            handler => mem::transmute::<libc::sighandler_t, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// Tells whether the address is in a guarded mapping, and can now be read.
fn replace_with_zeros(address: usize) -> bool {
    iter::successors(SLOTS.get(), |slot| slot.next.get()).any(|slot| {
        let (start, len) = (slot.start.load(SeqCst), slot.len.load(SeqCst));
        if start == 0 || slot.start.load(SeqCst) != start || !(start..start + len).contains(&address) {
            return false;
        }
        slot.has_faulted.store(true, SeqCst);
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: the range is a read-only mapping that stays alive, since this thread is reading it.
        unsafe { libc::mmap(start as *mut c_void, len, libc::PROT_READ, kind, -1, 0) != libc::MAP_FAILED }
    })
}
