//! Answers one request: finds the tenant's realm, runs the call and judges how it ended.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use flumen_model::limits::describe_excess;
use flumen_model::protocol::{StepError, StepErrorCode, TenantId};

use super::meter::{Halt, Meter, Reading};
use super::realm::{KeptRealm, find_compile_error, run_in_new_realm};
use super::watchdog;
use crate::sandbox::timed_out;
use crate::sandbox::wire::{self, Action, Cost, Reply, Request, Setup, Verdict};

/// What a call may allocate in a shared process.
const SHARED_MEMORY: usize = 8 << 20;

/// What the kept realms may hold together.
const KEPT_MEMORY: usize = 96 << 20;

/// Half of the least that a shared process allows, so that a source does not go back and forth.
const LIGHT_TIME: Duration = Duration::from_millis(5);

pub(super) struct Engine {
    setup: Setup,
    meter: Rc<Meter>,
    realms: HashMap<TenantId, KeptRealm>,
    output: Vec<u8>,
}

/// One call, as a realm needs it.
pub(super) struct Job<'a> {
    pub request: &'a Request<'a>,
    pub setup: &'a Setup,
    pub meter: &'a Rc<Meter>,
    pub output: &'a mut Vec<u8>,
}

struct Ending {
    result: Result<(), StepError>,
    reading: Reading,
    took: Duration,
}

impl Engine {
    pub fn new(setup: Setup) -> Self {
        Self { setup, meter: Rc::default(), realms: HashMap::new(), output: Vec::new() }
    }

    pub fn answer(&mut self, request: &Request<'_>, frame: &mut Vec<u8>) {
        let bare = |verdict, cost| Reply { verdict, cost, body: &[], logs: &[] };
        let ending = match request.action {
            Action::Run => self.run(request),
            Action::CheckSyntax => self.check_syntax(request),
        };
        let Some(Ending { result, reading, took }) = ending else {
            return bare(Verdict::SourceUnknown, Cost::Light).write(frame);
        };
        // The clock also runs while a busy machine keeps the process waiting; the watchdog does not.
        let is_slow = if self.setup.shared { watchdog::is_overdue() } else { took > LIGHT_TIME };
        let cost = if reading.halt == Some(Halt::Memory) || reading.peak_memory > SHARED_MEMORY {
            Cost::Bulky
        } else if is_slow {
            Cost::Slow
        } else {
            Cost::Light
        };
        let result = match reading.halt {
            Some(Halt::Overdue | Halt::Memory) if self.setup.shared => {
                return bare(Verdict::Outgrown, cost).write(frame);
            }
            Some(Halt::Memory) => Err(out_of_memory(self.setup.max_memory)),
            Some(Halt::Deadline) => Err(timed_out(request.timeout)),
            _ => result,
        };
        let logs = if reading.logs.is_empty() { Vec::new() } else { to_json(&reading.logs) };
        let (verdict, body) = match result {
            Ok(()) => (Verdict::Returned, &self.output),
            Err(error) => (Verdict::Failed, &to_json(&error)),
        };
        Reply { verdict, cost, body, logs: &logs }.write(frame);
    }

    /// None if the source is neither in the request nor kept.
    fn run(&mut self, request: &Request<'_>) -> Option<Ending> {
        if request.text.is_some() && !self.realms.contains_key(&request.tenant) {
            self.make_room();
            self.realms.insert(request.tenant, KeptRealm::new(&self.meter));
        }
        let Self { setup, meter, realms, output } = self;
        let realm = realms.get_mut(&request.tenant)?;
        let script = realm.script(request, meter)?;
        watchdog::restart();

        let started = Instant::now();
        let mut job = Job { request, setup, meter, output };
        let mut measure = |run: &dyn Fn(&mut Job<'_>) -> Result<(), StepError>| {
            wire::recycle(job.output);
            job.meter.start(started + request.timeout, memory_limit(job.setup));
            let result = run(&mut job);
            Ending { result, reading: job.meter.stop(), took: started.elapsed() }
        };

        let kept = script.function().map(|function| measure(&|job| realm.run(function, job)));
        let halt = kept.as_ref().and_then(|ending| ending.reading.halt);
        if halt == Some(Halt::NeedsNewRealm) {
            script.give_up_function();
        }
        let spoiled = halt == Some(Halt::Memory) || realm.has_pending_jobs();
        let ending = match kept {
            Some(ending) if halt != Some(Halt::NeedsNewRealm) => ending,
            _ => measure(&|job| run_in_new_realm(script.text(), job)),
        };
        drop(script);
        if spoiled {
            realms.remove(&request.tenant);
        } else if ending.reading.peak_memory > SHARED_MEMORY / 8 {
            realm.collect_garbage();
        }
        self.make_room();
        Some(ending)
    }

    /// Caches nothing, so that code that may never run evicts no code that does.
    fn check_syntax(&mut self, request: &Request<'_>) -> Option<Ending> {
        let (text, started) = (request.text?, Instant::now());
        self.meter.start(started + request.timeout, memory_limit(&self.setup));
        let result = find_compile_error(text, &self.meter);
        let result = result.map(|problem| self.output = to_json(&problem));
        Some(Ending { result, reading: self.meter.stop(), took: started.elapsed() })
    }

    /// The map's order is random, so tenants that call in rotation do not all lose their realms.
    fn make_room(&mut self) {
        while self.meter.used() > KEPT_MEMORY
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
