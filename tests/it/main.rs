//! Black-box tests on real processes and a real Redis.

mod agents;
mod api;
mod budgets;
mod cli;
mod client;
mod clients;
mod code;
mod console;
mod dev;
mod email;
mod examples;
mod faults;
mod http;
mod jobs;
mod manual;
mod outbound;
mod release;
mod runs;
mod sandbox;
mod scaling;
mod startup;
mod store;
mod telemetry;
mod topologies;
mod triggers;
