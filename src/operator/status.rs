//! `flumen status`.

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use flumen_shared::store::{NodeHealth, WorkerInfo};
use serde_json::json;

use super::Common;
use crate::output::{print, print_json, print_table};

#[derive(Args)]
#[command(after_help = "Exits with 1 if Redis cannot be reached or no worker takes runs.")]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
}

pub async fn run(Arguments { common }: Arguments) -> Result<()> {
    let store = common.connect().await?;
    let (workers, backlog) = tokio::try_join!(store.live_workers(), store.backlog())?;
    let redis = store.health().await;
    let (queued, oldest) = (backlog.queued, backlog.oldest.as_secs_f64());
    if common.json {
        let backlog = json!({ "queued": queued, "oldestQueuedSeconds": oldest });
        print_json(&json!({ "workers": workers, "backlog": backlog, "redis": redis }))?;
    } else {
        print_table(["WORKER", "VERSION", "RUNS HELD", "STATE"], workers.iter().map(worker_row))?;
        print(format_args!("\nBacklog: {queued} queued; the oldest has waited {oldest:.1} s\n"))?;
        let headings = ["REDIS", "VERSION", "REPLICAS", "MEMORY", "APPEND-ONLY FILE"];
        print_table(headings, redis.nodes.iter().map(node_row))?;
        print(format_args!(
            "\nTopology: {:?}; partitions: {}; replica acknowledgements: {}",
            redis.topology, redis.partitions, redis.replica_acks
        ))?;
        redis.warnings.iter().try_for_each(|warning| print(format_args!("Warning: {warning}")))?;
    }
    ensure!(redis.connected, "A Redis primary cannot be reached.");
    let is_served = workers.iter().any(|worker| !worker.draining);
    ensure!(is_served, "No worker takes runs or edits. Start one with `flumen worker`.");
    Ok(())
}

fn worker_row(worker: &WorkerInfo) -> [String; 4] {
    [
        worker.id.to_string(),
        worker.version.clone(),
        format!("{} of {}", worker.held, worker.capacity),
        if worker.draining { "draining" } else { "ready" }.into(),
    ]
}

fn node_row(node: &NodeHealth) -> [String; 5] {
    let cap = node.max_memory.map(|bytes| format!(" of {}", ByteSize(bytes))).unwrap_or_default();
    [
        node.address.clone(),
        node.version.clone(),
        node.replicas.to_string(),
        format!("{}{cap}", ByteSize(node.used_memory)),
        node.persistence.clone(),
    ]
}
