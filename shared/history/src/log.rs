//! What the ledger and the audit log share: both only grow, and are read from the newest entry back.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

use crate::sql::{Sql, sql};

const SEQUENCE_BITS: u32 = 20;

/// An entry's place in its tenant's log: a millisecond, and a number within that. It is written as
/// the id of an entry in a Redis stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogPosition(pub(crate) u64);

impl LogPosition {
    fn first_at(ms: i64) -> Self {
        Self(ms.clamp(0, i64::MAX >> SEQUENCE_BITS).unsigned_abs() << SEQUENCE_BITS)
    }

    pub fn time(self) -> Timestamp {
        let ms = (self.0 >> SEQUENCE_BITS).cast_signed();
        Timestamp::from_millisecond(ms).unwrap_or(Timestamp::MAX)
    }
}

impl FromStr for LogPosition {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (ms, sequence) = text.split_once('-').ok_or(())?;
        let (ms, sequence): (i64, u64) = ms.parse().ok().zip(sequence.parse().ok()).ok_or(())?;
        (sequence >> SEQUENCE_BITS == 0).then(|| Self(Self::first_at(ms).0 | sequence)).ok_or(())
    }
}

impl fmt::Display for LogPosition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.0 >> SEQUENCE_BITS, self.0 & ((1 << SEQUENCE_BITS) - 1))
    }
}

#[derive(Clone, Copy)]
pub struct LogRange {
    pub from: LogPosition,
    pub before: LogPosition,
}

impl LogRange {
    /// Both times are within it.
    pub fn new(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        let after_until = until.map_or(i64::MAX, |until| until.as_millisecond() + 1);
        Self {
            from: LogPosition::first_at(since.map_or(0, Timestamp::as_millisecond)),
            before: LogPosition::first_at(after_until),
        }
    }

    /// The end of a statement that gives the newest entries in the range.
    pub(crate) fn newest(self, limit: usize) -> Sql {
        let text = "AND position >= ? AND position < ? ORDER BY position DESC LIMIT ?";
        sql!(text, self.from.0, self.before.0, limit)
    }
}
