//! Tests of a workflow or of one step, with and without effects.

use super::*;

#[tokio::test]
async fn a_dry_run_writes_sends_and_waits_for_nothing() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    put_member(&fleet.api, "a@example.com", 1).await;
    let steps = json!([
        add_xp("pay", "a@example.com", json!("{{trigger.body.amount}}")),
        post("send", &receiver),
        delay("nap", "1h"),
        wait("hold"),
        set("needs", json!("{{steps.send.body}}")),
        if_over_100("check", "{{steps.needs.score}}", json!([set("inner", json!(1))])),
        set("later", json!("{{steps.inner}}")),
        set("free", json!("ran")),
    ]);
    let flow = fleet
        .api
        .create(json!({ "name": "Draft", "trigger": { "type": "webhook" }, "steps": steps }))
        .await;
    let payload = json!({ "body": { "amount": 5 } });
    let run = flow.post("/test", json!({ "mode": "dry-run", "payload": payload })).await.ok();
    let simulated = ["pay:simulated", "send:simulated", "nap:simulated", "hold:simulated"];
    assert_eq!(
        statuses(&run),
        [&simulated[..], &["needs:skipped", "check:skipped", "later:skipped", "free:succeeded"]]
            .concat()
    );
    assert_eq!(
        (&run["status"], &run["source"], &run["mode"]),
        (&json!("succeeded"), &json!("test"), &json!("dry-run"))
    );
    assert_eq!(step(&run, "pay")["input"]["value"], 5);
    assert!(text(&step(&run, "later")["reason"]).contains("\"send\""), "{run:#}");

    let mocks = json!({ "send": { "body": { "score": 101 } } });
    let run = flow
        .post("/test", json!({ "mode": "dry-run", "payload": payload, "mocks": mocks }))
        .await
        .ok();
    assert_eq!(
        (&step(&run, "send")["status"], &step(&run, "later")["output"]),
        (&json!("mocked"), &json!(1))
    );
    assert_eq!((receiver.count(), xp_of(&fleet.api, "a@example.com").await), (0, json!(1)));
}

#[tokio::test]
async fn a_step_that_needs_a_containers_simulated_output_is_skipped() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let steps = json!([
        if_over_100("check", "101", json!([post("send", &receiver)])),
        set("branch", json!("{{steps.check.branch}}")),
        set("needs", json!("{{steps.check.output.status}}")),
    ]);
    let run =
        fleet.api.deploy_steps(steps).await.post("/test", json!({ "mode": "dry-run" })).await.ok();
    assert_eq!(
        statuses(&run),
        ["check:succeeded", "send:simulated", "branch:succeeded", "needs:skipped"]
    );
}

#[tokio::test]
async fn a_live_test_with_side_effects_needs_a_payload() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let flow = fleet.api.deploy_steps(json!([post("send", &receiver)])).await;
    assert_eq!(
        flow.post("/test", json!({})).await.refused(400, "VALIDATION_FAILED")["path"],
        "payload"
    );
    flow.post("/test", json!({ "mocks": { "sent": 1 } }))
        .await
        .refused(400, "NODE_NOT_IN_WORKFLOW");
    flow.post("/pause", json!({})).await.ok();
    let run = flow.post("/test", json!({ "payload": { "body": 7 } })).await.ok();
    assert_eq!((&run["status"], receiver.requests()[0].json()), (&json!("succeeded"), json!(7)));
    let untriggered = fleet.api.create(json!({ "name": "Bare" })).await;
    untriggered.post("/test", json!({})).await.refused(409, "TRIGGER_REQUIRED");
}

#[tokio::test]
async fn one_step_is_tested_alone_with_mocks_for_the_rest() {
    let fleet = Fleet::start().await;
    let inner = set("inner", json!("{{steps.first}} {{loop.item}}"));
    let flow = fleet
        .api
        .deploy_steps(json!([
            set("first", json!("real")),
            each("all", "{{trigger.body}}", 1, json!([inner]))
        ]))
        .await;
    let test = async |mocks: Value| {
        flow.post("/nodes/inner/test", json!({ "payload": { "body": ["a", "b"] }, "mocks": mocks }))
            .await
            .ok()
    };
    let run = test(json!({ "first": "mock" })).await;
    assert_eq!(
        (&run["output"], statuses(&run)),
        (&json!("mock a"), vec!["inner:succeeded".to_owned()])
    );
    assert_eq!(test(json!({ "first": "mock", "all": { "item": "z" } })).await["output"], "mock z");
    assert!(text(&test(json!({})).await["error"]["message"]).contains("`mocks`"));
}

#[tokio::test]
async fn the_default_payload_is_the_newest_real_one() {
    let fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([set("echo", json!("{{trigger.body}}"))])).await;
    flow.call(json!("older")).await;
    flow.call(json!("newer")).await;
    assert_eq!(flow.post("/test", json!({ "mode": "dry-run" })).await.ok()["output"], "newer");
}
