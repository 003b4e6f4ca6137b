//! `flumen status`.

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use flumen_gateway::{Fleet, TenantHoldings};
use flumen_store::{HistoryStatus, NodeHealth, WorkerInfo};

use super::Common;
use crate::output::{print, print_json, print_table};

#[derive(Args)]
#[command(
    after_help = "Exits with 1 if Redis cannot be reached, no worker takes runs, or a worker is too old."
)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
}

pub async fn run(Arguments { common }: Arguments) -> Result<()> {
    let store = common.connect().await?;
    let fleet = Fleet::read(&store).await;
    if common.json { print_json(&fleet) } else { print_for_people(&fleet) }?;
    if !common.json && !store.is_upgrade_finished() {
        print("Once every process is this release, `flumen finish-upgrade` makes runs faster.")?;
    }
    let workers = fleet.workers.filter(|_| fleet.redis.connected);
    let workers = workers.context("A Redis primary cannot be reached.")?;
    let is_served = workers.iter().any(|worker| !worker.draining);
    let has_older = workers.iter().any(WorkerInfo::is_of_older_release);
    ensure!(
        !(has_older && store.is_upgrade_finished()),
        "A worker of an older release is running after the upgrade was finished. Stop it at once."
    );
    ensure!(is_served, "No worker takes runs or edits. Start one with `flumen worker`.");
    Ok(())
}

fn print_for_people(Fleet { workers, backlog, redis, history, tenants }: &Fleet) -> Result<()> {
    let headings = ["WORKER", "VERSION", "RUNS HELD", "STATE"];
    print_table(headings, workers.iter().flatten().map(worker_row))?;
    let backlog = backlog.as_ref().map_or("unknown".into(), |backlog| {
        format!("{} queued, the oldest for {} ms", backlog.queued, backlog.oldest_queued_ms)
    });
    print(format_args!("\nBacklog: {backlog}"))?;
    print(format_args!("History: {}\n", describe_history(history.as_ref())))?;
    let headings = ["TENANT", "RUNS HELD", "WORKER MEMORY", "CONNECTIONS", "STORED", "STATE"];
    print_table(headings, tenants.iter().flatten().map(tenant_row))?;
    print(format_args!(""))?;
    let headings = ["REDIS", "VERSION", "REPLICAS", "MEMORY", "APPEND-ONLY FILE"];
    print_table(headings, redis.nodes.iter().map(node_row))?;
    print(format_args!(
        "\nTopology: {:?}; partitions: {}; replica acknowledgements: {}",
        redis.topology, redis.partitions, redis.replica_acks
    ))?;
    redis.warnings.iter().try_for_each(|warning| print(format_args!("Warning: {warning}")))
}

fn describe_history(history: Option<&HistoryStatus>) -> String {
    let Some(HistoryStatus { backlog_runs, lag_ms, error, .. }) = history else {
        return "in Redis only".into();
    };
    let lag = backlog_runs.zip(*lag_ms).map_or("the lag is unknown".into(), |(runs, lag_ms)| {
        format!("{runs} runs to write, {lag_ms} ms behind")
    });
    error.as_ref().map_or(lag.clone(), |error| format!("{lag}; {error}"))
}

fn worker_row(worker: &WorkerInfo) -> [String; 4] {
    [
        worker.id.to_string(),
        match worker.is_of_older_release() {
            true => format!("{} (older release)", worker.version),
            false => worker.version.clone(),
        },
        format!("{} of {}", worker.held, worker.capacity),
        if worker.draining { "draining" } else { "ready" }.into(),
    ]
}

fn tenant_row(tenant: &TenantHoldings) -> [String; 6] {
    [
        tenant.name.clone(),
        tenant.runs_held.to_string(),
        ByteSize(tenant.memory_bytes as u64).to_string(),
        tenant.connections.to_string(),
        bytes_of(tenant.stored_bytes, tenant.storage_quota),
        if tenant.suspended { "suspended" } else { "active" }.into(),
    ]
}

fn bytes_of(used: u64, most: Option<u64>) -> String {
    let most = most.map(|bytes| format!(" of {}", ByteSize(bytes))).unwrap_or_default();
    format!("{}{most}", ByteSize(used))
}

fn node_row(node: &NodeHealth) -> [String; 5] {
    [
        node.address.clone(),
        node.version.clone(),
        node.replicas.to_string(),
        bytes_of(node.used_memory, node.max_memory),
        node.persistence.clone(),
    ]
}
