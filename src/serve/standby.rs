//! Answers while a new process waits for Redis: it is alive, and not ready.

use std::net::{SocketAddr, TcpListener};
use std::pin::pin;
use std::time::Duration;

use actix_web::{App, HttpResponse, HttpServer, web};
use anyhow::{Context, Result};
use flumen_model::protocol::Error;

/// A Redis that is up answers sooner than this, and then no temporary server is started.
const PATIENCE: Duration = Duration::from_secs(1);

pub async fn while_awaiting<T>(
    connecting: impl Future<Output = T>,
    listener: &TcpListener,
    probes: Option<SocketAddr>,
) -> Result<T> {
    let mut connecting = pin!(connecting);
    if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut connecting).await {
        return Ok(outcome);
    }
    let app =
        || App::new().route("/healthz", web::to(HttpResponse::Ok)).default_service(web::to(refuse));
    let server = HttpServer::new(app).workers(1).keep_alive(None).shutdown_timeout(1);
    let mut server = server.disable_signals().listen(listener.try_clone()?)?;
    if let Some(address) = probes {
        let message = || format!("FLUMEN_METRICS_LISTEN: cannot listen on {address}");
        server = server.bind(address).with_context(message)?;
    }
    let server = server.run();
    let handle = server.handle();
    let (served, outcome) = tokio::join!(server, async {
        let outcome = connecting.await;
        handle.stop(true).await;
        outcome
    });
    served?;
    Ok(outcome)
}

async fn refuse() -> HttpResponse {
    let error = Error::unavailable("this process has not reached Redis yet");
    HttpResponse::ServiceUnavailable().insert_header(("Retry-After", 1)).json(error)
}
