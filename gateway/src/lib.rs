//! Flumen's stateless HTTP front: REST, MCP, triggers and the console.

mod body;
mod fit;
mod health;
mod mcp;
mod request;
mod respond;
mod routes;
mod server;
mod settings;
mod state;

pub use server::run;
pub use settings::Settings;
use state::{Gateway, State};
