//! Workers and gateways join and leave under load, and readiness says who can be sent work.

use std::cell::Cell;
use std::collections::HashSet;

use flumen_tests::*;
use futures::future::join_all;
use tokio::sync::RwLock;

const CALLERS: u64 = 6;
const CALLS_BETWEEN_CHANGES: u64 = 40;

async fn readiness(node: &Node) -> u16 {
    send(http().get(format!("{}/readyz", node.url))).await.status
}

fn post_to(receiver: &Receiver) -> Value {
    json!({ "type": "http", "options": { "method": "POST", "url": receiver.url("/") } })
}

#[tokio::test]
async fn nodes_join_and_leave_under_load_and_no_request_fails() {
    let mut fleet = Fleet::start().await;
    let receiver = Receiver::start();
    let steps = json!([
        { "id": "note", "type": "set", "options": { "value": 0 } },
        post_to(&receiver),
        { "type": "delay", "options": { "for": "40ms" } },
        post_to(&receiver),
        { "type": "set", "options": { "value": "{{trigger.body.number}}" } },
    ]);
    // Stands for a load balancer's choice of gateway.
    let balancer = RwLock::new(fleet.api.deploy_steps(steps).await);
    let (calls, has_ended) = (Cell::new(0), Cell::new(false));

    let calling = join_all((0..CALLERS).map(async |_| {
        while !has_ended.get() {
            let number = calls.replace(calls.get() + 1);
            let result = balancer.read().await.call(json!({ "number": number })).await;
            assert_eq!(
                (&result["status"], &result["output"]),
                (&json!("succeeded"), &json!(number))
            );
        }
    }));
    let editing = async {
        let mut revision = balancer.read().await.get("").await.ok()["revision"].clone();
        while !has_ended.get() {
            let edit = json!({ "revision": revision, "options": { "value": revision } });
            let edited = balancer.read().await.patch("/nodes/note", edit).await.ok();
            assert_eq!(edited["revision"], revision.as_u64().unwrap() + 1);
            revision = edited["revision"].clone();
        }
    };
    let scaling = async {
        let some_load = async || {
            let enough = calls.get() + CALLS_BETWEEN_CHANGES;
            until("more calls", async || calls.get() >= enough).await;
        };
        // Each worker in turn is the only one, so each is the workflow's home when it leaves.
        for oldest in 0..3 {
            some_load().await;
            fleet.add_worker(&[]).await;
            some_load().await;
            assert!(fleet.workers[oldest].terminate().await.success());
        }
        let moved = balancer.read().await.via(fleet.add_gateway(&[]).await);
        *balancer.write().await = moved;
        assert!(fleet.gateways[0].terminate().await.success());
        some_load().await;
        has_ended.set(true);
    };
    tokio::join!(calling, editing, scaling);

    let requests = receiver.requests();
    let keys: HashSet<_> = requests.iter().map(|each| each.header("idempotency-key")).collect();
    assert_eq!(
        [requests.len(), keys.len()],
        [2 * calls.get() as usize; 2],
        "a drain repeats no call"
    );
}

#[tokio::test]
async fn a_draining_worker_is_not_ready_and_a_draining_gateway_drops_no_caller() {
    let gate = Gate::default();
    let held = gate.clone();
    let receiver = Receiver::answering(move |_| Answer::ok().held(&held));
    let mut fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([post_to(&receiver)])).await;
    let leaving = flow.via(fleet.add_gateway(&[]).await);

    let drain = async {
        receiver.await_requests(1).await;
        assert_eq!(readiness(&fleet.workers[0]).await, 200);
        fleet.workers[0].signal(Signal::SIGTERM);
        until("the worker to be unready", async || readiness(&fleet.workers[0]).await == 503).await;
        Api::new(&fleet.workers[0].url, "").get("/healthz").await.ok();
        assert!(fleet.gateways[1].terminate().await.success());
        gate.open();
    };
    let (accepted, ()) =
        tokio::join!(send(leaving.hook().query(&[("wait", true)]).json(&0)), drain);

    assert_eq!(accepted.status, 202, "a caller who still waits is told to poll");
    assert!(fleet.workers[0].exited().await.success());
    let run = flow.finished(accepted.json["runId"].as_str().unwrap()).await;
    assert_eq!((&run["status"], receiver.count()), (&json!("succeeded"), 1));
}

#[tokio::test]
async fn ready_means_that_the_very_next_request_works() {
    let mut fleet = Fleet::builder().workers(0).start().await;
    fleet.add_worker(&[]).await;
    let flow = fleet.api.deploy_steps(json!([{ "type": "set", "options": { "value": 1 } }])).await;

    let all_answer = async |fleet: &Fleet, status| {
        for node in fleet.gateways.iter().chain(&fleet.workers) {
            until(&format!("/readyz to be {status}"), async || readiness(node).await == status)
                .await;
        }
    };
    fleet.redis.servers.iter_mut().for_each(|server| server.process.kill());
    all_answer(&fleet, 503).await;
    join_all(fleet.redis.servers.iter_mut().map(|server| server.restart())).await;
    all_answer(&fleet, 200).await;
    flow.patch("", json!({ "name": "Back" })).await.ok();
    assert_eq!(flow.call(json!({})).await["output"], 1);
}
