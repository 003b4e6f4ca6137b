//! Runs one call in a process that serves a single tenant, and kills it at the deadline.

use std::sync::Arc;
use std::time::Duration;

use flumen_model::protocol::{StepError, StepErrorCode};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::pool::{Invocation, Pool};
use super::process::Process;
use super::wire::{Cost, Reply, ReplyKind};
use super::{CodeOutcome, timed_out};

/// Extra time for the child to stop the code itself, which preserves the logs and the process.
const GRACE: Duration = Duration::from_millis(250);

/// A process may die through no fault of the code, so a call is tried in a second one.
const MAX_ATTEMPTS: usize = 2;

pub(super) async fn serve(pool: Arc<Pool>, process: Option<Process>, mut call: Invocation) {
    let tenant = call.tenant;
    // The sender is moved out of the call, so that it can be watched while `run` borrows the call.
    let mut answer = std::mem::replace(&mut call.answer, oneshot::channel().0);
    let ended = tokio::select! {
        ended = run(&pool, process, &mut call) => Some(ended),
        () = answer.closed() => None,
    };
    let (outcome, process) = ended.unzip();
    pool.finish_dedicated(tenant, process.flatten());
    if let Some(outcome) = outcome {
        let _ = answer.send(outcome);
    }
}

/// Also returns the process, if it can be reused.
async fn run(
    pool: &Pool,
    mut kept: Option<Process>,
    call: &mut Invocation,
) -> (CodeOutcome, Option<Process>) {
    let mut deaths = 0;
    loop {
        let mut process = match kept.take() {
            Some(process) => process,
            None => match pool.start_process(false).await {
                Ok(process) => process,
                Err(error) => return (error.into(), None),
            },
        };
        let exchange = process.exchange([call.request()]);
        let Ok(replies) = timeout(call.timeout + GRACE, exchange).await else {
            call.source.note_heavy_call();
            return (timed_out(call.timeout).into(), None);
        };
        match replies.ok().and_then(|mut replies| Reply::read(&mut replies)) {
            Some(reply) if reply.kind == ReplyKind::SourceUnknown && !call.send_text => {
                call.send_text = true;
                kept = Some(process);
            }
            Some(reply) => {
                let (outcome, cost) = ((&reply).into(), reply.cost);
                match cost {
                    Cost::Light => call.source.note_light_call(),
                    Cost::Slow | Cost::HighMemory => call.source.note_heavy_call(),
                }
                return (outcome, (cost != Cost::HighMemory).then_some(process));
            }
            None => {
                deaths += 1;
                if deaths == MAX_ATTEMPTS {
                    pool.exclude(call.tenant);
                    return (crashed(process).await.into(), None);
                }
            }
        }
    }
}

async fn crashed(process: Process) -> StepError {
    let status =
        process.exit_status().await.map_or("no answer".into(), |status| status.to_string());
    let message = format!(
        "The process that ran the code ended before the code did ({status}). The usual cause is \
         that the code took more memory than the machine had free."
    );
    StepError::new(StepErrorCode::CodeError, message)
}
