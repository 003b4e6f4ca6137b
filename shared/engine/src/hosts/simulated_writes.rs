//! The member writes that a dry run has simulated, so that its own reads see them.

use std::collections::HashMap;

use bigdecimal::BigDecimal;
use flumen_model::payload::Payload;
use flumen_model::workflow::StepType;
use serde_json::Value;

use crate::{Failure, Host, MemberOperation, Reading, ValueChange};

#[derive(Default)]
pub(super) struct SimulatedWrites {
    /// Only the store knows which member and field a write means, so it is asked when a read comes.
    unresolved: parking_lot::Mutex<Vec<MemberOperation>>,
    /// By field or leaderboard, then by member id.
    values: tokio::sync::Mutex<HashMap<String, HashMap<String, Simulated>>>,
}

struct Simulated {
    /// The stored score, if the member is on the leaderboard.
    stored_score: Option<f64>,
    value: Value,
}

impl SimulatedWrites {
    /// Takes the input of any simulated step.
    pub fn note(&self, step_type: StepType, input: &Payload) {
        if matches!(step_type, StepType::PlatformAction | StepType::Leaderboard) {
            self.unresolved
                .lock()
                .extend(MemberOperation::decode(step_type, input.view().into_owned()));
        }
    }

    pub async fn read(
        &self,
        host: &dyn Host,
        operation: &MemberOperation,
    ) -> Result<Reading, Failure> {
        let mut values = self.values.lock().await;
        let writes = std::mem::take(&mut *self.unresolved.lock());
        for write in writes {
            // A write that would fail changes nothing.
            let Ok(Reading { member_id, subject, value, rank, change: Some(change) }) =
                host.read(&write, None).await
            else {
                continue;
            };
            let stored = Simulated { stored_score: rank.and(value.as_f64()), value };
            let simulated = values.entry(subject).or_default().entry(member_id).or_insert(stored);
            simulated.value = match change {
                ValueChange::Set(value) => value,
                ValueChange::Add(amount) => sum(&simulated.value, &amount).unwrap_or_default(),
            };
        }

        let mut reading = host.read(operation, None).await?;
        let Some(members) = values.get(&reading.subject) else { return Ok(reading) };
        if let Some(own) = members.get(&reading.member_id) {
            if let MemberOperation::Score(_) = operation {
                reading.rank = host.read(operation, Some(&own.value)).await?.rank;
            }
            reading.value = own.value.clone();
        }
        // The stored rank counts the stored scores that are higher.
        let is_higher = |score: Option<f64>| score > reading.value.as_f64();
        reading.rank = reading.rank.map(|rank| {
            let now_higher = members.values().filter(|other| is_higher(other.value.as_f64()));
            let once_higher = members.values().filter(|other| is_higher(other.stored_score));
            (rank + now_higher.count() as u64).saturating_sub(once_higher.count() as u64)
        });
        Ok(reading)
    }
}

/// It is exact, as the store's sums are.
fn sum(value: &Value, amount: &str) -> Option<Value> {
    let sum = value.to_string().parse::<BigDecimal>().ok()? + amount.parse::<BigDecimal>().ok()?;
    serde_json::from_str(&sum.normalized().to_plain_string()).ok()
}
