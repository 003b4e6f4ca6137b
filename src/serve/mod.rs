//! The commands that run until they are told to stop, and the start-up that they share.

pub mod gateway;
mod standby;
mod threads;
pub mod worker;

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context, Result, ensure};
use flumen_store::{Store, StoreSettings};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpSocket;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub use self::threads::Threads;
use crate::operator::NO_REDIS;

const NO_SECRET_KEY: &str = "FLUMEN_SECRET_KEY (--secret-key) is not set. Make one with \
                             `openssl rand -base64 32`, and give it to every gateway and worker.";
const BACKLOG: u32 = 4096;
/// Tried in turn: macOS reports no hard limit, and refuses a soft one above its own.
const OPEN_FILE_LIMITS: [u64; 2] = [1 << 20, 10_240];

/// Listens, connects to Redis and hands over to `service`, which returns once it has drained.
async fn serve(
    address: SocketAddr,
    probes: Option<SocketAddr>,
    settings: StoreSettings,
    service: impl AsyncFnOnce(Store, TcpListener, CancellationToken) -> Result<()>,
) -> Result<()> {
    ensure!(settings.redis.is_some(), NO_REDIS);
    ensure!(settings.secret_key.is_some(), NO_SECRET_KEY);
    let shutdown = prepare_process()?;
    let listener = listen(address)?;
    let connecting = shutdown.run_until_cancelled(Store::connect(settings));
    match standby::while_awaiting(connecting, &listener, probes).await? {
        Some(store) => service(store?, listener, shutdown).await,
        None => Ok(()),
    }
}

/// Raises the open-file limit, and gives the token that SIGTERM and Ctrl-C cancel.
pub fn prepare_process() -> Result<CancellationToken> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let raise = |limit: u64| setrlimit(Resource::RLIMIT_NOFILE, limit.clamp(soft, hard), hard);
    if !OPEN_FILE_LIMITS.into_iter().any(|limit| raise(limit).is_ok()) {
        warn!(limit = soft, "cannot raise the open-file limit");
    }
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let shutdown = CancellationToken::new();
    let token = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        info!("draining; Ctrl-C stops at once");
        token.cancel();
        // A second SIGTERM changes nothing: supervisors send it to both a process and its group.
        interrupt.recv().await;
        std::process::exit(130);
    });
    Ok(shutdown)
}

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)?.into_std()
    };
    let listener = bind().with_context(|| {
        format!("Cannot listen on {address}; choose another address with --listen (FLUMEN_LISTEN)")
    })?;
    info!(address = %listener.local_addr()?, "listening");
    Ok(listener)
}

/// Reads `HOST:PORT`, where the host may be a name such as `localhost`.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let addresses = std::net::ToSocketAddrs::to_socket_addrs(text).into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("write HOST:PORT, such as 127.0.0.1:7070")
}
