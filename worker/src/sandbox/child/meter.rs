//! Tracks the running call's memory and logs, and whether it must stop.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use flumen_model::protocol::LogLine;

use super::watchdog;
use crate::excerpt::excerpt;

const LOG_LINES: usize = 200;
const LOG_LINE_BYTES: usize = 8 << 10;
const LOG_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum StopReason {
    Deadline,
    Memory,
    /// It has used up the CPU time that a shared process allows.
    OutOfSharedTime,
    /// It cannot run in a cached realm, for example because it tries to change something frozen.
    NeedsNewRealm,
}

/// A process has one meter, because its calls run one after another.
#[derive(Default)]
pub(super) struct Meter {
    /// The bytes in all runtimes and cached sources.
    used: Cell<usize>,
    peak: Cell<usize>,
    baseline: Cell<usize>,
    /// This and `deadline` are `None` between calls.
    ceiling: Cell<Option<usize>>,
    deadline: Cell<Option<Instant>>,
    halt: Cell<Option<StopReason>>,
    logs: RefCell<Vec<LogLine>>,
    log_bytes: Cell<usize>,
}

pub(super) struct Usage {
    pub halt: Option<StopReason>,
    pub peak_memory: usize,
    pub logs: Vec<LogLine>,
}

impl Meter {
    pub fn start(&self, deadline: Instant, memory: usize) {
        let used = self.used.get();
        self.peak.set(used);
        self.baseline.set(used);
        self.ceiling.set(Some(used + memory));
        self.deadline.set(Some(deadline));
    }

    pub fn stop(&self) -> Usage {
        self.ceiling.set(None);
        self.deadline.set(None);
        self.log_bytes.set(0);
        Usage {
            halt: self.halt.take(),
            peak_memory: self.peak.get() - self.baseline.get(),
            logs: self.logs.take(),
        }
    }

    /// Tells the call to stop. If it was told before, the first reason is kept.
    pub fn halt(&self, reason: StopReason) {
        self.halt.set(self.halt.get().or(Some(reason)));
    }

    pub fn must_stop(&self) -> bool {
        let Some(deadline) = self.deadline.get() else { return false };
        if watchdog::is_overdue() {
            self.halt(StopReason::OutOfSharedTime);
        } else if Instant::now() >= deadline {
            self.halt(StopReason::Deadline);
        }
        self.halt.get().is_some()
    }

    pub fn used(&self) -> usize {
        self.used.get()
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        let wanted = self.used.get().saturating_add(bytes);
        let fits = self.ceiling.get().is_none_or(|ceiling| wanted <= ceiling);
        if !fits {
            self.halt(StopReason::Memory);
        }
        fits
    }

    pub fn count(&self, allocated: usize, freed: usize) {
        let used = self.used.get() + allocated - freed;
        self.used.set(used);
        self.peak.set(self.peak.get().max(used));
    }

    pub fn is_log_open(&self) -> bool {
        self.log_bytes.get() <= LOG_BYTES
    }

    pub fn log(&self, line: &str) {
        if !self.is_log_open() {
            return;
        }
        let line = excerpt(line, LOG_LINE_BYTES);
        let mut logs = self.logs.borrow_mut();
        let bytes = self.log_bytes.get() + line.len();
        if logs.len() < LOG_LINES && bytes <= LOG_BYTES {
            self.log_bytes.set(bytes);
            logs.push(line.into_owned());
        } else {
            self.log_bytes.set(usize::MAX);
            logs.push(format!(
                "… (later lines were dropped: a step keeps {LOG_LINES} lines and {LOG_BYTES} bytes)"
            ));
        }
    }
}
