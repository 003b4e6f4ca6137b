use super::*;
use crate::protocol::StepErrorCode;

fn trigger() -> Value {
    json!({
        "id": 9_007_199_254_740_993_u64, "name": " Ada ", "none": null, "zero": 0, "digits": "9007199254740993",
        "items": [{ "unit price": 2.5 }], "a.b": 1, "a": { "b": 2 }, "x-y": 3, "größe": 4,
        "sly": "{{secrets.KEY}}", "quoted": "\"\\\n",
    })
}

fn render(template: impl Into<Value>) -> Result<Value, Unresolved> {
    Template::parse(&template.into()).unwrap().render(&TestRun(trigger()))
}

#[test]
fn references_select_filter_and_keep_types() {
    for (template, expected) in [
        ("{{trigger.id}}", json!(9_007_199_254_740_993_u64)),
        ("#{{ trigger.id }}", json!("#9007199254740993")),
        ("{{trigger.digits | number}}", json!(9_007_199_254_740_993_u64)),
        (r#"{{trigger.items[0]["unit price"]}}"#, json!(2.5)),
        ("{{trigger.items.0['unit price']}}", json!(2.5)),
        (
            r#"{{trigger["a.b"]}} {{trigger.a.b}} {{trigger.x-y}} {{trigger.größe}}"#,
            json!("1 2 3 4"),
        ),
        ("{{trigger.a}}", json!({ "b": 2 })),
        ("{{trigger.a | json}}", json!(r#"{"b":2}"#)),
        (r#"{"a":{{trigger.a}}}"#, json!(r#"{"a":{"b":2}}"#)),
        ("{{{trigger.zero}}}", json!("{0}")),
        ("{{trigger.none}}", json!(null)),
        ("{{trigger.name | trim | upper}}{{trigger.name|lower}}", json!("ADA ada ")),
        ("{{trigger.name | length}} {{trigger.items | length}}", json!("5 1")),
        (r#"{{trigger.gone.deeper | default("you") | upper}}"#, json!("YOU")),
        (r#"{{trigger.none | upper | default("a}}|)")}}"#, json!("a}}|)")),
        ("{{trigger.zero | default(5)}}", json!(0)),
        (r#"{{steps.gone | default({"a":{}})}}"#, json!({ "a": {} })),
        (r#"{{"{{"}}trigger.id}}"#, json!("{{trigger.id}}")),
        ("{{trigger.sly}}!", json!("{{secrets.KEY}}!")),
        ("say {{trigger.quoted}}", json!("say \"\\\n")),
    ] {
        assert_eq!(render(template), Ok(expected), "{template}");
    }
    let nested = json!({ "{{trigger.id}}": [1, { "b": "{{trigger.a.b}}" }] });
    assert_eq!(render(nested), Ok(json!({ "{{trigger.id}}": [1, { "b": 2 }] })));
}

#[test]
fn a_failure_names_the_path_and_what_is_there() {
    use StepErrorCode::{ReferenceMissing, TypeMismatch};
    for (template, code, words) in [
        (
            "{{trigger.a.phone}}",
            ReferenceMissing,
            "{{trigger.a.phone}} is missing: trigger.a has the keys b.",
        ),
        ("{{trigger.nmae | upper}}", ReferenceMissing, "Did you mean \"name\"?"),
        ("{{trigger.items[3]}}", ReferenceMissing, "trigger.items is a list of 1"),
        ("{{trigger.items.length}}", ReferenceMissing, "{{trigger.items | length}}"),
        ("{{trigger.none.x}}", ReferenceMissing, "trigger.none is null"),
        ("{{steps.later.x}}", ReferenceMissing, "These have: earlier"),
        ("{{trigger.name | number}}", TypeMismatch, "numeric text"),
        ("{{trigger.zero | length}}", TypeMismatch, "the number 0"),
        ("{{trigger.a | upper}}", TypeMismatch, "an object"),
    ] {
        let error = failure(render(template));
        assert!(error.code == code && error.message.contains(words), "{template}: {error}");
    }
}

#[test]
fn a_simulated_step_asks_for_a_mock_even_under_a_default() {
    assert_eq!(render("{{steps.sent.x | default(1)}}"), Err(Unresolved::NeedsMock("sent".into())));
}

#[test]
fn a_malformed_reference_is_refused_with_its_place() {
    for (text, words) in [
        ("{{trigger.a", "expected `}}`"),
        ("{{}}", "expected a name"),
        ("{{triger.a}}", "Did you mean \"trigger\"?"),
        ("{{steps}}", "a step's id"),
        ("{{loop.value}}", "item, index"),
        ("{{trigger.a | uper}}", "Did you mean \"upper\"?"),
        ("{{trigger.a | default(you)}}", "takes a JSON value"),
        ("{{trigger.a + 1}}", "code step"),
        ("{{trigger.a[-1]}}", "an index from 0"),
        (r#"{{trigger["a}}"#, "not closed"),
    ] {
        let error = Template::parse(&json!({ "a b": [1, text] })).unwrap_err();
        assert_refused(error, ErrorCode::ValidationFailed, "[\"a b\"][1]", words);
    }
}

#[test]
fn every_root_is_read_as_it_is_written() {
    for root in [
        "trigger",
        "steps.a",
        "loop.item",
        "loop.index",
        "loops.a.item",
        "loops.a.index",
        "secrets.A",
        "run.id",
        "run.signalUrls[\"a b\"]",
    ] {
        let template = Template::parse(&format!("{{{{{root}}}}}").into()).unwrap();
        assert_eq!(template.roots().map(Root::to_string).collect::<Vec<_>>(), [root]);
    }
}

#[test]
fn data_stays_data_in_a_url_and_in_html() {
    let trigger = json!({ "base": "https://a.example/v1", "q": "a/b?c=d&e é", "up": "..", "tag": "<b a='1'>&\"" });
    let url = |url: &str| render_options("http", json!({ "url": url }), trigger.clone());
    assert_eq!(
        url("{{trigger.base}}/{{trigger.q}}?x={{trigger.up}}").unwrap()["url"],
        "https://a.example/v1/a%2Fb%3Fc%3Dd%26e%20%C3%A9?x=.."
    );
    assert_eq!(
        failure(url("https://a.example/users/{{trigger.up}}/x")).code,
        StepErrorCode::TypeMismatch
    );

    let options = json!({ "to": "a@example.com", "subject": "{{trigger.tag | length}}", "text": "{{trigger.tag}}", "html": "{{trigger.tag}}" });
    let email: EmailOptions = decode(render_options("email", options, trigger).unwrap()).unwrap();
    assert_eq!(email.subject, "11");
    assert_eq!(email.text.unwrap(), "<b a='1'>&\"");
    assert_eq!(email.html.unwrap(), "&lt;b a=&#x27;1&#x27;&gt;&amp;&quot;");
}

#[test]
fn source_code_is_never_expanded() {
    let options =
        json!({ "sourceCode": { "code": "export const code = () => `{{ not a reference`" } });
    assert_eq!(render_options("code", options, json!({})), Ok(json!({ "inputs": {} })));
}

#[test]
fn a_rendering_cannot_grow_without_bound() {
    let run = TestRun(json!("\"".repeat(1 << 20)));
    let escaped_again = format!("{{{{trigger{}}}}}", " | json".repeat(16));
    for template in
        [json!("{{trigger}}".repeat(1000)), json!(vec!["{{trigger}}"; 1000]), json!(escaped_again)]
    {
        let error = failure(Template::parse(&template).unwrap().render(&run).map(drop));
        assert_eq!(error.code, StepErrorCode::LimitExceeded);
    }
}

#[test]
fn a_field_path_finds_odd_keys() {
    let value = json!({ "body": { "items": [{ "a b": 1 }] }, "Trade ID": 2, "a.b": 3 });
    for (path, found) in [
        (r#"body.items[0]["a b"]"#, Some(1)),
        ("Trade ID", Some(2)),
        (r#"["a.b"]"#, Some(3)),
        ("body.x", None),
    ] {
        assert_eq!(FieldPath::parse(path).unwrap().find(&value).and_then(Value::as_i64), found);
    }
    for path in ["", "{{trigger.body.id}}", "body..id", "body.id extra"] {
        assert!(FieldPath::parse(path).is_err(), "{path}");
    }
}
