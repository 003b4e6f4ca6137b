//! `flumen worker`.

use std::net::SocketAddr;

use anyhow::Result;
use clap::Args;
use flumen_store::StoreSettings;
use flumen_telemetry::{self as telemetry, LogStyle};

#[derive(Args)]
pub struct Arguments {
    /// The address for /healthz, /readyz and /metrics; port 0 takes a free one
    #[arg(long, env = "FLUMEN_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7071")]
    #[arg(value_parser = super::address)]
    listen: SocketAddr,
    #[command(flatten)]
    pub threads: super::Threads,
    #[command(flatten)]
    settings: flumen_worker::Settings,
    #[command(flatten)]
    store: StoreSettings,
}

pub async fn run(Arguments { listen, settings, store, threads }: Arguments) -> Result<()> {
    let _telemetry = telemetry::init("flumen-worker", LogStyle::Auto)?;
    super::serve(listen, None, store, async |store, listener, shutdown| {
        Ok(flumen_worker::run(settings, threads.count(), store, Some(listener), shutdown).await?)
    })
    .await
}
