//! Telling the host how much memory a run takes, and keeping a run's steps from taking it all at once.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

use crate::Execution;

/// No more of a run's steps begin while those that are under way have rendered this much.
const MAX_RENDERED_MEMORY: usize = 64 << 20;
/// The host is not told of smaller changes.
const NOTABLE_CHANGE: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Memory {
    rendered: AtomicUsize,
    freed: Notify,
    reported: AtomicUsize,
}

/// The rendered options of a step that is under way.
pub(crate) struct Rendered<'a> {
    memory: &'a Memory,
    bytes: usize,
}

impl Memory {
    pub fn count_rendered(&self, bytes: usize) -> Rendered<'_> {
        self.rendered.fetch_add(bytes, Ordering::Relaxed);
        Rendered { memory: self, bytes }
    }

    fn is_full(&self) -> bool {
        self.rendered.load(Ordering::Relaxed) > MAX_RENDERED_MEMORY
    }
}

impl Drop for Rendered<'_> {
    fn drop(&mut self) {
        if self.memory.rendered.fetch_sub(self.bytes, Ordering::Relaxed) > MAX_RENDERED_MEMORY {
            self.memory.freed.notify_waiters();
        }
    }
}

impl Execution<'_> {
    pub(crate) fn report_memory(&self) {
        let Memory { rendered, reported, .. } = &self.memory;
        let bytes = self.recorder.lock().memory() + rendered.load(Ordering::Relaxed);
        if bytes.abs_diff(reported.load(Ordering::Relaxed)) > NOTABLE_CHANGE {
            reported.store(bytes, Ordering::Relaxed);
            self.host.hold_memory(bytes);
        }
    }

    /// Called before each step begins.
    pub(crate) async fn wait_for_memory(&self) {
        if let Some(wait) = self.host.wait_for_memory() {
            wait.await;
        }
        while self.memory.is_full() {
            Box::pin(self.memory.freed.notified()).await;
        }
    }
}
