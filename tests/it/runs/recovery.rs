//! Workers that die, freeze and leave.

use std::collections::HashMap;

use super::*;

/// No lease this long ends by itself during a test, so a slow machine repeats no call.
const LONG_LEASE: &str = "1m";

/// Three calls, of which the second is held until the gate opens.
async fn three_calls(fleet: &Fleet) -> (Flow, Receiver, Gate) {
    let (receiver, gate) = holding("/second");
    let flow = fleet
        .api
        .deploy_steps(
            ["first", "second", "third"].map(|id| post(id, &receiver)).into_iter().collect(),
        )
        .await;
    (flow, receiver, gate)
}

fn paths(receiver: &Receiver) -> Vec<String> {
    receiver.requests().into_iter().map(|request| request.path).collect()
}

#[tokio::test]
async fn a_thousand_runs_survive_a_killed_worker_and_no_recorded_step_is_sent_again() {
    const SLOTS: usize = 100;
    const ANSWERED: usize = 900;
    // This is more than one worker has slots for, so each of the two holds at least 20.
    const HELD: usize = SLOTS + 20;
    let mut fleet = Fleet::builder()
        .workers(2)
        .env("FLUMEN_LEASE", "2s")
        .env("FLUMEN_CONCURRENCY", SLOTS)
        .start()
        .await;
    let gate = Gate::default();
    let (held, mut calls) = (Answer::ok().held(&gate), 0);
    let receiver = Receiver::answering(move |_| {
        calls += 1;
        if calls <= ANSWERED { Answer::ok() } else { held.clone() }
    });
    let flow = deploy_ingest(
        &fleet.api,
        ["a", "b", "c"].map(|id| post_record(id, &receiver)).into_iter().collect(),
    )
    .await;
    ingest_numbered(&flow, 1000).await;
    receiver.await_requests(ANSWERED + HELD).await;
    fleet.workers[0].kill();
    gate.open();
    await_stat(&flow, "succeeded", 1000).await;
    let repeated = receiver.count() - 3 * 1000;
    assert!(repeated >= HELD - SLOTS, "only {repeated} calls were cut off by the kill");

    let mut by_record = HashMap::<_, Vec<_>>::new();
    for request in receiver.requests() {
        by_record
            .entry(request.json()["n"].to_string())
            .or_default()
            .push((request.path.clone(), request.headers["idempotency-key"].clone()));
    }
    assert_eq!(by_record.len(), 1000);
    for mut calls in by_record.into_values() {
        // A later step begins only once the one before is recorded, so only the last one sent may repeat.
        assert!(calls.len() <= 4, "{calls:?}");
        calls.dedup();
        assert_eq!(calls.iter().map(|(path, _)| path).collect::<Vec<_>>(), ["/a", "/b", "/c"]);
    }
}

#[tokio::test]
async fn another_worker_goes_on_from_the_last_recorded_step_and_a_cancel_in_the_gap_holds() {
    let mut fleet = Fleet::builder().env("FLUMEN_LEASE", LONG_LEASE).start().await;
    let (flow, receiver, gate) = three_calls(&fleet).await;
    let (kept, cancelled) = (flow.start(json!("kept")).await, flow.start(json!("cancelled")).await);
    receiver.await_requests(4).await;
    fleet.workers[0].kill();
    for id in [&kept, &cancelled] {
        fleet.redis.expire_lease(id).await;
    }
    flow.post(&format!("/runs/{cancelled}/cancel"), json!({})).await.ok();
    gate.open();
    fleet.add_worker(&[]).await;
    assert_eq!(flow.finished(&kept).await["status"], "succeeded");
    let later: Vec<_> = receiver.requests()[4..]
        .iter()
        .map(|request| (request.path.clone(), request.json()))
        .collect();
    assert_eq!(
        later,
        [("/second".to_owned(), json!("kept")), ("/third".to_owned(), json!("kept"))]
    );
    assert_eq!(flow.run(&cancelled).await["status"], "cancelled");
}

#[tokio::test]
async fn a_frozen_worker_is_refused_and_starts_no_later_step() {
    let mut fleet = Fleet::builder().env("FLUMEN_LEASE", "1s").start().await;
    let (flow, receiver, gate) = three_calls(&fleet).await;
    let id = flow.start(json!({})).await;
    receiver.await_requests(2).await;
    fleet.workers[0].signal(Signal::SIGSTOP);
    gate.open();
    fleet.add_worker(&[]).await;
    let run = flow.finished(&id).await;
    fleet.workers[0].signal(Signal::SIGCONT);
    let metrics = Api::new(&fleet.workers[0].url, "");
    until("the thawed worker to be refused", async || {
        metrics.get("/metrics").await.text.contains("flumen_leases_lost_total 1")
    })
    .await;
    assert_eq!(paths(&receiver), ["/first", "/second", "/second", "/third"]);
    assert_eq!(flow.run(&id).await, run);
}

#[tokio::test]
async fn a_draining_worker_finishes_its_step_and_hands_the_rest_back() {
    let mut fleet = Fleet::builder().env("FLUMEN_LEASE", "10m").start().await;
    let (flow, receiver, gate) = three_calls(&fleet).await;
    let id = flow.start(json!({})).await;
    receiver.await_requests(2).await;
    fleet.workers[0].signal(Signal::SIGTERM);
    let probe = Api::new(&fleet.workers[0].url, "");
    until("the worker to say that it drains", async || probe.get("/readyz").await.status == 503)
        .await;
    gate.open();
    assert!(fleet.workers[0].exited().await.success());
    let run = flow.run(&id).await;
    assert_eq!(
        (text(&run["status"]), statuses(&run)),
        ("queued", vec!["first:succeeded".to_owned(), "second:succeeded".to_owned()])
    );
    fleet.add_worker(&[]).await;
    assert_eq!(flow.finished(&id).await["status"], "succeeded");
    assert_eq!(paths(&receiver), ["/first", "/second", "/third"]);
}

#[tokio::test]
async fn a_step_that_outlasts_the_drain_is_handed_back_too() {
    let mut fleet =
        Fleet::builder().env("FLUMEN_LEASE", "10m").env("FLUMEN_DRAIN", "100ms").start().await;
    let (flow, receiver, _closed) = three_calls(&fleet).await;
    let id = flow.start(json!({})).await;
    receiver.await_requests(2).await;
    assert!(fleet.workers[0].terminate().await.success());
    assert_eq!(flow.run(&id).await["status"], "queued");
}

#[tokio::test]
async fn a_redis_outage_longer_than_the_lease_repeats_nothing() {
    // With replicas, the wait for them to come back can outlast so short a lease.
    let redis = Topology::Single.start(Security::None, &[]).await;
    let mut fleet = Fleet::builder().env("FLUMEN_LEASE", "2s").start_on(redis).await;
    let (flow, receiver, gate) = three_calls(&fleet).await;
    let id = flow.start(json!({})).await;
    receiver.await_requests(2).await;
    fleet.redis.stop().await;
    gate.open();
    send(flow.hook().json(&json!({}))).await.refused(503, "UNAVAILABLE");
    fleet.redis.restart().await;
    assert_eq!(flow.finished(&id).await["status"], "succeeded");
    assert_eq!(paths(&receiver), ["/first", "/second", "/third"]);
}

#[tokio::test]
async fn a_run_that_keeps_killing_workers_is_failed_and_its_neighbour_is_not() {
    // From two partitions a worker can claim both suspects at once, and die holding the neighbour.
    let mut fleet =
        Fleet::builder().env("FLUMEN_LEASE", LONG_LEASE).env("FLUMEN_PARTITIONS", 1).start().await;
    let ((poison_receiver, _closed), (neighbour_receiver, gate)) =
        (holding("/call"), holding("/call"));
    let poison = fleet.api.deploy_steps(json!([post("call", &poison_receiver)])).await;
    let neighbour = fleet.api.deploy_steps(json!([post("call", &neighbour_receiver)])).await;
    let (poisoned, innocent) = (poison.start(json!({})).await, neighbour.start(json!({})).await);
    for death in 1..=6 {
        poison_receiver.await_requests(death).await;
        if death <= 3 {
            neighbour_receiver.await_requests(death).await;
        }
        fleet.workers[0].kill();
        fleet.redis.expire_lease(&poisoned).await;
        if death <= 3 {
            fleet.redis.expire_lease(&innocent).await;
        }
        // From now on each is tried alone, so the neighbour is never beside the poison again.
        if death == 3 {
            gate.open();
        }
        fleet.workers[0].restart().await;
    }
    assert_eq!(poison.finished(&poisoned).await["error"]["code"], "RUN_CRASHED");
    assert_eq!(neighbour.finished(&innocent).await["status"], "succeeded");
    assert_eq!((poison_receiver.count(), neighbour_receiver.count()), (6, 4));
}
