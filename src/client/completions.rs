//! `flumen completions`.

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;

use crate::output;

#[derive(Args)]
pub struct Arguments {
    shell: Shell,
}

pub fn run(arguments: &Arguments, mut command: Command) -> Result<()> {
    // The generator panics if a write fails, as one does when the reader has gone.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "flumen", &mut script);
    output::print(String::from_utf8(script)?.trim_end())
}
