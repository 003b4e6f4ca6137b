//! How many threads a gateway or a worker has.

use std::num::NonZeroUsize;

use clap::Args;
use tokio::runtime::{Builder, Runtime};

#[derive(Args, Clone, Copy, Default)]
pub struct Threads {
    /// Threads that serve requests or carry out runs; code steps have processes of their own
    /// [default: one for every two cores]
    #[arg(long, env = "FLUMEN_THREADS")]
    threads: Option<NonZeroUsize>,
}

impl Threads {
    /// One thread keeps up with a Redis primary, and waking another costs as much as a short run.
    pub fn count(self) -> NonZeroUsize {
        let half_the_cores =
            || NonZeroUsize::new(std::thread::available_parallelism().ok()?.get() / 2);
        self.threads.or_else(half_the_cores).unwrap_or(NonZeroUsize::MIN)
    }

    pub fn runtime(self) -> Runtime {
        let runtime = match self.count().get() {
            1 => Builder::new_current_thread().enable_all().build(),
            count => Builder::new_multi_thread().worker_threads(count).enable_all().build(),
        };
        runtime.expect("the runtime's threads start")
    }
}
