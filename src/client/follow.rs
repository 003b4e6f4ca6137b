//! Waiting for a run or a batch to end.

use std::time::{Duration, Instant};

use anyhow::Result;
use flumen_model::protocol::{Run, RunId, RunStatus, WorkflowId};
use flumen_store::Counts;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::api::{Api, decode, workflow_path};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub async fn read_run(api: &Api, id: RunId) -> Result<Value> {
    api.get(&format!("/v1/runs/{id}")).await
}

/// `cursor` is a number that the gateway gave.
pub async fn read_page_of_run(api: &Api, id: RunId, cursor: &str) -> Result<Value> {
    api.get(&format!("/v1/runs/{id}?cursor={cursor}")).await
}

/// Shows `observe` each reading of the run, and gives the last.
pub async fn run(
    api: &Api,
    id: RunId,
    mut observe: impl FnMut(&Run) -> Result<()>,
) -> Result<Value> {
    let began = Instant::now();
    loop {
        let answer = read_run(api, id).await?;
        let run: Run = decode(&answer)?;
        observe(&run)?;
        if run.summary.status.is_finished() {
            return Ok(answer);
        }
        pause(began).await;
    }
}

/// A run's status, output and error, which a key that can only start runs may read too.
pub async fn result(api: &Api, workflow: WorkflowId, id: RunId) -> Result<Value> {
    let began = Instant::now();
    loop {
        let result = api.get(&format!("/v1/hooks/{workflow}/runs/{id}?wait=true")).await?;
        if decode::<RunStatus>(&result["status"])?.is_finished() {
            return Ok(result);
        }
        pause(began).await;
    }
}

pub async fn batch(
    api: &Api,
    workflow: WorkflowId,
    id: &str,
    observe: impl Fn(&Counts),
) -> Result<Counts> {
    let route = format!("/batches/{}", utf8_percent_encode(id, NON_ALPHANUMERIC));
    let (path, began) = (workflow_path(workflow, &route), Instant::now());
    loop {
        let counts = decode(&api.get(&path).await?["counts"])?;
        observe(&counts);
        if counts.unfinished() == 0 {
            return Ok(counts);
        }
        pause(began).await;
    }
}

/// Each reading counts against the tenant's rate limit, so a long wait asks less often.
async fn pause(began: Instant) {
    tokio::time::sleep((began.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
}
