//! What the commands that read the history share: a period, a limit, and an export.

use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail};
use clap::Args;
use flumen_model::duration::Span;
use flumen_model::protocol::Error;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use reqwest::Method;
use serde::de::DeserializeOwned;

use super::Common;
use super::api::Api;

#[derive(Args)]
pub struct Listing {
    /// Only this workflow's, by its id or exact name
    #[arg(long)]
    workflow: Option<String>,
    /// Only from this ingested batch
    #[arg(long, value_name = "ID")]
    batch_id: Option<String>,
    /// From this time: 2027-01-31T09:00:00Z, a local date or time, or how long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Up to this time. A date stands for its first moment
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// The most to list
    #[arg(long, value_name = "N", default_value = "20")]
    limit: NonZeroUsize,
    /// Print every match as CSV
    #[arg(long, conflicts_with_all = ["limit", "json"])]
    csv: bool,
}

impl Listing {
    pub async fn print<T: DeserializeOwned>(
        self,
        (api, common): (&Api, &Common),
        path: &str,
        own_filter: &[(&str, Option<&str>)],
        for_people: impl FnOnce(Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let workflow = match &self.workflow {
            Some(name) => Some(api.workflow(name).await?.to_string()),
            None => None,
        };
        let [since, until] = [self.since, self.until].map(|time| time.map(|time| time.to_string()));
        let shared = [
            ("workflowId", &workflow),
            ("batchId", &self.batch_id),
            ("since", &since),
            ("until", &until),
        ];
        let filter = [own_filter, &shared.map(|(name, value)| (name, value.as_deref()))].concat();
        if self.csv {
            return export(api, path, &filter).await;
        }
        common.show(&api.list(path, &filter, self.limit.get()).await?.into(), for_people)
    }
}

async fn export(api: &Api, path: &str, filter: &[(&str, Option<&str>)]) -> Result<()> {
    // A page in JSON comes first, so that a wrong filter or an absent gateway is reported as usual.
    api.list(path, filter, 1).await?;
    let mut response =
        api.request(Method::GET, path).query(filter).query(&[("format", "csv")]).send().await?;
    if !response.status().is_success() {
        bail!(response.json::<Error>().await?);
    }
    while let Some(rows) =
        response.chunk().await.context("The export broke off, so it is not whole.")?
    {
        std::io::stdout().write_all(&rows)?;
    }
    Ok(())
}

fn time(text: &str) -> Result<Timestamp> {
    if let Ok(ago) = text.parse::<Span>() {
        return Ok(Timestamp::now().checked_sub(ago.0)?);
    }
    let local = || Ok(TimeZone::system().to_timestamp(text.parse::<civil::DateTime>()?)?);
    text.parse().or_else(|_| local())
}
