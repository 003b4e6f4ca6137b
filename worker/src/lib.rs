//! Flumen's actors, interpreter, steps and sandbox.

mod excerpt;
pub mod sandbox;
