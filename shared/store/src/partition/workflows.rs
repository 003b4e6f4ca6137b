//! Reading workflows. A revision never changes, so it is read from Redis once.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{NEWEST_FORMAT, decode, encode, format};
use crate::{Args, Store, args, script};
use flumen_model::protocol::{
    Error, Partition, RequestId, Result, Revision, TenantId, Uid, WorkflowId,
};
use flumen_model::workflow::{
    Definition, SyntaxChecks, Workflow, WorkflowStatus, credentials, give_default_uids,
};

const CACHED_DOCUMENT_BYTES: u64 = 32 << 20;
const CACHED_WORKFLOWS: usize = 50_000;

/// Keyed by the store's generation too: a Redis that lost data can give a revision out again.
pub(super) struct Cache {
    revisions: quick_cache::sync::Cache<(u64, WorkflowId, Revision), Cached, ByDocument>,
    latest: quick_cache::sync::Cache<WorkflowId, Revision>,
}

#[derive(Clone)]
struct Cached {
    workflow: Arc<Workflow>,
    bytes: usize,
}

#[derive(Clone)]
struct ByDocument;

impl<Key> quick_cache::Weighter<Key, Cached> for ByDocument {
    fn weight(&self, _: &Key, cached: &Cached) -> u64 {
        cached.bytes as u64
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            revisions: quick_cache::sync::Cache::with_weighter(
                1_000,
                CACHED_DOCUMENT_BYTES,
                ByDocument,
            ),
            latest: quick_cache::sync::Cache::new(CACHED_WORKFLOWS),
        }
    }
}

/// One revision as it is stored: redacted, with its credentials encrypted beside it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    format: u32,
    tenant: TenantId,
    status: WorkflowStatus,
    paused: bool,
    tool_name: Option<String>,
    definition: Definition,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    credentials: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    retired_uids: Vec<Uid>,
    #[serde(default, skip_serializing_if = "SyntaxChecks::is_empty")]
    syntax_checks: SyntaxChecks,
}

impl Store {
    /// The id of the workflow that `request` creates.
    pub fn new_workflow_id(&self, request: RequestId) -> WorkflowId {
        let spread = u16::from_be_bytes([request.0.as_bytes()[0], request.0.as_bytes()[1]]);
        WorkflowId::from_request(request, Partition((spread % self.partition_count()) as u8))
    }

    /// The current revision of one of the tenant's workflows.
    pub async fn workflow(&self, tenant: TenantId, id: WorkflowId) -> Result<Arc<Workflow>> {
        let workflow = self.reload_workflow(id).await?.filter(|workflow| workflow.tenant == tenant);
        workflow.ok_or_else(|| Error::not_found(format_args!("workflow {id}")))
    }

    /// The revision last seen, which may be stale.
    pub async fn cached_workflow(&self, id: WorkflowId) -> Result<Option<Arc<Workflow>>> {
        let cache = &self.inner.partitions.workflows;
        let key = cache.latest.get(&id).map(|revision| (self.generation(), id, revision));
        match key.and_then(|key| cache.revisions.get(&key)) {
            Some(cached) => Ok(Some(cached.workflow)),
            None => Box::pin(self.reload_workflow(id)).await,
        }
    }

    pub async fn reload_workflow(&self, id: WorkflowId) -> Result<Option<Arc<Workflow>>> {
        Ok(self.current_workflows(&[id]).await?.pop().flatten())
    }

    /// One answer for each id, in order, with one call for each partition.
    pub(super) async fn current_workflows(
        &self,
        ids: &[WorkflowId],
    ) -> Result<Vec<Option<Arc<Workflow>>>> {
        let mut by_partition = BTreeMap::<Partition, Vec<WorkflowId>>::new();
        for id in ids {
            by_partition.entry(id.partition()).or_default().push(*id);
        }
        let reads = by_partition.into_iter().map(|(partition, ids)| async move {
            let mut args = Args::default();
            for id in &ids {
                args.push(id.to_string());
            }
            let revisions: Vec<Revision> = self
                .call(script!(Read, "partition/read_revisions"), partition.into(), &args)
                .await?;
            Ok::<_, Error>(ids.into_iter().zip(revisions))
        });
        let revisions: BTreeMap<_, _> = try_join_all(reads).await?.into_iter().flatten().collect();
        let latest = &self.inner.partitions.workflows.latest;
        let loads = ids.iter().map(|id| async {
            match revisions.get(id).copied().filter(|revision| *revision > 0) {
                Some(revision) => {
                    latest.insert(*id, revision);
                    self.workflow_at(*id, revision).await
                }
                None => {
                    latest.remove(id);
                    Ok(None)
                }
            }
        });
        try_join_all(loads).await
    }

    pub async fn workflow_at(
        &self,
        id: WorkflowId,
        revision: Revision,
    ) -> Result<Option<Arc<Workflow>>> {
        let cache = &self.inner.partitions.workflows.revisions;
        let key = (self.generation(), id, revision);
        if let Some(cached) = cache.get(&key) {
            return Ok(Some(cached.workflow));
        }
        let args = args![id.to_string(), revision];
        let stored: Option<String> = self
            .call(script!(Read, "partition/read_document"), id.partition().into(), &args)
            .await?;
        let Some(stored) = stored else { return Ok(None) };
        let workflow = Arc::new(self.open_document(id, revision, &stored)?);
        cache.insert(key, Cached { workflow: Arc::clone(&workflow), bytes: stored.len() });
        Ok(Some(workflow))
    }

    /// The newest payload that the workflow's present trigger gave.
    pub async fn sample(&self, workflow: &Workflow) -> Result<Option<Value>> {
        let (tag, args) = (workflow.id.partition().into(), args![workflow.id.to_string()]);
        let sample: Option<String> =
            self.call(script!(Read, "partition/read_sample"), tag, &args).await?;
        sample.as_deref().map(decode).transpose()
    }

    pub(super) fn seal_document(&self, workflow: &Workflow) -> Result<String> {
        let Workflow {
            id, tenant, status, paused, tool_name, mut definition, syntax_checks, ..
        } = workflow.clone();
        let (keyring, taken) = (self.keyring()?, credentials::redact(&mut definition));
        let credentials =
            (!taken.is_empty()).then(|| keyring.seal(&id.to_string(), encode(&taken).as_bytes()));
        Ok(encode(&Document {
            format: format::of_definition(&workflow.definition),
            retired_uids: std::mem::take(&mut definition.retired_uids),
            syntax_checks,
            tenant,
            status,
            paused,
            tool_name,
            definition,
            credentials,
        }))
    }

    fn open_document(&self, id: WorkflowId, revision: Revision, stored: &str) -> Result<Workflow> {
        /// Read first, because the rest of a newer document may not decode.
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let Header { format } = decode(stored)?;
        if format > NEWEST_FORMAT {
            return Err(Error::internal(format!(
                "Workflow {id} is in format {format}, which needs a newer release."
            )));
        }
        let document: Document = decode(stored)?;
        let Document { tenant, status, paused, tool_name, mut definition, syntax_checks, .. } =
            document;
        if let Some(sealed) = document.credentials {
            let opened = self.keyring()?.open(&id.to_string(), &sealed)?;
            credentials::restore(&mut definition, decode(&String::from_utf8_lossy(&opened))?);
        }
        give_default_uids(&mut definition);
        definition.retired_uids = document.retired_uids;
        Ok(Workflow { id, tenant, revision, status, paused, tool_name, definition, syntax_checks })
    }
}
