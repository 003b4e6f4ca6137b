//! Calls to a gateway. Each is safe to send twice, and is sent again while the gateway is busy or away.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use flumen_model::protocol::{Error, ErrorCode, Page, RequestId, WorkflowId};
use reqwest::header::HeaderValue;
use reqwest::{Client, Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::output;

pub const WORKFLOWS: &str = flumen_gateway::paths::BUILDER;

const LARGEST_PAGE: usize = 1000;
/// Well past the time for which a gateway holds a caller who waits for a run.
const CALL_TIME: Duration = Duration::from_secs(300);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

pub struct Api {
    client: Client,
    url: Url,
    key: String,
    /// For a local `flumen dev`, what to say if nothing listens.
    not_running: Option<String>,
    retry_for: Duration,
    /// Until then, a refused connection is a wrong address rather than an outage.
    has_connected: Cell<bool>,
}

pub fn workflow_path(id: WorkflowId, rest: &str) -> String {
    format!("{WORKFLOWS}/{id}{rest}")
}

pub fn decode<T: DeserializeOwned>(answer: &Value) -> Result<T> {
    T::deserialize(answer).context("The gateway's answer is not one that this version can read")
}

/// Whether the gateway refused with this code.
pub fn has_error_code(error: &anyhow::Error, code: ErrorCode) -> bool {
    error.downcast_ref::<Error>().is_some_and(|api_error| api_error.code == code)
}

impl Api {
    pub fn new(
        url: Url,
        key: &str,
        not_running: Option<String>,
        retry_for: Duration,
    ) -> Result<Self> {
        let key = key.trim().to_owned();
        HeaderValue::from_str(&key).context("FLUMEN_API_KEY (--api-key) is not a key")?;
        let client = crate::mcp::client(not_running.is_some())?;
        Ok(Self { client, url, key, not_running, retry_for, has_connected: Cell::new(false) })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.url.as_str().trim_end_matches('/'));
        self.client.request(method, url).bearer_auth(&self.key)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.send(|| Ok(self.request(Method::GET, path).timeout(CALL_TIME))).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.write(Method::POST, path, body, None).await
    }

    pub async fn write(
        &self,
        method: Method,
        path: &str,
        body: &Value,
        idempotency_key: Option<String>,
    ) -> Result<Value> {
        let key = idempotency_key.unwrap_or_else(|| RequestId::mint().to_string());
        let key = HeaderValue::from_str(&key).context("--idempotency-key is not one line")?;
        let request = || self.request(method.clone(), path).timeout(CALL_TIME).json(body);
        self.send(|| Ok(request().header("idempotency-key", &key))).await
    }

    /// Up to `most` items of a list.
    pub async fn list(
        &self,
        path: &str,
        filter: &[(&str, Option<&str>)],
        most: usize,
    ) -> Result<Vec<Value>> {
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let limit = [("limit", LARGEST_PAGE.min(most - items.len()))];
            let request = || self.request(Method::GET, path).timeout(CALL_TIME).query(filter);
            let page = self.send(|| Ok(request().query(&limit).query(&[("cursor", &cursor)])));
            let page: Page<Value> = decode(&page.await?)?;
            items.extend(page.items);
            cursor = page.next_cursor;
            if cursor.is_none() || items.len() >= most {
                return Ok(items);
            }
        }
    }

    /// A workflow by its id or its exact name.
    pub async fn workflow(&self, id_or_name: &str) -> Result<WorkflowId> {
        if let Ok(id) = id_or_name.parse() {
            return Ok(id);
        }
        let found = self.workflow_named(id_or_name).await.map_err(|error| {
            if has_error_code(&error, ErrorCode::ApiKeyPermissionDenied) {
                return error.context("This key cannot look up a name, so give the workflow's id");
            }
            error
        })?;
        found.with_context(|| {
            format!("There is no workflow named {id_or_name:?}. See `flumen workflow list`.")
        })
    }

    pub async fn workflow_named(&self, name: &str) -> Result<Option<WorkflowId>> {
        let all = self.list(WORKFLOWS, &[], usize::MAX).await?;
        let named = all.iter().filter(|workflow| workflow["name"] == name);
        let ids: Vec<WorkflowId> = named.map(|it| decode(&it["id"])).collect::<Result<_>>()?;
        if ids.len() > 1 {
            let ids: Vec<_> = ids.iter().map(ToString::to_string).collect();
            bail!(
                "Several workflows are named {name:?}. Choose one by its id (with --to, for \
                 `apply`): {}.",
                ids.join(", ")
            );
        }
        // Continuing would create a second workflow with the same name.
        let mut names = all.iter().filter_map(|workflow| workflow["name"].as_str());
        if ids.is_empty()
            && let Some(twin) = names.find(|it| it.split_whitespace().eq(name.split_whitespace()))
        {
            bail!(
                "The name {name:?} differs only in its spaces from that of the workflow {twin:?}."
            );
        }
        Ok(ids.first().copied())
    }

    /// `request` is called for each try.
    pub async fn send(&self, request: impl Fn() -> Result<RequestBuilder>) -> Result<Value> {
        let (mut failing_since, mut pause) = (None, FIRST_PAUSE);
        loop {
            let error = match self.try_once(request()?).await? {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let wait = error.retry_after_ms.map_or(pause, Duration::from_millis).max(pause);
            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            let is_retryable = matches!(
                error.code,
                ErrorCode::RateLimited
                    | ErrorCode::BacklogFull
                    | ErrorCode::NoWorker
                    | ErrorCode::Unavailable
            );
            if !is_retryable || failing_for + wait > self.retry_for {
                return Err(in_our_words(error).into());
            }
            output::note(format_args!("{} Trying again in {wait:.1?}.", error.message));
            tokio::time::sleep(wait).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// The outer error is not retryable.
    async fn try_once(&self, request: RequestBuilder) -> Result<Result<Value, Error>> {
        let origin = self.url.origin().ascii_serialization();
        let away = |message| Ok(Err(Error::new(ErrorCode::Unavailable, message)));
        let exchange = async {
            let response = request.send().await?;
            Ok::<_, reqwest::Error>((response.status(), response.bytes().await?))
        };
        let (status, body) = match exchange.await {
            Ok(answer) => answer,
            Err(error) => {
                let cause = anyhow::Chain::new(&error).last().map(ToString::to_string);
                let cause = cause.unwrap_or_default();
                if error.is_connect() && !self.has_connected.get() {
                    let remote = || format!("Cannot reach {origin} ({cause}). Check FLUMEN_URL.");
                    return Err(anyhow!(self.not_running.clone().unwrap_or_else(remote)));
                }
                self.has_connected.set(true);
                return away(format!("The connection to {origin} broke ({cause})."));
            }
        };
        self.has_connected.set(true);
        if status.is_success()
            && let Ok(answer) = serde_json::from_slice(&body)
        {
            return Ok(Ok(answer));
        }
        match (serde_json::from_slice(&body), status.as_u16()) {
            (Ok(api_error), _) => Ok(Err(api_error)),
            (_, 429 | 502..=504) => away(format!("A proxy at {origin} answered {status}.")),
            _ => bail!("The answer of {origin} ({status}) is not a gateway's. Check FLUMEN_URL."),
        }
    }
}

/// The gateway's advice names tools and arguments. This adds their names on the command line.
fn in_our_words(error: Error) -> Error {
    let path = error.path.as_deref().unwrap_or_default();
    let advice = match (error.code, path) {
        (ErrorCode::NotDeployed, _) => " Here that is `flumen workflow deploy`.",
        (ErrorCode::Unauthorized, _) => " Check FLUMEN_API_KEY.",
        (_, "batchId") => " Here that is --batch-id.",
        (_, "payload") => " Here, give --payload or leave out --live.",
        _ => "",
    };
    let place = match path.strip_prefix("document.").unwrap_or(path) {
        "" | "document" => String::new(),
        path => format!("{path}: "),
    };
    Error { message: format!("{place}{}{advice} ({})", error.message, error.code), ..error }
}
