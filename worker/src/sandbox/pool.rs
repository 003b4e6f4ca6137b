//! Decides where each call runs, and keeps the processes that are idle.

use std::collections::HashMap;
use std::io;
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use flumen_model::limits::Limits;
use flumen_model::payload::Payload;
use flumen_model::protocol::{StepError, TenantId};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::process::Process;
use super::turns::Turns;
use super::wire::{self, Action, Reply, ReplyKind, Request, Setup};
use super::{CodeOutcome, SandboxSettings, Source, dedicated, internal, shared};

/// An idle process is stopped after one to two of these periods.
const IDLE_PERIOD: Duration = Duration::from_secs(15);

/// How long a tenant is kept out of shared processes after its code has killed a process.
const EXCLUSION: Duration = Duration::from_secs(10);

pub(super) struct Invocation {
    pub action: Action,
    pub tenant: TenantId,
    pub source: Source,
    pub inputs: Vec<u8>,
    pub long_integers: bool,
    pub timeout: Duration,
    pub send_text: bool,
    pub answer: oneshot::Sender<CodeOutcome>,
}

pub(super) struct Pool {
    setup: Setup,
    max_shared: usize,
    max_dedicated: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    short_calls: Turns<Invocation>,
    long_calls: Turns<Invocation>,
    busy_shared: usize,
    busy_dedicated: HashMap<TenantId, usize>,
    /// Longest idle first.
    idle: Vec<Idle>,
    excluded_until: HashMap<TenantId, Instant>,
    sweeping: bool,
}

struct Idle {
    process: Process,
    /// None for a shared process.
    tenant: Option<TenantId>,
    stale: bool,
}

impl Pool {
    pub fn new(limits: &Limits, settings: &SandboxSettings) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self {
            setup: Setup {
                shared: false,
                max_memory: limits.max_code_memory,
                max_output: limits.max_step_output,
                max_depth: limits.max_json_depth,
            },
            max_shared: if settings.sandbox_sharing { cores } else { 0 },
            max_dedicated: settings.sandbox_processes.map_or(4 * cores.max(2), NonZeroUsize::get),
            state: Mutex::default(),
        }
    }

    pub fn submit(self: &Arc<Self>, call: Invocation) {
        if self.max_shared == 0 || call.inputs.len() > wire::BATCH_BYTES {
            return self.submit_dedicated(call);
        }
        let mut state = self.state.lock();
        state.short_calls.push(call.tenant, call);
        // Otherwise the call joins the batch that is gathering.
        if state.busy_shared == 0 {
            self.add_shared(&mut state);
        }
    }

    pub fn submit_dedicated(self: &Arc<Self>, call: Invocation) {
        let mut state = self.state.lock();
        state.long_calls.push(call.tenant, call);
        self.start_dedicated(&mut state);
    }

    pub async fn start_process(&self, shared: bool) -> Result<Process, StepError> {
        Process::start(Setup { shared, ..self.setup }).await.map_err(|error: io::Error| {
            tracing::error!(%error, "a sandbox process did not start");
            internal(format!("The worker could not start a sandbox process: {error}."))
        })
    }

    /// Fills `batch` for a shared process. If no call is queued, it takes the process back as idle.
    pub fn next_batch(
        self: &Arc<Self>,
        batch: &mut Vec<Invocation>,
        process: &mut Option<Process>,
    ) {
        let mut state = self.state.lock();
        let mut bytes = 0;
        while batch.len() < wire::BATCH_CALLS
            && bytes < wire::BATCH_BYTES
            && let Some(call) = state.short_calls.pop()
        {
            if call.source.is_heavy() || state.is_excluded(call.tenant) {
                state.long_calls.push(call.tenant, call);
            } else if !call.answer.is_closed() {
                bytes += call.inputs.len() + call.request().text.map_or(0, str::len);
                batch.push(call);
            }
        }
        self.start_dedicated(&mut state);
        if batch.is_empty() {
            state.busy_shared -= 1;
            self.park(&mut state, process.take(), None);
        } else if !state.short_calls.is_empty() {
            self.add_shared(&mut state);
        }
    }

    /// Requeues calls that a shared process did not run. `behind` means that it ran out of time for
    /// them, so another process is started to help.
    pub fn put_back(self: &Arc<Self>, calls: Vec<Invocation>, behind: bool) {
        let mut state = self.state.lock();
        for call in calls.into_iter().rev() {
            state.short_calls.put_back(call.tenant, call);
        }
        if behind {
            self.add_shared(&mut state);
        }
    }

    pub fn exclude(&self, tenant: TenantId) {
        let now = Instant::now();
        let mut state = self.state.lock();
        state.excluded_until.retain(|_, until| *until > now);
        state.excluded_until.insert(tenant, now + EXCLUSION);
    }

    pub fn finish_dedicated(self: &Arc<Self>, tenant: TenantId, process: Option<Process>) {
        let mut state = self.state.lock();
        if let Some(busy @ 2..) = state.busy_dedicated.remove(&tenant) {
            state.busy_dedicated.insert(tenant, busy - 1);
        }
        self.park(&mut state, process, Some(tenant));
        self.start_dedicated(&mut state);
    }

    fn add_shared(self: &Arc<Self>, state: &mut State) {
        if state.busy_shared < self.max_shared {
            state.busy_shared += 1;
            tokio::spawn(shared::serve(self.clone(), state.take_idle(None)));
        }
    }

    fn start_dedicated(self: &Arc<Self>, state: &mut State) {
        let share = (self.max_dedicated / 4).max(1);
        while !state.long_calls.is_empty() {
            let State { long_calls, busy_dedicated, .. } = state;
            let free = self.max_dedicated - busy_dedicated.values().sum::<usize>();
            let may_go = |tenant: &TenantId| busy_dedicated.get(tenant).is_none_or(|n| *n < share);
            let Some(call) = (free > 0).then(|| long_calls.pop_where(may_go)).flatten() else {
                return;
            };
            if call.answer.is_closed() {
                continue;
            }
            *busy_dedicated.entry(call.tenant).or_default() += 1;
            let process = state.take_idle(Some(call.tenant));
            state.keep_idle_dedicated(free - 1);
            tokio::spawn(dedicated::serve(self.clone(), process, call));
        }
    }

    fn park(
        self: &Arc<Self>,
        state: &mut State,
        process: Option<Process>,
        tenant: Option<TenantId>,
    ) {
        let Some(process) = process else { return };
        state.idle.push(Idle { process, tenant, stale: false });
        if !std::mem::replace(&mut state.sweeping, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }
}

impl State {
    fn is_excluded(&self, tenant: TenantId) -> bool {
        self.excluded_until.get(&tenant).is_some_and(|until| *until > Instant::now())
    }

    /// Takes the most recently used process, so that the extra ones from a burst stay idle and
    /// stop.
    fn take_idle(&mut self, tenant: Option<TenantId>) -> Option<Process> {
        let index = self.idle.iter().rposition(|idle| idle.tenant == tenant)?;
        Some(self.idle.remove(index).process)
    }

    fn keep_idle_dedicated(&mut self, count: usize) {
        let is_dedicated = |idle: &Idle| idle.tenant.is_some();
        let excess =
            self.idle.iter().filter(|idle| is_dedicated(idle)).count().saturating_sub(count);
        self.idle.extract_if(.., |idle| is_dedicated(idle)).take(excess).for_each(drop);
    }
}

/// Stops idle processes. It returns when none are left or the pool is dropped.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(IDLE_PERIOD).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut state = pool.state.lock();
        state.idle.retain_mut(|idle| !std::mem::replace(&mut idle.stale, true));
        if state.idle.is_empty() {
            state.sweeping = false;
            return;
        }
    }
}

impl Invocation {
    pub fn request(&self) -> Request<'_> {
        Request {
            action: self.action,
            tenant: self.tenant,
            source: self.source.0.id,
            text: self.send_text.then_some(&self.source.0.text),
            inputs: &self.inputs,
            long_integers: self.long_integers,
            timeout: self.timeout,
        }
    }

    pub fn finish(self, outcome: CodeOutcome) {
        // The caller may have withdrawn.
        let _ = self.answer.send(outcome);
    }
}

impl From<&Reply<'_>> for CodeOutcome {
    fn from(reply: &Reply<'_>) -> Self {
        let result = match reply.kind {
            ReplyKind::Returned => Payload::read(&String::from_utf8_lossy(reply.body)).map(Ok),
            _ => serde_json::from_slice(reply.body).map(Err),
        };
        Self {
            result: result.unwrap_or_else(|error| {
                Err(internal(format!("The sandbox's answer does not decode: {error}.")))
            }),
            logs: match reply.logs {
                [] => Vec::new(),
                logs => serde_json::from_slice(logs).unwrap_or_default(),
            },
        }
    }
}
