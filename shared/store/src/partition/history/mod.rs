//! One history of runs, wherever they lie. `lua/includes/archive.lua` says how a run moves from Redis
//! to the history database.
//!
//! A run is in the database before it leaves Redis. So a read that asks Redis first misses none, and
//! where both have a run, Redis's copy is the newer.

mod archiving;
mod body;
mod counting;
mod erasure;
mod expiry;
mod failures;
mod filter;
mod listing;
mod records;
mod stubs;

pub(super) use archiving::StoredRevisions;
pub(super) use body::ArchivedRun;
pub use erasure::Erased;
pub use filter::RunFilter;
