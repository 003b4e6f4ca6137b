//! A rolling upgrade under the fault test's load, judged by the fault test's checker.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use tokio::time::sleep;

use super::reviews::Reviews;
use crate::faults::bank::Bank;
use crate::faults::clients::Clients;
use crate::faults::workflows::Workflows;
use crate::faults::{self, Fault, Report, checker};
use crate::{DEADLINE, Fleet, Node, binary, until};

/// They come first among the fleet's workers.
const OLD_WORKERS: usize = 2;
const RUNS_SUCCEEDED: &str = r#"flumen_runs_finished_total{status="succeeded"}"#;

#[derive(Debug, Args)]
pub struct Options {
    /// The binary to upgrade from
    release: PathBuf,
    /// Decides the payments, and the order in which processes are replaced [default: random]
    #[arg(long, default_value_t = rand::random::<u32>().into(), hide_default_value = true)]
    seed: u64,
    #[arg(long, default_value = "single", value_parser = ["single", "sentinel", "cluster"])]
    topology: String,
    /// Payments to send at least, spread over the stages of the upgrade
    #[arg(long, default_value_t = 4_200)]
    runs: usize,
    /// Payments a second
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
}

#[derive(Clone, Copy, Debug)]
enum Change {
    AddNewWorker,
    DrainOldWorker(usize),
    /// Clients turn to the other gateway meanwhile, as a load balancer would.
    ReplaceGateway(usize),
}

/// Starts two gateways and two workers of the release, and ends with two of each of this build.
pub async fn run(options: &Options) -> Report {
    let Options { release, seed, topology, runs, rate } = options;
    eprintln!("seed {seed}");
    faults::allow_many_connections();
    let words = format!("--seed {seed} --topology {topology} --runs {runs} --rate {rate}");
    let load = faults::Options::from_words(&words);
    let redis = load.start_redis().await;
    let replica_acks = faults::replicas_of_each_primary(&redis);
    let builder = Fleet::builder().gateways(2).workers(OLD_WORKERS).program(release.clone());
    let mut fleet = builder.env("FLUMEN_REPLICA_ACKS", replica_acks).start_on(redis).await;
    let bank = Bank::open();
    let workflows = Workflows::deploy(&fleet.api, &bank).await;
    let clients = Clients::new(&fleet, &workflows);
    let reviews = Reviews::deploy(&fleet, &clients).await;

    let changes = plan(*seed);
    let stages = changes.len() + 1;
    let stage_length = Duration::from_secs((runs / stages) as u64) / *rate;
    let (began, is_upgrading) = (Instant::now(), Cell::new(true));
    let upgrade = async {
        for (stage, change) in (1..).zip(changes) {
            while clients.payments() < runs * stage / stages {
                sleep(Duration::from_millis(10)).await;
            }
            let finished = runs_finished(&mut fleet).await;
            eprintln!("at payment {}, {finished}: {change:?}", clients.payments());
            apply(change, &mut fleet).await;
        }
        is_upgrading.set(false);
    };
    let ((), reviewed) = tokio::join!(
        clients.work_during(&load, upgrade),
        reviews.work_while(|| is_upgrading.get(), stage_length),
    );
    checker::await_quiet(&workflows, DEADLINE).await;
    clients.pay_every_account().await;
    checker::await_quiet(&workflows, DEADLINE).await;

    let drains = [(Fault::DrainGateway, 2), (Fault::DrainWorker, 2)].into();
    let mut report = Report::new(&load, replica_acks, began.elapsed(), drains);
    reviews.check(&mut report, reviewed).await;
    checker::check(&mut report, &clients.into_records(), &bank.calls(), &[], &workflows).await;
    if !report.breaches.is_empty() {
        report.logs = fleet.logs();
    }
    report
}

/// The first two changes leave old and new processes of both kinds at work together.
fn plan(seed: u64) -> Vec<Change> {
    use Change::*;
    let mut random = StdRng::seed_from_u64(seed);
    let mut mixing = [AddNewWorker, ReplaceGateway(0)];
    let mut finishing = [DrainOldWorker(0), DrainOldWorker(1), ReplaceGateway(1)];
    mixing.shuffle(&mut random);
    finishing.shuffle(&mut random);
    [&mixing[..], &[AddNewWorker], &finishing].concat()
}

async fn apply(change: Change, fleet: &mut Fleet) {
    let drain = async |node: &mut Node| {
        assert!(node.terminate().await.success(), "{} did not drain cleanly", node.url);
    };
    fleet.set_program(binary());
    match change {
        Change::AddNewWorker => drop(fleet.add_worker(&[]).await),
        Change::DrainOldWorker(index) => {
            // Otherwise the two builds have not worked side by side, and the test shows nothing.
            until("a new worker to finish a run beside the old ones", async || {
                fleet.workers[OLD_WORKERS].metric(RUNS_SUCCEEDED).await > 0.0
            })
            .await;
            drain(&mut fleet.workers[index]).await;
        }
        Change::ReplaceGateway(index) => {
            drain(&mut fleet.gateways[index]).await;
            fleet.replace_gateway(index).await;
        }
    }
}

/// Says how the workers that are still running have shared the work.
async fn runs_finished(fleet: &mut Fleet) -> String {
    let mut counts = Vec::new();
    for (index, worker) in fleet.workers.iter_mut().enumerate() {
        if worker.exit_status().is_none() {
            let build = if index < OLD_WORKERS { "old" } else { "new" };
            counts.push(format!("{} {build}", worker.metric(RUNS_SUCCEEDED).await));
        }
    }
    format!("runs finished by each worker are {}", counts.join(", "))
}
