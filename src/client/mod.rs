//! The commands of a tenant's people and scripts. They talk only to the REST API.

mod api;
mod apply;
pub mod completions;
mod document;
mod follow;
pub mod ingest;
pub mod ledger;
mod listing;
mod outline;
pub mod run;
mod trace;
pub mod workflow;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use flumen_model::duration::Span;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use self::api::Api;
use crate::agents::command_line;
use crate::data_dir::{DEV_JSON, DataDirArgument, DevInfo};
use crate::output;

/// What every one of these commands takes.
#[derive(Args)]
#[command(next_display_order = 100)]
pub struct Common {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// A gateway to reach instead of the local `flumen dev`
    #[arg(long, env = "FLUMEN_URL", global = true)]
    url: Option<Url>,
    /// The key for that gateway
    #[arg(long, env = "FLUMEN_API_KEY", hide_env_values = true, global = true)]
    api_key: Option<String>,
    /// How long to keep trying while the gateway is busy or away; 0s tries once
    #[arg(long, value_name = "DURATION", default_value = "30s", global = true)]
    retry_for: Span,
    #[command(flatten)]
    data_dir: DataDirArgument,
}

impl Common {
    fn connect(&self) -> Result<Api> {
        let retry_for = self.retry_for.0;
        if let Some(url) = &self.url {
            ensure!(
                matches!(url.scheme(), "http" | "https"),
                "FLUMEN_URL (--url) must begin with http:// or https://."
            );
            let key = self.api_key.as_deref();
            let key = key.context("FLUMEN_URL is set, so set FLUMEN_API_KEY (--api-key) too.")?;
            return Api::new(url.clone(), key, None, retry_for);
        }
        let data = self.data_dir.resolve()?;
        let not_running = format!(
            "Flumen is not running. Start it with `{}`, or set FLUMEN_URL and FLUMEN_API_KEY.",
            command_line(&data, "dev")
        );
        let dev: DevInfo = data.read_json(DEV_JSON)?.with_context(|| not_running.clone())?;
        let key = self.api_key.as_ref().unwrap_or(&dev.api_key);
        Api::new(dev.url.parse()?, key, Some(not_running), retry_for)
    }

    /// Scripts get the gateway's answer whole, with any field that this version does not know.
    fn show<T: DeserializeOwned>(
        &self,
        answer: &Value,
        for_people: impl FnOnce(T) -> Result<()>,
    ) -> Result<()> {
        if self.json { output::print_json(answer) } else { for_people(api::decode(answer)?) }
    }
}

/// Tells a bad result from a command that could not be carried out (1) or was misspelt (2).
fn verdict(is_good: bool) -> ExitCode {
    if is_good { ExitCode::SUCCESS } else { ExitCode::from(3) }
}
