//! Shares what a process has only so much of, such as memory, sockets and threads, among tenants.

mod budget;
mod cpu;
mod memory_limit;
mod metrics;
#[cfg(test)]
mod tests;

pub use budget::{Budget, Grant, Owner};
pub use cpu::CpuPool;
pub use memory_limit::memory_limit;

/// Parsed JSON takes up to about this many times its text, counting the text itself.
pub const PARSED_JSON_FACTOR: usize = 17;
