//! The JavaScript realms in which code runs. No call may see what another has done, and there are
//! two ways to ensure that. A new realm for each call works for any code, but takes most of a
//! millisecond. A cached realm has everything frozen and runs a module's body as a function, which
//! takes microseconds. Code that cannot run that way falls back to a new realm, so its author never
//! sees the difference.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use flumen_model::protocol::StepError;
use rquickjs::context::intrinsic::{
    Date, Eval, Json, MapSet, Performance, Promise, Proxy, RegExp, TypedArrays,
};
use rquickjs::{Context, Ctx, Function, Module, Persistent, Runtime, Value, qjs};

use super::engine::ActiveCall;
use super::failure::{self, Failure};
use super::heap::Heap;
use super::meter::{Meter, StopReason};
use super::{globals, rewrite, values};
use crate::sandbox::wire::{Request, SourceId};

/// The name that the tenant's source has in stack traces.
pub(super) const FILE: &str = "code.js";

/// Without `WeakRef`, whose `FinalizationRegistry` would call back during a later run.
type Intrinsics = (Date, Eval, RegExp, Json, Proxy, MapSet, TypedArrays, Promise, Performance);

/// Half of a main thread's usual stack.
const STACK: usize = 4 << 20;

const STACK_OVERFLOW: &str = "RangeError: Maximum call stack size exceeded";

const MAX_CACHED_SCRIPTS: usize = 2048;

/// Jobs that may run after `code` has returned. A realm that has more is thrown away.
const TRAILING_JOBS: usize = 1000;

/// A tenant's own QuickJS runtime, with the sources that it has run.
pub(super) struct CachedRealm {
    // Declared first, because values must be dropped before their runtime.
    scripts: HashMap<SourceId, Rc<Script>>,
    context: Context,
}

pub(super) struct Script {
    text: Box<str>,
    /// Evaluates the module's body and resolves to its `code`.
    function: Option<Persistent<Function<'static>>>,
    needs_new_realm: Cell<bool>,
    meter: Rc<Meter>,
}

impl CachedRealm {
    pub fn new(meter: &Rc<Meter>) -> Self {
        let context = new_context(meter).expect("no limit applies between calls");
        context
            .with(|ctx| globals::install_frozen(&ctx, meter, class_prototypes(&ctx)))
            .expect("the built-ins freeze");
        Self { scripts: HashMap::new(), context }
    }

    pub fn script(&mut self, request: &Request<'_>, meter: &Rc<Meter>) -> Option<Rc<Script>> {
        if let Some(script) = self.scripts.get(&request.source) {
            return Some(script.clone());
        }
        let text = request.text?;
        if self.scripts.len() >= MAX_CACHED_SCRIPTS {
            self.scripts.extract_if(|_, _| true).next();
        }
        let function = rewrite::as_function(text).and_then(|function| {
            self.context.with(|ctx| {
                let compiled = globals::evaluate(&ctx, FILE, &function);
                compiled
                    .map(|function| Persistent::save(&ctx, function))
                    .map_err(|_| ctx.catch())
                    .ok()
            })
        });
        meter.count(text.len(), 0);
        let script = Rc::new(Script {
            text: text.into(),
            function,
            needs_new_realm: false.into(),
            meter: meter.clone(),
        });
        self.scripts.insert(request.source, script.clone());
        Some(script)
    }

    pub fn run(
        &self,
        function: &Persistent<Function<'static>>,
        active: &mut ActiveCall<'_>,
    ) -> Result<(), StepError> {
        let result = self.context.with(|ctx| {
            call(&ctx, active, |active| {
                settle(&ctx, active, function.clone().restore(&ctx)?.call(())?)
            })
        });
        // A cached realm builds stack traces in JavaScript, which fails when the stack is full.
        if result.as_ref().is_err_and(|error| error.message == STACK_OVERFLOW) {
            active.meter.halt(StopReason::NeedsNewRealm);
        }
        result
    }

    pub fn has_pending_jobs(&self) -> bool {
        self.context.runtime().is_job_pending()
    }

    pub fn collect_garbage(&self) {
        self.context.runtime().run_gc();
    }
}

impl Script {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn function(&self) -> Option<&Persistent<Function<'static>>> {
        self.function.as_ref().filter(|_| !self.needs_new_realm.get())
    }

    pub fn give_up_function(&self) {
        self.needs_new_realm.set(true);
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.meter.count(0, self.text.len());
    }
}

pub(super) fn run_in_new_realm(text: &str, active: &mut ActiveCall<'_>) -> Result<(), StepError> {
    let context =
        new_context(active.meter).map_err(|error| failure::code_error(&error.to_string()))?;
    context.with(|ctx| {
        call(&ctx, active, |active| {
            globals::install(&ctx, active.meter, None)?;
            let (module, evaluated) = Module::declare(ctx.clone(), FILE, text)?.eval()?;
            settle(&ctx, active, evaluated.into_value())?;
            Ok(module.get("code")?)
        })
    })
}

/// Compiles a module as [`run_in_new_realm`] does, without evaluating it. Returns what is wrong
/// with it, if anything.
pub(super) fn find_compile_error(
    text: &str,
    meter: &Rc<Meter>,
) -> Result<Option<String>, StepError> {
    let context = new_context(meter).map_err(|error| failure::code_error(&error.to_string()))?;
    Ok(context.with(|ctx| match Module::declare(ctx.clone(), FILE, text) {
        Ok(_) => None,
        Err(rquickjs::Error::Exception) => Some(failure::describe_compile_error(&ctx.catch())),
        Err(error) => Some(error.to_string()),
    }))
}

fn new_context(meter: &Rc<Meter>) -> rquickjs::Result<Context> {
    let runtime = Runtime::new_with_alloc(Heap(meter.clone()))?;
    runtime.set_max_stack_size(STACK);
    let meter = meter.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || meter.must_stop())));
    let context = Context::custom::<Intrinsics>(&runtime)?;
    // SAFETY: the context is alive. This adds `atob` and `btoa`, for which rquickjs has no name.
    match unsafe { qjs::JS_AddIntrinsicAToB(context.as_raw().as_ptr()) } {
        0 => Ok(context),
        _ => Err(rquickjs::Error::Allocation),
    }
}

/// Calls the function that `load` gives, and writes what it returns to the call's output.
fn call<'js>(
    ctx: &Ctx<'js>,
    active: &mut ActiveCall<'_>,
    load: impl FnOnce(&ActiveCall<'_>) -> Result<Value<'js>, Failure>,
) -> Result<(), StepError> {
    let run = || {
        let code = load(active)?.into_function().ok_or(Failure::NoExport)?;
        let inputs = values::read(ctx, active.request)?;
        let returned = settle(ctx, active, code.call((inputs,))?)?;
        values::write(returned, active.setup, active.output)
    };
    let result = run().map_err(|failure| failure.describe(ctx, active.setup));
    for _ in 0..TRAILING_JOBS {
        if !matches!(run_one_job(ctx), Ok(true)) || active.meter.must_stop() {
            break;
        }
    }
    // Clear any uncaught exception, so that the next call does not see it.
    ctx.catch();
    result
}

/// Awaits a value. Only jobs can settle a promise here, as there is no I/O and no timer.
fn settle<'js>(
    ctx: &Ctx<'js>,
    active: &ActiveCall<'_>,
    value: Value<'js>,
) -> Result<Value<'js>, Failure> {
    let Some(promise) = value.as_promise() else { return Ok(value) };
    for jobs in 1_u64.. {
        if let Some(result) = promise.result() {
            return Ok(result?);
        }
        if (jobs % 64 == 0 && active.meter.must_stop()) || !run_one_job(ctx)? {
            break;
        }
    }
    Err(Failure::NeverSettles)
}

/// Runs one pending promise job. Returns false if there was none.
fn run_one_job(ctx: &Ctx<'_>) -> rquickjs::Result<bool> {
    let mut job_context = std::ptr::null_mut();
    // SAFETY: `ctx` shows that the runtime is alive and locked.
    let status = unsafe {
        qjs::JS_ExecutePendingJob(qjs::JS_GetRuntime(ctx.as_raw().as_ptr()), &mut job_context)
    };
    if status < 0 { Err(rquickjs::Error::Exception) } else { Ok(status > 0) }
}

/// The prototypes of all built-in classes, including those that no global refers to, such as the
/// prototypes of iterators.
fn class_prototypes<'js>(ctx: &Ctx<'js>) -> Vec<Value<'js>> {
    let raw = ctx.as_raw().as_ptr();
    // SAFETY: only registered ids are looked up, and each value returned is owned.
    unsafe {
        (1..256)
            .filter(|id| qjs::JS_IsRegisteredClass(qjs::JS_GetRuntime(raw), *id))
            .map(|id| Value::from_raw(ctx.clone(), qjs::JS_GetClassProto(raw, id)))
            .collect()
    }
}
