//! Programs that were written against the release keep working.

use flumen_tests::release::Surface;
use flumen_tests::*;

#[tokio::test]
async fn every_route_tool_option_flag_setting_and_global_of_the_release_is_still_there() {
    let breaks = Surface::recorded().broken_by(&Surface::of(&binary()).await);
    assert!(breaks.is_empty(), "this build breaks the release's users:\n{}", breaks.join("\n"));
}

#[test]
fn a_schema_may_gain_and_may_not_lose() {
    let released = json!({
        "type": "object",
        "required": ["id"],
        "properties": {
            "id": { "type": "string" },
            "mode": { "enum": ["live", "dry-run"] },
            "limit": { "type": ["integer", "null"], "maximum": 1000 },
            "steps": { "type": "array", "items": { "$ref": "#" } },
        },
    });
    let surface = |schema: &Value| {
        let mut surface = Surface::default();
        surface.add_arguments("tool", schema);
        surface
    };
    let limit = |maximum| json!({ "type": "number", "maximum": maximum });
    let with_null = |schema| json!({ "anyOf": [schema, { "type": "null" }] });
    let nested = json!({ "type": "object", "required": ["a"], "properties": { "a": {} } });
    // Each case sets one property, or removes it with null, and says which are required.
    for (property, schema, required, expected) in [
        ("extra", json!({ "type": "string" }), json!(["id"]), None),
        ("extra", nested.clone(), json!([]), None),
        ("id", json!({ "anyOf": [{ "type": "string" }, nested] }), json!(["id"]), None),
        ("mode", json!({ "type": "string" }), json!(["id"]), None),
        ("limit", with_null(limit(5000)), json!(["id"]), None),
        ("mode", Value::Null, json!(["id"]), Some("mode is gone")),
        (
            "mode",
            json!({ "const": "live" }),
            json!(["id"]),
            Some(r#"mode no longer accepts "dry-run""#),
        ),
        ("id", json!({ "enum": ["a"] }), json!(["id"]), Some("id no longer accepts string")),
        (
            "id",
            json!({ "type": "string", "maxLength": 9 }),
            json!([]),
            Some("id now has the maxLength 9"),
        ),
        ("limit", limit(1000), json!(["id"]), Some("limit no longer accepts null")),
        ("limit", with_null(limit(10)), json!(["id"]), Some("limit now has the maximum 10")),
        ("limit", with_null(limit(1000)), json!(["id", "limit"]), Some("limit is now required")),
        ("extra", json!({}), json!(["id", "extra"]), Some("extra is now required")),
    ] {
        let mut later = released.clone();
        later["required"] = required;
        later["properties"][property] = schema;
        later["properties"].as_object_mut().unwrap().retain(|_, schema| !schema.is_null());
        // The same change is found again inside `steps`, which refers to the whole.
        let found = |place| expected.map(|expected| format!("tool > {place}{expected}"));
        let expected: Vec<_> = ["", "steps > [] > "].into_iter().filter_map(found).collect();
        assert_eq!(surface(&released).broken_by(&surface(&later)), expected, "{later}");
    }
}

#[test]
fn a_command_may_gain_and_may_not_lose() {
    let released = "Usage: flumen send [OPTIONS] <FILE>\n\n\
        Arguments:\n  <FILE>  What to send\n\n\
        Options:\n  -w, --wait         Waits\n      --to <URL>     Where [env: FLUMEN_TO=]\n      \
        --from <FROM>  Whence [possible values: start,\n                     failed-step]";
    let surface = |help: &str| {
        let mut surface = Surface::default();
        surface.add_command("send", help);
        surface
    };
    for (old, new, expected) in [
        ("Waits", "Waits\n      --json  Prints JSON", &[][..]),
        ("start,", "start, end,", &[]),
        ("--to ", "--url ", &["send > --to is gone"]),
        ("FLUMEN_TO", "FLUMEN_URL", &["send > FLUMEN_TO is gone"]),
        ("-w, ", "    ", &["send > -w is gone"]),
        ("start,", "", &[r#"send > --from no longer accepts "start""#]),
        ("[OPTIONS]", "[OPTIONS] --to <URL>", &["send > --to is now required"]),
        ("to send", "to send\n  <NAME>  Its name", &["send > argument 2 is now required"]),
    ] {
        let later = surface(&released.replace(old, new));
        assert_eq!(surface(released).broken_by(&later), expected, "{old} became {new}");
    }
}
