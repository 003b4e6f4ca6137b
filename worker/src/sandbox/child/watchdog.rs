//! Counts the CPU time of the running call, in a shared process. QuickJS cannot interrupt its
//! built-ins, such as a `join` over billions of holes, so a signal is the only way out of one.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use crate::sandbox::wire::STUCK_EXIT;

const TICK: libc::timeval = libc::timeval { tv_sec: 0, tv_usec: 10_000 };

/// A call may begin just before a tick, so this is between 10 and 20 ms.
const TICKS_TO_INTERRUPT: u32 = 2;

const TICKS_TO_EXIT: u32 = 6;

static TICKS: AtomicU32 = AtomicU32::new(0);
static INDEX_IN_BATCH: AtomicI32 = AtomicI32::new(0);

/// The timer runs only while the process uses the CPU, so it costs an idle one nothing.
pub(super) fn start() -> io::Result<()> {
    let action = SigAction::new(SigHandler::Handler(tick), SaFlags::SA_RESTART, SigSet::empty());
    let timer = libc::itimerval { it_interval: TICK, it_value: TICK };
    // SAFETY: `tick` uses only atomics and `_exit`, and `timer` outlives the call.
    unsafe {
        sigaction(Signal::SIGPROF, &action)?;
        nix::errno::Errno::result(libc::setitimer(
            libc::ITIMER_PROF,
            &timer,
            std::ptr::null_mut(),
        ))?;
    }
    Ok(SigSet::from(Signal::SIGPROF).thread_unblock()?)
}

pub(super) fn begin_call(index_in_batch: usize) {
    INDEX_IN_BATCH.store(index_in_batch as i32, Relaxed);
    restart();
}

/// Resets the count, so that the sandbox's own work is not charged to the code.
pub(super) fn restart() {
    TICKS.store(0, Relaxed);
}

pub(super) fn is_overdue() -> bool {
    TICKS.load(Relaxed) >= TICKS_TO_INTERRUPT
}

extern "C" fn tick(_: libc::c_int) {
    if TICKS.fetch_add(1, Relaxed) + 1 >= TICKS_TO_EXIT {
        // SAFETY: `_exit` may be called in a signal handler.
        unsafe { libc::_exit(STUCK_EXIT + INDEX_IN_BATCH.load(Relaxed)) }
    }
}
