//! Batching without timers: while one call to Redis is in flight, the next batch gathers.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use flumen_model::protocol::{Error, ErrorCode, Result};

const MAX_WAITING_ITEMS: usize = 100_000;
const MAX_WAITING_BYTES: usize = 256 << 20;

/// Sends items in the order given, one batch at a time. While idle it has no task.
pub(crate) struct Batcher<Item, Answer>(Arc<Shared<Item, Answer>>);

type SendBatch<Item, Answer> =
    dyn Fn(Vec<Item>) -> BoxFuture<'static, Result<Vec<Answer>>> + Send + Sync;
type Reply<Answer> = oneshot::Sender<Result<Answer>>;

struct Shared<Item, Answer> {
    runtime: Handle,
    max_items: usize,
    max_bytes: usize,
    send: Box<SendBatch<Item, Answer>>,
    queue: Mutex<Queue<Item, Answer>>,
}

struct Queue<Item, Answer> {
    waiting: VecDeque<Waiting<Item, Answer>>,
    bytes: usize,
    is_draining: bool,
}

struct Waiting<Item, Answer> {
    item: Item,
    bytes: usize,
    reply: Reply<Answer>,
}

impl<Item: Send + 'static, Answer: Send + 'static> Batcher<Item, Answer> {
    /// `send` answers each item, in order. An item over `max_bytes` travels alone.
    pub fn new<Sending>(
        runtime: &Handle,
        max_items: usize,
        max_bytes: usize,
        send: impl Fn(Vec<Item>) -> Sending + Send + Sync + 'static,
    ) -> Self
    where
        Sending: Future<Output = Result<Vec<Answer>>> + Send + 'static,
    {
        Self(Arc::new(Shared {
            runtime: runtime.clone(),
            max_items,
            max_bytes,
            send: Box::new(move |items| send(items).boxed()),
            queue: Mutex::new(Queue { waiting: VecDeque::new(), bytes: 0, is_draining: false }),
        }))
    }

    /// Queues the item at once; it is sent once the answer is awaited or dropped.
    pub fn submit(
        &self,
        item: Item,
        bytes: usize,
    ) -> impl Future<Output = Result<Answer>> + Send + use<Item, Answer> {
        let (reply, answer) = oneshot::channel();
        let mut starter = None;
        let mut queue = self.0.queue.lock();
        if queue.waiting.len() >= MAX_WAITING_ITEMS || queue.bytes >= MAX_WAITING_BYTES {
            reply.send(Err(Error::unavailable("too many writes are waiting for it"))).ok();
        } else {
            queue.bytes += bytes;
            queue.waiting.push_back(Waiting { item, bytes, reply });
            if !std::mem::replace(&mut queue.is_draining, true) {
                starter = Some(Starter(Arc::clone(&self.0)));
            }
        }
        drop(queue);
        async move {
            if let Some(_starter) = starter {
                // Tasks that are ready on this thread add their items first.
                tokio::task::yield_now().await;
            }
            answer.await.unwrap_or_else(|_| Err(Error::unavailable("a batch went unanswered")))
        }
    }
}

/// Starts the sending when it is dropped.
struct Starter<Item: Send + 'static, Answer: Send + 'static>(Arc<Shared<Item, Answer>>);

impl<Item: Send + 'static, Answer: Send + 'static> Drop for Starter<Item, Answer> {
    fn drop(&mut self) {
        self.0.runtime.spawn(Arc::clone(&self.0).drain());
    }
}

impl<Item, Answer> Clone for Batcher<Item, Answer> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<Item, Answer> Shared<Item, Answer> {
    async fn drain(self: Arc<Self>) {
        while let Some((items, mut replies)) = self.next_batch() {
            // A panic must not leave the queue without anyone to drain it.
            let sent = AssertUnwindSafe(async { (self.send)(items).await }).catch_unwind().await;
            match sent.unwrap_or_else(|_| Err(Error::internal("Sending a batch panicked."))) {
                Ok(answers) => {
                    for (reply, answer) in replies.into_iter().zip(answers) {
                        reply.send(Ok(answer)).ok();
                    }
                    // Let the callers that were just answered submit their next items.
                    tokio::task::yield_now().await;
                }
                Err(error) => {
                    if error.code == ErrorCode::Unavailable {
                        // The items still queued have already waited through the same outage.
                        let mut queue = self.queue.lock();
                        queue.bytes = 0;
                        replies.extend(queue.waiting.drain(..).map(|waiting| waiting.reply));
                    }
                    for reply in replies {
                        reply.send(Err(error.clone())).ok();
                    }
                }
            }
        }
    }

    fn next_batch(&self) -> Option<(Vec<Item>, Vec<Reply<Answer>>)> {
        let mut queue = self.queue.lock();
        let (mut count, mut bytes) = (0, 0);
        for waiting in queue.waiting.iter().take(self.max_items) {
            if count > 0 && bytes + waiting.bytes > self.max_bytes {
                break;
            }
            count += 1;
            bytes += waiting.bytes;
        }
        queue.bytes -= bytes;
        queue.is_draining = count > 0;
        let batch = queue.waiting.drain(..count).map(|waiting| (waiting.item, waiting.reply));
        (count > 0).then(|| batch.unzip())
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn batches_keep_order_within_their_count_and_bytes() {
        let batcher = Batcher::new(&Handle::current(), 3, 10, |sizes: Vec<usize>| async move {
            Ok(vec![sizes.clone(); sizes.len()])
        });
        let answers = join_all([1, 2, 3, 4, 5, 2, 50, 1].map(|size| batcher.submit(size, size)));
        let mut batches: Vec<_> = answers.await.into_iter().map(Result::unwrap).collect();
        batches.dedup();
        assert_eq!(batches, [vec![1, 2, 3], vec![4, 5], vec![2], vec![50], vec![1]]);
    }

    #[tokio::test]
    async fn an_outage_fails_all_that_wait_and_nothing_later() {
        let batcher = Batcher::new(&Handle::current(), 1, 10, |is_up: Vec<bool>| async move {
            if is_up[0] { Ok(vec![()]) } else { Err(Error::unavailable("down")) }
        });
        let answers = join_all([false, true].map(|is_up| batcher.submit(is_up, 1))).await;
        assert!(answers.iter().all(Result::is_err));
        assert_eq!(batcher.submit(true, 1).await, Ok(()));
    }
}
