//! Black-box tests on real processes and a real Redis.

mod agents;
mod api;
mod code;
mod email;
mod http;
mod runs;
mod sandbox;
mod triggers;
