//! Holding the current build to what the last release stored and offered. See docs/upgrades.md.

mod dump;
mod fixture;
mod maker;
mod reviews;
pub mod rolling;
mod surface;
pub mod workflows;

use std::path::PathBuf;

pub use self::fixture::{Case, Fixture, PUBLIC_URL};
pub use self::maker::make_fixture;
pub use self::surface::Surface;
use crate::repository;

/// A file that was recorded from the release.
fn recorded(file: &str) -> PathBuf {
    repository("tests/release/recorded").join(file)
}

fn read_recorded(file: &str) -> String {
    std::fs::read_to_string(recorded(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
}

fn write_recorded(file: &str, text: &str) {
    std::fs::write(recorded(file), text).unwrap_or_else(|error| panic!("{file}: {error}"));
}
