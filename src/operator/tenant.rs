//! `flumen tenant`.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::{Args, Subcommand, value_parser};
use flumen_store::{Store, Tenant, TenantChanges};

use super::{Common, all_tenants, find_tenant};
use crate::output;

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Make a tenant
    Create {
        name: String,
        #[command(flatten)]
        allowances: TenantLimits,
    },
    /// List the tenants
    List,
    /// Change what a tenant is allowed
    #[command(mut_group("TenantLimits", |group| group.required(true)))]
    Update {
        name: String,
        #[command(flatten)]
        allowances: TenantLimits,
    },
    /// Refuse a tenant's events and hold its runs. Nothing is lost, and it can still read and edit
    Suspend { name: String },
    /// Let a suspended tenant go on
    Resume { name: String },
    /// Remove a tenant with its keys, workflows, runs, members and secrets
    Delete {
        name: String,
        /// Do not ask first, even at a terminal
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Args)]
struct TenantLimits {
    /// API calls a minute over all gateways, triggers aside [new tenants: 6000]
    #[arg(long, value_name = "PER_MINUTE", value_parser = value_parser!(u32).range(1..))]
    rate_limit: Option<u32>,
    /// Its share of the workers while tenants compete, from 1 to 1000 [new tenants: 1]
    #[arg(long, value_name = "N")]
    weight: Option<u32>,
    /// The most that it may hold in Redis, such as 2GiB, or `default`: half of Redis's maxmemory
    #[arg(long, value_name = "SIZE", value_parser = quota)]
    storage: Option<Quota>,
}

#[derive(Clone)]
struct Quota(Option<u64>);

fn quota(text: &str) -> Result<Quota, String> {
    let size = (text != "default").then(|| text.parse::<ByteSize>()).transpose()?;
    Ok(Quota(size.map(|size| size.as_u64())))
}

impl From<TenantLimits> for TenantChanges {
    fn from(TenantLimits { rate_limit, weight, storage }: TenantLimits) -> Self {
        Self { rate_limit, weight, storage: storage.map(|quota| quota.0), ..Self::default() }
    }
}

pub async fn run(Arguments { action, common }: Arguments) -> Result<()> {
    let store = common.connect().await?;
    let tenant = match action {
        Action::Create { name, allowances } => {
            store.create_tenant(&name, &allowances.into()).await?
        }
        Action::Update { name, allowances } => {
            store.update_tenant(find_tenant(&store, &name).await?.id, &allowances.into()).await?
        }
        Action::Suspend { name } => set_suspended(&store, &name, true).await?,
        Action::Resume { name } => set_suspended(&store, &name, false).await?,
        Action::List => {
            let tenants = all_tenants(&store).await?;
            return if common.json { output::print_json(&tenants) } else { print_table(&tenants) };
        }
        Action::Delete { name, yes } => {
            let tenant = find_tenant(&store, &name).await?;
            if !yes && io::stdin().is_terminal() {
                confirm_deletion(&tenant.name)?;
            }
            store.delete_tenant(tenant.id).await?;
            eprintln!("Deleted the tenant {:?}.", tenant.name);
            return Ok(());
        }
    };
    if common.json { output::print_json(&tenant) } else { print_table([&*tenant]) }
}

async fn set_suspended(store: &Store, name: &str, is_suspended: bool) -> Result<Arc<Tenant>> {
    let changes = TenantChanges { suspended: Some(is_suspended), ..TenantChanges::default() };
    Ok(store.update_tenant(find_tenant(store, name).await?.id, &changes).await?)
}

fn confirm_deletion(name: &str) -> Result<()> {
    eprint!("This removes all that {name:?} has, for good. Type its name to go on: ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(answer.trim() == name, "That is not its name, so nothing was deleted.");
    Ok(())
}

fn print_table<'a>(tenants: impl IntoIterator<Item = &'a Tenant>) -> Result<()> {
    let row = |tenant: &Tenant| {
        [
            tenant.name.clone(),
            tenant.id.to_string(),
            tenant.weight.to_string(),
            tenant.rate_limit.to_string(),
            tenant.storage.map_or("default".into(), |bytes| ByteSize(bytes).to_string()),
            if tenant.agents_enabled { "on" } else { "off" }.into(),
            if tenant.suspended { "suspended" } else { "active" }.into(),
        ]
    };
    let headings = ["NAME", "ID", "WEIGHT", "CALLS/MINUTE", "STORAGE", "AGENTS", "STATE"];
    output::print_table(headings, tenants.into_iter().map(row))
}
