//! Saying that the worker is alive: to gateways by a heartbeat in Redis, and to probes over HTTP.

use std::cmp::Reverse;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::{App, HttpResponse, HttpServer, web};
use flumen_model::protocol::{Error, Result};
use flumen_store::{TenantLoad, WorkerReport};
use flumen_telemetry as telemetry;
use tokio_util::task::AbortOnDropHandle;

use crate::Services;
use crate::actors::Actors;
use crate::dispatch::Capacity;
use crate::metrics::METRICS;

const SLOWEST_HEARTBEAT: Duration = Duration::from_secs(1);
const REPORTED_TENANTS: usize = 20;

pub(crate) struct Health {
    vitals: web::Data<Vitals>,
    heartbeat: AbortOnDropHandle<()>,
    server: Option<ServerHandle>,
}

struct Vitals {
    services: Arc<Services>,
    capacity: Capacity,
    actors: Actors,
    /// The last heartbeat reached Redis, so gateways can find this worker.
    is_known: AtomicBool,
}

impl Vitals {
    fn tenant_loads(&self) -> Vec<TenantLoad> {
        let budgets = &self.services.budgets;
        let load = |(id, runs)| TenantLoad {
            id,
            runs,
            memory_bytes: budgets.memory.held(id),
            connections: budgets.http_calls.held(id) + budgets.mail.held(id),
        };
        let mut loads: Vec<_> = self.actors.runs_by_tenant().into_iter().map(load).collect();
        loads.sort_by_key(|load| Reverse((load.memory_bytes >> 20, load.runs + load.connections)));
        loads.truncate(REPORTED_TENANTS);
        loads
    }
}

impl Health {
    pub fn start(
        services: Arc<Services>,
        capacity: Capacity,
        actors: Actors,
        listener: Option<TcpListener>,
    ) -> Result<Self> {
        let vitals =
            web::Data::new(Vitals { services, capacity, actors, is_known: AtomicBool::new(false) });
        let server = listener.map(|listener| serve(vitals.clone(), listener)).transpose()?;
        let heartbeat = AbortOnDropHandle::new(tokio::spawn(beat(vitals.clone())));
        Ok(Self { vitals, heartbeat, server })
    }

    pub async fn stop(self) {
        self.heartbeat.abort();
        self.vitals.services.store.leave().await.ok();
        if let Some(server) = self.server {
            server.stop(false).await;
        }
    }
}

async fn beat(vitals: web::Data<Vitals>) {
    let Services { store, draining, .. } = &*vitals.services;
    let interval = (store.settings().lease.0 / 4).min(SLOWEST_HEARTBEAT);
    loop {
        let (held, capacity) = (vitals.capacity.held(), vitals.capacity.total());
        METRICS.report_load(held, capacity);
        let report = WorkerReport {
            held,
            capacity,
            draining: draining.is_cancelled(),
            tenants: vitals.tenant_loads(),
        };
        vitals.is_known.store(store.heartbeat(&report).await.is_ok(), Ordering::Relaxed);
        tokio::select! {
            () = tokio::time::sleep(interval) => {}
            () = draining.cancelled(), if !report.draining => {}
        }
    }
}

fn serve(vitals: web::Data<Vitals>, listener: TcpListener) -> Result<ServerHandle> {
    let app = move || {
        App::new()
            .app_data(vitals.clone())
            .route("/healthz", web::get().to(async || "ok\n"))
            .route("/readyz", web::get().to(readiness))
            .route("/metrics", web::get().to(metrics))
    };
    let server = HttpServer::new(app).workers(1).disable_signals().listen(listener);
    let server = server
        .map_err(|error| Error::internal(format!("Cannot serve health checks: {error}.")))?
        .run();
    let handle = server.handle();
    tokio::spawn(server);
    Ok(handle)
}

async fn readiness(vitals: web::Data<Vitals>) -> HttpResponse {
    if vitals.services.draining.is_cancelled() {
        HttpResponse::ServiceUnavailable().body("draining\n")
    } else if vitals.services.stopped_partitions.load(Ordering::Relaxed) > 0 {
        HttpResponse::ServiceUnavailable().body("restarting after a panic\n")
    } else if vitals.services.store.is_connected() && vitals.is_known.load(Ordering::Relaxed) {
        HttpResponse::Ok().body("ready\n")
    } else {
        HttpResponse::ServiceUnavailable().body("Redis is unreachable\n")
    }
}

async fn metrics(vitals: web::Data<Vitals>) -> HttpResponse {
    METRICS.report_load(vitals.capacity.held(), vitals.capacity.total());
    HttpResponse::Ok()
        .content_type(telemetry::metrics::CONTENT_TYPE)
        .body(telemetry::metrics::render())
}
