//! The `witgate` binary.

mod access;
mod author;
mod document;
mod survey;

use std::process::ExitCode;

use clap::Parser;

/// Judge every MCP tool call with WebAssembly policies.
#[derive(Parser)]
#[command(name = "witgate", version)]
enum Command {
    #[command(flatten)]
    Document(document::Command),
    #[command(flatten)]
    Author(author::Command),
    #[command(flatten)]
    Survey(survey::Command),
    #[command(flatten)]
    Access(access::Command),
}

fn main() -> anyhow::Result<ExitCode> {
    match Command::parse() {
        Command::Document(command) => document::run(command),
        Command::Author(command) => author::run(command),
        Command::Survey(command) => survey::run(command),
        Command::Access(command) => access::run(command),
    }
}
