//! Answers one request: finds the tenant's realm, runs the call and classifies how it ended.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use flumen_model::limits::describe_excess;
use flumen_model::protocol::{StepError, StepErrorCode, TenantId};

use super::meter::{Meter, StopReason, Usage};
use super::realm::{CachedRealm, find_compile_error, run_in_new_realm};
use super::watchdog;
use crate::sandbox::timed_out;
use crate::sandbox::wire::{self, Action, Cost, Reply, ReplyKind, Request, Setup};

/// What a call may allocate in a shared process.
const SHARED_MEMORY: usize = 8 << 20;

/// The most memory that all cached realms may use together.
const MAX_CACHED_BYTES: usize = 96 << 20;

/// A call this quick counts as light. It is half of the shortest time that a shared process allows,
/// so that a source does not move back and forth between the two kinds of process.
const LIGHT_TIME: Duration = Duration::from_millis(5);

pub(super) struct Engine {
    setup: Setup,
    meter: Rc<Meter>,
    realms: HashMap<TenantId, CachedRealm>,
    output: Vec<u8>,
}

/// The call that is running, with what a realm needs to run it.
pub(super) struct ActiveCall<'a> {
    pub request: &'a Request<'a>,
    pub setup: &'a Setup,
    pub meter: &'a Rc<Meter>,
    pub output: &'a mut Vec<u8>,
}

struct MeasuredResult {
    result: Result<(), StepError>,
    usage: Usage,
    took: Duration,
}

impl Engine {
    pub fn new(setup: Setup) -> Self {
        Self { setup, meter: Rc::default(), realms: HashMap::new(), output: Vec::new() }
    }

    pub fn answer(&mut self, request: &Request<'_>, frame: &mut Vec<u8>) {
        let bare = |kind, cost| Reply { kind, cost, body: &[], logs: &[] };
        let measured = match request.action {
            Action::Run => self.run(request),
            Action::CheckSyntax => self.check_syntax(request),
        };
        let Some(MeasuredResult { result, usage, took }) = measured else {
            return bare(ReplyKind::SourceUnknown, Cost::Light).write(frame);
        };
        // The clock also runs while a busy machine keeps the process waiting; the watchdog does not.
        let is_slow = if self.setup.shared { watchdog::is_overdue() } else { took > LIGHT_TIME };
        let cost = if usage.halt == Some(StopReason::Memory) || usage.peak_memory > SHARED_MEMORY {
            Cost::HighMemory
        } else if is_slow {
            Cost::Slow
        } else {
            Cost::Light
        };
        let result = match usage.halt {
            Some(StopReason::OutOfSharedTime | StopReason::Memory) if self.setup.shared => {
                return bare(ReplyKind::NeedsDedicatedProcess, cost).write(frame);
            }
            Some(StopReason::Memory) => Err(out_of_memory(self.setup.max_memory)),
            Some(StopReason::Deadline) => Err(timed_out(request.timeout)),
            _ => result,
        };
        let logs = if usage.logs.is_empty() { Vec::new() } else { to_json(&usage.logs) };
        let (kind, body) = match result {
            Ok(()) => (ReplyKind::Returned, &self.output),
            Err(error) => (ReplyKind::Failed, &to_json(&error)),
        };
        Reply { kind, cost, body, logs: &logs }.write(frame);
    }

    /// Returns `None` if the source is neither in the request nor cached.
    fn run(&mut self, request: &Request<'_>) -> Option<MeasuredResult> {
        if request.text.is_some() && !self.realms.contains_key(&request.tenant) {
            self.make_room();
            self.realms.insert(request.tenant, CachedRealm::new(&self.meter));
        }
        let Self { setup, meter, realms, output } = self;
        let realm = realms.get_mut(&request.tenant)?;
        let script = realm.script(request, meter)?;
        watchdog::restart();

        let started = Instant::now();
        let mut active = ActiveCall { request, setup, meter, output };
        let mut measure = |run: &dyn Fn(&mut ActiveCall<'_>) -> Result<(), StepError>| {
            wire::recycle(active.output);
            active.meter.start(started + request.timeout, memory_limit(active.setup));
            let result = run(&mut active);
            MeasuredResult { result, usage: active.meter.stop(), took: started.elapsed() }
        };

        let kept = script.function().map(|function| measure(&|active| realm.run(function, active)));
        let halt = kept.as_ref().and_then(|measured| measured.usage.halt);
        if halt == Some(StopReason::NeedsNewRealm) {
            script.give_up_function();
        }
        let must_discard = halt == Some(StopReason::Memory) || realm.has_pending_jobs();
        let measured = match kept {
            Some(measured) if halt != Some(StopReason::NeedsNewRealm) => measured,
            _ => measure(&|active| run_in_new_realm(script.text(), active)),
        };
        drop(script);
        if must_discard {
            realms.remove(&request.tenant);
        } else if measured.usage.peak_memory > SHARED_MEMORY / 8 {
            realm.collect_garbage();
        }
        self.make_room();
        Some(measured)
    }

    /// Caches nothing, so that code that may never run evicts no code that does.
    fn check_syntax(&mut self, request: &Request<'_>) -> Option<MeasuredResult> {
        let (text, started) = (request.text?, Instant::now());
        self.meter.start(started + request.timeout, memory_limit(&self.setup));
        let result = find_compile_error(text, &self.meter);
        let result = result.map(|problem| self.output = to_json(&problem));
        Some(MeasuredResult { result, usage: self.meter.stop(), took: started.elapsed() })
    }

    /// Evicts realms in the map's order, which is random. Evicting the least recently used would
    /// make tenants that call in rotation all lose theirs.
    fn make_room(&mut self) {
        while self.meter.used() > MAX_CACHED_BYTES
            && let Some(tenant) = self.realms.keys().next().copied()
        {
            self.realms.remove(&tenant);
        }
    }
}

fn memory_limit(setup: &Setup) -> usize {
    if setup.shared { setup.max_memory.min(SHARED_MEMORY) } else { setup.max_memory }
}

fn out_of_memory(limit: usize) -> StepError {
    let message = describe_excess("The code's memory", "maxCodeMemory", format!("{limit} bytes"));
    StepError::new(StepErrorCode::OutOfMemory, message)
}

fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("text serializes")
}
