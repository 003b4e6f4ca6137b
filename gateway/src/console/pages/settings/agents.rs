//! Whether agents may run workflows, and how each MCP client connects to this gateway.

use actix_web::HttpResponse;
use flumen_model::protocol::{Permission, Result};
use maud::{Markup, html};
use serde_json::json;

use super::tabs;
use crate::console::components::widgets::{choices, copyable};
use crate::console::paths::KEYS;
use crate::console::request::PageRequest;
use crate::operations::arguments::NoArguments;
use crate::operations::tenant::{Changes, GET_TENANT, UPDATE_TENANT};
use crate::paths;

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    let builds = request.field("tools") != Some("run");
    let permission = if builds { Permission::WorkflowBuilder } else { Permission::AgentRunner };
    let content = html! {
        div.split {
            section.card.padded.stack {
                header.spread {
                    h2 { "Connect an agent" }
                    (choices(request, "tools", &[("", "To build workflows"), ("run", "To run them")]))
                }
                p.muted { "In place of " code { "YOUR_KEY" } ", put " a href=(KEYS) { "a key" } " that has the " code { (permission) } " permission." }
                @for (client, instruction, setup) in setups(request, builds) {
                    section { h3 { (client) } p.hint { (instruction) } (copyable(&format!("the set-up for {client}"), &setup)) }
                }
            }
            aside.card.padded.stack {
                (access(request).await)
                section {
                    h2 { "On your own machine" }
                    p.muted { "Beside " code { "flumen dev" } ", this prints set-ups that hold no key." }
                    (copyable("the command", if builds { "flumen agents connect --builder" } else { "flumen agents connect" }))
                }
            }
        }
    };
    Ok(tabs::page(request, None, Ok(content)))
}

async fn access(request: &PageRequest) -> Markup {
    let tenant = request.call(&GET_TENANT, || Ok(NoArguments {})).await;
    html! {
        form.stack.loose method="post" {
            h2 { "Workflows as tools" }
            @match tenant {
                Ok(tenant) if tenant.settings.agents_enabled => {
                    p.muted { span.badge.dotted.succeeded { "on" } " Agents can run the workflows that are deployed and exposed." }
                    button name="enabled" value="false" { "Turn off" }
                }
                Ok(_) => {
                    p.muted { span.badge.dotted { "off" } " Agents cannot run any workflow as a tool, even an exposed one." }
                    button.primary name="enabled" value="true" { "Turn on" }
                }
                Err(error) => p.notice { (error.message) },
            }
        }
    }
}

/// Each client's name, where its set-up goes, and the set-up.
fn setups(request: &PageRequest, builds: bool) -> [(&'static str, &'static str, String); 5] {
    let (name, path, arguments) = match builds {
        true => ("flumen-builder", paths::BUILDER_MCP, json!(["mcp", "--builder"])),
        false => ("flumen", paths::AGENTS_MCP, json!(["mcp"])),
    };
    let (url, headers) = (request.gateway.url(path), json!({ "Authorization": "Bearer YOUR_KEY" }));
    let environment =
        json!({ "FLUMEN_URL": request.gateway.url(""), "FLUMEN_API_KEY": "YOUR_KEY" });
    let file = |list: &str, server| format!("{:#}", json!({ list: { name: server } }));
    [
        (
            "Claude Code",
            "Run this, then start a new session.",
            format!(
                "claude mcp add --transport http {name} {url} --header 'Authorization: Bearer YOUR_KEY'"
            ),
        ),
        (
            "Claude Desktop",
            "Merge this into claude_desktop_config.json, with the full path of flumen as the command.",
            file(
                "mcpServers",
                json!({ "command": "flumen", "args": arguments, "env": environment }),
            ),
        ),
        (
            "Cursor",
            "Merge this into ~/.cursor/mcp.json.",
            file("mcpServers", json!({ "url": url, "headers": headers })),
        ),
        (
            "VS Code",
            "Merge this into the file that \"MCP: Open User Configuration\" opens.",
            file("servers", json!({ "type": "http", "url": url, "headers": headers })),
        ),
        (
            "Codex",
            "Run this, and keep the variable set wherever Codex starts.",
            format!(
                "export FLUMEN_API_KEY=YOUR_KEY\ncodex mcp add {name} --url {url} --bearer-token-env-var FLUMEN_API_KEY"
            ),
        ),
    ]
}

pub async fn switch(request: &PageRequest) -> Result<HttpResponse> {
    let changes = Changes { agents_enabled: Some(request.field("enabled") == Some("true")) };
    request.call(&UPDATE_TENANT, || Ok(changes)).await?;
    Ok(tabs::finished(request))
}
