//! The connections to one primary. They are opened together and given up together.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use futures::future::try_join_all;
use parking_lot::RwLock;
use redis::ConnectionAddr;
use redis::aio::MultiplexedConnection;

use super::Link;
use super::dialer::{ConnectError, Dialer, with_timeout};
use super::info::ServerInfo;

/// `WAIT` stalls its connection, so this many writes can await replicas side by side.
const WAITING_CONNECTIONS: usize = 4;

pub(crate) struct Node {
    /// A new id is given on every reconnect.
    pub id: u64,
    pub address: ConnectionAddr,
    pub info: RwLock<ServerInfo>,
    /// Carries every call that does not wait for replicas.
    plain: MultiplexedConnection,
    waiting: Vec<MultiplexedConnection>,
    next_waiting: AtomicUsize,
    listener: MultiplexedConnection,
    is_broken: AtomicBool,
}

impl Node {
    pub(super) async fn open(
        link: &Arc<Link>,
        dialer: &Dialer,
        address: &ConnectionAddr,
    ) -> Result<Self, ConnectError> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut plain = dialer.dial(address).await?;
        let info = read_info(link, &mut plain).await?;
        let waiting_count = if link.replica_acks > 0 { WAITING_CONNECTIONS } else { 0 };
        let owner = Arc::downgrade(link);
        let on_push = move |push| Weak::upgrade(&owner).map(|link| link.deliver(push)).ok_or(());
        let (waiting, listener) = tokio::try_join!(
            try_join_all((0..waiting_count).map(|_| dialer.dial(address))),
            dialer.dial_listener(address, on_push),
        )?;
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            address: address.clone(),
            info: RwLock::new(info),
            plain,
            waiting,
            next_waiting: AtomicUsize::new(0),
            listener,
            is_broken: AtomicBool::new(false),
        })
    }

    /// Checks that it still answers as a primary, and refreshes `info`.
    pub(super) async fn probe(&self, link: &Link) -> Result<(), ConnectError> {
        let (mut plain, mut listener, ping) =
            (self.connection(), self.listener(), redis::cmd("PING"));
        let (info, ()) = tokio::try_join!(
            read_info(link, &mut plain),
            with_timeout(ping.exec_async(&mut listener))
        )?;
        *self.info.write() = info;
        Ok(())
    }

    /// Returns `None` if the server refuses, as hosted services often do for `CONFIG`.
    pub async fn setting(&self, name: &str) -> Option<String> {
        let mut connection = self.connection();
        let mut question = redis::cmd("CONFIG");
        let reply = with_timeout(question.arg("GET").arg(name).query_async(&mut connection));
        reply.await.ok().map(|(_, value): (String, String)| value)
    }

    pub fn connection(&self) -> MultiplexedConnection {
        self.plain.clone()
    }

    /// Must be called only when `replica_acks` is above zero.
    pub fn waiting_connection(&self) -> MultiplexedConnection {
        self.waiting[self.next_waiting.fetch_add(1, Ordering::Relaxed) % self.waiting.len()].clone()
    }

    pub fn listener(&self) -> MultiplexedConnection {
        self.listener.clone()
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken.load(Ordering::Relaxed)
    }

    /// Returns true if the node was not already marked.
    pub fn mark_broken(&self) -> bool {
        !self.is_broken.swap(true, Ordering::Relaxed)
    }
}

async fn read_info(
    link: &Link,
    connection: &mut MultiplexedConnection,
) -> Result<ServerInfo, ConnectError> {
    let text: String = with_timeout(redis::cmd("INFO").query_async(connection)).await?;
    let info = ServerInfo::parse(&text);
    info.check(link.topology).map(|()| info)
}
