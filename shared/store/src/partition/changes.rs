//! The writes that commands make. Each checks the revision inside its script.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::run_meta::RunMeta;
use super::{Delivery, Head, TestSetup, decode, encode, format, position, unreadable};
use crate::quota::quota_reached;
use crate::{Args, Store, args, script};
use flumen_model::duration::{Span, millis};
use flumen_model::limits::Limits;
use flumen_model::protocol::{
    Page, Reply, RequestId, Result, Revision, RunId, RunSource, TenantId,
};
use flumen_model::workflow::{ScheduleOptions, TriggerOptions, Workflow, WorkflowStatus};

pub enum Committed {
    /// The command's reply. It is the same whichever worker carried the command out.
    Answered(Result<Reply>),
    /// Its caller has stopped waiting, and nothing was done.
    Late,
    /// The workflow changed meanwhile, and nothing was done.
    Stale,
}

impl Committed {
    pub(super) fn read(parts: Vec<String>) -> Result<Self> {
        match parts.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["answered", reply] => Ok(Self::Answered(decode(reply)?)),
            ["late"] => Ok(Self::Late),
            ["stale"] => Ok(Self::Stale),
            _ => Err(unreadable::<Self>()),
        }
    }
}

/// Which key changed what, and when.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionEntry {
    pub revision: Revision,
    pub author: String,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    pub changes: Vec<String>,
}

/// What scripts need to know of the current revision. Times are in milliseconds.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Control {
    format: u32,
    tenant: TenantId,
    /// A hand-off looks for the text of this and the next, so they must stay together.
    revision: Revision,
    paused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    concurrency: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rate: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    per: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_rate_keyed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    debounce_for: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    debounce_max_wait: Option<u64>,
    /// Only workers of format 1 read this and `keep_failed`. Others go by their own settings.
    keep_succeeded: u64,
    keep_succeeded_for: u64,
    keep_failed: u64,
    keep_failed_for: u64,
    keep_result_for: u64,
    keep_batch_for: u64,
}

impl Control {
    fn uses_less_than(&self, before: &Self) -> bool {
        (self.paused && !before.paused)
            || self.keep_succeeded_for < before.keep_succeeded_for
            || self.keep_failed_for < before.keep_failed_for
    }

    fn of(workflow: &Workflow, limits: &Limits) -> Self {
        let settings = &workflow.definition.settings;
        let retention = settings.retention.as_ref();
        let kept_for = |own: Option<Span>, usual: Span| own.unwrap_or(usual).millis();
        let keep_succeeded_for =
            kept_for(retention.and_then(|own| own.succeeded), limits.keep_succeeded_for);
        Self {
            format: format::of_definition(&workflow.definition),
            tenant: workflow.tenant,
            revision: workflow.revision,
            paused: workflow.paused,
            concurrency: settings.concurrency.as_ref().map(|concurrency| concurrency.limit),
            rate: settings.rate.as_ref().map(|rate| rate.limit),
            per: settings.rate.as_ref().map(|rate| rate.per.millis().max(1)),
            is_rate_keyed: settings.rate.as_ref().is_some_and(|rate| rate.key.is_some()),
            debounce_for: settings.debounce.as_ref().map(|debounce| debounce.quiet_for.millis()),
            debounce_max_wait: settings
                .debounce
                .as_ref()
                .and_then(|it| Some(it.max_wait?.millis())),
            keep_succeeded: limits.keep_succeeded_runs,
            keep_succeeded_for,
            keep_failed: limits.keep_failed_runs,
            keep_failed_for: kept_for(retention.and_then(|own| own.failed), limits.keep_failed_for),
            keep_result_for: limits.keep_result_for.millis(),
            keep_batch_for: keep_succeeded_for.max(limits.keep_succeeded_for.millis()).max(1),
        }
    }
}

impl Store {
    /// Stores `after`, whose revision is one more than that of `before`.
    pub async fn save_workflow(
        &self,
        delivery: &Delivery,
        before: Option<&Workflow>,
        after: &Workflow,
        changes: Vec<String>,
        reply: Reply,
    ) -> Result<Committed> {
        let (share, _) = self.share_of(after).await?;
        if before.is_none() {
            self.check_memory_pressure(after.id.partition())?;
            self.check_quota(after.tenant, 0).await?;
            self.add_to_directory(after).await?;
        }
        self.add_failure_watcher(after).await?;
        let now = delivery.sent_at();
        let entry = RevisionEntry {
            revision: after.revision,
            author: delivery.command.author.clone(),
            created_at: now,
            changes,
        };
        let next_tick = match active_schedule(after) {
            Some(schedule) if before.and_then(active_schedule) == Some(schedule) => {
                Some("keep".to_owned())
            }
            schedule => schedule
                .and_then(|schedule| schedule.next_after(now))
                .map(|tick| tick.as_millisecond().to_string()),
        };
        let source = |workflow: &Workflow| {
            workflow.definition.trigger.as_ref().map(|trigger| trigger.source())
        };
        let mut args = self.command_args(delivery, &Ok(reply));
        let control = Control::of(after, self.limits());
        args.push(after.id.to_string()).push(encode(&control));
        args.push(self.seal_document(after)?)
            .push(encode(&entry))
            .push(next_tick.unwrap_or_default());
        args.push(before.is_some_and(|before| source(before) != source(after)));
        args.push(before.is_some_and(|before| {
            let is_undeployed =
                before.status != after.status && after.status == WorkflowStatus::Draft;
            is_undeployed || control.uses_less_than(&Control::of(before, self.limits()))
        }));
        share.write(&mut args);
        // Allowed when Redis is full: an edit is how an owner shortens retention or pauses.
        let script = script!(Finish, "partition/save_workflow");
        let parts: Vec<String> = self.call(script, after.id.partition().into(), &args).await?;
        if parts != ["quota"] {
            return Committed::read(parts);
        }
        if before.is_none() {
            self.remove_from_directory(after).await?;
        }
        Err(quota_reached(share.quota))
    }

    pub async fn delete_workflow(
        &self,
        delivery: &Delivery,
        workflow: &Workflow,
    ) -> Result<Committed> {
        self.remove_workflow(self.command_args(delivery, &Ok(Reply::Deleted)), workflow).await
    }

    /// Workers remove their runs afterwards.
    pub async fn delete_tenant_workflows(&self, tenant: TenantId) -> Result<()> {
        let (no_deadline, reply) = (u64::MAX, encode(&Result::<Reply>::Ok(Reply::Deleted)));
        let mut cursor = None;
        loop {
            let page = self.list_workflows(tenant, None, 100, cursor.as_deref()).await?;
            if page.items.is_empty() {
                cursor = page.next_cursor;
                if cursor.is_none() {
                    return self.clear_directory(tenant).await;
                }
            }
            for workflow in page.items {
                let args = args![
                    RequestId::mint().to_string(),
                    no_deadline,
                    millis(Duration::from_secs(1)),
                    &reply
                ];
                self.remove_workflow(args, &workflow).await?;
            }
        }
    }

    async fn remove_workflow(&self, mut args: Args, workflow: &Workflow) -> Result<Committed> {
        args.push(workflow.id.to_string()).push(workflow.revision);
        let script = script!(Finish, "partition/delete_workflow");
        let committed =
            Committed::read(self.call(script, workflow.id.partition().into(), &args).await?)?;
        if matches!(committed, Committed::Answered(Ok(_))) {
            self.remove_from_directory(workflow).await?;
        }
        Ok(committed)
    }

    /// Queues a test run. With `is_sample`, its payload stands in for the sample of the trigger's
    /// output until a real event comes.
    pub async fn start_test(
        &self,
        delivery: &Delivery,
        workflow: &Workflow,
        setup: TestSetup,
        payload: &Value,
        is_sample: bool,
    ) -> Result<Committed> {
        let id = RunId::from_request(delivery.command.id, workflow.id.partition());
        let mut head = Head::new(RunSource::Test);
        (head.format, head.test) = (format::of_mocks(&setup.mocks), Some(setup));
        let limits = self.admission_limits(workflow).await?;
        let mut args = self.command_args(delivery, &Ok(Reply::Started(id)));
        limits.write(&mut args);
        args.push_id(id.0).push(encode(&RunMeta { test: true, ..RunMeta::new(workflow) }));
        args.push(encode(&head)).push(encode(payload)).push(is_sample).push(head.format);
        let script = script!(Write, "partition/start_test");
        let parts: Vec<String> = self.call(script, id.partition().into(), &args).await?;
        match &parts[..] {
            [reason] if reason == "quota" || reason == "backlog" => Err(limits.refusal(reason)),
            _ => Committed::read(parts),
        }
    }

    /// Newest first. The last hundred are kept if the quota allows, and any older one that an unfinished run needs.
    pub async fn list_revisions(
        &self,
        workflow: &Workflow,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<RevisionEntry>> {
        let args = args![workflow.id.to_string(), position(cursor, "+inf")?, limit + 1];
        let entries: Vec<String> = self
            .call(script!(Read, "partition/read_log"), workflow.id.partition().into(), &args)
            .await?;
        let items: Vec<RevisionEntry> =
            entries.iter().take(limit).map(|entry| decode(entry)).collect::<Result<_>>()?;
        let next_cursor =
            items.last().filter(|_| entries.len() > limit).map(|last| last.revision.to_string());
        Ok(Page { items, next_cursor })
    }
}

pub(super) fn active_schedule(workflow: &Workflow) -> Option<&ScheduleOptions> {
    match &workflow.definition.trigger.as_ref()?.options {
        TriggerOptions::Schedule(schedule) if workflow.status == WorkflowStatus::Deployed => {
            Some(schedule)
        }
        _ => None,
    }
}
