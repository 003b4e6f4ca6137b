//! Replays past runs against an edited workflow, and reports who would have been treated differently.

mod compare;
mod report;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use flumen_engine::RunSetup;
use flumen_model::protocol::{
    Action, ErrorCode, Preview, Reply, Result, RunSource, RunStatus, RunSummary,
};
use flumen_model::workflow::{Edit, Workflow};
use flumen_store::{Clock, Delivery, PageRequest, RunFilter, Store};
use futures::StreamExt;
use tokio::time::sleep;

use self::compare::{Branches, Comparison};
use self::report::Report;
use crate::budgets::Account;
use crate::budgets::threads::run_in_pool;
use crate::runs::{LiveHost, LoadedPlan, RunIdentity};
use crate::{Services, actors};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const REPLAYS_AT_ONCE: usize = 8;
const PAGE: usize = 200;
/// Tests and retried runs are passed over, but not without end.
const MOST_PAGES: usize = 25;

pub(crate) async fn answer(services: Arc<Services>, delivery: Delivery) {
    let (tenant, delivery) = (delivery.command.tenant, Arc::new(delivery));
    let previewing = async {
        let _turn = services.budgets.previews.acquire(tenant, 1).await;
        let replying = Box::pin(reply(Arc::clone(&services), Arc::clone(&delivery)));
        run_in_pool(&services.budgets.run_threads, tenant, replying).await;
    };
    actors::report_working_during(&services.store, &delivery, previewing).await;
}

async fn reply(services: Arc<Services>, delivery: Arc<Delivery>) {
    let (store, command) = (&services.store, &delivery.command);
    let Action::Preview { edits, last } = &command.action else { return };
    let previewing = async {
        let current = store.workflow(command.tenant, command.workflow).await?;
        Ok(Reply::Previewed(Box::new(preview(&services, &current, edits, *last).await?)))
    };
    store.reply(&delivery, previewing.await).await.ok();
}

async fn preview(
    services: &Arc<Services>,
    current: &Workflow,
    edits: &[Edit],
    last: usize,
) -> Result<Preview> {
    let mut edited = current.clone();
    actors::apply_all(&mut edited.definition, edits, services.store.limits())?;
    let plan = LoadedPlan::compile(Arc::new(edited), &services.budgets)?;
    let past = past_runs(&services.store, current, last).await?;
    let mut report = Report::new(current.revision, past.len());
    let replays = futures::stream::iter(past).map(|run| replay(services, &plan, run));
    let mut replays = pin!(replays.buffered(REPLAYS_AT_ONCE).take_until(sleep(TIME_LIMIT)));
    while let Some(replayed) = replays.next().await {
        match replayed {
            Ok((run, comparison)) => report.add(run, comparison),
            // It left the history meanwhile.
            Err(error) if error.code == ErrorCode::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(report.finish())
}

async fn replay(
    services: &Arc<Services>,
    plan: &LoadedPlan,
    run: RunSummary,
) -> Result<(RunSummary, Comparison)> {
    let store = &services.store;
    let (past, _memory) = store.stored_run(plan.workflow.tenant, run.id).await?;
    let workflow = store.past_revision(&plan.workflow, run.revision).await?;
    let before = (past.data.journal.clone(), past.outcome.clone());
    let branches = Branches {
        before: workflow.as_ref().map(|old| &old.definition),
        after: &plan.workflow.definition,
    };
    let began_ms = run.created_at.as_millisecond().unsigned_abs();
    let account = Account::new(&services.budgets, plan.workflow.tenant, u64::MAX);
    let clock = Clock::starting_at(began_ms);
    let host = LiveHost::new(services, plan, clock, None, &account, RunIdentity::of(&past));
    let (setup, journal) = plan.set_up(store, past, began_ms).await?;
    // A replay decides every branch afresh, whatever an earlier run of its chain had paid.
    let setup = RunSetup { is_forced: true, ..setup };
    let after = flumen_engine::replay(&plan.plan, &setup, journal, branches.before, &host).await?;
    Ok((run, Comparison::of(&branches, &before, &after)))
}

/// The newest live runs that ended by themselves. A run that was retried is stood for by its retry.
async fn past_runs(store: &Store, workflow: &Workflow, last: usize) -> Result<Vec<RunSummary>> {
    let mut runs = Vec::new();
    for status in [RunStatus::Succeeded, RunStatus::Failed] {
        let filter =
            RunFilter { workflow: Some(workflow.id), status: Some(status), ..RunFilter::default() };
        let (enough, mut cursor) = (runs.len() + last, None);
        for _ in 0..MOST_PAGES {
            let page = PageRequest { limit: PAGE, cursor: cursor.as_deref() };
            let page = store.list_runs(workflow.tenant, &filter, page).await?;
            runs.extend(page.items.into_iter().filter(|run| {
                run.source != RunSource::Test && run.retried_by.is_none() && !run.erased
            }));
            cursor = page.next_cursor;
            if cursor.is_none() || runs.len() >= enough {
                break;
            }
        }
    }
    runs.sort_by_key(|run| std::cmp::Reverse(run.created_at));
    runs.truncate(last);
    Ok(runs)
}
