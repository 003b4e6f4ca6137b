//! Reading workflows. A revision never changes, so it is read from Redis once.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fair_cache::{FairCache, Weighed};
use super::{NEWEST_FORMAT, decode, encode, format, parse};
use crate::{Args, JsonInStrings, Store, args, parsed_size, script};
use flumen_budget::Budget;
use flumen_history::StoredRevision;
use flumen_model::protocol::{
    Error, Partition, RequestId, Result, Revision, TenantId, Uid, WorkflowId,
};
use flumen_model::workflow::{
    Definition, OldKey, SyntaxChecks, Workflow, WorkflowStatus, credentials, give_default_uids,
};

/// These two count parsed bytes.
const CACHED_REVISION_BYTES: usize = 128 << 20;
const CACHED_LISTING_BYTES: usize = 32 << 20;
const CACHED_WORKFLOWS: usize = 50_000;
/// A longer document is read in its tenant's turn, and parsed off the caller's thread.
const SHORT_DOCUMENT_BYTES: usize = 32 << 10;
/// How many long documents are being loaded at once, each for another tenant.
const CONCURRENT_LOADS: usize = 2;

/// It holds the store's generation too: a Redis that lost data can give a revision out again.
type Key = (u64, WorkflowId, Revision);

pub(super) struct Cache {
    revisions: FairCache<Key, Workflow>,
    listings: FairCache<Key, ListedWorkflow>,
    latest: quick_cache::sync::Cache<WorkflowId, Revision>,
    loads: Budget<TenantId>,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            revisions: FairCache::new(CACHED_REVISION_BYTES),
            listings: FairCache::new(CACHED_LISTING_BYTES),
            latest: quick_cache::sync::Cache::new(CACHED_WORKFLOWS),
            loads: Budget::with_cap("workflow_loads", CONCURRENT_LOADS, 1),
        }
    }
}

/// A workflow as lists give it. It dereferences to the workflow **without its steps**.
pub struct ListedWorkflow {
    workflow: Workflow,
    pub has_side_effects: bool,
    pub waits_for_a_person: bool,
}

impl Deref for ListedWorkflow {
    type Target = Workflow;

    fn deref(&self) -> &Workflow {
        &self.workflow
    }
}

/// A form in which revisions are cached.
trait Cached: Sized + Send + Sync + 'static {
    fn cache(caches: &Cache) -> &FairCache<Key, Self>;

    /// `bytes` is the size of the whole workflow.
    fn weigh(workflow: Workflow, bytes: usize) -> Weighed<Self>;
}

impl Cached for Workflow {
    fn cache(caches: &Cache) -> &FairCache<Key, Self> {
        &caches.revisions
    }

    fn weigh(workflow: Workflow, bytes: usize) -> Weighed<Self> {
        Weighed { value: Arc::new(workflow), bytes }
    }
}

impl Cached for ListedWorkflow {
    fn cache(caches: &Cache) -> &FairCache<Key, Self> {
        &caches.listings
    }

    fn weigh(mut workflow: Workflow, _: usize) -> Weighed<Self> {
        let has_side_effects = workflow.definition.has_side_effects();
        let waits_for_a_person = workflow.definition.waits_for_a_person();
        workflow.definition.steps = Vec::new();
        workflow.definition.retired_uids = Vec::new();
        workflow.syntax_checks.clear();
        let bytes = parsed_size(encode(&workflow.definition).as_bytes(), JsonInStrings::None);
        Weighed { value: Arc::new(Self { workflow, has_side_effects, waits_for_a_person }), bytes }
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    old_key: Option<OldKey>,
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
            Some(cached) => Ok(Some(cached.value)),
            None => Box::pin(self.reload_workflow(id)).await,
        }
    }

    pub async fn reload_workflow(&self, id: WorkflowId) -> Result<Option<Arc<Workflow>>> {
        let revision = self.current_revisions(&[id]).await?.pop().unwrap_or_default();
        self.workflow_at(id, revision).await
    }

    /// One revision for each id, in order, with one call for each partition. It is 0 for a
    /// workflow that does not exist.
    pub(super) async fn current_revisions(&self, ids: &[WorkflowId]) -> Result<Vec<Revision>> {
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
        let remember = |id: &WorkflowId| {
            let revision = revisions.get(id).copied().unwrap_or_default();
            if revision > 0 {
                latest.insert(*id, revision);
            } else {
                latest.remove(id);
            }
            revision
        };
        Ok(ids.iter().map(remember).collect())
    }

    pub async fn workflow_at(
        &self,
        id: WorkflowId,
        revision: Revision,
    ) -> Result<Option<Arc<Workflow>>> {
        Ok(self.load(id, revision).await?.map(|found| found.value))
    }

    /// A revision that a kept run was made on. Once Redis has dropped it, it lacks its credentials.
    pub async fn past_revision(
        &self,
        current: &Workflow,
        revision: Revision,
    ) -> Result<Option<Arc<Workflow>>> {
        let (id, kept) = (current.id, self.workflow_at(current.id, revision).await?);
        let Some(history) =
            self.history().filter(|_| kept.is_none() && revision < current.revision)
        else {
            return Ok(kept);
        };
        let _turn = self.inner.partitions.workflows.loads.acquire(current.tenant, 1).await;
        let Some(stored) = history.revision_document(current.tenant, id, revision).await? else {
            return Ok(None);
        };
        let store = self.clone();
        let opening =
            self.runtime().spawn_blocking(move || store.open_document(id, revision, &stored));
        Ok(Some(Arc::new(opening.await.map_err(Error::internal)??)))
    }

    /// A revision as the history database keeps it, which is without its credentials.
    pub(super) async fn revision_to_archive(
        &self,
        id: WorkflowId,
        revision: Revision,
    ) -> Result<Option<StoredRevision>> {
        let Some((_, Some(stored))) = self.read_document((0, id, revision), None).await? else {
            return Ok(None);
        };
        let stripping = self.runtime().spawn_blocking(move || {
            let document = Document { credentials: None, ..decode(&stored)? };
            let (tenant, name) = (document.tenant, document.definition.name.clone());
            Ok(Some(StoredRevision {
                tenant,
                workflow: id,
                revision,
                name,
                document: encode(&document),
            }))
        });
        stripping.await.map_err(Error::internal)?
    }

    pub(super) async fn listed_workflow_at(
        &self,
        id: WorkflowId,
        revision: Revision,
    ) -> Result<Option<Weighed<ListedWorkflow>>> {
        self.load(id, revision).await
    }

    async fn load<T: Cached>(
        &self,
        id: WorkflowId,
        revision: Revision,
    ) -> Result<Option<Weighed<T>>> {
        if revision == 0 {
            return Ok(None);
        }
        let (caches, key) = (&self.inner.partitions.workflows, (self.generation(), id, revision));
        if let Some(cached) = T::cache(caches).get(&key) {
            return Ok(Some(cached));
        }
        let tenant = match self.read_document(key, Some(SHORT_DOCUMENT_BYTES)).await? {
            None => return Ok(None),
            Some((_, Some(stored))) => return self.open_and_cache(key, &stored).map(Some),
            Some((tenant, None)) => parse(&tenant)?,
        };
        let turn = caches.loads.acquire(tenant, 1).await;
        // The caller that had the turn before may have wanted the same revision.
        if let Some(cached) = T::cache(caches).get(&key) {
            return Ok(Some(cached));
        }
        let Some((_, Some(stored))) = self.read_document(key, None).await? else { return Ok(None) };
        let store = self.clone();
        let opening = self.runtime().spawn_blocking(move || {
            let _turn = turn;
            store.open_and_cache(key, &stored)
        });
        opening.await.map_err(Error::internal)?.map(Some)
    }

    /// Gives the workflow's tenant, and the document unless it is longer than `max_bytes`.
    async fn read_document(
        &self,
        (_, id, revision): Key,
        max_bytes: Option<usize>,
    ) -> Result<Option<(String, Option<String>)>> {
        let mut args = args![id.to_string(), revision];
        if let Some(max_bytes) = max_bytes {
            args.push(max_bytes);
        }
        self.call(script!(Read, "partition/read_document"), id.partition().into(), &args).await
    }

    fn open_and_cache<T: Cached>(&self, key: Key, stored: &str) -> Result<Weighed<T>> {
        let (_, id, revision) = key;
        let workflow = self.open_document(id, revision, stored)?;
        let tenant = workflow.tenant;
        let weighed = T::weigh(workflow, parsed_size(stored.as_bytes(), JsonInStrings::None));
        T::cache(&self.inner.partitions.workflows).insert(tenant, key, weighed.clone());
        Ok(weighed)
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
            id,
            tenant,
            status,
            paused,
            tool_name,
            mut definition,
            syntax_checks,
            old_key,
            ..
        } = workflow.clone();
        let (keyring, taken) = (self.keyring()?, credentials::redact(&mut definition));
        let credentials =
            (!taken.is_empty()).then(|| keyring.seal(&id.to_string(), encode(&taken).as_bytes()));
        Ok(encode(&Document {
            format: format::of_definition(&workflow.definition),
            retired_uids: std::mem::take(&mut definition.retired_uids),
            syntax_checks,
            old_key,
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
        let Document {
            tenant,
            status,
            paused,
            tool_name,
            mut definition,
            syntax_checks,
            old_key,
            ..
        } = document;
        if let Some(sealed) = document.credentials {
            let opened = self.keyring()?.open(&id.to_string(), &sealed)?;
            credentials::restore(&mut definition, decode(&String::from_utf8_lossy(&opened))?);
        }
        give_default_uids(&mut definition);
        definition.retired_uids = document.retired_uids;
        Ok(Workflow {
            id,
            tenant,
            revision,
            status,
            paused,
            tool_name,
            definition,
            syntax_checks,
            old_key,
        })
    }
}
