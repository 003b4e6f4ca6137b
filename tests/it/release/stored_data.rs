//! What the release stored reads as it did then, and still does its job.

use jiff::Timestamp;

use super::*;

/// Where `now` lacks or contradicts something in `before`. It may have more fields.
fn differences(place: &str, before: &Value, now: &Value) -> Vec<String> {
    match (before, now) {
        (Value::Object(before), Value::Object(now)) => {
            let compare = |(key, before): (&String, &Value)| match now.get(key) {
                Some(now) => differences(&format!("{place}.{key}"), before, now),
                None => vec![format!("{place}.{key} is gone")],
            };
            before.iter().flat_map(compare).collect()
        }
        (Value::Array(before), Value::Array(now)) if before.len() == now.len() => {
            let compare =
                |index| differences(&format!("{place}[{index}]"), &before[index], &now[index]);
            (0..before.len()).flat_map(compare).collect()
        }
        _ if before == now => Vec::new(),
        _ => vec![format!("{place} was {before}, and is {now}")],
    }
}

#[tokio::test]
async fn workflows_revisions_runs_and_members_read_as_they_did() {
    // Without a worker, nothing moves on.
    let fixture = Fixture::start_without_worker().await;
    let mut found = Vec::new();
    for (path, mut before) in fixture.replies.clone() {
        if path.contains("/runs/") && before["status"] != "succeeded" {
            // Neither is stored as it is shown, so a later build may work them out differently.
            let has_ended = before["finishedAt"].is_string();
            let is_held = |key: &str| !key.starts_with("output") && (has_ended || key != "steps");
            before.as_object_mut().unwrap().retain(|key, _| is_held(key));
        }
        if path == "/v1/tenant" {
            // The release did not charge for members.
            before["usage"].as_object_mut().unwrap().remove("storedBytes");
        }
        found.extend(differences(&path, &before, &fixture.fleet.api.get(&path).await.ok()));
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[tokio::test]
async fn an_event_that_the_release_accepted_is_still_a_duplicate() {
    let fixture = Fixture::start_without_worker().await;
    let by_path = |case| fixture.flow("payment").hook().json(&json!({ "case": case }));
    let by_header = fixture.flow("order").hook().header("idempotency-key", "order-A-1");
    for (name, request) in [
        ("finished", by_path("finished")),
        ("queued", by_path("queued")),
        ("order-finished", by_header.json(&json!({}))),
    ] {
        let reply = send(request).await.ok();
        let first = stored(&fixture, name);
        assert_eq!((&reply["duplicate"], text(&reply["runId"])), (&json!(true), first.run_id()));
    }
    let trades = [1, 2].map(|id| json!({ "trade_id": id, "email": "vip@example.com" }));
    let batch = json!({ "metadata": { "batch_id": "march" }, "data": trades });
    let reply = fixture.flow("vip-bonus").ingest(batch).await.ok();
    assert_eq!([&reply["duplicates"], &reply["accepted"]], [1, 1], "{reply}");
}

#[tokio::test]
async fn a_schedule_goes_on_ticking_and_a_tool_stays_a_tool() {
    let began = Timestamp::now();
    let fixture = Fixture::start().await;
    let ticker = fixture.flow("ticker");
    until("a tick that came after the upgrade", async || {
        let newest = &ticker.await_runs("succeeded", 1).await[0];
        text(&ticker.run(text(&newest["id"])).await["output"]).parse::<Timestamp>().unwrap() > began
    })
    .await;

    let greeting =
        fixture.fleet.api.mcp(AGENTS_MCP).call("greeting", json!({ "text": "Ann" })).await;
    assert!(!greeting.is_error && greeting.text.contains("Hello, Ann"), "{greeting:?}");
}
