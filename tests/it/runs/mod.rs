//! What becomes of a run once it is accepted.

mod approvals;
mod archive;
mod children;
mod debounce;
mod dry_runs;
mod edited;
mod failure_reports;
mod flow_control;
mod hand_off;
mod history;
mod keyed_signals;
mod large;
mod loops;
mod neighbours;
mod preview;
mod providers;
mod quota;
mod recovery;
mod resuming;
mod retries;
mod rewards;
mod schedules;
mod state;
mod steps;
mod waiting;

use flumen_tests::*;
use serde_json::{Value, json};

fn set(id: &str, value: Value) -> Value {
    json!({ "id": id, "type": "set", "options": { "value": value } })
}

/// Posts the webhook's body to the receiver, at a path named after the step.
fn post(id: &str, receiver: &Receiver) -> Value {
    let options = json!({ "method": "POST", "url": receiver.url(&format!("/{id}")), "json": "{{trigger.body}}" });
    json!({ "id": id, "type": "http", "options": options })
}

fn delay(id: &str, duration: &str) -> Value {
    json!({ "id": id, "type": "delay", "options": { "for": duration } })
}

fn wait(id: &str) -> Value {
    json!({ "id": id, "type": "wait", "options": { "signal": "go" } })
}

fn call(id: &str, child: &Flow, payload: Value) -> Value {
    json!({ "id": id, "type": "workflow", "options": { "workflowId": child.id, "payload": payload } })
}

fn add_xp(id: &str, email: &str, value: Value) -> Value {
    let options =
        json!({ "action": "add", "member": { "email": email }, "field": "xp", "value": value });
    json!({ "id": id, "type": "platform-action", "options": options })
}

/// Runs `steps` if `left` is over 100.
fn if_over_100(id: &str, left: &str, steps: Value) -> Value {
    let when =
        json!({ "operator": "AND", "conditions": [{ "left": left, "op": "gt", "right": 100 }] });
    json!({ "id": id, "type": "router", "branches": [{ "name": "over", "when": when, "steps": steps }] })
}

fn each(id: &str, items: &str, concurrency: u32, steps: Value) -> Value {
    json!({ "id": id, "type": "loop", "options": { "items": items, "concurrency": concurrency }, "steps": steps })
}

/// The step with one more field.
fn with(mut step: Value, field: &str, value: Value) -> Value {
    step[field] = value;
    step
}

async fn deploy_with(api: &Api, settings: Value, steps: Value) -> Flow {
    api.deploy(json!({ "name": "Test", "trigger": { "type": "webhook" }, "settings": settings, "steps": steps })).await
}

/// Each step as `id:status`, in order.
fn statuses(run: &Value) -> Vec<String> {
    let describe = |step: &Value| format!("{}:{}", text(&step["id"]), text(&step["status"]));
    run["steps"].as_array().unwrap().iter().map(describe).collect()
}

fn step<'a>(run: &'a Value, id: &str) -> &'a Value {
    run["steps"]
        .as_array()
        .unwrap()
        .iter()
        .find(|step| step["id"] == id)
        .unwrap_or_else(|| panic!("no {id} in {run:#}"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

async fn put_member(api: &Api, email: &str, xp: u64) {
    api.put(&format!("/v1/members/{email}"), json!({ "fields": { "total_xp": xp } })).await.ok();
}

async fn xp_of(api: &Api, email: &str) -> Value {
    api.get(&format!("/v1/members/{email}")).await.ok()["fields"]["total_xp"].take()
}

async fn await_stat(flow: &Flow, status: &str, count: u64) -> Value {
    eventually(&format!("{count} {status} runs"), async || {
        Some(flow.get("/stats").await.json).filter(|stats| stats[status] == count)
    })
    .await
}

/// Starts runs with the bodies `{"n": 0}` and so on, in that order.
async fn start_numbered(flow: &Flow, count: usize) -> Vec<String> {
    let mut ids = Vec::new();
    for n in 0..count {
        ids.push(flow.start(json!({ "n": n })).await);
    }
    ids
}

async fn deploy_ingest(api: &Api, steps: Value) -> Flow {
    let trigger = json!({ "type": "event-ingest", "options": { "batchIdPath": "metadata.batch", "recordIdPath": "n" } });
    api.deploy(json!({ "name": "Batch", "trigger": trigger, "steps": steps })).await
}

/// Ingests the records `{"n": 0}` and so on, as batch `b`.
async fn ingest_numbered(flow: &Flow, count: usize) -> Value {
    let data: Vec<_> = (0..count).map(|n| json!({ "n": n })).collect();
    flow.ingest(json!({ "metadata": { "batch": "b" }, "data": data })).await.ok()
}

/// Like `post`, for an ingested record.
fn post_record(id: &str, receiver: &Receiver) -> Value {
    let mut step = post(id, receiver);
    step["options"]["json"] = "{{trigger.record}}".into();
    step
}

async fn ask_to_resume(flow: &Flow, run: &Value, force: bool) -> Reply {
    let route = format!("/runs/{}/retry", text(&run["id"]));
    flow.post(&route, json!({ "from": "failed-step", "force": force })).await
}

/// Retries the run from its failed step, and gives the new run once it has ended.
async fn resume(flow: &Flow, run: &Value) -> Value {
    flow.finished(text(&ask_to_resume(flow, run, false).await.ok()["runId"])).await
}

async fn send_record(flow: &Flow, query: &str, record: Value) -> Reply {
    let message = json!({ "metadata": { "batch": "b" }, "data": [with(record, "n", json!(1))] });
    flow.api.post(&format!("/v1/ingest/{}{query}", flow.id), message).await
}

/// Sends the record, as a correction if it was sent before, and gives its run.
async fn run_record(flow: &Flow, record: Value) -> Value {
    assert_eq!(send_record(flow, "?redo=failed", record).await.ok()["accepted"], 1);
    flow.finished(text(&flow.runs().await[0]["id"])).await
}

fn or_else(mut router: Value, steps: Value) -> Value {
    let fallback = json!({ "name": "else", "fallback": true, "steps": steps });
    router["branches"].as_array_mut().unwrap().push(fallback);
    router
}

fn stop(id: &str, status: &str) -> Value {
    json!({ "id": id, "type": "stop", "options": { "status": status } })
}

/// A receiver that holds back its answers at `path` until the gate opens.
fn holding(path: &'static str) -> (Receiver, Gate) {
    let gate = Gate::default();
    let held = Answer::ok().held(&gate);
    (
        Receiver::answering(
            move |request| if request.path == path { held.clone() } else { Answer::ok() },
        ),
        gate,
    )
}

async fn stored_bytes(api: &Api) -> u64 {
    api.get("/v1/tenant").await.ok()["usage"]["storedBytes"].as_u64().unwrap()
}

/// A GET whose answer is the step's output.
fn fetch(id: &str, receiver: &Receiver) -> Value {
    json!({ "id": id, "type": "http", "options": { "url": receiver.url(&format!("/{id}")) } })
}

/// About this many bytes of JSON rows.
fn rows(bytes: usize) -> Value {
    (0..bytes / 25).map(|id| json!({ "id": id, "name": "Ann" })).collect()
}
