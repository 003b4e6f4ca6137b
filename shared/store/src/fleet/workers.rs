//! Which workers are alive, and how busy.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::partition::{FIRST_FORMAT, NEWEST_FORMAT};
use crate::records::{decode, encode};
use crate::{Args, Script, Store, Tag, args, script};
use flumen_model::protocol::{ProcessId, Result, TenantId};

static HEARTBEAT: &Script = script!(Hint, "fleet/heartbeat");
static LEAVE: &Script = script!(Hint, "fleet/leave");
static LIVE_WORKERS: &Script = script!(Read, "fleet/live_workers");

#[derive(Clone, Debug)]
pub struct WorkerReport {
    pub held: usize,
    pub capacity: usize,
    pub draining: bool,
    pub tenants: Vec<TenantLoad>,
}

/// What one tenant holds on a worker.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantLoad {
    pub id: TenantId,
    pub runs: usize,
    pub memory_bytes: usize,
    /// HTTP calls and emails in flight.
    pub connections: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerInfo {
    pub id: ProcessId,
    pub version: String,
    /// The newest format of stored data that it reads.
    #[serde(default = "first_format")]
    pub format: u32,
    /// Runs that it holds now.
    pub held: usize,
    /// Runs that it can hold.
    pub capacity: usize,
    pub draining: bool,
    /// Those that hold the most.
    #[serde(default)]
    pub tenants: Vec<TenantLoad>,
}

impl WorkerInfo {
    pub fn is_of_older_release(&self) -> bool {
        self.format < NEWEST_FORMAT
    }
}

fn first_format() -> u32 {
    FIRST_FORMAT
}

impl Store {
    /// This process counts as a worker until it has been silent for a lease.
    pub async fn heartbeat(&self, report: &WorkerReport) -> Result<()> {
        let WorkerReport { held, capacity, draining, tenants } = report.clone();
        let (id, version) = (self.process(), env!("CARGO_PKG_VERSION").into());
        let info = encode(&WorkerInfo {
            id,
            version,
            format: NEWEST_FORMAT,
            held,
            capacity,
            draining,
            tenants,
        });
        let args = args![id.to_string(), info, self.settings().lease.millis(), draining];
        self.call(HEARTBEAT, Tag::Fleet, &args).await
    }

    pub async fn leave(&self) -> Result<()> {
        self.change_fleet(LEAVE, &args![self.process().to_string()]).await
    }

    /// In the order of their ids, and up to a second old.
    pub async fn live_workers(&self) -> Result<Arc<[WorkerInfo]>> {
        let load = async {
            let reports: Vec<String> =
                self.call(LIVE_WORKERS, Tag::Fleet, &Args::default()).await?;
            let mut workers: Vec<WorkerInfo> =
                reports.iter().map(|report| decode(report)).collect::<Result<_>>()?;
            workers.sort_by_key(|worker| worker.id);
            Ok((!workers.is_empty()).then(|| workers.into()))
        };
        Ok(self.inner.fleet.workers.get((), load).await?.unwrap_or_default())
    }
}
