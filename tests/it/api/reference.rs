//! The generated page of the manual is current.

use flumen_tests::repository;

#[test]
fn the_reference_is_what_the_code_gives() {
    let (path, current) = (repository("docs/reference.md"), flumen_gateway::reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == current,
        "docs/reference.md is stale: run `UPDATE_DOCS=1 cargo test --test it api::reference`"
    );
}
