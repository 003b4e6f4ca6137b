//! Delays, signals, approval links, cancelling and run timeouts.

use super::*;

#[tokio::test]
async fn a_sleeping_run_holds_no_slot_and_outlives_its_worker() {
    let mut fleet = Fleet::builder().env("FLUMEN_CONCURRENCY", 1).start().await;
    let flow = fleet.api.deploy_steps(json!([delay("nap", "{{trigger.body.nap}}")])).await;
    let long = flow.start(json!({ "nap": "1h" })).await;
    assert_eq!(statuses(&flow.reached(&long, &["waiting"]).await), ["nap:waiting"]);
    let short = flow.start(json!({ "nap": "1s" })).await;
    flow.reached(&short, &["waiting", "succeeded"]).await;
    fleet.workers[0].restart().await;
    let run = flow.finished(&short).await;
    assert!(step(&run, "nap")["durationMs"].as_u64() >= Some(1000), "{run:#}");
    assert!(run["output"]["resumedAt"].is_string());
    assert_eq!(flow.run(&long).await["status"], "waiting");
}

#[tokio::test]
async fn signals_are_kept_until_their_wait_and_taken_in_order() {
    let mut fleet = Fleet::start().await;
    let steps = json!([
        wait("first"),
        wait("second"),
        set("both", json!(["{{steps.first}}", "{{steps.second}}"]))
    ]);
    let flow = fleet.api.deploy_steps(steps).await;
    fleet.workers[0].terminate().await;
    let id = flow.start(json!({})).await;
    let signal = async |name: &str, data: u8| {
        flow.post(&format!("/runs/{id}/signal"), json!({ "signal": name, "data": data })).await
    };
    signal("other", 0).await.ok();
    signal("go", 1).await.ok();
    fleet.workers[0].restart().await;
    assert_eq!(
        statuses(&flow.reached(&id, &["waiting"]).await),
        ["first:succeeded", "second:waiting"]
    );
    signal("go", 2).await.ok();
    assert_eq!(flow.finished(&id).await["output"], json!([1, 2]));
    signal("go", 3).await.refused(400, "VALIDATION_FAILED");
}

#[tokio::test]
async fn a_wait_expires() {
    let fleet = Fleet::start().await;
    let mut hold = wait("hold");
    hold["options"]["expiresIn"] = "200ms".into();
    assert_eq!(
        fleet.api.deploy_steps(json!([hold])).await.call(json!({})).await["error"]["code"],
        "WAIT_EXPIRED"
    );
}

#[tokio::test]
async fn an_approval_link_signals_once_and_is_in_no_record() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let mut ask = post("ask", &receiver);
    ask["options"]["json"] = json!({ "link": "{{run.signalUrls.go}}" });
    let flow = fleet.api.deploy_steps(json!([ask, wait("approval")])).await;
    let id = flow.start(json!({})).await;
    let link = text(&receiver.await_requests(1).await[0].json()["link"]).to_owned();
    assert_eq!(send(http().get(&link)).await.status, 200);
    flow.reached(&id, &["waiting"]).await;
    assert_eq!(send(http().post(&link).json(&json!({ "approved": true }))).await.status, 200);
    let run = flow.finished(&id).await;
    assert_eq!(run["output"], json!({ "approved": true }));
    assert!(!run.to_string().contains(link.rsplit('/').next().unwrap()));
    assert!(send(http().post(&link).json(&json!({ "approved": false }))).await.status >= 400);
}

#[tokio::test]
async fn a_cancelled_run_starts_no_later_step() {
    let (fleet, (receiver, gate)) = (Fleet::start().await, holding("/first"));
    let flow =
        fleet.api.deploy_steps(json!([post("first", &receiver), post("second", &receiver)])).await;
    let id = flow.start(json!({ "cancelled": true })).await;
    receiver.await_requests(1).await;
    flow.post(&format!("/runs/{id}/cancel"), json!({})).await.ok();
    gate.open();
    assert_eq!(flow.call(json!({ "cancelled": false })).await["status"], "succeeded");
    let run = flow.run(&id).await;
    assert_eq!(
        (text(&run["status"]), statuses(&run)),
        ("cancelled", vec!["first:cancelled".to_owned()])
    );
    let seconds: Vec<_> = receiver.requests_to("/second").iter().map(Received::json).collect();
    assert_eq!(seconds, [json!({ "cancelled": false })]);
}

#[tokio::test]
async fn the_workflows_timeout_ends_a_busy_run_and_a_sleeping_one() {
    let (fleet, (receiver, _closed)) = (Fleet::start().await, holding("/slow"));
    for slow in [post("slow", &receiver), delay("slow", "1h"), wait("slow")] {
        let flow = deploy_with(&fleet.api, json!({ "timeout": "300ms" }), json!([slow])).await;
        assert_eq!(flow.call(json!({})).await["error"]["code"], "TIMEOUT");
    }
}

#[tokio::test]
async fn a_code_step_that_the_workflows_timeout_cuts_off_is_shown() {
    let fleet = Fleet::start().await;
    let source = json!({ "code": "export const code = () => { for (;;); };" });
    let spin = json!({ "id": "spin", "type": "code", "options": { "inputs": { "n": 1 }, "sourceCode": source } });
    let run = deploy_with(&fleet.api, json!({ "timeout": "1s" }), json!([spin]))
        .await
        .run_with(json!({}))
        .await;
    assert_eq!(
        (&run["error"]["code"], statuses(&run)),
        (&json!("TIMEOUT"), vec!["spin:cancelled".to_owned()])
    );
    assert_eq!(step(&run, "spin")["input"]["inputs"]["n"], 1);
}
