//! Restricts the process before it reads any code. None of this needs a privilege.
#![allow(unsafe_code)]

use std::io;

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal};

use super::watchdog;
use crate::sandbox::wire::Setup;

/// About a tenth of the share of a core that the worker gets, when both want it.
const DEDICATED_NICENESS: libc::c_int = 10;

pub(super) fn confine(setup: &Setup) -> io::Result<()> {
    // SAFETY: the process has one thread.
    unsafe { std::env::set_var("TZ", "UTC0") };
    // These reach a whole process group, and the worker still needs its children while it drains.
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]).thread_block()?;
    if setup.shared {
        watchdog::start()?;
    } else {
        // SAFETY: it takes no pointer. If it fails, the process only keeps its priority.
        unsafe { libc::nice(DEDICATED_NICENESS) };
    }
    for resource in [Resource::RLIMIT_CORE, Resource::RLIMIT_FSIZE, Resource::RLIMIT_NOFILE] {
        setrlimit(resource, 0, 0)?;
    }
    #[cfg(target_os = "linux")]
    linux::confine(setup)?;
    Ok(())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io;

    use nix::sys::prctl;
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    use nix::sys::signal::Signal;
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    use crate::sandbox::wire::Setup;

    /// Address space that the allocator reserves and leaves untouched.
    const RESERVED: u64 = 2 << 30;

    /// The pipes, memory, clocks, randomness and exiting. Any other call fails with `EPERM`.
    const ALLOWED: &[libc::c_long] = &[
        libc::SYS_read,
        libc::SYS_write,
        libc::SYS_brk,
        libc::SYS_mmap,
        libc::SYS_mremap,
        libc::SYS_munmap,
        libc::SYS_mprotect,
        libc::SYS_madvise,
        libc::SYS_futex,
        libc::SYS_clock_gettime,
        libc::SYS_gettimeofday,
        libc::SYS_getrandom,
        libc::SYS_rt_sigreturn,
        libc::SYS_rt_sigaction,
        libc::SYS_restart_syscall,
        libc::SYS_exit,
        libc::SYS_exit_group,
    ];

    pub(super) fn confine(setup: &Setup) -> io::Result<()> {
        prctl::set_name(c"flumen-sandbox")?;
        // If the worker died before this call, the first read or write ends the process instead.
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        prctl::set_no_new_privs()?;
        setrlimit(Resource::RLIMIT_NPROC, 0, 0)?;
        // This backs up the heap's own limit, and covers copies that are made outside the heap.
        let space = (RESERVED + 4 * setup.max_memory as u64).min(getrlimit(Resource::RLIMIT_AS)?.1);
        setrlimit(Resource::RLIMIT_AS, space, space)?;
        filter_system_calls().map_err(io::Error::other)
    }

    fn filter_system_calls() -> Result<(), seccompiler::Error> {
        let filter = SeccompFilter::new(
            ALLOWED.iter().map(|call| (*call, Vec::new())).collect(),
            SeccompAction::Errno(libc::EPERM as u32),
            SeccompAction::Allow,
            std::env::consts::ARCH.try_into()?,
        )?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
    }
}
