//! Starting the gateway's listeners, and draining them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use actix_web::dev::Server;
use actix_web::{App, HttpServer};
use flumen_shared::protocol::{Error, Result};
use flumen_shared::store::Store;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::routes::{self, Routes};
use crate::{Gateway, Settings, State, health};

/// Longer than the idle timeout of common load balancers, so that they close a connection first.
const KEEP_ALIVE: Duration = Duration::from_secs(75);

/// Serves until `stop` is cancelled, then lets the requests in flight finish.
pub async fn run(
    settings: Settings,
    store: Store,
    listener: TcpListener,
    stop: CancellationToken,
) -> Result<()> {
    store.keyring()?;
    let address = listener.local_addr().map_err(Error::internal)?;
    let public_url = settings.public_url.clone().unwrap_or_else(|| own_url(address));
    let gateway = State::new(Gateway { store, settings, public_url, draining: stop.clone() });

    let probes = gateway.settings.metrics_listen.map(|address| {
        serve_probes(gateway.clone(), address).map_err(|error| {
            Error::internal(format!("FLUMEN_METRICS_LISTEN: cannot listen on {address}: {error}"))
        })
    });
    let probes = probes.transpose()?.map(|server| (server.handle(), tokio::spawn(server)));

    let served = serve(gateway, listener, stop).map_err(Error::internal)?.await;
    if let Some((handle, task)) = probes {
        handle.stop(false).await;
        task.await.map_err(Error::internal)?.map_err(Error::internal)?;
    }
    served.map_err(Error::internal)
}

fn serve(gateway: State, listener: TcpListener, stop: CancellationToken) -> io::Result<Server> {
    let drain = gateway.settings.gateway_drain.0.as_secs();
    let application = move || {
        let mut routes = routes::public();
        if gateway.settings.metrics_listen.is_none() {
            health::routes(&mut routes);
        }
        App::new().app_data(gateway.clone()).configure(|config| routes.install(config))
    };
    let server = HttpServer::new(application)
        .keep_alive(KEEP_ALIVE)
        .tcp_nodelay(true)
        .shutdown_signal(stop.cancelled_owned())
        .shutdown_timeout(drain);
    Ok(server.listen(listener)?.run())
}

fn serve_probes(gateway: State, address: SocketAddr) -> io::Result<Server> {
    let application = move || {
        let mut routes = Routes::default();
        health::routes(&mut routes);
        App::new().app_data(gateway.clone()).configure(|config| routes.install(config))
    };
    let server = HttpServer::new(application).workers(1).disable_signals().bind(address)?;
    tracing::info!(addresses = ?server.addrs(), "serving health and metrics");
    Ok(server.run())
}

fn own_url(mut address: SocketAddr) -> Url {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let address = SocketAddr::new(address.ip(), address.port());
    format!("http://{address}").parse().expect("an address without a zone is a host and a port")
}
