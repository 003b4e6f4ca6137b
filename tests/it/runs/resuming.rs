//! What a resumed run keeps, so that neither a retry nor a corrected record pays twice.

use super::*;

const MEMBERS: [&str; 3] = ["a@example.com", "b@example.com", "c@example.com"];

async fn with_members() -> Fleet {
    let fleet = Fleet::start().await;
    for email in MEMBERS {
        put_member(&fleet.api, email, 0).await;
    }
    fleet
}

async fn balances(fleet: &Fleet) -> Value {
    futures::future::join_all(MEMBERS.map(|email| xp_of(&fleet.api, email))).await.into()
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

async fn resume(flow: &Flow, run: &Value) -> Value {
    let route = format!("/runs/{}/retry", text(&run["id"]));
    let retried = flow.post(&route, json!({ "from": "failed-step" })).await.ok();
    flow.finished(text(&retried["runId"])).await
}

fn or_else(mut router: Value, steps: Value) -> Value {
    let fallback = json!({ "name": "else", "fallback": true, "steps": steps });
    router["branches"].as_array_mut().unwrap().push(fallback);
    router
}

#[tokio::test]
async fn a_correction_reaches_steps_that_succeeded_and_leaves_the_unchanged_ones() {
    let fleet = with_members().await;
    let source = json!({ "code": "export const code = () => crypto.randomUUID();" });
    let steps = json!([
        { "id": "token", "type": "code", "options": { "sourceCode": source } },
        set("order", json!("{{trigger.record}}")),
        add_xp("referral", MEMBERS[0], json!(1)),
        add_xp("pay", "{{steps.order.to}}", json!("{{steps.order.amount}}")),
    ]);
    let flow = deploy_ingest(&fleet.api, steps).await;
    let first = run_record(&flow, json!({ "to": "typo@example.com", "amount": 5000 })).await;
    run_record(&flow, json!({ "to": "tpyo@example.com", "amount": 500 })).await;
    let last = run_record(&flow, json!({ "to": MEMBERS[1], "amount": 50 })).await;
    assert_eq!(
        statuses(&last),
        ["token:succeeded", "order:succeeded", "referral:succeeded", "pay:succeeded"]
    );
    assert_eq!(step(&last, "token")["output"], step(&first, "token")["output"]);
    assert_eq!(balances(&fleet).await, json!([1, 50, 0]));
}

#[tokio::test]
async fn a_correction_takes_another_branch_unless_the_first_has_paid() {
    let fleet = with_members().await;
    let refuse = json!({ "id": "refuse", "type": "stop", "options": { "status": "failed" } });
    let check =
        if_over_100("check", "{{trigger.record.amount}}", json!([set("a", json!(1)), refuse]));
    let steps = json!([or_else(check, json!([add_xp("pay", MEMBERS[0], json!(10))]))]);
    let flow = deploy_ingest(&fleet.api, steps).await;
    run_record(&flow, json!({ "amount": 500 })).await;
    let run = run_record(&flow, json!({ "amount": 5 })).await;
    assert_eq!(statuses(&run), ["check:succeeded", "pay:succeeded"]);

    for on_error in ["fail", "continue"] {
        let pay_named = |id| add_xp(id, "{{trigger.record.to}}", json!(1));
        let gold = json!([add_xp("gold", MEMBERS[1], json!(100)), pay_named("bonus")]);
        let check = if_over_100("check", "{{trigger.record.amount}}", gold);
        let check = or_else(check, json!([add_xp("plain", MEMBERS[1], json!(10))]));
        let steps = json!([with(check, "onError", json!(on_error)), pay_named("last")]);
        let flow = deploy_ingest(&fleet.api, steps).await;
        run_record(&flow, json!({ "amount": 500, "to": "typo@example.com" })).await;
        let run = run_record(&flow, json!({ "amount": 5, "to": MEMBERS[2] })).await;
        assert_eq!(run["status"], "succeeded");
    }
    assert_eq!(xp_of(&fleet.api, MEMBERS[1]).await, 200);
}

#[tokio::test]
async fn a_corrected_list_must_keep_paid_items_in_place() {
    let fleet = with_members().await;
    let pay = json!([add_xp("pay", "{{loop.item}}", json!(10))]);
    let flow =
        deploy_ingest(&fleet.api, json!([each("all", "{{trigger.record.to}}", 3, pay)])).await;
    let [a, b, c] = MEMBERS;
    run_record(&flow, json!({ "to": [a, "typo@example.com", c] })).await;
    for (record, code) in [
        (json!({ "to": [a, c] }), "ITEMS_CHANGED"),
        (json!({}), "REFERENCE_MISSING"),
        (json!({ "to": [b, a, c] }), "ITEMS_CHANGED"),
    ] {
        assert_eq!(run_record(&flow, record).await["error"]["code"], code);
    }
    assert_eq!(run_record(&flow, json!({ "to": [a, b, c] })).await["status"], "succeeded");
    assert_eq!(balances(&fleet).await, json!([10, 10, 10]));
}

#[tokio::test]
async fn a_failure_stands_once_something_was_paid_in_its_place() {
    let (fleet, receiver) = (with_members().await, Receiver::answering(|_| Answer::status(500)));
    let steps = json!([
        with(post("transfer", &receiver), "onError", json!("continue")),
        add_xp("instead", MEMBERS[0], json!(10)),
        with(post("notify", &receiver), "onError", json!("continue")),
        post("last", &receiver),
    ]);
    let flow = fleet.api.deploy_steps(steps).await;
    let failed = flow.run_with(json!({})).await;
    receiver.answer(|_| Answer::ok());
    assert_eq!(
        statuses(&resume(&flow, &failed).await),
        ["transfer:failed", "instead:succeeded", "notify:succeeded", "last:succeeded"]
    );
    assert_eq!(receiver.requests_to("/transfer").len(), 1);
}

#[tokio::test]
async fn a_stop_that_a_timeout_overtook_still_stops_the_retry() {
    let (fleet, (receiver, gate)) = (with_members().await, holding("/slow"));
    let stop = json!({ "id": "done", "type": "stop", "options": { "status": "succeeded" } });
    let slow = if_over_100("which", "{{loop.item}}", json!([post("slow", &receiver)]));
    let pass = json!([or_else(slow, json!([delay("turn", "1s"), stop]))]);
    let steps =
        json!([each("all", "{{trigger.body}}", 2, pass), add_xp("pay", MEMBERS[0], json!(1))]);
    let flow = deploy_with(&fleet.api, json!({ "timeout": "2s" }), steps).await;
    let timed_out = flow.run_with(json!([500, 5])).await;
    assert_eq!(timed_out["error"]["code"], "TIMEOUT");
    flow.patch("/settings", json!({ "timeout": null })).await.ok();
    gate.open();
    assert_eq!(resume(&flow, &timed_out).await["status"], "succeeded");
    assert_eq!(xp_of(&fleet.api, MEMBERS[0]).await, 0);
}

#[tokio::test]
async fn a_correction_is_refused_once_the_batch_is_forgotten() {
    let fleet = with_members().await;
    let flow = deploy_ingest(&fleet.api, json!([add_xp("pay", MEMBERS[0], json!(10))])).await;
    let options =
        json!({ "batchIdPath": "metadata.batch", "recordIdPath": "n", "dedupeWindow": "1ms" });
    let trigger = json!({ "type": "event-ingest", "options": options });
    fleet.api.put(&flow.path("/trigger"), trigger).await.ok();
    run_record(&flow, json!({})).await;
    assert!(flow.get("/batches/b").await.ok()["redoUntil"].is_string());
    let late = send_record(&flow, "?redo=failed", json!({})).await;
    assert_eq!(late.refused(400, "VALIDATION_FAILED")["path"], "redo");
    assert_eq!(xp_of(&fleet.api, MEMBERS[0]).await, 10);
}

#[tokio::test]
async fn a_used_link_does_not_approve_a_retry_from_the_start() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let mut ask = post("ask", &receiver);
    ask["options"]["json"] = "{{run.signalUrls.go}}".into();
    let flow =
        fleet.api.deploy_steps(json!([ask, wait("go"), set("gap", json!("{{trigger.x}}"))])).await;
    let id = flow.start(json!({})).await;
    let link = receiver.await_requests(1).await[0].json();
    let approve = || send(http().post(text(&link)).json(&json!({ "approved": true })));
    approve().await.ok();
    assert_eq!(flow.finished(&id).await["status"], "failed");
    let retried = flow.post(&format!("/runs/{id}/retry"), json!({})).await.ok();
    flow.reached(text(&retried["runId"]), &["waiting"]).await;
    approve().await.refused(404, "NOT_FOUND");
}
