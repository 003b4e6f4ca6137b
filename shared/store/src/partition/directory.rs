//! Which workflows a tenant has, and the names of their tools.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::{ListedWorkflow, parse, position};
use crate::{Args, Script, Store, Tag, args, script};
use flumen_model::protocol::{Error, Page, Result, TenantId, WorkflowId};
use flumen_model::workflow::{Workflow, WorkflowStatus, tool_name_candidates};

/// The most entries to examine for one page. The page may be short if this is reached.
const MAX_EXAMINED: usize = 2_000;
/// A page also ends once it takes this much memory, which only very large triggers bring about.
const MAX_PAGE_BYTES: usize = 8 << 20;
/// How many of a page's workflows are loaded at a time.
const READ_AHEAD: usize = 8;
const NAMES_PER_TRY: usize = 64;

impl Store {
    /// Oldest first.
    pub async fn list_workflows(
        &self,
        tenant: TenantId,
        status: Option<WorkflowStatus>,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<Arc<ListedWorkflow>>> {
        let keep =
            |workflow: &Workflow, _: &str| status.is_none_or(|status| workflow.status == status);
        self.page_through(
            script!(Read, "partition/directory/list_workflows"),
            tenant,
            limit,
            position(cursor, "0")?,
            keep,
        )
        .await
    }

    /// Lists the workflows that agents may run, sorted by tool name.
    pub async fn runnable_workflows(
        &self,
        tenant: TenantId,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<Arc<ListedWorkflow>>> {
        let keep = |workflow: &Workflow, name: &str| {
            workflow.is_agent_runnable() && workflow.tool_name.as_deref() == Some(name)
        };
        let after = cursor.unwrap_or_default().to_owned();
        self.page_through(
            script!(Read, "partition/directory/list_tools"),
            tenant,
            limit,
            after,
            keep,
        )
        .await
    }

    /// The workflow that has this tool name, whether or not it is runnable now.
    pub async fn workflow_by_tool(
        &self,
        tenant: TenantId,
        name: &str,
    ) -> Result<Option<Arc<Workflow>>> {
        let owner: Option<String> = self
            .call(script!(Read, "partition/directory/find_tool"), Tag::Tenant(tenant), &args![name])
            .await?;
        let Some(Ok(owner)) = owner.as_deref().map(str::parse) else { return Ok(None) };
        Ok(self
            .reload_workflow(owner)
            .await?
            .filter(|workflow| workflow.tool_name.as_deref() == Some(name)))
    }

    async fn page_through(
        &self,
        script: &'static Script,
        tenant: TenantId,
        limit: usize,
        mut after: String,
        keep: impl Fn(&Workflow, &str) -> bool,
    ) -> Result<Page<Arc<ListedWorkflow>>> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        let count = (limit + 1).clamp(50, MAX_EXAMINED);
        for _ in 0..MAX_EXAMINED / count {
            let entries: Vec<(String, String)> =
                self.call(script, Tag::Tenant(tenant), &args![&after, count]).await?;
            let ids =
                entries.iter().map(|(id, _)| parse(id)).collect::<Result<Vec<WorkflowId>>>()?;
            let revisions = self.current_revisions(&ids).await?;
            let mut listed = stream::iter(ids.clone().into_iter().zip(revisions))
                .map(|(id, revision)| self.listed_workflow_at(id, revision))
                .buffered(READ_AHEAD);
            for (_, entry_cursor) in entries {
                let found = listed.try_next().await?.flatten();
                if let Some(found) = found.filter(|found| keep(&found.value, &entry_cursor)) {
                    if items.len() == limit || bytes >= MAX_PAGE_BYTES {
                        return Ok(Page { items, next_cursor: Some(after) });
                    }
                    bytes += found.bytes;
                    items.push(found.value);
                }
                after = entry_cursor;
            }
            if ids.len() < count {
                return Ok(Page { items, next_cursor: None });
            }
        }
        Ok(Page { items, next_cursor: Some(after) })
    }

    pub(super) async fn workflow_ids(&self, tenant: TenantId) -> Result<Vec<WorkflowId>> {
        let (mut ids, mut after) = (Vec::new(), "0".to_owned());
        loop {
            let script = script!(Read, "partition/directory/list_workflows");
            let entries: Vec<(String, String)> =
                self.call(script, Tag::Tenant(tenant), &args![&after, MAX_EXAMINED]).await?;
            let is_last = entries.len() < MAX_EXAMINED;
            for (id, position) in entries {
                ids.push(parse(&id)?);
                after = position;
            }
            if is_last {
                return Ok(ids);
            }
        }
    }

    pub(super) async fn add_to_directory(&self, workflow: &Workflow) -> Result<()> {
        let args = args![workflow.id.to_string()];
        self.call(
            script!(Write, "partition/directory/reserve_workflow"),
            Tag::Tenant(workflow.tenant),
            &args,
        )
        .await
    }

    pub(super) async fn remove_from_directory(&self, workflow: &Workflow) -> Result<()> {
        let args =
            args![workflow.id.to_string(), workflow.tool_name.as_deref().unwrap_or_default()];
        self.call(
            script!(Finish, "partition/directory/remove"),
            Tag::Tenant(workflow.tenant),
            &args,
        )
        .await
    }

    pub(super) async fn clear_directory(&self, tenant: TenantId) -> Result<()> {
        self.call(
            script!(Finish, "partition/directory/clear"),
            Tag::Tenant(tenant),
            &Args::default(),
        )
        .await
    }

    /// Finds a tool name that no other workflow of the tenant has, and keeps it for this one.
    pub async fn reserve_tool_name(&self, workflow: &Workflow) -> Result<String> {
        let mut candidates = tool_name_candidates(&workflow.definition.name);
        loop {
            let names: Vec<_> = candidates.by_ref().take(NAMES_PER_TRY).collect();
            if names.is_empty() {
                return Err(Error::invalid(
                    "name",
                    "Too many exposed workflows have this name. Rename this one.",
                ));
            }
            let (tag, args) = (Tag::Tenant(workflow.tenant), args![workflow.id.to_string(), names]);
            if let Some(name) =
                self.call(script!(Write, "partition/directory/reserve_tool"), tag, &args).await?
            {
                return Ok(name);
            }
        }
    }
}
