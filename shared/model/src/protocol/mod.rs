//! The values that cross process boundaries: ids, errors, runs, commands and replies.

pub mod arguments;
mod command;
mod error;
mod ids;
mod mocks;
mod page;
mod permission;
mod preview;
mod run;

pub use command::{
    Action, Authorization, Change, Command, ConnectionRequest, Reply, Retried, RetryFrom, Test,
};
pub use error::{Error, ErrorCode, Result, StepError, StepErrorCode, if_found};
pub use ids::{
    GrantId, KeyId, LeaderboardId, MemberId, Partition, ProcessId, RequestId, Revision, RunId,
    StepId, TenantId, Uid, WorkflowId,
};
pub use mocks::{MockError, Mocks};
pub use page::Page;
pub use permission::Permission;
pub use preview::{ChangedRun, Difference, DifferenceCount, DifferenceKind, Payout, Preview};
pub use run::{
    CallOutcome, Completeness, LogLine, Mode, OpenWait, Prompt, Run, RunResult, RunSource,
    RunStatus, RunSummary, StepRecord, StepStatus,
};
