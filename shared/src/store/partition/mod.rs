//! Workflows, runs, queues, timers and commands.

#[derive(Default)]
pub(crate) struct State;
