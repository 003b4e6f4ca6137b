//! The one name of a step in a run. It keys the journal, effects, waits and links.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use flumen_model::protocol::{RunId, Uid};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A step in one pass of each loop around it. It is written `uid.0.2`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StepAddress {
    pub uid: Uid,
    /// The passes, outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<u32>,
}

impl StepAddress {
    pub fn new(uid: &Uid, path: &[u32]) -> Self {
        Self { uid: uid.clone(), path: path.to_vec() }
    }

    /// Whether it is the same step as `other`, in that pass or in one inside it.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.uid == other.uid && self.path.starts_with(&other.path)
    }

    /// The key under which the step's side effect may be repeated. `root` is the first run of a
    /// chain of resumes, and `generation` counts the keys that a receiver has refused.
    pub(crate) fn effect_key(&self, root: RunId, generation: u32) -> String {
        match generation {
            0 => format!("{root}.{self}"),
            _ => format!("{root}.{self}.r{generation}"),
        }
    }
}

/// An effect key as 32 hex digits, for receivers that limit a key's length or characters.
pub(crate) fn short_key(effect_key: &str) -> String {
    hex::encode(&Sha256::digest(effect_key)[..16])
}

impl fmt::Display for StepAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.uid.fmt(formatter)?;
        self.path.iter().try_for_each(|pass| write!(formatter, ".{pass}"))
    }
}

impl FromStr for StepAddress {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.split('.');
        let uid = parts.next().unwrap_or_default().into();
        Ok(Self { uid, path: parts.map(str::parse).collect::<Result<_, _>>()? })
    }
}
