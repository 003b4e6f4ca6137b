//! The short form of the fault test, and the proof that it can fail.

use flumen_tests::faults::{Breach, Options, run};
use flumen_tests::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_is_lost_paid_twice_or_stuck_under_every_kind_of_fault() {
    let (topology, kinds) = match Topology::chosen() {
        Topology::Single => ("single", 21),
        Topology::Sentinel => ("sentinel", 25),
        Topology::Cluster => ("cluster", 25),
    };
    let words = format!("--topology {topology} --faults {kinds} --runs 600 --rate 40 --seed 1");
    let report = run(&Options::from_words(&words)).await;
    assert!(report.breaches.is_empty(), "{report}");
    assert_eq!(report.faults.len(), kinds, "{report}");
    assert!(report.edits > 0 && report.bookings > 0, "{report}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn postgres_keeps_every_run_and_payment_once_through_crashes_and_cut_connections() {
    let faults = "kill-database,cut-database-connections,cut-database-commit,kill-worker";
    check_history("postgres", faults).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sqlite_keeps_every_run_and_payment_once_through_crashes() {
    check_history("sqlite", "kill-worker,restart-redis,cut-payment").await;
}

async fn check_history(database: &str, faults: &str) {
    let count = faults.split(',').count();
    let words = format!("--history {database} --only {faults} --faults {count} --runs 300");
    let report = run(&Options::from_words(&format!("{words} --rate 40 --seed 1"))).await;
    assert!(report.breaches.is_empty(), "{report}");
    assert_eq!(report.faults.len(), count, "{report}");
    assert_eq!(report.history_rows, report.runs, "{report}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_build_without_fencing_is_caught() {
    let words = "--without-fencing --only freeze-worker-mid-call --faults 1 --runs 1 --rate 40";
    let report = run(&Options::from_words(words)).await;
    assert!(report.breaches.contains_key(&Breach::TwoResults), "{report}");
}
