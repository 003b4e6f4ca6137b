//! A run's payloads as the database keeps them: the fields of its hash, with each name and each value
//! on a line. A large run has its journal and signals in parts, which are written in the same way.

use std::fmt::Write;

use flumen_model::protocol::{Result, RunId, TenantId};
use uuid::Uuid;

use super::stubs::stub_of;
use crate::Store;
use crate::partition::run_hash::Fields;

impl Fields {
    pub(super) fn from_text(text: &str) -> Self {
        Self::from_pairs(text.split('\n'))
    }

    pub(super) fn to_text(&self) -> String {
        let mut text = String::new();
        let mut add = |name: &dyn std::fmt::Display, value: Option<&String>| {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                write!(text, "{name}\n{value}\n").expect("writing to a string succeeds");
            }
        };
        add(&"head", Some(&self.head));
        add(&"trigger", self.trigger.as_ref());
        self.chunks.iter().for_each(|(number, chunk)| add(number, Some(chunk)));
        for (number, signal) in &self.signals {
            add(&format_args!("signal:{number}"), Some(signal));
        }
        add(&"result", self.result.as_ref());
        add(&"output", self.output.as_ref());
        text
    }
}

/// The pages of a run in the database that come after the first.
pub(in crate::partition) struct ArchivedRun {
    tenant: TenantId,
    id: RunId,
    /// What every page has.
    outline: Fields,
    parts: u64,
    parts_read: u64,
}

impl ArchivedRun {
    /// Also gives the first page. `in_redis` is what Redis answered: a stub, or only its time.
    pub async fn find(
        store: &Store,
        tenant: Option<TenantId>,
        id: RunId,
        in_redis: Fields,
    ) -> Result<Option<(Fields, Self)>> {
        let Some(history) = store.history() else { return Ok(None) };
        // Approval links have no tenant, and share one turn.
        let body = history.run(tenant.unwrap_or(TenantId(Uuid::nil())), id).await?;
        let Some(body) = body.filter(|body| tenant.is_none_or(|tenant| tenant == body.tenant))
        else {
            return Ok(None);
        };
        // A deleted workflow's rows take a moment to go.
        if store.current_revisions(&[body.record.summary.workflow_id]).await? == [0] {
            return Ok(None);
        }
        let mut outline = stub_of(&body.record);
        let Fields { head, trigger, chunks, signals, result, output, .. } =
            Fields::from_text(&body.text);
        if !body.record.summary.erased {
            (outline.head, outline.result, outline.output) = (head, result, output);
        }
        if in_redis.is_stub {
            outline.state = in_redis.state;
        }
        outline.now = in_redis.now;
        outline.partial = (body.parts > 0).then_some((body.parts_bytes as usize, 0));
        let first = Fields { trigger, chunks, signals, ..outline.clone() };
        Ok(Some((
            first,
            Self { tenant: body.tenant, id, outline, parts: body.parts, parts_read: 0 },
        )))
    }

    /// `None` if the run has expired meanwhile.
    pub async fn next_page(&mut self, store: &Store) -> Result<Option<Fields>> {
        let Some(history) = store.history() else { return Ok(None) };
        self.parts_read += 1;
        let Some(text) = history.run_part(self.tenant, self.id, self.parts_read).await? else {
            return Ok(None);
        };
        let Fields { chunks, signals, .. } = Fields::from_text(&text);
        let partial = self.outline.partial.filter(|_| self.parts_read < self.parts);
        Ok(Some(Fields { chunks, signals, partial, ..self.outline.clone() }))
    }
}
