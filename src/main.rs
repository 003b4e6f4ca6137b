//! The `flumen` binary: one subcommand a module.

mod agents;
mod arguments;
mod client;
mod data_dir;
mod dev;
mod mcp;
mod operator;
mod output;
mod serve;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "flumen", version, about, max_term_width = 100)]
#[command(after_help = "New here? Run `flumen dev`.")]
enum Command {
    /// Run a gateway, a worker and a private Redis on this machine
    Dev(Box<dev::Arguments>),
    /// Serve REST, MCP, triggers and the console
    Gateway(serve::gateway::Arguments),
    /// Carry out edits, runs and timers
    Worker(serve::worker::Arguments),
    /// Apply, check, test, deploy and export workflows
    Workflow(client::workflow::Arguments),
    /// Start, find, follow, retry and cancel runs
    Run(client::run::Arguments),
    /// Start a run for each record of a CSV, Excel, JSON Lines or JSON file
    Ingest(client::ingest::Arguments),
    /// List what was paid to members, newest first
    Ledger(client::ledger::Arguments),
    /// Manage tenants
    Tenant(operator::tenant::Arguments),
    /// Manage tenants' API keys
    Key(operator::key::Arguments),
    /// Show the workers, their load, the backlog, Redis's health and any unsafe setting
    Status(operator::status::Arguments),
    /// After an upgrade, start to use what the last release cannot read
    FinishUpgrade(operator::upgrade::Arguments),
    /// Serve MCP tools over stdio, for an assistant's client
    Mcp(mcp::Arguments),
    /// Manage assistants' access to a local `flumen dev`
    Agents(agents::Arguments),
    /// Print a shell's completion script
    Completions(client::completions::Arguments),
}

fn main() -> ExitCode {
    // The worker's sandbox children must begin with one thread and no settings.
    if std::env::args_os().nth(1).is_some_and(|argument| argument == "sandbox") {
        flumen_worker::sandbox::serve();
    }
    let command = arguments::parse();
    #[expect(deprecated, reason = "it lacks post-quantum key exchange, but builds with cc alone")]
    rustls::crypto::ring::default_provider().install_default().expect("none is installed yet");
    let threads = match &command {
        Command::Dev(arguments) => arguments.gateway.threads,
        Command::Gateway(arguments) => arguments.threads,
        Command::Worker(arguments) => arguments.threads,
        _ => serve::Threads::default(),
    };
    let system = actix_web::rt::System::with_tokio_rt(|| threads.runtime());
    system.block_on(run(command)).unwrap_or_else(|error| output::report(&error))
}

async fn run(command: Command) -> Result<ExitCode> {
    let done = match command {
        Command::Workflow(arguments) => return client::workflow::run(arguments).await,
        Command::Run(arguments) => return client::run::run(arguments).await,
        Command::Ingest(arguments) => return client::ingest::run(arguments).await,
        Command::Ledger(arguments) => client::ledger::run(arguments).await,
        Command::Completions(arguments) => client::completions::run(&arguments, Command::command()),
        Command::Dev(arguments) => dev::run(*arguments).await,
        Command::Gateway(arguments) => serve::gateway::run(arguments).await,
        Command::Worker(arguments) => serve::worker::run(arguments).await,
        Command::Tenant(arguments) => operator::tenant::run(arguments).await,
        Command::Key(arguments) => operator::key::run(arguments).await,
        Command::Status(arguments) => operator::status::run(arguments).await,
        Command::FinishUpgrade(arguments) => operator::upgrade::run(arguments).await,
        Command::Mcp(arguments) => mcp::run(arguments).await,
        Command::Agents(arguments) => agents::run(arguments).await,
    };
    done.map(|()| ExitCode::SUCCESS)
}
