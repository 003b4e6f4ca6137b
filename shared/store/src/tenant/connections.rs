//! A tenant's connections and their tokens. Both are sealed for their tenant and name.
//!
//! A token's record has a revision, which each write replaces. Only the holder of the record's lock asks
//! for a new token, and it stores that only if the revision is still the one that it read.

use flumen_model::connection::{CallRate, Connection, ConnectionStatus, ConnectionSummary};
use flumen_model::limits::exceeded;
use flumen_model::protocol::{Error, Page, RequestId, Result, TenantId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Collection;
use crate::records::{check_identifier, decode, encode, page, unreadable};
use crate::{Args, Script, Store, Tag, args, script};

const CONNECTIONS: Collection = Collection { key: "connections", plural: "connections" };
const TOKENS: Collection = Collection { key: "connection-tokens", plural: "tokens" };
const MAX_CONNECTION_BYTES: usize = 16 << 10;

static READ_ONLY: &Script = script!(Read, "tenant/connections");
static READ_WRITE: &Script = script!(Finish, "tenant/connections");

pub struct StoredConnection {
    pub connection: Connection,
    pub tokens: Tokens,
    /// Empty if no token has been stored.
    pub revision: String,
    pub read_at_ms: u64,
}

/// What the fleet knows of a connection's grant.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tokens {
    /// The fingerprint of the credential that they belong to.
    pub credential: String,
    pub access: Option<AccessToken>,
    pub refresh_token: Option<String>,
    /// Why the last request for a token failed.
    pub problem: Option<TokenProblem>,
    /// The request with which a person connected the account.
    pub connected_by: Option<RequestId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AccessToken {
    pub text: String,
    pub issued_at_ms: u64,
    pub expires_at_ms: Option<u64>,
    /// It was asked for because an API had rejected the one before.
    pub follows_rejection: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TokenProblem {
    pub message: String,
    /// `None` if the grant has ended.
    pub retry_at_ms: Option<u64>,
    /// The server was busy or out of reach, and has not refused the credential.
    pub is_temporary: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TokenLock {
    Held,
    Busy,
    /// Another worker has stored tokens since they were read.
    Stale,
}

impl StoredConnection {
    pub fn status(&self) -> ConnectionStatus {
        let Tokens { access, refresh_token, problem, .. } = &self.tokens;
        let needs_person =
            self.connection.credential.oauth2().is_some_and(|it| it.authorize_url.is_some())
                && refresh_token.is_none();
        match access {
            _ if problem.as_ref().is_some_and(|problem| problem.retry_at_ms.is_none()) => {
                ConnectionStatus::Expired
            }
            None if needs_person => ConnectionStatus::NotConnected,
            Some(AccessToken { expires_at_ms: Some(at_ms), .. })
                if needs_person && *at_ms <= self.read_at_ms =>
            {
                ConnectionStatus::Expired
            }
            _ => ConnectionStatus::Ready,
        }
    }

    pub fn summary(&self, name: &str) -> ConnectionSummary {
        let Connection { origins, url, rate, credential } = &self.connection;
        ConnectionSummary {
            name: name.into(),
            connection_type: credential.connection_type(),
            origins: origins.clone(),
            url: url.clone(),
            rate: *rate,
            status: self.status(),
            connectable: credential.oauth2().is_some_and(|oauth2| oauth2.authorize_url.is_some()),
        }
    }
}

impl Store {
    pub async fn put_connection(
        &self,
        tenant: TenantId,
        name: &str,
        connection: &Connection,
    ) -> Result<ConnectionSummary> {
        check_identifier("connection", name)?;
        if encode(connection).len() > MAX_CONNECTION_BYTES {
            return Err(exceeded(
                "The connection",
                "on its size",
                format_args!("{MAX_CONNECTION_BYTES} bytes"),
            ));
        }
        self.put_entry(
            tenant,
            &CONNECTIONS,
            name,
            &self.seal_entry(tenant, &CONNECTIONS, name, connection)?,
        )
        .await?;
        self.connection(tenant, name)
            .await?
            .map(|stored| stored.summary(name))
            .ok_or_else(no_such_connection)
    }

    pub async fn delete_connection(&self, tenant: TenantId, name: &str) -> Result<()> {
        let existed = self.remove_entry(tenant, &CONNECTIONS, name, &[]).await?;
        self.remove_entry(tenant, &TOKENS, name, &[]).await?;
        if existed { Ok(()) } else { Err(no_such_connection()) }
    }

    /// All of them, by name.
    pub async fn connections(&self, tenant: TenantId) -> Result<Vec<ConnectionSummary>> {
        let mut names: Vec<String> = self
            .call(script!(Read, "tenant/list_names"), Tag::Tenant(tenant), &args![CONNECTIONS.key])
            .await?;
        names.sort();
        let stored =
            futures::future::try_join_all(names.iter().map(|name| self.connection(tenant, name)))
                .await?;
        Ok(names
            .iter()
            .zip(stored)
            .filter_map(|(name, stored)| Some(stored?.summary(name)))
            .collect())
    }

    pub async fn list_connections(
        &self,
        tenant: TenantId,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<ConnectionSummary>> {
        Ok(page(
            self.connections(tenant).await?,
            |connection| connection.name.clone(),
            limit,
            cursor,
        ))
    }

    pub async fn connection(
        &self,
        tenant: TenantId,
        name: &str,
    ) -> Result<Option<StoredConnection>> {
        let answer = self.queue_action(READ_ONLY, Tag::Tenant(tenant), "read", args![name]).await?;
        let mut parts = answer.split(' ');
        let [now_ms, sealed, revision, sealed_tokens] =
            [(); 4].map(|()| parts.next().unwrap_or_default());
        if sealed.is_empty() {
            return Ok(None);
        }
        let connection: Connection = self.open_entry(tenant, &CONNECTIONS, name, sealed)?;
        let credential = connection.credential.fingerprint();
        // Tokens that were sealed under a lost key are as good as none.
        let tokens = self.open_entry(tenant, &TOKENS, name, sealed_tokens).ok();
        let tokens =
            tokens.filter(|tokens: &Tokens| tokens.credential == credential).unwrap_or_else(|| {
                let refresh_token =
                    connection.credential.oauth2().and_then(|oauth2| oauth2.refresh_token.clone());
                Tokens { credential, refresh_token, ..Tokens::default() }
            });
        let read_at_ms = now_ms.parse().map_err(|_| unreadable::<Connection>())?;
        Ok(Some(StoredConnection { connection, tokens, revision: revision.into(), read_at_ms }))
    }

    /// Takes the lock for a lease's time, or renews it for its holder.
    pub async fn lock_tokens(
        &self,
        tenant: TenantId,
        name: &str,
        revision: &str,
        holder: RequestId,
    ) -> Result<TokenLock> {
        let args = args![name, revision, holder.to_string(), self.settings().lease.millis()];
        Ok(match self.on_connection(tenant, "lock", args).await?.as_str() {
            "held" => TokenLock::Held,
            "busy" => TokenLock::Busy,
            _ => TokenLock::Stale,
        })
    }

    /// Also frees the lock. It does nothing if the tokens have changed since `revision`.
    pub async fn store_tokens(
        &self,
        tenant: TenantId,
        name: &str,
        revision: &str,
        holder: RequestId,
        tokens: &Tokens,
    ) -> Result<()> {
        let args = args![
            name,
            revision,
            holder.to_string(),
            self.seal_entry(tenant, &TOKENS, name, tokens)?
        ];
        self.on_connection(tenant, "store", args).await.map(drop)
    }

    /// Remembers for `lifetime_ms` that an API has accepted the access token of that time.
    pub async fn note_accepted_token(
        &self,
        tenant: TenantId,
        name: &str,
        issued_at_ms: u64,
        lifetime_ms: u64,
    ) -> Result<()> {
        let args = args![name, issued_at_ms, lifetime_ms];
        self.on_connection(tenant, "noteAccepted", args).await.map(drop)
    }

    pub async fn was_token_accepted(
        &self,
        tenant: TenantId,
        name: &str,
        issued_at_ms: u64,
    ) -> Result<bool> {
        let answer = self.on_connection(tenant, "wasAccepted", args![name, issued_at_ms]).await?;
        Ok(answer == "accepted")
    }

    /// Counts a call against the rate, or else gives the time at which to ask again.
    pub async fn count_call(
        &self,
        tenant: TenantId,
        name: &str,
        rate: CallRate,
        has_waited: bool,
    ) -> Result<Option<u64>> {
        let args =
            args![name, rate.limit, rate.per.millis(), has_waited, RequestId::mint().to_string()];
        Ok(self.on_connection(tenant, "countCall", args).await?.parse().ok())
    }

    async fn on_connection(
        &self,
        tenant: TenantId,
        action: &'static str,
        args: Args,
    ) -> Result<String> {
        self.queue_action(READ_WRITE, Tag::Tenant(tenant), action, args).await
    }

    fn seal_entry(
        &self,
        tenant: TenantId,
        of: &Collection,
        name: &str,
        record: &impl Serialize,
    ) -> Result<String> {
        Ok(self.keyring()?.seal(&format!("{tenant}:{}:{name}", of.key), encode(record).as_bytes()))
    }

    fn open_entry<T: DeserializeOwned>(
        &self,
        tenant: TenantId,
        of: &Collection,
        name: &str,
        sealed: &str,
    ) -> Result<T> {
        decode(&String::from_utf8_lossy(
            &self.keyring()?.open(&format!("{tenant}:{}:{name}", of.key), sealed)?,
        ))
    }
}

pub fn no_such_connection() -> Error {
    Error::not_found("connection of that name")
}
