//! The gateway as a process: without workers or Redis, draining, observed, and described.

use flumen_tests::*;

use super::{behind_webhook, set, text};

const OPERATOR_KEY: &str = "the-operators-own-key";

fn metric(metrics: &str, name: &str) -> Option<f64> {
    metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[tokio::test]
async fn without_a_worker_reads_and_triggers_work_and_the_backlog_shows() {
    let mut fleet = Fleet::builder().env("FLUMEN_OPERATOR_KEY", OPERATOR_KEY).start().await;
    let flow = fleet.api.deploy_steps(json!([set("a", json!(1))])).await;
    let operator = fleet.api.with_key(OPERATOR_KEY);
    assert_eq!(operator.get("/v1/fleet").await.ok()["workers"].as_array().unwrap().len(), 1);
    fleet.api.get("/v1/fleet").await.refused(401, "UNAUTHORIZED");
    operator.get(WORKFLOWS).await.refused(401, "UNAUTHORIZED");
    fleet.workers[0].terminate().await;

    let rename = json!({ "name": "Later", "idempotencyKey": "k" });
    let refused = flow.patch("", rename.clone()).await;
    assert!(refused.header("retry-after").is_some());
    refused.refused(503, "NO_WORKER");
    let run = flow.start(json!({})).await;
    assert_eq!(flow.run(&run).await["status"], "queued");
    flow.post("/validate", json!({})).await.ok();
    fleet.api.get("/readyz").await.ok();
    assert_eq!(operator.get("/v1/fleet").await.ok()["backlog"]["queued"], 1);
    let metrics = fleet.api.get("/metrics").await.text;
    assert_eq!(metric(&metrics, "flumen_runs_queued"), Some(1.0));
    assert!(metric(&metrics, "flumen_oldest_queued_seconds").is_some());
    assert_eq!(
        metric(&metrics, r#"flumen_http_requests_total{route="webhook",status="2xx"}"#),
        Some(1.0)
    );
    assert_eq!(
        metric(
            &metrics,
            r#"flumen_operations_total{operation="rai_rename_workflow",code="NO_WORKER"}"#
        ),
        Some(1.0)
    );
    assert!(!metrics.contains(&flow.id));

    fleet.workers[0].restart().await;
    assert_eq!(flow.finished(&run).await["output"], 1);
    assert_eq!(flow.patch("", rename).await.ok()["revision"], 3);
}

#[tokio::test]
async fn without_redis_it_says_so_and_then_recovers() {
    let mut fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([set("a", json!(1))])).await;
    for server in &mut fleet.redis.servers {
        server.stop().await;
    }
    until("the gateway to be unready", async || fleet.api.get("/readyz").await.status == 503).await;
    let replies = tokio::join!(
        flow.get(""),
        flow.patch("", json!({ "name": "Lost" })),
        send(flow.hook().json(&json!({})))
    );
    for reply in <[_; 3]>::from(replies) {
        assert!(reply.header("retry-after").is_some());
        reply.refused(503, "UNAVAILABLE");
    }
    fleet.api.get("/healthz").await.ok();
    let metrics = fleet.api.get("/metrics").await.text;
    assert_eq!(
        (metric(&metrics, "flumen_redis_up"), metric(&metrics, "flumen_runs_queued")),
        (Some(0.0), None)
    );

    for server in &mut fleet.redis.servers {
        server.restart().await;
    }
    until("an edit to land", async || {
        flow.patch("", json!({ "name": "Back" })).await.status == 200
    })
    .await;
    until("it to be ready", async || fleet.api.get("/readyz").await.status == 200).await;
    assert_eq!(flow.call(json!({})).await["output"], 1);
}

#[tokio::test]
async fn a_draining_gateway_answers_those_who_wait() {
    let mut fleet = Fleet::builder().gateways(2).start().await;
    let flow = fleet
        .api
        .create(behind_webhook(json!([{ "type": "wait", "options": { "signal": "go" } }])))
        .await;
    let elsewhere = flow.via(&fleet.gateways[1]);
    let drain = async {
        elsewhere.await_runs("waiting", 1).await;
        fleet.gateways[0].terminate().await
    };
    let (tested, exit) = tokio::join!(flow.post("/test", json!({})), drain);
    assert!(exit.success());
    let run = tested.ok();
    assert_eq!(run["status"], "waiting");
    elsewhere
        .post(&format!("/runs/{}/signal", text(&run["id"])), json!({ "signal": "go", "data": 7 }))
        .await
        .ok();
    assert_eq!(elsewhere.finished(text(&run["id"])).await["output"], 7);
}

#[tokio::test]
async fn probes_can_move_and_the_fleet_route_is_off_by_default() {
    let port = Port::reserve();
    let fleet =
        Fleet::builder().workers(0).env("FLUMEN_METRICS_LISTEN", port.address()).start().await;
    let probes = Api::new(&format!("http://{}", port.address()), &fleet.api.key);
    for path in ["/healthz", "/readyz", "/metrics"] {
        probes.get(path).await.ok();
        send(probes.request(Method::HEAD, path)).await.ok();
        fleet.api.get(path).await.refused(404, "NOT_FOUND");
    }
    probes.get(WORKFLOWS).await.refused(404, "NOT_FOUND");
    fleet.api.get("/v1/fleet").await.refused(404, "NOT_FOUND");
}

#[tokio::test]
async fn every_route_in_the_openapi_document_exists() {
    let fleet = Fleet::builder().workers(0).start().await;
    let nobody = fleet.api.with_key("");
    let reply = nobody.get("/openapi.json").await;
    assert_eq!(reply.json["openapi"], "3.1.0");
    for reference in reply.text.split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(reply.json.pointer(pointer).is_some(), "{pointer} leads nowhere");
    }
    for (path, methods) in reply.json["paths"].as_object().unwrap() {
        let refused = send(nobody.request(Method::TRACE, path)).await;
        let mut served: Vec<_> =
            refused.header("allow").expect(path).split(", ").map(str::to_lowercase).collect();
        let mut described: Vec<_> = methods.as_object().unwrap().keys().cloned().collect();
        served.sort();
        described.sort();
        assert_eq!(served, described, "{path}");
    }
}
