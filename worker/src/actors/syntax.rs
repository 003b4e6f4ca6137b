//! Compiling a workflow's code as it is saved, so that a syntax error is a warning before any
//! event meets it.

use std::time::Duration;

use flumen_model::workflow::steps::code;
use flumen_model::workflow::{SyntaxChecks, Workflow};
use futures::future::join_all;

use crate::sandbox::{Sandbox, Source};

/// The caller is waiting. Code that cannot be checked in time is tried again at the next save.
const TIME_LIMIT: Duration = Duration::from_millis(1_500);

/// Only code that has changed, or was never checked, is compiled.
pub(super) async fn check(
    sandbox: &Sandbox,
    before: Option<&Workflow>,
    after: &Workflow,
) -> SyntaxChecks {
    let sources = after.definition.walk().filter_map(|step| Some((&step.uid, code::source(step)?)));
    let checks = sources.map(|(uid, source)| async move {
        let unchanged = before.filter(|before| {
            before.definition.find_by_uid(uid).and_then(code::source) == Some(source)
        });
        let error = match unchanged.and_then(|before| before.syntax_checks.get(uid)) {
            Some(known) => known.clone(),
            None => {
                sandbox.check_syntax(after.tenant, &Source::new(source), TIME_LIMIT).await.ok()?
            }
        };
        Some((uid.clone(), error))
    });
    join_all(checks.collect::<Vec<_>>()).await.into_iter().flatten().collect()
}
