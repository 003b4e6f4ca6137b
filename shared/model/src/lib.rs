//! What a workflow is, and the values that Flumen's processes exchange. It does no I/O.

pub mod connection;
pub mod crypto;
pub mod data;
pub mod duration;
pub mod json;
pub mod json_text;
pub mod limits;
pub mod measure;
pub mod payload;
pub mod protocol;
pub mod text;
pub mod workflow;
