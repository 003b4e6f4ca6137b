//! The operator's commands. They talk to Redis, and need no gateway.

pub mod key;
pub mod status;
pub mod tenant;
pub mod upgrade;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Arg, Args};
use flumen_model::protocol::{self, Page};
use flumen_store::{Store, StoreSettings, Tenant};

use crate::data_dir::DataDirArgument;

pub const NO_REDIS: &str = "FLUMEN_REDIS (--redis) is not set. Give a URL such as \
                            redis://127.0.0.1:6379, or run `flumen dev`, which has its own Redis.";

const PATIENCE: Duration = Duration::from_secs(4);
const PAGE_SIZE: usize = 100;

/// What every one of these commands takes.
#[derive(Args)]
#[command(mut_args(tidy))]
pub struct Common {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data_dir: DataDirArgument,
    #[command(flatten)]
    store: StoreSettings,
}

/// Each flag is good after a subcommand too. Limits play no part here.
fn tidy(flag: Arg) -> Arg {
    let is_limit = flag.get_help_heading() == Some("Limits");
    flag.global(true).hide(is_limit)
}

impl Common {
    /// To `FLUMEN_REDIS`, or else to the Redis and the history of a running `flumen dev`.
    async fn connect(&self) -> Result<Store> {
        let mut settings = self.store.clone();
        if settings.redis.is_none() {
            let data = self.data_dir.resolve().ok().context(NO_REDIS)?;
            settings.redis = Some(data.redis_url().context(NO_REDIS)?);
            settings.history = Some(data.history_url());
        }
        Ok(Store::connect_within(settings, PATIENCE).await?)
    }
}

async fn find_tenant(store: &Store, name: &str) -> Result<Arc<Tenant>> {
    let tenant = store.tenant_named(name).await?;
    tenant.with_context(|| format!("There is no tenant named {name:?}. See `flumen tenant list`."))
}

async fn all_tenants(store: &Store) -> Result<Vec<Tenant>> {
    every_page(async |cursor| store.list_tenants(PAGE_SIZE, cursor).await).await
}

async fn every_page<T>(
    read: impl AsyncFn(Option<&str>) -> protocol::Result<Page<T>>,
) -> Result<Vec<T>> {
    let Page { mut items, mut next_cursor } = read(None).await?;
    while let Some(cursor) = next_cursor {
        let page = read(Some(&cursor)).await?;
        items.extend(page.items);
        next_cursor = page.next_cursor;
    }
    Ok(items)
}
