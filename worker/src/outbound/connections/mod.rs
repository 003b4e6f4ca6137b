//! Calls through a tenant's connections. Each worker keeps a connection for a second, and reads it again
//! at once when a call fails in a way that a change to it might mend.

mod grants;
mod open;
mod refreshing;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use flumen_engine::{Delivery, Failure};
use flumen_model::payload::Payload;
use flumen_model::protocol::arguments::quote;
use flumen_model::protocol::{StepErrorCode, TenantId};
use flumen_store::Store;
use quick_cache::Equivalent;
use quick_cache::sync::Cache;
use tokio::sync::MutexGuard;
use tokio_util::task::TaskTracker;

pub(super) use self::open::OpenConnection;
use super::http::Client;
use crate::runs::retry_while_unavailable;

const FRESH_FOR: Duration = Duration::from_secs(1);
const CACHED_CONNECTIONS: usize = 10_000;
const UNAUTHORIZED: u16 = 401;

pub(crate) struct Connections {
    store: Store,
    http: Arc<Client>,
    cached: Cache<(TenantId, String), Arc<Cached>>,
    /// A refresh goes on when the step that began it is dropped, because it may use up the refresh token.
    /// Notes that a token was accepted are sent from here too, so that no step waits for one.
    refreshes: TaskTracker,
}

/// One connection of one tenant.
struct Cached {
    tenant: TenantId,
    name: String,
    store: Store,
    http: Arc<Client>,
    newest: parking_lot::Mutex<Option<Arc<OpenConnection>>>,
    /// This worker's calls wait at these, so that only one of them goes to Redis.
    reading: tokio::sync::Mutex<()>,
    refreshing: Arc<tokio::sync::Mutex<()>>,
}

/// Looks a connection up without copying its name.
#[derive(Hash)]
struct Key<'a>(TenantId, &'a str);

impl Equivalent<(TenantId, String)> for Key<'_> {
    fn equivalent(&self, (tenant, name): &(TenantId, String)) -> bool {
        (self.0, self.1) == (*tenant, name)
    }
}

impl Connections {
    pub(super) fn new(store: Store, http: Arc<Client>) -> Self {
        Self { store, http, cached: Cache::new(CACHED_CONNECTIONS), refreshes: TaskTracker::new() }
    }

    /// Makes the call, and again if it was turned away and the connection has changed or has a new token.
    /// It is made at most three times.
    pub(super) async fn call<Calling: Future<Output = Result<Payload, Failure>>>(
        &self,
        tenant: TenantId,
        name: &str,
        call: impl Fn(Arc<OpenConnection>) -> Calling,
    ) -> Result<Payload, Failure> {
        let cached = self.cached(tenant, name);
        let mut open = cached.with_token(None, &self.refreshes).await?;
        let (mut is_first_try, mut may_retry) = (true, true);
        loop {
            let failure = match open.scrub(call(Arc::clone(&open)).await) {
                Ok(output) => {
                    cached.note_accepted_token(&open, &self.refreshes);
                    return Ok(output);
                }
                Err(failure) if may_retry => failure,
                Err(failure) => return Err(failure),
            };
            let is_rejected = failure.http_status() == Some(UNAUTHORIZED)
                && failure.delivery != Delivery::Unknown;
            if !is_rejected
                && (failure.delivery != Delivery::NotSent || failure.http_status().is_some())
            {
                return Err(failure);
            }
            let stored = cached.read(Some(&open)).await?;
            // Catching up with Redis does not use up the retry, as the stored token may be revoked too.
            may_retry = std::mem::take(&mut is_first_try) && !stored.has_same_headers(&open);
            let next = cached.with_token(is_rejected.then_some(&open), &self.refreshes).await?;
            if next.has_same_headers(&open) && next.connection() == open.connection() {
                return Err(failure);
            }
            open = next;
        }
    }

    /// Counts a call against the connection's rate, or else gives the time at which to ask again.
    pub async fn count_call(&self, tenant: TenantId, name: &str, has_waited: bool) -> Option<u64> {
        // If the connection cannot be read, the call itself says why.
        let rate = self.cached(tenant, name).read(None).await.ok()?.connection().rate?;
        Box::pin(retry_while_unavailable(|| self.store.count_call(tenant, name, rate, has_waited)))
            .await
            .ok()?
    }

    pub async fn finish_refreshes(&self) {
        self.refreshes.close();
        self.refreshes.wait().await;
    }

    fn cached(&self, tenant: TenantId, name: &str) -> Arc<Cached> {
        let create = || {
            let (store, http, (newest, reading, refreshing)) =
                (self.store.clone(), Arc::clone(&self.http), Default::default());
            Ok::<_, Infallible>(Arc::new(Cached {
                tenant,
                name: name.into(),
                store,
                http,
                newest,
                reading,
                refreshing,
            }))
        };
        self.cached.get(&Key(tenant, name)).unwrap_or_else(|| {
            // A reference may give a name of any length, and no connection has such a one.
            let Ok(cached) = if name.len() > 200 {
                create()
            } else {
                self.cached.get_or_insert_with(&(tenant, name.to_owned()), create)
            };
            cached
        })
    }
}

impl Cached {
    /// `outdated` is a copy that will not do, however recent it is.
    async fn read(
        &self,
        outdated: Option<&Arc<OpenConnection>>,
    ) -> Result<Arc<OpenConnection>, Failure> {
        let recent = || {
            let newest = self.newest.lock().clone();
            newest.filter(|it| {
                it.read_at.elapsed() < FRESH_FOR
                    && !outdated.is_some_and(|old| Arc::ptr_eq(old, it))
            })
        };
        if let Some(recent) = recent() {
            return Ok(recent);
        }
        Box::pin(async {
            let reading = self.reading.lock().await;
            if let Some(recent) = recent() {
                return Ok(recent);
            }
            self.read_from_redis(reading).await
        })
        .await
    }

    /// Reads take turns, so this one sees all that was stored before its turn began.
    async fn read_from_redis(
        &self,
        _turn: MutexGuard<'_, ()>,
    ) -> Result<Arc<OpenConnection>, Failure> {
        let stored =
            retry_while_unavailable(|| self.store.connection(self.tenant, &self.name)).await;
        let stored =
            stored.map_err(|error| Failure::permanent(StepErrorCode::Internal, error.message))?;
        let open = stored.map(|stored| Arc::new(OpenConnection::new(&self.name, stored)));
        self.newest.lock().clone_from(&open);
        open.ok_or_else(|| {
                let message = format!("This tenant has no connection {}. An admin can add it with PUT /v1/connections/NAME.", quote(&self.name));
                Failure::permanent(StepErrorCode::ConnectionUnavailable, message)
            })
    }
}
