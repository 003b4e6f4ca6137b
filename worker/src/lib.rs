//! Flumen's actors, interpreter, steps and sandbox.
