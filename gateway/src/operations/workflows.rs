//! Whole workflows: listing, reading, making, replacing, copying and deleting them.

use flumen_model::protocol::{
    Action, Change, Error, Page, Permission, Result, Revision, StepId, WorkflowId,
};
use flumen_model::workflow::{self, Draft, Edit, Object, WorkflowStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::arguments::{AtRevision, Changing, OnWorkflow, Paged};
use super::call::Call;
use super::operation::{Deleted, Operation, Overflow, Replay, route};
use super::view::{Detail, Redacted, WorkflowView, conceal_webhook_key, find_step};

const REST: &str =
    "rai_get_workflow gives one step with `nodeId`, or everything with view \"full\".";

pub(super) fn operations() -> Vec<Operation> {
    let making = |operation: Operation| {
        operation
            .replay(Replay::AnswerLess(conceal_webhook_key))
            .overflow(Overflow::Cut { rest: REST, unless: &[] })
    };
    vec![
        Operation::new("rai_list_workflows", route!(GET B), list,
            "Lists this tenant's workflows, oldest first: id, name, status and revision. \
             While `nextCursor` is not null, send it as `cursor` for more."),
        Operation::new("rai_get_workflow", route!(GET W), get,
            "Reads a workflow with its current `revision`, trigger URL and steps. Call it before you edit, \
             and again after VERSION_CONFLICT. Credentials read as [\"__REDACTED__\"].")
            .overflow(Overflow::Cut { rest: REST, unless: &["view", "nodeId"] }),
        Operation::new("rai_export_workflow", route!(GET W "/export"), export,
            "Gives a workflow as a portable document for rai_import_workflow, without credentials. \
             It is never cut, so it can be long.")
            .overflow(Overflow::Whole),
        making(Operation::new("rai_create_workflow", route!(POST B), create,
            "Creates a draft, which receives no events until it is deployed. Give the whole definition, or only a \
             name and then call rai_set_trigger and rai_add_node. A webhook's key is in this reply and never \
             shown again. Next: rai_validate_workflow.")),
        making(Operation::new("rai_import_workflow", route!(POST B "/import"), import,
            "Creates a draft from a document that rai_export_workflow gave. Its credentials arrive unset: \
             rai_validate_workflow names them. A webhook gets a new key, shown only in this reply.")),
        making(Operation::new("rai_duplicate_workflow", route!(POST W "/duplicate"), duplicate,
            "Copies a workflow into a new draft: a safe place to try changes to a live one. Runs are not copied. \
             A webhook gets a new key, shown only in this reply.")),
        making(Operation::new("replace_workflow", route!(PUT W), replace,
            "Makes a workflow match a definition or an export, in one revision, or in none if it matches already. \
             Its status and webhook key stay, and so does each credential for which the document has the marker."))
            .rest_only(&[Permission::WorkflowBuilder]),
        Operation::new("rai_delete_workflow", route!(DELETE W), delete,
            "Deletes a workflow for good, with its trigger, steps and runs, even if it is deployed. \
             To stop it and keep it, call rai_undeploy_workflow."),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Filter {
    status: Option<WorkflowStatus>,
}

#[derive(Serialize, JsonSchema)]
struct WorkflowSummary {
    id: WorkflowId,
    name: String,
    status: WorkflowStatus,
    revision: Revision,
    paused: bool,
}

async fn list(call: Call, page: Paged<Filter>) -> Result<Page<WorkflowSummary>> {
    let (status, limit) = (page.filter().status, page.limit(&call));
    let workflows =
        call.store().list_workflows(call.tenant(), status, limit, page.cursor()).await?;
    Ok(workflows.map(|workflow| WorkflowSummary {
        id: workflow.id,
        name: workflow.definition.name.clone(),
        status: workflow.status,
        revision: workflow.revision,
        paused: workflow.paused,
    }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Get {
    /// `outline` leaves out the steps' options. Over MCP, a long workflow comes as its outline unless this is `full`.
    view: Option<View>,
    /// Show only this step, in full.
    node_id: Option<StepId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum View {
    Outline,
    Full,
}

async fn get(call: Call, OnWorkflow(id, get): OnWorkflow<Get>) -> Result<WorkflowView> {
    let shown = Redacted::new(call.workflow(id).await?);
    let detail = match (get.node_id, get.view) {
        (Some(node), _) => Detail::One(find_step(&shown.definition, &node)?),
        (None, Some(View::Outline)) => Detail::Outline,
        (None, Some(View::Full)) => Detail::Whole,
        (None, None) => Detail::Fitting,
    };
    Ok(shown.view(&call, detail))
}

async fn export(call: Call, OnWorkflow(id, _): OnWorkflow) -> Result<Value> {
    Ok(workflow::export(&call.workflow(id).await?.definition))
}

async fn create(call: Call, draft: Draft) -> Result<WorkflowView> {
    let id = call.store().new_workflow_id(call.request);
    let saved = call.save(id, Action::Create(Box::new(draft))).await?;
    Ok(saved.shown.view(&call, Detail::Fitting))
}

#[derive(Deserialize, JsonSchema)]
struct Import {
    document: Object,
    /// In place of the document's.
    name: Option<String>,
}

async fn import(call: Call, Import { document, name }: Import) -> Result<WorkflowView> {
    let draft = workflow::import(document.into(), name, call.store().limits())?;
    create(call, draft).await
}

#[derive(Deserialize, JsonSchema)]
struct Replace {
    document: Object,
}

#[derive(Serialize, JsonSchema)]
struct Replacement {
    #[serde(flatten)]
    workflow: WorkflowView,
    /// Whether this made a revision.
    changed: bool,
    changes: Vec<String>,
}

async fn replace(
    call: Call,
    OnWorkflow(id, AtRevision(revision, Replace { document })): Changing<Replace>,
) -> Result<Replacement> {
    let (current, limits) = (call.workflow(id).await?, call.store().limits());
    let in_document = |error: Error| error.within("document");
    let draft = workflow::read_document(document.into(), None, limits).map_err(in_document)?;
    let (edit, mut wanted) = (Edit::Replace(Box::new(draft)), current.definition.clone());
    workflow::apply(&mut wanted, edit.clone(), limits).map_err(in_document)?;
    let changes = workflow::describe_changes(&current.definition, &wanted);
    // The worker judges a revision that is not the current one: it may be this request's own doing.
    let changed = wanted != current.definition || revision.is_some_and(|it| it != current.revision);
    let shown = if changed {
        call.change(id, revision, Change::Edit(Box::new(edit))).await?.shown
    } else {
        Redacted::new(current)
    };
    Ok(Replacement { workflow: shown.view(&call, Detail::Whole), changed, changes })
}

#[derive(Deserialize, JsonSchema)]
struct Duplicate {
    name: Option<String>,
}

async fn duplicate(
    call: Call,
    OnWorkflow(id, copy): OnWorkflow<Duplicate>,
) -> Result<WorkflowView> {
    let draft = workflow::duplicate(&call.workflow(id).await?.definition, copy.name);
    create(call, draft).await
}

async fn delete(call: Call, OnWorkflow(id, AtRevision(revision, _)): Changing) -> Result<Deleted> {
    call.command(id, Action::Delete { revision }).await.map(Deleted::after)
}
