//! `POST /v1/ingest/{workflowId}`: a run for each record of a message or a file.
//!
//! The upload goes to a temporary file and is read twice: once to check the whole, so that a
//! refusal stores nothing, and once to store its records a chunk at a time.

mod batch;
mod entry;
mod identity;
mod message;
mod records;
mod rows;
mod table;
mod temp_file;
#[cfg(test)]
mod tests;
mod text;
mod upload;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use actix_web::web::{Path, Payload};
use actix_web::{HttpRequest, HttpResponse};
use flumen_model::protocol::{Error, ErrorCode, Permission, Result, RunSource, arguments};
use flumen_model::workflow::{DedupeBy, EventIngestOptions, TriggerOptions, Workflow};
use flumen_store::{Admission, BatchProgress, BatchRecord, Dedupe, NewRun, RetryMode};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use self::batch::{Batch, Record, Rejection};
use self::upload::Upload;
use super::start::{MAX_ATTEMPTS, find_workflow, require_deployed, too_many_concurrent_edits};
use super::webhook::query;
use crate::auth::Caller;
use crate::request::parse_id;
use crate::respond::Response;
use crate::state::{Gateway, State};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Query {
    batch_id: Option<String>,
    redo: Option<Redo>,
    force: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Redo {
    Failed,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    batch_id: String,
    accepted: usize,
    duplicates: usize,
    /// Those of `accepted` that resume a failed run.
    #[serde(skip_serializing_if = "Option::is_none")]
    redone: Option<usize>,
    rejected: Vec<Rejection>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub(super) async fn receive(
    gateway: State,
    request: HttpRequest,
    id: Path<String>,
    payload: Payload,
) -> Response {
    static SCHEMA: LazyLock<Value> = LazyLock::new(arguments::schema_of::<Query>);

    let caller = Caller::authenticate(&gateway, &request).await?;
    caller.require(Permission::EventIngest)?;
    let workflow = gateway.store.workflow(caller.tenant.id, parse_id("workflow", &id)?).await?;
    let options = options(&workflow)?.clone();
    let limits = gateway.store.limits().clone();
    let mut query = query(&request)?.into();
    arguments::check(&SCHEMA, &mut query, &limits)?;
    let Query { batch_id, redo, force } = arguments::decode(query)?;
    if force.is_some() && redo.is_none() {
        return Err(Error::invalid("force", "`force` applies only with redo=failed.").into());
    }
    let redo = redo.map(|Redo::Failed| RetryMode::Resume { is_forced: force.unwrap_or_default() });
    if redo.is_some() && options.record_id_path.is_none() {
        let message = "Without ids, a corrected record cannot be told from a new one. Set the \
                       trigger's recordIdPath, or retry the runs as they are with rai_bulk_retry.";
        return Err(Error::invalid("redo", message).into());
    }

    let upload = Upload::receive(&request, payload, &limits).await?;
    let (batch, options, limits) = {
        let workflow = workflow.clone();
        let opening = spawn_blocking(move || {
            let batch = Batch::open(upload, batch_id, &workflow.definition, &options, &limits)?;
            Ok::<_, Error>((Arc::new(batch), options, limits))
        });
        opening.await.map_err(Error::internal)??
    };
    if redo.is_some() {
        check_redo(&batch, gateway.store.batch(&workflow, &batch.id).await?, &options)?;
    }
    let receipt = Receipt {
        batch_id: batch.id.clone(),
        redone: redo.map(|_| 0),
        warnings: batch.warnings.clone(),
        ..Receipt::default()
    };
    let window = options.dedupe_window.0;
    let mut writer =
        BatchWriter { gateway: &gateway, workflow, batch: batch.clone(), window, redo, receipt };

    // The next chunk is read while this one is being stored.
    let (sender, mut chunks) = mpsc::channel(1);
    let reading = spawn_blocking(move || {
        batch.read(&options, &limits, |chunk| sender.blocking_send(chunk).map_err(Error::internal))
    });
    while let Some(chunk) = chunks.recv().await {
        writer.store(chunk).await.map_err(|error| writer.receipt.add_progress_to(error))?;
    }
    let mut receipt = writer.receipt;
    let (rejected, warning) = reading.await.map_err(Error::internal)??;
    receipt.rejected.extend(rejected);
    receipt.rejected.sort_by_key(|rejection| rejection.index);
    receipt.warnings.extend(warning);
    Ok(HttpResponse::Accepted().json(receipt))
}

/// Rejects a redo in which records that have already run would be taken for new ones.
fn check_redo(
    batch: &Batch,
    earlier: Option<BatchProgress>,
    options: &EventIngestOptions,
) -> Result<()> {
    match earlier {
        None if batch.is_unnamed && options.dedupe == DedupeBy::Batch => Err(Error::invalid(
            "batchId",
            "A corrected file has another hash, so all of its records would run again. Add \
             ?batchId= with the id that the first upload was given.",
        )),
        Some(BatchProgress { redo_until: Some(end), .. }) if end <= Timestamp::now() => {
            let message = format!(
                "This batch's dedupeWindow ended at {end:.0}, so all of its records would run \
                 again. Retry its failed runs as they are with rai_bulk_retry, or send only the \
                 corrected records as a new batch, which runs them from the start."
            );
            Err(Error::invalid("redo", message))
        }
        _ => Ok(()),
    }
}

fn options(workflow: &Workflow) -> Result<&EventIngestOptions> {
    match workflow.definition.trigger.as_ref().map(|trigger| &trigger.options) {
        Some(TriggerOptions::EventIngest(options)) => require_deployed(workflow).map(|()| options),
        _ => Err(Error::new(
            ErrorCode::TriggerRequired,
            "The workflow has no event-ingest trigger. Give it one with rai_set_trigger.",
        )),
    }
}

struct BatchWriter<'a> {
    gateway: &'a Gateway,
    workflow: Arc<Workflow>,
    batch: Arc<Batch>,
    window: Duration,
    redo: Option<RetryMode>,
    receipt: Receipt,
}

impl BatchWriter<'_> {
    async fn store(&mut self, mut records: Vec<Record>) -> Result<()> {
        for _ in 0..MAX_ATTEMPTS {
            let runs = records.iter().map(|record| self.new_run(record)).collect();
            let admissions = self.gateway.store.accept_all(&self.workflow, runs, self.redo).await?;
            let (mut stale, mut rejection) = (Vec::new(), None);
            for (record, admission) in records.into_iter().zip(admissions) {
                match admission {
                    Admission::Accepted(_) => self.receipt.accepted += 1,
                    Admission::Duplicate(_) => self.receipt.duplicates += 1,
                    Admission::Redone(_) => {
                        self.receipt.accepted += 1;
                        *self.receipt.redone.get_or_insert(0) += 1;
                    }
                    Admission::NotRedone(error) => {
                        let (Record { index, line, .. }, reason) = (record, error.to_string());
                        self.receipt.rejected.push(Rejection { index, line, reason });
                    }
                    Admission::Stale => stale.push(record),
                    Admission::Refused(error) => rejection = Some(error),
                }
            }
            if rejection.is_some() || stale.is_empty() {
                return rejection.map_or(Ok(()), Err);
            }
            self.workflow = find_workflow(self.gateway, self.workflow.id).await?;
            options(&self.workflow)?;
            records = stale;
        }
        Err(too_many_concurrent_edits())
    }

    fn new_run(&self, record: &Record) -> NewRun {
        let parts = [("record", record.value.clone()), ("metadata", self.batch.metadata.clone())];
        let key = record.dedupe_key.clone();
        let (batch_id, record_id) = (self.batch.id.clone(), record.id.clone());
        NewRun {
            trigger: parts.into_iter().collect(),
            source: RunSource::EventIngest,
            dedupe: Some(Dedupe::Window { key, window: self.window }),
            batch: Some(BatchRecord { batch_id, record_id }),
        }
    }
}

impl Receipt {
    fn add_progress_to(&self, mut error: Error) -> Error {
        error.message += &format!(
            " By then {} records of batch {} were accepted and {} were duplicates. Send the whole \
             batch again: what is stored will count as duplicates.",
            self.accepted,
            arguments::quote(&self.batch_id),
            self.duplicates
        );
        error
    }
}
