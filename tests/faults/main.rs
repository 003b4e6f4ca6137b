//! The fault test's command line. docs/faults.md describes it.

use std::process::ExitCode;

use clap::Parser;
use flumen_tests::faults::{Options, run};

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let report = run(&Options::parse()).await;
    println!("{report}");
    if report.breaches.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
