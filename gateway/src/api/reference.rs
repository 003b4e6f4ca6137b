//! Operations and the catalog as a page of the manual.

use flumen_model::workflow::catalog::{self, TypeEntry};
use serde_json::Value;

use super::{openapi, other_routes};
use crate::auth::join_permissions;
use crate::operations::arguments::IDEMPOTENCY_KEY;
use crate::operations::operation::{Effect, Entry, Toolset};
use crate::operations::table::SECTIONS;
use crate::paths::BUILDER;

/// The text of `docs/reference.md`.
pub fn reference() -> String {
    let mut blocks = vec![format!(
        "# Reference\n\n\
         Every operation, route, step type and trigger type. [api.md](api.md) has the rules that they \
         share, and a gateway's `/openapi.json` has their results too. This page is made from the \
         code: `UPDATE_DOCS=1 cargo test --test it api::reference` writes it again.\n\n\
         `B` stands for `{BUILDER}`. Arguments that are not in the path go in a JSON body, or in the query \
         for GET and DELETE. Those in bold are required. Every write also takes `{IDEMPOTENCY_KEY}`."
    )];
    for section in SECTIONS.iter() {
        blocks.push(format!("## {}", section.title));
        blocks.extend(section.operations.iter().copied().flat_map(operation));
    }
    blocks.extend(["## Triggers and endpoints".into(), routes()]);
    for (title, entries) in
        [("Step types", catalog::node_types()), ("Trigger types", catalog::trigger_types())]
    {
        blocks.push(format!("## {title}"));
        blocks.extend(entries.iter().flat_map(type_entry));
    }
    blocks.join("\n\n") + "\n"
}

fn operation(operation: &Entry) -> Vec<String> {
    let effect = match operation.effect {
        Effect::ReadOnly => "Read-only",
        Effect::Write => "A write",
        Effect::Destructive => "Destructive",
    };
    let tool = match operation.toolset {
        Toolset::Builder => "an MCP tool",
        Toolset::Full => "an MCP tool with `?toolset=full`",
        Toolset::RestOnly => "REST only",
    };
    let (method, path) = (&operation.method, operation.path.replace(BUILDER, "B"));
    let permissions = join_permissions(operation.permissions, "` or `");
    let mut blocks = vec![
        format!("### `{}`", operation.name),
        format!("`{method} {path}`. {effect}; needs `{permissions}`; {tool}."),
        operation.description.into(),
    ];
    blocks.extend(table("Argument", operation.input_schema()));
    blocks.extend(
        operation
            .csv_columns
            .map(|_| "Over REST, `format=csv` streams every match as a file.".into()),
    );
    blocks
}

fn routes() -> String {
    let row = |route: other_routes::OtherRoute| {
        let (path, key) = (route.path.replace(BUILDER, "B"), route.key.unwrap_or("none"));
        format!("\n| `{} {path}` | {key} | {} |", route.method, route.description)
    };
    let rows: String = other_routes::all(&mut openapi::generator()).into_iter().map(row).collect();
    format!("| Route | Key | Does |\n|---|---|---|{rows}")
}

fn type_entry(entry: &TypeEntry) -> Vec<String> {
    let mut blocks = vec![format!("### `{}`", entry.name), entry.description.into()];
    blocks.extend(table("Option", &entry.schema));
    blocks.extend(entry.branch_schema.as_ref().and_then(|schema| table("Branch field", schema)));
    blocks.push(format!("```json\n{:#}\n```", entry.example));
    blocks
}

fn table(heading: &str, schema: &Value) -> Option<String> {
    let rows = rows("", schema);
    (!rows.is_empty()).then(|| format!("| {heading} | Type | Meaning |\n|---|---|---|{rows}"))
}

/// One row for each property, at any depth.
fn rows(parent: &str, schema: &Value) -> String {
    let properties = schema["properties"].as_object().into_iter().flatten();
    let row = |(name, property): (&String, &Value)| {
        let is_required = list(&schema["required"]).any(|required| required == name);
        let emphasis = if is_required { "**" } else { "" };
        let mut meaning = property["description"]
            .as_str()
            .unwrap_or_default()
            .replace('\n', " ")
            .replace('|', "\\|");
        if let Some(default) = property.get("default") {
            meaning = format!("{meaning} Default: `{default}`.");
        }
        let path = format!("{parent}{name}");
        let mut rows = format!(
            "\n| {emphasis}`{path}`{emphasis} | {} | {} |",
            types(property).join(", "),
            meaning.trim()
        );
        for (step, inner) in [(".", property), ("[].", &property["items"])] {
            rows.extend(choices(inner).map(|choice| self::rows(&format!("{path}{step}"), choice)));
        }
        rows
    };
    properties.filter(|(name, _)| *name != IDEMPOTENCY_KEY).map(row).collect()
}

/// The values that a schema lists, else its types.
fn types(schema: &Value) -> Vec<String> {
    let describe = |choice: &Value| {
        let values = list(&choice["enum"]).chain(choice.get("const")).filter_map(Value::as_str);
        let values: Vec<_> = values.map(|value| format!("`{value}`")).collect();
        let types = list(&choice["type"]).chain([&choice["type"]]).filter_map(Value::as_str);
        if values.is_empty() {
            types.filter(|name| *name != "null").map(Into::into).collect()
        } else {
            values
        }
    };
    let mut types: Vec<String> = choices(schema).flat_map(describe).collect();
    types.dedup();
    if types.is_empty() { vec!["any".into()] } else { types }
}

fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    [schema].into_iter().chain(list(&schema["anyOf"])).chain(list(&schema["oneOf"]))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
