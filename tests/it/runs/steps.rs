//! Steps in a row: outputs, errors, attempts and limits.

use std::time::Duration;

use super::*;

#[tokio::test]
async fn the_order_example_records_each_step() {
    let fleet = Fleet::start().await;
    let flow = fleet.api.deploy(example("order")).await;
    let run = flow
        .run_with(
            json!({ "id": "a", "items": [{ "price": 30, "qty": 2 }, { "price": 25, "qty": 3 }] }),
        )
        .await;
    assert_eq!(run["output"], json!({ "id": "a", "total": 135, "tier": "priority" }));
    assert_eq!(statuses(&run), ["total:succeeded", "tier:succeeded", "priority:succeeded"]);
    assert_eq!(
        step(&run, "tier")["output"],
        json!({ "branch": "priority", "branchIndex": 0, "output": run["output"] })
    );
    assert_eq!(
        (&run["source"], &run["mode"], &run["revision"]),
        (&json!("webhook"), &json!("live"), &json!(2))
    );
}

#[tokio::test]
async fn the_output_is_the_chosen_steps_or_the_last_that_gave_a_value() {
    let fleet = Fleet::start().await;
    let router = if_over_100("check", "{{trigger.body.n}}", json!([set("inner", json!("inner"))]));
    let steps = json!([set("first", json!(0)), router, set("empty", json!(""))]);
    for (output_node, n, expected) in [
        (json!(null), 101, json!("inner")),
        (json!(null), 1, json!(0)),
        (json!("first"), 101, json!(0)),
        (json!("check"), 101, json!("inner")),
        (json!("inner"), 1, json!(0)),
        (json!("empty"), 101, json!("inner")),
    ] {
        let flow =
            deploy_with(&fleet.api, json!({ "outputNode": output_node }), steps.clone()).await;
        assert_eq!(
            flow.call(json!({ "n": n })).await["output"],
            expected,
            "{output_node} with {n}"
        );
    }
}

#[tokio::test]
async fn a_missing_reference_fails_the_run_and_sends_nothing() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let mut send = post("send", &receiver);
    send["options"]["json"] = json!({ "to": "{{trigger.body.phone}}" });
    let run = fleet
        .api
        .deploy_steps(json!([send, set("after", json!(1))]))
        .await
        .run_with(json!({ "mail": 1 }))
        .await;
    assert_eq!(
        (&run["error"]["code"], &run["error"]["nodeId"]),
        (&json!("REFERENCE_MISSING"), &json!("send"))
    );
    assert!(text(&run["error"]["message"]).contains("mail"), "{run:#}");
    assert_eq!((statuses(&run), receiver.count()), (vec!["send:failed".to_owned()], 0));
}

#[tokio::test]
async fn numeric_text_compares_as_a_number() {
    let fleet = Fleet::start().await;
    let flow = fleet
        .api
        .deploy_steps(json!([if_over_100(
            "check",
            "{{trigger.body.n}}",
            json!([set("yes", json!(true))])
        )]))
        .await;
    assert_eq!(flow.call(json!({ "n": "1000" })).await["output"], true);
    assert_eq!(flow.call(json!({ "n": "99" })).await["output"], Value::Null);
    assert_eq!(flow.call(json!({ "n": "abc" })).await["error"]["code"], "TYPE_MISMATCH");
}

#[tokio::test]
async fn on_error_continue_gives_later_steps_the_error() {
    let fleet = Fleet::start().await;
    let broken = set("broken", json!("{{trigger.body.absent}}"));
    let router = with(if_over_100("check", "101", json!([broken])), "onError", json!("continue"));
    let run = fleet
        .api
        .deploy_steps(json!([router, set("after", json!("{{steps.check.error.code}}"))]))
        .await
        .run_with(json!({}))
        .await;
    assert_eq!(
        (&run["status"], &run["output"]),
        (&json!("succeeded"), &json!("REFERENCE_MISSING"))
    );
    assert_eq!(statuses(&run), ["check:failed", "broken:failed", "after:succeeded"]);
}

#[tokio::test]
async fn stop_ends_the_run_from_inside_a_router() {
    let fleet = Fleet::start().await;
    let stop = json!({ "id": "halt", "type": "stop", "options": { "status": "{{trigger.body.status}}", "message": "Enough" } });
    let router = with(if_over_100("check", "101", json!([stop])), "onError", json!("continue"));
    let flow = fleet
        .api
        .deploy_steps(json!([set("first", json!(1)), router, set("never", json!(2))]))
        .await;
    let run = flow.run_with(json!({ "status": "succeeded" })).await;
    assert_eq!((&run["status"], &run["output"]), (&json!("succeeded"), &json!(1)));
    assert_eq!(statuses(&run), ["first:succeeded", "check:succeeded", "halt:succeeded"]);
    let run = flow.run_with(json!({ "status": "failed" })).await;
    assert_eq!(run["error"], json!({ "code": "STOPPED", "message": "Enough", "nodeId": "halt" }));
}

#[tokio::test]
async fn attempts_share_one_key_and_honour_retry_after() {
    let fleet = Fleet::start().await;
    let mut answers =
        [Answer::status(500), Answer::status(429).header("retry-after", "1")].into_iter();
    let receiver = Receiver::answering(move |_| answers.next().unwrap_or_else(Answer::ok));
    let send = with(post("send", &receiver), "retry", json!({ "attempts": 3, "backoff": "10ms" }));
    let run = fleet.api.deploy_steps(json!([send])).await.run_with(json!({})).await;
    assert_eq!(
        (&run["status"], &step(&run, "send")["attempts"], &step(&run, "send")["error"]),
        (&json!("succeeded"), &json!(3), &Value::Null)
    );
    let requests = receiver.requests();
    assert_eq!(requests.len(), 3);
    assert!(
        requests
            .iter()
            .all(|request| request.header("idempotency-key")
                == requests[0].header("idempotency-key"))
    );
    assert!(requests[2].at - requests[1].at >= Duration::from_millis(950));
}

#[tokio::test]
async fn the_last_attempts_error_fails_the_run() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::answering(|_| Answer::status(503)));
    let send = with(post("send", &receiver), "retry", json!({ "attempts": 2, "backoff": "200ms" }));
    let answer = fleet.api.deploy_steps(json!([send])).await.call(json!({})).await;
    assert_eq!((&answer["error"]["code"], receiver.count()), (&json!("HTTP_STATUS"), 2));
}

#[tokio::test]
async fn a_secret_reaches_later_steps_across_a_sleep_and_is_in_no_record() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    fleet.api.put("/v1/secrets/TOKEN", json!({ "value": "tok-very-secret" })).await.ok();
    let mut send = post("send", &receiver);
    send["options"]["json"] = "{{steps.built}}".into();
    let steps = json!([
        set("built", json!({ "auth": "Key {{secrets.TOKEN}}" })),
        delay("nap", "200ms"),
        send
    ]);
    let run = fleet.api.deploy_steps(steps).await.run_with(json!({})).await;
    assert_eq!(receiver.requests()[0].json(), json!({ "auth": "Key tok-very-secret" }));
    assert_eq!(step(&run, "built")["output"], json!({ "auth": "Key __REDACTED__" }));
    assert!(!run.to_string().contains("very-secret"), "{run:#}");
}

#[tokio::test]
async fn outputs_and_records_past_their_limits_fail_by_name() {
    let fleet = Fleet::builder()
        .env("FLUMEN_MAX_STEP_OUTPUT", "3000")
        .env("FLUMEN_MAX_RUN_RECORD", "30000")
        .start()
        .await;
    let copy =
        |id: &str| with(set(id, json!("{{trigger.body.text}}")), "onError", json!("continue"));
    let doubled = fleet
        .api
        .deploy_steps(json!([set("twice", json!("{{trigger.body.text}}{{trigger.body.text}}"))]))
        .await;
    let many = fleet.api.deploy_steps((0..20).map(|n| copy(&format!("copy{n}"))).collect()).await;
    for (flow, limit) in [(doubled, "maxStepOutput"), (many, "maxRunRecord")] {
        let error = flow.call(json!({ "text": "x".repeat(2000) })).await["error"].take();
        assert_eq!(error["code"], "LIMIT_EXCEEDED");
        assert!(text(&error["message"]).contains(limit), "{error}");
    }
}

#[tokio::test]
async fn nesting_that_steps_build_up_fails_the_step_and_stays_readable() {
    let fleet = Fleet::start().await;
    let nest = |inner: Value| (0..60).fold(inner, |inner, _| json!([inner]));
    let steps = json!([set("one", nest(json!(1))), set("two", nest(json!("{{steps.one}}")))]);
    let run = fleet.api.deploy_steps(steps).await.run_with(json!({})).await;
    assert_eq!(statuses(&run), ["one:succeeded", "two:failed"]);
    assert!(text(&run["error"]["message"]).contains("maxJsonDepth"));
}

#[tokio::test]
async fn a_large_output_reaches_a_waiting_caller_whole() {
    let fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([set("echo", json!("{{trigger.body.text}}"))])).await;
    for size in [10_000, 500_000] {
        let answer = flow.call(json!({ "text": "x".repeat(size) })).await;
        assert_eq!(text(&answer["output"]).len(), size);
        assert_eq!(flow.run(text(&answer["runId"])).await["output"], answer["output"]);
    }
}

#[tokio::test]
async fn a_run_keeps_the_revision_that_accepted_it() {
    let fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([wait("hold"), set("answer", json!("old"))])).await;
    let id = flow.start(json!({})).await;
    // More revisions than are kept for their own sake.
    for _ in 0..110 {
        flow.patch("/nodes/answer", json!({ "options": { "value": "new" } })).await.ok();
    }
    let mut fleet = fleet;
    fleet.workers[0].restart().await;
    flow.post(&format!("/runs/{id}/signal"), json!({ "signal": "go" })).await.ok();
    assert_eq!(flow.finished(&id).await["output"], "old");
}
