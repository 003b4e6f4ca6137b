//! Keeping tenants' work from holding up the threads that commit, renew leases and serve everyone.
//!
//! Most runs need a few microseconds at a time, and waking another thread would cost as much. So a
//! run starts where it is, and moves to a pool once it has been slow or holds much data.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use flumen_budget::CpuPool;
use flumen_model::protocol::TenantId;
use tokio::sync::Notify;

/// How long work may keep a thread before it should yield.
const SHARED_SLICE: Duration = Duration::from_micros(500);
const POOL_SLICE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
struct Slice {
    ends: Instant,
    /// In a pool, how long the work has waited for its turns so far.
    queued: Option<Duration>,
}

thread_local! {
    /// That of the work that this thread is polling.
    static SLICE: Cell<Option<Slice>> = const { Cell::new(None) };
}

pub(crate) fn should_yield() -> bool {
    SLICE.get().is_some_and(|slice| Instant::now() >= slice.ends)
}

/// Ends the slice of the work that is being polled, unless it is in a pool already.
pub(crate) fn move_to_pool() {
    if SLICE.get().is_some_and(|slice| slice.queued.is_none()) {
        SLICE.set(Some(Slice { ends: Instant::now(), queued: None }));
    }
}

/// A clock that stands still while the work that is being polled waits for a turn in a pool.
pub(crate) fn own_time() -> Instant {
    Instant::now() - SLICE.get().and_then(|slice| slice.queued).unwrap_or_default()
}

/// Polls the work here until it overruns a slice. Returns whether it has ended.
pub(crate) async fn run_while_quick(work: &mut Pin<Box<impl Future<Output = ()>>>) -> bool {
    poll_fn(|context| match poll_for(SHARED_SLICE, None, work, context) {
        (Poll::Pending, false) => Poll::Pending,
        (polled, _) => Poll::Ready(polled.is_ready()),
    })
    .await
}

/// Gives the work a turn in the pool each time that it is woken. Returns whether it was always quick.
pub(crate) async fn run_in_pool(
    pool: &CpuPool<TenantId>,
    tenant: TenantId,
    mut work: Pin<Box<impl Future<Output = ()> + Send + 'static>>,
) -> bool {
    let (woken, mut was_quick) = (Arc::new(Woken(Notify::new())), true);
    let mut queued = Duration::ZERO;
    loop {
        let (waker, asked) = (Waker::from(Arc::clone(&woken)), Instant::now());
        let turn = pool.run(tenant, move || {
            let (began, queued) = (Instant::now(), queued + asked.elapsed());
            let (polled, _) =
                poll_for(POOL_SLICE, Some(queued), &mut work, &mut Context::from_waker(&waker));
            (polled.is_pending().then_some(work), began.elapsed(), queued)
        });
        let (rest, took);
        (rest, took, queued) = turn.await;
        was_quick &= took < SHARED_SLICE;
        let Some(rest) = rest else { return was_quick };
        work = rest;
        woken.0.notified().await;
    }
}

/// Also returns whether the slice is over.
fn poll_for(
    length: Duration,
    queued: Option<Duration>,
    work: &mut Pin<Box<impl Future<Output = ()>>>,
    context: &mut Context<'_>,
) -> (Poll<()>, bool) {
    SLICE.set(Some(Slice { ends: Instant::now() + length, queued }));
    let polled = work.as_mut().poll(context);
    let is_over = should_yield();
    SLICE.set(None);
    (polled, is_over)
}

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

    use super::*;

    #[tokio::test]
    async fn work_that_asks_to_move_goes_on_in_the_pool() {
        let (home, (sender, receiver)) = (thread::current().id(), tokio::sync::oneshot::channel());
        let mut work = Box::pin(async move {
            assert_eq!(thread::current().id(), home);
            move_to_pool();
            assert!(should_yield());
            tokio::time::sleep(Duration::from_millis(1)).await;
            sender.send(thread::current().id()).unwrap();
        });
        assert!(!run_while_quick(&mut work).await);
        run_in_pool(&CpuPool::new("test", NonZeroUsize::MIN), TenantId::mint(), work).await;
        assert_ne!(receiver.await.unwrap(), home);
    }
}
