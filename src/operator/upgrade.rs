//! `flumen finish-upgrade`.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use super::Common;
use crate::output::{print, print_json};

#[derive(Args)]
#[command(
    after_help = "Run it once every gateway and worker is this release. It cannot be undone: \
                        an older release then refuses to start on this Redis."
)]
pub struct Arguments {
    #[command(flatten)]
    common: Common,
}

pub async fn run(Arguments { common }: Arguments) -> Result<()> {
    let store = common.connect().await?;
    let was_finished = store.is_upgrade_finished();
    let workers = store.live_workers().await?;
    let older = workers.iter().filter(|worker| worker.is_of_older_release());
    let older: Vec<_> = older.map(|worker| worker.id.to_string()).collect();
    ensure!(
        older.is_empty(),
        "These workers run an older release: {}. Replace every gateway and worker first.",
        older.join(", ")
    );
    store.finish_upgrade().await?;
    match (common.json, was_finished) {
        (true, _) => print_json(&json!({ "finished": true, "changed": !was_finished })),
        (false, true) => print("The upgrade was already finished."),
        (false, false) => print(
            "The upgrade is finished. No process of the last release may run again, not even one that \
             is frozen or cut off now.",
        ),
    }
}
