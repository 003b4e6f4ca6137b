//! Runs that the release left unfinished or failed go on from where they were, and pay once.

use flumen_tests::release::workflows::{LITERAL_TOKENS, SECRET};

use super::*;

#[tokio::test]
async fn queued_interrupted_and_failed_payments_are_each_made_once() {
    let fixture = Fixture::start().await;
    let api = &fixture.fleet.api;
    for name in ["queued", "mid-write", "mid-call"] {
        stored(&fixture, name).reached("succeeded").await;
    }
    api.put("/v1/members/latecomer@example.com", json!({})).await.ok();
    for name in ["no-member", "got-503", "got-402", "failed-twice"] {
        stored(&fixture, name).resume().await;
    }

    for (name, paid, calls) in [
        ("queued", 10, &["charge"][..]),
        ("mid-write", 10, &["charge"]),
        ("mid-call", 10, &["charge"]),
        ("got-503", 10, &["charge"]),
        ("failed-twice", 10, &["charge"]),
        ("no-member", 10, &[]),
        ("finished", 10, &[]),
        ("cancelled", 0, &[]),
    ] {
        stored(&fixture, name).assert_outcome(paid, calls).await;
    }
    // The provider may have acted on these, so it must see the very key that the release sent.
    for name in ["mid-call", "got-503", "failed-twice"] {
        let payment = stored(&fixture, name);
        assert_eq!(payment.sent_keys().last(), payment.case.sent_keys.last(), "{name}");
    }
    // The provider would replay its refusal under the old key.
    stored(&fixture, "got-402").assert_outcome(10, &["charge.r1"]).await;

    assert_eq!(balance(&fixture, "friend").await, 7);
    assert_eq!(balance(&fixture, "latecomer").await, 1);
    let board = api.get(&format!("/v1/leaderboards/{}", fixture.manifest.leaderboard)).await.ok();
    let scores: Vec<_> = board["entries"].as_array().unwrap().iter().map(|e| &e["score"]).collect();
    assert_eq!(scores, [10; 8]);
    assert_all_ended(&fixture.flow("payment"), [8, 5, 1]).await;
}

#[tokio::test]
async fn steps_that_are_renamed_after_the_upgrade_keep_their_results_and_keys() {
    let fixture = Fixture::start().await;
    let failed = stored(&fixture, "got-503");
    for id in ["credit", "charge"] {
        failed.flow.patch(&format!("/nodes/{id}"), json!({ "id": format!("new_{id}") })).await.ok();
    }
    failed.resume().await;
    failed.assert_outcome(10, &["charge"]).await;
}

#[tokio::test]
async fn a_loop_goes_on_from_the_pass_in_which_it_slept_or_failed() {
    let fixture = Fixture::start().await;
    let last_pass = ["receipt.2.0", "receipt.2.1"];
    let overslept = stored(&fixture, "overslept");
    overslept.reached("succeeded").await;
    overslept.assert_outcome(111, &last_pass).await;

    let failed = stored(&fixture, "failed-in-loop");
    failed.resume().await;
    failed.assert_outcome(111, &["receipt.1.1", "receipt.2.0", "receipt.2.1"]).await;
    assert_eq!(failed.sent_keys().first(), failed.case.sent_keys.last());

    // One of its two hours is left.
    let asleep = stored(&fixture, "still-asleep");
    asleep.reached("waiting").await;
    asleep.assert_outcome(11, &[]).await;
    fixture.fleet.redis.age_waiting_run(&asleep.flow.id, asleep.run_id(), 1).await;
    asleep.reached("succeeded").await;
    asleep.assert_outcome(111, &last_pass).await;
    assert_all_ended(&asleep.flow, [3, 1, 0]).await;
}

#[tokio::test]
async fn blocked_runs_keep_their_order_and_a_new_one_queues_behind_them() {
    let fixture = Fixture::start().await;
    let flow = fixture.flow("keyed");
    let start_signalled = async |case: &str, account| {
        fixture.fleet.api.put(&format!("/v1/members/{case}@example.com"), json!({})).await.ok();
        let id = flow.start(json!({ "case": case, "account": account })).await;
        flow.post(&format!("/runs/{id}/signal"), json!({ "signal": "go" })).await.ok();
        id
    };
    // Each run but the holder has its signal now, so only the key can hold it back.
    let last = start_signalled("newly-blocked", "shared").await;
    for name in ["blocked-second", "blocked-first"] {
        stored(&fixture, name).signal("go", json!({})).await;
    }
    flow.reached(&start_signalled("other-key", "other").await, &["succeeded"]).await;
    stored(&fixture, "holds-key").signal("go", json!({})).await;
    flow.reached(&last, &["succeeded"]).await;

    let turns = fixture.receiver.requests_to("/turn");
    let turns: Vec<_> = turns.iter().map(|call| call.json()["case"].take()).collect();
    assert_eq!(
        turns,
        ["other-key", "holds-key", "blocked-first", "blocked-second", "newly-blocked"]
    );
    for name in ["holds-key", "blocked-first", "blocked-second"] {
        stored(&fixture, name).assert_outcome(10, &["turn"]).await;
    }
    assert_all_ended(&flow, [5, 0, 0]).await;
}

#[tokio::test]
async fn records_that_were_corrected_before_or_after_the_upgrade_pay_once() {
    let fixture = Fixture::start().await;
    let flow = fixture.flow("payouts");
    let cases = ["record-paid", "record-failed", "corrected-waiting", "corrected-queued"];
    let data = cases.map(|case| json!({ "case": case, "friend": "record-friend" }));
    let batch = json!({ "metadata": { "batch": "april" }, "data": data });
    let path = format!("/v1/ingest/{}?redo=failed", flow.id);
    let reply = flow.api.post(&path, batch).await.ok();
    assert_eq!([&reply["redone"], &reply["duplicates"]], [1, 3], "{reply}");

    for run in flow.await_runs("waiting", 3).await {
        let path = format!("/runs/{}/signal", text(&run["id"]));
        flow.post(&path, json!({ "signal": "go" })).await.ok();
    }
    flow.await_runs("succeeded", 4).await;
    stored(&fixture, "record-paid").assert_outcome(10, &[]).await;
    for name in ["record-failed", "corrected-waiting", "corrected-queued"] {
        stored(&fixture, name).assert_outcome(10, &["settle"]).await;
    }
    assert_eq!(balance(&fixture, "record-friend").await, 4);
    let counts = flow.get("/batches/april").await.ok()["counts"].take();
    assert_eq!([&counts["succeeded"], &counts["failed"]], [4, 0], "{counts}");
    assert_all_ended(&flow, [4, 3, 0]).await;
}

#[tokio::test]
async fn each_revision_keeps_its_own_credentials() {
    let fixture = Fixture::start().await;
    let flow = fixture.flow("crm");
    let assert_sent = |call: &Received, token: &str| {
        let sent = [&call.headers["authorization"], &call.headers["x-api-key"]];
        assert_eq!(sent, [&format!("Bearer {token}"), SECRET]);
    };
    flow.post("/resume", json!({})).await.ok();
    for (name, token) in ["before-edit", "after-edit"].into_iter().zip(LITERAL_TOKENS) {
        let run = stored(&fixture, name);
        run.reached("succeeded").await;
        run.assert_outcome(0, &["sync"]).await;
        assert_sent(&run.calls()[0], token);
    }

    // The current build writes these two revisions, from credentials that the release encrypted.
    flow.patch("", json!({ "name": "Renamed" })).await.ok();
    flow.call(json!({ "case": "after-rename" })).await;
    flow.post("/revisions/2/restore", json!({})).await.ok();
    flow.call(json!({ "case": "after-restore" })).await;
    let calls = fixture.receiver.requests_to("/sync");
    assert_sent(&calls[2], LITERAL_TOKENS[1]);
    assert_sent(&calls[3], LITERAL_TOKENS[0]);
    assert_all_ended(&flow, [5, 0, 0]).await;
}

#[tokio::test]
async fn a_failed_run_keeps_its_results_and_keys_under_a_revision_that_this_build_wrote() {
    let fixture = Fixture::start().await;
    let payment = stored(&fixture, "got-503");
    payment.flow.patch("/nodes/bonus", json!({ "options": { "value": 2 } })).await.ok();
    payment.resume().await;
    payment.assert_outcome(10, &["charge"]).await;
}
