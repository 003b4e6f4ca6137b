//! Flumen's actors, interpreter, steps and sandbox.

mod excerpt;
pub mod outbound;
pub mod sandbox;
