//! What the gateway and the worker have in common. It knows neither REST nor MCP.

pub mod crypto;
pub mod duration;
pub mod json;
pub mod limits;
pub mod protocol;
pub mod store;
pub mod telemetry;
pub mod text;
pub mod workflow;
