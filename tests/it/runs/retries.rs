//! Retrying failed runs: the replay, the claim, and where a retry begins.

use futures::future::join_all;

use super::*;

/// Pays 10 XP, then calls a receiver that is down.
async fn failing(fleet: &Fleet) -> (Flow, Receiver, String) {
    let receiver = Receiver::answering(|_| Answer::status(500));
    put_member(&fleet.api, "a@example.com", 0).await;
    let steps = json!([if_over_100(
        "check",
        "101",
        json!([add_xp("pay", "a@example.com", json!(10)), post("tell", &receiver)])
    )]);
    let flow = fleet.api.deploy_steps(steps).await;
    let answer = flow.call(json!({})).await;
    assert_eq!(answer["status"], "failed");
    (flow, receiver, text(&answer["runId"]).to_owned())
}

async fn retry(flow: &Flow, id: &str, arguments: Value) -> Reply {
    flow.post(&format!("/runs/{id}/retry"), arguments).await
}

#[tokio::test]
async fn fifty_retries_at_once_over_two_gateways_queue_one_run() {
    let fleet = Fleet::builder().gateways(2).workers(2).start().await;
    for key in [None, Some("same")] {
        let (flow, _receiver, id) = failing(&fleet).await;
        let flows = [flow.clone(), flow.via(&fleet.gateways[1])];
        let replies =
            join_all((0..50).map(|n| retry(&flows[n % 2], &id, json!({ "idempotencyKey": key }))))
                .await;
        let (first, others): (Vec<_>, Vec<_>) =
            replies.into_iter().partition(|reply| reply.json["alreadyRequested"] == false);
        assert_eq!(first.len(), 1);
        for other in others {
            match key {
                None => drop(other.refused(409, "RETRY_IN_PROGRESS")),
                Some(_) => assert_eq!(
                    other.ok(),
                    json!({ "runId": first[0].json["runId"], "alreadyRequested": true })
                ),
            }
        }
        assert_eq!(flow.runs().await.len(), 2);
    }
}

#[tokio::test]
async fn from_the_failed_step_pays_once_and_keeps_the_key() {
    let fleet = Fleet::start().await;
    let (flow, receiver, first) = failing(&fleet).await;
    let second = retry(&flow, &first, json!({ "from": "failed-step" })).await.ok()["runId"].take();
    flow.finished(text(&second)).await;
    receiver.answer(|_| Answer::ok());
    // The branch was chosen, and stays chosen.
    flow.patch("/nodes/check/branches/0", json!({ "when": { "operator": "AND", "conditions": [{ "left": 1, "op": "eq", "right": 2 }] } })).await.ok();
    let third =
        retry(&flow, text(&second), json!({ "from": "failed-step" })).await.ok()["runId"].take();
    let run = flow.finished(text(&third)).await;
    assert_eq!(statuses(&run), ["check:succeeded", "pay:succeeded", "tell:succeeded"]);
    assert_eq!(
        (&run["source"], &run["retryOf"], &run["revision"]),
        (&json!("retry"), &second, &json!(3))
    );
    assert_eq!(flow.run(&first).await["retriedBy"], second);
    assert_eq!(xp_of(&fleet.api, "a@example.com").await, 10);
    let keys: Vec<_> = receiver
        .requests()
        .iter()
        .map(|request| request.headers["idempotency-key"].clone())
        .collect();
    assert_eq!(keys, vec![keys[0].clone(); 3]);
}

#[tokio::test]
async fn from_the_start_runs_everything_again_under_new_keys() {
    let fleet = Fleet::start().await;
    let (flow, receiver, id) = failing(&fleet).await;
    flow.finished(text(&retry(&flow, &id, json!({})).await.ok()["runId"])).await;
    assert_eq!(xp_of(&fleet.api, "a@example.com").await, 20);
    let requests = receiver.requests();
    assert_ne!(requests[0].header("idempotency-key"), requests[1].header("idempotency-key"));
}

#[tokio::test]
async fn the_replay_outlasts_the_claim_and_only_the_newest_run_resumes() {
    let fleet = Fleet::builder().env("FLUMEN_RETRY_CLAIM", "200ms").start().await;
    let (flow, _receiver, id) = failing(&fleet).await;
    let second = retry(&flow, &id, json!({ "idempotencyKey": "k" })).await.ok()["runId"].take();
    flow.finished(text(&second)).await;
    let resume = json!({ "from": "failed-step" });
    let unclaimed = async || {
        Some(retry(&flow, &id, resume.clone()).await)
            .filter(|reply| reply.json["code"] != "RETRY_IN_PROGRESS")
    };
    eventually("the claim to end", unclaimed).await.refused(409, "RUN_NOT_RETRYABLE");
    assert_eq!(
        retry(&flow, &id, json!({ "idempotencyKey": "k" })).await.ok(),
        json!({ "runId": second, "alreadyRequested": true })
    );
    assert_ne!(retry(&flow, &id, json!({})).await.ok()["runId"], second);
    retry(&flow, text(&second), resume).await.refused(409, "RUN_NOT_RETRYABLE");
}

#[tokio::test]
async fn tests_and_runs_that_did_not_fail_are_not_retryable() {
    let fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([set("echo", json!("{{trigger.body.n}}"))])).await;
    let succeeded = flow.call(json!({ "n": 1 })).await["runId"].take();
    let failed_test = flow.post("/test", json!({ "payload": {} })).await.ok()["id"].take();
    for id in [succeeded, failed_test] {
        retry(&flow, text(&id), json!({})).await.refused(409, "RUN_NOT_RETRYABLE");
    }
}

#[tokio::test]
async fn one_bulk_retry_mends_a_batch_and_pays_nobody_twice() {
    let fleet = Fleet::builder().workers(2).start().await;
    let is_unlucky = |request: &Received| request.json()["n"].as_u64().unwrap() % 100 < 3;
    let receiver =
        Receiver::answering(
            move |request| if is_unlucky(request) { Answer::status(502) } else { Answer::ok() },
        );
    put_member(&fleet.api, "a@example.com", 0).await;
    let flow = deploy_ingest(
        &fleet.api,
        json!([add_xp("pay", "a@example.com", json!(1)), post_record("tell", &receiver)]),
    )
    .await;
    ingest_numbered(&flow, 1000).await;
    let await_counts = async |succeeded: u64, failed: u64| {
        let counts = json!({ "queued": 0, "running": 0, "waiting": 0, "succeeded": succeeded, "failed": failed, "cancelled": 0 });
        until(&counts.to_string(), async || flow.get("/batches/b").await.ok()["counts"] == counts)
            .await;
    };
    await_counts(970, 30).await;
    assert_eq!(fleet.api.list(&flow.path("/runs?status=failed&batchId=b&limit=7")).await.len(), 30);

    receiver.answer(|_| Answer::ok());
    for unmatched in [
        json!({ "batchId": "c" }),
        json!({ "errorCode": "TIMEOUT" }),
        json!({ "until": "2020-01-01T00:00:00Z" }),
        json!({ "since": "2100-01-01T00:00:00Z" }),
    ] {
        assert_eq!(flow.post("/retries", unmatched).await.ok()["queued"], 0);
    }
    let filter =
        json!({ "batchId": "b", "errorCode": "HTTP_STATUS", "since": "2020-01-01T00:00:00Z" });
    let (one, other) =
        tokio::join!(flow.post("/retries", filter.clone()), flow.post("/retries", filter));
    assert_eq!(one.ok()["queued"].as_u64().unwrap() + other.ok()["queued"].as_u64().unwrap(), 30);
    await_counts(1000, 0).await;
    assert_eq!((xp_of(&fleet.api, "a@example.com").await, receiver.count()), (json!(1000), 1030));
}
