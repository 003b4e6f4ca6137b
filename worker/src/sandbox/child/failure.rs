//! Says why a call failed, in words that its author can act on.

use flumen_model::limits::describe_excess;
use flumen_model::protocol::{StepError, StepErrorCode};
use rquickjs::{Coerced, Ctx, Object, Value};

use super::realm::FILE;
use super::values::text;
use crate::excerpt::excerpt;
use crate::sandbox::wire::Setup;

const MESSAGE_BYTES: usize = 2000;

const NO_NETWORK: &str = "Code has no network: make the request in an http step and pass its \
                          output in through `inputs`.";
const NO_IMPORTS: &str = "Code cannot import or require anything: put all of it in one source. \
                          URL, TextEncoder, crypto and the like are globals.";
const NO_TIMERS: &str = "Code has no timers: to wait, use a delay step.";
const NO_ENVIRONMENT: &str = "Code has no environment: pass values in through `inputs`, such as \
                              {{secrets.NAME}}.";
const NO_BUFFER: &str = "Use Uint8Array with TextEncoder and TextDecoder, or atob and btoa.";
const NO_LOCALES: &str = "Code has no locales or time zones: use toFixed, toISOString and the \
                          getUTC methods.";
const LONG_INTEGERS: &str = "An input beyond 2^53 arrives as a BigInt: convert with BigInt(x), \
                             Number(x) or String(x).";
const EXPORT: &str = "The source must export a function named code: \
                      `export const code = async (inputs) => { … }`.";

/// What to add to a message that contains the text on the left.
const ADVICE: &[(&str, &str)] = &[
    (": fetch is not defined", NO_NETWORK),
    (": XMLHttpRequest is not defined", NO_NETWORK),
    (": require is not defined", NO_IMPORTS),
    (": could not load module", NO_IMPORTS),
    (": setTimeout is not defined", NO_TIMERS),
    (": setInterval is not defined", NO_TIMERS),
    (": process is not defined", NO_ENVIRONMENT),
    (": Buffer is not defined", NO_BUFFER),
    (": Intl is not defined", NO_LOCALES),
    (" takes no locale options", NO_LOCALES),
    (": module is not defined", EXPORT),
    (": exports is not defined", EXPORT),
    (": return not in a function", EXPORT),
    (": cannot convert BigInt to number", LONG_INTEGERS),
];

pub(super) enum Failure {
    /// For an exception, the value is still in the context.
    Engine(rquickjs::Error),
    NoExport,
    NeverSettles,
    OutputTooLarge,
    OutputTooDeep,
    OutputCircular,
    OutputUnawaited,
    IntegerTooLong,
}

impl From<rquickjs::Error> for Failure {
    fn from(error: rquickjs::Error) -> Self {
        Self::Engine(error)
    }
}

impl Failure {
    pub fn describe(self, ctx: &Ctx<'_>, setup: &Setup) -> StepError {
        let over = |subject, limit, value: String| {
            StepError::new(StepErrorCode::LimitExceeded, describe_excess(subject, limit, value))
        };
        match self {
            Self::Engine(rquickjs::Error::Exception) => code_error(&describe_thrown(&ctx.catch())),
            Self::Engine(error) => code_error(&error.to_string()),
            Self::NoExport => code_error(EXPORT),
            Self::NeverSettles => code_error(
                "The code waits for a promise that never settles. Code has no timers or I/O, so \
                 only the code itself can resolve one.",
            ),
            Self::OutputTooLarge => {
                over("The code's output", "maxStepOutput", format!("{} bytes", setup.max_output))
            }
            Self::OutputTooDeep => over(
                "The nesting of the code's output",
                "maxJsonDepth",
                setup.max_depth.to_string(),
            ),
            Self::OutputCircular => {
                code_error("The code returned a circular value, which JSON cannot hold.")
            }
            Self::OutputUnawaited => code_error(
                "The code's output holds a promise. Await it, or a list of them with Promise.all.",
            ),
            Self::IntegerTooLong => code_error(
                "The code returned a BigInt that does not fit in 64 bits. Return it as text, \
                 with String(value).",
            ),
        }
    }
}

pub(super) fn code_error(message: &str) -> StepError {
    StepError::new(StepErrorCode::CodeError, message)
}

pub(super) fn describe_compile_error(thrown: &Value<'_>) -> String {
    let position = position_of(thrown).map(|(line, column)| match column {
        Some(column) => format!("line {line}, column {column}"),
        None => format!("line {line}"),
    });
    describe_at(thrown, position)
}

fn describe_thrown(thrown: &Value<'_>) -> String {
    describe_at(thrown, position_of(thrown).map(|(line, _)| format!("line {line}")))
}

fn describe_at(thrown: &Value<'_>, position: Option<String>) -> String {
    let summary = summarise(thrown).unwrap_or_else(|| "The code threw a value.".into());
    let mut message = excerpt(&summary, MESSAGE_BYTES).into_owned();
    if let Some(position) = position {
        message += &format!(" ({position})");
    }
    if let Some((_, advice)) = ADVICE.iter().find(|(sign, _)| summary.contains(sign)) {
        message += &format!(". {advice}");
    }
    message
}

fn summarise(thrown: &Value<'_>) -> Option<String> {
    // To the engine, a DOMException is no Error.
    let is_error = thrown.as_object().is_some_and(|it| it.contains_key("stack").unwrap_or(false));
    let as_json = (thrown.is_object() && !is_error)
        .then(|| thrown.ctx().json_stringify(thrown).ok().flatten())
        .flatten();
    let shown = as_json.or_else(|| Some(thrown.get::<Coerced<rquickjs::String>>().ok()?.0))?;
    let prefix = if is_error { "" } else { "The code threw " };
    Some(format!("{prefix}{}", text(shown).ok()?))
}

/// The line and column of the innermost stack frame in the tenant's source, skipping the
/// constructors of the error's class.
fn position_of(thrown: &Value<'_>) -> Option<(u32, Option<u32>)> {
    let error = thrown.as_object()?;
    let stack = text(error.get("stack").ok()?).ok()?;
    let class =
        error.get::<_, Object>("constructor").and_then(|class| class.get::<_, String>("name"));
    let callers =
        class.ok().and_then(|name| stack.split_once(&format!("at {name} ("))?.1.split_once('\n'));
    let (_, position) =
        callers.map_or(&*stack, |(_, callers)| callers).split_once(&format!("{FILE}:"))?;
    let mut numbers = position.split(|character: char| !character.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next().and_then(Result::ok)))
}
