//! Operations as an OpenAPI 3.1 document.

use std::sync::LazyLock;

use actix_web::HttpResponse;
use actix_web::http::Method;
use flumen_model::protocol::Error;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::csv_export::FORMAT_DESCRIPTION;
use super::openapi_parts::{idempotency_header, json_content, parameter};
use super::other_routes;
use crate::auth::join_permissions;
use crate::operations::operation::{Effect, Entry};
use crate::operations::table::SECTIONS;
use crate::routes::{Routes, path_parameters};
use crate::state::{Gateway, State};

pub(super) fn routes(routes: &mut Routes) {
    let serve = |gateway: State| async move { HttpResponse::Ok().json(document(&gateway)) };
    routes.add(Method::GET, "/openapi.json", serve);
}

pub(crate) fn document(gateway: &Gateway) -> Value {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(build);
    let mut document = DOCUMENT.clone();
    document["servers"] = json!([{ "url": gateway.url("") }]);
    document
}

fn build() -> Value {
    let mut generator = generator();
    let mut paths = json!({});
    let mut add = |method: &Method, path: &str, mut entry: Value| {
        entry["responses"]["default"] = json!({ "$ref": "#/components/responses/Error" });
        paths[path][method.as_str().to_lowercase()] = entry;
    };
    for section in SECTIONS.iter() {
        for operation in &section.operations {
            add(
                &operation.method,
                operation.path,
                describe(operation, section.title, &mut generator),
            );
        }
    }
    for route in other_routes::all(&mut generator) {
        add(&route.method, route.path, route.describe());
    }
    let error = json_content(
        "The error object. 429 and 503 come with `Retry-After`.",
        generator.subschema_for::<Error>(),
    );
    let mut schemas = generator.take_definitions(true);
    schemas.insert("Credential".into(), json!({
        "description": "Its text when it is minted, and the marker ever after.",
        "anyOf": [{ "type": "string" }, { "const": flumen_model::workflow::credentials::marker() }],
    }));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Flumen",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A durable workflow engine. Each operation whose id begins with `rai_` is also an MCP tool of that name.",
        },
        "servers": [],
        "security": [{ "bearer": [] }, { "apiKey": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "bearer": { "type": "http", "scheme": "bearer" },
                "apiKey": { "type": "apiKey", "in": "header", "name": "x-api-key" },
            },
            "responses": { "Error": error },
            "schemas": schemas,
        },
    })
}

pub(super) fn generator() -> SchemaGenerator {
    let settings = SchemaSettings::draft2020_12();
    settings
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator()
}

fn describe(operation: &Entry, tag: &str, generator: &mut SchemaGenerator) -> Value {
    let permissions = join_permissions(operation.permissions, "` or `");
    let mut entry = json!({
        "operationId": operation.name,
        "tags": [tag],
        "description": format!("{}\n\nPermission: `{permissions}`.", operation.description),
        "responses": { "200": json_content("Done.", (operation.describe_result)(generator)) },
    });

    let schema = deny_unknown_keys(operation.input_schema());
    let mut arguments = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required = schema["required"].as_array().cloned().unwrap_or_default();
    let mut parameters = Vec::new();
    for name in path_parameters(operation.path) {
        required.retain(|other| other != name);
        parameters.push(parameter("path", name, arguments.shift_remove(name).unwrap_or_default()));
    }
    if operation.effect != Effect::ReadOnly {
        parameters.push(idempotency_header());
    }
    if operation.csv_columns.is_some() {
        let format =
            json!({ "type": "string", "enum": ["json", "csv"], "description": FORMAT_DESCRIPTION });
        arguments.insert("format".into(), format);
        entry["responses"]["200"]["content"]["text/csv"] =
            json!({ "schema": { "type": "string" } });
    }
    if operation.takes_body() {
        entry["requestBody"] = request_body(arguments, required);
    } else {
        parameters
            .extend(arguments.into_iter().map(|(name, schema)| parameter("query", &name, schema)));
    }
    entry["parameters"] = parameters.into();
    entry
}

/// States in the schema what the argument check assumes: no undeclared keys, at any depth.
fn deny_unknown_keys(schema: &Value) -> Value {
    let mut schema = Schema::try_from(schema.clone()).unwrap_or_default();
    let close = |schema: &mut Schema| {
        if schema.get("properties").is_some() && schema.get("additionalProperties").is_none() {
            schema.insert("additionalProperties".into(), false.into());
        }
    };
    RecursiveTransform(close).transform(&mut schema);
    schema.to_value()
}

fn request_body(properties: Map<String, Value>, required: Vec<Value>) -> Value {
    let is_required = !required.is_empty();
    let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
    json!({ "required": is_required, "content": { "application/json": { "schema": schema } } })
}
