//! Reads flags and environment variables. An error names both forms of a setting, and never shows a
//! secret.

use std::error::Error as _;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, Command, Error, Parser};

const PREFIX: &str = "FLUMEN_";
/// Catches a slip of a letter or two, and leaves alone what Kubernetes sets for a service
/// named flumen, such as `FLUMEN_PORT`.
const MISSPELLING_SIMILARITY: f64 = 0.8;

pub fn parse<T: Parser>() -> T {
    let mut command = T::command();
    command.build();
    let flags = flags(&command);
    let parsed = T::try_parse().map_err(|error| name_setting(&error, &flags).unwrap_or(error));
    let checked = parsed.and_then(|parsed| misspelt_variable(&flags).map_or(Ok(parsed), Err));
    checked.unwrap_or_else(|error| error.exit())
}

/// The variables of the command and of all its subcommands.
fn flags(command: &Command) -> Vec<&Arg> {
    command.get_arguments().chain(command.get_subcommands().flat_map(flags)).collect()
}

/// Clap names only the flag, even for a value from the environment, and repeats the value.
fn name_setting(error: &Error, flags: &[&Arg]) -> Option<Error> {
    let shown = error.get(ContextKind::InvalidArg)?.to_string();
    let flag = flags.iter().find(|flag| flag.get_env().is_some() && flag.to_string() == shown)?;
    let reason = match (error.kind(), error.get(ContextKind::ValidValue)) {
        (ErrorKind::ValueValidation, _) => error.source()?.to_string(),
        (ErrorKind::InvalidValue, Some(choices)) if !choices.to_string().is_empty() => {
            format!("write one of {choices}")
        }
        (ErrorKind::InvalidValue, _) => "it is empty".into(),
        _ => return None,
    };
    let (long, variable) = (flag.get_long()?, flag.get_env()?.display());
    let message = format!("invalid value for '--{long}' ({variable}): {reason}\n");
    Some(Error::raw(ErrorKind::ValueValidation, message))
}

fn misspelt_variable(flags: &[&Arg]) -> Option<Error> {
    let known: Vec<_> =
        flags.iter().filter_map(|flag| flag.get_env()?.to_str()?.strip_prefix(PREFIX)).collect();
    std::env::vars_os().find_map(|(name, _)| {
        let name = name.to_str()?.strip_prefix(PREFIX).filter(|name| !known.contains(name))?;
        let scored = known.iter().map(|it| (strsim::normalized_damerau_levenshtein(name, it), it));
        let (similarity, nearest) = scored.max_by(|left, right| left.0.total_cmp(&right.0))?;
        let message = format!("{PREFIX}{name} is not a setting; did you mean {PREFIX}{nearest}?\n");
        (similarity >= MISSPELLING_SIMILARITY)
            .then(|| Error::raw(ErrorKind::UnknownArgument, message))
    })
}
