//! Callers in this process that wait for a hint.

use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{Notice, Store, Subscription, Tag};

/// How long a caller waits for the subscription. After that it goes ahead and relies on polling.
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) struct Waiters<Key, Hint>(Arc<Mutex<HashMap<Key, Mailboxes<Hint>>>>);

type Mailboxes<Hint> = Vec<Arc<Mailbox<Hint>>>;

/// A channel would allocate room for dozens of hints, and nearly every waiter gets one.
struct Mailbox<Hint> {
    hints: Mutex<VecDeque<Hint>>,
    filled: Notify,
}

impl<Key: Copy + Eq + Hash, Hint: Clone> Waiters<Key, Hint> {
    pub fn wait_for(&self, key: Key) -> Waiter<Key, Hint> {
        let mailbox = Arc::new(Mailbox { hints: Mutex::default(), filled: Notify::new() });
        self.0.lock().entry(key).or_default().push(Arc::clone(&mailbox));
        Waiter { key, mailbox, waiters: self.clone() }
    }

    pub fn notify(&self, key: Key, hint: Hint) {
        if let Some(mailboxes) = self.0.lock().get(&key) {
            for (mailbox, hint) in mailboxes.iter().zip(std::iter::repeat_n(hint, mailboxes.len()))
            {
                mailbox.hints.lock().push_back(hint);
                mailbox.filled.notify_one();
            }
        }
    }
}

impl<Key, Hint> Clone for Waiters<Key, Hint> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<Key, Hint> Default for Waiters<Key, Hint> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

pub(super) struct Waiter<Key: Eq + Hash, Hint> {
    key: Key,
    mailbox: Arc<Mailbox<Hint>>,
    waiters: Waiters<Key, Hint>,
}

impl<Key: Eq + Hash, Hint> Waiter<Key, Hint> {
    pub async fn next(&mut self, max_wait: Duration) -> Option<Hint> {
        let receiving = async {
            loop {
                if let Some(hint) = self.mailbox.hints.lock().pop_front() {
                    return hint;
                }
                self.mailbox.filled.notified().await;
            }
        };
        tokio::time::timeout(max_wait, receiving).await.ok()
    }
}

impl<Key: Eq + Hash, Hint> Drop for Waiter<Key, Hint> {
    fn drop(&mut self) {
        let mut waiters = self.waiters.0.lock();
        let none_left = waiters.get_mut(&self.key).is_some_and(|mailboxes| {
            mailboxes.retain(|mailbox| !Arc::ptr_eq(mailbox, &self.mailbox));
            mailboxes.is_empty()
        });
        if none_left {
            waiters.remove(&self.key);
        }
    }
}

/// A subscription that can be waited for.
pub struct Listener {
    _subscription: Subscription,
    is_subscribed: watch::Receiver<bool>,
}

impl Listener {
    pub(super) fn start(
        store: &Store,
        tag: Tag,
        name: &str,
        on: impl Fn(&[u8]) + Send + Sync + 'static,
    ) -> Self {
        let (subscribed, is_subscribed) = watch::channel(false);
        let _subscription = store.subscribe(tag, name, move |notice| match notice {
            Notice::Subscribed => drop(subscribed.send_replace(true)),
            Notice::Message(message) => on(&message),
        });
        Self { _subscription, is_subscribed }
    }

    /// Returns once messages arrive, or after a moment if Redis is slow to say so.
    pub async fn ready(&self) {
        if !*self.is_subscribed.borrow() {
            let mut is_subscribed = self.is_subscribed.clone();
            let subscribed = Box::pin(is_subscribed.wait_for(|is| *is));
            tokio::time::timeout(SUBSCRIBE_TIMEOUT, subscribed).await.ok();
        }
    }
}
