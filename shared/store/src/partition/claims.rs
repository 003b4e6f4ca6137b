//! The runs that a worker is given, by a claim or by a hand-off.

use std::sync::Arc;

use flumen_model::protocol::{Result, Revision, TenantId, WorkflowId};

use super::Clock;
use super::commit::{LeaseToken, StoredMeta};
use super::packed::{Group, PackedRun};
use super::run_data::Position;
use super::run_hash::Fields;
use super::{LeaseId, Writer, decode, parse};

pub struct Claimed {
    pub lease_id: LeaseId,
    pub tenant: TenantId,
    pub workflow: WorkflowId,
    pub revision: Revision,
    pub(super) fields: Fields,
    packed: Option<PackedRun>,
}

impl Claimed {
    /// Call it once.
    pub fn writer(&mut self, clock: Clock) -> Writer {
        let (run_bytes, count) = self.fields.size();
        let chunks = Position { count, ..Position::default() };
        let (lease_id, packed) = (self.lease_id.clone(), self.packed.take());
        Writer { lease_id, chunks, last_written: None, run_bytes, packed, clock }
    }

    pub fn stored_bytes(&self) -> usize {
        self.fields.size().0
    }

    /// It came without its payloads.
    pub fn is_large(&self) -> bool {
        self.fields.is_partial()
    }
}

/// The runs of one reply or message.
#[derive(Default)]
pub(super) struct Claims {
    pub runs: Vec<Claimed>,
}

impl Claims {
    /// As `lease_alone` in `lua/includes/claim.lua` gives them.
    pub fn add_single_runs(
        &mut self,
        token: LeaseToken,
        texts: &[String],
        large_triggers: Vec<String>,
    ) {
        let mut large_triggers = large_triggers.into_iter();
        for text in texts {
            let mut lines = text.split('\n');
            let [tenant, order, id] = [(); 3].map(|()| lines.next_back().unwrap_or_default());
            let mut fields = Fields::from_pairs(lines);
            if fields.trigger.as_deref() == Some("") {
                fields.trigger = large_triggers.next();
            }
            self.add(token, [tenant, id, "0", order], fields, None);
        }
    }

    /// `members` is as in `lua/includes/groups.lua`, and `texts` has each of those runs.
    pub fn add_group(&mut self, token: LeaseToken, members: &str, texts: Vec<String>) {
        self.runs.reserve(texts.len());
        let (group, mut texts) = (Group::new(texts.len()), texts.into_iter().enumerate());
        for line in members.lines() {
            let mut words = line.split(' ');
            let [base, _, tenant] = [(); 3].map(|()| words.next().unwrap_or_default());
            while let (Some(id), Some(offset)) = (words.next(), words.next())
                && let Some((place, text)) = texts.next()
            {
                let fields = Fields::from_pairs(text.split('\n'));
                let packed =
                    PackedRun { group: Arc::clone(&group), place, text, succeeded_at_ms: None };
                self.add(token, [tenant, id, base, offset], fields, Some(packed));
            }
        }
    }

    /// Skips a run that cannot be read, so that it does not hold up the others. Its lease expires, and
    /// after several tries it fails.
    fn add(
        &mut self,
        token: LeaseToken,
        names: [&str; 4],
        fields: Fields,
        packed: Option<PackedRun>,
    ) {
        match self.read(token, names, fields, packed) {
            Ok(claimed) => self.runs.push(claimed),
            Err(error) => tracing::error!(%error, "cannot take up a run"),
        }
    }

    fn read(
        &self,
        token: LeaseToken,
        [tenant, id, base, offset]: [&str; 4],
        fields: Fields,
        packed: Option<PackedRun>,
    ) -> Result<Claimed> {
        let (meta, tenant) = match self.runs.last() {
            Some(last) if last.lease_id.meta.text == fields.meta => {
                (Arc::clone(&last.lease_id.meta), last.tenant)
            }
            _ => {
                let meta = StoredMeta { text: fields.meta.clone(), parsed: decode(&fields.meta)? };
                (Arc::new(meta), parse(tenant)?)
            }
        };
        let (workflow, revision) = (meta.parsed.workflow, meta.parsed.revision);
        let order = parse::<u64>(base)? + parse::<u64>(offset)?;
        let lease_id = LeaseId { run: parse(id)?, token, meta, order };
        Ok(Claimed { lease_id, tenant, workflow, revision, fields, packed })
    }
}
