//! `witgate login`.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use anyhow::Context;
use witgate_auth::Credentials;

use super::place::Place;
use super::print::{line, note};

#[derive(clap::Args)]
#[command(mut_arg("config", |arg| {
    arg.default_value("witgate.toml").help("The configuration that names the server")
}))]
pub struct Args {
    /// A server with an `oauth` table in the configuration
    server: String,
    #[command(flatten)]
    place: Place,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
    /// Erase the stored login instead
    #[arg(long, conflicts_with = "no_browser")]
    forget: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (ledger, server) = (args.place.open()?, &args.server);
    let config = ledger.config.context("name the configuration with -c")?;
    let (oauth, url, http) = config.oauth(server)?;
    let credentials = Credentials::new(&oauth, &config.base, server, &url, http, ledger.store)?;

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        if args.forget {
            let done = if credentials.forget().await? { "Erased the" } else { "There was no" };
            note(&format!("{done} login for {server} in {}.", ledger.name));
            return Ok(());
        }
        let failed = || format!("cannot sign in to {server}");
        let login = credentials.login().await.with_context(failed)?;
        note(&format!("To sign in to {server}, open this in a browser on this machine:"));
        line(login.url())?;
        if !args.no_browser && std::io::stdout().is_terminal() {
            open_browser(login.url());
        }
        login.finish().await.with_context(failed)?;
        note(&format!("Signed in to {server}. The tokens are in {}.", ledger.name));
        Ok(())
    })
}

/// The address is on the screen, so it does not matter if this fails.
fn open_browser(url: &str) {
    let mut opener = Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
    let _ =
        opener.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}
