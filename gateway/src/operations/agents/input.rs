//! A workflow's own tool: its schema, and how its arguments become the trigger's output.

use flumen_model::limits::Limits;
use flumen_model::protocol::{Error, Result, arguments};
use flumen_model::workflow::{InputOptions, InputType, TriggerOptions, Workflow};
use flumen_store::ListedWorkflow;
use jiff::Timestamp;
use rmcp::model::Tool;
use serde_json::{Value, json};

use crate::{mcp, truncate};

/// Examples are kept short, because the tool list stays in the model's context for the whole
/// conversation.
const EXAMPLE_BYTES: usize = 2000;

pub(crate) fn tool(workflow: &ListedWorkflow) -> Tool {
    let definition = &workflow.definition;
    let mut description = format!("Runs the workflow \"{}\".", definition.name);
    if let Some(purpose) = &definition.description {
        description = format!("{purpose:.1000}\n{description}");
    }
    if workflow.has_side_effects {
        description += " It has side effects, which happen for real on each call.";
    }
    let name = workflow.tool_name.as_deref().unwrap_or_default();
    // The tool is never marked read-only: clients cache the hint, and the owner may add a side
    // effect later.
    mcp::tool(name, &description, schema(workflow), false).with_title(definition.name.clone())
}

/// Builds the trigger's output from the arguments of the workflow's tool. The saved example is not
/// used.
pub(super) fn expand(workflow: &Workflow, mut given: Value, limits: &Limits) -> Result<Value> {
    arguments::check(&schema(workflow), &mut given, limits)?;
    let Some(input) = input_options(workflow) else { return Ok(given["payload"].take()) };
    let timestamp = Timestamp::now();
    Ok(match input.input_type {
        InputType::Text => {
            let text = &given["text"];
            json!({ "contentType": "text/plain", "timestamp": timestamp, "data": text, "text": text })
        }
        InputType::Json => {
            json!({ "contentType": "application/json", "timestamp": timestamp, "data": given["json"] })
        }
        InputType::File => {
            let (path, is_binary) = (&given["filePath"], given["encoding"].is_string());
            if is_binary && given["data"].is_null() {
                return Err(Error::invalid("data", "With encoding, send the file's data too."));
            }
            let unknown = if is_binary { "application/octet-stream" } else { "text/plain" };
            let guessed = mime_guess::from_path(path.as_str().unwrap_or_default()).first_raw();
            let mut output = json!({
                "contentType": guessed.unwrap_or(unknown),
                "timestamp": timestamp,
                "data": given["data"],
                "filePath": path,
            });
            if is_binary {
                output["encoding"] = "base64".into();
            }
            output
        }
    })
}

/// What `run_workflow` takes as `payload`. `sample` is the newest real output of the trigger.
pub(super) fn run_payload(workflow: &Workflow, sample: Option<Value>) -> Value {
    let trigger = workflow.definition.trigger.as_ref();
    let sample = sample.filter(|sample| sample.is_object() && input_options(workflow).is_none());
    let mut example = trigger.map_or(json!({}), |trigger| trigger.example_output());
    let describe = |(key, example): (&String, &mut Value)| {
        let mut example = sample.as_ref().and_then(|real| real.get(key)).unwrap_or(example).clone();
        truncate::value(&mut example, EXAMPLE_BYTES);
        let (kind, description) = (type_name(&example), describe_key(key));
        json!({ "key": key, "type": kind, "description": description, "example": example })
    };
    let keys: Vec<_> = example.as_object_mut().into_iter().flatten().map(describe).collect();
    let mut note = "run_workflow's payload becomes the trigger's output as it is. The examples \
                    show its shape, and none of them is filled in for you."
        .to_owned();
    if input_options(workflow).is_some() {
        note += " The workflow's own tool is simpler: it builds these keys from one argument.";
    }
    json!({ "note": note, "keys": keys })
}

fn input_options(workflow: &Workflow) -> Option<&InputOptions> {
    match &workflow.definition.trigger.as_ref()?.options {
        TriggerOptions::Input(options) => Some(options),
        _ => None,
    }
}

fn schema(workflow: &Workflow) -> Value {
    let input = input_options(workflow);
    let (name, mut argument) = match input.map(|input| input.input_type) {
        Some(InputType::Text) => {
            ("text", json!({ "type": "string", "description": "The text to work on." }))
        }
        Some(InputType::Json) => {
            // If strings are not allowed, the argument check decodes JSON that was sent as a
            // string.
            let example = input.and_then(|input| input.example.as_ref());
            let mut kinds = vec!["object", "array", "number", "boolean", "null"];
            kinds.extend(example.is_none_or(Value::is_string).then_some("string"));
            ("json", json!({ "type": kinds, "items": {}, "description": "The JSON to work on." }))
        }
        Some(InputType::File) => {
            let description = "The file's path. `flumen mcp --files DIR` sends the contents of a \
                               file under DIR; otherwise send them yourself, as data.";
            ("filePath", json!({ "type": "string", "minLength": 1, "description": description }))
        }
        None => {
            let description = format!(
                "The trigger's output. describe_workflow with workflow_id {} shows its keys.",
                workflow.id
            );
            ("payload", json!({ "type": "object", "description": description }))
        }
    };
    if let Some(mut example) = input.and_then(|input| input.example.clone()) {
        truncate::value(&mut example, EXAMPLE_BYTES);
        argument["examples"] = json!([example]);
    }
    let mut properties = json!({ name: argument });
    if name == "filePath" {
        properties["data"] = json!({ "type": "string", "description": "The file's contents." });
        properties["encoding"] =
            json!({ "type": "string", "enum": ["base64"], "description": "For binary data." });
    }
    json!({ "type": "object", "properties": properties, "required": [name], "additionalProperties": false })
}

fn describe_key(key: &str) -> &'static str {
    match key {
        "body" => "The request's body, parsed.",
        "headers" => "The request's headers, with names in lower case.",
        "query" => "The request's query parameters.",
        "record" => "One record of a batch.",
        "metadata" => "What all the batch's records share.",
        "scheduledAt" => "The time of the tick, in RFC 3339.",
        "contentType" => "The media type of data.",
        "timestamp" => "The time of the call, in RFC 3339.",
        "data" => "The input itself: text, JSON or a file's contents.",
        "text" => "The same text as data.",
        "filePath" => "The file's name. The server never opens it.",
        _ => "Part of the trigger's output.",
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
