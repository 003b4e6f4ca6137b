//! The workers, the backlog and Redis's health, for the operator alone.

use std::sync::LazyLock;

use actix_web::http::Method;
use flumen_model::duration::millis;
use flumen_model::protocol::Result;
use flumen_store::{Store, StoreHealth, WorkerInfo};
use schemars::JsonSchema;
use serde::Serialize;

use super::arguments::NoArguments;
use super::operation::Operation;
use crate::paths;
use crate::state::State;

pub(crate) static GET_FLEET: LazyLock<Operation<NoArguments, Fleet>> = LazyLock::new(|| {
    let description =
        "The workers and their load, the backlog, and Redis's health with any unsafe setting.";
    Operation::for_operator("get_fleet", (Method::GET, paths::FLEET), get, description)
});

/// `workers` and `backlog` are null while Redis is out of reach.
#[derive(Serialize, JsonSchema)]
pub struct Fleet {
    pub workers: Option<Vec<WorkerInfo>>,
    pub backlog: Option<Backlog>,
    pub redis: StoreHealth,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backlog {
    /// Runs that another worker could start.
    pub queued: u64,
    pub oldest_queued_ms: u64,
}

async fn get(gateway: State, _: NoArguments) -> Result<Fleet> {
    Ok(Fleet::read(&gateway.store).await)
}

impl Fleet {
    pub async fn read(store: &Store) -> Self {
        let (workers, backlog, redis) =
            tokio::join!(store.live_workers(), store.backlog(), store.health());
        let backlog = backlog.ok().map(|backlog| Backlog {
            queued: backlog.queued,
            oldest_queued_ms: millis(backlog.oldest),
        });
        let workers = workers.ok().map(|workers| workers.to_vec());
        Self { workers, backlog, redis }
    }
}
