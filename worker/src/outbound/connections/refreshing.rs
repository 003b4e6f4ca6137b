//! Getting a new access token, once for the whole fleet.
//!
//! The worker that holds the lock in Redis asks for it, and stores it together with any new refresh token.
//! Calls use only what they have read back from Redis, so a token is never used before that.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use flumen_engine::Failure;
use flumen_model::connection::{ConnectionStatus, Credential};
use flumen_model::duration::millis;
use flumen_model::protocol::arguments::quote;
use flumen_model::protocol::{Authorization, RequestId, StepErrorCode, TenantId};
use flumen_store::{AccessToken, TokenLock, TokenProblem, Tokens};
use tokio::time::sleep;
use tokio_util::task::TaskTracker;

use super::grants::{self, Grant, Refusal};
use super::{Cached, Connections, OpenConnection};
use crate::runs::retry_while_unavailable;

/// A token is replaced in the last fifth of its life, or this long before its end.
const EARLIEST_REFRESH_MS: u64 = 300_000;
/// It is not sent in the last twentieth, or this long before its end, as it might arrive too late.
const EARLIEST_DISUSE_MS: u64 = 10_000;
/// An API that rejects every token gets a new one only this often.
const PAUSE_AFTER_REJECTION_MS: u64 = 60_000;
const PAUSE_AFTER_PROBLEM: Duration = Duration::from_secs(2);
const LOCK_POLL: Duration = Duration::from_millis(50);
const RENEWALS_IN_A_LEASE: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Nothing,
    /// The token still works, and should be replaced.
    Soon,
    Now,
}

impl Connections {
    /// Exchanges what a person's consent has given for tokens. Sending the same request again does nothing.
    pub async fn connect(
        &self,
        tenant: TenantId,
        name: &str,
        request: RequestId,
        authorization: &Authorization,
    ) -> Result<(), Failure> {
        let cached = self.cached(tenant, name);
        let mut open = cached.read(None).await?;
        loop {
            open = cached.read(Some(&open)).await?;
            if open.stored.tokens.connected_by == Some(request) {
                return Ok(());
            }
            let Some(holder) = cached.lock(&open).await else { continue };
            let (tokens, outcome) = match cached.ask(&open, holder, Some(authorization)).await {
                Ok(grant) => {
                    let blank = Tokens {
                        credential: open.stored.tokens.credential.clone(),
                        connected_by: Some(request),
                        ..Tokens::default()
                    };
                    (with_grant(blank, grant, open.stored.read_at_ms, false), Ok(()))
                }
                Err(refusal) => (
                    open.stored.tokens.clone(),
                    Err(Failure::permanent(StepErrorCode::ConnectionUnavailable, refusal.message)),
                ),
            };
            cached.store(&open, holder, &tokens).await;
            return outcome;
        }
    }
}

impl Cached {
    /// `rejected` has a token that an API has just answered with 401.
    pub(super) async fn with_token(
        self: &Arc<Self>,
        rejected: Option<&Arc<OpenConnection>>,
        tasks: &TaskTracker,
    ) -> Result<Arc<OpenConnection>, Failure> {
        let open = self.read(None).await?;
        match need(&open, rejected) {
            Need::Nothing => Ok(open),
            Need::Soon => {
                if let (None, Ok(turn)) =
                    (obstacle(&open), Arc::clone(&self.refreshing).try_lock_owned())
                {
                    let (cached, open) = (Arc::clone(self), Arc::clone(&open));
                    tasks.spawn(async move { (cached.refresh(open, false).await, turn) });
                }
                Ok(open)
            }
            Need::Now => Box::pin(self.wait_for_token(rejected, tasks)).await,
        }
    }

    /// Lets any worker replace this token at once if it is rejected later.
    pub(super) fn note_accepted_token(&self, open: &OpenConnection, tasks: &TaskTracker) {
        let Some(issued_at_ms) = recent_replacement(open) else { return };
        if open.is_noted_as_accepted.swap(true, Ordering::Relaxed) {
            return;
        }
        let (store, tenant, name) = (self.store.clone(), self.tenant, self.name.clone());
        // If this fails, the next copy of the connection tries again.
        tasks.spawn(async move {
            store.note_accepted_token(tenant, &name, issued_at_ms, PAUSE_AFTER_REJECTION_MS).await
        });
    }

    /// Its token has just replaced a rejected one, and no API has accepted it.
    async fn has_unproven_token(&self, open: &OpenConnection) -> bool {
        let Some(issued_at_ms) = recent_replacement(open) else { return false };
        let asking = || self.store.was_token_accepted(self.tenant, &self.name, issued_at_ms);
        !retry_while_unavailable(asking).await.unwrap_or(false)
    }

    async fn wait_for_token(
        self: &Arc<Self>,
        rejected: Option<&Arc<OpenConnection>>,
        tasks: &TaskTracker,
    ) -> Result<Arc<OpenConnection>, Failure> {
        let _turn = self.refreshing.lock().await;
        let (mut open, mut is_current, mut has_asked) = (self.read(None).await?, false, false);
        while need(&open, rejected) == Need::Now {
            if is_rejected(&open, rejected) && self.has_unproven_token(&open).await {
                break;
            }
            match obstacle(&open) {
                Some(failure) if is_current => return Err(failure),
                Some(_) => {}
                // A token that is too old when it comes is tried all the same, rather than asked for without end.
                None if has_asked && open.stored.tokens.access.is_some() => break,
                None => {
                    let (cached, open, follows_rejection) =
                        (Arc::clone(self), Arc::clone(&open), rejected.is_some());
                    has_asked =
                        tasks.spawn(cached.refresh(open, follows_rejection)).await.unwrap_or(true);
                }
            }
            (open, is_current) = (self.read(Some(&open)).await?, true);
        }
        Ok(open)
    }

    /// Returns false if another worker has asked instead.
    async fn refresh(self: Arc<Self>, open: Arc<OpenConnection>, follows_rejection: bool) -> bool {
        let holder = self.lock(&open).await;
        if let Some(holder) = holder {
            let (tokens, asked_at_ms) = (open.stored.tokens.clone(), open.now_ms());
            let tokens = match self.ask(&open, holder, None).await {
                Ok(grant) => with_grant(tokens, grant, asked_at_ms, follows_rejection),
                Err(Refusal { message, has_grant_ended, is_temporary, retry_after }) => {
                    let retry_at_ms = open.now_ms()
                        + millis(retry_after.unwrap_or_default().max(PAUSE_AFTER_PROBLEM));
                    let problem = Some(TokenProblem {
                        message,
                        retry_at_ms: (!has_grant_ended).then_some(retry_at_ms),
                        is_temporary,
                    });
                    Tokens { problem, ..tokens }
                }
            };
            self.store(&open, holder, &tokens).await;
        }
        // Another call may have read a copy meanwhile, which is recent but lacks the new token.
        self.read_from_redis(self.reading.lock().await).await.ok();
        holder.is_some()
    }

    /// `None`, perhaps after a pause, if the tokens are another worker's to change or have changed.
    async fn lock(&self, open: &OpenConnection) -> Option<RequestId> {
        let holder = RequestId::mint();
        match retry_while_unavailable(|| {
            self.store.lock_tokens(self.tenant, &self.name, &open.stored.revision, holder)
        })
        .await
        {
            Ok(TokenLock::Held) => return Some(holder),
            Ok(TokenLock::Stale) => {}
            Ok(TokenLock::Busy) | Err(_) => sleep(LOCK_POLL).await,
        }
        None
    }

    async fn ask(
        &self,
        open: &OpenConnection,
        holder: RequestId,
        authorization: Option<&Authorization>,
    ) -> Result<Grant, Refusal> {
        let keep_lock = async {
            loop {
                sleep(self.store.settings().lease.0 / RENEWALS_IN_A_LEASE).await;
                self.store
                    .lock_tokens(self.tenant, &self.name, &open.stored.revision, holder)
                    .await
                    .ok();
            }
        };
        let mut outcome = tokio::select! {
            outcome = grants::ask(&self.http, &open.stored, authorization) => outcome,
            never = keep_lock => never,
        };
        outcome
            .as_mut()
            .err()
            .into_iter()
            .for_each(|refusal| open.scrub_text(&mut refusal.message));
        outcome
    }

    async fn store(&self, open: &OpenConnection, holder: RequestId, tokens: &Tokens) {
        let storing = retry_while_unavailable(|| {
            self.store.store_tokens(self.tenant, &self.name, &open.stored.revision, holder, tokens)
        });
        if let Err(error) = storing.await {
            tracing::error!(tenant = %self.tenant, %error, "cannot store a connection's tokens");
        }
    }
}

fn with_grant(tokens: Tokens, grant: Grant, issued_at_ms: u64, follows_rejection: bool) -> Tokens {
    let expires_at_ms =
        grant.lifetime.map(|lifetime| issued_at_ms.saturating_add(millis(lifetime)));
    let access = Some(AccessToken {
        text: grant.access_token,
        issued_at_ms,
        expires_at_ms,
        follows_rejection,
    });
    Tokens {
        access,
        refresh_token: grant.refresh_token.or(tokens.refresh_token),
        problem: None,
        ..tokens
    }
}

/// When the token was issued, if it replaced a rejected one so recently that the pause still applies.
fn recent_replacement(open: &OpenConnection) -> Option<u64> {
    let access = open.stored.tokens.access.as_ref().filter(|access| access.follows_rejection)?;
    (open.now_ms() < access.issued_at_ms + PAUSE_AFTER_REJECTION_MS).then_some(access.issued_at_ms)
}

fn is_rejected(open: &OpenConnection, rejected: Option<&Arc<OpenConnection>>) -> bool {
    rejected.is_some_and(|rejected| rejected.has_same_headers(open))
}

fn need(open: &OpenConnection, rejected: Option<&Arc<OpenConnection>>) -> Need {
    if !matches!(
        open.connection().credential,
        Credential::OAuth2(_) | Credential::ServiceAccount(_)
    ) {
        return Need::Nothing;
    }
    let (Some(access), now_ms) = (&open.stored.tokens.access, open.now_ms()) else {
        return Need::Now;
    };
    if is_rejected(open, rejected) {
        return Need::Now;
    }
    let Some(expires_at_ms) = access.expires_at_ms else { return Need::Nothing };
    let (lifetime_ms, left_ms) =
        (expires_at_ms - access.issued_at_ms, expires_at_ms.saturating_sub(now_ms));
    match left_ms {
        left_ms if left_ms <= (lifetime_ms / 20).min(EARLIEST_DISUSE_MS) => Need::Now,
        left_ms if left_ms <= (lifetime_ms / 5).min(EARLIEST_REFRESH_MS) => Need::Soon,
        _ => Need::Nothing,
    }
}

/// Why no token may be asked for now.
fn obstacle(open: &OpenConnection) -> Option<Failure> {
    let (name, tokens, now_ms) = (quote(&open.name), &open.stored.tokens, open.now_ms());
    let is_connectable =
        open.connection().credential.oauth2().is_some_and(|oauth2| oauth2.authorize_url.is_some());
    let remedy = if is_connectable {
        "Connect it in the console's settings"
    } else {
        "Store it with a new refresh token"
    };
    let expired = |cause: &str| {
        Some(Failure::permanent(
            StepErrorCode::ConnectionExpired,
            format!("The connection {name} {cause} {remedy}, then resume the run."),
        ))
    };
    match &tokens.problem {
        Some(TokenProblem { message, retry_at_ms: None, .. }) => {
            expired(&format!("has lost its grant. {message}"))
        }
        Some(TokenProblem { message, retry_at_ms: Some(at_ms), is_temporary })
            if *at_ms > now_ms =>
        {
            let failure = Failure::permanent(
                StepErrorCode::ConnectionUnavailable,
                format!("The connection {name} got no token. {message}"),
            );
            Some(Failure {
                retry_after: Some(Duration::from_millis(at_ms - now_ms)),
                ..failure.retryable_if(*is_temporary)
            })
        }
        _ if open.stored.status() == ConnectionStatus::NotConnected => {
            expired("has no account yet.")
        }
        _ if is_connectable && tokens.refresh_token.is_none() => {
            expired("needs a new token, and its provider gave no refresh token.")
        }
        _ => None,
    }
}
