//! Runs one call in a process that serves a single tenant, and kills it at the deadline.

use std::sync::Arc;
use std::time::Duration;

use flumen_model::protocol::{StepError, StepErrorCode};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::pool::{Call, Pool};
use super::process::Process;
use super::wire::{Cost, Reply, Verdict};
use super::{CodeOutcome, timed_out};

/// Time for the child to stop the code itself, which saves the logs and the process.
const GRACE: Duration = Duration::from_millis(250);

/// A process may die through no fault of the code, so a call gets a second one.
const PROCESSES_A_CALL: usize = 2;

pub(super) async fn serve(pool: Arc<Pool>, process: Option<Process>, mut call: Call) {
    let tenant = call.tenant;
    // Watching the sender needs it apart from the call, which `run` borrows.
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

/// Returns the process too, if it is worth keeping.
async fn run(
    pool: &Pool,
    mut kept: Option<Process>,
    call: &mut Call,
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
            Some(reply) if reply.verdict == Verdict::SourceUnknown && !call.send_text => {
                call.send_text = true;
                kept = Some(process);
            }
            Some(reply) => {
                let (outcome, cost) = ((&reply).into(), reply.cost);
                match cost {
                    Cost::Light => call.source.note_light_call(),
                    Cost::Slow | Cost::Bulky => call.source.note_heavy_call(),
                }
                return (outcome, (cost != Cost::Bulky).then_some(process));
            }
            None => {
                deaths += 1;
                if deaths == PROCESSES_A_CALL {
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
