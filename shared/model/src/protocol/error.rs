//! The error that a caller gets, and the one that a step fails with.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Revision;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ErrorCode {
    ValidationFailed,
    RedactedValueWithoutStoredSecret,
    NodeNotInWorkflow,
    LeaderboardNotInCommunity,
    Unauthorized,
    ApiKeyPermissionDenied,
    AgentsDisabled,
    NotExposed,
    HostNotAllowed,
    NotFound,
    MethodNotAllowed,
    VersionConflict,
    RetryInProgress,
    RunNotRetryable,
    PlanChanged,
    OutcomeUnknown,
    AlreadyAnswered,
    NotDeployed,
    TriggerRequired,
    LimitExceeded,
    IdempotencyKeyReused,
    RateLimited,
    BacklogFull,
    TenantSuspended,
    ConnectionFailed,
    Internal,
    NoWorker,
    Unavailable,
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What went wrong. The message says how to fix it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[error("{code}: {message}")]
pub struct Error {
    pub code: ErrorCode,
    pub message: String,
    /// The argument at fault, such as `steps[1].options.url`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_revision: Option<Revision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
    /// With `ALREADY_ANSWERED`, the answer that stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Box<Value>>,
}

/// Turns a thing that was not found into `None`.
pub fn if_found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.code == ErrorCode::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            path: None,
            current_revision: None,
            retry_after_ms: None,
            answer: None,
        }
    }

    pub fn invalid(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(ErrorCode::ValidationFailed, message).at(path)
    }

    pub fn bad_cursor() -> Self {
        Self::invalid("cursor", "Send the `nextCursor` of the page before, or no cursor.")
    }

    pub fn not_found(what: impl fmt::Display) -> Self {
        Self::new(
            ErrorCode::NotFound,
            format!("There is no {what} in this tenant. Check the id against the list."),
        )
    }

    pub fn version_conflict(current: Revision) -> Self {
        let message = format!(
            "The workflow is now at revision {current}, so nothing was changed. \
             Read it again, rebuild the change on what you find, and send that revision."
        );
        Self { current_revision: Some(current), ..Self::new(ErrorCode::VersionConflict, message) }
    }

    pub fn unavailable(cause: impl fmt::Display) -> Self {
        let message = format!(
            "The store is unavailable ({cause}). Send the request again, with an idempotency key."
        );
        Self::new(ErrorCode::Unavailable, message).retry_after(Duration::from_secs(1))
    }

    /// A fault of ours, such as stored data that does not decode.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(ErrorCode::Internal, cause.to_string())
    }

    pub fn at(self, path: impl Into<String>) -> Self {
        Self { path: Some(path.into()).filter(|path| !path.is_empty()), ..self }
    }

    /// Places the error's path under `parent`.
    pub fn within(self, parent: &str) -> Self {
        let path = match self.path.as_deref() {
            None => parent.to_owned(),
            Some(path) if parent.is_empty() || path.starts_with('[') => format!("{parent}{path}"),
            Some(path) => format!("{parent}.{path}"),
        };
        self.at(path)
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after_ms: Some(crate::duration::millis(wait)), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum StepErrorCode {
    ReferenceMissing,
    TypeMismatch,
    CodeError,
    Timeout,
    OutOfMemory,
    HttpStatus,
    HttpUnreachable,
    AddressBlocked,
    EmailFailed,
    MemberNotFound,
    UnknownUserField,
    LeaderboardNotInCommunity,
    MissingSecret,
    WaitExpired,
    LoopLimit,
    ChildFailed,
    ChildUnavailable,
    ConnectionUnavailable,
    ConnectionExpired,
    OriginNotAllowed,
    ToolFailed,
    ModelRefused,
    ModelCutOff,
    ModelOutputInvalid,
    TurnLimit,
    ItemsChanged,
    PlanChanged,
    Stopped,
    LimitExceeded,
    RunCrashed,
    Internal,
}

impl fmt::Display for StepErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Why a step, and with it a run, failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[error("{code}: {message}")]
pub struct StepError {
    pub code: StepErrorCode,
    pub message: String,
    /// On a run's error, the step that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_id: Option<super::StepId>,
    /// For `HTTP_STATUS`: {status, headers, body}. For `CHILD_FAILED`: the child's error and `runId`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Value>>,
}

impl StepError {
    pub fn new(code: StepErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), node_id: None, details: None }
    }
}
