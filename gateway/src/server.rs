//! Starting the gateway's listeners, and draining them.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use actix_web::dev::{Server, Service};
use actix_web::{App, HttpServer};
use flumen_model::protocol::{Error, Result};
use flumen_store::Store;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use url::Url;

use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::routes::Routes;
use crate::settings::Settings;
use crate::state::{Gateway, State};
use crate::{health, router, trace, triggers};

/// Longer than the idle timeout of common load balancers, so that they close a connection first.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
/// How long the rest of a refused body is read and discarded. Many clients look at the answer only
/// once they have sent everything, and would otherwise see a broken connection.
const LINGER: Duration = Duration::from_secs(5);

/// Serves until `stop` is cancelled, then lets the requests in flight finish.
pub async fn run(
    settings: Settings,
    threads: NonZeroUsize,
    store: Store,
    listener: TcpListener,
    stop: CancellationToken,
) -> Result<()> {
    store.keyring()?;
    let address = listener.local_addr().map_err(Error::internal)?;
    let public_url = settings.public_url.clone().unwrap_or_else(|| own_url(address));
    let gateway = State::new(Gateway {
        memory: Memory::new(&settings, store.limits(), threads),
        store,
        settings,
        public_url,
        metrics: Metrics::register(),
        draining: stop.clone(),
    });

    let probes = gateway.settings.metrics_listen.map(|address| {
        serve_probes(gateway.clone(), address).map_err(|error| {
            Error::internal(format!("FLUMEN_METRICS_LISTEN: cannot listen on {address}: {error}"))
        })
    });
    let probes = probes.transpose()?.map(|server| (server.handle(), tokio::spawn(server)));
    let _publishing = AbortOnDropHandle::new(tokio::spawn(publish_public_url(gateway.clone())));

    let served = serve(gateway, threads, listener, stop).map_err(Error::internal)?.await;
    if let Some((handle, task)) = probes {
        handle.stop(false).await;
        task.await.map_err(Error::internal)?.map_err(Error::internal)?;
    }
    served.map_err(Error::internal)
}

fn serve(
    gateway: State,
    threads: NonZeroUsize,
    listener: TcpListener,
    stop: CancellationToken,
) -> io::Result<Server> {
    let drain = gateway.settings.gateway_drain.0.as_secs();
    let application = move || {
        let mut routes = router::public();
        if gateway.settings.metrics_listen.is_none() {
            health::routes(&mut routes);
        }
        let observer = gateway.clone();
        let app = App::new().app_data(gateway.clone()).configure(|config| routes.install(config));
        // Every webhook passes through here, so keep it cheap: two clock readings and a few
        // counters.
        app.wrap_fn(move |request, service| {
            let (started, span) = (Instant::now(), trace::span(request.request()));
            let gateway = observer.clone();
            let responding = triggers::webhook_shortcut(&gateway, request)
                .unwrap_or_else(|request| service.call(*request));
            async move {
                let response = responding.instrument(span.clone()).await?;
                let status = response.status();
                span.record("http.response.status_code", i64::from(status.as_u16()));
                gateway.metrics.count_request(response.request().path(), status, started.elapsed());
                Ok(response)
            }
        })
    };
    let server = HttpServer::new(application)
        .workers(threads.get())
        .keep_alive(KEEP_ALIVE)
        // A pool may open a connection well before it has a request for it.
        .client_request_timeout(KEEP_ALIVE)
        .client_disconnect_timeout(LINGER)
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

/// How a program on this machine reaches a gateway that listens on `address`.
pub fn own_url(mut address: SocketAddr) -> Url {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let address = SocketAddr::new(address.ip(), address.port());
    format!("http://{address}").parse().expect("an address without a zone is a host and a port")
}

/// Stores the public URL, from which workers build approval links. It is stored again after each
/// reconnection, because a restarted Redis may have lost it.
async fn publish_public_url(gateway: State) {
    let (store, url) = (&gateway.store, gateway.url(""));
    let mut published_in = None;
    loop {
        let generation = Some(store.generation());
        if published_in != generation && store.set_public_url(&url).await.is_ok() {
            published_in = generation;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
