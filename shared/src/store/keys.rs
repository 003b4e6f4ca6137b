//! Hash tags, and every key of the fleet's and the tenants' tags.
//!
//! A key is `<prefix>:{<tag>}:<name>`. Scripts get everything before the name as `PREFIX`.

use std::fmt;

use crate::protocol::{Partition, TenantId};

pub(super) const SLOTS: u16 = 16_384;

/// A group of keys that one script may touch together. On Cluster it lives on one primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Tag {
    Partition(Partition),
    Tenant(TenantId),
    Fleet,
}

/// Where a tag's keys are.
pub(super) struct Place {
    pub prefix: String,
    pub slot: u16,
}

impl Tag {
    pub(super) fn place(self, key_prefix: &str) -> Place {
        let prefix = format!("{key_prefix}:{{{self}}}:");
        let tag = &prefix[key_prefix.len() + ":{".len()..prefix.len() - "}:".len()];
        Place { slot: crc16::State::<crc16::XMODEM>::calculate(tag.as_bytes()) % SLOTS, prefix }
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Partition(Partition(number)) => write!(formatter, "p{number}"),
            Self::Tenant(id) => write!(formatter, "t:{id}"),
            Self::Fleet => formatter.write_str("fleet"),
        }
    }
}
