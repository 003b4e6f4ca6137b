//! Erasing the payloads of the runs that a search finds. Redis is changed first, and the database
//! gets the change as it gets any other, so a copy that is on its way there cannot undo it.

use std::collections::BTreeMap;

use flumen_history::{RunQuery, RunRecord};
use flumen_model::protocol::{Result, TenantId, WorkflowId};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::RunFilter;
use super::stubs::{RUNS_PER_CALL, stub_of};
use crate::{Store, args, script};

#[derive(Default, Serialize, JsonSchema)]
pub struct Erased {
    pub erased: u64,
    /// The runs that match and have not ended. Erase again once they have.
    pub unfinished: u64,
}

impl Store {
    pub async fn erase_runs(&self, tenant: TenantId, search: &str) -> Result<Erased> {
        // Only the database is asked for a deleted member's other names.
        self.archive_ledger(tenant).await?;
        let filter = RunFilter { search: Some(search.into()), ..RunFilter::default() };
        let query = self.query_for(tenant, &filter).await?;
        let (mut report, mut before) = (Erased::default(), None);
        loop {
            let records;
            (records, before) = self.find_runs(&query, before, RUNS_PER_CALL).await?;
            let mut by_workflow = BTreeMap::<_, Vec<_>>::new();
            for record in records.into_iter().filter(|record| !record.summary.erased) {
                if record.summary.status.is_finished() {
                    report.erased += 1;
                    by_workflow.entry(record.summary.workflow_id).or_default().push(record);
                } else {
                    report.unfinished += 1;
                }
            }
            for (workflow, records) in by_workflow {
                self.erase(workflow, records).await?;
            }
            if before.is_none() {
                break;
            }
        }
        self.erase_samples(&query).await?;
        // The ledger links a deleted member's names, and a second call would need them.
        if report.unfinished == 0 {
            self.erase_deleted_members(tenant, search).await?;
        }
        Ok(report)
    }

    /// A workflow's sample can outlast the run that it came from.
    async fn erase_samples(&self, query: &RunQuery) -> Result<()> {
        let Some(search) = &query.search else { return Ok(()) };
        let in_json = |name: &String| {
            let quoted = Value::from(name.as_str()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let names: Vec<_> =
            search.member_aliases.iter().chain([&search.term]).map(in_json).collect();
        for id in self.workflow_ids(query.tenant).await? {
            let (script, args) =
                (script!(Finish, "partition/erase_sample"), args![id.to_string(), &names]);
            self.call::<()>(script, id.partition().into(), &args).await?;
        }
        Ok(())
    }

    async fn erase(&self, workflow: WorkflowId, records: Vec<RunRecord>) -> Result<()> {
        let Some(workflow) = self.cached_workflow(workflow).await? else { return Ok(()) };
        let ids: Vec<_> = records.iter().map(|record| record.summary.id).collect();
        self.hold_runs(&workflow, &ids).await?;
        let mut args = args![workflow.id.to_string()];
        for (id, record) in ids.iter().zip(records) {
            let stub = stub_of(&record.erased());
            args.push_id(id.0).push(stub.head).push(stub.result);
        }
        self.call(script!(Finish, "partition/erase_runs"), workflow.id.partition().into(), &args)
            .await
    }
}
