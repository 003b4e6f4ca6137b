//! Runs tenants' JavaScript in child processes.
//!
//! A call starts in a shared process, in a batch with others. If it needs more than about 10 ms or
//! 8 MiB it is stopped and, since code has no side effects, started again in a low-priority
//! process that is dedicated to its tenant. So short calls never wait long for slow ones.

mod child;
mod dedicated;
mod pool;
mod process;
mod shared;
mod turns;
mod wire;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use clap::{ArgAction, Args};
use flumen_model::duration::Span;
use flumen_model::limits::Limits;
use flumen_model::payload::Payload;
use flumen_model::protocol::{LogLine, StepError, StepErrorCode, TenantId};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

pub use child::serve;
use pool::{Invocation, Pool};
use wire::{Action, SourceId};

/// After a heavy call, a source must make this many light calls in a row before it may use a shared
/// process again.
const LIGHT_CALLS_BEFORE_SHARING: u8 = 8;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Code steps")]
pub struct SandboxSettings {
    /// Processes for code that is slow or needs much memory; one tenant gets a quarter of them
    /// [default: four for each core, at least 8]
    #[arg(long, env = "FLUMEN_SANDBOX_PROCESSES")]
    pub sandbox_processes: Option<NonZeroUsize>,
    /// Whether tenants' short calls share processes, each tenant in a JavaScript runtime of its
    /// own. With `false`, no process ever serves two tenants, and each call costs more
    #[arg(long, env = "FLUMEN_SANDBOX_SHARING", default_value_t = true, action = ArgAction::Set)]
    pub sandbox_sharing: bool,
}

#[derive(Clone)]
pub struct Sandbox(Arc<Pool>);

#[derive(Debug)]
pub struct CodeOutcome {
    pub result: Result<Payload, StepError>,
    pub logs: Vec<LogLine>,
}

impl Sandbox {
    /// Starts no process until there is code to run.
    pub fn new(limits: &Limits, settings: &SandboxSettings) -> Self {
        Self(Arc::new(Pool::new(limits, settings)))
    }

    /// Calls the source's `code` export. `timeout` counts from when the code starts, not while it
    /// queues. Dropping the future withdraws the call.
    pub async fn run(
        &self,
        tenant: TenantId,
        source: &Source,
        inputs: &Value,
        timeout: Duration,
    ) -> CodeOutcome {
        let (answer, answered) = oneshot::channel();
        self.0.submit(Invocation {
            action: Action::Run,
            tenant,
            source: source.clone(),
            inputs: serde_json::to_vec(inputs).expect("a JSON value serializes"),
            long_integers: has_long_integer(inputs),
            timeout,
            send_text: false,
            answer,
        });
        answered.await.unwrap_or_else(|_| shutting_down().into())
    }

    /// Compiles the source as a run would, and evaluates none of it. Returns `None` if it compiles,
    /// and otherwise a message for its author, with the line and column of a syntax error.
    ///
    /// An error means that the source could not be checked, and says nothing about its syntax.
    /// `timeout` includes the time in the queue, because someone is waiting for the answer. Checks
    /// that are awaited together are sent in batches, so start them all at once.
    pub async fn check_syntax(
        &self,
        tenant: TenantId,
        source: &Source,
        timeout: Duration,
    ) -> Result<Option<String>, StepError> {
        let (answer, answered) = oneshot::channel();
        self.0.submit(Invocation {
            action: Action::CheckSyntax,
            tenant,
            source: source.clone(),
            inputs: Vec::new(),
            long_integers: false,
            timeout,
            send_text: true,
            answer,
        });
        // Dropping `answered` withdraws the call, which kills a process that is still compiling it.
        let Ok(outcome) = tokio::time::timeout(timeout, answered).await else {
            let message = format!("The code could not be checked within {}.", Span::from(timeout));
            return Err(StepError::new(StepErrorCode::Timeout, message));
        };
        let problem = outcome.map_err(|_| shutting_down())?.result?;
        Ok(problem.as_str().map(str::to_owned))
    }
}

impl From<StepError> for CodeOutcome {
    fn from(error: StepError) -> Self {
        Self { result: Err(error), logs: Vec::new() }
    }
}

/// A step's JavaScript. Keep it for as long as the plan: it remembers whether the code is slow.
#[derive(Clone, Debug)]
pub struct Source(Arc<SourceInner>);

#[derive(Debug)]
struct SourceInner {
    id: SourceId,
    text: Box<str>,
    light_calls_needed: AtomicU8,
}

impl Source {
    pub fn new(code: &str) -> Self {
        let id = *Sha256::digest(code).first_chunk().expect("a digest is longer than an id");
        Self(Arc::new(SourceInner { id, text: code.into(), light_calls_needed: AtomicU8::new(0) }))
    }

    fn is_heavy(&self) -> bool {
        self.0.light_calls_needed.load(Ordering::Relaxed) > 0
    }

    fn note_heavy_call(&self) {
        self.0.light_calls_needed.store(LIGHT_CALLS_BEFORE_SHARING, Ordering::Relaxed);
    }

    fn note_light_call(&self) {
        let lowered = |left: u8| left.checked_sub(1);
        let _ =
            self.0.light_calls_needed.fetch_update(Ordering::Relaxed, Ordering::Relaxed, lowered);
    }
}

fn has_long_integer(value: &Value) -> bool {
    match value {
        Value::Number(number) => is_long_integer(number),
        Value::Array(items) => items.iter().any(has_long_integer),
        Value::Object(fields) => fields.values().any(has_long_integer),
        _ => false,
    }
}

/// Whether it is beyond `Number.MAX_SAFE_INTEGER`, where a JavaScript number loses digits.
fn is_long_integer(number: &serde_json::Number) -> bool {
    number.as_i128().is_some_and(|integer| integer.unsigned_abs() >= 1 << 53)
}

fn timed_out(timeout: Duration) -> StepError {
    let message = format!(
        "The code did not finish within {}. Look for an endless loop, or raise the step's \
         timeout, which the limit maxCodeTime caps.",
        Span::from(timeout)
    );
    StepError::new(StepErrorCode::Timeout, message)
}

fn shutting_down() -> StepError {
    internal("The worker is shutting down.")
}

fn internal(message: impl Into<String>) -> StepError {
    StepError::new(StepErrorCode::Internal, message)
}
