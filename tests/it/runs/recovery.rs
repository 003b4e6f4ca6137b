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

/// Kills the worker, and lets the next one take back the runs that it held.
async fn crash(fleet: &mut Fleet) {
    fleet.workers[0].kill();
    fleet.redis.expire_all_leases().await;
    fleet.workers[0].restart().await;
}

#[tokio::test]
async fn a_run_that_keeps_killing_workers_is_found_by_halving_while_others_go_on() {
    const INNOCENT: usize = 15;
    let mut fleet = Fleet::builder().env("FLUMEN_LEASE", LONG_LEASE).start().await;
    let ((poison_receiver, _closed), (receiver, gate)) = (holding("/call"), holding("/call"));
    let poison = fleet.api.deploy_steps(json!([post("call", &poison_receiver)])).await;
    let neighbour = fleet.api.deploy_steps(json!([post("call", &receiver)])).await;
    let bystander = fleet.api.deploy_steps(json!([set("echo", json!(1))])).await;
    start_numbered(&neighbour, INNOCENT).await;
    let poisoned = poison.start(json!({})).await;
    for death in 1..=3 {
        poison_receiver.await_requests(death).await;
        receiver.await_requests(death * INNOCENT).await;
        crash(&mut fleet).await;
    }
    // All are suspects now. Several are tried at once, and other work does not wait for them.
    receiver.await_requests(3 * INNOCENT + 1).await;
    assert_eq!(bystander.call(json!({})).await["status"], "succeeded");
    gate.open();

    let mut deaths = 3;
    loop {
        let has_failed = async || poison.run(&poisoned).await["status"] == "failed";
        until("the next try", async || poison_receiver.count() > deaths || has_failed().await)
            .await;
        if has_failed().await {
            break;
        }
        crash(&mut fleet).await;
        deaths += 1;
    }
    assert_eq!(poison.run(&poisoned).await["error"]["code"], "RUN_CRASHED");
    assert!((6..=10).contains(&deaths), "{deaths} deaths");
    await_stat(&neighbour, "succeeded", INNOCENT as u64).await;
}

#[tokio::test]
async fn a_run_that_cannot_be_prepared_fails_at_once_with_the_reason() {
    let mut fleet = Fleet::builder().env("FLUMEN_LEASE", LONG_LEASE).start().await;
    let flow = fleet.api.deploy_steps(json!([set("echo", json!(1))])).await;
    fleet.workers[0].terminate().await;
    let id = flow.start(json!({})).await;
    let another_key = flumen_model::crypto::Keyring::generate_key();
    fleet.add_worker(&[("FLUMEN_SECRET_KEY", &another_key)]).await;
    let error = flow.finished(&id).await["error"].take();
    assert!(text(&error["message"]).contains("FLUMEN_SECRET_KEY"), "{error}");
}

#[tokio::test]
async fn the_longest_wait_counts_a_run_that_was_taken_back() {
    let mut fleet = Fleet::builder().env("FLUMEN_LEASE", LONG_LEASE).start().await;
    let (flow, receiver, _closed) = three_calls(&fleet).await;
    start_numbered(&flow, 2).await;
    receiver.await_requests(4).await;
    fleet.workers[0].set_env("FLUMEN_CONCURRENCY", "1");
    crash(&mut fleet).await;
    until("the run without a slot to count", async || {
        let stats = flow.get("/stats").await.ok();
        stats["queued"] == 1 && stats["oldestWaitMs"].as_u64() > Some(200)
    })
    .await;
}
