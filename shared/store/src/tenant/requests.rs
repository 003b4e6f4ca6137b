//! What all gateways share about a tenant's calls: the rate limit, and idempotency keys.

use std::time::Duration;

use serde_json::Value;

use crate::quota::{Room, quota_reached};
use crate::records::{decode, encode, unreadable};
use crate::{Script, Store, Tag, Tenant, args, script};
use flumen_model::crypto::fingerprint;
use flumen_model::protocol::{Error, ErrorCode, RequestId, Result, TenantId};

static TAKE_RATE_TOKEN: &Script = script!(Hint, "tenant/take_rate_token");
/// Allowed when Redis is full, because a delete that would make room may carry a key.
static BEGIN: &Script = script!(Finish, "tenant/begin_request");
static END: &Script = script!(Finish, "tenant/end_request");

/// The state of the request that has an idempotency key.
#[derive(Clone, Debug, PartialEq)]
pub enum RequestState {
    Fresh(RequestId),
    /// The request was seen before and has no answer yet. It is safe to carry it out again under
    /// this id.
    Pending(RequestId),
    Answered(Value),
}

impl Store {
    /// Counts one call, or refuses it with `RATE_LIMITED`.
    pub async fn take_rate_token(&self, tenant: &Tenant) -> Result<()> {
        let limit = tenant.rate_limit;
        let wait_ms: u64 =
            self.call(TAKE_RATE_TOKEN, Tag::Tenant(tenant.id), &args![limit]).await?;
        if wait_ms == 0 {
            return Ok(());
        }
        let message = format!(
            "This tenant is over its rate limit of {limit} calls a minute. Call again in {} s, \
             or ask the operator to raise it.",
            wait_ms.div_ceil(1_000)
        );
        Err(Error::new(ErrorCode::RateLimited, message).retry_after(Duration::from_millis(wait_ms)))
    }

    /// `request` is a fingerprint of what is asked; the same key with another one is refused.
    pub async fn begin_request(
        &self,
        tenant: TenantId,
        key: &str,
        request: &str,
    ) -> Result<RequestState> {
        let (fresh, lifetime) = (RequestId::mint(), self.settings().idempotency_ttl);
        let room = self.room_for_own_data(tenant).await?;
        let (quota, room) = (room.quota, Room { quota: room.quota.map(with_margin), ..room });
        let args = args![
            fingerprint(&[key]),
            request,
            fresh.to_string(),
            lifetime.millis(),
            room.argument()
        ];
        let bound: Option<(String, String, Option<String>)> =
            self.call(BEGIN, Tag::Tenant(tenant), &args).await?;
        let (first, id, answer) = bound.ok_or_else(|| {
            let error = quota_reached(quota);
            let message =
                error.message + " A call that frees room works without an idempotency key.";
            Error { message, ..error }
        })?;
        if first != request {
            let message = format!(
                "This idempotency key came with a different request within the last {lifetime}. \
                 Use a new key for a new request."
            );
            return Err(Error::new(ErrorCode::IdempotencyKeyReused, message));
        }
        let id = id.parse().map_err(|_| unreadable::<RequestId>())?;
        Ok(match answer {
            Some(answer) => RequestState::Answered(decode(&answer)?),
            None if id == fresh => RequestState::Fresh(id),
            None => RequestState::Pending(id),
        })
    }

    /// Keeps the answer for replays. It is stored in the clear, so it must hold no credential.
    pub async fn finish_request(
        &self,
        tenant: TenantId,
        key: &str,
        id: RequestId,
        answer: &Value,
    ) -> Result<()> {
        let args = args![
            fingerprint(&[key]),
            id.to_string(),
            self.settings().idempotency_ttl.millis(),
            encode(answer)
        ];
        self.call(END, Tag::Tenant(tenant), &args).await
    }

    /// Frees the key of a request that certainly changed nothing.
    pub async fn abandon_request(&self, tenant: TenantId, key: &str, id: RequestId) -> Result<()> {
        let args =
            args![fingerprint(&[key]), id.to_string(), self.settings().idempotency_ttl.millis()];
        self.call(END, Tag::Tenant(tenant), &args).await
    }
}

/// The calls that get a tenant back under its quota may carry keys too.
fn with_margin(quota: u64) -> u64 {
    quota.saturating_add(quota / 8)
}
