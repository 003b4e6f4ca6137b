//! Black-box tests on real processes and a real Redis.

mod api;
mod runs;
