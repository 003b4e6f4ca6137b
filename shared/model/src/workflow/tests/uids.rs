//! A step or a branch keeps its uid through every edit, and nothing new gets a used one.

use super::*;

/// Each step as `id=uid`, with its branches' uids after it.
fn uids(definition: &Definition) -> Vec<String> {
    let describe = |step: &Step| {
        let branches = step.branches.iter().map(|branch| format!(" {}", branch.uid));
        format!("{}={}{}", step.id, step.uid, branches.collect::<String>())
    };
    definition.walk().map(describe).collect()
}

fn sample() -> Definition {
    with_steps(json!([set("a", 1), router("r", always(), json!([set("b", 1)]), json!([]))]))
}

fn replace(definition: &mut Definition, steps: Value) {
    edit(definition, "replace", json!({ "name": "Test", "steps": steps })).unwrap();
}

#[test]
fn a_uid_survives_renames_and_moves() {
    let mut definition = sample();
    for (kind, arguments) in [
        ("updateNode", json!({ "nodeId": "a", "id": "c" })),
        ("updateNode", json!({ "nodeId": "r", "id": "a" })),
        (
            "updateBranch",
            json!({ "nodeId": "a", "branchUid": "r-no", "branchIndex": 0, "name": "Else" }),
        ),
        ("moveNode", json!({ "nodeId": "c", "parentId": "a", "branchUid": "r-no" })),
    ] {
        edit(&mut definition, kind, arguments).unwrap();
    }
    assert_eq!(uids(&definition), ["a=r r-yes r-no", "b=b", "c=a"]);
    assert_eq!(definition.steps[0].branches[1].name, "Else");
}

#[test]
fn a_copy_and_a_namesake_get_new_uids() {
    let mut definition = sample();
    edit(&mut definition, "duplicateNode", json!({ "nodeId": "r" })).unwrap();
    edit(&mut definition, "deleteNode", json!({ "nodeId": "a" })).unwrap();
    edit(&mut definition, "addNode", set("a", 1)).unwrap();
    edit(
        &mut definition,
        "addNode",
        with(with(set("d", 1), "uid", json!("b")), "afterId", Value::Null),
    )
    .unwrap();
    assert_eq!(
        uids(&definition),
        ["d=d", "r=r r-yes r-no", "b=b", "r_2=r_2 r_2-yes r_2-no", "b_2=b_2", "a=a-2"]
    );
}

#[test]
fn a_definition_is_matched_by_uid_and_else_by_id_and_name() {
    let mut definition = sample();
    let same_router = router("r", always(), json!([]), json!([set("b", 2)]));
    replace(
        &mut definition,
        json!([set("a", 1), with(set("z", 1), "uid", json!("a")), same_router]),
    );
    let expected = ["a=a-2", "z=a", "r=r r-yes r-no", "b=b"];
    assert_eq!(uids(&definition), expected);

    // An export of another workflow has uids that mean nothing here.
    replace(
        &mut definition,
        json!([with(set("a", 1), "uid", json!("other")), set("z", 1), same_router]),
    );
    assert_eq!(uids(&definition), expected);
}

#[test]
fn a_stored_definition_without_uids_has_those_of_a_new_one() {
    let stored = json!({ "name": "Test", "steps": [set("a", 1), router("r", always(), json!([set("b", 1)]), json!([]))] });
    let mut definition: Definition = serde_json::from_value(stored).unwrap();
    give_default_uids(&mut definition);
    assert_eq!(uids(&definition), uids(&sample()));
}

#[test]
fn a_wrong_uid_is_refused() {
    let error = edit(&mut sample(), "deleteBranch", json!({ "nodeId": "r", "branchUid": "x" }))
        .unwrap_err();
    assert_refused(error, ErrorCode::ValidationFailed, "branchUid", "1 (No, uid r-no)");
    let error = try_steps(json!([with(set("a", 1), "uid", json!("a.0"))])).unwrap_err();
    assert_refused(error, ErrorCode::ValidationFailed, "steps[0].uid", "not a uid");
}
