//! What a dashboard needs in one call: many workflows with their counts, and runs over time.

use std::time::Duration;

use flumen_model::protocol::{Page, Permission, Result, WorkflowId};
use flumen_model::workflow::{Trigger, TriggerType, Workflow, WorkflowStatus};
use flumen_store::{Period, Stats};
use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{OnWorkflow, Paged};
use super::context::Context;
use super::operation::{Operation, operations, route};

operations! {
    pub(crate) LIST_OVERVIEWS: Paged<Filter> => Page<Overview> =
        Operation::new("list_overviews", route!(GET "/v1/overviews"), list,
            "Lists workflows, oldest first, each with the counts of its runs. A page of a search can be short \
             and still have a `nextCursor`.")
            .rest_only(&[Permission::WorkflowBuilder]);

    pub(crate) GET_TIMELINE: OnWorkflow<Periods> => Timeline =
        Operation::new("get_timeline", route!(GET W "/timeline"), timeline,
            "Counts the finished runs in a workflow's history by when they arrived, oldest period first.")
            .rest_only(&[Permission::WorkflowBuilder]);
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Filter {
    pub status: Option<WorkflowStatus>,
    /// Part of the name, in any letter case.
    pub search: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Overview {
    pub id: WorkflowId,
    pub name: String,
    pub status: WorkflowStatus,
    pub paused: bool,
    pub agent_runnable: bool,
    pub trigger_type: Option<TriggerType>,
    pub stats: Stats,
}

async fn list(context: Context, page: Paged<Filter>) -> Result<Page<Overview>> {
    /// Bounds the work of a search that finds little.
    const MAX_READS: usize = 200;

    let (Filter { status, search }, limit) = (page.filter(), page.limit(&context));
    let search = search.as_deref().unwrap_or_default().to_lowercase();
    let (mut found, mut cursor) = (Vec::new(), page.cursor().map(str::to_owned));
    for _ in 0..MAX_READS {
        let room = limit - found.len();
        let read =
            context.store().list_workflows(context.tenant(), *status, room, cursor.as_deref());
        let Page { items, next_cursor } = read.await?;
        let named = items.iter().filter(|it| it.definition.name.to_lowercase().contains(&search));
        let reads: Vec<_> = named.map(|workflow| overview(&context, workflow)).collect();
        found.extend(try_join_all(reads).await?);
        cursor = next_cursor;
        if cursor.is_none() || found.len() >= limit {
            break;
        }
    }
    Ok(Page { items: found, next_cursor: cursor })
}

async fn overview(context: &Context, workflow: &Workflow) -> Result<Overview> {
    Ok(Overview {
        id: workflow.id,
        name: workflow.definition.name.clone(),
        status: workflow.status,
        paused: workflow.paused,
        agent_runnable: workflow.is_agent_runnable(),
        trigger_type: workflow.definition.trigger.as_ref().map(Trigger::trigger_type),
        stats: context.store().stats(workflow).await?,
    })
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Periods {
    /// The length of a period; by default an hour.
    #[schemars(range(min = 1, max = 86_400))]
    pub period_seconds: Option<u64>,
    /// How many periods, the last of which holds the present; by default 24.
    #[schemars(range(min = 1, max = 200))]
    pub count: Option<u8>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Timeline {
    pub periods: Vec<Period>,
}

async fn timeline(
    context: Context,
    OnWorkflow(id, asked): OnWorkflow<Periods>,
) -> Result<Timeline> {
    let period = Duration::from_secs(asked.period_seconds.unwrap_or(3600));
    let workflow = context.workflow(id).await?;
    let periods = context.store().timeline(&workflow, period, asked.count.unwrap_or(24)).await?;
    Ok(Timeline { periods })
}
