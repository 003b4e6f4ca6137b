//! Moving finished runs to the database: take them, write them, and then remove them from Redis.

use std::collections::{BTreeMap, BTreeSet};

use flumen_engine::member_names;
use flumen_history::{Compressor, History, Retention, RunContent, RunWrite, WorkflowState};
use flumen_model::protocol::{Error, Partition, Result, Revision, RunId, TenantId, WorkflowId};
use quick_cache::sync::Cache;
use serde::Deserialize;

use crate::partition::run_hash::Fields;
use crate::partition::run_meta::RunMeta;
use crate::partition::run_reader::RunReader;
use crate::partition::{Head, decode, parse, unreadable};
use crate::{Args, Store, args, script};

/// Calls to Redis must be short, but a database is quicker with large transactions.
const TAKES_PER_WRITE: usize = 8;
/// A revision is marked as used this far ahead, so that most writes need not mark it.
const REVISION_MARKED_AHEAD_US: u64 = 60_000_000;

/// The revisions that this process has seen in the database, with the time of their last mark.
pub(in crate::partition) struct StoredRevisions(Cache<(WorkflowId, Revision), u64>);

impl Default for StoredRevisions {
    fn default() -> Self {
        Self(Cache::new(10_000))
    }
}

/// A part of a workflow's control JSON.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Control {
    tenant: TenantId,
    revision: Revision,
    keep_succeeded_for: u64,
    keep_failed_for: u64,
}

impl Control {
    pub fn retention(&self) -> Retention {
        Retention { succeeded_ms: self.keep_succeeded_for, failed_ms: self.keep_failed_for }
    }
}

/// The result of `take_runs.lua`.
type Taken = (String, bool, Vec<String>, Vec<(String, String, Vec<String>)>);

/// What one transaction writes, and the calls that then release it.
#[derive(Default)]
struct Batch {
    deleted: BTreeSet<WorkflowId>,
    workflows: Vec<WorkflowState>,
    runs: Vec<RunWrite>,
    releases: Vec<Args>,
}

/// A run as it was taken.
struct TakenRun {
    id: RunId,
    /// What its tenant is charged for it.
    charged: u64,
    fields: Fields,
    /// Of the parts that have been written, if it is large.
    parts: Option<Parts>,
}

#[derive(Default)]
struct Parts {
    count: u64,
    bytes: usize,
    members: BTreeSet<String>,
}

impl Store {
    /// Returns how many runs it has written, and whether more are due.
    pub async fn archive_runs(&self, partition: Partition) -> Result<(usize, bool)> {
        let Some(history) = self.history() else { return Ok((0, false)) };
        let (mut batch, mut has_more) = (Batch::default(), true);
        while has_more && batch.releases.len() < TAKES_PER_WRITE {
            let script = script!(Hint, "partition/archive/take_runs");
            let taken: Taken =
                self.call(script, partition.into(), &args![self.time_to_write_ms()]).await?;
            has_more = taken.1;
            self.add_to_batch(history, &mut batch, taken).await?;
        }
        if !batch.deleted.is_empty() {
            history.mark_workflows_deleted(&Vec::from_iter(batch.deleted.iter().copied())).await?;
        }
        if !batch.workflows.is_empty() {
            self.archive_revisions(history, &batch.runs).await?;
            history.write_runs(&batch.workflows, &batch.runs).await?;
        } else if batch.deleted.is_empty() {
            return Ok((0, false));
        }
        for args in &batch.releases {
            self.call::<()>(
                script!(Hint, "partition/archive/release_runs"),
                partition.into(),
                args,
            )
            .await?;
        }
        Ok((batch.runs.len(), has_more))
    }

    async fn add_to_batch(
        &self,
        history: &History,
        batch: &mut Batch,
        (lease, _, deleted, found): Taken,
    ) -> Result<()> {
        let mut release = args![lease];
        for id in deleted {
            batch.deleted.insert(parse(&id)?);
            release.push((id, 0, 0));
        }
        let mut workflows = Vec::new();
        for (id, control, texts) in found {
            let (id, control): (_, Control) = (parse(&id)?, decode(&control)?);
            let mut runs = Vec::new();
            for text in texts {
                let run = TakenRun::read(&text)?;
                match run.fields.is_partial() {
                    true => runs.extend(self.write_parts(history, id, run).await?),
                    false => runs.push(run),
                }
            }
            let (tenant, revision, retention) =
                (control.tenant, control.revision, control.retention());
            workflows.push((WorkflowState { id, tenant, revision, retention }, runs));
        }
        if workflows.is_empty() {
            batch.releases.push(release);
            return Ok(());
        }
        let mut taken = std::mem::take(batch);
        let compressing =
            self.runtime().spawn_blocking(move || taken.add(workflows, release).map(|()| taken));
        *batch = compressing.await.map_err(Error::internal)??;
        Ok(())
    }

    /// Writes a large run's journal a page at a time, and gives the rest of it. `None` if it has gone.
    async fn write_parts(
        &self,
        history: &History,
        workflow: WorkflowId,
        run: TakenRun,
    ) -> Result<Option<TakenRun>> {
        let reader = RunReader::new(self, None, run.id);
        let (mut parts, mut trigger, mut chunks, mut signals) = (Parts::default(), None, 0, 0);
        loop {
            let mut page = reader.page_in_redis(chunks + 1, signals + 1, parts.count == 0).await?;
            if !page.has_payloads() {
                return Ok(None);
            }
            trigger = trigger.or(page.trigger.take());
            let part = Fields {
                chunks: std::mem::take(&mut page.chunks),
                signals: std::mem::take(&mut page.signals),
                ..Fields::default()
            };
            (chunks, signals) = (chunks + part.chunks.len(), signals + part.signals.len());
            let compressing = self.runtime().spawn_blocking(move || {
                let (text, members) = (part.to_text(), part.members());
                Ok::<_, std::io::Error>((Compressor::new()?.compress(&text)?, text.len(), members))
            });
            let (body, bytes, members) =
                compressing.await.map_err(Error::internal)?.map_err(Error::internal)?;
            (parts.count, parts.bytes) = (parts.count + 1, parts.bytes + bytes);
            parts.members.extend(members);
            history.write_part(workflow, run.id, parts.count, body).await?;
            if !page.is_partial() {
                page.trigger = trigger;
                return Ok(Some(TakenRun { fields: page, parts: Some(parts), ..run }));
            }
        }
    }

    async fn archive_revisions(&self, history: &History, runs: &[RunWrite]) -> Result<()> {
        let known = &self.inner.partitions.stored_revisions.0;
        let mut used = BTreeMap::new();
        for RunWrite { record, .. } in runs {
            let used_us: &mut u64 =
                used.entry((record.summary.workflow_id, record.summary.revision)).or_default();
            *used_us = record.finished_us().max(*used_us);
        }
        used.retain(|revision, used_us| {
            known.get(revision).is_none_or(|marked_us| marked_us < *used_us)
        });
        if used.is_empty() {
            return Ok(());
        }
        used.values_mut().for_each(|used_us| *used_us += REVISION_MARKED_AHEAD_US);
        for ((workflow, revision), used_us) in history.mark_revisions_used(used.clone()).await? {
            if let Some(revision) = self.revision_to_archive(workflow, revision).await? {
                history.add_revision(revision, used_us).await?;
            }
        }
        used.into_iter().for_each(|(revision, used_us)| known.insert(revision, used_us));
        Ok(())
    }
}

impl Batch {
    fn add(
        &mut self,
        workflows: Vec<(WorkflowState, Vec<TakenRun>)>,
        mut release: Args,
    ) -> Result<()> {
        let mut compressor = Compressor::new().map_err(Error::internal)?;
        for (workflow, runs) in workflows {
            let mut released = Vec::new();
            for run in runs {
                match run.to_write(workflow.tenant, &mut compressor) {
                    Ok((write, batch)) => {
                        self.runs.push(write);
                        released.push((run.id.to_string(), run.fields.status, batch, run.charged));
                    }
                    // It stays in Redis, where the lag shows it, and holds up no other run.
                    Err(error) => {
                        tracing::error!(run_id = %run.id, %error, "cannot write a run to the history")
                    }
                }
            }
            release
                .push((workflow.id.to_string(), workflow.revision, released.len()))
                .push(released);
            self.workflows.push(workflow);
        }
        self.releases.push(release);
        Ok(())
    }
}

impl TakenRun {
    /// The script puts the id and the charge last, with the status and the order between them.
    fn read(text: &str) -> Result<Self> {
        let mut from_end = text.rsplit('\n');
        let (charged, id) = from_end.next().zip(from_end.nth(5)).ok_or_else(unreadable::<Self>)?;
        Ok(Self {
            id: parse(id)?,
            charged: parse(charged)?,
            fields: Fields::from_text(text),
            parts: None,
        })
    }

    /// Also gives the fingerprint of its batch, or an empty text.
    fn to_write(
        &self,
        tenant: TenantId,
        compressor: &mut Compressor,
    ) -> Result<(RunWrite, String)> {
        let (head, meta): (Head, RunMeta) =
            (decode(&self.fields.head)?, decode(&self.fields.meta)?);
        let record = self.fields.to_record(self.id, &head)?;
        let content = if self.fields.is_stub || record.summary.erased {
            None
        } else {
            let body = compressor.compress(&self.fields.to_text()).map_err(Error::internal)?;
            let members = self.fields.members();
            let members = members.iter().chain(self.parts.iter().flat_map(|parts| &parts.members));
            let values = head.search_values().chain(members.map(String::as_str));
            Some(RunContent::new(
                tenant,
                body,
                values,
                self.parts.as_ref().map(|it| (it.count, it.bytes)),
            ))
        };
        Ok((RunWrite { tenant, record, content }, meta.batch.unwrap_or_default()))
    }
}

impl Fields {
    fn members(&self) -> Vec<String> {
        self.chunks.values().flat_map(|chunk| member_names(chunk)).collect()
    }
}
