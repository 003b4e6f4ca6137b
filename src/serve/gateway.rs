//! `flumen gateway`.

use std::net::SocketAddr;

use anyhow::Result;
use clap::Args;
use flumen_store::StoreSettings;
use flumen_telemetry::{self as telemetry, LogStyle};

#[derive(Args)]
pub struct Arguments {
    /// The address to serve on; port 0 takes a free one
    #[arg(long, env = "FLUMEN_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7070")]
    #[arg(value_parser = super::address)]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub threads: super::Threads,
    #[command(flatten)]
    pub settings: flumen_gateway::Settings,
    #[command(flatten)]
    pub store: StoreSettings,
}

pub async fn run(Arguments { listen, threads, settings, store }: Arguments) -> Result<()> {
    let _telemetry = telemetry::init("flumen-gateway", LogStyle::Auto)?;
    super::serve(listen, settings.metrics_listen, store, async |store, listener, shutdown| {
        Ok(flumen_gateway::run(settings, threads.count(), store, listener, shutdown).await?)
    })
    .await
}
