//! `witgate user`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use witgate_gateway::{Role, User, Users};

use crate::access::place::Place;
use crate::access::print::{line, note, table, time};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a user and print their token, which is shown only this once
    Add {
        /// What the audit log calls them
        name: String,
        /// admin, policy-manager or viewer
        #[arg(long)]
        role: Role,
    },
    /// List the users
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a user; their token ends at once
    Revoke {
        /// The user
        name: String,
    },
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let ledger = self.place.open()?;
        let (users, within) = (Users::new(ledger.store), format!("in {}", ledger.name));
        match self.action {
            Action::Add { name, role } => {
                let token = users.add(&name, role).context(within.clone())?;
                writeln!(std::io::stdout(), "{token}")
                    .context("the token was not printed; revoke the user and add them again")?;
                note(&format!("Added {name} {within}. Their token is not shown again."));
            }
            Action::Revoke { name } => {
                users.revoke(&name).context(within.clone())?;
                note(&format!("Revoked {name} {within}."));
            }
            Action::List { json } => {
                let row = |it: User| [it.name, it.role.to_string(), time(it.created_ms)];
                line(&match users.list()? {
                    all if json => serde_json::to_string_pretty(&all)?,
                    all if all.is_empty() => format!("There are no users {within}."),
                    all => table(["USER", "ROLE", "ADDED"], all.into_iter().map(row)),
                })?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
