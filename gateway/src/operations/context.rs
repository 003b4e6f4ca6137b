//! What an operation's handler is given besides its arguments.

use std::sync::Arc;

use flumen_model::protocol::{
    Action, Command, Error, Partition, Reply, RequestId, Result, Run, RunId, StepId, TenantId,
    WorkflowId,
};
use flumen_model::workflow::Workflow;
use flumen_store::{ListedWorkflow, StepPage, Store};

use crate::auth::Caller;
use crate::state::State;

/// A reply that is truncated or saved is parsed first, and then takes many times its size.
const PARSED_PAGE_BYTES: usize = 4 << 20;

/// The interface through which an operation was called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interface {
    Rest,
    /// A model reads the reply, so a long one is truncated.
    Mcp,
    /// A person watches a test on its page, so the call does not wait for it.
    Console,
}

/// What a handler knows besides its arguments.
pub(crate) struct Context {
    pub gateway: State,
    pub caller: Caller,
    pub interface: Interface,
    /// It is the same for every attempt with one idempotency key. The ids of new records derive
    /// from it.
    pub request_id: RequestId,
    pub idempotency_key: Option<String>,
}

impl Context {
    pub fn store(&self) -> &Store {
        &self.gateway.store
    }

    pub fn tenant(&self) -> TenantId {
        self.caller.tenant.id
    }

    pub async fn workflow(&self, id: WorkflowId) -> Result<Arc<Workflow>> {
        self.store().workflow(self.tenant(), id).await
    }

    /// All of the tenant's workflows, oldest first and without their steps.
    pub async fn all_workflows(&self) -> Result<Vec<Arc<ListedWorkflow>>> {
        const WORKFLOWS_PER_READ: usize = 100;

        let (mut found, mut cursor) = (Vec::new(), None);
        loop {
            let page = self
                .store()
                .list_workflows(self.tenant(), None, WORKFLOWS_PER_READ, cursor.as_deref())
                .await?;
            found.extend(page.items);
            cursor = page.next_cursor;
            if cursor.is_none() {
                return Ok(found);
            }
        }
    }

    /// Reads a page of a run's steps, or of one step's passes.
    pub async fn run(&self, id: RunId, only: Option<StepId>, cursor: Option<&str>) -> Result<Run> {
        self.store().run(self.tenant(), id, self.step_page(only, cursor)?).await
    }

    pub fn step_page(&self, only: Option<StepId>, cursor: Option<&str>) -> Result<StepPage> {
        let first = offset_in(cursor)?;
        let is_parsed = self.interface == Interface::Mcp || self.idempotency_key.is_some();
        let most = self.store().limits().max_run_record;
        let bytes = if is_parsed { most.min(PARSED_PAGE_BYTES) } else { most };
        Ok(StepPage::new(only, first, bytes))
    }

    /// Sends `action`, which is about no workflow, to any worker.
    pub async fn ask_worker(&self, action: Action) -> Result<Reply> {
        self.command(WorkflowId::from_request(self.request_id, Partition(0)), action).await
    }

    /// Sends `action` to the workflow's actor on a worker, and waits for the reply.
    pub async fn command(&self, workflow: WorkflowId, action: Action) -> Result<Reply> {
        let author = self.caller.key.name.clone();
        let command = Command {
            id: self.request_id,
            idempotent: self.idempotency_key.is_some(),
            tenant: self.tenant(),
            workflow,
            author,
            action,
        };
        self.store().send_command(command).await
    }
}

/// Reads the cursor of a list that is paged by position.
pub(super) fn offset_in(cursor: Option<&str>) -> Result<usize> {
    cursor.map_or(Ok(0), str::parse).map_err(|_| Error::bad_cursor())
}

/// The error for a worker's reply that does not match the command.
pub(super) fn unexpected_reply() -> Error {
    Error::internal("A worker gave the wrong kind of reply.")
}
