//! The engine's tests. They run on an in-memory host with a virtual clock.

mod alternatives;
mod answers;
mod generator;
mod long_loops;
mod memory_host;
mod properties;
mod resuming;
mod simulation;
mod walking;

use flumen_model::protocol::StepErrorCode;
use flumen_model::protocol::arguments::decode;
use flumen_model::workflow::{self, Definition};
use serde_json::{Value, json};

use self::memory_host::{Fault, World};
use self::simulation::{LIMITS, Simulation};

fn definition(steps: Value) -> Definition {
    let draft = decode(json!({ "name": "Test", "steps": steps })).unwrap();
    workflow::create(draft, &LIMITS).unwrap().0
}

/// A run that has failed at the step `last`.
fn failed_at_last(steps: Value, trigger: Value) -> Simulation {
    let mut simulation = Simulation::of(steps, trigger).failing("last", &[Fault::Refuses]);
    assert_eq!(simulation.error(), Some(StepErrorCode::HttpStatus));
    simulation
}

/// Leaves the definition as it was if the edit is refused.
fn edit(definition: &mut Definition, kind: &str, arguments: Value) -> bool {
    let mut copy = definition.clone();
    let applied = workflow::apply(&mut copy, decode(json!({ kind: arguments })).unwrap(), &LIMITS);
    applied.map(|_| *definition = copy).is_ok()
}

/// An HTTP call that the world records under `label`.
fn pay(label: &str) -> Value {
    json!({ "id": label, "type": "http", "options": { "url": "https://bank.example", "json": { "label": label } } })
}

/// A member write that the world records under `label`.
fn grant(label: &str) -> Value {
    let options = json!({ "action": "add", "member": { "id": "m" }, "field": label, "value": 1 });
    json!({ "id": label, "type": "platform-action", "options": options })
}

/// Sends the link of the next wait to the world.
fn ask(label: &str) -> Value {
    let mut step = pay(label);
    step["options"]["json"]["link"] = "{{run.signalUrls.go}}".into();
    step
}

fn wait(id: &str) -> Value {
    json!({ "id": id, "type": "wait", "options": { "signal": "go" } })
}

fn set(id: &str, value: impl Into<Value>) -> Value {
    json!({ "id": id, "type": "set", "options": { "value": value.into() } })
}

fn stop(id: &str, status: &str) -> Value {
    json!({ "id": id, "type": "stop", "options": { "status": status } })
}

fn each(id: &str, items: impl Into<Value>, concurrency: u32, steps: Value) -> Value {
    json!({ "id": id, "type": "loop", "options": { "items": items.into(), "concurrency": concurrency }, "steps": steps })
}

/// Runs `then` if `left` equals `right`, and else `otherwise`.
fn router(id: &str, left: &str, right: impl Into<Value>, then: Value, otherwise: Value) -> Value {
    let when = json!({ "conditions": [{ "left": left, "op": "eq", "right": right.into() }] });
    json!({ "id": id, "type": "router", "branches": [
        { "name": "Yes", "when": when, "steps": then },
        { "name": "No", "fallback": true, "steps": otherwise },
    ] })
}

fn with(mut step: Value, field: &str, value: Value) -> Value {
    step[field] = value;
    step
}
