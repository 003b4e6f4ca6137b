//! `flumen key`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use flumen_model::protocol::{KeyId, Permission, RequestId, TenantId};
use flumen_store::{ApiKey, AuditEvent, Store};
use serde::Serialize;
use serde_json::json;

use super::{Common, PAGE_SIZE, all_tenants, every_page, find_tenant};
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
    /// Make a key and print it, this once. Only its hash is stored
    Create {
        /// The tenant that it belongs to
        #[arg(long, value_name = "NAME")]
        tenant: String,
        /// What it may do
        #[arg(long, value_name = "A,B", required = true, value_delimiter = ',')]
        permissions: Vec<Permission>,
        /// Shown in lists, and as the author of its edits
        #[arg(long, default_value = "Unnamed key")]
        name: String,
    },
    /// List keys, without the keys themselves
    List {
        /// Only this tenant's
        #[arg(long, value_name = "NAME")]
        tenant: Option<String>,
    },
    /// End a key, on every gateway within two seconds
    Revoke {
        /// Its id from `flumen key list`, or the key itself
        key: String,
        /// Only if it is this tenant's
        #[arg(long, value_name = "NAME")]
        tenant: Option<String>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    tenant: String,
    tenant_id: TenantId,
    #[serde(flatten)]
    key: ApiKey,
}

pub async fn run(Arguments { action, common }: Arguments) -> Result<()> {
    let store = common.connect().await?;
    match action {
        Action::Create { tenant, permissions, name } => {
            let tenant = find_tenant(&store, &tenant).await?.id;
            let minted = store.create_key(tenant, RequestId::mint(), &name, &permissions).await?;
            audit(&store, tenant, "create_key", &minted.details).await;
            if common.json {
                return output::print_json(&minted);
            }
            output::print(minted.key.context("The key was made, but its text was lost.")?)
        }
        Action::List { tenant } => {
            let keys = list(&store, tenant).await?;
            if common.json { output::print_json(&keys) } else { print_table(&keys) }
        }
        Action::Revoke { key, tenant } => {
            let id = match key.parse::<KeyId>() {
                Ok(id) => Some(id),
                Err(_) => store.authenticate(key.trim()).await?.map(|identity| identity.key.id),
            };
            let found = list(&store, tenant).await?.into_iter().find(|it| Some(it.key.id) == id);
            let found = found.context("There is no such key. See `flumen key list`.")?;
            store.revoke_key(found.tenant_id, found.key.id).await?;
            audit(&store, found.tenant_id, "revoke_key", &found.key).await;
            eprintln!("Revoked {:?}, a key of the tenant {:?}.", found.key.name, found.tenant);
            Ok(())
        }
    }
}

async fn audit(store: &Store, tenant: TenantId, action: &str, key: &ApiKey) {
    let details =
        [("id", json!(key.id)), ("name", json!(key.name)), ("permissions", json!(key.permissions))];
    let event = AuditEvent {
        action: action.into(),
        key_name: "Operator".into(),
        details: details.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        ..AuditEvent::default()
    };
    store.audit(tenant, &event).await;
}

async fn list(store: &Store, only: Option<String>) -> Result<Vec<Listed>> {
    let tenants = match only {
        Some(name) => vec![find_tenant(store, &name).await?.as_ref().clone()],
        None => all_tenants(store).await?,
    };
    let mut listed = Vec::new();
    for tenant in tenants {
        let keys = every_page(async |cursor| store.list_keys(tenant.id, PAGE_SIZE, cursor).await);
        let place = |key| Listed { tenant: tenant.name.clone(), tenant_id: tenant.id, key };
        listed.extend(keys.await?.into_iter().map(place));
    }
    Ok(listed)
}

fn print_table(keys: &[Listed]) -> Result<()> {
    let row = |Listed { tenant, key, .. }: &Listed| {
        let permissions: Vec<_> = key.permissions.iter().map(ToString::to_string).collect();
        [
            key.id.to_string(),
            tenant.clone(),
            key.name.clone(),
            key.hint.clone(),
            format!("{:.0}", key.created_at),
            permissions.join(","),
        ]
    };
    let headings = ["ID", "TENANT", "NAME", "ENDS IN", "CREATED", "PERMISSIONS"];
    output::print_table(headings, keys.iter().map(row))
}
