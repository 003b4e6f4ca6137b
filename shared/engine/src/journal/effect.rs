//! What is known of a side effect that has not succeeded. It decides the key of the next try.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::{Delivery, Failure};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EffectState {
    #[serde(rename = "s")]
    pub status: EffectStatus,
    /// How many of the step's keys have been given up.
    #[serde(rename = "g", default, skip_serializing_if = "is_zero")]
    pub generation: u32,
    /// When the first attempt of unknown outcome was sent.
    #[serde(rename = "at", default, skip_serializing_if = "Option::is_none")]
    pub unknown_since_ms: Option<u64>,
    /// The step's input has changed since that attempt.
    #[serde(rename = "changed", default, skip_serializing_if = "Not::not")]
    pub has_other_input: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum EffectStatus {
    #[default]
    NotSent,
    Unknown,
    Refused,
}

impl EffectState {
    /// The state while an attempt is in flight.
    pub fn sending(self, now_ms: u64) -> Self {
        let unknown_since_ms = self.unknown_since_ms.or(Some(now_ms));
        Self { status: EffectStatus::Unknown, unknown_since_ms, ..self }
    }

    /// The state after an attempt that began in this state, at `sent_at_ms`, has failed.
    pub fn after(self, failure: &Failure, sent_at_ms: u64) -> Self {
        match failure.delivery {
            Delivery::NotSent => self,
            Delivery::Refused if self.is_settled_by(failure) => Self {
                status: EffectStatus::Refused,
                generation: self.generation,
                ..Self::default()
            },
            Delivery::Refused | Delivery::Unknown => self.sending(sent_at_ms),
        }
    }

    /// A refusal says nothing about an earlier attempt if it comes from the receiver's front door,
    /// as 401 does, or objects to the repeat itself, as 409 does and as a changed body makes 400 do.
    fn is_settled_by(self, refusal: &Failure) -> bool {
        match refusal.http_status() {
            _ if self.status != EffectStatus::Unknown => true,
            Some(402) => true,
            Some(400 | 422) => !self.has_other_input,
            _ => false,
        }
    }

    /// The state under a key that no receiver has seen.
    pub fn with_new_key(self) -> Self {
        Self { generation: self.generation + 1, ..Self::default() }
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
