//! The one table of operations. REST, MCP, OpenAPI and the reference are all made from it.
//!
//! To add an operation, write its entry and its handler in the file of its subject.
//! A new subject also takes a line in [`SECTIONS`].

mod arguments;
mod call;
mod catalog;
mod editing;
mod idempotency;
mod keys;
mod leaderboards;
mod lifecycle;
mod members;
mod operation;
mod overview;
mod repair;
mod runs;
mod tenant;
mod testing;
mod view;
mod workflows;

use std::sync::LazyLock;

pub(crate) use call::{Interface, call};
pub(crate) use idempotency::ARGUMENT as IDEMPOTENCY_KEY;
pub(crate) use operation::{Effect, Operation, Toolset};
pub(crate) use overview::Overview;

/// The operations on one subject.
pub(crate) struct Section {
    pub title: &'static str,
    pub operations: Vec<Operation>,
}

pub(crate) static SECTIONS: LazyLock<Vec<Section>> = LazyLock::new(|| {
    let sections = [
        ("Catalog", catalog::operations()),
        ("Workflows", workflows::operations()),
        ("Editing", editing::operations()),
        ("Checking and testing", testing::operations()),
        ("Deploying", lifecycle::operations()),
        ("Runs", runs::operations()),
        ("Overviews", overview::operations()),
        ("Repair", repair::operations()),
        ("Members and fields", members::operations()),
        ("Leaderboards", leaderboards::operations()),
        ("Keys and secrets", keys::operations()),
        ("Tenant", tenant::operations()),
    ];
    sections.into_iter().map(|(title, operations)| Section { title, operations }).collect()
});

pub(crate) fn all() -> impl Iterator<Item = &'static Operation> {
    SECTIONS.iter().flat_map(|section| &section.operations)
}

pub(crate) fn find(name: &str) -> Option<&'static Operation> {
    all().find(|operation| operation.name == name)
}
