//! Who may start a run, what a repeat gives, and how its sender learns the end.

use flumen_tests::*;
use futures::future::join_all;

use super::{echo, poll};

#[tokio::test]
async fn one_key_five_times_at_once_over_two_gateways_is_one_run() {
    let fleet = Fleet::builder().gateways(2).start().await;
    let flow = echo(&fleet.api, "webhook", json!({})).await;
    let deliver = |index: usize| {
        let hook = flow.via(&fleet.gateways[index % 2]).hook();
        send(hook.header("idempotency-key", "evt-1").json(&json!({ "attempt": index })))
    };
    let replies: Vec<_> = join_all((0..5).map(deliver)).await.into_iter().map(Reply::ok).collect();
    assert!(replies.iter().all(|reply| reply["runId"] == replies[0]["runId"]), "{replies:?}");
    assert_eq!(replies.iter().filter(|reply| reply["duplicate"] == false).count(), 1);
    assert_eq!(flow.runs().await.len(), 1);

    let waited =
        send(flow.hook().query(&[("wait", true)]).header("idempotency-key", "evt-1")).await;
    assert_eq!((waited.status, &waited.json["runId"]), (200, &replies[0]["runId"]));
}

#[tokio::test]
async fn dedupe_path_names_an_event_within_its_window() {
    let fleet = Fleet::start().await;
    let flow = echo(&fleet.api, "webhook", json!({ "dedupePath": "body.id" })).await;
    let first = flow.start(json!({ "id": 7 })).await;
    assert_eq!(flow.start(json!({ "id": "7", "retry": true })).await, first);
    assert_ne!(flow.start(json!({ "id": 8 })).await, first);
    assert_ne!(flow.start(json!({})).await, flow.start(json!({})).await);

    let options = json!({ "dedupePath": "body.id", "dedupeWindow": "200ms" });
    let brief = echo(&fleet.api, "webhook", options).await;
    let first = brief.start(json!({ "id": 7 })).await;
    until("the window to pass", async || brief.start(json!({ "id": 7 })).await != first).await;
}

#[tokio::test]
async fn a_change_holds_for_the_very_next_event_on_every_gateway() {
    let fleet = Fleet::builder().gateways(2).start().await;
    let flow = echo(&fleet.api, "webhook", json!({})).await;
    let far = flow.via(&fleet.gateways[1]);
    far.call(json!({})).await;
    flow.patch("/nodes/echo", json!({ "options": { "value": "edited" } })).await.ok();
    assert_eq!(far.call(json!({})).await["output"], "edited");

    flow.post("/undeploy", json!({})).await.ok();
    send(far.hook()).await.refused(409, "NOT_DEPLOYED");
    flow.post("/deploy", json!({})).await.ok();
    send(far.hook()).await.ok();

    let set =
        async |kind| fleet.api.put(&flow.path("/trigger"), json!({ "type": kind })).await.ok();
    set("input").await;
    let key = set("webhook").await["trigger"]["options"]["key"].as_str().unwrap().to_owned();
    send(far.hook()).await.refused(401, "UNAUTHORIZED");
    send(Flow { hook_key: key.clone(), ..far.clone() }.hook()).await.ok();

    fleet.api.delete(&flow.path("")).await.ok();
    send(Flow { hook_key: key, ..far }.hook()).await.refused(404, "NOT_FOUND");
}

#[tokio::test]
async fn a_slow_run_is_polled_with_the_key_that_started_it() {
    let fleet = Fleet::builder().env("FLUMEN_SYNC_WAIT", "200ms").start().await;
    let steps = json!([{ "type": "wait", "options": { "signal": "go" } }]);
    let (flow, other) =
        (fleet.api.deploy_steps(steps).await, echo(&fleet.api, "webhook", json!({})).await);
    let reply = send(flow.hook().query(&[("wait", true)])).await;
    assert_eq!(reply.status, 202);
    let (accepted, sender) = (reply.json, fleet.api.with_key(&flow.hook_key));
    assert_ne!(poll(&sender, &accepted).await.ok()["status"], "succeeded");

    let run = accepted["runId"].as_str().unwrap();
    flow.post(&format!("/runs/{run}/signal"), json!({ "signal": "go", "data": 5 })).await.ok();
    flow.finished(run).await;
    let expected = json!({ "runId": run, "status": "succeeded", "output": 5 });
    assert_eq!(poll(&sender, &accepted).await.ok(), expected);

    let neighbour = fleet.api.with_key(&other.hook_key);
    poll(&fleet.api.with_key(""), &accepted).await.refused(401, "UNAUTHORIZED");
    poll(&neighbour, &accepted).await.refused(401, "UNAUTHORIZED");
    poll(&fleet.tenant("other").await, &accepted).await.refused(404, "NOT_FOUND");
    neighbour.get(&format!("/v1/hooks/{}/runs/{run}", other.id)).await.refused(404, "NOT_FOUND");
}

#[tokio::test]
async fn a_key_starts_any_deployed_workflow() {
    let fleet = Fleet::start().await;
    let flow = echo(&fleet.api, "input", json!({ "inputType": "text" })).await;
    let (sender, path) = (fleet.key(TENANT, "eventIngest").await, flow.path("/runs"));
    let result = sender.post(&path, json!({ "payload": { "a": 1 }, "wait": true })).await.ok();
    assert_eq!(result["output"], json!({ "a": 1 }));
    assert_eq!(flow.run(result["runId"].as_str().unwrap()).await["source"], "api");

    let keyed = || send(sender.request(Method::POST, &path).header("idempotency-key", "k"));
    let (first, second) = (keyed().await.ok(), keyed().await.ok());
    assert_eq!((&first["runId"], &second["duplicate"]), (&second["runId"], &json!(true)));
    assert_eq!(poll(&sender, &first).await.ok()["status"], "succeeded");

    let misspelt = sender.post(&path, json!({ "paylod": {} })).await;
    assert_eq!(misspelt.refused(400, "VALIDATION_FAILED")["path"], "paylod");
    let runner = fleet.key(TENANT, "agentRunner").await;
    runner.post(&path, json!({})).await.refused(403, "API_KEY_PERMISSION_DENIED");
    fleet.tenant("other").await.post(&path, json!({})).await.refused(404, "NOT_FOUND");
    assert_eq!(flow.runs().await.len(), 2);
}

#[tokio::test]
async fn a_header_names_an_event_in_any_letter_case() {
    let fleet = Fleet::start().await;
    let flow =
        echo(&fleet.api, "webhook", json!({ "dedupePath": "headers[\"X-Event-Id\"]" })).await;
    for is_duplicate in [false, true] {
        let delivery = flow.hook().header("X-Event-Id", "7").json(&json!({}));
        assert_eq!(send(delivery).await.ok()["duplicate"], is_duplicate);
    }
}

#[tokio::test]
async fn an_empty_payload_does_not_become_the_sample() {
    let fleet = Fleet::start().await;
    let steps = json!([{ "type": "set", "options": { "value": "{{trigger.body.id}}" } }]);
    let flow = fleet.api.deploy_steps(steps).await;
    flow.call(json!({ "id": 7 })).await;
    flow.post("/runs", json!({ "payload": {}, "wait": true })).await.ok();
    let example =
        json!({ "body": {}, "headers": { "content-type": "application/json" }, "query": {} });
    for placeholder in [json!({}), example] {
        flow.post("/test", json!({ "payload": placeholder })).await.ok();
    }
    assert_eq!(flow.post("/validate", json!({})).await.ok()["warnings"], json!([]));
}
