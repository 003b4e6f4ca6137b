//! Threads for work that would hold up the thread that serves every tenant.
//!
//! A thread takes its next job by itself. If each job had to be handed over by the caller's
//! runtime, the pool would stand idle whenever that runtime or the machine was busy.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

use crate::Owner;
use crate::metrics::Metrics;

const THREADS_PER_SHARE: usize = 4;

/// Only its threads are used. They are apart from the main runtime's, where slow look-ups of host
/// names may be queueing.
static THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_current_thread().thread_name("flumen-cpu").build().expect("it needs no resources")
});

/// Owners take turns at a few threads, and the operating system shares the cores among those.
#[derive(Clone)]
pub struct CpuPool<O: Owner>(Arc<Shared<O>>);

struct Shared<O> {
    /// The most threads that one owner gets.
    share: usize,
    metrics: Metrics,
    state: Mutex<State<O>>,
}

struct State<O> {
    threads: usize,
    running: HashMap<O, usize>,
    queues: HashMap<O, VecDeque<(Job, Instant)>>,
    /// The owners that have a queue, in the order of their turns.
    turns: VecDeque<O>,
}

type Job = Box<dyn FnOnce() + Send>;

impl<O: Owner> CpuPool<O> {
    /// `threads` is how many the process has for its usual work. One owner gets as many here, and
    /// the pool has four times that.
    pub fn new(name: &'static str, threads: NonZeroUsize) -> Self {
        let (running, queues, turns) = Default::default();
        Self(Arc::new(Shared {
            share: threads.get(),
            metrics: Metrics::new(name, THREADS_PER_SHARE * threads.get()),
            state: Mutex::new(State { threads: 0, running, queues, turns }),
        }))
    }

    /// `work` can use the calling runtime's timers and sockets. Once begun, it runs to its end even
    /// if the future is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        owner: O,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let ((sender, receiver), runtime) = (oneshot::channel(), Handle::current());
        let job = move || {
            let (_entered, work) = (runtime.enter(), work);
            if !sender.is_closed() {
                sender.send(catch_unwind(AssertUnwindSafe(work))).ok();
            }
        };
        self.submit(owner, Box::new(job));
        receiver.await.expect("every job is run").unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn submit(&self, owner: O, job: Job) {
        let (shared, mut state) = (Arc::clone(&self.0), self.0.state.lock());
        if state.threads < THREADS_PER_SHARE * shared.share && state.running(owner) < shared.share {
            state.threads += 1;
            *state.running.entry(owner).or_default() += 1;
            shared.metrics.used.set(state.threads as i64);
            THREADS.spawn_blocking(move || shared.work(owner, job));
            return;
        }
        if !state.queues.contains_key(&owner) {
            state.turns.push_back(owner);
        }
        state.queues.entry(owner).or_default().push_back((job, Instant::now()));
        shared.metrics.waiting.inc();
    }
}

impl<O: Owner> Shared<O> {
    /// Runs jobs until none may start.
    fn work(&self, mut owner: O, mut job: Job) {
        loop {
            job();
            let mut state = self.state.lock();
            state.end_job(owner);
            let Some((next_owner, next_job, queued_at)) = state.begin_job(self.share) else {
                state.threads -= 1;
                self.metrics.used.set(state.threads as i64);
                return;
            };
            self.metrics.waiting.dec();
            self.metrics.wait_seconds.observe(queued_at.elapsed().as_secs_f64());
            (owner, job) = (next_owner, next_job);
        }
    }
}

impl<O: Owner> State<O> {
    fn running(&self, owner: O) -> usize {
        self.running.get(&owner).copied().unwrap_or(0)
    }

    fn end_job(&mut self, owner: O) {
        match self.running(owner) {
            1 => self.running.remove(&owner),
            count => self.running.insert(owner, count - 1),
        };
    }

    fn begin_job(&mut self, share: usize) -> Option<(O, Job, Instant)> {
        let position = self.turns.iter().position(|owner| self.running(*owner) < share)?;
        let owner = self.turns.remove(position)?;
        let queue = self.queues.get_mut(&owner)?;
        let (job, queued_at) = queue.pop_front()?;
        if queue.is_empty() {
            self.queues.remove(&owner);
        } else {
            self.turns.push_back(owner);
        }
        *self.running.entry(owner).or_default() += 1;
        Some((owner, job, queued_at))
    }
}
