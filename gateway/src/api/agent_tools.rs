//! The agents' MCP endpoint: their operations, and a tool for each exposed workflow.

use actix_web::HttpRequest;
use actix_web::http::Method;
use actix_web::web::Payload;
use flumen_model::protocol::{Error, ErrorCode, Page, Permission, Result, TenantId};
use flumen_store::Store;
use rmcp::model::Tool;
use serde_json::Value;

use crate::auth::Caller;
use crate::mcp::{self, Tools};
use crate::operations::agents::{self, RUN_WORKFLOW_TOOL, ToolCall};
use crate::operations::context::Interface;
use crate::operations::dispatch::Dispatcher;
use crate::operations::operation::Entry;
use crate::paths;
use crate::respond::Response;
use crate::routes::Routes;
use crate::state::State;

/// Workflows in one page of `tools/list`.
const TOOLS_PER_PAGE: usize = 100;

pub(super) fn routes(routes: &mut Routes) {
    routes.add(Method::POST, paths::AGENTS_MCP, handle);
}

async fn handle(gateway: State, request: HttpRequest, payload: Payload) -> Response {
    let caller = Caller::authenticate(&gateway, &request).await?;
    caller.require(Permission::AgentRunner)?;
    if !caller.tenant.agents_enabled {
        let message = "Agent access is off. An admin turns it on with PATCH /v1/tenant \
                       {\"agentsEnabled\": true}, or on a laptop with `flumen agents enable`.";
        return Err(Error::new(ErrorCode::AgentsDisabled, message).into());
    }
    let (store, tenant) = (gateway.store.clone(), caller.tenant.id);
    let dispatcher = Dispatcher::new(&gateway, caller, Interface::Mcp);
    mcp::serve(&gateway, tenant, &request, payload, Runner { store, tenant, dispatcher }).await
}

struct Runner {
    store: Store,
    tenant: TenantId,
    dispatcher: Dispatcher,
}

impl Tools for Runner {
    const NAME: &'static str = "flumen-runner";
    const INSTRUCTIONS: &'static str = include_str!("agent_instructions.txt");

    async fn list(&self, cursor: Option<String>) -> Result<Page<Tool>> {
        let (tenant, cursor) = (self.tenant, cursor.as_deref());
        let workflows = self.store.runnable_workflows(tenant, TOOLS_PER_PAGE, cursor).await?;
        let mut page = workflows.map(|workflow| agents::workflow_tool(&workflow));
        if cursor.is_none() {
            page.items.splice(..0, agents::entries().into_iter().map(Entry::as_tool));
        }
        Ok(page)
    }

    async fn call(&self, name: &str, given: Value) -> Result<Value> {
        if let Some(entry) = agents::entries().into_iter().find(|entry| entry.name == name) {
            return self.dispatcher.call_json(entry, given).await;
        }
        let call = ToolCall { name: name.to_owned(), arguments: given };
        self.dispatcher.call(&RUN_WORKFLOW_TOOL, Ok(call)).await
    }
}
