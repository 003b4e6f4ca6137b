//! What `dev` makes on its first start and keeps outside Redis.

use anyhow::{Context, Result, anyhow, ensure};
use flumen_model::crypto::Keyring;
use flumen_model::protocol::{Permission, RequestId, TenantId, WorkflowId};
use flumen_store::{Store, TenantChanges};
use serde::{Deserialize, Serialize};

use crate::data_dir::{DEV_TENANT, DataDir};

const FILE: &str = "secrets.json";
const FORMAT_VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    format_version: u32,
    secret_key: String,
    pub api_key: String,
    /// The order sample, once all the samples have been made.
    pub order: Option<WorkflowId>,
}

impl State {
    pub fn load(data: &DataDir) -> Result<Self> {
        if let Some(state) = data.read_json::<Self>(FILE)? {
            let is_known = state.format_version <= FORMAT_VERSION;
            ensure!(is_known, "A newer Flumen wrote {}. Run that one.", data.path().display());
            return Ok(state);
        }
        let secret_key = Keyring::generate_key();
        let state = Self { format_version: FORMAT_VERSION, secret_key, ..Self::default() };
        state.save(data)?;
        Ok(state)
    }

    pub fn save(&self, data: &DataDir) -> Result<()> {
        data.write_json(FILE, self)
    }

    pub fn keyring(&self) -> Result<Keyring> {
        self.secret_key.parse().map_err(|reason| anyhow!("secretKey in {FILE} is wrong: {reason}"))
    }

    /// Makes whichever is missing: it is the first start, or someone has deleted it.
    pub async fn ensure_tenant_and_key(
        &mut self,
        store: &Store,
        data: &DataDir,
    ) -> Result<TenantId> {
        if let Some(identity) = store.authenticate(&self.api_key).await? {
            return Ok(identity.tenant.id);
        }
        let tenant = match store.tenant_named(DEV_TENANT).await? {
            Some(tenant) => tenant.id,
            None => {
                self.order = None;
                self.save(data)?;
                store.create_tenant(DEV_TENANT, &TenantChanges::default()).await?.id
            }
        };
        let minted = store.create_key(tenant, RequestId::mint(), "dev", &Permission::ALL).await?;
        self.api_key = minted.key.context("The key was made, but its text was lost.")?;
        self.save(data)?;
        Ok(tenant)
    }
}
