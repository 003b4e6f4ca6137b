//! Loops: order, nesting, concurrency and failure.

use std::collections::HashSet;

use super::*;

#[tokio::test]
async fn the_step_after_an_empty_loop_runs_once() {
    let fleet = Fleet::start().await;
    let pass = set("pass", json!("{{loop.item}}"));
    let flow = fleet
        .api
        .deploy_steps(json!([
            each("all", "{{trigger.body}}", 1, json!([pass])),
            set("after", json!("{{steps.all}}"))
        ]))
        .await;
    for items in [json!([]), json!([[], []])] {
        let run = flow.run_with(items.clone()).await;
        assert_eq!(run["output"], json!({ "results": items }));
        assert_eq!(statuses(&run).iter().filter(|step| *step == "after:succeeded").count(), 1);
    }
    assert_eq!(flow.call(json!({ "not": "a list" })).await["error"]["code"], "TYPE_MISMATCH");
}

#[tokio::test]
async fn nested_loops_see_their_own_pass_and_send_distinct_keys() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let label =
        set("label", json!("{{steps.row}}:{{loops.rows.index}}.{{loop.index}}={{loop.item}}"));
    let cells = each("cells", "{{loop.item}}", 2, json!([post("send", &receiver), label]));
    let rows = each(
        "rows",
        "{{trigger.body}}",
        2,
        json!([set("row", json!("{{loop.item | length}}")), cells]),
    );
    let answer = fleet.api.deploy_steps(json!([rows])).await.call(json!([["a", "b"], ["c"]])).await;
    assert_eq!(
        answer["output"],
        json!({ "results": [{ "results": ["2:0.0=a", "2:0.1=b"] }, { "results": ["1:1.0=c"] }] })
    );
    let keys: HashSet<_> = receiver
        .requests()
        .iter()
        .map(|request| request.headers["idempotency-key"].clone())
        .collect();
    assert_eq!(keys.len(), 3);
}

#[tokio::test]
async fn as_many_passes_as_the_concurrency_are_in_flight() {
    let (fleet, (receiver, gate)) = (Fleet::start().await, holding("/send"));
    let body = json!([post("send", &receiver), set("index", json!("{{loop.index}}"))]);
    let flow = fleet.api.deploy_steps(json!([each("all", "{{trigger.body}}", 3, body)])).await;
    let id = flow.start(json!([0, 0, 0, 0, 0, 0, 0])).await;
    receiver.await_requests(3).await;
    assert_eq!(
        statuses(&flow.run(&id).await),
        ["all:running", "send:running", "send:running", "send:running"]
    );
    gate.open();
    assert_eq!(flow.finished(&id).await["output"], json!({ "results": [0, 1, 2, 3, 4, 5, 6] }));
}

#[tokio::test]
async fn passes_sleep_side_by_side_and_none_repeats() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let body = json!([
        post("before", &receiver),
        delay("nap", "{{loop.item}}"),
        post("after", &receiver),
        set("item", json!("{{loop.item}}"))
    ]);
    let flow = fleet.api.deploy_steps(json!([each("all", "{{trigger.body}}", 2, body)])).await;
    let naps = json!(["600ms", "200ms", "1ms", "300ms"]);
    assert_eq!(flow.call(naps.clone()).await["output"]["results"], naps);
    assert_eq!(
        (receiver.requests_to("/before").len(), receiver.requests_to("/after").len()),
        (4, 4)
    );
}

#[tokio::test]
async fn a_failed_pass_ends_its_sleeping_neighbours_and_starts_no_more() {
    let fleet = Fleet::start().await;
    let body = json!([delay("nap", "{{loop.item}}")]);
    let run = fleet
        .api
        .deploy_steps(json!([each("all", "{{trigger.body}}", 2, body)]))
        .await
        .run_with(json!(["1h", "soon", "1ms"]))
        .await;
    assert_eq!(
        (&run["error"]["code"], &run["error"]["nodeId"]),
        (&json!("TYPE_MISMATCH"), &json!("nap"))
    );
    assert_eq!(statuses(&run), ["all:failed", "nap:cancelled", "nap:failed"]);
}

#[tokio::test]
async fn ten_thousand_passes_are_recorded_and_one_over_the_limit_is_refused() {
    let fleet = Fleet::builder().env("FLUMEN_MAX_LOOP_ITEMS", 10_000).start().await;
    let flow = fleet
        .api
        .deploy_steps(json!([each(
            "all",
            "{{trigger.body}}",
            1,
            json!([set("pass", json!("{{loop.item}}"))])
        )]))
        .await;
    let items: Value = (0..10_000).collect();
    let run = flow.run(text(&flow.call(items.clone()).await["runId"])).await;
    assert_eq!(
        (&run["output"]["results"], &run["steps"][10_000]["iteration"]),
        (&items, &json!(9_999))
    );
    let refused = flow.call((0..10_001).collect()).await;
    assert!(text(&refused["error"]["message"]).contains("maxLoopItems (10000)"), "{refused}");
}

#[tokio::test]
async fn nested_loops_share_one_bound_on_passes_and_one_on_bytes() {
    let fleet = Fleet::builder().env("FLUMEN_MAX_RUN_RECORD", "1MB").start().await;
    let inner = each("inner", "{{trigger.body.inner}}", 100_000, json!([delay("nap", "1h")]));
    let outer = each("outer", "{{trigger.body.outer}}", 100_000, json!([inner]));
    let flow = fleet.api.deploy_steps(json!([outer])).await;
    let id = flow.start(json!({ "outer": vec![0; 50], "inner": vec![0; 50] })).await;
    let asleep = statuses(&flow.reached(&id, &["waiting"]).await);
    assert_eq!(asleep.iter().filter(|step| *step == "nap:waiting").count(), 1_000);

    let run = flow.call(json!({ "outer": vec![0; 50], "inner": ["x".repeat(200_000)] })).await;
    assert_eq!(run["error"]["code"], "LIMIT_EXCEEDED");
    assert!(text(&run["error"]["message"]).contains("`concurrency`"), "{run}");
}
