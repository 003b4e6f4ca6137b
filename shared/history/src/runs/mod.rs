//! Finished runs.

mod counting;
mod listing;
mod reading;
mod record;
mod removing;
mod writing;

use flumen_model::protocol::RunStatus;

pub(crate) use counting::CountChanges;
pub use counting::{FailureGroup, PeriodCount};
pub use listing::{RunQuery, Search};
pub use reading::RunBody;
pub use record::{ERASED_MESSAGE, ListPosition, RunRecord};
pub(crate) use removing::delete_runs;
pub use writing::{RunContent, RunWrite, WorkflowState};

pub(crate) const FINAL_STATUSES: [RunStatus; 3] =
    [RunStatus::Succeeded, RunStatus::Failed, RunStatus::Cancelled];

/// It must be spelled as in the indexes of unresolved failures, or they would not be used.
const IS_UNRESOLVED: &str = "status = 'failed' AND source <> 'test' AND NOT is_superseded \
                             AND NOT is_dismissed AND NOT is_erased";
