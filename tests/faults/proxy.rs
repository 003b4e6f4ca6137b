//! A TCP proxy before every Redis server or before PostgreSQL, which can lose the reply to a write
//! or hold up a client's traffic.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::{Database, Port, Redis, until};

const BUFFER_BYTES: usize = 64 << 10;
/// The first reply may be to an earlier command, so the cut waits for those behind it.
const SWALLOW_FOR: Duration = Duration::from_millis(50);

pub struct Proxy {
    /// `FLUMEN_REDIS` or `FLUMEN_HISTORY` by way of the proxy.
    pub url: String,
    shared: Arc<Shared>,
    _listeners: JoinSet<()>,
}

struct Shared {
    /// Each server's port and ours. All have five digits, so swapping them keeps a reply's length.
    ports: Vec<(u16, Port)>,
    watchword: Arc<Mutex<Option<&'static str>>>,
    reach: watch::Sender<Reach>,
    is_cut_lasting: AtomicBool,
}

/// What gets through. The rest is held up and arrives late, as TCP delivers it once a partition heals.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    BothWays,
    OnlyCommands,
    Nothing,
}

impl Proxy {
    pub async fn start(redis: &Redis) -> Self {
        let servers = redis.servers.iter().chain(&redis.sentinels);
        Self::before(&redis.url, servers.map(|server| server.public_port()), Arc::default()).await
    }

    /// Another way to the same servers, for one client. This proxy's cuts apply to it too.
    pub async fn for_one_client(&self, redis: &Redis) -> Self {
        let ports = self.shared.ports.iter().map(|(server, _)| *server);
        Self::before(&redis.url, ports, Arc::clone(&self.shared.watchword)).await
    }

    pub fn set_reach(&self, reach: Reach) {
        self.shared.reach.send_replace(reach);
    }

    /// `None` for SQLite, which has no connections.
    pub async fn start_for(database: &Database) -> Option<Self> {
        Some(Self::before(&database.url, [database.port()?], Arc::default()).await)
    }

    async fn before(
        url: &str,
        ports: impl IntoIterator<Item = u16>,
        watchword: Arc<Mutex<Option<&'static str>>>,
    ) -> Self {
        let ports = ports.into_iter().map(|port| (port, Port::reserve())).collect();
        let shared = Arc::new(Shared {
            ports,
            watchword,
            reach: watch::Sender::new(Reach::BothWays),
            is_cut_lasting: false.into(),
        });
        let mut listeners = JoinSet::new();
        for (server, ours) in &shared.ports {
            let listener = TcpListener::bind(ours.address()).await.expect("the port is ours");
            let server = (Ipv4Addr::LOCALHOST, *server).into();
            listeners.spawn(accept(listener, server, Arc::clone(&shared)));
        }
        Self { url: shared.redirect(url, ""), shared, _listeners: listeners }
    }

    /// Lets the next command that holds `watchword` reach its server, and cuts off the reply.
    pub async fn cut_after(&self, watchword: &'static str) {
        *self.shared.watchword.lock() = Some(watchword);
        let what = format!("a command that holds {watchword:?}");
        until(&what, async || self.shared.watchword.lock().is_none()).await;
    }

    /// Like `cut_after`, and from that moment nothing more gets through.
    pub async fn cut_off_after(&self, watchword: &'static str) {
        self.shared.is_cut_lasting.store(true, Relaxed);
        self.cut_after(watchword).await;
    }
}

impl Shared {
    fn redirect(&self, text: &str, ending: &str) -> String {
        self.ports.iter().fold(text.to_owned(), |text, (server, ours)| {
            text.replace(&format!("{server}{ending}"), &format!("{}{ending}", ours.number()))
        })
    }

    async fn until_reach(&self, is_enough: impl Fn(Reach) -> bool) {
        self.reach.subscribe().wait_for(|reach| is_enough(*reach)).await.ok();
    }

    fn springs_on(&self, command: &[u8]) -> bool {
        let mut watchword = self.watchword.lock();
        let springs = watchword.take_if(|word| holds(command, word)).is_some();
        if springs && self.is_cut_lasting.swap(false, Relaxed) {
            self.reach.send_replace(Reach::Nothing);
        }
        springs
    }
}

async fn accept(listener: TcpListener, server: SocketAddr, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await.expect("a connection can be accepted");
        connections.spawn(relay(client, server, Arc::clone(&shared)));
        while connections.try_join_next().is_some() {}
    }
}

async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    shared: Arc<Shared>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let (is_doomed, asks_for_addresses) = (AtomicBool::new(false), AtomicBool::new(false));
    let commands = async {
        let mut bytes = Vec::with_capacity(BUFFER_BYTES);
        while from_client.read_buf(&mut bytes).await? > 0 {
            let start = &bytes[..bytes.len().min(20)];
            let is_asking = holds(start, "\nSENTINEL\r") || holds(start, "\nCLUSTER\r");
            asks_for_addresses.fetch_or(is_asking, Relaxed);
            shared.until_reach(|reach| reach != Reach::Nothing).await;
            is_doomed.fetch_or(shared.springs_on(&bytes), Relaxed);
            to_server.write_all(&bytes).await?;
            bytes.clear();
        }
        Ok(())
    };
    let replies = async {
        let mut bytes = Vec::with_capacity(BUFFER_BYTES);
        while from_server.read_buf(&mut bytes).await? > 0 {
            if is_doomed.load(Relaxed) {
                tokio::time::sleep(SWALLOW_FOR).await;
                break;
            }
            shared.until_reach(|reach| reach == Reach::BothWays).await;
            // Sentinel and Cluster would otherwise send their clients past the proxy.
            if asks_for_addresses.load(Relaxed) {
                let redirected = shared.redirect(&String::from_utf8_lossy(&bytes), "\r\n");
                to_client.write_all(redirected.as_bytes()).await?;
            } else {
                to_client.write_all(&bytes).await?;
            }
            bytes.clear();
        }
        Ok(())
    };
    tokio::select! { ended = commands => ended, ended = replies => ended }
}

fn holds(bytes: &[u8], word: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(word)
}
