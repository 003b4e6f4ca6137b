//! Which workflows use a secret or a connection.

use flumen_model::protocol::{Result, WorkflowId};
use flumen_model::workflow::Definition;
use schemars::JsonSchema;
use serde::Serialize;

use super::arguments::{Named, OnConnection};
use super::context::Context;
use super::operation::{ADMIN, Operation, operations, route};

operations! {
    pub(crate) GET_SECRET_USERS: Named => Users =
        Operation::new("get_secret_users", route!(GET "/v1/secrets/{name}/workflows"), of_secret,
            "Names the workflows that refer to a secret.")
            .rest_only(ADMIN);

    pub(crate) GET_CONNECTION_USERS: OnConnection => Users =
        Operation::new("get_connection_users", route!(GET "/v1/connections/{connection}/workflows"), of_connection,
            "Names the workflows that name a connection outright, and not through a reference.")
            .rest_only(ADMIN);
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Users {
    pub workflows: Vec<NamedWorkflow>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct NamedWorkflow {
    id: WorkflowId,
    pub name: String,
}

async fn of_secret(context: Context, Named(name, _): Named) -> Result<Users> {
    users(&context, |definition| definition.uses_secret(&name)).await
}

async fn of_connection(context: Context, OnConnection(name, _): OnConnection) -> Result<Users> {
    users(&context, |definition| definition.uses_connection(&name)).await
}

async fn users(context: &Context, uses_it: impl Fn(&Definition) -> bool) -> Result<Users> {
    let mut workflows = Vec::new();
    for listed in context.all_workflows().await? {
        let workflow = context.store().reload_workflow(listed.id).await?;
        if let Some(workflow) = workflow.filter(|it| uses_it(&it.definition)) {
            workflows
                .push(NamedWorkflow { id: workflow.id, name: workflow.definition.name.clone() });
        }
    }
    Ok(Users { workflows })
}
