//! Values are indexed by a hash, which is short and does not show the value.

use flumen_model::protocol::TenantId;
use sha2::{Digest, Sha256};

/// The form in which values are compared.
pub fn search_term(value: &str) -> String {
    value.trim().to_lowercase()
}

/// The same value has another key in each tenant.
pub(crate) fn search_key(tenant: TenantId, value: &str) -> i64 {
    let hash = Sha256::new().chain_update(tenant.0).chain_update(search_term(value)).finalize();
    i64::from_be_bytes(std::array::from_fn(|index| hash[index]))
}
