//! The memory that one request has reserved, and the thread on which it is handled.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use flumen_budget::CpuPool;
use futures::FutureExt;
use tokio::sync::Notify;
use tracing::Instrument;

use super::owner::{Grant, Owner};

/// The memory is given back when the last clone is dropped. The default holds none.
#[derive(Clone, Default)]
pub(crate) struct Reservation(Option<Arc<Held>>);

struct Held {
    owner: Owner,
    _grant: Grant,
    /// Only a large request has these.
    threads: Option<CpuPool<Owner>>,
}

impl Reservation {
    pub(super) fn new(owner: Owner, grant: Grant, threads: Option<CpuPool<Owner>>) -> Self {
        Self(Some(Arc::new(Held { owner, _grant: grant, threads })))
    }

    pub fn is_large(&self) -> bool {
        self.0.as_ref().is_some_and(|held| held.threads.is_some())
    }

    /// Awaits `work`. For a large request it is polled on another thread, because parsing, checking,
    /// encoding and freeing a large value are each slow, and lie between its calls to Redis. It has
    /// no thread while it waits.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let Some(Held { owner, threads: Some(threads), .. }) = self.0.as_deref() else {
            return work.await;
        };
        let (mut work, woken) = (Box::pin(work.in_current_span()), Arc::new(Woken::default()));
        loop {
            // A poll outlasts a caller that has gone, and so must the reservation.
            let (reservation, signal) = (self.clone(), Arc::clone(&woken));
            let polling = threads.run(*owner, move || {
                let (_reservation, waker) = (reservation, Waker::from(Arc::clone(&signal)));
                loop {
                    let poll = work.poll_unpin(&mut Context::from_waker(&waker));
                    // Work that only yielded keeps its turn, because it may be about to send a
                    // batch that other tenants' events have joined.
                    if poll.is_ready() || signal.0.notified().now_or_never().is_none() {
                        return (work, poll);
                    }
                }
            });
            match polling.await {
                (_, Poll::Ready(output)) => return output,
                (unfinished, Poll::Pending) => work = unfinished,
            }
            woken.0.notified().await;
        }
    }
}

#[derive(Default)]
struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;
    use std::thread;
    use std::time::Duration;

    use flumen_budget::Budget;

    use super::*;

    #[tokio::test]
    async fn large_work_stays_off_the_calling_thread_across_its_waits() {
        let (budget, owner) = (Budget::new("test", 10), Owner::Links);
        let threads = CpuPool::new("test_threads", NonZeroUsize::MIN);
        let reservation = Reservation::new(owner, budget.charge(owner, 5), Some(threads));
        let polled_on = reservation.run(async {
            let before = thread::current().id();
            tokio::task::yield_now().await;
            tokio::time::sleep(Duration::from_millis(1)).await;
            [before, thread::current().id()]
        });
        assert!(!polled_on.await.contains(&thread::current().id()));
        assert_eq!(budget.used(), 5);
        drop(reservation);
        assert_eq!(budget.used(), 0);
    }
}
