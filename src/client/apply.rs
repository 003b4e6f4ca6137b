//! `flumen workflow apply`: makes the workflow with a file's name match that file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use flumen_model::protocol::WorkflowId;
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{Api, WORKFLOWS, decode, workflow_path};
use super::{Common, document, outline};
use crate::output::{self, inline};

#[derive(Args)]
pub struct Arguments {
    /// A definition or an export, in JSON or YAML; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Change this workflow, whatever its name is now
    #[arg(long, value_name = "WORKFLOW")]
    to: Option<String>,
    /// Deploy it too, unless it is deployed
    #[arg(long)]
    deploy: bool,
}

struct Source<'a> {
    file: &'a Path,
    name: String,
    document: Value,
}

pub async fn run(api: &Api, common: &Common, arguments: Arguments) -> Result<()> {
    let Arguments { files, to, deploy } = arguments;
    ensure!(to.is_none() || files.len() == 1, "--to names one workflow, so give one file.");
    let mut sources = Vec::<Source>::new();
    for file in &files {
        let source = read(file).with_context(|| inline(file.display()))?;
        if let Some(twin) = sources.iter().find(|earlier| earlier.name == source.name) {
            let (first, second) = (twin.file.display(), file.display());
            bail!("{first} and {second} both name the workflow {:?}.", source.name);
        }
        sources.push(source);
    }
    for source in sources {
        let in_file = || inline(source.file.display());
        let target = match &to {
            Some(workflow) => Some(api.workflow(workflow).await?),
            None => api.workflow_named(&source.name).await?,
        };
        let mut report = save(api, target, &source.document).await.with_context(in_file)?;
        // Whatever fails from here on, a minted key must be shown: there is no second chance.
        let finished = finish(api, &mut report, &source.document, deploy).await;
        common.show(&report, |report| print(&report))?;
        finished.with_context(in_file)?;
    }
    Ok(())
}

fn read(file: &Path) -> Result<Source<'_>> {
    let document = document::read(file)?;
    ensure!(document.is_object(), "It is not one workflow: an object with a name and steps.");
    let name = document["name"].as_str().map(str::to_owned);
    let name = name.context("It needs a `name`, as text, by which to find its workflow.")?;
    Ok(Source { file, name, document })
}

/// Gives the workflow, with `result` and `changes`.
async fn save(api: &Api, target: Option<WorkflowId>, document: &Value) -> Result<Value> {
    let body = json!({ "document": document });
    let saved = match target {
        Some(id) => api.write(Method::PUT, &workflow_path(id, ""), &body, None).await?,
        None => api.post(&format!("{WORKFLOWS}/import"), &body).await?,
    };
    let mut workflow: flumen_model::workflow::Object = decode(&saved)?;
    let result = match workflow.shift_remove("changed").and_then(|changed| changed.as_bool()) {
        None => "created",
        Some(true) => "updated",
        Some(false) => "unchanged",
    };
    workflow.entry("changes").or_insert(json!([]));
    workflow.insert("result".into(), result.into());
    Ok(workflow.into())
}

async fn finish(api: &Api, report: &mut Value, document: &Value, deploy: bool) -> Result<()> {
    let id = decode(&report["id"])?;
    // An import never exposes a workflow to agents, so the file's setting is applied afterwards.
    if report["result"] == "created" && document["settings"].get("exposeToAgents").is_some() {
        let mut exposed = save(api, Some(id), document).await?;
        for field in ["revision", "settings", "toolName"] {
            report[field] = exposed[field].take();
        }
    }
    let mut checked = if deploy && report["status"] != "deployed" {
        let revision = json!({ "revision": report["revision"] });
        let deployed = api.post(&workflow_path(id, "/deploy"), &revision).await?;
        for field in ["revision", "status"] {
            report[field] = deployed[field].clone();
        }
        deployed
    } else {
        api.post(&workflow_path(id, "/validate"), &json!({})).await?
    };
    report["warnings"] = checked.get_mut("warnings").map(Value::take).unwrap_or_default();
    Ok(())
}

fn print(report: &Value) -> Result<()> {
    let text = |value: &Value| inline(value.as_str().unwrap_or_default());
    let [name, result, status, id] = ["name", "result", "status", "id"].map(|it| text(&report[it]));
    output::print(format_args!(
        "{name}: {result}, {status}, revision {} ({id})",
        report["revision"]
    ))?;
    for change in report["changes"].as_array().into_iter().flatten() {
        output::print(format_args!("  {}", text(change)))?;
    }
    let (url, key) = (&report["trigger"]["url"], &report["trigger"]["options"]["key"]);
    if url.is_string() && (key.is_string() || result == "created") {
        output::print(format_args!("  URL: {}", text(url)))?;
    }
    if key.is_string() {
        output::print(format_args!("  Webhook key, shown only now: {}", text(key)))?;
    }
    outline::note_warnings(&report["warnings"])
}
