//! The only code that knows SQL. It keeps what has happened: finished runs, the ledger and the
//! audit log, in SQLite or PostgreSQL. Every write is safe to make twice.
//!
//! It knows nothing of Redis. The store moves data here, and joins both when it reads.

mod audit;
mod compression;
mod connection;
mod database;
mod expiry;
mod ledger;
mod log;
mod revisions;
mod runs;
mod schema;
mod search_key;
mod sql;
mod url;

pub use audit::{AuditEntry, AuditEvent, AuditQuery};
pub use compression::{Compressed, Compressor};
pub use database::History;
pub use expiry::{DueWorkflow, Retention};
pub use ledger::{LedgerAction, LedgerEntry, LedgerQuery, WriteOrigin};
pub use log::{LogPosition, LogRange};
pub use revisions::StoredRevision;
pub use runs::{
    ERASED_MESSAGE, FailureGroup, ListPosition, PeriodCount, RunBody, RunContent, RunQuery,
    RunRecord, RunWrite, Search, WorkflowState,
};
pub use search_key::search_term;
pub use url::HistoryUrl;
