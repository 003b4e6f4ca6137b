//! Flumen's stateless HTTP front: REST, MCP, triggers and the console.

mod agents;
mod auth;
mod body;
mod console;
mod docs_tools;
mod faces;
mod fit;
mod fleet;
mod health;
mod mcp;
mod metrics;
mod operations;
mod request;
mod respond;
mod routes;
mod server;
mod settings;
mod state;
mod trace;
mod triggers;

pub use console::sign_in_link;
pub use faces::reference::reference;
pub use fleet::Fleet;
pub use server::{own_url, run};
pub use settings::Settings;
use state::{Gateway, State};
