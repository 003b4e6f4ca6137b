//! Adding up a preview's replays into one reply that a model can read whole.

use std::collections::{BTreeMap, BTreeSet};

use flumen_model::protocol::{
    ChangedRun, DifferenceCount, DifferenceKind, Payout, Preview, Revision, RunSummary, StepId,
};
use serde_json::Number;

use super::compare::{Comparison, UNITS};

const MOST_LISTED_BYTES: usize = 14_000;
const MOST_DIFFERENCES_OF_A_RUN: usize = 8;

pub(super) struct Report {
    preview: Preview,
    found: usize,
    counts: BTreeMap<(DifferenceKind, Option<StepId>), usize>,
    /// Before and after, by target.
    payouts: BTreeMap<String, [i128; 2]>,
    listed_bytes: usize,
}

impl Report {
    pub fn new(revision: Revision, found: usize) -> Self {
        let preview = Preview { revision, ..Preview::default() };
        Self { preview, found, counts: BTreeMap::new(), payouts: BTreeMap::new(), listed_bytes: 0 }
    }

    pub fn add(&mut self, run: RunSummary, comparison: Comparison) {
        let Comparison { mut differences, paid_before, paid_after } = comparison;
        self.preview.replayed += 1;
        for (side, paid) in [paid_before, paid_after].into_iter().enumerate() {
            for (target, units) in paid {
                let total = &mut self.payouts.entry(target).or_default()[side];
                *total = total.saturating_add(units);
            }
        }
        if differences.is_empty() {
            return;
        }
        self.preview.changed += 1;
        let kinds: BTreeSet<_> = differences
            .iter()
            .map(|difference| (difference.kind, difference.node_id.clone()))
            .collect();
        for kind in kinds {
            *self.counts.entry(kind).or_default() += 1;
        }
        differences.truncate(MOST_DIFFERENCES_OF_A_RUN);
        let RunSummary { id, revision, record_id, created_at, .. } = run;
        let changed = ChangedRun { run_id: id, revision, record_id, created_at, differences };
        self.listed_bytes += serde_json::to_string(&changed).map_or(0, |text| text.len());
        if self.listed_bytes <= MOST_LISTED_BYTES || self.preview.runs.is_empty() {
            self.preview.runs.push(changed);
        }
    }

    pub fn finish(self) -> Preview {
        let Self { mut preview, found, counts, payouts, .. } = self;
        let has = |wanted| counts.keys().any(|(kind, _)| *kind == wanted);
        let notes = [
            (found == 0, "The workflow has no finished live run to replay. Try the edits with a dry run instead.".to_owned()),
            (preview.replayed < found, format!("Only {} of {found} runs could be replayed in the time allowed.", preview.replayed)),
            (preview.runs.len() < preview.changed, format!("`runs` shows the newest {}; `summary` and `payouts` cover all.", preview.runs.len())),
            (has(DifferenceKind::EffectChanged), "A step that would send something else is taken to get the answer that it got then.".to_owned()),
            (has(DifferenceKind::Unknown), "Steps that need the answer of a new side effect cannot be judged, and are not in `payouts`.".to_owned()),
        ];
        preview.notes =
            notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect();
        preview.summary = counts
            .into_iter()
            .map(|((kind, node_id), runs)| DifferenceCount { kind, node_id, runs })
            .collect();
        let payout = |(target, [before, after]): (String, [i128; 2])| Payout {
            target,
            before: amount(before),
            after: amount(after),
        };
        preview.payouts = payouts.into_iter().map(payout).collect();
        preview
    }
}

fn amount(units: i128) -> Number {
    let whole = Number::from_i128(units / UNITS).filter(|_| units % UNITS == 0);
    whole.or_else(|| Number::from_f64(units as f64 / UNITS as f64)).unwrap_or(0.into())
}
