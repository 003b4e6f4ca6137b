//! The runner endpoint: an agent reads every workflow, runs the exposed ones, and edits none.

mod input;
mod reading;
mod result;
mod running;

use actix_web::HttpRequest;
use actix_web::http::Method;
use actix_web::web::Payload;
use flumen_model::protocol::arguments::schema_of;
use flumen_model::protocol::{Error, ErrorCode, Page, Permission, Result};
use flumen_store::Store;
use rmcp::model::Tool;
use serde_json::Value;

use crate::State;
use crate::auth::Caller;
use crate::mcp::{self, Tools};
use crate::respond::Response;
use crate::routes::Routes;

/// Workflows in one page of `tools/list`.
const TOOLS_PER_PAGE: usize = 100;

pub(crate) fn routes(routes: &mut Routes) {
    routes.add(Method::POST, "/v1/agents/mcp", handle);
}

async fn handle(gateway: State, request: HttpRequest, payload: Payload) -> Response {
    let caller = Caller::authenticate(&gateway, &request).await?;
    caller.require(Permission::AgentRunner)?;
    if !caller.tenant.agents_enabled {
        let message = "Agent access is off. An admin turns it on with PATCH /v1/tenant \
                       {\"agentsEnabled\": true}, or on a laptop with `flumen agents enable`.";
        return Err(Error::new(ErrorCode::AgentsDisabled, message).into());
    }
    mcp::serve(&gateway, &request, payload, Runner { gateway: gateway.clone(), caller }).await
}

struct Runner {
    gateway: State,
    caller: Caller,
}

impl Runner {
    fn store(&self) -> &Store {
        &self.gateway.store
    }
}

impl Tools for Runner {
    const NAME: &'static str = "flumen-runner";
    const INSTRUCTIONS: &'static str = include_str!("instructions.txt");

    async fn list(&self, cursor: Option<String>) -> Result<Page<Tool>> {
        let (tenant, cursor) = (self.caller.tenant.id, cursor.as_deref());
        let workflows = self.store().runnable_workflows(tenant, TOOLS_PER_PAGE, cursor).await?;
        let mut page = workflows.map(|workflow| input::tool(&workflow));
        if cursor.is_none() {
            page.items.splice(..0, core_tools());
        }
        Ok(page)
    }

    async fn call(&self, name: &str, given: Value) -> Result<Value> {
        self.caller.check_rate_limit(&self.gateway).await?;
        let limits = self.store().limits();
        match name {
            "list_workflows" => self.list_workflows(mcp::read(given, limits)?).await,
            "describe_workflow" => self.describe_workflow(mcp::read(given, limits)?).await,
            "run_workflow" => self.run_workflow(mcp::read(given, limits)?).await,
            "get_run" => self.get_run(mcp::read(given, limits)?).await,
            "list_runs" => self.list_runs(mcp::read(given, limits)?).await,
            _ => self.run_by_name(name, given).await,
        }
    }
}

fn core_tools() -> [Tool; 5] {
    [
        mcp::tool(
            "list_workflows",
            "Lists every workflow. One with agentRunnable: true can be run, by its toolName or \
             with run_workflow. While nextCursor is not null, send it as cursor for more.",
            schema_of::<reading::Paging>(),
            true,
        ),
        mcp::tool(
            "describe_workflow",
            "Shows a workflow's steps, which of them have side effects, and in runPayload what \
             to pass to run_workflow.",
            schema_of::<reading::OneWorkflow>(),
            true,
        ),
        mcp::tool(
            "run_workflow",
            "Runs an exposed workflow for real and waits for its result. Read runPayload in \
             describe_workflow first. If the status is running or already_running, poll get_run.",
            schema_of::<running::RunWorkflow>(),
            false,
        ),
        mcp::tool(
            "get_run",
            "Reads a run in full: its status and output, and each step's input, output, error \
             and logs. That can be long; node_id gives one step alone.",
            schema_of::<reading::GetRun>(),
            true,
        ),
        mcp::tool(
            "list_runs",
            "Lists a workflow's runs, newest first, without payloads. While nextCursor is not \
             null, send it as cursor for more.",
            schema_of::<reading::ListRuns>(),
            true,
        ),
    ]
}
