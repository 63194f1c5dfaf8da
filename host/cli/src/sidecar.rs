//! `sidecar`.

use std::process::ExitCode;

use clap::ArgGroup;
use witgate_sidecar::{HeaderName, Options};

use crate::deploy::Deploy;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("proxy").required(true).multiple(true).args(["http", "ext_proc"]))]
pub struct Sidecar {
    /// Answer POST /check on this address, for nginx, Traefik and Envoy's ext_authz
    #[arg(long, value_name = "ADDR", help_heading = "Listening")]
    http: Option<String>,
    /// Serve Envoy's ext_proc on this address, which also rewrites calls and reviews replies
    #[arg(long, value_name = "ADDR", help_heading = "Listening")]
    ext_proc: Option<String>,
    /// The header in which the proxy names the caller [default: every caller is `local`]
    #[arg(long, value_name = "NAME", help_heading = "Listening")]
    identity_header: Option<HeaderName>,
    /// Listen beyond loopback, where whoever connects is taken for the proxy
    #[arg(long, help_heading = "Listening")]
    allow_unauthenticated: bool,
    #[command(flatten, next_help_heading = None)]
    deploy: Deploy,
}

impl Sidecar {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut options = Options::default();
        options.http = self.http;
        options.ext_proc = self.ext_proc;
        options.identity_header = self.identity_header;
        options.allow_unauthenticated = self.allow_unauthenticated;
        witgate_sidecar::run(self.deploy.config("sidecar")?, options)?;
        Ok(ExitCode::SUCCESS)
    }
}
