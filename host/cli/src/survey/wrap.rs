//! `witgate wrap` and `witgate unwrap`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use witgate_scan::{ClientConfig, Edit, Launch};

use super::client::{self, absolute_text};
use super::terminal::{note, print, say};
use crate::files;

#[derive(clap::Args)]
pub struct Wrap {
    #[command(flatten)]
    file: Unwrap,
    /// A policy for every server
    #[arg(
        long = "policy",
        short = 'p',
        value_name = "POLICY",
        required_unless_present = "policies"
    )]
    shared: Vec<PathBuf>,
    /// A folder with SERVER.yaml for each server, as `scan --config FILE -o DIR` writes it
    #[arg(long, value_name = "DIR")]
    policies: Option<PathBuf>,
    /// A lock file, as `pin --config FILE --lock FILE` writes it
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Unwrap {
    /// A client's configuration: a file, or claude, claude-code, cursor or vscode
    config: PathBuf,
    /// Only this server
    #[arg(long = "name", value_name = "SERVER")]
    names: Vec<String>,
    /// Print the file as it would be, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Wrap {
    pub fn run(&self) -> Result<bool> {
        let (path, mut config) = self.file.open()?;
        let original = config.to_bytes();
        let mut shared = self
            .shared
            .iter()
            .map(|policy| policy_options(policy))
            .collect::<Result<Vec<_>>>()?
            .concat();
        if let Some(lock) = &self.lock {
            ensure!(lock.is_file(), "there is no {}; `witgate pin` writes it", lock.display());
            shared.extend(["--lock".to_owned(), absolute_text(lock)?]);
        }
        let (mut options, mut edits, mut signs_in) = (HashMap::new(), Vec::new(), Vec::new());
        for server in config.servers(Path::new(""), &|_| Some(String::new())) {
            if !self.file.wants(&server.name) {
                continue;
            }
            if matches!(&server.launch, Ok(Launch::Url { headers, .. }) if headers.is_empty()) {
                signs_in.push(server.name.clone());
            }
            let own = self
                .policies
                .iter()
                .map(|folder| policy_options(&files::policy_in(folder, &server.name)));
            match own.collect::<Result<Vec<_>>>() {
                Ok(own) => {
                    // In one word, since a name may start with a hyphen.
                    let words =
                        [vec![format!("--name={}", server.name)], own.concat(), shared.clone()];
                    options.insert(server.name, words.concat());
                }
                Err(_) if server.disabled => {}
                Err(error) => edits.push((server.name, Edit::Refused(format!("{error:#}")))),
            }
        }
        edits.extend(config.wrap(&client::program()?, |name| options.get(name).cloned())?);
        let succeeded = self.file.finish(&path, &original, &config, &edits, "wrapped")?;
        for (name, _) in
            edits.iter().filter(|(name, edit)| *edit == Edit::Done && signs_in.contains(name))
        {
            note(&format!(
                "note: if {name} has the client sign in with OAuth, that no longer happens; see docs/wrap.md"
            ));
        }
        Ok(succeeded)
    }
}

/// A client hides a server's errors, so a policy that cannot load is caught here.
fn policy_options(policy: &Path) -> Result<Vec<String>> {
    let place = policy.display().to_string();
    if witgate_oci::is_reference(&place) {
        return Ok(vec!["-p".to_owned(), place]);
    }
    let bytes = std::fs::read(policy).with_context(|| format!("cannot read {place}"))?;
    let loads =
        witgate_compiler::is_wasm(&bytes) || witgate_compiler::compile(&bytes, &place).is_ok();
    ensure!(loads, "{place} does not load; `witgate check` says why");
    Ok(vec!["-p".to_owned(), absolute_text(policy)?])
}

impl Unwrap {
    pub fn run(&self) -> Result<bool> {
        let (path, mut config) = self.open()?;
        let original = config.to_bytes();
        let kept = backups(&path).take_while(|backup| backup.exists());
        let mut earlier: Vec<_> = kept.filter_map(|backup| client::read(&backup).ok()).collect();
        earlier.reverse();
        let edits = config.unwrap(&client::program()?, |name| self.wants(name), &earlier)?;
        self.finish(&path, &original, &config, &edits, "unwrapped")
    }

    fn wants(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|wanted| wanted == name)
    }

    fn open(&self) -> Result<(PathBuf, ClientConfig)> {
        let path = client::locate(&self.config)?;
        let config = client::read(&path)?;
        let servers = config.servers(Path::new(""), &|_| None);
        for name in &self.names {
            let known = servers.iter().any(|server| server.name == *name);
            ensure!(known, "{} has no server called `{name}`", path.display());
        }
        Ok((path, config))
    }

    fn finish(
        &self,
        path: &Path,
        original: &[u8],
        config: &ClientConfig,
        edits: &[(String, Edit)],
        done: &str,
    ) -> Result<bool> {
        let edited = config.to_bytes();
        let saved = (!self.dry_run && edited != original)
            .then(|| save(path, original, &edited))
            .transpose()?;
        if self.dry_run {
            print(&witgate_compiler::decode_text(&edited)?)?;
        }
        for (name, edit) in edits {
            match edit {
                Edit::Refused(why) => note(&format!("error: {name} was not {done}: {why}")),
                _ if self.dry_run => {}
                Edit::Done => say(&format!("{name}: {done}"))?,
                _ => say(&format!("{name}: {done} already"))?,
            }
        }
        if let Some(backup) = saved {
            say(&format!("Restart the client. The file as it was is in {}", backup.display()))?;
        }
        Ok(!edits.iter().any(|(_, edit)| matches!(edit, Edit::Refused(_))))
    }
}

/// `FILE.witgate-backup`, then the same with `.2`, `.3` and so on.
fn backups(path: &Path) -> impl Iterator<Item = PathBuf> {
    (1..).map(move |number: u32| {
        let backup = path.with_added_extension("witgate-backup");
        if number == 1 { backup } else { backup.with_added_extension(number.to_string()) }
    })
}

/// Writes the file, after a backup that replaces no other. Returns where that is.
fn save(path: &Path, original: &[u8], edited: &[u8]) -> Result<PathBuf> {
    let place = path.display();
    let taken = backups(path).take_while(|backup| backup.symlink_metadata().is_ok());
    let taken: Vec<_> = taken.collect();
    let backup =
        match taken.last().filter(|last| std::fs::read(last).is_ok_and(|it| it == original)) {
            Some(same) => same.clone(),
            None => {
                let backup =
                    backups(path).nth(taken.len()).context("there are too many backups")?;
                files::create(&backup, original, path)
                    .with_context(|| format!("cannot write {}", backup.display()))?;
                backup
            }
        };
    // A running client may write the file too.
    ensure!(std::fs::read(path)? == original, "{place} changed meanwhile, so it was left as it is");
    files::replace(path, edited).with_context(|| format!("cannot write {place}"))?;
    Ok(backup)
}
