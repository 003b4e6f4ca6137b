//! `flumen ingest`.
//!
//! The file goes whole and untouched, so the gateway reads it as it would from anyone, and names
//! the batch by the same hash each time. That makes sending it again the way to resume.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use flumen_model::protocol::{ErrorCode, WorkflowId};
use flumen_store::Counts;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, Method};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, decode, has_error_code};
use super::{Common, document, follow, verdict};
use crate::output::{self, inline};

const BLOCK: u64 = 64 * 1024;
/// More would push the summary off the screen.
const MOST_REJECTIONS_SHOWN: usize = 50;

#[derive(Args)]
pub struct Arguments {
    /// CSV, JSON Lines or JSON, gzipped or not, or an .xlsx workbook; - is standard input
    file: PathBuf,
    /// The id or exact name of a workflow with an event-ingest trigger
    #[arg(long, short)]
    workflow: String,
    /// Names the batch [default: the id in a JSON message, or else the file's hash]
    #[arg(long, value_name = "ID")]
    batch_id: Option<String>,
    /// Resume each record whose run failed, with what this file says of it
    #[arg(long)]
    redo_failed: bool,
    /// With --redo-failed, also resume the records that could be paid twice
    #[arg(long, requires = "redo_failed")]
    force: bool,
    /// The file's encoding if it is not Unicode, such as windows-1250 [default: a guess]
    #[arg(long, value_name = "NAME")]
    charset: Option<String>,
    /// Wait until every run of the batch has ended; exits with 3 unless all succeed
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    batch_id: String,
    accepted: u64,
    duplicates: u64,
    redone: Option<u64>,
    rejected: Vec<Rejection>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Rejection {
    index: u64,
    line: Option<u64>,
    reason: String,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let (api, is_json) = (arguments.common.connect()?, arguments.common.json);
    let in_file = || inline(arguments.file.display());
    let workflow = api.workflow(&arguments.workflow).await?;
    let mut answer = upload(&api, workflow, &arguments).await.with_context(in_file)?;
    let receipt: Receipt = decode(&answer)?;
    if !is_json {
        print_receipt(&receipt)?;
    }
    let mut is_good = receipt.rejected.is_empty();
    if arguments.wait {
        let counts = wait(&api, workflow, &receipt).await?;
        is_good &= counts.succeeded == counts.finished();
        answer["counts"] = json!(counts);
        if !is_json {
            print_counts(&counts, workflow, &receipt.batch_id)?;
        }
    }
    if is_json {
        output::print_json(&answer)?;
    }
    Ok(verdict(is_good))
}

async fn upload(api: &Api, workflow: WorkflowId, arguments: &Arguments) -> Result<Value> {
    let copy = snapshot(&arguments.file)?;
    let size = copy.metadata()?.len();
    let bar = progress("Sending {wide_bar} {bytes}/{total_bytes} {elapsed}", size)?;
    let redo = arguments.redo_failed.then_some("failed");
    let query = [
        ("batchId", arguments.batch_id.as_deref()),
        ("redo", redo),
        ("force", arguments.force.then_some("true")),
    ];
    let charset = arguments.charset.as_ref().map(|name| format!("; charset={name}"));
    let media_type = format!("application/octet-stream{}", charset.unwrap_or_default());
    api.send(|| {
        let request = api.request(Method::POST, &format!("/v1/ingest/{workflow}")).query(&query);
        let request = request.header(CONTENT_TYPE, &media_type).header(CONTENT_LENGTH, size);
        Ok(request.body(body(copy.try_clone()?, size, bar.clone())))
    })
    .await
}

/// Every try must send the same bytes, even from a pipe or from a file that is being written.
fn snapshot(path: &Path) -> Result<File> {
    let mut source = document::open(path)?;
    let mut copy = tempfile::tempfile().context("Cannot make a temporary file (TMPDIR)")?;
    io::copy(&mut source, &mut copy).context("Cannot copy it to a temporary file")?;
    Ok(copy)
}

/// Reads by position, because the last try may still be reading too.
fn body(file: File, size: u64, bar: ProgressBar) -> Body {
    let blocks = (0..size.div_ceil(BLOCK)).map(move |index| {
        let start = index * BLOCK;
        let mut block = vec![0; BLOCK.min(size - start) as usize];
        bar.set_position(start + block.len() as u64);
        file.read_exact_at(&mut block, start).map(|()| block)
    });
    Body::wrap_stream(futures::stream::iter(blocks))
}

async fn wait(api: &Api, workflow: WorkflowId, receipt: &Receipt) -> Result<Counts> {
    let bar = progress("Running {wide_bar} {human_pos}/{human_len} {msg}", receipt.accepted)?;
    let ended = follow::batch(api, workflow, &receipt.batch_id, |counts| {
        bar.set_length(counts.finished() + counts.unfinished());
        bar.set_position(counts.finished());
        bar.set_message(format!("({} failed, {} waiting)", counts.failed, counts.waiting));
    });
    match ended.await {
        // Each record was rejected, or repeats one of another batch.
        Err(error) if receipt.accepted == 0 && has_error_code(&error, ErrorCode::NotFound) => {
            Ok(Counts::default())
        }
        ended => ended,
    }
}

/// On standard error, and only if that is a terminal.
fn progress(template: &str, length: u64) -> Result<ProgressBar> {
    let bar = ProgressBar::new(length).with_style(ProgressStyle::with_template(template)?);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

fn print_receipt(receipt: &Receipt) -> Result<()> {
    let Receipt { batch_id, accepted, duplicates, redone, rejected, warnings } = receipt;
    warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    if accepted + duplicates == 0 && rejected.is_empty() {
        output::note("warning: The file has no records.");
    }
    for Rejection { index, line, reason } in rejected.iter().take(MOST_REJECTIONS_SHOWN) {
        let place = line.map_or(format!("record {}", index + 1), |line| format!("line {line}"));
        output::print(format_args!("Rejected {place}: {}", inline(reason)))?;
    }
    if let more @ 1.. = rejected.len().saturating_sub(MOST_REJECTIONS_SHOWN) {
        output::print(format_args!("And {more} more, which --json lists."))?;
    }
    let redone = redone.map(|count| format!(" ({count} redone)")).unwrap_or_default();
    output::print(format_args!(
        "Batch {}: {accepted} accepted{redone}, {duplicates} duplicates, {} rejected.",
        inline(batch_id),
        rejected.len()
    ))?;
    if !rejected.is_empty() {
        output::note(format_args!(
            "Mend the file and send it with --batch-id {}, or the records that were accepted may \
             run again.",
            shlex::try_quote(batch_id)?
        ));
    }
    Ok(())
}

fn print_counts(counts: &Counts, workflow: WorkflowId, batch_id: &str) -> Result<()> {
    let Counts { succeeded, failed, cancelled, .. } = counts;
    output::print(format_args!("{succeeded} succeeded, {failed} failed, {cancelled} cancelled."))?;
    if *failed > 0 {
        output::note(format_args!(
            "See why: flumen run list {workflow} --status failed --batch-id {}",
            shlex::try_quote(batch_id)?
        ));
    }
    Ok(())
}
