//! Log lines, on standard error.
//!
//! Spans exist only while tracing is on, so an event about a run names `run_id` itself.

use std::fmt;
use std::io::{IsTerminal, stderr};

use tracing::{Event, Subscriber};
use tracing_subscriber::Layer as _;
use tracing_subscriber::filter::{FilterExt, LevelFilter, Targets, filter_fn};
use tracing_subscriber::fmt::format::{Format, Json, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use super::{Layer, traces, variable};
use flumen_model::protocol::{Error, Result};

const DEFAULT_LEVELS: &str = "warn,flumen=info";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogStyle {
    /// Plain on a terminal, else one JSON object a line.
    Auto,
    Plain,
}

pub(super) fn layer(style: LogStyle) -> Result<Layer> {
    let levels = variable("RUST_LOG").unwrap_or_else(|| DEFAULT_LEVELS.into());
    let levels: Targets = levels.parse().map_err(|error| {
        Error::internal(format!("RUST_LOG is not a list such as {DEFAULT_LEVELS}: {error}."))
    })?;
    // The MCP library's own warnings quote requests.
    let levels = levels.with_target("rmcp", LevelFilter::OFF);
    let filter = levels.and(filter_fn(|metadata| metadata.is_event()));
    let is_terminal = stderr().is_terminal();
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr).log_internal_errors(false);
    if style == LogStyle::Plain || is_terminal {
        let has_colour = is_terminal && variable("NO_COLOR").is_none();
        return Ok(lines.with_ansi(has_colour).with_target(false).with_filter(filter).boxed());
    }
    let json = tracing_subscriber::fmt::format().json().flatten_event(true);
    let json = json.with_current_span(false).with_span_list(false);
    Ok(lines.event_format(WithTraceIds(json)).with_filter(filter).boxed())
}

/// Adds `trace_id` and `span_id` to a JSON line that is written inside a trace.
struct WithTraceIds(Format<Json>);

impl<Spans, Fields> FormatEvent<Spans, Fields> for WithTraceIds
where
    Spans: Subscriber + for<'span> LookupSpan<'span>,
    Fields: for<'writer> FormatFields<'writer> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, Spans, Fields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let Some(span) = traces::current_span() else {
            return self.0.format_event(context, writer, event);
        };
        let mut line = String::new();
        self.0.format_event(context, Writer::new(&mut line), event)?;
        let unclosed = line.trim_end().strip_suffix('}').ok_or(fmt::Error)?;
        let (trace_id, span_id) = (span.trace_id(), span.span_id());
        writeln!(writer, r#"{unclosed},"trace_id":"{trace_id}","span_id":"{span_id}"}}"#)
    }
}
