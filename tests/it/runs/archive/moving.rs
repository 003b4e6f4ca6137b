//! A run reads the same wherever it lies, and is kept for as long as its retention says.

use std::collections::BTreeSet;

use super::*;

on_each_database!(
    a_run_reads_the_same_once_it_has_left_redis,
    pages_miss_and_double_nothing_while_runs_move,
    a_large_run_is_kept_in_parts_and_resumed_from_them,
    a_run_is_drawn_and_resumed_on_a_revision_that_redis_has_dropped,
    history_goes_with_its_retention_its_workflow_and_its_tenant,
);

async fn a_run_reads_the_same_once_it_has_left_redis(fleet: FleetBuilder) {
    let fleet = fleet.start().await;
    let steps = json!([
        set("echo", json!("{{trigger.body}}")),
        if_over_100("check", "{{trigger.body.n}}", json!([wait("ask"), stop("no", "failed")]))
    ]);
    let flow = fleet.api.deploy_steps(steps).await;
    let succeeded = flow.run_with(json!({ "n": 1, "text": "a\nb \u{0} 日本" })).await;
    let (failing, cancelling) =
        (flow.start(json!({ "n": 101 })).await, flow.start(json!({ "n": 102 })).await);
    flow.await_runs("waiting", 2).await;
    flow.post(
        &format!("/runs/{failing}/signal"),
        json!({ "signal": "go", "data": { "by": "Ada" } }),
    )
    .await
    .ok();
    flow.post(&format!("/runs/{cancelling}/cancel"), json!({})).await.ok();
    let (failed, cancelled) = (flow.finished(&failing).await, flow.finished(&cancelling).await);
    let test = flow
        .post("/test", json!({ "mode": "dry-run", "payload": { "body": { "n": 2 } } }))
        .await
        .ok();
    let listed = flow.runs().await;

    archived(&fleet).await;
    assert_eq!(database(&fleet).count("flumen_runs").await, 4);
    for run in [&succeeded, &failed, &cancelled, &test] {
        assert_eq!(flow.run(text(&run["id"])).await, *run);
    }
    assert_eq!(flow.runs().await, listed);
    let cancel = flow.post(&format!("/runs/{failing}/cancel"), json!({})).await.ok();
    assert_eq!(cancel["status"], "failed");
    let again = json!({ "nodeId": "ask", "data": {} });
    flow.post(&format!("/runs/{failing}/signal"), again).await.refused(409, "ALREADY_ANSWERED");

    let stats = flow.get("/stats").await.ok();
    assert_eq!(stats["unresolved"], 1);
    assert!(stats["latency"]["p50Ms"].is_u64(), "{stats}");
    for seconds in [3600, 7] {
        let timeline = flow.get(&format!("/timeline?periodSeconds={seconds}&count=200")).await.ok();
        let total = |status: &str| -> u64 {
            timeline["periods"]
                .as_array()
                .unwrap()
                .iter()
                .map(|period| period[status].as_u64().unwrap())
                .sum()
        };
        assert_eq!(["succeeded", "failed", "cancelled"].map(total), [2, 1, 1]);
    }
    let edit = json!({ "tool": "rai_update_node", "arguments": { "nodeId": "echo", "options": { "value": 0 } } });
    assert_eq!(flow.post("/preview", json!({ "edits": [edit] })).await.ok()["replayed"], 2);

    let other = fleet.tenant("other").await;
    other.get(&format!("/v1/runs/{failing}")).await.refused(404, "NOT_FOUND");
    other.get(&format!("/v1/runs?workflowId={}", flow.id)).await.refused(404, "NOT_FOUND");
    assert_eq!(search(&other, &failing).await.len() + other.list("/v1/runs").await.len(), 0);
}

async fn pages_miss_and_double_nothing_while_runs_move(fleet: FleetBuilder) {
    let fleet = fleet.env("FLUMEN_KEEP_SUCCEEDED_RUNS", 10).workers(2).start().await;
    let mut flows = Vec::new();
    for _ in 0..2 {
        flows.push(
            deploy_ingest(&fleet.api, json!([set("n", json!("{{trigger.record.n}}"))])).await,
        );
    }
    tokio::join!(ingest_numbered(&flows[0], 700), ingest_numbered(&flows[1], 700));
    eventually("all runs to be in the database", async || {
        let is_last = database(&fleet).count("flumen_runs").await == 1_400;
        let runs = fleet.api.list("/v1/runs?limit=97").await;
        let ids: BTreeSet<_> = runs.iter().map(|run| text(&run["id"])).collect();
        assert_eq!((runs.len(), ids.len()), (1_400, 1_400));
        let records = column(&flows[0].runs().await, "recordId");
        assert_eq!(records, (0..700).rev().map(|n| n.to_string()).collect::<Value>());
        is_last.then_some(())
    })
    .await;
    archived(&fleet).await;
    assert_eq!(flows[0].get("/batches/b").await.ok()["counts"]["succeeded"], 700);
    assert_eq!(ingest_numbered(&flows[0], 700).await["duplicates"], 700);
    // What is left is the dedupe entries.
    assert!(stored_bytes(&fleet.api).await < 1_400 * 400);
}

async fn a_large_run_is_kept_in_parts_and_resumed_from_them(fleet: FleetBuilder) {
    let fleet = fleet.start().await;
    put_member(&fleet.api, ADA, 0).await;
    let pass = json!([
        add_xp("fee", ADA, json!(1)),
        set("copy", json!("{{trigger.body.text}}")),
        set("small", json!(0))
    ]);
    let steps =
        json!([each("all", "{{trigger.body.items}}", 1, pass), add_xp("pay", BOB, json!(1))]);
    let flow = fleet.api.deploy_steps(steps).await;
    let failed = flow.run_with(json!({ "items": vec![0; 30], "text": "x".repeat(60_000) })).await;
    archived(&fleet).await;
    assert!(database(&fleet).count("flumen_run_parts").await > 1);
    assert_eq!(flow.run(text(&failed["id"])).await, failed);
    assert_eq!(search(&fleet.api, BOB).await.len(), 1);
    put_member(&fleet.api, BOB, 0).await;
    assert_eq!(resume(&flow, &failed).await["status"], "succeeded");
    assert_eq!([xp_of(&fleet.api, ADA).await, xp_of(&fleet.api, BOB).await], [30, 1]);
}

async fn a_run_is_drawn_and_resumed_on_a_revision_that_redis_has_dropped(fleet: FleetBuilder) {
    let (mut fleet, receiver) = (fleet.start().await, Receiver::answering(|_| Answer::ok()));
    fleet.api.put("/v1/secrets/TOKEN", json!({ "value": "named-secret-1" })).await.ok();
    let mut call = post("call", &receiver);
    call["options"]["headers"] =
        json!({ "authorization": "Bearer literal-secret-2", "x-other": "{{secrets.TOKEN}}" });
    let flow = fleet.api.deploy_steps(json!([call, add_xp("pay", BOB, json!(1))])).await;
    let failed = flow.run_with(json!({})).await;
    archived(&fleet).await;
    for number in 0..105 {
        flow.patch("", json!({ "name": format!("Renamed {number}") })).await.ok();
    }
    // They would find the revision in their caches.
    fleet.gateways[0].restart().await;
    fleet.workers[0].restart().await;
    let revision = &failed["revision"];
    flow.post(&format!("/revisions/{revision}/restore"), json!({})).await.refused(404, "NOT_FOUND");
    assert_eq!(flow.get(&format!("/revisions/{revision}")).await.ok()["name"], "Test");
    put_member(&fleet.api, BOB, 0).await;
    assert_eq!(resume(&flow, &failed).await["status"], "succeeded");
    assert_eq!(receiver.requests().len(), 1);

    let documents =
        database(&fleet).query("SELECT document FROM flumen_revisions").await.concat().concat();
    let stored = documents + &flow.run(text(&failed["id"])).await.to_string();
    for secret in ["named-secret-1", "literal-secret-2", &flow.hook_key, "\"credentials\""] {
        assert!(!stored.contains(secret), "{secret} is in {stored}");
    }
}

async fn history_goes_with_its_retention_its_workflow_and_its_tenant(fleet: FleetBuilder) {
    let fleet = fleet.env("FLUMEN_KEEP_RESULT_FOR", "1ms").start().await;
    let (other, count) =
        (fleet.tenant("other").await, async |rows: &str| database(&fleet).count(rows).await);
    let flows = [
        deploy_payout(&fleet.api).await,
        deploy_payout(&fleet.api).await,
        deploy_payout(&other).await,
    ];
    for flow in &flows {
        pay(flow, "", &[ADA, BOB]).await;
    }
    archived(&fleet).await;
    assert_eq!(count("flumen_runs").await, 6);

    flows[0].patch("/settings", json!({ "retention": { "succeeded": "1s" } })).await.ok();
    until("the succeeded run to expire", async || count("flumen_runs").await == 5).await;
    assert_eq!(column(&flows[0].runs().await, "status"), json!(["failed"]));

    let run = flows[1].runs().await.remove(0);
    fleet.api.delete(&flows[1].path("")).await.ok();
    fleet.api.get(&format!("/v1/runs/{}", text(&run["id"]))).await.refused(404, "NOT_FOUND");
    assert_eq!(fleet.api.list("/v1/runs").await.len(), 1);
    until("the workflow's runs to go", async || count("flumen_runs").await == 3).await;
    assert_eq!(fleet.api.list(&format!("/v1/ledger?workflowId={}", flows[1].id)).await.len(), 3);

    fleet.cli(&["tenant", "delete", TENANT, "--yes"]).await.ok();
    fleet.cli(&["tenant", "delete", "other", "--yes"]).await.ok();
    for table in
        ["runs", "search_keys", "revisions", "run_counts", "ledger", "member_emails", "audit"]
    {
        until(&format!("{table} to be empty"), async || {
            count(&format!("flumen_{table}")).await == 0
        })
        .await;
    }
}
