//! The command line behind record.sh and rolling.sh. docs/upgrades.md describes them.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use flumen_tests::release::{Surface, make_fixture, rolling};

#[derive(Parser)]
#[command(name = "release")]
enum Command {
    /// Rewrites tests/release/recorded/ with what a released binary stores and offers
    Record { release: PathBuf },
    /// Upgrades a fleet from the release to this build, one process at a time and under load, and
    /// checks that nothing was lost, paid twice or stuck. Everything runs on loopback and ends with
    /// the test
    Rolling(rolling::Options),
}

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    match Command::parse() {
        Command::Record { release } => {
            make_fixture(&release).await;
            Surface::of(&release).await.record();
            ExitCode::SUCCESS
        }
        Command::Rolling(options) => {
            let report = rolling::run(&options).await;
            println!("{report}");
            if report.breaches.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
    }
}
