//! Threads for work that would hold up the thread that serves every tenant.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::{Budget, Owner};

/// Only its threads are used. They are apart from the main runtime's, where slow look-ups of host
/// names may be queueing.
static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_current_thread().thread_name("flumen-cpu").build().expect("it needs no resources")
});

/// Owners take turns at a few threads, and the operating system shares the cores among those.
#[derive(Clone)]
pub struct CpuPool<O: Owner>(Budget<O>);

impl<O: Owner> CpuPool<O> {
    /// `threads` is how many the process has for its usual work. One owner gets as many here, and
    /// the pool has four times that.
    pub fn new(name: &'static str, threads: NonZeroUsize) -> Self {
        Self(Budget::with_cap(name, 4 * threads.get(), threads.get()))
    }

    /// `work` can use the calling runtime's timers and sockets. Once begun, it runs to its end even
    /// if the future is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        owner: O,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (turn, runtime) = (self.0.acquire(owner, 1).await, Handle::current());
        let working = THREADS.spawn_blocking(move || {
            let (_turn, _entered) = (turn, runtime.enter());
            work()
        });
        working.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}
