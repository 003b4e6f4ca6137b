//! Who holds a part of the gateway's budgets.

use flumen_model::protocol::TenantId;

/// Whose share a request uses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    Tenant(TenantId),
    /// Anyone can send a body to a tenant's signed webhook, and it is checked only once it is whole.
    Unverified(TenantId),
    /// An approval link does not name its tenant, so all links have one share.
    Links,
}

pub(crate) type Grant = flumen_budget::Grant<Owner>;
