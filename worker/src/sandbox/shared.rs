//! Feeds a shared process with batches of short calls.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::pool::{Invocation, Pool};
use super::process::Process;
use super::wire::{self, Cost, Reply, ReplyKind};

/// The child limits its own CPU time. This timeout catches one that has hung altogether.
const REPLY_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs until no call is queued.
pub(super) async fn serve(pool: Arc<Pool>, mut process: Option<Process>) {
    let mut batch = Vec::new();
    loop {
        // Runs that are ready on this thread add their calls first.
        tokio::task::yield_now().await;
        pool.next_batch(&mut batch, &mut process);
        if batch.is_empty() {
            return;
        }
        let started = match process.take() {
            Some(process) => Ok(process),
            None => pool.start_process(true).await,
        };
        match started {
            Ok(started) => process = run_batch(&pool, started, &mut batch).await,
            Err(error) => batch.drain(..).for_each(|call| call.finish(error.clone().into())),
        }
    }
}

/// Empties `batch`, and returns the process if it is still good.
async fn run_batch(
    pool: &Arc<Pool>,
    mut process: Process,
    batch: &mut Vec<Invocation>,
) -> Option<Process> {
    let requests: Vec<_> = batch.iter().map(Invocation::request).collect();
    let exit_code = match timeout(REPLY_TIMEOUT, process.exchange(requests)).await {
        Ok(Ok(replies)) if Reply::read(&mut &*replies).is_some() => {
            deliver_replies(pool, batch, replies);
            return Some(process);
        }
        Ok(Err(_)) => process.exit_status().await.and_then(|status| status.code()),
        _ => None,
    };
    let stuck = exit_code.and_then(|code| usize::try_from(code - wire::STUCK_EXIT).ok());
    match stuck.and_then(|index| batch.get(index)) {
        Some(culprit) => {
            culprit.source.note_heavy_call();
            pool.exclude(culprit.tenant);
            pool.put_back(std::mem::take(batch), false);
        }
        // Any of them may be at fault, so each is tried alone.
        None => batch.drain(..).for_each(|call| pool.submit_dedicated(call)),
    }
    None
}

fn deliver_replies(pool: &Arc<Pool>, batch: &mut Vec<Invocation>, mut replies: &[u8]) {
    let mut again = Vec::new();
    let mut behind = false;
    for mut call in batch.drain(..) {
        let Some(reply) = Reply::read(&mut replies) else {
            behind = true;
            again.push(call);
            continue;
        };
        if reply.cost != Cost::Light {
            call.source.note_heavy_call();
        }
        match reply.kind {
            ReplyKind::Returned | ReplyKind::Failed => call.finish((&reply).into()),
            ReplyKind::SourceUnknown if !call.send_text => {
                call.send_text = true;
                again.push(call);
            }
            ReplyKind::SourceUnknown | ReplyKind::NeedsDedicatedProcess => {
                pool.submit_dedicated(call)
            }
        }
    }
    if !again.is_empty() {
        pool.put_back(again, behind);
    }
}
